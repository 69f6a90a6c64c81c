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
    return align(read_session(results.session_path))


def stored_policy(
    results: Results, other: str | Path | None = None, allow_torchscript: bool = False
) -> tuple[Policy, Robot]:
    if not (other or results.policy):
        raise InputError(f"{results.folder} was analysed without a policy: name one.")
    policy = load_policy(other or str(results.policy), allow_torchscript)
    return policy, policy.robot_as_trained(robot_of(results.robot))


def what_if(
    results: Results,
    time: float,
    values: dict[str, ArrayLike],
    policy: str | Path | None = None,
    ranges: Ranges | None = None,
    allow_torchscript: bool = False,
    simulators: Backend | None = None,
) -> WhatIf:
    """Try the obstacle that is nearest to `time` again; without one, the next few seconds.

    The twins run in the simulator that made the results, unless `simulators` names another.
    """
    measured, summary = results.table("measured"), results.summary
    if measured is None or not (results.folder / "terrain.npz").exists():
        raise InputError(f"{results.folder} holds no measured motion and terrain for a twin to run on.")
    (loaded, robot), session, motion = (
        stored_policy(results, policy, allow_torchscript),
        stored_session(results),
        tables.stored_motion(measured),
    )
    attempts = find_attempts(session)
    obstacle = min(summary.obstacles, key=lambda obstacle: abs(obstacle.time - time), default=None)
    attempt = attempts[obstacle.attempt if obstacle else int(tables.attempt_at(np.array(time), attempts))]
    if not obstacle:
        start = float(np.clip(time, attempt.start, max(attempt.start, attempt.end - _OPEN_GROUND_S)))
        end = min(start + _OPEN_GROUND_S, attempt.end)
        obstacle = ObstacleResult(
            time=start, kind="none", size_m=0, outcome="cleared", start=start, end=end, attempt=attempt.index
        )
    run = replay_logged(loaded, robot, session, _around(attempt, obstacle))
    terrain = Terrain.load(results.folder / "terrain.npz")
    twins = Twins(
        robot, loaded, motion, terrain, {attempt.index: run}, simulators or backend(summary.sim), summary.seed
    )
    robots = Robots(results.nominal, results.trained_ranges or {}, results.fitted, results.estimates)
    tried = try_again(twins, robots, obstacle, values, ranges)
    return tried if summary.obstacles else replace(tried, obstacle=None)


def _around(attempt: Attempt, obstacle: ObstacleResult) -> Attempt:
    start = max(attempt.start, obstacle.start - _WARM_UP_S)
    known = attempt.memory_known and start == attempt.start
    return replace(attempt, start=start, end=min(attempt.end, obstacle.end + _OPEN_GROUND_S), memory_known=known)
