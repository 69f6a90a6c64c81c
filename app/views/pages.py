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
    views = _VIEWS if library() else {}
    pages = {
        title: st.Page(partial(_framed, title), title=title, url_path=title.lower(), default=title == "Verdict")
        for title in views
    }
    page = st.navigation(
        [st.Page(sessions.show, title="Sessions", url_path="sessions"), *pages.values()], position="top"
    )
    if (wanted := st.session_state.pop("wanted", None)) in library():
        st.session_state.session = wanted
        st.switch_page(pages["Verdict"])
    page.run()


def _framed(title: str) -> None:
    choice, about, share = st.columns([3, 7, 2], vertical_alignment="center")
    place = choice.selectbox("Session", library(), key="session", bind="query-params", label_visibility="collapsed")
    try:
        review = open_review(place)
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
        with st.container(key=f"view-{title}"):
            _VIEWS[title](review)
    except InputError as error:
        widgets.problem("This view cannot be shown", error)
