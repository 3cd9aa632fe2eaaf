import numpy as np
import pytest
from scipy.special import ndtr

from ebci import _backend
from ebci._solver.certify import STANDARDISED, Moments, certify, invert
from ebci._solver.program import worst_law


@pytest.mark.parametrize("seed", range(40))
def test_small_solvers_match_the_linear_program(seed):
    rng = np.random.default_rng(seed)
    z = np.append(0, rng.normal(size=rng.integers(2, 60)) * 10 ** rng.uniform(-1, 1.5)).round(1)
    z[1] = 0.3
    z = np.maximum(z, -rng.choice([0, 0.2, 100]))
    risk = rng.random(len(z)) * (1 - np.exp(-z * z * rng.random()) * rng.integers(2))

    law, dual = _backend.moments.two_moments(z, risk)
    truth, _ = worst_law(np.array([z, z * z]), risk, np.array([0.0, 1.0]), at_most=True)
    assert law @ risk == pytest.approx(truth @ risk, abs=1e-9)
    assert (law.sum(), law @ z) == pytest.approx((1, 0), abs=1e-9)
    assert law @ z**2 <= 1 + 1e-9
    assert dual[0] + dual[2] == pytest.approx(law @ risk, abs=1e-9)
    assert np.all(np.polyval(dual[::-1], z) >= risk - 1e-8)

    law, dual = _backend.moments.one_moment(z * z, risk, 0.7)
    truth, _ = worst_law(z[None] ** 2, risk, np.array([0.7]), at_most=True)
    assert law @ risk == pytest.approx(truth @ risk, abs=1e-9)
    assert law @ z**2 <= 0.7 + 1e-9
    assert np.all(dual[0] + dual[1] * z * z >= risk - 1e-8)


@pytest.mark.parametrize(
    ("moments", "truth"), [(STANDARDISED, 1 / (1 + np.pi**2)), (Moments((2,), (1.0,)), np.pi**-2)]
)
def test_a_jump_between_nodes_gives_the_classical_inequalities(moments, truth):
    found = certify(
        lambda z: 1.0 * (z > np.pi),
        lambda left, right: 1.0 * (right > np.pi),
        np.linspace(-8, 8, 17),
        moments,
        below=0.0,
        above=1.0,
        tolerance=1e-7,
    )
    assert found.value <= truth + 1e-10
    assert truth - 1e-10 <= found.bound <= truth + 1e-7


def test_a_spike_that_no_node_sees_is_still_bounded():
    found = certify(
        lambda z: 1.0 * (abs(z - 2.3) < 1e-3),
        lambda left, right: 1.0 * ((left < 2.301) & (right > 2.299)),
        np.arange(0.0, 9),
        Moments((2, 4), (1.0, 3.0)),
        above=0.0,
        tolerance=1e-6,
    )
    # The kurtosis bound leaves 2 / (2 + (z^2 - 1)^2) for the spike.
    assert found.bound == pytest.approx(2 / (2 + (2.299**2 - 1) ** 2), abs=2e-6)


def test_inversion_returns_accepted_values_only():
    levels = np.array([0.1, 0.025, 1e-30])
    found = invert(lambda x, i: ndtr(-x) <= levels[i], np.full(3, 9.0), np.zeros(3), 1e-9)
    assert found == pytest.approx([1.2815515655, 1.9599639845, 9], abs=2e-9)
    assert np.all(ndtr(-found[:2]) <= levels[:2])
