"""Two sessions, or two policies on one session."""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd

from analysis import labels
from analysis.comparison import UNITS
from analysis.measured import Measured
from analysis.options import Options
from analysis.replays import replay_policies
from analysis.results import ObstacleResult, Results
from analysis.study import Setup, Study
from analysis.tables import stored_motion
from analysis.verdict import obstacle_name
from analysis.what_if import stored_session
from policies.runtime import load_policy
from recorder.errors import InputError
from twin.parameters import TABLE, Estimate
from twin.terrain.maps import Terrain

_TARGET_DIFFERENCES = {
    "target_from_logged_rad": "Joint targets, RMS difference from those that were sent",
    "target_from_first_rad": "Joint targets, RMS difference from the first policy's",
}


@dataclass(frozen=True)
class Row:
    label: str
    first: str
    second: str
    differs: bool = False
    """The outcomes are not the same, or the 90% intervals do not overlap."""


@dataclass(frozen=True)
class SideBySide:
    kind: Literal["sessions", "policies"]
    names: tuple[str, str]
    rows: list[Row]
    estimated: pd.DataFrame | None = None
    """For policies: the second one's `estimated` table."""


def compare_sessions(first: Results, second: Results) -> SideBySide:
    pair = first, second
    rows = [_row("Policy", [one.summary.policy_name or "none" for one in pair])]
    outcomes = [_outcomes(one) for one in pair]
    for kind in outcomes[0] | outcomes[1]:
        failed = {any(one.outcome != "cleared" for one in side[kind]) for side in outcomes if kind in side}
        texts = [", ".join(f"{obstacle_name(one)}: {one.outcome}" for one in side.get(kind, [])) for side in outcomes]
        rows.append(_row(kind.replace("_", " ").capitalize(), texts, len(failed) > 1))
    rows += _error_rows([_field_errors(one) for one in pair])
    estimates = [one.estimates for one in pair]
    for name in TABLE:
        rows += _parameter_rows(name, [side.get(name) or Estimate.unknown(1, "") for side in estimates])
    return SideBySide("sessions", (first.summary.name, second.summary.name), rows)


def time_shift(first: Results, second: Results) -> tuple[float, str]:
    """What lines the second session's seconds up with the first's, and the event that then coincides."""
    ours, theirs = first.summary, second.summary
    for one, other in product(ours.obstacles, theirs.obstacles):
        if one.kind == other.kind:
            return (one.time - ours.start) - (other.time - theirs.start), f"the first {one.kind.replace('_', ' ')}"
    if ours.attempts and theirs.attempts:
        return (ours.attempts[0].start - ours.start) - (theirs.attempts[0].start - theirs.start), "the first attempt"
    return 0.0, "the start"


def _row(label: str, texts: list[str], differs: bool = False) -> Row:
    return Row(label, texts[0] or "–", texts[1] or "–", differs)


def _outcomes(results: Results) -> dict[str, list[ObstacleResult]]:
    obstacles = results.summary.obstacles
    return {kind: [one for one in obstacles if one.kind == kind] for kind in dict.fromkeys(o.kind for o in obstacles)}


def _field_errors(results: Results) -> dict[str, float]:
    table = results.table("comparison")
    whole = [] if table is None else table.query("where == 'field' and by == 'all'")[["signal", "rmse"]].to_numpy()
    return dict(whole)


def _error_rows(errors: list[dict[str, float]]) -> list[Row]:
    rows = []
    for signal, (name, factor, unit) in labels.SIGNALS.items():
        sizes = [factor * side.get(signal, np.nan) for side in errors]
        if np.isfinite(sizes).any():
            texts = [f"{labels.number(size)} {unit}" if np.isfinite(size) else "" for size in sizes]
            rows.append(_row(f"{name}, RMS error of the estimate", texts))
    return rows


def _parameter_rows(name: str, pair: list[Estimate]) -> list[Row]:
    """A per-joint parameter has a row for each kind of joint, which spans the four legs."""
    parts = labels.parts(name) if any(len(side.low) > 1 for side in pair) else ("",)
    rows = []
    for index, part in enumerate(parts):
        lows, highs = (
            np.array([np.resize(getattr(side, end), 12)[index::3] for side in pair]) for end in ("low", "high")
        )
        if np.isfinite([lows, highs]).any():
            texts = [labels.interval(name, low.min(), high.max()) for low, high in zip(lows, highs, strict=True)]
            rows.append(_row(labels.title(name, part), texts, bool((lows.min(1) > highs.max(1)[::-1]).any())))
    return rows


def compare_policies(results: Results, other: str) -> SideBySide:
    """The session's own policy and `other`, both on the logged data."""
    if not results.policy:
        raise InputError(f"{results.folder} was analysed without a policy, so there is none to compare with.")
    study, measured = (
        Study(stored_session(results), Setup.load(Options(policy=results.policy))),
        results.table("measured"),
    )
    if measured is not None and (terrain := results.folder / "terrain.npz").exists():
        study.measured = Measured(study.robot, stored_motion(measured), Terrain.load(terrain))
    replay = replay_policies(study, [study.policy, load_policy(other)])
    pair = replay.summary.to_dict("records")
    rows = _error_rows(
        [{name: one.get(f"{name}_error{UNITS[name]}", np.nan) for name in labels.SIGNALS} for one in pair]
    )
    for column, label in _TARGET_DIFFERENCES.items():
        if column in replay.summary:
            rows.append(_row(label, [f"{labels.number(round(1000 * one[column], 1))} mrad" for one in pair]))
    names = pair[0]["policy"], pair[1]["policy"]
    return SideBySide("policies", names, rows, replay.tables[names[1]])
