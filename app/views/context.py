"""The sessions under the app's folder, and the one that is open."""

import os
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from analysis.results import Results, find_results, load_results
from app import widgets
from app.draw import html
from app.draw.chart import Figure, TimeChart
from app.draw.lines import Signals, Window
from recorder.errors import InputError

_GIVEN = Path(*sys.argv[1:2]).resolve()
_ONE_SESSION = (_GIVEN / "summary.json").exists()
HOME = _GIVEN.parent if _ONE_SESSION else _GIVEN
"""Results are never put inside other results, so one session's app lists those beside it."""
NEW_RESULTS = HOME if HOME.name == "results" else HOME / "results"


@dataclass(frozen=True)
class Review:
    """The open session, with the cursor and the zoom in seconds from its start."""

    key: str
    """Changes when the folder is analysed again."""
    signals: Signals
    cursor: float
    window: Window

    @property
    def results(self) -> Results:
        return self.signals.results

    def chart(self) -> TimeChart:
        return TimeChart(self.signals, self.window)

    def plot(self, key: str, draw: Callable[..., Figure | None], *options: Hashable) -> bool:
        """A plot over time, if `draw` has anything to show. Moving the cursor does not draw it again."""
        return widgets.plot(key, _drawn(self.key, self.window, draw.__name__, options, self.chart(), draw))

    def missing(self, text: str) -> None:
        widgets.panel("missing", self.results.summary, text, key=f"missing {text}")


@st.cache_resource(max_entries=24, show_spinner=False)
def _drawn(
    session: str, window: Window, name: str, options: tuple, _chart: TimeChart, _draw: Callable[..., Figure | None]
) -> Figure | None:
    return _draw(_chart, *options)


def library(rescan: bool = False) -> dict[str, Results]:
    """By their folders' paths; the one that the app was started on comes first, and then the newest."""
    known = st.session_state.get("library")
    if rescan or not known or not all((results.folder / "summary.json").exists() for results in known.values()):
        found = find_results(HOME, 2) if _ONE_SESSION else find_results(HOME)
        found.sort(key=lambda results: (results.folder != _GIVEN, -_written(results.folder)))
        st.session_state.library = {place_of(results.folder): results for results in found}
    return st.session_state.library


def place_of(folder: Path) -> str:
    return str(folder.relative_to(HOME))


def _written(folder: Path) -> int:
    return (folder / "summary.json").stat().st_mtime_ns


def signals_of(place: str) -> tuple[str, Signals]:
    folder = library()[place].folder
    try:
        key = f"{folder}@{_written(folder)}"
    except OSError as error:
        raise InputError(f"{folder} no longer holds results.") from error
    return key, _signals(key, folder)


@st.cache_resource(max_entries=4, show_spinner=False)
def _signals(key: str, _folder: Path) -> Signals:
    return Signals(load_results(_folder))


def typed(path: str) -> str:
    """A path or a name, as a shell would have passed it on."""
    return os.path.expanduser(path.strip())  # noqa: PTH111 (Path's version raises for an unknown user)


def open_review(place: str) -> Review:
    """Draws the timeline at the foot of the page."""
    key, signals = signals_of(place)
    with st.bottom:
        view = widgets.timeline(html.piece("timeline", signals.results.summary), signals.opening() | {"session": key})
    return Review(key, signals, view["cursor"], Window(view["start"], view["end"]))
