from dataclasses import replace

import numpy as np
import pytest

from analysis.simulated import along_x, ordinary_robot, simulate_session
from benchmarks.checks import begun_late, targets_only, without
from policies.logged import replay_logged
from policies.runtime import load_policy
from policies.steps import sensors_at
from recorder.errors import MissingChannel
from tests.policies import tiny
from twin.attempts import find_attempts
from twin.clock import align
from twin.robot import load_robot
from twin.scene import Scene

ROBOT = load_robot("lite3")


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return load_policy(tiny.write(tmp_path_factory.mktemp("tiny")))


@pytest.fixture(scope="module")
def session(policy):
    controller = policy.controller(ROBOT, 1)
    session, _ = simulate_session(ROBOT, controller, Scene.floor(), ordinary_robot(ROBOT), 4, along_x(), depth_hz=15)
    frames = list(session.depth.read(range(len(session.depth))))
    return replace(session, depth=replace(session.depth, read=lambda indices: (frames[index] for index in indices)))


def replay(policy, session):
    session = align(session)
    return replay_logged(policy, ROBOT, session, find_attempts(session)[0])


def error(run, session):
    return abs(run.action - session.channels["policy"]["action"][-len(run.action) :]).max(1)


@pytest.mark.parametrize("absent", [(), ("observation",), ("command",), ("action",), ("observation", "action")])
def test_the_logged_actions_come_back(policy, session, absent):
    run, log = replay(policy, without(session, *absent)), session.channels["policy"]
    assert run.drove
    assert error(run, session).max() < 1e-4
    np.testing.assert_allclose(run.command, log["command"], atol=1e-6)
    np.testing.assert_array_equal(run.depth_index, log["depth_frame"])


def test_a_recording_that_begins_mid_run_catches_up(policy, session):
    errors = error(replay(policy, begun_late(session, 1.13)), session)
    assert errors[0] > 1e-3
    assert errors[60:].max() < 1e-4


def test_lost_state_packets_are_bridged(policy, session):
    channels = {name: channel.rows(np.arange(len(channel)) % 140 != 19) for name, channel in session.channels.items()}
    lossy = replace(session, channels=session.channels | {name: channels[name] for name in ("joints", "imu")})
    assert 0 < error(replay(policy, without(lossy, "observation")), session).max() < 0.01


def test_a_camera_that_counts_from_zero_again(policy, session):
    log = session.channels["policy"]
    log = replace(log, signals=log.signals | {"depth_frame": log["depth_frame"] % 31})
    depth = replace(session.depth, number=session.depth.number % 31)
    restarted = replace(session, channels=session.channels | {"policy": log}, depth=depth)
    assert error(replay(policy, restarted), session).max() < 1e-4


def test_targets_alone_give_the_steps(policy, session):
    run = replay(policy, targets_only(session))
    np.testing.assert_allclose(run.time[-100:], align(session).channels["policy"].time[-100:], atol=1e-5)
    assert np.median(error(run, session)) < 0.05


@pytest.mark.parametrize("step", [0, 1, 100, 123])
def test_a_controller_goes_on_from_the_memory_at_any_step(policy, session, step):
    run, session = replay(policy, session), align(session)
    controller = policy.controller(ROBOT, 2, run.memory_at(run.time[step]))
    for row in range(step, step + 8):
        depth = np.stack(list(session.depth.metres([run.depth_index[row]] * 2)))
        decision = controller.act(sensors_at(session, run.state_time[[row, row]]), run.command[[row, row]], depth)
        np.testing.assert_allclose(decision.target, run.target[[row, row]], atol=1e-4)


def test_another_policy_sees_the_log_in_its_own_terms(session):
    run, log = replay(load_policy("lite3_vendor_ppo"), session), session.channels["policy"]
    sent = np.tile([0, -0.7, 1.4], 4) + 0.25 * log["action"]
    pose, scale = np.tile([0, -0.65, 1.3], 4), np.tile([0.125, 0.25, 0.25], 4)
    assert not run.drove
    np.testing.assert_allclose(run.observation[:, 6:9], log["command"], atol=1e-6)
    np.testing.assert_allclose(run.observation[1:, 33:], (sent[:-1] - pose) / scale, atol=1e-5)


def test_another_policy_runs_at_its_own_rate(session, tmp_path):
    entries = tiny.changed(tiny.manifest() | {"rate_hz": 25}, "observation.history.order", "newest_first")
    slow = load_policy(tiny.write(tmp_path, tiny.changed(entries, "depth.invalid", "near")))
    np.testing.assert_allclose(np.diff(replay(slow, session).time), 0.04, atol=1e-5)


def test_what_is_missing_is_named(policy, session):
    with pytest.raises(MissingChannel, match="no depth"):
        replay(policy, replace(session, depth=None))
    channels = {name: channel for name, channel in without(session, "observation").channels.items() if name != "imu"}
    with pytest.raises(MissingChannel, match=r"imu\.gyro, imu\.quat_xyzw"):
        replay(policy, replace(session, channels=channels))
