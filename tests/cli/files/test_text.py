import bz2
import csv
import gzip
import io
import lzma
import random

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
    "write.table": '"y" "se"\n"007" 1.5 0.25\n"b" -2 1\n"c" 3.25 2\n',
    "write.table without quotes": "y\tse\n007\t1.5\t0.25\nb\t-2\t1\nc\t3.25\t2\n",
    "aligned": "  id     y    se\n 007   1.5  0.25 \n   b    -2     1\n   c  3.25\t2\n",
    "printed by R": "        y    se\n007   1.5  0.25\nb      -2     1\nc    3.25     2\n",
    "numpy.savetxt": "# " + CLEAN.replace(",", " "),
    "comments": "# y,se\n# columns: id, y, se\n# id,y,se\n# n,3,3\n" + CLEAN,
    "many comments": "##contig=1\n" * 500 + "#" + CLEAN.replace(",", "\t"),
    "comment with commas": "# id, y, se\n" + CLEAN.replace(",", " "),
    "comment among the rows": CLEAN.replace("\nb", "\n# second wave\nb") + "# done\n",
    "title with the names": "Table of y and se\nMade on 4 May 2020\n" + CLEAN,
    "notes": CLEAN + "\nData are provisional.\nSource: survey, 2020\n\n1. See page 3, 4, 5, 6\n",
    "notes after a rule": CLEAN + '"---"\n"Dataset: deaths"\n"---"\nCaveats:\n"1. None."\n',
    "notes from a spreadsheet": CLEAN + ",,\nSource: survey,,\n,Provisional,\n",
    "notes with dates": CLEAN + "\nAs of May 3, 2020\nBy us, 2020, table 3\nOn:,2020-05-03,\n",
    "footnotes": CLEAN + "\nFootnotes\n1. Provisional,,\n2. Revised,,\n",
    "spaces above tabs": CLEAN.replace(",", "\t").replace("\t", " ", 2),
    "note without a gap": CLEAN + "Source: survey\n",
    "notes that a spreadsheet padded": CLEAN + "* Provisional,,\nSource: survey,,\n",
    "markdown": CLEAN.replace(",", "|").replace("se\n", "se\n:-|-:|--:\n"),
    "psql": " id | y | se\n----+---+---\n" + CLEAN[8:].replace(",", "|") + "(3 rows)\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "percentages": "id,y,se\n007,1.5%,0.25%\nb,-2%,1%\nc,3.25 %,2%\n",
    "German percentages": "id;y;se\n007;1,5 %;0,25 %\nb;-2 %;1 %\nc;3,25 %;2 %\n",
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(read, content):
    found = read(content)
    assert found.columns == VALUES
    assert [row[0] for row in found.rows] == ["007", "b", "c"]


def test_aligned_names_may_hold_spaces(read):
    found = read("name      y   se\nNew York 1.5 0.25\nWard 5    -2    1\nOhio    3.25    2\n")
    assert found.columns == VALUES
    assert [row[0] for row in found.rows] == ["New York", "Ward 5", "Ohio"]


@pytest.mark.parametrize("separator", " \t,")
def test_quotes_as_write_table_escapes_them(read, separator):
    rows = "".join(f'"{row}"|"a"|1|1\n' for row in range(9))
    content = f'"id"|"y"|"se"\n{rows}' + r'"9"|"St \"Mary\" \"x\""|2|1'
    assert read(content.replace("|", separator)).rows[-1] == ["9", 'St "Mary" "x"', "2", "1"]


def test_a_path_may_end_in_a_backslash(read):
    assert read('id,y,se\n"C:\\",1,1\n').rows == [["C:\\", "1", "1"]]


@pytest.mark.parametrize("label", ["Below Average", '"Cholesterol, total"', "All other counties"])
def test_units_that_sound_like_totals(read, label):
    assert len(read(f"{CLEAN}{label},1,1\n", total_row="skip").rows) == 4


def test_short_rows_of_values_are_not_notes(read):
    assert read("y,id\n1,a\n\n0,b\n2020,c\n", ["y"]).columns["y"] == [1, 0, 2020]
    assert len(read('id,y\n"a\nb",1\nc,\n', ["y"]).rows) == 2


