"""Each of Stein's rules against its own formula in plain NumPy, which checks nothing."""

from functools import cache, partial

import numpy as np
import pytest
from scipy.special import digamma, gammainc

from ebci import stein

P = 10
SHAPES = {
    "10 values": (P,),
    "1,000 values": (1000,),
    "a million values": (1_000_000,),
    "100,000 problems of 10": (100_000, P),
}


@cache
def data(kind, shape):
    rng = np.random.default_rng(1)
    if kind == "normal":
        return rng.normal(0.5, 2, shape)
    return rng.poisson(4, shape) if kind == "counts" else rng.gamma(3, 1, shape)


# The formulas take one problem or a batch, each in NumPy's quickest way.
def dot(a, b):
    return a @ b if a.ndim == 1 else np.einsum("ij,ij->i", a, b)[:, None]


def total(a):
    return a.sum() if a.ndim == 1 else a.sum(1, keepdims=True)


def james_stein(x, c):
    return np.maximum(1 - c / dot(x, x), 0) * x


def toward(x, centre, c):
    return centre + james_stein(x - centre, c)


def regression(x, p, v):
    X = np.column_stack([np.ones(p), v])
    return toward(x, (X @ np.linalg.lstsq(X, x.T, rcond=None)[0]).T, p - 4)


def george(x, p, v):
    centres, q = [0, 1, total(x) / p], [p - 2, p - 2, p - 3]
    t = [dot(z, z) for z in (x - centre for centre in centres)]
    log = np.array(
        [
            -np.minimum(s, k) / 2 - k / 2 * np.log(np.maximum(s / k, 1))
            for s, k in zip(t, q, strict=True)
        ]
    )
    weights = np.exp(log - log.max(0))
    return sum(
        w * toward(x, *each) for w, *each in zip(weights / weights.sum(0), centres, q, strict=True)
    )


def shao_strawderman(x, p, v):
    t, u = dot(x, x), (1 / 2 - 1 / (20 * p)) ** 0.5
    ripple = (abs(t - p + 1) < 1) * (abs(abs(t - p + 1) - u) - 1 + u) / (2 * p)
    return (np.maximum(1 - (p - 2) / t, 0) - ripple / t) * x


def strawderman(x, p, v):
    y, s = dot(x, x) / 2, p / 2 + 0.5
    return (1 - s / y * gammainc(s + 1, y) / gammainc(s, y)) * x


def cauchy(x, p, v):
    u = np.arange(-6, 12, min(0.1, 0.5 / p**0.5))
    level = 1 / (1 + np.exp(u))
    log = p / 2 * np.log(level) - u / 2 - 1.5 * np.exp(-u) - dot(x, x) / 2 * level
    weights = np.exp(log - log.max(-1, keepdims=True))
    return (1 - total(weights * level) / total(weights)) * x


def berger(x, p, v):
    h = v.min() * x / v
    return x - np.minimum((p - 2) / dot(x / v, h), 1) * h


def berger_dense(x, p, covariance):
    whitened = x @ np.linalg.inv(covariance)
    h = np.linalg.eigvalsh(covariance)[0] * whitened
    return x - np.minimum((p - 2) / dot(whitened, h), 1) * h


def wishart(x, covariance, c):
    return np.maximum(1 - c / dot(x @ np.linalg.inv(covariance), x), 0) * x


def hwang(x, r):
    h, after = (digamma(x + k) + np.euler_gamma for k in (1, 2))
    if r:
        h, after = x + (r - 1) * h, x + 1 + (r - 1) * after
    unbiased = x / (x + r - 1) if r else x
    return np.maximum(unbiased - np.maximum(total(x > 0) - 2, 0) * h / dot(h, after), 0)


def hudson(x, p, v):
    b = np.log(x)
    return np.maximum(x - (p - 2) / dot(b, b) * b, 0)


def gamma_k0(x, p, v):
    rho = 1 / x**2 / total(1 / x**2)
    return x / 4 * (1 + (p - 1) * rho * (1 + rho) / 4)


def gamma_k2(x, p, v):
    logs = 16 / 3 * np.log(x / 4)
    return x / 4 * np.maximum(1 - (p - 2) * logs / (1e9 + 0.75 * dot(logs, logs)), 0)


def r(t):
    return 8 * t / (t + 4)


