"""A result holds views of its input, and must notice when they change."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ebci
from tests.base.decisions.cases import FAMILIES, known_model, result_of, simulated

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")
READERS = {
    "compare": ebci.Result.compare,
    "above": lambda result: result.above(0),
    **{kind: getattr(ebci.plot, kind) for kind in ebci.plot.KINDS},
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("value", [0.123, np.nan, -np.inf])
def test_every_reader_notices(reader, value):
    y = np.arange(6.0)
    result = known_model().intervals(y, 1.0, method="parametric")
    y[4] = value
    with pytest.raises(ValueError, match=r"input has changed .* row 4"):
        READERS[reader](result)


@pytest.mark.compiled
@pytest.mark.parametrize("method", ["robust", "unshrunk"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_column_is_watched(family, method):
    data = simulated(12)
    result = result_of(family, data, method=method)
    before = repr(result.compare())
    for name in ("events", "size") if family in ("poisson", "binomial") else ("y", "se", "x"):
        old = data[name][7]
        data[name][7] += 1
        if (name, method) == ("x", "unshrunk"):  # such a result copies its covariates
            assert repr(result.compare()) == before
        else:
            with pytest.raises(ValueError, match="row 7"):
                result.compare()
        data[name][7] = old
    assert result.compare().methods == result.model.methods


@pytest.mark.compiled
@pytest.mark.parametrize("family", FAMILIES)
def test_selection_is_no_change(family):
    data = simulated()
    mask = (data["group"] == "a") | (data["y"] > 4)
    result = result_of(family, data, by="group", selected=mask)
    mask[:] = False
    assert "no allowance for selection" in repr(pickle.loads(pickle.dumps(result)).compare())


@pytest.mark.compiled
def test_one_row_among_many():
    rng = np.random.default_rng(0)
    y, se = rng.normal(0, 2, 300_000), rng.uniform(0.5, 2, 300_000)
    result = ebci.intervals(y + 1e9, se, selected=y > 5)
    assert len(result.above(1e9))
    se[299_990] *= 1.001
    with pytest.raises(ValueError, match="row 299990"):
        result.above(0)


@pytest.mark.compiled
@pytest.mark.parametrize("ignore_index", [False, True])
def test_names_from_a_table_that_was_sorted_since(ignore_index):
    table = pd.DataFrame(simulated(10))
    comparison = result_of("normal", table).compare()
    table["extra"] = 1
    assert list(comparison.by_row(labels="name")["name"]) == list(table["name"])
    table.sort_values("y", inplace=True, ignore_index=ignore_index)
    with pytest.raises(ValueError, match="table has changed"):
        comparison.by_row(labels="name")


@pytest.mark.compiled
def test_a_sorted_table_under_a_model_that_names_no_columns():
    table = pd.DataFrame({"y": [9.0, 0, 8], "se": 1.0, "name": list("abc")})
    listed = known_model().intervals("y", "se", data=table).above(0)
    table.sort_values("y", inplace=True, ignore_index=True)
    with pytest.raises(ValueError, match="table has changed"):
        listed.to_frame(labels="name")


@pytest.mark.compiled
def test_names_for_rows_scored_from_another_column():
    data = simulated(10)
    data["later"] = data["y"] + 1
    result = result_of("normal", data).model.intervals("later", data=data)
    assert list(result.compare().by_row(labels="name")["name"]) == list(data["name"])


def test_a_list_is_a_copy():
    y = np.array([0, 9.0])
    result = known_model().intervals(y, 1.0)
    listed = result.above(0)
    before = listed.lower.copy()
    y[:] = 0
    result.model.intervals(y, 1.0, out=result)
    assert_array_equal(listed.lower, before)


@pytest.mark.parametrize("reader", [*READERS.values(), lambda result: result.back_transform("log")])
def test_nothing_to_read(reader):
    with pytest.raises(ValueError, match="the result has no rows"):
        reader(known_model().intervals([], []))
    with pytest.raises(ValueError, match=r"no row has an interval.*2 MISSING"):
        reader(known_model().intervals([np.nan, 1], [1, np.nan]))
