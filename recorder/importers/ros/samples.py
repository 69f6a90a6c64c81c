"""What each kind of message means, as samples of the session's channels."""

from __future__ import annotations

import re
from typing import Any, Callable, Dict, Iterator, Tuple

import numpy as np

from recorder.errors import InputError
from recorder.importers.intake import Intake
from recorder.importers.ros.files import Topic
from recorder.rotations import quat_from_rpy

Samples = Iterator[Tuple[str, Dict[str, Any]]]
Converter = Callable[[Any], Samples]

_LITE3_ROS = [f"{leg}_Joint{link}" for leg in ("LF", "RF", "LB", "RB") for link in ("", "_1", "_2")]
_UNITREE_LEGS = (1, 0, 3, 2)
_UNITREE_JOINTS = [3 * leg + link for leg in _UNITREE_LEGS for link in range(3)]
_UNITREE_NO_POSITION, _UNITREE_NO_VELOCITY = 2e9, 16000.0
"""What a LowCmd holds to switch a term of the control law off."""
_POSES = ("PoseStamped", "PoseWithCovarianceStamped", "TransformStamped", "Odometry")


class LeftOut(Exception):
    """Says why a topic or a message is not taken."""


def converter(topic: Topic, chosen: str | None, intake: Intake) -> Converter:
    """`chosen` is the channel that the user named for this topic."""
    package, kind, name = topic.type.split("/")[0], topic.type.split("/")[-1], topic.name.lower()
    if package.startswith("unitree") and package != "unitree_hg" and kind in ("LowState", "LowCmd"):
        if intake.robot.name == "lite3":
            raise InputError(f"{topic.name} is a Unitree robot's. Name the robot with --robot, such as go1 or go2.")
        return _low_state if kind == "LowState" else _low_command
    if package == "drdds" and kind in _DRDDS:
        return _DRDDS[kind]
    if topic.type == "sensor_msgs/msg/JointState":
        channel = _channel(topic, chosen, "targets", "joints", re.search("cmd|command|target|desired", name))
        return _JointStates(channel, intake)
    if topic.type == "sensor_msgs/msg/Imu":
        channel = _channel(topic, chosen, "camera_imu", "imu", re.search("camera|realsense|d4[0-9]5|/sample$", name))
        return lambda message: iter([(channel, _imu(message))])
    if package in ("geometry_msgs", "nav_msgs") and kind in _POSES:
        tracked = re.search("mocap|vicon|vrpn|optitrack|natnet|qualisys", name)
        if not (chosen or tracked or "odom" in name or kind == "Odometry"):
            raise LeftOut(f"if it is motion capture, give --mocap {topic.name}")
        channel = _channel(topic, chosen, "mocap", "odometry", tracked)
        return lambda message: iter([(channel, _pose(message))])
    if package == "geometry_msgs" and kind in ("Twist", "TwistStamped"):
        if chosen or "cmd_vel" in name:
            return lambda message: iter([("operator", {"command": _planar(message, 1)})])
        if name.endswith("handle_state"):
            return lambda message: iter([("operator", {"sticks": _planar(message, -1)})])
    raise LeftOut(f"no channel takes its {topic.type}")


def _channel(topic: Topic, chosen: str | None, special: str, usual: str, sounds_special: object) -> str:
    if chosen not in (None, special, usual):
        raise InputError(f"{topic.name} holds {topic.type}, which can feed {usual} or {special}, but not {chosen}.")
    return chosen or (special if sounds_special else usual)


def _xyz(vector: Any) -> tuple[float, ...]:
    return vector.x, vector.y, vector.z


def _planar(message: Any, yaw_sign: int) -> tuple[float, ...]:
    twist = getattr(message, "twist", message)
    return twist.linear.x, twist.linear.y, yaw_sign * twist.angular.z


def _imu(message: Any) -> dict[str, Any]:
    signals = {
        "quat_xyzw": ((*_xyz(message.orientation), message.orientation.w), message.orientation_covariance),
        "gyro": (_xyz(message.angular_velocity), message.angular_velocity_covariance),
        "accel": (_xyz(message.linear_acceleration), message.linear_acceleration_covariance),
    }
    return {name: values for name, (values, covariance) in signals.items() if covariance[0] != -1}


def _pose(message: Any) -> dict[str, Any]:
    if hasattr(message, "transform"):
        position, rotation = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        position, rotation = pose.position, pose.orientation
    signals = {"position": _xyz(position), "quat_xyzw": (*_xyz(rotation), rotation.w)}
    return {**signals, "velocity": _xyz(message.twist.twist.linear)} if hasattr(message, "twist") else signals


