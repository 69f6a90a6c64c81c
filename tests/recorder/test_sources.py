"""The recorder's sources, inside this process."""

import io
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import recorder_rig as rig
from recorder import pietwin_tap, realsense
from recorder.capture import camera, live_view, network, tap_server
from recorder.capture.health import Health
from recorder.capture.inbox import Inbox
from recorder.errors import InputError
from recorder.pietwin_tap import Tap
from recorder.session import channels_of
from recorder.writer import frames_of


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def running(work, *arguments):
    stop = threading.Event()
    thread = threading.Thread(target=work, args=(*arguments, stop))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.fixture
def served():
    inbox, name = Inbox(), f"pietwin-test-{rig.free_port()}"
    with tap_server.tap_socket(name) as server, running(tap_server.serve, server, inbox, lambda: None):
        yield inbox, name


def test_the_tap_logs_every_signal_and_each_reset(served):
    (inbox, name), action = served, np.zeros((1, 12), np.float32)
    with closing(Tap(name=name)) as tap:
        for step in range(6):
            action[:] = step  # controllers reuse their buffers
            if step == 4:
                tap.reset()
            estimates = {"velocity": [step, 0, 0]} if step % 2 == 0 else None
            tap.step(estimates, action=action, tick=2**32 - 1, prepared_depth=np.full((1, 2, 4, 5), step // 3))
    until(lambda: len(inbox.rows) == 8)
    channels = dict(channels_of(inbox.rows))
    log = channels["policy"]
    assert log["action"][:, 0].tolist() == list(range(6)) and log["tick"].tolist() == [2**32 - 1] * 6
    assert log["reset"].tolist() == [True, False, False, False, True, False]
    assert log["estimate_velocity"][:, 0].tolist() == [0, 0, 2, 2, 4, 4]
    assert channels["policy_depth"]["prepared"].shape == (2, 2, 4, 5)
    assert channels["policy_depth"].time.tolist() == log.time[[0, 3]].tolist()


def test_the_tap_never_raises_and_the_session_says_what_it_could_not_log(served):
    inbox, name = served
    with closing(Tap(name=name)) as tap:
        tap.realsense(None)
        tap.depth(np.zeros((4, 4)), 1, (1, 1, 1, 1))
        tap.step(5)
        tap.step(action="fast", observation=np.zeros((2, 2, 2, 2)), command=[1, 2, 3], **{"no good": 1})
    until(lambda: inbox.rows)
    assert set(inbox.rows[0].signals) == {"command", "reset"} and inbox.events[0].kind == "tap_problem"


def test_the_tap_neither_waits_nor_grows_when_the_recorder_hangs():
    name, pixels = f"pietwin-test-{rig.free_port()}", np.zeros((240, 424), np.uint16)
    with tap_server.tap_socket(name) as server:
        tap = Tap(name=name)
        for number in range(500):  # far more than the socket holds
            tap.depth(pixels, number, (1, 1, 1, 1))
        server.settimeout(60)
        with server.accept()[0] as link, link.makefile("rb") as file:
            threading.Thread(target=tap.close).start()
            numbers = [int(fields["number"]) for *_, fields in tap_server.messages(file)]
    assert numbers[-1] == 499 and len(numbers) < 100


@given(st.binary(max_size=200), st.integers(0, 3))
def test_any_bytes_from_a_tap_give_fields_or_a_clear_error(body, kind):
    with suppress(InputError):
        message = pietwin_tap.HEADER.pack(pietwin_tap.MAGIC, kind, 0, len(body), 1.0) + body
        assert len(list(tap_server.messages(io.BytesIO(message)))) == 1


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_the_manuals_cpp_tap(served, tmp_path):
    inbox, name = served
    code = re.search(r"```cpp\n(.*?)```", (Path(__file__).parents[2] / "docs/policy-tap.md").read_text(), re.S)[1]
    main = "int main() { Tap tap; float a[12] = {1, 2}; tap.step(7, a, a, 5, a, true); }"
    (tmp_path / "tap.cpp").write_text(code.replace(pietwin_tap.NAME, name) + main)
    subprocess.run(["g++", "-Wall", "-Werror", "tap.cpp", "-o", "tap"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "tap"], check=True)
    until(lambda: inbox.rows)
    fields = inbox.rows[0].signals
    assert (fields["tick"], fields["reset"], fields["observation"].tolist()) == (7, 1, [1, 2, 0, 0, 0])


def test_a_step_of_the_wall_clock_is_told_and_does_not_reach_the_samples(monkeypatch):
    inbox, port, wall = Inbox(), rig.free_port(), time.time
    with (
        network.listening_socket("127.0.0.1", port) as link,
        running(network.receive, [link], inbox),
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as robot,
    ):
        monkeypatch.setattr(time, "time", lambda: wall() - 3600)
        until(lambda: inbox.events)
        before = inbox.clock.now()
        robot.sendto(b"state", ("127.0.0.1", port))
        until(lambda: inbox.datagrams)
    assert "-3600.0" in inbox.events[0].text and before <= inbox.datagrams[0][0] <= inbox.clock.now()


@pytest.mark.parametrize(
    ("error", "again"), [("xioctl(VIDIOC_S_FMT) failed: Device or resource busy", False), ("No device", True)]
)
def test_a_busy_camera_is_left_alone_and_a_lost_one_is_tried_again(monkeypatch, error, again):
    tries = []

    def pipeline(_):
        tries.append(error)
        raise RuntimeError(error)

    sdk = SimpleNamespace(context=lambda: SimpleNamespace(query_devices=lambda: ["D435i"]), pipeline=pipeline)
    monkeypatch.setattr(realsense, "sdk", lambda: sdk)
    source = camera.Camera(Inbox(), (424, 240, 30), None)
    with running(source.run):
        until(lambda: len(tries) > again)
        time.sleep(0 if again else 0.7)
    assert (len(tries) > 1) == again and ("through the tap" in source.state) != again


def test_the_live_view_shows_joints_and_depth(session, tmp_path):
    import rerun

    frame = next(frames_of(session))
    frame.stamps["arrival"] = frame.time
    with rerun.RecordingStream("test") as stream:
        stream.save(tmp_path / "view.rrd")
        live_view.show(stream, {**session.channels, "depth": frame}, frame.time)
    assert all(name in (tmp_path / "view.rrd").read_bytes() for name in (b"joints/position", b"DepthImage"))


def test_a_signal_of_the_wrong_size_is_kept_apart_and_named_once(served):
    inbox, name = served
    with closing(Tap(name=name)) as tap:
        for _ in range(3):
            tap.step(command=[1, 2], tick=5)
    until(lambda: len(inbox.rows) == 3)
    assert set(inbox.rows[0].signals) == {"misfit_command", "tick", "reset"}
    assert ["2 numbers, not 3" in event.text for event in inbox.events] == [True]


@pytest.mark.parametrize(
    ("stopping", "told"),
    [(["targets", "policy", "depth", "operator"], []), (["depth"], ["depth"]), (["joints"], ["state"])],
)
def test_a_controller_that_stops_is_no_event_but_a_lost_camera_or_link_is(stopping, told):
    inbox = Inbox()
    health = Health(inbox)
    for second in range(8):
        inbox.clock.now = lambda second=second: 100.0 + second
        for channel in {"joints", "targets", "policy", "depth", "operator"} - set(stopping * (1 < second < 6)):
            health.saw(channel, np.array([100.0 + second]))
        health.update()
    expected = [(kind, name) for name in told for kind in ("source_silent", "source_back")]
    assert [(event.kind, event.text.split()[0]) for event in inbox.events] == expected
