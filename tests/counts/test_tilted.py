import numpy as np
import pytest
from scipy import stats

from ebci import _backend
from ebci._fallback import by_group, tilted

bounds = pytest.mark.parametrize("bounded", [False, True], ids=["poisson", "binomial"])


def rows(bounded, most, size=2000):
    rng = np.random.default_rng(0)
    n, baseline = np.ceil(most ** rng.random(size)), rng.beta(0.5, 0.5, size)
    y = np.floor(n * rng.random(size) ** 2) + rng.integers(0, 2, size)
    pull = 10 ** rng.uniform(-3, 2, size)
    return np.minimum(y, n), n, baseline, pull, 2 * np.sqrt(1 + pull), bounded


@bounds
@pytest.mark.parametrize("alpha", [0.3, 0.05, 1e-6])
def test_without_a_pull_the_ends_are_just_outside_the_exact_ones(bounded, alpha):
    y, n, baseline, pull, chi, _ = rows(bounded, 1e4, 300)
    z = stats.norm.isf(alpha / 2)
    lower, upper = _backend.tilted.ends(y, n, baseline, 0 * pull, z + 0 * chi, bounded)
    law = (lambda rate: stats.binom(n, rate)) if bounded else (lambda rate: stats.poisson(n * rate))
    tails = np.array([law(lower).sf(y - 1), law(upper).cdf(y)]) / (alpha / 2)
    assert tails[:, (y > 0) & (y < n)].max() < 1.001
    assert tails[:, (y > 50) & (y < n - 50)].min() > 0.95
    assert not lower[y == 0].any()


@pytest.mark.compiled
@bounds
@pytest.mark.parametrize("most", [100, 1e12])
def test_the_kernel_matches_bisection(bounded, most):
    arguments = rows(bounded, most)
    np.testing.assert_allclose(
        _backend.tilted.ends(*arguments), tilted.ends(*arguments), 1e-6, 1e-14
    )


def test_products_by_group():
    rng = np.random.default_rng(0)
    X, group = rng.normal(size=(50, 3)) * (rng.random((50, 3)) < 0.6), rng.integers(0, 4, 50)
    weight, term = rng.random((2, 50))
    vectors, matrices = rng.normal(size=(5, 3)), rng.normal(size=(5, 3, 3))
    for kernel in (_backend.by_group, by_group):
        found, mine = kernel.products(X, weight, [term], group, 5), group == 2
        right = np.column_stack([X * weight[:, None], term])
        np.testing.assert_allclose(found[2], X[mine].T @ right[mine])
        assert not found[4].any()
        linear, quadratic = kernel.forms(X, vectors, matrices, group)
        np.testing.assert_allclose(linear[mine], X[mine] @ vectors[2])
        np.testing.assert_allclose(quadratic[mine], np.diag(X[mine] @ matrices[2] @ X[mine].T))
