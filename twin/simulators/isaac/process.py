"""The worker as a child process: starting it, asking it, and explaining its failures."""

import os
import signal
import socket
import subprocess
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from recorder.errors import InputError
from twin.simulators.isaac import wire

START_TIMEOUT_S = 600.0
"""Isaac Gym compiles a PyTorch extension the first time that it is imported."""
TIMEOUT_S = 120.0
_EXIT_WAIT_S = 10.0
_SHOWN_LINES, _SHOWN_BYTES = 20, 4000
_REMEDIES = {
    "No module named 'isaacgym'": "Give --isaac-python the interpreter of the environment that you train in.",
    "create_camera_sensor failed": "Cameras need NVIDIA's Vulkan driver: select it with VK_ICD_FILENAMES.",
    "SIGSEGV": "Isaac Gym crashes like this on GPUs that it does not support and without NVIDIA's Vulkan driver.",
}


class WorkerError(InputError):
    """The user's Isaac Gym is missing, crashed or hung."""


class Worker:
    """It talks over a socket pair, which has no address, so that whatever Isaac Gym prints cannot garble a message."""

    def __init__(self, python: Path) -> None:
        self.python = python
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._socket, theirs = socket.socketpair()
        self._stream = self._socket.makefile("rwb")
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [python, "-u", Path(__file__).with_name("worker.py"), str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=subprocess.STDOUT,
                    pass_fds=[theirs.fileno()],
                    env=_activated(python),
                    start_new_session=True,
                )
            except OSError as error:
                raise WorkerError(f"Cannot run Isaac Gym's Python, {python}: {error.strerror}.") from error
        self.close = weakref.finalize(self, _end, self._process, self._stream, self._socket, self._output)
        self.installation = str(self.ask("identify", START_TIMEOUT_S)["installation"])

    def ask(self, request: str, extra_time_s: float = 0.0, /, **arguments: Any) -> dict[str, np.ndarray]:
        self._socket.settimeout(TIMEOUT_S + extra_time_s)
        try:
            wire.send(self._stream, {"request": request, **arguments})
            return wire.receive(self._stream)
        except TimeoutError:
            cause = f"gave no answer for {TIMEOUT_S + extra_time_s:.0f} s and was stopped"
        except (EOFError, ConnectionError):
            cause = self._cause_of_death()
        stage = "while starting" if request == "identify" else f"during `{request}`"
        message = f"The Isaac Gym worker ({self.python}) {cause} {stage}. {self._last_output()}"
        self.close()
        raise WorkerError("\n".join([message, *(remedy for sign, remedy in _REMEDIES.items() if sign in message)]))

    def _cause_of_death(self) -> str:
        try:
            status = self._process.wait(_EXIT_WAIT_S)
        except subprocess.TimeoutExpired:
            return "closed its connection"
        return f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"

    def _last_output(self) -> str:
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _SHOWN_BYTES))
        lines = self._output.read().decode(errors="replace").splitlines()[-_SHOWN_LINES:]
        return "\n    ".join(["Its last output:", *lines]) if lines else "It printed nothing."


def _activated(python: Path) -> dict[str, str]:
    """Isaac Gym needs its environment's `ninja` and, under conda, its `libpython`."""
    folders = {"PATH": python.parent, "LD_LIBRARY_PATH": python.parent.parent / "lib"}
    paths = {name: os.pathsep.join(filter(None, [str(first), os.environ.get(name)])) for name, first in folders.items()}
    return os.environ | paths


def _end(process: subprocess.Popen, *files: Any) -> None:
    """The worker holds nothing to save, and Isaac Gym may hang on its way out, so it is killed with its children."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    for file in files:
        with suppress(OSError):
            file.close()
