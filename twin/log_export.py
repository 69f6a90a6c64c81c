"""A session's channels as tables that other programs read, and its measured path as a TUM file."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.csv
import pyarrow.parquet

from recorder.description import LEGS
from recorder.errors import InputError, MissingChannel
from recorder.reader import read_session
from recorder.session import Channel, Session
from twin.clock import align
from twin.motion.measure import measure_motion
from twin.robot import robot_of

_WIDEST_TABLE = 2000


def export_log(session_file: Path, out: Path, form: str, raw: bool = False) -> tuple[list[str], list[str]]:
    """Returns the names of the files written, and notes for the user. `out` appears whole or not at all."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Choose another name.")
    recorded = read_session(session_file)
    aligned = align(recorded)
    notes = [event.text for event in aligned.events if event.kind != "marker"]
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}.") as scratch:
            folder = Path(scratch, "log")
            folder.mkdir()
            _write_tables(recorded if raw else aligned, folder, form)
            try:
                _write_path(aligned, folder / "path.tum")
            except MissingChannel as lack:
                notes.append(f"There is no measured path: {lack}.")
            folder.replace(out)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from error
    return sorted(path.name for path in out.iterdir()), notes


def _write_tables(session: Session, folder: Path, form: str) -> None:
    channels = dict(session.channels)
    if depth := session.depth:
        channels["depth"] = Channel(depth.time, {"number": depth.number, **depth.stamps}, depth.clock)
    for name, channel in channels.items():
        columns = {"time": channel.time}
        for signal, values in channel.signals.items():
            flat = values.reshape(len(values), -1)
            if form == "parquet" and flat.shape[1] > _WIDEST_TABLE:
                columns[signal] = pyarrow.FixedSizeListArray.from_arrays(flat.ravel(), flat.shape[1])
            else:
                labels = _labels(name.split("/")[0], signal, values.shape[1:], session.robot.joints)
                columns.update(zip(labels, flat.T, strict=True))
        write = pyarrow.parquet.write_table if form == "parquet" else pyarrow.csv.write_csv
        write(pyarrow.table(columns), folder / f"{name.replace('/', '_')}.{form}")
    about = {
        "robot": session.robot.to_dict(),
        "metadata": session.metadata,
        "clocks": {name: channel.clock for name, channel in channels.items()},
        "depth": depth and {**asdict(depth.intrinsics), "metres_per_count": depth.metres_per_count},
        "events": [asdict(event) for event in session.events],
    }
    (folder / "session.json").write_text(json.dumps({"format_version": 1, **about}, indent=1))


def _labels(kind: str, signal: str, shape: tuple[int, ...], joints: tuple[str, ...]) -> list[str]:
    if not shape:
        return [signal]
    if signal == "quat_xyzw" and shape == (4,):
        return ["qx", "qy", "qz", "qw"]
    named: dict[tuple[int, ...], tuple[str, ...]] = {
        (12,): joints if kind in ("joints", "targets") else (),
        (4,): LEGS if kind == "foot_force" else (),
        (3,): ("vx", "vy", "wz") if signal == "command" else ("x", "y", "z"),
    }
    return [f"{signal}_{label}" for label in named.get(shape) or range(int(np.prod(shape)))]


def _write_path(session: Session, path: Path) -> None:
    motion = measure_motion(session, robot_of(session.robot))
    np.savetxt(path, np.column_stack([motion.time, motion.state.position, motion.state.quat_xyzw]), "%.6f")
