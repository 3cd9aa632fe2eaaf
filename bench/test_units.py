"""From observations to units."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import ebci
from tests.tables import shared_path

ROWS = 10_000_000
LME4_SECONDS = 0.236


def test_chem97(benchmark, record):
    pupils = pd.read_csv(shared_path("data/chem97_pupils.csv"))
    benchmark(lambda: ebci.units("score ~ gcsescore + gender", "school", data=pupils).intervals())
    speedup = LME4_SECONDS / benchmark.stats.stats.min
    label = "Chem97, from a frame to intervals"
    record(label, f"{speedup:.0f} times as fast as lme4's recorded 0.24 s", "at least 10")


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize("units", [1000, 100_000])
def test_ten_million_observations(speedup, units, order):
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.random(ROWS) for name in "yabcde"})
    unit = random.integers(units, size=ROWS)
    table["unit"] = np.sort(unit) if order == "sorted" else unit
    speedup(
        f"ten million {order} observations of {units:,} units, with five covariates",
        lambda: ebci.units("y ~ a + b + c + d + e", "unit", data=table),
        lambda: table.groupby("unit").mean(),
        "pandas' groupby().mean()",
        at_least=1,
    )


@pytest.mark.parametrize("what", ["shared_se", "summary"])
def test_ten_million_estimates(slowdown, what):
    random = np.random.default_rng(0)
    se = 1 + random.random(ROWS)
    y = 2 * se * random.normal(size=ROWS)
    plain = partial(ebci.intervals, y, se)
    work = partial(plain, shared_se=0.5) if what == "shared_se" else plain().summary
    slowdown(f"{what}, ten million rows", work, plain, "plain intervals", rounds=3)
