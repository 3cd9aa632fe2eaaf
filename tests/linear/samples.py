"""Seeded inputs, and a comparison of results."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

FLOATS = ("estimate", "lower", "upper", "half_length", "shrinkage")
METHODS = ("robust", "optimal", "parametric", "unshrunk")
CORRECTIONS = ("finite", "pmt", "fplib", "none")


def sample(n, covariates=0, spread=0.5, seed=0, gamma=0.5):
    rng = np.random.default_rng(seed)
    se = np.exp(spread * rng.standard_normal(n))
    X = rng.standard_normal((n, covariates))
    effects = 1.5 * se**gamma * rng.standard_t(8, n)
    y = 2 + X.sum(axis=1) + effects + se * rng.standard_normal(n)
    return y, se, X if covariates else None


def degrees(n, seed=0):
    return np.random.default_rng(seed).integers(2, 30, n).astype(float)


def assert_same(result, expected, rows=slice(None), expected_rows=slice(None), tolerance=1e-10):
    assert_array_equal(result.status[rows], expected.status[expected_rows])
    for name in FLOATS:
        absolute = tolerance if name in FLOATS[:3] else 0
        actual, desired = getattr(result, name)[rows], getattr(expected, name)[expected_rows]
        assert_allclose(actual, desired, rtol=tolerance, atol=absolute, err_msg=name)
