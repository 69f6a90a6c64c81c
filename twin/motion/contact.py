"""Which feet carry load: by foot sensors, by joint torques, or by a first guess from kinematics."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from recorder.session import Session
from twin import dynamics, frames
from twin.robot import Robot

_LOADED_SHARE = 0.1
"""Of the robot's weight: above what joint friction and rotor inertia make of a swinging foot."""
_SWING_LEVER_M = 0.01
"""The robot's weight on this lever is a torque that a swinging leg may leave unexplained."""
_NEAR_LOWEST_M = 0.01
_FLIGHT_G = 0.3
_REST_S = 1.0


class Load(NamedTuple):
    loaded: np.ndarray
    """[n, 4]"""
    specific_force: np.ndarray
    """[n, 3], what the loaded feet would make an accelerometer read."""
    armature: np.ndarray


def load_by_torque(robot: Robot, joint_position: np.ndarray, rates: dynamics.Rates, torque: np.ndarray) -> Load:
    effort, weight = dynamics.inverse_dynamics(robot, joint_position, rates), robot.mass * frames.GRAVITY
    surplus, armature = _without_drive_losses(torque - effort.torque, rates, weight * _SWING_LEVER_M)
    force = dynamics.foot_forces(robot, joint_position, surplus)
    # Only a push towards the torso is support. On a slope or when rearing, much of it comes lengthwise.
    loaded = np.hypot(force[..., 2], 0.5 * force[..., 0]) * (force[..., 2] > 0) > _LOADED_SHARE * weight
    unbalanced = np.sum(force * loaded[..., None], axis=1) - effort.force
    return Load(loaded, rates.specific_force + unbalanced / robot.mass, armature)


def _without_drive_losses(surplus: np.ndarray, rates: dynamics.Rates, scale_nm: float) -> tuple[np.ndarray, np.ndarray]:
    """Rotor inertia and friction look like contact in a fast swing. They are fitted to where little else is left."""
    speed = rates.joint_velocity
    causes = np.stack([rates.joint_acceleration / 100, speed / 10, np.tanh(speed)], -1).swapaxes(0, 1)
    left = surplus
    for _ in range(5):
        swinging = 1 / (1 + np.sum(left.reshape(-1, 4, 3) ** 2, axis=-1) / scale_nm**2) ** 2
        weighted = causes.swapaxes(1, 2) * swinging.repeat(3, 1).T[:, None]
        losses = np.linalg.solve(weighted @ causes + np.eye(3), weighted @ surplus.T[..., None])
        left = surplus - (causes @ losses)[..., 0].T
    return left, np.maximum(losses[:, 0, 0], 0) / 100


def force_thresholds(session: Session) -> np.ndarray | None:
    """Foot sensors have any unit and offset, so each is judged by its own range. None if one of them is dead."""
    if not session.has("foot_force", "force") or not len(session.channels["foot_force"]):
        return None
    low, high = np.quantile(force_size(session.channels["foot_force"]["force"]), [0.005, 0.99], axis=0)
    return low + 0.15 * (high - low) if (high > 3 * np.maximum(low, 0)).all() else None


def force_size(force: np.ndarray) -> np.ndarray:
    """One number per foot, of sensors that give one or three."""
    per_foot = force.reshape(len(force), 4, -1)
    return per_foot[..., 0] if per_foot.shape[-1] == 1 else np.linalg.norm(per_foot, axis=-1)


def lowest_feet(foot_height: np.ndarray) -> np.ndarray:
    return foot_height < foot_height.min(1, keepdims=True) + _NEAR_LOWEST_M


def in_flight(specific_force: np.ndarray) -> np.ndarray:
    """Swinging legs push the torso about, but hardly upwards by this much."""
    return specific_force[:, 2] < _FLIGHT_G * frames.GRAVITY


def at_rest(joint_position: np.ndarray, gyro: np.ndarray, specific_force: np.ndarray, dt: float) -> np.ndarray:
    """Even a careful carrier shakes the robot more than this."""
    quiet, size = np.ones(len(gyro), bool), round(_REST_S / dt) | 1
    for noisy, most in ((joint_position, 0.003), (gyro, 0.01), (specific_force, 0.05)):
        signal = uniform_filter1d(noisy, size // 10 + 1, axis=0)
        variance = uniform_filter1d(signal**2, size, axis=0) - uniform_filter1d(signal, size, axis=0) ** 2
        quiet &= variance.max(1) < most**2
    # Falling is quiet too.
    return quiet & (np.abs(np.linalg.norm(specific_force, axis=1) / frames.GRAVITY - 1) < 0.1)


def lasting(flags: np.ndarray, samples: int) -> np.ndarray:
    """Without the runs that are shorter than this."""
    core = minimum_filter1d(flags, samples | 1, axis=0)
    return ~minimum_filter1d(~core, samples | 1, axis=0)
