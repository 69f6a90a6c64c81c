"""How closely twins follow the real joints in the `actions` replay."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from analysis.identify.excerpt import Spans
from analysis.results import per_joint
from recorder.session import Session
from twin.attempts import Attempt
from twin.parameters import Parameters, stack
from twin.replay.actions import STEP_S, Windows, hanging_windows, replayable
from twin.replay.commands import Commands
from twin.robot import Robot
from twin.simulators.interface import Backend

_LONGEST_S = 120.0
_EVERY = 2
"""Physics steps per row of the table."""


def replay_table(
    groups: list[Windows], robots: dict[str, Parameters], attempts: Sequence[Attempt], backend: Backend
) -> pd.DataFrame:
    """`time`, `attempt`, `window` (its start), the measured `q_*`, and each robot's angles, such as `fitted_*`."""
    columns = ["time", "window", *(column for name in ("q", *robots) for column in per_joint(name))]
    rows = [np.empty((0, len(columns)))]
    for windows in groups:
        start = np.broadcast_to(windows.time[:, :1] - windows.dt, windows.time.shape)
        parts = np.dstack(
            [windows.time, start, windows.measured, *windows.replay(stack(list(robots.values())), backend)]
        )
        rows.append(parts[:, _EVERY - 1 :: _EVERY].reshape(-1, len(columns)))
    table = pd.DataFrame(np.vstack(rows), columns=columns)
    place = np.searchsorted([attempt.start for attempt in attempts], table["time"]) - 1
    table.insert(1, "attempt", np.array([attempt.index for attempt in attempts])[place])
    return table


def joint_rmse(table: pd.DataFrame, name: str) -> float:
    return _rms(table[per_joint(name)].to_numpy() - table[per_joint("q")].to_numpy())


def whole_run_rmse(
    session: Session, robot: Robot, commands: Commands, span: Spans, robots: dict[str, Parameters], backend: Backend
) -> dict[str, float]:
    """For a robot that hangs: one replay of the span, never put back on the log. Empty if the span has a break."""
    start, duration = span[:1], min(float(np.ptp(span)) - 2 * STEP_S, _LONGEST_S)
    if not len(replayable(session, commands, start, duration)):
        return {}
    windows = hanging_windows(session, robot, commands, start, duration)
    errors = windows.replay(stack(list(robots.values())), backend) - windows.measured
    return dict(zip(robots, map(_rms, errors), strict=True))


def _rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))
