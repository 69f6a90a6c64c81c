"""Which feet carry load, and how far each can be trusted to stand still."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d, percentile_filter, uniform_filter1d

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
_LEAST_SCATTER_MS, _STIFF_SCATTER_MS, _MOST_SCATTER_MS, _LEG_BLAME = 0.002, 0.015, 0.2, 0.5
_SCATTER_WINDOW_S = 1.5
_SURE_PERCENT, _TO_MEDIAN = 30, 1.35
"""In a scramble most feet slide, so the usual scatter is told from the stillest moments."""
_ASKEW = 0.1
"""How far the ground under a sliding foot may be from the normal that it is given, in radians."""
_OUTLIER = 3.0
"""A foot this many times faster than the usual scatter counts for a quarter as much, and soon for nothing."""


class Load(NamedTuple):
    loaded: np.ndarray
    """[n, 4]"""
    specific_force: np.ndarray
    """[n, 3], what the loaded feet would make an accelerometer read."""


def load_by_torque(robot: Robot, joint_position: np.ndarray, rates: dynamics.Rates, torque: np.ndarray) -> Load:
    effort, weight = dynamics.inverse_dynamics(robot, joint_position, rates), robot.mass * frames.GRAVITY
    surplus = _without_drive_losses(torque - effort.torque, rates, weight * _SWING_LEVER_M)
    force = dynamics.foot_forces(robot, joint_position, surplus)
    # Only a push towards the torso is support. On a slope or when rearing, much of it comes lengthwise.
    loaded = np.hypot(force[..., 2], 0.5 * force[..., 0]) * (force[..., 2] > 0) > _LOADED_SHARE * weight
    unbalanced = np.sum(force * loaded[..., None], axis=1) - effort.force
    return Load(loaded, rates.specific_force + unbalanced / robot.mass)


def _without_drive_losses(surplus: np.ndarray, rates: dynamics.Rates, scale_nm: float) -> np.ndarray:
    """Rotor inertia and friction look like contact in a fast swing. They are fitted to where little else is left."""
    speed = rates.joint_velocity
    causes = np.stack([rates.joint_acceleration / 100, speed / 10, np.tanh(speed)], -1).swapaxes(0, 1)
    left = surplus
    for _ in range(5):
        swinging = 1 / (1 + np.sum(left.reshape(-1, 4, 3) ** 2, axis=-1) / scale_nm**2) ** 2
        weighted = causes.swapaxes(1, 2) * swinging.repeat(3, 1).T[:, None]
        losses = np.linalg.solve(weighted @ causes + np.eye(3), weighted @ surplus.T[..., None])
        left = surplus - (causes @ losses)[..., 0].T
    return left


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


class Trust(NamedTuple):
    scatter: np.ndarray
    """[intervals], the speed that a foot which stands seems to have, per axis."""
    weight: np.ndarray
    """[intervals, 4]: near 1 for a foot that stands, near 0 for one that slides or swings."""
    pressing: np.ndarray
    """[intervals, 4], the same for movement across the ground, which a sliding foot still has none of."""

    @property
    def standing(self) -> np.ndarray:
        return self.weight > 0.25


def trust_feet(
    foot_velocity: np.ndarray,
    normal: np.ndarray,
    leg_speed: np.ndarray,
    candidates: np.ndarray,
    dt: float,
    least: float,
) -> Trust:
    """Judges each foot against the stillest ones of the second around it, so no threshold depends on the robot."""
    square = np.mean(foot_velocity**2, axis=-1)
    square = np.stack([square, np.sum(foot_velocity * normal, axis=-1) ** 2 + _ASKEW**2 * square])
    # A foot that slips in one interval has often begun to in the one before.
    square, across = np.maximum(square, uniform_filter1d(square, 3, axis=1))
    stillest = np.sqrt(np.where(candidates, square, np.inf).min(1))
    touching = np.flatnonzero(np.isfinite(stillest))
    if not len(touching):
        return Trust(np.ones(len(square)), np.zeros_like(square), np.zeros_like(square))
    size = min(round(_SCATTER_WINDOW_S / dt), len(touching)) | 1
    usual = _TO_MEDIAN * uniform_filter1d(percentile_filter(stillest[touching], _SURE_PERCENT, size), size // 2 + 1)
    scatter = np.hypot(np.interp(np.arange(len(square)), touching, usual), max(least, _LEAST_SCATTER_MS))
    # Feet that move more than the legs could be blamed for are not on the ground: the robot is in someone's hands.
    blame = _LEG_BLAME * np.sqrt(uniform_filter1d(np.mean(leg_speed**2, axis=1), size).clip(0)) + _STIFF_SCATTER_MS
    candidates = candidates & (scatter < np.minimum(blame, _MOST_SCATTER_MS) + 2 * least)[:, None]
    weight, pressing = candidates / (1 + np.stack([square, across]) / (_OUTLIER * scatter[:, None]) ** 2) ** 2
    return Trust(scatter, weight, np.maximum(weight, pressing))


def lasting(flags: np.ndarray, samples: int) -> np.ndarray:
    """Without the runs that are shorter than this."""
    core = minimum_filter1d(flags, samples | 1, axis=0)
    return ~minimum_filter1d(~core, samples | 1, axis=0)
