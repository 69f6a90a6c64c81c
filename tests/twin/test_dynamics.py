import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from twin import dynamics, frames
from twin.robot import load_robot
from twin.state import State


@given(st.sampled_from(["lite3", "go2"]), st.integers(0, 1000))
def test_it_undoes_forward_dynamics_in_any_pose(name, seed):
    robot, rng = load_robot(name), np.random.default_rng(seed)
    model = robot.spec().compile()
    model.dof_armature[:] = model.dof_damping[:] = 0
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    data, attitude = mujoco.MjData(model), Rotation.random(rng=rng)
    data.qpos[3:7], data.qpos[7:] = attitude.as_quat(scalar_first=True), rng.normal(size=12)
    data.qvel[:], data.qfrc_applied[:] = rng.normal(0, 3, (2, model.nv))
    mujoco.mj_forward(model, data)
    specific_force = attitude.apply(data.qacc[:3] - model.opt.gravity, inverse=True)
    rates = specific_force, data.qvel[3:6], data.qacc[3:6], data.qvel[robot.dof_ids], data.qacc[robot.dof_ids]
    effort = dynamics.inverse_dynamics(robot, data.qpos[None, robot.qpos_ids], dynamics.Rates(*rates))
    assert effort.force[0] == pytest.approx(attitude.apply(data.qfrc_applied[:3], inverse=True), abs=1e-6)
    assert effort.moment[0] == pytest.approx(data.qfrc_applied[3:6], abs=1e-6)
    assert effort.torque[0] == pytest.approx(data.qfrc_applied[robot.dof_ids], abs=1e-6)


def test_foot_forces_do_the_work_of_the_torques():
    robot, force = load_robot("lite3"), np.random.default_rng(0).normal(0, 30, (4, 3))
    pose = robot.stand_pose
    moved = (robot.kinematics.feet(pose + 1e-6 * np.eye(12)) - robot.kinematics.feet(pose)) / 1e-6
    torque = -np.sum(moved * force, axis=(1, 2))
    assert dynamics.foot_forces(robot, pose[None], torque[None])[0] == pytest.approx(force, abs=0.3)


def test_a_straight_leg_gives_a_finite_force():
    assert np.abs(dynamics.foot_forces(load_robot("lite3"), np.zeros((1, 12)), np.ones((1, 12)))).max() < 200


def test_running_in_a_circle_feels_gravity_and_the_centripetal_force():
    time = np.arange(0, 1, 0.005)
    steady, quat = np.ones((len(time), 1)), Rotation.from_rotvec(np.outer(time, [0, 0, 2])).as_quat()
    joints = np.outer(time**2, np.ones(12))
    state = State(steady * [0, 0, 0], quat, steady * [1.5, 0, 0], steady * [0, 0, 2], joints**1.5, 3 * joints)
    rates = dynamics.rates_of(time, state)
    assert rates.specific_force[100] == pytest.approx([0, 3, frames.GRAVITY], abs=1e-3)
    assert rates.joint_acceleration[100] == pytest.approx(6 * time[100])
