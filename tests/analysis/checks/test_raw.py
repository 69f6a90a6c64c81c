"""Faults in the raw channels, as a wrong column map or a wrong driver leaves them, in simulated and in real logs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from analysis.checks import raw_checks
from benchmarks.checks import planted
from policies.runtime import load_policy
from recorder.importers import import_files
from recorder.reader import read_session
from twin.clock import align
from twin.robot import robot_of

MAPS = Path(__file__).parents[3] / "examples/maps"
RIGHT_FIRST = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]


def faults(session):
    findings = raw_checks(align(session), robot_of(session.robot))
    return {finding.code: finding for finding in findings if finding.severity == "fault"}


def altered(session, channel, signal, change):
    source = session.channels[channel]
    changed = replace(source, signals=source.signals | {signal: change(source[signal])})
    return replace(session, channels=session.channels | {channel: changed})


def held_from_halfway(values):
    return values[np.minimum(np.arange(len(values)), len(values) // 2)]


@pytest.fixture(scope="module")
def simulated():
    return planted(None, load_policy("lite3_vendor_ppo"), seed=0)


@pytest.fixture(scope="module")
def real(shared, tmp_path_factory):
    def read(folder, file):
        out = tmp_path_factory.mktemp("real") / "session.mcap"
        import_files([shared / "data" / folder / file], out, map_file=MAPS / f"{folder}.yaml")
        return read_session(out)

    return read


@pytest.fixture(scope="module")
def go1(real):
    return real("go1_trot_mocap", "")


WITHOUT_ATTITUDE = [
    ("imu", "gyro", np.degrees, "imu_mismatch"),
    ("imu", "accel", lambda accel: accel / 9.81, "imu_mismatch"),
    ("imu", "gyro", held_from_halfway, "sensor_frozen"),
    ("joints", "position", lambda angles: -angles, "joint_out_of_range"),
]
SENSOR_FAULTS = [
    *WITHOUT_ATTITUDE,
    ("imu", "gyro", lambda gyro: gyro[:, [1, 0, 2]], "imu_mismatch"),
    ("imu", "quat_xyzw", lambda quat: np.roll(quat, 1, 1), "quaternion_order"),
    ("imu", "quat_xyzw", lambda quat: np.roll(quat, -1, 1), "quaternion_order"),
    ("joints", "velocity", lambda rates: rates[:, RIGHT_FIRST], "joint_rate_mismatch"),
    ("joints", "velocity", lambda rates: rates * np.tile([-1, 1, 1], 4), "joint_rate_mismatch"),
]


@pytest.mark.parametrize(("channel", "signal", "change", "code"), SENSOR_FAULTS)
def test_a_sensor_that_contradicts_the_others(simulated, channel, signal, change, code):
    assert faults(altered(simulated, channel, signal, change))[code].blocks_fit


@pytest.mark.parametrize(("channel", "signal", "change", "code"), WITHOUT_ATTITUDE)
def test_the_same_slips_in_a_real_log(go1, channel, signal, change, code):
    assert code in faults(altered(go1, channel, signal, change))


def test_targets_logged_in_another_order_than_they_were_sent(simulated):
    found = faults(altered(simulated, "targets", "position", lambda targets: targets[:, RIGHT_FIRST]))
    assert "FL_Knee_joint follows FR_Knee_joint" in found["joint_order"].message


def test_torque_from_a_controller_that_the_log_does_not_show(simulated):
    twitch = 8 * np.sign(np.sin(0.1 * np.arange(len(simulated.channels["joints"]))))[:, None]
    assert "second_controller" in faults(altered(simulated, "joints", "torque", lambda torque: torque + twitch))


def test_a_glitch_or_a_gap_is_no_jump_of_the_zero(simulated):
    glitch = 0.3 * (np.arange(len(simulated.channels["joints"])) == 2000)[:, None] * (np.arange(12) == 4)
    assert not faults(altered(simulated, "joints", "position", lambda angles: angles + glitch))
    joints = simulated.channels["joints"]
    assert not faults(replace(simulated, channels={"joints": joints.rows(np.arange(len(joints)) // 200 != 9)}))


@pytest.mark.parametrize("rows", [1, 2, 30])
def test_a_few_samples_accuse_nobody(simulated, rows):
    assert not faults(
        replace(simulated, channels={name: c.rows(slice(rows)) for name, c in simulated.channels.items()})
    )


def test_real_motors_that_stop_following_are_caught_and_not_fitted(real):
    found = faults(real("go2_policy_logs", "motors_not_following.csv"))
    assert list(found) == ["motors_not_following"]
    assert found["motors_not_following"].blocks_fit


def test_sound_real_logs_are_not_accused(real, go1):
    for session in (go1, real("go2_policy_logs", "trot_in_place.csv"), real("go2_hanging_sweeps", "xing_traj_0.npz")):
        assert not faults(session)


def test_a_zero_that_jumps_where_the_drive_differentiates_its_encoder(simulated):
    joints = simulated.channels["joints"]
    jump = 0.1 * (np.arange(len(joints)) >= 2000)[:, None] * (np.arange(12) == 5)
    session = altered(simulated, "joints", "position", lambda angles: angles + jump)
    spike = np.convolve(np.diff(jump[:, 5], prepend=0) / 0.001, np.full(8, 1 / 8))[: len(joints), None]
    session = altered(session, "joints", "velocity", lambda rates: rates + spike * (np.arange(12) == 5))
    assert "FR_Knee_joint jumps by +0.100" in faults(session)["joint_zero_jump"].message


def test_a_crash_that_jolts_a_whole_leg_is_no_jump_of_the_zero(simulated):
    jolt = (np.arange(len(simulated.channels["joints"])) >= 2000)[:, None] * np.r_[0, 0.13, -0.12, np.zeros(9)]
    assert "joint_zero_jump" not in faults(altered(simulated, "joints", "position", lambda angles: angles + jolt))
