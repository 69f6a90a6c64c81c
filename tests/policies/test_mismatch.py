import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from policies.mismatch import explain

SIGNAL = np.random.default_rng(0).normal(1, 1, (200, 6))
NOISE = np.random.default_rng(1).normal(0, 0.003, SIGNAL.shape)


@given(st.permutations(range(6)))
def test_any_order_is_recovered(order):
    assume(order != sorted(order))
    found = explain(SIGNAL[:, order] + NOISE, SIGNAL, 0.01)
    assert (found.kind, found.source.tolist()) == ("order", order)


@given(st.floats(1.1, 100) | st.floats(0.05, 0.9), st.integers(0, 5))
def test_any_scale_is_recovered(factor, column):
    found = explain(SIGNAL * np.where(np.arange(6) == column, factor, 1) + NOISE, SIGNAL, 0.01)
    assert (found.kind, found.columns.tolist()) == ("scale", [column])
    assert abs(found.slope[column] / factor - 1) < 0.01


def test_each_kind_is_put_in_words():
    def words(found):
        return explain(found, SIGNAL[:, :3], 0.01).details("xyz", "rad")

    assert words(np.degrees(SIGNAL[:, :3])) == ["it is 57.3 times what it should be (degrees for radians)"]
    assert words(SIGNAL[:, :3] * [1, -1, -1]) == ["each of y, z has the opposite sign"]
    assert words(SIGNAL[:, :3] - [0.2, 0, 0]) == ["x is off by -0.2 rad"]
    assert words(np.ones((200, 3))) == ["it does not change"]
    assert explain(SIGNAL[::-1], SIGNAL, 0.01).kind == "unexplained"
