import socket
import struct

import dpkt
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.recorder_rig import command_packet, state_packet
from recorder import lite3
from recorder.errors import InputError

LINK_HEADERS = {
    "ethernet": (1, bytes(12) + b"\x08\x00"),
    "vlan": (1, bytes(12) + b"\x81\x00\x00\x05\x08\x00"),
    "any": (113, bytes(14) + b"\x08\x00"),
    "any2": (276, b"\x08\x00" + bytes(18)),
}


def udp(payload, port=43897, robot="192.0.2.120"):
    ends = [socket.inet_aton(robot), socket.inet_aton("192.0.2.103")][:: -1 if port == 43893 else 1]
    datagram = dpkt.udp.UDP(sport=5000, dport=port, ulen=8 + len(payload), data=payload)
    return bytes(dpkt.ip.IP(src=ends[0], dst=ends[1], p=17, data=datagram))


def capture(path, packets, link="ethernet", writer=dpkt.pcap.Writer, **options):
    number, header = LINK_HEADERS[link]
    with path.open("wb") as file:
        out = writer(file, snaplen=65535, linktype=number, **options)
        for index, packet in enumerate(packets):
            out.writepkt(header + packet, 1.79e9 + index / 1000)
    return path


def decoded(*datagrams):
    decoder = lite3.Decoder()
    for datagram in datagrams:
        decoder.add(0.0, datagram)
    return dict(decoder.drain())


@pytest.mark.parametrize("tail", [b"", bytes(range(32)), bytes(range(100))])
def test_state_of_every_length(tail):
    body = struct.pack("<Ii9f48f4x12d", 2**32 - 1, 5, 10, 20, 30, *range(1, 7), *range(48), *range(0, -12, -1)) + tail
    channels = decoded(struct.pack("<3I", 0x0906, len(body), 1) + body)
    joints, imu = channels["joints"], channels["imu"]
    assert [joints[name][0, 2] for name in ("position", "velocity", "torque", "temperature")] == [8, 9, 10, 11]
    assert (joints["tick"][0], imu["gyro"].tolist(), imu["accel"].tolist()) == (2**32 - 1, [[1, 2, 3]], [[4, 5, 6]])
    np.testing.assert_allclose(imu["quat_xyzw"][0], Rotation.from_euler("ZYX", [30, 20, 10], degrees=True).as_quat())
    assert channels["foot_force"]["force"].tolist() == [[2, 5, 8, 11]]
    assert b"".join(each["bytes"].tobytes() for each in channels.values() if "bytes" in each) == tail


def test_the_manuals_test_vector():
    start = bytes.fromhex("02090000 60000000 01000000 2efd3ccf47e4e1bf f1304992f49ee7bf")
    angles = decoded(start.ljust(108, b"\0"))["joints/angles"]["position"]
    np.testing.assert_allclose(angles[0, :2], [-0.5591162727, -0.7381537301], atol=1e-10)


@pytest.mark.parametrize(("length", "start"), [(196, 20), (212, 20), (220, 28)])
def test_the_vendors_odometry(length, start):
    head = struct.pack("<3I", 0x0901, length - 12, 1).ljust(start, b"\0")
    odometry = decoded((head + struct.pack("<18d", 0, 0, 90, *range(15))).ljust(length, b"\0"))["odometry"]
    assert (odometry["position"].tolist(), odometry["velocity"].tolist()) == ([[6, 7, 8]], [[12, 13, 0]])
    np.testing.assert_allclose(odometry["quat_xyzw"], [[0, 0, 0.5**0.5, 0.5**0.5]])


def test_commands_handheld_and_unknown_bytes():
    unknown = struct.pack("<4I", 0x0904, 4, 1, 77)
    channels = decoded(command_packet(3), struct.pack("<3I6d", 0x0905, 48, 1, *range(6)), unknown, b"")
    assert [channels["targets"][name][0, 11] for name in ("position", "kp", "kd")] == [3, 30, 1]
    assert channels["operator"]["command"].tolist() == [[3, 4, 5]]
    assert channels["undecoded/code_0904_16"]["bytes"].tobytes() == unknown


@pytest.mark.parametrize("link", LINK_HEADERS)
@pytest.mark.parametrize("form", [{}, {"nano": True}, {"writer": dpkt.pcapng.Writer}])
def test_every_kind_of_capture(imported, tmp_path, link, form):
    packets = [udp(state_packet(tick)) for tick in range(20)]
    packets += [udp(command_packet(1), 43893), udp(b"private", 53), udp(state_packet(99), robot="192.0.2.7")]
    session, report = imported(capture(tmp_path / "no_suffix", packets, link, **form))
    assert session.channels["joints"]["tick"].tolist() == list(range(20))
    np.testing.assert_allclose(session.channels["joints"].time - 1.79e9, np.arange(20) / 1000, atol=2e-6)
    assert set(session.channels) == {"joints", "imu", "targets"}
    assert "1 packets that are not the robot's" in report and "second robot, 192.0.2.7" in report


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
def test_a_cut_capture_is_read_up_to_the_cut(imported, tmp_path, writer):
    path = capture(tmp_path / "robot.pcap", [udp(state_packet(tick)) for tick in range(20)], writer=writer)
    path.write_bytes(path.read_bytes()[:-50])
    session, report = imported(path)
    assert len(session.channels["joints"]) == 19
    assert "cut short" in report and session.events[0].kind == "cut_short"


def test_a_short_snapshot_length_is_named(imported, tmp_path):
    with pytest.raises(InputError, match="tcpdump -s 0"):
        imported(capture(tmp_path / "robot.pcap", [udp(state_packet(0))[:96]]))


def test_a_folder_gives_its_files_and_never_its_truth(imported, tmp_path):
    (tmp_path / "run/truth").mkdir(parents=True)
    for name, first in (("robot.pcap10", 5), ("robot.pcap2", 0), ("truth/robot.pcap", 50)):
        capture(tmp_path / "run" / name, [udp(state_packet(first + tick)) for tick in range(5)])
    (tmp_path / "run/notes.txt").write_text("It fell at 12 s, on box 2.\n")
    session, report = imported(tmp_path / "run")
    assert session.channels["joints"]["tick"].tolist() == list(range(10))
    assert "notes.txt: not taken" in report and "truth: not taken" in report


def test_forces_of_zero_once_the_sdk_takes_over_are_not_flight():
    standing = state_packet(0)[:252] + struct.pack("<12d", *[0, 0, -30] * 4) + bytes(32)
    channels = decoded(standing, state_packet(1), state_packet(2))
    assert channels["foot_force"]["force"].tolist() == [[30] * 4] and len(channels["joints"]) == 3


def test_the_old_packet_block_is_read_and_the_one_without_a_time_is_refused(imported, tmp_path):
    path = capture(tmp_path / "robot.pcapng", [udp(state_packet(7))], writer=dpkt.pcapng.Writer)
    data = path.read_bytes()
    start = len(data) - int.from_bytes(data[-4:], "little")
    path.write_bytes(data[:start] + b"\x02" + data[start + 1 :])
    assert imported(path)[0].channels["joints"]["tick"].tolist() == [7]
    path.write_bytes(data[:start] + b"\x03" + data[start + 1 :])
    with pytest.raises(InputError, match="without times"):
        imported(path)
