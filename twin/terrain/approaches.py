"""An attempt as runs of forward progress, each with the line that the base took and would have taken next."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from twin import frames
from twin.attempts import Attempt
from twin.motion.trajectory import Motion
from twin.state import fallen
from twin.terrain.profile import SAMPLE_M

_RETREAT_M, _SPACING_M, _LOOK_ON_M = 0.5, 0.1, 1.8
_AFTER_ATTEMPT_S = 0.5
"""A controller may give up a moment before the robot is down."""


@dataclass(frozen=True)
class Approach:
    """A run of forward progress, which ends with a fall, a retreat or the attempt."""

    time: np.ndarray
    """When the base first got to each point of the line."""
    line: np.ndarray
    """[n, 2], a point every `SAMPLE_M`. It goes straight on beyond the farthest that the base got."""
    reached_m: float
    end: float
    fell: bool
    retreated: bool
    attempt: int

    def index(self, distance: float) -> int:
        return int(np.clip(distance / SAMPLE_M, 0, len(self.line) - 1))

    def when(self, distance: float) -> float:
        return float(self.time[self.index(distance)])

    def where(self, distance: float) -> np.ndarray:
        return self.line[self.index(distance)]

    def past(self, from_m: float, edge_m: float, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Times, and the farthest that the base had got past this edge by each."""
        rows = slice(self.index(from_m), self.index(min(self.reached_m, edge_m + _LOOK_ON_M)) + 1)
        return self.time[rows], np.maximum.accumulate((self.line[rows] - self.where(edge_m)) @ across)


def approaches(motion: Motion, attempt: Attempt) -> Iterator[Approach]:
    rows = slice(*np.searchsorted(motion.time, [attempt.start, attempt.end + _AFTER_ATTEMPT_S]))
    time, state = motion.time[rows], motion.state[rows]
    if len(time) < 2:
        return
    xy, heading, down = state.position[:, :2], frames.heading(state.world_from_base), fallen(state, -np.inf)
    facing = np.column_stack([np.cos(heading), np.sin(heading)])
    # Progress is along the way that the robot faced a little earlier, so that turning back counts as a retreat.
    steps, progress = np.diff(xy, axis=0, prepend=xy[:1]), np.zeros(len(time))
    first = earlier = farthest = 0
    for row in range(1, len(time)):
        progress[row] = progress[row - 1] + steps[row] @ facing[earlier]
        if down[row - 1] or progress[row] < progress[first] + _SPACING_M > progress[farthest]:
            earlier = row
        if down[row - 1] or progress[row] < progress[first] > progress[farthest] - _SPACING_M:
            first = farthest = row
            continue
        farthest = row if progress[row] > progress[farthest] else farthest
        while progress[earlier] < progress[farthest] - _RETREAT_M and earlier < farthest:
            earlier += 1
        retreated = progress[row] < progress[farthest] - _RETREAT_M
        if (down[row] or retreated or row == len(time) - 1) and progress[farthest] > progress[first] + _SPACING_M:
            best = np.maximum.accumulate(progress[first : farthest + 1])
            marks = first + np.searchsorted(best, np.linspace(best[0], best[-1], int(np.ptp(best) / _SPACING_M) + 2))
            # A robot that topples backwards retreats first.
            soon = np.flatnonzero(down[row : np.searchsorted(time, time[row] + 1)])
            end = time[row + soon[0]] if len(soon) else min(time[row], max(attempt.end, time[farthest]))
            yield Approach(*_line(time[marks], xy[marks]), float(end), bool(len(soon)), bool(retreated), attempt.index)
        if retreated:
            first = earlier = farthest = row


def _line(time: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    # The last strides of a failure swerve, so the way on follows the metre before them.
    way = xy[max(1, len(xy) - 3)] - xy[max(0, len(xy) - 13)]
    xy = np.vstack([xy, xy[-1] + _LOOK_ON_M * way / max(np.linalg.norm(way), 1e-9)])
    distance = np.cumsum(np.linalg.norm(np.diff(xy, axis=0, prepend=xy[:1]), axis=1) + 1e-9)
    samples = np.arange(0, distance[-1], SAMPLE_M)
    return np.interp(samples, distance[:-1], time), frames.interpolate(samples, distance, xy), float(distance[-2])
