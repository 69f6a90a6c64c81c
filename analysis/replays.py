"""The three replays of a session, each on its own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis import tables
from analysis.comparison import UNITS, Beliefs, rms
from analysis.ensembles import with_success
from analysis.identify.validation import joint_rmse, replay_table
from analysis.results import CLEARANCE, VELOCITY, per_joint
from analysis.study import Study
from analysis.twins import Trace
from analysis.verdict import obstacle_name
from analysis.what_if import try_again
from policies.logged import replay_logged
from policies.runtime import Policy
from recorder.errors import MissingChannel
from twin import frames
from twin.parameters import with_values
from twin.ranges import Ranges, centre
from twin.replay import actions
from twin.replay.closed_loop import Outcome
from twin.replay.commands import commands_of


@dataclass(frozen=True)
class Replay:
    summary: pd.DataFrame
    """A few rows for a person to read."""
    tables: dict[str, pd.DataFrame]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in self.tables.items():
            table.to_parquet(folder / f"{quote(name, safe=' ')}.parquet", index=False)


def replay_policies(study: Study, policies: Sequence[Policy]) -> Replay:
    """`logged`: each policy on the same log. Actions are compared as joint targets, which mean the same for all."""
    rows, estimated = [], dict[str, pd.DataFrame]()
    for policy in policies:
        runs = {a.index: replay_logged(policy, study.robot, study.session, a) for a in study.attempts}
        name = policy.name if policy.name not in estimated else f"{policy.name}_{len(estimated) + 1}"
        table = estimated[name] = tables.estimated_table(runs)
        row = {"policy": name, "steps": len(table)}
        if study.session.has("targets", "position"):
            sent = np.concatenate([run.steps.target for run in runs.values()])
            row["target_from_logged_rad"] = rms(table[per_joint("target")].to_numpy() - sent)
        first = next(iter(estimated.values()))
        for signal, columns in (
            ("target_rad", per_joint("target")),
            ("velocity_ms", VELOCITY),
            ("clearance_m", CLEARANCE),
        ):
            if len(policies) > 1 and columns[0] in table and columns[0] in first:
                theirs = frames.interpolate(
                    table["time"].to_numpy(), first["time"].to_numpy(), first[columns].to_numpy()
                )
                row[signal.replace("_", "_from_first_")] = rms(table[columns].to_numpy() - theirs)
        with suppress(MissingChannel):
            errors = Beliefs.join([study.measured.beliefs(policy, run) for run in runs.values()]).rmse()
            row |= {
                f"{signal}_error{unit}": errors[signal] for signal, unit in UNITS.items() if unit and signal in errors
            }
        rows.append(row)
    return Replay(pd.DataFrame(rows), estimated)


def replay_actions(study: Study, values: dict[str, ArrayLike]) -> Replay:
    """`actions`: the recorded targets, in short windows."""
    robots = {"nominal": study.nominal}
    with suppress(MissingChannel):
        robots["fitted"] = study.identification.fitted
    if values:
        robots["changed"] = with_values(robots.get("fitted", study.nominal), values)
    controller = study.controller
    commands = commands_of(study.session, (controller.kp, controller.kd) if controller else None)
    motion, terrain = (None, None) if study.hanging else (study.measured.motion, study.measured.terrain)
    starts = actions.tile(np.array([(attempt.start, attempt.end) for attempt in study.attempts]), actions.WINDOW_S)
    windows = actions.cut_windows(study.session, study.robot, commands, motion, terrain, starts)
    if not windows:
        raise MissingChannel("no window of the log has steady gains and known ground")
    table = replay_table(windows, robots, study.attempts, study.setup.backend)
    rows = [(name, table["window"].nunique(), joint_rmse(table, name)) for name in robots]
    return Replay(pd.DataFrame(rows, columns=["twin", "windows", "joint_rmse_rad"]), {"actions_replay": table})


def replay_twins(
    study: Study, values: dict[str, ArrayLike], ranges: Ranges | None = None, steer: bool = True
) -> Replay:
    """`twin`: the policy in closed loop, along the whole run and as an ensemble at each obstacle."""
    twins, robots, obstacles = study.twins, study.robots, study.obstacles
    kinds = {"as_trained": (twins.as_trained(), robots.nominal), "as_fitted": (twins, robots.fitted)}
    if values or ranges:
        kinds["changed"] = twins, with_values(centre(ranges or {}, robots.fitted), values)
    traces = {name: list(kind.follow(one, obstacles, steer)) for name, (kind, one) in kinds.items()}
    if not traces["as_fitted"]:
        raise MissingChannel("no attempt is long enough for a twin")
    rows = []
    for obstacle in (with_success(twins, robots, obstacle) for obstacle in obstacles):
        row = {"as_trained": obstacle.success_as_trained, "as_fitted": obstacle.success_as_fitted}
        if "changed" in kinds:
            row["changed"] = try_again(twins, robots, obstacle, values, ranges).success
        shares = {name: "left the map" if share is None else f"{share:.0%} clear" for name, share in row.items()}
        rows.append({"what": obstacle_name(obstacle), "field": obstacle.outcome, **shares})
    walked = sum(_walked(study.measured.motion.at(run.state_time).position) for run in study.runs.values())
    rows.append({"what": "whole run", "field": f"{walked:.1f} m", **{name: _fate(t) for name, t in traces.items()}})
    return Replay(pd.DataFrame(rows), {f"twin_{name}": tables.twin_table(t) for name, t in traces.items()})


def _walked(position: np.ndarray) -> float:
    """Sampled about once a stride, so that sway does not count."""
    return float(np.linalg.norm(np.diff(np.vstack([position[::20], position[-1:]])[:, :2], axis=0), axis=1).sum())


def _fate(traces: list[Trace]) -> str:
    failures = [trace.outcome.name.lower().replace("_", " ") for trace in traces if trace.outcome != Outcome.RUNNING]
    return ", ".join([f"{sum(_walked(trace.reading.position) for trace in traces):.1f} m", *dict.fromkeys(failures)])
