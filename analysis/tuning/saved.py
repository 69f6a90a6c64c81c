"""A user's present ranges, read from their saved config without running it."""

from pathlib import Path

from twin.ranges import Ranges, load_ranges
from twin.robot import Robot


def read_ranges(path: Path, robot: Robot | None = None) -> Ranges:
    return load_ranges(path)
