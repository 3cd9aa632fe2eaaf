from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TABLE = [["id", "y", "se"], ["007", 1.5, 1], ["b", 0.1 + 0.7, 2]]


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


def test_cells_keep_their_types(read, workbook):
    header = ["id", "Y", "se", "day", "mixed"]
    rows = [["007", 1.5, 1, date(2020, 1, 2), 3], [], ["b", "NA", 2, None, "x"]]
    found = read(workbook(data=[[], ["Title"], header, *rows]))
    assert found.rows == [["007", "1.5", 1, date(2020, 1, 2), "3"], ["b", "NA", 2, None, "x"]]
    assert found.columns == {"y": [1.5, None], "se": [1, 2]}
    assert found.places == [4, 6]


@pytest.mark.parametrize("cell", ["two", "#DIV/0!", "1,234"])
def test_text_among_numbers_names_its_row(read, workbook, cell):
    with pytest.raises(ValueError, match=f"y is '{cell}' on row 4 of .*sheet 'data'"):
        read(workbook(data=[*TABLE, ["c", cell, 1]]))


def test_numeric_cells_do_not_depend_on_the_decimal_mark(read, workbook):
    path = workbook(data=[["y", "se"], [1.234, 1], ["2,5", 1]])
    assert read(path, decimal=",").columns["y"] == [1.234, 2.5]


def test_the_sheet_is_the_one_with_the_columns(read, workbook):
    path = workbook(notes=[["About"]], blank=[], data=TABLE)
    assert read(path).columns["y"] == [1.5, 0.1 + 0.7]
    with pytest.raises(ValueError, match=r"no sheet 'Data'\. Its sheets are 'notes'"):
        read(path, sheet="Data")
    with pytest.raises(ValueError, match="is empty"):
        read(path, sheet="blank")


def test_two_possible_sheets_need_a_choice(read, workbook):
    path = workbook(first=TABLE, second=TABLE[:2])
    with pytest.raises(ValueError, match="--sheet"):
        read(path)
    assert read(path, sheet="second").columns["y"] == [1.5]


def test_parquet_columns_of_any_numeric_type(read, tmp_path):
    columns = {
        "decimal": [Decimal("1.5"), None],
        "integer": pa.array([2**60, None]),
        "single": pa.array([1.5, None], pa.float32()),
        "text": pa.array(["1.5", "NA"], pa.large_string()),
        "coded": pa.array(["1.5", None]).dictionary_encode(),
        "label": [" a", "NA"],
        "day": [date(2020, 1, 2), None],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "no suffix")
    found = read(path, list(columns)[:5], either=["label"]).columns
    assert found.pop("label") == [" a", "NA"]
    assert found.pop("integer") == [2**60, None]
    assert list(found.values()) == [[1.5, None]] * 4
    with pytest.raises(ValueError, match=r"holds date32.*not numbers"):
        read(path, ["day"])


@pytest.mark.parametrize(
    "content", [b"PAR1\x15 cut short", b"PK\x03\x04 cut short", b"<stata_dta><header>"]
)
def test_damaged_files(read, content):
    with pytest.raises(ValueError, match=r"damaged|cannot be read as an Excel"):
        read(content)


def test_a_zip_archive(read, workbook):
    content = bytearray(workbook(data=TABLE).read_bytes())
    content[content.index(b"PK\x01\x02") + 8] |= 1  # a part that claims to be encrypted
    with pytest.raises(ValueError, match="without a password; unpack a zip"):
        read(bytes(content))


def test_a_merged_label_belongs_to_each_of_its_rows(read, workbook):
    book = openpyxl.load_workbook(path := workbook(data=[[], *TABLE]))
    book.active.merge_cells("A3:A4")
    book.save(path)
    assert read(path, labels=["id"]).columns["id"] == ["007", "007"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["#REF!", 1, 1], "id is '#REF!' on row 4 .* cell A4"),
        (["=A2", 1, 1], "cell A4, a formula with no stored value"),
        (["c", 1, "=C2*2"], "cell C4, a formula with no stored value"),
    ],
)
def test_cells_without_a_value_are_named(read, workbook, row, message):
    with pytest.raises(ValueError, match=message):
        read(workbook(data=[*TABLE, row]), labels=["id"])


