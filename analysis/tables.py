"""The tables and arrays of a results folder, made from the analysis and read back for it."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from analysis.measured import Measured
from analysis.results import CLEARANCE, CONTACT, POSE, VELOCITY, per_joint
from analysis.twins import Trace
from policies.logged import LoggedRun
from recorder.session import Session
from twin.attempts import Attempt
from twin.motion.trajectory import Motion
from twin.state import State

_MAP_PERIOD_S = 0.05
_SPIN, _COMMAND = ["wx", "wy", "wz"], ["cmd_vx", "cmd_vy", "cmd_wz"]
_Block = tuple[Sequence[str], np.ndarray | None]


def _table(time: np.ndarray, attempt: np.ndarray | int, blocks: Iterable[_Block]) -> pd.DataFrame:
    columns = {"time": time, "attempt": np.broadcast_to(attempt, len(time))}
    for names, values in blocks:
        if values is not None:
            columns |= dict(zip(names, values.T, strict=True))
    return pd.DataFrame(columns)


def _std(names: list[str]) -> list[str]:
    return [f"{name}_std" for name in names]


def _posture(state: State) -> list[_Block]:
    pose = np.hstack([state.position, state.quat_xyzw])
    return [(POSE, pose), (_SPIN, state.angular_velocity), (per_joint("q"), state.joint_position)]


def attempt_at(time: np.ndarray, attempts: list[Attempt]) -> np.ndarray:
    """The time between two attempts counts towards the earlier one."""
    return np.maximum(np.searchsorted([attempt.start for attempt in attempts], time, "right") - 1, 0)


def measured_table(measured: Measured, attempts: list[Attempt]) -> pd.DataFrame:
    motion, (clearance, clearance_std) = measured.motion, measured.clearance
    blocks = [
        *_posture(motion.state),
        (VELOCITY, measured.velocity),
        (_std(VELOCITY), motion.velocity_std),
        (CLEARANCE, clearance),
        (_std(CLEARANCE), clearance_std),
        (CONTACT, motion.contact),
        (per_joint("dq"), motion.state.joint_velocity),
    ]
    return _table(motion.time, attempt_at(motion.time, attempts), blocks)


def stored_motion(table: pd.DataFrame) -> Motion:
    """Enough of the motion for twins to start from."""
    pose, spin, q, dq = (table[names].to_numpy(float) for names in (POSE, _SPIN, per_joint("q"), per_joint("dq")))
    state = State(pose[:, :3], pose[:, 3:], np.nan_to_num(table[VELOCITY].to_numpy(float)), spin, q, dq)
    contact = table[CONTACT].to_numpy(bool)
    return Motion(
        table["time"].to_numpy(), state, table[_std(VELOCITY)].to_numpy(), contact, np.zeros_like(contact), {}
    )


def estimated_table(runs: dict[int, LoggedRun]) -> pd.DataFrame:
    def one(attempt: int, run: LoggedRun) -> pd.DataFrame:
        believed = [(VELOCITY, run.estimates.get("velocity")), (CLEARANCE, run.estimates.get("foot_clearance"))]
        sent = [(per_joint("action"), run.action), (per_joint("target"), run.target), (_COMMAND, run.command)]
        return _table(run.time, attempt, believed + sent)

    return pd.concat([one(attempt, run) for attempt, run in runs.items()], ignore_index=True)


def twin_table(traces: list[Trace]) -> pd.DataFrame:
    def one(stretch: int, trace: Trace) -> pd.DataFrame:
        blocks = [
            *_posture(trace.reading),
            (VELOCITY, trace.reading.velocity),
            (CLEARANCE, trace.clearance),
            (CONTACT, trace.beliefs.contact),
            (per_joint("torque"), trace.reading.torque),
            ([f"estimated_{name}" for name in VELOCITY], trace.beliefs.estimated.get("velocity")),
            ([f"estimated_{name}" for name in CLEARANCE], trace.beliefs.estimated.get("clearance")),
        ]
        return _table(trace.time, trace.attempt, blocks).assign(stretch=stretch)

    return pd.concat([one(stretch, trace) for stretch, trace in enumerate(traces)], ignore_index=True)


def joints_table(session: Session, attempts: list[Attempt]) -> pd.DataFrame:
    joints = session.need("joints", "position")
    signals = {"q": "position", "dq": "velocity", "torque": "torque"}
    logged = {name: joints[signal] for name, signal in signals.items() if signal in joints}
    if session.has("targets", "position"):
        logged["target"] = session.channels["targets"].latest("position", joints.time)
    blocks = [(per_joint(name), np.asarray(values, np.float32)) for name, values in logged.items()]
    return _table(joints.time, attempt_at(joints.time, attempts), blocks)


def height_maps(
    measured: Measured, cells: np.ndarray, runs: dict[int, LoggedRun], fitted: list[Trace]
) -> dict[str, np.ndarray]:
    """While a policy runs, the maps are taken at its own steps."""
    time = np.arange(measured.motion.time[0], measured.motion.time[-1], _MAP_PERIOD_S)
    believed = [(run.state_time, run.estimates["height_map"]) for run in runs.values() if "height_map" in run.estimates]
    for steps, _ in believed:
        rows, nearest = _nearest(time, steps)
        time[rows] = steps[nearest]
    height, std = measured.height_map(time, cells)
    maps = {"time": time, "grid": cells, "measured": height, "measured_std": std}
    in_twin = [(trace.time, trace.beliefs.reference["height_map"]) for trace in fitted]
    for name, parts in (("estimated", believed), ("twin", in_twin)):
        for steps, values in parts:
            rows, nearest = _nearest(time, steps)
            maps.setdefault(name, np.full_like(height, np.nan))[rows] = values[nearest]
    return maps


def _nearest(time: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `time` that have a step close by, and that step."""
    nearest = np.round(np.interp(time, steps, np.arange(len(steps)))).astype(int)
    close = np.abs(steps[nearest] - time) < _MAP_PERIOD_S / 2
    return np.flatnonzero(close), nearest[close]
