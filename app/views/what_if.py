"""Running the twin again from the page, with something changed."""

from dataclasses import dataclass

import numpy as np
import streamlit as st
from numpy.typing import ArrayLike

from analysis import labels
from analysis.verdict import first_failure, obstacle_name
from analysis.what_if import WhatIf, what_if
from app import widgets
from app.draw import plots
from app.views import fields
from app.views.context import Review, typed
from policies.runtime import bundled_policies
from recorder.errors import InputError
from twin.ranges import Ranges

OPEN = "what if"
"""The key of the popover that holds the form."""
_DRAWN = "Drawn from the proposed ranges"


@dataclass(frozen=True)
class Request:
    place: str
    time: float
    change: str
    values: dict[str, ArrayLike]
    policy: str | None
    ranges: Ranges | None


def form(review: Review, ranges: Ranges) -> Request | None:
    """What to run, once the user asks for it."""
    results, summary = review.results, review.results.summary
    if not review.signals.columns("twin_as_fitted"):
        st.caption("A twin needs a policy, and a robot that walks on the ground.")
        return None
    obstacles = sorted(summary.obstacles, key=lambda one: one is not first_failure(summary))
    places = {f"{obstacle_name(one)} at {one.time - summary.start:.1f} s": one for one in obstacles}
    place = st.selectbox("Where", places or ["From the cursor"])
    drawn = st.radio("Robots", ["As fitted", _DRAWN], horizontal=True) == _DRAWN
    names = st.multiselect(
        "Change", fields.parameter_names(results), format_func=labels.title, placeholder="Parameters"
    )
    values = {}
    for name in names:
        values[name] = fields.numbers(name, labels.title(name), results.fitted[name], f"what if {review.key}")
        st.caption(
            f"Fitted: {_amount(name, results.fitted[name])}. As trained: {_amount(name, results.nominal[name])}."
        )
    policy = st.selectbox("Policy", bundled_policies(), None, placeholder="The one that ran", accept_new_options=True)
    if not st.button("Run the twin", type="primary", on_click=st.session_state.update, args=[{OPEN: False}]):
        return None
    changes = [_DRAWN] * drawn + [f"{labels.title(name)} {_amount(name, numbers)}" for name, numbers in values.items()]
    change = "; ".join(changes + [f"Policy {policy}"] * bool(policy)) or "Nothing changed"
    time = places[place].time if places else review.signals.zero + review.cursor
    return Request(place, time, change, dict(values), policy and typed(policy), ranges if drawn else None)


def _amount(name: str, numbers: np.ndarray) -> str:
    means = [labels.quantity(name, numbers[index::3].mean()) for index in range(len(labels.parts(name)))]
    return means[0] if len(set(means)) == 1 else ", ".join(means)


def tries(review: Review, request: Request | None) -> None:
    earlier: list[tuple[Request, WhatIf]] = st.session_state.setdefault(f"tries {review.key}", [])
    with st.container():
        try:
            if request:
                with st.spinner("Running the twins"):
                    tried = what_if(review.results, request.time, request.values, request.policy, request.ranges)
                    earlier.append((request, tried))
        except InputError as error:
            widgets.problem("The twin did not run", error)
        if earlier:
            widgets.panel("tries", earlier)
            widgets.plot("what_if", plots.what_if(review.chart(), earlier[-1][1].table))
