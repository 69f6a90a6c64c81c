"""Do the motors do what their targets ask?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from analysis.checks.wording import listed, longest, spread_out, when
from analysis.findings import Finding
from policies.mismatch import explain, rms
from recorder.session import Channel, Session
from twin.robot import Robot

_RATE_HZ, _WINDOW = 100, 50
_DELAYS_S = np.r_[0:0.03:0.002, 0.03:0.121:0.005]


@dataclass(frozen=True)
class Drives:
    """Samples at about 100 Hz, each with the command that was in force."""

    joints: Channel
    command: Channel

    @classmethod
    def of(cls, session: Session, start: float = -np.inf, end: float = np.inf) -> "Drives":
        targets = session.need("targets", "position")
        joints = session.need("joints", "position").between(max(start, targets.time[0]), min(end, targets.time[-1]))
        rate = 1 / np.median(np.diff(joints.time)) if len(joints) > 1 else 0
        joints = joints.rows(slice(None, None, max(round(rate / _RATE_HZ), 1)))
        fresh = joints.time - targets.time[np.searchsorted(targets.time, joints.time, "right") - 1] < 0.2
        joints = joints.rows(fresh)
        few = joints.rows(spread_out(len(joints), 1500))
        delay = 0.0
        if "torque" in joints and "velocity" in joints and len(joints) >= _WINDOW:
            delay = min(_DELAYS_S, key=lambda delay: cls._delayed(few, targets, delay).fit()[2].sum())
        return cls._delayed(joints, targets, delay)

    @classmethod
    def _delayed(cls, joints: Channel, targets: Channel, delay: float) -> "Drives":
        return cls(joints, targets.rows(np.maximum(np.searchsorted(targets.time, joints.time - delay, "right") - 1, 0)))

    @property
    def knows_torque(self) -> bool:
        return "torque" in self.joints and "velocity" in self.joints and len(self.joints) >= _WINDOW

    @property
    def knows_gains(self) -> bool:
        return "kp" in self.command and "kd" in self.command

    def terms(self) -> np.ndarray:
        """[rows, 12, 2]: the stiffness and damping terms, with the commanded gains if the session has them."""
        signals = self.command.signals
        stiffness = signals.get("kp", 1) * (signals["position"] - self.joints["position"])
        return np.stack([stiffness, signals.get("kd", 1) * (signals.get("velocity", 0) - self.joints["velocity"])], -1)

    @property
    def feedback(self) -> np.ndarray:
        return self.joints["torque"] - self.command.signals.get("torque", 0)

    def fit(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per joint: the factors on the two terms, the torque that they ask for, and the typical error."""
        terms, torque = self.terms().astype(float), self.feedback
        most = abs(torque).max(0)
        usable = (abs(torque) < 0.9 * most) & (abs(self.joints["position"] - self.command["position"]) < 2)
        weights = 1.0 * usable
        for _ in range(4):
            weighted = (terms * weights[..., None]).transpose(1, 2, 0)
            normal = weighted @ terms.transpose(1, 0, 2) + 1e-9 * np.eye(2)
            factors = (np.linalg.pinv(normal) @ weighted @ torque.T[..., None])[..., 0]
            asked = (terms * factors).sum(-1)
            weights = usable / np.maximum(abs(torque - asked), 0.3) ** 2
        return factors, asked, abs(torque - asked.clip(-most, most)).mean(0)

    def unhurried(self, robot: Robot) -> np.ndarray:
        """Where a motor turns slowly enough to have torque to spare."""
        return abs(self.joints["velocity"]) < 0.5 * robot.speed_limit


def check_drives(session: Session, robot: Robot) -> Iterator[Finding]:
    """Each of these would also set off those after it, so only the first is told."""
    drives = Drives.of(session)
    checks = [_crossed, _limp, _still, _disturbed] if drives.knows_torque and drives.knows_gains else [_still]
    if len(drives.joints) >= _WINDOW:
        yield from next(filter(None, (list(check(session, robot, drives)) for check in checks)), [])
    if "torque" in drives.joints and len(drives.joints) >= _WINDOW:
        yield from _saturated(session, robot, drives)


