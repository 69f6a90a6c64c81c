"""The map that says what a user's columns, topics and depth images mean."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterable

import numpy as np

from recorder import limits
from recorder.errors import InputError
from recorder.session import CHANNELS
from recorder.yaml_file import read_yaml

FORMAT_VERSION = 1
AS_ROBOT = "as_robot"
TIME = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
ANGLE = {"rad": 1.0, "deg": math.pi / 180}
TURN_RATE = {"rad/s": 1.0, "deg/s": math.pi / 180, "rpm": math.pi / 30}
ACCELERATION = {"m/s^2": 1.0, "g": 9.80665}
LENGTH = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
LENS = ("fx", "fy", "cx", "cy")
ORDERS = {"xyzw": 4, "wxyz": 4, "rpy": 3, "matrix": 9}

_LONGEST_PATTERN = 1000
_JOINT = {"position": (12, ANGLE), "velocity": (12, TURN_RATE), "torque": (12, None)}
_MOTION = {"gyro": (3, TURN_RATE), "accel": (3, ACCELERATION)}
_POSE = {"position": (3, LENGTH), "orientation": (None, None)}
_POLICY = {"command": 3, "tick": 1, "depth_frame": 1, "reset": 1, "observation": None, "action": 12}
SIGNALS: dict[str, dict[str, tuple[int | None, dict[str, float] | None]]] = {
    # each signal's number of columns, and the units of which the map must name one
    "joints": {**_JOINT, "temperature": (12, None), "tick": (1, None)},
    "targets": {**_JOINT, "kp": (12, None), "kd": (12, None)},
    "imu": {**_MOTION, "orientation": (None, None), "tick": (1, None)},
    "foot_force": {"force": (4, None)},
    "operator": {"command": (3, None)},
    "policy": {name: (width, None) for name, width in _POLICY.items()},
    "odometry": {**_POSE, "velocity": (3, None)},
    "mocap": {**_POSE},
    "camera_imu": {**_MOTION},
}


@dataclass(frozen=True)
class Signal:
    columns: tuple[str, ...]
    """Empty for a constant, which is then `offset`."""
    scale: Any = 1.0
    """To SI units, with any change of sign."""
    offset: Any = 0.0
    order: str | None = None


@dataclass(frozen=True)
class TableMap:
    time: Signal | float
    """A column, or the rate of a table that has none."""
    channels: dict[str, dict[str, Signal]]
    shifts_s: dict[str, float] = field(default_factory=dict)
    joint_order: tuple[str, ...] | None = None
    """None for the robot's own."""
    foot_order: tuple[str, ...] | None = None
    clock: str | None = None

    @property
    def columns(self) -> list[str]:
        signals = [signal for channel in self.channels.values() for signal in channel.values()]
        signals += [self.time] if isinstance(self.time, Signal) else []
        return list(dict.fromkeys(column for signal in signals for column in signal.columns))


@dataclass(frozen=True)
class ColumnMap:
    robot: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    tables: tuple[TableMap, ...] = ()
    topics: dict[str, str] = field(default_factory=dict)
    """The channel that each ROS topic feeds, or `ignore`."""
    joint_names: dict[str, str] = field(default_factory=dict)
    """The robot description's name for each name in a JointState."""
    depth: dict[str, float] = field(default_factory=dict)
    clock: str | None = None
    """Set where one clock stamped every input."""
    ignore: tuple[str, ...] = ()


