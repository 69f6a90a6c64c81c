"""The ground as planar patches, carried on into the cells that nobody saw as far as the rays allow."""

from dataclasses import dataclass

import numba
import numpy as np
from scipy import ndimage

from twin.terrain.ground import Ground
from twin.terrain.votes import CLEAR_M

_LEAST_CELLS = 10
_TOLERANCE_M, _TOLERANCE_PER_M = 0.006, 0.02
"""How far a cell may lie off its patch: on the path, and more for each metre beyond the robot's reach."""
_REACH_M = 0.5
_LEAST_WALL_WEIGHT, _LEAST_WALL_M = 2e4, 0.04
_LEAST_PIT_M = 0.05
_STEPS = ((1, 0), (-1, 0), (0, 1), (0, -1))


@dataclass(frozen=True)
class Patches:
    label: np.ndarray
    """Each cell's patch, or -1."""
    planes: np.ndarray
    """[patch, 3]: the height at cell (0, 0), and its rise per cell along each axis."""
    sure: np.ndarray
    """Whether the cell's patch rests on a measurement of that cell."""

    @property
    def height(self) -> np.ndarray:
        planes = np.vstack([self.planes, np.full(3, np.nan)])[self.label]
        i, j = np.ogrid[: self.label.shape[0], : self.label.shape[1]]
        return planes[..., 0] + planes[..., 1] * i + planes[..., 2] * j


def find_patches(ground: Ground, path_distance: np.ndarray) -> Patches:
    tolerance = np.fmax(_TOLERANCE_M + _TOLERANCE_PER_M * np.maximum(path_distance - _REACH_M, 0), 2.5 * ground.std)
    known = np.flatnonzero(np.isfinite(ground.height))
    # Patches start in the middle of even ground, near the path.
    height = np.nan_to_num(ground.height, nan=1e3)
    bend = ndimage.uniform_filter(np.minimum(np.abs(ndimage.laplace(height)), 0.05), 7)
    order = known[np.argsort((bend + tolerance / 4).ravel()[known], kind="stable")]
    label, planes = _grow(ground.height, tolerance, ground.std, order)
    _settle_borders(label, planes, ground.height)
    patches = _with_walls(Patches(label, planes, label >= 0), ground)
    return _with_pits(_spread(patches, ground.ceiling), ground)


def _with_level_patches(patches: Patches, parts: np.ndarray, heights: np.ndarray) -> Patches:
    """Part k of a labelled raster becomes a patch at `heights[k - 1]`, unless that is NaN."""
    kept = np.concatenate([[False], np.isfinite(heights)])
    label = np.where(kept[parts], len(patches.planes) + np.cumsum(kept)[parts] - 1, patches.label)
    planes = np.vstack([patches.planes, np.outer(heights[kept[1:]], [1, 0, 0])])
    return Patches(label, planes, patches.sure | kept[parts])


def _with_walls(patches: Patches, ground: Ground) -> Patches:
    """An upright face whose top nobody saw is at least as high as it was seen to be."""
    top, weight = ground.wall[..., 2], ground.wall[..., 3]
    beside = ndimage.maximum_filter(np.nan_to_num(patches.height, nan=-np.inf), 11)
    bare = (patches.label < 0) & (weight > 0) & (top > beside + _LEAST_WALL_M)
    parts, count = ndimage.label(bare, np.ones((3, 3)))
    heights = np.full(count, np.nan)
    for part, window in enumerate(ndimage.find_objects(parts)):
        cells = parts[window] == part + 1
        if cells.sum() >= _LEAST_CELLS / 2 and weight[window][cells].sum() > _LEAST_WALL_WEIGHT:
            heights[part] = np.quantile(top[window][cells], 0.9)
    return _with_level_patches(patches, parts, heights)


