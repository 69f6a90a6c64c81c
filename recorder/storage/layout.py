"""A stream's samples as equal-sized rows of MCAP records: a standard message, then one for the signals it lacks."""

from __future__ import annotations

import json
import math
import re
import struct
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Sequence

import numpy as np

from recorder import limits
from recorder.errors import InputError
from recorder.session import Intrinsics
from recorder.storage.messages import PRIMITIVES, Message, split_time, standard

FORMAT_VERSION = 1
IMAGES = "depth/image"
MESSAGE_RECORD = struct.Struct("<BQHIQQ")
"""Opcode, length, channel, sequence, log time, publish time."""

_JOINTS = [("position", 0, 12, "position"), ("velocity", 0, 12, "velocity"), ("torque", 0, 12, "effort")]
_IMU = [("quat_xyzw", 0, 4, "orientation.x"), ("gyro", 0, 3, "angular_velocity.x")]
_IMU += [("accel", 0, 3, "linear_acceleration.x")]
_POSE = [("position", 0, 3, "pose.position.x"), ("quat_xyzw", 0, 4, "pose.orientation.x")]
_ODOMETRY = [(*entry[:3], "pose." + entry[3]) for entry in _POSE] + [("velocity", 0, 3, "twist.twist.linear.x")]
_COMMAND = [("command", 0, 2, "twist.linear.x"), ("command", 2, 3, "twist.angular.z")]
_STANDARD_FORMS: dict[str, tuple[str, str, list[tuple[str, int, int, str]]]] = {
    # kind: message type, frame, and where each signal's columns go
    "joints": ("sensor_msgs/JointState", "base", _JOINTS),
    "targets": ("sensor_msgs/JointState", "base", _JOINTS),
    "imu": ("sensor_msgs/Imu", "imu", _IMU),
    "camera_imu": ("sensor_msgs/Imu", "depth_optical", _IMU),
    "operator": ("geometry_msgs/TwistStamped", "base", _COMMAND),
    "mocap": ("geometry_msgs/PoseStamped", "mocap", _POSE),
    "odometry": ("nav_msgs/Odometry", "odom", _ODOMETRY),
}


class Camera(NamedTuple):
    intrinsics: Intrinsics
    metres_per_count: float

    def check(self) -> None:
        lens = self.intrinsics
        limits.check_image(lens.width, lens.height)
        if not (1e-3 < lens.fx < 1e6 and 1e-3 < lens.fy < 1e6 and abs(lens.cx) < 1e6 and abs(lens.cy) < 1e6):
            raise InputError(f"No camera has fx {lens.fx:g}, fy {lens.fy:g}, cx {lens.cx:g}, cy {lens.cy:g} pixels.")
        if not 1e-6 <= self.metres_per_count <= 0.1:
            raise InputError(f"A depth count of {self.metres_per_count:g} m is not between 1e-6 and 0.1 m.")


@dataclass(frozen=True)
class Stream:
    """Everything that the layout follows from. It is stored as the metadata of the stream's first topic."""

    name: str
    clock: str
    signals: tuple[tuple[str, str, tuple[int, ...]], ...]
    """Name, number type and shape of one sample."""
    camera: Camera | None = None
    """Set for `depth`, which holds the frames' stamps, and for `depth/image`, which holds their pixels."""

    @classmethod
    def of(cls, name: str, clock: str, signals: dict[str, np.ndarray], camera: Camera | None = None) -> Stream:
        forms = ((signal, _stored_type(values.dtype), values.shape[1:]) for signal, values in signals.items())
        return cls(name, clock, tuple(sorted(forms)), camera)

    @property
    def sample_bytes(self) -> int:
        """In memory, at the most."""
        return 8 + 8 * sum(math.prod(shape) for _, _, shape in self.signals)

    def to_json(self) -> str:
        camera = self.camera and [asdict(self.camera.intrinsics), self.camera.metres_per_count]
        return json.dumps([self.name, self.clock, self.signals, camera], default=lambda number: number.item())

    @classmethod
    def from_json(cls, text: str) -> Stream:
        name, clock, signals, camera = json.loads(text)
        forms = tuple((str(signal), str(kind), tuple(map(int, shape))) for signal, kind, shape in signals)
        return cls(str(name), str(clock), forms, camera and Camera(Intrinsics(**camera[0]), float(camera[1])))


def _stored_type(dtype: np.dtype) -> str:
    return dtype.name if dtype.name in PRIMITIVES else "int64" if dtype.kind in "iu" else "float64"


class _Slot(NamedTuple):
    signal: str
    columns: slice
    dtype: np.dtype
    offset: int


