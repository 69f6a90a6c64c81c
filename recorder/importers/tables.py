"""Tables into channels: through the user's map, or as one of the two layouts that need none."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from typing import Iterable, Sequence, Union

import numpy as np

from recorder.description import LEGS
from recorder.errors import InputError
from recorder.importers.array_table import ArrayTable
from recorder.importers.column_map import Signal, TableMap, expand
from recorder.importers.intake import Intake
from recorder.importers.text_table import TextTable
from recorder.rotations import quat_from_rpy

Table = Union[TextTable, ArrayTable]
_SCALARS = ("tick", "depth_frame", "reset")


def plain(name: str) -> str:
    """Column names match whatever their letter case and spacing."""
    return re.sub(r"[\s_\-]+", "", name).casefold()


def maps_for(table: Table, maps: Sequence[TableMap]) -> list[TableMap]:
    """A table that has most of a map's columns was meant for it, and must have them all, unless others take those."""
    present = set(map(plain, table.columns))
    wanted = [set(map(plain, each.columns)) for each in maps]
    unclaimed = present.difference(*(own for own in wanted if own <= present))
    for each, own in zip(maps, wanted):
        if own & unclaimed and len(own & present) > len(own) / 2:
            locate(table, each.columns)
    return [each for each, own in zip(maps, wanted) if own <= present]


def controller_map(table: Table) -> TableMap | None:
    """The documented log of a controller: one row per policy step."""
    present = set(map(plain, table.columns))
    observed = sum(bool(re.fullmatch(r"obs\d+", name)) for name in present)
    patterns = {"action": "action_{0..11}", "command": "cmd_{vx,vy,wz}", **{name: name for name in _SCALARS}}
    patterns.update({"observation": f"obs_{{0..{observed - 1}}}"} if observed else {})
    columns = {name: tuple(expand(pattern)) for name, pattern in patterns.items()}
    signals = {name: Signal(own) for name, own in columns.items() if present & set(map(plain, own))}
    if "time" not in present or "action" not in signals or not signals.keys() & {"observation", "tick"}:
        return None
    return TableMap(Signal(("time",)), {"policy": signals})


def tum_map(table: Table) -> TableMap | None:
    """Time, position and an xyzw quaternion. A header, if any, must not say otherwise."""
    names = tuple(table.columns)
    if len(names) != 8 or not (names[0] == "0" or "".join(plain(name)[-1:] for name in names[1:]) == "xyzxyzw"):
        return None
    pose = {"position": Signal(names[1:4]), "orientation": Signal(names[4:], order="xyzw")}
    return TableMap(Signal(names[:1]), {"mocap": pose}, clock="mocap")


def locate(table: Table, wanted: Sequence[str]) -> list[int]:
    places = {plain(name): index for index, name in enumerate(table.columns)}
    copies, exact = Counter(map(plain, table.columns)), Counter(table.columns)
    found = []
    for name in wanted:
        if plain(name) not in places:
            near = difflib.get_close_matches(name, table.columns, 3, 0) or table.columns[:3]
            raise InputError(f"{table.path} has no column {name!r}. The nearest are {', '.join(map(repr, near))}.")
        if copies[plain(name)] > 1 and exact[name] != 1:
            raise InputError(f"{table.path} has several columns named {name!r}. Give each its own name.")
        found.append(places[plain(name)] if copies[plain(name)] == 1 else table.columns.index(name))
    return found


def import_table(table: Table, maps: Sequence[TableMap], intake: Intake) -> None:
    used: set[int] = set()
    for table_map in maps:
        wanted = locate(table, table_map.columns)
        used.update(wanted)
        _import_columns(table, wanted, table_map, intake)
    unused = [name for index, name in enumerate(table.columns) if index not in used and name]
    if unused:
        intake.note(
            f"Left out: the columns {', '.join(unused[:8])}{f' and {len(unused) - 8} more' * (len(unused) > 8)}."
        )
    for note in table.notes:
        intake.note(note)
    if table.cut_short:
        intake.cut_short()


