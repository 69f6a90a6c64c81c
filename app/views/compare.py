"""Two sessions, or two policies on one session."""

from typing import Any

import streamlit as st

from analysis.results import Results
from analysis.side_by_side import SideBySide, compare_policies, compare_sessions, time_shift
from app import widgets
from app.draw import plots
from app.views.context import Review, library, signals_of, typed
from policies.runtime import bundled_policies

_CHOICE: dict[str, Any] = {"label_visibility": "collapsed", "width": 420}


def show(review: Review) -> None:
    others = [place for place, one in library().items() if one.folder != review.results.folder]
    others.sort(key=lambda place: library()[place].summary.robot != review.results.summary.robot)
    modes = ["With another session", "With another policy"]
    with st.container(horizontal=True, vertical_alignment="center"):
        mode = st.segmented_control(
            "Compare", modes, default=modes[not others], required=True, label_visibility="collapsed"
        )
        if mode == modes[0]:
            other = st.selectbox("Other session", others, placeholder="There is no other session yet", **_CHOICE)
        else:
            hint = "Choose a policy, or type the path of your own"
            other = st.selectbox(
                "Other policy", bundled_policies(), None, placeholder=hint, accept_new_options=True, **_CHOICE
            )
    if other:
        (_sessions if mode == modes[0] else _policies)(review, other)
    elif mode == modes[1]:
        st.caption("The other policy runs on this log: what would it have estimated, and what would it have done?")


def _sessions(review: Review, place: str) -> None:
    _, other = signals_of(place)
    widgets.panel("verdicts", [review.results, other.results])
    shift, reason = time_shift(review.results, other.results)
    if widgets.plot("sessions", plots.two_sessions(review.chart(), other, shift)):
        st.caption(f"Measured signals, lined up at {reason}.")
    widgets.panel("side_by_side", compare_sessions(review.results, other.results))


def _policies(review: Review, policy: str) -> None:
    comparison = _compared(review.key, review.results, typed(policy))
    widgets.panel("side_by_side", comparison)
    widgets.plot("policies", plots.two_policies(review.chart(), comparison.estimated, comparison.names[1]))


@st.cache_resource(max_entries=4, scope="session", show_spinner="Running the policy on the log")
def _compared(key: str, _results: Results, policy: str) -> SideBySide:
    return compare_policies(_results, policy)
