"""The commands and snippets of the pages on recording and importing, as they are printed."""

import os
import re
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.recorder import write_run
from recorder.capture.command import parser
from recorder.description import load_description
from recorder.importers.column_map import expand
from recorder.reader import read_session

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def commands(page):
    return [shlex.split(line) for block in blocks(page, "sh") for line in block.strip().splitlines()]


def test_importing_and_the_session_file(pietwin, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "run", 1)
    column_map, description = blocks("importing.md", "yaml")
    Path("log.yaml").write_text(column_map)
    names = ["t", *(name for pattern in re.findall(r'columns: "(.*?)"', column_map) for name in expand(pattern))]
    np.savetxt("log.csv", np.full((3, len(names)), 0.5), delimiter=",", header=",".join(names), comments="")
    for command in commands("importing.md"):
        pietwin(*command[1:])
    assert Path("run_log/joints.csv").is_file() and read_session("log.mcap").has("targets", "kp")

    Path("robot.yaml").write_text(description)
    assert load_description("robot.yaml").model == str(tmp_path / "my_robot.urdf")
    exec(blocks("session-format.md", "python")[0])
    assert "(240, 424)" in capsys.readouterr().out


def test_the_recorder_takes_the_options_that_the_manual_gives():
    lines = [
        line[line.index(word) + 1 :]
        for line in commands("recording.md")
        for word in ("record", "recorder")
        if word in line
    ]
    assert len(lines) == 3
    for arguments in lines:
        parser("record").parse_args(arguments)


def test_the_taps_snippet_runs_without_a_recorder(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "recorder")
    snippet = blocks("policy-tap.md", "python")[0].replace("owns_camera=True", "True, 'pietwin-test-nobody'")
    names = dict.fromkeys(("command", "observation", "action", "prepared", "velocity"), np.zeros(3))
    names.update(state=SimpleNamespace(tick=1), depth_frame=SimpleNamespace(frame_number=1))
    exec(snippet, names)
    names["tap"].close()
    assert names["tap"].problem.startswith("realsense:")  # only the made-up frame was refused


def test_the_tap_is_one_file_that_runs_on_python_38(tmp_path):
    python = os.environ.get("PIETWIN_PYTHON38") or pytest.skip("PIETWIN_PYTHON38 is not set")
    (tmp_path / "pietwin_tap.py").write_bytes((ROOT / "recorder/pietwin_tap.py").read_bytes())
    script = (
        "from pietwin_tap import Tap; tap = Tap(name='pietwin-test-nobody'); tap.step(tick=1); assert not tap.problem"
    )
    subprocess.run([python, "-c", script], cwd=tmp_path, check=True)
