import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import ndtr

from ebci._solver.certify import Moments, bisect, certify
from ebci._solver.program import worst_law

STANDARDISED = Moments((1, 2), (0.0, 1.0))


@pytest.mark.parametrize("at_most", [True, False])
@pytest.mark.parametrize("powers", [(2,), (1, 2), (2, 4), (1, 2, 3), (1, 2, 3, 4, 5, 6)], ids=str)
def test_the_simplex_method_matches_scipy(powers, at_most):
    rng = np.random.default_rng(0)
    for _ in range(15):
        z = rng.normal(size=rng.integers(3, 60)).round(1)  # with repeats
        risk = rng.random(len(z)) * (1 - np.exp(-z * z * rng.random()) * rng.integers(2))
        functions = z ** np.array([0, *powers])[:, None]
        totals = functions @ rng.dirichlet(np.full(len(z), rng.choice([0.3, 3])))
        law, dual = worst_law(functions[1:], risk, totals[1:], at_most)
        exact = len(totals) - at_most
        truth = linprog(-risk, functions[-1:], totals[-1:], functions[:exact], totals[:exact])
        assert law @ risk == pytest.approx(-truth.fun, abs=1e-9)
        assert (functions @ law)[:exact] == pytest.approx(totals[:exact], abs=1e-9)
        assert functions[-1] @ law <= totals[-1] + 1e-9
        assert dual @ totals == pytest.approx(law @ risk, abs=1e-9)
        assert np.all(dual @ functions >= risk - 1e-8)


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
    assert found.noncoverage <= truth + 1e-10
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


@pytest.mark.parametrize(("level", "truth"), [(0.1, 1.2815515655), (1e-30, 9)])
def test_bisection_returns_accepted_values_only(level, truth):
    found = bisect(lambda x: ndtr(-x) <= level, 9.0, 0.0, 1e-9)
    assert found == pytest.approx(truth, abs=2e-9)
    assert found == 9 or ndtr(-found) <= level
