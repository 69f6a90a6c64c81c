"""One stretch's height raster, from the votes of depth and from the footholds."""

from dataclasses import dataclass, replace

import numba
import numpy as np
from scipy import ndimage

from twin.terrain import footholds
from twin.terrain.footholds import Footholds
from twin.terrain.grid import CELL_M, Grid
from twin.terrain.votes import CLEAR_M, Votes

_LEAST_ERRORS, _LEAST_STD_M = 12, 0.0001
_SAME_SURFACE_M = 0.012
_FAINT, _FAINT_STD_M = 0.1, 0.002
"""A cell is faint beside one with ten times its weight, or if it is less exact than this."""
_LEAST_PATCH_CELLS, _FAINT_CELL = 8, 0.08
"""A surface that is smaller and joins no other is an outlier. A faint cell counts for little."""
_SOLE_M, _TRAIL_M = 0.03, 0.07
"""How far ground reaches around a sole, and to each side of a stride over even ground."""
_LEAST_STRIDE_ENDS = 4


@dataclass(frozen=True)
class Ground:
    """Rasters on one grid. `ceiling`, `wall` and `brink` are as in `Votes`."""

    grid: Grid
    height: np.ndarray
    std: np.ndarray
    ceiling: np.ndarray
    wall: np.ndarray
    brink: np.ndarray
    shared_std: float = 0.0
    """The error that no averaging removes. `std` is without it."""

    @classmethod
    def unseen(cls, grid: Grid, ceiling: np.ndarray) -> "Ground":
        (height, std), (wall, brink) = np.full((2, *grid.shape), np.nan), np.zeros((2, *grid.shape, 5))
        return cls(grid, height, std, ceiling, wall, brink)

    @classmethod
    def seen(cls, grid: Grid, votes: Votes) -> "Ground":
        # From afar, a brink blurs into a slope that hangs in the air, where nearer views find nothing.
        faint = votes.weight < np.maximum(_FAINT * ndimage.maximum_filter(votes.weight, 11), _FAINT_STD_M**-2)
        top = ndimage.maximum_filter(np.where(faint, -np.inf, np.nan_to_num(votes.height, nan=-np.inf)), 11)
        hanging = faint & (votes.height < top - _SAME_SURFACE_M / 2)
        hanging |= faint & (ndimage.minimum_filter(votes.ceiling, 5) < votes.height - CLEAR_M / 2)
        height, std = _smooth(np.where(hanging, np.nan, votes.height), votes.weight * ~hanging, votes.ceiling)
        height[_patch_sizes(height, np.where(faint, _FAINT_CELL, 1)) < _LEAST_PATCH_CELLS] = np.nan
        std = np.where(np.isnan(height), np.nan, std)
        return cls(grid, height, std, np.fmax(votes.ceiling, height), votes.wall, votes.brink)

    def trodden(self, stood: Footholds) -> "Ground":
        """With the ground that the feet vouch for, where depth has none. How well feet and depth agree is the measure
        of the errors that no averaging removes."""
        strides, unevenness = stood.strides()
        trail, sole = (
            _paint(self.grid, strides, _TRAIL_M),
            _paint(self.grid, np.repeat(stood.sole[:, None], 2, 1), _SOLE_M),
        )
        false = self._reflections(strides.reshape(-1, 3), trail)
        height, ceiling = np.where(false, np.nan, self.height), np.where(false, np.inf, self.ceiling)
        index, inside = self.grid.cells(stood.sole)
        shared = _spread_of((height[index] - stood.sole[:, 2])[inside], unevenness)
        std = np.where(false, np.nan, self.std)
        exact = min(shared, footholds.STD_M)
        # A foot on an edge stands lower than the top, and partly beside it.
        highest = ndimage.maximum_filter(np.nan_to_num(height, nan=-np.inf), 7)
        for layer, layer_std in ((sole, exact), (trail, 2 * exact)):
            taken = np.isnan(height) & (layer < ceiling + CLEAR_M / 2) & (highest < layer + CLEAR_M / 2)
            height[taken], std[taken] = layer[taken], layer_std
        return replace(self, height=height, std=std, ceiling=np.fmax(ceiling, height), shared_std=shared)

    def _reflections(self, soles: np.ndarray, trail: np.ndarray) -> np.ndarray:
        """The hollows that feet have walked across: a glossy floor's, where the camera sees a mirror image."""
        level = np.fmin(self.height, self.ceiling)
        index, inside = self.grid.cells(soles)
        afloat = inside & (ndimage.maximum_filter(level, 7)[index] < soles[:, 2] - 2 * CLEAR_M)
        if not afloat.any():
            return np.zeros(self.grid.shape, bool)
        nearest = ndimage.distance_transform_edt(np.isnan(trail), return_distances=False, return_indices=True)
        hollows = ndimage.label(level < trail[tuple(nearest)] - CLEAR_M / 2)[0]
        walked = hollows[index][afloat]
        return np.isin(hollows, np.flatnonzero(np.bincount(walked)[1:] >= _LEAST_STRIDE_ENDS) + 1)


