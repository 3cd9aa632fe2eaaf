"""Simulated inputs, and a result of each family."""

import numpy as np
import pytest

import ebci

FAMILIES = [
    "normal",
    *(
        pytest.param(family, marks=pytest.mark.compiled)
        for family in ("soft_threshold", "local", "poisson", "binomial", "adaptive")
    ),
]


def simulated(n=40, seed=0):
    rng = np.random.default_rng(seed)
    x, se = rng.random(n), np.exp(0.4 * rng.standard_normal(n))
    size = rng.choice([20.0, 60.0, 150.0], n)
    return {
        "name": np.array([f"unit {row}" for row in range(n)], object),
        "y": 3 * x + 2.5 * rng.standard_normal(n) + se * rng.standard_normal(n),
        "se": se,
        "x": x,
        "group": np.array(["a", "b"], object)[np.arange(n) % 2],
        "events": rng.binomial(size.astype(int), rng.beta(2, 5, n)).astype(float),
        "size": size,
    }


def result_of(family, data, **options):
    if family in ("poisson", "binomial"):
        return getattr(ebci, family).intervals("events", "size", data=data, **options)
    module = ebci if family == "normal" else getattr(ebci, family)
    return module.intervals("y", "se", "x", data=data, **options)


def raw_of(family, data):
    return data["events"] / data["size"] if family in ("poisson", "binomial") else data["y"]


def known_model():
    """Shrinks toward zero with w = 1 / (1 + se**2)."""
    return ebci.fit([], [], intercept=False, mu2=1.0, kappa=3.0)
