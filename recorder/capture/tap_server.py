"""Receives the messages of the policy tap."""

from __future__ import annotations

import math
import socket
import struct
import threading
from contextlib import suppress
from typing import BinaryIO, Callable, Iterator

import numpy as np

from recorder import limits
from recorder.capture.inbox import Inbox
from recorder.errors import InputError
from recorder.pietwin_tap import CLAIM_CAMERA, FIELD, FRAME, HEADER, MAGIC, PLAIN_NAME, STEP, TYPES
from recorder.session import Intrinsics, Row
from recorder.storage.layout import Camera
from recorder.writer import Frame

_FIELDS = 64
_SOURCES = {STEP: "policy", FRAME: "depth"}
_SHAPES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("tick", "depth_frame"), ()),
    **dict.fromkeys(("command", "gyro", "gravity"), (3,)),
    **dict.fromkeys(("action", "target", "joint_position", "joint_velocity"), (12,)),
}


def tap_socket(name: str) -> socket.socket:
    """In Linux's abstract namespace, so that a controller reaches a recorder that runs under sudo."""
    server = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        server.bind("\0" + name)
    except OSError as error:
        server.close()
        raise InputError(
            "Another recorder is running on this computer. Stop it, or give this one a --tap NAME."
        ) from error
    server.listen()
    server.settimeout(0.1)
    return server


def serve(server: socket.socket, inbox: Inbox, free_camera: Callable[[], None], stop: threading.Event) -> None:
    def follow(link: socket.socket) -> None:
        with link, link.makefile("rb") as file:
            receive(file, inbox, free_camera, stop.is_set)

    while not stop.is_set():
        with suppress(OSError):
            threading.Thread(target=follow, args=(server.accept()[0],), daemon=True).start()


def receive(file: BinaryIO, inbox: Inbox, free_camera: Callable[[], None], stopped: Callable[[], bool]) -> None:
    """One connection, until it ends."""
    expected: dict[int, int] = {}
    told: set[str] = set()
    steps = _Steps()
    try:
        for kind, count, monotonic, fields in messages(file):
            if kind == CLAIM_CAMERA or (kind == FRAME and FRAME not in expected):
                free_camera()
            if kind == CLAIM_CAMERA or stopped():
                return
            time = inbox.clock.from_monotonic(monotonic)
            if not 0 < time < inbox.clock.now() + 1:
                raise InputError("Its messages are not stamped with CLOCK_MONOTONIC in seconds.")
            if time < inbox.clock.started:  # queued while there was no recorder
                continue
            missed = (count - expected.get(kind, count)) % 2**32
            inbox.dropped[_SOURCES[kind]] += missed if missed < 2**31 else 0
            expected[kind] = count + 1
            for problem in _problems(fields):
                if problem.split(":")[0] not in told and len(told) < _FIELDS:
                    told.add(problem.split(":")[0])
                    inbox.add_event("tap_problem", f"The tap could not log {problem}")
            if kind == FRAME:
                inbox.add_frame(_frame(time, fields))
            else:
                inbox.rows.extend(Row(name, time, signals) for name, signals in steps.rows(fields))
    except (InputError, OSError) as error:
        inbox.add_event("tap_problem", f"A tap's connection was closed. {error}")


def _problems(fields: dict[str, np.ndarray]) -> Iterator[str]:
    """What the tap itself reports. A signal of the wrong size is kept, under a name that no analysis reads."""
    if "problem" in fields:
        yield fields.pop("problem").astype(np.uint8).tobytes()[:200].decode(errors="replace")
    for name, shape in _SHAPES.items():
        if name in fields and fields[name].size != math.prod(shape):
            misfit = fields[f"misfit_{name}"] = fields.pop(name)
            yield f"{name}: it has {misfit.size} numbers, not {math.prod(shape)}. They are kept as misfit_{name}."
        elif name in fields:
            fields[name] = fields[name].reshape(shape)


def messages(file: BinaryIO) -> Iterator[tuple[int, int, float, dict[str, np.ndarray]]]:
    """Ends quietly where the controller died in the middle of one."""
    while len(head := file.read(HEADER.size)) == HEADER.size:
        magic, kind, count, size, monotonic = HEADER.unpack(head)
        if magic != MAGIC or kind not in (STEP, FRAME, CLAIM_CAMERA) or size > limits.MESSAGE_BYTES:
            raise InputError("A message has a wrong header, or one of a newer tap.")
        if len(body := file.read(size)) < size:
            return
        yield kind, count, monotonic, _fields(body)


def _fields(body: bytes) -> dict[str, np.ndarray]:
    fields: dict[str, np.ndarray] = {}
    at = 0
    try:
        while at < len(body):
            name, code, *sizes = FIELD.unpack_from(body, at)
            name, shape = name.split(b"\0")[0].decode().lower(), [size for size in sizes if size]
            if not PLAIN_NAME.fullmatch(name) or len(fields) == _FIELDS:
                raise ValueError(f"{name!r} is not a plain name, or is one too many")
            fields[name] = np.frombuffer(body, TYPES[code], math.prod(shape), at + FIELD.size).reshape(shape)
            at += FIELD.size + fields[name].nbytes
    except (struct.error, ValueError, KeyError, OverflowError) as error:
        raise InputError(f"A message's fields are malformed: {error}.") from error
    return fields


def _frame(arrival: float, fields: dict[str, np.ndarray]) -> Frame:
    try:
        height, width = fields["pixels"].shape
        fx, fy, cx, cy = map(float, fields["intrinsics"])
        scale, time = (
            float(f"{float(fields.get('metres_per_count', 0.001)):.7g}"),
            float(fields.get("timestamp", arrival)),
        )
        number = int(fields["number"])
        if fields["pixels"].dtype != np.uint16 or abs(number) >= 2**63:
            raise ValueError
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError("A frame needs rows of uint16 `pixels`, its `number` and four `intrinsics`.") from None
    camera = Camera(Intrinsics(width, height, fx, fy, cx, cy), scale)
    camera.check()
    return Frame(camera, time if abs(time) < limits.TIME_S else arrival, number, fields["pixels"], {"arrival": arrival})


class _Steps:
    """One controller's steps as rows of channels. A signal that a step leaves out keeps its last value."""

    def __init__(self) -> None:
        self._held: dict[str, np.ndarray] = {}
        self._prepared = b""

    def rows(self, fields: dict[str, np.ndarray]) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
        if any(values.size > limits.SIGNAL_WIDTH for values in fields.values()):
            raise InputError(f"A signal has more than {limits.SIGNAL_WIDTH} numbers, the limit.")
        prepared, reset = fields.pop("prepared_depth", None), np.array(np.any(fields.pop("reset", 0)))
        self._held.update({name: values.ravel() if values.ndim else values for name, values in fields.items()})
        yield "policy", {**self._held, "reset": reset}
        if prepared is not None and prepared.tobytes() != self._prepared:
            self._prepared = prepared.tobytes()
            yield "policy_depth", {"prepared": prepared, "depth_frame": self._held.get("depth_frame", np.array(-1))}
