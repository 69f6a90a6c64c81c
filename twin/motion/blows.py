"""Restores what an accelerometer loses when a hard blow drives it to its limit.

A leg that touches nothing keeps its momentum while the torso is struck, so the jump in its joint rates measures the
blow. Which legs those are is not known: every choice is tried, and weighed by how well it explains all twelve joints.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation, find_objects, label
from scipy.special import log_ndtr, softmax

from recorder.session import Channel
from twin import dynamics, frames
from twin.robot import Robot

_LEAST_RANGE_MS2 = 1.9 * frames.GRAVITY
_PEAK_S, _LONGEST_S = 0.002, 0.03
_LOST_MEAN, _LOST_STD = 0.8, 0.55
"""Before the legs are asked: what a clipped sample lacks, over what it shows, in a middling blow."""
_SIZES, _SIZE_ODDS = np.array([0.3, 1, 3]), np.array([0.5, 0.4, 0.1])
_TOUCH_NMS = np.repeat(list(product([0.003, 0.06, 0.5], repeat=4)), 3, axis=1)
"""The impulse left unexplained at each joint, for every way that four legs can be free, brushed or struck."""
_ROTOR_DOUBT, _LOST_DOUBT = 0.15, 0.2


class Lost(NamedTuple):
    """Per IMU sample, in the base's axes."""

    accel: np.ndarray
    variance: np.ndarray
    """Of the velocity, once `accel` is added."""


class _Impulses(NamedTuple):
    """At the twelve joints, over one blow."""

    unexplained: np.ndarray
    by_lost: np.ndarray
    """[12, 3], what a free leg would need for each m/s that was lost."""
    rotor: np.ndarray


_NO_WORD = _Impulses(np.zeros(12), np.zeros((12, 3)), np.zeros(12))


def lost_to_clipping(robot: Robot, imu: Channel, joints: Channel, armature: np.ndarray | None) -> Lost:
    """`armature` is in units of the reported torque; without it the legs cannot help."""
    base_from_imu, size = frames.matrix_from_rpy_deg(robot.description.imu_rpy_deg), np.abs(imu["accel"])
    clipped, period = size > max(0.98 * size.max(), _LEAST_RANGE_MS2), np.median(np.diff(imu.time))
    shown = imu["accel"] * clipped * min(period, _PEAK_S)
    lost, variance = np.zeros((2, *size.shape))
    quick = "velocity" in joints and np.median(np.diff(joints.time)) < 1.5 * _PEAK_S
    for (rows,) in find_objects(label(binary_dilation(clipped.any(1)))[0]):
        whole, legs = np.abs(shown[rows]).sum(0) + 1e-9, _NO_WORD
        if armature is not None and quick and np.ptp(imu.time[rows]) < _LONGEST_S:
            legs = _impulses(robot, imu.rows(rows), joints, armature)
        mean, doubt = _lost_velocity(shown[rows].sum(0), whole, legs)
        share = np.abs(shown[rows]) / whole
        lost[rows], variance[rows] = share * mean / period, share * doubt
    return Lost(lost @ base_from_imu.T, variance @ base_from_imu.T**2)


def _impulses(robot: Robot, imu: Channel, joints: Channel, armature: np.ndarray) -> _Impulses:
    base_from_imu, lever = frames.matrix_from_rpy_deg(robot.description.imu_rpy_deg), robot.description.imu_position_m
    position, speed, torque = (
        frames.interpolate(imu.time, joints.time, joints[name]) for name in ("position", "velocity", "torque")
    )
    span, gyro = np.ptp(imu.time), imu["gyro"] @ base_from_imu.T
    spin, spin_up, jump = gyro.mean(0), (gyro[-1] - gyro[0]) / span, speed[-1] - speed[0]
    force = base_from_imu @ imu["accel"][1:].mean(0) - np.cross(spin_up, lever) - np.cross(spin, np.cross(spin, lever))
    probes = force + np.vstack([np.zeros(3), base_from_imu.T])
    rates = dynamics.Rates(probes, spin, spin_up, speed.mean(0), jump / span)
    needed = dynamics.inverse_dynamics(robot, np.tile(position.mean(0), (4, 1)), rates).torque
    rotor = armature * jump
    return _Impulses((torque[1:].mean(0) - needed[0]) * span - rotor, (needed[1:] - needed[0]).T, rotor)


def _lost_velocity(shown: np.ndarray, clipped: np.ndarray, legs: _Impulses) -> tuple[np.ndarray, np.ndarray]:
    """Its mean and variance along the IMU's axes. `shown` sums the clipped samples, and `clipped` their sizes."""
    means, spreads = _LOST_MEAN * _SIZES[:, None, None] * shown, np.diag((_LOST_STD * clipped) ** 2)
    spreads, by_lost = _SIZES[:, None, None, None] ** 2 * spreads, legs.by_lost
    noise = _TOUCH_NMS**2 + (_ROTOR_DOUBT * legs.rotor) ** 2
    inverse = np.linalg.inv(by_lost @ spreads @ by_lost.T + noise[:, None] * np.eye(12))
    surprise, gain = legs.unexplained - means @ by_lost.T, spreads @ by_lost.T @ inverse
    means = means + frames.rotate(gain, surprise)
    variances = np.diagonal(spreads - gain @ by_lost @ spreads, 0, -1, -2)
    odds = (np.linalg.slogdet(inverse)[1] - np.sum(surprise * frames.rotate(inverse, surprise), -1)) / 2
    # Clipping only ever takes away.
    odds += log_ndtr(means * np.sign(shown) / np.sqrt(variances)).sum(-1) + np.log(_SIZE_ODDS)[:, None]
    weight = softmax(odds)[..., None]
    mean = np.sum(weight * means, axis=(0, 1))
    return mean, np.sum(weight * (variances + (means - mean) ** 2), axis=(0, 1)) + (_LOST_DOUBT * mean) ** 2
