"""The exact risks, and the dominance claims that they settle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from ebci import stein
from tests.tables import reference

DISTANCES = np.array([0, 0.5, 3, 10, 30, 100, 1000, 1e5])


def test_quadrature_reproduces_the_series():
    table = reference("stein_risk")
    for p, c, distance, unclipped, clipped in table[::3]:
        for positive_part, expected in [(False, unclipped), (True, clipped)]:
            rule = stein.Baranchik(lambda t, c=c: c, positive_part=positive_part)
            assert stein.exact_risk(rule, p, distance) == pytest.approx(expected, abs=1e-9 * p)


@pytest.mark.parametrize(
    "rule",
    [
        stein.Stein1956(a=1, b=7),
        stein.Stein1956(a=1, b=7, positive_part=False),
        stein.Strawderman(),
        stein.Student(),
        stein.ShaoStrawderman(),
        stein.Baranchik(lambda t: 8 * np.tanh(t / 3)),
    ],
    ids=lambda rule: rule.name,
)
def test_sure_is_unbiased(rule):
    p, distance = 6, 4.0
    edges = np.union1d(np.linspace(0, 150, 3001), rule.kinks(p))
    nodes, weights = np.polynomial.legendre.leggauss(4)
    half = np.diff(edges)[:, None] / 2
    t = (edges[:-1, None] + half * (1 + nodes)).ravel()
    mean = (half * weights).ravel() @ (rule.evaluate(t, p)[1] * stats.ncx2.pdf(t, p, distance))
    tolerance = 1e-2 if rule.name == "Baranchik" else 1e-9  # its kink is not among the edges
    assert mean == pytest.approx(stein.exact_risk(rule, p, distance), abs=tolerance)


@pytest.mark.parametrize("p", [3, 5, 10])
def test_baranchik_class_dominates_x(p):
    q = p - 2
    for rule in [
        stein.JamesStein(c=1.9 * q, positive_part=False),
        stein.JamesStein(c=2 * q),
        stein.Stein1956(),
        stein.Stein1956(a=0.5, b=2 * q, positive_part=False),
        stein.Baranchik(lambda t: -2 * q * np.expm1(-t / p), positive_part=False),
        stein.Strawderman(),
        stein.Strawderman(a=3 - p / 2),
    ]:
        risk = stein.exact_risk(rule, p, DISTANCES)
        assert risk[0] < p - 0.01
        assert (risk <= p + 1e-10).all()


@pytest.mark.parametrize(
    ("p", "nu", "kappa"), [(5, 1, None), (7, 1, 1), (7, 3, None), (10, 4, 1), (100, 1, 0.25)]
)
def test_student_priors_dominate_x(p, nu, kappa):
    stein.student(np.ones(p), nu=nu, kappa=kappa)
    risk = stein.exact_risk(stein.Student(nu=nu, kappa=kappa), p, DISTANCES)
    assert risk[0] < p - 1
    assert (risk <= p + 1e-10).all()


@pytest.mark.parametrize(
    ("rule", "p"),
    [
        (stein.JamesStein(c=7), 5),
        (stein.Stein1956(a=1, b=6.6), 5),
        (stein.Strawderman(a=0), 5),
        (stein.Strawderman(a=-2.5), 10),
        (stein.Student(kappa=1), 5),
    ],
)
def test_refused_constants_really_lose(rule, p):
    assert stein.exact_risk(rule, p, DISTANCES).max() > p + 1e-4
    with pytest.raises(ValueError, match=r"guarantee|minimax"):
        rule.require_minimax(np.ones(1), p)


@pytest.mark.parametrize("p", [3, 4, 10, 100])
def test_each_improvement_improves(p):
    distances = [0, 1, 4, 10]
    unclipped = stein.james_stein_risk(p, distances, positive_part=False)
    clipped = stein.james_stein_risk(p, distances)
    rippled = stein.exact_risk(stein.ShaoStrawderman(), p, distances)
    assert (rippled < clipped).all()
    assert (clipped < unclipped).all()
    assert (unclipped < p).all()


@pytest.mark.parametrize("p", [3, 4, 5, 10, 30])
def test_the_ripple_gains_for_every_poisson_count(p):
    """The risk at any theta is a mixture of these means over k."""
    rule = stein.ShaoStrawderman()
    edges = np.array(rule.kinks(p))
    nodes, weights = np.polynomial.legendre.leggauss(40)
    half = np.diff(edges)[:, None] / 2
    t = (edges[:-1, None] + half * (1 + nodes)).ravel()
    change = rule.evaluate(t, p)[1] - stein.JamesStein().evaluate(t, p)[1]
    density = np.exp((p / 2 - 1 + np.arange(6 * p)[:, None]) * np.log(t / p) - (t - p) / 2)
    assert (density @ ((half * weights).ravel() * change) < 0).all()


@pytest.mark.compiled
@pytest.mark.parametrize("rule", [stein.JamesStein(), stein.Strawderman()])
def test_risk_far_from_the_target(rule):
    before, after, end = stein.exact_risk(rule, 10, [1e9, 1e9 + 1, 1e300])
    assert before == pytest.approx(after, abs=1e-10)
    assert after < end == 10


def test_quadrature_keeps_its_digits_in_many_dimensions():
    rule = stein.Baranchik(lambda t: 1e7 - 2, positive_part=False)
    assert stein.exact_risk(rule, 1e7, 0) == pytest.approx(2, abs=1e-4)


def test_risk_with_an_estimated_variance():
    expected = integrate.quad(
        lambda s: stein.james_stein_risk(8, 3, c=6 * s / 7) * stats.chi2.pdf(s, 5), 0, 100
    )[0]
    assert stein.james_stein_risk(8, 3, df=5) == pytest.approx(expected, abs=1e-9)
    assert stein.james_stein_risk(8, 3, df=1e9) == pytest.approx(stein.james_stein_risk(8, 3))
    assert stein.james_stein_risk(8, 0, df=4, positive_part=False) == pytest.approx(4)


@pytest.mark.parametrize("p", [2, 3, 10])
def test_clevenson_zidek_dominates_x(p):
    totals = [0.01, 1, 10, 500, 1e9, 1e10]
    for options in [{}, {"c": 2 * (p - 1)}, {"c": lambda z: np.minimum(z, p), "b": p + 1}]:
        risk = stein.clevenson_zidek_risk(p, totals, **options)
        assert (risk[:4] < p).all()
        assert (risk <= p + 1e-14).all()


def test_clevenson_zidek_risk_by_enumeration():
    means = np.array([0.7, 2.5])
    x = np.stack(np.meshgrid(np.arange(40), np.arange(40)), axis=-1)
    chance = stats.poisson.pmf(x, means).prod(axis=-1)
    result = stein.clevenson_zidek(x, c=2)
    risk = np.sum(chance * ((result.estimate - means) ** 2 / means).sum(axis=-1))
    assert_allclose([stein.clevenson_zidek_risk(2, 3.2, c=2), np.sum(chance * result.sure)], risk)


def test_risks_broadcast():
    assert isinstance(stein.james_stein_risk(5, 0), float)
    assert stein.exact_risk(stein.Strawderman(), [[5], [6]], [0, 1, 2]).shape == (2, 3)
    assert stein.james_stein_risk(5, []).shape == (0,)
    assert stein.james_stein_risk(9, 0, rank=2, positive_part=False) == pytest.approx(4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stein.james_stein_risk(2, 0), "p >= 3"),
        (lambda: stein.james_stein_risk(4.5, 0), "whole"),
        (lambda: stein.james_stein_risk(4, 0, rank=2), r"p >= 3 \+ rank"),
        (lambda: stein.james_stein_risk(4, -1), "noncentrality must be at least 0"),
        (lambda: stein.james_stein_risk(1e12, 0), "at most"),
        (lambda: stein.clevenson_zidek_risk(1, 1), "p >= 2"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
