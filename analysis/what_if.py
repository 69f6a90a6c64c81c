"""Twins run again from stored results, with something changed."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis import tables
from analysis.ensembles import Robots
from analysis.results import ObstacleResult, Results
from analysis.twins import Trace, Twins
from policies.logged import replay_logged
from policies.runtime import Policy, load_policy
from recorder.errors import InputError
from recorder.reader import read_session
from recorder.session import Session
from twin.attempts import Attempt, find_attempts
from twin.clock import align
from twin.parameters import batch, with_values
from twin.ranges import Ranges, sample
from twin.replay.closed_loop import Outcome
from twin.robot import Robot, robot_of
from twin.simulators.choice import backend
from twin.simulators.interface import Backend
from twin.terrain.maps import Terrain

_MEMBERS = 16
_SAME_S = 0.1
_WARM_UP_S, _OPEN_GROUND_S = 20.0, 5.0
"""A policy's memory reaches back far less than the warm-up."""


@dataclass(frozen=True)
class WhatIf:
    obstacle: ObstacleResult | None
    success: float | None
    """The share of twins that cleared the obstacle or, on open ground, stayed up."""
    outcomes: dict[str, int]
    table: pd.DataFrame
    """A typical twin, in the columns of `twin_as_fitted.parquet`."""


def try_again(
    twins: Twins, robots: Robots, obstacle: ObstacleResult, values: dict[str, ArrayLike], ranges: Ranges | None = None
) -> WhatIf:
    """The fitted ensemble, with the parameters in `ranges` drawn from them and those in `values` set."""
    rng, changed = np.random.default_rng(twins.seed), with_values(robots.fitted, values)
    drawn, fixed = sample(ranges or {}, changed, _MEMBERS, rng), batch(changed, _MEMBERS)
    parameters = robots.as_fitted(_MEMBERS, rng) | {name: drawn[name] for name in ranges or {}}
    rollout, scene = twins.attempt(obstacle, parameters | {name: fixed[name] for name in values})
    counts = np.bincount(rollout.outcome)
    typical: Trace = twins.trace(obstacle.attempt, rollout, scene, int(np.argmax(rollout.outcome == counts.argmax())))
    outcomes = {Outcome(code).name.lower(): int(count) for code, count in enumerate(counts) if count}
    return WhatIf(obstacle, rollout.success(), outcomes, tables.twin_table([typical]))


def stored_session(results: Results) -> Session:
    if not results.session_path.is_file():
        raise InputError(f"{results.session_path}, the session behind these results, is gone.")
    session = align(read_session(results.session_path))
    starts, before = ([one.start for one in spans] for spans in (find_attempts(session), results.summary.attempts))
    if len(starts) != len(before) or not np.allclose(starts, before, 0, _SAME_S):
        raise InputError(f"{results.session_path} has changed since these results were made: analyse it again.")
    return session


def stored_policy(
    results: Results, other: str | Path | None = None, allow_torchscript: bool = False
) -> tuple[Policy, Robot]:
    if not (other or results.policy):
        raise InputError(f"{results.folder} was analysed without a policy: name one.")
    policy = load_policy(other or str(results.policy), allow_torchscript)
    return policy, policy.robot_as_trained(robot_of(results.robot))


class Retrial:
    """Stored results, loaded once for any number of what-ifs.

    The twins run in the simulator that made the results, unless `simulators` names another.
    """

    def __init__(
        self,
        results: Results,
        policy: str | Path | None = None,
        allow_torchscript: bool = False,
        simulators: Backend | None = None,
    ) -> None:
        measured, self.summary = results.table("measured"), results.summary
        if measured is None or not (results.folder / "terrain.npz").exists():
            raise InputError(f"{results.folder} holds no measured motion and terrain for a twin to run on.")
        loaded, robot = stored_policy(results, policy, allow_torchscript)
        self.session = stored_session(results)
        self.attempts = find_attempts(self.session)
        motion, terrain = tables.stored_motion(measured), Terrain.load(results.folder / "terrain.npz")
        simulators = simulators or backend(self.summary.sim)
        self.twins = Twins(robot, loaded, motion, terrain, {}, simulators, self.summary.seed)
        self.robots = Robots(results.nominal, results.trained_ranges or {}, results.fitted, results.estimates)

    def at(self, time: float, values: dict[str, ArrayLike], ranges: Ranges | None = None) -> WhatIf:
        """Try the obstacle that is nearest to `time` again; without one, the next few seconds."""
        met = min(self.summary.obstacles, key=lambda obstacle: abs(obstacle.time - time), default=None)
        obstacle = met or self._open_ground(time)
        around = _around(self.attempts[obstacle.attempt], obstacle)
        runs = {obstacle.attempt: replay_logged(self.twins.policy, self.twins.robot, self.session, around)}
        return replace(try_again(replace(self.twins, runs=runs), self.robots, obstacle, values, ranges), obstacle=met)

    def _open_ground(self, time: float) -> ObstacleResult:
        attempt = self.attempts[int(tables.attempt_at(np.array(time), self.attempts))]
        start = float(np.clip(time, attempt.start, max(attempt.start, attempt.end - _OPEN_GROUND_S)))
        end = min(start + _OPEN_GROUND_S, attempt.end)
        return ObstacleResult(
            time=start, kind="none", size_m=0, outcome="cleared", start=start, end=end, attempt=attempt.index
        )


def what_if(
    results: Results,
    time: float,
    values: dict[str, ArrayLike],
    policy: str | Path | None = None,
    ranges: Ranges | None = None,
    allow_torchscript: bool = False,
) -> WhatIf:
    return Retrial(results, policy, allow_torchscript).at(time, values, ranges)


def _around(attempt: Attempt, obstacle: ObstacleResult) -> Attempt:
    start = max(attempt.start, obstacle.start - _WARM_UP_S)
    known = attempt.memory_known and start == attempt.start
    return replace(attempt, start=start, end=min(attempt.end, obstacle.end + _OPEN_GROUND_S), memory_known=known)
