"""The linear fit with categories, wide designs and two workers."""

import numpy as np
import pandas as pd
import pytest

import ebci
from bench.test_linear import ROWS, covariates, read, sample


def with_category(n, levels, groups=1):
    (y, se), rng = sample(n), np.random.default_rng(1)
    k, g = rng.integers(levels, size=n), rng.integers(groups, size=n)
    return pd.DataFrame({"y": y + np.sin(k), "se": se, "x": rng.random(n), "k": k, "g": g})


@pytest.mark.parametrize("formula", ["y ~ C(k)", "y ~ x + C(k)"])
def test_a_category_of_many_levels(slowdown, formula):
    many, few = with_category(100_000, 1000), with_category(100_000, 10)
    slowdown(
        f"fit and score of 100,000 rows, {formula} with 1,000 levels",
        lambda: read(ebci.intervals(formula, "se", data=many)),
        lambda: read(ebci.intervals(formula, "se", data=few)),
        "10 levels",
        at_most=3,
    )


def test_many_groups_of_many_levels(in_ndtr):
    data = with_category(500_000, 300, 500)
    in_ndtr(
        "fit and score of 500 groups × 300 levels, per row",
        lambda: read(ebci.intervals("y ~ C(k)", "se", data=data, by="g")),
        per=len(data),
        rounds=2,
    )


def test_the_widest_design(slowdown):
    (y, se), X = sample(5000), covariates(5000, 1990)
    slowdown(
        "fit and score of 5,000 rows and 1,990 covariates",
        lambda: read(ebci.intervals(y, se, X)),
        lambda: np.linalg.lstsq(X, y, rcond=None),
        "NumPy's least squares",
        rounds=1,
    )


@pytest.mark.parametrize(("n", "groups"), [(ROWS, None), (1_000_000, 10_000)])
def test_two_workers(speedup, n, groups):
    y, se = sample(n)
    by = groups and np.random.default_rng(3).integers(groups, size=n)
    speedup(
        f"fit and score with two workers{f', {groups:,} groups' if groups else ''}",
        lambda: read(ebci.intervals(y, se, by=by, workers=2)),
        lambda: read(ebci.intervals(y, se, by=by)),
        "one",
        at_least=1.7,
    )
