"""Planar patches as a few oriented boxes.

A scene is the union of its boxes, so a patch's box may run on under higher ground. That makes a floor one box, and
leaves no crack at the foot of a step.
"""

import numba
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from twin.scene import Scene
from twin.terrain.grid import CELL_M, Grid
from twin.terrain.ground import Ground
from twin.terrain.patches import Patches, find_patches

REACH_M = 2.2
"""What was seen this near the path is built: a policy's camera looks about as far."""
_CORRIDOR_M = 1.0
"""This near the path there is ground whether it was seen or not."""
_UNDERFOOT_M = 0.5
_LEAST_GAIN = 40
"""A box must cover this many cells, where a cell underfoot counts for all."""
_OVERLAP = 3
_EDGE_M = 0.015
_DEPTH_M, _SLOPED_DEPTH_M = 0.3, 0.15


def fit_boxes(ground: Ground, path: np.ndarray) -> Scene:
    """`path` is [n, 2] in the world, closely spaced."""
    off_path = np.ones(ground.grid.shape, bool)
    off_path[ground.grid.cells(path)[0]] = False
    distance = ndimage.distance_transform_edt(off_path) * CELL_M
    patches = find_patches(ground, distance)
    if not len(patches.planes):
        return Scene.empty()
    cover = _Cover(ground, patches, distance)
    windows = ndimage.find_objects(np.where(cover.worth > 0, patches.label + 1, 0))
    boxes = [box for patch, window in enumerate(windows) if window for box in cover.boxes(patch, window)]
    return sum(boxes, Scene.empty())