class Layout:
    def __init__(self, stream: Stream, joints: Sequence[str]) -> None:
        self.stream = stream
        self.messages: dict[str, Message] = {}
        """By the end of their topic's name."""
        self.starts: list[int] = []
        self.size = 0
        self._slots: list[_Slot] = []
        self.shapes = {signal: shape for signal, _, shape in stream.signals}
        if stream.name != IMAGES and stream.sample_bytes > limits.SAMPLE_BYTES:
            raise InputError(f"One sample of {stream.name} has more than {limits.SAMPLE_BYTES >> 20} MB, the limit.")
        if stream.camera:
            stream.camera.check()
            self._add_camera(stream.camera.intrinsics)
        elif stream.name.split("/")[0] in _STANDARD_FORMS:
            self._add_standard(joints)
        self._add_the_rest()
        self.dtypes = {slot.signal: slot.dtype for slot in self._slots}

    def encode(self, channel_ids: Sequence[int], sequence: int, time: np.ndarray, signals: Any) -> np.ndarray:
        template = b"".join(
            MESSAGE_RECORD.pack(5, MESSAGE_RECORD.size - 9 + len(message.template), channel, 0, 0, 0) + message.template
            for channel, message in zip(channel_ids, self.messages.values())
        )
        rows = np.tile(np.frombuffer(template, np.uint8), len(time))
        seconds, nanoseconds = split_time(time)
        for start in self.starts:
            self._view(rows, "<u4", start + 11, 1)[:, 0] = (sequence + np.arange(len(time))) % 2**32
            self._view(rows, "<u8", start + 15, 2)[:] = log_times(time)[:, None]
            self._view(rows, "<i4", start + MESSAGE_RECORD.size + 4, 2)[:] = np.column_stack([seconds, nanoseconds])
        for slot in self._slots:
            self._slot_view(rows, slot)[:] = np.reshape(signals[slot.signal], (len(time), -1))[:, slot.columns]
        return rows

    def decode(self, rows: bytes, time: np.ndarray, signals: dict[str, np.ndarray]) -> None:
        """Fills `time` and `signals`, which have one entry per row."""
        stamp = self._view(rows, "<i4", MESSAGE_RECORD.size + 4, 2)
        time[:] = stamp[:, 0] + stamp[:, 1] / 1e9
        for slot in self._slots:
            signals[slot.signal].reshape(len(time), -1)[:, slot.columns] = self._slot_view(rows, slot)

    def _view(self, rows: Any, dtype: Any, offset: int, width: int) -> np.ndarray:
        return np.ndarray((len(rows) // self.size, width), dtype, rows, offset, (self.size, np.dtype(dtype).itemsize))

    def _slot_view(self, rows: Any, slot: _Slot) -> np.ndarray:
        return self._view(rows, slot.dtype, slot.offset, slot.columns.stop - slot.columns.start)

    def _add(self, suffix: str, message: Message, places: list[tuple[str, int, int, str, Any]]) -> None:
        for signal, start, stop, path, dtype in places:
            offset = self.size + MESSAGE_RECORD.size + message.offsets[path]
            self._slots.append(_Slot(signal, slice(start, stop), np.dtype(dtype), offset))
        self.messages[suffix] = message
        self.starts.append(self.size)
        self.size += MESSAGE_RECORD.size + len(message.template)

    def _add_standard(self, joints: Sequence[str]) -> None:
        kind, frame, places = _STANDARD_FORMS[self.stream.name.split("/")[0]]
        widths = {signal: (stop,) for signal, _, stop, _ in places}
        present = [place for place in places if self.shapes.get(place[0]) == widths[place[0]]]
        constants: dict[str, Any] = {"header.frame_id": frame, "child_frame_id": "base", "name": joints}
        for place in places:
            path = place[3]
            if place not in present:  # as the Imu message marks a field that it does not carry
                constants[path.replace(".x", "_covariance")] = [-1] + [0] * 8 if ".x" in path else ()
            elif "." not in path:
                constants[path] = np.zeros(12)
        if present:
            self._add("", standard(kind, constants), [(*place, "<f8") for place in present])

    def _add_camera(self, lens: Intrinsics) -> None:
        frame = {"header.frame_id": "depth_optical", "width": lens.width, "height": lens.height}
        if "pixels" in self.shapes:
            count = lens.width * lens.height
            image = {**frame, "encoding": "16UC1", "step": 2 * lens.width, "data": np.zeros(2 * count, np.uint8)}
            self._add("", standard("sensor_msgs/Image", image), [("pixels", 0, count, "data", "<u2")])
            return
        k = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
        matrices = {"d": np.zeros(5), "k": k.ravel(), "r": np.eye(3).ravel(), "p": (k @ np.eye(3, 4)).ravel()}
        info = standard("sensor_msgs/CameraInfo", {**frame, **matrices, "distortion_model": "plumb_bob"})
        self._add("/camera_info", info, [])

    def _add_the_rest(self) -> None:
        placed = {slot.signal for slot in self._slots}
        fields, places = ["std_msgs/Header header"], []
        for signal, kind, shape in self.stream.signals:
            if signal in placed:
                continue
            width = math.prod(shape)
            if not 0 < width <= limits.SIGNAL_WIDTH or not re.fullmatch(r"[a-z][a-z0-9_]*", signal):
                raise InputError(
                    f"{self.stream.name}.{signal} cannot be stored: a signal has a lower-case name "
                    f"and from 1 to {limits.SIGNAL_WIDTH} numbers per sample."
                )
            fields.append(f"{kind}[{width}] {signal}" if shape else f"{kind} {signal}")
            places.append((signal, 0, width, signal, PRIMITIVES[kind]))
        if places or not self.messages:
            name = re.sub(r"[^A-Za-z0-9]", "", self.stream.name.title())
            self._add("/extra" if self.messages else "", Message(f"pietwin/{name}", ";".join(fields), {}), places)


def log_times(time: np.ndarray) -> np.ndarray:
    """MCAP has no time before zero. The message's own stamp keeps it."""
    seconds, nanoseconds = split_time(time)
    return np.maximum(seconds * 10**9 + nanoseconds, 0)
