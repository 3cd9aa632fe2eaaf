"""Count intervals, the fit included, against SciPy's classical intervals."""

import numpy as np
import pytest
from scipy import special

import ebci

ROWS = 1_000_000


def garwood(y, exposure):
    return special.gammaincinv(y, 0.025) / exposure, special.gammaincinv(y + 1, 0.975) / exposure


def clopper_pearson(y, n):
    return special.betaincinv(y, n - y + 1, 0.025), special.betaincinv(y + 1, n - y, 0.975)


def poisson_rows(shape, least):
    rng = np.random.default_rng(0)
    exposure = least * 10 ** rng.uniform(0, 4, ROWS)
    return rng.poisson(exposure * rng.gamma(shape, 1 / shape, ROWS)), exposure


def binomial_rows(a, b, most):
    rng = np.random.default_rng(0)
    trials = (most ** rng.random(ROWS)).astype(int)
    return rng.binomial(trials, rng.beta(a, b, ROWS)), trials


CASES = {
    "Poisson, shape 2, means 0.01 to 100": ("poisson", poisson_rows, 2, 0.01),
    "Poisson, shape 1000, means 1 to 10,000": ("poisson", poisson_rows, 1000, 1),
    "binomial, beta(2, 8), 1 to 1,000 trials": ("binomial", binomial_rows, 2, 8, 1000),
    "binomial, beta(1, 999), 1 to 100,000 trials": ("binomial", binomial_rows, 1, 999, 100_000),
}


def case(label):
    family, make, *arguments = CASES[label]
    rival = garwood if family == "poisson" else clopper_pearson
    return getattr(ebci, family).intervals, rival, *make(*arguments)


OPTIONS = {
    "a million rows": dict,
    "in 10,000 groups": lambda: {"by": np.arange(ROWS) % 10_000},
    "in groups of ten": lambda: {"by": np.arange(ROWS) % (ROWS // 10)},
    "with 5 covariates": lambda: {"X": np.random.default_rng(1).normal(size=(ROWS, 5))},
    "with 20 covariates": lambda: {"X": np.random.default_rng(1).normal(size=(ROWS, 20))},
}


@pytest.mark.parametrize("label", CASES)
@pytest.mark.parametrize("design", OPTIONS)
def test_a_million_rows(speedup, label, design):
    (intervals, rival, y, size), options = case(label), OPTIONS[design]()
    speedup(
        f"{label}: {design}",
        lambda: intervals(y, size, **options),
        lambda: rival(y, size),
        "SciPy",
        at_least=1,
        rounds=2,
    )


def test_a_list_within_groups(slowdown):
    y, exposure = (column[:50_000] for column in poisson_rows(2, 0.01))
    result = ebci.poisson.intervals(y, exposure, by=np.arange(len(y)) % 1000)
    slowdown(
        "counts: a list within 1,000 groups",
        lambda: result.above(1.2, within_groups=True),
        lambda: result.above(1.2),
        "one list over all groups",
    )


def test_a_category_of_many_levels(slowdown):
    y, exposure = (column[:100_000] for column in poisson_rows(2, 0.01))
    many, few = ({"level": (np.arange(len(y)) % levels).astype(str)} for levels in (1000, 10))
    slowdown(
        "counts: a category of 1,000 levels",
        lambda: ebci.poisson.intervals(y, exposure, "level", data=many),
        lambda: ebci.poisson.intervals(y, exposure, "level", data=few),
        "10 levels",
        at_most=3,
    )


def test_two_workers(speedup):
    y, exposure = np.tile(poisson_rows(2, 0.01), 4)
    speedup(
        "counts: two workers",
        lambda: ebci.poisson.intervals(y, exposure, workers=2),
        lambda: ebci.poisson.intervals(y, exposure),
        "one",
        at_least=1.7,
        rounds=2,
    )
