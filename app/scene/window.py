"""Rerun in a window of its own."""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

_SETTINGS = '{"rerun.version": "%s", "app": "(app_options: (check_for_updates_on_startup: false))"}'


def open_window(recording: Path) -> int:
    """Returns the viewer's exit status once the user closes it.

    Rerun has no switch that keeps one run off the network. It sends no analytics where `CI` is set, and it takes
    its update check from its settings, so it gets a settings folder of its own.
    """
    with TemporaryDirectory(prefix="pietwin-") as data:
        Path(data, "rerun").mkdir()
        Path(data, "rerun", "app.ron").write_text(_SETTINGS % version("rerun-sdk"))
        command = [sys.executable, "-P", "-m", "rerun_cli", "--new", "--hide-welcome-screen", str(recording)]
        return subprocess.call(command, env=os.environ | {"CI": "true", "XDG_DATA_HOME": data})
