"""Figures and decisions, against the plain score of the same rows or an empty figure."""

from functools import cache

import numpy as np
import pytest
from matplotlib.figure import Figure

import ebci
from bench import yardsticks


@cache
def rows(n):
    rng = np.random.default_rng(0)
    se = np.exp(0.5 * rng.standard_normal(n))
    y = 1.5 * rng.standard_normal(n) + se * rng.standard_normal(n)
    return y, se, ebci.intervals(y, se)


@pytest.mark.parametrize("n", [8, 10_000_000])
@pytest.mark.parametrize("kind", ebci.plot.KINDS)
def test_figure(kind, n, slowdown, tmp_path):
    result, path = rows(n)[2], tmp_path / "figure.png"

    def empty():
        Figure(layout="constrained").subplots().figure.savefig(path, dpi=200)

    def work():
        ebci.plot.save(result, path, kind=kind)

    slowdown(f"the {kind} figure of {n:,} rows, saved", work, empty, "empty axes", rounds=3)


@pytest.mark.parametrize(
    ("name", "arguments"), [("compare", ()), ("above", (0,)), ("back_transform", ("log",))]
)
def test_decision(name, arguments, slowdown):
    y, se, result = rows(10_000_000)
    slowdown(
        f"{name}, 10 million rows",
        lambda: getattr(result, name)(*arguments),
        lambda: yardsticks.plain_score(y, se, 2.25, 0.0),
        "the plain score",
        rounds=3,
    )
