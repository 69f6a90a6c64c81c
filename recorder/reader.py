"""Reads session files, including those that were cut short."""

from __future__ import annotations

import json
import struct
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, Iterator, List, Sequence, Tuple

import numpy as np
from mcap import records
from mcap.exceptions import McapError

from recorder import limits
from recorder.description import RobotDescription
from recorder.errors import InputError
from recorder.session import CHANNELS, Channel, Depth, Event, Session
from recorder.storage import container
from recorder.storage.container import Chunk
from recorder.storage.layout import FORMAT_VERSION, IMAGES, MESSAGE_RECORD, Layout, Stream
from recorder.storage.messages import read_log_message
from recorder.storage.tally import Tally

CUT_SHORT = "The recording was cut short. It is read up to the cut."
_Stored = List[Tuple[Stream, List[Chunk]]]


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
        return file.read(len(container.START)) == container.START


def read_overview(path: str | Path) -> Overview:
    """Takes the same short time whatever the session's length."""
    with _opened(Path(path)) as (file, robot):
        return _overview(file, robot)


def read_session(path: str | Path) -> Session:
    """Samples keep their raw clocks and the order in which they were written."""
    path = Path(path)
    with _opened(path) as (file, robot):
        overview = _overview(file, robot)
        stored, event_chunks = _contents(file)
        _check_size(path, stored)
        messages = filter(None, (container.read_chunk(file, chunk) for chunk in event_chunks))
        events = [Event(*read_log_message(data[MESSAGE_RECORD.size :])) for data in messages]
        named = [
            (stream.name, _read_channel(file, Layout(stream, robot.joints), chunks)[0])
            for stream, chunks in stored
            if not stream.camera
        ]
        depths = [_read_depth(path.resolve(), file, own, stored) for own in stored if _holds_stamps(own[0])]

    named = [(name, channel) for name, channel in named if len(channel)]
    sources: list[tuple[str, Any]] = [*named, *(("depth", each) for each in depths if each)]
    end = max((float(source.time[-1]) for _, source in sources), default=0.0)
    lost = _lost(overview, [*sources, ("events", events)], stored)
    events += [Event(end, "damaged", f"The file is damaged: {count} of {name} are lost.") for name, count in lost]
    events += [Event(end, "cut_short", CUT_SHORT)] * overview.cut_short
    if len(depths) > 1:
        text = "The depth frames have several settings or clocks. Only those with the most common one are used."
        events.append(Event(end, "depth_left_out", text))
    depth = max(filter(None, depths), key=len, default=None)
    return Session(robot, _choose_sources(named), depth, events, overview.metadata)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, RobotDescription]]:
    try:
        with path.open("rb") as file:
            if not is_session(path):
                raise InputError(f"{path} is not a session file. `pietwin import` makes one from other recordings.")
            limits.check_file(path)
            header = next(container.scan(file), None)
            if not isinstance(header, records.Metadata):
                raise InputError(f"{path} was cut short before anything was recorded.")
            if int(header.metadata["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{path} has a newer format than this PIE Twin reads. Upgrade PIE Twin.")
            yield file, RobotDescription.from_dict(json.loads(header.metadata["robot"]), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except MemoryError as error:
        raise InputError(f"The signals of {path} do not fit in this computer's memory.") from error
    except (McapError, struct.error, ValueError, LookupError, TypeError, OverflowError) as error:
        raise InputError(f"{path} is damaged: the description of its channels cannot be read.") from error


def _overview(file: BinaryIO, robot: RobotDescription) -> Overview:
    note, finished = json.loads(container.last_note(file) or "{}"), container.is_finished(file)
    if finished and not note:
        raise ValueError("no overview")
    streams = [Tally(**entry) for entry in note.get("streams", [])]
    events = [Event(*entry) for entry in note.get("events", [])]
    return Overview(robot, streams, note.get("metadata", {}), events, note.get("event_count", 0), not finished)


def _contents(file: BinaryIO) -> tuple[_Stored, list[Chunk]]:
    """The streams that have samples, and the chunks of the events."""
    streams: dict[int, Stream] = {}
    chunks: dict[int, list[Chunk]] = {}
    event_channel = -1
    for record in container.scan(file):
        if isinstance(record, Chunk):
            chunks.setdefault(record.channel, []).append(record)
        elif isinstance(record, records.Channel) and "stream" in record.metadata:
            streams[record.id] = Stream.from_json(record.metadata["stream"])
        elif isinstance(record, records.Channel) and record.topic == "/events":
            event_channel = record.id
    stored = [(stream, chunks[number]) for number, stream in streams.items() if number in chunks]
    return stored, chunks.get(event_channel, [])


def _check_size(path: Path, stored: _Stored) -> None:
    size = sum(_rows(chunks) * stream.sample_bytes for stream, chunks in stored if stream.name != IMAGES)
    if size > limits.SIGNAL_BYTES:
        raise InputError(f"{path} holds {size / 2**30:.0f} GB of signals. The limit is {limits.SIGNAL_BYTES >> 30} GB.")


def _rows(chunks: list[Chunk]) -> int:
    return sum(chunk.rows for chunk in chunks)


def _lost(overview: Overview, sources: list[tuple[str, Any]], stored: _Stored) -> list[tuple[str, int]]:
    """Going by the writer's own count, and after its last flush by the chunks that were found."""
    counted, found = Counter({"events": overview.event_count}), Counter({"events": 0})
    for tally in overview.streams:
        counted[tally.name] += tally.count
    for stream, chunks in stored:
        found[stream.name] += _rows(chunks) * (stream.name != IMAGES)
    lost = counted | found
    for name, source in sources:
        lost[name] -= len(source)
    return list((+lost).items())


def _read_channel(file: BinaryIO, layout: Layout, chunks: list[Chunk]) -> tuple[Channel, np.ndarray]:
    """Also returns which of the written rows these are."""
    count = _rows(chunks)
    signals = {name: np.empty((count, *shape), layout.dtypes[name]) for name, shape in layout.shapes.items()}
    time, whole, start = np.empty(count), np.ones(count, bool), 0
    for chunk in chunks:
        part = slice(start, start + chunk.rows)
        if rows := container.read_chunk(file, chunk, layout.size):
            layout.decode(rows, time[part], {name: values[part] for name, values in signals.items()})
        else:
            whole[part] = False
        start = part.stop
    channel = Channel(time, signals, layout.stream.clock)
    return channel if whole.all() else channel.rows(whole), np.flatnonzero(whole)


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


def _holds_stamps(stream: Stream) -> bool:
    return bool(stream.camera) and stream.name != IMAGES


def _read_depth(path: Path, file: BinaryIO, own: tuple[Stream, list[Chunk]], stored: _Stored) -> Depth | None:
    (stream, chunks), camera = own, own[0].camera
    assert camera
    stamps, written = _read_channel(file, Layout(stream, ()), chunks)
    pixels_of = {(other.camera, other.clock): (other, images) for other, images in stored if other.name == IMAGES}
    image_stream, images = pixels_of.get((camera, stream.clock), (stream, []))
    if len(images) < _rows(chunks) or not len(stamps):
        return None
    layout = lru_cache(lambda: Layout(image_stream, ()))

    def read(indices: Sequence[int]) -> Iterator[np.ndarray]:
        with path.open("rb") as source:
            for index in indices:
                pixels, time = np.empty((camera.intrinsics.height, camera.intrinsics.width), np.uint16), np.empty(1)
                if rows := container.read_chunk(source, images[written[index]]._replace(rows=1), layout().size):
                    layout().decode(rows, time, {"pixels": pixels})
                if not rows or time[0] != stamps.time[index]:
                    raise InputError(f"{path} is damaged at depth frame {index}. `pietwin import` copies the rest.")
                yield pixels

    others = {name: rows for name, rows in stamps.signals.items() if name != "number" and np.isfinite(rows).any()}
    return Depth(stamps.time, stamps["number"], camera.intrinsics, camera.metres_per_count, read, stream.clock, others)
