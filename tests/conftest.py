import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import policies  # noqa: F401 (it turns off ONNX Runtime's telemetry before a test imports that)

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside recordings and policies."""
    folder = os.environ.get("PIETWIN_TEST_DATA")
    if not folder:
        pytest.skip("PIETWIN_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def pietwin():
    """Runs the command as a user does."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "app.cli", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def demo_results(tmp_path_factory, pietwin):
    """The demo's results, made once for all workers. Tests must not change them."""
    from analysis.results import load_results

    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "demo"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            pietwin("demo", cwd=folder.parent)
        return load_results(folder)


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the commands that tests stop with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
