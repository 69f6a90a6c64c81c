"""UDP datagrams inside captured IPv4 packets."""

from __future__ import annotations

import struct
from typing import NamedTuple

_IPV4 = struct.Struct(">B5xHxB2x4s4s")
_UDP = struct.Struct(">HHH")


class Datagram(NamedTuple):
    source: bytes
    destination: bytes
    port: int
    payload: bytes
    whole: bool
    """False where the capture kept only the packet's start."""


def parse_udp(packet: bytes, start: int = 0) -> Datagram | None:
    """None for anything but an unfragmented UDP packet."""
    try:
        first, fragment, protocol, source, destination = _IPV4.unpack_from(packet, start)
        start += 4 * (first & 15)
        _, port, length = _UDP.unpack_from(packet, start)
    except struct.error:
        return None
    if first >> 4 != 4 or protocol != 17 or fragment & 0x3FFF or length < 8:
        return None
    return Datagram(source, destination, port, packet[start + 8 : start + length], start + length <= len(packet))
