"""What depth says of each cell: the surface that most views agree on, the walls, and the space that rays crossed."""

from dataclasses import dataclass

import numba
import numpy as np
from scipy import ndimage

from twin.terrain.brinks import find_brinks
from twin.terrain.grid import CELL_M, Grid
from twin.terrain.surfels import MAX_RANGE_M, Surfels

CLEAR_M = 0.02
"""A ray this far under a surface has shown that the surface is not there."""
_POSE_STD_M, _POSE_STD_RAD = 0.001, 0.002
_ROUGH_M = 0.004
"""Neighbours may lie this far off their plane, along the ray, before they count as two surfaces."""
_MIXED_M = 0.015
"""The same for a surfel beside a flat piece, however noisy the range."""
_GROUND_NORMAL, _WALL_NORMAL = 0.75, 0.5
_LEAST_INCIDENCE = 0.09
_NEIGHBOURS = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
_X, _Y, _Z, _WEIGHT, _RISE, _FRAME, _SLACK = range(7)
"""A point's columns: its place on the grid, 1 / variance of its height, its normal's z, and its range error."""


@dataclass(frozen=True)
class Votes:
    """Rasters on one grid."""

    height: np.ndarray
    """NaN where no ground was seen."""
    weight: np.ndarray
    """1 / variance, if all errors were independent."""
    ceiling: np.ndarray
    """The ground lies below this, since rays passed here. Infinite where none did."""
    wall: np.ndarray
    """[rows, columns, 5]: an upright face's mean place within the cell, its top, its weight and its bottom."""
    brink: np.ndarray
    """The same, but for the bottom, of an edge that was seen from above."""


def count_votes(grid: Grid, surfels: Surfels, eye: np.ndarray, axes: np.ndarray, free: np.ndarray) -> Votes:
    """`eye` and `axes` are each frame's pose in the world. `free` is a ceiling that is known for sure."""
    brink = find_brinks(grid, surfels, eye, axes)
    on_grid = np.concatenate([grid.axes.T @ axes[:, :2], axes[:, 2:]], 1)
    eye = grid.place(eye)
    view = surfels.left, surfels.up, surfels.gain, surfels.noise_px
    points = _points(surfels.disparity, surfels.planes, *view, eye, on_grid, *grid.shape)
    pressed = _pressed(_walls(points, np.full(grid.shape, np.inf)), eye)
    points = points[~pressed[points[:, _FRAME].astype(int)]] if pressed.any() else points
    height, _, views = _surface(points, free + CLEAR_M)
    ceiling, against = _cast_rays(points, eye, height)
    limit = np.minimum(free, np.where(2 * against >= np.maximum(views, 1), ceiling, np.inf)) + CLEAR_M
    height, weight, _ = _surface(points, limit)
    ceiling = np.minimum(ceiling, free)
    return Votes(height, weight, ceiling, _walls(points, ndimage.maximum_filter(ceiling, 3) + CLEAR_M), brink)


def _pressed(wall: np.ndarray, eye: np.ndarray) -> np.ndarray:
    """The frames that were taken with the camera against a face, where whatever it reports is false."""
    top = ndimage.maximum_filter(np.where(wall[..., 3] > 0, wall[..., 2], -np.inf), 9)
    return ndimage.map_coordinates(top, eye[:, :2].T, order=0, cval=-np.inf) > eye[:, 2]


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
    """The surfels that lie on their own or a neighbour's flat piece of surface. One that lies across an edge hangs
    in the air: it has no normal, and serves as a ray only. So does one beyond the grid."""
    points, count = np.empty((disparity.size, 7), np.float32), 0
    for n in range(len(disparity)):
        r = axes[n]
        for row in range(1, len(up) - 1):
            for column in range(1, len(left) - 1):
                d, s, u = disparity[n, row, column], left[column], up[row]
                depth, rise = gain / d, np.nan
                x = eye[n, 0] + depth * (r[0, 0] + s * r[0, 1] + u * r[0, 2]) / CELL_M
                y = eye[n, 1] + depth * (r[1, 0] + s * r[1, 1] + u * r[1, 2]) / CELL_M
                if not 0 < depth < MAX_RANGE_M:
                    continue
                flat = 1.5 * noise_px + d * _ROUGH_M / depth
                for down, across in _NEIGHBOURS:
                    i, j = row + down, column + across
                    ny, nz = planes[n, i, j, 1], planes[n, i, j, 2]
                    nx = planes[n, i, j, 0] - left[j] * ny - up[i] * nz
                    size = np.sqrt(nx * nx + ny * ny + nz * nz)
                    near_enough = min(2 * flat, d * _MIXED_M / depth) if down or across else 2 * flat
                    if planes[n, i, j, 3] < flat and abs(nx + s * ny + u * nz - d) < near_enough:
                        if d > _LEAST_INCIDENCE * size:
                            rise = -(r[2, 0] * nx + r[2, 1] * ny + r[2, 2] * nz) / size
                        break
                drop, slack = depth * (r[2, 0] + s * r[2, 1] + u * r[2, 2]), noise_px / d
                if np.isnan(rise):
                    if not disparity[n, row - 1, column] < d < disparity[n, row + 1, column]:
                        continue
                    drop += depth * (up[0] - up[1]) / 2  # only its upper rim surely cleared the edge
                if not (0 <= x <= rows - 1 and 0 <= y <= columns - 1):
                    rise = np.nan
                points[count, _X], points[count, _Y], points[count, _Z] = x, y, eye[n, 2] + drop
                points[count, _WEIGHT] = 1 / ((slack * drop) ** 2 + _POSE_STD_M**2 + (_POSE_STD_RAD * depth) ** 2)
                points[count, _RISE], points[count, _FRAME], points[count, _SLACK] = rise, n, slack * depth
                count += 1
    return points[:count]


