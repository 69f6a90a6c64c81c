"""Rotations on arrays of any leading shape. Quaternions are xyzw."""

import numba
import numpy as np
from scipy.spatial.transform import Rotation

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
    rotation = Rotation.from_euler("xyz", np.reshape(rpy_deg, (-1, 3)), degrees=True)
    return rotation.as_matrix().reshape(*np.shape(rpy_deg)[:-1], 3, 3)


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
    time = np.asarray(time, float)
    if len(known_time) == 1:
        return np.broadcast_to(values[0], (*time.shape, *values.shape[1:])).copy()
    before = np.clip(np.searchsorted(known_time, time, "right") - 1, 0, len(known_time) - 2)
    share = np.clip((time - known_time[before]) / (known_time[before + 1] - known_time[before]), 0, 1)
    return values[before] + share.reshape(*time.shape, *[1] * (values.ndim - 1)) * (values[before + 1] - values[before])


def interpolate_quaternions(time: np.ndarray, known_time: np.ndarray, quat_xyzw: np.ndarray) -> np.ndarray:
    """For closely spaced samples, where a normalised blend is as good as slerp."""
    time = np.asarray(time, float)
    place = np.interp(time, known_time, np.arange(len(known_time)))
    before, after = quat_xyzw[np.floor(place).astype(int)], quat_xyzw[np.ceil(place).astype(int)]
    after = np.where(np.sum(before * after, -1, keepdims=True) < 0, -after, after)
    blend = before + (place % 1)[..., None] * (after - before)
    return blend / np.linalg.norm(blend, axis=-1, keepdims=True)
