import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from ebci._inputs import Origin, bind, bind_for_fit
from tests.inputs.common import LIBRARIES, columns, each_library, fit, matrix, reloaded

OTHER_TABLES = {
    "dict": dict,
    "records": lambda data: pd.DataFrame(data).to_records(),
    "batch": pa.record_batch,
}


@pytest.mark.parametrize("kind", [*LIBRARIES, *OTHER_TABLES])
def test_named_columns_are_found_again(kind):
    table, data = (LIBRARIES | OTHER_TABLES)[kind], columns()
    layout, rows, _ = fit("y", table(data), ["x", "b"], by="a")
    again = bind(reloaded(layout), {}, data=table(dict(reversed(data.items()))))[0]
    for each in (rows, again):
        assert_array_equal(each.values.se, data["se"])
        assert_array_equal(matrix(each), np.c_[data["x"], np.array(data["b"]) == "v"])
        assert layout.group_columns()["a"][each.group].tolist() == data["a"]


@each_library
def test_number_columns_are_not_copied(table):
    frame = table(columns())
    assert np.shares_memory(fit("y", frame)[1].values.y, np.asarray(frame["y"]))


@each_library
def test_a_table_as_covariates_is_matched_by_name(table):
    data = columns()
    values = {"y": data["y"], "se": 1}
    layout, rows, _ = bind_for_fit(values, table({"x": data["x"], "pop": data["pop"]}))
    swapped = table({"pop": data["pop"], "x": data["x"]})
    assert_array_equal(matrix(bind(layout, values, swapped)[0]), matrix(rows))
    assert_array_equal(matrix(bind(layout, values, ["pop", "x"], data=data)[0]), matrix(rows))
    with pytest.raises(ValueError, match="in that order"):
        bind(layout, values, ["pop", "k"], data=data)


def test_arguments_override_the_fitted_names():
    data = columns()
    layout = fit("y", data, "x", by="a")[0]
    rows = bind(layout, {"y": "pop", "se": 3}, "k", data=data, by=["west"] * 60)[0]
    assert_array_equal(rows.values.y, data["pop"])
    assert_array_equal(rows.factors[0], data["k"])
    assert set(rows.values.se) == {3}
    assert set(rows.group) == {2}


def test_the_name_of_a_series_is_not_trusted():
    frame = pd.DataFrame(columns())
    layout = fit(np.log(frame["y"]), frame)[0]
    with pytest.raises(ValueError, match="pass y="):
        bind(layout, {}, data=frame)


@each_library
@pytest.mark.parametrize(("typed", "hint"), [("popp", "'pop'"), (" SE", "'se'"), ("zzz", "'y', ")])
def test_a_misspelt_column_gets_the_nearest_name(table, typed, hint):
    with pytest.raises(ValueError, match=f"no column '{typed}'.*{hint}"):
        fit(typed, table(columns()))


def test_one_row_of_a_frame_and_levels_of_its_index():
    frame = pd.DataFrame(columns())
    layout, rows, _ = fit("y", frame.set_index(["a", "k"]), "k", by="a")
    one, origin = bind(layout, {}, data=frame.iloc[3])
    assert (one.group[0], one.factors[0][0]) == (rows.group[3], frame["k"][3])
    assert origin.frame({"e": np.zeros(1)}).shape == (1, 1)


def test_names_and_arrays_together_as_groups():
    frame = pd.DataFrame(columns())
    layout, rows, _ = fit("y", frame, by=["a", frame["k"]])
    assert list(layout.group_columns()) == ["a", "k"]
    assert_array_equal(rows.group, fit("y", frame, by=["a", "k"])[1].group)
    assert fit("y", frame, by=["x", "y"] * 30)[0].group_count == 2


def test_a_categorical_series_as_covariate():
    k = pd.Series([1, 2, 10, 2], dtype="category", name="k")
    layout = bind_for_fit({"y": np.zeros(4)}, k)[0]
    assert layout.covariate_names == ("k[T.2]", "k[T.10]")
    assert matrix(bind(reloaded(layout), {"y": [0, 0]}, [10, 1])[0]).tolist() == [[0, 1], [0, 0]]


