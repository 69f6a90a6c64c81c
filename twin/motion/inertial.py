"""The IMU, integrated once at its own rate, from whichever of gyro, accelerometer and attitude a log has."""

from typing import NamedTuple

import numba
import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from recorder.description import RobotDescription
from recorder.session import Channel
from twin import frames
from twin.motion.rotations import UP, turn, upright

ACCEL_NOISE, GYRO_NOISE = 2e-3, 2e-4
"""What a good MEMS part leaves after a second of integration, in m/s and rad. Roughness of the signal adds to it."""
_BLIND_ACCEL, _BLIND_GYRO = 1.5, 0.3
"""The same for a quadruped's own motion, which is all that is known where the sensor says nothing."""
_GAIT_NOISE, _PUSHED_NOISE = 0.8, 0.4
"""With no accelerometer: a steady gait's own acceleration, and what the joint torques leave of it."""
_SHAKE_HZ = 100.0
"""Impacts shake the torso about this fast, so samples this far apart miss much of what lies between them."""
_LANDING_MS = 0.15
_BLIND_AFTER_S = 0.1
_LEAST_RANGE_MS2 = 1.9 * frames.GRAVITY
_PEAK_S = 0.002
_GRAVITY_WINDOW_S = 3.0


class Steps(NamedTuple):
    """What the IMU says of each interval between knots, in the base's axes at its start, biases still in."""

    turn: np.ndarray
    velocity: np.ndarray
    bulge: np.ndarray
    """How much farther the IMU went than the mean of the two end velocities says."""
    turn_std: np.ndarray
    velocity_std: np.ndarray


def integral(values: np.ndarray, time: np.ndarray) -> np.ndarray:
    """The running integral of [n, m] values, by trapezoids."""
    areas = np.diff(time)[:, None] * (values[1:] + values[:-1]) / 2
    return np.vstack([np.zeros(values.shape[1]), np.cumsum(areas, axis=0)])


