"""Trained against proposed ranges: edit them, try them in the twin, and take them to a trainer."""

from dataclasses import replace
from typing import Any

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from analysis import labels
from analysis.results import Results
from analysis.tuning.legged_gym import FORKS
from analysis.tuning.proposal import propose_from
from analysis.tuning.setup import Setup
from analysis.tuning.trainers import TRAINERS, write_for
from app import widgets
from app.draw.ranges import range_rows
from app.views import fields, what_if
from app.views.context import Review, library
from recorder.errors import InputError
from twin.ranges import Ranges, parse_ranges


def show(review: Review) -> None:
    results = review.results
    if not results.summary.parameters:
        review.missing("No parameter could be identified from this session.")
        return
    edits: Ranges = st.session_state.setdefault(f"edits {review.key}", {})
    tools = st.container(horizontal=True, vertical_alignment="center")
    with tools:
        sessions = [results, *_others(review)]
    ranges = (propose_from(sessions) if len(sessions) > 1 else results.proposed_ranges) | edits
    with tools:
        st.space("stretch")
        with _popover("Edit a range", "edit"):
            _edit(results, ranges, edits)
        with _popover("What if", "science", key=what_if.OPEN, on_change="rerun"):
            request = what_if.form(review, ranges)
        with _popover("Config for a trainer", "download", type="primary"):
            _download(results, ranges)
    what_if.tries(review, request)
    names = [one.summary.name for one in sessions] if len(sessions) > 1 else []
    tested = {} if edits or names else results.summary.metrics
    widgets.panel("ranges", range_rows(sessions, ranges), tested, names)


def _popover(label: str, icon: str, **options: Any) -> DeltaGenerator:
    return st.popover(label, icon=f":material/{icon}:", **options).container(width=600)


def _others(review: Review) -> list[Results]:
    summary = review.results.summary
    alike = {
        place: one
        for place, one in library().items()
        if (one.summary.robot["name"], one.summary.trained_ranges) == (summary.robot["name"], summary.trained_ranges)
        and one.folder != review.results.folder
    }
    if not alike:
        return []
    look: dict[str, Any] = {
        "placeholder": "Add sessions of the same robot and policy",
        "label_visibility": "collapsed",
        "width": 480,
    }
    return [alike[place] for place in st.multiselect("Other sessions", alike, key=f"others {review.key}", **look)]


def _edit(results: Results, ranges: Ranges, edits: Ranges) -> None:
    name = st.selectbox("Parameter", fields.parameter_names(results), format_func=labels.title, key="edited")
    now = ranges.get(name, np.column_stack([results.nominal[name]] * 2))
    with st.form("edit", border=False):
        low, high = fields.numbers(name, "Low", now[:, 0], "edit"), fields.numbers(name, "High", now[:, 1], "edit")
        with st.container(horizontal=True):
            apply, undo = st.form_submit_button("Apply", type="primary"), st.form_submit_button("Undo all edits")
    try:
        if apply:
            edits |= parse_ranges({name: np.column_stack([low, high]).tolist()}, "The range")
        if undo:
            edits.clear()
    except InputError as error:
        widgets.problem("The range was not changed", error)
    else:
        if apply or undo:
            st.rerun()


def _download(results: Results, ranges: Ranges) -> None:
    trainer, setup = st.selectbox("Trainer", TRAINERS), Setup.of(results)
    if trainer != "yaml":
        with st.container(horizontal=True):
            if trainer == "legged_gym":
                setup = replace(setup, fork=st.selectbox("Fork", FORKS, list(FORKS).index(setup.fork)))
            step_ms = st.number_input("Its physics step (ms)", 0.1, 50.0, 1000 * setup.physics_dt, 0.5, "%g")
            friction = st.number_input("Its ground's friction", 0.01, None, setup.ground_friction, 0.1, "%g")
        setup = replace(setup, physics_dt=step_ms / 1000, ground_friction=friction)
    text = write_for(trainer, ranges, setup)
    st.download_button("Download", text, f"ranges{TRAINERS[trainer]}", type="primary", on_click="ignore")
    st.code(text, None, height=240)
