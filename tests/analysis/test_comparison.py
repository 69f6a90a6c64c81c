import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.comparison import Beliefs, compare, lag, worst_moments
from analysis.results import ObstacleResult
from twin.scan import DEFAULT_GRID

PERIOD = 0.02
TIME = np.arange(500) * PERIOD


def wave(time):
    return np.column_stack([np.sin(4 * time + phase) for phase in range(3)])


def row(table, signal, group="all"):
    return table[(table["signal"] == signal) & (table["group"] == group)].iloc[0]


@given(st.floats(-0.15, 0.15), st.floats(-1, 1))
def test_lag_is_found_between_steps_whatever_the_bias(delay, bias):
    found = lag(wave(TIME - delay) + bias, wave(TIME), np.ones((1, 1), bool), PERIOD)
    assert found == pytest.approx(delay, abs=0.002)


def test_errors_are_split_by_obstacle_and_phase_and_unknown_samples_are_counted():
    reference, error = wave(TIME), np.zeros((500, 3))
    error[100:200] = [0.3, 0, 0.4]
    contact = np.ones((500, 4), bool)
    contact[100:150] = False
    estimate = reference + error
    reference[400:] = np.nan
    step = ObstacleResult(time=2, kind="step", size_m=0.3, outcome="cleared", start=1.99, end=3.99, attempt=0)

    beliefs = Beliefs(TIME, {"velocity": estimate}, {"velocity": reference}, contact)
    table = compare(beliefs, "field", [step], DEFAULT_GRID, PERIOD)

    assert row(table, "velocity")[["rmse", "samples", "left_out"]].tolist() == pytest.approx([0.25, 400, 100])
    assert row(table, "velocity", "step")["rmse"] == pytest.approx(0.5)
    assert row(table, "velocity", "none")["rmse"] == 0
    assert row(table, "vz", "flight")[["bias", "samples"]].tolist() == pytest.approx([0.4, 50])


def test_height_map_error_is_split_by_distance_and_cell_and_its_worst_moment_is_named():
    reference = np.zeros((500, len(DEFAULT_GRID)))
    estimate = reference + 0.1 * (DEFAULT_GRID[:, 0] > 0.99)
    estimate[321] *= 3
    beliefs = Beliefs(TIME, {"height_map": estimate}, {"height_map": reference}, np.ones((500, 4), bool))

    table = compare(beliefs, "field", [], DEFAULT_GRID, PERIOD)

    assert row(table, "height_map", "1 to 1.5 m")["bias"] == pytest.approx(0.1, abs=1e-3)
    assert row(table, "height_map", "0.5 to 1 m")["rmse"] == 0
    assert row(table, "height_map", "1.2, -0.1 m")["bias"] == pytest.approx(0.1, abs=1e-3)
    assert row(table, "height_map", "0, 0 m")["rmse"] == 0
    assert worst_moments(beliefs)[0].time == TIME[321]
