"""The obstacles that the robot met, and how each meeting ended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from recorder.session import Channel
from twin.attempts import Attempt
from twin.motion.trajectory import Motion
from twin.robot import Robot
from twin.state import fallen
from twin.terrain.approaches import LOOK_ON_M, Approach, approaches
from twin.terrain.footholds import Footholds, find_footholds
from twin.terrain.maps import Terrain
from twin.terrain.profile import Feature, find_features

Outcome = Literal["cleared", "fell", "stuck"]
_RUN_UP_M, _RUN_UP_S = 1.2, 2.5
_GOAL_HALF_LENGTHS, _TRODDEN_M = 1.5, 0.25
_STALL_S, _STALL_M, _ORDERED_MS = 1.5, 0.25, 0.1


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
    stood, obstacles = find_footholds(motion, robot), []
    half_length = float(np.abs(robot.kinematics.foot[:, 0]).max()) + 0.1
    for attempt in attempts:
        for approach in approaches(motion, attempt):
            reach = approach.reached_m + half_length
            met = [one for one in _features(approach, terrain, stood) if one.first_m < reach + half_length]
            # A failure belongs to the nearest obstacle.
            nearest = min(met, key=lambda one: max(one.first_m - reach, approach.reached_m - one.last_m), default=None)
            for one in met:
                if meeting := _meeting(one, approach, one is nearest, motion, command, half_length):
                    (outcome, end, goal), arrival = (
                        meeting,
                        approach.when(min(one.first_m - half_length, approach.reached_m - _STALL_M / 2)),
                    )
                    start = max(approach.when(one.first_m - _RUN_UP_M), arrival - _RUN_UP_S)
                    obstacles.append(
                        Obstacle(arrival, start, end, one.kind, float(one.size_m), outcome, attempt.index, goal)
                    )
    return obstacles


def _features(approach: Approach, terrain: Terrain, stood: Footholds) -> list[Feature]:
    ground = terrain.solid(approach.line[:, None], approach.time)[:, 0]
    soles = KDTree(stood.between(approach.time[0], approach.end).sole)
    trodden = soles.query(np.column_stack([approach.line, np.nan_to_num(ground)]))[0] < _TRODDEN_M
    return [_measured_across(one, approach, terrain) for one in find_features(ground, trodden)]


def _measured_across(feature: Feature, approach: Approach, terrain: Terrain) -> Feature:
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


def _meeting(
    feature: Feature, approach: Approach, blamed: bool, motion: Motion, command: Channel | None, half_length: float
) -> tuple[Outcome, float, np.ndarray] | None:
    """The outcome, its time and the goal; None if the robot was stopped, or the log ends, before there is one."""
    # Progress counts across the obstacle only, since a robot that is stuck sidles along it.
    edge = approach.line[approach.index(feature.last_m)]
    way = edge - approach.line[approach.index(feature.last_m - _RUN_UP_M)]
    way /= max(np.linalg.norm(way), 1e-9)
    rows = slice(
        approach.index(feature.first_m - _RUN_UP_M),
        approach.index(min(approach.reached_m, feature.last_m + LOOK_ON_M)) + 1,
    )
    time, past = approach.time[rows], np.maximum.accumulate((approach.line[rows] - edge) @ way)
    beyond = min(float(past[-1]), _GOAL_HALF_LENGTHS * half_length)
    goal, over = edge + _GOAL_HALF_LENGTHS * half_length * way, past[-1] > 0.8 * half_length
    end = float(time[np.searchsorted(past, beyond)]) if over else approach.end
    if feature.kind == "gap":
        during = slice(*np.searchsorted(motion.time, [time[0], end]))
        sunk = fallen(motion.state[during], feature.lowest_m) & (motion.time[during] >= approach.when(feature.first_m))
        if sunk.any():
            return "fell", float(motion.time[during][sunk.argmax()]), goal
    if blamed and approach.fell and approach.reached_m < feature.last_m + 4 * half_length:
        return "fell", approach.end, goal
    if over:
        return "cleared", end, goal
    since = float(time[np.searchsorted(past, beyond - _STALL_M)])
    if command is None:
        touched = approach.reached_m > feature.first_m - 1.2 * half_length
        stuck = touched and (approach.retreated or approach.end - since > _STALL_S)
    else:
        ordered = command.latest("command", np.linspace(since, approach.end))[:, 0] > _ORDERED_MS
        stuck = ordered.mean() * (approach.end - since) > _STALL_S or (approach.retreated and ordered.mean() > 0.9)
    return ("stuck", min(approach.end, since + 2 * _STALL_S), goal) if blamed and stuck else None
