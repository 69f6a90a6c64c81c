"""What depth says of each cell: the surface that most views agree on, the walls, and the space that rays crossed."""

from dataclasses import dataclass

import numba
import numpy as np

from twin.terrain.grid import CELL_M, Grid
from twin.terrain.surfels import MAX_RANGE_M, Surfels

CLEAR_M = 0.02
"""A ray this far under a surface has shown that the surface is not there."""
_POSE_STD_M, _POSE_STD_RAD = 0.001, 0.002
_ROUGH_M = 0.004
"""Neighbours may lie this far off their plane, along the ray, before they count as two surfaces."""
_GROUND_NORMAL, _WALL_NORMAL = 0.75, 0.5
_LEAST_INCIDENCE = 0.09
_X, _Y, _Z, _WEIGHT, _RISE, _FRAME, _SLACK = range(7)
"""A point's columns: its place on the grid, 1 / variance of its height, its normal's z, and its range error."""


@dataclass(frozen=True)
class Votes:
    """Rasters on one grid."""

    height: np.ndarray
    """NaN where no ground was seen."""
    weight: np.ndarray
    """1 / variance, if all errors were independent."""
    scatter: np.ndarray
    """Standard deviation of the points that agree."""
    ceiling: np.ndarray
    """The ground lies below this, since rays passed here. Infinite where none did."""
    wall: np.ndarray
    """[rows, columns, 4]: an upright face's mean place within the cell, its highest point and its weight."""