def test_notes_and_totals_under_a_sheets_table(read, workbook):
    path = workbook(data=[*TABLE, ["Total", "=SUM(B2:B3)"], [], ["Source: survey"]])
    found = read(path, total_row="skip")
    assert found.columns["y"] == [1.5, 0.1 + 0.7]
    assert +found.file.skipped == {"blank": 1, "of notes": 1, "of totals": 1}


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576"])
def test_a_stray_cell_far_away(read, workbook, cell):
    book = openpyxl.load_workbook(path := workbook(data=TABLE))
    book.active[cell] = " "
    book.save(path)
    assert read(path).rows == TABLE[1:]


@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime(9999, 12, 31), datetime(1, 1, 1, 0, 0, 0, 5), None]),
        pa.array([1, 10**18 + 1, None], pa.timestamp("ns")),
    ],
)
@pytest.mark.parametrize("store_schema", [False, True])
def test_old_parquet_times_are_unchanged(read, tmp_path, times, store_schema):
    table, path = pa.table({"y": [1, 2, 3], "until": times}), tmp_path / "in.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert [row[1] for row in read(path, ["y"]).rows] == times.to_pylist()


def test_totals_in_parquet(read, tmp_path):
    table = pa.table({"id": pa.array(["a", "Total", "b"]).dictionary_encode(), "y": [1, 3, 2]})
    pq.write_table(table, path := tmp_path / "in.parquet")
    with pytest.raises(ValueError, match=r"row 2 .*--total-row"):
        read(path, ["y"])
    assert read(path, ["y"], total_row="skip").columns["y"] == [1, 2]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata(read, tmp_path, version):
    columns = {"id": ["007", "é", ""], "y": [1.5, None, 2], "died": [0, 1, 0], "kind": [1, 2, 3]}
    labels = {"died": {0: "alive", 1: "dead"}, "kind": {1: "a", 2: "b", 3: "b"}, "age": {-9: "no"}}
    frame, path = pd.DataFrame(columns | {"age": [30, -9, 40]}), tmp_path / "in.dta"
    frame.to_stata(path, write_index=False, version=version, value_labels=labels)
    found = read(path, ["y", "died"], ["id"], ["kind"]).columns
    assert found == columns | {"id": ["007", "é", None], "kind": ["a", "b", "b"]}
    with pytest.raises(ValueError, match="age is 'no' on row 2"):
        read(path, ["age"])


@pytest.mark.parametrize("code", ["-9", "Refused"])
def test_missing_codes_in_stata(read, tmp_path, code):
    frame = pd.DataFrame({"y": [-99.9, 1.5], "se": 1.0, "g": [1, -9]}).astype({"y": "float32"})
    labels = {"g": {-9: "Refused", 1: "a"}}
    frame.to_stata(tmp_path / "in.dta", write_index=False, value_labels=labels)
    found = read(tmp_path / "in.dta", labels=["g"], missing=["-99.9", code])
    assert found.columns == {"y": [None, 1.5], "se": [1, 1], "g": ["a", None]}


@pytest.mark.parametrize(("cells", "code"), [([-9.0, 1.0], "-9.0"), (["-9.0", "1"], "-9")])
def test_missing_codes_among_labels_in_parquet(read, tmp_path, cells, code):
    pq.write_table(pa.table({"y": [1, 1], "se": [1, 1], "g": cells}), tmp_path / "in.parquet")
    found = read(tmp_path / "in.parquet", labels=["g"], missing=[code])
    assert found.columns["g"] == [None, cells[1]]
