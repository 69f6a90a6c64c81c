"""The obstacles that the robot met, and how each meeting ended."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from recorder.session import Channel
from twin.attempts import Attempt
from twin.motion.trajectory import Motion
from twin.robot import Robot
from twin.state import fallen
from twin.terrain.approaches import Approach, approaches
from twin.terrain.footholds import Footholds, find_footholds
from twin.terrain.maps import Terrain
from twin.terrain.profile import SAMPLE_M, Feature, find_features

Outcome = Literal["cleared", "fell", "stuck"]
_RUN_UP_M, _RUN_UP_S = 1.2, 2.5
_HIND_FEET, _GOAL, _STUMBLE = 0.6, 1.5, 4
"""Past an obstacle, in half lengths of the robot: it may be over; a twin must get; a fall is still the obstacle's."""
_TRODDEN_M, _BELLY_M, _RING_M, _ON_GROUND_M = 0.25, 0.12, 0.12, 0.04
_STALL_S, _STALL_M, _ORDERED_MS, _TICK_S = 1.5, 0.25, 0.1, 0.02
_STALL_SHARE = 0.25
"""Of the distance that it was told to go. A robot that claws at an edge still gains a little."""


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


def find_obstacles(
    terrain: Terrain, motion: Motion, robot: Robot, attempts: Sequence[Attempt], command: Channel | None = None
) -> list[Obstacle]:
    """`command` is a channel with the signal `command`. It tells a robot that is stuck from one that was stopped."""
    stood, half_length = find_footholds(motion, robot), float(np.abs(robot.kinematics.foot[:, 0]).max()) + 0.1
    return [
        obstacle
        for attempt in attempts
        for approach in approaches(motion, attempt)
        for obstacle in _Judge(approach, terrain, stood, motion, command, half_length).obstacles()
    ]


def _features(approach: Approach, terrain: Terrain, stood: Footholds) -> list[Feature]:
    ground = terrain.solid(approach.line[:, None], approach.time)[:, 0]
    soles = KDTree(stood.between(approach.time[0], approach.end).sole)
    trodden = soles.query(np.column_stack([approach.line, np.nan_to_num(ground)]))[0] < _TRODDEN_M
    features = find_features(ground, trodden)
    return [replace(one, size_m=_width(one, approach, terrain)) if one.kind == "gap" else one for one in features]


def _width(gap: Feature, approach: Approach, terrain: Terrain) -> float:
    """The shortest crossing, whatever line the robot took."""
    near, far = (approach.where(place) @ [1, 1j] for place in (gap.first_m, gap.last_m))
    turns, step = np.angle(far - near) + np.radians(np.arange(-40, 41, 5)), 0.001
    chords = (near + far) / 2 + np.exp(1j * turns)[:, None] * np.arange(-gap.size_m, gap.size_m, step)
    ground = terrain.solid(np.stack([chords.real, chords.imag], -1), np.full(len(turns), approach.when(gap.first_m)))
    return step * np.count_nonzero(~(ground > gap.lowest_m - 0.05), axis=1).min()


