"""The state of a batch of robots."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from twin import frames
from twin.robot import Robot


@dataclass(frozen=True)
class State:
    """True values, not sensor readings. Velocities are the base origin's, in the base frame."""

    position: np.ndarray
    quat_xyzw: np.ndarray
    velocity: np.ndarray
    angular_velocity: np.ndarray
    joint_position: np.ndarray
    joint_velocity: np.ndarray

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    @classmethod
    def stack(cls, states: list[Self], axis: int = 0) -> Self:
        return cls(*(np.stack([getattr(state, field.name) for state in states], axis) for field in fields(cls)))

    @cached_property
    def world_from_base(self) -> np.ndarray:
        return frames.matrix(self.quat_xyzw)

    def to_world(self, points: np.ndarray) -> np.ndarray:
        """Several base-frame points per robot."""
        return self.position[..., None, :] + points @ self.world_from_base.swapaxes(-1, -2)

    def feet(self, robot: Robot) -> np.ndarray:
        """[4, 3] per robot: the centres of the feet, in the world."""
        return self.to_world(robot.kinematics.feet(self.joint_position))


@dataclass(frozen=True)
class Reading(State):
    """A state, with what a simulator knows of the step that led to it."""

    torque: np.ndarray
    """As the drives report it."""
    foot_force: np.ndarray
    """[4, 3], from the ground on each foot, in the world frame."""
    torso_force: np.ndarray
    """The size of the net contact force on the torso."""
    leg_force: np.ndarray
    """[4, 2], the same for each thigh (with its hip) and each shank (without its foot)."""


def standing(robot: Robot, joint_position: np.ndarray) -> State:
    """Robots at rest at the origin on a floor at z = 0, one per row of joint angles."""
    zeros = np.zeros((len(joint_position), 3))
    position = np.outer(robot.standing_height(joint_position), [0, 0, 1])
    level = np.tile([0.0, 0, 0, 1], (len(zeros), 1))
    return State(position, level, zeros, zeros.copy(), joint_position.copy(), np.zeros_like(joint_position))


def fallen(state: State, ground_height: np.ndarray | float) -> np.ndarray:
    """On its back or side, or with its base under the level of the ground that it should be on."""
    up = state.world_from_base[..., 2, :]
    return (up[..., 2] < -0.2) | (np.abs(up[..., 1]) > 0.9) | (state.position[..., 2] < ground_height - 0.05)
