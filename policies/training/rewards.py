"""Rewards per second: the paper's Table I, and ours."""

from dataclasses import dataclass

import numpy as np

from policies.pie.layout import PROFILE_X
from twin.frames import GRAVITY
from twin.robot import Robot
from twin.state import Reading

CONTACT_N = 1.0
_STANDING_HEIGHT_M = 0.31
_WIDE_GAP_M, _PIT_M = 0.5, 0.3
_SPINE_M, _SAFE_DISTANCE_M = np.array([-0.26, 0, 0.26]), 0.17


@dataclass(frozen=True)
class Step:
    """One policy step of a batch of robots."""

    state: Reading
    command: np.ndarray
    course_velocity: np.ndarray
    """[2]: along and across the way that the robot should go."""
    yaw_rate: np.ndarray
    joint_acceleration: np.ndarray
    actions: np.ndarray
    """[3, count, 12], newest first."""
    pose_error: np.ndarray
    height: np.ndarray
    near: np.ndarray
    """An obstacle is under the robot or just ahead."""
    profile: np.ndarray
    """Ground height minus base height at each place of `PROFILE_X`."""
    rising: np.ndarray
    above_floor: np.ndarray
    touched: np.ndarray
    contact: np.ndarray
    air_time: np.ndarray
    """Of each foot, up to this step."""
    on_edge: np.ndarray
    stalled_s: np.ndarray

    @property
    def action_rate(self) -> np.ndarray:
        return _squares(self.actions[0] - self.actions[1])

    @property
    def action_jerk(self) -> np.ndarray:
        return _squares(self.actions[0] - 2 * self.actions[1] + self.actions[2])

    @property
    def power(self) -> np.ndarray:
        return abs(self.state.torque * self.state.joint_velocity).sum(1)


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ni,ni->n", values, values)


def paper_reward(step: Step) -> np.ndarray:
    """Table I, with the sum clipped at zero as legged_gym does."""
    state = step.state
    return np.maximum(
        1.5 * np.exp(-4 * _squares(step.command[:, :2] - state.velocity[:, :2]))
        + 0.5 * np.exp(-4 * (step.command[:, 2] - state.angular_velocity[:, 2]) ** 2)
        - 1.0 * state.velocity[:, 2] ** 2
        - 0.05 * _squares(state.angular_velocity[:, :2])
        - 1.0 * _squares(state.world_from_base[:, 2, :2])
        - 2.5e-7 * _squares(step.joint_acceleration)
        - 2e-5 * step.power
        - 10 * ((state.leg_force > CONTACT_N).sum((1, 2)) + step.touched)
        - 0.01 * step.action_rate
        - 0.01 * step.action_jerk,
        0,
    )


def parkour_reward(step: Step, robot: Robot, period_s: float, strictness: float) -> np.ndarray:
    """Near an obstacle, progress pays in place of tracking, and the penalties leave room for a jump."""
    moving = step.command[:, 0] > 0.1
    near = step.near & moving
    progress = np.minimum(step.course_velocity[:, 0] / np.maximum(step.command[:, 0], 0.1), 1).clip(-1) * moving
    task = (
        np.where(near, 0.15, 1.5) * np.exp(-4 * _squares(step.command[:, :2] - step.course_velocity))
        + np.where(near, 1.6, 0.375) * progress
        + 0.5 * np.exp(-4 * (step.command[:, 2] - step.yaw_rate) ** 2)
        + 0.2
        + _leap(step) * moving
    )
    penalty = _effort(step, near) + _posture(step, robot, near) + _footwork(step, near, period_s)
    penalty += 1.0 * (step.stalled_s > 0.6)
    return np.maximum(task - min(0.15 + 2 * strictness, 1) * penalty, -0.2) - strictness * _near_miss(step)


def flight_time(rising: np.ndarray, drop: np.ndarray) -> np.ndarray:
    """Until a body in free flight is `drop` lower, or at its highest if it never gets that high."""
    return (rising + np.sqrt(np.maximum(rising**2 + 2 * GRAVITY * drop, 0))) / GRAVITY


def _leap(step: Step) -> np.ndarray:
    """Pays for a flight that will carry the base across a wide gap. Success alone settles for a low skim."""
    pit = step.profile + step.above_floor[:, None] < -_PIT_M
    wide = pit.sum(1) * (PROFILE_X[1] - PROFILE_X[0]) > _WIDE_GAP_M
    far_edge, speed = np.where(pit, PROFILE_X, 0).max(1), step.course_velocity[:, 0]
    drop = step.above_floor - _STANDING_HEIGHT_M
    flight_s = flight_time(step.rising, drop)
    flying = ~step.contact.any(1) & pit[:, np.searchsorted(PROFILE_X, 0)] & (drop > -0.1)
    reach = (1 + (speed * flight_s - far_edge) / 0.6).clip(0, 1)
    return 5 * speed.clip(0, 2.4) * reach * (wide & flying)


def _near_miss(step: Step) -> np.ndarray:
    """Most failures are touches of the torso, but they are too rare to learn from. Coming close is common."""
    sine = step.state.world_from_base[:, 2, 0, None, None]
    x, z = _SPINE_M[:, None] * np.sqrt((1 - sine**2).clip(0)), _SPINE_M[:, None] * sine
    under = slice(np.searchsorted(PROFILE_X, 0.5))
    distance = np.hypot(PROFILE_X[under] - x, (z - step.profile[:, None, under]).clip(0)).min((1, 2))
    return 60 * (_SAFE_DISTANCE_M - distance).clip(0, 0.1)


def _effort(step: Step, near: np.ndarray) -> np.ndarray:
    roughness = 2.5e-7 * _squares(step.joint_acceleration) + 0.01 * step.action_rate + 0.004 * step.action_jerk
    return np.where(near, 0.4, 1) * roughness + 2e-5 * step.power + 1e-4 * _squares(step.state.torque) * ~near


def _posture(step: Step, robot: Robot, near: np.ndarray) -> np.ndarray:
    state, up, (low, high) = step.state, step.state.world_from_base[:, 2], robot.joint_range.T
    past_limit = abs(state.joint_position - state.joint_position.clip(low + 0.05, high - 0.05)).sum(1)
    return (
        np.where(near, 0.03, 1) * state.velocity[:, 2] ** 2
        + 0.05 * state.angular_velocity[:, 0] ** 2
        + np.where(near, 0.006, 0.05) * state.angular_velocity[:, 1] ** 2
        + 1.0 * up[:, 1] ** 2
        + (2 * up[:, 0] ** 2 + 10 * (step.height - _STANDING_HEIGHT_M) ** 2) * ~step.near
        + 0.6 * _squares(step.pose_error[:, ::3])
        + np.where(near, 0.02, 0.08) * _squares(step.pose_error)
        + 2 * past_limit
    )


def _footwork(step: Step, near: np.ndarray, period_s: float) -> np.ndarray:
    thighs, shanks = (step.state.leg_force > CONTACT_N).sum(1).T
    still = ~step.command.any(1)
    landing = step.contact & (step.air_time > 0)
    stride = ((np.minimum(step.air_time, 0.25) - 0.2) * landing).sum(1) / period_s
    return (
        10 * step.touched
        + 2.0 * thighs
        + 0.7 * shanks
        + 0.4 * (step.on_edge & step.contact).sum(1)
        + 0.5 * (step.air_time > 0.6).sum(1) * ~near
        - 0.3 * stride * ~(near | still)
        + (0.5 * _squares(step.pose_error) * ~step.near + 0.2 * (~step.contact).sum(1)) * still
    )
