"""The obstacles that the robot met, and how each meeting ended."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
from scipy.spatial import KDTree

from recorder.session import Channel
from twin import frames
from twin.motion.trajectory import Motion
from twin.robot import Robot
from twin.state import fallen
from twin.terrain.footholds import find_footholds
from twin.terrain.maps import Terrain
from twin.terrain.profile import SAMPLE_M, Feature, find_features

Outcome = Literal["cleared", "fell", "stuck"]
_RETREAT_M, _LOOK_ON_M, _SPACING_M = 0.5, 1.8, 0.1
_RUN_UP_M, _RUN_UP_S = 1.2, 2.5
_AFTER_ATTEMPT_S = 0.5
"""A controller may give up a moment before the robot is down."""
_STALL_S, _STALL_M, _ORDERED_MS = 1.5, 0.25, 0.1


class Span(Protocol):
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...


@dataclass(frozen=True)
class Obstacle:
    time: float
    """When the front feet got there."""
    start: float
    """During the run-up: a twin can be launched from here."""
    end: float
    kind: str
    """`step`, `drop`, `gap`, `stairs`, `hurdle` or `ramp`."""
    size_m: float
    """A gap's width, one riser of stairs, and otherwise the change in height."""
    outcome: Outcome
    attempt: int
    goal: np.ndarray
    """Where the base is, or would have been, once the obstacle is behind it."""


@dataclass(frozen=True)
class _Approach:
    """A run of forward progress, which ends with a fall, a retreat or the attempt."""

    time: np.ndarray
    """When the base first got to each point of the line."""
    line: np.ndarray
    """[n, 2], a point every `SAMPLE_M`. It goes straight on beyond the farthest that the base got."""
    reached_m: float
    end: float
    fell: bool
    retreated: bool

    def index(self, distance: float) -> int:
        return int(np.clip(distance / SAMPLE_M, 0, len(self.line) - 1))

    def when(self, distance: float) -> float:
        return float(self.time[self.index(distance)])


def find_obstacles(
    terrain: Terrain, motion: Motion, robot: Robot, attempts: Sequence[Span], command: Channel | None = None
) -> list[Obstacle]:
    """`command` is a channel with the signal `command`. It tells a robot that is stuck from one that was stopped."""
    stood, obstacles = find_footholds(motion, robot), []
    half_length = float(np.abs(robot.kinematics.foot[:, 0]).max()) + 0.1
    for number, attempt in enumerate(attempts):
        for approach in _approaches(motion, attempt):
            ground = terrain.solid(approach.line[:, None], approach.time)[:, 0]
            soles = stood.between(approach.time[0], approach.end).sole
            trodden = np.isfinite(
                KDTree(soles).query(np.column_stack([approach.line, np.nan_to_num(ground)]), distance_upper_bound=0.25)[
                    0
                ]
            )
            features = [_measured_across(one, approach, terrain) for one in find_features(ground, trodden)]
            obstacles += _meetings(features, approach, motion, command, half_length, number)
    return obstacles


def _approaches(motion: Motion, attempt: Span) -> Iterator[_Approach]:
    rows = slice(*np.searchsorted(motion.time, [attempt.start, attempt.end + _AFTER_ATTEMPT_S]))
    time, state = motion.time[rows], motion.state[rows]
    if len(time) < 2:
        return
    xy, heading, down = state.position[:, :2], frames.heading(state.world_from_base), fallen(state, -np.inf)
    facing = np.column_stack([np.cos(heading), np.sin(heading)])
    progress = np.cumsum((np.diff(xy, axis=0, prepend=xy[:1]) * facing).sum(1))
    first, farthest = 0, 0
    for row in range(1, len(time)):
        if down[row - 1]:
            first = farthest = row
            continue
        farthest = row if progress[row] > progress[farthest] else farthest
        if farthest == first and progress[row] < progress[first]:
            first = farthest = row
        retreated = progress[row] < progress[farthest] - _RETREAT_M
        if (down[row] or retreated or row == len(time) - 1) and progress[farthest] > progress[first] + _SPACING_M:
            best = np.maximum.accumulate(progress[first : farthest + 1])
            marks = first + np.searchsorted(best, np.linspace(best[0], best[-1], int(np.ptp(best) / _SPACING_M) + 2))
            # A robot that topples backwards retreats first.
            soon = np.flatnonzero(down[row : np.searchsorted(time, time[row] + 1)])
            end = time[row + soon[0]] if len(soon) else min(time[row], max(attempt.end, time[farthest]))
            yield _Approach(*_line(time[marks], xy[marks]), float(end), bool(len(soon)), bool(retreated))
        if retreated:
            first = farthest = row


