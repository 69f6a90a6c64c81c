"""The pieces of a review that are text and bars. Templates escape every value, so the user's text stays text."""

import math
from datetime import datetime
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from analysis import labels
from analysis.results import VELOCITY, Results
from analysis.verdict import Gap, obstacle_name, verdict
from app.assets import WEB
from app.draw.plots import VELOCITIES
from app.draw.ranges import RangeRow, range_rows
from app.obstacles import failures_first

SIGNALS = labels.SIGNALS | {part: (VELOCITIES[part][0], 1, "m/s") for part in VELOCITY}
_EARLIEST_DATE = datetime(2001, 1, 1).timestamp()
_LATEST_DATE = datetime(2200, 1, 1).timestamp()
_GROUPS = {"all": "Whole session", "none": "Between obstacles"}


def date(time: float) -> str:
    """Blank if the log's clock does not tell the date."""
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}" if _EARLIEST_DATE < time < _LATEST_DATE else ""


def length(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"


def ticks(seconds: float) -> np.ndarray:
    steps = np.outer(10.0 ** np.arange(-1, 6), [1, 2, 5]).ravel()
    return np.arange(0, seconds * 0.98, steps[np.searchsorted(steps, seconds / 12)]).round(1)


def figure(value: float | None, factor: float = 1) -> str:
    return "–" if value is None or np.isnan(value) else labels.number(value * factor)


def error_rows(results: Results, signals: list[str], by: list[str]) -> list[dict[str, Any]]:
    """The comparison table, with the twin's error beside the field's."""
    table = results.table("comparison")
    if table is None:
        return []
    keys = ["signal", "by", "group"]
    twin = table[table["where"] == "twin"][[*keys, "rmse"]].rename(columns={"rmse": "twin"})
    field = table[(table["where"] == "field") & table["by"].isin(by) & (table["samples"] > 0)]
    field = field.merge(twin, "left", keys)
    rows = []
    for signal in signals:
        part: pd.DataFrame = field[field["signal"] == signal]
        name, factor, unit = SIGNALS[signal]
        shared = {"name": name, "factor": factor, "unit": unit, "most": part[["rmse", "twin"]].max(axis=None) or 1}
        for row in part.to_dict("records"):
            rows.append(
                row | shared | {"label": _GROUPS.get(row["group"], row["group"].replace("_", " ").capitalize())}
            )
    return rows


def gap_row(results: Results, gap: Gap) -> RangeRow:
    rows = range_rows([results], results.proposed_ranges, [gap.name])
    return rows[gap.component % len(rows)]


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(WEB), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
_templates.filters |= {"date": date, "duration": length, "figure": figure, "obstacle": obstacle_name}
_templates.filters["failures_first"] = failures_first
_templates.filters["share"] = lambda share: "–" if share is None else f"{share:.0%}"
_templates.globals |= {"verdict_of": verdict, "error_rows": error_rows, "gap_row": gap_row, "ticks": ticks}
_templates.globals |= {"counted": labels.counted, "isfinite": math.isfinite}
_templates.tests["finite"] = math.isfinite


def piece(name: str, *arguments: Any) -> str:
    """A macro of `pieces.html`."""
    return str(getattr(_templates.get_template("pieces.html").module, name)(*arguments))


def page(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(**values)