def _import_columns(table: Table, wanted: list[int], table_map: TableMap, intake: Intake) -> None:
    joints = _permutation(table_map.joint_order, intake.robot.joints, "joint_order")
    orders = {"joints": joints, "targets": joints, "foot_force": _permutation(table_map.foot_order, LEGS, "foot_order")}
    timing, row = table_map.time, 0
    dates = locate(table, timing.columns)[0] if isinstance(timing, Signal) and np.all(timing.scale == 1) else None
    clock = table_map.clock or ("mocap" if list(table_map.channels) == ["mocap"] else None)
    for block in table.blocks(wanted, dates):
        columns, rows = dict(zip(table_map.columns, block.T)), row + np.arange(len(block))
        row += len(block)
        time = _values(timing, columns, len(block))[:, 0] if isinstance(timing, Signal) else rows / timing
        for name, signals in table_map.channels.items():
            values = {key: _values(signal, columns, len(block)) for key, signal in signals.items()}
            # Loggers that put every sensor in one table leave the cells of the others empty.
            filled = {key: np.isfinite(values[key]).any(1) for key in signals if signals[key].columns}
            _check_pace(table, name, time[np.any(list(filled.values()), 0)])
            for keys in _sampled_together(name, signals, filled):
                own = np.any([filled[key] for key in keys if key in filled], 0)
                shaped = dict(_shaped(name, key, signals[key], values[key][own], orders) for key in keys)
                intake.add(name, time[own] + table_map.shifts_s.get(name, 0), shaped, clock)


def _sampled_together(channel: str, signals: Iterable[str], filled: dict[str, np.ndarray]) -> list[list[str]]:
    """A sensor with a rate of its own is a source of its own, or every row that lacks it would be lost."""
    rows = np.any(list(filled.values()), 0).sum()
    apart = [key for key, own in filled.items() if channel in ("joints", "imu") and 0 < own.sum() < 0.9 * rows]
    rest = [key for key in signals if key not in apart]
    return [rest] * any(key in filled for key in rest) + [[key] for key in apart]


def _check_pace(table: Table, channel: str, time: np.ndarray) -> None:
    """Milliseconds read as seconds would make every speed a thousand times too small."""
    step = np.median(np.diff(np.sort(time))) if channel in ("joints", "imu", "policy") and len(time) > 20 else 0
    if step > 0.5:
        raise InputError(f"{table.path}: the samples of {channel} are {step:g} s apart. Is the time's unit right?")


def _values(signal: Signal, columns: dict[str, np.ndarray], count: int) -> np.ndarray:
    if not signal.columns:
        return np.tile(signal.offset, (count, 1))
    return np.column_stack([columns[name] for name in signal.columns]) * signal.scale + signal.offset


def _shaped(channel: str, name: str, signal: Signal, values: np.ndarray, orders: dict) -> tuple[str, np.ndarray]:
    if signal.order:
        return "quat_xyzw", _quaternions(values, signal.order, channel)
    if name == "reset":
        return name, values[:, 0] > 0
    if name in _SCALARS:
        return name, np.where(np.abs(values[:, 0]) < 2**53, np.rint(values[:, 0]), -1).astype(np.int64)
    return name, values[:, orders.get(channel, slice(None))]


def _quaternions(values: np.ndarray, order: str, channel: str) -> np.ndarray:
    if order == "rpy":
        return quat_from_rpy(values)
    norms = np.linalg.norm(values, axis=1) / (np.sqrt(3) if order == "matrix" else 1)
    usable = norms > 0  # trackers write zeros or NaN when they lose the body
    if usable.any() and not abs(np.median(norms[usable]) - 1) < 0.05:
        raise InputError(f"The columns of {channel}.orientation are not a rotation in the order {order}.")
    if order != "matrix":
        return values if order == "xyzw" else np.roll(values, -1, 1)
    from scipy.spatial.transform import Rotation

    matrices, quaternions = (
        np.nan_to_num(values, posinf=0, neginf=0).reshape(-1, 3, 3),
        np.full((len(values), 4), np.nan),
    )
    usable &= np.abs(np.linalg.det(matrices) - 1) < 0.1
    quaternions[usable] = Rotation.from_matrix(matrices[usable]).as_quat()
    return quaternions


def _permutation(given: Sequence[str] | None, wanted: Sequence[str], key: str) -> list[int] | slice:
    if given is None:
        return slice(None)
    names = [{"rl": "hl", "rr": "hr"}.get(plain(name), plain(name)) for name in given]
    if sorted(names) != sorted(map(plain, wanted)):
        raise InputError(
            f"The map's {key} must name each of {', '.join(wanted)} once, and names {', '.join(given)}. "
            "Is --robot the right one?"
        )
    return [names.index(plain(name)) for name in wanted]
