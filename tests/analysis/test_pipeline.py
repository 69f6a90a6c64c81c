"""Logs as they come from the field: spoilt, miswired, or short of signals."""

from dataclasses import replace

import numpy as np
import pytest

from analysis import tables
from analysis.needs import lacking
from analysis.options import Options
from analysis.pipeline import analyze
from analysis.simulated import along_x, ordinary_robot, simulate_session
from analysis.study import Setup, Study
from analysis.what_if import what_if
from policies.runtime import load_policy
from recorder.errors import InputError, MissingChannel
from recorder.writer import write_session
from twin.robot import load_robot
from twin.scene import Scene

VENDOR, DELAY_S, PAYLOAD_KG = "lite3_vendor_ppo", 0.012, 1.5


@pytest.fixture(scope="module")
def walk():
    robot = load_robot("lite3")
    body = ordinary_robot(robot, action_delay_s=DELAY_S, payload_kg=PAYLOAD_KG)
    return simulate_session(robot, load_policy(VENDOR).controller(robot, 1), Scene.floor(), body, 5, along_x(0.6), None)


def analysed(session, folder, policy=None):
    write_session(folder / "run.mcap", session)
    return analyze([folder / "run.mcap"], folder / "results", Options(policy=policy))


def changed(session, change):
    return replace(session, channels={name: change(name, one) for name, one in session.channels.items()})


def not_numbers(name, channel):
    def holed(values):
        return np.where((np.arange(len(values)) % 97 == 50)[:, None], np.nan, values)

    return replace(channel, signals={k: holed(v) if v.ndim == 2 else v for k, v in channel.signals.items()})


def twice_and_swapped(name, channel):
    rows = np.arange(len(channel))
    rows[10:-1:20], rows[11::20] = rows[11::20].copy(), rows[10:-1:20].copy()
    return channel.rows(rows.repeat(1 + (rows % 7 == 0)))


def a_second_lost(name, channel):
    return channel.rows(np.abs(channel.time % 100 - 2.7) > 0.5)


def clock_steps_back(name, channel):
    return replace(channel, time=channel.time - 2 * (channel.time % 100 > 3))


@pytest.mark.parametrize("spoil", [not_numbers, twice_and_swapped, a_second_lost, clock_steps_back])
def test_a_spoilt_log_gives_the_true_values_and_no_fault(walk, tmp_path, spoil):
    results = analysed(changed(walk[0], spoil), tmp_path, VENDOR)
    assert [finding.code for finding in results.summary.findings if finding.severity == "fault"] == []
    assert results.estimates["action_delay_s"].value == pytest.approx(DELAY_S, abs=0.001)
    assert results.estimates["payload_kg"].value == pytest.approx(PAYLOAD_KG, abs=0.5)
    for name in ("joints", "measured", "estimated", "twin_as_fitted"):
        assert (np.diff(results.table(name)["time"]) > 0).all()
    measured = results.table("measured")
    error = measured["vx"] - walk[1].motion().at(measured["time"].to_numpy()).velocity[:, 0]
    assert error.abs().quantile(0.99) < 0.05


def test_a_pause_of_a_day_costs_no_height_maps_and_they_claim_nothing_within_it(walk, tmp_path, monkeypatch):
    def paused(name, channel):
        later = 86400 * (channel.time % 100 > 3)
        ticks = {"tick": channel["tick"] + 1000 * later} if "tick" in channel else {}
        return replace(channel, time=channel.time + later, signals=channel.signals | ticks)

    monkeypatch.setattr(tables, "_PIECE_ROWS", 700)
    results = analysed(changed(walk[0], paused), tmp_path)
    maps, seconds = results.height_maps, results.height_maps["time"] - results.summary.start
    assert len(seconds) < 1000
    assert np.isnan(maps["measured"][(seconds > 4) & (seconds < 86402)]).all()
    assert np.isfinite(maps["measured"][seconds < 2.5]).any()
    assert results.table("joints")["q_2"].tolist() == walk[0].channels["joints"]["position"][:, 2].tolist()


def test_a_miswired_log_gives_no_parameter_and_no_range(walk, tmp_path):
    def scalar_first(name, channel):
        wrong = {"quat_xyzw": np.roll(channel["quat_xyzw"], 1, 1)} if name == "imu" else {}
        return replace(channel, signals=channel.signals | wrong)

    results = analysed(changed(walk[0], scalar_first), tmp_path)
    assert results.summary.findings[0].code == "quaternion_order"
    assert not results.estimates and not results.proposed_ranges


def test_a_what_if_refuses_a_session_that_was_overwritten(walk, tmp_path):
    results = analysed(walk[0], tmp_path)
    results.session_path.unlink()
    write_session(results.session_path, changed(walk[0], lambda _, one: replace(one, time=one.time + 60)))
    with pytest.raises(InputError, match="has changed"):
        what_if(results, results.summary.start, {}, VENDOR)


def test_the_twin_as_trained_goes_by_the_ranges_that_are_given(walk, tmp_path):
    (tmp_path / "ranges.yaml").write_text("action_delay_s: [0.02, 0.04]")
    study = Study(walk[0], Setup.load(Options(policy=VENDOR, ranges=tmp_path / "ranges.yaml")))
    assert study.nominal["action_delay_s"] == pytest.approx(0.03)


def test_a_new_depth_image_changes_the_fingerprint(tmp_path):
    (tmp_path / "depth").mkdir()
    setup = Setup.load(Options())
    before = setup.fingerprint([tmp_path])
    (tmp_path / "depth/1.png").touch()
    assert setup.fingerprint([tmp_path]) != before


STAGES = {
    "measured motion": "measured",
    "policy on the logs": "runs",
    "identification": "identification",
    "closed-loop twins": "twins",
}


@pytest.mark.parametrize(
    "dropped",
    [
        "joints",
        "imu",
        "targets",
        "policy",
        "imu.quat_xyzw",
        "imu.accel",
        "imu.gyro",
        "imu.accel imu.quat_xyzw",
        "joints.torque targets",
        "joints.velocity policy.observation",
        "imu.quat_xyzw policy.observation",
        "policy.command",
        "policy.action targets",
    ],
)
def test_info_promises_just_what_the_stages_can_do(walk, dropped):
    channels = {
        name: replace(one, signals={k: v for k, v in one.signals.items() if f"{name}.{k}" not in dropped.split()})
        for name, one in walk[0].channels.items()
        if name not in dropped.split()
    }
    study = Study(replace(walk[0], channels=channels), Setup.load(Options(policy=VENDOR)))
    study.checks = []
    lacks = lacking({f"{name}.{signal}" for name, one in channels.items() for signal in one.signals}, False)

    def runs(stage):
        try:
            return getattr(study, stage) is not None
        except MissingChannel:
            return False

    assert {name: not lacks[name] for name in STAGES} == {name: runs(stage) for name, stage in STAGES.items()}
