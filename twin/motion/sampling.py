"""From the smoother's knots to the base's motion at the output's rate."""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.spatial.transform import Rotation

from recorder.session import Channel
from twin import frames
from twin.motion import contact
from twin.motion import unknowns as u
from twin.motion.inertial import integral
from twin.motion.readings import Readings, averaged, in_gap, joint_velocity, slope
from twin.motion.rotations import UP, skew
from twin.motion.smoother import Smoothed
from twin.motion.stances import throughout
from twin.motion.trajectory import Motion
from twin.state import State

UNKNOWN_ABOVE_MS = 0.5
"""A velocity that is less certain than this is reported as unknown."""
_LURCH_S = 0.5
_LONGEST_BRIDGED_S = 0.03
_SLIP_MS, _STEEPEST_SLIP = 0.08, 0.2


def sample(readings: Readings, smoothed: Smoothed, joints: Channel, output_time: np.ndarray) -> Motion:
    """`joints` count from the window's start, as the readings do."""
    time = output_time - output_time[0]
    inertial, constants, width = readings.inertial, smoothed.constants.mean, time[1] - time[0]
    position, velocity, attitude = _between_knots(readings, smoothed, time)
    gyro = averaged(time + constants[u.GYRO_LAG], inertial.time, inertial.gyro, width)
    spin, imu = gyro * (1 - constants[u.GYRO_SCALE]) - constants[u.GYRO_BIAS], readings.robot.description.imu_position_m
    state = State(
        position - attitude @ imu,
        Rotation.from_matrix(attitude).as_quat(),
        frames.unrotate(attitude, velocity) - np.cross(spin, imu),
        spin,
        frames.interpolate(time, joints.time, joints["position"]) - constants[u.ENCODER_OFFSET],
        joint_velocity(joints, time, width),
    )
    std = _velocity_std(readings, smoothed, time, state.velocity)
    lost = in_gap(time, inertial.time, _LONGEST_BRIDGED_S) | in_gap(time, joints.time, _LONGEST_BRIDGED_S)
    std[lost | (std.max(1) > UNKNOWN_ABOVE_MS)] = np.nan
    return Motion(output_time, state, std, *_contacts(readings, smoothed, time), {})


def _between_knots(readings: Readings, smoothed: Smoothed, time: np.ndarray) -> tuple[np.ndarray, ...]:
    """The IMU gives the fast part of the motion, and the knots correct its slow drift."""
    inertial, knots, path, constants = readings.inertial, readings.knots, smoothed.path, smoothed.constants.mean
    world_from_drifting = path.world_from_base @ inertial.drifting_from_base(knots).swapaxes(1, 2)
    turned = time + constants[u.GYRO_LAG]
    attitude = frames.interpolate(turned, knots, world_from_drifting) @ inertial.drifting_from_base(turned)

    force = frames.rotate(frames.interpolate(inertial.time, knots, world_from_drifting), inertial.force)
    gained = integral(force - frames.GRAVITY * UP, inertial.time)
    # A correction belongs to the samples that are least sure, such as the clipped peak of a landing.
    doubt, drift = inertial.at(knots, inertial.gain_variance), path.velocity - inertial.at(knots, gained)
    knot = np.clip(np.searchsorted(knots, inertial.time) - 1, 0, len(knots) - 2)
    share = np.clip((inertial.gain_variance - doubt[knot]) / (np.diff(doubt, axis=0)[knot] + 1e-15), 0, 1)
    missed = frames.unrotate(path.world_from_base[:-1], np.diff(drift, axis=0))
    velocity = gained + drift[knot] + frames.rotate(path.world_from_base[knot], share * missed[knot])
    travelled, moved = integral(velocity, inertial.time), time + constants[u.ACCEL_LAG]
    position = inertial.at(moved, travelled)
    position += frames.interpolate(moved, knots, path.position - inertial.at(knots, travelled))
    return position, inertial.at(moved, velocity), attitude


def _velocity_std(readings: Readings, smoothed: Smoothed, time: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    path, inertial = smoothed.path, readings.inertial
    base_from_world = path.world_from_base.swapaxes(1, 2)
    jacobian = np.concatenate([base_from_world, base_from_world @ skew(path.velocity)], axis=2)
    variance = np.sum(jacobian @ smoothed.covariance[:, 3:, 3:] * jacobian, axis=2)
    # When a sample was taken is known to within its period, and the lag only so well.
    timing = np.hypot(inertial.period / np.sqrt(12), smoothed.constants.std[[u.GYRO_LAG, u.ACCEL_LAG]].max())
    mistimed = timing * slope(time, time, velocity, 2 * (time[1] - time[0]))
    if readings.loaded is None and not inertial.has_accel:
        # Nothing then tells flight from stance, and a swing that is taken for a stance shows as a lurch.
        size = round(_LURCH_S / readings.dt.mean())
        lurch = path.velocity - uniform_filter1d(path.velocity, size, axis=0)
        variance += uniform_filter1d(np.sum(lurch[:, :2] ** 2, axis=1, keepdims=True), size, axis=0).clip(0)
    return np.sqrt(frames.interpolate(time, readings.knots, variance) + mistimed**2)


def _contacts(readings: Readings, smoothed: Smoothed, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    knots, standing = readings.knots, smoothed.trust.standing
    brief = round(0.03 / readings.dt.mean())
    if readings.loaded is None:
        upright = smoothed.path.world_from_base[1:, 2, 2, None] > 0
        loaded = maximum_filter1d(contact.lasting(standing & upright, brief), 3, axis=0)
        loaded = frames.interpolate(time, (knots[1:] + knots[:-1]) / 2, loaded.astype(float)) > 0.5
        return loaded, np.zeros_like(loaded)
    loaded = contact.lasting(readings.loaded & readings.joints_known[:, None], brief)
    along, across, _ = smoothed.speeds
    # A foot that moves across the ground is landing, leaving, or hanging from a knee that rests on an edge.
    sliding = throughout(loaded) & ~standing & (along > _SLIP_MS) & (across < _STEEPEST_SLIP * along)
    loaded = frames.interpolate(time, knots, loaded.astype(float)) > 0.5
    sliding = frames.interpolate(time, (knots[1:] + knots[:-1]) / 2, contact.lasting(sliding, brief).astype(float))
    return loaded, loaded & (sliding > 0.5)
