"""Closed-loop twins of a recorded run: along its whole path, and as ensembles at each obstacle."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from analysis.comparison import Beliefs
from analysis.results import ObstacleResult
from policies.logged import LoggedRun
from policies.runtime import Policy
from recorder.session import Depth
from twin import scan
from twin.motion.trajectory import Motion
from twin.parameters import Parameters, batch
from twin.replay.closed_loop import Launch, Outcome, Rollout, run_twins
from twin.replay.operator import Operator, Route
from twin.robot import Robot
from twin.scene import Scene
from twin.simulators.interface import Backend
from twin.state import Reading
from twin.terrain.maps import Terrain

_STRETCH_S, _SHORTEST_S, _SIGHT_S = 30.0, 0.5, 3.0
_FOLLOWERS = 3
"""One twin's fate is partly luck, so a few run and the middle one by progress is kept."""
_PATIENCE, _SPARE_S = 1.5, 2.0
_LOADED_N = 1.0


@dataclass(frozen=True)
class Trace:
    """One twin over one stretch."""

    attempt: int
    time: np.ndarray
    reading: Reading
    clearance: np.ndarray
    beliefs: Beliefs
    outcome: Outcome


@dataclass(frozen=True)
class Twins:
    robot: Robot
    policy: Policy
    motion: Motion
    terrain: Terrain
    runs: dict[int, LoggedRun]
    """By attempt."""
    backend: Backend
    seed: int
    physics_dt: float = 0.0025
    """Finer than trainers' steps, whose soft contacts let a leg slide over an edge that would catch a real one."""

    def as_trained(self) -> "Twins":
        return replace(self, physics_dt=self.policy.physics_dt)

    def follow(self, parameters: Parameters, obstacles: list[ObstacleResult], steer: bool = True) -> Iterator[Trace]:
        """Each attempt from its start. Twins begin again from the measured state before an obstacle that the robot
        failed at, and at the next obstacle after a failure of their own."""
        for attempt, run in self.runs.items():
            start, last = run.state_time[0], run.state_time[-1]
            while last - start > _SHORTEST_S:
                end = min(last, start + _STRETCH_S)
                ahead = [o for o in obstacles if start + _SHORTEST_S < o.start < end]
                end = min([end, *(o.start for o in ahead if o.end > end or o.outcome != "cleared")])
                rollout, scene = self._run(attempt, start, end, batch(parameters, _FOLLOWERS), steer=steer)
                member = int(np.argsort(rollout.route_time, kind="stable")[_FOLLOWERS // 2])
                yield self.trace(attempt, rollout, scene, member)
                reached = max(rollout.route_time[member], start + _SHORTEST_S) if rollout.outcome[member] else end
                start = min([end, *(o.start for o in obstacles if o.start > reached)])

    def attempt(
        self, obstacle: ObstacleResult, parameters: Parameters, depth: Depth | None = None
    ) -> tuple[Rollout, Scene]:
        """A batch of twins tries one obstacle. With `depth` they see the recorded frames in place of rendered ones."""
        return self._run(obstacle.attempt, obstacle.start, obstacle.end, parameters, obstacle, depth)

    def _run(
        self,
        attempt: int,
        start: float,
        end: float,
        parameters: Parameters,
        obstacle: ObstacleResult | None = None,
        depth: Depth | None = None,
        steer: bool = True,
    ) -> tuple[Rollout, Scene]:
        run, count = self.runs[attempt], len(parameters["friction"])
        first = min(int(np.searchsorted(run.state_time, start - 1e-6)), len(run.time) - 1)
        start, steps = run.state_time[first], slice(first, np.searchsorted(run.state_time, end + _SIGHT_S))
        scene = self.terrain.scene(start, end + _SIGHT_S)
        route = Route.measured(self.motion, run.state_time[steps], run.command[steps])
        state, seconds, walked_until, goal = self.motion.at(np.array(start)), end - start, end, None
        if obstacle and obstacle.goal:
            goal = np.array(obstacle.goal)
            if obstacle.outcome != "cleared":
                route, walked_until = route.straight_on(goal), start
                seconds = route.time[-1] - start
            seconds = _PATIENCE * seconds + _SPARE_S
        lowest = self._lowest_ground(scene, start, walked_until, goal)
        target = run.target[first - 1] if first else state.joint_position
        launch = Launch(start, state, target, seconds, lowest, goal)
        controller = self.policy.controller(self.robot, count, run.memory_at(run.time[first]))
        operator, rng = Operator(route, start, count, steer), np.random.default_rng([self.seed, attempt, first])

        def known(xy: np.ndarray) -> np.ndarray:
            return self.terrain.known(xy, operator.clock)

        period = controller.period_s
        with closing(
            self.backend(self.robot, scene, count, period / math.ceil(period / self.physics_dt - 1e-6))
        ) as simulator:
            frames = None if depth is None else _recorded(depth, run)
            return run_twins(simulator, controller, parameters, launch, operator, known, rng, frames), scene

    def _lowest_ground(self, scene: Scene, start: float, end: float, goal: np.ndarray | None) -> float:
        feet = self.motion.at(np.arange(start, end + 0.1, 0.1)).feet(self.robot)[..., 2]
        beyond = np.nan if goal is None else scene.ground_below(np.append(goal, feet.max() + 2))
        return float(np.fmin(feet.min(), beyond))

    def trace(self, attempt: int, rollout: Rollout, scene: Scene, member: int) -> Trace:
        # Indexing by an array copies, so a trace does not keep the whole batch alive.
        rows = member, np.arange(rollout.steps[member])
        time, reading = rollout.time[rows[1]], rollout.reading[rows]
        feet, cells = (
            reading.feet(self.robot),
            scan.scan_points(reading.position, reading.world_from_base, self.policy.grid),
        )
        clearance = scan.foot_clearance(feet, scene.ground_below(feet), self.robot.foot_radius)
        overhead = np.broadcast_to(reading.position[:, None, 2:] + 2, (*cells.shape[:2], 1))
        ground = scene.ground_below(np.concatenate([cells, overhead], -1))
        # The scene fills in unseen ground for the twin to stand on, but that is no reference.
        for values, xy in ((ground, cells), (clearance, feet[..., :2])):
            values[~self.terrain.known(xy, time)] = np.nan
        beliefs = Beliefs.of(
            self.policy,
            time,
            {name: values[rows] for name, values in rollout.estimates.items()},
            rollout.observation[rows],
            np.linalg.norm(reading.foot_force, axis=-1) > _LOADED_N,
            velocity=reading.velocity,
            clearance=clearance,
            height_map=(ground - reading.position[:, 2:]).astype(np.float32),
        )
        return Trace(attempt, time, reading, clearance, beliefs, Outcome(rollout.outcome[member]))


def _recorded(depth: Depth, run: LoggedRun) -> Callable[[float], np.ndarray]:
    """The frame that the real policy held at each moment."""

    @lru_cache(maxsize=64)
    def frame(index: int) -> np.ndarray:
        return next(depth.metres([index]))

    def held_at(time: float) -> np.ndarray:
        step = max(int(np.searchsorted(run.state_time, time, "right")) - 1, 0)
        return frame(max(int(run.depth_index[step]), 0))

    return held_at
