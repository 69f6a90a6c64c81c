"""What every importer writes to, and the report of what it took and left."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from recorder.description import RobotDescription
from recorder.importers.column_map import ColumnMap
from recorder.session import Channel, Event
from recorder.writer import Frame, SessionWriter

UNIX_TIME_FROM_S = 1e9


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
        self._clocks: dict[str, str] = {}
        self._latest = 0.0

    def add(self, name: str, time: np.ndarray, signals: dict[str, np.ndarray], clock: str | None = None) -> None:
        channel = Channel(np.asarray(time, float), signals)
        if not np.isfinite(channel.time).all():
            channel = channel.rows(np.isfinite(channel.time))
            self.note(f"Samples of {name} that have no time are left out.")
        if len(channel):
            self.writer.add(name, replace(channel, clock=clock or self.clock(name, channel.time[0])))
            self._count(name, len(channel), channel.time[-1])

    def add_frame(self, frame: Frame, clock: str | None = None) -> None:
        clock = clock or self.clock("depth", frame.stamps.get("arrival", frame.time))
        self.writer.add_frame(replace(frame, clock=clock))
        self._count("depth", 1, frame.time)

    def note(self, text: str) -> None:
        if text not in self.report.notes:
            self.report.notes.append(text)

    def cut_short(self) -> None:
        text = f"{self.report.path.name} was cut short. It is read up to the cut."
        self.note(text)
        if self.report.taken:
            self.writer.add_event(Event(self._latest, "cut_short", text))

    def clock(self, name: str, first_time: float) -> str:
        """Dates are taken to be the host's. Any other count of seconds is a clock of this input alone."""
        return self._clocks.setdefault(name, "host" if first_time > UNIX_TIME_FROM_S else self.report.path.name)

    def _count(self, name: str, count: int, time: float) -> None:
        self.report.taken[name] = self.report.taken.get(name, 0) + count
        self._latest = float(time)
