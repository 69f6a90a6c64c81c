"""Robots with planted parameters walk in MuJoCo; identification sees only their logs."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from analysis.identify import excerpt, identify
from analysis.simulated import along_x, ordinary_robot, simulate_session
from analysis.tuning.pooling import pool
from analysis.tuning.proposal import propose
from analysis.tuning.trial import try_ranges
from policies.runtime import load_policy
from recorder.errors import InputError, MissingChannel
from twin.attempts import find_attempts
from twin.clock import align
from twin.motion.measure import measure_motion
from twin.parameters import nominal
from twin.robot import load_robot
from twin.scene import Scene
from twin.simulators.choice import backend

ROBOT = load_robot("lite3")
PLANTED = {
    "action_delay_s": 0.0135,
    "kp_factor": 1.08,
    "kd_factor": 0.9,
    "motor_strength": 0.9,
    "payload_kg": 2.0,
    "torso_com_shift_m": (0.025, -0.01, 0.015),
    "armature_kgm2": (0.007, 0.009, 0.02),
    "joint_friction_nm": (0.15, 0.2, 0.3),
    "joint_damping_nms": 0.03,
    "initial_joint_factor": 1.1,
}


def controller():
    return load_policy("lite3_vendor_ppo").controller(ROBOT, 1)


@cache
def walk(speed=0.9, seed=0, **changes):
    parameters = ordinary_robot(ROBOT, **PLANTED | changes)
    session = align(simulate_session(ROBOT, controller(), Scene.floor(), parameters, 8, along_x(speed), None, seed)[0])
    return session, measure_motion(session, ROBOT), parameters


def identified(session, motion, **options):
    return identify(session, ROBOT, motion, None, find_attempts(session), nominal(ROBOT), backend(), **options)


@pytest.fixture(scope="module")
def found():
    return identified(*walk()[:2], controller=controller())


def without(session, channel, *signals):
    kept = {name: rows for name, rows in session.channels[channel].signals.items() if name not in signals}
    return replace(session, channels=session.channels | {channel: replace(session.channels[channel], signals=kept)})


def error(found, name, truth):
    return np.median(np.abs(found.estimates[name].value - truth[name]))


def width(found, name):
    return np.median(found.estimates[name].high - found.estimates[name].low)


@pytest.mark.parametrize(
    ("name", "limit"),
    {
        "action_delay_s": 0.001,
        "kp_factor": 0.01,
        "kd_factor": 0.02,
        "motor_strength": 0.03,
        "payload_kg": 0.4,
        "torso_com_shift_m": 0.005,
        "armature_kgm2": 0.001,
        "joint_friction_nm": 0.05,
        "joint_damping_nms": 0.01,
        "initial_joint_factor": 0.06,
    }.items(),
)
def test_each_planted_value_is_found_with_a_narrow_interval(found, name, limit):
    assert error(found, name, walk()[2]) < limit
    assert width(found, name) < 5 * limit


def test_intervals_hold_the_truth_and_bounds_are_kept(found):
    truth = walk()[2]
    held = [~((truth[name] < one.low) | (truth[name] > one.high)) for name, one in found.estimates.items()]
    assert np.concatenate(held).mean() > 0.8
    speed = found.estimates["no_load_speed_rads"]
    assert np.isnan(speed.value).all() and (speed.low[2::3] > 5).all() and "record" in speed.note
    assert np.isinf(found.fitted["no_load_speed_rads"]).all()
    assert len(found.estimates["kp_factor"].value) == len(found.estimates["motor_strength"].value) == 1


def test_the_fitted_twin_follows_unseen_windows_far_better(found):
    assert found.metrics["joint_rmse_fitted_rad"] < min(0.01, found.metrics["joint_rmse_nominal_rad"] / 4)
    assert 0.1 < found.replay["held_out"].mean() < 0.25
    assert [finding.code for finding in found.findings if finding.severity != "info"] == []


def test_the_fit_never_reads_the_held_out_windows(found):
    session, motion, _ = walk()
    joints, starts = session.channels["joints"], found.replay[found.replay["held_out"]]["window"].unique()
    hidden = excerpt.inside(joints.time, starts[:, None] + [0.005, 0.245])
    torque = np.where(hidden[:, None], 1.2 * joints["torque"], joints["torque"])
    spoilt = replace(joints, signals=joints.signals | {"torque": torque})
    again = identified(replace(session, channels=session.channels | {"joints": spoilt}), motion)
    for name in ("kp_factor", "motor_strength", "payload_kg", "armature_kgm2"):
        assert np.allclose(again.estimates[name].value, found.estimates[name].value, rtol=1e-6)


def test_a_weighing_pins_the_strength(found):
    session, motion, truth = walk()
    weighed = identified(session, motion, mass_kg=ROBOT.mass + 2)
    assert error(weighed, "motor_strength", truth) < 0.009
    assert width(weighed, "motor_strength") < width(found, "motor_strength") / 2
    assert "--mass" in found.estimates["motor_strength"].note
    with pytest.raises(InputError, match="cannot be this whole robot's"):
        identified(session, motion, mass_kg=2)


def test_a_run_that_saturates_shows_the_torque_speed_line():
    session, motion, _ = walk(no_load_speed_rads=(40, 40, 11), stall_torque_factor=1.2)
    estimates = identified(session, motion).estimates
    assert np.allclose(estimates["no_load_speed_rads"].value[2::3], 11, rtol=0.03)
    assert np.allclose(estimates["stall_torque_factor"].value[2::3], 1.2, rtol=0.1)
    assert np.isnan(estimates["no_load_speed_rads"].value[0])


def test_slippery_ground_is_measured_and_good_ground_is_never_underrated():
    slippery = identified(*walk(friction=0.25)[:2]).estimates["friction"]
    assert abs(slippery.value - 0.25) < 0.07
    good = identified(*walk(speed=0.4, friction=2.0)[:2]).estimates["friction"]
    assert 0.1 < good.low < 2 and not good.high < 1.5


def test_one_weak_motor_and_one_soft_drive_are_told_apart():
    strength, stiffness = np.where(np.arange(12) == 5, 0.7, 0.95), np.where(np.arange(12) == 7, 0.8, 1.0)
    estimates = identified(*walk(motor_strength=tuple(strength), kp_factor=tuple(stiffness))[:2]).estimates
    assert np.allclose(estimates["kp_factor"].value, stiffness, atol=0.01)
    assert estimates["motor_strength"].value.argmin() == 5
    assert abs(estimates["motor_strength"].value[5] - 0.7) < 0.05


def test_without_torques_the_known_combination_is_reported():
    session, motion, truth = walk()
    found = identified(without(session, "joints", "torque"), motion)
    strength = found.estimates["motor_strength"]
    assert abs(strength.value - 0.9 * 1.08) < 0.05 and "times kp_factor" in strength.note
    assert error(found, "action_delay_s", truth) < 0.002
    assert np.isnan(found.estimates["kp_factor"].value).all()


def test_without_targets_the_body_is_still_found():
    session, motion, truth = walk()
    found = identified(replace(session, channels={name: session.channels[name] for name in ("joints", "imu")}), motion)
    assert error(found, "payload_kg", truth) < 0.5
    assert "targets" in found.estimates["action_delay_s"].note and found.replay.empty


def test_without_an_imu_the_drives_are_still_found():
    session, _, truth = walk()
    found = identified(replace(session, channels={k: v for k, v in session.channels.items() if k != "imu"}), None)
    assert error(found, "kp_factor", truth) < 0.01
    assert np.isnan(found.estimates["payload_kg"].value).all()
    assert any("accelerometer" in finding.fix for finding in found.findings)


def test_without_ticks_the_delay_says_that_inference_is_missing():
    session, motion, truth = walk()
    delay = identified(without(session, "policy", "state_time"), motion).estimates["action_delay_s"]
    assert delay.low < truth["action_delay_s"] < delay.high and "inference" in delay.note


def test_gains_come_from_the_policy_if_the_log_has_none():
    session, motion, truth = walk()
    bare = without(without(session, "targets", "kp", "kd"), "joints", "torque")
    with pytest.raises(MissingChannel, match=r"targets\.kp"):
        identified(bare, motion)
    assert error(identified(bare, motion, controller=controller()), "action_delay_s", truth) < 0.002


def test_a_slow_log_with_gaps_gives_wider_intervals_and_no_wrong_number(found):
    session, motion, truth = walk()
    thinned = {}
    for name in ("joints", "imu"):
        tick = session.channels[name]["tick"]
        thinned[name] = session.channels[name].rows((tick % 5 == 0) & (tick % 1500 > 120))
    slow = identified(replace(session, channels=session.channels | thinned), motion)
    assert error(slow, "action_delay_s", truth) < 0.003
    assert error(slow, "payload_kg", truth) < 0.6
    assert width(slow, "armature_kgm2") > width(found, "armature_kgm2")


def test_a_robot_that_only_stands_shows_no_armature_and_no_wrong_mass():
    session, motion, truth = walk(speed=0.0)
    estimates = identified(session, motion).estimates
    for name in ("payload_kg", "motor_strength", "torso_com_shift_m"):
        assert not np.any((truth[name] < estimates[name].low - 0.003) | (truth[name] > estimates[name].high + 0.003))
    assert np.isnan(estimates["armature_kgm2"].value).all()
    assert not estimates["friction"].high < truth["friction"]


def test_a_long_log_is_fitted_on_its_liveliest_part(monkeypatch):
    monkeypatch.setattr(excerpt, "MAX_FIT_S", 6.0)
    session, motion, truth = walk()
    found = identified(session, motion)
    assert found.replay["window"].nunique() <= 24
    assert error(found, "payload_kg", truth) < 0.5


def test_the_same_seed_gives_the_same_intervals(found):
    again = identified(*walk()[:2])
    assert np.array_equal(again.estimates["armature_kgm2"].high, found.estimates["armature_kgm2"].high)


def test_a_weighed_session_lends_its_strength_to_the_others(found):
    session, motion, _ = walk(seed=1, payload_kg=0.5)
    weighed = identified(session, motion, mass_kg=ROBOT.mass + 0.5)
    together = pool([found.estimates, weighed.estimates])
    strength = together["motor_strength"]
    assert strength.low < 0.9 < strength.high < strength.low + width(found, "motor_strength") / 2
    assert "payload_kg" not in together


def test_the_proposed_ranges_hold_more_of_what_the_robot_did(found):
    trained = {"action_delay_s": np.array([[0, 0.005]]), "payload_kg": np.array([[-1, 0.5]])}
    proposed = propose([found.estimates], trained, nominal(ROBOT))
    metrics = try_ranges(found.held_out, trained, proposed, nominal(ROBOT), backend())
    assert metrics["within_trained_ranges_share"] < 0.4 < 0.7 < metrics["within_proposed_ranges_share"]
