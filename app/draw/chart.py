"""Plotly figures as plain dictionaries, which are much quicker to build than its checked objects."""

import base64
from html import escape
from typing import Any

import numpy as np

from app.draw.lines import Line, Signals, Window
from app.draw.palette import FAULT, NEUTRAL, Pen, faded
from twin.parameters import Z90

Figure = dict[str, Any]
SCREEN_BUCKETS = 1200
"""About one for each pixel of a plot's width."""
_MOST_STANCES, _MOST_LABELS = 250, 12
_TITLE_PX, _MARGIN = 30, {"l": 48, "r": 8, "t": 34, "b": 26}


def packed(values: np.ndarray, kind: str = "f4") -> dict[str, str]:
    """An array in the binary form that Plotly reads, in which NaN survives."""
    data = base64.b64encode(np.ascontiguousarray(values, f"<{kind}").tobytes()).decode()
    return {"dtype": kind, "bdata": data, "shape": ",".join(map(str, np.shape(values)))}


def stroke(x: np.ndarray, y: np.ndarray, pen: Pen, **style: Any) -> Figure:
    line = {"color": pen.colour, "dash": pen.dash, "width": pen.width, "simplify": False}
    trace = {"x": packed(x, "f8"), "y": packed(y), "mode": "lines", "line": line}
    return (
        trace
        | {"name": escape(pen.name, quote=False), "legendgroup": pen.name, "visible": not pen.hidden or "legendonly"}
        | style
    )


def band(low: Line, high: Line, pen: Pen) -> Figure:
    """The area between two lines with the same gaps, as one closed shape between each two gaps."""
    outline = [np.empty((0, 2))]
    for start, end in Line(low.time, np.isfinite(low.values)).runs():
        sides = [np.column_stack(line)[(line.time >= start) & (line.time <= end)] for line in (low, high)]
        lower, upper = (side[np.isfinite(side[:, 1])] for side in sides)
        outline += [lower, upper[::-1], np.full((1, 2), np.nan)]
    x, y = np.concatenate(outline).T
    style = {"fill": "toself", "fillcolor": faded(pen.colour, 0.2), "hoverinfo": "skip", "showlegend": False}
    return stroke(x, y, pen._replace(width=0), **style)


def title(text: str, unit: str, x: str, y: str) -> Figure:
    """Over the top left corner of these axes."""
    label = f"<b>{escape(text, quote=False)}</b>  <span style='color:{NEUTRAL}'>{unit}</span>"
    place = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0, "y": 1, "xanchor": "left", "yanchor": "bottom"}
    return {"text": label, "showarrow": False, **place}


def axis_name(letter: str, number: int) -> str:
    return f"{letter}{number if number > 1 else ''}"


