"""The coverage tables of docs/methods/units.md: python bench/unit_coverage.py TABLE [SAMPLES]."""

import sys
from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit, ndtri

import ebci

LAWS = {
    "normal": lambda r, n: r.normal(size=n),
    "Laplace": lambda r, n: r.laplace(size=n) / 2**0.5,
    "chi2(1)": lambda r, n: (r.chisquare(1, n) - 1) / 2**0.5,
    "chi2(3)": lambda r, n: (r.chisquare(3, n) - 3) / 6**0.5,
    "lognormal": lambda r, n: (r.lognormal(0, 0.8, n) - 1.3771) / 1.3039,
}


def panel(r, _, family="normal", count=200, size=12, sd=0.3, noise="normal", **features):
    """Units of sizes from 1 up, whose observations sort on the covariate."""
    unit = np.repeat(np.arange(count), r.geometric(1 / size, count))
    effect, rows = sd * r.normal(size=count), len(unit)
    x = r.normal(size=rows) + (effect / sd * 0.7 + 0.5 * r.normal(size=count))[unit]
    data, options = {"unit": unit, "x": x}, {"family": family}
    shock = 0.0
    if features.get("clusters"):
        data["class"], options["cluster"] = r.poisson(1, rows), "class"
        if "days" in features:  # all units meet the same clusters
            data["class"] = r.integers(10, size=rows)
        shock = features["clusters"] * r.normal(size=(count, 20))[unit, data["class"]]
        if "window" in features:  # each unit starts on a day of its own
            data["class"] += r.integers(features["window"], size=count)[unit]
        days = r.normal(size=20 + features.get("window", 0))
        shock = shock + features.get("days", 0) * days[data["class"]]
    if family == "normal":
        scale = np.exp(features.get("unequal", 0) * r.normal(size=count))[unit]
        w = np.exp(r.normal(size=rows))
        if kind := features.get("weights"):
            options["weights"], scale = w, scale / (w**0.5 if kind == "precision" else 1)
        data["y"] = 0.5 * x + effect[unit] + shock + scale * LAWS[noise](r, rows)
        truth = effect - np.average(effect[unit], weights=options.get("weights"))
    else:
        mean = expit if family == "binomial" else np.exp
        eta = features.get("level", 0) + 0.5 * x
        true, grid = mean(eta + effect[unit]), np.linspace(-2, 2, 41)
        average = np.interp(true.sum(), [mean(eta + each).sum() for each in grid], grid)
        truth = np.bincount(unit, true) / np.bincount(unit, mean(eta + average))
        shape = features.get("shape")
        rate = mean(eta + effect[unit] + shock - features.get("clusters", 0) ** 2 / 2)
        rate = rate * (r.gamma(shape, 1 / shape, rows) if shape else 1)
        data["y"] = r.random(rows) < rate if family == "binomial" else r.poisson(rate)
    return ebci.units("y ~ x", "unit", data=data, **options).intervals, truth


def correlated(r, place, kind, n, variance):
    """Estimates whose errors have a variance of about 1. A control errs by quantile `place`."""
    own, i = np.exp(0.5 * r.normal(size=n)), np.arange(n)
    effect = variance**0.5 * r.normal(size=n)
    if kind == "shared control":
        y = effect + own**0.5 * r.normal(size=n) + ndtri(place)
        return partial(ebci.intervals, y, np.sqrt(own + 1), shared_se=1.0), effect
    if kind == "reference category":
        y = effect + own**0.5 * r.normal(size=n)
        found = ebci.units_from_regression(
            y[1:] - y[0], cov=np.diag(own[1:]) + own[0], reference=-1
        )
        return found.intervals, effect - effect.mean()
    if kind.startswith("AR"):
        correlation = float(kind[3:]) ** abs(i - i[:, None])
    else:
        block = i * 5 // n if kind == "five blocks" else i // 5
        correlation = 0.7 * (block == block[:, None]) + 0.3 * np.eye(n)
    cov = correlation * np.outer(own, own) ** 0.5
    y = effect + np.linalg.cholesky(cov) @ r.normal(size=n)
    return partial(ebci.intervals, y, cov=cov), effect


