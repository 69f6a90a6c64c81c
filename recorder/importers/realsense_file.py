"""Recordings of the RealSense SDK, `.bag` and `.db3`. Their layout changes between releases, so the SDK reads them."""

from __future__ import annotations

import queue
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterator

from recorder import realsense
from recorder.errors import InputError, NotTaken
from recorder.importers.intake import BATCH, Intake
from recorder.session import Row, channels_of
from recorder.writer import Frame


def import_realsense(path: Path, intake: Intake) -> None:
    motion: list[Row] = []

    def write_motion() -> None:
        for name, channel in channels_of(motion):
            clock = intake.clock("depth", channel.signals.get("arrival", channel.time)[0])
            intake.add(name, channel.time, channel.signals, clock)
        motion.clear()

    with tempfile.TemporaryDirectory() as scratch:
        try:
            playback, cut = _open(path, Path(scratch))
            for sample in _samples(playback, intake):
                if isinstance(sample, Frame):
                    intake.add_frame(sample)
                    continue
                motion.append(sample)
                if len(motion) == BATCH:
                    write_motion()
        except RuntimeError as error:
            raise InputError(f"The RealSense SDK cannot read {path}: {error}") from error
    write_motion()
    if cut:
        intake.cut_short()


def _open(path: Path, scratch: Path) -> tuple[Any, bool]:
    """Also returns whether the file was cut short."""
    rs = realsense.sdk()
    with path.open("rb") as file:
        link = scratch / ("file.bag" if file.read(7) == b"#ROSBAG" else "file.db3")  # the SDK goes by the name
    link.symlink_to(path.resolve())
    try:
        return rs.context().load_device(str(link)), False
    except RuntimeError:
        from recorder.importers.ros.mending import mended_copy  # slow to load

        return rs.context().load_device(str(mended_copy(path, scratch))), True


def _samples(playback: Any, intake: Intake) -> Iterator[Frame | Row]:
    rs = realsense.sdk()
    playback.set_real_time(False)
    arrived: queue.Queue[Any] = queue.Queue(8)
    leaving = threading.Event()

    def deliver(item: Any) -> None:
        while not leaving.is_set():
            try:
                return arrived.put(item, timeout=0.1)
            except queue.Full:
                continue
        return None

    sensors = []
    for sensor in playback.query_sensors():
        profiles = sensor.get_stream_profiles()
        if wanted := [profile for profile in profiles if realsense.is_wanted(profile)]:
            sensor.open(wanted)
            sensors.append((sensor, realsense.depth_scale(sensor)))
        for profile in profiles:
            if not realsense.is_wanted(profile):
                intake.note(f"Left out: the {profile.stream_name()} stream.")
    if not sensors:
        raise NotTaken("It holds neither depth nor IMU samples.")
    playback.set_status_changed_callback(lambda status: deliver(None) if status == rs.playback_status.stopped else None)
    playback.pause()  # or the first sensor to start would run past the others' first samples
    for sensor, scale in sensors:
        sensor.start(lambda frame, scale=scale: deliver(realsense.sample_of(frame, scale)))
    playback.resume()
    reached_s = 0.0
    try:
        with suppress(queue.Empty):
            for sample in iter(lambda: arrived.get(timeout=30), None):
                reached_s = max(reached_s, playback.get_position() / 1e9)
                yield sample
    finally:
        leaving.set()
    if reached_s < playback.get_duration().total_seconds() - 1:  # the SDK stops at damage without a word
        intake.cut_short()
