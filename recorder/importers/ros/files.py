"""The messages of ROS 1 and ROS 2 bags, in the order written.

Bags are read from front to back rather than by their index, which a bag lacks when the robot lost power.
"""

from __future__ import annotations

import io
import sqlite3
import struct
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, Iterator, NamedTuple

import zstandard
from mcap.exceptions import McapError
from mcap.reader import NonSeekingReader
from rosbags.rosbag1 import ReaderError
from rosbags.rosbag1.reader import Header, decompressors, read_bytes, read_uint32

from recorder.errors import InputError
from recorder.importers.sources import natural_order, open_database
from recorder.storage.container import MAGIC

_ZSTD = b"\x28\xb5\x2f\xfd"
_PARTS = (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")


class Topic(NamedTuple):
    name: str
    type: str
    """As `package/msg/Name`."""
    definition: str
    """Empty where the bag holds none in the .msg language."""
    is_ros1: bool
    md5: str = ""


class CutShort(Exception):
    pass


def read_bag(path: Path) -> Iterator[tuple[Topic, float, bytes]]:
    """Each message with the time at which the bag received it. Raises CutShort after the last whole one."""
    parts = [part for part in path.glob("*") if part.name.endswith(_PARTS)] if path.is_dir() else [path]
    try:
        for part in sorted(parts, key=natural_order):
            with _unpacked(part) as plain:
                for topic, nanoseconds, data in _messages(plain):
                    packed = not topic.is_ros1 and data[:4] == _ZSTD
                    yield topic, nanoseconds / 1e9, zstandard.decompress(data) if packed else data
    except (ReaderError, McapError, sqlite3.Error, zstandard.ZstdError, struct.error) as error:
        raise CutShort from error
    except (ValueError, LookupError, TypeError, RuntimeError, OSError, OverflowError, MemoryError) as error:
        raise CutShort from error  # how the decompressors and readers report damage


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    if path.suffix != ".zstd":
        yield path
        return
    with path.open("rb") as packed, tempfile.NamedTemporaryFile() as plain:
        zstandard.ZstdDecompressor().copy_stream(packed, plain)
        plain.flush()
        yield Path(plain.name)


def _messages(path: Path) -> Iterator[tuple[Topic, int, bytes]]:
    with path.open("rb") as file:
        head = file.read(13)
        if head == b"#ROSBAG V2.0\n":
            yield from _ros1(file)
        elif head.startswith(MAGIC):
            yield from _mcap(file)
        elif head.startswith(b"SQLite"):
            yield from _sqlite(path)
        else:
            raise InputError(f"{path} is not a ROS bag of a known version.")


def _ros1(file: BinaryIO) -> Iterator[tuple[Topic, int, bytes]]:
    topics: dict[int, Topic] = {}
    index_at = 0
    for header, data in _ros1_records(file):
        operation = header.get_uint8("op")
        if operation == 2:
            yield topics[header.get_uint32("conn")], header.get_time("time"), data
        elif operation == 3:
            index_at = header.get_uint64("index_pos")
        elif operation == 7:
            fields = Header.read(io.BytesIO(struct.pack("<I", len(data)) + data))
            kind, definition = fields.get_string("type").replace("/", "/msg/"), fields.get_string("message_definition")
            md5 = fields.get_string("md5sum")
            topics[header.get_uint32("conn")] = Topic(header.get_string("topic"), kind, definition, True, md5)
    if not 0 < index_at <= file.tell():
        raise CutShort


def _ros1_records(file: BinaryIO, nested: bool = False) -> Iterator[tuple[Header, bytes]]:
    start = file.tell()
    size = file.seek(0, io.SEEK_END)
    file.seek(start)
    while file.tell() < size:
        header = Header.read(file)
        length = read_uint32(file)
        if header.get_uint8("op") != 5 or nested:
            yield header, read_bytes(file, length)
        elif (compression := header.get_string("compression")) != "none":  # or the chunk's records simply follow
            yield from _ros1_records(io.BytesIO(decompressors[compression](read_bytes(file, length))), nested=True)


def _mcap(file: BinaryIO) -> Iterator[tuple[Topic, int, bytes]]:
    file.seek(0)
    topics: dict[int, Topic] = {}
    for schema, channel, message in NonSeekingReader(file, validate_crcs=True).iter_messages(log_time_order=False):
        if channel.id not in topics:
            kind = schema.name.replace("/msg/", "/").replace("/", "/msg/") if schema else "no schema"
            definition = schema.data.decode() if schema and schema.encoding in ("ros1msg", "ros2msg") else ""
            kind = kind if channel.message_encoding in ("cdr", "ros1") else f"{kind} in {channel.message_encoding}"
            topics[channel.id] = Topic(channel.topic, kind, definition, channel.message_encoding == "ros1")
        yield topics[channel.id], message.log_time, message.data


def _sqlite(path: Path) -> Iterator[tuple[Topic, int, bytes]]:
    with closing(open_database(path)) as database:
        definitions = {}
        if database.execute("select 1 from sqlite_master where name = 'message_definitions'").fetchone():
            query = "select topic_type, encoded_message_definition from message_definitions where encoding = 'ros2msg'"
            definitions = dict(database.execute(query))
        topics = {
            number: Topic(str(name), str(kind), str(definitions.get(kind, "")), False)
            for number, name, kind in database.execute("select id, name, type from topics")
        }
        for number, time, data in database.execute("select topic_id, timestamp, data from messages order by id"):
            yield topics[number], time, bytes(data)
