import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from analysis.identify.excerpt import Average
from analysis.identify.regression import Term, independent, solve, summarise

TIME = np.arange(1500) * 0.01


def smooth_noise(rng, *shape):
    noise = ndimage.gaussian_filter1d(rng.standard_normal((len(TIME), *shape)), 4, axis=0)
    return noise / noise.std()


def test_intervals_cover_the_truth_although_residuals_are_correlated():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        columns = smooth_noise(rng, 3, 3)
        outcome = columns @ [1.0, -2, 0.5] + 0.3 * smooth_noise(rng, 3)
        fit = solve(TIME, outcome, np.ones_like(outcome), {"x": Term(columns, 0, independent(10, 3))})
        found = summarise("torso_com_shift_m", fit.draw(500, rng)["x"], 0, rng)
        covered += list((found.low < [1, -2, 0.5]) & (found.high > [1, -2, 0.5]))
    assert 0.83 < np.mean(covered) < 0.97


def test_a_burst_of_nonsense_does_not_move_the_fit():
    rng = np.random.default_rng(1)
    columns = smooth_noise(rng, 3, 1)
    outcome = 2 * columns[..., 0] + 0.05 * rng.standard_normal((len(TIME), 3))
    outcome[300:450] = 10 * columns[300:450, :, 0]
    fit = solve(TIME, outcome, np.ones_like(outcome), {"x": Term(columns, 0, independent(10))})
    assert abs(fit["x"][0] - 2) < 0.01


def test_what_the_data_cannot_part_is_left_to_the_prior_or_a_known_combination():
    columns = smooth_noise(np.random.default_rng(2), 3, 1)
    terms = {"a": Term(columns, 0, independent(1)), "b": Term(columns, 0, independent(1))}
    problem = (
        TIME,
        3 * columns[..., 0] + 0.01 * smooth_noise(np.random.default_rng(3), 3),
        np.ones((len(TIME), 3)),
        terms,
    )
    free = solve(*problem)
    assert np.allclose(free.mean, 1.5, atol=0.01)
    assert np.allclose(np.sqrt(np.diag(free.covariance)), 0.5**0.5, atol=0.01)
    tied = solve(*problem, ({"a": np.array([1.0]), "b": np.array([-2.0])}, 0.001))
    assert np.allclose(tied.mean, [2, 1], atol=0.01)


def test_a_coefficient_stays_above_its_least_value():
    columns = smooth_noise(np.random.default_rng(4), 3, 1)
    fit = solve(TIME, -columns[..., 0], np.ones((len(TIME), 3)), {"x": Term(columns, 1, independent(1), least=0)})
    assert fit["x"][0] == 0


@given(st.floats(0.5, 8), st.integers(1, 10), st.floats(-5, 5))
def test_an_average_keeps_a_straight_line_and_never_reaches_into_a_masked_sample(sigma, stride, slope):
    average, index = Average.over(200, sigma, stride), np.arange(200)
    clear = average.within((index % 199 != 0) & (index != 100))
    assert np.allclose(average(np.where(index == 100, 1e9, slope * index))[clear], slope * average.centres[clear])
    assert clear.any()
