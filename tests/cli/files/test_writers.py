import csv
import gzip
from contextlib import ExitStack
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from ebci._cli.files.writers import Output


def write(path, *tables):
    with ExitStack() as stack:
        (output := Output(str(path), 2, stack)).write(iter(tables))
    return output


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def guarded(cell):
    runs = cell[:1] == "=" or (cell[:1] in ("+", "-", "@") and any(c in cell for c in "(|!"))
    return "'" * runs + cell


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.text('=+-@(|!,"\r\n é1', max_size=4), st.floats(allow_nan=False))))
def test_cells_read_back_as_they_were_unless_they_would_run(tmp_path, rows):
    texts, numbers = [text for text, _ in rows], [number for _, number in rows]
    table = pa.record_batch(
        {"=a,": pa.array(texts, pa.string()), "x": pa.array(numbers, pa.float64())}
    )
    writer = write(tmp_path / "out.csv", table[:2], table[2:])
    header, *found = rows_of(tmp_path / "out.csv")
    assert header == ["'=a,", "x"]
    assert [(text, float(number)) for text, number in found] == [(guarded(t), x) for t, x in rows]
    assert writer.guarded == 1 + sum(guarded(text) != text for text in texts)


def test_every_type_of_column_has_a_text(tmp_path):
    columns = {
        "coded": pa.array(["=1", None]).dictionary_encode(),
        "day": [date(2020, 1, 2), None],
        "span": pa.array([timedelta(seconds=3), None], pa.duration("s")),
        "bytes": [b"\xff", None],
        "list": [["a", "b"], None],
        "record": [{"on": date(2020, 1, 2)}, None],
        "nothing": [None, None],
        "truth": [True, None],
    }
    write(tmp_path / "out.csv", pa.record_batch(columns))
    assert rows_of(tmp_path / "out.csv")[1:] == [
        ["'=1", "2020-01-02", "3 s", "ff", '["a", "b"]', '{"on": "2020-01-02"}', "", "true"],
        [""] * 8,
    ]


def test_the_suffix_chooses_the_format(tmp_path):
    table = pa.record_batch({"a": ["=1,2"], "b": [0.1]})
    write(tmp_path / "out.TSV.gz", table)
    assert gzip.decompress((tmp_path / "out.TSV.gz").read_bytes()) == b"a\tb\n'=1,2\t0.1\n"
    write(tmp_path / "out.parquet", table, table)
    assert pq.read_table(tmp_path / "out.parquet") == pa.Table.from_batches([table, table])
    with pytest.raises(ValueError, match="Cannot write the format"):
        write(tmp_path / "out.xlsx", table)


def test_parquet_refuses_two_columns_of_one_name(tmp_path):
    with pytest.raises(ValueError, match="2 columns named 'a'"):
        write(tmp_path / "out.parquet", pa.record_batch([[1], [2]], names=["a", "a"]))
    assert not list(tmp_path.iterdir())
