"""How replay drives a policy without knowing what it is."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from twin import frames
from twin.parameters import Parameters
from twin.state import State


@dataclass(frozen=True)
class Sensors:
    """What a batch of robots reports, in the base frame and the robot description's joint order."""

    angular_velocity: np.ndarray
    gravity: np.ndarray
    """The direction of gravity: (0, 0, -1) when level."""
    joint_position: np.ndarray
    joint_velocity: np.ndarray


def sense(state: State, parameters: Parameters, rng: np.random.Generator) -> Sensors:
    def noisy(values: np.ndarray, name: str) -> np.ndarray:
        return values + parameters[name] * rng.standard_normal(values.shape, np.float32)

    gravity = noisy(frames.unrotate(state.world_from_base, np.array([0, 0, -1.0])), "attitude_noise_rad")
    return Sensors(
        noisy(state.angular_velocity + parameters["gyro_bias_rads"], "gyro_noise_rads"),
        gravity / np.linalg.norm(gravity, axis=-1, keepdims=True),
        noisy(state.joint_position + parameters["encoder_offset_rad"], "joint_position_noise_rad"),
        noisy(state.joint_velocity, "joint_velocity_noise_rads"),
    )


@dataclass(frozen=True)
class Decision:
    target: np.ndarray
    """Joint angles in the robot description's order."""
    action: np.ndarray
    """In the network's own order and units, after its clip."""
    observation: np.ndarray
    """The newest observation, without history."""
    estimates: dict[str, np.ndarray]
    """Those that the policy has, of `velocity`, `foot_clearance` and `height_map` (ground minus base height), in SI
    units, and `next_observation`."""


@dataclass(frozen=True)
class View:
    """The depth image that a controller wants rendered."""

    shape: tuple[int, int]
    aspect: float
    """Width over height of the field of view; the pixels need not be square."""


class Controller(Protocol):
    """One policy running a batch of robots, with its memory. Per-joint values are in the robot description's order."""

    period_s: float
    kp: np.ndarray
    kd: np.ndarray
    default_pose: np.ndarray
    view: View | None
    depth_every_steps: int

    def steps_until_depth(self) -> int:
        """0 if the coming `act` takes in a new frame."""

    def act(self, sensors: Sensors, command: np.ndarray, depth: np.ndarray | None) -> Decision:
        """`command` is [count, 3]: forward, left, yaw rate. `depth` is raw, [count, height, width] in metres along the
        optical axis, with 0 for no data."""
