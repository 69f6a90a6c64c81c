"""Sizes past which an input is refused at once. Each is well above what a field day brings."""

from recorder.errors import InputError

IMAGE_SIDE = 4096
MESSAGE_BYTES = 2 * IMAGE_SIDE**2 + 1024
SIGNAL_WIDTH = 1 << 17
"""Numbers in one sample of one signal."""
STREAMS = 256
SIGNAL_BYTES = 16 << 30
"""All of a session's signals in memory. Depth frames stay on disk."""
TIME_S = 2**31 - 1
"""What a ROS stamp can hold."""
TABLE_COLUMNS = 20_000
ARRAY_FILE_BYTES = 8 << 30
"""An NPZ file once unpacked."""
YAML_BYTES = 1 << 20
YAML_VALUES = 200_000


def check_image(width: int, height: int) -> None:
    if not (0 < width <= IMAGE_SIDE and 0 < height <= IMAGE_SIDE):
        raise InputError(f"A depth image of {width} x {height} is outside the limit of {IMAGE_SIDE} pixels a side.")
