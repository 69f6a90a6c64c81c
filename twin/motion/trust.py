"""How far each foot can be trusted to stand still. Feet are judged against each other, so no robot needs tuning."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import percentile_filter, uniform_filter1d

_LEAST_SCATTER_MS = 0.002
_WINDOW_S = 1.5
_SURE_PERCENT, _TO_MEDIAN = 30, 1.35
"""Many loaded feet slide, so the usual scatter is told from the stillest moments."""
_STEPPING_MS, _ABOVE_STEPS = 0.1, 1.1
_STIFF_SCATTER_MS, _LEG_BLAME, _MOST_SCATTER_MS = 0.015, 0.5, 0.2
"""What the ground can account for: this much under stiff legs, plus a share of their speed, up to a limit."""
_ASKEW = 0.1
"""How far the ground under a sliding foot may be from the normal that it is given, in radians."""
_OUTLIER = 3.0
"""A foot this many times faster than the usual scatter counts for a quarter as much, and soon for nothing."""


class Trust(NamedTuple):
    scatter: np.ndarray
    """[intervals], the speed that a foot which stands seems to have, per axis."""
    weight: np.ndarray
    """[intervals, 4]: near 1 for a foot that stands, near 0 for one that slides or swings."""
    pressing: np.ndarray
    """[intervals, 4], the same for movement across the ground, which a sliding foot still has none of."""

    @property
    def standing(self) -> np.ndarray:
        return self.weight > 0.25


class FootSpeeds(NamedTuple):
    """[intervals, 4] each."""

    along: np.ndarray
    """Along the ground, beyond rolling."""
    across: np.ndarray
    leg: np.ndarray
    """Against the base."""


def trust_feet(speeds: FootSpeeds, candidates: np.ndarray, sensed: bool, dt: float, least: float) -> Trust:
    """`sensed` says that the candidates are known to carry load. `least` is a floor under the scatter."""
    square = (speeds.along**2 + speeds.across**2) / 3
    square = np.stack([square, speeds.across**2 + _ASKEW**2 * square])
    # A foot that slips in one interval has often begun to in the one before.
    square = np.maximum(square, uniform_filter1d(square, 3, axis=1))
    stillest = np.sqrt(np.where(candidates, square[0], np.inf).min(1))
    touching = np.flatnonzero(np.isfinite(stillest))
    if not len(touching):
        return Trust(np.ones(len(stillest)), *np.zeros_like(square))
    size = min(round(_WINDOW_S / dt), len(touching)) | 1
    nearby = uniform_filter1d(percentile_filter(stillest[touching], _SURE_PERCENT, size), size // 2 + 1)
    nearby = usual = _TO_MEDIAN * np.interp(np.arange(len(stillest)), touching, nearby)
    # In a scramble no foot stands for seconds on end. The other steps say what standing looks like.
    stepping = stillest[touching][speeds.leg[touching].mean(1) > _STEPPING_MS]
    if len(stepping):
        usual = np.minimum(nearby, _ABOVE_STEPS * _TO_MEDIAN * np.percentile(stepping, _SURE_PERCENT))

    # Feet that move more than the ground can account for are not on it: the robot is in someone's hands.
    leg_speed = np.sqrt(uniform_filter1d(np.mean(speeds.leg**2, axis=1), size).clip(0))
    most = np.minimum(_STIFF_SCATTER_MS + _LEG_BLAME * leg_speed, _MOST_SCATTER_MS) + least
    grounded = candidates & ((usual if sensed else nearby) < most)[:, None]
    scatter = np.hypot(usual, max(least, _LEAST_SCATTER_MS))
    weight, pressing = grounded / (1 + square / (_OUTLIER * scatter[:, None]) ** 2) ** 2
    return Trust(scatter, weight, np.maximum(weight, pressing) if sensed else weight)