def count_votes(grid: Grid, surfels: Surfels, eye: np.ndarray, axes: np.ndarray, free: np.ndarray) -> Votes:
    """`eye` and `axes` are each frame's pose in the world. `free` is a ceiling that is known for sure."""
    on_grid = np.concatenate([grid.axes.T @ axes[:, :2], axes[:, 2:]], 1)
    eye = grid.place(eye)
    view = surfels.left, surfels.up, surfels.gain, surfels.noise_px()
    points = _points(surfels.disparity, surfels.planes(), *view, eye, on_grid, *grid.shape)
    height, _, _, views = _surface(points, free + CLEAR_M)
    ceiling, against = _cast_rays(points[::3], eye, height)
    limit = np.minimum(free, np.where(2 * against >= np.maximum(views, 1), ceiling, np.inf)) + CLEAR_M
    height, weight, scatter, _ = _surface(points, limit)
    ceiling = np.minimum(ceiling, free)
    return Votes(height, weight, scatter, ceiling, _walls(points, ceiling + CLEAR_M))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _points(
    disparity: np.ndarray,
    planes: np.ndarray,
    left: np.ndarray,
    up: np.ndarray,
    gain: float,
    noise_px: float,
    eye: np.ndarray,
    axes: np.ndarray,
    rows: int,
    columns: int,
) -> np.ndarray:
    """The surfels that lie on one surface with their neighbours: those across an edge hang in the air."""
    points, count = np.empty((disparity.size, 7), np.float32), 0
    for n in range(len(disparity)):
        r = axes[n]
        for row in range(len(up)):
            for column in range(len(left)):
                d, s, u = disparity[n, row, column], left[column], up[row]
                depth, ny, nz = gain / d, planes[n, row, column, 1], planes[n, row, column, 2]
                if not (0 < depth < MAX_RANGE_M and planes[n, row, column, 3] < 2 * noise_px + d * _ROUGH_M / depth):
                    continue
                nx = planes[n, row, column, 0] - s * ny - u * nz
                size = np.sqrt(nx * nx + ny * ny + nz * nz)
                x = eye[n, 0] + depth * (r[0, 0] + s * r[0, 1] + u * r[0, 2]) / CELL_M
                y = eye[n, 1] + depth * (r[1, 0] + s * r[1, 1] + u * r[1, 2]) / CELL_M
                if d < _LEAST_INCIDENCE * size or not (0 <= x <= rows - 1 and 0 <= y <= columns - 1):
                    continue
                drop, slack = depth * (r[2, 0] + s * r[2, 1] + u * r[2, 2]), noise_px / d
                points[count, _X], points[count, _Y], points[count, _Z] = x, y, eye[n, 2] + drop
                points[count, _WEIGHT] = 1 / ((slack * drop) ** 2 + _POSE_STD_M**2 + (_POSE_STD_RAD * depth) ** 2)
                points[count, _RISE] = -(r[2, 0] * nx + r[2, 1] * ny + r[2, 2] * nz) / size
                points[count, _FRAME], points[count, _SLACK] = n, slack * depth
                count += 1
    return points[:count]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _surface(points: np.ndarray, limit: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Per cell, under `limit`: the weighted majority's height, weight and scatter, and how many frames saw it."""
    lead, margin = np.zeros(limit.shape), np.zeros(limit.shape)
    sums, views = np.zeros((*limit.shape, 3)), np.zeros(limit.shape)
    last = np.full(limit.shape, -1.0)
    for electing in (True, False):
        for n in range(len(points)):
            i, j, weight = int(points[n, _X] + 0.5), int(points[n, _Y] + 0.5), points[n, _WEIGHT]
            if points[n, _RISE] < _GROUND_NORMAL or points[n, _Z] > limit[i, j]:
                continue
            off = points[n, _Z] - lead[i, j]
            agrees = (abs(off) - 0.006) * np.sqrt(weight) < 2.5
            if electing:  # Boyer and Moore's majority vote, with weights
                margin[i, j] += weight if agrees else -weight
                if agrees:
                    lead[i, j] += off * weight / margin[i, j]
                elif margin[i, j] < 0:
                    lead[i, j], margin[i, j] = points[n, _Z], -margin[i, j]
            elif agrees:
                sums[i, j, 0] += weight
                sums[i, j, 1] += weight * off
                sums[i, j, 2] += weight * off * off
                views[i, j] += last[i, j] != points[n, _FRAME]
                last[i, j] = points[n, _FRAME]
    for i in range(limit.shape[0]):
        for j in range(limit.shape[1]):
            shift = sums[i, j, 1] / sums[i, j, 0]
            lead[i, j] += shift
            margin[i, j] = np.sqrt(abs(sums[i, j, 2] / sums[i, j, 0] - shift * shift))
    return lead, sums[:, :, 0], margin, views


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _cast_rays(points: np.ndarray, eye: np.ndarray, height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per cell: the second lowest of the frames' lowest rays, so that one frame's outlier digs no pit; and how many
    frames saw through `height`."""
    state = np.full((*height.shape, 3), np.inf, np.float32)
    ceiling, against = np.full(height.shape, np.inf), np.zeros(height.shape)
    for n in range(len(points)):
        frame = points[n, _FRAME]
        x, y, z = eye[int(frame), 0], eye[int(frame), 1], eye[int(frame), 2]
        dx, dy, dz = points[n, _X] - x, points[n, _Y] - y, points[n, _Z] - z
        length = max(abs(dx), abs(dy))
        dx, dy, dz = dx / length, dy / length, dz / length
        last = int(length - 1 - 3 * points[n, _SLACK] / CELL_M)
        for step in range(max(0, last - 60), last + 1):
            i, j, low = int(x + step * dx + 0.5), int(y + step * dy + 0.5), z + step * dz
            if low >= ceiling[i, j] and not low < height[i, j] - CLEAR_M:
                continue
            if state[i, j, 1] != frame:
                ceiling[i, j] = min(ceiling[i, j], max(low, state[i, j, 0]))
            if low < state[i, j, 0]:
                state[i, j, 0], state[i, j, 1] = low, frame
            if low < height[i, j] - CLEAR_M and state[i, j, 2] != frame:
                against[i, j], state[i, j, 2] = against[i, j] + 1, frame
    return ceiling, against


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _walls(points: np.ndarray, limit: np.ndarray) -> np.ndarray:
    wall = np.zeros((*limit.shape, 4))
    for n in range(len(points)):
        i, j, z = int(points[n, _X] + 0.5), int(points[n, _Y] + 0.5), points[n, _Z]
        if abs(points[n, _RISE]) < _WALL_NORMAL and z < limit[i, j]:
            weight = 1 / (points[n, _SLACK] ** 2 + 0.005**2)
            wall[i, j, 2] = max(wall[i, j, 2], z) if wall[i, j, 3] else z
            wall[i, j, 3] += weight
            wall[i, j, 0] += (points[n, _X] - i - wall[i, j, 0]) * weight / wall[i, j, 3]
            wall[i, j, 1] += (points[n, _Y] - j - wall[i, j, 1]) * weight / wall[i, j, 3]
    return wall
