"""Frames of the RealSense SDK, from a camera or a recording, as the session's samples."""

from __future__ import annotations

from typing import Any

import numpy as np

from recorder.errors import InputError
from recorder.session import Intrinsics, Row
from recorder.storage.layout import Camera
from recorder.writer import Frame

DOMAINS = ("hardware_clock", "system_time", "global_time")
"""What a frame's `domain` stamp counts, in the SDK's order."""


def sdk() -> Any:
    try:
        import pyrealsense2
    except ImportError as error:
        raise InputError(
            f"The RealSense SDK did not load ({error}). Install it with `pip install pyrealsense2`; "
            "it also needs the system's libusb-1.0."
        ) from error
    return pyrealsense2


def is_wanted(profile: Any) -> bool:
    rs = sdk()
    return profile.format() == rs.format.z16 or profile.stream_type() in (rs.stream.gyro, rs.stream.accel)


def sample_of(frame: Any, metres_per_count: float, arrival: float | None = None) -> Frame | Row:
    """Copies the data, since the SDK stalls when its frames are held."""
    rs = sdk()
    time, stamps = frame.get_timestamp() / 1e3, {"domain": float(int(frame.get_frame_timestamp_domain()))}
    keys = rs.frame_metadata_value
    for name, key, per_second in (("arrival", keys.time_of_arrival, 1e3), ("sensor_time", keys.sensor_timestamp, 1e6)):
        if frame.supports_frame_metadata(key) and frame.get_frame_metadata(key):
            stamps[name] = frame.get_frame_metadata(key) / per_second
    stamps.update({"arrival": arrival} if arrival else {})
    if frame.is_motion_frame():  # the gyro and the accelerometer are sampled apart
        value = frame.as_motion_frame().get_motion_data()
        signal = "gyro" if frame.profile.stream_type() == rs.stream.gyro else "accel"
        return Row(f"camera_imu/{signal}", time, {signal: (value.x, value.y, value.z), **stamps})
    lens = frame.profile.as_video_stream_profile().get_intrinsics()
    camera = Camera(Intrinsics(lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy), metres_per_count)
    return Frame(camera, time, frame.get_frame_number(), np.array(frame.get_data(), np.uint16), stamps)


def depth_scale(sensor: Any) -> float:
    """The SDK's number is a float32, whose 0.001 is not quite 0.001."""
    option = sdk().option.depth_units
    return float(f"{sensor.get_option(option):.7g}") if sensor.supports(option) else 0.001
