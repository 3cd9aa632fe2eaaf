"""Errors are one line in the command's own terms, and cost no file."""

import os
from pathlib import Path

import pytest

import ebci
from ebci._cli import main

BASIC = "intervals in.csv --estimate y --se se"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("intervals nowhere.csv --estimate y --se se", "nowhere.csv: No such file"),
        ("intervals in.csv --estimate y", "--se"),
        ("intervals in.csv --estimate y --se see", "no column 'see'. Did you mean 'se'?"),
        ("intervals in.csv --estimate site --se se", "site is 'west' on line 2 of in.csv"),
        ("intervals in.csv --model in.json", "in.json"),
        ("intervals in.csv --model m.json --mu2 0", "--mu2 belongs to the fit"),
        ("intervals in.csv --formula y --se se", "tilde"),
        ("fit in.csv --estimate y --se se", "--output"),
        (f"{BASIC} --covariate x", "the nearest is --covariates"),
        (f"{BASIC} --covariates x,kind", "spaces, not commas"),
        (f"{BASIC} --formula y~x", "--formula takes the place of --estimate"),
        (f"{BASIC} --weights x", "pass --correction pmt"),
        (f"{BASIC} --alpha 95", "alpha must"),
        (f"{BASIC} --method best", "'robust'"),
        (f"{BASIC} --top 0", "at least 1"),
        (f"{BASIC} --encoding latin-99", "not an encoding"),
        (f"{BASIC} --family normal --trials trials", "no --trials"),
        (f"{BASIC} --neighbours 5", "no --neighbours"),
        (f"{BASIC} --categories df", "not among the covariates"),
        (f"{BASIC} --plot figure.txt", "figure's format"),
        (f"{BASIC} --plot figure.png --plot-kind pie", "--plot-kind must be"),
        (f"{BASIC} --label id", "--label needs --plot"),
        (f"{BASIC} --above 1 --below 2", "the same threshold"),
        (f"{BASIC} --above 1 --top 2", "not both"),
        (f"{BASIC} --above target", "no column 'target'"),
        (f"{BASIC} --within-groups", "needs --top"),
        (f"{BASIC} --by id", "groups"),
        ("intervals in.csv --counts hits --by id", "groups"),
        ("fit in.csv --estimate y --se se --by id -o model.json", "groups"),
        ("intervals in.csv --counts x", "dispersion"),
        (f"{BASIC} --missing -x", "goes after ="),
        (f"{BASIC} --per 0", "not a positive number"),
        (f"{BASIC} --report in.csv", "the same file"),
        (f"{BASIC} --family local --adaptive", "no --adaptive"),
        ("intervals df=4/in.csv --estimate y --se se", "df=4/in.csv"),
        ("intervals in.csv --se se --formula y~bs(x,df=4)", "df=4)"),
        (f"{BASIC} --by df=4", "'df=4'"),
        (f"{BASIC} --sheet first", "not a workbook"),
        (f"{BASIC} -o nowhere/out.csv", "nowhere/out.csv: No such file"),
        (f"{BASIC} -o ./in.csv", "the same file"),
        ("fit in.csv --estimate y --se se -o in.csv", "the same file"),
    ],
)
def test_refusals(frame, refused, line, words):
    before = Path("in.csv").read_bytes()
    assert words in refused(line)
    assert os.listdir() == ["in.csv"]
    assert Path("in.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--estimate y --se se --shared-se x --neighbours 3", "The normal family has no --neigh"),
        ("--estimate y --se se --adaptive --mu2 1", "With --adaptive, the normal family has no"),
        ("--counts hits --adaptive --df df", "With --adaptive, the poisson family has no --df"),
        ("--counts hits --adaptive --scale log", "With --adaptive, the poisson family's results"),
        ("--estimate y --se se --plot f.png --plot-kind prior", "Pass --adaptive"),
    ],
)
def test_families_go_by_the_options_that_choose_them(frame, refused, flags, words):
    assert words in refused(f"intervals in.csv {flags}")


def test_a_link_to_the_input_is_the_input(frame, refused):
    os.link("in.csv", "out.csv")
    assert "the same file" in refused(f"{BASIC} -o out.csv")


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("model", ["", "--model model.json"])
def test_an_invalid_row_names_its_line_and_spares_the_output(frame, run, refused, output, model):
    ebci.fit("y", "se", data=frame).save("model.json")
    frame.loc[50, "se"] = -1
    Path("in.csv").write_text("Title\n\n" + frame.to_csv(index=False).replace("\n010", "\n\n010"))
    Path(output).write_text("earlier")
    command = f"{BASIC} --method unshrunk {model}"
    message = refused(f"{command} -o {output}")
    assert "se is -1 on line 55 of in.csv" in message
    assert "--on-invalid flag" in message
    assert Path(output).read_text() == "earlier"
    assert len(os.listdir()) == 3
    assert run(f"{command} --on-invalid flag").table["status"][50] == "INVALID"


def test_a_clash_of_names(frame, run, refused):
    frame.assign(Status=1).to_csv("in.csv", index=False)
    assert "--prefix" in refused(BASIC)
    assert run(f"{BASIC} --method unshrunk --prefix eb_").table.columns[-1] == "eb_status"


@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
def test_no_rows(frame, refused, name):
    frame[:0].to_csv("in.csv", index=False)
    frame[:0].to_parquet("in.parquet")
    assert "no rows" in refused(f"intervals {name} --estimate y --se se")


def test_an_identifier_as_a_covariate(frame, refused):
    Path("in.csv").write_text("id,y,se\n" + "".join(f"u{row},1,1\n" for row in range(10_500)))
    message = refused(f"{BASIC} --covariates id")
    assert "identifier" in message
    assert "--by " in message


def test_a_formula_runs_no_code(frame, refused):
    refused("intervals in.csv --se se --formula", "y ~ I(open('made', 'w').write('1') * x)")
    assert os.listdir() == ["in.csv"]


def test_control_codes_in_the_file_do_not_reach_the_terminal(frame, run):
    frame.assign(kind=frame["kind"] + "\x1b[2J").to_csv("in.csv", index=False)
    summary = run("fit in.csv --estimate y --se se --covariates kind -o model.json").summary
    assert r"\x1b[2J" in summary


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--version", f"ebci {ebci.__version__}"),
        ("", "examples:"),
        ("intervals --help", "examples:"),
        ("intervals --help", "{normal,soft_threshold,local,poisson,binomial}"),
        ("fit --help", "examples:"),
    ],
)
def test_help(capsys, line, words):
    with pytest.raises(SystemExit) as stop:
        main(line.split())
    assert stop.value.code == 0
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(("stream", "file"), [("stdout", "in.csv"), ("stdin", "-")])
def test_a_closed_stream(frame, refused, monkeypatch, stream, file):
    with monkeypatch.context() as patch:
        patch.setattr(f"sys.{stream}", None)
        assert "is closed" in refused(f"intervals {file} --estimate y --se se")


def test_estimates_in_percent_need_errors_in_percent(frame, run, refused):
    frame.assign(y=frame["y"].map("{}%".format, "ignore")).to_csv("in.csv", index=False)
    assert "Only y has percent signs" in refused(BASIC)
    assert "read in percent" in run("intervals in.csv --estimate y --se 1*se").summary
