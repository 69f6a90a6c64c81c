"""Trained against proposed ranges: edit them, try them in the twin, and take them to a trainer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import streamlit as st
from numpy.typing import ArrayLike

from analysis import labels
from analysis.results import Results
from analysis.tuning.legged_gym import FORKS
from analysis.tuning.proposal import propose_from
from analysis.tuning.setup import Setup
from analysis.tuning.trainers import TRAINERS, write_for
from analysis.verdict import first_failure, obstacle_name, verdict
from analysis.what_if import WhatIf, what_if
from app import widgets
from app.draw import plots
from app.draw.ranges import range_rows
from app.views.context import Review, library, typed
from policies.runtime import bundled_policies
from recorder.errors import InputError
from twin.parameters import TABLE
from twin.ranges import Ranges, parse_ranges

_FORM_PX = 600


@dataclass(frozen=True)
class Request:
    place: str
    time: float
    change: str
    values: dict[str, ArrayLike]
    policy: str | None
    ranges: Ranges | None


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
        with st.popover("Edit a range", icon=":material/edit:"), st.container(width=_FORM_PX):
            _edit(results, ranges, edits)
        with (
            st.popover("What if", icon=":material/science:", key="what if", on_change="rerun"),
            st.container(width=_FORM_PX),
        ):
            request = _what_if_form(review, ranges)
        with (
            st.popover("Config for a trainer", icon=":material/download:", type="primary"),
            st.container(width=_FORM_PX),
        ):
            _download(results, ranges)
    _tries(review, request)
    names = [one.summary.name for one in sessions] if len(sessions) > 1 else []
    tested = {} if edits or names else results.summary.metrics
    widgets.panel("ranges", range_rows(sessions, ranges), tested, names)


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


def _parameters(results: Results) -> list[str]:
    """The largest gaps come first."""
    return list(dict.fromkeys([*(gap.name for gap in verdict(results).gaps), *TABLE]))


def _numbers(name: str, label: str, values: np.ndarray, key: str) -> np.ndarray:
    """One field for each part of a parameter, in the unit that the page shows. Legs keep what the user leaves alone."""
    (factor, unit), parts = labels.display_unit(name), labels.parts(name)
    chosen = np.resize(values, TABLE[name].size)
    for index, (column, part) in enumerate(zip(st.columns(len(parts)), parts, strict=True)):
        now = factor * {"Low": np.min, "High": np.max}.get(label, np.mean)(chosen[index::3])
        shown = float(f"{now:.4g}") if np.isfinite(now) else None
        text = ", ".join(filter(None, [label, part])) + (f" ({unit})" if unit else "")
        step = 10.0 ** np.floor(np.log10(abs(shown or 1)) - 1)
        entered = column.number_input(
            text, value=shown, step=float(step), format="%g", key=f"{key} {name} {label} {index} {shown}"
        )
        if entered is not None and entered != shown:
            chosen[index::3] = entered / factor
    return chosen


def _edit(results: Results, ranges: Ranges, edits: Ranges) -> None:
    name = st.selectbox("Parameter", _parameters(results), format_func=labels.title, key="edited")
    now = ranges.get(name, np.column_stack([results.nominal[name]] * 2))
    with st.form("edit", border=False):
        low, high = _numbers(name, "Low", now[:, 0], "edit"), _numbers(name, "High", now[:, 1], "edit")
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


def _what_if_form(review: Review, ranges: Ranges) -> Request | None:
    """What to run, once the user asks for it."""
    results, summary = review.results, review.results.summary
    if not review.signals.columns("twin_as_fitted"):
        st.caption("A twin needs a policy, and a robot that walks on the ground.")
        return None
    obstacles = sorted(summary.obstacles, key=lambda one: one is not first_failure(summary))
    places = {f"{obstacle_name(one)} at {one.time - summary.start:.1f} s": one for one in obstacles}
    place = st.selectbox("Where", places or ["From the cursor"])
    drawn = st.radio("Robots", ["As fitted", "Drawn from the proposed ranges"], horizontal=True) != "As fitted"
    names = st.multiselect("Change", _parameters(results), format_func=labels.title, placeholder="Parameters")
    values = {}
    for name in names:
        values[name] = _numbers(name, labels.title(name), results.fitted[name], f"what if {review.key}")
        st.caption(
            f"Fitted: {_amount(name, results.fitted[name])}. As trained: {_amount(name, results.nominal[name])}."
        )
    policy = st.selectbox("Policy", bundled_policies(), None, placeholder="The one that ran", accept_new_options=True)
    if not st.button("Run the twin", type="primary", on_click=st.session_state.update, args=[{"what if": False}]):
        return None
    changes = [f"{labels.title(name)} {_amount(name, numbers)}" for name, numbers in values.items()]
    change = (
        "; ".join(["Drawn from the proposed ranges"] * drawn + changes + [f"Policy {policy}"] * bool(policy))
        or "Nothing changed"
    )
    time = places[place].time if places else review.signals.zero + review.cursor
    return Request(place, time, change, dict(values), policy and typed(policy), ranges if drawn else None)


def _amount(name: str, numbers: np.ndarray) -> str:
    means = [labels.quantity(name, numbers[index::3].mean()) for index in range(len(labels.parts(name)))]
    return means[0] if len(set(means)) == 1 else ", ".join(means)


def _tries(review: Review, request: Request | None) -> None:
    tries: list[tuple[Request, WhatIf]] = st.session_state.setdefault(f"tries {review.key}", [])
    with st.container():
        try:
            if request:
                with st.spinner("Running the twins"):
                    tried = what_if(review.results, request.time, request.values, request.policy, request.ranges)
                    tries.append((request, tried))
        except InputError as error:
            widgets.problem("The twin did not run", error)
        if tries:
            widgets.panel("tries", tries)
            widgets.plot("what_if", plots.what_if(review.chart(), tries[-1][1].table))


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
