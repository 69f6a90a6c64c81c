"""Logs what a policy saw and did to the PIE Twin recorder on the same computer.

Copy this file beside your controller. It needs Linux, Python 3.8 and NumPy.

    tap = Tap(owns_camera=True)        # before you open the camera
    tap.realsense(depth_frame)         # for every frame
    tap.reset()                        # whenever the policy's memory is cleared
    tap.step(command=command, tick=state.tick, observation=observation, action=action, depth_frame=number)

These calls copy their arguments and return. They never wait and never raise, with or without a recorder.
"""

from __future__ import annotations

import atexit
import functools
import itertools
import re
import socket
import struct
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any, Callable, Sequence

import numpy as np

NAME = "pietwin-tap"
MAGIC = b"PTW1"
STEP, FRAME, CLAIM_CAMERA = 1, 2, 3
HEADER = struct.Struct("<4sIIId")
"""Magic, kind, count of this kind, bytes that follow, CLOCK_MONOTONIC in seconds."""
FIELD = struct.Struct("<32sc3x3I")
"""Name, number type, and up to three dimensions with 0 for those not used. The numbers follow."""
PLAIN_NAME = re.compile(r"(?!header$)[a-z][a-z0-9_]{0,31}")
TYPES = {b"f": "<f4", b"d": "<f8", b"q": "<i8", b"H": "<u2"}
_FIELD_TYPES = {"tick": b"q", "depth_frame": b"q", "reset": b"q", "number": b"q", "pixels": b"H"}
_FIELD_TYPES.update(dict.fromkeys(("timestamp", "intrinsics", "metres_per_count"), b"d"))


def _harmless(method: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(method)
    def guarded(self: Tap, *arguments: Any, **options: Any) -> None:
        try:
            method(self, *arguments, **options)
        except Exception as error:
            self.problem = f"{method.__name__}: {error}"

    return guarded


class Tap:
    def __init__(self, owns_camera: bool = False, name: str = NAME) -> None:
        """With `owns_camera`, waits up to five seconds for a running recorder to let go of the camera."""
        self.problem = ""
        """The latest argument that could not be logged. The recorder shows it too."""
        self._address = "\0" + name
        self._queues: dict[int, deque[list[bytes]]] = {STEP: deque(maxlen=5000), FRAME: deque(maxlen=60)}
        self._counts = {STEP: itertools.count(), FRAME: itertools.count()}
        self._cameras: dict[tuple[int, ...], tuple[Sequence[float], float]] = {}
        self._fresh, self._closing = True, threading.Event()
        if owns_camera:
            with suppress(OSError), self._connect() as link:
                link.sendall(HEADER.pack(MAGIC, CLAIM_CAMERA, 0, 0, time.monotonic()), socket.MSG_NOSIGNAL)
                link.recv(1)  # the recorder hangs up once the camera is free
        self._sender = threading.Thread(target=self._send, name="pietwin-tap", daemon=True)
        self._sender.start()
        atexit.register(self.close)

    def reset(self) -> None:
        """The next step starts from a cleared memory. So does the first one."""
        self._fresh = True

    @_harmless
    def step(self, estimates: dict[str, Any] | None = None, **signals: Any) -> None:
        """Call it as the action is sent. Every signal is optional:

        `command`, `tick` of the state used, `observation`, `action`, `target`, `depth_frame` (the number of the frame
        last taken in, -1 for none), `prepared_depth`, and the state used as `joint_position`, `joint_velocity`, `gyro`
        and `gravity`. `estimates` holds the network's other outputs by name.
        """
        fresh, self._fresh = self._fresh, False
        signals.update({"estimate_" + name: value for name, value in (estimates or {}).items()}, reset=fresh)
        if signals.get("depth_frame", 0) is None:
            signals["depth_frame"] = -1
        self._queue(STEP, signals)

    @_harmless
    def depth(
        self,
        pixels: Any,
        number: int,
        intrinsics: Sequence[float],
        timestamp: float | None = None,
        metres_per_count: float = 0.001,
    ) -> None:
        """A raw uint16 frame, with its fx, fy, cx and cy, and the camera's timestamp in seconds."""
        if np.asarray(pixels).dtype != np.uint16:
            raise TypeError("the pixels must be the camera's own uint16 counts")
        fields = {"number": number, "intrinsics": intrinsics, "timestamp": timestamp}
        self._queue(FRAME, {**fields, "metres_per_count": metres_per_count, "pixels": pixels})

    @_harmless
    def realsense(self, frame: Any) -> None:
        """A depth frame of pyrealsense2."""
        pixels = np.asarray(frame.get_data())
        if pixels.shape not in self._cameras:
            lens = frame.profile.as_video_stream_profile().get_intrinsics()
            self._cameras[pixels.shape] = (lens.fx, lens.fy, lens.ppx, lens.ppy), frame.as_depth_frame().get_units()
        intrinsics, scale = self._cameras[pixels.shape]
        self.depth(pixels, frame.frame_number, intrinsics, frame.timestamp / 1e3, scale)

    def close(self) -> None:
        """Sends what is left, for at most two seconds. It also runs at exit."""
        self._closing.set()
        self._sender.join(2)

    def _queue(self, kind: int, fields: dict[str, Any]) -> None:
        now, parts = time.monotonic(), []
        for name, value in fields.items():
            try:
                parts += _field(name, value) if value is not None else []
            except Exception as error:
                self.problem = f"{name}: {error}"
        if self.problem:
            parts += _field("problem", np.frombuffer(self.problem.encode()[:200], np.uint8))
        header = HEADER.pack(MAGIC, kind, next(self._counts[kind]) % 2**32, sum(map(len, parts)), now)
        self._queues[kind].append([header, *parts])

    def _connect(self) -> socket.socket:
        link = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        link.settimeout(5)
        try:
            link.connect(self._address)
        except OSError:
            link.close()
            raise
        return link

    def _send(self) -> None:
        while True:
            with suppress(OSError), self._connect() as link:
                link.settimeout(None)
                while not self._closing.wait(0.01):
                    self._send_queued(link)
                self._send_queued(link)
            if self._closing.wait(0.2):
                return

    def _send_queued(self, link: socket.socket) -> None:
        for queue in self._queues.values():
            for _ in range(len(queue)):
                parts = queue.popleft()
                link.sendall(b"".join(parts[:-1]), socket.MSG_NOSIGNAL)
                link.sendall(parts[-1], socket.MSG_NOSIGNAL)  # a frame's pixels, which are not worth copying again


def _field(name: str, value: Any) -> list[bytes]:
    code = _FIELD_TYPES.get(name, b"f")
    numbers = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value, TYPES[code])
    shape = [size for size in numbers.shape if size != 1]
    if not (numbers.size and PLAIN_NAME.fullmatch(name)):
        raise ValueError("it is empty, or its name is not a lower-case word of up to 32 characters")
    return [FIELD.pack(name.encode(), code, *shape, *[0] * (3 - len(shape))), numbers.tobytes()]
