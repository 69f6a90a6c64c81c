"""The robot's datagrams: copied as they pass, or received on a port that no controller holds."""

from __future__ import annotations

import ctypes
import errno
import socket
import struct
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from recorder.capture.inbox import Inbox
from recorder.errors import InputError
from recorder.packets import parse_udp

# Linux's numbers, which Python does not name.
_SO_ATTACH_FILTER, _SO_RCVBUFFORCE, _SO_TIMESTAMPNS, _SO_RXQ_OVFL = 26, 33, 35, 40
_SOL_PACKET, _PACKET_STATISTICS, _ETH_P_ALL = 263, 6, 3
_BUFFER_BYTES = 16 << 20
_TIMESPEC = struct.Struct("ll")
_POLL_S = 0.005


def capture_status() -> tuple[bool, str]:
    """Whether this process may capture packets, and if not, how to get the right. Captures nothing."""
    try:
        _packet_socket().close()
    except InputError as error:
        return False, str(error)
    return True, "This user may capture packets."


def _packet_socket() -> socket.socket:
    """With protocol 0 it receives nothing until it is bound."""
    if sys.platform != "linux":
        raise InputError("Recording needs Linux. Elsewhere, save a capture with tcpdump and import it.")
    try:
        return socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, 0)
    except PermissionError:
        python = Path(sys.executable)
        raise InputError(
            f"This user may not capture packets. Run `sudo {python} -m recorder OUT.mcap`, or grant the right once "
            f"with `sudo setcap cap_net_raw,cap_net_admin+ep {python.resolve()}`, which gives it to every program "
            "of that Python. If no controller runs on this computer, --listen needs no rights."
        ) from None


def passive_socket(interface: str | None, ports: Sequence[int]) -> socket.socket:
    link = _packet_socket()
    _prepare(link)
    code = ctypes.create_string_buffer(_filter(ports))
    link.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(code) // 8, ctypes.addressof(code)))
    # Python's bind() needs an interface's name. To the kernel, index 0 means all of them.
    try:
        index = socket.if_nametoindex(interface) if interface else 0
    except OSError:
        link.close()
        names = ", ".join(name for _, name in socket.if_nameindex())
        raise InputError(f"This computer has no interface {interface!r}. It has {names}.") from None
    address = struct.pack("HHi12x", socket.AF_PACKET, socket.htons(_ETH_P_ALL), index)
    if ctypes.CDLL(None, use_errno=True).bind(link.fileno(), address, len(address)):
        link.close()
        raise InputError(f"Cannot capture on {interface or 'all interfaces'}: {errno.errorcode[ctypes.get_errno()]}.")
    return link


def listening_socket(address: str, port: int) -> socket.socket:
    link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    _prepare(link)
    link.setsockopt(socket.SOL_SOCKET, _SO_RXQ_OVFL, 1)
    try:
        link.bind((address, port))
    except OSError as error:
        link.close()
        hint = " A controller probably holds it: leave out --listen." * (error.errno == errno.EADDRINUSE)
        raise InputError(f"Cannot listen on {address}, port {port}: {error.strerror}.{hint}") from error
    return link


def _prepare(link: socket.socket) -> None:
    link.setblocking(False)
    link.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    with suppress(PermissionError):  # passes the system's limit, which is often a tenth of a second of traffic
        link.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER_BYTES)


def _filter(ports: Sequence[int]) -> bytes:
    """A classic BPF program that keeps IPv4 UDP to these ports. Other traffic never leaves the kernel."""
    load_word, load_half, load_byte, if_equal, if_any_bit, give = 0x20, 0x28, 0x30, 0x15, 0x45, 0x06
    protocol, direction, hardware = 0xFFFFF000, 0xFFFFF004, 0xFFFFF01C
    program: list[tuple[int, int | str, int | str, int]] = [
        (load_word, 0, 0, hardware),
        (if_equal, 0, 2, 772),  # loopback shows each packet twice: drop the outgoing copy
        (load_word, 0, 0, direction),
        (if_equal, "drop", 0, 4),
        (load_word, 0, 0, protocol),
        (if_equal, 0, "drop", 0x0800),
        (load_byte, 0, 0, 9),
        (if_equal, 0, "drop", socket.IPPROTO_UDP),
        (load_half, 0, 0, 6),
        (if_any_bit, "drop", 0, 0x3FFF),  # a fragment
        (0xB1, 0, 0, 0),  # the IP header's length
        (0x48, 0, 0, 2),  # the destination port after it
        *[(if_equal, "keep", 0, port) for port in ports],
        (give, 0, 0, 0),
        (give, 0, 0, 0xFFFF),
    ]

    def jump(target: int | str, origin: int) -> int:
        return target if isinstance(target, int) else len(program) - (2 if target == "drop" else 1) - origin - 1

    return b"".join(
        struct.pack("HBBI", code, jump(yes, index), jump(no, index), value)
        for index, (code, yes, no, value) in enumerate(program)
    )


def receive(links: Sequence[socket.socket], inbox: Inbox, stop: threading.Event) -> None:
    """Wakes every few milliseconds rather than for every packet. The kernel has stamped them."""
    overflows = dict.fromkeys(links, 0)
    while True:
        stopping = stop.wait(_POLL_S)
        batches = [_read_all(link) for link in links]
        if step := inbox.clock.step():
            inbox.add_event("clock_step", f"The wall clock stepped by {step:+.3f} s. The session's times do not.")
        for link, (stamps, datagrams, overflow) in zip(links, batches):
            inbox.datagrams.extend(zip(inbox.clock.from_wall(stamps), datagrams))
            if link.family == socket.AF_INET:
                inbox.dropped["state"] += max(overflow - overflows[link], 0)
                overflows[link] = max(overflow, overflows[link])
            else:
                inbox.dropped["state"] += struct.unpack("II", link.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))[1]
        if stopping:
            return


def _read_all(link: socket.socket) -> tuple[list[float], list[bytes], int]:
    stamps, datagrams, overflow, passive = [], [], 0, link.family != socket.AF_INET
    with suppress(OSError):  # nothing more for now, or the interface is down for a while
        for _ in range(100_000):
            data, extras, _, _ = link.recvmsg(2048, 64)
            datagram = parse_udp(data) if passive else None
            if passive and not datagram:
                continue
            seconds, nanoseconds = _TIMESPEC.unpack(extras[0][2])
            stamps.append(seconds + nanoseconds / 1e9)
            datagrams.append(datagram.payload if datagram else data)
            overflow = int.from_bytes(extras[1][2], sys.byteorder) if len(extras) > 1 else overflow
    return stamps, datagrams, overflow
