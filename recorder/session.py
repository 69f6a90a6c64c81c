"""A session in memory: one array per signal, with depth frames read on demand."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from recorder.description import RobotDescription
from recorder.errors import MissingChannel

CHANNELS = {
    "joints": ("position", "velocity", "torque", "temperature", "tick"),
    "imu": ("gyro", "accel", "quat_xyzw", "tick"),
    "foot_force": ("force",),
    "targets": ("position", "velocity", "torque", "kp", "kd"),
    "operator": ("command",),
    "policy": ("command", "tick", "depth_frame", "observation", "action", "reset"),
    "policy_depth": ("prepared", "depth_frame"),
    "odometry": ("position", "quat_xyzw", "velocity"),
    "mocap": ("position", "quat_xyzw"),
    "camera_imu": ("gyro", "accel"),
}
"""The usual signals of each channel; any may be absent. Joints and feet follow the robot description's order.
`tick` is the robot's own clock in milliseconds; under `policy` it names the state that the step used.
A name with a slash, such as `joints/angles`, is a second source of its kind, or bytes that nobody can decode yet."""

NO_NUMBER = -2
"""For a depth frame whose source does not number them. No policy step names it, so it is matched by time."""


@dataclass(frozen=True)
class Channel:
    """Signals that are sampled together. Each array has one row per entry of `time`."""

    time: np.ndarray
    signals: dict[str, np.ndarray]
    clock: str = "host"
    """Channels with the same name here were stamped by the same clock."""

    def __len__(self) -> int:
        return len(self.time)

    def __contains__(self, signal: str) -> bool:
        return signal in self.signals

    def __getitem__(self, signal: str) -> np.ndarray:
        return self.signals[signal]

    def rows(self, index: Any) -> Channel:
        return replace(self, time=self.time[index], signals={name: rows[index] for name, rows in self.signals.items()})

    def between(self, start: float, end: float) -> Channel:
        """Needs `time` in order, as it is once the session is on one clock."""
        return self.rows(slice(np.searchsorted(self.time, start), np.searchsorted(self.time, end, "right")))

    def latest(self, signal: str, time: Any) -> np.ndarray:
        """The newest sample at each time; the first one before that."""
        return self[signal][np.maximum(np.searchsorted(self.time, time, "right") - 1, 0)]


class Row(NamedTuple):
    """One sample of a channel, for sources that deliver them singly."""

    channel: str
    time: float
    signals: dict[str, Any]


def channels_of(rows: Iterable[Row]) -> Iterator[tuple[str, Channel]]:
    """Rows with the same signals and shapes make one channel."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        shapes = ((name, getattr(value, "shape", ())) for name, value in row.signals.items())
        groups.setdefault((row.channel, *shapes), []).append(row)
    for group in groups.values():
        signals = {name: np.array([row.signals[name] for row in group]) for name in group[0].signals}
        yield group[0].channel, Channel(np.array([row.time for row in group]), signals)


@dataclass(frozen=True)
class Intrinsics:
    """A pinhole camera, with pixel centres on whole numbers."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @property
    def horizontal_fov_deg(self) -> float:
        return float(np.degrees(2 * np.arctan(self.width / 2 / self.fx)))


@dataclass(frozen=True)
class Depth:
    """Raw depth frames: uint16 along the optical axis, 0 where there is no data."""

    time: np.ndarray
    """Each frame's own timestamp."""
    number: np.ndarray
    intrinsics: Intrinsics
    metres_per_count: float
    read: Callable[[Sequence[int]], Iterator[np.ndarray]]
    """Yields the frames at these indices, one at a time. Rising indices are the fast case."""
    clock: str = "host"
    stamps: dict[str, np.ndarray] = field(default_factory=dict)
    """What else is known of each frame: `arrival` on the host's clock, the timestamp's `domain`, `sensor_time`."""

    def __len__(self) -> int:
        return len(self.time)

    def rows(self, index: np.ndarray | slice) -> Depth:
        chosen = np.array(range(len(self))[index], int) if isinstance(index, slice) else np.arange(len(self))[index]
        return replace(
            self,
            time=self.time[chosen],
            number=self.number[chosen],
            read=lambda indices: self.read(chosen[np.asarray(indices, int)].tolist()),
            stamps={name: values[chosen] for name, values in self.stamps.items()},
        )

    def metres(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        return (frame * np.float32(self.metres_per_count) for frame in self.read(indices))


@dataclass(frozen=True)
class Event:
    time: float
    kind: str
    """`marker` for the user's notes; otherwise what happened to the recording, such as `cut_short`."""
    text: str


@dataclass(frozen=True)
class Session:
    robot: RobotDescription
    channels: dict[str, Channel]
    depth: Depth | None = None
    events: list[Event] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)
    """Free text by name. The analysis reads `mass_kg`, `policy_sha256`, `simulated` and `base` (`fixed`: it hangs)."""

    def has(self, channel: str, *signals: str) -> bool:
        return channel in self.channels and all(signal in self.channels[channel] for signal in signals)

    def need(self, channel: str, *signals: str) -> Channel:
        if not self.has(channel, *signals):
            absent = [f"{channel}.{signal}" for signal in signals if not self.has(channel, signal)]
            raise MissingChannel(f"the session has no {', '.join(absent) or channel}")
        return self.channels[channel]

    def need_depth(self) -> Depth:
        if self.depth is None:
            raise MissingChannel("the session has no depth")
        return self.depth
