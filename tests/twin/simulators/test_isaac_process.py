"""Finding, trusting and losing the worker."""

import io
import os
import sys

import numpy as np
import pytest

from recorder.errors import InputError
from twin.robot import load_robot
from twin.simulators import choice
from twin.simulators.conformance import check_backend
from twin.simulators.isaac import process, wire


def test_first_use_runs_the_suite_once(isaac_python, monkeypatch):
    runs = []
    monkeypatch.setattr(choice, "check_backend", lambda *given: runs.append(check_backend(*given)) or runs[-1])
    monkeypatch.setenv(choice.PYTHON_SETTING, str(isaac_python))
    choice.backend("isaacgym")
    choice._record_of_passing.cache_clear()
    choice.backend("isaacgym", isaac_python)
    assert len(runs) == 1


def test_preview_3_is_refused_every_time(isaac_python, monkeypatch):
    monkeypatch.setenv("DOUBLE_FAULT", "preview_3")
    for _ in range(2):
        with pytest.raises(InputError, match=r"(?s)failed the conformance suite.*friction on a slope.*Preview 4"):
            choice.backend("isaacgym", isaac_python)


@pytest.mark.parametrize(
    ("name", "python", "message"),
    [
        ("bullet", None, "Choose mujoco or isaacgym"),
        ("isaacgym", None, "give --isaac-python PATH, or set PIETWIN_ISAAC_PYTHON"),
        ("isaacgym", "/no/such/python", "/no/such/python is not a program"),
        ("isaacgym", sys.prefix, "is not a program"),
        ("isaacgym", sys.executable, r"(?s)exited with status 1 while starting.*'isaacgym'.*that you train in"),
    ],
)
def test_a_missing_simulator_is_explained(isaac_python, name, python, message):
    with pytest.raises(InputError, match=message):
        choice.backend(name, python)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("crash", r"(?s)killed by SIGSEGV during `create`.*\[Error\] no such device"),
        ("no_vulkan", r"(?s)during `depth`.*create_camera_sensor failed.*VK_ICD_FILENAMES"),
    ],
)
def test_a_crash_gives_its_cause_and_last_output(isaac, monkeypatch, fault, message):
    monkeypatch.setenv("DOUBLE_FAULT", fault)
    with pytest.raises(process.WorkerError, match=message):
        check_backend(isaac, load_robot("lite3"))


def test_a_hung_worker_is_stopped(isaac, monkeypatch):
    monkeypatch.setenv("DOUBLE_FAULT", "hang")

    def impatient(*arguments):
        simulator = isaac(*arguments)
        simulator.reset = lambda state: (type(simulator).reset(simulator, state), lose_patience())
        workers.append(simulator._worker._process.pid)
        return simulator

    def lose_patience():
        monkeypatch.setattr(process, "TIMEOUT_S", 2.0)

    workers = []
    with pytest.raises(process.WorkerError, match=r"(?s)no answer for 2 s.*during `step`.*waiting for the driver"):
        check_backend(impatient, load_robot("lite3"))
    with pytest.raises(ProcessLookupError):
        os.kill(workers[0], 0)


def test_a_forgotten_worker_ends(isaac_python):
    worker = process.Worker(isaac_python)
    pid = worker._process.pid
    del worker
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_worker_ends_when_its_parent_has_gone(isaac_python):
    worker = process.Worker(isaac_python)
    worker._stream.close()
    worker._socket.close()
    assert worker._process.wait(60) == 0


def test_the_wire_takes_no_pickle_and_no_half_message():
    stream = io.BytesIO()
    wire.send(stream, {"objects": np.array([{}], object)})
    with pytest.raises(ValueError, match="allow_pickle"):
        wire.receive(io.BytesIO(stream.getvalue()))
    with pytest.raises(EOFError):
        wire.receive(io.BytesIO(stream.getvalue()[:-1]))
