"""Plays a session as a Lite3 and its controller would send it, so that the recorder can be tried with no robot.

Everything goes to this computer's practice port, on which neither a robot nor a controller listens.
"""

import heapq
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import count

import numpy as np
from scipy.spatial.transform import Rotation

from recorder import lite3
from recorder.pietwin_tap import NAME, Tap
from recorder.session import Channel, Session

Timed = Iterator[tuple[float, Callable[[], object]]]
_BETWEEN_RUNS_S = 1.0


def play(session: Session, repeats: int | None = 1, port: int = lite3.PRACTICE_PORT, tap_name: str = NAME) -> None:
    """In real time, `repeats` times over, or with None until interrupted. Needs the session on one clock."""
    joints = session.need("joints", "position")
    start, period = joints.time[0], joints.time[-1] - joints.time[0] + _BETWEEN_RUNS_S
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link, closing(Tap(True, tap_name)) as tap:
        begun, date = time.monotonic(), time.time()

        def send(datagram: bytes) -> None:
            link.sendto(datagram, ("127.0.0.1", port))

        for run in count() if repeats is None else range(repeats):
            shift, ticks = run * period - start, round(run * period * 1e3)
            frames = run * (int(session.depth.number.max()) + 1) if session.depth else 0
            tap.reset()
            sources = [
                _packets(joints, state_packets(session, ticks), send),
                _steps(session, tap, ticks, frames),
                _frames(session, tap, date + shift, frames),
            ]
            if targets := session.channels.get("targets"):
                sources.append(_packets(targets, command_packets(targets), send))
            for due, act in heapq.merge(*sources, key=lambda entry: entry[0]):
                if (early := begun + shift + due - time.monotonic()) > 0:
                    time.sleep(early)
                act()


def state_packets(session: Session, later_ms: int = 0) -> np.ndarray:
    joints, imu = session.channels["joints"], session.need("imu", "quat_xyzw", "gyro", "accel")
    packets = _blank(lite3.STATE, lite3.STATE_CODE, len(joints))
    ticks = joints["tick"] if "tick" in joints else np.rint(1e3 * (joints.time - joints.time[0]))
    packets["tick"] = (ticks.astype(np.int64) + later_ms) % 2**32
    packets["rpy_deg"] = Rotation.from_quat(imu.latest("quat_xyzw", joints.time)).as_euler("xyz", degrees=True)
    packets["gyro"], packets["accel"] = imu.latest("gyro", joints.time), imu.latest("accel", joints.time)
    for index, signal in enumerate(lite3.STATE_SIGNALS):
        packets["joints"][..., index] = joints.signals.get(signal, 0)
    return packets


def command_packets(targets: Channel) -> np.ndarray:
    packets = _blank(lite3.COMMAND, lite3.COMMAND_CODE, len(targets))
    for index, signal in enumerate(lite3.COMMAND_SIGNALS):
        packets["joints"][..., index] = targets.signals.get(signal, 0)
    return packets


def _blank(layout: np.dtype, code: int, rows: int) -> np.ndarray:
    packets = np.zeros(rows, layout)
    packets["code"], packets["length"], packets["type"] = code, layout.itemsize - 12, 1
    return packets


def _packets(channel: Channel, packets: np.ndarray, send: Callable[[bytes], None]) -> Timed:
    return ((due, partial(send, packet.tobytes())) for due, packet in zip(channel.time, packets, strict=True))


def _steps(session: Session, tap: Tap, later_ms: int, later_frames: int) -> Timed:
    log = session.channels.get("policy", Channel(np.empty(0), {}))
    for index, due in enumerate(log.time):
        signals = {name: values[index] for name, values in log.signals.items() if name != "state_time"}
        if signals.pop("reset", False):
            yield due, tap.reset
        if "tick" in signals:
            signals["tick"] = (signals["tick"] + later_ms) % 2**32
        if signals.get("depth_frame", -1) >= 0:
            signals["depth_frame"] += later_frames
        yield due, partial(tap.step, **signals)


def _frames(session: Session, tap: Tap, to_date: float, later_frames: int) -> Timed:
    if depth := session.depth:
        lens = depth.intrinsics
        for due, number, pixels in zip(depth.time, depth.number, depth.read(range(len(depth))), strict=True):
            frame = (pixels, number + later_frames, (lens.fx, lens.fy, lens.cx, lens.cy), due + to_date)
            yield due, partial(tap.depth, *frame, depth.metres_per_count)
