import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twin.motion.banded import NormalEquations


@given(st.integers(2, 12), st.integers(1, 5), st.integers(0, 4), st.integers(0, 1000))
def test_it_agrees_with_dense_least_squares(knots, size, shared, seed):
    rng, chain = np.random.default_rng(seed), knots * size
    links = rng.normal(size=(knots - 1, 2 * size + shared + 2, 2 * size + shared + 1))
    at, local, rest = rng.integers(knots, size=5), rng.normal(size=(5, size)), rng.normal(size=(5, shared + 1))
    equations = NormalEquations(knots, size, shared)
    equations.add_links(links, slice(0, shared))
    equations.add_rows(at, local, rest)
    solution = equations.solve()

    dense_links, dense_rows = np.zeros((*links.shape[:2], chain + shared + 1)), np.zeros((5, chain + shared + 1))
    for knot, rows in enumerate(links):
        dense_links[knot][:, np.r_[knot * size : (knot + 2) * size, chain : chain + shared + 1]] = rows
    for row, knot in enumerate(at):
        dense_rows[row, np.r_[knot * size : (knot + 1) * size, chain : chain + shared + 1]] = [*local[row], *rest[row]]
    dense = np.vstack([*dense_links, dense_rows])
    covariance = np.linalg.inv(dense[:, :-1].T @ dense[:, :-1])
    blocks = [covariance[start : start + size, start : start + size] for start in range(0, chain, size)]
    assert np.append(solution.chain, solution.shared) == pytest.approx(np.linalg.lstsq(dense[:, :-1], -dense[:, -1])[0])
    assert solution.shared_covariance == pytest.approx(covariance[chain:, chain:])
    assert solution.chain_covariance() == pytest.approx(np.array(blocks))
