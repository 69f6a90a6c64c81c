"""What every back end must get right, judged by closed forms and never by another simulator."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from twin.robot import Robot
from twin.scene import Scene
from twin.simulators import trials
from twin.simulators.interface import Backend, Simulator


@dataclass(frozen=True)
class Check:
    name: str
    error: float
    tolerance: float
    unit: str

    @property
    def passed(self) -> bool:
        return bool(self.error <= self.tolerance)

    @property
    def margin(self) -> str:
        return f"off by {self.error:.2g} {self.unit} (at most {self.tolerance:g})"


_Trial = tuple[str, Callable[[Simulator], float], float, str]
_FREE: tuple[_Trial, ...] = (
    ("free fall", trials.free_fall, 0.01, "m"),
    ("velocity frames", trials.spin, 0.03, "m/s"),
    ("standing weight", trials.standing_weight, 3, "%"),
    ("centre of mass and foot order", trials.centre_of_pressure, 0.004, "m"),
    ("torso contact", trials.lying_on_its_back, 10, "%"),
    ("friction on a slope", trials.slipping, 0.03, "in μ"),
    ("depth of a wall", trials.wall, 0.005, "m"),
    ("depth of the sky", trials.sky, 0, "pixels"),
)
_FIXED: tuple[_Trial, ...] = (
    ("joint order", trials.joint_order, 0.03, "N·m"),
    ("quaternion order", trials.quaternion_order, 0.03, "N·m"),
    ("step response", trials.step_response, 3, "%"),
    ("delay", trials.delay, 0.0005, "s"),
    ("torque limit and no-load speed", trials.saturation, 3, "%"),
    ("joint friction and torque bias", trials.joint_friction, 0.02, "N·m"),
)


def check_backend(backend: Backend, robot: Robot) -> list[Check]:
    """Each simulator serves many trials, which also shows that it takes new parameters and states after stepping."""
    checks = []
    for suite, scene, dt, fixed_base in ((_FREE, trials.YARD, 0.005, False), (_FIXED, Scene.empty(), 0.002, True)):
        with closing(backend(robot, scene, trials.COUNT, dt, fixed_base)) as simulator:
            checks += [Check(name, float(trial(simulator)), tolerance, unit) for name, trial, tolerance, unit in suite]
    return checks
