from datetime import UTC, date, datetime, timedelta, timezone
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from ebci._inputs import bind, bind_for_fit
from ebci._inputs.coding import number_rows
from tests.inputs.common import reloaded

CONTAINERS = {
    "list": list,
    "objects": lambda cells: np.array(cells, object),
    "masked": lambda cells: np.ma.array(
        [cells[0] if cell is None else cell for cell in cells], mask=[c is None for c in cells]
    ),
    "pandas": lambda cells: pd.Series(pd.array(cells)),
    "pandas objects": lambda cells: pd.Series(cells, dtype=object),
    "pandas category": lambda cells: pd.Series(pd.array(cells)).astype("category"),
    "pandas on arrow": lambda cells: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells))),
    "polars": pl.Series,
    "pyarrow": lambda cells: pa.chunked_array([pa.array(cells)[:2], pa.array(cells)[2:]]),
    "pyarrow dictionary": lambda cells: pa.chunked_array(
        [part.dictionary_encode() for part in (pa.array(cells)[:1], pa.array(cells)[1:])]
    ),
}
PAIRS = {
    "text": (["a", "é"], ["a", "é"]),
    "integer": ([2, 10], ["2", "10"]),
    "large": ([2**62, 2**62 + 1], [str(2**62), str(2**62 + 1)]),
    "whole float": ([2.0, 10.0], ["2.0", "10"]),
    "float": ([0.1, 2.0], ["0.10", "2"]),
    "boolean": ([False, True], ["FALSE", "true"]),
    "date": ([date(2020, 1, 2), date(2021, 1, 1)], ["2020-01-02", "2021-01-01"]),
    "time": (
        [datetime(2020, 1, 2, 3), datetime(2021, 1, 1)],
        ["2020-01-02 03:00", "2021-01-01T00:00:00"],
    ),
}


def grouped(by):
    size = len(by[0]) if isinstance(by, list) and isinstance(by[0], np.ndarray) else len(by)
    return bind_for_fit({"y": np.zeros(size)}, by=by)[:2]


def found(layout, by):
    rows = bind(layout, {"y": np.zeros(len(by))}, by=by)[0]
    unseen = np.zeros(rows.size, bool) if rows.unseen is None else rows.unseen
    return ["unseen" if new else code for code, new in zip(rows.group, unseen, strict=True)]


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize(("labels", "texts"), PAIRS.values(), ids=PAIRS)
def test_labels_match_in_any_container_and_as_text(container, labels, texts):
    low, high = labels
    column = container([high, low, None, high])
    layout, rows = grouped(column)
    assert rows.group.tolist() == [1, 0, -1, 1]
    assert found(reloaded(layout), labels) == found(reloaded(layout), texts) == [0, 1]
    assert found(layout, container([high, high, low])) == [1, 1, 0]
    from_text, rows = grouped(texts)
    first, second = rows.group
    assert found(reloaded(from_text), column) == [second, first, -1, second]


@pytest.mark.parametrize(
    "column",
    [
        np.array(["bb", "a", "bb"]),
        np.array([b"bb", b"a", b"bb"]),
        np.array([5, 0, -3, 0, 5], ">i2")[::2],
        np.array([2**64 - 1, 1, 2**64 - 1], np.uint64),
        np.array([1.5, -0.0, 1.5], np.float32),
        np.array([["b"], ["a"], ["b"]]),
        pd.Categorical(["c", "a", "c"], ["c", "b", "a"]),
        pd.Index([3, 1, 3]),
        pd.cut(pd.Series([5, 1, 5]), [0, 2, 9]),
        pd.Series(pd.PeriodIndex(["2021Q1", "2020Q1", "2021Q1"], freq="Q")),
        pl.Series(["c", "a", "c"], dtype=pl.Categorical),
        pl.Series(["c", "a", "c"], dtype=pl.Enum(["a", "b", "c"])),
        pa.array(["b", "c", "a", "c"]).dictionary_encode()[1:],
        pa.table(pl.DataFrame({"g": ["c", "a", "c"]}))["g"],
        pa.chunked_array(
            [pa.array([text], pa.string_view()).dictionary_encode() for text in "cac"]
        ),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(["c", "a", "c"], pa.string_view()))),
        pa.chunked_array([pa.array([UUID(int=n).bytes for n in (255, 1, 255)], pa.uuid())]),
        pa.array([b"\xff", b"\xfe", b"\xff"]),
        pl.Series([b"\xff", b"\xfe", b"\xff"]),
        np.array([2**63 - 1, 2**63 - 9, 2**63 - 1]),
        np.array([127, -128, 127], np.int8),
        ["x", 1, "x"],
        [("b", 1), ("a", 1), ("b", 1)],
    ],
    ids=lambda column: type(column).__name__,
)
def test_other_kinds_of_labels(column):
    layout, rows = grouped(column)
    assert layout.group_count == 2
    assert rows.group.tolist() == found(reloaded(layout), column) == [1, 0, 1]


