"""Whether each source is alive, how fast it runs and what it has lost."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from recorder.capture.inbox import Inbox
from recorder.realsense import DOMAINS
from recorder.writer import Frame

SILENT_AFTER_S = 1.0
SOURCES = {"state": "joints", "targets": "targets", "operator": "operator", "policy": "policy", "depth": "depth"}
"""The channel by which each source is watched."""


@dataclass
class Source:
    count: int = 0
    missing: int = 0
    """Samples that never reached this computer, going by the source's own counter."""
    rate_hz: float = 0.0
    last_seen: float = 0.0
    silent: bool = True
    missed: bool = False
    """Its silence was worth an event."""
    recent: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=10))


class Health:
    """Tells the session, through events, what happened to its sources."""

    def __init__(self, inbox: Inbox) -> None:
        self.sources = {name: Source() for name in SOURCES}
        self.depth_fill = 0.0
        self._inbox = inbox
        self._frame: Frame | None = None
        self._tick: int | None = None
        self._told: dict[str, tuple[float, int]] = {}

    def saw(self, channel: str, time: np.ndarray, ticks: np.ndarray | None = None) -> None:
        for name in (name for name, watched in SOURCES.items() if watched == channel):
            source = self.sources[name]
            if source.missed:
                text = f"{name} is back after {time[0] - source.last_seen:.1f} s."
                self._inbox.add_event("source_back", text, float(time[0]))
            source.count, source.last_seen = source.count + len(time), float(time[-1])
            source.silent = source.missed = False
        if channel == "joints" and ticks is not None:
            self._saw_ticks(time, ticks)

    def saw_frame(self, frame: Frame) -> None:
        arrival, before, self._frame = frame.stamps["arrival"], self._frame, frame
        self.saw("depth", np.array([arrival]))
        self.depth_fill = float(np.count_nonzero(frame.pixels[::8, ::8]) / frame.pixels[::8, ::8].size)
        if before is None:
            return
        self.sources["depth"].missing += max(frame.number - before.number - 1, 0)
        if frame.stamps.get("domain") != before.stamps.get("domain"):
            domain = DOMAINS[int(frame.stamps["domain"])] if "domain" in frame.stamps else "the tap's"
            self._inbox.add_event("camera_clock", f"The camera's timestamps changed to {domain}.", arrival)
        elif frame.time < before.time - 0.1:
            text = f"The camera's clock wrapped or restarted: it went back by {before.time - frame.time:.1f} s."
            self._inbox.add_event("camera_clock", text, arrival)

    def update(self) -> None:
        now = self._inbox.clock.now()
        for name, source in self.sources.items():
            source.recent.append((now, source.count))
            then, count = source.recent[0]
            source.rate_hz = (source.count - count) / (now - then) if now > then else 0.0
            if not source.silent and now - source.last_seen > SILENT_AFTER_S:
                source.silent, source.missed = True, self._should_go_on(name)
                if source.missed:
                    self._inbox.add_event("source_silent", f"{name} fell silent.", source.last_seen)

    def tell_of_drops(self, at_most_every_s: float) -> None:
        now = self._inbox.clock.now()
        for name, dropped in list(self._inbox.dropped.items()):
            then, told = self._told.get(name, (0.0, 0))
            if dropped > told and now - then >= at_most_every_s:
                self._told[name] = now, dropped
                self._inbox.add_event("dropped", f"This computer was too busy and lost {dropped - told} of {name}.")

    def _should_go_on(self, name: str) -> bool:
        """Stopping the controller is part of a field day, and silences its commands, its tap and its camera."""
        apart_s = abs(self.sources[name].last_seen - self.sources["policy"].last_seen)
        with_controller = apart_s < SILENT_AFTER_S / 2
        return name == "state" or (name == "depth" and not with_controller)

    def _saw_ticks(self, time: np.ndarray, ticks: np.ndarray) -> None:
        steps = np.diff(ticks, prepend=ticks[0] if self._tick is None else self._tick)
        self._tick = int(ticks[-1])
        if (steps < -1000).any():
            index = int(steps.argmin())
            what = "wrapped" if steps[index] < 60_000 - 2**32 else "restarted"
            self._inbox.add_event("robot_clock", f"The robot's tick {what}.", float(time[index]))
        usual = max(np.median(steps), 1)
        self.sources["state"].missing += int(np.maximum(steps // usual - 1, 0).sum())
