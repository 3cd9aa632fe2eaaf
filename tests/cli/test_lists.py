"""Lists, scales, figures and reports agree with the Python interface."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ebci

pytestmark = pytest.mark.compiled
BASIC = "intervals in.csv --estimate y --se se"
ENDS = ["shrunk", "lower", "upper"]


def assert_ends(table, result, factor=1):
    expected = factor * np.transpose([result.estimate, result.lower, result.upper])
    np.testing.assert_allclose(table[ENDS], expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("flags", "side", "threshold", "options"),
    [
        ("--above 0", "above", 0, {}),
        ("--below 2.5 --within-groups", "below", 2.5, {"within_groups": True}),
        ("--above baseline --below baseline", "apart_from", "baseline", {}),
        ("--above X", "above", "x", {}),
        ("--above 100 --scale log --per 100", "above", 100, {"scale": ("log", 100)}),
    ],
)
@pytest.mark.parametrize(
    "source", ["in.csv --estimate y --se se --by site", "in.pq --model m.json"]
)
def test_lists(frame, run, source, flags, side, threshold, options):
    frame.to_parquet("in.pq")
    result = ebci.intervals("y", "se", by="site", data=frame)
    result.model.save("m.json")
    listed, done = getattr(result, side)(threshold, **options), run(f"intervals {source} {flags}")
    assert 0 < len(listed) < 50
    assert list(done.table["listed"]) == list(listed.mask)
    assert_ends(done.table[listed.mask], listed)
    others = result.back_transform(options.get("scale", 1))
    np.testing.assert_allclose(done.table["lower"][~listed.mask], others.lower[~listed.mask])
    assert f"{len(listed)} of 58 rows lie" in done.summary


def test_scales(frame, run, refused):
    result = ebci.intervals("y", "se", data=frame)
    assert_ends(run(f"{BASIC} --scale logit").table, result.back_transform("logit"))
    counts = "intervals in.csv --counts hits --exposure trials"
    rates = ebci.poisson.intervals("hits", "trials", data=frame)
    assert_ends(run(f"{counts} --per 1000").table, rates, 1000)
    assert "no log to undo" in refused(f"{counts} --scale log")


@pytest.mark.parametrize("within_groups", [False, True])
def test_the_top_goes_by_the_shrunk_estimate(frame, run, within_groups):
    frame.loc[0, ["y", "se"]] = 20, 100
    frame.to_csv("in.csv", index=False)
    model = ebci.fit("y", "se", by="site", data=frame)
    top = frame.index.isin(
        pd.Series(model.intervals(data=frame).estimate).drop(5).nlargest(4).index
    )
    table = run(f"{BASIC} --by site --top 4" + " --within-groups" * within_groups).table
    assert list(table["selected"]) == list(top)
    assert not top[0]
    assert_ends(table, model.intervals(data=frame, selected=top, within_groups=within_groups))


@pytest.mark.parametrize("kind", ["covariate", "shrinkage", "spread", "prior"])
def test_the_other_figures(frame, run, kind):
    flags = "--adaptive" if kind == "prior" else "--covariates x"
    run(f"{BASIC} {flags} --above 10 --per 10 --plot figure.svg --plot-kind {kind}")
    assert "<svg" in Path("figure.svg").read_text()


def test_a_funnel_and_a_report(frame, run):
    frame.loc[59, ["id", "y"]] = "<b>far</b>", 9
    frame.to_csv("in.csv", index=False)
    run(f"{BASIC} --above 5 --plot funnel.png --plot-kind funnel --report report.html")
    assert Path("funnel.png").read_bytes().startswith(b"\x89PNG")
    assert "lie above 5: &lt;b&gt;far" in Path("report.html").read_text()
