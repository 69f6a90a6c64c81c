"""The smoother's rows: what each sensor says of the path, linearised and divided by its standard deviation."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from twin import frames
from twin.motion import unknowns as u
from twin.motion.banded import NormalEquations
from twin.motion.readings import Readings
from twin.motion.rotations import UP, skew, small_turn

_LEAST_BULGE_STD_M = 5e-6
"""Keeps the equations well conditioned."""
_UPSET_S = 0.15
_LANDING_SHAPE = np.array([0.4, 0.4, 1.0])
_TILT_STD_RAD, _TILT_MEMORY_S = 0.015, 3.0
"""A robot's own attitude filter errs by about this much, and for about this long."""
_TOP_SPEED_MS = 30.0
_EYE = np.eye(3)


class Feet(NamedTuple):
    """Where the feet are along the present path, [knots, 4, ...], in the world's axes."""

    centre: np.ndarray
    arm: np.ndarray
    """From the IMU."""
    by_constants: np.ndarray
    """[knots, 4, 3, 14], the centre's derivative by encoder offsets and lags."""
    shank_turn: np.ndarray
    """[knots - 1, 4, 3], the rotation vector from each knot to the next."""
    stride: np.ndarray
    """[knots - 1, 4], how far the foot moves against the base."""


def place_feet(readings: Readings, path: u.Path, constants: np.ndarray) -> Feet:
    robot, attitude = readings.robot, path.world_from_base
    legs = robot.kinematics.legs(readings.joint_position - constants[u.ENCODER_OFFSET])
    arm = (legs.foot - robot.description.imu_position_m) @ attitude.swapaxes(1, 2)
    swept = np.cross(frames.rotate(attitude, readings.angular_velocity)[:, None], arm)
    by_constants, jacobian = np.zeros((*arm.shape, 14)), attitude[:, None] @ legs.jacobian
    for leg in range(4):
        by_constants[:, leg, :, 3 * leg : 3 * leg + 3] = -jacobian[:, leg]
    by_constants[..., 12], by_constants[..., 13] = swept, path.velocity[:, None]
    centre = (path.position + constants[u.ACCEL_LAG] * path.velocity)[:, None] + arm + constants[u.GYRO_LAG] * swept
    shank = attitude[:, None] @ legs.shank_turn
    shank_turn = small_turn(shank[1:] @ np.ascontiguousarray(shank[:-1].swapaxes(-1, -2)))
    stride = np.linalg.norm(uniform_filter1d(np.diff(legs.foot[..., :2], axis=0), 3, axis=0), axis=-1)
    return Feet(centre, arm, by_constants, shank_turn, stride)


def slide(feet: Feet, normal: np.ndarray, radius: float, constants: np.ndarray) -> np.ndarray:
    """[knots - 1, 4, 3], how far each foot moves beyond rolling on ground with this normal."""
    rolled = radius * np.cross(feet.shank_turn, normal)
    return np.diff(feet.centre, axis=0) - rolled + constants[u.SINKING] * feet.stride[..., None] * normal


def add_feet(
    equations: NormalEquations, feet: Feet, slid: np.ndarray, normal: np.ndarray, scale: np.ndarray, telling: np.ndarray
) -> None:
    """A foot that stands does not slide. `scale` [knots - 1, 4, 2] is 1 / std along the ground and across it.

    `telling` [knots - 1, 4, 15] is how far each row may move each of the legs' constants.
    """
    rows = np.zeros((*slid.shape, 2 * u.KNOT + 16))
    first, second, shared = rows[..., : u.KNOT], rows[..., u.KNOT :], rows[..., 2 * u.KNOT :]
    lever = skew(feet.arm)
    first[..., u.POSITION], first[..., u.ATTITUDE] = -_EYE, lever[:-1]
    second[..., u.POSITION], second[..., u.ATTITUDE] = _EYE, -lever[1:]
    # Taken from the neighbouring knots: a derivative that shared the residual's encoder noise would bias the fit.
    shared[..., :14] = uniform_filter1d(np.diff(feet.by_constants, axis=0), 3, axis=0, mode="nearest")
    shared[..., 14], shared[..., 15] = feet.stride[..., None] * normal, slid
    shared[..., :-1] *= telling[:, :, None]
    along, across = scale[..., 0, None, None], scale[..., 1, None, None]
    rows = (along * _EYE + (across - along) * normal[..., None] * normal[..., None, :]) @ rows
    equations.add_links(rows.reshape(len(rows), 12, -1), u.OF_LEGS)


