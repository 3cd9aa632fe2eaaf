from datetime import date
from decimal import Decimal

import openpyxl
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


@pytest.mark.parametrize("content", [b"PAR1\x15 cut short", b"PK\x03\x04 cut short"])
def test_damaged_files(read, content):
    with pytest.raises(ValueError, match=r"damaged|cannot be read as a workbook"):
        read(content)


def test_a_merged_label_belongs_to_each_of_its_rows(read, workbook):
    book = openpyxl.load_workbook(path := workbook(data=[[], *TABLE]))
    book.active.merge_cells("A3:A4")
    book.save(path)
    assert read(path, labels=["id"]).columns["id"] == ["007", "007"]
