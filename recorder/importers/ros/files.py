"""The messages of ROS 1 and ROS 2 bags, in the order written.

Bags are read from front to back rather than by their index, which a bag lacks when the robot lost power.
"""

from __future__ import annotations

import io
import sqlite3
import struct
import tempfile
import zlib
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, Iterator, NamedTuple

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from rosbags.rosbag1 import ReaderError
from rosbags.rosbag1.reader import Header, read_uint32

from recorder import limits
from recorder.errors import InputError
from recorder.importers.ros.unpacking import ZSTD_MAGIC, CutShort, Unpacker
from recorder.importers.sources import BAG_PARTS, natural_order, open_database
from recorder.storage.container import MAGIC

_DAMAGE = (CutShort, ReaderError, McapError, sqlite3.Error, struct.error, ValueError, LookupError, TypeError)
_MCAP_RECORD, _MCAP_MESSAGE = struct.Struct("<BQ"), struct.Struct("<H4xQ8x")


class Topic(NamedTuple):
    name: str
    type: str
    """As `package/msg/Name`."""
    definition: str
    """Empty where the bag holds none in the .msg language."""
    is_ros1: bool
    md5: str = ""


def read_bag(path: Path) -> Iterator[tuple[Topic, float, bytes]]:
    """Each message with the time at which the bag received it. If a file was cut, raises CutShort after the last."""
    cut = False
    for part in _parts(path):
        limits.check_file(part)
        unpacker = Unpacker(part)
        try:
            with _unpacked(part, unpacker) as plain:
                for topic, nanoseconds, data in _messages(plain, unpacker):
                    packed = not topic.is_ros1 and data[:4] == ZSTD_MAGIC
                    yield topic, nanoseconds / 1e9, unpacker.unpack("zstd", data) if packed else data
        except (*_DAMAGE, OverflowError):
            cut = True
    if cut:
        raise CutShort


def _parts(path: Path) -> list[Path]:
    """Playing a compressed bag leaves the unpacked file beside it."""
    if not path.is_dir():
        return [path]
    parts = {part for part in path.iterdir() if part.name.endswith(BAG_PARTS)}
    return sorted((part for part in parts if part.with_name(part.name + ".zstd") not in parts), key=natural_order)


@contextmanager
def _unpacked(path: Path, unpacker: Unpacker) -> Iterator[Path]:
    if path.suffix != ".zstd":
        yield path
        return
    with path.open("rb") as packed, tempfile.NamedTemporaryFile() as plain:
        unpacker.copy("zstd", packed, plain, limits.FILE_BYTES)
        plain.flush()
        yield Path(plain.name)


def _messages(path: Path, unpacker: Unpacker) -> Iterator[tuple[Topic, int, bytes]]:
    with path.open("rb") as file:
        head = file.read(13)
        if head == b"#ROSBAG V2.0\n":
            yield from _ros1(file, unpacker)
        elif head.startswith(MAGIC):
            file.seek(len(MAGIC))
            yield from _mcap(file, unpacker)
        elif head.startswith(b"SQLite"):
            yield from _sqlite(path)
        elif head.strip(b"\0"):
            raise InputError(f"{path} is not a ROS bag of a known version.")
        else:
            raise CutShort


def _read(file: BinaryIO, size: int) -> bytes:
    if size > limits.BAG_CHUNK_BYTES or len(data := file.read(size)) < size:
        raise CutShort
    return data


def _ros1(file: BinaryIO, unpacker: Unpacker) -> Iterator[tuple[Topic, int, bytes]]:
    topics: dict[int, Topic] = {}
    index_at = 0
    for header, data in _ros1_records(file, unpacker):
        operation = header.get_uint8("op")
        if operation == 2:
            yield topics[header.get_uint32("conn")], header.get_time("time"), data
        elif operation == 3:
            index_at = header.get_uint64("index_pos")
        elif operation == 7:
            fields = _header(data)
            kind, definition = fields.get_string("type").replace("/", "/msg/"), fields.get_string("message_definition")
            md5 = fields.get_string("md5sum")
            topics[header.get_uint32("conn")] = Topic(header.get_string("topic"), kind, definition, True, md5)
    if not 0 < index_at <= file.tell():
        raise CutShort


def _header(fields: bytes) -> Header:
    return Header.read(io.BytesIO(struct.pack("<I", len(fields)) + fields))


def _ros1_records(file: BinaryIO, unpacker: Unpacker, nested: bool = False) -> Iterator[tuple[Header, bytes]]:
    while start := file.read(4):
        header = _header(_read(file, struct.unpack("<I", start)[0]))
        length = read_uint32(file)
        if header.get_uint8("op") != 5 or nested:
            yield header, _read(file, length)
        elif (compression := header.get_string("compression")) != "none":  # or the chunk's records simply follow
            yield from _ros1_records(io.BytesIO(unpacker.unpack(compression, _read(file, length))), unpacker, True)


def _mcap(file: BinaryIO, unpacker: Unpacker) -> Iterator[tuple[Topic, int, bytes]]:
    schemas: dict[int, records.Schema] = {}
    topics: dict[int, Topic] = {}
    for opcode, body in _mcap_records(file, unpacker):
        if opcode == Opcode.MESSAGE:
            channel_id, log_time = _MCAP_MESSAGE.unpack_from(body)
            yield topics[channel_id], log_time, body[_MCAP_MESSAGE.size :]
        elif opcode == Opcode.SCHEMA:
            schema = records.Schema.read(ReadDataStream(io.BytesIO(body)))
            schemas[schema.id] = schema
        elif opcode == Opcode.CHANNEL:
            channel = records.Channel.read(ReadDataStream(io.BytesIO(body)))
            topics[channel.id] = _mcap_topic(channel, schemas.get(channel.schema_id))
        elif opcode in (Opcode.DATA_END, Opcode.FOOTER):
            return
    raise CutShort


def _mcap_records(file: BinaryIO, unpacker: Unpacker, nested: bool = False) -> Iterator[tuple[int, bytes]]:
    """The `mcap` package's own reader would unpack a chunk of any size."""
    while head := file.read(_MCAP_RECORD.size):
        opcode, length = _MCAP_RECORD.unpack(head)
        if opcode == 0:
            raise CutShort
        if opcode == Opcode.ATTACHMENT and length < limits.FILE_BYTES:
            file.seek(length, io.SEEK_CUR)
        elif opcode != Opcode.CHUNK or nested:
            yield opcode, _read(file, length)
        else:
            chunk = records.Chunk.read(ReadDataStream(io.BytesIO(_read(file, length))))
            plain = unpacker.unpack(chunk.compression, chunk.data) if chunk.compression else chunk.data
            if chunk.uncompressed_crc not in (0, zlib.crc32(plain)) or len(plain) != chunk.uncompressed_size:
                raise CutShort
            yield from _mcap_records(io.BytesIO(plain), unpacker, True)


def _mcap_topic(channel: records.Channel, schema: records.Schema | None) -> Topic:
    kind = schema.name.replace("/msg/", "/").replace("/", "/msg/") if schema else "no schema"
    definition = schema.data.decode(errors="replace") if schema and schema.encoding in ("ros1msg", "ros2msg") else ""
    kind = kind if channel.message_encoding in ("cdr", "ros1") else f"{kind} in {channel.message_encoding}"
    return Topic(channel.topic, kind, definition, channel.message_encoding == "ros1")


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
            yield topics[number], time, memoryview(data).tobytes()
