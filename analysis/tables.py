"""The tables and arrays of a results folder, made from the analysis and read back for it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.measured import Measured
from analysis.results import CLEARANCE, CONTACT, POSE, VELOCITY, per_joint
from analysis.twins import Trace
from policies.logged import LoggedRun
from recorder.session import Session
from twin.attempts import Attempt
from twin.motion.trajectory import Motion
from twin.state import State

_MAP_PERIOD_S = 0.05
_PIECE_ROWS = 50_000
_SPIN, _COMMAND = ["wx", "wy", "wz"], ["cmd_vx", "cmd_vy", "cmd_wz"]
_Block = tuple[Sequence[str], np.ndarray | None]


def write_table(path: Path, pieces: Iterable[pd.DataFrame]) -> None:
    """One piece at a time, so that a long session's table is never in memory whole. No pieces make no file."""
    with ExitStack() as stack:
        file = None
        for piece in pieces:
            rows = pa.Table.from_pandas(piece, preserve_index=False, nthreads=1)
            file = file or stack.enter_context(pq.ParquetWriter(path, rows.schema, use_dictionary=False))
            file.write_table(rows)


def _pieces(count: int) -> Iterator[slice]:
    return (slice(first, first + _PIECE_ROWS) for first in range(0, count, _PIECE_ROWS))


def _table(time: np.ndarray, attempt: np.ndarray | int, blocks: Iterable[_Block]) -> pd.DataFrame:
    columns = {"time": time, "attempt": np.broadcast_to(attempt, len(time))}
    for names, values in blocks:
        if values is not None:
            columns |= dict(zip(names, values.T, strict=True))
    return pd.DataFrame(columns)


def _std(names: list[str]) -> list[str]:
    return [f"{name}_std" for name in names]


def _posture(state: State) -> list[tuple[list[str], np.ndarray]]:
    pose = np.hstack([state.position, state.quat_xyzw])
    return [(POSE, pose), (_SPIN, state.angular_velocity), (per_joint("q"), state.joint_position)]


def attempt_at(time: np.ndarray, attempts: list[Attempt]) -> np.ndarray:
    """The time between two attempts counts towards the earlier one."""
    return np.maximum(np.searchsorted([attempt.start for attempt in attempts], time, "right") - 1, 0)


def measured_tables(measured: Measured, attempts: list[Attempt]) -> Iterator[pd.DataFrame]:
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
    for rows in _pieces(len(motion.time)):
        time = motion.time[rows]
        yield _table(time, attempt_at(time, attempts), [(names, values[rows]) for names, values in blocks])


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


def trace_table(trace: Trace, stretch: int) -> pd.DataFrame:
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


def twin_table(traces: list[Trace]) -> pd.DataFrame:
    return pd.concat([trace_table(trace, stretch) for stretch, trace in enumerate(traces)], ignore_index=True)


def joints_tables(session: Session, attempts: list[Attempt]) -> Iterator[pd.DataFrame]:
    whole, signals = session.need("joints", "position"), {"q": "position", "dq": "velocity", "torque": "torque"}
    for joints in map(whole.rows, _pieces(len(whole))):
        logged = {name: joints[signal] for name, signal in signals.items() if signal in joints}
        if session.has("targets", "position"):
            targets = session.channels["targets"]
            sent = joints.time[:, None] >= targets.time[0]
            logged["target"] = np.where(sent, targets.latest("position", joints.time), np.nan)
        blocks = [(per_joint(name), np.asarray(values, np.float32)) for name, values in logged.items()]
        yield _table(joints.time, attempt_at(joints.time, attempts), blocks)


def height_maps(
    measured: Measured, cells: np.ndarray, runs: dict[int, LoggedRun], in_twin: list[tuple[np.ndarray, np.ndarray]]
) -> dict[str, np.ndarray]:
    """While a policy runs, the maps are taken at its own steps. `in_twin` holds each stretch's times and maps."""
    start = measured.motion.time[0]
    # The motion skips long pauses, and so do the maps.
    time = start + _MAP_PERIOD_S * np.unique((measured.motion.time - start) // _MAP_PERIOD_S)
    believed = [(run.state_time, run.estimates["height_map"]) for run in runs.values() if "height_map" in run.estimates]
    for steps, _ in believed:
        rows, nearest = _nearest(time, steps)
        time[rows] = steps[nearest]
    height, std = measured.height_map(time, cells)
    maps = {"time": time, "grid": cells, "measured": height, "measured_std": std}
    for name, parts in (("estimated", believed), ("twin", in_twin)):
        if parts:
            maps[name] = np.full_like(height, np.nan)
        for steps, values in parts:
            rows, nearest = _nearest(time, steps)
            maps[name][rows] = values[nearest]
    return maps


def _nearest(time: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `time` that have a step close by, and that step."""
    nearest = np.round(np.interp(time, steps, np.arange(len(steps)))).astype(int)
    close = np.abs(steps[nearest] - time) < _MAP_PERIOD_S / 2
    return np.flatnonzero(close), nearest[close]
