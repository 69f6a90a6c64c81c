"""Several sessions of one robot, as one set of estimates."""

from collections.abc import Sequence

import numpy as np

from twin.parameters import TABLE, Z90, Estimate

_SHARED_ERROR = 0.5
"""The part of an estimate's variance that comes from the robot's model, and so repeats in every session."""
_OF_THE_ROBOT = (
    "kp_factor",
    "kd_factor",
    "motor_strength",
    "armature_kgm2",
    "joint_friction_nm",
    "joint_damping_nms",
    "no_load_speed_rads",
    "stall_torque_factor",
    "action_delay_s",
    "camera_position_m",
    "camera_rpy_deg",
    "camera_horizontal_fov_deg",
)


def pool(sessions: Sequence[dict[str, Estimate]]) -> dict[str, Estimate]:
    """What belongs to the robot, and not to the place, the load or the power-up."""
    found = {name: [session[name] for session in sessions if name in session] for name in _OF_THE_ROBOT}
    return {name: _pooled(name, estimates) for name, estimates in found.items() if estimates}


def _pooled(name: str, estimates: list[Estimate]) -> Estimate:
    """The precise sessions count most, and sessions that disagree widen the interval."""
    value, low, high = (
        np.array(np.broadcast_arrays(*(getattr(e, part) for e in estimates))) for part in ("value", "low", "high")
    )
    std = np.maximum(high - value, value - low).clip(1e-9) / Z90
    known = np.isfinite(std)
    weight, value, count = np.where(known, std**-2, 0), np.where(known, value, 0), known.sum(0)
    total = np.where(count > 0, weight.sum(0), np.nan)
    mean = (weight * value).sum(0) / total
    variance = (1 - _SHARED_ERROR) / total + _SHARED_ERROR * np.fmin.reduce(std) ** 2
    scatter = (weight * (value - mean) ** 2).sum(0) / np.maximum(count - 1, 1)
    half = Z90 * np.sqrt(variance * np.maximum(scatter, 1))
    # Where every session has only a bound, the tightest one holds.
    return Estimate(
        mean,
        np.where(count > 0, np.maximum(mean - half, TABLE[name].least), np.fmax.reduce(low)),
        np.where(count > 0, mean + half, np.fmin.reduce(high)),
    )
