import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri

from ebci import critical_value, least_favorable, max_noncoverage, noncoverage
from ebci._backend import NAME, core
from ebci._fallback import core as fallback
from tests.critical import oracle
from tests.critical.oracle import random_problems
from tests.tables import reference

MANY = 100_000 if NAME == "compiled" else 100


def test_reference_critical_values():
    table = reference("cva")
    assert_allclose(critical_value(table.m2, table.kappa, table.alpha), table.cva, rtol=1e-14)


def test_reference_noncoverage():
    table = reference("max_noncoverage")
    found = max_noncoverage(table.m2, table.chi, table.kappa)
    assert_allclose(found, table.max_noncoverage, rtol=1e-12, atol=1e-300)


def test_noncoverage_keeps_its_accuracy_in_the_tails():
    for b, chi in [(0, 1.96), (1, 1.96), (-3, 0.5), (2, 30), (-1e6, 1e6 + 5), (0.3, 0)]:
        assert noncoverage(b, chi) == pytest.approx(float(oracle.miss(b, chi)), rel=1e-12, abs=0)


def test_z():
    for alpha in [*np.geomspace(1e-50, 0.5, 40), 0.7, 0.9, 0.999]:
        exact = oracle.mp.findroot(
            lambda z, alpha=alpha: oracle.mp.log(oracle.miss(0, z) / alpha), -ndtri(alpha / 2)
        )
        assert core.z_value(alpha) == pytest.approx(float(exact), rel=1e-15, abs=0)


BEYOND = [
    (1e-40, np.inf, 1e-50),
    (1e-20, 1e6, 1e-50),
    (1e-200, 1e200, 1e-15),
    (1.0, 3.0, 1e-15),
    (1e24, 3.0, 0.05),
    (1e30, 1 + 2**-52, 0.05),
    (1e33, np.inf, 0.05),
    (4.32, 1 + 7e-12, 0.069),
    (0.5, 3.0, 0.999),
    (1e6, 1.5, 0.999),
]


@pytest.mark.parametrize(
    ("m2", "kappa", "alpha"),
    [*zip(*random_problems(1, 50 if NAME == "compiled" else 8), strict=True), *BEYOND],
)
def test_against_high_precision(m2, kappa, alpha):
    chi = critical_value(m2, kappa, alpha)
    shorter, longer = chi * (1 - 1e-12), chi * (1 + 1e-12)
    exact = oracle.worst_noncoverage(m2, shorter, kappa)
    assert exact > alpha > oracle.worst_noncoverage(m2, longer, kappa)
    if NAME == "compiled" and m2 < 1e25:
        assert max_noncoverage(m2, shorter, kappa) == pytest.approx(float(exact), rel=1e-12, abs=0)


@pytest.mark.compiled
def test_the_back_ends_agree():
    problems = random_problems(2, 1500)
    assert_allclose(critical_value(*problems), fallback.critical_values(*problems), rtol=1e-13)


def assert_solves(m2, kappa, alpha):
    """Check Newton's method against the bracketed search, which `least_favorable` uses."""
    chi = critical_value(m2, kappa, alpha)
    for side in (-1, 1):
        nearby = chi * (1 + side * 2e-14)
        law = least_favorable(m2, nearby, kappa)
        level = (law.probability * noncoverage(law.support, nearby[..., None])).sum(axis=-1)
        assert (side * (alpha - level) > 0).all()


def test_the_two_solvers_agree():
    assert_solves(*random_problems(3, MANY))


def test_monotone_and_bounded():
    m2, kappa, alpha = random_problems(4, MANY)
    chi = critical_value(m2, kappa, alpha)
    least = chi * (1 - 1e-14)
    assert (critical_value(m2 * 1.001, kappa, alpha) >= least).all()
    assert (critical_value(m2, kappa * 1.001, alpha) >= least).all()
    assert (critical_value(m2, kappa, alpha * 0.999) > chi).all()
    assert (chi >= -ndtri(alpha / 2) * (1 - 1e-14)).all()
    assert (least <= np.sqrt((1 + m2) / alpha)).all()


def regime(m2, kappa, alpha):
    """0 for a point, 1 for slack, 2 for the corner and 3 for the interior."""
    law = least_favorable(m2, critical_value(m2, kappa, alpha), kappa)
    low, high = law.support[..., 2], law.support[..., 3]
    return np.select([low == high, low > 0, high**2 < kappa * m2 * (1 - 1e-13)], [0, 3, 1], 2)


