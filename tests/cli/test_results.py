"""The command gives what the Python interface gives."""

import gzip
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ebci
from ebci._families import FAMILIES

BASIC = "intervals in.csv --estimate y --se se"
NEW = ["shrunk", "lower", "upper", "shrinkage", "status"]
slow = pytest.mark.compiled


def assert_agrees(table, result):
    fields = [result.estimate, result.lower, result.upper, result.shrinkage]
    np.testing.assert_allclose(table[NEW[:4]], np.transpose(fields), rtol=1e-10, atol=1e-12)
    assert list(table["status"]) == [ebci.Status(code).name for code in result.status]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--by site --covariates x kind --df df", {"by": "site", "X": ["x", "kind"], "df": "df"}),
        (
            "--correction pmt --weights x --tstat",
            {"correction": "pmt", "weights": "x", "tstat": True},
        ),
        ("--mu2 2 --kappa inf --no-intercept", {"mu2": 2, "kappa": np.inf, "intercept": False}),
        ("--method parametric --alpha 0.1 --workers 1", {"method": "parametric", "alpha": 0.1}),
        pytest.param("--by site df", {"by": ["site", "df"]}, marks=slow),
        pytest.param("--method optimal", {"method": "optimal"}, marks=slow),
    ],
)
def test_options(frame, run, flags, options):
    done, result = run(f"{BASIC} {flags}"), ebci.intervals("y", "se", data=frame, **options)
    assert_agrees(done.table, result)
    assert done.summary.strip() == result.summary()


@slow
@pytest.mark.parametrize(
    ("flags", "formula"),
    [
        ("--formula y~log(x)*kind+offset(x)", "y ~ log(x) * kind + offset(x)"),
        ("--formula y~.-id-site-hits-trials", "y ~ df + x + kind"),
        ("--estimate y --covariates trials --categories trials", "y ~ C(trials)"),
    ],
)
def test_formulas_and_categories(frame, run, flags, formula):
    table = run(f"intervals in.csv --se se {flags}").table
    assert_agrees(table, ebci.intervals(formula, "se", data=frame))


@slow
@pytest.mark.parametrize(
    ("family", "flags", "columns"),
    [
        ("poisson", "--counts hits", ["hits"]),
        ("poisson", "--family poisson --counts hits --exposure trials", ["hits", "trials"]),
        ("binomial", "--successes hits --trials trials", ["hits", "trials"]),
        ("soft_threshold", "--family soft-threshold --estimate y --se se", ["y", "se"]),
        ("local", "--family local --estimate y --se se --covariates x", ["y", "se", "x"]),
    ],
)
def test_families(frame, run, family, flags, columns):
    result = getattr(ebci, family).intervals(*columns, data=frame)
    assert_agrees(run(f"intervals in.csv {flags}").table, result)
    run(f"fit in.csv {flags} -o model.json")
    assert_agrees(run("intervals in.csv --model model.json").table, result)
    assert run("intervals in.csv --model model.json --top 2").table["selected"].sum() == 2


@slow
@pytest.mark.parametrize(
    ("flags", "columns", "family"),
    [
        ("--estimate y --se se", ["y", "se"], "normal"),
        ("--counts hits --exposure trials", ["hits", "trials"], "poisson"),
        ("--successes hits --trials trials", ["hits", "trials"], "binomial"),
    ],
)
def test_adaptive(frame, run, flags, columns, family):
    result = import_module("ebci.adaptive").intervals(*columns, data=frame, family=family)
    run(f"fit in.csv {flags} --adaptive -o model.json")
    for table in (
        run(f"intervals in.csv {f}").table for f in (f"{flags} --adaptive", "--model model.json")
    ):
        assert_agrees(table, result)
        np.testing.assert_allclose(table[["sd", "lfsr"]].T, [result.sd, result.lfsr], atol=1e-12)


@slow
@pytest.mark.parametrize("covariate", ["x", "kind"])
def test_a_covariate_that_is_empty_at_first(frame, run, covariate):
    frame.loc[:44, covariate] = None
    frame.to_csv("in.csv", index=False)
    table = run(f"{BASIC} --covariates {covariate}").table
    assert_agrees(table, ebci.intervals("y", "se", covariate, data=frame))


