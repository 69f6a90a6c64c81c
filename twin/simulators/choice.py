"""Choosing a physics back end by name."""

import hashlib
import os
import shutil
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path

from recorder.errors import InputError
from twin import actuator
from twin.robot import load_robot
from twin.simulators.conformance import Check, check_backend
from twin.simulators.interface import Backend
from twin.simulators.isaac.process import Worker
from twin.simulators.isaac.simulator import IsaacSimulator
from twin.simulators.mujoco_batch import MujocoSimulator

PYTHON_SETTING = "PIETWIN_ISAAC_PYTHON"
_TRIAL_ROBOT = "lite3"


def backend(name: str = "mujoco", isaac_python: Path | str | None = None) -> Backend:
    """An installation of Isaac Gym has to pass the conformance suite once before it is used."""
    if _is_mujoco(name):
        return MujocoSimulator
    python = _find_python(isaac_python)
    if not _record_of_passing(python).exists():
        failed = [f"{check.name}: {check.margin}" for check in conformance(name, python) if not check.passed]
        if failed:
            raise InputError(
                "\n    ".join([f"Isaac Gym under {python} failed the conformance suite, so it is not used:", *failed])
                + "\nPIE Twin needs Isaac Gym Preview 4. `pietwin doctor --sim isaacgym` shows every check."
            )
    return partial(IsaacSimulator, python)


def conformance(name: str, isaac_python: Path | str | None = None) -> list[Check]:
    """Run the suite now, and remember how Isaac Gym did."""
    if _is_mujoco(name):
        return check_backend(MujocoSimulator, load_robot(_TRIAL_ROBOT))
    python = _find_python(isaac_python)
    record = _record_of_passing(python)
    # Without a cache that can be written, the suite runs every time.
    with suppress(OSError):
        record.unlink()
    checks = check_backend(partial(IsaacSimulator, python), load_robot(_TRIAL_ROBOT))
    if all(check.passed for check in checks):
        with suppress(OSError):
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()
    return checks


def _is_mujoco(name: str) -> bool:
    if name.lower() not in ("mujoco", "isaacgym"):
        raise InputError(f"There is no simulator {name!r}. Choose mujoco or isaacgym.")
    return name.lower() == "mujoco"


def _find_python(given: Path | str | None) -> Path:
    given = given or os.environ.get(PYTHON_SETTING)
    if not given:
        raise InputError(f"Isaac Gym runs in its own Python: give --isaac-python PATH, or set {PYTHON_SETTING}.")
    found = shutil.which(Path(given).expanduser())
    if not found:
        raise InputError(f"{given} is not a program: give the `bin/python` of the environment that has Isaac Gym.")
    # Not resolved: a virtual environment's interpreter is a link, and has its packages only under that name.
    return Path(found).absolute()


@cache
def _record_of_passing(python: Path) -> Path:
    """Its name changes with the interpreter, the installation of Isaac Gym and our own side of the back end."""
    with closing(Worker(python)) as worker:
        digest = hashlib.sha256(f"{python} {worker.installation}".encode(errors="replace"))
    for source in [Path(actuator.__file__), *sorted(Path(__file__).parent.rglob("*.py"))]:
        digest.update(source.read_bytes())
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return folder / "pietwin" / f"isaacgym-passed-{digest.hexdigest()[:16]}"
