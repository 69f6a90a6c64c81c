"""The steps, gaps, stairs and ramps along a line of ground heights."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

SAMPLE_M = 0.005
_JUMP_M, _LEAST_EDGE_M, _SAME_EDGE_M = 0.008, 0.02, 0.06
_CRACK_M = 0.04
"""A foot does not notice a narrower one."""
_LEAST_GAP_DEPTH_M, _WIDEST_GAP_M, _NARROW_GAP_M, _SHALLOW_M = 0.1, 1.5, 0.6, 0.25
_WIDEST_HURDLE_M, _HIGHEST_HURDLE_M, _DEEPEST_TREAD_M = 0.4, 0.6, 0.55
_LEAST_IN_ROUGH_M = 0.08
"""Among other bumps, a lower one is only rough ground."""
_LEAST_SLOPE, _LEAST_RAMP_M = 0.06, 0.6


@dataclass(frozen=True)
class Feature:
    kind: str
    size_m: float
    """A gap's width, one riser of stairs, and otherwise the change in height."""
    first_m: float
    last_m: float
    lowest_m: float
    """The height of the lower of its two ends."""


@dataclass(frozen=True)
class _Edge:
    place: float
    before: float
    after: float

    @property
    def rise(self) -> float:
        return self.after - self.before


def find_features(height: np.ndarray, stood: np.ndarray) -> list[Feature]:
    """`height` has a sample every `SAMPLE_M`, and `stood` says where the robot had its feet on that ground."""
    known = np.isfinite(height)
    closed = ndimage.grey_closing(np.where(known, height, -np.inf), round(_CRACK_M / SAMPLE_M) | 1)
    height = np.where(np.isfinite(closed), closed, np.nan)
    edges, features = _edges(height), []
    while edges:
        kind, count = _leading_feature(edges, stood)
        group, edges = edges[:count], edges[count:]
        first, last = group[0], group[-1]
        risers = np.abs(np.diff([first.before, *(edge.after for edge in group)]))
        size = {"gap": last.place - first.place, "stairs": float(np.median(risers))}.get(kind, abs(first.rise))
        if kind != "gap" and size < _LEAST_IN_ROUGH_M and _rough_around(height, first.place, last.place):
            continue
        features.append(Feature(kind, size, first.place, last.place, min(first.before, last.after)))
    return sorted(features + _ramps(height), key=lambda feature: feature.first_m)


def _rough_around(height: np.ndarray, first_m: float, last_m: float) -> bool:
    place = SAMPLE_M * (np.flatnonzero(np.abs(np.diff(height)) > _JUMP_M) + 0.5)
    outside = np.maximum(first_m - place, place - last_m)
    return bool(((outside > _SAME_EDGE_M) & (outside < _DEEPEST_TREAD_M)).any())


def _edges(height: np.ndarray) -> list[_Edge]:
    change = np.nan_to_num(np.diff(height))
    jumps = np.flatnonzero(np.abs(change) > _JUMP_M)
    apart = (np.diff(jumps) > _SAME_EDGE_M / SAMPLE_M) | (np.diff(np.sign(change[jumps])) != 0)
    runs = np.split(jumps, np.flatnonzero(apart) + 1) if len(jumps) else []
    edges = [
        _Edge(SAMPLE_M * (np.average(run, weights=np.abs(change[run])) + 0.5), height[run[0]], height[run[-1] + 1])
        for run in runs
    ]
    return [edge for edge in edges if abs(edge.rise) >= _LEAST_EDGE_M]


def _leading_feature(edges: list[_Edge], stood: np.ndarray) -> tuple[str, int]:
    """What the first edges make, and how many of them."""
    first = edges[0]
    for count, edge in enumerate(edges[1:], 2):
        width, back = edge.place - first.place, (edge.after - first.after) / -first.rise > 0.5
        if width > _WIDEST_GAP_M:
            break
        if back:
            if first.rise < -_LEAST_GAP_DEPTH_M and not _walked_through(first, edge, stood):
                return "gap", count
            if 0 < first.rise < _HIGHEST_HURDLE_M and width < _WIDEST_HURDLE_M:
                return "hurdle", count
            break
    count = 1
    while count < len(edges) and _next_riser(edges[count - 1], edges[count]):
        count += 1
    return "stairs" if count > 1 else "step" if first.rise > 0 else "drop", count


def _walked_through(down: _Edge, up: _Edge, stood: np.ndarray) -> bool:
    """Such a hollow is a drop and a step. One that the robot fell into is still a gap."""
    near, far, tread = (int(length / SAMPLE_M) for length in (down.place, up.place, _DEEPEST_TREAD_M))
    came_out = down.rise > -_SHALLOW_M or stood[far + 2 : far + tread].any()
    return bool(up.place - down.place > _NARROW_GAP_M and stood[near + 2 : far - 2].any() and came_out)


def _next_riser(one: _Edge, other: _Edge) -> bool:
    return other.place - one.place < _DEEPEST_TREAD_M and 0.4 < other.rise / one.rise < 2.5


def _ramps(height: np.ndarray) -> list[Feature]:
    change = np.nan_to_num(np.diff(height))
    change[np.abs(change) > _JUMP_M] = 0
    slope = ndimage.uniform_filter1d(change, round(0.2 / SAMPLE_M)) / SAMPLE_M
    ramps = []
    for sign in (1, -1):
        for (run,) in ndimage.find_objects(ndimage.label(sign * slope > _LEAST_SLOPE)[0], 0):
            if (run.stop - run.start) * SAMPLE_M >= _LEAST_RAMP_M:
                rise = abs(change[max(0, run.start - 20) : run.stop + 20].sum())
                ramps.append(Feature("ramp", rise, run.start * SAMPLE_M, run.stop * SAMPLE_M, np.nanmin(height[run])))
    return ramps
