"""Standard errors over many orders of magnitude, with effects that grow with them."""

import numpy as np
import pytest

import ebci


def sample(n, spread, gamma, covariates=1, seed=0):
    rng = np.random.default_rng(seed)
    se = np.exp(spread * rng.standard_normal(n))
    X = rng.random((n, covariates))
    theta = 1.7 * se**gamma * rng.standard_normal(n)
    return theta, theta + se * rng.standard_normal(n), se, X


@pytest.mark.parametrize(
    ("spread", "gamma", "covariates"), [(3, 1, 0), (4, 1, 1), (6, 1, 4), (6, 0.5, 1), (6, 0, 1)]
)
def test_gamma_is_found_and_the_intervals_cover(spread, gamma, covariates):
    theta, y, se, X = sample(500, spread, gamma, covariates)
    result = ebci.intervals(y, se, X if covariates else None)
    assert result.model.gamma == pytest.approx(gamma, abs=0.05)
    assert np.all(result.status == ebci.Status.OK)
    assert np.mean((result.lower <= theta) & (theta <= result.upper)) > 0.92


@pytest.mark.compiled
def test_a_long_input_settles_too():
    _, y, se, X = sample(300_000, 4, 1)
    model = ebci.fit(y, se, X)
    assert model.gamma == pytest.approx(1, abs=0.01)
    assert model.mu2 == pytest.approx(1.7**2, rel=0.05)


def test_each_group_settles_as_it_would_alone():
    shapes = (60, 6, 1), (50, 0.5, 0), (40, 3, 1), (70, 5, 0), (3, 6, 1)
    parts = [sample(*shape, seed=seed)[1:] for seed, shape in enumerate(shapes)]
    y, se, X = map(np.concatenate, zip(*parts, strict=True))
    grouped = ebci.fit(y, se, X, by=np.repeat(range(5), [shape[0] for shape in shapes]))
    alone = [ebci.fit(*part) for part in parts[:-1]]
    for name in "mu2", "gamma", "kappa":
        expected = [*(getattr(model, name) for model in alone), np.nan]
        np.testing.assert_allclose(getattr(grouped, name), expected, rtol=1e-8)
