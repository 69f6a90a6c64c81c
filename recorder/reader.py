"""Reads session files, including those that were cut short."""

from __future__ import annotations

import json
import mmap
import struct
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Iterator, Sequence

import numpy as np
from mcap import records
from mcap.exceptions import McapError

from recorder import limits
from recorder.description import RobotDescription
from recorder.errors import InputError
from recorder.session import CHANNELS, Channel, Depth, Event, Session
from recorder.storage import container
from recorder.storage.container import Chunk
from recorder.storage.layout import FORMAT_VERSION, MESSAGE_RECORD, Layout, Stream
from recorder.storage.messages import read_log_message
from recorder.storage.tally import Tally

_CUT_SHORT = "The recording was cut short. It is read up to the cut."


@dataclass(frozen=True)
class Overview:
    robot: RobotDescription
    streams: list[Tally]
    metadata: dict[str, str]
    events: list[Event]
    """The latest ones, of `event_count`."""
    event_count: int
    cut_short: bool


def is_session(path: str | Path) -> bool:
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        head = file.read(64)
    return head.startswith(container.MAGIC) and container.LIBRARY.encode() in head


def read_overview(path: str | Path) -> Overview:
    """Takes the same short time whatever the session's length."""
    with _opened(Path(path)) as (file, robot), mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        note = json.loads(container.last_note(data) or "{}")
        streams = [Tally(**entry) for entry in note.get("streams", [])]
        events = [Event(*entry) for entry in note.get("events", [])]
        cut_short = data[-len(container.MAGIC) :] != container.MAGIC
        return Overview(robot, streams, note.get("metadata", {}), events, note.get("event_count", 0), cut_short)


