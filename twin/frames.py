"""Rotations on arrays of any leading shape. Quaternions are xyzw."""

import numba
import numpy as np

GRAVITY = 9.81


def matrix(quat_xyzw: np.ndarray) -> np.ndarray:
    """Every policy step needs this, and SciPy takes twenty times as long on a small batch."""
    return _matrices(np.array(quat_xyzw, float, order="C").reshape(-1, 4)).reshape(*np.shape(quat_xyzw)[:-1], 3, 3)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _matrices(quaternions: np.ndarray) -> np.ndarray:
    entries = np.empty((len(quaternions), 9))
    for n, r in enumerate(entries):
        x, y, z, w = quaternions[n, 0], quaternions[n, 1], quaternions[n, 2], quaternions[n, 3]
        s = 2 / (x * x + y * y + z * z + w * w)
        r[0], r[1], r[2] = 1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)
        r[3], r[4], r[5] = s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)
        r[6], r[7], r[8] = s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)
    return entries


def matrix_from_rpy_deg(rpy_deg: np.ndarray | tuple[float, ...]) -> np.ndarray:
    """Rz(yaw) Ry(pitch) Rx(roll)."""
    half = np.radians(rpy_deg).T / 2
    (cr, cp, cy), (sr, sp, sy) = np.cos(half), np.sin(half)
    x, y, z, w = sr * cp, cr * sp, -sr * sp, cr * cp
    return matrix(np.array([cy * x - sy * y, cy * y + sy * x, cy * z + sy * w, cy * w - sy * z]).T)


def rotate(outer_from_inner: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...j->...i", outer_from_inner, vectors)


def unrotate(outer_from_inner: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...ji,...j->...i", outer_from_inner, vectors)


def heading(world_from_base: np.ndarray) -> np.ndarray:
    """The base's twist about world z, which stays defined when the robot rears up."""
    r = world_from_base
    return np.arctan2(r[..., 1, 0] - r[..., 0, 1], r[..., 0, 0] + r[..., 1, 1])


def wrap(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def interpolate(time: np.ndarray, known_time: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Linear along the first axis of `values`, held at both ends."""
    before, after, share = _neighbours(time, known_time)
    return values[before] + share.reshape(*share.shape, *[1] * (values.ndim - 1)) * (values[after] - values[before])


def interpolate_quaternions(time: np.ndarray, known_time: np.ndarray, quat_xyzw: np.ndarray) -> np.ndarray:
    """For closely spaced samples, where a normalised blend is as good as slerp."""
    *rows, share = _neighbours(time, known_time)
    before, after = (quat_xyzw[row] for row in rows)
    after = np.where(np.sum(before * after, -1, keepdims=True) < 0, -after, after)
    blend = before + share[..., None] * (after - before)
    return blend / np.linalg.norm(blend, axis=-1, keepdims=True)


def _neighbours(time: np.ndarray, known_time: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows before and after each time, and its share of the way between them."""
    time, before = np.asarray(time, float), np.searchsorted(known_time[1:-1], time, "right")
    if len(known_time) == 1:
        return before, before, np.zeros_like(time)
    share = (time - known_time[before]) / (known_time[before + 1] - known_time[before])
    return before, before + 1, share.clip(0, 1)
