"""The commands of docs/isaac-gym.md, with the double for Isaac Gym."""

import re
from pathlib import Path

import pandas as pd

from twin.robot import load_robot
from twin.simulators.conformance import check_backend
from twin.simulators.mujoco_batch import MujocoSimulator

MANUAL = Path(__file__).parents[3] / "docs" / "isaac-gym.md"


def test_doctor_runs_the_suite_on_the_users_isaac_gym(pietwin, isaac_python, monkeypatch):
    command = "doctor", "--sim", "isaacgym", "--isaac-python", isaac_python
    assert "isaacgym passed all" in pietwin(*command).stdout
    monkeypatch.setenv("DOUBLE_FAULT", "preview_3")
    done = pietwin(*command, status=2)
    assert "no  friction on a slope" in done.stdout and "ok  free fall" in done.stdout
    assert not list(isaac_python.parents[1].glob("cache/pietwin/*")), "the earlier pass is forgotten"


def test_doctor_reports_on_a_machine_that_lacks_things(pietwin, isaac_python):
    report = pietwin("doctor").stdout
    assert re.findall(r"^(?:ok|no)  ([^:]+):", report, re.M) == ["Camera", "Capture", "GPU", "MuJoCo", "Isaac Gym"]
    assert "ok  MuJoCo" in report and "no  Isaac Gym" in report and "--isaac-python" in report


def test_the_manual_lists_every_check_with_its_tolerance():
    for check in check_backend(MujocoSimulator, load_robot("lite3")):
        assert re.search(rf"^\| {check.name} \|.*\| {check.tolerance:g} {check.unit} \|$", MANUAL.read_text(), re.M)


def test_the_demo_replays_on_the_double(pietwin, isaac_python, demo_results, tmp_path):
    options = "--policy", demo_results.policy, "--sim", "isaacgym", "--isaac-python", isaac_python
    pietwin("replay", demo_results.session_path, "--mode", "twin", *options, "-o", tmp_path / "replay")
    twin, real = pd.read_parquet(tmp_path / "replay" / "twin_as_fitted.parquet"), demo_results.table("measured")
    assert twin["x"].max() > real["x"].max() - 1
    assert abs(twin["z"].max() - real["z"].max()) < 0.1