def _surface(points: np.ndarray, limit: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per cell, under `limit`: the weighted majority's height and weight, and how many frames saw it."""
    lead, margin, weight, offset, views, last = np.zeros((6, *limit.shape))
    _elect(points, limit, lead, margin, weight, offset, views, last)
    return lead + offset / np.where(weight > 0, weight, np.nan), weight, views


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _elect(
    points: np.ndarray,
    limit: np.ndarray,
    lead: np.ndarray,
    margin: np.ndarray,
    total: np.ndarray,
    offset: np.ndarray,
    views: np.ndarray,
    last: np.ndarray,
) -> None:
    """Boyer and Moore's majority vote with weights, and then a count of the points that agree with the winner."""
    for counting in range(2):
        for n in range(len(points)):
            i, j, weight = int(points[n, _X] + 0.5), int(points[n, _Y] + 0.5), points[n, _WEIGHT]
            if not points[n, _RISE] > _GROUND_NORMAL or points[n, _Z] > limit[i, j]:
                continue
            off = points[n, _Z] - lead[i, j]
            agrees = (abs(off) - 0.006) * np.sqrt(weight) < 2.5
            if counting:
                total[i, j] += agrees * weight
                offset[i, j] += agrees * weight * off
                if agrees and last[i, j] <= points[n, _FRAME]:
                    views[i, j], last[i, j] = views[i, j] + 1, points[n, _FRAME] + 1
            elif agrees:
                margin[i, j] += weight
                lead[i, j] += off * weight / margin[i, j]
            else:
                if margin[i, j] < weight:
                    lead[i, j] = points[n, _Z]
                margin[i, j] = abs(margin[i, j] - weight)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _cast_rays(points: np.ndarray, eye: np.ndarray, height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per cell: the second lowest of the frames' lowest rays, so that one frame's outlier digs no pit; and how many
    frames saw through `height`."""
    state = np.full((*height.shape, 3), np.inf, np.float32)
    ceiling, against = np.full(height.shape, np.inf), np.zeros(height.shape)
    for n in range(len(points)):
        if n % 3 and points[n, _RISE] > _GROUND_NORMAL:
            continue
        frame = points[n, _FRAME]
        x, y, z = eye[int(frame), 0], eye[int(frame), 1], eye[int(frame), 2]
        dx, dy, dz = points[n, _X] - x, points[n, _Y] - y, points[n, _Z] - z
        length = max(abs(dx), abs(dy), 1.0)
        dx, dy, dz = dx / length, dy / length, dz / length
        last = int(length - 1 - 3 * points[n, _SLACK] / CELL_M)
        for step in range(max(0, last - 60), last + 1):
            i, j, low = int(x + step * dx + 0.5), int(y + step * dy + 0.5), z + step * dz
            if not (0 <= i < height.shape[0] and 0 <= j < height.shape[1]):
                continue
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
    wall = np.zeros((*limit.shape, 5))
    for n in range(len(points)):
        i, j, z = int(points[n, _X] + 0.5), int(points[n, _Y] + 0.5), points[n, _Z]
        if abs(points[n, _RISE]) < _WALL_NORMAL and z < limit[i, j]:
            weight = 1 / (points[n, _SLACK] ** 2 + 0.005**2)
            wall[i, j, 2] = max(wall[i, j, 2], z) if wall[i, j, 3] else z
            wall[i, j, 4] = min(wall[i, j, 4], z) if wall[i, j, 3] else z
            wall[i, j, 3] += weight
            wall[i, j, 0] += (points[n, _X] - i - wall[i, j, 0]) * weight / wall[i, j, 3]
            wall[i, j, 1] += (points[n, _Y] - j - wall[i, j, 1]) * weight / wall[i, j, 3]
    return wall
