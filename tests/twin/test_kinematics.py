import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from twin import frames, scan
from twin.robot import load_robot
from twin.state import State, fallen, standing

ANGLES = arrays(float, 12, elements=st.floats(-3, 3))
ROBOTS = st.sampled_from(["lite3", "go1", "go2"])


def posed(robot, angles, position=(0, 0, 0), quat_xyzw=(0, 0, 0, 1)):
    data = mujoco.MjData(robot.model)
    data.qpos[:7], data.qpos[robot.qpos_ids] = [*position, *np.roll(quat_xyzw, 1)], angles
    mujoco.mj_forward(robot.model, data)
    return data


@given(ROBOTS, ANGLES)
def test_legs_agree_with_mujoco(name, angles):
    robot = load_robot(name)
    legs, data, zero = robot.kinematics.legs(angles), posed(robot, angles), posed(robot, np.zeros(12))
    np.testing.assert_allclose(legs.foot, data.geom_xpos[robot.foot_geom_ids], atol=1e-9)
    np.testing.assert_allclose(legs.anchor.reshape(12, 3), data.xanchor[robot.joint_ids], atol=1e-9)
    np.testing.assert_allclose(legs.axis.reshape(12, 3), data.xaxis[robot.joint_ids], atol=1e-9)
    for leg, shank in enumerate(robot.link_ids[:, 2]):
        jacobian = np.empty((3, robot.model.nv))
        mujoco.mj_jac(robot.model, data, jacobian, None, legs.foot[leg], shank)
        np.testing.assert_allclose(legs.jacobian[leg], jacobian[:, robot.dof_ids[3 * leg :][:3]], atol=1e-9)
        turn = data.xmat[shank].reshape(3, 3) @ zero.xmat[shank].reshape(3, 3).T
        np.testing.assert_allclose(legs.shank_turn[leg], turn, atol=1e-9)


def test_feet_in_the_world_for_a_batch_of_any_shape():
    robot, rng = load_robot("lite3"), np.random.default_rng(0)
    position, angles = rng.normal(size=(2, 3, 3)), rng.normal(size=(2, 3, 12))
    quat = Rotation.random(6, rng=rng).as_quat().reshape(2, 3, 4)
    feet = State(position, quat, position, position, angles, angles).feet(robot)
    for n in np.ndindex(2, 3):
        expected = posed(robot, angles[n], position[n], quat[n]).geom_xpos[robot.foot_geom_ids]
        np.testing.assert_allclose(feet[n], expected, atol=1e-9)


def test_the_lite3_has_its_urdfs_lengths_and_mass():
    robot = load_robot("lite3")
    np.testing.assert_allclose(robot.kinematics.feet(np.zeros(12))[0], [0.1745, 0.062 + 0.09735, -0.41012])
    assert robot.foot_radius == pytest.approx(0.022)
    assert robot.mass == pytest.approx(5.6056 + 4 * (0.55 + 0.86 + 0.153 + 0.02))


@pytest.mark.parametrize("name", ["lite3", "go1", "go2"])
def test_a_standing_robot_touches_the_floor_with_its_legs_in_order(name):
    robot = load_robot(name)
    state = standing(robot, robot.stand_pose[None])
    feet = state.feet(robot)[0]
    np.testing.assert_allclose(scan.foot_clearance(feet, np.zeros(4), robot.foot_radius), 0, atol=1e-9)
    assert np.sign(feet[:, :2]).tolist() == [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    assert not fallen(state, 0)


@given(st.floats(-3.1, 3.1), st.floats(-2.5, 2.5))
def test_heading_survives_rearing_up(yaw, pitch):
    assert frames.heading(Rotation.from_euler("ZY", [yaw, pitch]).as_matrix()) == pytest.approx(yaw, abs=1e-6)


def test_positive_pitch_looks_down_and_yaw_comes_last():
    np.testing.assert_allclose(frames.matrix_from_rpy_deg((40, 30, 90))[:, 0], [0, 0.75**0.5, -0.5], atol=1e-12)


def test_the_scan_turns_with_the_heading_alone():
    turn = Rotation.from_euler("ZY", [np.pi / 2, 0.6]).as_matrix()
    points = scan.scan_points(np.array([1.0, 2, 3]), turn, scan.grid(np.array([0.5]), np.array([0, 0.1])))
    np.testing.assert_allclose(points, [[1, 2.5], [0.9, 2.5]])


@given(arrays(float, 8, elements=st.floats(-1, 5)))
def test_interpolation_agrees_with_numpy(time):
    known_time, values = np.array([0, 0.3, 1, 4.0]), np.array([[1.0, 0], [-2, 1], [5, 1], [0, 7]])
    expected = np.column_stack([np.interp(time, known_time, column) for column in values.T])
    np.testing.assert_allclose(frames.interpolate(time, known_time, values), expected, atol=1e-12)


def test_quaternions_interpolate_across_a_change_of_sign():
    quats = Rotation.from_rotvec([[0, 0, 0.10], [0, 0, 0.14]]).as_quat() * [[1], [-1]]
    between = frames.interpolate_quaternions(np.array([0.25]), np.array([0.0, 1]), quats)
    np.testing.assert_allclose(Rotation.from_quat(between).as_rotvec(), [[0, 0, 0.11]], atol=1e-5)
