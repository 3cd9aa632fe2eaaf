"""Count intervals, calibration included, against SciPy's classical intervals."""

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


@pytest.mark.parametrize("label", CASES)
def test_a_million_rows(speedup, label):
    intervals, rival, y, size = case(label)
    speedup(
        f"{label}: a million rows",
        lambda: intervals(y, size),
        lambda: rival(y, size),
        "SciPy",
        at_least=1,
        rounds=2,
    )


@pytest.mark.parametrize("label", CASES)
def test_a_hundred_rows(slowdown, label):
    intervals, rival, y, size = case(label)
    slowdown(
        f"{label}: a hundred rows",
        lambda: intervals(y[:100], size[:100]),
        lambda: rival(y[: ROWS // 10], size[: ROWS // 10]),
        "SciPy on 100,000",
        at_most=1,
    )


@pytest.mark.parametrize("label", list(CASES)[::2])
def test_many_groups(slowdown, label):
    intervals, rival, y, size = case(label)
    groups = np.arange(ROWS) % 10_000
    slowdown(
        f"{label}: a million rows in 10,000 groups",
        lambda: intervals(y, size, by=groups),
        lambda: rival(y, size),
        "SciPy",
        rounds=1,
    )
