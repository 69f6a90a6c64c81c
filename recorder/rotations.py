"""Orientation as sources report it, turned into xyzw quaternions. Capture runs without SciPy."""

import numpy as np


def quat_from_rpy(rpy: np.ndarray) -> np.ndarray:
    """Rz(yaw) Ry(pitch) Rx(roll), in radians."""
    half = np.asarray(rpy, float).T / 2
    (cr, cp, cy), (sr, sp, sy) = np.cos(half), np.sin(half)
    x, y = sr * cp * cy - cr * sp * sy, cr * sp * cy + sr * cp * sy
    z, w = cr * cp * sy - sr * sp * cy, cr * cp * cy + sr * sp * sy
    return np.stack([x, y, z, w], -1)
