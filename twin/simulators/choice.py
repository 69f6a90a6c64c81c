"""Choosing a physics back end by name."""

from pathlib import Path

from recorder.errors import InputError
from twin.simulators.interface import Backend
from twin.simulators.mujoco_batch import MujocoSimulator


def backend(name: str = "mujoco", isaac_python: Path | str | None = None) -> Backend:
    if name != "mujoco":
        raise InputError(f"There is no simulator {name!r}. Choose mujoco.")
    return MujocoSimulator
