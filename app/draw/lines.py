"""Signals as lines over the seconds since the session's start, thinned without hiding a spike or a gap."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from analysis.results import Results
from analysis.verdict import first_failure

_LONGEST_STEP_S = 0.25
"""Samples further apart than this are not joined."""


class Window(NamedTuple):
    start: float
    end: float


class Line(NamedTuple):
    """NaN among the values lifts the pen."""

    time: np.ndarray
    values: np.ndarray

    def broken(self, also: np.ndarray | bool = False) -> "Line":
        """With the pen lifted wherever time jumps, and after each sample that `also` marks."""
        step = np.diff(self.time)
        breaks = np.flatnonzero((step < 0) | (step > _LONGEST_STEP_S) | also) + 1
        return Line(np.insert(self.time, breaks, self.time[breaks - 1]), np.insert(self.values, breaks, np.nan))

    def within(self, window: Window) -> "Line":
        """With one more sample at each end, so that the line reaches the edges."""
        crosses = (self.time[1:] >= window.start) & (self.time[:-1] <= window.end)
        inside = np.zeros(len(self.time), bool)
        inside[1:] = crosses
        inside[:-1] |= crosses
        return Line(self.time[inside], self.values[inside])

    def thinned(self, buckets: int) -> "Line":
        """The lowest, the highest and one unknown sample of each bucket; every sample, if there are few."""
        count = len(self.time)
        if count <= 3 * buckets:
            return self
        size = -(-count // buckets)
        rows = np.pad(self.values, (0, -count % size), "edge").reshape(-1, size)
        unknown = np.isnan(rows)
        lowest, highest = np.where(unknown, np.inf, rows).argmin(1), np.where(unknown, -np.inf, rows).argmax(1)
        picks = np.stack([lowest, highest, np.where(unknown.any(1), unknown.argmax(1), lowest)])
        kept = np.union1d(picks + size * np.arange(len(rows)), [0, count - 1])
        return Line(self.time[kept], self.values[kept])

    def runs(self) -> np.ndarray:
        """[runs, 2]: the first and last time of each stretch of true values."""
        edges = np.flatnonzero(np.diff(np.nan_to_num(self.values) > 0.5, prepend=False, append=False)).reshape(-1, 2)
        return self.time[edges - np.array([0, 1])]


def line_of(table: pd.DataFrame, column: str, zero: float) -> Line:
    """Broken where the log has a gap, and where a twin starts again from the measured state."""
    time, values = table["time"].to_numpy(float) - zero, table[column].to_numpy(np.float32)
    return Line(time, values).broken(np.diff(table["stretch"]) != 0 if "stretch" in table else False)


class Signals:
    """The lines of one analysis, each read when it is first drawn: a long session's joints would fill the memory."""

    def __init__(self, results: Results) -> None:
        self.results, self.zero = results, results.summary.start
        self.whole = Window(0.0, max(results.summary.end - self.zero, 0.02))
        self.line, self.columns = lru_cache(48)(self._line), cache(self._columns)

    def opening(self) -> dict[str, Any]:
        """The first view: all of the session, with the cursor at what went wrong, if anything did."""
        summary, length = self.results.summary, self.whole.end
        falls = [moment for moment in summary.moments if moment.kind == "fall"]
        events = [event.time - self.zero for event in (first_failure(summary), *falls, *summary.obstacles) if event]
        return {"session": "", "cursor": [*events, length / 2][0], "start": 0, "end": length, "length": length}

    def _columns(self, table: str) -> list[str]:
        path = self.results.folder / f"{table}.parquet"
        return pq.read_schema(path).names if path.exists() else []

    def _line(self, table: str, column: str) -> Line | None:
        if column not in self.columns(table):
            return None
        needed = [name for name in ("time", column, "stretch") if name in self.columns(table)]
        line = line_of(self.results.table(table, needed), column, self.zero)
        return line if np.isfinite(line.values).any() else None

    @property
    def hangs(self) -> bool:
        """A fixed base has a velocity of exactly zero throughout."""
        forward = self.line("measured", "vx")
        return forward is not None and not np.nan_to_num(forward.values).any()

    def measured(self, column: str) -> Line | None:
        """A joint's signal comes from the log itself, at its full rate."""
        return self.line("joints", column) or self.line("measured", column)

    def at(self, table: str, columns: list[str], time: float) -> np.ndarray | None:
        """The nearest row, if the table covers this time."""
        lines = [line for column in columns if (line := self.line(table, column))]
        if len(lines) < len(columns):
            return None
        row = np.abs(lines[0].time - time).argmin()
        values = np.array([line.values[row] for line in lines], float)
        return values if abs(lines[0].time[row] - time) < _LONGEST_STEP_S and np.isfinite(values).all() else None
