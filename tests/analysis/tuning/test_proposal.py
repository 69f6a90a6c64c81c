import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from analysis.tuning.pooling import pool
from analysis.tuning.proposal import MARGINS, NO_LIMIT_RADS, find_gaps, gap_findings, margin, propose
from twin.parameters import TABLE, Estimate, nominal
from twin.ranges import parse_ranges, plain_ranges
from twin.robot import load_robot

NOMINAL = nominal(load_robot("lite3"))
TRAINED = parse_ranges({"action_delay_s": [0, 0.015], "friction": [0.4, 1.2], "kp_factor": [0.7, 1.3]}, "test")


def between(low, high):
    low, high = np.atleast_1d(low) * 1.0, np.atleast_1d(high) * 1.0
    return Estimate((low + high) / 2, low, high)


def proposal(*sessions, trained=TRAINED):
    return plain_ranges(propose(sessions, trained, NOMINAL))


def test_a_range_widens_to_all_intervals_and_the_margin_and_the_rest_stays():
    late, later = {"action_delay_s": between(0.019, 0.021)}, {"action_delay_s": between(0.024, 0.026)}
    assert proposal(late, later) == plain_ranges(TRAINED) | {"action_delay_s": [0, 0.029]}


def test_only_three_sessions_that_agree_narrow_a_range():
    session = {"kp_factor": between(0.99, 1.01)}
    assert proposal(session, session)["kp_factor"] == [0.7, 1.3]
    assert proposal(session, session, {"kp_factor": between(1, 1)})["kp_factor"] == [0.7, 1.3]
    assert proposal(session, session, {"kp_factor": between(1.14, 1.16)})["kp_factor"] == [0.7, 1.3]
    assert proposal(session, session, session)["kp_factor"] == [0.89, 1.11]


def test_friction_is_never_narrowed():
    assert proposal(*[{"friction": between(0.79, 0.81)}] * 5)["friction"] == [0.4, 1.2]


def test_an_unknown_changes_nothing_and_a_bound_only_if_it_lies_outside():
    assert proposal({"friction": Estimate.unknown(1, ""), "payload_kg": Estimate.unknown(1, "")}) == plain_ranges(
        TRAINED
    )
    assert proposal({"friction": between(0.3, np.nan)})["friction"] == [0.4, 1.2]
    assert proposal({"friction": between(1.3, np.nan)})["friction"] == [0.4, 1.45]


def test_a_torque_speed_line_is_proposed_only_for_the_joints_that_showed_one():
    speed = between(np.tile([9, 15, 22], 4), np.tile([np.nan, np.nan, 23], 4))
    none = [NO_LIMIT_RADS] * 2
    assert proposal({"no_load_speed_rads": speed})["no_load_speed_rads"] == [none, none, [19.8, 25.3]]
    assert "no_load_speed_rads" not in proposal({"no_load_speed_rads": between(np.full(12, 9), np.nan)})
    (finding,) = gap_findings({"no_load_speed_rads": speed}, TRAINED, NOMINAL)
    assert "knee" in finding.message and "any speed" in finding.message and finding.severity == "warning"


def test_a_joint_that_an_earlier_proposal_left_without_a_line_gets_one_around_the_evidence():
    none = [NO_LIMIT_RADS] * 2
    trained = parse_ranges({"no_load_speed_rads": [none, none, [20, 25]]}, "test")
    session = {"no_load_speed_rads": between(np.tile([9, 30, 26], 4), np.tile([np.nan, 31, 27], 4))}
    assert proposal(session, trained=trained)["no_load_speed_rads"] == [none, [27, 34.1], [20, 29.7]]
    assert "any speed" in gap_findings(session, trained, NOMINAL)[0].message


def test_an_offset_of_one_joint_is_trained_either_way_on_all():
    offset = np.where(np.arange(12) == 4, -0.03, 0)
    assert proposal({"encoder_offset_rad": between(offset, offset)})["encoder_offset_rad"] == [-0.04, 0.04]


def test_with_unknown_trained_ranges_only_the_evidence_is_proposed():
    session = {"action_delay_s": between(0.019, 0.021), "payload_kg": between(2, 2.5)}
    assert proposal(session, trained=None) == {"action_delay_s": [0.016, 0.024], "payload_kg": [1, 3.5]}
    assert find_gaps(session, None, NOMINAL) == []


def test_gaps_are_ranked_and_slight_ones_are_no_warning():
    estimates = {
        "action_delay_s": between(0.024, 0.026),
        "kp_factor": between(1.31, 1.32),
        "friction": between(0.35, 0.45),
        "joint_friction_nm": between(np.full(12, 0.04), 0.06),
        "payload_kg": between(1, 1.2),
    }
    assert [gap.name for gap in find_gaps(estimates, TRAINED, NOMINAL)] == ["action_delay_s", "payload_kg", "kp_factor"]
    findings = gap_findings(estimates, TRAINED, NOMINAL)
    assert [finding.severity for finding in findings] == ["warning", "warning", "info"]
    assert findings[0].message == "Action delay: measured 24 to 26 ms, and training covered 0 to 15 ms."


@given(st.sampled_from(sorted(MARGINS)), st.integers(0, 10**6), st.integers(1, 4), st.booleans())
def test_a_proposal_is_a_valid_range_that_holds_every_interval(name, seed, count, known):
    rng, row = np.random.default_rng(seed), TABLE[name]
    centre = 20.0 if np.isinf(NOMINAL[name]).any() else NOMINAL[name]
    lows = (centre + margin(name, centre) * rng.normal(0, 2, (count, row.size))).clip(row.least)
    sessions = [{name: between(low, low + margin(name, low) / 2)} for low in lows]
    proposed = propose(sessions, TRAINED if known else None, NOMINAL)
    pairs = parse_ranges(plain_ranges(proposed), "the proposal")[name]
    for session in sessions:
        assert (pairs[:, 0] <= session[name].low).all() and (session[name].high <= pairs[:, 1]).all()


def test_pooled_intervals_cover_although_sessions_share_an_error():
    rng, covered, widths = np.random.default_rng(0), [], []
    for _ in range(400):
        values = 1 + 0.01 * (rng.normal() + rng.normal(size=4)) / 2**0.5
        pooled = pool([{"motor_strength": Estimate.normal(value, 0.01)} for value in values])["motor_strength"]
        covered.append(pooled.low < 1 < pooled.high)
        widths.append(pooled.high - pooled.low)
    assert 0.85 < np.mean(covered) < 0.97 and np.median(widths) < 0.85 * 0.0329


def test_pooling_keeps_the_tightest_bound_and_prefers_a_value():
    bounds = [{"no_load_speed_rads": between(np.full(12, low), np.nan)} for low in (9, 15)]
    assert (pool(bounds)["no_load_speed_rads"].low == 15).all()
    found = {"no_load_speed_rads": between(np.full(12, 22), 23)}
    assert np.allclose(pool([*bounds, found])["no_load_speed_rads"].value, 22.5)
