"""The snippets of the pages on recording and importing, as they are printed."""

import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.recorder import write_run
from recorder.description import load_description
from recorder.importers import import_files

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def test_the_robot_description_and_the_sessions_snippet(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("robot.yaml").write_text(blocks("importing.md", "yaml")[1])
    assert load_description("robot.yaml").model == str(tmp_path / "my_robot.urdf")
    write_run(tmp_path / "run", 1)
    import_files(["run"], "run.mcap")
    exec(blocks("session-format.md", "python")[0])
    assert "(240, 424)" in capsys.readouterr().out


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
