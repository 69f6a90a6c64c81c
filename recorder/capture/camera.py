"""The RealSense camera, for as long as no controller wants it."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

from recorder import realsense
from recorder.capture.inbox import Inbox
from recorder.errors import InputError
from recorder.writer import Frame

_SILENCE_S, _QUEUED = 3.0, 300
_NO_CAMERA = "No RealSense camera is plugged in, or this user may not open it: check the cable and the udev rules."
_BUSY = "Another program holds the camera. Its frames can come through the tap: call tap.realsense(frame)."
_CLAIMED = "The controller has the camera. Its frames come through the tap, if it calls tap.realsense(frame)."


def camera_status() -> tuple[bool, str]:
    """Whether a camera is there and fit for use. Starts no stream."""
    try:
        rs = realsense.sdk()
        devices = list(rs.context().query_devices())
        if not devices:
            return False, _NO_CAMERA
        keys = (rs.camera_info.name, rs.camera_info.firmware_version, rs.camera_info.usb_type_descriptor)
        name, firmware, usb = (devices[0].get_info(key) if devices[0].supports(key) else "?" for key in keys)
    except (InputError, RuntimeError) as error:
        return False, str(error)
    if usb.startswith("2"):
        return False, f"{name} is on USB {usb}, which drops frames. Use a USB 3 port and cable."
    return True, f"{name}, firmware {firmware}, USB {usb}."


class Camera:
    def __init__(self, inbox: Inbox, mode: tuple[int, int, int], recording: Path | None) -> None:
        """`mode` is width, height and rate. A `recording` of the SDK plays in a loop in the camera's place."""
        self.state = "The camera is starting."
        """Why it might be silent."""
        self._inbox, self._mode, self._recording = inbox, mode, recording
        self._claimed, self._free = threading.Event(), threading.Event()

    def give_up(self) -> None:
        """Returns once the camera is closed. It stays the controller's, which may restart and open it again."""
        self._claimed.set()
        self._free.wait(4)

    def run(self, stop: threading.Event) -> None:
        try:
            while not (stop.is_set() or self._claimed.is_set()) and self._stream(stop):
                stop.wait(0.5)
        except InputError as error:
            self.state = str(error)
        finally:
            if self._claimed.is_set():
                self.state = _CLAIMED
            self._free.set()

    def _stream(self, stop: threading.Event) -> bool:
        """Until the frames stop. Returns whether to try again."""
        rs = realsense.sdk()
        try:
            context = rs.context()
            if not self._recording and not len(context.query_devices()):
                self.state = _NO_CAMERA
                return True
            # A queue of the SDK's own takes the frames even while Python is busy. A callback would drop them.
            pipeline, queue = rs.pipeline(context), rs.frame_queue(_QUEUED, keep_frames=True)
            device = pipeline.start(self._config(pipeline), queue).get_device()
        except RuntimeError as error:
            busy = any(words in str(error).lower() for words in ("busy", "power state", "claim"))
            self.state = _BUSY if busy else f"The camera did not start with {'x'.join(map(str, self._mode))}: {error}"
            return not busy
        try:
            scale = next((realsense.depth_scale(own) for own in device.query_sensors() if own.is_depth_sensor()), 0.001)
            last_frame, self.state = self._inbox.clock.now(), "The camera sends no frames: check its cable."
            while not (stop.is_set() or self._claimed.is_set()) and self._inbox.clock.now() - last_frame < _SILENCE_S:
                came, arrived = queue.try_wait_for_frame(50)
                if came and self._take(arrived, scale):
                    last_frame = self._inbox.clock.now()
            pipeline.stop()
        except RuntimeError as error:
            self.state = f"The camera failed: {error}"
        return True

    def _config(self, pipeline: Any) -> Any:
        rs = realsense.sdk()
        config = rs.config()
        if self._recording:
            config.enable_device_from_file(str(self._recording), repeat_playback=True)
            config.enable_stream(rs.stream.depth)
        else:
            width, height, rate = self._mode
            config.enable_stream(rs.stream.depth, width, height, rs.format.z16, rate)
        sensors = config.resolve(rs.pipeline_wrapper(pipeline)).get_device().query_sensors()
        offered = {profile.stream_type() for sensor in sensors for profile in sensor.get_stream_profiles()}
        for stream in offered & {rs.stream.gyro, rs.stream.accel}:
            config.enable_stream(stream)
        return config

    def _take(self, arrived: Any, metres_per_count: float) -> bool:
        """Returns whether there was depth in it."""
        arrival, has_depth = self._inbox.clock.now(), False
        for frame in arrived.as_frameset() if arrived.is_frameset() else [arrived]:
            sample = realsense.sample_of(frame, metres_per_count, arrival)
            if isinstance(sample, Frame):
                has_depth = True
                self._inbox.add_frame(sample)
            else:
                self._inbox.rows.append(sample)
        return has_depth
