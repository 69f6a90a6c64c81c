"""The browser's parts of a page, as Streamlit components. `web/review.js` draws them."""

import json
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import streamlit as st

from app.draw import html
from app.draw.chart import Figure

_MOUNT = """
export default async ({ data, parentElement, setStateValue }) => {
  const module = await import(new URL(`/assets/${data.script}.js`, location.href));
  const element = parentElement.querySelector(".pt");
  await module[data.draw](element, data, (value) => setStateValue("value", value));
  element.dataset.drawn = performance.now();
};
"""


@st.cache_resource(show_spinner=False)
def _component() -> Callable[..., Any]:
    return st.components.v2.component("pietwin", html='<div class="pt">\n</div>', js=_MOUNT, isolate_styles=False)


def _mount(key: str, draw: str, script: str = "review", **data: Any) -> Any:
    """What the browser last sent back."""
    return _component()(key=key, data={"script": script, "draw": draw, **data}, on_value_change=lambda: None).value


def panel(piece: str, *arguments: Any, key: str = "") -> str | None:
    """A macro of `pieces.html`. Gives the session that the user has clicked in it, if any."""
    return _mount(key or piece, "panel", html=html.piece(piece, *arguments))


def plot(key: str, figure: Figure | None) -> bool:
    if figure:
        _mount(f"{key}_plot", "plot", figure=json.dumps(figure))
    return bool(figure)


def timeline(markup: str, opening: dict[str, Any]) -> dict[str, Any]:
    """The cursor and the zoom: `opening`, until the user moves them."""
    view = _mount("timeline", "timeline", html=markup, opening=opening)
    return view if view and view["session"] == opening["session"] else opening


def viewer(recording: str) -> None:
    _mount("viewer", "viewer", "viewer", recording=recording, version=version("rerun-sdk"))


def problem(heading: str, text: object) -> None:
    """Not `st.error`, which would read a file's name as Markdown."""
    panel("notice", "fault", heading, str(text), key=f"problem {heading}")