def test_columns_named_by_numbers():
    frame = pd.DataFrame(np.arange(6.0).reshape(3, 2))
    assert bind_for_fit({"y": "1", "se": 1.0}, data=frame)[1].values.y.tolist() == [1, 3, 5]
    with pytest.raises(ValueError, match="y=0 is ambiguous"):
        bind_for_fit({"y": 0, "se": 1}, data=frame)


def test_what_is_no_table_is_refused():
    with pytest.raises(TypeError, match="collect"):
        fit("y", pl.LazyFrame(columns()))
    with pytest.raises(TypeError, match="not list"):
        fit("y", [1, 2])
    with pytest.raises(TypeError, match="table as data="):
        fit(pd.DataFrame(columns()), None)


@each_library
def test_results_go_back_in_the_same_kind_of_table(table):
    frame, values = table(columns()), np.arange(60.0)
    origin = fit("y", frame)[2]
    result = origin.frame({"estimate": values})
    values += 1
    assert type(result) is type(frame)
    assert_array_equal(result["estimate"], np.arange(60.0))
    assert np.asarray(origin.fetch("a")).tolist() == columns()["a"]


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table])
def test_missing_results_are_null_in_polars_and_arrow(table):
    origin = fit("y", table(columns(2)))[2]
    added = {"lower": np.array([np.nan, 1.0])}
    for result in (origin.frame(added), origin.attach(added)):
        assert pa.table(result)["lower"].to_pylist() == [None, 1.0]


@pytest.mark.parametrize("kind", [*LIBRARIES, *OTHER_TABLES])
def test_columns_are_attached_to_a_table_of_its_own_kind(kind):
    make = (LIBRARIES | OTHER_TABLES)[kind]
    table = make(columns(3))
    origin = fit("y", table)[2]
    added = {"e": np.arange(3.0), "status": (np.array([1, 0, 1], np.uint8), ["no", "yes"])}
    for result in (origin.attach(added), Origin(3).attach(added, table)):
        assert type(result) is type(table)
        assert np.asarray(result["status"]).tolist() == ["yes", "no", "yes"]
        assert_array_equal([result["e"], result["y"]], [added["e"], table["y"]])
    with pytest.raises(ValueError, match=r"already has 'e', 'status'.*prefix"):
        origin.attach(added, result)
    with pytest.raises(ValueError, match="has 4 rows, but the result has 3"):
        origin.attach(added, make(columns(4)))


def test_attaching_needs_a_table_with_the_same_index():
    frame, added = pd.DataFrame(columns(3), index=[5, 5, 2]), {"e": np.arange(3.0)}
    origin = fit("y", frame)[2]
    assert origin.attach(added)["e"].tolist() == [0, 1, 2]
    assert "e" not in frame
    with pytest.raises(ValueError, match="disagree"):
        origin.attach(added, frame[::-1])
    with pytest.raises(ValueError, match="pass the table"):
        Origin(3).attach(added)


def test_a_name_that_occurs_twice_cannot_be_used():
    frame = pd.DataFrame([[1.0, 2, 3, 4]], columns=["y", "se", "x", "x"])
    assert fit("y", frame)[1].size == 1
    with pytest.raises(ValueError, match="several columns named 'x'"):
        fit("y", frame, "x")


def test_the_index_is_kept():
    y = pd.Series([1.0, 2.0], pd.MultiIndex.from_tuples([("a", 1), ("a", 1)]))
    origin = bind_for_fit({"y": y, "se": [1, 1]})[2]
    assert origin.frame({"e": np.zeros(2)}).index.equals(y.index)
    assert origin.unindexed().frame({"e": np.zeros(3)}).index.tolist() == [0, 1, 2]
    assert isinstance(Origin().frame({"e": np.zeros(2)}), pd.DataFrame)


def test_masks():
    frame = pd.DataFrame({"y": [1, 2, 3], "se": 1, "top": pd.array([True, None, False])})
    origin = fit("y", frame)[2]
    for mask in ("top", [1, 0, 0], frame["y"] < 2):
        assert origin.mask(mask, "selected").tolist() == [True, False, False]
    bad = {"length is 1": [True], "positions": [0, 2, 1], "disagree": frame["top"][::-1]}
    for message, mask in bad.items():
        with pytest.raises(ValueError, match=message):
            origin.mask(mask, "selected")
