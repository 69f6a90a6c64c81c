import io
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
import zstandard
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from recorder.errors import InputError
from recorder.importers.ros.types import VENDOR_TYPES
from twin.clock import align

START = 1_790_000_000
PIXELS = np.random.default_rng(0).integers(0, 5, (6, 8)).astype(np.uint16) * 900
LITE3_ROS = [f"{leg}_Joint{link}" for leg in ("LF", "RF", "LB", "RB") for link in ("", "_1", "_2")]


@pytest.fixture(scope="module")
def stores():
    ros2 = get_typestore(Stores.ROS2_FOXY)
    for name, fields in VENDOR_TYPES.items():
        ros2.register(get_types_from_msg(fields.replace(";", "\n"), name))
    return {"ros1": get_typestore(Stores.ROS1_NOETIC), "sqlite": ros2, "mcap": ros2}


def build(store, kind, values):
    """A message with zeros for whatever `values` leaves out."""

    def field(form, value):
        node, detail = form
        if node == Nodetype.NAME:
            return build(store, detail, value or {})
        if node == Nodetype.BASE:
            return value or ("" if detail[0] == "string" else 0)
        items = [None] * detail[1] if value is None else value
        if detail[0][0] == Nodetype.BASE and detail[0][1][0] != "string":
            return np.zeros(detail[1], detail[0][1][0]) if value is None else np.array(value, detail[0][1][0])
        return [field(detail[0], item) for item in items]

    return store.types[kind](**{name: field(form, values.get(name.lower())) for name, form in store.fielddefs[kind][1]})


@pytest.fixture
def bag(stores, tmp_path):
    def write(form, topics, count=20, stamps_from=START):
        """`topics` holds each one's type and fields. They repeat at 100 Hz, and arrive 2 ms after their stamps."""
        store, path = stores[form], tmp_path / ("run.bag" if form == "ros1" else "run")
        plugin = rosbag2.StoragePlugin.MCAP if form == "mcap" else rosbag2.StoragePlugin.SQLITE3
        serialise = store.serialize_ros1 if form == "ros1" else store.serialize_cdr
        with rosbag1.Writer(path) if form == "ros1" else rosbag2.Writer(path, version=9, storage_plugin=plugin) as out:
            links = {name: out.add_connection(name, kind, typestore=store) for name, (kind, _) in topics.items()}
            for index in range(count):
                seconds, nanoseconds = divmod(index * 10**7, 10**9)
                header = {"stamp": {"sec": stamps_from + seconds, "nanosec": nanoseconds}}
                for name, (kind, values) in topics.items():
                    data = serialise(build(store, kind, {"header": header, **values}), kind)
                    out.write(links[name], START * 10**9 + index * 10**7 + 2 * 10**6, data)
        if form == "sqlite":  # as Foxy and Humble write it
            with closing(sqlite3.connect(path / "run.db3", isolation_level=None)) as database:
                database.execute("drop table message_definitions")
        return path

    return write


