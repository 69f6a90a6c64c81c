"""Do the robot's sensors agree with each other?"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial.transform import Rotation

from analysis.checks.wording import listed, longest, spread_out, when
from analysis.findings import Finding
from policies.mismatch import explain, rms
from recorder.session import Channel, Session
from twin import frames
from twin.robot import Robot

QUATERNION_MISTAKES = {
    "a wxyz quaternion read as xyzw": lambda quat: np.roll(quat, 1, -1),
    "an xyzw quaternion read as wxyz": lambda quat: np.roll(quat, -1, -1),
    "the inverse rotation": lambda quat: quat * [-1, -1, -1, 1],
}
_UNDONE_BY = dict(zip(QUATERNION_MISTAKES, [[1, 2, 3, 0], [3, 0, 1, 2], None], strict=True))
_SPAN_S, _MOST_SPANS = 0.05, 2000
_FROZEN_S = 0.3
_LEAST_JUMP_RAD = 0.02


def _spans(channel: Channel) -> np.ndarray:
    """[spans, samples]: indices of short unbroken stretches, spread over the session."""
    step = np.median(np.diff(channel.time))
    size = max(round(_SPAN_S / step), 2) + 1
    spans = size * spread_out(len(channel) // size, _MOST_SPANS)[:, None] + np.arange(size)
    return spans[np.ptp(channel.time[spans], axis=1) < 1.5 * size * step]


def _mean_over(channel: Channel, signal: str, spans: np.ndarray) -> np.ndarray:
    time = channel.time[spans]
    return np.trapezoid(channel[signal][spans], time[..., None], axis=1) / np.ptp(time, axis=1)[:, None]


def _turn_rate(imu: Channel, spans: np.ndarray, mistake: str | None = None) -> np.ndarray:
    first, last = (Rotation.from_quat(_mended(imu["quat_xyzw"][ends], mistake)) for ends in spans[:, [0, -1]].T)
    return (first.inv() * last).as_rotvec() / np.ptp(imu.time[spans], axis=1)[:, None]


def _mended(quat: np.ndarray, mistake: str | None) -> np.ndarray:
    if mistake is None:
        return quat
    order = _UNDONE_BY[mistake]
    return quat[:, order] if order else QUATERNION_MISTAKES[mistake](quat)


def check_imu_sizes(session: Session, robot: Robot) -> Iterator[Finding]:
    """What is left to check of an IMU that gives no attitude."""
    imu = session.need("imu")
    for signal, title, low, high, unit in (("gyro", "gyro", 0, 6, "rad/s"), ("accel", "accelerometer", 3, 30, "m/s²")):
        if signal in imu and "quat_xyzw" not in imu and len(imu) >= 20:
            size = np.median(np.linalg.norm(imu[signal], axis=1))
            if not low <= size <= high:
                yield Finding(
                    code="imu_mismatch",
                    severity="fault",
                    message=f"The {title} typically reads {size:.3g} {when(session, *imu.time[[0, -1]])}, "
                    f"which no walking robot gives in {unit}.",
                    fix="Correct its unit where it is read. An accelerometer must have gravity left in.",
                    time=imu.time[0],
                    blocks_fit=True,
                )


def check_imu(session: Session, robot: Robot) -> Iterator[Finding]:
    imu = session.need("imu", "quat_xyzw")
    if len(imu) < 20 or len(spans := _spans(imu)) < 10:
        return
    time, during = imu.time[0], when(session, imu.time[0], imu.time[-1])
    gyro = _mean_over(imu, "gyro", spans) if "gyro" in imu else None
    accel = _mean_over(imu, "accel", spans) if "accel" in imu else None

    def lift(mistake: str | None) -> np.ndarray:
        """The mean specific force in the world, which is straight up whatever the robot does."""
        assert accel is not None
        middle = _mended(imu["quat_xyzw"][spans[:, spans.shape[1] // 2]], mistake)
        return frames.rotate(frames.matrix(middle), accel).mean(0)

    def disagreement(mistake: str | None) -> float:
        turn = 0 if gyro is None else rms(gyro - _turn_rate(imu, spans, mistake)) / (rms(gyro) + 0.1)
        tilt = 0 if accel is None else np.arccos(lift(mistake)[2] / (np.linalg.norm(lift(mistake)) + 1e-9))
        return float(turn + tilt)

    as_is, best = disagreement(None), min(QUATERNION_MISTAKES, key=disagreement)
    if as_is > 0.5 and disagreement(best) < 0.4 * as_is:
        message = f"The IMU's attitude contradicts its gyro and accelerometer {during}. They agree if it is {best}."
        fix = "Correct the quaternion where it is read: in the column map, or in the robot's own code."
        yield Finding(code="quaternion_order", severity="fault", message=message, fix=fix, time=time, blocks_fit=True)
        return
    if gyro is not None:
        rate, attitude = _turn_rate(imu, spans), frames.matrix(imu["quat_xyzw"][spans[:, spans.shape[1] // 2]])
        found = explain(gyro, rate, 0.1, {"is in the world frame": frames.rotate(attitude, rate)})
        if found.error > 0.1 and found.relative > 0.6 and found.kind not in {"unexplained", "offset", "frozen"}:
            details = listed(found.details("xyz", "rad/s"))
            message = f"The gyro contradicts the change of the IMU's attitude {during}: of its axes, {details}."
            fix = "Correct the gyro's unit or axes where it is read: it must be in rad/s, in the IMU's own frame."
            yield Finding(code="imu_mismatch", severity="fault", message=message, fix=fix, time=time, blocks_fit=True)
    if accel is not None and np.linalg.norm(lift(None) - [0, 0, frames.GRAVITY]) > 0.5 * frames.GRAVITY:
        mean = np.array2string(lift(None), precision=1, separator=", ", suppress_small=True)
        message = f"The accelerometer, turned into the world, averages {mean} {during}. It should read 9.81 upwards."
        fix = "Correct the accelerometer's unit or axes where it is read: it must be in m/s², with gravity left in."
        yield Finding(code="imu_mismatch", severity="fault", message=message, fix=fix, time=time, blocks_fit=True)


def check_joint_rates(session: Session, robot: Robot) -> Iterator[Finding]:
    joints = session.need("joints", "position", "velocity")
    if len(joints) < 20 or len(spans := _spans(joints)) < 10:
        return
    travel = np.diff(joints["position"][spans[:, [0, -1]]], axis=1)[:, 0] / np.ptp(joints.time[spans], axis=1)[:, None]
    speed = _mean_over(joints, "velocity", spans)
    wrong = np.array([rms((speed - travel)[:, [j]]) > 0.2 + 0.6 * rms(travel[:, [j]]) for j in range(12)])
    found = explain(np.where(wrong, speed, travel), travel, 0.2)
    if wrong.any() and found.kind != "unexplained":
        yield Finding(
            code="joint_rate_mismatch",
            severity="fault",
            message=f"The joint rates contradict the change of the angles {when(session, *joints.time[[0, -1]])}: "
            f"{listed(found.details(robot.joints, 'rad/s'))}.",
            fix="Give angles and rates the same order, sign and unit, in the column map or in the robot's own code.",
            time=joints.time[0],
            blocks_fit=True,
        )


def check_joint_range(session: Session, robot: Robot) -> Iterator[Finding]:
    joints = session.need("joints", "position")
    angles, (low, high) = joints["position"][spread_out(len(joints), 20_000)], robot.joint_range.T
    outside = (((angles < low - 0.3) | (angles > high + 0.3)).mean(0) > 0.25) & (low < high)
    if outside.any():
        places = (
            f"{robot.joints[j]} is near {np.median(angles[:, j]):.2f} (limits {low[j]:.2f} to {high[j]:.2f})"
            for j in np.flatnonzero(outside)
        )
        yield Finding(
            code="joint_out_of_range",
            severity="fault",
            message=f"Joints report angles that a {robot.name} cannot reach {when(session, *joints.time[[0, -1]])}: "
            f"{listed(places)}.",
            fix="Check the joints' order, sign, zero and unit in the column map, and that --robot is this robot.",
            time=joints.time[0],
            blocks_fit=True,
        )


def check_joint_zeros(session: Session, robot: Robot) -> Iterator[Finding]:
    joints = session.need("joints", "position", "velocity")
    for joint, name in enumerate(robot.joints if len(joints) >= 20 else []):
        for row, size in islice(_jumps(joints, joint), 1):
            time, dt = joints.time[row + 1], joints.time[row + 1] - joints.time[row]
            yield Finding(
                code="joint_zero_jump",
                severity="fault",
                message=f"The zero of {name} jumps by {size:+.3f} rad {when(session, time)}: its angle steps within "
                f"{1000 * dt:.0f} ms, and stays, while it turns at {joints['velocity'][row - 1, joint]:.1f} rad/s.",
                fix="Inspect that joint for slipped teeth or a loose encoder, then set its zero again.",
                time=time,
                blocks_fit=True,
            )


def _jumps(joints: Channel, joint: int) -> Iterator[tuple[int, float]]:
    """Lasting steps in one angle that the joint's own motion does not account for."""
    dt, step, reported = np.diff(joints.time), np.diff(joints["position"][:, joint]), joints["velocity"][:, joint]
    usual = np.median(dt[spread_out(len(dt), 50_000)])
    # A drive that differentiates its encoder reports the jump as a rate, so a fast log's own slope is the better guide.
    speed = median_filter(step / dt, 5) if usual < 0.003 else (reported[1:] + reported[:-1]) / 2
    slip = step - speed * dt
    least = max(_LEAST_JUMP_RAD, 6 * np.quantile(abs(slip[spread_out(len(slip), 50_000)]), 0.99))
    suspects = np.flatnonzero((abs(slip) > least) & (dt < 3.5 * usual))
    for row in suspects[(suspects > 5) & (suspects < len(slip) - 5)][:1000]:
        lasting = abs(slip[row - 5 : row + 6].sum() / slip[row] - 1) < 0.4
        too_fast = abs(slip[row]) > 1.5 * dt[row] * abs(np.r_[speed[row], reported[row - 2 : row + 1]]).max()
        # A crash, or samples that were lost unnoticed, jolt several joints at once.
        before, during = np.diff(joints["position"][row - 1 : row + 2], axis=0)
        alone = max(np.sort(abs(during))[-4], np.sort(abs(during - before))[-2]) < abs(slip[row]) / 2
        # A drive that was silent catches up.
        catching_up = not step[row - 2 : row].any() and abs(reported[row]) > 0.5
        if lasting and too_fast and alone and not catching_up:
            yield row, slip[row]


def check_frozen(session: Session, robot: Robot) -> Iterator[Finding]:
    """A sensor that repeats one reading exactly, while the joints move."""
    joints = session.need("joints", "position")
    for signal, title in {"gyro": "gyro", "quat_xyzw": "attitude", "accel": "accelerometer"}.items():
        if not session.has("imu", signal) or session.metadata.get("base") == "fixed":
            continue
        imu = session.channels["imu"]
        held = longest((imu[signal][1:] == imu[signal][:-1]).all(1))
        start, end = imu.time[held.start], imu.time[held.stop]
        if end - start > _FROZEN_S and held.stop - held.start > 5 and moves(joints, start, end):
            message = f"The IMU's {title} repeats one reading {when(session, start, end)}, while the legs move."
            fix = "Check the IMU's cable and driver."
            yield Finding(code="sensor_frozen", severity="fault", message=message, fix=fix, time=start, blocks_fit=True)
            return


def moves(joints: Channel, start: float, end: float) -> bool:
    angles = joints.between(start, end)["position"]
    return len(angles) > 1 and np.ptp(angles, axis=0).max() > 0.1
