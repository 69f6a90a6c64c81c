import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from policies.manifest import parse_manifest
from policies.observation import History, ObservationBuilder, newest_observation, observation_inputs
from tests.policies import tiny
from twin.controller import Sensors


def manifest_with(path, value):
    return parse_manifest(tiny.changed(tiny.manifest(), path, value), "")


@given(st.permutations(range(12)))
def test_joints_are_matched_by_name(order):
    builder = ObservationBuilder(manifest_with("joints", [tiny.JOINTS[j] for j in order]), tuple(tiny.JOINTS))
    angles, zeros = np.arange(12.0)[None], np.zeros((1, 3))
    observation = builder.build(Sensors(zeros, zeros, angles, 20 * angles), zeros, 0 * angles)
    np.testing.assert_allclose(observation[0, 9:21] + [0, -0.7, 1.4] * 4, order, atol=1e-5)
    np.testing.assert_allclose(observation[0, 21:33], order, atol=1e-5)
    np.testing.assert_allclose(builder.target(observation[:, 9:21] / 0.25), angles, atol=1e-5)
    np.testing.assert_allclose(builder.target(builder.action_of(angles)), angles, atol=1e-9)


@given(st.floats(-3, 3), st.floats(-1.5, 1.5), st.integers(0, 10_000))
def test_attitude_constant_and_clock_terms(roll, pitch, step):
    terms = [
        {"name": "roll_pitch"},
        {"name": "constant", "value": [7], "offset": 1},
        {"name": "clock", "period_s": 0.8},
    ]
    builder = ObservationBuilder(manifest_with("observation.terms", terms), tuple(tiny.JOINTS))
    gravity = Rotation.from_euler("xyz", [roll, pitch, 2.0]).apply([[0, 0, -1.0]], inverse=True)
    phase = 2 * np.pi * step * 0.02 / 0.8
    built = builder.build(Sensors(None, gravity, None, None), np.zeros((1, 3)), None, step)
    np.testing.assert_allclose(built[0], [roll, pitch, 8, np.sin(phase), np.cos(phase)], atol=1e-5)


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ({}, [1, 2, 11, 12, 21, 22]),
        ({"order": "newest_first"}, [21, 22, 11, 12, 1, 2]),
        ({"group_by": "term"}, [1, 11, 21, 2, 12, 22]),
        ({"group_by": "term", "order": "newest_first"}, [21, 11, 1, 22, 12, 2]),
    ],
)
def test_history_layouts(layout, expected):
    terms = [{"name": "constant", "value": [0]}] * 2
    spec = manifest_with("observation", {"input": "x", "terms": terms, "history": {"length": 3, **layout}}).observation
    laid_out = observation_inputs(spec, np.array([[[1, 2], [11, 12], [21, 22]]]))["x"]
    assert laid_out.tolist() == [expected]
    assert newest_observation(spec, laid_out).tolist() == [[21, 22]]


@pytest.mark.parametrize(("zeros", "restarted"), [(False, [3, 3, 3]), (True, [0, 0, 3])])
def test_one_robot_restarts_and_the_other_goes_on(zeros, restarted):
    history = History(2, 3, (), zeros)
    history.push(np.array([1, 1]))
    before = history.push(np.array([2, 2]))
    history.reset(np.array([1]))
    assert history.push(np.array([3, 3])).tolist() == [[1, 2, 3], restarted]
    assert before[1, 1:].tolist() == [1, 2]