@pytest.mark.parametrize("kind", [pa.string_view(), pa.binary_view(), pa.binary(16), pa.uuid()])
@pytest.mark.parametrize(
    "table", [pa.table, lambda x: pa.table(x).to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_arrow_labels_with_a_null_as_groups_and_levels(kind, table):
    column = pa.array([b"b" * 16, None, b"a" * 16], kind)
    rows = bind_for_fit({"y": 0.0}, "g", data=table({"g": column}), by="g")[1]
    assert rows.group.tolist() == rows.factors[0].tolist() == [1, -1, 0]


def test_uuids_match_their_text_and_durations_any_unit():
    layout = grouped(pa.array([UUID(int=1).bytes, UUID(int=2).bytes], pa.uuid()))[0]
    assert found(layout, [str(UUID(int=2))]) == found(layout, [UUID(int=2)]) == [1]
    hours = np.array([1, 2], "timedelta64[h]")
    assert found(grouped(hours)[0], hours.astype("timedelta64[ns]")) == [0, 1]


def test_equal_values_are_one_label():
    assert grouped(np.array([0.0, -0.0, 0.5, np.nan, -np.nan]))[1].group.tolist() == [
        0,
        0,
        1,
        -1,
        -1,
    ]
    assert found(grouped(np.array([0.1, 0.3], np.float32))[0], [0.3, 0.1]) == [1, 0]
    noon = datetime(2020, 1, 1, 12, tzinfo=UTC)
    elsewhere = pd.Series([noon.astimezone(timezone(timedelta(hours=3)))])
    assert found(grouped([noon])[0], elsewhere) == [0]


@pytest.mark.parametrize("labels", [["7", "x"], [7, 9], [6.5, 7.0]])
@pytest.mark.parametrize("label", [7, "7", 8, "8", 7.0, np.nan])
def test_a_scalar_label_matches_like_a_column(labels, label):
    layout, _ = grouped(labels)
    one, many = (bind(layout, {"y": [0, 0]}, by=by)[0] for by in (label, [label] * 2))
    assert one.group.tolist() == many.group.tolist()
    assert np.array_equal(one.unseen, many.unseen)


def test_text_labels_stay_distinct():
    layout, _ = grouped(["7", "007", "10"])
    assert layout.group_columns()["group"].tolist() == ["007", "7", "10"]
    assert found(layout, ["7", "07", "007"]) == [1, "unseen", 0]
    assert found(layout, [10, 11]) == [2, "unseen"]
    with pytest.raises(ValueError, match="matches several"):
        found(layout, [7])


@pytest.mark.parametrize(
    ("old", "new"), [(["a"], [0]), ([0], ["a"]), ([date(2020, 1, 1)], [2020]), ([1], [date.max])]
)
def test_labels_of_another_kind_are_an_error(old, new):
    with pytest.raises(ValueError, match="no label can match"):
        found(grouped(old)[0], new)


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, pa.array])
def test_no_label_at_all(container):
    layout, rows = grouped(container([None, None]))
    assert rows.group.tolist() == [-1, -1]
    assert found(reloaded(layout), ["a", None]) == ["unseen", -1]
    assert found(grouped(["a"])[0], container([None])) == [-1]


@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.integers(-3, 3)), min_size=1))
def test_groups_are_the_sorted_combinations(keys):
    known = sorted({key for key in keys if None not in key})
    layout, rows = grouped(keys)
    assert rows.group.tolist() == [known.index(key) if key in known else -1 for key in keys]
    assert found(reloaded(layout), keys[::-1]) == rows.group.tolist()[::-1]
    assert [layout.group_label(at) for at in range(len(known))] == [f"{a}, {b}" for a, b in known]


def test_a_table_without_columns_gives_no_groups():
    with pytest.raises(ValueError, match="by is a table without columns"):
        grouped(pd.DataFrame(index=range(3)))


def test_group_columns_are_matched_by_name():
    frame = pd.DataFrame({"y": 0, "a": [1, 1, 2], "b": [2, 1, 2]})
    layout, rows, _ = bind_for_fit({"y": "y"}, data=frame, by=["a", "b"])
    for by in (["b", "a"], frame[["b", "a"]], [frame["b"], frame["a"]]):
        assert bind(layout, {}, data=frame, by=by)[0].group.tolist() == rows.group.tolist()
    assert bind(layout, {}, data={"y": 0, "a": 2, "b": 1})[0].unseen.tolist() == [True]


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "f8", "S3", "S7", "U3", "U6"])
@pytest.mark.parametrize("distinct", [1, 50, 40_000])
def test_numbering_agrees_with_sorting(dtype, distinct):
    values = np.random.default_rng(0).integers(distinct, size=2 * distinct).astype(dtype)[::-1]
    codes, first = number_rows(values)
    assert np.array_equal(values[first][codes], values)
    assert np.array_equal(np.sort(first), np.sort(np.unique(values, return_index=True)[1]))


@given(st.lists(st.text("a\0", max_size=20)), st.integers(0, 3), st.integers(0, 3))
def test_arrow_text_of_any_length_is_numbered_exactly(texts, start, split):
    texts = [*texts, *texts[::-1]]
    column = pa.array(texts, pa.string())[start:]
    for each in (column, pa.chunked_array([column[:split], column[split:]])):
        layout, rows = grouped(each)
        assert layout.group_columns()["group"][rows.group].tolist() == texts[start:]
        assert len(layout.groups.keys) == len(set(texts[start:]))
