"""The app's frame: the navigation, the choice of session and the timeline around each view."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from app import widgets
from app.assets import WEB
from app.report import report_html
from app.views import compare, ranges, sessions, signals, terrain
from app.views.context import Review, library, open_review
from recorder.errors import InputError

_VIEWS: dict[str, Callable[[Review], None]] = {
    "Verdict": signals.verdict,
    "Velocity": signals.velocity,
    "Feet": signals.feet,
    "Joints": signals.joints,
    "Terrain": terrain.height_maps,
    "3D": terrain.scene,
    "Ranges": ranges.show,
    "Compare": compare.show,
}


def show() -> None:
    st.set_page_config("PIE Twin", str(WEB / "logo.svg"), "wide")
    st.logo(str(WEB / "logo.svg"))
    st.html(f"<style>{(WEB / 'style.css').read_text()}{(WEB / 'streamlit.css').read_text()}</style>")
    listing = st.Page(sessions.show, title="Sessions", url_path="sessions")
    views = {
        title: st.Page(partial(_view, title), title=title, url_path=title.lower(), default=title == "Verdict")
        for title in (_VIEWS if library() else ())
    }
    page = st.navigation([listing, *views.values()], position="top")
    if st.session_state.pop("opening", False) and views:
        st.switch_page(views["Verdict"])
    try:
        if page is not listing:
            # Drawn here and not by the page, the frame stays in place from one view to the next.
            st.session_state.review = _frame()
        page.run()
    except InputError as error:
        widgets.problem("This view cannot be shown", error)


def _frame() -> Review:
    choice, about, share = st.columns([3, 7, 2], vertical_alignment="center")
    state = st.session_state
    # Streamlit forgets a widget that a page does not draw, so `place` remembers the session.
    if state.get("place") in library() and state.get("session") != state.place:
        state.session = state.place
    state.place = choice.selectbox(
        "Session",
        library(),
        key="session",
        bind="query-params",
        label_visibility="collapsed",
        on_change=lambda: state.update(place=state.session),
    )
    review = open_review(state.place)
    with about:
        widgets.panel("about", review.results.summary)
    share.container(horizontal_alignment="right").download_button(
        "Report",
        partial(report_html, review.results),
        f"{review.results.folder.name}.html",
        "text/html",
        help="One HTML file that opens offline",
        on_click="ignore",
        icon=":material/download:",
    )
    return review


def _view(title: str) -> None:
    with st.container(key=f"view-{title}"):
        _VIEWS[title](st.session_state.review)
