"""Stein's rules against the one-line NumPy formula for James-Stein."""

from functools import cache

import numpy as np
import pytest

from ebci import stein

LONG = 10_000_000
PROBLEMS, P = 100_000, 10
FORMULA = "the one-line formula"


def one_line(x):
    return (1 - (x.size - 2) / (x @ x)) * x


@cache
def long_vector():
    return np.random.default_rng(0).normal(0, 1.5, LONG)


@cache
def batch(kind):
    rng = np.random.default_rng(1)
    if kind == "normal":
        return rng.normal(0, 1.5, (PROBLEMS, P))
    return rng.poisson(4, (PROBLEMS, P)) if kind == "counts" else rng.gamma(3, 1, (PROBLEMS, P))


LAYOUTS = {
    "float64": lambda x: x,
    "float32": lambda x: x.astype(np.float32),
    "strided": lambda x: np.repeat(x, 2)[::2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_james_stein_on_one_long_vector(slowdown, layout):
    x = LAYOUTS[layout](long_vector())
    slowdown(
        f"James-Stein, 10 million values, {layout}",
        lambda: stein.james_stein(x),
        lambda: one_line(x),
        FORMULA,
        at_most=1 if layout == "float64" else None,
        rounds=15,
    )


@pytest.mark.parametrize("size", [10, 1000, 100_000])
def test_james_stein_on_a_short_vector(slowdown, size):
    x = long_vector()[:size]
    label = f"James-Stein, {size:,} values"
    slowdown(label, lambda: stein.james_stein(x), lambda: one_line(x), FORMULA, rounds=300)


VARIANCES = np.linspace(1, 2, P)
COVARIANCE = np.diag(VARIANCES) + 0.1
CLOSED_FORMS = {
    "James-Stein": ("normal", stein.james_stein),
    "unclipped James-Stein": ("normal", lambda x: stein.james_stein(x, positive_part=False)),
    "Stein 1956": ("normal", stein.stein1956),
    "Lindley": ("normal", stein.lindley),
    "regression": ("normal", lambda x: stein.regression(x, VARIANCES)),
    "Shao-Strawderman type": ("normal", stein.shao_strawderman),
    "unknown variance": ("normal", lambda x: stein.unknown_variance(x, 20.0, 18)),
    "spherical errors": ("normal", lambda x: stein.spherical_errors(x, 0.1)),
    "Berger, diagonal": ("normal", lambda x: stein.berger(x, VARIANCES)),
    "Berger, dense": ("normal", lambda x: stein.berger(x, COVARIANCE)),
    "Bock, dense": ("normal", lambda x: stein.bock(x, COVARIANCE)),
    "unknown covariance": ("normal", lambda x: stein.unknown_covariance(x, 20 * COVARIANCE, 20)),
    "Clevenson-Zidek": ("counts", stein.clevenson_zidek),
    "Hwang, Poisson": ("counts", stein.hwang_poisson),
    "Hwang, negative binomial": ("counts", lambda x: stein.hwang_negative_binomial(x, 3)),
    "Hudson, gamma": ("gamma", stein.hudson_gamma),
    "Berger, gamma, k = 0": ("gamma", lambda x: stein.berger_gamma(x, 3, k=0)),
    "Berger, gamma, k = 2": ("gamma", lambda x: stein.berger_gamma(x, 3, k=2)),
}


@pytest.fixture
def per_value(race, record):
    """Report the cost of a value in a batch, over that of the formula on the long vector."""

    def run(label, work, at_most=3):
        ours, theirs = race(work, lambda: one_line(long_vector()), 9)
        ratio = ours / (PROBLEMS * P) / (theirs / LONG)
        target = f"at most {at_most}" if at_most else ""
        record(f"{label}, 100,000 problems of 10", f"{ratio:.2f} times {FORMULA}, a value", target)

    return run


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_closed_forms_on_a_batch(per_value, name):
    kind, rule = CLOSED_FORMS[name]
    x = batch(kind)
    per_value(name, lambda: rule(x))


@pytest.mark.parametrize("rule", [stein.james_stein, stein.lindley])
@pytest.mark.parametrize("layout", ["axis=0", "float32", "strided"])
def test_batch_layouts(per_value, rule, layout):
    x = batch("normal")
    x = x.T.copy() if layout == "axis=0" else LAYOUTS[layout](x.ravel()).reshape(x.shape)
    per_value(f"{rule.__name__}, {layout}", lambda: rule(x, axis=0 if layout == "axis=0" else 1))


def test_multiple_shrinkage(per_value):
    x, targets = batch("normal"), [0, 1, stein.Subspace()]
    per_value("George, three targets", lambda: stein.george(x, targets), at_most=None)


def test_a_function_of_the_user(per_value):
    x = batch("normal")
    per_value("Baranchik", lambda: stein.baranchik(x, lambda t: 8 * t / (t + 4)), at_most=None)


@pytest.mark.parametrize(("rule", "at_most"), [(stein.strawderman, 50), (stein.cauchy, None)])
@pytest.mark.parametrize("spread", [1.5, 4])
def test_bayes_rules(in_ndtr, rule, at_most, spread):
    x = batch("normal") * (spread / 1.5)
    label = f"{rule.__name__}, a problem of 10 with spread {spread}"
    in_ndtr(label, lambda: rule(x), per=PROBLEMS, at_most=at_most, rounds=5)
