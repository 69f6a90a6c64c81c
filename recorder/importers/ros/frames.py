"""Joins the images of a bag's depth topic to their `camera_info`."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from recorder.errors import InputError
from recorder.importers.depth_images import camera_from_map
from recorder.importers.intake import Intake
from recorder.importers.ros.images import depth_counts, holds_metres
from recorder.importers.ros.samples import LeftOut
from recorder.session import NO_NUMBER, Intrinsics
from recorder.storage.layout import Camera
from recorder.writer import Frame

_WAITING_PIXELS = 64 << 20


class Frames:
    """Images wait for their `camera_info`, which may come a little later."""

    def __init__(self, intake: Intake) -> None:
        self.topic = ""
        """The first to bring an image of depth."""
        self.without_lens = 0
        self._intake = intake
        self._lenses: dict[str, Intrinsics] = {}
        self._waiting: deque[tuple[np.ndarray, float, float, float, int]] = deque()

    def take_lens(self, topic: str, message: Any) -> None:
        """Depth is published rectified, which P describes. Some drivers fill in K alone."""
        p, k = (getattr(message, name if hasattr(message, name) else name.upper()) for name in "pk")
        fx, fy, cx, cy = (p[[0, 5, 2, 6]] if p[0] else k[[0, 4, 2, 5]]).tolist()
        if not (fx > 0 and fy > 0 and np.isfinite([fx, fy, cx, cy]).all()):
            raise LeftOut("the camera is not calibrated")
        self._lenses[topic.rpartition("/")[0]] = Intrinsics(message.width, message.height, fx, fy, cx, cy)
        self._write()

    def take_image(self, topic: str, message: Any, time: float, arrival: float) -> None:
        try:
            pixels = depth_counts(message)
        except InputError as error:
            raise LeftOut(str(error).rstrip(".")) from error
        scale = 0.001 if holds_metres(message) else self._intake.map.depth.get("metres_per_count", 0.001)
        self._waiting.append((pixels, scale, time, arrival, getattr(message.header, "seq", NO_NUMBER)))
        self.topic, self.without_lens = topic, self.without_lens + 1
        self._write()
        if len(self._waiting) * pixels.size > _WAITING_PIXELS:
            self._waiting.popleft()

    def _write(self) -> None:
        names = [name for name in self._lenses if self.topic.startswith(name + "/") or not name]
        while self._waiting and (names or "fx" in self._intake.map.depth):
            pixels, scale, time, arrival, number = self._waiting.popleft()
            camera = camera_from_map(self._intake, pixels, scale) or Camera(self._lenses[max(names, key=len)], scale)
            frame = Frame(camera, time, number, pixels, {"arrival": arrival})
            self._intake.add_frame(frame, self._intake.clock("bag", arrival))
            self.without_lens -= 1
