"""A first map for a table, from the names of its columns. What the names do not say is left for the user to fill in."""

from __future__ import annotations

import json
import re
from typing import Iterator, Sequence

from recorder.description import LEGS
from recorder.importers.column_map import AS_ROBOT, FORMAT_VERSION, ORDERS, SIGNALS, TIME

_LEG_WORDS = ("fl lf", "fr rf", "hl rl lh lb bl", "hr rr rh rb br")
_LINK_WORDS = ("hip hipx haa abad", "thigh hipy hfe", "calf knee kfe shank")
_LEGS = {word: leg for leg, words in enumerate(_LEG_WORDS) for word in words.split()}
_LINKS = {word: link for link, words in enumerate(_LINK_WORDS) for word in words.split()}
_AXES = {"x": 0, "y": 1, "z": 2, "w": 3, "roll": 0, "pitch": 1, "yaw": 2}
_UNITS = {"sec": "s", "seconds": "s", "rads": "rad/s", "dps": "deg/s", "m/s2": "m/s^2", "ms2": "m/s^2"}
_KNOWN_UNITS = {*TIME, *(unit for signals in SIGNALS.values() for _, units in signals.values() for unit in units or ())}
_WANTED = r"target|des|cmd|ref"
_MEANINGS = [
    # how many columns, what their common name must contain, and the signal; the first that fits wins
    (12, r"\bkp\b|stiffness", "targets.kp"),
    (12, r"\bkd\b|damping", "targets.kd"),
    (12, r"action", "policy.action"),
    (12, rf"(?=.*({_WANTED})).*(vel|\bdq\b|\bqd\b)", "targets.velocity"),
    (12, rf"(?=.*({_WANTED})).*(tau|torque|effort)", "targets.torque"),
    (12, _WANTED, "targets.position"),
    (12, r"vel|\bdq\b|\bqd\b", "joints.velocity"),
    (12, r"tau|torque|effort", "joints.torque"),
    (12, r"temp", "joints.temperature"),
    (12, r"pos|angle|\bq\b|^$", "joints.position"),
    (4, r"force|contact", "foot_force.force"),
    (4, r"quat|orient|\bq\b", "imu.orientation"),
    (3, r"rpy|euler|^(imu|base|)$", "imu.orientation"),
    (3, r"cmd|command", "operator.command"),
    (3, r"gyr|omega|ang.*vel|\bw\b", "imu.gyro"),
    (3, r"acc|\ba\b", "imu.accel"),
]


class _Column:
    """A name, taken apart into what it measures, its unit and its place among its fellows."""

    def __init__(self, name: str) -> None:
        self.name = name
        text = re.sub(r"(?i)hip[_ ]?([xy])(?![a-z])", lambda match: "hip" + match[1].lower(), name)
        words = re.findall(r"[a-z]+(?:/s(?:\^?2)?)?|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
        unit = _UNITS.get(words[-1], words[-1]) if len(words) > 1 else None
        self.unit = unit if unit in _KNOWN_UNITS else None
        words = words[:-1] if self.unit else words
        if words and re.fullmatch("[awvq][xyz]|qw", words[-1]):
            words[-1:] = list(words[-1])
        self.leg = next((_LEGS[word] for word in words if word in _LEGS), None)
        self.link = next((_LINKS[word] for word in words if word in _LINKS), None)
        self.axis = words.pop() if words and words[-1] in _AXES else None
        self.index = int(words.pop()) if words and words[-1].isdigit() else 0
        self.stem = " ".join(word for word in words if word not in {*_LEGS, *_LINKS, "joint"})
        self.stem = "cmd" if re.match("cmd|command", self.stem) and self.axis else self.stem

    @property
    def place(self) -> tuple[int, ...]:
        return self.leg or 0, self.link or 0, _AXES.get(self.axis or "x", 0), self.index


def draft_map(columns: Sequence[str], robot: str | None) -> tuple[str, list[str]]:
    """The map's text, and the entries that the user must still fill in."""
    parsed = [_Column(name) for name in columns if name]
    groups: dict[str, list[_Column]] = {}
    for column in parsed:
        groups.setdefault(column.stem, []).append(column)
    signals: dict[str, list[_Column]] = {}
    for stem, group in groups.items():
        meaning = next((key for size, text, key in _MEANINGS if size == len(group) and re.search(text, stem)), None)
        if meaning and len({column.place for column in group}) == len(group):
            signals.setdefault(meaning, sorted(group, key=lambda column: column.place))

    time = next((column for column in parsed if re.search(r"time|stamp|^t$", column.stem)), None)
    lines = [f"format_version: {FORMAT_VERSION}", *_entry(0, "robot", robot, "robot", "lite3, go1, go2 or a file")]
    lines += ["tables:", "  - time:"]
    lines += _entry(3, "column", time and time.name, "time.column", "or replace both lines with rate_hz")
    lines += _entry(3, "unit", time and time.unit in TIME and time.unit, "time.unit", ", ".join(TIME))
    lines += _orders(signals)
    for channel in dict.fromkeys(key.split(".")[0] for key in signals):
        lines.append(f"    {channel}:")
        for key, group in signals.items():
            lines += _signal(key, group) if key.startswith(channel + ".") else []
    used = {column.name for group in [*signals.values(), [time] if time else []] for column in group}
    if unused := [name for name in columns if name not in used]:
        lines.append(f"# Not recognised: {json.dumps(unused[:60])}")
    unknown = [match[1] for line in lines if (match := re.search(r": null  # fill in (\S+):", line))]
    return "\n".join([*lines, ""]), unknown + ["what the columns hold"] * (not signals)


def _entry(depth: int, key: str, value: object, where: str, choices: str) -> list[str]:
    return [f"{'  ' * depth}{key}: " + (json.dumps(value) if value else f"null  # fill in {where}: {choices}")]


def _orders(signals: dict[str, list[_Column]]) -> Iterator[str]:
    if joints := [group for key, group in signals.items() if key.startswith(("joints", "targets"))]:
        named = all(None not in (column.leg, column.link) for group in joints for column in group)
        example = (
            f"the robot's name for each column's joint, or {AS_ROBOT} for legs {', '.join(LEGS)}, each from the hip"
        )
        yield from _entry(2, "joint_order", named and AS_ROBOT, "joint_order", example)
    if feet := signals.get("foot_force.force"):
        named = all(column.leg is not None for column in feet)
        yield from _entry(2, "foot_order", named and list(LEGS), "foot_order", f"such as [{', '.join(LEGS)}]")


def _signal(key: str, group: list[_Column]) -> Iterator[str]:
    channel, name = key.split(".")
    yield f"      {name}:"
    yield f"        columns: {json.dumps([column.name for column in group])}"
    units = SIGNALS[channel][name][1]
    if name == "orientation":
        axes = "".join(column.axis or "" for column in group)
        yield from _entry(
            4, "order", {"xyzw": "xyzw", "rollpitchyaw": "rpy"}.get(axes), f"{key}.order", ", ".join(ORDERS)
        )
        units = SIGNALS["joints"]["position"][1] if len(group) == 3 else None
    if units:
        stated = {column.unit for column in group}
        yield from _entry(
            4, "unit", len(stated) == 1 and stated <= set(units) and stated.pop(), f"{key}.unit", ", ".join(units)
        )
