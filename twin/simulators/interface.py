"""What a physics back end must do. Delay, sensors, policies and fitting all live above this."""

from typing import Protocol

import numpy as np

from recorder.errors import InputError
from twin.controller import View
from twin.parameters import Parameters
from twin.robot import Robot
from twin.scene import Scene
from twin.state import Reading, State


class Diverged(InputError):
    def __init__(self, *_: object) -> None:
        super().__init__("The simulation diverged. Check the policy's gains, and the robot's masses and motors.")


class Simulator(Protocol):
    """A batch of robots that share a scene and never meet. Stepping raises `Diverged` if the physics blows up."""

    robot: Robot
    scene: Scene
    count: int
    dt: float

    def configure(self, parameters: Parameters, kp: np.ndarray, kd: np.ndarray) -> None:
        """Give each robot its body, drives and camera. `kp` and `kd` are the commanded gains, [12] or [count, 12]."""

    def reset(self, state: State) -> None: ...

    def advance(self, targets: np.ndarray, wanted: np.ndarray | None = None) -> Reading:
        """One physics step for each of [count, steps, 12] targets. Gives the last reading, [count].

        Robots outside the mask `wanted` may be left as they are.
        """

    def record(self, targets: np.ndarray) -> Reading:
        """As `advance`, but gives the reading after every step, [count, steps]."""

    def depth(self, view: View) -> np.ndarray:
        """[count, height, width] now: metres along the optical axis, infinite where a ray meets nothing."""

    def close(self) -> None: ...


class Backend(Protocol):
    def __call__(self, robot: Robot, scene: Scene, count: int, dt: float, fixed_base: bool = False) -> Simulator:
        """With `fixed_base`, each base stays in the pose that `reset` gives it."""
