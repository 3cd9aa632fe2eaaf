import numpy as np
import pytest

import ebci
from tests.counts.laws import worst_rates
from tests.results import covered

compiled = pytest.mark.compiled
BOUND = 1.0014
"""A count of zero is rejected outright where the test would do so with chance 0.99865 at least."""


def known(mean, variance, family):
    return getattr(ebci, family).fit([], [], mean=mean, variance=variance)


def draw(rng, family, rates, sizes):
    return rng.poisson(rates * sizes) if family == "poisson" else rng.binomial(sizes, rates)


@pytest.mark.parametrize(
    ("family", "mean", "variance", "size", "alpha"),
    [
        ("poisson", 1, 0.5, 10, 0.05),
        ("poisson", 1, 0.01, 40, 0.1),
        ("binomial", 0.9, 0.001, 20, 0.05),
        *(
            pytest.param(*case, marks=compiled)
            for case in [
                ("poisson", 1, 1e-6, 300, 0.05),
                ("poisson", 1, 1 / 1223, 4723, 0.01),
                ("poisson", 1, 1e-8, 2, 1e-6),
                ("binomial", 0.001, 1e-7, 3333, 0.05),
                ("binomial", 0.5, 1e-4, 2001, 0.05),
                ("binomial", 0.3, 0.05, 1, 0.2),
            ]
        ),
    ],
)
def test_the_worst_law_is_missed_just_under_alpha(family, mean, variance, size, alpha):
    model = known(mean, variance, family)
    worst, rates, probability = worst_rates(model, size, alpha)
    assert worst <= BOUND * alpha, "too little coverage"
    assert worst > 0.8 * alpha, "too much length"

    rng = np.random.default_rng(0)
    rates = rng.choice(rates, 100_000, p=probability)
    y, row = np.unique(draw(rng, family, rates, size), return_inverse=True)
    result = model.intervals(y, size, alpha=alpha)
    missed = (rates < result.lower[row]) | (rates > result.upper[row])
    assert missed.mean() <= 1.1 * alpha + 1e-5


@compiled
def test_no_law_beats_alpha_at_random_priors_and_sizes():
    rng = np.random.default_rng(0)
    for _ in range(200):
        alpha = rng.choice([0.5, 0.1, 0.05, 1e-3])
        shape, count = 10 ** rng.uniform(-2, 5), 10 ** rng.uniform(-2, 3.5)
        count = min(count, 2000 * np.sqrt(shape * alpha))
        mean = rng.choice([0.001, 0.1, 0.5, 0.95])
        rare = min(mean, 1 - mean)
        if rare / shape < 0.5 and rng.random() < 0.5:
            model, size = known(mean, rare**2 / shape, "binomial"), np.ceil(count / rare)
        else:
            model, size = known(mean, mean**2 / shape, "poisson"), count / mean
        assert worst_rates(model, size, alpha)[0] <= BOUND * alpha


def wrong_law(rng, kind, size):
    """Mean 0 and variance 1."""
    if kind == "spikes":
        return rng.choice([-4.0, 0.0, 4.0], size, p=[1 / 32, 15 / 16, 1 / 32])
    share = {"two points": 0.5, "one spike": 0.06}[kind]
    return ((rng.random(size) < share) - share) / np.sqrt(share * (1 - share))


@compiled
@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("kind", ["spikes", "two points", "one spike", "worst"])
@pytest.mark.parametrize("rows", [100, 40_000])
def test_estimated_moments_and_wrong_priors(family, kind, rows):
    rng = np.random.default_rng(1)
    if kind == "worst":
        _, rates, probability = worst_rates(known(0.2, 0.04**2, family), 150)
        rates, sizes = rng.choice(rates, 40_000, p=probability), np.full(40_000, 150)
    else:
        rates, sizes = 0.2 + 0.04 * wrong_law(rng, kind, 40_000), rng.choice([3, 60, 900], 40_000)
    y = draw(rng, family, rates, sizes)
    result = getattr(ebci, family).intervals(y, sizes, by=np.arange(40_000) // rows)
    assert covered(result, rates).mean() >= 0.945


@compiled
@pytest.mark.parametrize("exposures", [[100] * 5, [5, 20, 100, 450, 2000], [30] * 14 + [3000]])
def test_few_or_dominant_rows(exposures):
    rng = np.random.default_rng(2)
    exposure = np.tile(exposures, 8000 // len(exposures))
    rates = rng.gamma(30, 1 / 30, len(exposure))
    groups = np.arange(len(exposure)) // len(exposures)
    result = ebci.poisson.intervals(rng.poisson(rates * exposure), exposure, by=groups)
    assert covered(result, rates).mean() >= 0.945


@compiled
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_selected_rows(family):
    rng = np.random.default_rng(3)
    rates, sizes = 0.1 + 0.02 * wrong_law(rng, "one spike", 100_000), rng.integers(5, 400, 100_000)
    y = draw(rng, family, rates, sizes)
    model = getattr(ebci, family).fit(y, sizes)
    ordinary = model.intervals(y, sizes)
    top = ordinary.estimate > np.quantile(ordinary.estimate, 0.99)
    result = model.intervals(y, sizes, selected=top)
    assert covered(result, rates)[top].mean() >= 0.95
    strict = model.intervals(y[top], sizes[top], alpha=0.05 * top.mean())
    np.testing.assert_array_equal(result.upper[top], strict.upper)
    np.testing.assert_array_equal(result.upper[~top], ordinary.upper[~top])


@pytest.mark.parametrize(
    ("family", "mean", "variance", "ends"),
    [
        ("poisson", 10, 0.05, (9, 11)),
        ("poisson", 1, 1, (0, 1 + 19**0.5)),
        ("poisson", 1, 100, (0, 20)),
        ("binomial", 0.99, 0.01**2, (0.99 - 0.01 * 19**0.5, 1)),
        ("binomial", 0.5, 0.1, (0, 1)),
    ],
)
def test_a_row_without_exposure_gets_the_moment_inequality(family, mean, variance, ends):
    result = known(mean, variance, family).intervals(0, 0)
    assert result.status[0] == ebci.Status.NO_INFORMATION
    found = result.estimate[0], result.lower[0], result.upper[0], result.shrinkage[0]
    assert found == pytest.approx((mean, *ends, 0))
