"""One recording: the sources' threads, and the loop that writes what they bring."""

from __future__ import annotations

import os
import shutil
import socket
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Callable

from recorder import lite3
from recorder.capture import network, tap_server
from recorder.capture.camera import Camera
from recorder.capture.health import Health
from recorder.capture.inbox import Inbox, drained
from recorder.description import RobotDescription
from recorder.errors import InputError
from recorder.pietwin_tap import NAME
from recorder.session import channels_of
from recorder.writer import SessionWriter, create

FLUSH_S = 0.15


@dataclass(frozen=True)
class Settings:
    robot: RobotDescription
    metadata: dict[str, str] = field(default_factory=dict)
    listen: str | None = None
    """The address to receive on. None copies the packets as they pass."""
    interface: str | None = None
    ports: tuple[int, ...] = ()
    """Empty for the usual ones."""
    use_robot: bool = True
    use_camera: bool = True
    camera_file: Path | None = None
    camera_mode: tuple[int, int, int] = (424, 240, 30)
    tap: str = NAME


class Recording:
    def __init__(self, path: Path | None, settings: Settings) -> None:
        """Without a path it only watches the sources."""
        self.path, self.settings = path, settings
        self.inbox = Inbox()
        self.health = Health(self.inbox)
        self.camera = Camera(self.inbox, settings.camera_mode, settings.camera_file)
        self.latest: dict[str, Any] = {}
        """The newest batch of each channel and the newest frame, for a display."""
        self.notices: list[str] = []
        self.size = 0
        self.stopping = False
        """Set it to end the recording. A plain flag, since a signal handler must take no lock."""
        self._stop = threading.Event()
        self._decoder = lite3.Decoder()

    def run(self, seconds: float | None = None, started: Callable[[], None] = lambda: None) -> None:
        with ExitStack() as stack:
            links = [stack.enter_context(link) for link in self._links()]
            server = stack.enter_context(tap_server.tap_socket(self.settings.tap))
            file = create(self.path) if self.path else open(os.devnull, "wb")  # noqa: PTH123, SIM115
            stack.callback(self._stop.set)
            free_camera = self.camera.give_up if self.settings.use_camera else lambda: None
            threads = [
                self._start(network.receive, links, self.inbox),
                self._start(tap_server.serve, server, self.inbox, free_camera),
            ]
            threads += [self._start(self.camera.run)] if self.settings.use_camera else []
            try:
                with file:
                    self._record(file, threads, seconds, started)
            except OSError as error:
                raise InputError(f"Cannot write {self.path}: {error.strerror}. The file opens as it is.") from error
            finally:
                self._stop_sources(threads)

    def silent_sources(self) -> dict[str, str]:
        """Each with its likely cause."""
        settings, sources = self.settings, self.health.sources
        ports = (
            f"port {(settings.ports or lite3.PORTS)[0]} on {settings.listen or settings.interface or 'any interface'}"
        )
        causes = {
            "state": f"Nothing arrives at {ports}. Is the robot on, and is this computer the `ip` in its network.toml?",
            "targets": "--listen cannot see the joint commands."
            if settings.listen
            else "No controller is sending yet, or it runs on another computer: record there.",
            "policy": "No controller with the tap runs yet. Without it, the policy's input is rebuilt from the state.",
            "depth": self.camera.state if settings.use_camera else "The camera is off, and no tap sends frames.",
        }
        wanted = causes if settings.use_robot else ("depth",)
        return {name: causes[name] for name in wanted if sources[name].silent}

    def disk_left(self) -> tuple[int, float]:
        """In bytes, and in minutes at the rate so far."""
        free = shutil.disk_usage(self.path.parent if self.path else Path.cwd()).free
        return free, free / max(self.size, 1) * (self.inbox.clock.now() - self.inbox.clock.started) / 60

    def _links(self) -> list[socket.socket]:
        settings = self.settings
        if not settings.use_robot:
            return []
        if settings.listen:  # never the command port, which is the robot's own program's
            ports = settings.ports or (lite3.STATE_PORT, lite3.PRACTICE_PORT)
            return [network.listening_socket(settings.listen, port) for port in ports]
        return [network.passive_socket(settings.interface, settings.ports or lite3.PORTS)]

    def _start(self, work: Callable[..., None], *arguments: Any) -> threading.Thread:
        thread = threading.Thread(target=work, args=(*arguments, self._stop), daemon=True)
        thread.start()
        return thread

    def _stop_sources(self, threads: list[threading.Thread]) -> None:
        self._stop.set()
        for thread in threads:
            thread.join(3)

    def _record(
        self, file: BinaryIO, threads: list[threading.Thread], seconds: float | None, started: Callable[[], None]
    ) -> None:
        writer, clock = SessionWriter(file, self.settings.robot), self.inbox.clock
        writer.add_metadata({"host": socket.gethostname(), **self.settings.metadata})
        writer.flush()
        threads.append(self._start(_keep_on_disk, file))
        started()
        due = clock.now()
        while not self.stopping and (seconds is None or clock.now() - clock.started < seconds):
            due = max(due + FLUSH_S, clock.now())
            self._stop.wait(due - clock.now())
            self._write(writer, tell_every_s=5)
        self._stop_sources(threads)
        self._write(writer, tell_every_s=0)
        writer.finish()
        with suppress(OSError):
            os.fsync(file.fileno())

    def _write(self, writer: SessionWriter, tell_every_s: float) -> None:
        inbox = self.inbox
        for time, datagram in drained(inbox.datagrams):
            self._decoder.add(time, datagram)
        for name, channel in [*self._decoder.drain(), *channels_of(drained(inbox.rows))]:
            self._add(writer.add, name, channel)
            self.health.saw(name, channel.time, channel.signals.get("tick"))
            self.latest[name] = channel
        for frame in drained(inbox.frames):
            self._add(writer.add_frame, frame)
            self.health.saw_frame(frame)
            self.latest["depth"] = frame
        self.health.update()
        self.health.tell_of_drops(tell_every_s)
        for event in drained(inbox.events):
            writer.add_event(event)
            self.notices.append(f"{event.time - inbox.clock.started:7.1f} s  {event.text}")
        writer.flush()
        self.size = writer.size

    def _add(self, add: Callable[..., None], *sample: Any) -> None:
        """A source that sends nonsense must not end the recording of the others."""
        try:
            add(*sample)
        except InputError as error:
            if not any(notice.endswith(str(error)) for notice in self.notices[-20:]):
                self.inbox.add_event("left_out", str(error))


def _keep_on_disk(file: BinaryIO, stop: threading.Event) -> None:
    """Against a loss of power. On its own thread, as a slow card may take a second over it."""
    while not stop.wait(FLUSH_S):
        with suppress(OSError, ValueError):
            os.fsync(file.fileno())