class Inertial:
    """Vectors are in the base's axes. The `drifting` frame is where integration starts, and wanders with gyro bias."""

    def __init__(self, imu: Channel, description: RobotDescription, pushed: np.ndarray | None = None) -> None:
        """`pushed` stands in for a missing accelerometer: the part of the specific force beyond gravity's."""
        base_from_imu, time = frames.matrix_from_rpy_deg(description.imu_rpy_deg), imu.time
        self.time, self.has_gyro, self.has_accel = time, "gyro" in imu, "accel" in imu
        self.period = float(np.median(np.diff(time)))
        self.reported_up = None
        if "quat_xyzw" in imu:
            drifting_from_base = frames.matrix(imu["quat_xyzw"]) @ base_from_imu.T
            self.reported_up = drifting_from_base[:, 2]
        if self.has_gyro:
            self.gyro = imu["gyro"] @ base_from_imu.T
            drifting_from_base = _compose(turn(np.diff(integral(self.gyro, time), axis=0)))
        else:
            turns = Rotation.from_matrix(drifting_from_base[:-1].swapaxes(1, 2) @ drifting_from_base[1:]).as_rotvec()
            self.gyro = np.gradient(np.vstack([np.zeros(3), np.cumsum(turns, 0)]), time, axis=0)
        self._quat = Rotation.from_matrix(drifting_from_base).as_quat()
        if self.has_accel:
            accel, noise = imu["accel"] @ base_from_imu.T, ACCEL_NOISE
        elif pushed is None:
            accel, noise = frames.GRAVITY * np.asarray(self.reported_up), _GAIT_NOISE
        else:
            accel, noise = frames.GRAVITY * np.asarray(self.reported_up) + pushed, _PUSHED_NOISE
        self.force = frames.rotate(drifting_from_base, accel)
        self._gained = integral(self.force, time)
        self._up = self.force if self.reported_up is None else frames.rotate(drifting_from_base, self.reported_up)
        self._turn_variance = _variance(time, self.gyro, GYRO_NOISE if self.has_gyro else 10 * GYRO_NOISE, _BLIND_GYRO)
        self.gain_variance = _variance(time, accel, noise, _BLIND_ACCEL)
        if self.has_accel:
            self.gain_variance += (
                np.cumsum((_clipped(imu["accel"]) * min(self.period, _PEAK_S)) ** 2, 0) @ base_from_imu.T**2
            )

    def at(self, time: np.ndarray, values: np.ndarray) -> np.ndarray:
        return frames.interpolate(time, self.time, values)

    def drifting_from_base(self, time: np.ndarray) -> np.ndarray:
        return frames.matrix(frames.interpolate_quaternions(time, self.time, self._quat))

    def unseen_landing(self) -> float:
        """How much of a landing's change of velocity may fall between the samples, or miss the joint torques."""
        return _LANDING_MS * (min(self.period * _SHAKE_HZ, 1) ** 3 if self.has_accel else 1)

    def rough_attitude(self, knots: np.ndarray) -> np.ndarray:
        """world_from_base to a degree or so: over a few seconds, the mean specific force points up."""
        reach = np.clip(knots + np.array([[-0.5], [0.5]]) * _GRAVITY_WINDOW_S, knots[0], knots[-1])
        up = np.diff(self.at(reach, integral(self._up, self.time)), axis=0)[0]
        up = uniform_filter1d(up / (np.linalg.norm(up, axis=1, keepdims=True) + 1e-12), len(knots) // 20 + 1, axis=0)
        overall = upright(up.mean(0, keepdims=True) + 1e-9 * UP)[0]
        return upright(up @ overall.T + 1e-9 * UP) @ overall @ self.drifting_from_base(knots)

    def steps(self, knots: np.ndarray) -> Steps:
        drifting_from_base, gained = self.drifting_from_base(knots), self.at(knots, self._gained)
        start = drifting_from_base[:-1]
        # Knots and samples together, so that the double integral is exact at the knots.
        both = np.union1d(knots, self.time)
        travelled = integral(self.at(both, self._gained), both)[np.searchsorted(both, knots)]
        bulge = np.diff(travelled, axis=0) - (gained[1:] + gained[:-1]) / 2 * np.diff(knots)[:, None]
        return Steps(
            start.swapaxes(1, 2) @ drifting_from_base[1:],
            frames.unrotate(start, np.diff(gained, axis=0)),
            frames.unrotate(start, bulge),
            *(
                np.sqrt(np.diff(self.at(knots, total), axis=0) + 1e-12)
                for total in (self._turn_variance, self.gain_variance)
            ),
        )


def _variance(time: np.ndarray, signal: np.ndarray, noise: float, blind: float) -> np.ndarray:
    """The running variance of a signal's integral: noise, what falls between samples, and gaps."""
    dt, jump = np.diff(time)[:, None], np.diff(signal, axis=0) ** 2
    missed = np.minimum(dt * _SHAKE_HZ, 0.3) ** 2 * (jump + jump.mean(1, keepdims=True)) / 2
    lost = np.minimum(np.maximum(dt - 1.5 * np.median(dt), 0) / _BLIND_AFTER_S, 1)
    return np.vstack([np.zeros(3), np.cumsum(missed * dt**2 + (noise**2 + (lost * blind) ** 2) * dt, 0)])


def _clipped(accel: np.ndarray) -> np.ndarray:
    """The size of each sample that sits at the sensor's limit, which is also how much of it may be missing."""
    size = np.abs(accel)
    return size * (size > max(0.98 * size.max(), _LEAST_RANGE_MS2))


@numba.njit(cache=True, nogil=True)
def _compose(turns: np.ndarray) -> np.ndarray:
    total = np.zeros((len(turns) + 1, 3, 3))
    for i in range(3):
        total[0, i, i] = 1.0
    for n in range(len(turns)):
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    total[n + 1, i, j] += total[n, i, k] * turns[n, k, j]
    return total
