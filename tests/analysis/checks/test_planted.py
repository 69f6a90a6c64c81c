"""Each faulty deployment really drives the simulated robot."""

import re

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
    session = planted(None, policy, seed=1)
    for part in (session, begun_late(session, 0.9), *(poorer(session) for poorer in POORER_LOGS.values())):
        assert not faults(check(part, policy))


@pytest.mark.parametrize("name", ["term_scale", "joint_order", "quaternion_order"])
def test_a_fault_shows_without_ticks(blind, name):
    assert FAULTS[name].code in faults(check(POORER_LOGS["no tick"](planted(name, blind, seed=1)), blind))


def test_another_policy_than_the_one_that_ran(blind, seeing):
    assert "wrong_checkpoint" in faults(check(planted(None, seeing, seed=0), blind))


def test_observations_that_were_logged_before_their_scaling_are_no_fault(blind):
    session = planted(None, blind, seed=0)
    session.channels["policy"]["observation"][:, 21:33] /= 0.05
    assert [finding.code for finding in check(session, blind)] == ["observation_logged_differently"]