class _JointStates:
    def __init__(self, channel: str, intake: Intake) -> None:
        self._channel, self._intake = channel, intake
        self._orders: dict[tuple[str, ...], tuple[list[int], int]] = {}

    def __call__(self, message: Any) -> Samples:
        names = tuple(message.name)
        order, sign = self._orders.get(names) or self._orders.setdefault(names, self._order(names))
        fields = {"position": message.position, "velocity": message.velocity, "torque": message.effort}
        yield (
            self._channel,
            {name: sign * values[order] for name, values in fields.items() if len(values) == len(names)},
        )

    def _order(self, names: tuple[str, ...]) -> tuple[list[int], int]:
        def short(name: str) -> str:
            return re.sub(r"^.*/|_joint$", "", name.lower())

        robot, renamed = self._intake.robot, self._intake.map.joint_names
        given = [short(renamed.get(name, name)) for name in names]
        if set(map(short, robot.joints)) <= set(given):
            return [given.index(short(joint)) for joint in robot.joints], 1
        if robot.name == "lite3" and set(_LITE3_ROS) <= set(names):
            self._intake.note("Lite3_ROS negates the joint angles. They are stored with the model's signs.")
            return [names.index(name) for name in _LITE3_ROS], -1
        raise LeftOut(
            f"its joints ({', '.join(names[:3])}...) are not those of {robot.name}. "
            "Give --robot, or `joint_names` in a map"
        )


def _gather(items: Any, **fields: str) -> dict[str, Any]:
    return {signal: [_field(item, name) for item in items] for signal, name in fields.items()}


def _field(message: Any, spellings: str) -> Any:
    """Unitree's packages spell the same field in several ways."""
    for name in spellings.split():
        if hasattr(message, name):
            return getattr(message, name)
    raise LeftOut(f"it has no field {spellings.split()[0]}")


def _low_state(message: Any) -> Samples:
    motors, imu = _field(message, "motor_state motorState"), _field(message, "imu_state imu")
    fields = {"position": "q", "velocity": "dq", "torque": "tau_est tauEst", "temperature": "temperature"}
    yield "joints", {**_gather([motors[index] for index in _UNITREE_JOINTS], **fields), "tick": message.tick}
    quat_xyzw = imu.quaternion[[1, 2, 3, 0]]
    yield (
        "imu",
        {"quat_xyzw": quat_xyzw, "gyro": imu.gyroscope.copy(), "accel": imu.accelerometer.copy(), "tick": message.tick},
    )
    yield "foot_force", {"force": _field(message, "foot_force footForce")[list(_UNITREE_LEGS)].astype(float)}


def _low_command(message: Any) -> Samples:
    motors = [_field(message, "motor_cmd motorCmd")[index] for index in _UNITREE_JOINTS]
    signals = _gather(motors, position="q", velocity="dq", torque="tau", kp="kp Kp", kd="kd Kd")
    for target, gain, off in (("position", "kp", _UNITREE_NO_POSITION), ("velocity", "kd", _UNITREE_NO_VELOCITY)):
        signals[target], signals[gain] = np.where(np.array(signals[target]) < off, [signals[target], signals[gain]], 0)
    yield "targets", signals


def _drdds_joints(message: Any) -> Samples:
    fields = {"position": "position", "velocity": "velocity", "torque": "torque", "temperature": "motion_temp"}
    yield "joints", _gather(message.data.joints_data[:12], **fields)


def _drdds_targets(message: Any) -> Samples:
    names = ("position", "velocity", "torque", "kp", "kd")
    yield "targets", _gather(message.data.joints_data[:12], **dict(zip(names, names)))


def _drdds_imu(message: Any) -> Samples:
    data = message.data
    gyro, accel = (data.omega_x, data.omega_y, data.omega_z), (data.acc_x, data.acc_y, data.acc_z)
    yield "imu", {"rpy": (data.roll, data.pitch, data.yaw), "gyro": gyro, "accel": accel}


_DRDDS: dict[str, Converter] = {"JointsData": _drdds_joints, "JointsDataCmd": _drdds_targets, "ImuData": _drdds_imu}


def attitude_from_rpy(rpy: np.ndarray, accel: np.ndarray, intake: Intake) -> np.ndarray:
    """The vendor's bridge has published both degrees and radians. Read as radians, degrees disagree with gravity."""
    x, y, z = np.nanmedian(accel, axis=0)
    tilt = np.array([np.arctan2(y, z), np.arctan2(-x, np.hypot(y, z))])
    radians = np.nanmax(np.abs(rpy)) < 2.01 * np.pi and np.nanmedian(np.abs(rpy[:, :2] - tilt).max(1)) < 0.25
    intake.note(f"Roll, pitch and yaw are in {'radians' if radians else 'degrees'}, going by the accelerometer.")
    return quat_from_rpy(rpy if radians else np.radians(rpy))
