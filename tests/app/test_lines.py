import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from app.draw.lines import Line, Window, line_of


@given(st.integers(2, 50_000), st.integers(1, 300), st.data())
def test_thinning_keeps_every_lone_spike_and_gap(count, buckets, data):
    values = np.random.default_rng(count).normal(size=count)
    up, down, gap = (data.draw(st.integers(0, count - 1)) for _ in range(3))
    values[up], values[down], values[gap] = 50, -50, np.nan
    thin = Line(np.arange(count, dtype=float), values).thinned(buckets)

    assert {up, down, gap, 0, count - 1} <= set(thin.time)
    assert len(thin.time) <= 3 * buckets + 2
    assert (np.diff(thin.time) > 0).all()
    np.testing.assert_array_equal(thin.values, values[thin.time.astype(int)])


def test_a_narrow_window_has_every_sample_and_reaches_both_edges():
    time = np.arange(600_000) / 1000
    seen = Line(time, np.sin(time)).within(Window(100.0005, 101.0005)).thinned(1200)
    np.testing.assert_array_equal(seen.time, time[100_000:101_002])


def test_the_pen_lifts_at_a_gap_in_the_log_and_where_a_twin_restarts():
    time = 1e9 + np.array([0, 0.02, 0.04, 0.06, 5, 5.02])
    line = line_of(pd.DataFrame({"time": time, "vx": range(6), "stretch": [0, 0, 1, 1, 1, 1]}), "vx", 1e9)
    np.testing.assert_array_equal(line.values, [0, 1, np.nan, 2, 3, np.nan, 4, 5])
    np.testing.assert_allclose(line.time[[0, -1]], [0, 5.02], atol=1e-6)


def test_runs_are_the_stretches_of_contact():
    contact = Line(np.arange(8.0), np.array([1, 1, 0, 0, 1, np.nan, 1, 1]))
    assert contact.runs().tolist() == [[0, 1], [4, 4], [6, 7]]
