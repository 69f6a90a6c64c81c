"""A robot as data: its joints, limits and where its sensors sit. Every session embeds one."""

from __future__ import annotations

import os
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from recorder.errors import InputError
from recorder.yaml_file import read_yaml

FORMAT_VERSION = 1
LEGS = ("FL", "FR", "HL", "HR")
BUNDLED = Path(__file__).parent / "robots"
_PER_JOINT = ("stand_pose", "torque_limit_nm", "speed_limit_rads")
_VECTORS = ("imu_position_m", "imu_rpy_deg", "camera_position_m", "camera_rpy_deg")


@dataclass(frozen=True)
class RobotDescription:
    """Per-joint values follow `joints`: legs FL, FR, HL, HR, each from the hip outwards."""

    name: str
    model: str
    """A URDF or MJCF file: an absolute path, or a path among the bundled models."""
    joints: tuple[str, ...]
    stand_pose: tuple[float, ...]
    torque_limit_nm: tuple[float, ...]
    speed_limit_rads: tuple[float, ...]
    imu_position_m: tuple[float, ...] = (0.0, 0.0, 0.0)
    imu_rpy_deg: tuple[float, ...] = (0.0, 0.0, 0.0)
    camera_position_m: tuple[float, ...] = (0.3, 0.0, 0.05)
    camera_rpy_deg: tuple[float, ...] = (0.0, 20.0, 0.0)

    def to_dict(self) -> dict[str, Any]:
        plain = {name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()}
        return {"format_version": FORMAT_VERSION, **plain}

    @classmethod
    def from_dict(cls, entries: Any, source: str) -> RobotDescription:
        if not isinstance(entries, dict) or str(entries.get("format_version")) != str(FORMAT_VERSION):
            raise InputError(f"{source} is not a robot description with format_version: {FORMAT_VERSION}.")
        values = {key: value for key, value in entries.items() if key != "format_version"}
        known = [field.name for field in fields(cls)]
        problems = [f"has no {f.name}" for f in fields(cls) if f.default is MISSING and f.name not in values]
        problems += [f"has an unknown key {key!r} (known: {', '.join(known)})" for key in values if key not in known]
        if problems:
            raise InputError(f"{source} {problems[0]}.")
        joints = values["joints"]
        if not (isinstance(joints, list) and len(joints) == len(set(map(str, joints))) == 12):
            raise InputError(f"{source}: joints must list 12 different names, for legs {', '.join(LEGS)}.")
        values.update(name=str(values["name"]), model=str(values["model"]), joints=tuple(map(str, joints)))
        for key in values.keys() & {*_PER_JOINT, *_VECTORS}:
            values[key] = _numbers(values[key], 12 if key in _PER_JOINT else 3, f"{source}: {key}")
            if "_limit_" in key and min(values[key]) <= 0:
                raise InputError(f"{source}: {key} must be above 0.")
        return cls(**values)


def _numbers(value: Any, size: int, what: str) -> tuple[float, ...]:
    """Three numbers serve every leg."""
    try:
        numbers = np.array(value, float)
    except (TypeError, ValueError, OverflowError):
        numbers = np.empty(0)
    if numbers.shape not in {(3,), (size,)} or not np.isfinite(numbers).all():
        raise InputError(f"{what} must be a list of {'3 or 12' if size == 12 else 3} numbers, not {value!r}.")
    return tuple(np.resize(numbers, size).tolist())


def load_description(name_or_file: str | Path) -> RobotDescription:
    """A bundled robot by name, or a user's description file, whose `model` is relative to that file."""
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.yaml"))}
    path = bundled.get(str(name_or_file).lower(), Path(name_or_file))
    if not os.path.isfile(path):  # noqa: PTH113, Path.is_file raises for a very long name
        raise InputError(f"No robot {str(name_or_file)!r}: give a description file or one of {', '.join(bundled)}.")
    entries = read_yaml(path)
    if path.parent != BUNDLED and isinstance(entries, dict) and "model" in entries:
        entries["model"] = path.parent.resolve() / str(entries["model"])
    return RobotDescription.from_dict(entries, str(path))
