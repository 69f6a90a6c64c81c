"""Planar patches as a few oriented boxes.

A scene is the union of its boxes, so a patch's box may run on under higher ground. That makes a floor one box, and
leaves no crack at the foot of a step.
"""

from collections.abc import Iterator

import numba
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from twin.scene import Scene
from twin.terrain.grid import CELL_M, Grid, turn
from twin.terrain.ground import Ground
from twin.terrain.patches import UNDERFOOT_M, Patches, find_patches, tolerance_at

REACH_M = 2.2
"""What was seen this near the path is built: a policy's camera looks about as far."""
_CORRIDOR_M = 1.0
"""This near the path there is ground whether it was seen or not."""
_LEAST_GAIN = 100
"""A box must cover this many far cells. One in the corridor counts for 4, and one underfoot for 25."""
_BRINK, _OVERLAP = 3, 6
"""In cells: how ragged a patch's edge may be, and how far a box runs on where it has room."""
_EDGE_M, _LEAST_CREST, _MOST_TRUST = 0.015, 0.03, 30
_DEPTH_M, _SLOPED_DEPTH_M = 0.3, 0.15


def fit_boxes(ground: Ground, path: np.ndarray) -> Scene:
    """`path` is [n, 2] in the world, closely spaced."""
    off_path = np.ones(ground.grid.shape, bool)
    off_path[ground.grid.cells(path)[0]] = False
    distance = ndimage.distance_transform_edt(off_path) * CELL_M
    patches = find_patches(ground, distance)
    if not len(patches.planes):
        return Scene.empty()
    cover, corridor = _Cover(ground, patches, distance), distance < _CORRIDOR_M
    worth = np.select([distance < UNDERFOOT_M, corridor, ~cover.guessed & (distance < REACH_M)], [25, 4, 1], 0)
    scene = cover.boxes(worth * cover.inner, ~cover.guessed)
    bare = np.zeros_like(corridor)
    bare[corridor] = np.isnan(scene.ground_below(np.insert(ground.grid.world(np.argwhere(corridor)), 2, 1e4, 1)))
    return scene + cover.boxes(_LEAST_GAIN * bare, bare)


