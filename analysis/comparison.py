"""How far a policy's estimates are from a reference: the measured motion in the field, or the truth in a twin."""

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

    def errors(self) -> dict[str, np.ndarray]:
        return {
            name: values - self.reference[name] for name, values in self.estimated.items() if name in self.reference
        }

    def rmse(self) -> dict[str, float]:
        return {name: rms(_as_scored(name, error)) for name, error in self.errors().items()}


def _as_scored(signal: str, error: np.ndarray) -> np.ndarray:
    """Velocity is one vector; the other signals are pooled over feet, cells or terms."""
    return np.linalg.norm(error, axis=1, keepdims=True) if signal == "velocity" else error


def rms(error: np.ndarray) -> float:
    """Over the known values."""
    known = error[np.isfinite(error)]
    return float(np.sqrt(np.mean(known**2))) if known.size else np.nan


def lag(estimate: np.ndarray, reference: np.ndarray, chosen: np.ndarray, period_s: float) -> float:
    """How late the estimate is: the shift of the reference that leaves the least variance, between steps too."""
    reach, rows = _MAX_LAG_STEPS, len(estimate)
    if rows <= 4 * reach:
        return np.nan
    inner = np.where(chosen, estimate, np.nan)[reach:-reach]
    spread = []
    for shift in range(-reach, reach + 1):
        error = inner - reference[reach - shift : rows - reach - shift]
        known = error[np.isfinite(error)]
        spread.append(known.var() if known.size > 2 * reach else np.inf)
    best = int(np.argmin(spread))
    if best in (0, 2 * reach) or not np.isfinite(spread[best - 1 : best + 2]).all():
        return np.nan
    before, least, after = spread[best - 1 : best + 2]
    return (best - reach + (before - after) / (2 * (before - 2 * least + after) + 1e-30)) * period_s


def _groups(
    signal: str, beliefs: Beliefs, obstacles: list[ObstacleResult], cells: np.ndarray
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Masks that broadcast against [steps, components]."""
    yield "all", "all", np.ones((1, 1), bool)
    kinds = np.full(len(beliefs.time), "none", object)
    for obstacle in obstacles:
        kinds[(beliefs.time >= obstacle.start) & (beliefs.time <= obstacle.end)] = obstacle.kind
    for kind in dict.fromkeys(kinds) if obstacles else ():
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


def compare(
    beliefs: Beliefs, where: str, obstacles: list[ObstacleResult], cells: np.ndarray, period_s: float
) -> pd.DataFrame:
    pairs = {name: (beliefs.estimated[name], beliefs.reference[name]) for name in beliefs.errors()}
    if "velocity" in pairs:
        estimate, reference = pairs["velocity"]
        pairs |= {f"v{axis}": (estimate[:, [n]], reference[:, [n]]) for n, axis in enumerate("xyz")}
    rows = []
    for signal, (estimate, reference) in pairs.items():
        error = _as_scored(signal, estimate - reference)
        for by, group, mask in _groups(signal, beliefs, obstacles, cells):
            late = np.nan if signal in ("height_map", "next_observation") else lag(estimate, reference, mask, period_s)
            if mask.any():
                rows.append(_row(signal, where, by, group, error[np.broadcast_to(mask, error.shape)], late))
        if signal == "height_map":
            names = (f"{x + 0.0:g}, {y + 0.0:g} m" for x, y in cells.round(3))
            rows += [_row(signal, where, "cell", name, one, np.nan) for name, one in zip(names, error.T, strict=True)]
    return pd.DataFrame(rows, columns=COLUMNS)


def _row(signal: str, where: str, by: str, group: str, errors: np.ndarray, lag_s: float) -> tuple:
    known = errors[np.isfinite(errors)]
    bias = known.mean() if known.size and signal != "velocity" else np.nan
    return signal, where, by, group, bias, rms(known), lag_s, known.size, errors.size - known.size


def worst_moments(beliefs: Beliefs) -> list[Moment]:
    moments = []
    for signal, error in beliefs.errors().items():
        if signal not in SIGNALS:
            continue
        words, scale, unit = SIGNALS[signal]
        error = _as_scored(signal, error)
        size = np.sqrt(np.nansum(error**2, 1) / np.maximum(np.isfinite(error).sum(1), 1))
        for _ in range(_MOMENTS):
            step = int(size.argmax())
            if size[step] > 0:
                text = f"The {words.lower()} estimate is off by {scale * size[step]:.3g} {unit}"
                moments.append(Moment(time=beliefs.time[step], kind=f"worst_{signal}", text=text))
            size[np.abs(beliefs.time - beliefs.time[step]) < _MOMENTS_APART_S] = 0
    return moments
