import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from ebci._inputs import bind, bind_for_fit
from tests.inputs.common import matrix

Y = np.arange(4.0)
WITH_A_GAP = {
    "list": [1, None, 3],
    "tuple": (1, np.nan, 3),
    "column": [[1], [None], [3]],
    "objects": np.array([Decimal(1), pd.NA, Fraction(3)]),
    "masked": np.ma.array([1, 2, 3], mask=[0, 1, 0]),
    "masked objects": np.ma.array([1, "x", 3], mask=[0, 1, 0], dtype=object),
    "pandas": pd.Series([1, None, 3], dtype="Int64"),
    "pandas on arrow": pd.Series([1, None, 3], dtype="float[pyarrow]"),
    "pandas frame": pd.DataFrame({"y": [1, None, 3]}, dtype="Float64"),
    "polars": pl.Series([1, None, 3]),
    "polars decimal": pl.Series([Decimal(1), None, Decimal(3)]),
    "pyarrow": pa.chunked_array([[1, None], [3]]),
    "pyarrow dictionary": pa.chunked_array([pa.array([1.0, None, 3.0]).dictionary_encode()]),
    "pyarrow table": pa.table({"y": pa.array([1, None, 3]).dictionary_encode()}),
    "pyarrow array": pa.array([1, None, 3], pa.int8()),
}


@pytest.mark.parametrize("y", WITH_A_GAP.values(), ids=WITH_A_GAP)
def test_every_kind_of_missing_value_becomes_nan(y):
    rows = bind_for_fit({"y": y, "se": 2})[1]
    assert type(rows.values.y) is np.ndarray
    assert_array_equal(rows.values.y, [1, np.nan, 3])
    assert_array_equal(rows.values.se, [2, 2, 2])


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, bool])
def test_arrays_are_not_copied(dtype):
    block = np.ones((200_000, 4), dtype)
    block.flags.writeable = False
    tracemalloc.start()
    rows = bind_for_fit({"y": block[:, 0], "se": block[::-1, 1:2], "df": 5}, block[:, 2:])[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000
    assert all(np.shares_memory(each, block) for each in (rows.values.se, *rows.factors))
    assert rows.expand is None


@pytest.mark.parametrize(
    ("se", "message"),
    [
        (["1", "2", "n/a", "4"], r"se must be numeric, but row 2 .* 'n/a'"),
        ([1, 2, 3, "4"], r"row 3 .* '4'"),
        (pd.Series(["1", None, "?", "4"]), r"row 2 .* '\?'"),
        (Y + 1j, "complex"),
        (np.arange(4).astype("datetime64[D]"), "dates"),
        (np.ones(3), "se has length 3 but y has length 4"),
        ([1], "se has length 1"),
        (np.ones((4, 2)), r"shape \(4, 2\)"),
        ([[1], [1, 2], [1], [1]], "unequal lengths"),
        ({1, 2, 3, 4}, "se must be numbers"),
        ("se", "data="),
    ],
)
def test_bad_columns(se, message):
    with pytest.raises(ValueError, match=message):
        bind_for_fit({"y": Y, "se": se})


@pytest.mark.parametrize("argument", ["se", "X", "by", "data"])
def test_pandas_indexes_must_agree(argument):
    y, other = pd.Series(Y), pd.Series(Y, [3, 2, 1, 0])
    options = {argument: other.to_frame() if argument == "data" else other}
    with pytest.raises(ValueError, match=f"indexes of .*{argument}.* disagree"):
        bind_for_fit({"y": y, "se": options.pop("se", 1)}, **options)


def test_scalars_are_one_row():
    layout = bind_for_fit({"y": Y, "se": 1}, np.ones((4, 2)), by=[Y, list("aabb")])[0]
    rows = bind(layout, {"y": 1.5, "se": np.float32(2)}, [3, 4], by=(2, "b"))[0]
    assert (rows.size, matrix(rows).tolist(), rows.group.tolist()) == (1, [[3, 4]], [2])
    assert rows.unseen is None


def test_no_rows():
    layout = bind_for_fit({"y": Y, "se": 1}, Y, by=list("aabb"))[0]
    rows = bind(layout, {"y": [], "se": 1}, [], by=[])[0]
    assert rows.size == len(rows.group) == len(rows.factors[0]) == len(rows.values.se) == 0


@pytest.mark.parametrize("argument", ["X", "df", "by"])
def test_scoring_needs_exactly_what_the_fit_had(argument):
    def call(function, *first, **given):
        values = {"y": Y, "se": 1, "df": given.pop("df", None)}
        return function(*first, values, **given)

    with pytest.raises(ValueError, match=f"fitted with .*{argument}="):
        call(bind, call(bind_for_fit, **{argument: Y})[0])
    with pytest.raises(ValueError, match=f"fitted without .*{argument}="):
        call(bind, call(bind_for_fit)[0], **{argument: Y})


def test_scoring_needs_no_weights_but_as_many_covariates():
    layout = bind_for_fit({"y": Y, "se": 1, "weights": Y}, np.ones((4, 2)))[0]
    assert set(bind(layout, {"y": Y, "se": 1}, np.ones((4, 2)))[0].values.present()) == {"y", "se"}
    with pytest.raises(ValueError, match="X has 3 columns, but the model was fitted on 2"):
        bind(layout, {"y": Y, "se": 1}, np.ones((4, 3)))
