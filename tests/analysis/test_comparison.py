import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.comparison import Beliefs, Comparison, worst_moments
from analysis.results import ObstacleResult
from twin.scan import DEFAULT_GRID

PERIOD = 0.02
TIME = np.arange(500) * PERIOD


def wave(time):
    return np.column_stack([np.sin(4 * time + phase) for phase in range(3)])


def compare(pieces, obstacles=()):
    comparison = Comparison(list(obstacles), DEFAULT_GRID, PERIOD)
    for piece in pieces:
        comparison.add(piece)
    return comparison.table("field")


def velocities(time, estimate, reference):
    return Beliefs(time, {"velocity": estimate}, {"velocity": reference}, np.ones((len(time), 4), bool))


def row(table, signal, group="all"):
    return table[(table["signal"] == signal) & (table["group"] == group)].iloc[0]


@given(st.floats(-0.15, 0.15), st.floats(-1, 1))
def test_lag_is_found_between_steps_whatever_the_bias(delay, bias):
    table = compare([velocities(TIME, wave(TIME - delay) + bias, wave(TIME))])
    assert row(table, "velocity")["lag_s"] == pytest.approx(delay, abs=0.002)


@given(st.integers(1, 499))
def test_pieces_of_any_length_add_up_to_the_whole(cut):
    error = np.random.default_rng(cut).normal(0.1, 0.2, (500, 3))
    table = compare(velocities(TIME[rows], error[rows], 0 * error[rows]) for rows in (slice(cut), slice(cut, None)))
    expected = [error[:, 0].mean(), np.sqrt(np.mean(error[:, 0] ** 2)), 500]
    assert row(table, "vx")[["bias", "rmse", "samples"]].tolist() == pytest.approx(expected)


def test_errors_are_split_by_obstacle_and_phase_and_unknown_samples_are_counted():
    reference, error = wave(TIME), np.zeros((500, 3))
    error[100:200] = [0.3, 0, 0.4]
    contact = np.ones((500, 4), bool)
    contact[100:150] = False
    estimate = reference + error
    reference[400:] = np.nan
    step = ObstacleResult(time=2, kind="step", size_m=0.3, outcome="cleared", start=1.99, end=3.99, attempt=0)

    beliefs = Beliefs(TIME, {"velocity": estimate}, {"velocity": reference}, contact)
    table = compare([beliefs], [step])

    assert row(table, "velocity")[["rmse", "samples", "left_out"]].tolist() == pytest.approx([0.25, 400, 100])
    assert row(table, "velocity", "step")["rmse"] == pytest.approx(0.5)
    assert row(table, "velocity", "none")["rmse"] == 0
    assert row(table, "vz", "flight")[["bias", "samples"]].tolist() == pytest.approx([0.4, 50])


def test_height_map_error_is_split_by_distance_and_cell_and_its_worst_moment_is_named():
    reference = np.zeros((500, len(DEFAULT_GRID)))
    estimate = reference + 0.1 * (DEFAULT_GRID[:, 0] > 0.99)
    estimate[321] *= 3
    beliefs = Beliefs(TIME, {"height_map": estimate}, {"height_map": reference}, np.ones((500, 4), bool))

    table = compare([beliefs])

    assert row(table, "height_map", "1 to 1.5 m")["bias"] == pytest.approx(0.1, abs=1e-3)
    assert row(table, "height_map", "0.5 to 1 m")["rmse"] == 0
    assert row(table, "height_map", "1.2, -0.1 m")["bias"] == pytest.approx(0.1, abs=1e-3)
    assert row(table, "height_map", "0, 0 m")["rmse"] == 0
    assert worst_moments([beliefs])[0].time == TIME[321]