def test_lines_count_titles_blank_rows_and_line_breaks(read):
    found = read('Title\n\nid,y,se\na,1,1\n\n"b\nb",2,1\n,,\nc,3,1\n')
    assert found.places == [4, 6, 9]
    assert +found.file.skipped == {"above the header": 2, "blank": 2}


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


@pytest.mark.parametrize("separator", "\t,;|")
@pytest.mark.parametrize("cell", ['"quoted" text', '"a" and "b"', '""x', '"a ""b"" c" d', 'a "b"'])
def test_quotes_that_enclose_less_than_a_cell_stay(read, separator, cell):
    content = f'{cell}^y^se^note\n{cell}^1^1^"x^y"\nb^2^1^{cell}\n'.replace("^", separator)
    found = read(content)
    assert found.file.names[0] == cell
    assert found.rows == [[cell, "1", "1", f"x{separator}y"], ["b", "2", "1", cell]]
    assert read(f"id^y^se\n{cell}^1^1\n".replace("^", separator)).rows == [[cell, "1", "1"]]


@pytest.mark.parametrize("rest", ["\n", "\n3,1,c\n", '\n3,1,c\n4,1,"d"\n'])
def test_an_open_quote_never_swallows_rows(read, rest):
    with pytest.raises(ValueError, match="quote that opens on line 3"):
        read(f'y,se,id\n1,1,a\n2,1,"b{rest}')


@pytest.mark.parametrize(("row", "count"), [("d,4", 2), ("d,4,5,1", 4), ("d", 1), ("\nd,4", 2)])
def test_a_row_of_another_length_names_its_line(read, small_blocks, row, count):
    with pytest.raises(ValueError, match=f"header has 3 cells, but line [56] of .* has {count}"):
        read(CLEAN + row + "\n")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(read, encoding):
    content = CLEAN.replace("b", "Zoë").encode(encoding)
    with pytest.raises(ValueError, match=r"is not utf-8, at .*--encoding"):
        read(content)
    assert read(content, encoding=encoding).rows[1][0] == "Zoë"


def test_a_bad_byte_far_down_is_shown(read, small_blocks):
    with pytest.raises(ValueError, match="xe9,1,1"):
        read((CLEAN + "a,1,1\n" * 30).encode() + b"\xe9,1,1\n")


UNUSABLE = {
    "is empty": "\ufeff\n\n",
    "damaged or incomplete": SAVED["gzip"][:-9],
    "no column 'se'. Did you mean 's.e'": CLEAN.replace("se", "s.e"),
    "Its columns are: 'id', 'aaa', 'bbb'": "Title\n" + CLEAN.replace("y,se", "aaa,bbb"),
    "2 columns named 'y' .columns 1 and 2": CLEAN.replace("id", "y"),
    "Its columns are: 'id', 'y', 'error.*note 2": CLEAN.replace("y,se", 'y,"error\n[note 2]"'),
    "Its columns are: 'id', 'mean.*'se'": CLEAN.replace("y,", '"mean\n[note 2]",'),
    "pass --separator": CLEAN.replace(",", ":"),
    "no column 'se'. Its": "id\ty\tthe se of it\na b c d\t1\t2\n",
    "not text at all": b"\x89PNG\r\n",
    "y is 'y' on line 5": CLEAN + CLEAN,
    "y is 'y' on line 6": f"#{CLEAN}#\n#{CLEAN}",
    "line 2 .* has 4": "id,y,se\na,1,5,2\nb,2,5,1\n",
    "line 6 .* has 1": CLEAN + "\nSecond wave\nd,1,1\n",
    "R object .*readRDS": gzip.compress(b"X\n\0\0\0\3\0\4", mtime=0),
    "R workspace": lzma.compress(b"RDX3\nX\n"),
    "SPSS .*read_sav": b"$FL2@(#) SPSS DATA FILE",
    "VCF .*bcftools": "##fileformat=VCFv4.2\n#CHROM\tPOS\n",
    "xls .*CSV": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600),
    "JSON": '[{"y": 1, "se": 2}]',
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


STATES = "state,county,y,se\nOhio,Erie,1,1\nOhio,Knox,2,1\n{},3,1\nUtah,Iron,4,1\nUtah,Kane,5,1\n"


