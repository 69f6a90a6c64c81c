"""Each faulty deployment really drives the simulated robot."""

import re
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.checks import POORER_LOGS, begun_late, check, planted
from benchmarks.faults import FAULTS
from policies.runtime import load_policy


@pytest.fixture(scope="module")
def blind():
    return load_policy("lite3_vendor_ppo")


@pytest.fixture(scope="module")
def seeing(shared):
    return load_policy(shared / "policies/lite3_pie_reference")


@pytest.fixture(scope="module")
def sound(seeing):
    """With its frames drawn once."""
    session = planted(None, seeing, seed=1)
    frames = list(session.depth.read(range(len(session.depth))))
    return replace(session, depth=replace(session.depth, read=lambda indices: (frames[index] for index in indices)))


def faults(findings):
    return {finding.code: finding for finding in findings if finding.severity == "fault"}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_named_and_no_other(request, name):
    policy = request.getfixturevalue("seeing" if FAULTS[name].needs_depth else "blind")
    findings = check(planted(name, policy, seed=0), policy)
    (found,) = (finding for finding in findings if finding.code == FAULTS[name].code)
    assert faults(findings).keys() <= {found.code}
    assert found.fix and found.time and re.search(r"\d s\b", found.message)
    spoils_the_fit = {"joint_order", "joint_sign", "motors_not_following", "joint_zero_jump", "second_controller"}
    assert found.blocks_fit == (found.code in spoils_the_fit)


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("term_unit", r"angular_velocity .* 57\.3 times .*degrees"),
        ("joint_sign", "FL_HipX_joint, FR_HipX_joint, HL_HipX_joint, HR_HipX_joint has the opposite sign"),
        ("zero_jump", r"HR_HipY_joint jumps by \+0\.05\d rad at 1\.78 s"),
        ("gains", "kp is 20, not 30, on all joints"),
    ],
)
def test_a_finding_gives_the_place_and_the_size(blind, name, told):
    assert re.search(told, faults(check(planted(name, blind, seed=0), blind))[FAULTS[name].code].message)


@pytest.mark.parametrize("kind", ["blind", "seeing"])
def test_a_sound_run_is_not_accused_however_poor_its_log(request, kind):
    policy = request.getfixturevalue(kind)
    session = request.getfixturevalue("sound") if kind == "seeing" else planted(None, policy, seed=1)
    for part in (session, begun_late(session, 0.9), *(poorer(session) for poorer in POORER_LOGS.values())):
        assert not faults(check(part, policy))


@pytest.mark.parametrize("name", ["term_scale", "joint_order", "quaternion_order"])
def test_a_fault_shows_without_ticks(blind, name):
    assert FAULTS[name].code in faults(check(POORER_LOGS["no tick"](planted(name, blind, seed=1)), blind))


def test_another_policy_than_the_one_that_ran(blind, sound):
    assert "wrong_checkpoint" in faults(check(sound, blind))


def test_observations_that_were_logged_before_their_scaling_are_no_fault(blind):
    session = planted(None, blind, seed=0)
    session.channels["policy"]["observation"][:, 21:33] /= 0.05
    assert [finding.code for finding in check(session, blind)] == ["observation_logged_differently"]


def test_a_log_of_the_whole_history_in_the_wrong_order_accuses_the_history_alone(seeing):
    session = planted("history_layout", seeing, seed=0)
    log = session.channels["policy"]
    newest_first = (np.arange(len(log))[:, None] - np.arange(10)).clip(0)
    log.signals["observation"] = log["observation"][newest_first].reshape(len(log), -1)
    assert list(faults(check(session, seeing))) == ["history_layout"]


@pytest.mark.parametrize(("far", "told"), [(2, []), (3, ["With depth.range_m: [0, 3], 0.0% is left."])])
def test_the_depth_input_that_the_tap_logged_is_compared_directly(seeing, sound, far, told):
    session = replace(sound, channels=dict(sound.channels))
    log = session.channels["policy"].rows(slice(None, None, 25))
    rows, columns = np.arange(48) * 5 + 2, ((np.arange(64) + 0.5) * 424 / 64).astype(int)
    metres = np.stack(list(session.depth.metres(log["depth_frame"])))[:, rows][:, :, columns]
    prepared = np.where(metres > 0, metres, far).clip(0, far) / far - 0.5
    session.channels["policy_depth"] = replace(log, signals={"prepared": prepared, "depth_frame": log["depth_frame"]})
    assert [finding.message[-41:] for finding in faults(check(session, seeing)).values()] == told
