"""Tells inputs apart by their content."""

from __future__ import annotations

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

from recorder import limits
from recorder.errors import InputError
from recorder.importers import pcap
from recorder.reader import is_session
from recorder.storage.container import MAGIC

BAG_PARTS = (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")


class Source(NamedTuple):
    path: Path
    kind: str
    """session, pcap, realsense, bag, text, arrays, images, or for the rest: folder, image, empty, unknown."""
    named: bool
    """The user gave this very path, so it is an error if it cannot be used."""


def find_sources(inputs: Sequence[Path]) -> list[Source]:
    sources: dict[Path, Source] = {}
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        for source in _within(path):
            if source.named or source.path.resolve() not in sources:
                sources[source.path.resolve()] = source
    for source in sources.values():
        if source.kind not in ("folder", "unknown"):
            is_log = source.kind in ("pcap", "text", "arrays")
            limits.check_file(source.path, limits.LOG_FILE_BYTES if is_log else limits.FILE_BYTES)
    return list(sources.values())


def natural_order(path: Path) -> list[str]:
    """run2 comes before run10."""
    return [part.zfill(24) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]


def kind_of(path: Path) -> str:
    if path.is_dir():
        parts = [part.name for part in path.iterdir() if part.name.endswith(BAG_PARTS)]
        # A recorder that was killed leaves no metadata.yaml.
        if parts and ((path / "metadata.yaml").is_file() or any(own.startswith(f"{path.name}_0.") for own in parts)):
            return "bag"
        return "images" if any(map(is_depth_png, path.iterdir())) else "folder"
    if not path.is_file():
        return "unknown"
    with path.open("rb") as file:
        head = file.read(1 << 16)
    if head[:4] in (*pcap.CLASSIC, pcap.NEXT_GENERATION):
        return "pcap"
    if head.startswith(MAGIC):
        return "session" if is_session(path) else "bag"
    if head.startswith(b"#ROSBAG"):
        return "realsense" if b"/file_version" in head or b"/device_0/" in head else "bag"
    if head.startswith(b"SQLite format 3"):
        return "realsense" if _has_realsense_topics(path) else "bag"
    if head.startswith(b"PK"):
        return "arrays" if b".npy" in head else "unknown"
    head = head.rstrip(b"\0")  # what a loss of power leaves
    if not head.strip():
        return "empty"
    if head.lstrip().startswith(b"{"):
        return "unknown"
    return "text" if b"\0" not in head[:1024] or head[:2] in (b"\xff\xfe", b"\xfe\xff") else "unknown"


def is_depth_png(path: Path) -> bool:
    if path.suffix.lower() != ".png" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(26)[24:] == b"\x10\x00"  # 16 bits, one channel


def _within(path: Path) -> Iterator[Source]:
    """A folder gives its own files, and those of its subfolders that are bags or depth images."""
    kind = kind_of(path)
    if kind not in ("folder", "images"):
        yield Source(path, "image" if is_depth_png(path) else kind, True)
        return
    if kind == "images":
        yield Source(path, kind, True)
    for entry in sorted(path.iterdir(), key=natural_order):
        if not entry.name.startswith(".") and not is_depth_png(entry):
            # Ground truth must never leak into a session unasked.
            yield Source(entry, "folder" if entry.name == "truth" else kind_of(entry), False)


def open_database(path: Path) -> sqlite3.Connection:
    """For reading. A recorder that was killed leaves its newest messages in a write-ahead log."""
    mode = "mode=ro" if path.with_name(path.name + "-wal").exists() else "immutable=1"
    database = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)
    database.execute("pragma writable_schema = on")  # or SQLite refuses a file that was cut short
    return database


def _has_realsense_topics(path: Path) -> bool:
    try:
        with closing(open_database(path)) as database:
            return bool(database.execute("select 1 from topics where name like '/device_0/%'").fetchone())
    except (sqlite3.Error, UnicodeError) as error:
        raise InputError(f"{path} is not a readable ROS 2 or RealSense recording: {error}.") from error
