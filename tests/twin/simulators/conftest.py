import os
import shlex
import sys
from functools import partial
from pathlib import Path

import pytest

from twin.simulators import choice
from twin.simulators.isaac.simulator import IsaacSimulator


@pytest.fixture
def isaac_python(monkeypatch, tmp_path):
    """An interpreter whose `isaacgym` is the test double, and which has not passed the suite yet."""
    python, launcher = os.environ.get("PIETWIN_PYTHON38") or sys.executable, tmp_path / "bin" / "python"
    launcher.parent.mkdir()
    double = shlex.quote(str(Path(__file__).parent / "double"))
    launcher.write_text(f'#!/bin/sh\nPYTHONPATH={double} exec "$DOUBLE_PYTHON" "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("DOUBLE_PYTHON", str(Path(python).absolute()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv(choice.PYTHON_SETTING, raising=False)
    choice._record_of_passing.cache_clear()
    return launcher


@pytest.fixture
def isaac(isaac_python):
    return partial(IsaacSimulator, isaac_python)
