"""The recorder as its own process, with real sockets on loopback."""

import ast
import os
import pty
import signal
import socket
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from benchmarks import recorder_rig as rig
from benchmarks.recorder_soak import fill_disk, kill_once, soak, start_recorder
from recorder.capture import network
from recorder.errors import InputError
from recorder.pietwin_tap import Tap
from recorder.reader import read_overview, read_session
from recorder.session import Channel, Session
from twin import loopback
from twin.clock import align

ROOT = Path(__file__).parents[2]
needs_capture = pytest.mark.skipif(not network.capture_status()[0], reason="needs the right to capture packets")


@pytest.fixture(params=["this", "3.8"])
def python(request):
    return sys.executable if request.param == "this" else os.environ.get("PIETWIN_PYTHON38") or pytest.skip("no 3.8")


class Bench:
    """A listening recorder with a port and a tap of its own."""

    def __init__(self, folder):
        self.path, self.port, self.process = folder / "run.mcap", rig.free_port(), None
        self.tap = f"pietwin-test-{self.port}"
        self.options = ["--ports", self.port, "--tap", self.tap, "--camera", "off", "--listen", "127.0.0.1"]

    def start(self, *options, **settings):
        self.process = start_recorder(self.path, *self.options, *options, **settings)

    def send(self, packets):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
            for packet in packets:
                link.sendto(packet, ("127.0.0.1", self.port))

    def wait_for(self, name, count=1):
        deadline = time.monotonic() + 60
        while sum(stream.count for stream in read_overview(self.path).streams if stream.name == name) < count:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        said = self.process.communicate(timeout=60)[0]
        assert self.process.returncode == 0, said
        assert not read_overview(self.path).cut_short
        return read_session(self.path)


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    if bench.process:
        bench.process.kill()
        bench.process.wait()


@needs_capture
def test_nothing_is_lost_beside_a_listening_controller(tmp_path, python):
    figures = soak(tmp_path, 1, 5000, "none", (0, 0), python)
    assert figures["state packets sent"] == 5000
    assert not any(value for name, value in figures.items() if "lost" in name or "twice" in name), figures


@needs_capture
def test_only_the_robots_traffic_is_kept(bench):
    bench.options = bench.options[:-2]
    bench.start()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.1", 0))
        other.sendto(rig.state_packet(7), other.getsockname())
    bench.send([rig.state_packet(8), rig.command_packet(1)])
    bench.wait_for("targets")
    assert bench.stop().channels["joints"]["tick"].tolist() == [8]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_listening_with_notes_and_a_link_that_drops(bench, python, how, tmp_path):
    (tmp_path / "policy.onnx").write_bytes(b"abc")
    bench.start("--mass", 13.5, "--place", "yard", "--policy", tmp_path / "policy.onnx", python=python)
    bench.send(rig.state_packet(tick) for tick in range(2**32 - 20, 2**32 + 20))
    print("fell here", file=bench.process.stdin, flush=True)
    bench.process.send_signal(signal.SIGHUP)
    time.sleep(1.5)
    bench.send([rig.state_packet(2000), b"unknown"])
    bench.wait_for("undecoded/code_0000_7")
    session = bench.stop(how)
    assert len(session.channels["joints"]) == 41
    assert {"robot_clock", "marker", "source_back"} <= {event.kind for event in session.events}
    assert "fell here" in [event.text for event in session.events]
    assert (session.metadata["mass_kg"], session.metadata["place"]) == ("13.5", "yard")
    assert session.metadata["policy_sha256"].startswith("ba7816bf")


def test_a_played_session_comes_back(bench, session, python):
    joints, rows = session.channels["joints"], len(session.channels["joints"])
    level = {"quat_xyzw": np.tile([0, 0, 0, 1.0], (rows, 1))}
    channels = {
        "joints": joints,
        "imu": Channel(joints.time, session.channels["imu"].signals | level),
        **{name: session.channels[name].rows(slice(None, None, 20)) for name in ("policy", "targets")},
    }
    bench.start(python=python)
    loopback.play(Session(session.robot, channels, session.depth), 1, bench.port, bench.tap)
    bench.wait_for("depth", 9)
    bench.wait_for("policy", 15)
    read = bench.stop()
    for name, signal_name in (("joints", "torque"), ("targets", "kp"), ("policy", "observation"), ("policy", "reset")):
        np.testing.assert_allclose(read.channels[name][signal_name], channels[name][signal_name], rtol=1e-6)
    np.testing.assert_array_equal(list(read.depth.read(range(9))), list(session.depth.read(range(9))))
    assert read.depth.intrinsics == session.depth.intrinsics and len(align(read).depth) == 9


def test_the_camera_is_recorded_until_a_controller_claims_it(bench, tmp_path):
    rig.write_realsense(tmp_path / "clip.db3", 64, 48, 10, with_gyro=True)
    bench.start("--camera", tmp_path / "clip.db3")
    bench.wait_for("depth", 15)
    with closing(Tap(owns_camera=True, name=bench.tap)) as tap:
        claimed = time.time()
        time.sleep(0.5)
        tap.depth(rig.ground_frame(77, 64, 48), 77, (32, 32, 32, 24))
        tap.step(tick=1)
    bench.wait_for("policy")
    session = bench.stop()
    depth = session.depth
    assert depth.number[depth.stamps["arrival"] > claimed].tolist() == [77]
    np.testing.assert_array_equal(
        list(depth.read(range(len(depth)))), [rig.ground_frame(n, 64, 48) for n in depth.number]
    )
    assert "camera_clock" in {event.kind for event in session.events} and session.has("camera_imu", "gyro")


