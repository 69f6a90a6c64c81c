"""The verdict, and the signals behind it."""

from typing import Any, get_args

import streamlit as st

from app import widgets
from app.draw import html, plots
from app.views.context import Review


def verdict(review: Review) -> None:
    widgets.panel("verdict", review.results)
    if not review.plot("overview", plots.velocity, ("vx",)):
        review.plot("overview", plots.one_leg)
    widgets.panel("details", review.results.summary)


def velocity(review: Review) -> None:
    if not review.plot("velocity", plots.velocity):
        review.missing("This session has no velocity to show.")
        return
    _note_absent(review, "vx", "velocity")
    if review.signals.line("estimated", "vx") and review.signals.line("measured", "vx"):
        table = st.container()
        parts = {"velocity": "Whole vector", "vx": "Forward", "vy": "Leftward", "vz": "Upward"}
        part = st.segmented_control("Error of", parts, default="velocity", required=True, format_func=parts.__getitem__)
        with table:
            widgets.panel("errors", review.results, part)


def feet(review: Review) -> None:
    if not review.plot("clearance", plots.clearance):
        review.missing("This session has no foot clearance to show.")
        return
    st.caption("Grey: the foot carries load. Blue band: 90% interval. No line: unseen ground. The axes end at 0.4 m.")
    _note_absent(review, "clearance_FL", "foot clearance")
    widgets.panel("errors", review.results, "clearance")


def joints(review: Review) -> None:
    keep: dict[str, Any] = {"required": True, "label_visibility": "collapsed", "persist_state": "session"}
    legs = list(plots.FEET.values())
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        leg = st.segmented_control("Leg", legs, default=legs[0], key="leg", **keep)
        signal = st.segmented_control("Signal", get_args(plots.JointSignal), default="Angle", key="signal", **keep)
    if not review.plot("joints", plots.joints, legs.index(leg), signal):
        review.missing(f"This session has no joint {signal.lower()} to show.")
    elif signal == "Replay":
        metrics = review.results.summary.metrics
        before, after = (html.figure(metrics.get(f"joint_rmse_{twin}_rad"), 1000) for twin in ("nominal", "fitted"))
        st.caption(
            "The recorded targets in the twin, in short windows that each start from the measured state. "
            f"RMS error on windows that the fit did not use: {before} mrad as trained, {after} mrad as fitted."
        )


def _note_absent(review: Review, column: str, signal: str) -> None:
    if not review.signals.line("estimated", column):
        cause = "the policy does not estimate it" if review.signals.columns("estimated") else "no policy was run"
        st.caption(f"There is no estimated {signal}: {cause}.")
    if not review.signals.line("measured", column):
        review.missing(f"The {signal} could not be measured.")
