"""Rigid-body inverse dynamics, and the foot forces that joint torques imply. Everything is in the base frame."""

from typing import NamedTuple

import mujoco
import numpy as np

from twin import frames
from twin.robot import Robot
from twin.state import State

_SINGULAR_M = 0.005
"""A straight leg carries force along itself with no torque. Levers much shorter than this say nothing."""


class Rates(NamedTuple):
    """What inverse dynamics needs besides the joint angles, one row per sample."""

    specific_force: np.ndarray
    """What an ideal accelerometer at the base's origin reads: (0, 0, g) at rest."""
    angular_velocity: np.ndarray
    angular_acceleration: np.ndarray
    joint_velocity: np.ndarray
    joint_acceleration: np.ndarray


class Effort(NamedTuple):
    force: np.ndarray
    """[n, 3], the net force that the world must put on the robot."""
    moment: np.ndarray
    """[n, 3], the same for the moment about the base's origin."""
    torque: np.ndarray
    """[n, 12], what each joint must deliver if nothing touches its leg."""


def rates_of(time: np.ndarray, state: State) -> Rates:
    """By central differences, so each acceleration is a mean over two sample periods."""
    acceleration = np.gradient(frames.rotate(state.world_from_base, state.velocity), time, axis=0)
    acceleration[:, 2] += frames.GRAVITY
    return Rates(
        frames.unrotate(state.world_from_base, acceleration),
        state.angular_velocity,
        np.gradient(state.angular_velocity, time, axis=0),
        state.joint_velocity,
        np.gradient(state.joint_velocity, time, axis=0),
    )


def inverse_dynamics(
    robot: Robot, joint_position: np.ndarray, rates: Rates, model: mujoco.MjModel | None = None
) -> Effort:
    """Of the links alone: no armature, friction or damping. `model` is the robot's with other masses."""
    model = model or robot.model
    data, count = mujoco.MjData(model), len(joint_position)
    qpos, (qvel, qacc, effort) = np.zeros((count, model.nq)), np.zeros((3, count, model.nv))
    qpos[:, 3], qpos[:, robot.qpos_ids] = 1, joint_position
    qvel[:, 3:6], qvel[:, robot.dof_ids] = rates.angular_velocity, rates.joint_velocity
    qacc[:, :3] = rates.specific_force + model.opt.gravity
    qacc[:, 3:6], qacc[:, robot.dof_ids] = rates.angular_acceleration, rates.joint_acceleration
    for row in range(count):
        data.qpos, data.qvel, data.qacc = qpos[row], qvel[row], qacc[row]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        mujoco.mj_rne(model, data, 1, effort[row])
    return Effort(effort[:, :3], effort[:, 3:6], effort[:, robot.dof_ids])


def foot_forces(robot: Robot, joint_position: np.ndarray, surplus_torque: np.ndarray) -> np.ndarray:
    """[n, 4, 3], from the ground on each foot's centre. `surplus_torque` is delivered minus `Effort.torque`."""
    jacobian = robot.kinematics.legs(joint_position).jacobian
    levers = jacobian @ jacobian.swapaxes(-1, -2) + _SINGULAR_M**2 * np.eye(3)
    return -np.linalg.solve(levers, jacobian @ surplus_torque.reshape(-1, 4, 3, 1))[..., 0]
