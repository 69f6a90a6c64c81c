"""The exporter's record of a policy in its own simulator."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from policies.network import Tensors
from recorder.errors import InputError
from twin.controller import Sensors
from twin.stored import stored_arrays

FORMAT_VERSION = 1
_MOST_BYTES, _FEWEST_STEPS = 1 << 30, 20
_SENSORS = {"angular_velocity": 3, "gravity": 3, "joint_position": 12, "joint_velocity": 12}


@dataclass(frozen=True)
class Trace:
    """One robot, with a row per policy step. Joints are in the simulator's order."""

    joints: tuple[str, ...]
    period_s: float
    step: np.ndarray
    """Since the episode began."""
    sensors: Sensors
    command: np.ndarray
    velocity: np.ndarray
    inputs: Tensors
    outputs: Tensors
    looked: np.ndarray
    """The vision network ran at this step."""
    raw_depth: np.ndarray | None
    along_ray: bool
    drive: np.ndarray | None
    """[steps, 3, 12]: angle, rate and torque in the last physics step after each action."""


def load_trace(path: Path) -> Trace:
    with stored_arrays(path, FORMAT_VERSION, "the exporter's trace") as file:
        if sum(member.file_size for member in file.zip.infolist()) > _MOST_BYTES:  # type: ignore[attr-defined]
            raise InputError(f"{path} unpacks to more than {_MOST_BYTES >> 30} GB, the limit for a trace.")
        stored = dict(file)
        _check(stored)
        inputs, outputs = (
            {name.removeprefix(kind): values for name, values in stored.items() if name.startswith(kind)}
            for kind in ("input/", "output/")
        )
        return Trace(
            tuple(stored["joints"].tolist()),
            float(stored["period_s"]),
            stored["step"],
            Sensors(*(stored[name] for name in _SENSORS)),
            stored["command"][:, :3],
            stored["velocity"],
            inputs,
            outputs,
            stored["looked"] > 0,
            stored.get("raw_depth"),
            bool(stored["along_ray"]),
            stored.get("drive"),
        )


def _check(stored: dict[str, np.ndarray]) -> None:
    """The proof takes NaN for "not known", so one in the trace would agree with anything."""
    steps = len(stored["step"])
    if steps < _FEWEST_STEPS or stored["joints"].shape != (12,):
        raise ValueError(f"it needs 12 joints, and {_FEWEST_STEPS} steps or more")
    for name, size in (_SENSORS | {"velocity": 3, "output/action": 12}).items():
        if stored[name].shape != (steps, size):
            raise ValueError(f"{name} is not {size} values for each step")
    for name, values in stored.items():
        if name != "joints" and values.ndim and len(values) != steps:
            raise ValueError(f"{name} has {len(values)} steps of {steps}")
        if name not in {"joints", "raw_depth"} and not np.isfinite(values).all():
            raise ValueError(f"{name} holds NaN or infinity")
