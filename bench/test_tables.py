"""Tables against arrays, and many groups."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ebci
from ebci._inputs import bind_for_fit

ROWS = 1_000_000
GROUPS = 10_000
TABLES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}


@pytest.fixture(scope="module")
def columns():
    random = np.random.default_rng(0)
    x, se = random.normal(size=ROWS), random.lognormal(0, 0.5, ROWS)
    return {"y": x + random.normal(size=ROWS) * np.hypot(0.7, se), "se": se, "x": x}


@pytest.fixture(scope="module")
def group():
    return np.random.default_rng(1).integers(GROUPS, size=ROWS)


def read(result):
    return result.estimate, result.lower, result.upper


@pytest.mark.parametrize("library", TABLES)
def test_fit_and_score_a_formula(slowdown, columns, library):
    table = TABLES[library](columns)
    slowdown(
        f"fit and score a formula, a million rows of {library}",
        lambda: read(ebci.intervals("y ~ x", "se", data=table)),
        lambda: read(ebci.intervals(*columns.values())),
        "arrays",
        at_most=1.2,
        rounds=9,
    )


@pytest.mark.parametrize("library", TABLES)
def test_score_named_columns(slowdown, columns, library):
    table = TABLES[library](columns)
    model = ebci.fit("y", "se", "x", data=table)
    slowdown(
        f"score a million rows of {library}",
        lambda: read(model.intervals(data=table)),
        lambda: read(model.intervals(*columns.values())),
        "arrays",
        at_most=1.2,
        rounds=15,
    )


@pytest.mark.parametrize("correction", ["finite", "pmt"])
def test_integer_groups(in_ndtr, columns, group, correction):
    in_ndtr(
        f"a million rows in 10,000 groups, {correction}, per row",
        lambda: read(ebci.intervals(columns["y"], columns["se"], by=group, correction=correction)),
        per=ROWS,
        at_most=40,
        rounds=3,
    )


@pytest.mark.parametrize("library", TABLES)
def test_text_groups(in_ndtr, columns, group, library):
    names = np.array([f"school {number}" for number in range(GROUPS)], object)
    table = TABLES[library](columns | {"school": names[group].tolist()})
    in_ndtr(
        f"a million rows in 10,000 groups, text labels in {library}, per row",
        lambda: read(ebci.intervals("y", "se", data=table, by="school")),
        per=ROWS,
        at_most=40,
        rounds=3,
    )


LABELS = {
    "integers": lambda codes, names: codes,
    "a pandas category": pd.Categorical.from_codes,
    "pandas text": lambda codes, names: pd.Series(pa.array(names).take(codes), dtype="str"),
    "polars text": lambda codes, names: pl.Series(names).gather(codes),
    "Arrow text": lambda codes, names: pa.array(names).take(codes),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_ten_million_rows(in_ndtr, kind):
    codes = np.random.default_rng(2).integers(GROUPS, size=10 * ROWS)
    labels = LABELS[kind](codes, [f"school {number}" for number in range(GROUPS)])
    in_ndtr(
        f"number ten million labels in 10,000 groups, {kind}, per row",
        lambda: bind_for_fit({"y": 0.0}, by=labels),
        per=len(codes),
        at_most=2,
        rounds=3,
    )


def test_arithmetic_as_the_standard_error(slowdown, columns):
    table = pd.DataFrame(columns | {"vi": columns["se"] ** 2})
    slowdown(
        'fit and score a million rows with se="sqrt(vi)"',
        lambda: read(ebci.intervals("y", "sqrt(vi)", data=table)),
        lambda: read(ebci.intervals(columns["y"], np.sqrt(table["vi"].to_numpy()))),
        "arrays",
        at_most=1.2,
        rounds=9,
    )
