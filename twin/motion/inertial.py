"""The IMU, integrated once at its own rate, from whichever of gyro, accelerometer and attitude a log has."""

from typing import NamedTuple

import numba
import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.spatial.transform import Rotation

from recorder.description import RobotDescription
from recorder.session import Channel
from twin import frames
from twin.motion.blows import Lost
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
_PARTING_S, _PARTED, _ATTITUDE_LATE_S = 0.01, 5.0, 0.002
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
    return _running(np.diff(time)[:, None] * (values[1:] + values[:-1]) / 2)


def _running(steps: np.ndarray) -> np.ndarray:
    return np.vstack([np.zeros(steps.shape[1]), np.cumsum(steps, axis=0)])


class Inertial:
    """Vectors are in the base's axes. The `drifting` frame is where integration starts, and wanders with gyro bias."""

    def __init__(self, imu: Channel, description: RobotDescription) -> None:
        base_from_imu, time = frames.matrix_from_rpy_deg(description.imu_rpy_deg), imu.time
        self.time, self.has_gyro, self.has_accel = time, "gyro" in imu, "accel" in imu
        self.period = float(np.median(np.diff(time)))
        self.reported_up, doubt = None, np.zeros(1)
        if "quat_xyzw" in imu:
            reported = frames.matrix(imu["quat_xyzw"]) @ base_from_imu.T
            self.reported_up = reported[:, 2]
            turns = Rotation.from_matrix(reported[:-1].swapaxes(1, 2) @ reported[1:]).as_rotvec()
        if self.has_gyro:
            self.gyro = imu["gyro"] @ base_from_imu.T
            own = np.diff(integral(self.gyro, time), axis=0)
            turns, doubt = _mended(own, turns, self.gyro, self.period) if "quat_xyzw" in imu else (own, doubt)
        else:
            self.gyro = np.gradient(_running(turns), time, axis=0)
        self._drifting_from_base = _compose(turn(turns))
        self._quat = Rotation.from_matrix(self._drifting_from_base).as_quat()
        noise = GYRO_NOISE if self.has_gyro else 10 * GYRO_NOISE
        self._turn_variance = _running(_variance(time, self.gyro, noise, _BLIND_GYRO) + doubt)

        self._accel = imu["accel"] @ base_from_imu.T if self.has_accel else frames.GRAVITY * reported[:, 2]
        self._set_force(self._accel, ACCEL_NOISE if self.has_accel else _GAIT_NOISE)
        self._up = self.force if self.reported_up is None else frames.rotate(self._drifting_from_base, self.reported_up)

    def _set_force(self, accel: np.ndarray, noise: float) -> None:
        self.force = frames.rotate(self._drifting_from_base, accel)
        self._gained = integral(self.force, self.time)
        self.gain_variance = _running(_variance(self.time, accel, noise, _BLIND_ACCEL))

    def add_push(self, pushed: np.ndarray) -> None:
        """For a log with no accelerometer: the specific force beyond gravity's, as the joint torques give it."""
        self._set_force(self._accel + pushed, _PUSHED_NOISE)

    def add_lost(self, lost: Lost) -> None:
        self._set_force(self._accel + lost.accel, ACCEL_NOISE)
        self.gain_variance += _running((lost.variance[1:] + lost.variance[:-1]) / 2)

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
    """The variance of each step of a signal's integral: noise, what falls between samples, and gaps."""
    dt, jump = np.diff(time)[:, None], np.diff(signal, axis=0) ** 2
    missed = np.minimum(dt * _SHAKE_HZ, 0.3) ** 2 * (jump + jump.mean(1, keepdims=True)) / 2
    lost = np.minimum(np.maximum(dt - 1.5 * np.median(dt), 0) / _BLIND_AFTER_S, 1)
    return missed * dt**2 + (noise**2 + (lost * blind) ** 2) * dt


def _mended(own: np.ndarray, reported: np.ndarray, gyro: np.ndarray, period: float) -> tuple[np.ndarray, np.ndarray]:
    """The gyro's turns, but the reported ones where the two suddenly part, as in a crash or a gap; and added variance.

    The robot's own filter saw every sample. It may also have jumped, so the swap is only as sure as it is small.
    """
    size = max(1, round(_PARTING_S / period)) | 1
    apart = np.linalg.norm(uniform_filter1d(reported - own, size, axis=0), axis=1) * size
    speeding = np.linalg.norm(uniform_filter1d(np.diff(gyro, axis=0), size, axis=0), axis=1) * size
    usual = median_filter(apart, min(round(1 / period), len(apart)) | 1)
    parted = apart > _PARTED * usual + _ATTITUDE_LATE_S * speeding
    return np.where(parted[:, None], reported, own), (parted * apart**2 / size / 4)[:, None]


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
