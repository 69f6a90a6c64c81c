"""Leaves out an IMU signal that is dead, in another unit or in other axes, since the others can do without it."""

import numpy as np
from scipy.spatial.transform import Rotation

from recorder.errors import MissingChannel
from recorder.session import Channel
from twin import frames

_SPAN_S, _MOST_SPANS = 0.1, 2000
_BEYOND_ANY_RANGE, _MOSTLY = {"gyro": 100.0, "accel": 1000.0}, 0.999
"""A few samples this large are garbled, and are dropped. Many point to a wrong unit."""
_MOST_TILT_RAD = 0.4
_LEAST_RATE_MISFIT_RADS = 0.1


def screened(imu: Channel) -> tuple[Channel, tuple[str, ...]]:
    """The signals that can be believed, and a note on each of the others."""
    possible = np.ones(len(imu), bool)
    for name in _BEYOND_ANY_RANGE.keys() & imu.signals.keys():
        possible &= (imu[name].max(1) < _BEYOND_ANY_RANGE[name]) & (imu[name].min(1) > -_BEYOND_ANY_RANGE[name])
    if _MOSTLY < possible.sum() / max(len(imu), 1) < 1:
        imu = imu.rows(possible)
    signals = {name: imu[name] for name in ("gyro", "accel", "quat_xyzw") if name in imu}
    notes = []

    def leave_out(name: str, why: str) -> None:
        del signals[name]
        notes.append(f"imu.{name} was not used for the measured motion: {why}.")

    for name in [name for name, rows in signals.items() if (rows == rows[:1]).all()]:
        leave_out(name, "it never changes")
    if "quat_xyzw" in signals and np.linalg.norm(imu["quat_xyzw"], axis=1).min() < 0.5:
        leave_out("quat_xyzw", "some of its rows are not rotations")
    if "accel" in signals:
        size = np.linalg.norm(imu["accel"][:: len(imu) // 50_000 + 1], axis=1).mean()
        if not 0.7 < size / frames.GRAVITY < 3:
            leave_out("accel", f"its mean size is {size:.3g}, where m/s² with gravity included gives about 10")
    if "quat_xyzw" in signals:
        tilt_agrees = _tilt_agrees(imu) if "accel" in signals else None
        turn_agrees = _turn_agrees(imu) if "gyro" in signals else None
        if tilt_agrees and turn_agrees is False:
            leave_out("gyro", "it disagrees with the attitude, so check its unit (rad/s) and axes")
        elif turn_agrees and tilt_agrees is False:
            leave_out("accel", "it disagrees with the attitude, so check its sign and axes")
        elif False in (tilt_agrees, turn_agrees):
            leave_out("quat_xyzw", "it disagrees with the other signals, so check its order (xyzw) and their axes")
    if "quat_xyzw" not in signals and not signals.keys() >= {"gyro", "accel"}:
        lack = "the session has neither imu.quat_xyzw nor both imu.gyro and imu.accel"
        raise MissingChannel(f"{lack} ({' '.join(notes)})" if notes else lack)
    return Channel(imu.time, signals), tuple(notes)


def _tilt_agrees(imu: Channel) -> bool:
    some = imu.rows(slice(None, None, len(imu) // 50_000 + 1))
    up = Rotation.from_quat(some["quat_xyzw"]).apply(some["accel"]).mean(0)
    return bool(up[2] > np.cos(_MOST_TILT_RAD) * np.linalg.norm(up))


def _turn_agrees(imu: Channel) -> bool | None:
    """Over short spans, the gyro's mean against the attitude's change. None if the log is too slow to tell."""
    size = int(np.clip(_SPAN_S / np.median(np.diff(imu.time)), 1, len(imu) - 1))
    rows = np.arange(0, len(imu) - size, max(size, len(imu) // _MOST_SPANS))[:, None] + np.arange(size + 1)
    rows = rows[np.ptp(imu.time[rows], axis=1) < 2 * _SPAN_S]
    if size < 2 or not len(rows):
        return None
    before, after = (Rotation.from_quat(imu["quat_xyzw"][rows[:, end]]) for end in (0, -1))
    rate = (before.inv() * after).as_rotvec() / np.ptp(imu.time[rows], axis=1)[:, None]
    misfit = np.linalg.norm(np.trapezoid(imu["gyro"][rows], axis=1) / size - rate, axis=1)
    return bool(misfit.mean() < max(0.7 * np.linalg.norm(rate, axis=1).mean(), _LEAST_RATE_MISFIT_RADS))
