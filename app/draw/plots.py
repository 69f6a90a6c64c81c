"""The plots over time. Each fills a chart with what the session has, and gives None if that is nothing."""

from typing import Literal

import pandas as pd

from analysis.results import CLEARANCE, CONTACT
from app.draw.chart import Figure, TimeChart
from app.draw.lines import Line, Signals, line_of
from app.draw.palette import ESTIMATED, MEASURED, NEUTRAL, OTHER, PENS, Pen
from recorder.description import LEGS

VELOCITIES = {
    "vx": ("Forward velocity", "m/s"),
    "vy": ("Leftward velocity", "m/s"),
    "vz": ("Upward velocity", "m/s"),
    "wz": ("Yaw rate", "rad/s"),
}
FEET = dict(zip(LEGS, ("Front left", "Front right", "Hind left", "Hind right"), strict=True))
JointSignal = Literal["Angle", "Speed", "Torque", "Replay"]
_COMMAND, _TARGET = Pen("Command", NEUTRAL, "5px,4px", 1), Pen("Policy's target", ESTIMATED, width=1.1)
_MEASURED = PENS["measured"]
_STEP_SIZED = {"clipmin": -0.06, "clipmax": 0.4}
"""Over a pit the clearance is its depth, which would flatten every step."""


def _sources(signals: Signals, column: str) -> dict[Pen, Line | None]:
    """Two twins out of step with the robot make a tangle, so beyond the forward velocity one waits in the legend."""
    pens = PENS | {"twin_as_trained": PENS["twin_as_trained"]._replace(hidden=column != "vx")}
    return {pen: signals.line(table, column) for table, pen in pens.items()} | {_MEASURED: signals.measured(column)}


def _band(chart: TimeChart, column: str) -> None:
    chart.band(chart.signals.line("measured", column), chart.signals.line("measured", f"{column}_std"), _MEASURED)


def velocity(chart: TimeChart, columns: tuple[str, ...] = tuple(VELOCITIES)) -> Figure | None:
    signals = chart.signals
    if signals.hangs:
        return None
    for column in columns:
        command = {_COMMAND: signals.line("estimated", f"cmd_{column}")}
        chart.row(*VELOCITIES[column], _sources(signals, column) | command, 150 if column == "vx" else 72)
        _band(chart, column)
    chart.gait({leg: signals.line("measured", column) for leg, column in zip(LEGS, CONTACT, strict=True)})
    return chart.figure()


def clearance(chart: TimeChart) -> Figure | None:
    for foot, column, contact in zip(FEET.values(), CLEARANCE, CONTACT, strict=True):
        if chart.row(f"{foot} foot clearance", "m", _sources(chart.signals, column), autorangeoptions=_STEP_SIZED):
            _band(chart, column)
            chart.stances(chart.signals.line("measured", contact))
    return chart.figure()


def joints(chart: TimeChart, leg: int, signal: JointSignal) -> Figure | None:
    robot = chart.signals.results.robot
    unit = {"Speed": "rad/s", "Torque": "N·m"}.get(signal, "rad")
    limits = {"Speed": robot.speed_limit_rads, "Torque": robot.torque_limit_nm}.get(signal)
    for joint in range(3 * leg, 3 * leg + 3):
        if chart.row(robot.joints[joint], unit, _joint_lines(chart.signals, joint, signal), height=132):
            chart.stances(chart.signals.line("measured", CONTACT[leg]))
            if limits:
                chart.limits(limits[joint])
    return chart.figure()


def one_leg(chart: TimeChart) -> Figure | None:
    """The front left leg against the twin's replay of it, or else as it was logged."""
    return joints(chart, 0, "Replay") or joints(chart, 0, "Angle")


def _joint_lines(signals: Signals, joint: int, signal: JointSignal) -> dict[Pen, Line | None]:
    if signal == "Replay":
        columns = {"measured": "q", "twin_as_fitted": "fitted", "twin_as_trained": "nominal"}
        return {PENS[pen]: signals.line("actions_replay", f"{name}_{joint}") for pen, name in columns.items()}
    column = {"Angle": "q", "Speed": "dq", "Torque": "torque"}[signal] + f"_{joint}"
    target = signals.line("joints", f"target_{joint}") or signals.line("estimated", f"target_{joint}")
    return {_TARGET: target if signal == "Angle" else None} | _sources(signals, column)


def what_if(chart: TimeChart, twin: pd.DataFrame) -> Figure | None:
    signals = chart.signals
    for column, name, unit in (("z", "Height of the base", "m"), ("vx", *VELOCITIES["vx"])):
        lines = {PENS[table]: signals.line(table, column) for table in ("measured", "twin_as_fitted")}
        chart.row(name, unit, lines | {Pen("What-if twin", OTHER, width=2): line_of(twin, column, signals.zero)})
    return chart.figure()


def two_sessions(chart: TimeChart, other: Signals, shift: float) -> Figure | None:
    """What was measured in both, with the other session moved later by `shift`."""
    signals = chart.signals
    pens = Pen(signals.results.summary.name, MEASURED), Pen(other.results.summary.name + " ", OTHER)
    rows = {"vx": VELOCITIES["vx"], "z": ("Height of the base", "m"), "q_2": ("Front left knee", "rad")}
    for column, (name, unit) in rows.items():
        ours, theirs = signals.measured(column), other.measured(column)
        chart.row(name, unit, {pens[0]: ours, pens[1]: theirs and Line(theirs.time + shift, theirs.values)})
    return chart.figure()


def two_policies(chart: TimeChart, other: pd.DataFrame, name: str) -> Figure | None:
    """The session's own policy and another one's estimates and targets on the same log."""
    signals = chart.signals
    pens = Pen(signals.results.summary.policy_name or "Estimated", ESTIMATED), Pen(name + " ", OTHER)
    rows = {"vx": VELOCITIES["vx"], CLEARANCE[0]: ("Front left foot clearance", "m")}
    rows |= {f"target_{joint}": (f"{signals.results.robot.joints[joint]} target", "rad") for joint in (1, 2)}
    for column, labels in rows.items():
        theirs = line_of(other, column, signals.zero) if column in other else None
        lines = {_MEASURED: signals.line("measured", column), pens[0]: signals.line("estimated", column)}
        chart.row(*labels, lines | {pens[1]: theirs})
    return chart.figure()