@pytest.mark.parametrize(
    "labels",
    [
        *("Ohio,Total", "Ohio Total,", "Total (Ohio),", "Ohio,SUBTOTAL:", "Ohio,Total for Ohio"),
        *('"Total, all counties",', "Ohio,State total", "Ohio,All", "Ohio,Average", "Gesamt,"),
        *("Total [note 1],", "Total (n=2),", "Midwest total,", "Ohio Average,", "Grand Mean,"),
        *("National average*,", "Ohio,All Counties"),
    ],
)
def test_totals_inside_the_table(read, labels):
    with pytest.raises(ValueError, match=r"line 4 .*--total-row"):
        read(STATES.format(labels))
    found = read(STATES.format(labels), total_row="skip")
    assert (found.columns["y"], found.file.skipped["of totals"]) == ([1, 2, 4, 5], 1)


@pytest.mark.parametrize("label", ["Total Knee Clinic", "Sumter", "All Saints", "ALL", "Wood"])
@pytest.mark.parametrize("total_row", [None, "skip"])
def test_only_totals_are_skipped(read, label, total_row):
    found = read(STATES.format(f"Ohio,{label}") + f"Utah,{label},6,1\n", total_row=total_row)
    assert found.columns["y"] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "labels", [["Total"] * 6, ["Low", "Low Average", "Average", "SAT Total"] * 3]
)
def test_a_category_is_not_a_total(read, labels):
    content = "kind,y,se\n" + "".join(f"{label},1,1\n" for label in labels)
    assert len(read(content, total_row="skip").rows) == len(labels)


def test_a_long_run_of_totals(read, small_blocks):
    totals, others = "Total,9,1\n" * 12, "F,1,1\nM,2,1\n" * 15
    assert read(f"sex,y,se\n{others}{totals}", total_row="skip").columns["y"] == [1, 2] * 15
    with pytest.raises(ValueError, match="starts with too many totals"):
        read(f"sex,y,se\n{totals}{others}", total_row="skip")


def test_totals_under_another_label(read):
    assert read(STATES.format("England,"), total_label=["England"]).columns["y"] == [1, 2, 4, 5]


@pytest.mark.parametrize(
    "end", ["d,,\n", "\nd,NA,NA\n", "\nd,*,*\n", "\nd,2020,1\n", "\nWest,,\nd,1,1\n"]
)
def test_a_unit_without_values_is_not_a_note(read, end):
    assert read(CLEAN + end, missing=["*"]).rows[-1][0] == "d"


@pytest.mark.parametrize("seed", range(150))
def test_a_random_table_in_a_random_dialect_reads_back(read, monkeypatch, seed):
    pick = random.Random(seed).choice
    monkeypatch.setattr("ebci._cli.files.text.BLOCK", pick([200, 1 << 20]))
    monkeypatch.setattr("ebci._cli.files.text.HEADER_SEARCH", pick([8, 200]))
    separator, end = pick(",;\t| "), pick(["\n", "\r\n", "\r"])
    mark, unit = pick(".,") if separator != "," else ".", pick(["", "%"])
    names = pick([["id", "y", "se"], ["y", "id", "se"], ["se", "y", "id"]])
    words = ["a", "007", "St. Mary's, East", 'a "b"', "Zoë", "x;y|z", "two\nlines", "1,5", "=1"]
    values = [0.25, -1.5, 1e-7, 12345.75, 3, None]
    table = {"y": [0.5], "se": [0.5], "id": ["first"]}
    for _ in range(pick([0, 3, 60])):
        for name, choices in zip(table, (values, values, words), strict=True):
            table[name].append(pick(choices))

    def typed(cell):
        if isinstance(cell, str):
            return cell
        return pick(["NA", "."]) if cell is None else str(cell).replace(".", mark) + unit

    text = io.StringIO(newline="")
    text.write(pick(["", "\ufeff"]) + pick(["", f"Results{end}{end}", f"# id, y, se{end}"]))
    quoting = pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=separator, lineterminator="\r\n", quoting=quoting)
    writer.writerow(map(pick([str, str.upper]), names))
    for row in zip(*(table[name] for name in names), strict=True):
        writer.writerow(map(typed, row))
        text.write(pick([""] * 9 + ["\r\n"]))
    text.write(pick(["", "\r\nProvisional.\r\n", "---\r\nSource: a survey\r\n"]))
    assert read(text.getvalue().replace("\r\n", end), labels=["id"]).columns == table


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("labels", [['"open', "b", '5 inch"'], ["a", '"', '"'], ['"', "b", '"']])
@pytest.mark.parametrize("layout", ["{},1.5,1", "1.5,{},1", "1.5,1,{}"])
def test_two_stray_quotes_do_not_swallow_rows(read, separator, labels, layout):
    header = layout.replace("1.5", "y").replace("1", "se").format("id")
    text = "\n".join([header, *map(layout.format, labels), layout.format("z")])
    with pytest.raises(ValueError, match=r"A quote that opens on line [23]"):
        read(text.replace(",", separator))


