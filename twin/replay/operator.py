"""A virtual operator, who steers twins along the measured path as the human steered the robot."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from twin import frames
from twin.motion.trajectory import Motion
from twin.state import State

_STRIDE_S = 0.4
_HEADING_GAIN, _CROSS_GAIN, _PACE_GAIN = 1.0, 0.8, 4.0
"""Yaw rate per radian; radians per metre off the path; clock rate per metre ahead."""
_MAX_CUT_RAD, _MAX_YAW_RADS, _MOVING_MS = 0.3, 1.2, 0.05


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

    def straight_on(self, start: float, goal_xy: np.ndarray, seconds: float) -> "Route":
        """From `start`, head for the goal at the approach's speed: what the operator meant, had the robot not failed."""
        origin = frames.interpolate(np.array(start), self.time, self.position)
        ahead = goal_xy - origin
        speed = self.command[(self.time >= start) & (self.time <= start + 1), 0].max(initial=0)
        end = origin + ahead / np.linalg.norm(ahead) * speed * seconds
        heading, command = np.full(2, np.arctan2(ahead[1], ahead[0])), np.tile([speed, 0, 0], (2, 1))
        return Route(np.array([start, start + seconds]), np.array([origin, end]), heading, command)


class Operator:
    """Each twin has its own place on the route's clock, which waits for a slow twin and hurries for a quick one."""

    def __init__(self, route: Route, start: float, count: int, steer: bool = True) -> None:
        self.route, self.steer = route, steer
        self.clock = np.full(count, start)
        self._path = np.column_stack([route.position, route.heading])

    def command(self, state: State, period_s: float) -> np.ndarray:
        recorded = self.route.command[np.maximum(np.searchsorted(self.route.time, self.clock + period_s / 2) - 1, 0)]
        if not self.steer:
            self.clock += period_s
            return recorded
        x, y, heading = frames.interpolate(self.clock, self.route.time, self._path).T
        offset = (state.position[:, 0] - x + 1j * (state.position[:, 1] - y)) * np.exp(-1j * heading)
        direction = np.sign(recorded[:, 0]) * (np.abs(recorded[:, 0]) > _MOVING_MS)
        self.clock += period_s * np.clip(1 + _PACE_GAIN * direction * offset.real, 0, 2)
        wanted = heading - np.clip(_CROSS_GAIN * direction * offset.imag, -_MAX_CUT_RAD, _MAX_CUT_RAD)
        correction = _HEADING_GAIN * frames.wrap(wanted - frames.heading(state.world_from_base)) * np.abs(direction)
        limit = np.maximum(np.abs(recorded[:, 2]), _MAX_YAW_RADS)
        return np.column_stack([recorded[:, :2], np.clip(recorded[:, 2] + correction, -limit, limit)])
