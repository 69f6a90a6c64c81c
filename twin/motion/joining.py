"""Joins separately smoothed windows into one motion in one world frame."""

from dataclasses import fields

import numpy as np
from scipy.spatial.transform import Rotation

from recorder.session import Channel
from twin import frames
from twin.motion.rotations import UP
from twin.motion.trajectory import Motion
from twin.robot import Robot
from twin.state import State

_COASTING_S = 1.0
"""Across a break the robot is taken to keep its pace for this long at most."""


class Assembly:
    """Takes windows in the order of time. Rows that none covers hold a plausible pose and an unknown velocity."""

    def __init__(self, time: np.ndarray, joints: Channel) -> None:
        count, self._time, self._joints, self._filled = len(time), time, joints, 0
        self._state = State(*(np.zeros((count, size)) for size in (3, 4, 3, 3, 12, 12)))
        self._std, self._covered = np.full((count, 3), np.nan), np.zeros(count, bool)
        self._contact, self._slipping = np.zeros((2, count, 4), bool)

    def add(self, window: slice, part: Motion, imu: Channel, robot: Robot) -> None:
        shared = max(self._filled - window.start, 0)
        # Each window is least sure at its ends, so the change-over keeps to the middle half of the overlap.
        share = np.ones((len(part.time), 1))
        share[:shared, 0] = np.clip(np.linspace(-0.5, 1.5, shared), 0, 1)
        state = self._placed(part, window, shared, imu, robot)
        for field in fields(State):
            old, new = getattr(self._state, field.name)[window], getattr(state, field.name)
            if field.name == "quat_xyzw":
                new = np.where(np.sum(old * new, 1, keepdims=True) < 0, -new, new)
            old += share * (new - old)
        newer, rows = share[:, 0] > 0.5, np.arange(window.start, window.stop)
        self._std[rows[newer]] = part.velocity_std[newer]
        self._contact[rows[newer]], self._slipping[rows[newer]] = part.contact[newer], part.slipping[newer]
        self._covered[window], self._filled = True, window.stop

    def _placed(self, part: Motion, window: slice, shared: int, imu: Channel, robot: Robot) -> State:
        """The window's state, turned and moved to carry on from what is there."""
        row, position, heading = shared // 2, np.zeros(3), 0.0
        if self._filled:
            last = window.start + row if shared else self._filled - 1
            before = self._state[last]
            position, heading = before.position, float(frames.heading(before.world_from_base))
            if not shared:
                ends = self._time[[last, window.start]]
                pace = frames.rotate(before.world_from_base, before.velocity + part.state.velocity[0]) / 2 * [1, 1, 0]
                position = position + pace * min(ends[1] - ends[0], _COASTING_S)
                position += UP * (_lowest_foot(before, robot) - _lowest_foot(part.state[0], robot))
                if "quat_xyzw" in imu:
                    base_from_imu = frames.matrix_from_rpy_deg(robot.description.imu_rpy_deg)
                    reported = frames.matrix(frames.interpolate_quaternions(ends, imu.time, imu["quat_xyzw"]))
                    heading += np.diff(frames.heading(reported @ base_from_imu.T)).item()
        state = part.state
        turn = Rotation.from_rotvec(UP * (heading - frames.heading(state[row].world_from_base)))
        moved = position + turn.apply(state.position - state.position[row])
        quat = (turn * Rotation.from_quat(state.quat_xyzw)).as_quat()
        return State(moved, quat, state.velocity, state.angular_velocity, state.joint_position, state.joint_velocity)

    def motion(self) -> Motion:
        state, covered, lost = self._state, self._covered, self._time[~self._covered]
        state.quat_xyzw[covered] /= np.linalg.norm(state.quat_xyzw[covered], axis=1, keepdims=True)
        state.position[~covered] = frames.interpolate(lost, self._time[covered], state.position[covered])
        state.quat_xyzw[~covered] = frames.interpolate_quaternions(lost, self._time[covered], state.quat_xyzw[covered])
        state.joint_position[~covered] = frames.interpolate(lost, self._joints.time, self._joints["position"])
        return Motion(self._time, state, self._std, self._contact, self._slipping, {})


def _lowest_foot(state: State, robot: Robot) -> float:
    return float(state.feet(robot)[:, 2].min() - state.position[2])
