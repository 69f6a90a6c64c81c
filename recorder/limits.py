"""Sizes past which an input is refused at once. Each is well above what a field day brings."""

from pathlib import Path

from recorder.errors import InputError

FILE_BYTES = 512 << 30
LOG_FILE_BYTES = 32 << 30
"""A capture or a table, which holds no depth."""
IMAGE_SIDE = 4096
MESSAGE_BYTES = 2 * IMAGE_SIDE**2 + 1024
SIGNAL_WIDTH = 1 << 17
"""Numbers in one sample of one signal."""
SAMPLE_BYTES = 4 << 20
"""One sample of all of a channel's signals."""
STREAMS = 256
SIGNAL_BYTES = 16 << 30
"""All of a session's signals in memory. Depth frames stay on disk."""
RATE_HZ, DEPTH_RATE_HZ = 20_000, 1000
TIME_S = 2**31 - 1
"""What a ROS stamp can hold."""
TABLE_COLUMNS = 20_000
ARRAY_FILE_BYTES = 8 << 30
"""An NPZ file once unpacked."""
BAG_CHUNK_BYTES = 256 << 20
UNPACKED_RATIO = 1000
"""Of a bag, beyond its first chunk."""
YAML_BYTES = 1 << 20
YAML_VALUES = 50_000


def check_file(path: Path, limit: int = FILE_BYTES) -> None:
    if (size := path.stat().st_size) > limit:
        raise InputError(f"{path} has {size / 2**30:.0f} GB. The limit for such a file is {limit >> 30} GB: split it.")


def check_image(width: int, height: int) -> None:
    if not (0 < width <= IMAGE_SIDE and 0 < height <= IMAGE_SIDE):
        raise InputError(f"A depth image of {width} x {height} is outside the limit of {IMAGE_SIDE} pixels a side.")
