"""A batch of evaluation trials, run to its end under any policy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policies.runtime import Policy
from policies.training.camera import photograph
from policies.training.lanes import FULL_SIZE, Lane, obstacle_lane
from policies.training.randomization import draw_robots
from policies.training.world import World
from twin import scan
from twin.controller import Decision, sense
from twin.ranges import Ranges
from twin.robot import Robot, load_robot

LEVELS = 10
ENDINGS = ("finished", "fell", "torso", "stuck")
ESTIMATES = ("velocity", "foot_clearance", "height_map")
_STUCK_S, _SPEED_MS = 5.0, (1.0, 1.5)
_ERRORS_EVERY_STEPS = 7
"""Prime, so that errors are sampled at every age of the depth frame."""
_COURSE_STREAM = 2**32
"""Keeps the courses' random numbers apart from those of any training run."""


class Trial(NamedTuple):
    terrain: str
    course: int


@dataclass(frozen=True)
class Conditions:
    ranges: Ranges
    seed: int = 0
    frozen_depth: bool = False
    """The policy keeps getting its first frame."""


class Outcomes(NamedTuple):
    """One row per trial."""

    cleared: np.ndarray
    ending: np.ndarray
    squared_error: np.ndarray
    """[trials, estimates], summed over `samples`."""
    samples: np.ndarray


def robot_for(policy: Policy) -> Robot:
    return policy.robot_as_trained(load_robot(policy.manifest.robot))


def course(trial: Trial, seed: int) -> Lane:
    rng = np.random.default_rng([_COURSE_STREAM, seed, list(FULL_SIZE).index(trial.terrain), trial.course])
    return obstacle_lane([(trial.terrain, (n + 1) / LEVELS) for n in range(LEVELS)], rng, 2.5, (2.0, 2.6))


class Heat:
    def __init__(self, policy: Policy, trials: list[Trial], conditions: Conditions, number: int = 0) -> None:
        self.policy, self.conditions, self.robot, count = policy, conditions, robot_for(policy), len(trials)
        self.rng = np.random.default_rng([conditions.seed, number])
        self.controller = controller = policy.controller(self.robot, count)
        self.lanes = [course(trial, conditions.seed) for trial in trials]
        gains, timing = (controller.kp, controller.kd), (policy.physics_dt, controller.period_s)
        boxes = max(len(lane.scene) for lane in self.lanes)
        self.world = World(self.robot, count, gains, controller.default_pose, timing, boxes, self.rng)
        robots = draw_robots(conditions.ranges, policy.nominal(self.robot), count, self.rng)
        self.world.reset(np.arange(count), self.lanes, robots)
        self.speed, self.running, self.steps = self.rng.uniform(*_SPEED_MS, count), np.ones(count, bool), 0
        self.depth: np.ndarray | None = None
        self.outcomes = Outcomes(*np.zeros((2, count), int), *np.zeros((2, count, len(ESTIMATES))))

    def finish(self) -> Outcomes:
        while self.running.any():
            self.step()
        return self.outcomes

    def step(self) -> None:
        world, controller = self.world, self.controller
        frozen = self.conditions.frozen_depth and self.steps
        if controller.view and not controller.steps_until_depth() and not frozen:
            self.depth = photograph(world.shots(), controller.view, self.rng)
        command = np.stack([self.speed, np.zeros_like(self.speed), world.steering()], 1)
        decision = controller.act(sense(world.state, world.parameters, self.rng), command, self.depth)
        self.steps += 1
        if self.steps % _ERRORS_EVERY_STEPS == 0:
            self._compare(decision)
        ids = np.flatnonzero(self.running)
        world.step(decision.target, ids)
        world.watch_progress(world.world_velocity[:, 0])
        endings = np.stack([world.cleared() == LEVELS, world.lost(), world.touched, world.stalled_s > _STUCK_S])[:, ids]
        self.outcomes.cleared[ids] = np.maximum(self.outcomes.cleared, world.cleared())[ids]
        self.outcomes.ending[ids], self.running[ids] = endings.argmax(0), ~endings.any(0)

    def _compare(self, decision: Decision) -> None:
        world, feet = self.world, self.world.state.feet(self.robot)
        clearance = scan.foot_clearance(feet, world.simulator.ground(feet), self.robot.foot_radius)
        truths = world.state.velocity, clearance, world.heights(self.policy.grid)
        for column, (name, truth) in enumerate(zip(ESTIMATES, truths, strict=True)):
            if name in decision.estimates:
                limits = getattr(getattr(self.policy.manifest.estimates, name), "clip_m", None) or (-np.inf, np.inf)
                error = decision.estimates[name] - truth.clip(*limits)
                self.outcomes.squared_error[:, column] += (error**2).mean(1) * self.running
                self.outcomes.samples[:, column] += self.running
