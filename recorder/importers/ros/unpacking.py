"""Decompression that stops at a limit, whatever the data claim."""

from __future__ import annotations

import bz2
import io
from pathlib import Path
from typing import Any, BinaryIO, Callable

import lz4.frame
import zstandard

from recorder import limits
from recorder.errors import InputError

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_READERS: dict[str, Callable[[BinaryIO], Any]] = {
    "bz2": bz2.BZ2File,
    "lz4": lz4.frame.LZ4FrameFile,
    "zstd": lambda packed: zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True),
}


class CutShort(Exception):
    """The bag ends early, or is damaged."""


class Unpacker:
    """For one file, with one allowance for all of its chunks and messages."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._left = limits.BAG_CHUNK_BYTES + limits.UNPACKED_RATIO * path.stat().st_size

    def unpack(self, compression: str, data: bytes) -> bytes:
        plain = io.BytesIO()
        self.copy(compression, io.BytesIO(data), plain, limits.BAG_CHUNK_BYTES)
        return plain.getvalue()

    def copy(self, compression: str, packed: BinaryIO, plain: Any, most: int) -> None:
        reader = _READERS[compression](packed)
        while part := _read(reader):
            most, self._left = most - len(part), self._left - len(part)
            if min(most, self._left) < 0:
                raise InputError(
                    f"{self._path} unpacks to more than the limit: {limits.BAG_CHUNK_BYTES >> 20} MB in one chunk, "
                    f"or {limits.UNPACKED_RATIO} times its size."
                )
            plain.write(part)


def _read(reader: Any) -> bytes:
    try:
        return reader.read(1 << 20)
    except (OSError, EOFError, RuntimeError, zstandard.ZstdError) as error:  # each library has its own
        raise CutShort from error
