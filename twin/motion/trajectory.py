"""The measured motion, as the later stages see it."""

from dataclasses import dataclass

import numpy as np

from twin import frames
from twin.parameters import Estimate
from twin.state import State


@dataclass(frozen=True)
class Motion:
    """The whole session at 200 Hz, or at the log's rate if that is lower. It never reads the policy's estimates.

    `time` is evenly spaced, except that it skips the middle of a pause of over 15 s in the log.
    """

    time: np.ndarray
    state: State
    """Finite everywhere, with encoder offsets and sensor biases removed. The first footholds are at z = 0."""
    velocity_std: np.ndarray
    """[n, 3] in the base frame; NaN where the velocity is unknown, as in a gap of the log."""
    contact: np.ndarray
    """[n, 4], whether each foot carries load."""
    slipping: np.ndarray
    """[n, 4], whether a loaded foot slides."""
    calibration: dict[str, Estimate]
    """Sensor biases, noise and encoder offsets, by parameter name."""
    notes: tuple[str, ...] = ()
    """What the user should know of how it was measured, such as whether motion capture was used."""

    def at(self, time: np.ndarray) -> State:
        def linear(values: np.ndarray) -> np.ndarray:
            return frames.interpolate(time, self.time, values)

        state = self.state
        return State(
            linear(state.position),
            frames.interpolate_quaternions(time, self.time, state.quat_xyzw),
            linear(state.velocity),
            linear(state.angular_velocity),
            linear(state.joint_position),
            linear(state.joint_velocity),
        )
