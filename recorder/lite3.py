"""The Lite3's UDP protocol, as far as it is known. Nothing here touches a socket."""

from __future__ import annotations

from typing import Callable, Dict, Iterator, Tuple

import numpy as np

from recorder.rotations import quat_from_rpy
from recorder.session import Channel

STATE_PORT, COMMAND_PORT, GAMEPAD_PORT = 43897, 43893, 12121
PRACTICE_PORT = 43997
"""Ours, for simulated traffic, which must never reach a real robot or controller on the same computer."""
PORTS = (STATE_PORT, COMMAND_PORT, GAMEPAD_PORT, PRACTICE_PORT)
STATE_CODE, COMMAND_CODE = 0x0906, 0x0111

_HEADER = [("code", "<u4"), ("length", "<u4"), ("type", "u1"), ("sequence", "u1", 3)]
_IMU = [("imu_stamp", "<i4"), ("rpy_deg", "<f4", 3), ("gyro", "<f4", 3), ("accel", "<f4", 3)]
_LEGS = [("joints", "<f4", (12, 4)), ("padding", "u1", 4), ("force", "<f8", (4, 3))]
STATE = np.dtype([*_HEADER, ("tick", "<u4"), *_IMU, *_LEGS])
"""Newer firmware appends bytes."""
STATE_SIGNALS = ("position", "velocity", "torque", "temperature")
COMMAND = np.dtype([*_HEADER, ("joints", "<f4", (12, 5))])
COMMAND_SIGNALS = ("position", "velocity", "torque", "kp", "kd")
_UNDECODED_KINDS = 64

Decoded = Iterator[Tuple[str, Dict[str, np.ndarray]]]


def _fields(packets: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.ndarray(len(packets), dtype, packets, strides=packets.strides[:1])


def _doubles(packets: np.ndarray, offset: int, count: int) -> np.ndarray:
    return np.ndarray((len(packets), count), "<f8", packets, offset, (packets.strides[0], 8))


def _imu(fields: np.ndarray) -> dict[str, np.ndarray]:
    """The vendor's header gives the rates in degrees, but its own programs use them as radians."""
    attitude = quat_from_rpy(np.radians(fields["rpy_deg"], dtype=float))
    return {"quat_xyzw": attitude, "gyro": fields["gyro"], "accel": fields["accel"], "imu_stamp": fields["imu_stamp"]}


def _state(packets: np.ndarray) -> Decoded:
    fields = _fields(packets, STATE)
    tick = fields["tick"].astype(np.int64)
    joints = dict(zip(STATE_SIGNALS, fields["joints"].transpose(2, 0, 1)))
    yield "joints", {**joints, "tick": tick}
    yield "imu", {**_imu(fields), "tick": tick}
    yield "foot_force", {"force": np.abs(fields["force"][..., 2]), "force_xyz": fields["force"]}
    if packets[:, STATE.itemsize :].any():
        yield f"undecoded/state_tail_{packets.shape[1]}", {"bytes": packets[:, STATE.itemsize :]}


def _command(packets: np.ndarray) -> Decoded:
    yield "targets", dict(zip(COMMAND_SIGNALS, _fields(packets, COMMAND)["joints"].transpose(2, 0, 1)))


def _robot_state(packets: np.ndarray) -> Decoded:
    start = 28 if packets.shape[1] == 220 else 20
    rpy_deg, gyro, accel, position, _, body = _doubles(packets, start, 18).reshape(-1, 6, 3).transpose(1, 0, 2)
    attitude = quat_from_rpy(np.radians(rpy_deg))
    yield "imu/robot_state", {"quat_xyzw": attitude, "gyro": gyro, "accel": accel}
    yield "odometry", {"position": position, "quat_xyzw": attitude, "velocity": body * [1, 1, 0]}
    yield f"undecoded/code_0901_{packets.shape[1]}", {"bytes": packets}  # modes, battery and sonar


def _handheld(packets: np.ndarray) -> Decoded:
    yield "operator", {"sticks": _doubles(packets, 12, 3), "command": _doubles(packets, 36, 3)}


_DECODERS: dict[tuple[int, int], Callable[[np.ndarray], Decoded]] = {
    (COMMAND_CODE, COMMAND.itemsize): _command,
    **{(0x0901, length): _robot_state for length in (196, 212, 220)},
    (0x0902, 108): lambda packets: iter([("joints/angles", {"position": _doubles(packets, 12, 12)})]),
    (0x0903, 108): lambda packets: iter([("joints/speeds", {"velocity": _doubles(packets, 12, 12)})]),
    (0x0905, 60): _handheld,
    (0x010901, 52): lambda packets: iter([("imu/alone", _imu(_fields(packets, np.dtype([*_HEADER, *_IMU]))))]),
}


def _decoder(code: int, length: int) -> Callable[[np.ndarray], Decoded] | None:
    return _state if code == STATE_CODE and length >= STATE.itemsize else _DECODERS.get((code, length))


def is_known(datagram: bytes) -> bool:
    return _decoder(int.from_bytes(datagram[:4], "little"), len(datagram)) is not None and datagram[8] == 1


class Decoder:
    """Collects datagrams, and turns them into channels many at a time."""

    def __init__(self) -> None:
        self._pending: dict[tuple[bytes, int], tuple[list[float], list[bytes]]] = {}
        self._undecoded: set[str] = set()

    def add(self, time: float, datagram: bytes) -> None:
        key = (datagram[:4] if datagram[8:9] == b"\x01" else b"", len(datagram))
        times, datagrams = self._pending.get(key) or self._pending.setdefault(key, ([], []))
        times.append(time)
        datagrams.append(datagram)

    def drain(self) -> Iterator[tuple[str, Channel]]:
        pending, self._pending = self._pending, {}
        for (head, length), (times, datagrams) in pending.items():
            code = int.from_bytes(head, "little")
            packets = np.frombuffer(b"".join(datagrams), np.uint8).reshape(len(times), length)
            decode = _decoder(code, length)
            with np.errstate(invalid="ignore"):
                decoded = (
                    list(decode(packets)) if decode else [(f"undecoded/code_{code:04x}_{length}", {"bytes": packets})]
                )
            for name, signals in decoded:
                if "bytes" in signals and len(self._undecoded) < _UNDECODED_KINDS and length:
                    self._undecoded.add(name)
                channel = Channel(np.array(times), signals)
                if name == "foot_force":  # all zeros means not reported, as from the moment that the SDK takes over
                    channel = channel.rows(signals["force_xyz"].any((1, 2)))
                if len(channel) and ("bytes" not in signals or name in self._undecoded):
                    yield name, channel
