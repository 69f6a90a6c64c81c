"""The review as one HTML file that opens offline."""

import json

from analysis.results import Results
from app.assets import PLOTLY_JS, WEB
from app.draw import html, maps, plots
from app.draw.chart import TimeChart
from app.draw.lines import Signals
from app.draw.ranges import range_rows
from twin.ranges import ranges_yaml

_BUCKETS = 2500
"""A file cannot fetch more on zooming in, so it holds more than a screen shows: all of half a minute at 200 Hz."""


def report_html(results: Results) -> str:
    signals = Signals(results)
    opening = signals.opening()

    def chart() -> TimeChart:
        return TimeChart(signals, signals.whole, _BUCKETS)

    here = maps.maps_at(signals, opening["cursor"])
    figures = {
        "velocity": plots.velocity(chart()),
        "clearance": plots.clearance(chart()),
        "maps": here and maps.height_maps(here),
        "profile": here and maps.side_profile(signals, here, opening["cursor"]),
        "ground": maps.ground_ahead(chart()),
        "joints": plots.one_leg(chart()),
    }
    return html.page(
        "report.html",
        results=results,
        opening=opening,
        figures={name: json.dumps(figure) for name, figure in figures.items() if figure},
        rows=range_rows([results], results.proposed_ranges),
        ranges_yaml=ranges_yaml(results.proposed_ranges),
        code={path.name: path.read_text("utf-8") for path in (PLOTLY_JS, WEB / "review.js", WEB / "style.css")},
    )
