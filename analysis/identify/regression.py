"""Robust linear regression with priors, whose uncertainty allows for residuals that are correlated in time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse

from twin.parameters import TABLE, Estimate

BLOCK_S = 0.4
"""Residuals this far apart count as independent: about one stride."""
KINDS = np.tile(np.eye(3), (4, 1))
"""[12, 3]: which of a leg's three joints each joint is."""
TOO_STILL = "The joints moved too little to show it: record 15 s of brisk walking with turns, or faster sweeps."
_STUDENT_DOF = 4
_ROUNDS, _LEAST_ROWS = 6, 6


class Term(NamedTuple):
    """Some coefficients: their columns, [time, equation, size], and their prior."""

    columns: np.ndarray
    mean: np.ndarray | float
    covariance: np.ndarray
    least: float = -np.inf


@dataclass(frozen=True)
class Fit:
    places: dict[str, slice]
    mean: np.ndarray
    covariance: np.ndarray
    prior_variance: np.ndarray
    noise: np.ndarray
    """The robust standard deviation of each equation's residual."""

    def __getitem__(self, name: str) -> np.ndarray:
        return self.mean[self.places[name]]

    def informed(self, name: str) -> np.ndarray:
        """Whether the data, and not the prior, has the say on each coefficient."""
        return (np.diag(self.covariance) < self.prior_variance / 4)[self.places[name]]

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """[count, size] per term. The first row is the estimate itself, and the others pair up around it."""
        std = np.sqrt(np.diag(self.covariance))
        spread = rng.multivariate_normal(0 * std, self.covariance / np.outer(std, std), count // 2, method="eigh") * std
        drawn = self.mean + np.vstack([0 * std, spread, -spread])
        return {name: drawn[:, place] for name, place in self.places.items()}


def independent(std: float | np.ndarray, size: int = 1) -> np.ndarray:
    return np.diag(np.broadcast_to(np.square(std), size))


def alike(common: float, by_kind: float | np.ndarray, own: float | np.ndarray) -> np.ndarray:
    """The covariance of 12 joints that share one part, share another with the same joint of other legs, and differ."""
    return common**2 + np.tile(independent(by_kind, 3), (4, 4)) + independent(own, 12)


def one_each(values: np.ndarray) -> np.ndarray:
    """Columns that give each equation a coefficient of its own."""
    return values[..., None] * np.eye(values.shape[-1])


def solve(
    time: np.ndarray,
    outcome: np.ndarray,
    weight: np.ndarray,
    terms: dict[str, Term],
    zero: tuple[dict[str, np.ndarray], float] | None = None,
) -> Fit:
    """Fits `outcome`, [time, equation], of which `weight` says how far each entry counts, from 0 to 1.

    `zero` is a combination of coefficients that is known to vanish, with its standard deviation.
    """
    ends = np.cumsum([term.columns.shape[-1] for term in terms.values()])
    places = {name: slice(end - terms[name].columns.shape[-1], end) for name, end in zip(terms, ends, strict=True)}
    prior = np.concatenate([np.broadcast_to(term.mean, len(term.covariance)) for term in terms.values()])
    precision = linalg.block_diag(*(np.linalg.inv(term.covariance) for term in terms.values()))
    least = np.concatenate([np.full(len(term.covariance), term.least) for term in terms.values()])
    prior_variance = np.concatenate([np.diag(term.covariance) for term in terms.values()])
    pull = precision @ prior
    if zero is not None:
        row = np.concatenate([zero[0].get(name, np.zeros(len(term.covariance))) for name, term in terms.items()])
        precision += np.outer(row, row) / zero[1] ** 2

    when, equation = np.nonzero(weight > 0)
    if len(when) < _LEAST_ROWS:
        return Fit(places, prior, np.linalg.inv(precision), prior_variance, np.ones(outcome.shape[1]))
    design = np.hstack([term.columns[when, equation] for term in terms.values()])
    wanted, given = outcome[when, equation], weight[when, equation]
    block = np.unique((time[when] - time[0]) // BLOCK_S, return_inverse=True)[1]
    by_block = sparse.csr_array((np.ones(len(block)), (block, np.arange(len(block)))))
    rows_of = [np.flatnonzero((equation == index) & (given > 0.5)) for index in range(outcome.shape[1])]

    mean, overlap = prior, 1.0
    for round_ in range(_ROUNDS):
        residual = wanted - design @ mean
        noise = np.array([_spread(residual[rows] if len(rows) > 10 else residual) for rows in rows_of])
        squares = np.zeros(outcome.shape)
        squares[when, equation] = given * (residual / noise[equation]) ** 2
        # A bump or a wrong contact spoils all three equations of a leg, or of the base's force or moment.
        distance = squares.reshape(len(time), -1, 3).sum(-1)[when, equation // 3]
        trust = given / noise[equation] ** 2 * (_STUDENT_DOF + 3) / (_STUDENT_DOF + distance)
        weighted = design * trust[:, None]
        information, scores = weighted.T @ design, by_block @ (weighted * residual[:, None])
        if round_ > 1:
            used = np.diag(information) > 0
            overlap = max(1.0, float(np.median(np.sum(scores**2, 0)[used] / np.diag(information)[used])))
        mean = _bounded(information / overlap + precision, weighted.T @ wanted / overlap + pull, least)
    inverse = np.linalg.inv(information / overlap + precision)
    # Few blocks show little scatter, since the fit has followed them: so never claim less than plain least squares.
    scatter = (scores.T @ scores / overlap**2 + information / overlap) / 2
    return Fit(places, mean, inverse @ (2 * scatter + precision) @ inverse, prior_variance, noise)


def summarise(
    name: str,
    drawn: np.ndarray,
    floor: float | np.ndarray,
    rng: np.random.Generator,
    note: str = "",
    informed: np.ndarray | bool = True,
) -> Estimate:
    """From draws whose first row is the estimate. `floor` is the deviation of model error that no residual shows."""
    low, high = np.quantile(drawn + floor * rng.standard_normal(drawn.shape), [0.05, 0.95], axis=0)
    parts = np.maximum([drawn[0], np.minimum(low, drawn[0]), np.maximum(high, drawn[0])], TABLE[name].least)
    value, low, high = np.where(informed, parts, np.nan)
    return Estimate(value, low, high, note if np.all(informed) else TOO_STILL)


def differ(drawn: np.ndarray, same: float) -> bool:
    """Whether, by these draws for 12 joints, one of them surely differs from the rest by more than `same`."""
    apart = drawn - np.median(drawn, axis=1, keepdims=True)
    return bool((np.abs(apart[0]) > same + 4 * apart.std(0)).any())


def pooled(drawn: np.ndarray, same: float) -> np.ndarray:
    """Draws for 12 joints, as one column unless they differ."""
    weight = 1 / (drawn - drawn.mean(1, keepdims=True)).var(0).clip(1e-12)
    return drawn if differ(drawn, same) else drawn @ weight[:, None] / weight.sum()


def _bounded(information: np.ndarray, pull: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Solves the normal equations with no coefficient under its least value."""
    scale = np.sqrt(np.diag(information))
    root = linalg.cholesky(information / np.outer(scale, scale))
    wanted = linalg.solve_triangular(root, pull / scale, trans="T")
    return optimize.lsq_linear(root, wanted, (least * scale, np.inf), "bvls").x / scale


def _spread(residual: np.ndarray) -> float:
    return max(1.4826 * float(np.median(np.abs(residual))), 1e-4)
