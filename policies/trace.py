"""The exporter's record of a policy in its own simulator."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from policies.network import Tensors
from recorder.errors import InputError
from twin.controller import Sensors

FORMAT_VERSION = 1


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
    try:
        with np.load(path) as file:
            stored = dict(file)
        if stored["format_version"] != FORMAT_VERSION:
            raise InputError(f"{path} has format version {stored['format_version']}: it needs a newer PIE Twin.")
        inputs, outputs = (
            {name.removeprefix(kind): values for name, values in stored.items() if name.startswith(kind)}
            for kind in ("input/", "output/")
        )
        return Trace(
            tuple(stored["joints"].tolist()),
            float(stored["period_s"]),
            stored["step"],
            Sensors(*(stored[name] for name in ("angular_velocity", "gravity", "joint_position", "joint_velocity"))),
            stored["command"][:, :3],
            stored["velocity"],
            inputs,
            outputs,
            stored["looked"] > 0,
            stored.get("raw_depth"),
            bool(stored["along_ray"]),
            stored.get("drive"),
        )
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path} as the exporter's trace: {error}") from error