def _windows(values: np.ndarray) -> np.ndarray:
    return values[: len(values) // _WINDOW * _WINDOW].reshape(-1, _WINDOW, *values.shape[1:])


def _lasting(session: Session, robot: Robot, drives: Drives, bad: np.ndarray, least_s: float) -> tuple | None:
    """For [windows, 12]: the bad windows of joints that stay bad, those joints and when in words, and the time."""
    time = _windows(drives.joints.time)
    runs = {joint: longest(bad[:, joint]) for joint in np.flatnonzero(bad.any(0))}
    runs = {joint: run for joint, run in runs.items() if np.ptp(time[run]) >= least_s}
    if not runs:
        return None
    start, end = min(time[run].min() for run in runs.values()), max(time[run].max() for run in runs.values())
    names = "all joints" if len(runs) == 12 else listed(robot.joints[joint] for joint in runs)
    return bad & np.isin(np.arange(12), list(runs)), f"{names} {when(session, start, end)}", start


def _crossed(session: Session, robot: Robot, drives: Drives) -> Iterator[Finding]:
    kp, torque, target = drives.command["kp"], drives.feedback, drives.command["position"]
    rows = (kp > 1).all(1) & (abs(torque) < 0.9 * robot.torque_limit).all(1)
    if rows.sum() < 20:
        return
    followed = (drives.joints["position"] + (torque - drives.terms()[..., 1]) / np.maximum(kp, 1))[rows]
    wrong = np.array([rms((followed - target[rows])[:, [j]]) > 0.05 + 0.3 * target[rows, j].std() for j in range(12)])
    found = explain(np.where(wrong, followed, target[rows]), target[rows], 0.05)
    whole = np.allclose(abs(found.slope[found.columns]), 1, atol=0.3)
    if wrong.any() and found.kind in {"order", "sign"} and whole:
        yield Finding(
            code=f"joint_{found.kind}",
            severity="fault",
            message=f"The torques show drives chasing other targets than the logged ones "
            f"{when(session, *drives.joints.time[[0, -1]])}: {listed(found.details(robot.joints))}.",
            fix="Correct the joint order and signs between the controller and the drives, or in the column map.",
            time=drives.joints.time[0],
            blocks_fit=True,
        )


def _not_following(where: str, evidence: str, time: float) -> Finding:
    message = f"Motors do not follow their targets: {where}. {evidence}"
    fix = "Look for a protection stop, a switch to damping, a flat battery or a lost link, and record again."
    return Finding(code="motors_not_following", severity="fault", message=message, fix=fix, time=time, blocks_fit=True)


def _limp(session: Session, robot: Robot, drives: Drives) -> Iterator[Finding]:
    asked = _windows(drives.terms().sum(-1).clip(-robot.torque_limit, robot.torque_limit))
    given = _windows(drives.feedback)
    share = (asked * given).sum(1) / ((asked**2).sum(1) + 1e-9)
    weak = (abs(asked).mean(1) > 0.08 * robot.torque_limit) & (share < 0.2)
    weak &= (abs(given).mean(1) < 0.4 * abs(asked).mean(1)) & (_windows(drives.unhurried(robot)).mean(1) > 0.8)
    weak &= np.median(given * np.sign(asked), 1) < 0.06 * robot.torque_limit
    if found := _lasting(session, robot, drives, weak, 0.4):
        bad, where, start = found
        evidence = (
            f"The targets ask for {abs(asked).mean(1)[bad].mean():.1f} "
            f"N·m on average, and the drives report {abs(given).mean(1)[bad].mean():.1f}."
        )
        yield _not_following(where, evidence, start)


def _still(session: Session, robot: Robot, drives: Drives) -> Iterator[Finding]:
    angle, target, (low, high) = (
        _windows(drives.joints["position"]),
        _windows(drives.command["position"]),
        robot.joint_range.T,
    )
    asked, moved = np.subtract(*np.quantile(target, [0.8, 0.2], axis=1)), np.ptp(angle, axis=1)
    # A joint that its target presses against a stop cannot move.
    pressed = (np.quantile(target, 0.8, axis=1) < low + 0.1) | (np.quantile(target, 0.2, axis=1) > high - 0.1)
    pressed |= (angle.mean(1) < low + 0.05) & (np.quantile(target - angle, 0.8, axis=1) < 0.2)
    pressed |= (angle.mean(1) > high - 0.05) & (np.quantile(target - angle, 0.2, axis=1) > -0.2)
    stiff = _windows(drives.command["kp"]).min(1) > 1 if "kp" in drives.command else True
    slow = (asked > 0.1) & (moved < 0.1 * asked) & ~pressed & stiff
    # The ground holds some joints of a standing leg nearly still, but never most of the robot's.
    still = slow & ((moved < 0.01 * asked) | (slow.sum(1, keepdims=True) >= 8))
    if found := _lasting(session, robot, drives, still, 0.95):
        bad, where, start = found
        evidence = (
            f"The targets swing by {np.median(asked[bad]):.2f} rad, and the joints by {np.median(moved[bad]):.3f}."
        )
        yield _not_following(where, evidence, start)


def _disturbed(session: Session, robot: Robot, drives: Drives) -> Iterator[Finding]:
    """Limits only ever take torque away, so torque beyond or against the PD law has another source."""
    asked, commanded, given = drives.fit()[1], drives.terms().sum(-1), drives.feedback
    low, high = np.minimum(asked, commanded).clip(max=0), np.maximum(asked, commanded).clip(min=0)
    extra = abs(given - given.clip(low, high)) * drives.unhurried(robot)
    extra = np.quantile(_windows(extra), 0.7, axis=1)
    large = extra > 0.05 * robot.torque_limit + 0.3 * abs(_windows(asked)).mean(1)
    if found := _lasting(session, robot, drives, large & (large.sum(1, keepdims=True) >= 3), 0.9):
        bad, where, start = found
        yield Finding(
            code="second_controller",
            severity="fault",
            message=f"No PD law on the logged targets explains the torque of {where}: "
            f"{extra[bad].mean():.1f} N·m comes from elsewhere.",
            fix="Stop the vendor's controller, or any other program that commands the joints, before yours starts.",
            time=start,
            blocks_fit=True,
        )


def _saturated(session: Session, robot: Robot, drives: Drives) -> Iterator[Finding]:
    size = abs(drives.joints["torque"])
    capped = size > 0.98 * robot.torque_limit
    if drives.knows_torque and drives.knows_gains:
        asked = abs(drives.fit()[1] + drives.command.signals.get("torque", 0))
        capped |= (asked > 1.25 * size + 0.02 * robot.torque_limit) & (size > 0.95 * np.quantile(size, 0.995, axis=0))
    worst = np.lib.stride_tricks.sliding_window_view(capped, _WINDOW, axis=0).sum(-1, dtype=np.int16)
    joints = [joint for joint in np.argsort(-capped.sum(0)) if worst[:, joint].max() >= 5]
    if joints:
        first = worst[:, joints[0]].argmax()
        time = drives.joints.time[first + capped[first:, joints[0]].argmax()]
        levels = (
            f"{robot.joints[j]} at {np.median(size[capped[:, j], j]):.1f} of {robot.torque_limit[j]:g} N·m "
            f"({capped[:, j].mean():.1%} of the time)"
            for j in joints
        )
        yield Finding(
            code="torque_saturation",
            severity="warning",
            message=f"Motors run out of torque, most of all {when(session, time)}: {listed(levels, 3)}.",
            fix="Train with these torque limits and a torque penalty. If they are below the rating, look for a "
            "limit in the deployment, a hot motor or a weak battery.",
            time=time,
        )