def measure(draw, samples):
    """Coverage in per cent, and the median unit's length over that of its unshrunk interval."""
    r, found = np.random.default_rng(0), []
    for place in (np.arange(samples) + 0.5) / samples:
        intervals, truth = draw(r, place)
        result, raw = intervals(), intervals(method="unshrunk")
        covered = (result.lower <= truth) & (truth <= result.upper)
        found.append([100 * covered.mean(), np.median(result.half_length / raw.half_length)])
    return np.mean(found, axis=0)


def variance_coverage(law, n, variance, samples):
    """Every sample is a group of one fit."""
    r, size = np.random.default_rng(0), n * samples
    se = np.exp(0.4 * r.normal(size=size))
    y = variance**0.5 * LAWS[law](r, size) + se * r.normal(size=size)
    found = ebci.intervals(y, se, by=np.arange(size) // n).heterogeneity()
    return 100 * np.mean((found.lower <= variance) & (variance <= found.upper))


PANELS = [
    {},
    {"count": 30},
    {"size": 3},
    {"size": 50},
    {"sd": 1.0},
    {"sd": 0.1},
    {"unequal": 0.5},
    {"noise": "chi2(3)"},
    {"noise": "chi2(3)", "unequal": 0.5, "sd": 1.0},
    {"noise": "chi2(1)", "sd": 0.5, "count": 1000},
    {"noise": "lognormal", "unequal": 0.5, "size": 5, "count": 1000},
    {"clusters": 0.4},
    {"clusters": 0.4, "size": 50, "sd": 1.0},
    {"clusters": 0.4, "noise": "chi2(3)", "unequal": 0.5},
    {"clusters": 0.2, "days": 0.8, "size": 50},
    {"clusters": 0.2, "days": 0.8, "size": 50, "window": 300},
    {"weights": "precision"},
    {"weights": "sampling"},
]
COUNTS = [
    {"family": "binomial", "level": -3, "size": 100, "count": 60},
    {"family": "binomial", "level": -1, "size": 30},
    {"family": "binomial", "level": -1, "size": 4, "count": 1000},
    {"family": "binomial", "level": 2, "size": 30},
    {"family": "binomial", "level": 0, "size": 30, "sd": 1.0},
    {"family": "binomial", "level": -2, "size": 100, "clusters": 0.4},
    {"family": "poisson", "level": -1},
    {"family": "poisson", "level": 2, "shape": 2.4, "size": 30, "count": 54},
    {"family": "poisson", "level": 0, "shape": 0.5},
    {"family": "poisson", "level": 0, "size": 30, "clusters": 0.3},
    {"family": "poisson", "level": 0, "size": 50, "clusters": 0.1, "days": 0.5},
]
KINDS = ("shared control", "reference category", "five blocks", "blocks of 5", "AR 0.8", "AR -0.6")


def main(table, samples="100"):
    samples = int(samples)
    if table in ("panels", "counts"):
        for design in PANELS if table == "panels" else COUNTS:
            print("{:.1f} ({:.2f})".format(*measure(partial(panel, **design), samples)), design)
    elif table == "correlated":
        for kind, n in product(KINDS, (10, 50, 200, 1000)):
            draws = (partial(correlated, kind=kind, n=n, variance=v) for v in (0.1, 1, 4))
            cells = (measure(draw, max(samples * 20 // (n + 10), 30)) for draw in draws)
            print(*("{:.1f} ({:.2f})".format(*cell) for cell in cells), kind, n, sep=" | ")
    else:
        for law, n in product([*LAWS][:4], (30, 200, 1000)):
            cells = (variance_coverage(law, n, v, samples) for v in (0.1, 1, 4, 25))
            print(*(f"{cell:.1f}" for cell in cells), law, n, sep=" | ")


if __name__ == "__main__":
    main(*sys.argv[1:])
