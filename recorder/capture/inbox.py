"""Where the sources' threads leave their samples, so that a slow disk never holds a source up."""

from __future__ import annotations

import time
from collections import Counter, deque
from typing import Any, Iterator

from recorder.session import Event, Row
from recorder.writer import Frame

_WAITING_PIXELS = 128 << 20
_SMALLEST_STEP_S, _UNSURE_S = 0.005, 0.25


class HostClock:
    """The date at the start, continued by the monotonic clock: a step of the wall clock does not reach the samples."""

    def __init__(self) -> None:
        self._origin = self._wall_ahead = _wall_ahead()
        self._stepped_at = 0.0
        self.started = self.now()

    def now(self) -> float:
        return self.from_monotonic(time.monotonic())

    def from_monotonic(self, seconds: float) -> float:
        return self._origin + seconds

    def from_wall(self, seconds: list[float]) -> list[float]:
        """The kernel's stamps of packets just read. Around a step, nobody knows from which side of it they are."""
        now = self.now()
        if now - self._stepped_at < _UNSURE_S:
            return [now] * len(seconds)
        return [min(second + (self._origin - self._wall_ahead), now) for second in seconds]

    def step(self) -> float:
        """How far the wall clock has stepped since the last call."""
        size = _wall_ahead() - self._wall_ahead
        if abs(size) < _SMALLEST_STEP_S:
            return 0.0
        self._wall_ahead, self._stepped_at = self._wall_ahead + size, self.now()
        return size


def _wall_ahead() -> float:
    """The best of three readings, as the process may be put to sleep between the two clocks."""
    readings = [(time.monotonic(), time.time(), time.monotonic()) for _ in range(3)]
    before, wall, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return wall - (before + after) / 2


class Inbox:
    def __init__(self) -> None:
        self.clock = HostClock()
        self.datagrams: deque[tuple[float, bytes]] = deque()
        self.frames: deque[Frame] = deque()
        self.rows: deque[Row] = deque()
        self.events: deque[Event] = deque()
        self.dropped: Counter[str] = Counter()
        """What reached this computer and was lost on it, by source."""

    def add_frame(self, frame: Frame) -> None:
        if len(self.frames) * frame.pixels.size < _WAITING_PIXELS:
            self.frames.append(frame)
        else:
            self.dropped["depth"] += 1

    def add_event(self, kind: str, text: str, when: float | None = None) -> None:
        self.events.append(Event(when or self.clock.now(), kind, text))


def drained(queue: deque[Any]) -> Iterator[Any]:
    """What is there now. Another thread may go on appending."""
    return (queue.popleft() for _ in range(len(queue)))