def _imu_rows(readings: Readings, path: u.Path, constants: np.ndarray) -> np.ndarray:
    """[knots - 1, 3, 3, columns]: position, velocity and attitude, each in the world's axes."""
    steps, dt = readings.steps, readings.dt[:, None]
    before, after = path.world_from_base[:-1], path.world_from_base[1:]
    midway, angle, gained = (before + after) / 2, small_turn(steps.turn), frames.rotate(before, steps.velocity)
    rows = np.zeros((len(dt), 3, 3, 2 * u.KNOT + 10))
    first, second, shared = rows[..., : u.KNOT], rows[..., u.KNOT :], rows[..., 2 * u.KNOT :]

    first[:, 0, :, u.POSITION], second[:, 0, :, u.POSITION] = -_EYE, _EYE
    first[:, 0, :, u.VELOCITY] = second[:, 0, :, u.VELOCITY] = -_EYE * dt[..., None] / 2
    moved = (path.velocity[1:] + path.velocity[:-1]) / 2 * dt + frames.rotate(before, steps.bulge)
    shared[:, 0, :, -1] = np.diff(path.position, axis=0) - moved

    first[:, 1, :, u.VELOCITY], second[:, 1, :, u.VELOCITY], first[:, 1, :, u.ATTITUDE] = -_EYE, _EYE, skew(gained)
    shared[:, 1, :, u.ACCEL_BIAS] = midway * dt[..., None]
    unbiased = gained - midway @ constants[u.ACCEL_BIAS] * dt
    shared[:, 1, :, -1] = np.diff(path.velocity, axis=0) - unbiased + frames.GRAVITY * UP * dt

    first[:, 2, :, u.ATTITUDE], second[:, 2, :, u.ATTITUDE] = -_EYE, _EYE
    shared[:, 2, :, u.GYRO_BIAS], shared[:, 2, :, u.GYRO_SCALE] = midway * dt[..., None], midway * angle[:, None]
    excess = frames.rotate(midway, constants[u.GYRO_BIAS] * dt + constants[u.GYRO_SCALE] * angle)
    shared[:, 2, :, -1] = small_turn(after @ (before @ steps.turn).swapaxes(1, 2)) + excess
    return rows


def add_imu(
    equations: NormalEquations,
    readings: Readings,
    path: u.Path,
    constants: np.ndarray,
    unseen: np.ndarray,
    robust: bool,
) -> None:
    """`unseen` [knots - 1] is the change of velocity that the IMU may have missed on top of its noise."""
    steps, dt = readings.steps, readings.dt[:, None]
    # The sensors err along their own axes, one at a time.
    rows = path.world_from_base[:-1, None].swapaxes(-1, -2) @ _imu_rows(readings, path, constants)
    velocity_std = np.hypot(steps.velocity_std, unseen[:, None] * _LANDING_SHAPE)
    bulge_std = np.hypot(velocity_std * dt / np.sqrt(12), _LEAST_BULGE_STD_M)
    std = np.stack([bulge_std, velocity_std, steps.turn_std], 1)
    if robust:
        # A step that is far off, or a run of them that lean one way, was clipped, shaken or lost its peak.
        missed, run = rows[..., -1], round(_UPSET_S / dt.mean()) | 1
        leaning = uniform_filter1d(missed / std, run, axis=0)
        std = np.sqrt(std**2 * (1 + 2 * run * np.mean(leaning**2, -1, keepdims=True)) + missed**2 / 2)
    rows /= std[..., None]
    equations.add_links(rows.reshape(len(rows), 9, -1), u.OF_IMU)


def add_priors(equations: NormalEquations, readings: Readings, path: u.Path) -> None:
    """The reported tilt; the start's place and heading, which nothing else fixes; and a finite speed."""
    start = np.zeros((1, 4, u.KNOT))
    start[0, [0, 1, 2, 3], [0, 1, 2, 8]] = 1e5
    equations.add_knots(slice(0, 1), start, np.zeros((1, 4)))
    equations.add_knots(slice(None), np.eye(u.KNOT)[u.VELOCITY] / _TOP_SPEED_MS, path.velocity / _TOP_SPEED_MS)
    inertial = readings.inertial
    if inertial.reported_up is not None:
        up = frames.rotate(path.world_from_base, inertial.at(readings.knots, inertial.reported_up))
        scale = np.sqrt(readings.dt.mean() / (2 * _TILT_MEMORY_S)) / _TILT_STD_RAD
        equations.add_knots(slice(None), scale * np.eye(u.KNOT)[6:8], scale * np.column_stack([-up[:, 1], up[:, 0]]))


def add_belief(equations: NormalEquations, belief: u.Constants, constants: np.ndarray) -> None:
    whiten = np.linalg.inv(np.linalg.cholesky(belief.covariance))
    equations.add_shared(np.column_stack([whiten, whiten @ (constants - belief.mean)]), np.arange(u.CONSTANTS))
