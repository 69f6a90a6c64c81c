"""The vendor's blind policy walks on flat ground and cannot jump, so each outcome is known beforehand."""

import numpy as np
import pytest

from policies.runtime import load_policy
from recorder.errors import InputError
from twin.parameters import batch, nominal, with_values
from twin.replay.closed_loop import Launch, Outcome, run_twins
from twin.replay.operator import Operator, Route
from twin.robot import load_robot
from twin.scene import Scene
from twin.simulators.mujoco_batch import MujocoSimulator
from twin.state import standing

SPEED = 0.6
TIME = np.arange(0, 8, 0.02)
FORWARD = np.tile([SPEED, 0, 0], (len(TIME), 1))
STRAIGHT = Route(TIME, np.outer(TIME, [SPEED, 0]), 0 * TIME, FORWARD)


def run(scene, route=STRAIGHT, goal=None, seen_until_x=np.inf, steer=True, **values):
    robot = load_robot("lite3")
    controller = load_policy("lite3_vendor_ppo").controller(robot, 2)
    start = standing(robot, controller.default_pose[None])[0]
    launch = Launch(0, start, controller.default_pose, TIME[-1], 0, goal and np.array(goal))
    simulator, operator = MujocoSimulator(robot, scene, 2, 0.005), Operator(route, 0, 2, steer)
    parameters, rng = batch(with_values(nominal(robot), values), 2), np.random.default_rng(0)
    return run_twins(simulator, controller, parameters, launch, operator, lambda xy: xy[..., 0] < seen_until_x, rng)


@pytest.mark.parametrize(
    ("scene", "seen_until_x", "outcome", "success"),
    [
        (Scene.floor(), np.inf, Outcome.CLEARED, 1),
        (Scene.slab((-2, 1), (-3, 3), (-1, 0)), np.inf, Outcome.FELL, 0),
        (Scene.floor() + Scene.slab((0.8, 3), (-9, 9), (0, 1)), np.inf, Outcome.STUCK, 0),
        (Scene.floor(), 0.6, Outcome.LEFT_MAP, None),
    ],
    ids=["floor", "cliff", "wall", "unseen"],
)
def test_outcomes(scene, seen_until_x, outcome, success):
    rollout = run(scene, goal=[2, 0], seen_until_x=seen_until_x)
    assert list(rollout.outcome) == [outcome] * 2
    assert rollout.success() == success


def test_the_operator_holds_a_bend_that_the_recorded_commands_do_not():
    radius, angle = 4, SPEED * TIME / 4
    bend = Route(TIME, radius * np.column_stack([np.sin(angle), 1 - np.cos(angle)]), angle, FORWARD)

    def off_path(rollout):
        return np.abs(np.linalg.norm(rollout.reading.position[..., :2] - [0, radius], axis=-1) - radius).max()

    assert off_path(run(Scene.floor(), bend)) < 0.6
    assert off_path(run(Scene.floor(), bend, steer=False)) > 1.5


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"motor_strength": 30}, "diverged"),
        ({"payload_kg": -5.7}, "no mass"),
        ({"joint_velocity_noise_rads": 1e39}, "not a number"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_twin_that_blows_up_gets_no_outcome(values, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings there
    with pytest.raises(InputError, match=message):
        run(Scene.floor(), goal=[2, 0], **values)


def test_a_finished_twin_stands_still_and_changes_nothing_for_the_others():
    def beside(wanted):
        robot = load_robot("lite3")
        simulator, pose = MujocoSimulator(robot, Scene.floor(), 2, 0.005), np.tile(robot.stand_pose, (2, 1))
        simulator.configure(batch(nominal(robot), 2), np.full(12, 30), np.ones(12))
        simulator.reset(standing(robot, pose))
        return simulator.advance(np.tile(robot.stand_pose + 0.2, (2, 40, 1)), wanted).joint_position - pose

    both, second = beside(None), beside(np.array([False, True]))
    assert not second[0].any()
    assert np.abs(second[1]).max() > 0.1
    np.testing.assert_array_equal(second[1], both[1])
