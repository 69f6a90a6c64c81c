"""Least squares over a chain of states and a few shared unknowns, in time linear in the chain's length."""

from dataclasses import dataclass

import numba
import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky_banded
from scipy.linalg.lapack import dtbtrs


@dataclass(frozen=True)
class Solution:
    chain: np.ndarray
    """[knots, size]"""
    shared: np.ndarray
    shared_covariance: np.ndarray
    _factor: np.ndarray
    _coupling: np.ndarray

    def chain_covariance(self) -> np.ndarray:
        """[knots, size, size], each knot's own, with the shared unknowns' uncertainty in it."""
        knots, size = self.chain.shape
        band, (row, column) = _inverse_in_band(self._factor.T), np.indices((size, size))
        alone = band.reshape(knots, size, -1)[:, np.minimum(row, column), np.abs(row - column)]
        # The gradient's column goes along, since SciPy's wrapper corrupts memory when it is given none.
        follows = dtbtrs(self._factor, self._coupling, "L", "T")[0][:, :-1]
        follows = follows.reshape(knots, size, len(self.shared))
        return alone + follows @ self.shared_covariance @ follows.swapaxes(1, 2)


class NormalEquations:
    """Collects whitened rows. Solving gives the step that minimises the sum of their squares."""

    def __init__(self, knots: int, size: int, shared: int) -> None:
        self._size = size
        self._blocks = np.zeros((knots, 3 * size, size))
        # The last column of both is the gradient.
        self._border, self._corner = np.zeros((knots, size, shared + 1)), np.zeros((shared + 1, shared + 1))

    def add_links(self, rows: np.ndarray, shared: slice) -> None:
        """[knots - 1, m, columns], where the columns are a knot, the next knot, `shared` and the residual."""
        size = self._size
        local, rest = rows[..., : 2 * size], rows[..., 2 * size :]
        products = local.swapaxes(1, 2) @ rows
        self._blocks[:-1, : 2 * size] += products[:, :, :size]
        self._blocks[1:, :size] += products[:, size:, size : 2 * size]
        for knots, part in ((slice(None, -1), products[:, :size]), (slice(1, None), products[:, size:])):
            self._border[knots, :, shared] += part[..., 2 * size : -1]
            self._border[knots, :, -1] += part[..., -1]
        self.add_shared(rest.reshape(-1, rest.shape[-1]), np.r_[shared])

    def add_knots(self, knots: np.ndarray | slice, jacobian: np.ndarray, residual: np.ndarray) -> None:
        """Rows [n, m, size] on one knot each, with no knot named twice."""
        self._blocks[knots, : self._size] += jacobian.swapaxes(-1, -2) @ jacobian
        self._border[knots, :, -1] += (residual[..., None, :] @ jacobian)[..., 0, :]

    def add_rows(self, knots: np.ndarray, local: np.ndarray, rest: np.ndarray) -> None:
        """Single rows: `local` [n, size] on any knots, and `rest` [n, shared + 1], which ends in the residual."""
        np.add.at(self._blocks[:, : self._size], knots, local[:, :, None] * local[:, None])
        np.add.at(self._border, knots, local[:, :, None] * rest[:, None])
        self._corner += rest.T @ rest

    def add_shared(self, rows: np.ndarray, shared: np.ndarray) -> None:
        """[m, len(shared) + 1], which ends in the residual."""
        columns = np.append(shared, -1)
        self._corner[np.ix_(columns, columns)] += rows.T @ rows

    def solve(self) -> Solution:
        knots, size = len(self._blocks), self._size
        column, below = np.indices((size, 2 * size))
        band = self._blocks[:, column + below, column].reshape(-1, 2 * size)
        factor = cholesky_banded(band.T, overwrite_ab=True, lower=True, check_finite=False)
        reduced = _forward(factor.T, self._border.reshape(knots * size, -1))
        corner = self._corner - reduced.T @ reduced
        covariance = cho_solve(cho_factor(corner[:-1, :-1]), np.eye(len(corner) - 1))
        shared = -covariance @ corner[:-1, -1]
        chain = dtbtrs(factor, -reduced @ np.append(shared, 1), "L", "T")[0]
        return Solution(chain.reshape(knots, size), shared, covariance, factor, reduced)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _forward(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Forward substitution of all columns at once, in place. LAPACK takes them one by one, four times slower."""
    count, width = factor.shape
    for i in range(count):
        solved, scale = right[i], 1 / factor[i, 0]
        for column in range(len(solved)):
            solved[column] *= scale
        for below in range(1, min(width, count - i)):
            entry, later = factor[i, below], right[i + below]
            if entry != 0:
                for column in range(len(solved)):
                    later[column] -= entry * solved[column]
    return right


@numba.njit(cache=True, nogil=True)
def _inverse_in_band(factor: np.ndarray) -> np.ndarray:
    """Takahashi's recurrence: the entries of (L Lᵀ)⁻¹ that lie within the band, stored as `factor` is."""
    count, width = factor.shape
    inverse = np.zeros((count, width))
    for i in range(count - 1, -1, -1):
        reach = min(width, count - i)
        for j in range(reach - 1, -1, -1):
            total = 1 / factor[i, 0] if j == 0 else 0.0
            for k in range(1, reach):
                total -= factor[i, k] * inverse[i + min(j, k), abs(j - k)]
            inverse[i, j] = total / factor[i, 0]
    return inverse
