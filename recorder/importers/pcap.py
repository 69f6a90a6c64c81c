"""The Lite3's traffic in a pcap or pcapng capture."""

from __future__ import annotations

import struct
from collections import Counter
from pathlib import Path
from typing import BinaryIO, Iterator

from recorder import lite3
from recorder.errors import InputError
from recorder.importers.intake import BATCH, Intake
from recorder.packets import parse_udp

CLASSIC = {
    b"\xd4\xc3\xb2\xa1": ("<", 1e6),
    b"\xa1\xb2\xc3\xd4": (">", 1e6),
    b"\x4d\x3c\xb2\xa1": ("<", 1e9),
    b"\xa1\xb2\x3c\x4d": (">", 1e9),
}
NEXT_GENERATION = b"\x0a\x0d\x0d\x0a"
_LINKS = {1: (12, 14), 113: (14, 16), 276: (0, 20), 0: (None, 4), 101: (None, 0), 228: (None, 0)}
"""Ethernet, `tcpdump -i any` old and new, BSD loopback and raw IP: the offsets of the protocol and of IP."""
_LARGEST_RECORD = 1 << 24


class _Cut(Exception):
    pass


def import_pcap(path: Path, intake: Intake) -> None:
    decoder, robot, left, cut = lite3.Decoder(), None, Counter[str](), False

    def drain() -> None:
        for name, channel in decoder.drain():
            intake.add(name, channel.time, channel.signals, "host")

    with path.open("rb") as file:
        try:
            for index, (time, link, packet) in enumerate(_packets(file), 1):
                if index % BATCH == 0:
                    drain()
                start = _ip_start(link, packet)
                datagram = None if start is None else parse_udp(packet, start)
                if datagram and datagram.whole and lite3.is_known(datagram.payload):
                    address = datagram.destination if datagram.payload[:4] == b"\x11\x01\0\0" else datagram.source
                    robot = robot or address
                    if address != robot:
                        left[f"are of a second robot, {'.'.join(map(str, address))}"] += 1
                        continue
                elif datagram is None or datagram.port not in lite3.PORTS:
                    left["are not the robot's" if link in _LINKS else f"have the unknown link type {link}"] += 1
                    continue
                elif not datagram.whole:
                    left["were shortened by the capture (give tcpdump -s 0)"] += 1
                    continue
                decoder.add(time, datagram.payload)
        except (_Cut, struct.error, IndexError):
            cut = True
    drain()
    for reason, count in left.items():
        intake.note(f"Left out: {count} packets that {reason}.")
    if cut:
        intake.cut_short()
    if not intake.ignored and all(name.startswith("undecoded/") for name in intake.report.taken):
        raise InputError(" ".join([f"{path} holds no Lite3 state or commands.", *intake.report.notes]))


def _ip_start(link: int, packet: bytes) -> int | None:
    protocol_at, start = _LINKS.get(link, (None, None))
    if protocol_at is None or start is None or packet[protocol_at : protocol_at + 2] == b"\x08\x00":
        return start
    tagged = packet[protocol_at : protocol_at + 2] == b"\x81\x00" and packet[start + 2 : start + 4] == b"\x08\x00"
    return start + 4 if tagged else None


def _packets(file: BinaryIO) -> Iterator[tuple[float, int, bytes]]:
    magic = file.read(4)
    file.seek(0)
    return _classic(file, *CLASSIC[magic]) if magic in CLASSIC else _next_generation(file)


def _read(file: BinaryIO, size: int) -> bytes:
    if not 0 <= size <= _LARGEST_RECORD or len(data := file.read(size)) < size:
        raise _Cut
    return data


def _classic(file: BinaryIO, order: str, per_second: float) -> Iterator[tuple[float, int, bytes]]:
    link = struct.unpack(order + "20xI", _read(file, 24))[0] & 0xFFFF
    record = struct.Struct(order + "4I")
    while head := file.read(record.size):
        seconds, fraction, kept, _ = record.unpack(head)
        if not kept or fraction > per_second:
            raise _Cut
        yield seconds + fraction / per_second, link, _read(file, kept)


def _next_generation(file: BinaryIO) -> Iterator[tuple[float, int, bytes]]:
    order = "<"
    interfaces: list[tuple[int, int, int]] = []
    while head := file.read(12):
        if head[:4] == NEXT_GENERATION:
            order, interfaces = "<" if head[8:] == b"\x4d\x3c\x2b\x1a" else ">", []
        kind, length = struct.unpack(order + "II4x", head)
        block = head + _read(file, length - 12)
        if block[-4:] != head[4:8]:
            raise _Cut
        if kind == 1:
            interfaces.append(_interface(block, order))
        elif kind == 3:
            raise InputError(f"{file.name} has packets without times. Capture with tcpdump or Wireshark.")
        elif kind in (2, 6):  # the old kind of packet has a count of drops after its interface
            interface, high, low, kept = struct.unpack_from(order + ("H2x3I" if kind == 2 else "4I"), block, 8)
            link, per_second, offset = interfaces[interface]
            yield offset + (high << 32 | low) / per_second, link, block[28 : 28 + kept]


def _interface(block: bytes, order: str) -> tuple[int, int, int]:
    """The link type, and the unit and origin of its timestamps."""
    per_second, offset, at = 10**6, 0, 16
    while at + 8 <= len(block):
        code, size = struct.unpack_from(order + "HH", block, at)
        if code == 9:
            per_second = (2 if block[at + 4] & 0x80 else 10) ** (block[at + 4] & 0x7F)
        elif code == 14:
            offset = struct.unpack_from(order + "q", block, at + 4)[0]
        at += 4 + size + -size % 4
    return struct.unpack_from(order + "H", block, 8)[0], per_second, offset
