import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri

from ebci._backend import NAME, special

mp = mpmath.mp.clone()
mp.dps = 40


@pytest.mark.parametrize("alpha", [1e-50, 1e-15, 1e-4, 0.05, 0.1, 0.6, 0.999])
def test_student_quantiles(alpha):
    dfs = np.append(np.geomspace(0.2, 1e5, 30), [1, 2, 3])
    for df, t in zip(dfs, special.student_critical_values(dfs, alpha), strict=True):
        # A rounding of alpha moves the quantile by that over df.
        tolerance = (1e-14 if NAME == "compiled" else 1e-12) / min(df, 1)
        below, above = (
            mp.betainc(df / 2, 0.5, 0, df / (df + (mp.mpf(t) * factor) ** 2), regularized=True)
            for factor in (1 - tolerance, 1 + tolerance)
        )
        assert below > alpha > above


def test_student_limits():
    found = special.student_critical_values(np.array([1e-300, 1e-3, 1e300, np.inf, np.nan]), 0.05)
    assert_allclose(found, [np.inf, np.inf, ndtri(0.975), ndtri(0.975), np.nan], rtol=1e-15)


def test_polygamma():
    x = np.append(np.geomspace(1e-100, 1e100, 21), np.geomspace(0.01, 100, 100))
    digamma = [float(mp.digamma(value)) for value in x]
    trigamma = np.array([float(mp.psi(1, value)) for value in x])
    assert_allclose(special.digammas(x), digamma, rtol=2e-15, atol=2e-15)
    assert_allclose(special.trigammas(x), trigamma, rtol=2e-15)
    assert_allclose(special.inverse_trigammas(trigamma), x, rtol=4e-15)


def test_polygamma_limits():
    ends = np.array([0, np.inf, np.nan])
    assert_array_equal(special.trigammas(ends), [np.inf, 0, np.nan])
    assert_array_equal(special.inverse_trigammas(ends), [np.inf, 0, np.nan])
