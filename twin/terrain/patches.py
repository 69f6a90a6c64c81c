"""The ground as planar patches, carried on into the cells that nobody saw as far as the rays allow."""

from dataclasses import dataclass, replace

import numba
import numpy as np
from scipy import ndimage

from twin.terrain.grid import CELL_M
from twin.terrain.ground import Ground
from twin.terrain.votes import CLEAR_M

UNDERFOOT_M = 0.5
"""How far from the base's path a robot may put its feet."""
_TOLERANCE_M, _TOLERANCE_PER_M = 0.006, 0.02
"""How far a cell may lie off its patch: underfoot, and more for each metre beyond."""
_TYPICAL_STD_M, _LEVEL_M = 0.002, 0.0015
_LEAST_CELLS, _LEAST_WEIGHT = 10, 1.5
"""Of a patch. A cell of typical accuracy, underfoot, weighs 1."""
_LONGEST_UNSEEN = 12
_BLUR_CELLS, _BLUR_M = 17, 0.08
_LEAST_WALL_WEIGHT, _LEAST_WALL_M, _WALL_CELLS, _HIDDEN_M = 5e3, 0.04, 8, 1.5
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


def tolerance_at(path_distance: np.ndarray) -> np.ndarray:
    return _TOLERANCE_M + _TOLERANCE_PER_M * np.maximum(path_distance - UNDERFOOT_M, 0)


def find_patches(ground: Ground, path_distance: np.ndarray) -> Patches:
    tolerance = tolerance_at(path_distance)
    seeds = np.flatnonzero(ground.std < tolerance)
    # Patches start in the middle of even ground, near the path.
    height = np.nan_to_num(ground.height, nan=1e3)
    bend = ndimage.uniform_filter(np.minimum(np.abs(ndimage.laplace(height)), 0.05), 7)
    order = seeds[np.argsort((bend + tolerance / 4).ravel()[seeds], kind="stable")]
    weight = (_TYPICAL_STD_M / np.fmax(ground.std, tolerance / 3)) ** 2
    slack = np.fmax(tolerance, 2.5 * np.maximum(ground.std, min(ground.shared_std, _TOLERANCE_M)))
    label, planes = _grow(ground.height, weight, slack, ground.ceiling + CLEAR_M / 2, order)
    label[np.isnan(ground.height) | (label < 0)] = -1
    _settle_borders(label, planes, ground.height)
    label[_blurs(label, len(planes), ground)[label]] = -1
    planes = _refitted(label, len(planes), ground.height, weight)
    patches = _with_faces(Patches(label, planes, label >= 0), ground)
    walled = _with_walls(patches, ground, path_distance)
    walls = walled.label != patches.label
    spread = _spread(patches, np.where(walls, -np.inf, ground.ceiling))
    patches = _with_pits(replace(walled, label=np.where(walls, walled.label, spread.label)), ground)
    # A face has something solid behind it.
    faces = np.where(walled.sure & (label < 0), walled.label, -1)
    return replace(patches, sure=patches.sure | (ndimage.maximum_filter(faces, 2 * _WALL_CELLS + 1) == patches.label))


def _blurs(label: np.ndarray, count: int, ground: Ground) -> np.ndarray:
    """Per patch, and then True for -1: whether it is the blur of a brink, a sliver that hangs above something lower,
    and is faint or just below a broad patch."""
    core = (ndimage.minimum_filter(label, 7) == ndimage.maximum_filter(label, 7)) & (label >= 0)
    cells = np.bincount(label[label >= 0], minlength=count)
    broad = np.append(np.bincount(label[core], minlength=count) > 0.2 * cells, False)[label]
    above = ndimage.maximum_filter(np.where(broad, ground.height, -np.inf), _BLUR_CELLS) - ground.height
    below = ndimage.minimum_filter(np.fmin(ground.height, ground.ceiling), _BLUR_CELLS) - ground.height
    doubtful = ((above > 0) & (above < _BLUR_M)) | ((ground.std > _TYPICAL_STD_M) & (below < -CLEAR_M))
    hanging = (label >= 0) & ~broad & doubtful & (below < -_TOLERANCE_M / 2)
    return np.append(np.bincount(label[hanging], minlength=count) > cells / 2, True)


