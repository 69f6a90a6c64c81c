"""What it takes to say a range in a trainer's terms, or to read one."""

from dataclasses import dataclass

import numpy as np

from analysis.results import Results
from twin.parameters import TABLE, Parameters
from twin.ranges import Ranges
from twin.robot import Robot, robot_of

NOISE_TERMS = {
    "gyro_noise_rads": ("ang_vel", "base_ang_vel"),
    "attitude_noise_rad": ("gravity", "projected_gravity"),
    "joint_position_noise_rad": ("dof_pos", "joint_pos"),
    "joint_velocity_noise_rads": ("dof_vel", "joint_vel"),
}
"""The observation's name in legged_gym, and in Isaac Lab and mjlab."""
UNIFORM_PER_STD = 3**0.5
"""Trainers add uniform noise: this is its half-width for a standard deviation of 1."""


@dataclass(frozen=True)
class Setup:
    robot: Robot
    nominal: Parameters
    physics_dt: float = 0.005
    ground_friction: float = 1.0
    """The trainer's own value for the ground, which it combines with the foot's."""
    fork: str = "lite3"
    """Whose names to use for what upstream legged_gym lacks."""

    @classmethod
    def of(cls, results: Results) -> "Setup":
        return cls(robot_of(results.robot), results.nominal)

    @property
    def torso(self) -> str:
        return self.robot.model.body(self.robot.base_id).name

    def steps(self, delay_s: np.ndarray) -> tuple[int, int]:
        """The whole physics steps that cover a range of delays."""
        low, high = np.round(hull(delay_s) / self.physics_dt, 6)
        return int(np.floor(low)), int(np.ceil(high))


def hull(*pairs: np.ndarray) -> np.ndarray:
    """The one [low, high] that holds them all."""
    return np.array([min(pair.min() for pair in pairs), max(pair.max() for pair in pairs)])


def each(ranges: Ranges, name: str, setup: Setup) -> np.ndarray:
    """[size, 2], whether the parameter has a range or is held."""
    return np.broadcast_to(ranges.get(name, setup.nominal[name][:, None]), (TABLE[name].size, 2))


def gains_with_strength(ranges: Ranges, setup: Setup) -> tuple[np.ndarray, np.ndarray]:
    """For a trainer with no factor on the torque: under the torque limit, that factor on both gains is the same."""
    strength = hull(each(ranges, "motor_strength", setup))
    return hull(each(ranges, "kp_factor", setup)) * strength, hull(each(ranges, "kd_factor", setup)) * strength


def literal(values: np.ndarray | float, brackets: str = "[]") -> str:
    """Python source for numbers."""
    if np.ndim(values) == 0:
        return repr(float(f"{np.round(values, 9) + 0.0:.5g}"))
    return brackets[0] + ", ".join(literal(value, brackets) for value in np.asarray(values)) + brackets[1]