def test_input_cells_pass_through_as_typed(frame, run):
    lines = run(BASIC).text.splitlines()
    assert [line.rsplit(",", 5)[0] for line in lines] == Path("in.csv").read_text().splitlines()
    assert lines[0].endswith(",".join(NEW))
    assert lines[4].endswith(",,,,MISSING")


@slow
@pytest.mark.parametrize("name", ["in.parquet", "in.xlsx", "in.tsv.gz"])
def test_formats(frame, run, name):
    frame.to_parquet("in.parquet")
    frame.to_excel("in.xlsx", index=False)
    frame.to_csv("in.tsv.gz", sep="\t", index=False)
    run(f"intervals {name} --estimate y --se se --by site --covariates kind -o out.parquet")
    table = pd.read_parquet("out.parquet")
    assert_agrees(table, ebci.intervals("y", "se", "kind", by="site", data=frame))
    assert list(table["id"]) == list(frame["id"])
    if name == "in.parquet":
        assert pq.read_table("out.parquet").drop_columns(NEW) == pq.read_table(name)


@pytest.mark.parametrize("name", ["in.csv", pytest.param("in.parquet", marks=slow)])
def test_saved_models(frame, run, name):
    frame.to_parquet("in.parquet")
    model = ebci.fit("y", "se", ["x", "kind"], by="site", data=frame)
    fitted = run(f"fit {name} --estimate y --se se --covariates x kind --by site -o model.json")
    assert fitted.summary.strip() == model.summary()
    frame.loc[0, "kind"], frame.loc[1, "site"] = "new", "new"
    frame.to_csv("new.csv", index=False)
    result = model.intervals(data=frame)
    assert_agrees(run("intervals new.csv --model model.json").table, result)
    renamed = {"y": "lift", "x": "size", "kind": "sort", "site": "place"}
    frame.rename(columns=renamed).to_csv("new.csv", index=False)
    flags = "--estimate lift --covariates size sort --by place"
    assert_agrees(run(f"intervals new.csv --model model.json {flags}").table, result)


@pytest.mark.parametrize("block", [1 << 20, 500])
def test_one_pass_says_how_much_the_effects_differ(frame, run, monkeypatch, block):
    monkeypatch.setattr("ebci._cli.files.text.BLOCK", block)
    result = ebci.intervals("y", "se", "x", data=frame)
    result.model.save("model.json")
    assert result.heterogeneity().summary() in run("intervals in.csv --model model.json").summary


def test_other_spellings_of_a_models_columns_are_matched_by_name(frame, run, refused):
    frame["half"] = np.arange(len(frame)) % 2
    frame["odd"] = frame["hits"] % 2
    frame.rename(columns=str.upper).to_csv("new.csv", index=False)
    model = ebci.fit("y", "se", ["x", "trials"], by=["half", "odd"], data=frame)
    model.save("model.json")
    command = "intervals new.csv --model model.json"
    table = run(f"{command} --covariates TRIALS X --by ODD HALF").table
    assert_agrees(table, model.intervals(data=frame))
    assert "--covariates names 'TRIALS', 'DF'" in refused(f"{command} --covariates TRIALS DF")
    assert "--by names 'ODD', 'DF'" in refused(f"{command} --by ODD DF")


def test_a_model_fitted_on_arrays_needs_the_columns_named(frame, run, refused):
    arrays = frame["y"].to_numpy(), frame["se"].to_numpy(), frame["x"].to_numpy()
    model = ebci.fit(*arrays, by=frame["df"].to_numpy())
    model.save("model.json")
    assert "--estimate" in refused("intervals in.csv --model model.json")
    assert "--covariates" in refused(f"{BASIC} --model model.json")
    table = run(f"{BASIC} --model model.json --covariates x --by df").table
    assert_agrees(table, model.intervals(*arrays, by=frame["df"].to_numpy()))