def load_map(path: Path) -> ColumnMap:
    entries = read_yaml(path)
    try:
        return _column_map(entries, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def expand(pattern: str) -> list[str]:
    """As a shell does: `q_{FL,FR}_{0..2}` is six names, the last braces varying fastest."""
    names = [""]
    if len(pattern) > _LONGEST_PATTERN:
        raise InputError(f"{pattern[:40]!r}... is longer than {_LONGEST_PATTERN} characters.")
    for index, part in enumerate(re.split(r"\{([^{}]*)\}", pattern)):
        span = re.fullmatch(r"(\d{1,5})\.\.(\d{1,5})", part)
        choices: Any = range(int(span[1]), int(span[2]) + 1) if span else [each.strip() for each in part.split(",")]
        choices = choices if index % 2 else [part]
        if len(names) * len(choices) > limits.TABLE_COLUMNS:
            raise InputError(f"{pattern!r} names more than {limits.TABLE_COLUMNS} columns.")
        names = [f"{name}{choice}" for name in names for choice in choices]
    return names


def _column_map(entries: Any, folder: Path) -> ColumnMap:
    top = _section(entries, "the map", ["format_version", *ColumnMap.__dataclass_fields__])
    if str(top.get("format_version")) != str(FORMAT_VERSION):
        raise InputError(f"this PIE Twin reads maps with format_version: {FORMAT_VERSION}.")
    if not isinstance(tables := top.get("tables") or [], list):
        raise InputError("tables must be a list.")
    robot = str(top.get("robot") or "") or None
    texts = {
        key: {str(name): str(text) for name, text in _section(top.get(key) or {}, key).items()}
        for key in ("metadata", "topics", "joint_names")
    }
    for topic, channel in texts["topics"].items():
        _choice(channel, f"topics: {topic}", [*CHANNELS, "depth", "ignore"])
    if "mass_kg" in texts["metadata"] and _numbers(texts["metadata"]["mass_kg"], "metadata.mass_kg", 1)[0] <= 0:
        raise InputError("metadata.mass_kg must be above 0.")
    ignored = _names(top["ignore"], "ignore") if top.get("ignore") else ()
    return ColumnMap(
        robot=str(folder / robot) if robot and os.path.isfile(folder / robot) else robot,  # noqa: PTH113
        tables=tuple(map(_table, tables)),
        depth=_depth(top.get("depth") or {}),
        clock=str(top.get("clock") or "") or None,
        ignore=tuple(_choice(name, "ignore", [*CHANNELS, "depth"]) for name in ignored),
        **texts,
    )


def _depth(entries: Any) -> dict[str, float]:
    section = _section(entries, "depth", [*LENS, "metres_per_count", "seconds_per_count"])
    depth = {key: float(_numbers(value, f"depth.{key}", 1)[0]) for key, value in section.items()}
    if 0 < len(depth.keys() & set(LENS)) < len(LENS):
        raise InputError(f"depth needs all of {', '.join(LENS)}, or none.")
    if depth.get("seconds_per_count", 1) <= 0:
        raise InputError("depth.seconds_per_count must be above 0.")
    return depth


def _table(entries: Any) -> TableMap:
    table = _section(entries, "a table", ["time", "clock", "joint_order", "foot_order", *SIGNALS])
    channels, shifts = {}, {}
    for name in (name for name in table if name in SIGNALS):
        signals = _section(table[name], name, [*SIGNALS[name], "shift_s"])
        shifts[name] = float(_numbers(signals.pop("shift_s", 0), f"{name}.shift_s", 1)[0])
        channels[name] = {key: _signal(entry, f"{name}.{key}", *SIGNALS[name][key]) for key, entry in signals.items()}
        if not any(signal.columns for signal in channels[name].values()):
            raise InputError(f"{name} names no column.")
    if not channels:
        raise InputError(f"a table needs at least one of {', '.join(SIGNALS)}.")
    orders = {}
    for key, users in (("joint_order", {"joints", "targets"}), ("foot_order", {"foot_force"})):
        if users & channels.keys() and table.get(key) != AS_ROBOT:
            orders[key] = _names(table.get(key), key)
    return TableMap(_time(table.get("time")), channels, shifts, clock=str(table.get("clock") or "") or None, **orders)


def _time(entries: Any) -> Signal | float:
    time = _section(entries, "time", ["column", "unit", "rate_hz"])
    if "rate_hz" not in time:
        return _signal({"columns": time.get("column"), "unit": time.get("unit")}, "time", 1, TIME)
    rate = float(_numbers(time["rate_hz"], "time.rate_hz", 1)[0])
    if rate <= 0 or len(time) > 1:
        raise InputError("time needs either a column and its unit, or a rate_hz above 0.")
    return rate


def _signal(entries: Any, where: str, width: int | None, units: dict[str, float] | None) -> Signal:
    is_rotation = where.endswith(".orientation")
    keys = ["columns", "scale", "offset", *(["order", "unit"] if is_rotation else ["value", *["unit"] * bool(units)])]
    signal, order = _section(entries, where, keys), None
    if is_rotation:
        order = _choice(signal.get("order"), f"{where}.order", ORDERS)
        width, units = ORDERS[order], ANGLE if order == "rpy" else None
    unit = units[_choice(signal.get("unit"), f"{where}.unit", units)] if units else 1.0
    if "value" in signal:
        if signal.keys() - {"value", "unit"}:
            raise InputError(f"{where} has a value, so it takes no columns, scale or offset.")
        return Signal((), offset=unit * _numbers(signal["value"], f"{where}.value", width or 1))
    columns = _names(signal.get("columns"), f"{where}.columns")
    if width and len(columns) == 1 < width:  # one array of an NPZ file
        columns = tuple(f"{columns[0]}[{index}]" for index in range(width))
    if len(set(columns)) != len(columns) or len(columns) != (width or len(columns)):
        raise InputError(f"{where} needs {width or 'all'} different columns, and names {len(set(columns))}.")
    scale = _numbers(signal.get("scale", 1), f"{where}.scale", len(columns))
    return Signal(columns, unit * scale, _numbers(signal.get("offset", 0), f"{where}.offset", len(columns)), order)


def _section(entries: Any, where: str, keys: list[str] | None = None) -> dict[Any, Any]:
    if not isinstance(entries, dict):
        raise InputError(f"{where} must be a set of `key: value` entries.")
    for key in entries:
        if keys is not None and key not in keys:
            raise InputError(f"{where} has an unknown key {key!r} (known: {', '.join(keys)}).")
    return dict(entries)


def _choice(value: Any, where: str, choices: Iterable[str]) -> str:
    for choice in choices:
        if isinstance(value, str) and value.strip().lower() == choice:
            return choice
    raise InputError(
        f"{where} must be one of {', '.join(choices)}, and is {'not set' if value is None else repr(value)}."
    )


def _names(value: Any, where: str) -> tuple[str, ...]:
    patterns = value if isinstance(value, list) else [value]
    if not patterns or not all(isinstance(pattern, (str, int)) for pattern in patterns):
        raise InputError(f"{where} must be a name or a list of names, and is not set to one.")
    names: list[str] = []
    for pattern in patterns:
        names += expand(str(pattern))
        if len(names) > limits.TABLE_COLUMNS:
            raise InputError(f"{where} names more than {limits.TABLE_COLUMNS} columns.")
    return tuple(names)


def _numbers(value: Any, where: str, width: int) -> np.ndarray:
    """One number serves every column, and three serve every leg."""
    try:
        numbers = np.array([float(each) for each in (value if isinstance(value, list) else [value])])
    except (TypeError, ValueError, OverflowError):
        numbers = np.empty(0)
    if len(numbers) not in {1, width, 3 if width == 12 else 1} or not np.isfinite(numbers).all():
        raise InputError(f"{where} must be a number{f' or a list of {width}' * (width > 1)}.")
    return np.resize(numbers, width)
