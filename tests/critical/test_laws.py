import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.stats import norm

from ebci import critical_value, least_favorable, max_noncoverage, noncoverage
from tests.critical import oracle
from tests.critical.oracle import random_problems


def moderate_problems(seed, n):
    rng = np.random.default_rng(seed)
    m2, kappa = 10 ** rng.uniform(-1.5, 2, n), 1 + 10 ** rng.uniform(-1.5, 2, n)
    return m2, critical_value(m2, kappa, 10 ** rng.uniform(-3, -0.2, n)), kappa


def test_the_law_has_the_moments_and_attains_the_value():
    m2, kappa, alpha = random_problems(6, 1000)
    chi = critical_value(m2, kappa, alpha)
    b, p = least_favorable(m2, chi, kappa)
    assert (p >= 0).all()
    assert (np.diff(b) >= 0).all()
    assert (b == -b[:, ::-1]).all()
    assert (p == p[:, ::-1]).all()
    assert_allclose(p.sum(axis=1), 1, rtol=1e-15)
    assert_allclose((p * b**2).sum(axis=1), m2, rtol=1e-13)
    assert ((p * b**4).sum(axis=1) <= kappa * m2**2 * (1 + 1e-13)).all()
    # Rounding a point of the support moves r by the rounding times its slope.
    error = (p * noncoverage(b, chi[:, None])).sum(axis=1) / max_noncoverage(m2, chi, kappa) - 1
    assert (abs(error) < 1e-13 + 4e-15 * chi).all()


@pytest.mark.parametrize(
    ("m2", "chi", "kappa", "points"),
    [
        (0, 2, 3, 1),
        (1, 3, 1, 2),
        (1, 1.5, np.inf, 2),
        (30, 3, 3, 2),
        (1, 3, np.inf, 3),
        (1, 2.5, 2, 3),
        (10, 8, 2, 4),
    ],
)
def test_scalars_give_each_point_once(m2, chi, kappa, points):
    b, p = least_favorable(m2, chi, kappa)
    assert b.shape == p.shape == (points,)
    assert (p > 0).all()
    assert p @ b**2 == pytest.approx(m2, rel=1e-14)
    assert p @ noncoverage(b, chi) == pytest.approx(max_noncoverage(m2, chi, kappa), rel=1e-13)


@pytest.mark.compiled
@pytest.mark.parametrize("chi_squared", [3 + 1e-7, 3.001, 3.19, 3.21, 9, 1e4])
def test_the_tangent_point(chi_squared):
    mp, chi = oracle.mp, np.sqrt(chi_squared)
    found = least_favorable(1e-12, chi).support[-1]

    def equation(b):
        chord = (oracle.miss(b, chi) - oracle.miss(0, chi)) / b**2
        return (mp.npdf(b - chi) - mp.npdf(b + chi)) / (2 * b * chord) - 1

    assert equation(mp.mpf(found) * (1 - 1e-12)) > 0 > equation(mp.mpf(found) * (1 + 1e-12))


@pytest.mark.compiled
def test_the_dual_certificate():
    """A convex quadratic in t lies above r, and the moments fix its mean at the value found."""
    m2, chi, kappa = (column[:, None] for column in moderate_problems(7, 1000))
    low, high = np.split(least_favorable(m2, chi, kappa).support[:, 0, 2:], 2, axis=1)
    u, v, level = low**2, high**2, noncoverage(high, chi)
    slope = (norm.pdf(high - chi) - norm.pdf(high + chi)) / (2 * high)
    with np.errstate(invalid="ignore"):
        bend = np.where(u < v, (noncoverage(low, chi) - level - slope * (u - v)) / (u - v) ** 2, 0)
    assert (bend * v**2 > -1e-13).all()

    b = np.hstack([chi * np.linspace(0, 3, 500), abs(chi + np.linspace(-6, 6, 500))])
    quadratic = level + slope * (b**2 - v) + bend * (b**2 - v) ** 2
    assert (quadratic > noncoverage(b, chi) - 1e-11).all()
    bound = level + slope * (m2 - v) + bend * ((kappa - 1) * m2**2 + (m2 - v) ** 2)
    assert_allclose(bound, max_noncoverage(m2, chi, kappa), rtol=1e-10)


def test_a_linear_program_comes_close_and_never_wins():
    for m2, chi, kappa in zip(*moderate_problems(8, 25), strict=True):
        b = np.append(np.linspace(0, chi + 5, 1500), np.sqrt(m2))
        value, t = max_noncoverage(m2, chi, kappa), b**2 / m2
        best = linprog(-noncoverage(b, chi) / value, [t**2], [kappa], [t**0, t], [1, 1])
        assert 1 - 1e-3 < -best.fun < 1 + 1e-7