@slow
@pytest.mark.parametrize("rank_by", ["estimate", "shrunk"])
@pytest.mark.parametrize("saved", [False, True])
def test_top_and_bottom(frame, run, rank_by, saved):
    model = ebci.fit("y", "se", by="site", data=frame)
    model.save("model.json")
    values = frame["y"] if rank_by == "estimate" else model.intervals(data=frame).estimate
    values = pd.Series(values).drop(index=[3, 5, 7])
    selected = frame.index.isin([*values.nlargest(9).index, *values.nsmallest(2).index])
    command = "intervals in.csv --model model.json" if saved else f"{BASIC} --by site"
    table = run(f"{command} --top 9 --bottom 2 --rank-by {rank_by}").table
    assert list(table["selected"]) == list(selected)
    assert_agrees(table, model.intervals(data=frame, selected=selected))


@slow
def test_ties_go_to_the_earliest_rows(frame, run):
    table = run("intervals in.csv --estimate df --se x --top 3 --rank-by estimate").table
    assert list(table.index[table["selected"]]) == list(frame.index[frame["df"] == 5][:3])
    assert run("intervals in.csv --estimate df --se x --top 999").table["selected"].all()


def test_the_summary_reports_what_was_made_of_the_file(frame, run):
    frame.loc[0, "id"], frame.loc[1, "id"], frame.loc[2, "site"] = "=1+1", "-1", "NA"
    frame.loc[4, "site"] = "West."
    Path("in.csv").write_text("Title\n" + frame.to_csv(index=False) + "\n")
    done = run(f"{BASIC} --by site --method unshrunk")
    assert list(done.table["id"][:2]) == ["'=1+1", "-1"]
    for words in ("1 above the header, 1 blank", "1 got a leading apostrophe", "--missing NA"):
        assert words in done.summary
    assert "In site, 'west' and 'West.' are two labels" in done.summary
    done = run(f"{BASIC} --by site --method unshrunk --missing NA --quiet")
    assert done.table["status"][2] == "MISSING"
    assert done.summary.startswith("ebci: warning: In site, 'west' and 'West.'")
    assert run(f"{BASIC} --quiet").summary == ""


@slow
def test_output_like_the_input(frame, run):
    frame.to_csv("in.csv", sep=";", decimal=",", index=False)
    run(f"{BASIC} --like-input -o out.csv.gz")
    with gzip.open("out.csv.gz") as file:
        table = pd.read_csv(file, sep=";", decimal=",")
    assert_agrees(table, ebci.intervals("y", "se", data=frame))


@slow
@pytest.mark.parametrize(("flags", "name"), [("", "059"), ("--label site --top 2", "alone")])
def test_a_figure_names_the_rows(frame, run, flags, name):
    frame.loc[59, "y"] = 9
    frame.to_csv("in.csv", index=False)
    model = ebci.fit("y", "se", data=frame)
    model.save("model.json")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        done = run(f"intervals in.csv --model model.json --plot figure.svg {flags}")
    assert len(done.table) == len(frame)
    assert f">{name}<" in Path("figure.svg").read_text()


@slow
@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16), pa.string_view()])
def test_labels_of_other_parquet_types(frame, run, kind):
    labels = pa.array(frame["kind"] * 16, pa.string())
    labels = labels.cast(kind if kind == pa.string_view() else pa.binary(16)).cast(kind)
    pq.write_table(pa.table({"y": frame["y"], "se": frame["se"], "kind": labels}), "in.parquet")
    result = ebci.intervals("y", "se", by="kind", data=frame)
    run("fit in.parquet --estimate y --se se --by kind -o model.json")
    assert_agrees(run("intervals in.parquet --model model.json --missing x").table, result)


@slow
def test_arithmetic_and_a_shared_error(frame, run):
    frame.assign(variance=frame["se"] ** 2).drop(columns="se").to_csv("in.csv", index=False)
    flags = "--estimate y --se sqrt(variance) --shared-se x/10"
    result = ebci.intervals("y", "se", shared_se="x/10", data=frame)
    assert_agrees(run(f"intervals in.csv {flags}").table, result)
    run(f"fit in.csv {flags} --family normal -o model.json")
    assert_agrees(run("intervals in.csv --model model.json").table, result)
    assert_agrees(run("intervals in.csv --model model.json --se variance**0.5").table, result)


def test_a_saved_model_takes_an_exposure_that_its_fit_lacked(frame, run):
    model = ebci.poisson.fit("hits", data=frame)
    model.save("model.json")
    table = run("intervals in.csv --model model.json --exposure x").table
    assert_agrees(table, model.intervals(data=frame, exposure="x"))


