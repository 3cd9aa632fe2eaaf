"""The linear model through its array and scalar interfaces."""

import mmap
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import ebci
from bench import yardsticks

ROWS = 10_000_000


@cache
def sample(n=ROWS, spread=0.5):
    rng = np.random.default_rng(n)
    se = np.exp(spread * rng.standard_normal(n))
    return np.sqrt(0.5) * rng.standard_t(8, n) + se * rng.standard_normal(n), se


def covariates(n, count):
    return np.random.default_rng(count).standard_normal((n, count))


def degrees(n):
    return np.random.default_rng(1).integers(2, 60, n).astype(float)


def read(result):
    return result.estimate, result.lower, result.upper


SPREADS = {"errors of spread 1": 1, "narrow errors": 0.01, "very wide errors": 4}


def variant(name):
    """Rows as (y, se, X, df)."""
    y, se = sample(spread=SPREADS.get(name, 0.5))
    X = df = None
    if name == "sorted":
        order = np.argsort(se)
        y, se = y[order], se[order]
    elif name == "float32":
        y, se = y.astype(np.float32), se.astype(np.float32)
    elif name == "strided":
        y, se = np.column_stack([y, se]).T
    elif name == "5% missing":
        y = np.where(np.random.default_rng(2).random(ROWS) < 0.05, np.nan, y)
    elif name == "a late outlier":
        y = np.append(y[:-1], 1e6)
    elif name == "df":
        df = degrees(ROWS)
    elif name.endswith("covariates"):
        X = covariates(ROWS, int(name.split()[0]))
    return y, se, X, df


TARGETS = {
    **dict.fromkeys(["errors of spread 0.5", "errors of spread 1"], 2.5),
    **dict.fromkeys(["df", "float32", "5% missing", "very wide errors", "a late outlier"], 1.7),
    "3 covariates": 1.7,
    "20 covariates": 1,
    **dict.fromkeys(["sorted", "narrow errors", "strided"]),
}


@pytest.mark.parametrize("name", TARGETS)
def test_scoring(speedup, name):
    y, se, X, df = variant(name)
    model = ebci.fit(y, se, X, df=df)
    delta, mu2 = model.delta.astype(y.dtype), y.dtype.type(model.mu2)
    speedup(
        f"scoring 10 million rows, {name}",
        lambda: read(model.intervals(y, se, X, df=df)),
        lambda: yardsticks.plain_score(y, se, mu2, delta[0] if X is None else X @ delta[1:]),
        "the plain score",
        at_least=TARGETS[name],
        rows=ROWS,
    )


@pytest.mark.parametrize(("option", "target"), [("out=", 3.2), ("the optimal method", None)])
def test_scoring_options(speedup, option, target):
    y, se = sample()
    model = ebci.fit(y, se)
    options = {"out": model.intervals(y, se)} if option == "out=" else {"method": "optimal"}
    speedup(
        f"scoring with {option}",
        lambda: read(model.intervals(y, se, **options)),
        lambda: yardsticks.plain_score(y, se, model.mu2, model.delta[0]),
        "the plain score",
        at_least=target,
        rows=ROWS,
    )


def test_scoring_against_copies(slowdown):
    y, se = sample()
    model = ebci.fit(y, se)
    work = lambda: read(model.intervals(y, se))  # noqa: E731
    slowdown("scoring, against memory", work, lambda: yardsticks.copies(y), "three copies")


def test_two_workers(speedup):
    y, se = sample()
    model = ebci.fit(y, se)
    speedup(
        "scoring with two workers",
        lambda: read(model.intervals(y, se, workers=2)),
        lambda: read(model.intervals(y, se)),
        "one",
        at_least=1.7,
        rows=ROWS,
    )


@pytest.mark.parametrize(
    ("correction", "name"),
    [
        *(("finite", name) for name in TARGETS),
        ("pmt", "errors of spread 0.5"),
        ("pmt", "3 covariates"),
    ],
)
def test_fit_and_score(speedup, correction, name):
    y, se, X, df = variant(name)
    design = None if X is None else np.column_stack([np.ones(ROWS), X])

    def plain():
        with np.errstate(invalid="ignore"):
            yardsticks.plain_fit(y, se, design)

    speedup(
        f"fit and score of 10 million rows, {correction}, {name}",
        lambda: read(ebci.intervals(y, se, X, df=df, correction=correction)),
        plain,
        "the plain fit",
        at_least=2.2 if correction == "pmt" else {2.5: 1.3, None: None}.get(TARGETS[name], 1),
        rows=ROWS,
        rounds=5 if X is None else 2,
    )


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("correction", ["finite", "pmt"])
def test_600_rows(in_ndtr, correction, count):
    y, se = sample(600)
    X = covariates(600, count) if count else None

    def work():
        for _ in range(20):
            read(ebci.intervals(y, se, X, correction=correction))

    label = f"fit and score of 600 rows, {correction}{', a covariate' * count}"
    in_ndtr(label, work, per=20, at_most=15_000, rounds=15)


@pytest.mark.parametrize("extras", ["", "X", "X df by"])
def test_one_row(in_ndtr, extras):
    columns = {"X": covariates(600, 3), "df": degrees(600), "by": np.arange(600) % 3}
    model = ebci.fit(*sample(600), **{name: columns[name] for name in extras.split()})
    row = {name: columns[name][0].tolist() for name in extras.split()}

    def work():
        for _ in range(1000):
            read(model.intervals(0.3, 0.8, **row))

    label = "one row through a fitted model" + f", with {extras}" * bool(extras)
    in_ndtr(label, work, per=1000, rounds=15)


@pytest.mark.parametrize(
    ("groups", "order"), [(10_000, "shuffled"), (10_000, "sorted"), (10, "shuffled")]
)
@pytest.mark.parametrize("job", ["fit and score", "scoring"])
def test_groups(in_ndtr, job, groups, order):
    y, se = sample(1_000_000)
    by = np.random.default_rng(3).integers(0, groups, len(y))
    by = np.sort(by) if order == "sorted" else by
    score = ebci.fit(y, se, by=by).intervals if job == "scoring" else ebci.intervals
    in_ndtr(
        f"{job} of a million rows in {groups:,} groups, {order}, per row",
        lambda: read(score(y, se, by=by)),
        per=len(y),
        at_most=15,
        rounds=3,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_tables_of_many_groups(record):
    def address_space():
        return int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE

    y, se = sample(1_000_000)
    by = np.arange(len(y)) % 128
    out = ebci.intervals(y, se, by=by)
    before, alphas = address_space(), [0.01, 0.02, 0.1, 0.2]
    for alpha in alphas:
        out.model.intervals(y, se, by=by, alpha=alpha, out=out)
    growth = (address_space() - before) / len(alphas)
    record("address space for each new α, 128 groups", f"{growth / 1e6:.0f} MB")


def test_import(slowdown):
    def importing(module):
        return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)

    label, name = "`import ebci`", "`import numpy`"
    slowdown(label, importing("ebci"), importing("numpy"), name, at_most=1.4, rounds=21)
