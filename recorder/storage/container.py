"""MCAP, a whole chunk at a time. The `mcap` package takes messages one by one and cannot index a cut file."""

from __future__ import annotations

import io
import os
import struct
import zlib
from array import array
from collections import Counter
from typing import Any, BinaryIO, Iterator, NamedTuple, Sequence

import numpy as np
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream, RecordBuilder
from mcap.opcode import Opcode

from recorder import limits

MAGIC = b"\x89MCAP0\r\n"
LIBRARY = "pie-twin"
_RECORD = struct.Struct("<BQ")
_CHUNK_HEAD = struct.Struct("<BQQQQII4sQ")
_INDEX_HEAD = struct.Struct("<BQHI")
_NOTE_OPCODE, _NOTE_MARK = 0x80, b"pietwin overview"


def _serialised(record: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    record.write(builder)
    return builder.end()


class Container:
    """Appends to a new file, which is readable up to its last whole chunk at every moment."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._summary = {opcode: bytearray() for opcode in (3, 4, 8, 13)}
        self._counts: Counter[int] = Counter()
        self._spans = array("Q")
        self._channels = self._metadata = 0
        self.size = 0
        self._write(MAGIC + _serialised(records.Header("ros2", LIBRARY)))

    def add_topic(self, topic: str, schema: tuple[str, bytes], metadata: dict[str, str]) -> int:
        number = self._channels = self._channels + 1
        pair = (
            records.Schema(number, schema[1], "ros2msg", schema[0]),
            records.Channel(number, topic, "cdr", metadata, number),
        )
        for data in map(_serialised, pair):
            self._write(data)
            self._summary[data[0]] += data
        return number

    def add_metadata(self, name: str, entries: dict[str, str]) -> None:
        data = _serialised(records.Metadata(name, entries))
        self._summary[Opcode.METADATA_INDEX] += _serialised(records.MetadataIndex(self.size, len(data), name))
        self._metadata += 1
        self._write(data)

    def add_chunk(self, rows: Any, log_times: np.ndarray, channels: Sequence[int], starts: Sequence[int]) -> None:
        """`rows` holds one row per log time, with a message for each of `channels` at `starts`."""
        first, last, packed = int(log_times.min()), int(log_times.max()), self._compressor.compress(rows)
        parts = [_serialised(records.Chunk("zstd", packed, last, first, zlib.crc32(rows), len(rows)))]
        offsets, row_starts = {}, np.arange(len(log_times)) * (len(rows) // len(log_times))
        for channel, start in zip(channels, starts):
            offsets[channel] = self.size + sum(map(len, parts))
            entries = np.column_stack([log_times, row_starts + start]).astype("<u8").tobytes()
            parts.append(_INDEX_HEAD.pack(Opcode.MESSAGE_INDEX, 6 + len(entries), channel, len(entries)) + entries)
            self._counts[channel] += len(log_times)
        index_length = sum(map(len, parts[1:]))
        self._summary[Opcode.CHUNK_INDEX] += _serialised(
            records.ChunkIndex(
                len(parts[0]), self.size, "zstd", len(packed), last, index_length, offsets, first, len(rows)
            )
        )
        self._spans.extend((first, last))
        self._write(b"".join(parts))

    def add_note(self, note: bytes) -> None:
        """A private record, which other readers skip and `last_note` finds from the file's end."""
        body = _NOTE_MARK + struct.pack("<II", len(note), zlib.crc32(note)) + note
        self._write(_RECORD.pack(_NOTE_OPCODE, len(body)) + body)

    def finish(self) -> None:
        statistics = records.Statistics(
            attachment_count=0,
            channel_count=self._channels,
            channel_message_counts=self._counts,
            chunk_count=len(self._spans) // 2,
            message_count=sum(self._counts.values()),
            message_end_time=max(self._spans, default=0),
            message_start_time=min(self._spans, default=0),
            metadata_count=self._metadata,
            schema_count=self._channels,
        )
        self._write(_serialised(records.DataEnd(0)))
        summary_start, offsets = self.size, b""
        for opcode, group in {**self._summary, int(Opcode.STATISTICS): _serialised(statistics)}.items():
            if group:
                offsets += _serialised(records.SummaryOffset(opcode, self.size, len(group)))
                self._write(group)
        self._write(offsets + _serialised(records.Footer(summary_start, self.size, 0)) + MAGIC)

    def _write(self, data: Any) -> None:
        self._file.write(data)
        self.size += len(data)


class Chunk(NamedTuple):
    offset: int
    length: int
    channel: int
    """Of the first message in each row."""
    rows: int


class Finished:
    """The writer closed the file."""


def scan(file: BinaryIO) -> Iterator[records.Header | records.Channel | records.Metadata | Chunk | Finished]:
    """Walks the records without unpacking a chunk. Stops at the end of the data, or where the file was cut."""
    offset, size = len(MAGIC), file.seek(0, os.SEEK_END)
    parsed: dict[int, Any] = {1: records.Header, 4: records.Channel, 12: records.Metadata}
    chunk = None
    while offset + _RECORD.size <= size:
        file.seek(offset)
        opcode, length, channel, index_bytes = _INDEX_HEAD.unpack(file.read(_INDEX_HEAD.size).ljust(15, b"\0"))
        end = offset + _RECORD.size + length
        if opcode == 0 or end > size:
            return
        if opcode == Opcode.MESSAGE_INDEX and chunk and index_bytes == length - 6 > 0:
            yield Chunk(*chunk, channel, index_bytes // 16)
        elif opcode == Opcode.DATA_END:
            yield Finished()
            return
        elif opcode in parsed and length <= limits.MESSAGE_BYTES:
            file.seek(end)
            if file.read(1) == b"\0":  # a loss of power leaves zeros, which may have begun inside this record
                return
            file.seek(offset + _RECORD.size)
            yield parsed[opcode].read(ReadDataStream(io.BytesIO(file.read(length))))
        chunk = (offset, end - offset) if opcode == Opcode.CHUNK else None
        offset = end


def read_chunk(file: BinaryIO, offset: int, length: int, size: int | None = None) -> bytes | None:
    """The chunk's records, or None if they are damaged or not of the expected size."""
    file.seek(offset)
    data = memoryview(file.read(min(length, 2 * limits.MESSAGE_BYTES)))
    try:
        _, _, _, _, stated, crc, _, _, _ = _CHUNK_HEAD.unpack_from(data)
        packed = data[_CHUNK_HEAD.size :]
        if (
            stated > limits.MESSAGE_BYTES
            or size not in (None, stated)
            or zstandard.frame_content_size(packed) != stated
        ):
            return None
        rows = zstandard.decompress(packed)
    except (zstandard.ZstdError, struct.error):
        return None
    return rows if zlib.crc32(rows) == crc else None


def last_note(data: Any) -> bytes | None:
    """`data` is the mapped file."""
    at = len(data)
    while (at := data.rfind(_NOTE_MARK, 0, at)) >= 0:
        start = at + len(_NOTE_MARK) + 8
        length, crc = struct.unpack("<II", data[start - 8 : start].ljust(8, b"\xff"))
        if length <= limits.MESSAGE_BYTES and zlib.crc32(data[start : start + length]) == crc:
            return data[start : start + length]
    return None
