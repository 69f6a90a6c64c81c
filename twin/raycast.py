"""Rays against oriented boxes. A box is 15 numbers: centre, half sizes and world_from_box, row by row."""

import numba
import numpy as np

_NEAR_M = 0.01


@numba.njit(cache=True, inline="always")
def _into_box(box: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        box[6] * x + box[9] * y + box[12] * z,
        box[7] * x + box[10] * y + box[13] * z,
        box[8] * x + box[11] * y + box[14] * z,
    )


@numba.njit(cache=True, inline="always", error_model="numpy")
def _span(box: np.ndarray, start: tuple[float, float, float], ray: tuple[float, float, float]) -> tuple[float, float]:
    """Where a ray, given in the box's frame, enters and leaves it. It misses if it leaves first."""
    x, y, z = 1 / (ray[0] + 1e-30), 1 / (ray[1] + 1e-30), 1 / (ray[2] + 1e-30)
    dx, dy, dz = box[3] * abs(x), box[4] * abs(y), box[5] * abs(z)
    x, y, z = -start[0] * x, -start[1] * y, -start[2] * z
    return max(x - dx, y - dy, z - dz), min(x + dx, y + dy, z + dz)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def cast_down(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    ground = np.full(len(points), np.nan)
    for box in boxes:
        down = _into_box(box, 1e-9, 1e-9, -1.0)
        for n in range(len(points)):
            start = _into_box(box, points[n, 0] - box[0], points[n, 1] - box[1], points[n, 2] - box[2])
            enter, leave = _span(box, start, down)
            if enter <= leave and leave > 0 and not ground[n] > points[n, 2] - enter:
                ground[n] = points[n, 2] - enter
    return ground


@numba.njit(cache=True, nogil=True, error_model="numpy")
def draw_boxes(
    image: np.ndarray, eye: np.ndarray, axes: np.ndarray, left: np.ndarray, up: np.ndarray, boxes: np.ndarray
) -> None:
    """Lower `image` to each box's depth along the optical axis.

    `axes` is world_from_camera (x forward, z up); `left` and `up` are the falling tangents of the columns and rows.
    """
    for box in boxes:
        start = _into_box(box, eye[0] - box[0], eye[1] - box[1], eye[2] - box[2])
        f = _into_box(box, axes[0, 0], axes[1, 0], axes[2, 0])
        s = _into_box(box, axes[0, 1], axes[1, 1], axes[2, 1])
        u = _into_box(box, axes[0, 2], axes[1, 2], axes[2, 2])
        first_column, last_column = _pixels_covered(box, start, f, s, left)
        first_row, last_row = _pixels_covered(box, start, f, u, up)
        tangents = left[first_column:last_column]
        for row in range(first_row, last_row):
            x, y, z = f[0] + up[row] * u[0], f[1] + up[row] * u[1], f[2] + up[row] * u[2]
            line = image[row, first_column:last_column]
            for n in range(len(line)):
                t = tangents[n]
                enter, leave = _span(box, start, (x + t * s[0], y + t * s[1], z + t * s[2]))
                line[n] = min(line[n], enter if _NEAR_M < enter <= leave else np.inf)


@numba.njit(cache=True, error_model="numpy")
def _pixels_covered(
    box: np.ndarray,
    start: tuple[float, float, float],
    forward: tuple[float, float, float],
    across: tuple[float, float, float],
    tangents: np.ndarray,
) -> tuple[int, int]:
    """The run of rows or columns whose plane of rays can touch the box in front of the camera."""
    reach = abs(forward[0]) * box[3] + abs(forward[1]) * box[4] + abs(forward[2]) * box[5]
    first, last = len(tangents), 0
    if reach - (forward[0] * start[0] + forward[1] * start[1] + forward[2] * start[2]) < _NEAR_M:
        return 0, 0
    for n in range(len(tangents)):
        t = tangents[n]
        x, y, z = across[0] - t * forward[0], across[1] - t * forward[1], across[2] - t * forward[2]
        if abs(x * start[0] + y * start[1] + z * start[2]) <= abs(x) * box[3] + abs(y) * box[4] + abs(z) * box[5]:
            first, last = min(first, n), n + 1
    return min(first, last), last
