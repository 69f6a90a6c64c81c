"""The status display and the keyboard. Each has its own thread, so that a frozen terminal stops only itself."""

from __future__ import annotations

import codecs
import os
import sys
import termios
import threading
import tty
from contextlib import suppress

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from recorder.capture.recording import Recording

CHECK_AFTER_S = 2.0


def check_lines(recording: Recording) -> list[str]:
    causes = recording.silent_sources()
    return [
        f"{name}: silent. {causes[name]}" if name in causes else f"{name}: {source.rate_hz:.0f} Hz"
        for name, source in recording.health.sources.items()
        if name in causes or source.count
    ]


def totals(recording: Recording) -> str:
    return ", ".join(
        f"{name} {source.count} ({max(source.missing, recording.inbox.dropped[name])} lost)"
        for name, source in recording.health.sources.items()
        if source.count
    )


class Terminal:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._typed, self._typed_at = "", 0.0
        self._closing = threading.Event()
        self._modes: list | None = None
        self._display = threading.Thread(target=self._show, daemon=True)

    def start(self) -> None:
        with suppress(OSError, termios.error):  # there is no terminal
            if os.tcgetpgrp(0) == os.getpgrp():
                self._modes = termios.tcgetattr(0)
                tty.setcbreak(0, termios.TCSANOW)
        if self._modes or not os.isatty(0):  # a background job that touches its terminal is suspended
            threading.Thread(target=self._read_keys, daemon=True).start()
        self._display.start()

    def close(self) -> None:
        self._closing.set()
        if self._display.is_alive():
            self._display.join(2)
        if self._modes:
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, self._modes)

    def _read_keys(self) -> None:
        """A note bears the time of its first key, which is nearer to what happened than that of Enter."""
        inbox, decoder = self._recording.inbox, codecs.getincrementaldecoder("utf-8")("replace")
        with suppress(OSError):
            while keys := os.read(0, 256):
                for key in decoder.decode(keys):
                    self._typed_at = self._typed_at if self._typed else inbox.clock.now()
                    if key == "\n":
                        inbox.add_event("marker", self._typed.strip() or "marker", self._typed_at)
                        self._typed = ""
                    elif key in "\x7f\b":
                        self._typed = self._typed[:-1]
                    elif key.isprintable():
                        self._typed = (self._typed + key)[:500]

    def _show(self) -> None:
        with suppress(OSError):  # the connection to the terminal was lost
            if self._modes and sys.stdout.isatty():
                with Live(self._picture(), console=Console(), auto_refresh=False, transient=True) as live:
                    while not self._closing.wait(0.33):
                        live.update(self._picture(), refresh=True)
            else:
                self._log()

    def _log(self) -> None:
        recording, shown = self._recording, 0
        print(f"Recording to {recording.path}. Ctrl-C ends it.", flush=True)
        if not self._closing.wait(CHECK_AFTER_S):
            print(*check_lines(recording), sep="\n", flush=True)
        while not self._closing.wait(5):
            notices = recording.notices[shown:]
            shown += len(notices)
            print(*notices, f"{self._summary()}; {totals(recording)}", sep="\n", flush=True)

    def _summary(self) -> str:
        recording, clock = self._recording, self._recording.inbox.clock
        free, minutes = recording.disk_left()
        fill = f", depth fill {recording.health.depth_fill:.0%}" * bool(recording.health.sources["depth"].count)
        left = f"{free / 1e9:.1f} GB or {min(minutes, 9999):.0f} minutes left"
        return f"{clock.now() - clock.started:.0f} s, {recording.size / 1e6:.0f} MB, {left}{fill}"

    def _picture(self) -> Group:
        recording, causes = self._recording, self._recording.silent_sources()
        table = Table("source", "rate", "samples", "lost", "", box=None)
        for name, source in recording.health.sources.items():
            if source.count or name in causes:
                lost = max(source.missing, recording.inbox.dropped[name])
                cells = (f"{source.rate_hz:.0f} Hz", str(source.count), str(lost), Text(causes.get(name, "")))
                table.add_row(name, *cells, style="yellow" if source.silent else None)
        return Group(
            Text(f"{recording.path}: {self._summary()}", "bold red" if recording.disk_left()[1] < 5 else "bold"),
            table,
            *map(Text, recording.notices[-5:]),
            Text(f"Enter sets a marker, Ctrl-C ends. Note: {self._typed}"),
        )