def test_an_address_on_two_lines_is_one_cell(read):
    address = "1 High St\nFlat 2, Leeds, LS1"
    assert read(f'y,se,id\n1,1,"{address}"\n2,1,b\n').rows[0] == ["1", "1", address]


def test_an_aligned_time_is_one_cell(read):
    rows = "".join(f"{n}   0.{n}  1   2024-01-0{n} 09:30:00\n" for n in (1, 2, 3))
    found = read(f"id  y    se  started\n{rows}")
    assert found.columns == {"y": [0.1, 0.2, 0.3], "se": [1, 1, 1]}
    assert found.rows[0][-1] == "2024-01-01 09:30:00"


@pytest.mark.parametrize(
    "content",
    [
        "id y se started\n1 0.1 1 2024-01-01 09:30\n2 0.2 1 2024-01-02 09:30\n",
        "id y se n city\na 0.1 1 9 New York\nb 0.2 1 8 San Diego\n",
        " id   y se n     city\naaa 0.1  1 9 New York 2\nbbb 0.2  1 8 San Juan 3\n",
        "id\ty\tse\tn\n1\t0.1\t1\t9\t*\n2\t0.2\t1\t8\t\n",
    ],
)
def test_an_extra_cell_at_the_end_never_shifts_the_columns(read, content):
    try:
        assert read(content).columns == {"y": [0.1, 0.2], "se": [1, 1]}
    except ValueError as error:
        assert "Give every column a heading" in str(error)  # noqa: PT017


def test_a_short_row_that_starts_with_a_hash_is_no_comment(read):
    with pytest.raises(ValueError, match=r"line 3 .* has 3"):
        read("id,y,se,note\n#1,1,1,x\n#2,2,1\n#3,3,1,x\n")


def test_a_named_total_goes_while_others_are_kept(read):
    content = STATES.format("England\u00a0,") + "Ohio,Bilirubin Total,6,1\n"
    found = read(content, total_row="keep", total_label=["England", "Wales"])
    assert (found.columns["y"], found.file.unmet_labels) == ([1, 2, 4, 5, 6], {"Wales"})


def test_a_number_names_a_total_only_in_the_first_column(read):
    assert read("fips,y,se\n0,9,1\n1,0,1\n", total_label=["0"]).columns["y"] == [0]


@pytest.mark.parametrize(
    ("end", "skipped"), [("Total Ohio", 1), ("Low Average", 0), ("Average", 0)]
)
def test_a_label_is_judged_by_the_earlier_batches_too(read, monkeypatch, end, skipped):
    monkeypatch.setattr("ebci._cli.files.text.BLOCK", 200)
    monkeypatch.setattr("ebci._cli.files.text.HEADER_SEARCH", 2)
    labels = ["Ohio", "Low", "Low Average", "Average"] * 5 + ["Utah"] * 80 + [end]
    found = read("kind,y,se\n" + "".join(f"{each},1,1\n" for each in labels), total_row="skip")
    assert len(found.rows) == len(labels) - skipped


def test_a_skipped_label_that_turns_out_to_be_a_category(read, small_blocks):
    content = "kind,y,se\n" + ("a,1,1\nSAT Total,1,1\n" + "b,1,1\n" * 20) * 2
    with pytest.raises(ValueError, match="'SAT Total' looks like a total in only a part"):
        read(content, total_row="skip")
