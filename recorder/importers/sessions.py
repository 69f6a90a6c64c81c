"""Sessions as inputs, such as those of two computers that recorded the same run."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from recorder.errors import InputError
from recorder.importers.intake import Intake
from recorder.reader import read_session
from recorder.session import Event
from recorder.writer import frames_of


def import_session(path: Path, intake: Intake) -> None:
    session = read_session(path)
    if session.robot.joints != intake.robot.joints:
        raise InputError(f"{path} is a session of {session.robot.name}, not of {intake.robot.name}.")
    first_host = intake.writer.metadata.get("host")
    host = session.metadata.get("host", first_host)

    def clock(name: str) -> str:
        return f"host {host}" if name == "host" and first_host not in (None, host) else name

    intake.writer.add_metadata({**session.metadata, **intake.writer.metadata})
    for event in session.events:
        intake.writer.add_event(event)
        if event.kind in ("cut_short", "damaged"):
            intake.note(event.text)
    for name, channel in session.channels.items():
        intake.add(name, channel.time, channel.signals, clock(channel.clock))
    if depth := session.depth:
        for index in range(len(depth)):
            try:
                (frame,) = frames_of(replace(session, depth=depth.rows(slice(index, index + 1))))
            except InputError:
                intake.writer.add_event(Event(depth.time[index], "damaged", "A damaged depth frame is left out."))
                intake.note("Left out: depth frames that are damaged.")
            else:
                intake.add_frame(frame, clock(frame.clock))
