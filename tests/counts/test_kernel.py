import mpmath
import numpy as np
import pytest
from scipy import stats

from ebci import _backend
from ebci._counts.format1 import Problem, largest_weight, worst_case
from ebci._counts.intervals import TRIALS_PER_EVENT as VAST, beta_ends
from ebci._fallback import beta as by_scipy
from tests.tables import reference


def sampled(rows, step):
    """All rows on the compiled back end, and every `step`-th on the slow one."""
    return [
        pytest.param(tuple(row), marks=[pytest.mark.compiled] * bool(at % step), id=str(at))
        for at, row in enumerate(rows)
    ]


def problem(n, a, b):
    return Problem(n, n, n, a, b, 0, False)


def ends(y, n, a, b, t, alpha):
    return beta_ends(*np.array(np.broadcast_arrays(y, n, a, b, t), float), alpha)


def length_ratio(law, n, a, b, t, alpha):
    y = np.arange(law.isf(1e-12) + 1)
    lengths = [np.diff(ends(y, n, a, b, weight, alpha), axis=0)[0] for weight in (t, 0)]
    return (law.pmf(y) @ lengths[0]) / (law.pmf(y) @ lengths[1])


def test_poisson_ends():
    for m, k, t, alpha, y, lower, upper in reference("poisson_ends"):
        found = ends([y], m * VAST, k, k * VAST, t, alpha)[:, 0] * m * VAST
        assert found == pytest.approx([lower, upper], rel=1e-8, abs=0)


@pytest.mark.parametrize("row", sampled(reference("poisson_worst_case"), 17))
def test_poisson_worst_case(row):
    m, k, t, alpha, truth = row
    bound = worst_case(problem(m * VAST, k, k * VAST), t, alpha, 1e-7)
    assert bound == pytest.approx(truth, abs=2e-6)


@pytest.mark.parametrize("row", sampled(reference("poisson_calibration"), 9))
def test_poisson_calibration(row):
    m, k, alpha, _, _, ratio = row
    rates = problem(m * VAST, k, k * VAST)
    t = largest_weight(rates, alpha)
    assert worst_case(rates, t, alpha, 1e-6) <= alpha + 1e-6
    found = length_ratio(stats.nbinom(k, k / (k + m)), m * VAST, k, k * VAST, t, alpha)
    assert found == pytest.approx(ratio, rel=0.01)


@pytest.mark.parametrize(
    ("n", "a", "b", "ratio"),
    [(5, 2, 8, 0.718), (20, 2, 8, 0.943), (20, 20, 20, 0.723), (200, 1, 99, 0.879)],
)
def test_binomial_calibration(n, a, b, ratio):
    t = largest_weight(problem(n, a, b), 0.05)
    assert length_ratio(stats.betabinom(n, a, b), n, a, b, t, 0.05) == pytest.approx(
        ratio, rel=0.01
    )


@pytest.mark.compiled
@pytest.mark.parametrize("alpha", [0.999, 0.5, 0.05, 1e-4, 1e-12, 1e-25])
@pytest.mark.parametrize("poisson", [False, True])
def test_ends_match_scipy(alpha, poisson, monkeypatch):
    rng = np.random.default_rng(0)
    y, more = np.floor(10 ** rng.uniform(-0.5, 5, (2, 3000)))
    a, b = 10 ** rng.uniform(-2, 4, (2, 3000))
    n, b = ((more + 0.1) * VAST, a * VAST) if poisson else (np.maximum(y + more, 1), b)
    t = rng.choice([0, 1e-5, 0.3, 1], 3000)
    found = beta_ends(y, n, a, b, t, alpha)
    monkeypatch.setattr(_backend, "beta", by_scipy)
    truth = beta_ends(y, n, a, b, t, alpha)
    known = ~np.isnan(truth)  # SciPy gives up on a few of the most extreme levels
    assert known.mean() > 0.99
    np.testing.assert_allclose(found[known], truth[known], rtol=1e-8, atol=1e-150)


@pytest.mark.compiled
@pytest.mark.parametrize(("y", "n"), [(3, 1e15), (1e15 - 3, 1e15), (120, 1e12)])
def test_ends_for_vast_numbers_of_trials(y, n):
    rare = int(min(y, n - y))
    lower, upper = ends([y], n, 0, 0, 0, 0.05)[:, 0]
    assert lower < y / n < upper
    if y < n / 2:
        with mpmath.workdps(40):
            p = mpmath.mpf(upper)
            tail = sum(mpmath.binomial(n, j) * p**j * (1 - p) ** (n - j) for j in range(rare + 1))
        assert float(tail) == pytest.approx(0.025, rel=1e-8)


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("row", "bound"),
    [
        ([95, 100, 105, 3, 200, 0, 0], 0.043733),
        ([7, 8, 8, 2, 3, 0, 0], 0.13425),
        ([400, 400, 400, 50, 150, 0, 1], 0.054845),
        ([3e8, 3e8, 3e8, 1e8, 1e8, 0, 1], 0.038017),
        ([13, 13, 13, 566, 1316, 0.09, 0], 0.060869),
        ([110, 110, 110, 2, 25, 0, 0], 0.070619),
    ],
)
def test_bins_drift_and_the_smooth_bound_are_those_of_the_first_release(row, bound):
    assert worst_case(Problem(*row), 0.3, 0.05, 1e-6) == pytest.approx(bound, rel=1e-3)