# The kind of data, the rule and its formula. v is a vector of variances, or a dense matrix.
RULES = {
    "James-Stein": (
        "normal",
        lambda x, p, v: stein.james_stein(x),
        lambda x, p, v: james_stein(x, p - 2),
    ),
    "unclipped James-Stein": (
        "normal",
        lambda x, p, v: stein.james_stein(x, positive_part=False),
        lambda x, p, v: (1 - (p - 2) / dot(x, x)) * x,
    ),
    "Stein 1956": (
        "normal",
        lambda x, p, v: stein.stein1956(x),
        lambda x, p, v: np.maximum(1 - (p - 2) / (p - 2 + dot(x, x)), 0) * x,
    ),
    "Baranchik": (
        "normal",
        lambda x, p, v: stein.baranchik(x, r),
        lambda x, p, v: np.maximum(1 - r(t := dot(x, x)) / t, 0) * x,
    ),
    "Baranchik, a new lambda in each call": (
        "normal",
        lambda x, p, v: stein.baranchik(x, lambda t: 8 * t / (t + 4)),
        lambda x, p, v: np.maximum(1 - r(t := dot(x, x)) / t, 0) * x,
    ),
    "James-Stein toward a vector, with df": (
        "normal",
        lambda x, p, v: stein.james_stein(x, 2.0, target=v, df=18),
        lambda x, p, v: toward(x, v, (p - 2) * 4.0 * 18 / 20),
    ),
    "Lindley": (
        "normal",
        lambda x, p, v: stein.lindley(x),
        lambda x, p, v: toward(x, total(x) / p, p - 3),
    ),
    "regression": ("normal", lambda x, p, v: stein.regression(x, v), regression),
    "George, three targets": (
        "normal",
        lambda x, p, v: stein.george(x, [0, 1, stein.Subspace()]),
        george,
    ),
    "Shao-Strawderman type": (
        "normal",
        lambda x, p, v: stein.shao_strawderman(x),
        shao_strawderman,
    ),
    "Strawderman": ("normal", lambda x, p, v: stein.strawderman(x), strawderman),
    "Cauchy prior": ("normal", lambda x, p, v: stein.cauchy(x), cauchy),
    "unknown variance": (
        "normal",
        lambda x, p, v: stein.unknown_variance(x, 20.0, 18),
        lambda x, p, v: james_stein(x, (p - 2) * 20.0 / (18 + 2)),
    ),
    "spherical errors": (
        "normal",
        lambda x, p, v: stein.spherical_errors(x, 0.1),
        lambda x, p, v: james_stein(x, (p - 2) / (p * 0.1)),
    ),
    "spherical errors, with f": (
        "normal",
        lambda x, p, v: stein.spherical_errors(x, 0.1, f=lambda T: T / (T + 4)),
        lambda x, p, v: np.maximum(1 - (p - 2) / (p * 0.1) / (dot(x, x) + 4), 0) * x,
    ),
    "spherical residuals": (
        "normal",
        lambda x, p, v: stein.spherical_residual(x, x[..., :5]),
        lambda x, p, v: james_stein(x, (p - 2) * dot(x[..., :5], x[..., :5]) / 7),
    ),
    "Berger, diagonal": ("normal", lambda x, p, v: stein.berger(x, v), berger),
    "Bock, diagonal": (
        "normal",
        lambda x, p, v: stein.bock(x, v),
        lambda x, p, v: np.maximum(1 - (v.sum() / v.max() - 2) / dot(x / v, x), 0) * x,
    ),
    "Berger, dense": ("normal", lambda x, p, v: stein.berger(x, v), berger_dense),
    "Bock, dense": (
        "normal",
        lambda x, p, v: stein.bock(x, v),
        lambda x, p, v: wishart(x, v, v.trace() / np.linalg.eigvalsh(v)[-1] - 2),
    ),
    "unknown covariance, dense": (
        "normal",
        lambda x, p, v: stein.unknown_covariance(x, v, p + 7),
        lambda x, p, v: wishart(x, v, (p - 2) / 10),
    ),
    "Clevenson-Zidek": (
        "counts",
        lambda x, p, v: stein.clevenson_zidek(x),
        lambda x, p, v: (1 - (p - 1) / (total(x) + p - 1)) * x,
    ),
    "Clevenson-Zidek, with a function": (
        "counts",
        lambda x, p, v: stein.clevenson_zidek(x, c=r),
        lambda x, p, v: np.maximum(1 - r(z := total(x)) / (z + p - 1), 0) * x,
    ),
    "Hwang, Poisson": (
        "counts",
        lambda x, p, v: stein.hwang_poisson(x),
        lambda x, p, v: hwang(x, 0),
    ),
    "Hwang, negative binomial": (
        "counts",
        lambda x, p, v: stein.hwang_negative_binomial(x, 3),
        lambda x, p, v: hwang(x, 3),
    ),
    "Hudson": (
        "gamma",
        lambda x, p, v: stein.hudson(x, np.log),
        lambda x, p, v: x - (p - 2) / dot(b := np.log(x), b) * b,
    ),
    "Hudson, gamma": ("gamma", lambda x, p, v: stein.hudson_gamma(x), hudson),
    "Berger, gamma, k = 0": ("gamma", lambda x, p, v: stein.berger_gamma(x, 3), gamma_k0),
    "Berger, gamma, k = 2": (
        "gamma",
        lambda x, p, v: stein.berger_gamma(x, 3, k=2, b=1e9),
        gamma_k2,
    ),
}
CASES = [
    (name, size) for name in RULES for size in SHAPES if not ("dense" in name and "million" in size)
]


def calls(name, size):
    """The rule and its formula, ready to run."""
    kind, rule, formula = RULES[name]
    x = data(kind, SHAPES[size])
    p = x.shape[-1]
    v = np.linspace(1, 2, p)
    v = np.diag(v) + 1 / p if "dense" in name else v
    return partial(rule, x, p, v), partial(formula, x, p, v)


def repeated(call, times):
    return lambda: [call() for _ in range(times)]


@pytest.mark.parametrize(("name", "size"), CASES)
def test_rules(slowdown, name, size):
    rule, formula = calls(name, size)
    np.testing.assert_allclose(rule().estimate, formula(), rtol=1e-6, atol=1e-9)
    times = 100 if size == "10 values" else 1
    work = repeated(rule, times), repeated(formula, times)
    slowdown(f"{name}, {size}", *work, "its formula", at_most=3, rounds=9)


LAYOUTS = {
    "float64": lambda x: x,
    "float32": lambda x: x.astype(np.float32),
    "strided": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "by columns": np.asfortranarray,
}


@pytest.mark.parametrize("shape", [(10_000_000,), (100_000, P)], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_james_stein_in_other_layouts(slowdown, layout, shape):
    x = LAYOUTS[layout](data("normal", shape))
    work = partial(stein.james_stein, x), partial(james_stein, x, shape[-1] - 2)
    slowdown(f"James-Stein, shape {shape}, {layout}", *work, "its formula", at_most=3, rounds=9)
