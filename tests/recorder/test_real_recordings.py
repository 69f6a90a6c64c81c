"""Other people's recordings of real hardware, against the values that another library reads from them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from twin.clock import align

MAPS = Path(__file__).parents[2] / "examples/maps"


def messages(path, topic):
    with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_FOXY)) as bag:
        links = [link for link in bag.connections if link.topic == topic]
        return [bag.deserialize(data, link.msgtype) for link, _, data in bag.messages(links)]


def test_go1_trot(imported, shared):
    path = shared / "data/go1_trot_mocap/go1.csv"
    channels, table = imported(path.parent, map_file=MAPS / "go1_trot_mocap.yaml")[0].channels, pd.read_csv(path)
    np.testing.assert_allclose(channels["joints"].time, table["Time(s)"])
    np.testing.assert_allclose(channels["joints"]["position"][:, [0, 11]], table[["JointPosFL_hip", "JointPosRR_calf"]])
    np.testing.assert_allclose(channels["foot_force"]["force"], table[["FL_Force", "FR_Force", "RL_Force", "RR_Force"]])
    np.testing.assert_allclose(channels["imu"]["accel"][:, 2], table["BaseAz"])


def test_go2_sweeps(imported, shared):
    for path in (shared / "data/go2_hanging_sweeps").glob("*.npz"):
        session, arrays = imported(path, map_file=MAPS / "go2_hanging_sweeps.yaml")[0], np.load(path)
        np.testing.assert_array_equal(session.channels["joints"]["velocity"], arrays["dof_vel"])
        np.testing.assert_array_equal(session.channels["targets"]["kd"][-1], arrays["kd"])
        assert session.metadata == {"base": "fixed"}


@pytest.mark.parametrize("name", ["trot_in_place", "motors_not_following"])
def test_go2_targets_give_the_torques_that_its_logger_computed(imported, shared, name):
    path = shared / f"data/go2_policy_logs/{name}.csv"
    channels = imported(path, map_file=MAPS / "go2_policy_logs.yaml")[0].channels
    joints, targets = channels["joints"].rows(slice(-1)), channels["targets"]
    position, kp, kd = (targets.latest(signal, joints.time + 1e-3) for signal in ("position", "kp", "kd"))
    torque = kp * (position - joints["position"]) - kd * joints["velocity"]
    np.testing.assert_allclose(torque, pd.read_csv(path).filter(like="torques_")[1:], atol=1e-3)


def test_go2_walk_spot_imu_and_lite3_angles(imported, shared):
    path = shared / "data/go2_torques_and_vicon/go2_walking.npz"
    text = """tables:
- time: {column: stamp, unit: s}
  joint_order: "{FR,FL,RR,RL}_{hip,thigh,calf}_joint"
  joints: {position: {columns: q, unit: rad}, torque: {columns: tau}}"""
    torque = imported(path, robot="go2", map_text=text)[0].channels["joints"]["torque"]
    np.testing.assert_array_equal(torque[:, :3], np.load(path)["tau"][:, 3:6])

    path = shared / "data/spot_staircase/imu.csv"
    text = "tables: [{time: {column: timestamp_s, unit: s}, imu: {accel: {columns: 'acc_{x,y,z}', unit: m/s^2}}}]"
    np.testing.assert_allclose(
        imported(path, map_text=text)[0].channels["imu"]["accel"], pd.read_csv(path).filter(like="acc")
    )

    path = shared / "data/lite3_joint_angles/test.txt"
    text = "tables: [{time: {rate_hz: 50}, joint_order: as_robot, joints: {position: {columns: '{0..11}', unit: rad}}}]"
    joints = imported(path, robot="lite3", map_text=text)[0].channels["joints"]
    np.testing.assert_array_equal(joints["position"], np.loadtxt(path))
    assert joints.time[-1] == pytest.approx(10.58)


def test_vicon_on_another_clock_finds_its_place_again(imported, shared):
    path = shared / "data/go2_torques_and_vicon/vicon2gt_3.npz"
    text = """tables:
- time: {column: stamp, unit: s}
  imu: {gyro: {columns: gyro, unit: rad/s}, orientation: {columns: q, order: wxyz}}
- time: {column: stamp, unit: s}
  mocap:
    shift_s: 41.3
    position: {columns: "pose[{3,7,11}]", unit: m}
    orientation: {columns: "pose[{0,1,2,4,5,6,8,9,10}]", order: matrix}"""
    arrays, mocap = np.load(path), align(imported(path, robot="go2", map_text=text)[0]).channels["mocap"]
    np.testing.assert_allclose(Rotation.from_quat(mocap["quat_xyzw"]).as_matrix(), arrays["pose"][:, :3, :3], atol=1e-6)
    assert np.abs(mocap.time - arrays["stamp"]).max() < 0.03  # the logger stamped both on arrival


def test_the_d435_bag(imported, shared):
    path = shared / "data/realsense_d435_bag/single_depth_color_640x480.bag"
    depth = imported(path)[0].depth
    images = messages(path, "/device_0/sensor_0/Depth_0/image/data")
    np.testing.assert_array_equal(
        list(depth.read([0, 1])), [image.data.view("<u2").reshape(480, 640) for image in images]
    )
    assert (depth.intrinsics.fx, depth.intrinsics.cx, depth.time[0]) == pytest.approx(
        (390.43, 331.39, 360.82), abs=0.01
    )


def test_the_d435_bag_without_its_index(imported, shared, tmp_path):
    whole = shared / "data/realsense_d435_bag/single_depth_color_640x480.bag"
    (tmp_path / "cut.bag.active").write_bytes(whole.read_bytes()[:-100_000])
    session, report = imported(tmp_path / "cut.bag.active")
    assert "cut short" in report
    np.testing.assert_array_equal(next(session.depth.read([0])), next(imported(whole)[0].depth.read([0])))


def test_depth_images(imported, shared):
    folder = shared / "data/realsense_floor_sequence"
    depth = imported(folder)[0].depth
    assert (len(depth), depth.time[1]) == (7, 1580908153.638)
    assert (depth.intrinsics.fx, depth.intrinsics.cx, depth.intrinsics.cy) == pytest.approx(
        (307.85, 204.47, 121.66), abs=0.01
    )
    np.testing.assert_array_equal(next(depth.read([1])), Image.open(folder / "depth/00000001_1580908153638.png"))
    text = "depth: {fx: 900, fy: 900, cx: 640, cy: 360, seconds_per_count: 1}"
    glossy = imported(shared / "data/realsense_d415_ground", map_text=text)[0].depth
    assert (next(glossy.read([0])) == 0).mean() == pytest.approx(0.32, abs=0.01)


def test_ros_bags(imported, shared):
    folder = shared / "data/ros_bags"
    for path, topic in ((folder / "husky_imu.bag", "/imu/data"), (folder / "rosbag2_test", "/imu")):
        accel = imported(path)[0].channels["imu"]["accel"]
        assert accel[:, 1].tolist() == [message.linear_acceleration.y for message in messages(path, topic)]
    assert len(imported(folder / "rosbag2_test", mocap="/pose")[0].channels["mocap"]) == 1565

    states = messages(folder / "ubr1_joint_states.bag", "calibration_joint_states")
    legs = [f"{leg}_{link}_joint" for leg in ("FL", "FR", "RL", "RR") for link in ("hip", "thigh", "calf")]
    text = f"joint_names: {dict(zip(states[0].name[:12], legs, strict=True))}"
    joints = imported(folder / "ubr1_joint_states.bag", robot="go2", map_text=text)[0].channels["joints"]
    np.testing.assert_array_equal(joints["torque"], [state.effort[:12] for state in states])