def read_session(path: str | Path) -> Session:
    """Samples keep their raw clocks and the order in which they were written."""
    path = Path(path)
    with _opened(path) as (file, robot):
        layouts: dict[int, Layout] = {}
        chunks: dict[int, list[Chunk]] = {}
        metadata, finished, event_channel = {}, False, 0
        for record in container.scan(file):
            if isinstance(record, Chunk):
                chunks.setdefault(record.channel, []).append(record)
            elif isinstance(record, records.Channel) and "stream" in record.metadata:
                layouts[record.id] = Layout(Stream.from_json(record.metadata["stream"]), robot.joints)
            elif isinstance(record, records.Channel) and record.topic == "/events":
                event_channel = record.id
            elif isinstance(record, records.Metadata) and record.name == "session":
                metadata.update(record.metadata)
            finished = isinstance(record, container.Finished)

        events = _read_events(file, chunks.get(event_channel, []))
        streams = [(layout, chunks[number]) for number, layout in layouts.items() if number in chunks]
        _check_size(path, streams)
        named = [(layout.stream.name, _read_channel(file, layout, own, events)[0]) for layout, own in streams
                 if not layout.stream.camera]  # fmt: skip
        channels = _choose_sources([(name, channel) for name, channel in named if len(channel)])
        depth = _read_depth(path.resolve(), file, streams, events)
    if not finished:
        ends = [float(source.time[-1]) for source in [*channels.values(), depth] if source]
        events.append(Event(max(ends, default=0.0), "cut_short", _CUT_SHORT))
    return Session(robot, channels, depth, events, metadata)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, RobotDescription]]:
    try:
        with path.open("rb") as file:
            if not is_session(path):
                raise InputError(f"{path} is not a session file. `pietwin import` makes one from other recordings.")
            header = list(islice(container.scan(file), 2))[-1]
            if not isinstance(header, records.Metadata):
                raise InputError(f"{path} was cut short before anything was recorded.")
            if int(header.metadata["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{path} has a newer format than this PIE Twin reads. Upgrade PIE Twin.")
            yield file, RobotDescription.from_dict(json.loads(header.metadata["robot"]), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (McapError, struct.error, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged: the description of its channels cannot be read.") from error


def _check_size(path: Path, streams: list[tuple[Layout, list[Chunk]]]) -> None:
    size = sum(
        sum(chunk.rows for chunk in chunks) * (8 + 8 * sum(int(np.prod(shape)) for shape in layout.shapes.values()))
        for layout, chunks in streams
        if layout.stream.name != "depth/image"
    )
    if size > limits.SIGNAL_BYTES:
        raise InputError(f"{path} holds {size / 2**30:.0f} GB of signals. The limit is {limits.SIGNAL_BYTES >> 30} GB.")


def _read_events(file: BinaryIO, chunks: list[Chunk]) -> list[Event]:
    messages = (container.read_chunk(file, chunk.offset, chunk.length) for chunk in chunks)
    return [Event(*read_log_message(data[MESSAGE_RECORD.size :])) for data in messages if data]


def _read_channel(file: BinaryIO, layout: Layout, chunks: list[Chunk], events: list[Event]) -> tuple[Channel, Any]:
    """Also returns which of the written rows these are."""
    count = sum(chunk.rows for chunk in chunks)
    signals = {name: np.empty((count, *shape), layout.dtypes[name]) for name, shape in layout.shapes.items()}
    time, whole, start = np.empty(count), np.ones(count, bool), 0
    for chunk in chunks:
        part = slice(start, start + chunk.rows)
        rows = container.read_chunk(file, chunk.offset, chunk.length, chunk.rows * layout.size)
        if rows:
            layout.decode(rows, time[part], {name: values[part] for name, values in signals.items()})
        else:
            whole[part] = False
        start = part.stop
    channel = Channel(time, signals, layout.stream.clock)
    if not whole.all():
        channel = channel.rows(whole)
        text = f"Part of {layout.stream.name} is damaged in the file, and is left out."
        events.append(Event(float(channel.time[0]) if len(channel) else 0.0, "damaged", text))
    return channel, np.flatnonzero(whole)


def _choose_sources(named: list[tuple[str, Channel]]) -> dict[str, Channel]:
    """The fullest source of each kind takes the kind's plain name."""

    def fullness(entry: tuple[str, Channel]) -> tuple[bool, bool, int, int]:
        name, channel = entry
        usual = CHANNELS.get(name.split("/")[0], ("",))
        return "/" not in name, usual[0] in channel, sum(signal in channel for signal in usual), len(channel)

    channels: dict[str, Channel] = {}
    for name, channel in sorted(named, key=fullness, reverse=True):
        kind = name.split("/")[0]
        choices = [kind] * (kind in CHANNELS) + [name] + [f"{name}/{copy}" for copy in range(2, len(named) + 1)]
        channels[next(choice for choice in choices if choice not in channels)] = channel
    return channels


def _read_depth(
    path: Path, file: BinaryIO, streams: list[tuple[Layout, list[Chunk]]], events: list[Event]
) -> Depth | None:
    stamped = [entry for entry in streams if entry[0].stream.camera and entry[0].stream.name == "depth"]
    if not stamped:
        return None
    layout, chunks = max(stamped, key=lambda entry: sum(chunk.rows for chunk in entry[1]))
    camera, clock = layout.stream.camera, layout.stream.clock
    assert camera
    image_layout, images = next(
        (other, own)
        for other, own in [*streams, (layout, [])]
        if (other.stream.camera, other.stream.clock) == (camera, clock) and ("pixels" in other.shapes or not own)
    )
    stamps, written = _read_channel(file, layout, chunks, events)
    if len(images) < sum(chunk.rows for chunk in chunks) or not len(stamps):
        raise InputError(f"{path} is damaged: its depth frames do not match their stamps.")
    if len(stamped) > 1:
        text = "The depth frames have several settings or clocks. Only those with the most common one are used."
        events.append(Event(float(stamps.time[0]), "depth_left_out", text))
    places = np.array([image[:2] for image in images])[written]

    def read(indices: Sequence[int]) -> Iterator[np.ndarray]:
        with path.open("rb") as source:
            for index in indices:
                rows = container.read_chunk(source, int(places[index, 0]), int(places[index, 1]), image_layout.size)
                if rows is None:
                    raise InputError(f"{path} is damaged at depth frame {stamps['number'][index]}.")
                pixels = np.empty((camera.intrinsics.height, camera.intrinsics.width), np.uint16)
                image_layout.decode(rows, np.empty(1), {"pixels": pixels})
                yield pixels

    others = {name: rows for name, rows in stamps.signals.items() if name != "number" and np.isfinite(rows).any()}
    return Depth(stamps.time, stamps["number"], camera.intrinsics, camera.metres_per_count, read, clock, others)