def png(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def rvl(pixels):
    """Wilson's coder, a pixel at a time."""
    numbers, rest, previous = [], pixels.ravel().tolist(), 0
    while rest:
        zeros = next((index for index, value in enumerate(rest) if value), len(rest))
        run = next((index for index, value in enumerate(rest[zeros:]) if not value), len(rest) - zeros)
        numbers += [zeros, run]
        for value in rest[zeros : zeros + run]:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        rest = rest[zeros + run :]
    digits = ""
    for octal in (f"{number:o}"[::-1] for number in numbers):
        digits += "".join(f"{int(digit) + 8:x}" for digit in octal[:-1]) + octal[-1]
    words = [int(digits[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(digits), 8)]
    return struct.pack(f"<{2 + len(words)}I", *pixels.shape[::-1], *words)


LENS = ("sensor_msgs/msg/CameraInfo", {"width": 8, "height": 6, "k": [4, 0, 3.5, 0, 4.1, 2.5, 0, 0, 1]})
RAW = {"width": 8, "height": 6, "encoding": "16UC1", "step": 16, "data": list(PIXELS.tobytes())}
IMU = ("sensor_msgs/msg/Imu", {"angular_velocity": {"y": 2}, "linear_acceleration": {"z": 9.8}})


@pytest.mark.parametrize("form", ["ros1", "sqlite", "mcap"])
def test_standard_messages(imported, bag, session, form):
    joints = {"name": list(session.robot.joints)[::-1], "position": range(12), "effort": range(12)}
    topics = {
        "/camera/depth/image_rect_raw": ("sensor_msgs/msg/Image", RAW),
        "/camera/aligned_depth_to_color/image_raw": ("sensor_msgs/msg/Image", RAW),
        "/camera/depth/camera_info": LENS,
        "/camera/imu": IMU,
        "/imu/data": IMU,
        "/joint_states": ("sensor_msgs/msg/JointState", joints),
        "/cmd_vel": ("geometry_msgs/msg/Twist", {"linear": {"x": 1}, "angular": {"z": 0.5}}),
        "/body": ("geometry_msgs/msg/PoseStamped", {"pose": {"position": {"z": 3}, "orientation": {"w": 1}}}),
    }
    read, report = imported(bag(form, topics), mocap="/body")
    channels = read.channels
    assert set(channels) == {"joints", "imu", "camera_imu", "operator", "mocap"}
    assert channels["joints"]["torque"][0].tolist() == list(range(12))[::-1] and "velocity" not in channels["joints"]
    assert channels["imu"]["gyro"][0].tolist() == [0, 2, 0] and "quat_xyzw" not in channels["imu"]
    assert channels["operator"]["command"][0].tolist() == [1, 0, 0.5] and channels["mocap"]["position"][0, 2] == 3
    assert (len(read.depth), read.depth.intrinsics, read.depth.time[0]) == (20, session.depth.intrinsics, START)
    np.testing.assert_array_equal(next(read.depth.read([3])), PIXELS)
    assert "aligned_depth_to_color" in report and not read.events


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("Image", {**RAW, "encoding": "32FC1", "step": 32, "data": list((PIXELS / 1000).astype("f4").tobytes())}),
        ("CompressedImage", {"format": "16UC1; compressedDepth png", "data": list(bytes(12) + png(PIXELS))}),
        ("CompressedImage", {"format": "16UC1; compressedDepth rvl", "data": list(bytes(12) + rvl(PIXELS))}),
        ("CompressedImage", {"format": "16UC1; png compressed", "data": list(png(PIXELS))}),
    ],
)
def test_depth_encodings(imported, bag, kind, values):
    topics = {"/camera/depth/camera_info": LENS, "/camera/depth/image_rect_raw/x": (f"sensor_msgs/msg/{kind}", values)}
    np.testing.assert_array_equal(next(imported(bag("mcap", topics, 2))[0].depth.read([0])), PIXELS)


def test_lite3_ros_has_negated_joints_and_a_steady_clock(imported, bag):
    joints = ("sensor_msgs/msg/JointState", {"name": LITE3_ROS, "position": [0, 0.67, -1.35] * 4})
    read, _ = imported(bag("sqlite", {"/joint_states": joints}, stamps_from=4000))
    assert read.channels["joints"]["position"][0, :3].tolist() == [0, -0.67, 1.35]
    assert read.channels["joints"].time[0] == 4000
    np.testing.assert_allclose(align(read).channels["joints"].time - START, 0.002 + np.arange(20) / 100, atol=1e-5)


@pytest.mark.parametrize("unit", [1, 180 / np.pi])
def test_drdds(imported, bag, unit):
    attitude = Rotation.from_euler("xyz", [0.02, -0.05, 0.06])
    imu = dict(zip(("roll", "pitch", "yaw"), unit * attitude.as_euler("xyz"), strict=True))
    imu.update(zip(("acc_x", "acc_y", "acc_z"), attitude.inv().apply([0, 0, 9.8]), strict=True))
    joints = {"joints_data": [{"position": index, "torque": 2, "velocity": 3, "kp": 30} for index in range(16)]}
    topics = {
        "/IMU_DATA": ("drdds/msg/ImuData", {"data": imu}),
        "/JOINTS_DATA": ("drdds/msg/JointsData", {"data": joints}),
        "/JOINTS_CMD": ("drdds/msg/JointsDataCmd", {"data": joints}),
    }
    channels = imported(bag("sqlite", topics))[0].channels
    np.testing.assert_allclose(channels["imu"]["quat_xyzw"][0], attitude.as_quat(), atol=1e-6)
    assert [channels["joints"][name][0, 11] for name in ("position", "torque", "velocity")] == [11, 2, 3]
    assert channels["targets"]["kp"][0, 0] == 30


