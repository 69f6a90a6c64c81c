from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from twin.actuator import MAX_DELAY_S, DelayLine, reported_torque
from twin.parameters import nominal, with_values
from twin.ranges import parse_ranges, sample
from twin.robot import load_robot
from twin.scene import Scene
from twin.simulators.mujoco_batch import MujocoSimulator
from twin.state import standing


def test_the_law_at_its_corners():
    """A 24 N·m motor whose line runs from 36 N·m at rest to nothing at 20 rad/s."""
    parameters = with_values(nominal(load_robot("lite3")), {"no_load_speed_rads": 20, "kp_factor": 0.5})
    cases = [(0.2, 1, 1), (9, 0, 24), (9, 10, 18), (9, 20, 0), (9, 25, -9), (-9, 10, -24), (-9, -10, -18)]
    error, speed, expected = np.array(cases).T[..., None]
    torque = reported_torque(error, speed, np.full(12, 20), np.ones(12), np.full(12, 24), parameters)
    np.testing.assert_allclose(torque, np.broadcast_to(expected, torque.shape), atol=1e-12)


@given(st.integers(0, 2**32 - 1), st.booleans())
def test_mujocos_native_motor_obeys_the_law(seed, speed_limited):
    robot, rng, count = load_robot("lite3"), np.random.default_rng(seed), 4
    spread = {name: [0.6, 1.4] for name in ("kp_factor", "kd_factor", "motor_strength")}
    spread |= {"stall_torque_factor": [1, 3], "encoder_offset_rad": [-0.1, 0.1]}
    spread |= {"no_load_speed_rads": [8, 30]} if speed_limited else {}
    parameters = sample(parse_ranges(spread, "test"), nominal(robot), count, rng)
    state = standing(robot, np.tile(robot.stand_pose, (count, 1)))
    state = replace(state, joint_velocity=rng.normal(0, 12, (count, 12)))
    kp, kd, target = rng.uniform(0, 60, (count, 12)), rng.uniform(0, 2, 12), rng.normal(0, 1, (count, 12))
    simulator = MujocoSimulator(robot, Scene.empty(), count, 0.002, True)
    simulator.configure(parameters, kp, kd)
    simulator.reset(state)
    error = target - state.joint_position - parameters["encoder_offset_rad"]
    expected = reported_torque(error, state.joint_velocity, kp, kd, robot.torque_limit, parameters)
    np.testing.assert_allclose(simulator.advance(target[:, None]).torque, expected, atol=2e-3)


@given(st.integers(0, round(MAX_DELAY_S * 1e4)), st.sampled_from([10, 25, 50, 200]))
def test_a_delay_line_gives_the_mean_of_the_late_signal_over_each_step(delay_ticks, step_ticks):
    """The independent answer is a signal at 10 kHz, shifted by whole ticks."""
    targets = np.random.default_rng(0).normal(size=(21, 1, 12))
    line = DelayLine(targets[0], np.array([delay_ticks * 1e-4]), step_ticks * 1e-4, 0.02)
    seen = np.concatenate([line.send(target)[0] for target in targets[1:]])
    fine = np.concatenate([targets[0].repeat(delay_ticks, 0), targets[1:, 0].repeat(200, 0)])[: 20 * 200]
    np.testing.assert_allclose(seen, fine.reshape(-1, step_ticks, 12).mean(1), atol=1e-9)


def test_resetting_one_robot_leaves_the_others_line_alone():
    line = DelayLine(np.zeros((2, 12)), np.array([0.03, 0.03]), 0.005, 0.02)
    line.send(np.ones((2, 12)))
    line.reset(np.array([1]), np.full((1, 12), 7.0), np.array([0.01]))
    np.testing.assert_allclose(line.send(np.full((2, 12), 2.0))[..., 0], [[0, 0, 1, 1], [7, 7, 2, 2]])
