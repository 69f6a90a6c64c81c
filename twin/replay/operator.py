"""A virtual operator, who steers twins along the measured path as the human steered the robot."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from twin import frames
from twin.motion.trajectory import Motion
from twin.state import State

_STRIDE_S, _APPROACH_S, _SLOWEST_MS = 0.4, 1.5, 0.2
_HEADING_GAIN, _CROSS_GAIN, _PACE_GAIN = 1.0, 0.8, 4.0
"""Yaw rate per radian; radians per metre off the path; clock rate per metre ahead."""
_MAX_CUT_RAD, _MAX_YAW_RADS, _MOVING_MS = 0.3, 1.2, 0.05
_TO_COMPLEX = np.array([1, 1j])


@dataclass(frozen=True)
class Route:
    """Where the robot went, without the sway of its gait, and the commands that took it there."""

    time: np.ndarray
    position: np.ndarray
    heading: np.ndarray
    command: np.ndarray

    @classmethod
    def measured(cls, motion: Motion, time: np.ndarray, command: np.ndarray) -> "Route":
        state, stride = motion.at(time), max(1, round(_STRIDE_S * (len(time) - 1) / max(np.ptp(time), _STRIDE_S)))
        xy, heading = state.position[:, :2], np.unwrap(frames.heading(state.world_from_base))
        position, heading = (uniform_filter1d(path, stride, 0, mode="nearest") for path in (xy, heading))
        return cls(time, position, heading, command)

    def straight_on(self, goal_xy: np.ndarray) -> "Route":
        """From the start to the goal at the speed of the approach: what the operator meant before a failure."""
        start, ahead = self.time[0], goal_xy - self.position[0]
        speed = self.command[self.time <= start + _APPROACH_S, 0].max(initial=_SLOWEST_MS)
        time = np.array([start, start + np.linalg.norm(ahead) / speed])
        heading, command = np.full(2, np.arctan2(ahead[1], ahead[0])), np.tile([speed, 0, 0], (2, 1))
        return Route(time, np.array([self.position[0], goal_xy]), heading, command)


class Operator:
    """Each twin has its own place on the route's clock, which waits for a slow twin and hurries for a quick one."""

    def __init__(self, route: Route, start: float, count: int, steer: bool = True) -> None:
        self.route, self.steer = route, steer
        self.clock = np.full(count, start, float)
        self._place, forward = route.position @ _TO_COMPLEX, route.command[:, 0]
        self._direction = np.sign(forward) * (np.abs(forward) > _MOVING_MS)

    def command(self, state: State, period_s: float) -> np.ndarray:
        time = self.route.time
        row = time[1:].searchsorted(self.clock + period_s / 2)
        command = self.route.command[row].astype(float)
        if not self.steer:
            self.clock += period_s
            return command
        direction, heading = self._direction[row], np.interp(self.clock, time, self.route.heading)
        offset = state.position[:, :2] @ _TO_COMPLEX - np.interp(self.clock, time, self._place)
        offset *= direction * np.exp(-1j * heading)
        self.clock += period_s * (1 + _within(_PACE_GAIN * offset.real, 1))
        wanted = heading - _within(_CROSS_GAIN * offset.imag, _MAX_CUT_RAD)
        correction = _HEADING_GAIN * frames.wrap(wanted - frames.heading(state.world_from_base)) * abs(direction)
        command[:, 2] = _within(command[:, 2] + correction, np.maximum(abs(command[:, 2]), _MAX_YAW_RADS))
        return command


def _within(values: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    """`np.clip` takes three times as long on a small batch."""
    return np.minimum(np.maximum(values, -limit), limit)
