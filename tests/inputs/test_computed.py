"""Terms that run code."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special  # noqa: F401

import ebci
from ebci._inputs import bind, bind_for_fit
from tests.inputs.common import columns, each_library, fit, matrix

EDGES = [-9, -0.5, 0.5, 9]
SHIFTS = np.linspace(0, 1, 60)


def cube(values):
    return values**3


def demean(values):
    return values - values.mean()


def frame_of(seed=0):
    day = pd.date_range("2020-01-01", periods=60, freq="19h") + pd.Timedelta(days=seed)
    return pd.DataFrame(columns(seed=seed) | {"day": day, "year": np.repeat([2001, 2002], 30)})


def covariates(right, frame, new=None):
    layout, rows, _ = bind_for_fit({"y": f"y ~ {right}"}, data=frame)
    return matrix(
        rows if new is None else bind(pickle.loads(pickle.dumps(layout)), {}, data=new)[0]
    )


@pytest.mark.parametrize(
    "right",
    [
        "I(x.map(cube))",
        "special.expit(x)",
        "I(x * (a == 'west'))",
        "I(~(x > 0))",
        "I(a.isin(['west', 'north']))",
        "I(a.str.len())",
        "C(a.str[0])",
        "I(day.dt.hour)",
        "np.round(x, 1)",
        "scale(x, ddof=0)",
        "cr(x, df=4)",
        "poly(np.log(pop), degree=2)",
        "bs(x, df=5, include_intercept=True, extrapolation='clip')",
        "C(pd.cut(x, EDGES, labels=['low', 'mid', 'high']), contr.poly)",
        "C(pd.cut(x, [-9, 0, 9]))",
        "C(k, contr.SAS(2))",
        "C(k, contr.helmert):b",
        "0 + C(k, {'trend': [1, 2, 4]})",
    ],
)
def test_terms_that_work_row_by_row_score_new_rows(right):
    old, new = frame_of(), frame_of(1).tail(20)
    specification = formulaic.model_matrix(right, old).model_spec
    expected = specification.get_model_matrix(new, context=globals())
    expected = expected.drop(columns="Intercept", errors="ignore").astype(float)
    assert_allclose(covariates(right, old, new), expected, atol=1e-12)


@pytest.mark.parametrize(
    "right",
    [
        "I(year - year.min())",
        "I(year - np.min(year))",
        "I(year - min(year))",
        "I(year - year[0])",
        "I(year - year.iloc[0])",
        "I(x / x.size)",
        "I(x + SHIFTS)",
        "I(x + np.arange(60))",
        "I(x.clip(upper=x.max()))",
        "I(x.groupby(a).transform('mean'))",
        "I(a.astype('category').cat.codes)",
        "I(a.map(a.value_counts()))",
        "C(pd.cut(x, 3))",
        "C(pd.qcut(x, [0, 0.5, 1]))",
        "poly(x.rank(), 2)",
        "I(x.apply('rank'))",
        "I(x.clip(SHIFTS))",
        "I(center(x) * center(x) * (a != 'west'))",
        "np.cumsum(x)",
        "demean(x)",
        "cube(x)",
    ],
)
def test_other_terms_score_only_the_rows_of_the_fit(right):
    frame = frame_of()
    assert_array_equal(covariates(right, frame, frame.copy()), covariates(right, frame))
    for other in (frame.tail(30), frame[::-1]):
        with pytest.raises(ValueError, match="not known to work row by row"):
            covariates(right, frame, other)


@each_library
def test_integers_are_widened(table):
    data = columns() | {"age": np.arange(60, dtype=np.int8), "n": np.arange(60) * 10**6}
    age, n = np.arange(60.0), np.arange(60.0) * 1e6
    right = "poly(age, 2, raw=True) + poly(n, 3, raw=True) + I(age * age * (b != ''))"
    assert_allclose(covariates(right, table(data)), np.c_[age, age**2, n, n**2, n**3, age**2])


def test_hashed_is_a_category_whatever_type_the_numbers_come_in():
    data = columns() | {"g": np.arange(60) % 9}
    buckets = np.asarray(formulaic.model_matrix("0 + hashed(g, 4)", pd.DataFrame(data)))
    expected = buckets[:, buckets.any(axis=0)][:, 1:]
    assert_array_equal(covariates("hashed(g, 4)", data), expected)
    with_a_null = pl.DataFrame({"y": 0.0, "g": [None, *data["g"][1:].tolist()]})
    assert_array_equal(covariates("hashed(g, 4)", data, with_a_null)[1:], expected[1:])


def test_a_lag_does_not_jump_over_a_missing_row():
    data = columns()
    data["x"][5] = np.nan
    lagged = covariates("lag(x)", data)[:, 0]
    assert np.flatnonzero(np.isnan(lagged)).tolist() == [0, 6]
    assert_array_equal(lagged[7:], data["x"][6:-1])


def test_a_term_that_fills_gaps_keeps_their_rows():
    data = columns()
    data["x"][5] = np.nan
    expected = np.c_[np.nan_to_num(data["x"]), np.isnan(data["x"])]
    assert_array_equal(covariates("I(x.fillna(0)) + np.isnan(x)", columns(seed=1), data), expected)


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_pandas_types(backend):
    frame, right = frame_of(), "I(k * (a == 'west')) + poly(x, 2)"
    frame.loc[0, "a"], frame.loc[1, "x"], frame.loc[2, "x"] = None, np.nan, np.inf
    other = frame.drop(columns="x").convert_dtypes(dtype_backend=backend)
    other["x"] = frame["x"].astype("Float64" if backend != "pyarrow" else "double[pyarrow]")
    assert_array_equal(covariates(right, other), covariates(right, frame))


def test_a_term_that_one_row_spoils_says_so():
    with pytest.raises(ValueError, match="undefined in every row"):
        covariates("poly(np.log(k - 1), 2)", columns())


def test_a_series_of_the_caller_is_matched_by_the_index():
    frame = frame_of().sample(frac=1, random_state=0)
    extra = frame["pop"]  # noqa: F841
    rows = bind_for_fit({"y": "y ~ I(x + extra)"}, data=frame)[1]
    assert_array_equal(matrix(rows)[:, 0], frame["x"] + frame["pop"])
    with pytest.raises(ValueError, match="disagree"):
        covariates("poly(x, 2)", {"y": frame["y"], "x": frame["x"][::-1]})
    with pytest.raises(ValueError, match="keep the rows in their order"):
        covariates("I(x.sort_values())", frame)


@pytest.mark.parametrize("table", [pl.from_pandas, pa.table])
def test_times_keep_their_zone(table):
    frame = frame_of()
    frame["day"] = frame["day"].dt.tz_localize("Asia/Tokyo")
    assert_array_equal(covariates("I(day.dt.hour)", table(frame))[:, 0], frame["day"].dt.hour)


@pytest.mark.parametrize(
    ("right", "value"),
    [
        ("bs(x, df=4)", 50),
        ("bs(x, df=4, extrapolation='raise')", -50),
        ("poly(x, 2)", np.inf),
        ("I(np.log(x + 9) * (a != 'west'))", -10),
    ],
)
def test_a_row_where_a_term_is_undefined_is_flagged_alone(right, value):
    data = columns()
    model = ebci.fit(f"y ~ {right}", "se", data=data)
    expected = model.intervals(data=data).lower
    data["x"][:2] = value, np.nan
    result = model.intervals(data=data, on_invalid="flag")
    assert result.status[:2].tolist() == [ebci.Status.INVALID, ebci.Status.MISSING]
    assert_allclose(result.lower[2:], expected[2:])
    with pytest.raises(ValueError, match="in row 0"):
        model.intervals(data=data)


@pytest.mark.parametrize("right", ["poly(x, 2)", "C(pd.cut(x, EDGES))"])
def test_one_row_and_no_complete_row(right):
    data = columns()
    row = {"y": 0.0, "x": data["x"][3]}
    assert_allclose(covariates(right, data, row), covariates(right, data)[3:4])
    assert np.isnan(covariates(right, data, row | {"x": None})).all()


@pytest.mark.parametrize("right", ["poly(x, 2)", "C(pd.cut(x, EDGES))", "I(x * (a == 'west'))"])
def test_a_scalar_stands_for_every_row(right):
    data = columns()
    rows = {"y": [0.0, 1.0], "x": data["x"][3], "a": [data["a"][3]] * 2}
    assert_allclose(covariates(right, data, rows), covariates(right, data)[[3, 3]])


def test_a_library_function_under_another_name():
    log, data = np.log2, columns()
    rows = bind_for_fit({"y": "y ~ log(pop)"}, data=data)[1]
    assert_allclose(matrix(rows)[:, 0], log(data["pop"]))


def test_a_null_in_an_arrow_dictionary():
    x = pa.array([None, *range(59)], pa.float64()).dictionary_encode()
    rows = fit("y ~ poly(x, 2) + log1p(x)", pa.table(columns() | {"x": x}))[1]
    assert np.isnan(matrix(rows)).sum(axis=1).tolist() == [3] + [0] * 59


def test_a_variable_does_not_hide_a_function_of_its_name():
    I, bs = np.eye(2), 4  # noqa: E741, F841
    data = columns()
    layout = bind_for_fit({"y": "y ~ I(a == 'north') + bs(x, df=4)", "se": "se"}, data=data)[0]
    assert len(layout.covariate_names) == 5
