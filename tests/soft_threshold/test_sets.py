import mpmath
import numpy as np
import pytest
from scipy import integrate, stats

import ebci
from ebci import soft_threshold as soft
from ebci._backend import threshold as kernel
from tests.tables import reference


def test_reference_critical_values():
    table = reference("soft_threshold_chi")
    np.testing.assert_allclose(soft.critical_value(table.snr, table.alpha), table.chi, 0, 1e-6)


def test_reference_ends():
    table = reference("soft_threshold_ends")
    found = soft.credible_set(table.z, table.snr, table.chi)
    np.testing.assert_allclose(found, [table.estimate, table.lower, table.upper], 0, 1e-8)


def test_reference_noncoverage():
    table = reference("soft_threshold_noncoverage")
    for t in (table.t, -table.t):
        found = soft.noncoverage(t, table.snr, table.chi)
        np.testing.assert_allclose(found, table.noncoverage, 0, 1e-8)


@pytest.mark.compiled
def test_reference_mean_half_lengths():
    for snr, alpha, _, soft_length, linear_length in reference("soft_threshold_chi"):
        rate, z = np.sqrt(2 / snr), np.linspace(0, 10 + 15 * np.sqrt(snr), 20_001)
        density = sum(np.exp(rate**2 / 2 - x * rate + stats.norm.logcdf(x - rate)) for x in (z, -z))
        options = {"intercept": False, "mu2": snr, "alpha": alpha}
        half = soft.intervals(z, 1, **options).half_length
        assert integrate.simpson(rate * density * half, x=z) == pytest.approx(soft_length, abs=1e-4)
        linear = ebci.intervals([0], 1, kappa=np.inf, **options)
        assert linear.half_length == pytest.approx(linear_length, abs=1e-4)


@pytest.mark.parametrize("snr", [1e-12, 1e-3, 0.7, 1e6])
@pytest.mark.parametrize("z", [0, -0.4, 2.5, 9, -44, 3000])
def test_the_log_posterior_density_is_minus_chi_at_both_ends(snr, z):
    found = soft.credible_set(z, snr, 3.0)
    with mpmath.workdps(50):
        rate = mpmath.sqrt(2 / mpmath.mpf(snr))
        mass = sum(mpmath.ncdf(x - rate) / mpmath.npdf(x - rate) for x in (z, -z))
        for t in map(mpmath.mpf, found[1:]):
            height = z * t - t * t / 2 - rate * abs(t) - mpmath.log(mass)
            assert float(height) == pytest.approx(-3, abs=1e-11)


@pytest.mark.parametrize(("snr", "alpha"), [(1e-7, 0.5), (1e-7, 1e-9), (0.37, 0.05), (6, 1e-3)])
def test_the_certified_worst_case_is_alpha(snr, alpha):
    worst = soft.worst_case(snr, soft.critical_value(snr, alpha), tolerance=1e-4 * alpha)
    assert alpha * (1 - 2e-4) < worst.noncoverage <= alpha * (1 + 1e-7)
    assert alpha * (1 - 1e-7) <= worst.bound < alpha * (1 + 2e-4)
    assert worst.probability @ worst.support**2 <= snr * (1 + 1e-8)


@pytest.mark.compiled
@pytest.mark.parametrize("alpha", [1e-12, 1e-6, 0.01, 0.05, 0.32, 0.9])
def test_the_table_is_certified_between_its_nodes(alpha):
    threshold = 2 ** np.random.default_rng(1).uniform([-35, -4, 8], [-4, 8, 24], (8, 3)).ravel()
    chi = kernel.depths(threshold, alpha) - np.log((1 + threshold) / 2)
    for snr, cut in zip(2 / threshold**2, chi, strict=True):
        worst = soft.worst_case(snr, cut, tolerance=1e-3 * alpha)
        assert worst.noncoverage < alpha * (1 + 2e-5)
        assert worst.bound == pytest.approx(alpha, rel=2e-3, abs=0)


@pytest.mark.compiled
def test_the_table_agrees_with_the_solver():
    threshold = np.geomspace(1e-12, 1e7, 1500)
    exact = kernel.calibrate(threshold, np.full(1500, 0.05))
    np.testing.assert_allclose(kernel.depths(threshold, 0.05), exact, rtol=0, atol=1e-6)


@pytest.mark.parametrize("alpha", [1e-16, 0.05, 0.9])
def test_student_factors(alpha):
    df = np.array([1, 1.99, 2, 3.7, 50, 1e5, np.inf])
    expected = stats.t.isf(alpha / 2, df) / stats.norm.isf(alpha / 2)
    np.testing.assert_allclose(kernel.student_factors(df, alpha), expected, rtol=1e-6)


def test_nan_gives_nan_and_bad_arguments_are_named():
    assert np.isnan(soft.critical_value([np.nan, 1], [0.05, np.nan])).all()
    assert np.isnan(soft.noncoverage([np.nan, 1, 1], [1, np.nan, 1], [3, 3, np.nan])).all()
    assert np.isnan(soft.credible_set([np.nan, 1], [1, np.nan], 3)).all()
    with pytest.raises(ValueError, match=r"snr is 0\.0, but it must be positive"):
        soft.critical_value(0)
    with pytest.raises(ValueError, match="tolerance must be positive"):
        soft.worst_case(1, 3, tolerance=0)
