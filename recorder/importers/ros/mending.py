"""A whole copy of what can be read of a cut bag, for the RealSense SDK, which opens only whole ones."""

from __future__ import annotations

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from rosbags.rosbag1 import Writer, WriterError

from recorder.importers.ros.files import read_bag
from recorder.importers.ros.unpacking import CutShort
from recorder.importers.sources import open_database


def mended_copy(path: Path, folder: Path) -> Path:
    with path.open("rb") as file:
        is_ros1 = file.read(7) == b"#ROSBAG"
    copy = folder / ("whole.bag" if is_ros1 else "whole.db3")
    with suppress(CutShort, WriterError, sqlite3.Error, ValueError):
        (_copy_bag if is_ros1 else _copy_database)(path, copy)
    return copy


def _copy_bag(path: Path, copy: Path) -> None:
    with Writer(copy) as writer, suppress(CutShort):
        links = {}
        for topic, time, data in read_bag(path):
            if topic not in links:
                links[topic] = writer.add_connection(topic.name, topic.type, msgdef=topic.definition, md5sum=topic.md5)
            writer.write(links[topic], round(time * 1e9), data)


def _copy_database(path: Path, copy: Path) -> None:
    with closing(open_database(path)) as source, closing(sqlite3.connect(copy)) as target, target:
        for name, schema in source.execute("select name, sql from sqlite_master where type = 'table'").fetchall():
            with suppress(sqlite3.DatabaseError):  # where the cut is
                target.execute(schema)
                table = '"' + name.replace('"', '""') + '"'
                for row in source.execute(f"select * from {table}"):
                    target.execute(f"insert into {table} values ({', '.join('?' * len(row))})", row)
