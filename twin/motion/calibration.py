"""Sensor biases, encoder offsets and noise levels, as estimates with 90% intervals."""

import numpy as np
from scipy.special import chdtri

from recorder.session import Channel, Session
from twin import frames
from twin.motion import unknowns as u
from twin.motion.trajectory import Motion
from twin.parameters import Estimate
from twin.robot import Robot

_BLOCK_S, _LEAST_BLOCK, _MOST_BLOCKS = 0.1, 16, 3000
_RESTING_RAD = 0.01
"""No joint of a robot at rest moves farther than this within a block."""
_NOISE_DOUBT = 0.05
"""Noise is never quite white, nor a robot quite still."""
_ATTITUDE_MEMORY_S, _OWN_TILT_RAD = 3.0, 0.002


def of_constants(fits: list[tuple[u.Constants, float]], imu: Channel) -> dict[str, Estimate]:
    """From each window's constants and softness of the feet. Drift between the windows widens the interval."""
    means, stds = np.array([fit.mean for fit, _ in fits]), np.array([fit.std for fit, _ in fits])
    # A foot that gives errs alike at every step, so no number of steps averages it out of the offsets.
    repeated = np.array([soft for _, soft in fits]) * u.ENCODER_OFFSET_STD**2 + means[:, u.SINKING] ** 2
    stds[:, u.ENCODER_OFFSET] = np.sqrt(stds[:, u.ENCODER_OFFSET] ** 2 + repeated[:, None])
    mean = np.average(means, 0, stds**-2)
    std = np.sqrt(np.average(stds**2 + (means - mean) ** 2, 0, stds**-2))

    def estimate(part: slice, signal: str) -> Estimate:
        if signal not in imu:
            return Estimate.unknown(3, f"The session has no imu.{signal}.")
        return Estimate.normal(mean[part], std[part])

    vague = std[u.ENCODER_OFFSET].min() > 0.7 * u.ENCODER_OFFSET_STD
    note = "The feet never stood firmly enough. Record a slow walk on a hard floor, with gyro and accelerometer."
    offsets = Estimate.normal(mean[u.ENCODER_OFFSET], std[u.ENCODER_OFFSET], note * bool(vague))
    return {
        "encoder_offset_rad": offsets,
        "gyro_bias_rads": estimate(u.GYRO_BIAS, "gyro"),
        "accel_bias_ms2": estimate(u.ACCEL_BIAS, "accel"),
    }


def of_noise(session: Session, robot: Robot, motion: Motion) -> dict[str, Estimate]:
    return {
        "gyro_noise_rads": _noise(session, "imu", "gyro"),
        "attitude_noise_rad": _attitude_noise(session, robot, motion),
        "joint_position_noise_rad": _noise(session, "joints", "position"),
        "joint_velocity_noise_rads": _noise(session, "joints", "velocity"),
    }


def _noise(session: Session, name: str, signal: str) -> Estimate:
    """What a cubic leaves of short blocks at rest, or the rounding of the sensor if that is more."""
    if not session.has(name, signal) or len(session.channels[name]) < _LEAST_BLOCK:
        return Estimate.unknown(1, f"The session has no {name}.{signal}.")
    channel, joints = session.channels[name], session.channels["joints"]
    size = int(np.clip(_BLOCK_S / np.median(np.diff(channel.time)), _LEAST_BLOCK, len(channel)))
    starts = np.arange(0, len(channel) - size + 1, max(size, len(channel) // _MOST_BLOCKS))
    rows = starts[:, None] + np.arange(size)
    blocks = np.asarray(channel[signal][rows], float)
    cubic = np.linalg.qr(np.vander(np.linspace(-1, 1, size), 4))[0]
    variance = np.sum((blocks - cubic @ (cubic.T @ blocks)) ** 2, axis=1).mean(1) / (size - 4)

    thirds = joints.latest("position", channel.time[rows[:, : size // 3 * 3]]).reshape(len(rows), 3, -1, 12).mean(2)
    resting = np.ptp(thirds, axis=1).max(1) < _RESTING_RAD
    if not resting.any():
        note = "The robot never rests, so this is an upper bound. Record a second of standing still."
        return Estimate(np.full(1, np.nan), np.full(1, np.nan), np.sqrt(np.quantile(variance, [0.25])), note)
    steps = np.abs(np.diff(blocks, axis=1))
    rounding = steps[steps > 0].min() ** 2 / 12 if steps.any() else 0.0
    value = np.sqrt(max(np.median(variance[resting]), rounding))
    freedom = resting.sum() * (size - 4) * blocks.shape[-1]
    return Estimate.normal(value, value * np.sqrt(_NOISE_DOUBT**2 + 1 / freedom))


def _attitude_noise(session: Session, robot: Robot, motion: Motion) -> Estimate:
    """The reported tilt against ours, per axis."""
    if not session.has("imu", "quat_xyzw", "gyro", "accel"):
        return Estimate.unknown(1, "It takes imu.quat_xyzw, with imu.gyro and imu.accel to check it against.")
    imu = session.channels["imu"]
    imu = imu.rows(slice(None, None, len(imu) // 20_000 + 1))
    imu = imu.rows(np.isfinite(np.interp(imu.time, motion.time, motion.velocity_std[:, 0], np.nan, np.nan)))
    if len(imu) < _LEAST_BLOCK:
        return Estimate.unknown(1, "The motion is never known well enough to check the reported attitude.")
    reported = frames.matrix(imu["quat_xyzw"])[:, 2] @ frames.matrix_from_rpy_deg(robot.description.imu_rpy_deg).T
    ours = frames.matrix(frames.interpolate_quaternions(imu.time, motion.time, motion.state.quat_xyzw))[:, 2]
    variance = np.mean(np.sum((reported - ours) ** 2, axis=1)) / 2
    freedom = 2 + 2 * (imu.time[-1] - imu.time[0]) / _ATTITUDE_MEMORY_S
    low, high = variance * freedom / chdtri(freedom, np.array([[0.05], [0.95]]))
    return Estimate(np.sqrt([variance]), np.sqrt(np.maximum(low - _OWN_TILT_RAD**2, 0)), np.sqrt(high))