class _Cover:
    def __init__(self, ground: Ground, patches: Patches, distance: np.ndarray) -> None:
        self.ground, self.patches, self.distance, height = ground, patches, distance, patches.height
        self.guessed = ~ndimage.maximum_filter(patches.sure, 2 * _BRINK + 1) & (distance > UNDERFOOT_M)
        self.room = np.where(self.guessed, np.maximum(ground.ceiling, height), height) + tolerance_at(distance) / 2
        """How high a box may come in each cell."""
        self.bottom = height[patches.sure].min() - _DEPTH_M
        brink = ndimage.minimum_filter(height, 2 * _BRINK - 1) < height - 2 * _EDGE_M
        brink |= ~patches.sure & (ndimage.minimum_filter(height, 4 * _BRINK - 1) < height - 2 * _EDGE_M)
        thin = ndimage.grey_opening(height, 2 * _BRINK + 1) < height - 2 * _EDGE_M
        self.inner = ~brink | (thin & (ndimage.maximum_filter(np.where(thin, -np.inf, height), 9) < height - _EDGE_M))
        """All but the ragged rims of broad patches."""

    def boxes(self, worth: np.ndarray, needed: np.ndarray) -> Scene:
        """Boxes are made for the cells that are `needed`, and stretch over the others that are worth something."""
        windows = ndimage.find_objects(np.where(worth > 0, self.patches.label + 1, 0))
        scene = Scene.empty()
        for patch, window in enumerate(windows):
            if window:
                margin = 2 * _OVERLAP + min(side.stop - side.start for side in window) // 4
                window = tuple(slice(max(0, side.start - margin), side.stop + margin) for side in window)
                scene = sum(self._of_patch(patch, window, worth[window], needed[window]), scene)
        return scene

    def _of_patch(
        self, patch: int, window: tuple[slice, ...], worth: np.ndarray, needed: np.ndarray
    ) -> Iterator[Scene]:
        corner, plane = np.array([side.start for side in window]), self.patches.planes[patch]
        own = self.patches.label[window] == patch
        worth = worth * own
        if worth[needed].sum() < _LEAST_GAIN:
            return
        i, j = np.ogrid[: own.shape[0], : own.shape[1]]
        top = plane[0] + plane[1] * (i + corner[0]) + plane[2] * (j + corner[1])
        below = ~own & (top > self.room[window])
        # One cell of slack lets a straight edge pass the raster's jags; `_snap` takes it back.
        allowed = ~ndimage.minimum_filter(below, 3)
        edge, weight = self._edge(patch, below, top, window)
        while worth[needed].sum() >= _LEAST_GAIN:
            open_edge = ndimage.maximum_filter(worth, 4 * _BRINK + 1)[tuple(np.rint(edge).astype(int).T)] > 0
            axes = turn(_main_direction(edge[open_edge], weight[open_edge]))
            bounds, covered = _largest_rectangle(worth, allowed, axes)
            gained = worth[covered] @ needed[covered]
            worth[covered] = 0
            if gained >= _LEAST_GAIN / 2:
                bounds = _snap(bounds, edge @ axes, weight) + corner @ axes
                yield _box(self.ground.grid, bounds, axes, plane, self.bottom)
            elif len(covered[0]) < _LEAST_GAIN:
                return

    def _edge(
        self, patch: int, below: np.ndarray, top: np.ndarray, window: tuple[slice, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Points on the line where the patch drops off, and how far to trust each."""
        label, planes = self.patches.label[window], self.patches.planes
        own = label == patch
        near = ndimage.maximum_filter(own, 4 * _BRINK + 1) & ndimage.maximum_filter(below, 4 * _BRINK + 1)
        wall, brink = self.ground.wall[window], self.ground.brink[window]
        points, trust = [], []
        for seen, belongs in ((wall, wall[..., 2] < top + 2 * _EDGE_M), (brink, np.abs(brink[..., 2] - top) < _EDGE_M)):
            cells = near & belongs & (seen[..., 3] > 0)
            points.append(np.argwhere(cells) + seen[cells][:, :2])
            trust.append(np.minimum(seen[cells][:, 3] * CELL_M**2, _MOST_TRUST))
        for step in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            beyond = ndimage.shift(label, np.negative(step), order=0, mode="nearest")
            rim = own & (beyond != patch)
            cells, above = np.argwhere(rim), planes[patch] - planes[beyond[rim]]
            # Two planes that meet in a crest do so on an exact line. Elsewhere there is the patch's own outline.
            lip, slope = above[:, 0] + ((cells + [side.start for side in window]) * above[:, 1:]).sum(1), above[:, 1:]
            shift = -lip[:, None] * slope / np.maximum((slope**2).sum(1, keepdims=True), 1e-12)
            crest = (slope @ step > _LEAST_CREST * CELL_M) & (np.abs(shift).max(1, initial=0) < _OVERLAP)
            drop = ~crest & ndimage.shift(below, np.negative(step), order=0)[rim]
            points += [(cells + shift)[crest], cells[drop] + np.divide(step, 2)]
            trust += [np.ones(crest.sum()), np.where(self.guessed[window][rim][drop], 0.01, 0.2)]
        edge = np.clip(np.vstack(points), 0, np.array(own.shape) - 1)
        distance = self.distance[window][tuple(np.rint(edge).astype(int).T)]
        return edge, np.concatenate(trust) / (1 + (distance / UNDERFOOT_M) ** 2)


def _largest_rectangle(worth: np.ndarray, allowed: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, tuple]:
    """Along these axes: the low and high corner of the allowed rectangle that is worth most, and its cells."""
    cells = np.argwhere(worth)
    turned = cells @ axes
    start = turned.min(0) - _OVERLAP
    index = np.rint(turned - start).astype(int)
    shape = index.max(0) + _OVERLAP + 1
    gains = np.bincount(index @ [shape[1], 1], worth[worth > 0], shape.prod()).reshape(shape)
    free = ndimage.affine_transform(allowed, axes, axes @ start, gains.shape, order=0)
    limits = _best_rectangle(free | (gains > 0), np.pad(gains.cumsum(0).cumsum(1), (1, 0)))
    inside = ((index >= limits[0]) & (index <= limits[1])).all(1)
    low = np.maximum(limits[0], index[inside].min(0) - _OVERLAP) - 0.5
    high = np.minimum(limits[1], index[inside].max(0) + _OVERLAP) + 0.5
    return np.array([low, high]) + start, tuple(cells[inside].T)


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
        near = (along > bounds[0, 1 - axis]) & (along < bounds[1, 1 - axis]) & (outward < _OVERLAP)
        near &= outward > -np.where(weight > 1, 2, 1) * _OVERLAP
        near &= (edge[:, axis] - bounds[:, axis].mean()) * (2 * side - 1) > 0
        if len(np.unique(along[near].astype(int))) >= min(15, 0.5 * np.ptp(bounds[:, 1 - axis])):
            snapped[side, axis] = np.quantile(edge[near, axis], 0.5, weights=weight[near], method="inverted_cdf")
    return np.where(snapped[1] - snapped[0] >= 1, snapped, bounds)


def _box(grid: Grid, bounds: np.ndarray, axes: np.ndarray, plane: np.ndarray, bottom: float) -> Scene:
    """The box whose top is the plane over this rectangle. A level one goes down to `bottom`."""
    middle, half = axes @ bounds.mean(0), np.ptp(bounds, axis=0) / 2 * CELL_M
    top = np.append(grid.world(middle), plane[0] + plane[1:] @ middle)
    slope = plane[1:] @ axes / CELL_M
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
                gain += 1e-7 * (i + 1 - first) * (j - left)  # of equals, the largest
                if gain > best:
                    best, limits[0, 0], limits[0, 1], limits[1, 0], limits[1, 1] = gain, first, left, i, j - 1
            stack[size], size = j, size + 1
    return limits
