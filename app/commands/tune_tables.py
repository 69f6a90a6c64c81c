"""What `tune` prints."""

from collections.abc import Iterator

import numpy as np
from rich.box import SIMPLE_HEAD
from rich.table import Table

from analysis import labels
from analysis.results import Results
from analysis.tuning.pooling import pool
from analysis.tuning.proposal import MARGINS, NO_LIMIT_RADS
from analysis.tuning.trial import successes
from analysis.verdict import obstacle_name
from twin.parameters import TABLE, Estimate, Parameters
from twin.ranges import Ranges
from twin.simulators.interface import Backend

_SAME = "unchanged"


def ranges_table(
    results: list[Results], trained: Ranges | None, proposed: Ranges, nominal: Parameters, one_robot: bool
) -> Table:
    """A row for each parameter, or each of its parts where they differ. A joint's row holds all four legs."""
    sessions = [one.estimates for one in results]
    pooled = pool(sessions) if one_robot else {}
    table = Table(
        "Parameter", "Measured (90%)", "Trained", "Proposed", box=SIMPLE_HEAD, collapse_padding=True, pad_edge=False
    )
    for column in table.columns[1:]:
        column.no_wrap = True
    for name in MARGINS:
        estimates = [pooled[name]] if name in pooled else [session[name] for session in sessions if name in session]
        if not estimates and name not in proposed:
            continue
        rows = {}
        for index, part in enumerate(labels.parts(name)):
            old, new = (_range(name, one.get(name, nominal[name][:, None]), index) for one in (trained or {}, proposed))
            rows[part] = (
                _measured(name, estimates, index),
                "unknown" if trained is None else old,
                _SAME if new == old else new,
            )
        unit = labels.display_unit(name)[1]
        for part, row in ({"": rows.popitem()[1]} if len(set(rows.values())) == 1 else rows).items():
            title, cells = labels.title(name, part), [cell.removesuffix(unit).strip() for cell in row]
            table.add_row(f"{title} ({unit})" if unit else title, *cells, style="dim" if row[2] == _SAME else None)
    return table


def remarks(results: list[Results], trained: Ranges | None, unread: list[str]) -> Iterator[str]:
    if trained is None:
        yield "The trained ranges are unknown, so these hold only what was measured. Give yours with --ranges."
    if unread:
        yield f"No parameter here stands for {', '.join(unread)}: keep these as they are."
    for one in results:
        summary = one.summary
        if faults := dict.fromkeys(finding.code for finding in summary.findings if finding.severity == "fault"):
            yield f"{one.folder} has faults that no range mends: {', '.join(faults)}."
        shares = {which: summary.metrics.get(f"within_{which}_ranges_share") for which in ("trained", "proposed")}
        if tested := [f"{share:.0%} with its {which} ranges" for which, share in shares.items() if share is not None]:
            yield f"{one.folder}: held-out joint motion within the twins' spread: {', '.join(tested)}."


def success_table(results: list[Results], old: Ranges, new: Ranges, backend: Backend, allow_torchscript: bool) -> Table:
    title = "Twins that clear it, with the present policy"
    table = Table("Session", "Obstacle", "In the field", "Trained", "Proposed", box=SIMPLE_HEAD, title=title)
    for one in (one for one in results if one.policy):
        for obstacle, *shares in successes(one, old, new, backend, allow_torchscript):
            shown = ("unknown" if share is None else f"{share:.0%}" for share in shares)
            table.add_row(one.summary.name, obstacle_name(obstacle), obstacle.outcome, *shown)
    return table


def _range(name: str, pairs: np.ndarray, index: int) -> str:
    part = np.broadcast_to(pairs, (TABLE[name].size, 2))[index::3]
    return "no limit" if part.min() >= NO_LIMIT_RADS else labels.quantity(name, part.min(), part.max())


def _measured(name: str, estimates: list[Estimate], index: int) -> str:
    """All the intervals joined; failing that, the tightest bound."""
    ends = [np.broadcast_to([e.low, e.high], (2, TABLE[name].size))[:, index::3] for e in estimates]
    low, high = np.hstack([np.full((2, 1), np.nan), *ends])
    closed = np.isfinite(low + high)
    if closed.any():
        return labels.interval(name, low[closed].min(), high[closed].max())
    return labels.interval(name, np.fmax.reduce(low), np.fmin.reduce(high))
