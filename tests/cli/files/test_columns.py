import math

import pytest


def column(cells, separator=","):
    return f"id{separator}y\n" + "".join(f'a{separator}"{cell}"\n' for cell in cells)


@pytest.mark.parametrize(
    ("cells", "separator", "decimal", "values"),
    [
        (["1e3", "+2", ".5", " 7 ", "−3", "-Inf"], ",", None, [1e3, 2, 0.5, 7, -3, -math.inf]),
        (["", "NA", "n/a", "NaN", "#N/A", ".", "NULL", "1"], ",", None, [None] * 7 + [1]),
        (["TRUE", "false", ""], ",", None, [1, 0, None]),
        (["Yes", "no", ".a", "._"], ",", None, [1, 0, None, None]),
        (["12.5%", "0", "NA", "-3 %"], ",", None, [12.5, 0, None, -3]),
        (["1.234", "2"], ",", None, [1.234, 2]),
        (["1.234", "0.5"], ";", None, [1.234, 0.5]),
        (["1,234", "0,123", "1,5E-02", "."], ";", None, [1.234, 0.123, 0.015, None]),
        (["1,234", "1,234,567.5", "0.5"], ",", ".", [1234, 1234567.5, 0.5]),
        (["1.234", "1.234,5", "1\u00a0234,5", "1,234"], ";", ",", [1234, 1234.5, 1234.5, 1.234]),
    ],
)
def test_numbers(read, cells, separator, decimal, values):
    assert read(column(cells, separator), ["y"], decimal=decimal).columns["y"] == values


@pytest.mark.parametrize(
    ("cells", "separator", "decimal", "message"),
    [
        (["2", "1,234"], ",", None, "countries read differently"),
        (["0.5", "1,234"], ",", None, "countries read differently"),
        (["2", "1,234"], ";", None, "countries read differently"),
        (["2", "1.234"], ";", None, "countries read differently"),
        (["0,5", "1.234"], ";", None, "countries read differently"),
        (["0.5", "1,5", "2.5"], ",", None, "decimal mark of this file is '.'"),
        (["1", "0.5"], ";", ",", "decimal mark of this file is ','"),
        (["1", "12,34"], ",", ".", "decimal mark of this file is '.'"),
        (["1", "about 2"], ",", None, "not a number"),
        (["1", "5%"], ",", None, "only some of its numbers have a percent sign"),
        (["5%", "0.1"], ",", None, "only some of its numbers have a percent sign"),
        (["1", "#DIV/0!"], ",", None, "spreadsheet's error"),
        (["1", "-"], ",", None, "--missing"),
    ],
)
def test_what_cannot_be_read_names_its_line_and_value(read, cells, separator, decimal, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(column(cells, separator), ["y"], decimal=decimal)
    assert f"y is {cells[1]!r} on line 3" in str(caught.value)


def test_the_decimal_mark_cannot_change_further_down(read, small_blocks):
    with pytest.raises(ValueError, match="'1,5' on line 22"):
        read(column(["0.5"] * 20 + ["1,5"] * 20, ";"), ["y"])


def test_the_decimal_mark_may_first_show_further_down(read, small_blocks):
    assert read(column(["1"] * 20 + ["1,5"], ";"), ["y"]).columns["y"][-1] == 1.5


def test_other_spellings_of_missing(read):
    found = read(column(["-999.0", "n.d.", "1"]), ["y"], missing=["-999", "n.d."])
    assert found.columns["y"] == [None, None, 1]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["007", "7", " 7 ", ""], ["007", "7", "7", None]),
        (["é", "e\u0301", "a\u00a0b"], ["é", "é", "a b"]),
        (["EU", "NA"], ["EU", "NA"]),
        (["1", "NA"], ["1", None]),
        (["EU", "#N/A", "n/a", "NaN", "Nan", "."], ["EU", None, None, None, "Nan", None]),
    ],
)
def test_labels(read, cells, labels):
    assert read(column(cells), [], ["y"]).columns["y"] == labels


def test_labels_take_the_spelling_of_a_saved_model(read):
    content = column(["a ", "a", " b", "NA", "None", "c"])
    found = read(content, [], ["y"], known={"y": ["a ", "a", "b ", "NA"]})
    assert found.columns["y"] == ["a ", "a", "b ", "NA", None, "c"]


def test_a_covariate_is_a_category_only_if_it_is_mostly_words(read):
    assert read(column(["a", "b", "3"]), [], either=["y"]).columns["y"] == ["a", "b", "3"]
    assert read(column(["1", "NA", "3"]), [], either=["y"]).columns["y"] == [1, None, 3]
    for cells in (["1", "K", "3"], ["$1,200", "$900"], ["-"] * 5 + ["1", "2"]):
        with pytest.raises(ValueError, match="--categories y"):
            read(column(cells), [], either=["y"])


def test_percent_signs_cannot_start_further_down(read, small_blocks):
    with pytest.raises(ValueError, match="'5%' on line 42"):
        read(column(["0.5"] * 40 + ["5%"] * 40), ["y"])


def test_a_spreadsheets_error_is_not_a_label(read):
    with pytest.raises(ValueError, match="y is '#REF!' on line 3"):
        read(column(["a", "#REF!"]), [], ["y"])
    assert read(column(["#1", "#REF!"]), [], ["y"], missing=["#REF!"]).columns["y"] == ["#1", None]


def test_a_decimal_comma_in_another_column_casts_doubt_on_a_point(read):
    with pytest.raises(ValueError, match=r"y is '1.439' .* --decimal"):
        read("y\tse\trate\n1.439\t2\t6,62\n706\t3\t2,51\n")
    assert read("y\tse\tdepths\n0.43\t2\t6,62\n1.439\t3\t2,51\n").columns["y"] == [0.43, 1.439]


def test_a_missing_code_among_labels_has_any_spelling(read):
    found = read("y,se,g\n1,1,-9.0\n1,1,2.0\n1,1,-9\n", labels=["g"], missing=["-9"])
    assert found.columns["g"] == [None, "2.0", None]


def test_numbers_that_come_after_a_long_run_of_one_word(read, small_blocks):
    content = "y,se,x\n" + "1,1,suppressed\n" * 20 + "".join(f"1,1,{n}\n" for n in range(9))
    with pytest.raises(ValueError, match="x starts with text such as 'suppressed'"):
        read(content, either=["x"])
    assert read(content, either=["x"], missing=["suppressed"]).columns["x"][-1] == 8


def test_a_list_in_a_comma_separated_file_is_no_decimal_comma(read):
    assert read('y,se,grades\n2.377,1,"1,2"\n1.125,2,"9,10"\n').columns["y"] == [2.377, 1.125]
