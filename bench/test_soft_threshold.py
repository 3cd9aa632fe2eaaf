import numpy as np
import pytest

from ebci import soft_threshold
from ebci._backend import threshold as kernel


def from_scratch(n, spread, covariates=0, df=None):
    """Fit and score, with no calibration left over from an earlier call."""
    rng = np.random.default_rng(0)
    se = np.exp(spread * rng.standard_normal(n))
    y = rng.laplace(0, 0.5, n) + se * rng.standard_normal(n)
    X = rng.standard_normal((n, covariates)) if covariates else None
    degrees = rng.uniform(*df, n) if df else None

    def work():
        kernel.depth_table.cache_clear()
        result = soft_threshold.intervals(y, se, X, df=degrees)
        return result.estimate, result.lower, result.upper

    return work


CASES = {
    "equal errors": {"spread": 0},
    "unequal errors": {"spread": 0.5},
    "errors over eight decades": {"spread": 3},
    "three covariates": {"spread": 0.5, "covariates": 3},
    "df": {"spread": 0.5, "df": (3, 60)},
}


@pytest.mark.parametrize("case", CASES)
def test_a_million_rows(in_ndtr, case):
    work = from_scratch(10**6, **CASES[case])
    in_ndtr(f"soft thresholding, a million rows, {case}", work, per=10**6, at_most=25, rounds=3)


@pytest.mark.parametrize("case", CASES)
def test_a_hundred_rows(in_ndtr, case):
    work = from_scratch(100, **CASES[case])
    in_ndtr(f"soft thresholding, 100 rows in all, {case}", work, at_most=2_500_000)
