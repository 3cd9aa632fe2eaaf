"""Data at the target, extreme units, and degenerate designs."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ebci import stein
from tests.stein.rules import GAMMA, NORMAL, POINT, SUBSPACE, VARIANCES, P

X = np.array([2.5, 1, 0.75, 4, 2.25, 1.5, 3])
SCALED = NORMAL | SUBSPACE | GAMMA
UNBOUNDED = [name for name in NORMAL if "unclipped" in name or name == "constant r"]


@pytest.mark.parametrize("name", NORMAL)
def test_at_the_target(name):
    result = NORMAL[name](np.stack([POINT, X]), target=POINT)
    assert_array_equal(result.estimate[0], POINT)
    assert_allclose(result.estimate[1], NORMAL[name](X, target=POINT).estimate)
    assert not np.isnan(result.shrinkage).any()
    assert result.sure is None or not np.isnan(result.sure).any()


def test_risk_estimates_at_the_target():
    zero = np.zeros(P)
    assert stein.james_stein(zero, 2).sure == -4 * P
    assert stein.james_stein(zero, positive_part=False).sure == -np.inf
    assert stein.strawderman(zero, a=0.5).shrinkage == pytest.approx(1 / 5)
    assert stein.baranchik(zero, lambda t: 4 * t / (8 + t)).sure == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
@pytest.mark.parametrize("name", SCALED)
def test_units_do_not_matter(name, unit):
    plain, scaled = SCALED[name](X), SCALED[name](X * unit, unit)
    assert_allclose(scaled.estimate / unit, plain.estimate, rtol=1e-12)
    assert_allclose(scaled.shrinkage, plain.shrinkage, rtol=1e-12)
    if plain.sure is not None:
        assert scaled.sure / unit**2 == pytest.approx(plain.sure, rel=1e-9)


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_units_whose_squares_are_out_of_range(unit):
    rows = np.random.default_rng(0).normal(1, 1, (12, P))
    for rule in (stein.group_means, stein.correlated_means):
        assert_allclose(rule(rows * unit).estimate / unit, rule(rows).estimate)
    assert_allclose(stein.lindley(X * unit, unit).estimate / unit, stein.lindley(X).estimate)


@pytest.mark.parametrize(
    ("size", "unit"), [(1e150, 1), (1e150, 1e-150), (1e300, 1), (1e300, 1e-150)]
)
@pytest.mark.parametrize("name", NORMAL | SUBSPACE)
def test_far_from_the_target(name, size, unit):
    result = SCALED[name](X * size, unit)
    assert_array_equal(result.estimate, X * size)
    assert result.shrinkage == 1
    if result.sure is not None:
        assert result.sure == pytest.approx(
            SCALED[name](X * 1e9 * unit, unit).sure, rel=1e-9, abs=0
        )


@pytest.mark.parametrize("size", [1e-150, 1e-200, 1e-300])
@pytest.mark.parametrize("name", NORMAL)
def test_next_to_the_target(name, size):
    found, nearby = NORMAL[name](X * size).estimate, NORMAL[name](X * 1e-20).estimate
    if name in UNBOUNDED:
        assert_allclose(found * size, nearby * 1e-20)
    else:
        assert_allclose(found / size, nearby / 1e-20, atol=1e-15)


def test_an_overshoot_past_the_largest_float_is_refused():
    with pytest.raises(ValueError, match="Use the positive part"):
        stein.james_stein(X * 1e-150, 1e150, positive_part=False)


def test_the_positive_part_lands_exactly_on_the_target():
    assert_array_equal(stein.james_stein(X, 100, target=POINT / 3).estimate, POINT / 3)


@pytest.mark.parametrize("positive_part", [True, False])
def test_data_in_the_subspace_stay(positive_part):
    constant, line = np.full(P, 0.1), 0.3 + 0.7 * VARIANCES
    assert_array_equal(stein.lindley(constant, positive_part=positive_part).estimate, constant)
    assert_array_equal(
        stein.regression(line, VARIANCES, positive_part=positive_part).estimate, line
    )


def test_only_the_span_of_the_design_matters():
    steps = np.arange(P) ** 2.0
    expected = stein.regression(X, steps, 0.5).estimate
    for design in [
        steps + 1e9,
        steps * 1e-200,
        np.column_stack([steps, 2 * steps, np.full(P, 0.1), np.zeros(P)]),
    ]:
        assert stein.Subspace(design).rank == 2
        assert_allclose(stein.regression(X, design, 0.5).estimate, expected, rtol=1e-12)
    assert_allclose(stein.regression(X, np.ones((P, 0))).estimate, stein.lindley(X).estimate)
    for rule in (stein.lindley, lambda x: stein.regression(x, steps)):
        assert_allclose(rule(X + 1e9).estimate - 1e9, rule(X).estimate, atol=2e-6)


def test_one_target_is_the_positive_part():
    for sigma in (1, 10):
        alone = stein.george(X, [POINT], sigma)
        expected = stein.james_stein(X, sigma, target=POINT)
        assert_array_equal(alone.estimate, expected.estimate)
        assert alone.sure == pytest.approx(expected.sure)


def test_georges_weights_survive_an_overflowing_distance():
    found = stein.george(X * 1e200, [0, -X * 1e200], 1e-100).weights
    assert_allclose(found, np.array([32, 1]) / 33)


def test_berger_with_coordinates_in_very_different_units():
    units = 10.0 ** np.linspace(-9, 9, P)
    covariance = np.diag(VARIANCES) + 0.25
    scaled = stein.berger(X * units, covariance * np.outer(units, units), loss=units**-2)
    assert_allclose(scaled.estimate / units, stein.berger(X, covariance).estimate, rtol=1e-12)


def test_few_positive_counts_stay():
    assert_array_equal(stein.clevenson_zidek([0, 0, 0]).estimate, 0)
    assert_array_equal(stein.hwang_poisson([0, 0, 4, 9]).estimate, [0, 0, 4, 9])
    assert_array_equal(stein.hwang_negative_binomial([0, 0, 4], 1).estimate, [0, 0, 1])


def test_counts_add_up_in_floating_point():
    assert stein.clevenson_zidek(np.full(4, 2**62)).shrinkage == 1
    assert stein.clevenson_zidek(np.full(3, 200, np.uint8)).shrinkage == pytest.approx(600 / 602)
    for rule in (stein.clevenson_zidek, stein.hwang_poisson):
        assert_array_equal(rule([1e200] * 3).estimate, 1e200)


def test_hwang_with_large_counts():
    x = [1, 63, 64, 1023, 1024, 5000, 10**9]
    h, after = ([mpmath.harmonic(count + k) for count in x] for k in (0, 1))
    expected = [float(n - 5 * part / mpmath.fdot(h, after)) for n, part in zip(x, h, strict=True)]
    assert_allclose(stein.hwang_poisson(x).estimate, expected, rtol=1e-15)


def test_hudson_at_and_near_its_target():
    assert_array_equal(stein.hudson_gamma(X, target=X).estimate, X)
    assert_allclose(stein.hudson(X * 1e-200, lambda x: x).estimate, -5e200 * X / (X @ X))
    assert stein.hudson_gamma([1.01, 1, 1], target=1).estimate[0] == 0


def test_gamma_values_of_very_different_sizes():
    x = np.array([1e-300, 1, 1e300])
    assert_allclose(stein.berger_gamma(x, 3, k=1.0).shrinkage, [1.5, 1, 1])
    logs = np.log(x) - np.log(1e-100)
    found = stein.hudson_gamma(x, target=1e-100).estimate
    assert_allclose(found, x - logs / (logs @ logs), rtol=1e-13)
