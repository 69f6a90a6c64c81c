"""The benchmark's own instruments, and that it still fits the product."""

import subprocess
import sys

import numpy as np
import pytest
import typer

from app.cli import commands
from benchmarks.pipeline import FEATURES, run
from benchmarks.sessions import write_repeated
from recorder.reader import read_session
from tests.manual.inputs import walk
from twin.attempts import find_attempts
from twin.clock import align


def test_peak_memory_adds_up_a_process_and_its_child():
    hold = "import time; held = b'x' * 200_000_000; time.sleep(1)"
    done = run("-c", f"import subprocess, sys; {hold}; subprocess.run([sys.executable, '-c', {hold!r}])")
    assert (done.status, done.gigabytes) == (0, pytest.approx(0.42, abs=0.03))


def test_a_repeated_run_is_as_many_attempts_on_one_clock(tmp_path):
    write_repeated(tmp_path / "long.mcap", walk(), 3)
    session = align(read_session(tmp_path / "long.mcap"))
    attempts = find_attempts(session)
    assert [attempt.memory_known for attempt in attempts] == [True] * 3
    assert np.diff([attempt.start for attempt in attempts]) == pytest.approx([6, 6], abs=1e-3)
    assert session.depth.number.tolist() == list(range(3 * len(walk().depth)))


def test_each_timed_command_takes_its_options():
    known = typer.main.get_command(commands).commands
    for name, *arguments in (one.command.split() for one in FEATURES.values() if one.command not in (None, "--help")):
        assert known[name].make_context(name, arguments).args == []


def test_a_failed_part_stops_no_other(tmp_path):
    """With no results in the folder, the app has nothing to show at either length."""
    options = "--folder", tmp_path, "--seconds", "1", "2", "--only", "app"
    done = subprocess.run([sys.executable, "-m", "benchmarks", *options], capture_output=True, text=True)
    assert (done.returncode, done.stderr.split(": ")[-1]) == (1, "app-1, app-2\n")
    assert "holds no results" in (tmp_path / "app-2.txt").read_text()