def test_a_killed_recorder_leaves_a_file_that_every_command_opens(tmp_path, pietwin):
    with ThreadPoolExecutor(3) as pool:
        missing = list(pool.map(kill_once, (tmp_path / f"{n}.mcap" for n in range(3)), (0.6, 0.75, 0.9)))
    assert min(missing) < 0.5  # the benchmark holds each of fifty to this, on a machine that is not overloaded
    assert "cut short" in pietwin("info", tmp_path / "0.mcap").stdout
    assert "cut short" in pietwin("import", tmp_path / "0.mcap", "-o", tmp_path / "whole.mcap").stdout


def test_a_full_disk_ends_the_recording_and_keeps_what_was_written(tmp_path):
    fill_disk(tmp_path / "run.mcap", 600_000)
    session = read_session(tmp_path / "run.mcap")
    ticks = session.channels["joints"]["tick"]
    assert ticks.tolist() == list(range(len(ticks))) and session.events[-1].kind == "cut_short"


def test_the_recorder_has_no_call_that_sends():
    """Neither in its source, nor in a run in which Python reports every use of a socket."""
    sending = {"send", "sendto", "sendall", "sendmsg", "sendfile", "connect", "connect_ex", "create_connection"}
    for path in [*ROOT.glob("recorder/capture/*.py"), *ROOT.glob("recorder/storage/*.py"), *ROOT.glob("recorder/*.py")]:
        used = {getattr(node, "attr", None) for node in ast.walk(ast.parse(path.read_text()))}
        if path.name == "pietwin_tap.py":  # runs in the controller, and knows only a local socket
            assert not {"AF_INET", "AF_INET6", "AF_PACKET"} & used
        else:
            assert not sending & used, path


@needs_capture
def test_a_run_uses_no_socket_to_send(bench):
    script = """
import runpy, socket, sys
for name in ("send", "sendto", "sendall", "sendmsg", "sendfile", "connect", "connect_ex"):
    setattr(socket.socket, name, lambda *_, name=name: print("SENT", name))
sys.addaudithook(lambda event, _: event.startswith(("socket.send", "socket.connect")) and print("SENT", event))
runpy.run_module("recorder", run_name="__main__")"""
    command = [sys.executable, "-c", script, bench.path, *bench.options[:-2], "--interface", "lo"]
    bench.process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stdin=subprocess.DEVNULL, text=True
    )
    assert bench.process.stdout.readline().startswith("Recording")
    bench.send([rig.state_packet(1), rig.command_packet(1)])
    with closing(Tap(True, bench.tap)) as tap:
        tap.step(tick=1)
    bench.wait_for("policy")
    bench.process.terminate()
    said = bench.process.communicate(timeout=60)[0]
    assert "state 1" in said and "SENT" not in said


def test_the_check_names_silent_sources(bench, pietwin):
    said = pietwin("record", "--check", *bench.options).stdout
    assert "state: silent" in said and "network.toml" in said and "depth: silent" in said


def test_what_cannot_be_had_is_refused_before_a_file_is_made(bench, pietwin):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as controller:
        controller.bind(("127.0.0.1", bench.port))
        assert "leave out --listen" in pietwin("record", bench.path, *bench.options, status=2).stderr
    assert not bench.path.exists()
    bench.path.write_text("a field day")
    assert "never overwritten" in pietwin("record", bench.path, *bench.options, status=2).stderr
    assert bench.path.read_text() == "a field day"


def test_without_rights_it_says_how_to_get_them(monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(socket, "socket", refuse)
    with pytest.raises(InputError, match="sudo setcap cap_net_raw"):
        network.passive_socket("lo", [1])


def test_the_display_on_a_terminal(bench):
    main, terminal = pty.openpty()
    command = ["setsid", "--ctty", sys.executable, "-m", "recorder", bench.path, *bench.options]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    bench.process = subprocess.Popen(list(map(str, command)), env={**os.environ, "TERM": "xterm"}, **streams)
    os.close(terminal)
    shown = bytearray()

    def watch():
        with suppress(OSError):
            while True:
                shown.extend(os.read(main, 4096))

    threading.Thread(target=watch, daemon=True).start()
    for awaited, keys in ((b"minutes left", b"[b]felx\x7fl"), (b"Note: [b]fell", b"\n"), (b"s  [b]fell", b"\x03")):
        deadline = time.monotonic() + 60
        while awaited not in shown:
            assert time.monotonic() < deadline, shown
            time.sleep(0.05)
        os.write(main, keys)
    assert bench.process.wait(60) == 0
    assert read_session(bench.path).events[0].text == "[b]fell"


def test_the_recorders_own_package_is_in_step_with_the_whole():
    whole, own = (tomllib.loads((folder / "pyproject.toml").read_text()) for folder in (ROOT, ROOT / "recorder"))
    assert own["project"]["version"] == whole["project"]["version"]
    needed = [
        {line.split(">")[0] for line in path.read_text().split()}
        for path in (ROOT / "recorder/requirements.txt", ROOT / "requirements.txt")
    ]
    assert needed[0] <= needed[1]
