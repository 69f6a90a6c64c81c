"""A policy's first steps in the twin: it stands and walks on a flat floor."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from policies.runtime import Policy
from twin.parameters import batch
from twin.replay.closed_loop import Launch, Outcome, run_twins
from twin.replay.operator import Operator
from twin.robot import Robot
from twin.scene import Scene
from twin.simulators.choice import backend
from twin.state import State, standing

_SETTLED_S = 2.0


@dataclass(frozen=True)
class Walk:
    """Means, and series from the second second on."""

    command: np.ndarray
    fell: bool
    achieved: np.ndarray
    """Forward speed, sideways speed and yaw rate."""
    height_m: float
    velocity: np.ndarray
    estimated_velocity: np.ndarray | None


class _SteadyStick(Operator):
    def __init__(self, commands: np.ndarray) -> None:
        self.commands, self.clock = commands, np.zeros(len(commands))

    def command(self, state: State, period_s: float) -> np.ndarray:
        return self.commands


def walk(policy: Policy, robot: Robot, commands: np.ndarray, seconds: float = 5.0) -> list[Walk]:
    """One robot as trained for each of [count, 3] commands."""
    robot, count = policy.robot_as_trained(robot), len(commands)
    controller = policy.controller(robot, count)
    launch = Launch(0.0, standing(robot, controller.default_pose[None])[0], controller.default_pose, seconds, 0.0)
    with closing(backend()(robot, Scene.floor(), count, policy.physics_dt)) as simulator:
        parameters, rng = batch(policy.nominal(robot), count), np.random.default_rng(0)
        run = run_twins(simulator, controller, parameters, launch, _SteadyStick(commands), _all_known, rng)
    late = run.time >= min(_SETTLED_S, run.time[-1])
    reading, estimated = run.reading[:, late], run.estimates.get("velocity")
    achieved = np.concatenate([reading.velocity[..., :2], reading.angular_velocity[..., 2:]], -1).mean(1)
    return [
        Walk(
            commands[n],
            run.outcome[n] == Outcome.FELL,
            achieved[n],
            float(reading.position[n, :, 2].mean()),
            reading.velocity[n],
            None if estimated is None else estimated[n, late],
        )
        for n in range(count)
    ]


def _all_known(points: np.ndarray) -> np.ndarray:
    return np.ones(points.shape[:-1], bool)
