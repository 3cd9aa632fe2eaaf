import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

CLEAN = "id,y,se\n007,1.5,0.25\nb,-2,1\nc,3.25,2\n"
VALUES = {"y": [1.5, -2, 3.25], "se": [0.25, 1, 2]}

SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr twice": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'id,y,se\n007,"1,5","0,25"\nb,-2,1\nc,"3,25",2\n',
    "declared separator": "sep=:\n" + CLEAN.replace(",", ":"),
    "title": 'Results, "final"\n\n' + CLEAN,
    "title with an open quote": '"Results\n' + CLEAN,
    "title that is a column": "y,,\n,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\nb", "\n\n,,\n   \nb") + ",,\n\n",
    "header case": CLEAN.replace("id,y,se", "id, Y ,SE "),
    "padding": 'id, y, se\n007, "1.5", 0.25\nb, -2, 1\nc, 3.25, 2\n',
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("\n", ",\n").replace("se,", "se"),
    "trailing separator in header": CLEAN.replace("se", "se,"),
    "unnamed first column": CLEAN.replace("id", ""),
    "row names from R": '"y","se"\n"007",1.5,0.25\n"b",-2,1\n"c",3.25,2\n',
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(read, content):
    found = read(content)
    assert found.columns == VALUES
    assert [row[0] for row in found.rows] == ["007", "b", "c"]


def test_lines_count_titles_blank_rows_and_line_breaks(read):
    found = read('Title\n\nid,y,se\na,1,1\n\n"b\nb",2,1\n,,\nc,3,1\n')
    assert found.places == [4, 6, 9]
    assert found.file.skipped == {"above the header": 2, "blank": 2}


CELLS = st.text(' ,"\n\r;aé=\ufeff', max_size=4)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(CELLS, st.just("1"), CELLS), min_size=1, max_size=12),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_cells_survive_any_cut_into_blocks(read, small_blocks, rows, quoting):
    text = io.StringIO(newline="")
    writer, lines = csv.writer(text, quoting=quoting), []
    for row in [("a", "y", "b"), *rows]:
        lines.append(len(io.StringIO(text.getvalue(), newline="").readlines()) + 1)
        writer.writerow(row)
    found = read(text.getvalue(), numbers=["y"])
    assert found.rows == list(map(list, rows))
    assert found.places == lines[1:]


def test_an_inch_mark_is_not_a_quote(read, small_blocks):
    assert read('id,y,se\n5" nail,1,1\nb,2,1\n6" nail,3,1\n').rows[2] == ['6" nail', "3", "1"]


@pytest.mark.parametrize("rest", ["\n", "\n3,1,c\n", '\n3,1,c\n4,1,"d"\n'])
def test_an_open_quote_never_swallows_rows(read, rest):
    with pytest.raises(ValueError, match="quote that opens on line 3"):
        read(f'y,se,id\n1,1,a\n2,1,"b{rest}')


@pytest.mark.parametrize(("row", "count"), [("d,4", 2), ("d,4,5,1", 4), ("Source: survey", 1)])
def test_a_row_of_another_length_names_its_line(read, small_blocks, row, count):
    with pytest.raises(ValueError, match=f"header has 3 cells, but line 5 of .* has {count}"):
        read(CLEAN + row + "\n")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(read, encoding):
    content = CLEAN.replace("b", "Zoë").encode(encoding)
    with pytest.raises(ValueError, match=r"line \d .* is not utf-8\. .*--encoding"):
        read(content)
    assert read(content, encoding=encoding).rows[1][0] == "Zoë"


def test_a_bad_byte_far_down_names_its_line(read, small_blocks):
    with pytest.raises(ValueError, match="line 35 "):
        read((CLEAN + "a,1,1\n" * 30).encode() + b"\xe9,1,1\n")


UNUSABLE = {
    "is empty": "\ufeff\n\n",
    "damaged or incomplete": SAVED["gzip"][:-9],
    "no column 'se'. Did you mean 's.e'": CLEAN.replace("se", "s.e"),
    "Its columns are: 'id', 'aaa', 'bbb'": "Title\n" + CLEAN.replace("y,se", "aaa,bbb"),
    "2 columns named 'y' .columns 1 and 2": CLEAN.replace("id", "y"),
    "pass --separator": CLEAN.replace(",", " "),
    "not text at all": b"BZh91AY&SY\xe9\x9c",
    "y is 'kg' on line 2": CLEAN.replace("se\n", "se\n,kg,kg\n"),
}


@pytest.mark.parametrize("message", UNUSABLE)
def test_unusable_files(read, message):
    with pytest.raises(ValueError, match=message):
        read(UNUSABLE[message])


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr("ebci._cli.files.text.LONGEST_LINE", 1 << 18)
    with pytest.raises(ValueError, match="line of more than 262,144"):
        read("x" * 300_000)


def test_letter_case_tells_columns_apart_when_it_must(read):
    assert read(CLEAN.replace("id", "Y")).columns == VALUES


def test_a_row_of_totals_is_never_taken_silently(read, small_blocks):
    content = CLEAN + "Total,2.75,3.25\n,,\n\n"
    with pytest.raises(ValueError, match=r"line 5 .*'Total'.*--total-row"):
        read(content)
    assert read(content, total_row="skip").columns == VALUES
    assert read(content, total_row="keep").columns["y"][-1] == 2.75


def test_total_as_an_ordinary_label(read):
    assert read("sex,y,se\nF,1,1\nTotal,2,1\nF,3,1\nTotal,4,1\n").columns["y"] == [1, 2, 3, 4]