def _line(time: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    # The last strides of a failure swerve, so the way on follows the metre before them.
    way = xy[max(1, len(xy) - 3)] - xy[max(0, len(xy) - 13)]
    xy = np.vstack([xy, xy[-1] + _LOOK_ON_M * way / max(np.linalg.norm(way), 1e-9)])
    distance = np.cumsum(np.linalg.norm(np.diff(xy, axis=0, prepend=xy[:1]), axis=1) + 1e-9)
    samples = np.arange(0, distance[-1], SAMPLE_M)
    return np.interp(samples, distance[:-1], time), frames.interpolate(samples, distance, xy), float(distance[-2])


def _measured_across(feature: Feature, approach: _Approach, terrain: Terrain) -> Feature:
    """A gap's width is its shortest crossing, whatever line the robot took."""
    if feature.kind != "gap":
        return feature
    near, far = (approach.line[approach.index(place)] @ [1, 1j] for place in (feature.first_m, feature.last_m))
    turns = np.angle(far - near) + np.radians(np.arange(-40, 41, 5))
    chords = (near + far) / 2 + np.exp(1j * turns)[:, None] * np.arange(-feature.size_m, feature.size_m, 0.001)
    ground = terrain.solid(
        np.stack([chords.real, chords.imag], -1), np.full(len(turns), approach.when(feature.first_m))
    )
    return replace(
        feature, size_m=min(feature.size_m, 0.001 * float((~(ground > feature.lowest_m - 0.05)).sum(1).min()))
    )


def _meetings(
    features: list[Feature],
    approach: _Approach,
    motion: Motion,
    command: Channel | None,
    half_length: float,
    attempt: int,
) -> Iterator[Obstacle]:
    reached = approach.reached_m
    met = [one for one in features if one.first_m < reached + 2 * half_length]
    # A failure belongs to the nearest obstacle.
    blamed = min(met, key=lambda one: max(one.first_m - reached - half_length, reached - one.last_m), default=None)
    for feature in met:
        goal_m, arrival = feature.last_m + 1.5 * half_length, approach.when(feature.first_m - half_length)
        outcome: Outcome = "cleared"
        end = approach.when(goal_m)
        rows = slice(*np.searchsorted(motion.time, [arrival, end if reached > goal_m else approach.end]))
        sunk = fallen(motion.state[rows], feature.lowest_m) if feature.kind == "gap" else np.zeros(0, bool)
        if sunk.any():
            outcome, end = "fell", motion.time[rows][sunk.argmax()]
        elif feature is blamed and approach.fell and reached < goal_m + 2 * half_length:
            outcome, end = "fell", approach.end
        elif reached < goal_m:
            if feature is not blamed or not _stalled(approach, feature, command, half_length):
                continue
            outcome, end = "stuck", min(approach.end, approach.when(reached - _STALL_M) + 2 * _STALL_S)
        start = max(approach.when(feature.first_m - _RUN_UP_M), arrival - _RUN_UP_S)
        goal = approach.line[approach.index(goal_m)]
        yield Obstacle(arrival, start, float(end), feature.kind, float(feature.size_m), outcome, attempt, goal)


def _stalled(approach: _Approach, feature: Feature, command: Channel | None, half_length: float) -> bool:
    """Told to go on, it did not. With no commands in the log: it got its feet to the obstacle and no further."""
    since = approach.when(approach.reached_m - _STALL_M)
    if command is None:
        touched = feature.first_m - 1.2 * half_length < approach.reached_m < feature.first_m + half_length
        return touched and (approach.retreated or approach.end - since > _STALL_S)
    ordered = command.latest("command", np.arange(since, approach.end, 0.02))[:, 0] > _ORDERED_MS
    return 0.02 * ordered.sum() > _STALL_S or (approach.retreated and bool(ordered.mean() > 0.9))
