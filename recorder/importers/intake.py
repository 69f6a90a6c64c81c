"""What every importer writes to, and the report of what it took and left."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from recorder import limits
from recorder.description import RobotDescription
from recorder.errors import InputError
from recorder.importers.column_map import ColumnMap
from recorder.session import Channel, Event
from recorder.writer import Frame, SessionWriter

UNIX_TIME_FROM_S = 1e9
BATCH = 20_000
"""Samples that an importer collects before it hands them over."""
_BURST_S = 0.05


@dataclass
class SourceReport:
    path: Path
    taken: dict[str, int] = field(default_factory=dict)
    """Samples by channel."""
    notes: list[str] = field(default_factory=list)
    """What was left out and why, and anything that had to be assumed."""


@dataclass(frozen=True)
class ImportReport:
    session: Path
    sources: list[SourceReport]

    def lines(self) -> list[str]:
        lines = []
        for source in self.sources:
            taken = ", ".join(f"{name} ({count})" for name, count in source.taken.items())
            lines += [f"{source.path}: {taken or 'not taken'}", *(f"  {note}" for note in source.notes)]
        return lines


class Intake:
    """One input's way into the session."""

    def __init__(self, writer: SessionWriter, column_map: ColumnMap, report: SourceReport) -> None:
        self.writer, self.map, self.report = writer, column_map, report
        self.robot: RobotDescription = writer.robot
        taken = {tally.clock for tally in writer.tallies}
        self._own_clock = str(report.path) if report.path.name in taken else report.path.name
        self._other_cameras = writer.cameras
        self._clocks: dict[str, str] = {}
        self._spans: dict[str, tuple[float, float]] = {}
        self._latest = 0.0
        self.ignored = False

    def add(self, name: str, time: np.ndarray, signals: dict[str, np.ndarray], clock: str | None = None) -> None:
        if self.ignores(name):
            return
        channel = Channel(np.asarray(time, float), signals)
        if not np.isfinite(channel.time).all():
            channel = channel.rows(np.isfinite(channel.time))
            self.note(f"Samples of {name} that have no time are left out.")
        if len(channel):
            clock = self.map.clock or clock or self.clock(name, float(np.median(channel.time)))
            self.writer.add(name, replace(channel, clock=clock))
            self._count(name, channel.time, limits.RATE_HZ)
        if self.writer.signal_bytes > limits.SIGNAL_BYTES:
            raise InputError(f"The inputs hold more than {limits.SIGNAL_BYTES >> 30} GB of signals, the limit.")

    def add_frame(self, frame: Frame, clock: str | None = None) -> None:
        if self.ignores("depth"):
            return
        clock = self.map.clock or clock or self.clock("depth", frame.stamps.get("arrival", frame.time))
        if self._other_cameras and (frame.camera, clock) not in self._other_cameras:
            raise InputError(
                f"{self.report.path} has depth of another camera, size or clock than an earlier input, and a session "
                "holds one. Give only one of them, or if they are parts of one recording, a map with `clock: shared`."
            )
        self.writer.add_frame(replace(frame, clock=clock))
        self._count("depth", np.array([frame.time]), limits.DEPTH_RATE_HZ)

    def ignores(self, name: str) -> bool:
        if ignored := name.split("/")[0] in self.map.ignore:
            self.ignored = True
            self.note(f"Left out: {name}, which the map ignores.")
        return ignored

    def note(self, text: str) -> None:
        if text not in self.report.notes:
            self.report.notes.append(text)

    def cut_short(self) -> None:
        text = f"{self.report.path.name} is cut short or damaged. It is read up to that point."
        self.note(text)
        if self.report.taken:
            self.writer.add_event(Event(self._latest, "cut_short", text))

    def clock(self, name: str, time: float) -> str:
        """Dates are taken to be the host's. Any other count of seconds is a clock of this input alone."""
        return self._clocks.setdefault(name, "host" if time > UNIX_TIME_FROM_S else self._own_clock)

    def _count(self, name: str, time: np.ndarray, most_hz: float) -> None:
        count = self.report.taken[name] = self.report.taken.get(name, 0) + len(time)
        first, last = self._spans.get(name, (np.inf, -np.inf))
        first, last = self._spans[name] = min(first, time.min()), max(last, time.max())
        self._latest = float(time[-1])
        if count > most_hz * (last - first + _BURST_S):
            raise InputError(
                f"{self.report.path}: {name} has {count} samples in {last - first:.3g} s, and the limit is "
                f"{most_hz} Hz. Are its times in the right unit, and saved with all their digits?"
            )
