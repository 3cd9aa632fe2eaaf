import numpy as np
import pytest

from ebci import stein

THETA = np.arange(5.0) / 2


def by_hand(x):
    return (1 - 3 / np.sum(x**2)) * x


def test_matches_the_exact_risk_and_repeats():
    found = stein.simulate_risk(stein.james_stein, THETA, draws=40_000)
    exact = stein.james_stein_risk(5, THETA @ THETA)
    assert found.difference == pytest.approx(exact - 5, abs=3 * found.standard_error)
    assert found == stein.simulate_risk(stein.james_stein, THETA, draws=40_000)
    assert "40,000 draws" in repr(found)


def test_standard_error_is_that_of_the_paired_difference():
    found = stein.simulate_risk(lambda x: 0 * x, np.zeros(5), draws=40_000)
    assert found.standard_error == pytest.approx(np.sqrt(10 / 40_000), rel=0.03)


def test_a_rule_for_one_vector_is_caught_or_looped():
    with pytest.raises(ValueError, match="vectorized=False"):
        stein.simulate_risk(by_hand, THETA)
    looped = stein.simulate_risk(
        by_hand,
        THETA,
        baseline=lambda x: stein.james_stein(x, positive_part=False),
        draws=200,
        vectorized=False,
    )
    assert looped.difference == pytest.approx(0, abs=1e-12)


def test_an_estimator_that_works_in_place_leaves_the_baseline_alone():
    found = stein.simulate_risk(lambda x: np.multiply(x, 0, out=x), np.zeros(5), draws=2000)
    assert (found.risk, found.baseline_risk) == (0, pytest.approx(5, abs=0.3))


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units(unit):
    plain = stein.simulate_risk(stein.james_stein, THETA, draws=100)
    scaled = stein.simulate_risk(
        lambda x: stein.james_stein(x, unit), THETA * unit, sigma=unit, draws=100
    )
    assert scaled.standard_error / unit**2 == pytest.approx(plain.standard_error)


def test_a_loss_function():
    means = np.array([0.5, 1, 2])
    found = stein.simulate_risk(
        stein.clevenson_zidek,
        means,
        sample=lambda rng, n: rng.poisson(means, (n, 3)),
        loss=lambda d, mean: (d - mean) ** 2 / mean,
    )
    exact = stein.clevenson_zidek_risk(3, 3.5)
    assert found.difference == pytest.approx(exact - 3, abs=3 * found.standard_error)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 1}, "at least 2"),
        ({"theta": [[1, 2, 3]]}, "vector"),
        ({"estimator": lambda x: x[:, :2]}, "must return 5 values"),
        ({"estimator": lambda x: x * np.nan}, "must be finite"),
        ({"loss": lambda d, theta: np.sum((d - theta) ** 2)}, "each row"),
        ({"loss": [1, 2]}, "5 weights"),
        ({"sample": lambda rng, n: np.ones((3, 5))}, "size rows"),
        ({"sample": lambda rng, n: np.ones((n, 5)), "sigma": 2}, "Leave it out"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        stein.simulate_risk(**{"estimator": stein.lindley, "theta": THETA, "draws": 50} | options)
