import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri

from ebci import critical_value, optimal_shrinkage
from ebci._backend import NAME, core
from ebci._fallback import core as fallback
from tests.critical.oracle import random_problems
from tests.tables import reference


def assert_shortest(snr, kappa, alpha, factors):
    """No other bias, among multiples of the one chosen, gives a shorter interval."""
    w, complement, half_length = core.optimal_weights(*np.broadcast_arrays(snr, kappa, alpha))
    assert_allclose(w + complement, 1, rtol=1e-15)
    odds = np.append(1, factors)[:, None] * complement / w
    lengths = critical_value(odds**2 * snr, kappa, alpha) / (1 + odds)
    assert_allclose(lengths[0], half_length, rtol=1e-13)
    assert (lengths > half_length * (1 - 1e-13)).all()


def test_reference():
    table = reference("optimal_shrinkage")
    best = optimal_shrinkage(table.snr, table.kappa, table.alpha)
    assert_allclose(best.half_length, table.half_length, rtol=1e-10)
    assert_allclose(best.shrinkage, table.w, rtol=1e-5)


def test_no_other_weight_is_shorter():
    snr, kappa, alpha = random_problems(9, 5000 if NAME == "compiled" else 8)
    factors = [1e-3, 0.1, 0.5, 0.7, 0.9, 0.9999, 1.0001, 1.1, 1.5, 2, 10, 1e3]
    assert_shortest(snr, np.maximum(kappa, 1 + 1e-7), alpha, factors)


@pytest.mark.parametrize(
    ("kappa", "alpha", "snr"),
    [
        (5e4, 5e-5, 0.165),
        pytest.param(1e4, 0.005, 119.0, marks=pytest.mark.compiled),
        pytest.param(4.170169e28, 2.635762e-29, 5.69e-25, marks=pytest.mark.compiled),
        pytest.param(1e12, 1e-10, 2.3e-4, marks=pytest.mark.compiled),
    ],
)
def test_the_better_of_two_minima(kappa, alpha, snr):
    around = np.geomspace(0.2, 5, 300) if NAME == "compiled" else np.ones(1)
    assert_shortest(snr * around, kappa, alpha, np.geomspace(0.4, 2.5, 150))


@pytest.mark.compiled
def test_the_back_ends_agree_on_the_weight():
    snr, kappa, alpha = random_problems(10, 25)
    problems = snr, np.maximum(kappa, 1.1), alpha
    assert_allclose(core.optimal_weights(*problems), fallback.optimal_weights(*problems), rtol=1e-5)


@pytest.mark.compiled
@pytest.mark.parametrize("alpha", [0.1, 0.05, 1e-6])
@pytest.mark.parametrize("kappa", [1.5, 3.0, 30.0, np.inf])
def test_the_weight_is_smooth_enough_to_tabulate(kappa, alpha):
    snr = np.geomspace(1e-8, 1e8, 300)[:, None] * (1 + 1e-10 * np.arange(3))
    found = core.optimal_weights(*np.broadcast_arrays(snr.ravel(), kappa, alpha)).reshape(3, -1, 3)
    assert abs(np.diff(found, 2) / found[..., :1]).max() < 2e-14


def test_a_fixed_bias_shrinks_fully_when_the_signal_is_weak():
    threshold = ndtri(0.95) ** 2
    w, half_length = optimal_shrinkage([0, 1, threshold * 0.999, threshold * 1.001], kappa=1)
    assert_array_equal(w[:3], 0)
    assert_allclose(half_length[:3], np.sqrt([0, 1, threshold * 0.999]))
    assert w[3] > 0
    assert half_length[3] < np.sqrt(threshold * 1.001)


@pytest.mark.parametrize("alpha", [0.05, pytest.param(1e-15, marks=pytest.mark.compiled)])
def test_limits(alpha):
    snr = np.repeat([0, 1e-200, 1e-50, 1e50, 1e200, np.inf], 2)
    kappa = np.tile([3, np.inf], 6)
    found = core.optimal_weights(snr, kappa, np.full(12, alpha))
    w, complement, half_length = found.reshape(3, 6, 2)
    assert_array_equal([w[0], half_length[0], complement[-1]], 0)
    assert_allclose(half_length[1] * 1e100, half_length[2] * 1e25, rtol=1e-12)
    assert_allclose(half_length[3:], -ndtri(alpha / 2), rtol=1e-14)
    if NAME == "compiled":
        assert_allclose(w[1] * 1e100, w[2] * 1e25, rtol=1e-12)
        assert_allclose(complement[3] * 1e50, complement[4] * 1e200, rtol=1e-12)
        assert complement[4, 0] == pytest.approx(1e-200, rel=1e-12, abs=0)


@pytest.mark.compiled
def test_a_row_does_not_depend_on_its_neighbours():
    problems = random_problems(11, 500)
    alone = [optimal_shrinkage(*row) for row in zip(*problems, strict=True)]
    assert_array_equal(np.transpose(alone), optimal_shrinkage(*problems))
