from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis import labels
from analysis.findings import Finding
from analysis.results import Cause, Interval, ObstacleResult, Results, Skipped, Summary, plain_parameters
from analysis.verdict import verdict
from twin.parameters import nominal
from twin.robot import load_robot

TRAINED = {"action_delay_s": [0, 0.015], "payload_kg": [0, 2], "kp_factor": [0.9, 1.1], "friction": [0.4, 1.2]}
INSIDE = {"action_delay_s": Interval(value=0.01, low=0.009, high=0.011)}
OUTSIDE = {
    "action_delay_s": Interval(value=0.04, low=0.039, high=0.041),
    "payload_kg": Interval(value=4.1, low=4, high=4.2),
    "kp_factor": Interval(value=0.79, low=0.78, high=0.8),
    "friction": Interval(value=None, low=None, high=0.2),
}
FAULT = Finding(code="joint_sign", severity="fault", message="A sign is flipped.")


def judged(**fields):
    robot = load_robot("lite3")
    usual = {"policy_name": "mine", "trained_ranges": TRAINED, "parameters": INSIDE}
    fixed = {"robot": robot.description.to_dict(), "nominal": plain_parameters(nominal(robot))}
    return verdict(Results(Path(), Summary(name="run", session="", start=100, end=120, **fixed, **usual | fields)))


def fall(trained, fitted, *causes):
    place = {"time": 104.2, "start": 103, "end": 106, "attempt": 0, "kind": "step", "size_m": 0.35}
    shares = {"success_as_trained": trained, "success_as_fitted": fitted}
    return [ObstacleResult(**place, **shares, outcome="fell", causes=list(causes))]


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({}, "clear"),
        ({"parameters": OUTSIDE}, "gap"),
        ({"findings": [Finding(code="perception_gap", severity="warning", message="")]}, "gap"),
        ({"parameters": OUTSIDE, "findings": [FAULT]}, "bug"),
        ({"policy_name": None, "findings": [FAULT]}, "bug"),
        ({"parameters": OUTSIDE, "obstacles": fall(0.1, 0)}, "limit"),
        ({"parameters": OUTSIDE, "obstacles": fall(0.9, 0)}, "gap"),
        ({"obstacles": fall(1, 1)}, "open"),
        ({"policy_name": None}, "open"),
        ({"trained_ranges": None, "parameters": OUTSIDE}, "open"),
        ({"findings": [Finding(code="poor_fit", severity="warning", message="")]}, "open"),
        ({"skipped": [Skipped(analysis="identification", reason="the session has no targets")]}, "open"),
    ],
)
def test_the_kind_follows_the_evidence(fields, kind):
    assert judged(**fields).kind == kind


def test_the_three_largest_gaps_come_in_order():
    gaps = [(gap.title, gap.value) for gap in judged(parameters=OUTSIDE).gaps]
    assert gaps == [("Action delay", "40 ms"), ("Payload", "4.1 kg"), ("Kp factor", "0.79")]


def test_a_small_gap_that_explains_the_fall_comes_first():
    cause = Cause(change="friction", description="Nominal ground friction", success=0.75)
    found = judged(parameters=OUTSIDE, obstacles=fall(1, 0.125, cause))
    assert (found.gaps[0].name, found.gaps[0].value) == ("friction", "at most 0.2")
    assert found.sentences[:3] == [
        "The robot fell at the 35 cm step, at 4.2 s.",
        "The twin clears it in 100% of tries as trained, and in 12% as fitted to this recording.",
        "With nominal ground friction, that rises to 75%.",
    ]


@given(st.floats(1e-6, 1e6), st.sampled_from([-1, 1]))
def test_numbers_keep_three_digits_without_an_exponent(size, sign):
    text = labels.number(sign * size)
    assert "e" not in text
    assert float(text.replace("−", "-")) == pytest.approx(sign * size, rel=0.006)


def test_intervals_say_which_end_is_open():
    ends = [(0.002, 0.015), (0.002, np.nan), (np.nan, 0.015), (np.nan, np.nan)]
    assert [labels.interval("action_delay_s", *pair) for pair in ends] == [
        "2 to 15 ms",
        "at least 2 ms",
        "at most 15 ms",
        "unknown",
    ]
