"""Writes session files, whole or as the data arrive."""

from __future__ import annotations

import glob
import json
import os
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, BinaryIO, Iterator

import numpy as np

from recorder import limits
from recorder.description import RobotDescription
from recorder.errors import InputError
from recorder.session import Channel, Event, Session
from recorder.storage.container import Container
from recorder.storage.layout import FORMAT_VERSION, IMAGES, MESSAGE_RECORD, Camera, Layout, Stream, log_times
from recorder.storage.messages import log_message
from recorder.storage.tally import Tally

_FRAME_STAMPS = ("arrival", "domain", "sensor_time")
_CHUNK_BYTES = 1 << 20
_EVENTS_IN_OVERVIEW = 100


@dataclass(frozen=True)
class Frame:
    camera: Camera
    time: float
    number: int
    pixels: np.ndarray
    stamps: dict[str, float]
    clock: str = "host"


@dataclass
class _Open:
    layout: Layout
    channel_ids: list[int]
    tally: Tally


class SessionWriter:
    """Whatever was added before a `flush` survives the loss of the process."""

    def __init__(self, file: BinaryIO, robot: RobotDescription) -> None:
        self.robot = robot
        self._file = file
        self._container = Container(file)
        self._streams: dict[Stream, _Open] = {}
        self._topics: set[str] = set()
        self._frame_stamps: dict[tuple[Camera, str], list[dict[str, Any]]] = {}
        self.metadata: dict[str, str] = {}
        self._events: deque[Event] = deque(maxlen=_EVENTS_IN_OVERVIEW)
        self._event_count = self.signal_bytes = 0
        header = {"format_version": str(FORMAT_VERSION), "robot": json.dumps(robot.to_dict())}
        self._container.add_metadata("pietwin", header)
        self._event_channel = self._container.add_topic("/events", log_message(0, "", "").schema, {})

    @property
    def size(self) -> int:
        return self._container.size

    @property
    def tallies(self) -> list[Tally]:
        return [entry.tally for stream, entry in self._streams.items() if stream.name != IMAGES]

    @property
    def cameras(self) -> set[tuple[Camera, str]]:
        """The settings and clocks of the frames so far."""
        return {(stream.camera, stream.clock) for stream in self._streams if stream.camera}

    def add(self, name: str, channel: Channel) -> None:
        self._add(Stream.of(name, channel.clock, channel.signals), channel.time, channel.signals)

    def add_frame(self, frame: Frame) -> None:
        lens = frame.camera.intrinsics
        if frame.pixels.shape != (lens.height, lens.width):
            raise InputError(
                f"A depth frame has the shape {frame.pixels.shape}, but its intrinsics are for "
                f"{lens.width} x {lens.height} pixels."
            )
        stream = Stream(IMAGES, frame.clock, (("pixels", "uint16", frame.pixels.shape),), frame.camera)
        self._add(stream, np.array([frame.time]), {"pixels": frame.pixels})
        pending = self._frame_stamps.setdefault((frame.camera, frame.clock), [])
        pending.append({"time": frame.time, "number": frame.number, **frame.stamps})
        if len(pending) >= 1000:
            self._write_frame_stamps()

    def add_event(self, event: Event) -> None:
        time = log_times(np.array([event.time]))
        data = log_message(event.time, event.kind, event.text).template
        head = MESSAGE_RECORD.pack(5, MESSAGE_RECORD.size - 9 + len(data), self._event_channel, 0, time[0], time[0])
        self._container.add_chunk(head + data, time, [self._event_channel], [0])
        self._events.append(event)
        self._event_count += 1

    def add_metadata(self, entries: dict[str, str]) -> None:
        if entries:
            self.metadata.update({str(key): str(value) for key, value in entries.items()})
            self._container.add_metadata("session", self.metadata)

    def flush(self) -> None:
        self._write_frame_stamps()
        overview = {
            "streams": [vars(tally) for tally in self.tallies],
            "metadata": self.metadata,
            "events": [astuple(event) for event in self._events],
            "event_count": self._event_count,
        }
        self._container.add_note(json.dumps(overview, default=float).encode())
        self._file.flush()

    def finish(self) -> None:
        self.flush()
        self._container.finish()
        self._file.flush()

    def _write_frame_stamps(self) -> None:
        for (camera, clock), rows in self._frame_stamps.items():
            signals = {name: np.array([row.get(name, np.nan) for row in rows], float) for name in _FRAME_STAMPS}
            signals["number"] = np.array([row["number"] for row in rows], np.int64)
            self._add(Stream.of("depth", clock, signals, camera), np.array([row["time"] for row in rows]), signals)
        self._frame_stamps.clear()

    def _add(self, stream: Stream, time: np.ndarray, signals: dict[str, np.ndarray]) -> None:
        if not len(time):
            return
        time = np.asarray(time, float)
        if not (np.abs(time) < limits.TIME_S).all():
            raise InputError(
                f"{stream.name} has the time {time[np.argmax(~(np.abs(time) < limits.TIME_S))]:g} s, "
                "which no clock reads. Is it in another unit than seconds?"
            )
        entry = self._streams.get(stream) or self._open(stream)
        step = max(_CHUNK_BYTES // entry.layout.size, 1)
        for start in range(0, len(time), step):
            part = slice(start, start + step)
            values = signals if len(time) == 1 else {name: rows[part] for name, rows in signals.items()}
            rows = entry.layout.encode(entry.channel_ids, entry.tally.count + start, time[part], values)
            self._container.add_chunk(rows, log_times(time[part]), entry.channel_ids, entry.layout.starts)
        entry.tally.add(time)
        self.signal_bytes += len(time) * stream.sample_bytes * (stream.name != IMAGES)

    def _open(self, stream: Stream) -> _Open:
        if len(self._streams) >= limits.STREAMS:
            raise InputError(f"A session holds at most {limits.STREAMS} streams.")
        layout = Layout(stream, self.robot.joints)
        topic, copy = "/" + stream.name, 1
        while topic in self._topics:
            copy += 1
            topic = f"/{stream.name}_{copy}"
        self._topics.add(topic)
        ids = [
            self._container.add_topic(topic + suffix, message.schema, {} if index else {"stream": stream.to_json()})
            for index, (suffix, message) in enumerate(layout.messages.items())
        ]
        self._streams[stream] = _Open(layout, ids, Tally(stream.name, stream.clock, list(layout.shapes)))
        return self._streams[stream]


def _must_be_new(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and a recording is never overwritten. Choose another name.")


def create(path: Path) -> BinaryIO:
    _must_be_new(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("xb")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def new_session(path: Path, robot: RobotDescription) -> Iterator[SessionWriter]:
    """The file appears whole when the block ends, or not at all. What a killed attempt left behind is removed."""
    _must_be_new(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        for stale in path.parent.glob(f".{glob.escape(path.name)}.[0-9]*.partial"):
            stale.unlink(missing_ok=True)
        with create(partial) as file:
            writer = SessionWriter(file, robot)
            yield writer
            writer.finish()
        _must_be_new(path)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def frames_of(session: Session) -> Iterator[Frame]:
    if depth := session.depth:
        camera = Camera(depth.intrinsics, float(depth.metres_per_count))
        for index, pixels in enumerate(depth.read(range(len(depth)))):
            stamps = {name: values[index] for name, values in depth.stamps.items()}
            yield Frame(camera, depth.time[index], depth.number[index], pixels, stamps, depth.clock)


def write_session(path: str | Path, session: Session) -> None:
    with new_session(Path(path), session.robot) as writer:
        writer.add_metadata(session.metadata)
        for event in session.events:
            writer.add_event(event)
        for name, channel in session.channels.items():
            writer.add(name, channel)
        for frame in frames_of(session):
            writer.add_frame(frame)
