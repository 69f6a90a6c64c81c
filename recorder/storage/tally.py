"""Running statistics of a stream's times. The writer stores them, so that a summary needs no pass over the data."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

_BINS_PER_OCTAVE = 8
_GAP_PERIODS, _GAP_AT_LEAST_S = 1.7, 0.005


@dataclass
class Tally:
    name: str
    clock: str
    signals: list[str]
    count: int = 0
    first: float = 0.0
    last: float = 0.0
    backwards: int = 0
    longest_gap_s: float = 0.0
    intervals: dict[str, int] = field(default_factory=dict)
    """A histogram of the time between samples, in logarithmic bins."""

    def add(self, time: np.ndarray) -> None:
        if not self.count:
            self.first = float(time[0])
        steps = np.diff(time, prepend=self.last)[0 if self.count else 1 :]
        self.count, self.last = self.count + len(time), float(time[-1])
        self.backwards += int((steps < 0).sum())
        self.longest_gap_s = float(steps.max(initial=self.longest_gap_s))
        bins = np.rint(_BINS_PER_OCTAVE * np.log2(np.maximum(steps[steps >= 0], 1e-5))).astype(int)
        for number, count in zip(*np.unique(bins, return_counts=True)):
            self.intervals[str(number)] = self.intervals.get(str(number), 0) + int(count)

    @property
    def rate_hz(self) -> float | None:
        return (self.count - 1) / (self.last - self.first) if self.last > self.first else None

    @property
    def gaps(self) -> int:
        """Intervals clearly longer than the usual one."""
        if not self.intervals:
            return 0
        numbers, counts = np.array(sorted((int(number), count) for number, count in self.intervals.items())).T
        lengths = 2.0 ** (numbers / _BINS_PER_OCTAVE)
        usual = lengths[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
        return int(counts[lengths > max(_GAP_PERIODS * usual, usual + _GAP_AT_LEAST_S)].sum())
