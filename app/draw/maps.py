"""Height maps and depth images at one moment."""

import base64
import io

import numpy as np
from PIL import Image
from plotly.colors import sequential

from analysis.results import POSE, per_joint
from app.draw.chart import Figure, TimeChart, axis_name, band, packed, stroke, title
from app.draw.lines import Line, Signals
from app.draw.palette import ESTIMATED, MEASURED, NEUTRAL, PENS, Pen, faded, rgb
from policies.manifest import DepthInput
from twin import frames
from twin.parameters import Z90
from twin.robot import robot_of

_PENS = {"estimated": PENS["estimated"], "measured": PENS["measured"], "twin": PENS["twin_as_fitted"]}
_NEAR_S = 0.25
_DIVERGING = [[0, MEASURED], [0.5, faded(NEUTRAL, 0.12)], [1, ESTIMATED]]
_UNKNOWN = {"symbol": "line-ne", "size": 8, "line": {"width": 1, "color": NEUTRAL}}
_BASE = {"symbol": "triangle-right", "size": 11, "color": "white", "line": {"width": 1, "color": "#333"}}
DEPTH_COLOURS, DEPTH_FAR_M = sequential.Plasma, 3.0


def maps_at(signals: Signals, time: float) -> dict[str, np.ndarray]:
    """Each map that covers this time, as [left, ahead], with the grid's `x` and `y`. Empty if there is none."""
    maps = signals.results.height_maps
    apart = np.abs(maps["time"] - signals.zero - time) if maps else np.empty(0)
    if not maps or apart.min(initial=np.inf) > _NEAR_S:
        return {}
    (x, column), (y, row) = (np.unique(side.round(6), return_inverse=True) for side in maps["grid"].T)
    found = {"x": x, "y": y}
    for name in maps.keys() & {"estimated", "measured", "measured_std"}:
        found[name] = np.full((len(y), len(x)), np.nan)
        found[name][row, column] = maps[name][apart.argmin()]
    return found


def height_maps(maps: dict[str, np.ndarray]) -> Figure:
    """Seen from above, with the robot heading right. Heights share one scale."""
    heights = {pen.name: maps[name] for name, pen in PENS.items() if name in maps}
    panels = [(name, values, "coloraxis") for name, values in heights.items()]
    if len(heights) == 2:
        panels.append(("Estimated − measured", maps["estimated"] - maps["measured"], "coloraxis2"))
    known = np.concatenate([values[np.isfinite(values)] for values in heights.values()] + [[-0.4, -0.2]])
    errors = np.abs(panels[-1][1]) if len(panels) == 3 else np.zeros(1)
    low, high, worst = np.floor(10 * known.min()), np.ceil(10 * known.max()), np.ceil(10 * np.nan_to_num(errors).max())
    layout: Figure = {
        "height": 236,
        "margin": {"l": 48, "r": 8, "t": 26, "b": 74, "autoexpand": False},
        "showlegend": False,
        "dragmode": False,
        "annotations": [],
        "coloraxis": _scale(low / 10, high / 10, "Viridis", 0, "Ground minus base height (m)"),
        "coloraxis2": _scale(-max(worst, 1) / 10, max(worst, 1) / 10, _DIVERGING, 0.68, "Error (m)"),
    }
    traces = []
    for number, (name, values, scale) in enumerate(panels, 1):
        x, y, left = axis_name("x", number), axis_name("y", number), 0.34 * (number - 1)
        plain = {"showgrid": False, "zeroline": False, "fixedrange": True, "constrain": "domain", "ticksuffix": " m"}
        layout[axis_name("xaxis", number)] = plain | {"domain": [left, left + 0.32], "anchor": y, **_extent(maps["x"])}
        layout[axis_name("yaxis", number)] = plain | {"anchor": x, "showticklabels": number == 1, **_extent(maps["y"])}
        layout["annotations"].append(title(name, "", x, y))
        traces += [trace | {"xaxis": x, "yaxis": y, "name": name} for trace in _cells(maps, values, scale)]
    return {"data": traces, "layout": layout}


def _extent(centres: np.ndarray) -> Figure:
    half = np.diff(centres).min(initial=0.2) / 2
    return {"range": [centres[0] - half, centres[-1] + half]}


def _scale(low: float, high: float, colours: object, left: float, name: str) -> Figure:
    place = {"orientation": "h", "x": left, "xanchor": "left", "xpad": 0, "y": -0.2, "yanchor": "top", "ypad": 0}
    bar = place | {"len": 0.32, "thickness": 8, "outlinewidth": 0, "title": {"text": name, "side": "bottom"}}
    return {"cmin": low, "cmax": high, "colorscale": colours, "colorbar": bar}