class _Cover:
    def __init__(self, ground: Ground, patches: Patches, distance: np.ndarray) -> None:
        self.ground, self.patches, self.height = ground, patches, patches.height
        guessed = ~ndimage.binary_dilation(patches.sure, iterations=_OVERLAP) & (distance > _UNDERFOOT_M)
        self.room = np.where(guessed, np.maximum(ground.ceiling, self.height), self.height)
        """How high a box may come in each cell."""
        wanted = (distance < _CORRIDOR_M) | (~guessed & (distance < REACH_M))
        self.worth = wanted * np.select([distance < _UNDERFOOT_M, distance < _CORRIDOR_M], [_LEAST_GAIN, 4], 1)
        self.bottom = self.height[wanted].min() - _DEPTH_M

    def boxes(self, patch: int, window: tuple[slice, ...]) -> list[Scene]:
        window = tuple(slice(max(0, side.start - 2 * _OVERLAP), side.stop + 2 * _OVERLAP) for side in window)
        corner = np.array([side.start for side in window])
        own = self.patches.label[window] == patch
        i, j = np.ogrid[: own.shape[0], : own.shape[1]]
        plane = self.patches.planes[patch]
        top = plane[0] + plane[1] * (i + corner[0]) + plane[2] * (j + corner[1])
        # One cell of slack lets a straight edge pass the raster's jags; `_snap` takes it back.
        allowed = ndimage.binary_dilation(own | (top <= self.room[window] + 0.001), np.ones((3, 3)))
        worth = np.where(own, self.worth[window], 0)
        edge, weight = self._edge(own, top, window)
        boxes = []
        while worth.sum() >= _LEAST_GAIN:
            open_edge = ndimage.maximum_filter(worth, 5)[tuple(np.rint(edge).astype(int).T)] > 0
            yaw = _main_direction(edge[open_edge], weight[open_edge])
            axes = np.array([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]])
            cells = np.argwhere(worth > 0)
            turned = cells @ axes
            start = turned.min(0) - _OVERLAP
            index = np.rint(turned - start).astype(int)
            gains = np.zeros(index.max(0) + _OVERLAP + 1)
            np.add.at(gains, tuple(index.T), worth[worth > 0])
            free = ndimage.affine_transform(allowed, axes, axes @ start, gains.shape, order=0, mode="nearest")
            limits = _best_rectangle(free | (gains > 0), np.pad(gains.cumsum(0).cumsum(1), (1, 0)))
            inside = ((index >= limits[0]) & (index <= limits[1])).all(1)
            if worth[worth > 0][inside].sum() < _LEAST_GAIN:
                break
            low = np.maximum(limits[0], index[inside].min(0) - _OVERLAP) - 0.5 + start
            high = np.minimum(limits[1], index[inside].max(0) + _OVERLAP) + 0.5 + start
            worth[tuple(cells[inside].T)] = 0
            bounds = _snap(np.array([low, high]), edge @ axes, weight) + corner @ axes
            boxes.append(_box(self.ground.grid, bounds, axes, plane, self.bottom))
        return boxes

    def _edge(self, own: np.ndarray, top: np.ndarray, window: tuple[slice, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Points on the line where the patch drops off, and how far to trust each. A face that was seen is exact."""
        below = top > self.room[window] + 0.001
        below &= ~own
        points = [
            np.argwhere((own[a] & below[b]) | (below[a] & own[b])) + half
            for a, b, half in ((np.s_[1:], np.s_[:-1], [0.5, 0]), (np.s_[:, 1:], np.s_[:, :-1], [0, 0.5]))
        ]
        rim = np.concatenate(points)
        trust = np.where(self.worth[window][tuple(rim.astype(int).T)] > 1, 1, 0.2)
        wall = self.ground.wall[window]
        near = ndimage.binary_dilation(own, iterations=_OVERLAP) & ndimage.binary_dilation(below, iterations=_OVERLAP)
        face = near & (wall[..., 3] > 0) & (wall[..., 2] < top + 2 * _EDGE_M)
        faces = np.clip(np.argwhere(face) + wall[face][:, :2], 0, np.array(own.shape) - 1)
        return np.vstack([rim, faces]), np.concatenate([trust, np.minimum(wall[face][:, 3] / 1e5, 10)])


def _main_direction(points: np.ndarray, weight: np.ndarray) -> float:
    """The turn, within a quarter circle, under which the points line up best with both axes."""
    if len(points) < 4:
        return 0.0
    best, centred = 0.0, (points - points.mean(0)) @ [1, 1j]
    for offsets in (np.arange(-45, 45, 1.5), np.arange(-1.5, 1.6, 0.15)):
        yaws = best + np.radians(offsets)
        turned = np.exp(-1j * yaws)[:, None] * centred
        best = float(yaws[(_sharpness(turned.real, weight) + _sharpness(turned.imag, weight)).argmax()])
    return best


def _sharpness(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Per row, how tightly the values bunch up."""
    bins = (4 * (values - values.min())).astype(int)
    size = bins.max() + 1
    places = bins + size * np.arange(len(bins))[:, None]
    counts = np.bincount(places.ravel(), np.tile(weight, len(bins)), size * len(bins)).reshape(len(bins), size)
    return (ndimage.gaussian_filter1d(counts, 2.5, mode="constant") ** 2).sum(1)


def _snap(bounds: np.ndarray, edge: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Move each side of a rectangle, given as its low and high corner, onto the edge that runs along it."""
    snapped = bounds.copy()
    for side, axis in np.ndindex(2, 2):
        along, outward = edge[:, 1 - axis], (edge[:, axis] - bounds[side, axis]) * (2 * side - 1)
        near = (along > bounds[0, 1 - axis]) & (along < bounds[1, 1 - axis]) & (outward > -3.6) & (outward < 2)
        if len(np.unique(along[near].astype(int))) >= min(15, 0.5 * np.ptp(bounds[:, 1 - axis])):
            snapped[side, axis] = np.quantile(edge[near, axis], 0.5, weights=weight[near], method="inverted_cdf")
    return np.where(snapped[1] - snapped[0] >= 1, snapped, bounds)


def _box(grid: Grid, bounds: np.ndarray, axes: np.ndarray, plane: np.ndarray, bottom: float) -> Scene:
    """The box whose top is the plane over this rectangle. A level one goes down to `bottom`."""
    middle, half = axes @ bounds.mean(0), np.ptp(bounds, axis=0) / 2 * CELL_M
    top = np.append(grid.world(middle), plane[0] + plane[1:] @ middle)
    slope = plane[1:] @ axes / CELL_M
    slope = np.where(np.abs(slope) * half < 0.001, 0, slope)
    # A tilted box's sides lean, so the steeper it is, the thinner it is kept.
    depth = min(top[2] - bottom, max(_SLOPED_DEPTH_M, _EDGE_M / max(np.hypot(*slope), 1e-9)))
    sides = np.vstack([grid.axes @ axes, slope])
    sides /= np.linalg.norm(sides, axis=0)
    normal = np.cross(sides[:, 0], sides[:, 1])
    rotation = Rotation.from_matrix(np.column_stack([sides, normal / np.linalg.norm(normal)]))
    centre = top - rotation.apply([0, 0, depth / 2])
    return Scene(centre[None], np.append(half * np.hypot(1, slope), depth / 2)[None], rotation.as_quat()[None])


@numba.njit(cache=True, nogil=True)
def _best_rectangle(free: np.ndarray, summed: np.ndarray) -> np.ndarray:
    """The first and last cell of the free rectangle that gains most. `summed` is the gains' summed-area table."""
    rows, columns = free.shape
    run, stack = np.zeros(columns + 1, np.int64), np.zeros(columns + 1, np.int64)
    best, limits = -1.0, np.zeros((2, 2), np.int64)
    for i in range(rows):
        size = 0
        for j in range(columns + 1):
            run[j] = run[j] + 1 if j < columns and free[i, j] else 0
            while size and run[stack[size - 1]] >= run[j]:
                size -= 1
                first, left = i + 1 - run[stack[size]], stack[size - 1] + 1 if size else 0
                gain = summed[i + 1, j] - summed[first, j] - summed[i + 1, left] + summed[first, left]
                if gain > best:
                    best, limits[0, 0], limits[0, 1], limits[1, 0], limits[1, 1] = gain, first, left, i, j - 1
            stack[size], size = j, size + 1
    return limits
