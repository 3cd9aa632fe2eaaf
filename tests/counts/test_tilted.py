import numpy as np
import pytest
from scipy import stats

from ebci import _backend
from ebci._fallback import cells, tilted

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


@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_products_by_cell(order):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3, 900)) * (rng.random((3, 900)) < [[1], [0.6], [0.01]])
    cell, weight = order(rng.integers(0, 8, 900, np.int32)), rng.random(900)
    vectors, matrices = rng.normal(size=(5, 2, 4)), rng.normal(size=(5, 2, 4, 4))
    matrices += matrices.swapaxes(2, 3)
    vectors[:, 1, 1:], matrices[:, 1, 1:, 1:] = vectors[:, 0, 1:], matrices[:, 0, 1:, 1:]
    mine, group = cell == 5, cell // 2 == 2
    z = np.vstack([np.ones(900), X])[:, mine]
    for kernel in (_backend.cells, cells):
        sums, gram = np.zeros((10, 5)), np.zeros((5, 3, 3))
        kernel.add_sums([*X], weight, cell, sums, gram)
        np.testing.assert_allclose(sums[5], [mine.sum(), *np.roll(z @ weight[mine], -1)])
        np.testing.assert_allclose(gram[2], (X * weight * group) @ X.T)
        assert not gram[4].any()
        linear, quadratic = kernel.forms(X, cell, vectors, matrices)
        np.testing.assert_allclose(linear[mine], vectors[2, 1] @ z)
        np.testing.assert_allclose(quadratic[mine], np.diag(z.T @ matrices[2, 1] @ z))