class Options(NamedTuple):
    second_moment: float = 1.0


class OtherModel(ebci.Model):
    _options_type = Options

    @classmethod
    def _fit_source(cls, source, layout, options, flag):
        options = ebci.Model._options_type(mu2=options.second_moment)
        return ebci.Model._fit_source(source, layout, options, flag)


def test_a_new_family_brings_its_own_options(frame, run, monkeypatch):
    monkeypatch.setitem(FAMILIES, "other", (__name__, "OtherModel"))
    table = run(f"{BASIC} --family other --second-moment 2.5").table
    assert_agrees(table, ebci.intervals("y", "se", data=frame, mu2=2.5))


@pytest.mark.parametrize(
    ("flags", "role", "value"),
    [
        ("--estimate y", "se", 1),
        ("--estimate y --se se --by kind", "df", 8),
        ("--successes hits", "trials", 10),
        ("--counts hits --top 2", "exposure", 2.5),
    ],
)
def test_a_number_serves_every_row(frame, run, flags, role, value):
    frame.assign(same=value).to_csv("in.csv", index=False)
    expected = run(f"intervals in.csv {flags} --{role} same").table
    pd.testing.assert_frame_equal(run(f"intervals in.csv {flags} --{role} {value}").table, expected)


def test_a_saved_model_takes_a_number_for_a_column(frame, run, refused):
    frame.assign(one=1).to_csv("in.csv", index=False)
    expected = run("intervals in.csv --estimate y --se one").table
    run("fit in.csv --estimate y --se one -o named.json")
    run("fit in.csv --estimate y --se 1 -o number.json")
    for model in ("named.json", "number.json"):
        pd.testing.assert_frame_equal(
            run(f"intervals in.csv --se 1 --model {model}").table, expected
        )
    assert "--se" in refused("intervals in.csv --model number.json")


def test_a_number_is_a_name_among_headings_that_are_numbers(frame, run, refused):
    expected = run("intervals in.csv --estimate y --se se").table["upper"]
    frame.rename(columns={"se": "2020"}).to_csv("in.csv", index=False)
    assert run("intervals in.csv --estimate y --se 2020").table["upper"].equals(expected)
    assert "no column '2021'" in refused("intervals in.csv --estimate y --se 2021")


@pytest.mark.parametrize("name", ["in.parquet", "in.dta"])
def test_whole_numbers_stored_as_doubles_keep_their_digits_and_can_name_a_total(frame, run, name):
    frame = frame[["id", "y", "x"]].assign(id=360000100000.0 + frame.index)
    frame.to_parquet("in.parquet")
    frame.to_stata("in.dta", write_index=False)
    done = run(f"intervals {name} --estimate y --se x --total-label 360000100001")
    assert done.table["id"][:2].tolist() == ["360000100000", "360000100002"]


def test_like_input_takes_the_decimal_mark_of_any_column(frame, run):
    frame[["id", "hits", "trials", "x"]].to_csv("in.csv", sep=";", decimal=",", index=False)
    run("intervals in.csv --counts hits --exposure trials --like-input -o out.csv")
    assert pd.read_csv("out.csv", sep=";", decimal=",")["shrunk"].dtype == float


def test_like_input_leaves_no_gap_between_spaces(frame, run):
    frame[["id", "y", "se"]].to_csv("in.csv", sep=" ", na_rep="NA", index=False)
    run("intervals in.csv --estimate y --se se --like-input -o out.csv")
    assert pd.read_csv("out.csv", sep=r"\s+")["status"][3] == "MISSING"


def test_numbers_stored_as_text_are_pointed_out(frame, run):
    frame.astype({"df": str}).to_parquet("in.parquet")
    command = "intervals in.parquet --se se -q"
    assert "df is stored as text" in run(f"{command} --estimate y --covariates df").summary
    assert not run(f"{command} --estimate y --covariates kind").summary


def test_a_threshold_that_is_also_a_heading(frame, refused):
    frame.rename(columns={"x": "2020"}).to_csv("in.csv", index=False)
    assert "also the name of a column" in refused(
        "intervals in.csv --estimate y --se se --above 2020"
    )
