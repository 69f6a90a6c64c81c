import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from mcap.reader import make_reader
from mcap.writer import Writer
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from recorder.errors import InputError
from recorder.reader import read_overview, read_session
from recorder.session import Channel
from recorder.storage import container, messages
from recorder.writer import SessionWriter, write_session


@pytest.fixture(scope="module")
def written(session, tmp_path_factory):
    path = tmp_path_factory.mktemp("written") / "session.mcap"
    write_session(path, session)
    return path


def test_a_session_comes_back_as_it_was_written(session, written):
    read = read_session(written)
    assert (read.robot, read.events, read.metadata) == (session.robot, session.events, session.metadata)
    assert read.channels.keys() == session.channels.keys()
    for name, channel in session.channels.items():
        np.testing.assert_array_equal(read.channels[name].time, channel.time)
        np.testing.assert_equal(read.channels[name].signals, channel.signals)
    assert read.depth.intrinsics == session.depth.intrinsics
    np.testing.assert_array_equal(read.depth.number, session.depth.number)
    np.testing.assert_array_equal(list(read.depth.read([8, 2, 2])), list(session.depth.read([8, 2, 2])))


@given(
    time=arrays(float, 5, elements=st.floats(-1e9, 2e9)),
    values=arrays(
        st.sampled_from(["f4", "f8", "i4", "i8", "u1", "?"]), st.sampled_from([(5,), (5, 1), (5, 12), (5, 2, 3)])
    ),
    name=st.sampled_from(["joints", "imu", "mine"]),
)
def test_any_signal_survives(session, tmp_path_factory, time, values, name):
    path = tmp_path_factory.mktemp("any") / "session.mcap"
    write_session(path, replace(session, depth=None, channels={name: Channel(time, {"position": values}, "other")}))
    read = read_session(path).channels[name]
    assert read.clock == "other"
    np.testing.assert_allclose(read.time, time, 1e-15, 1e-9)
    np.testing.assert_array_equal(read["position"], values)


def test_ros_tools_decode_every_message(session, written):
    with AnyReader([written]) as bag:
        last = {topic.topic: bag.deserialize(data, topic.msgtype) for topic, _, data in bag.messages()}
    channels = session.channels
    assert last["/joints"].name == list(session.robot.joints)
    np.testing.assert_array_equal(last["/joints"].effort, channels["joints"]["torque"][-1])
    np.testing.assert_array_equal(last["/targets/extra"].kd, channels["targets"]["kd"][-1])
    assert last["/imu"].linear_acceleration.y == channels["imu"]["accel"][-1, 1]
    assert last["/imu"].orientation_covariance[0] == -1
    assert last["/operator"].twist.angular.z == channels["operator"]["command"][-1, 2]
    assert last["/odometry"].pose.pose.orientation.w == channels["odometry"]["quat_xyzw"][-1, 3]
    assert last["/depth/camera_info"].k.tolist() == [4, 0, 3.5, 0, 4.1, 2.5, 0, 0, 1]
    np.testing.assert_array_equal(last["/depth/image"].data.view("<u2"), next(session.depth.read([8])).ravel())
    assert last["/events"].msg == "fell hère"


@pytest.mark.parametrize("kind", messages.STANDARD)
def test_our_definitions_are_those_of_ros(kind):
    name, text = messages.standard(kind, {}).schema
    assert get_types_from_msg(text.decode(), name)[name][1] == get_typestore(Stores.ROS2_HUMBLE).fielddefs[name][1]


def test_the_mcap_library_finds_messages_by_the_index(written):
    with written.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert len(list(reader.iter_messages(topics="/imu"))) == 300
        assert len(list(reader.iter_messages())) == reader.get_summary().statistics.message_count


def test_rerun_opens_joint_plots_and_depth(written, tmp_path):
    rerun, converted = Path(sys.executable).with_name("rerun"), tmp_path / "session.rrd"
    subprocess.run([rerun, "mcap", "convert", written, "-o", converted], check=True, capture_output=True)
    chunks = subprocess.run([rerun, "rrd", "print", converted], check=True, capture_output=True, text=True).stdout
    assert any("/joints" in line and "Scalars" in line for line in chunks.splitlines())
    assert any("/depth/image" in line and "DepthImage" in line for line in chunks.splitlines())


@pytest.fixture(scope="module")
def flushed(session, tmp_path_factory):
    """The bytes of a recording in progress, and how many samples it held at each size."""
    path, sizes = tmp_path_factory.mktemp("flushed") / "session.mcap", {}
    with path.open("wb") as file:
        writer = SessionWriter(file, session.robot)
        for count in range(0, 300, 30):
            writer.flush()
            sizes[writer.size] = count
            writer.add("joints", session.channels["joints"].rows(slice(count, count + 30)))
    return path.read_bytes(), sizes


@given(share=st.floats(0, 1), zeros=st.sampled_from([0, 4096]))
def test_a_cut_file_gives_every_flush_and_says_so(session, flushed, tmp_path_factory, share, zeros):
    (data, sizes), path = flushed, tmp_path_factory.mktemp("cut") / "session.mcap"
    size = min(sizes) + round(share * (len(data) - min(sizes)))
    path.write_bytes(data[:size] + bytes(zeros))
    read, safe = read_session(path), max(count for at, count in sizes.items() if at <= size)
    position = read.channels["joints"]["position"] if read.channels else np.empty((0, 12))
    assert len(position) >= safe == sum(stream.count for stream in read_overview(path).streams)
    np.testing.assert_array_equal(position, session.channels["joints"]["position"][: len(position)])
    assert read.events[-1].kind == "cut_short" and read_overview(path).cut_short