class TimeChart:
    """Rows of lines on one time axis. Each call draws in the newest row."""

    def __init__(self, signals: Signals, window: Window, buckets: int = SCREEN_BUCKETS) -> None:
        self.signals, self.window, self.buckets = signals, window, buckets
        self._rows: list[tuple[str, str, int, Figure]] = []
        self._traces: list[Figure] = []
        self._shapes: list[Figure] = []

    @property
    def _y(self) -> str:
        return axis_name("y", len(self._rows))

    def row(self, name: str, unit: str, lines: dict[Pen, Line | None], height: int = 100, **axis: Any) -> bool:
        """Starts a row, unless it has nothing to show."""
        known = {pen: line for pen, line in lines.items() if line}
        if known:
            self._rows.append((name, unit, height, axis))
        # The first line is the first in the legend, and is drawn last, on top.
        for rank, (pen, line) in reversed(list(enumerate(known.items()))):
            first = all(trace["legendgroup"] != pen.name for trace in self._traces)
            style = {"yaxis": self._y, "showlegend": first, "legendrank": rank, "hovertemplate": f"%{{y:.3f}} {unit}"}
            self._traces.append(stroke(*self._seen(line), pen, **style))
        return bool(known)

    def band(self, line: Line | None, std: Line | None, pen: Pen) -> None:
        """The 90% interval."""
        if line and std:
            low, high = (self._seen(Line(line.time, line.values + side * Z90 * std.values)) for side in (-1, 1))
            self._traces.append(band(low, high, pen) | {"yaxis": self._y})

    def stances(self, contact: Line | None, between: tuple[float, float] = (0, 1), opacity: float = 0.11) -> None:
        """Shades where a foot carries load, unless the steps are too many to tell apart."""
        runs = contact.within(self.window).runs() if contact else np.empty((0, 2))
        if 0 < len(runs) <= _MOST_STANCES:
            path = "".join(f"M{start:.4f},{between[0]}H{end:.4f}V{between[1]}H{start:.4f}Z" for start, end in runs)
            style = {"fillcolor": faded(NEUTRAL, opacity), "line": {"width": 0}, "layer": "below"}
            self._shapes.append({"type": "path", "path": path, "xref": "x", "yref": f"{self._y} domain", **style})

    def gait(self, contacts: dict[str, Line | None]) -> None:
        """A row with one lane per foot."""
        if not any(line and len(line.within(self.window).runs()) <= _MOST_STANCES for line in contacts.values()):
            return
        lanes = 1 - (np.arange(len(contacts)) + 0.5) / len(contacts)
        axis = {"range": [0, 1], "tickvals": lanes.tolist(), "ticktext": list(contacts), "showgrid": False}
        self._rows.append(("Feet on the ground", "", 48, axis | {"zeroline": False, "tickfont": {"size": 10}}))
        self._traces.append({"x": [], "y": [], "yaxis": self._y, "legendgroup": "", "showlegend": False})
        for lane, contact in zip(lanes, contacts.values(), strict=True):
            self.stances(contact, (lane - 0.08, lane + 0.08), 0.6)

    def limits(self, limit: float) -> None:
        place = {"type": "line", "xref": "x domain", "x0": 0, "x1": 1, "yref": self._y}
        style = {"line": {"color": FAULT, "width": 1, "dash": "4px,4px"}, "name": "Limit", "legendgroup": "Limit"}
        for level in (limit, -limit):
            first = not any(shape.get("showlegend") for shape in self._shapes)
            self._shapes.append({**place, **style, "y0": level, "y1": level, "showlegend": first})

    def figure(self) -> Figure | None:
        if not self._rows:
            return None
        tall = sum(height + _TITLE_PX for _, _, height, _ in self._rows) - _TITLE_PX
        axes, titles, top = {}, [], tall
        for number, (name, unit, height, axis) in enumerate(self._rows, 1):
            domain = [(top - height) / tall, top / tall]
            axes[axis_name("yaxis", number)] = {"domain": domain, "fixedrange": True, "nticks": 5, **axis}
            titles.append(title(name, unit, "x", axis_name("y", number)))
            top -= height + _TITLE_PX
        layout = {
            "meta": {"timed": True},
            "height": tall + _MARGIN["t"] + _MARGIN["b"],
            "margin": _MARGIN | {"autoexpand": False},
            "xaxis": {"anchor": self._y, "ticksuffix": " s", "hoverformat": ".3f", "zeroline": False},
            "hovermode": "x unified",
            "annotations": titles,
            "shapes": self._shapes + self._obstacles(),
        }
        return {"data": self._traces, "layout": layout | axes}

    def _seen(self, line: Line) -> Line:
        return line.within(self.window).thinned(self.buckets)

    def _obstacles(self) -> list[Figure]:
        times = [(one.time - self.signals.zero, one) for one in self.signals.results.summary.obstacles]
        seen = [(time, one) for time, one in times if self.window.start <= time <= self.window.end]
        shapes = []
        for time, obstacle in seen if len(seen) <= _MOST_LABELS else []:
            colour = NEUTRAL if obstacle.outcome == "cleared" else FAULT
            label = {"text": escape(obstacle.kind), "font": {"size": 11, "color": colour}, "textangle": 0}
            label |= {"textposition": "end", "xanchor": "left", "yanchor": "top"}
            place = {"type": "line", "x0": time, "x1": time, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
            shapes.append(
                {**place, "line": {"color": faded(colour, 0.7), "width": 1, "dash": "2px,3px"}, "label": label}
            )
        return shapes
