"""The whole pipeline, against the truth of the demo's simulation."""

import numpy as np
import pytest

from analysis.demo import OBSTACLES, PLANTED, demo_session
from analysis.frames_at import DepthViews
from analysis.results import CLEARANCE, VELOCITY, per_joint
from analysis.what_if import what_if
from twin import frames, scan
from twin.robot import load_robot


@pytest.fixture(scope="module")
def field():
    return demo_session()


def test_measured_velocity_and_clearance_are_the_true_ones(demo_results, field):
    truth, measured, robot = field[1], demo_results.table("measured"), load_robot("lite3")
    ours = frames.interpolate(truth.time, measured["time"].to_numpy(), measured[VELOCITY + CLEARANCE].to_numpy())
    feet = truth.reading.feet(robot)
    clearance = scan.foot_clearance(feet, truth.scene.ground_below(feet), robot.foot_radius)
    assert np.sqrt(np.mean(np.sum((ours[:, :3] - truth.reading.velocity) ** 2, 1))) < 0.03
    assert np.nanmedian(np.abs(ours[:, 3:] - clearance)) < 0.003


def test_height_maps_show_the_true_ground(demo_results, field):
    truth, maps = field[1], demo_results.height_maps
    state = truth.motion().at(maps["time"])
    cells = scan.scan_points(state.position, state.world_from_base, maps["grid"])
    true = truth.scene.ground_below(np.dstack([cells, np.full(cells.shape[:2], 5)])) - state.position[:, 2:]
    assert np.diff(maps["time"]).max() < 0.1
    assert np.isfinite(maps["measured"]).mean() > 0.8
    assert np.nanmedian(np.abs(maps["measured"] - true)) < 0.004
    assert 0.002 < np.nanmedian(np.abs(maps["estimated"] - true)) < 0.05


def test_the_rerun_policy_gives_the_logged_actions(demo_results, field):
    rerun = demo_results.table("estimated")[per_joint("action")].to_numpy()
    assert np.abs(rerun - field[0].channels["policy"]["action"]).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("action_delay_s", 0.001), ("payload_kg", 0.5), ("kp_factor", 0.01), ("camera_rpy_deg", 0.4)],
)
def test_each_planted_gap_is_found_and_covered_by_the_proposal(demo_results, name, tolerance):
    planted = np.atleast_1d(PLANTED[name])
    assert demo_results.estimates[name].value == pytest.approx(planted, abs=tolerance)

    def covered(ranges):
        return ((ranges[name][:, 0] <= planted) & (planted <= ranges[name][:, 1])).all()

    assert not covered(demo_results.trained_ranges)
    assert covered(demo_results.proposed_ranges)


def test_a_gap_is_not_called_a_bug_and_the_fit_beats_the_nominal_model(demo_results):
    summary = demo_results.summary
    assert summary.simulated
    assert {finding.severity for finding in summary.findings} - {"info"} == {"warning"}
    assert summary.metrics["joint_rmse_fitted_rad"] < summary.metrics["joint_rmse_nominal_rad"] / 2
    assert summary.metrics["within_proposed_ranges_share"] > summary.metrics["within_trained_ranges_share"]


def test_the_obstacles_are_listed_and_both_twins_cross_them(demo_results, field):
    for kind, size in OBSTACLES:
        obstacle = next(one for one in demo_results.summary.obstacles if one.kind == kind)
        assert (obstacle.outcome, obstacle.size_m) == ("cleared", pytest.approx(size, abs=0.03))
        assert min(obstacle.success_as_trained, obstacle.success_as_fitted) > 0.5
    for name in ("twin_as_trained", "twin_as_fitted"):
        twin = demo_results.table(name)
        assert twin["stretch"].nunique() == 1
        assert twin["x"].max() == pytest.approx(field[1].reading.position[:, 0].max(), abs=1)


def test_what_if_fails_a_twin_with_feeble_motors(demo_results):
    step = demo_results.summary.obstacles[0]
    assert what_if(demo_results, step.time, {}).success > 0.5
    assert what_if(demo_results, step.time, {"motor_strength": 0.2}).success == 0


def test_the_twin_sees_what_the_camera_saw(demo_results):
    shown = DepthViews(demo_results).at(demo_results.summary.obstacles[0].time - 0.5)
    near = shown.raw < 1.2
    assert np.nanmedian(np.abs(shown.raw - shown.twin)[near]) < 0.015
    assert np.ptp(shown.policy) > 0.1
