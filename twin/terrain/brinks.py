"""Where ground ends and the view goes on to something farther: the near side of a gap, or the top of a drop.

No face is seen there, so the edge is placed by how much of each surfel across it still shows the near ground.
"""

import numpy as np

from twin.terrain.grid import Grid
from twin.terrain.surfels import MAX_RANGE_M, Surfels

_ABOVE = np.arange(2, 6)
"""Rows above the last flat surfel and its neighbour: two that may be mixed, and two of the far surface."""
_LEAST_JUMP_NOISES = 10
_STD_SURFELS, _POSE_STD_M = 0.4, 0.005


def find_brinks(grid: Grid, surfels: Surfels, eye: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """[rows, columns, 4]: the edge's mean place within each cell, its height, and 1 / variance of the place."""
    planes, noise, step = surfels.planes, surfels.noise_px, surfels.up[0] - surfels.up[1]
    flat = (planes[..., 3] < 1.5 * noise) & (planes[..., 0] > surfels.gain / MAX_RANGE_M)
    frame, row, column = np.nonzero(flat[:, _ABOVE[-1] :] & ~flat[:, _ABOVE[-1] - 1 : -1])
    row += _ABOVE[-1]
    disparity, _, slope, _ = planes[frame, row, column].T
    seen = surfels.disparity[frame[:, None], row[:, None] - _ABOVE, column[:, None]]
    near = disparity[:, None] + slope[:, None] * step * _ABOVE[:2]
    far = seen[:, 2:3] + (seen[:, 2:3] - seen[:, 3:]) * [2, 1]
    jump = np.maximum(near - far, 1e-6)
    share = np.clip((seen[:, :2] - far) / jump, 0, 1)
    rise = step * (1.5 + share.sum(1))
    depth = surfels.gain / np.maximum(disparity + slope * rise, 1e-6)
    ray = np.column_stack([np.ones(len(row)), surfels.left[column], surfels.up[row] + rise])
    reach = depth[:, None] * np.einsum("nij,nj->ni", axes[frame], ray)
    kept = (jump.min(1) > _LEAST_JUMP_NOISES * noise) & (share[:, 1] < 0.5) & (slope < 0) & (reach[:, 2] < 0)
    points, depth, drop = (eye[frame] + reach)[kept], depth[kept], reach[kept, 2]
    index, inside = grid.cells(points)
    weight = inside / ((_STD_SURFELS * step * depth**2 / drop) ** 2 + _POSE_STD_M**2)
    within = grid.place(points) - np.column_stack([*index, 0 * weight])
    brinks = np.zeros((*grid.shape, 4))
    np.add.at(brinks, index, weight[:, None] * np.column_stack([within, np.ones(len(weight))]))
    brinks[..., :3] /= np.maximum(brinks[..., 3:], 1e-9)
    return brinks
