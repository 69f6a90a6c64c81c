"""How far a policy's estimates are from a reference: the measured motion in the field, or the truth in a twin."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.labels import SIGNALS
from analysis.results import Moment, ObstacleResult
from policies.runtime import Policy

_MAX_LAG_STEPS = 10
_MOMENTS, _MOMENTS_APART_S = 3, 1.0
_DISTANCE_STEP_M = 0.5
UNITS = {"velocity": "_ms", "clearance": "_m", "height_map": "_m", "next_observation": ""}
"""Each signal's suffix in the names of metrics."""
COLUMNS = ["signal", "where", "by", "group", "bias", "rmse", "lag_s", "samples", "left_out"]


@dataclass(frozen=True)
class Beliefs:
    """Estimates beside their reference, by signal, with one row per policy step. The reference is NaN if unknown."""

    time: np.ndarray
    estimated: dict[str, np.ndarray]
    reference: dict[str, np.ndarray]
    contact: np.ndarray

    @classmethod
    def of(
        cls,
        policy: Policy,
        time: np.ndarray,
        estimates: dict[str, np.ndarray],
        observation: np.ndarray,
        contact: np.ndarray,
        **reference: np.ndarray,
    ) -> "Beliefs":
        """The reference is clipped as the policy's training targets were: it was never asked how deep a pit is."""
        reference["next_observation"] = np.vstack([observation[1:], np.full_like(observation[:1], np.nan)])
        declared = policy.manifest.estimates
        for signal, output in (("clearance", declared.foot_clearance), ("height_map", declared.height_map)):
            if output and output.clip_m and signal in reference:
                reference[signal] = np.clip(reference[signal], *output.clip_m)
        return cls(time, {name.removeprefix("foot_"): values for name, values in estimates.items()}, reference, contact)

    @classmethod
    def join(cls, parts: list["Beliefs"]) -> "Beliefs":
        def joined(side: str) -> dict[str, np.ndarray]:
            signals = getattr(parts[0], side)
            return {name: np.concatenate([getattr(part, side)[name] for part in parts]) for name in signals}

        time, contact = (np.concatenate([getattr(part, name) for part in parts]) for name in ("time", "contact"))
        return cls(time, joined("estimated"), joined("reference"), contact)

    def pairs(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each estimate that has a reference, with it."""
        return {name: (one, self.reference[name]) for name, one in self.estimated.items() if name in self.reference}

    def rmse(self) -> dict[str, float]:
        return {name: rms(_as_scored(name, ours - theirs)) for name, (ours, theirs) in self.pairs().items()}


def _as_scored(signal: str, error: np.ndarray) -> np.ndarray:
    """Velocity is one vector; the other signals are pooled over feet, cells or terms."""
    return np.linalg.norm(error, axis=1, keepdims=True) if signal == "velocity" else error


def rms(error: np.ndarray) -> float:
    """Over the known values."""
    known = error[np.isfinite(error)]
    return float(np.sqrt(np.mean(known**2))) if known.size else np.nan


def _sums(errors: np.ndarray) -> np.ndarray:
    """How many values there are and how many are known, and the known ones' sum and sum of squares."""
    known = errors[np.isfinite(errors)]
    return np.array([errors.size, known.size, known.sum(dtype=float), np.square(known).sum(dtype=float)])


def _shifted_sums(estimate: np.ndarray, reference: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """[shift, 4]: the chosen errors' sums, against the reference of so many steps earlier or later."""
    reach = _MAX_LAG_STEPS
    rows, columns = np.nonzero(np.broadcast_to(chosen, estimate.shape)[reach:-reach])
    inner = estimate[rows + reach, columns]
    return np.array([_sums(inner - reference[rows + back, columns]) for back in range(2 * reach, -1, -1)])


def _lag_steps(shifted: np.ndarray) -> float:
    """How late the estimate is: the shift of the reference that leaves the least variance, between steps too."""
    reach, (_, count, total, squares) = _MAX_LAG_STEPS, shifted.T
    spread = np.where(count > 2 * reach, squares / count.clip(1) - (total / count.clip(1)) ** 2, np.inf)
    best = int(np.argmin(spread))
    if best in (0, 2 * reach) or not np.isfinite(spread[best - 1 : best + 2]).all():
        return np.nan
    before, least, after = spread[best - 1 : best + 2]
    return best - reach + (before - after) / (2 * (before - 2 * least + after) + 1e-30)


def _groups(
    signal: str, beliefs: Beliefs, kinds: np.ndarray, cells: np.ndarray
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Masks that broadcast against [steps, components]."""
    yield "all", "all", np.ones((1, 1), bool)
    for kind in dict.fromkeys(kinds):
        yield "obstacle", kind, (kinds == kind)[:, None]
    if signal == "clearance":
        yield from (("phase", "stance", beliefs.contact), ("phase", "swing", ~beliefs.contact))
    elif signal == "height_map":
        band = np.floor(cells[:, 0] / _DISTANCE_STEP_M + 1e-6) * _DISTANCE_STEP_M
        band[band == cells[:, 0].max()] -= _DISTANCE_STEP_M
        for start in np.unique(band):
            yield "distance", f"{start:g} to {start + _DISTANCE_STEP_M:g} m", (band == start)[None]
    else:
        grounded = beliefs.contact.sum(1, keepdims=True) > 0
        yield from (("phase", "stance", grounded), ("phase", "flight", ~grounded))


class Comparison:
    """Errors summed piece by piece, so that a long session's twins need not stay in memory."""

    def __init__(self, obstacles: list[ObstacleResult], cells: np.ndarray, period_s: float) -> None:
        self.obstacles, self.cells, self.period_s = obstacles, cells, period_s
        self._sums: dict[tuple[str, str, str], np.ndarray] = defaultdict(lambda: np.zeros(4))
        self._shifted: dict[tuple[str, str, str], np.ndarray] = defaultdict(
            lambda: np.zeros((2 * _MAX_LAG_STEPS + 1, 4))
        )

    def add(self, beliefs: Beliefs) -> None:
        pairs = beliefs.pairs()
        if "velocity" in pairs:
            estimate, reference = pairs["velocity"]
            pairs |= {f"v{axis}": (estimate[:, [n]], reference[:, [n]]) for n, axis in enumerate("xyz")}
        kinds = self._obstacle_kinds(beliefs.time)
        for signal, (estimate, reference) in pairs.items():
            error = _as_scored(signal, estimate - reference)
            for by, group, mask in _groups(signal, beliefs, kinds, self.cells):
                if mask.any():
                    self._sums[signal, by, group] += _sums(error[np.broadcast_to(mask, error.shape)])
                    if signal not in ("height_map", "next_observation"):
                        self._shifted[signal, by, group] += _shifted_sums(estimate, reference, mask)
            if signal == "height_map":
                for (x, y), one in zip(self.cells.round(3) + 0.0, error.T, strict=True):
                    self._sums[signal, "cell", f"{x:g}, {y:g} m"] += _sums(one)

    def table(self, where: str) -> pd.DataFrame:
        rows = []
        for key, (size, count, total, squares) in self._sums.items():
            mean, square = (total / count, squares / count) if count else (np.nan, np.nan)
            bias, lag_s = np.nan if key[0] == "velocity" else mean, _lag_steps(self._shifted[key]) * self.period_s
            rows.append((key[0], where, *key[1:], bias, np.sqrt(square), lag_s, int(count), int(size - count)))
        return pd.DataFrame(rows, columns=COLUMNS)

    def _obstacle_kinds(self, time: np.ndarray) -> np.ndarray:
        """At each step; empty for a session without obstacles."""
        kinds = np.full(len(time) if self.obstacles else 0, "none", object)
        for obstacle in self.obstacles:
            kinds[np.searchsorted(time, obstacle.start) : np.searchsorted(time, obstacle.end, "right")] = obstacle.kind
        return kinds


def worst_moments(pieces: list[Beliefs]) -> list[Moment]:
    moments, time = [], np.concatenate([piece.time for piece in pieces])
    for signal in (name for name in pieces[0].estimated if name in SIGNALS):
        words, scale, unit = SIGNALS[signal]
        errors = (_as_scored(signal, piece.estimated[signal] - piece.reference[signal]) for piece in pieces)
        size = np.sqrt(np.concatenate([np.nansum(e**2, 1) / np.isfinite(e).sum(1).clip(1) for e in errors]))
        for _ in range(_MOMENTS):
            step = int(size.argmax())
            if size[step] > 0:
                text = f"The {words.lower()} estimate is off by {scale * size[step]:.3g} {unit}"
                moments.append(Moment(time=time[step], kind=f"worst_{signal}", text=text))
            size[np.abs(time - time[step]) < _MOMENTS_APART_S] = 0
    return moments