def _refitted(label: np.ndarray, count: int, height: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Planes that heed the blurred rims little, and are level unless the slope shows."""
    rim = ndimage.minimum_filter(label, 5) != ndimage.maximum_filter(label, 5)
    own = label >= 0
    patch, weight = label[own], np.where(rim, 0.05 * weight, weight)[own]
    terms = np.column_stack([np.ones(len(patch)), np.argwhere(own), height[own]])
    sums = [np.bincount(patch, weight * one * other, count) for one in terms.T for other in terms.T]
    moments = np.reshape(sums, (4, 4, -1)).T
    total = np.maximum(moments[:, :1, 0], 1e-9)
    mean = moments[:, 0, 1:] / total
    spread = moments[:, 1:, 1:] / total[..., None] - mean[:, :, None] * mean[:, None]
    slope = np.linalg.solve(spread[:, :2, :2] + np.eye(2) / total[..., None] / 4, spread[:, :2, 2:])[..., 0]
    slope *= (slope * spread[:, :2, 2]).sum(1, keepdims=True) > _LEVEL_M**2
    return np.column_stack([mean[:, 2] - (slope * mean[:, :2]).sum(1), slope])


def _with_level_patches(patches: Patches, parts: np.ndarray, heights: np.ndarray) -> Patches:
    """Part k of a labelled raster becomes a patch at `heights[k - 1]`, unless that is NaN."""
    kept = np.concatenate([[False], np.isfinite(heights)])
    label = np.where(kept[parts], len(patches.planes) + np.cumsum(kept)[parts] - 1, patches.label)
    planes = np.vstack([patches.planes, np.outer(heights[kept[1:]], [1, 0, 0])])
    return Patches(label, planes, patches.sure | kept[parts])


def _faces(patches: Patches, ground: Ground) -> tuple[np.ndarray, np.ndarray]:
    """The free cells that an upright face claims, and its top. It runs through cells that are partly air, so it claims
    their neighbours that no ray crossed."""
    top = ndimage.maximum_filter(np.where(ground.wall[..., 3] > _LEAST_WALL_WEIGHT, ground.wall[..., 2], -np.inf), 3)
    return (patches.label < 0) & np.isfinite(top) & (top < ground.ceiling + 2 * CLEAR_M), top


def _with_faces(patches: Patches, ground: Ground) -> Patches:
    """An upright face belongs to the patch on top of it."""
    face, top = _faces(patches, ground)
    least = ndimage.maximum_filter(np.where(face, top - CLEAR_M, -np.inf), 7)
    topped = _spread(patches, np.where(least > -np.inf, ground.ceiling, -np.inf), least).label
    label = np.where(face, topped, patches.label)
    return Patches(label, patches.planes, label >= 0)


def _with_walls(patches: Patches, ground: Ground, path_distance: np.ndarray) -> Patches:
    """A face whose top nobody saw is as high as it was seen to be, and fills the ground that it hides from the path."""
    face, top = _faces(patches, ground)
    beside = ndimage.maximum_filter(np.nan_to_num(patches.height, nan=-np.inf), 11)
    parts, count = ndimage.label(face & (top > beside + _LEAST_WALL_M), np.ones((3, 3)))
    floor = _spread(patches, np.full_like(top, np.inf)).height
    bottom, heights = np.where(ground.wall[..., 3] > 0, ground.wall[..., 4], np.inf), np.full(count, np.nan)
    for part, window in enumerate(ndimage.find_objects(parts)):
        cells = parts[window] == part + 1
        height = np.quantile(top[window][cells], 0.9)
        # What does not reach half way down to the ground is an overhang, or the camera's fancy.
        if cells.sum() >= _LEAST_CELLS and bottom[window].min() < (height + floor[window][cells].mean()) / 2:
            heights[part] = height
    walled = _with_level_patches(patches, parts, heights)
    if np.isnan(heights).all():
        return walled
    away, nearest = ndimage.distance_transform_edt(walled.label == patches.label, CELL_M, return_indices=True)
    wall = walled.label[tuple(nearest)]
    hidden = (walled.label < 0) & (path_distance - path_distance[tuple(nearest)] > 0.7 * away) & (away < _HIDDEN_M)
    return replace(walled, label=np.where(hidden & (walled.planes[wall, 0] < ground.ceiling), wall, walled.label))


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


def _spread(patches: Patches, ceiling: np.ndarray, least: np.ndarray | None = None) -> Patches:
    label, least = patches.label.copy(), np.full(ceiling.shape, -np.inf) if least is None else least
    _flood(label, patches.planes, least, ceiling + CLEAR_M / 2, np.empty((label.size, 2), int))
    return Patches(label, patches.planes, patches.sure)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _grow(
    height: np.ndarray, weight: np.ndarray, slack: np.ndarray, ceiling: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Region growing, with each patch's plane refitted as its cells come in. It crosses short unseen stretches."""
    rows, columns = height.shape
    label, queue = np.full(height.shape, -1), np.empty((height.size, 3), np.int64)
    planes, count = np.empty((len(order), 3)), 0
    for seed in order:
        i0, j0 = seed // columns, seed % columns
        if label[i0, j0] != -1:
            continue
        w = x = y = z = xx = xy = yy = xz = yz = level = rise_x = rise_y = 0.0
        queue[0, 0], queue[0, 1], queue[0, 2], label[i0, j0], head, tail = i0, j0, 0, count, 0, 1
        while head < tail:
            i, j, blind, head = queue[head, 0], queue[head, 1], queue[head, 2], head + 1
            if not blind:
                a, b, c, k = i - i0, j - j0, height[i, j], weight[i, j]
                w, x, y, z = w + k, x + k * a, y + k * b, z + k * c
                xx, xy, yy, xz, yz = xx + k * a * a, xy + k * a * b, yy + k * b * b, xz + k * a * c, yz + k * b * c
                # The 1 keeps a patch of one row, or of one cell, level.
                sxx, sxy, syy = xx - x * x / w + 1, xy - x * y / w, yy - y * y / w + 1
                sxz, syz, det = xz - x * z / w, yz - y * z / w, sxx * syy - sxy * sxy
                rise_x, rise_y = (syy * sxz - sxy * syz) / det, (sxx * syz - sxy * sxz) / det
                level = (z - rise_x * x - rise_y * y) / w - rise_x * i0 - rise_y * j0
            for di, dj in _STEPS:
                u, v = i + di, j + dj
                if not (0 <= u < rows and 0 <= v < columns and label[u, v] < 0):
                    continue
                plane, unseen = level + rise_x * u + rise_y * v, np.isnan(height[u, v])
                fits = abs(height[u, v] - plane) < min(slack[u, v] * (2 if head < 4 else 1), 2 * slack[i0, j0])
                if fits or (unseen and blind < _LONGEST_UNSEEN and w > _LEAST_CELLS and plane < ceiling[u, v]):
                    queue[tail, 0], queue[tail, 1], queue[tail, 2] = u, v, unseen * (blind + 1)
                    label[u, v], tail = count, tail + 1
        if tail >= _LEAST_CELLS and w > _LEAST_WEIGHT:
            planes[count, 0], planes[count, 1], planes[count, 2], count = level, rise_x, rise_y, count + 1
        else:
            for n in range(tail):
                label[queue[n, 0], queue[n, 1]] = -2
    return label, planes[:count]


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
def _flood(label: np.ndarray, planes: np.ndarray, least: np.ndarray, most: np.ndarray, queue: np.ndarray) -> None:
    """Each empty cell goes to the first patch that reaches it at a height between `least` and `most`."""
    rows, columns = label.shape
    head = tail = 0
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
            if empty and least[u, v] <= planes[p, 0] + planes[p, 1] * u + planes[p, 2] * v <= most[u, v]:
                queue[tail, 0], queue[tail, 1], label[u, v], tail = u, v, p, tail + 1
