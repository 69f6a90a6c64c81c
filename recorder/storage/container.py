"""MCAP, a whole chunk at a time. The `mcap` package takes messages one by one and cannot index a cut file."""

from __future__ import annotations

import io
import json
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
_RECORD = struct.Struct("<BQ")
_CHUNK_HEAD = struct.Struct("<BQQQQII4sQ")
_INDEX_HEAD = struct.Struct("<BQHI")
_FOOTER = struct.Struct("<Q20x")
"""Where the summary starts, from the end of a finished file."""
_SUMMARISED = (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.CHUNK_INDEX, Opcode.METADATA_INDEX)
_SEAL = "crc32"
_NOTE_OPCODE, _NOTE_MARK = 0x80, b"pietwin overview"


def _serialised(record: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    record.write(builder)
    return builder.end()


START = MAGIC + _serialised(records.Header("ros2", "pie-twin"))
"""What a session file begins with. Other tools add their own name as they rewrite one."""


def _sealed(entries: dict[str, str]) -> dict[str, str]:
    """MCAP checks the chunks alone, and a wrong digit in a lens or a joint limit would pass unseen."""
    checksum = zlib.crc32(json.dumps(entries, sort_keys=True).encode())
    return {**entries, _SEAL: f"{checksum:08x}"} if entries else {}


class Container:
    """Appends to a new file, which is readable up to its last whole chunk at every moment."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._summary: dict[int, bytearray] = {opcode: bytearray() for opcode in _SUMMARISED}
        self._counts: Counter[int] = Counter()
        self._spans = array("Q")
        self._channels = self._metadata = 0
        self.size = 0
        self._write(START)

    def add_topic(self, topic: str, schema: tuple[str, bytes], metadata: dict[str, str]) -> int:
        number = self._channels = self._channels + 1
        pair = (
            records.Schema(number, schema[1], "ros2msg", schema[0]),
            records.Channel(number, topic, "cdr", _sealed(metadata), number),
        )
        for data in map(_serialised, pair):
            self._write(data)
            self._summary[data[0]] += data
        return number

    def add_metadata(self, name: str, entries: dict[str, str]) -> None:
        data = _serialised(records.Metadata(name, _sealed(entries)))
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


def scan(file: BinaryIO) -> Iterator[records.Channel | records.Metadata | Chunk]:
    """Walks the records without unpacking a chunk. Stops at the end of the data, or where the file was cut."""
    offset, size = len(START), file.seek(0, os.SEEK_END)
    parsed: dict[int, Any] = {Opcode.CHANNEL: records.Channel, Opcode.METADATA: records.Metadata}
    chunk = None
    while offset + _RECORD.size <= size:
        file.seek(offset)
        opcode, length, channel, index_bytes = _INDEX_HEAD.unpack(file.read(_INDEX_HEAD.size).ljust(15, b"\0"))
        end = offset + _RECORD.size + length
        if opcode in (0, Opcode.DATA_END) or end > size:
            return
        if opcode == Opcode.MESSAGE_INDEX and chunk and index_bytes == length - 6 > 0:
            yield Chunk(*chunk, channel, index_bytes // 16)
        elif opcode in parsed and length <= limits.MESSAGE_BYTES:
            file.seek(end)
            if file.read(1) == b"\0":  # a loss of power leaves zeros, which may have begun inside this record
                return
            file.seek(offset + _RECORD.size)
            record = parsed[opcode].read(ReadDataStream(io.BytesIO(file.read(length))))
            if (seal := record.metadata.pop(_SEAL, None)) and seal != _sealed(record.metadata).get(_SEAL):
                raise ValueError("wrong checksum")
            yield record
        chunk = (offset, end - offset) if opcode == Opcode.CHUNK else None
        offset = end


def read_chunk(file: BinaryIO, chunk: Chunk, row_size: int | None = None) -> bytes | None:
    """The chunk's records, or None if they are damaged or not what its index says."""
    file.seek(chunk.offset)
    data = memoryview(file.read(min(chunk.length, 2 * limits.MESSAGE_BYTES)))
    try:
        _, _, _, _, stated, crc, _, _, _ = _CHUNK_HEAD.unpack_from(data)
        packed, expected = data[_CHUNK_HEAD.size :], chunk.rows * row_size if row_size else stated
        if not stated == expected == zstandard.frame_content_size(packed) <= limits.MESSAGE_BYTES:
            return None
        rows = zstandard.decompress(packed)
        channel = _INDEX_HEAD.unpack_from(rows)[2]
    except (zstandard.ZstdError, struct.error):
        return None
    return rows if (zlib.crc32(rows), channel) == (crc, chunk.channel) else None


def is_finished(file: BinaryIO) -> bool:
    file.seek(-len(MAGIC), os.SEEK_END)
    return file.read() == MAGIC


def last_note(file: BinaryIO) -> bytes | None:
    """It stands just before the summary, or where there is none, one flush before the cut."""
    end = file.seek(0, os.SEEK_END)
    if is_finished(file):
        file.seek(end - _FOOTER.size)
        end = min(end, _FOOTER.unpack(file.read())[0])
    for reach in (1 << 16, 1 << 23, 1 << 28):
        data = file.read(end - file.seek(max(end - reach, 0)))
        at = len(data)
        while (at := data.rfind(_NOTE_MARK, 0, at)) >= 0:
            start = at + len(_NOTE_MARK) + 8
            length, crc = struct.unpack("<II", data[start - 8 : start].ljust(8, b"\xff"))
            if zlib.crc32(note := data[start : start + length]) == crc and note:
                return note
    return None