@dataclass(frozen=True)
class _Judge:
    approach: Approach
    terrain: Terrain
    stood: Footholds
    motion: Motion
    command: Channel | None
    half_length: float
    """From the base to just beyond the front feet."""

    def obstacles(self) -> Iterator[Obstacle]:
        """A feature is left out if the robot was stopped, or the log ends, before there is an outcome."""
        approach, reached, half = self.approach, self.approach.reached_m, self.half_length
        met = [one for one in _features(approach, self.terrain, self.stood) if one.first_m < reached + 2 * half]
        # A failure belongs to the nearest obstacle.
        blamed = min(met, key=lambda one: max(one.first_m - reached - half, reached - one.last_m), default=None)
        for one in met:
            # Only progress across an obstacle counts, since a robot that is stuck sidles along it.
            way = self._across(one)
            time, past = approach.past(one.first_m - _RUN_UP_M, one.last_m, way)
            over = past[-1] > _STUMBLE * half or (past[-1] > _HIND_FEET * half and self._hind_feet_beyond(one, way))
            if verdict := self._verdict(one, one is blamed, over, time, past):
                arrival = approach.when(min(one.first_m - half, reached - _STALL_M / 2))
                start, goal = max(time[0], arrival - _RUN_UP_S), approach.where(one.last_m) + _GOAL * half * way
                outcome, end = verdict
                yield Obstacle(arrival, start, end, one.kind, float(one.size_m), outcome, approach.attempt, goal)

    def _across(self, one: Feature) -> np.ndarray:
        """Square to the feature's last edge, or else the way that the robot came."""
        edge, ring = self.approach.where(one.last_m), np.exp(2j * np.pi * np.arange(72) / 72).view(float).reshape(-1, 2)
        way = edge - self.approach.where(one.last_m - _RUN_UP_M)
        ground = self.terrain.solid((edge + _RING_M * ring)[None], np.array([self.approach.when(one.last_m)]))[0]
        uphill = ground @ ring
        if one.kind not in ("hurdle", "ramp") and abs(uphill @ way) > 0:
            way = uphill * np.sign(uphill @ way)
        return way / max(np.linalg.norm(way), 1e-9)

    def _hind_feet_beyond(self, one: Feature, way: np.ndarray) -> bool:
        """The base alone proves nothing: a robot can lie far over an edge with its hind legs dangling."""
        stood = self.stood.between(self.approach.when(one.first_m), self.approach.end)
        ground = self.terrain.solid(stood.sole[:, None, :2], stood.time)[:, 0]
        beyond = (stood.sole[:, :2] - self.approach.where(one.last_m)) @ way > 0
        return {2, 3} <= set(stood.leg[beyond & (np.abs(stood.sole[:, 2] - ground) < _ON_GROUND_M)])

    def _verdict(
        self, one: Feature, blamed: bool, over: bool, time: np.ndarray, past: np.ndarray
    ) -> tuple[Outcome, float] | None:
        approach, best = self.approach, min(past[-1], _GOAL * self.half_length)
        end = time[np.searchsorted(past, best)] if over else approach.end
        during = slice(*np.searchsorted(self.motion.time, [approach.when(one.first_m), end]))
        sunk = fallen(self.motion.state[during], one.lowest_m) if one.kind == "gap" else np.zeros(0, bool)
        if sunk.any():
            return "fell", self.motion.time[during][sunk.argmax()]
        if blamed and approach.fell and approach.reached_m < one.last_m + _STUMBLE * self.half_length:
            return "fell", approach.end
        if over:
            return "cleared", end
        since = time[np.searchsorted(past, best - _STALL_M)]
        hangs = one.kind == "gap" and self.motion.at(np.array([end])).position[0, 2] < one.lowest_m + _BELLY_M
        stuck = blamed and (hangs or self._stalled(one, since, time, past))
        return ("stuck", min(end, since + 2 * _STALL_S)) if stuck else None

    def _stalled(self, one: Feature, since: float, time: np.ndarray, past: np.ndarray) -> bool:
        """Told to go on, it bounced back or hardly did. With no commands in the log, a robot that got its feet to the
        obstacle is taken to have been told to keep the pace of its run-up."""
        approach, ticks = self.approach, np.arange(time[0], self.approach.end + _TICK_S, _TICK_S)
        touched = approach.reached_m > one.first_m - 1.2 * self.half_length
        if self.command is None:
            speed = np.full(len(ticks), touched * SAMPLE_M / np.median(np.diff(time)))
        else:
            speed = self.command.latest("command", ticks)[:, 0]
        ordered = speed > _ORDERED_MS
        if touched and approach.retreated and ordered[ticks > since - _TICK_S].mean() > 0.8:
            return True
        # From each moment until the end.
        ordered_s, ordered_m = _TICK_S * np.cumsum([ordered[::-1], (speed * ordered)[::-1]], 1)[:, ::-1]
        gained_m = past[-1] - np.interp(ticks, time, past)
        return bool(((ordered_s > _STALL_S) & (gained_m < _STALL_SHARE * ordered_m)).any())