def test_a_damaged_chunk_is_left_out_and_named(session, flushed, tmp_path):
    data = bytearray(flushed[0])
    data[list(flushed[1])[3] + 500] ^= 1
    (tmp_path / "session.mcap").write_bytes(data)
    read = read_session(tmp_path / "session.mcap")
    np.testing.assert_array_equal(
        read.channels["joints"].time, np.delete(session.channels["joints"].time, range(90, 120))
    )
    assert read.events[0].kind == "damaged"


def test_nothing_is_overwritten_or_left_half_written(session, written, tmp_path):
    before = written.read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        write_session(written, session)
    assert written.read_bytes() == before
    in_milliseconds = Channel(np.array([1.79e12]), {"command": np.zeros((1, 3))})
    with pytest.raises(InputError, match="another unit"):
        write_session(tmp_path / "new.mcap", replace(session, channels={"operator": in_milliseconds}))
    assert not list(tmp_path.iterdir())


def test_a_newer_format_is_refused(session, tmp_path, monkeypatch):
    monkeypatch.setattr("recorder.writer.FORMAT_VERSION", 2)
    write_session(tmp_path / "newer.mcap", session)
    with pytest.raises(InputError, match="newer format"):
        read_session(tmp_path / "newer.mcap")


def test_sessions_of_two_computers_merge_and_keep_their_own_clocks(session, imported, tmp_path):
    write_session(tmp_path / "state.mcap", replace(session, depth=None, metadata={"host": "motion"}))
    write_session(tmp_path / "depth.mcap", replace(session, channels={}, events=[], metadata={"host": "camera"}))
    merged, _ = imported(tmp_path / "state.mcap", tmp_path / "depth.mcap")
    assert (merged.channels["joints"].clock, merged.depth.clock) == ("host", "host camera")
    assert merged.events == session.events
    np.testing.assert_array_equal(list(merged.depth.read([4])), list(session.depth.read([4])))


def chunks(path):
    with path.open("rb") as file:
        return [record for record in container.scan(file) if isinstance(record, container.Chunk)]


@pytest.mark.parametrize(("old", "new"), [(b"4.1", b"4.7"), (b"26.2", b"76.2"), (b"yard", b"yarn")])
def test_a_changed_lens_limit_or_note_does_not_pass(written, tmp_path, old, new):
    (tmp_path / "changed.mcap").write_bytes(written.read_bytes().replace(old, new, 1))
    with pytest.raises(InputError, match="damaged"):
        read_session(tmp_path / "changed.mcap")


@pytest.mark.parametrize("chunk", [0, 1, -2, -1], ids=["marker", "joints", "frame", "stamps"])
@pytest.mark.parametrize("part", ["opcode", "length", "channel"])
def test_a_chunk_that_goes_missing_is_named(written, tmp_path, chunk, part):
    chunk, data = chunks(written)[chunk], bytearray(written.read_bytes())
    data[chunk.offset + {"opcode": 0, "length": 6, "channel": chunk.length + 9}[part]] ^= 0x40
    (tmp_path / "changed.mcap").write_bytes(data)
    assert "damaged" in [event.kind for event in read_session(tmp_path / "changed.mcap").events]


def test_a_damaged_frame_is_refused_and_an_import_saves_the_rest(written, imported, tmp_path):
    chunk, data = chunks(written)[-3], bytearray(written.read_bytes())
    data[chunk.offset + chunk.length - 9] ^= 1
    (tmp_path / "changed.mcap").write_bytes(data)
    with pytest.raises(InputError, match="pietwin import"):
        list(read_session(tmp_path / "changed.mcap").depth.read([7]))
    saved, _ = imported(tmp_path / "changed.mcap")
    assert saved.depth.number.tolist() == [7, 8, 9, 10, 11, 12, 13, 15] and saved.events[-1].kind == "damaged"


def test_a_session_that_another_tool_rewrote_is_read_as_a_bag(written, imported, tmp_path):
    with written.open("rb") as source, (tmp_path / "other.mcap").open("wb") as file:
        out = Writer(file)
        out.start("ros2", "a filter; pie-twin")
        for index, (schema, _, message) in enumerate(make_reader(source).iter_messages("/imu")):
            if not index:
                topic = out.register_channel("/imu", "cdr", out.register_schema(schema.name, "ros2msg", schema.data))
            out.add_message(topic, message.log_time, message.data, message.log_time)
        out.finish()
    assert len(imported(tmp_path / "other.mcap")[0].channels["imu"]) == 300


def test_depth_of_two_cameras_is_refused(session, written, imported, tmp_path):
    other = replace(session.depth, metres_per_count=1e-4)
    write_session(tmp_path / "other.mcap", replace(session, channels={}, depth=other))
    with pytest.raises(InputError, match="another camera"):
        imported(written, tmp_path / "other.mcap")


def test_a_killed_import_leaves_no_session_and_the_next_clears_up(pietwin, written, tmp_path):
    killed = (
        "import os, sys; from recorder import writer; from app.cli import main\n"
        "writer.SessionWriter.add_frame = lambda *_: os.kill(os.getpid(), 9); main()"
    )
    command = ["import", written, "-o", tmp_path / "out.mcap"]
    assert subprocess.run([sys.executable, "-c", killed, *command]).returncode == -signal.SIGKILL
    assert [path.suffix for path in tmp_path.iterdir()] == [".partial"]
    pietwin(*command)
    assert [path.name for path in tmp_path.iterdir()] == ["out.mcap"]
