from functools import partial

import numpy as np
import pytest

import ebci
from bench.study_adaptive import draw, sparse
from ebci import adaptive

LAW = sparse(0.1, 3)


@pytest.mark.parametrize(("n", "target"), [(1000, 20), (10**6, 150)])
def test_fit_and_score(race, record, n, target):
    y, se, *_ = draw(LAW, n, 1)
    ours, linear = race(lambda: adaptive.intervals(y, se), lambda: ebci.intervals(y, se), 5)
    measured = f"{ours * 1e3:.0f} ms, {ours / linear:.0f} times the linear default"
    record(f"adaptive, {n:,} rows", measured, f"at most {target} ms")


@pytest.mark.parametrize("covariates", [0, 3])
def test_scoring(slowdown, covariates):
    y, se, *_ = draw(LAW, 10**6, 1)
    X = np.random.default_rng(1).normal(size=(len(y), covariates)) if covariates else None
    ours, linear = adaptive.fit(y, se, X), ebci.fit(y, se, X)
    label = f"adaptive scoring, a million rows, {covariates} covariates"
    work, yardstick = (lambda: ours.intervals(y, se, X)), (lambda: linear.intervals(y, se, X))
    slowdown(label, work, yardstick, "the linear model", at_most=3)


def test_scoring_with_df(slowdown):
    y, se, *_ = draw(LAW, 10**6, 1)
    rng = np.random.default_rng(1)
    df = rng.integers(3, 30, len(y))
    se = se * np.sqrt(rng.chisquare(df) / df)
    ours = adaptive.fit(y, se, df=df)
    work, yardstick = (partial(model.intervals, y, se, df=df) for model in (ours, ours.linear))
    label = "adaptive scoring, a million rows, df from 3 to 29"
    slowdown(label, work, yardstick, "the linear model", at_most=3)


@pytest.mark.parametrize("job", ["lfsr", "a list"])
def test_probabilities(in_ndtr, job):
    y, se, *_ = draw(LAW, 10**6, 1)
    model = adaptive.fit(y, se)

    def work():
        result = model.intervals(y, se)
        return result.lfsr if job == "lfsr" else result.above(0)

    in_ndtr(f"adaptive, {job} of a million rows, per row", work, per=len(y), rounds=2)


@pytest.mark.parametrize(("groups", "rows"), [(10_000, 20), (200, 200)])
def test_groups(in_ndtr, groups, rows):
    y, se, _, by = draw(LAW, rows, groups)
    label = f"adaptive, each of {groups:,} groups of {rows}"
    in_ndtr(label, lambda: adaptive.intervals(y, se, by=by), per=groups, rounds=2)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_counts(slowdown, family):
    rng = np.random.default_rng(0)
    size = rng.integers(1, 200, 10**6)
    hits = rng.binomial(size, np.where(rng.random(10**6) < 0.1, 0.3, 0.05))
    work, label = lambda: adaptive.intervals(hits, size, family=family), f"adaptive {family}"
    slowdown(label, work, lambda: getattr(ebci, family).intervals(hits, size), family, rounds=2)
