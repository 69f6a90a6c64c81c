from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.simulated import along_x, ordinary_robot, simulate_session
from policies.runtime import load_policy
from recorder.errors import MissingChannel
from recorder.session import Channel, Session
from twin.clock import align
from twin.parameters import stack, with_values
from twin.replay.actions import WINDOW_S, cut_windows, replayable, tile
from twin.replay.commands import commands_of
from twin.robot import load_robot
from twin.scene import Scene
from twin.simulators.choice import backend

ROBOT = load_robot("lite3")
GAINS = np.full(12, 20.0), np.full(12, 0.5)


def told(time, target, **signals):
    rows = {name: np.outer(values, np.ones(12)) for name, values in (signals | {"position": target}).items()}
    return Session(ROBOT.description, {"targets": Channel(np.array(time, float), rows)})


@given(st.floats(-1, 3), st.floats(0.001, 1))
def test_the_mean_target_is_the_integral_of_the_steps(start, duration):
    epoch = 1.8e9
    commands = commands_of(told(epoch + np.array([0, 1, 1.5]), [1, 3, -2]), GAINS)
    moments = start + duration * (np.arange(4000) + 0.5) / 4000
    expected = np.select([moments < 1, moments < 1.5], [1, 3], -2).mean()
    assert np.allclose(commands.mean_target(np.array([epoch + start]), duration), expected, atol=3e-3)


def test_feed_forward_torque_and_target_speed_move_the_target():
    commands = commands_of(told([0], [1], torque=[2], velocity=[4]), GAINS)
    assert np.allclose(commands.mean_target(np.array([1.0]), 0.01), 1 + (2 + 0.5 * 4) / 20)


def test_a_repeated_command_dates_from_the_state_that_its_step_read():
    session = told([0.003, 0.004, 0.005, 0.023, 0.024, 0.5], [1, 1, 1, 2, 2, 3])
    steps = Channel(np.array([0.003, 0.023]), {"state_time": np.array([0, 0.02])})
    commands = commands_of(replace(session, channels=session.channels | {"policy": steps}), GAINS)
    assert commands.time.tolist() == [0, 0.02, 0.5] and not commands.lack_inference


def test_windows_with_a_gap_or_a_change_of_gains_are_left_out():
    session = told([0, 0.6], [1, 1], kp=[80, 20], kd=[1, 1])
    time = np.arange(0, 2.01, 0.005)
    time = time[(time < 1.3) | (time > 1.4)]
    session.channels["joints"] = Channel(time, {"position": np.zeros((len(time), 12))})
    kept = replayable(session, commands_of(session), tile(np.array([[0, 2.3]]), 0.25), 0.25)
    assert kept.tolist() == [0, 0.25, 0.75, 1, 1.5, 1.75]


@pytest.fixture(scope="module")
def walk():
    scene = Scene.floor() + Scene.slab((1, 9), (-2, 2), (0, 0.04))
    controller = load_policy("lite3_vendor_ppo").controller(ROBOT, 1)
    session, truth = simulate_session(ROBOT, controller, scene, ordinary_robot(ROBOT), 5, along_x(0.7), None)
    return align(session), truth


class Map:
    def __init__(self, scene):
        self.whole = scene

    def scene(self, start, end):
        return self.whole


def windows_of(walk, terrain):
    session, truth = walk
    starts = tile(np.array([[truth.time[0] + 0.6, truth.time[-1]]]), WINDOW_S)
    return cut_windows(session, ROBOT, commands_of(session), truth.motion(), terrain, starts), len(starts)


def test_the_true_robot_repeats_itself_and_a_late_one_does_not(walk):
    (windows,), count = windows_of(walk, Map(walk[1].scene))
    true = walk[1].parameters
    errors = windows.replay(stack([true, with_values(true, {"action_delay_s": 0.02})]), backend()) - windows.measured
    right, late = np.median(np.sqrt(np.mean(errors**2, axis=(2, 3))), axis=1)
    assert len(windows.time) >= count - 2
    assert right < 0.008 and late > 3 * right


def test_windows_are_left_out_where_the_map_misses_the_feet(walk):
    (windows,), count = windows_of(walk, Map(Scene.floor()))
    assert 0 < len(windows.time) < count - 4
    assert windows.start.position[:, 0].max() < 1.1


def test_a_robot_on_the_ground_needs_its_motion(walk):
    with pytest.raises(MissingChannel, match="motion"):
        cut_windows(walk[0], ROBOT, commands_of(walk[0]), None, None, walk[1].time[200:201])
