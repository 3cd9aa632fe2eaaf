"""Agreement with the paper and the authors' R package, with no outside data."""

import numpy as np
import pytest
from scipy.stats import norm

import ebci


@pytest.mark.parametrize(("bias", "from_r"), [(5, 11.88358367), (10, 24.86172217)])
def test_the_intervals_use_the_critical_values_of_the_r_package(bias, from_r):
    """The values are pinned in tests/testthat/test-cv.R of kolesarm/ebci, for a kurtosis of 3."""
    assert ebci.critical_value(bias**2, 3) == pytest.approx(from_r, abs=3e-5)
    model = ebci.fit([], [], intercept=False, mu2=1.0, kappa=3.0, correction="pmt")
    w = 1 / (1 + bias**2)
    assert model.intervals(1.0, bias).half_length / (w * bias) == pytest.approx(from_r, abs=3e-5)


@pytest.mark.parametrize("alpha", [0.05, 0.1])
def test_the_papers_limit_on_the_parametric_intervals_noncoverage(alpha):
    """As the shrinkage grows, it rises to 1 / z**2: a nominal 95% covers 74%."""
    model = ebci.fit([], [], intercept=False, mu2=1.0, kappa=np.inf, correction="pmt")
    worst = model.parametric_noncoverage(np.zeros(4), [0.5, 2, 30, 1e6], alpha=alpha)
    assert np.all(np.diff(worst) > 0)
    assert worst[-1] == pytest.approx(1 / norm.isf(alpha / 2) ** 2, rel=1e-4)
