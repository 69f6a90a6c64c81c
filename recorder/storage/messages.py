"""ROS 2 messages of a fixed size, so that thousands are encoded or decoded as one array."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np

PRIMITIVES = {
    "bool": np.dtype("?"),
    **{name: np.dtype(name) for name in ("uint8", "uint32", "int32", "int64", "float32", "float64")},
}
_HEADER = "std_msgs/Header header"
STANDARD = {
    "builtin_interfaces/Time": "int32 sec;uint32 nanosec",
    "std_msgs/Header": "builtin_interfaces/Time stamp;string frame_id",
    "geometry_msgs/Vector3": "float64 x;float64 y;float64 z",
    "geometry_msgs/Point": "float64 x;float64 y;float64 z",
    "geometry_msgs/Quaternion": "float64 x;float64 y;float64 z;float64 w",
    "geometry_msgs/Pose": "geometry_msgs/Point position;geometry_msgs/Quaternion orientation",
    "geometry_msgs/Twist": "geometry_msgs/Vector3 linear;geometry_msgs/Vector3 angular",
    "geometry_msgs/PoseStamped": f"{_HEADER};geometry_msgs/Pose pose",
    "geometry_msgs/TwistStamped": f"{_HEADER};geometry_msgs/Twist twist",
    "geometry_msgs/PoseWithCovariance": "geometry_msgs/Pose pose;float64[36] covariance",
    "geometry_msgs/TwistWithCovariance": "geometry_msgs/Twist twist;float64[36] covariance",
    "nav_msgs/Odometry": f"{_HEADER};string child_frame_id;geometry_msgs/PoseWithCovariance pose;"
    "geometry_msgs/TwistWithCovariance twist",
    "sensor_msgs/JointState": f"{_HEADER};string[] name;float64[] position;float64[] velocity;float64[] effort",
    "sensor_msgs/Imu": f"{_HEADER};geometry_msgs/Quaternion orientation;float64[9] orientation_covariance;"
    "geometry_msgs/Vector3 angular_velocity;float64[9] angular_velocity_covariance;"
    "geometry_msgs/Vector3 linear_acceleration;float64[9] linear_acceleration_covariance",
    "sensor_msgs/Image": f"{_HEADER};uint32 height;uint32 width;string encoding;uint8 is_bigendian;uint32 step;"
    "uint8[] data",
    "sensor_msgs/RegionOfInterest": "uint32 x_offset;uint32 y_offset;uint32 height;uint32 width;bool do_rectify",
    "sensor_msgs/CameraInfo": f"{_HEADER};uint32 height;uint32 width;string distortion_model;float64[] d;"
    "float64[9] k;float64[9] r;float64[12] p;uint32 binning_x;uint32 binning_y;sensor_msgs/RegionOfInterest roi",
    "rcl_interfaces/Log": "builtin_interfaces/Time stamp;uint8 level;string name;string msg;string file;"
    "string function;uint32 line",
}
_FIELD = re.compile(r"([\w/]+)(?:\[(\d*)\])? (\w+)")
_LITTLE_ENDIAN_CDR = b"\x00\x01\x00\x00"


@dataclass
class Message:
    """One serialised message whose constant fields are filled in, and where each of its fields lies."""

    type: str
    definition: str
    """Fields separated by semicolons."""
    constants: dict[str, Any]
    """By dotted path. A sequence takes its length from here; whatever is left out is zero or empty."""
    template: bytearray = field(init=False)
    offsets: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        self.template, self.offsets = bytearray(_LITTLE_ENDIAN_CDR), {}
        self._lay_out(self.definition, "")

    @property
    def schema(self) -> tuple[str, bytes]:
        """The name and text that MCAP's `ros2msg` encoding asks for."""
        parts, pending = {}, [self.definition]
        while pending:
            for kind, _, _ in _FIELD.findall(pending.pop()):
                if kind in STANDARD:
                    parts[kind] = f"{'=' * 80}\nMSG: {kind}\n{STANDARD[kind]}"
                    pending.append(STANDARD[kind])
        text = "\n".join([self.definition, *parts.values(), ""])
        return self.type.replace("/", "/msg/"), text.replace(";", "\n").encode()

    def _lay_out(self, definition: str, prefix: str) -> None:
        for match in _FIELD.finditer(definition):
            kind, size, name = match.groups()
            path = prefix + name
            if kind in STANDARD:
                self._lay_out(STANDARD[kind], path + ".")
                continue
            value = self.constants.get(path, () if size == "" else "" if kind == "string" else 0)
            count = len(value) if size == "" else int(size or 1)
            if size == "":
                self._append(struct.pack("<I", count), 4)
            if kind == "string":
                for text in value if size == "" else [value]:
                    self._append(struct.pack("<I", len(text.encode()) + 1) + text.encode() + b"\0", 4)
            elif count:
                numbers = np.full(count, value, PRIMITIVES[kind])
                self.offsets[path] = self._append(numbers.tobytes(), numbers.itemsize)

    def _append(self, data: bytes, alignment: int) -> int:
        self.template += bytes(-(len(self.template) - len(_LITTLE_ENDIAN_CDR)) % alignment) + data
        return len(self.template) - len(data)


def standard(kind: str, constants: dict[str, Any]) -> Message:
    return Message(kind, STANDARD[kind], constants)


def log_message(time: float, name: str, text: str) -> Message:
    seconds, nanoseconds = split_time(np.array(time))
    stamp = {"stamp.sec": seconds, "stamp.nanosec": nanoseconds}
    return standard("rcl_interfaces/Log", {**stamp, "level": 20, "name": name, "msg": text})


def read_log_message(data: bytes) -> tuple[float, str, str]:
    seconds, nanoseconds, length = struct.unpack_from("<iI4xI", data, 4)
    name, text_at = data[20 : 19 + length], 20 + length + -length % 4
    text = data[text_at + 4 : text_at + 3 + struct.unpack_from("<I", data, text_at)[0]]
    return seconds + nanoseconds / 1e9, name.decode(errors="replace"), text.decode(errors="replace")


def split_time(time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    whole = np.floor(time)
    carry, nanoseconds = np.divmod(np.rint((time - whole) * 1e9).astype(np.int64), 10**9)
    return whole.astype(np.int64) + carry, nanoseconds
