"""Runs a page's commands one after another in the working folder: cut short, and on loopback alone."""

import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
from typer.testing import CliRunner

from app.cli import commands
from benchmarks.browser import serving
from recorder.reader import read_session
from tests.manual import inputs
from twin.loopback import play

SHORTER = {
    "train": ["--steps", "300", "--robots", "2", "--workers", "1"],
    "evaluate": ["--robots", "1", "--terrain", "gap", "--workers", "1"],
}
"""Added to a command. Of an option that is given twice, the last counts."""
PIETWIN = [sys.executable, "-m", "app.cli"]


class Terminal(ExitStack):
    def __init__(self, demo):
        super().__init__()
        self.demo, self.robot_plays = demo, False

    def run(self, line):
        words = shlex.split(line, comments=True)
        outputs = [word for flag, word in pairwise(words) if flag in ("-o", "--out")]
        for word in words[2:]:
            if word not in outputs and not ({"record", "recorder"} & set(words) and word.endswith(".mcap")):
                inputs.provide(word, self.demo)
        self._start([os.path.expanduser(word) for word in words])  # noqa: PTH111 (the rest of the word must stay)
        assert all(Path(output).exists() for output in outputs)

    def _start(self, words):
        match words:
            case ["pietwin", "demo"]:
                inputs.provide("demo", self.demo)  # This very command made it.
            case ["pietwin", "demo", "--live"]:
                player = self.enter_context(_until_ctrl_c([*PIETWIN, "demo", "--live"]))
                self.robot_plays = any("pietwin record" in line for line in player.stdout)
            case ["pietwin", "record", *options]:
                self._record([*PIETWIN, "record"], options)
            case ["sudo", _, "-m", "recorder", *options]:
                self._record([sys.executable, "-m", "recorder"], options)
            case ["pietwin", "app", *options]:
                with serving(Path.cwd(), ["app.cli", "app", *options, "--no-browser", "--port"]):
                    pass
            case ["pietwin", name, *options]:
                # In this process, which saves each command its seconds of imports.
                done = CliRunner().invoke(commands, [name, *options, *SHORTER.get(name, [])], catch_exceptions=False)
                assert (done.exit_code, bool(done.output)) == (0, True), done.output
            case ["torchrun", *options]:
                launcher = [sys.executable, "-m", "torch.distributed.run", "--master-port", str(_free_port())]
                on_loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
                subprocess.run([*launcher, *options, *SHORTER["train"]], env=on_loopback, check=True)
            case ["python", "examples/coach_narrow_gaps.py", source, out]:
                coach = import_module("examples.coach_narrow_gaps")
                with patch.multiple(coach, ROBOTS=2, MINIBATCH=2, UPDATES_PER_ROUND=1):
                    coach.main(source, out, 1)
            case ["python", "examples/coach_leap.py", source, out]:
                coach = import_module("examples.coach_leap")
                with patch.multiple(coach, ROBOTS=2, FLIGHT_GENERATIONS=1, LANDING_GENERATIONS=1, ROUNDS=1):
                    coach.main(source, out)
            case _:
                pytest.fail(f"Nothing runs `{shlex.join(words)}`. Teach the Terminal to, or list it in NOT_RUN.")

    def _record(self, command, options):
        command, port = [*command, *options, "--listen", "127.0.0.1", "--camera", "off"], _free_port()
        private = ["--ports", str(port), "--tap", tap := f"pietwin-manual-{port}"]
        if "--check" in options:
            assert "127.0.0.1" in subprocess.check_output([*command, *private], text=True)
            return
        if "--seconds" in options and self.robot_plays:
            subprocess.run([*command, "--seconds", "2"], stdin=subprocess.DEVNULL, check=True)
        else:
            with _until_ctrl_c([*command, *private]) as recorder:
                while not any(tap in str(one.laddr) for one in psutil.Process(recorder.pid).net_connections("unix")):
                    assert recorder.poll() is None
                    time.sleep(0.1)
                play(replace(inputs.walk(), depth=None), 1, port, tap)
        assert read_session(options[0]).has("joints", "position")


@contextmanager
def _until_ctrl_c(command):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
    assert process.returncode == 0


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]