def test_unitree(imported, bag):
    state = {"motor_state": [{"q": index} for index in range(20)], "foot_force": [1, 2, 3, 4], "tick": 5}
    state["imu_state"] = {"quaternion": [1, 0, 0, 0]}
    command = {"motor_cmd": [{"q": 0.5, "dq": 16000, "kp": 20, "kd": 1}] * 20}
    path = bag(
        "sqlite", {"/lowstate": ("unitree_go/msg/LowState", state), "/lowcmd": ("unitree_go/msg/LowCmd", command)}
    )
    with pytest.raises(InputError, match="--robot"):
        imported(path)
    channels = imported(path, robot="go2")[0].channels
    assert channels["joints"]["position"][0].tolist() == [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]
    assert channels["foot_force"]["force"][0].tolist() == [2, 1, 4, 3]
    assert channels["imu"]["quat_xyzw"][0].tolist() == [0, 0, 0, 1]
    assert [channels["targets"][name][0, 0] for name in ("position", "kp", "velocity", "kd")] == [0.5, 20, 0, 0]


@pytest.mark.parametrize("form", ["ros1", "sqlite", "mcap"])
def test_a_cut_bag_is_read_up_to_the_cut(imported, bag, form):
    path = bag(form, {"/imu/data": IMU}, 4000)
    file = path if path.is_file() else next(path.glob("run.*"))
    file.write_bytes(file.read_bytes()[: int(0.85 * file.stat().st_size)])
    read, report = imported(path)
    assert 2000 < len(read.channels["imu"]) < 4000 and "cut short" in report
    assert (read.channels["imu"]["gyro"] == [0, 2, 0]).all()


def test_images_in_metres_keep_their_unit_and_take_the_rectified_lens(imported, bag):
    metres = {**RAW, "encoding": "32FC1", "step": 32, "data": list((PIXELS / 1000).astype("f4").tobytes())}
    topics = {
        "/camera/depth/coloured": ("sensor_msgs/msg/Image", {**RAW, "encoding": "rgb8"}),
        "/camera/depth/image_rect": ("sensor_msgs/msg/Image", metres),
        "/camera/depth/camera_info": (LENS[0], {**LENS[1], "p": [5, 0, 3, 0, 0, 5, 2, 0, 0, 0, 1, 0]}),
    }
    depth = imported(bag("ros1", topics, 2), map_text="depth: {metres_per_count: 1.0e-4}")[0].depth
    np.testing.assert_allclose(next(depth.metres([0])), PIXELS / 1000, rtol=1e-6)
    assert (depth.intrinsics.fx, depth.intrinsics.cy) == (5, 2)


def test_a_topic_cannot_feed_a_channel_of_another_kind(imported, bag):
    with pytest.raises(InputError, match="but not joints"):
        imported(bag("ros1", {"/imu": IMU}), map_text="topics: {/imu: joints}")


def test_the_parts_of_a_killed_compressed_bag_are_each_read_once(imported, bag, tmp_path):
    data = next(bag("mcap", {"/imu": IMU}).glob("*.mcap")).read_bytes()
    (folder := tmp_path / "day/walk").mkdir(parents=True)
    (folder / "walk_0.mcap").write_bytes(data[:100])
    (folder / "walk_1.mcap").write_bytes(data)
    (folder / "walk_1.mcap.zstd").write_bytes(zstandard.compress(data))
    read, report = imported(tmp_path / "day")
    assert len(read.channels["imu"]) == 20 and "cut short" in report


@pytest.mark.parametrize("compression", rosbag1.Writer.CompressionFormat)
def test_compressed_ros1_bags(imported, stores, tmp_path, compression):
    writer, store = rosbag1.Writer(tmp_path / "run.bag"), stores["ros1"]
    writer.set_compression(compression)
    with writer:
        link = writer.add_connection("/imu", IMU[0], typestore=store)
        writer.write(link, START * 10**9, store.serialize_ros1(build(store, *IMU), IMU[0]))
    assert imported(tmp_path / "run.bag")[0].channels["imu"]["gyro"].tolist() == [[0, 2, 0]]
