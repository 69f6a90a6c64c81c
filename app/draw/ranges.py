"""Intervals against trained and proposed ranges, as rows of bars on a scale of their own."""

from dataclasses import dataclass

import numpy as np

from analysis import labels
from analysis.results import Results
from analysis.tuning.proposal import NO_LIMIT_RADS, find_gaps
from twin.parameters import TABLE, Estimate
from twin.ranges import Ranges

Pair = tuple[float, float]


@dataclass(frozen=True)
class Whisker:
    session: int
    low: float
    value: float
    high: float


@dataclass(frozen=True)
class RangeRow:
    """One parameter, or one part of it. A per-joint parameter has a whisker for each leg."""

    name: str
    title: str
    trained: Pair | None
    proposed: Pair | None
    whiskers: list[Whisker]
    note: str
    is_gap: bool
    """The parameter is among some session's gaps."""

    @property
    def outside(self) -> bool:
        low, high = self.trained or (-np.inf, np.inf)
        return self.is_gap and any(whisker.low > high or whisker.high < low for whisker in self.whiskers)

    @property
    def changed(self) -> bool:
        return self.proposed is not None and (self.trained is None or not np.allclose(self.trained, self.proposed))

    @property
    def measured(self) -> str:
        lows, highs = [whisker.low for whisker in self.whiskers], [whisker.high for whisker in self.whiskers]
        return labels.interval(self.name, np.min(lows), np.max(highs)) if self.whiskers else "unknown"

    def text(self, pair: Pair | None) -> str:
        if not pair:
            return "unknown"
        return "no limit" if np.isinf(pair[0]) else labels.quantity(self.name, *pair)

    def percent(self, value: float, if_open: float = 0) -> float:
        """A value's place along the row."""
        ends = [*(self.trained or ()), *(self.proposed or ())]
        ends += [end for whisker in self.whiskers for end in (whisker.low, whisker.value, whisker.high)]
        finite = np.array([end for end in ends if np.isfinite(end)] or [0])
        if not np.isfinite(value):
            return if_open
        return round(4 + 92 * (value - finite.min()) / np.ptp(finite), 1) if np.ptp(finite) else 50


def range_rows(sessions: list[Results], proposed: Ranges, names: list[str] | None = None) -> list[RangeRow]:
    """The first session says what the policy was trained on, and its largest gaps come first."""
    trained, nominal = sessions[0].trained_ranges, sessions[0].nominal
    estimates = [session.estimates for session in sessions]
    rows = []
    gaps = [gap.name for one in estimates for gap in find_gaps(one, trained, nominal)]
    for name in names or dict.fromkeys([*gaps, *TABLE]):
        found = {number: one[name] for number, one in enumerate(estimates) if name in one}
        held = np.column_stack([nominal[name]] * 2) if name in nominal and trained is not None else None
        before = (trained or {}).get(name, held)
        if found or name in proposed:
            after = np.where(proposed[name] == NO_LIMIT_RADS, np.inf, proposed[name]) if name in proposed else before
            rows += _rows_of(name, before, after, found, name in gaps)
    return rows


def _rows_of(
    name: str, trained: np.ndarray | None, proposed: np.ndarray | None, found: dict[int, Estimate], is_gap: bool
) -> list[RangeRow]:
    intervals = {number: np.column_stack([one.low, one.value, one.high]) for number, one in found.items()}
    tables = [table for table in (trained, proposed, *intervals.values()) if table is not None]
    alike = all(np.allclose(table, table[0], equal_nan=True) for table in tables)
    parts = ("",) if alike else labels.parts(name)
    note = next((one.note for one in found.values() if one.note), "")
    rows = []
    for index, part in enumerate(parts):
        whiskers = [
            Whisker(number, *ends)
            for number, table in intervals.items()
            for ends in _part(table[:1] if alike else table, index)
            if np.isfinite(ends).any()
        ]
        spans = (None if pairs is None else _span(_part(pairs, index)) for pairs in (trained, proposed))
        rows.append(RangeRow(name, labels.title(name, part), next(spans), next(spans), whiskers, note, is_gap))
    return rows


def _part(table: np.ndarray, index: int) -> np.ndarray:
    return table if len(table) == 1 else table[index::3]


def _span(pairs: np.ndarray) -> Pair:
    return float(pairs.min()), float(pairs.max())
