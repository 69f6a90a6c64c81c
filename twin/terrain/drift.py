"""A smooth correction to the measured motion."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from twin import frames
from twin.state import State


@dataclass(frozen=True)
class Drift:
    time: np.ndarray
    twist: np.ndarray
    """[n, 6] in the world: the base's shift, and its turn about its own origin as a rotation vector."""

    def at(self, time: np.ndarray) -> np.ndarray:
        return frames.interpolate(time, self.time, self.twist)

    def carry_on(self, first: int, position: np.ndarray) -> None:
        """Let the knots from `first` on keep the shift and the yaw of the one before. `position` starts at that one."""
        last = self.twist[first - 1] * [1, 1, 1, 0, 0, 1]
        onward = position[1:] - position[0]
        self.twist[first : first + len(onward)] = last
        self.twist[first : first + len(onward), :3] += Rotation.from_rotvec(last[3:]).apply(onward) - onward


def corrected(state: State, twist: np.ndarray) -> State:
    turned = Rotation.from_rotvec(twist[:, 3:]) * Rotation.from_quat(state.quat_xyzw)
    return replace(state, position=state.position + twist[:, :3], quat_xyzw=turned.as_quat())