@pytest.fixture(scope="module")
def borders():
    """m2, kappa and alpha at some hundreds of changes of regime."""
    _, kappa, alpha = random_problems(12, 600)
    grid = np.geomspace(1e-9, 1e4, 40)
    regimes = regime(grid[:, None], kappa, alpha)
    cell, column = np.nonzero(np.diff(regimes, axis=0))
    before, kappa, alpha = regimes[cell, column], kappa[column], alpha[column]
    met = set(zip(before, regimes[cell + 1, column], strict=True))
    assert met >= {(0, 1), (1, 2), (2, 1), (2, 3), (3, 2)}
    low, high = grid[cell], grid[cell + 1]
    for _ in range(45):
        middle = (low + high) / 2
        same = regime(middle, kappa, alpha) == before
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return low, kappa, alpha


@pytest.mark.compiled
def test_continuous_across_the_regimes(borders):
    m2, kappa, alpha = borders
    for width in (1e-14, 1e-11, 1e-8):
        chi = critical_value(m2 * (1 + width * np.arange(-5, 6)[:, None]), kappa, alpha)
        assert (abs(np.diff(chi, axis=0)) < (10 * width + 1e-14) * chi[0]).all()


@pytest.mark.compiled
def test_a_last_step_across_a_border_loses_nothing(borders):
    m2, kappa, alpha = borders
    distances = np.outer([-1, 1], np.geomspace(1e-9, 1e-3, 25)).reshape(-1, 1)
    assert_solves(m2 * (1 + distances), kappa, alpha)


@pytest.mark.parametrize("kappa", [1.5, 1e4, np.inf])
@pytest.mark.parametrize("border", [np.sqrt(3), np.sqrt(3.2), np.sqrt(5 + np.sqrt(10)), 4])
def test_continuous_where_the_formulas_change(border, kappa):
    m2 = np.array([1e-10, 1e-6, 1e-4, 1e-2, 1])[:, None]
    step = np.geomspace(1e-15, 1e-3, 13)
    below, above = (max_noncoverage(m2, border + side * step, kappa) for side in (-1, 1))
    assert (abs(below / above - 1) < 10 * step + 5e-15).all()


def parametric_noncoverage(w, kappa=np.inf, alpha=0.05):
    return max_noncoverage(1 / w - 1, -ndtri(alpha / 2) / np.sqrt(w), kappa)


def test_a_parametric_95_percent_interval_can_cover_74():
    worst = parametric_noncoverage(np.geomspace(1, 1e-12, 50))
    assert (np.diff(worst) > 0).all()
    assert worst[-1] == pytest.approx(ndtri(0.975) ** -2, rel=1e-4)
    assert round(100 * (1 - worst[-1])) == 74


@pytest.mark.parametrize("alpha", [0.05, 0.1])
def test_parametric_intervals_lose_under_five_points_once_w_is_three_tenths(alpha):
    assert parametric_noncoverage(np.linspace(0.3, 1, 71), alpha=alpha).max() < alpha + 0.05


def test_limits():
    kappa = np.array([1, 3, 1e200, np.inf])
    assert_allclose(critical_value([[0], [1e-300]], kappa), ndtri(0.975), rtol=1e-15)
    noiseless = np.sqrt([1, 1 + np.sqrt(2 * 19), 20, 20])
    assert_allclose(critical_value(1e300, kappa), 1e150 * noiseless, rtol=1e-14)
    assert_array_equal(critical_value(np.inf, kappa), np.inf)
    assert_array_equal(max_noncoverage(np.inf, 2, kappa), 1)
    assert_array_equal(max_noncoverage(2, np.inf, kappa), 0)
    assert_allclose(max_noncoverage(2, 0, kappa), 1, rtol=1e-15)
    assert_allclose(max_noncoverage(1e300, 1e200), 1e-100, rtol=1e-14)


@pytest.mark.compiled
def test_a_row_does_not_depend_on_its_neighbours():
    m2, kappa, alpha = random_problems(5, 1000)
    m2[::50] = np.nan
    together = critical_value(m2, kappa, alpha)
    alone = [critical_value(*row) for row in zip(m2, kappa, alpha, strict=True)]
    assert_array_equal(alone, together)
    for n in (2, 3, 5, 13, 121, 999):
        assert_array_equal(critical_value(m2[-n:], kappa[-n:], alpha[-n:]), together[-n:])
