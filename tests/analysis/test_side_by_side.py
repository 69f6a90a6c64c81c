from dataclasses import replace

import pytest

from analysis import labels
from analysis.results import Interval
from analysis.side_by_side import compare_policies, compare_sessions, time_shift
from recorder.errors import InputError


def changed(results, **fields):
    return replace(results, summary=results.summary.model_copy(update=fields))


def test_only_what_differs_between_sessions_is_marked(demo_results):
    summary = demo_results.summary
    later = Interval(value=0.1, low=0.099, high=0.101)
    first, *others = summary.obstacles
    obstacles = [first.model_copy(update={"outcome": "stuck" if first.outcome == "cleared" else "cleared"}), *others]
    other = changed(demo_results, parameters=summary.parameters | {"action_delay_s": later}, obstacles=obstacles)

    rows = {row.label: row for row in compare_sessions(demo_results, other).rows if row.differs}
    assert list(rows) == [first.kind.capitalize(), "Action delay"]
    assert rows["Action delay"].second == "99 to 101 ms"


def test_sessions_line_up_at_the_first_obstacle_that_they_share(demo_results):
    earlier = changed(demo_results, start=demo_results.summary.start - 7)
    assert time_shift(demo_results, earlier) == (pytest.approx(-7), f"the first {earlier.summary.obstacles[0].kind}")


def test_the_policy_that_ran_repeats_its_targets_and_another_does_not(demo_results):
    comparison = compare_policies(demo_results, "lite3_vendor_ppo")
    rows = {row.label: row for row in comparison.rows}
    sent, velocity = rows["Joint targets, RMS difference from those that were sent"], comparison.rows[0]

    assert comparison.names == (demo_results.summary.policy_name, "lite3_vendor_ppo")
    assert (sent.first, float(sent.second.split()[0]) > 20) == ("0 mrad", True)
    assert velocity.first == f"{labels.number(demo_results.summary.metrics['velocity_rmse_field_ms'])} m/s"
    assert velocity.second == "–"


def test_a_session_without_a_policy_has_none_to_compare(demo_results):
    with pytest.raises(InputError, match="without a policy"):
        compare_policies(changed(demo_results, policy=None), "lite3_vendor_ppo")