def _spread_of(*candidates: np.ndarray) -> float:
    """The standard deviation of the first of these sets of errors that is large enough, judged by its bulk."""
    for errors in candidates:
        errors = np.abs(errors[np.isfinite(errors)])
        if len(errors) >= _LEAST_ERRORS:
            return max(float(np.quantile(errors, 0.8)) / 1.282, _LEAST_STD_M)
    return footholds.STD_M


def free_space(grid: Grid, points: np.ndarray) -> np.ndarray:
    """The ceiling that parts of the robot set by having been at these points."""
    ceiling = np.full(grid.shape, np.inf)
    index, inside = grid.cells(points)
    np.minimum.at(ceiling, (index[0][inside], index[1][inside]), points[inside][:, 2])
    return ceiling


def _paint(grid: Grid, segments: np.ndarray, reach: float) -> np.ndarray:
    """The height of the nearest of these [n, 2, 3] segments, within `reach` of it and not beyond its ends."""
    return _paint_segments(np.ascontiguousarray(grid.place(segments)), reach / CELL_M, _SOLE_M / CELL_M, *grid.shape)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _paint_segments(segments: np.ndarray, reach: float, overshoot: float, rows: int, columns: int) -> np.ndarray:
    height, nearest = np.full((rows, columns), np.nan), np.full((rows, columns), reach)
    for ends in segments:
        x, y, dx, dy = ends[0, 0], ends[0, 1], ends[1, 0] - ends[0, 0], ends[1, 1] - ends[0, 1]
        length = np.sqrt(dx * dx + dy * dy) + 1e-9
        for i in range(max(0, int(min(x, x + dx) - reach)), min(rows, int(max(x, x + dx) + reach) + 1)):
            for j in range(max(0, int(min(y, y + dy) - reach)), min(columns, int(max(y, y + dy) + reach) + 1)):
                along = ((i - x) * dx + (j - y) * dy) / length
                share = min(max(along / length, 0.0), 1.0)
                distance = np.sqrt((i - x - share * dx) ** 2 + (j - y - share * dy) ** 2)
                if distance < nearest[i, j] and -overshoot < along < length + overshoot:
                    height[i, j], nearest[i, j] = ends[0, 2] + share * (ends[1, 2] - ends[0, 2]), distance
    return height


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _smooth(height: np.ndarray, weight: np.ndarray, ceiling: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average each cell with the pairs of cells that face each other across it on the same surface. That keeps edges
    and slopes, and closes pinholes."""
    smooth, std = np.full(height.shape, np.nan), np.full(height.shape, np.nan)
    for i in range(2, height.shape[0] - 2):
        for j in range(2, height.shape[1] - 2):
            centre, known = height[i, j], weight[i, j] > 0
            total, shift, square = weight[i, j], 0.0, 0.0
            for step in range(13, 25):
                di, dj = step // 5 - 2, step % 5 - 2
                a, b = height[i + di, j + dj], height[i - di, j - dj]
                if not abs(a - b) < (4 if known else 1) * _SAME_SURFACE_M:
                    continue
                if total == 0:
                    centre = (a + b) / 2
                off = (a + b) / 2 - centre
                if abs(off) < _SAME_SURFACE_M / 2:
                    pair = 4 / (1 / weight[i + di, j + dj] + 1 / weight[i - di, j - dj]) / (di * di + dj * dj)
                    total, shift, square = total + pair, shift + pair * off, square + pair * off * off
            if known or (total > 0 and centre < ceiling[i, j] + CLEAR_M / 2):
                smooth[i, j], std[i, j] = centre + shift / total, np.sqrt((1 + square / 8) / total)
    return smooth, std


def _patch_sizes(height: np.ndarray, size: np.ndarray) -> np.ndarray:
    """How many cells each cell is joined to without a jump in height."""
    joined = np.zeros((2 * height.shape[0] - 1, 2 * height.shape[1] - 1), bool)
    joined[::2, ::2] = np.isfinite(height)
    joined[1::2, ::2] = np.abs(np.diff(height, axis=0)) < 2 * _SAME_SURFACE_M
    joined[::2, 1::2] = np.abs(np.diff(height, axis=1)) < 2 * _SAME_SURFACE_M
    labels = ndimage.label(joined)[0][::2, ::2]
    return np.bincount(labels.ravel(), size.ravel())[labels]