def _with_pits(patches: Patches, ground: Ground) -> Patches:
    """Where rays went below every patch around, there is a pit at least as deep as they went."""
    parts, count = ndimage.label(patches.label < 0)
    height, depths = patches.height, np.full(count, np.nan)
    for part, window in enumerate(ndimage.find_objects(parts)):
        wider = tuple(slice(max(0, side.start - 1), side.stop + 1) for side in window)
        cells = parts[wider] == part + 1
        rim = height[wider][ndimage.binary_dilation(cells) & ~cells]
        ceiling = np.sort(ground.ceiling[wider][cells])
        if len(rim) and len(ceiling) >= _LEAST_CELLS and ceiling[_LEAST_CELLS // 2] < rim.min() - _LEAST_PIT_M:
            depths[part] = ceiling[0]
    patches = _with_level_patches(patches, parts, depths)
    return _spread(patches, np.full_like(ground.ceiling, np.inf))


def _spread(patches: Patches, ceiling: np.ndarray) -> Patches:
    return Patches(_flood(patches.label.copy(), patches.planes, ceiling + CLEAR_M / 2), patches.planes, patches.sure)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _grow(
    height: np.ndarray, tolerance: np.ndarray, std: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Region growing, with each patch's plane refitted as its cells come in. The raster's rim must be unknown."""
    columns = height.shape[1]
    label, queue = np.full(height.shape, -1), np.empty((len(order) + 1, 2), np.int64)
    planes, count = np.empty((len(order) // _LEAST_CELLS + 1, 3)), 0
    for seed in order:
        i0, j0 = seed // columns, seed % columns
        if label[i0, j0] != -1:
            continue
        w = x = y = z = xx = xy = yy = xz = yz = level = rise_x = rise_y = 0.0
        queue[0, 0], queue[0, 1], label[i0, j0], head, tail = i0, j0, count, 0, 1
        while head < tail:
            i, j, head = queue[head, 0], queue[head, 1], head + 1
            a, b, c, k = i - i0, j - j0, height[i, j], (0.002 / max(std[i, j], tolerance[i, j] / 3)) ** 2
            w, x, y, z = w + k, x + k * a, y + k * b, z + k * c
            xx, xy, yy, xz, yz = xx + k * a * a, xy + k * a * b, yy + k * b * b, xz + k * a * c, yz + k * b * c
            # The small constant keeps a patch of one row, or of one cell, level.
            sxx, sxy, syy = xx - x * x / w + 0.5, xy - x * y / w, yy - y * y / w + 0.5
            sxz, syz, det = xz - x * z / w, yz - y * z / w, sxx * syy - sxy * sxy
            rise_x, rise_y = (syy * sxz - sxy * syz) / det, (sxx * syz - sxy * sxz) / det
            level = (z - rise_x * x - rise_y * y) / w - rise_x * i0 - rise_y * j0
            for di, dj in _STEPS:
                u, v = i + di, j + dj
                slack = tolerance[u, v] * (2 if head < 4 else 1)
                if label[u, v] < 0 and abs(height[u, v] - level - rise_x * u - rise_y * v) < slack:
                    queue[tail, 0], queue[tail, 1], label[u, v], tail = u, v, count, tail + 1
        if tail >= _LEAST_CELLS:
            planes[count, 0], planes[count, 1], planes[count, 2], count = level, rise_x, rise_y, count + 1
        else:
            for n in range(tail):
                label[queue[n, 0], queue[n, 1]] = -2
    return np.maximum(label, -1), planes[:count]


@numba.njit(cache=True, nogil=True)
def _settle_borders(label: np.ndarray, planes: np.ndarray, height: np.ndarray) -> None:
    """Where two patches meet in a crease, the first has taken cells that fit the second better."""
    for _ in range(6):
        for i in range(1, label.shape[0] - 1):
            for j in range(1, label.shape[1] - 1):
                for di, dj in _STEPS:
                    p, q = label[i, j], label[i + di, j + dj]
                    if p >= 0 and q >= 0 and p != q:
                        own = abs(height[i, j] - planes[p, 0] - planes[p, 1] * i - planes[p, 2] * j)
                        if abs(height[i, j] - planes[q, 0] - planes[q, 1] * i - planes[q, 2] * j) < own - 0.001:
                            label[i, j] = q


@numba.njit(cache=True, nogil=True)
def _flood(label: np.ndarray, planes: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    """Each empty cell goes to the first patch that reaches it without rising above the ceiling."""
    rows, columns = label.shape
    queue, head, tail = np.empty((label.size, 2), np.int64), 0, 0
    for i in range(rows):
        for j in range(columns):
            if label[i, j] >= 0:
                queue[tail, 0], queue[tail, 1], tail = i, j, tail + 1
    while head < tail:
        i, j, head = queue[head, 0], queue[head, 1], head + 1
        p = label[i, j]
        for di, dj in _STEPS:
            u, v = i + di, j + dj
            empty = 0 <= u < rows and 0 <= v < columns and label[u, v] < 0
            if empty and planes[p, 0] + planes[p, 1] * u + planes[p, 2] * v <= ceiling[u, v]:
                queue[tail, 0], queue[tail, 1], label[u, v], tail = u, v, p, tail + 1
    return label