def _cells(maps: dict[str, np.ndarray], values: np.ndarray, scale: str) -> list[Figure]:
    cells = {"type": "heatmap", "x": maps["x"].tolist(), "y": maps["y"].tolist(), "z": packed(values)}
    hover = {"hovertemplate": "%{z:.3f} m<br>%{x:.2f} m ahead, %{y:.2f} m left<extra></extra>", "hoverongaps": False}
    rows, columns = np.nonzero(np.isnan(values))
    unknown = {"x": maps["x"][columns].tolist(), "y": maps["y"][rows].tolist(), "mode": "markers", "marker": _UNKNOWN}
    base = {"x": [0], "y": [0], "mode": "markers", "marker": _BASE, "hoverinfo": "skip"}
    return [
        cells | hover | {"coloraxis": scale, "xgap": 1, "ygap": 1},
        unknown | {"hovertemplate": "unknown<extra></extra>"},
        base,
    ]


def side_profile(signals: Signals, maps: dict[str, np.ndarray], time: float) -> Figure:
    """The ground along the robot's centre line, seen from its right."""
    middle, x = np.abs(maps["y"]).argmin(), maps["x"]
    edges = np.add.outer(x, np.array([-0.5, 0.5]) * np.diff(x).min(initial=0.2)).ravel()
    ground = {name: np.repeat(maps[name][middle], 2) for name in maps.keys() - {"x", "y"}}
    surface = Line(edges, ground["measured"])
    bottom = Line(edges, surface.values * 0 - 9)
    traces = [band(bottom, surface, Pen("Ground", NEUTRAL)), *_stick_figure(signals, time)]
    if "measured_std" in ground:
        sides = (Line(edges, ground["measured"] + side * Z90 * ground["measured_std"]) for side in (-1, 1))
        traces.append(band(next(sides), next(sides), PENS["measured"]))
    for name in ("estimated", "measured"):
        if name in ground:
            traces.append(stroke(edges, ground[name], PENS[name]._replace(width=2), hovertemplate="%{y:.3f} m"))
    axis = {"ticksuffix": " m", "zeroline": False, "fixedrange": True}
    layout = {
        "height": 290,
        "margin": {"l": 48, "r": 8, "t": 34, "b": 26, "autoexpand": False},
        "xaxis": axis | _extent(x),
        "yaxis": axis | {"range": [-0.68, 0.28], "scaleanchor": "x"},
        "hovermode": "x unified",
        "annotations": [title("From the side", "", "x", "y")],
    }
    return {"data": traces, "layout": layout}


def _stick_figure(signals: Signals, time: float) -> list[Figure]:
    row = signals.at("measured", POSE[3:] + per_joint("q"), time)
    if row is None:
        return []
    legs, world_from_base = robot_of(signals.results.robot).kinematics.legs(row[4:]), frames.matrix(row[:4])
    heading_from_base = frames.matrix_from_rpy_deg((0, 0, -np.degrees(frames.heading(world_from_base))))
    points = np.concatenate([legs.anchor[:, 1:], legs.foot[:, None]], 1) @ (heading_from_base @ world_from_base).T
    torso = np.array([points[:2, 0].mean(0), points[2:, 0].mean(0)])
    parts = [(points[0], 0.4, 5), (points[2], 0.4, 5), (torso, 1, 20), (points[1], 1, 5), (points[3], 1, 5)]
    traces = []
    for part, opacity, width in parts:
        style = {"mode": "lines+markers", "marker": {"size": max(width, 9), "opacity": 1}, "opacity": opacity}
        pen = Pen("Robot", NEUTRAL, width=width)
        traces.append(stroke(part[:, 0], part[:, 2], pen, showlegend=False, hoverinfo="skip", **style))
    return traces


def ground_ahead(chart: TimeChart) -> Figure | None:
    """Two cells of the height maps over time."""
    maps = chart.signals.results.height_maps
    if not maps or not len(maps["time"]):
        return None
    time = maps["time"] - chart.signals.zero
    for cell in dict.fromkeys(np.linalg.norm(maps["grid"] - [ahead, 0], axis=1).argmin() for ahead in (0.6, 0)):
        lines = {pen: Line(time, maps[name][:, cell]).broken() for name, pen in _PENS.items() if name in maps}
        ahead = round(float(maps["grid"][cell, 0]), 2)
        chart.row(f"Ground {ahead:g} m ahead" if ahead else "Ground under the base", "m", dict(lines))
    return chart.figure()


def as_metres(prepared: np.ndarray, spec: DepthInput) -> np.ndarray:
    """A network's input on the scale of the other images."""
    (near, far), (low, high) = spec.range_m, spec.output_range
    return near + (prepared - low) * (far - near) / (high - low)


def depth_picture(metres: np.ndarray) -> str:
    """A data address of the image in colour, clear where it has no data."""
    stops = np.array([rgb(colour) for colour in DEPTH_COLOURS])
    shades = frames.interpolate(np.linspace(0, 1, 255), np.linspace(0, 1, len(stops)), stops)
    seen = np.isfinite(metres)
    levels = 1 + 254 * np.clip(np.where(seen, metres, 0) / DEPTH_FAR_M, 0, 1)
    image, file = Image.fromarray((levels * seen).astype(np.uint8)), io.BytesIO()
    image.putpalette(bytes(3) + shades.astype(np.uint8).tobytes())
    image.save(file, "png", transparency=0, compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
