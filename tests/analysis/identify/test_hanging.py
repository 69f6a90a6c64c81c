"""A Go2 in the air: simulated with planted parameters, and real."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from analysis.identify import identify
from analysis.identify.validation import whole_run_rmse
from analysis.simulated import simulate_sweep
from recorder.errors import MissingChannel
from recorder.importers import import_files
from recorder.reader import read_session
from twin.attempts import find_attempts
from twin.clock import align
from twin.parameters import nominal, with_values
from twin.replay.commands import commands_of
from twin.robot import load_robot
from twin.simulators.choice import backend

GO2 = load_robot("go2")
MAPS = Path(__file__).parents[3] / "examples/maps"
TRUTH = with_values(
    nominal(GO2),
    {
        "action_delay_s": 0.009,
        "armature_kgm2": [0.012, 0.015, 0.035],
        "joint_friction_nm": [0.2, 0.25, 0.6],
        "joint_damping_nms": 0.15,
        "joint_torque_bias_nm": [0, 0.1, -0.1],
        "motor_strength": 0.9,
    },
)


def sweep(torque, amplitude=0.35):
    session = simulate_sweep(GO2, TRUTH, amplitude)
    if not torque:
        del session.channels["joints"].signals["torque"]
    return session


def identified(session):
    return identify(session, GO2, None, None, find_attempts(session), nominal(GO2), backend())


@pytest.mark.parametrize("torque", [False, True])
def test_planted_values_are_found_and_covered(torque):
    found = identified(sweep(torque))
    limits = {"action_delay_s": 0.002, "motor_strength": 0.07, "armature_kgm2": 0.003, "joint_friction_nm": 0.05}
    for name, limit in (limits | {"joint_damping_nms": 0.08, "joint_torque_bias_nm": 0.03}).items():
        estimate = found.estimates[name]
        assert np.median(np.abs(estimate.value - TRUTH[name])) < limit, name
        assert np.mean((estimate.low <= TRUTH[name]) & (TRUTH[name] <= estimate.high)) > 0.7, name
    assert found.metrics["joint_rmse_whole_run_fitted_rad"] < found.metrics["joint_rmse_whole_run_nominal_rad"] / 10
    assert np.isfinite(found.estimates["kp_factor"].value).all() == torque
    assert "hangs" in found.estimates["payload_kg"].note


def test_legs_that_hang_still_show_nothing():
    estimates = identified(sweep(False, amplitude=0)).estimates
    for name in ("armature_kgm2", "action_delay_s", "joint_damping_nms"):
        assert np.isnan(estimates[name].value).all(), name
        assert "moved too little" in estimates[name].note


def test_a_log_in_damping_mode_is_refused():
    session = sweep(False)
    targets = session.channels["targets"]
    limp = replace(targets, signals=targets.signals | {"kp": 0 * targets["kp"]})
    with pytest.raises(MissingChannel, match="position control"):
        identified(replace(session, channels=session.channels | {"targets": limp}))


def real(shared, folder, name, map_name="go2_hanging_sweeps"):
    report = import_files(
        [shared / "data" / map_name / name], folder / f"{name}.mcap", map_file=MAPS / f"{map_name}.yaml"
    )
    return align(read_session(report.session))


def test_a_fit_of_one_real_sweep_replays_the_others(shared, tmp_path):
    fitted = identified(real(shared, tmp_path, "xing_traj_0.npz")).fitted
    for name, limit in (("xing_traj_2.npz", 0.0035), ("iit_traj_0.npz", 0.012)):
        session = real(shared, tmp_path, name)
        span = session.channels["joints"].time[[0, -1]]
        assert whole_run_rmse(session, GO2, commands_of(session), span, {"ours": fitted}, backend())["ours"] < limit


def test_a_real_50_hz_log_without_torques_claims_nothing(shared, tmp_path):
    found = identified(real(shared, tmp_path, "trot_in_place.csv", "go2_policy_logs"))
    assert all(np.isnan(estimate.value).all() for estimate in found.estimates.values())
    assert "200 Hz" in found.estimates["payload_kg"].note
