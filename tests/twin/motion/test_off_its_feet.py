"""A robot that is carried or lies on its side, against motion in closed form."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from recorder.session import Channel, Session
from twin import dynamics, frames
from twin.motion.measure import measure_motion

TIME = np.arange(0, 12, 0.002)


def eased(start, end):
    share = np.clip((TIME - start) / (end - start), 0, 1)
    return share**3 * (10 - 15 * share + 6 * share**2)


def handled(robot, position, rpy, on_feet, with_torque):
    """The session and true base-frame velocity of a stiff-legged robot that is moved like this."""
    rng, attitude = np.random.default_rng(0), Rotation.from_euler("xyz", rpy)
    imu_path = position + attitude.apply(robot.description.imu_position_m)
    force = np.gradient(np.gradient(imu_path, TIME, axis=0), TIME, axis=0) + np.array([0, 0, frames.GRAVITY])
    accel = attitude.apply(force, inverse=True)
    gyro = np.zeros_like(position)
    gyro[1:-1] = (attitude[:-2].inv() * attitude[2:]).as_rotvec() / (TIME[2] - TIME[0])
    pose = np.tile(robot.stand_pose, (len(TIME), 1))
    joints = {"position": pose + rng.normal(0, 1e-4, pose.shape)}
    if with_torque:
        hanging = dynamics.inverse_dynamics(robot, pose, dynamics.Rates(accel, gyro, 0 * gyro, 0 * pose, 0 * pose))
        support = robot.kinematics.legs(robot.stand_pose).jacobian[:, 2].ravel() * robot.mass * frames.GRAVITY / 4
        joints["torque"] = hanging.torque - np.outer(on_feet, support)
    imu = {"gyro": gyro + rng.normal(0.003, 0.003, gyro.shape), "accel": accel + rng.normal(0.03, 0.04, gyro.shape)}
    session = Session(robot.description, {"joints": Channel(TIME, joints), "imu": Channel(TIME, imu)})
    return session, attitude.apply(np.gradient(position, TIME, axis=0), inverse=True)


@pytest.mark.parametrize("with_torque", [True, False])
def test_being_carried(robot, with_torque):
    aloft = eased(2, 3) - eased(9, 10)
    sway = aloft * np.sin(2 * np.pi * 1.7 * TIME)
    position = np.column_stack([-3 * eased(3, 9), 0.01 * sway, 0.5 * aloft + 0.015 * sway])
    rpy = np.column_stack([0.04 * sway, 0.15 * aloft, 2 * eased(4, 8)])
    session, velocity = handled(robot, position, rpy, aloft == 0, with_torque)
    motion = measure_motion(session, robot)
    error = motion.state.velocity - frames.interpolate(motion.time, TIME, velocity)
    assert np.abs(error).max() < 0.1
    assert np.mean(np.abs(error) < 2 * motion.velocity_std) > 0.85
    assert motion.state.position[-1] - motion.state.position[0] == pytest.approx([-3, 0, 0], abs=0.3)
    assert motion.contact[(motion.time > 3.5) & (motion.time < 8.5)].mean() < 0.05
    assert motion.contact[motion.time < 1.5].all()


@pytest.mark.parametrize("with_torque", [True, False])
def test_falling_over_and_lying_still(robot, with_torque):
    over = eased(2, 2.8)
    rpy = np.outer(over, [np.pi, 0, 0])
    session, velocity = handled(robot, np.outer(over, [0, -0.4, -0.25]), rpy, over == 0, with_torque)
    motion = measure_motion(session, robot)
    assert np.abs(motion.state.velocity - frames.interpolate(motion.time, TIME, velocity)).max() < 0.03
    assert motion.state.position[-1] - motion.state.position[0] == pytest.approx([0, -0.4, -0.25], abs=0.02)
    assert motion.state.world_from_base[-1, 2, 2] < -0.999
    assert not motion.contact[motion.time > 3].any()
