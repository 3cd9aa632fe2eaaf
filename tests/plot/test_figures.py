"""Each figure shows the numbers that it claims to."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ebci
from ebci import plot
from tests.base.decisions.cases import FAMILIES, known_model, raw_of, result_of, simulated
from tests.plot.reading import caption, legend, points, segments, ticks
from tests.tables import shared_path


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_in_every_figure(family, ax):
    data = simulated(24)
    result, raw = result_of(family, data), raw_of(family, data)
    assert plot.ranked(result, labels="name", ax=ax) is ax
    order = [list(data["name"]).index(name) for name in ticks(ax)]
    assert_array_equal(result.estimate[order], np.sort(result.estimate)[::-1])
    assert_allclose(points(ax, "Raw estimate")[:, 0], raw[order])
    assert_allclose(segments(ax, "Interval")[..., 0].T, [result.lower[order], result.upper[order]])
    ax.clear()
    plot.covariate(result, "x", ax=ax)
    assert_allclose(points(ax, "Shrunk estimate").T, [data["x"], result.estimate])
    ax.clear()
    plot.shrinkage(result, ax=ax)
    assert_allclose(points(ax, "One row").T, [raw, result.estimate])
    ax.clear()
    plot.spread(result, ax=ax)
    assert len(points(ax, "Root mean square")) == 2


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_names_follow_their_rows(make, ax):
    table = make({"y": [1.0, None, 3, 2], "se": [1.0] * 4, "id": ["a", "b", None, "d"]})
    result = known_model().intervals("y", "se", data=table)
    plot.ranked(result, labels="id", rows=[False, True, True, True], ax=ax)
    assert ticks(ax) == ["(missing)", "d"]
    assert caption(ax) == "1 left out as missing or unusable"


def test_the_index_names_rows_by_default(ax):
    plot.ranked(known_model().intervals(pd.Series([1, 2], index=["p", "q"]), 1.0), ax=ax)
    assert ticks(ax) == ["q", "p"]


def test_new_york_from_a_fit_to_all_zones(ax):
    zones = pd.read_csv(shared_path("data/cz.csv"))
    result = ebci.intervals("theta25", "se25", "stayer25", data=zones, method="parametric")
    plot.covariate(result, labels="czname", rows=zones["state"] == "NY", ax=ax)
    ax.figure.draw_without_rendering()
    x, baseline = points(ax, "Baseline").T
    assert_allclose(baseline, result.model.delta[0] + result.model.delta[1] * x)
    shown = {text.get_text() for text in ax.texts if text.get_visible()}
    assert shown == set(zones["czname"][zones["state"] == "NY"])


@pytest.mark.compiled
@pytest.mark.parametrize("decimals", [0, 12])
@pytest.mark.parametrize("n", [3000, 150_000])
def test_ranks_of_a_sample_are_true(n, decimals, ax):
    result = known_model().intervals(np.random.default_rng(0).normal(0, 2, n).round(decimals), 1.0)
    estimate, rank = points(plot.ranked(result, ax=ax), "Shrunk estimate").T
    assert (estimate[0], estimate[-1]) == (result.estimate.max(), result.estimate.min())
    assert 240 <= len(rank) <= 250
    assert np.diff(rank).max() < 2 * n / 250
    ordered = np.sort(result.estimate)[::-1]
    assert_array_equal(ordered[rank.astype(int) - 1], estimate)
    assert rank[0] == 1
    assert f"of {n:,} rows" in caption(ax)


@pytest.mark.compiled
@pytest.mark.parametrize("family", ["normal", "poisson", "binomial"])
def test_the_bands_meet_the_curve_when_the_model_is_right(family, ax):
    rng, data = np.random.default_rng(3), simulated(60_000)
    data["size"] = rng.choice([2.0, 5, 20, 150], 60_000)
    rate = rng.beta(2, 3, 60_000)
    draws = rng.poisson(data["size"] * rate), rng.binomial(data["size"].astype(int), rate)
    data["events"] = draws[family == "binomial"]
    plot.spread(result_of(family, data), ax=ax)
    x, observed = points(ax, "Root mean square").T
    assert_allclose(observed, np.interp(x, *points(ax, "Fitted").T), rtol=0.03)


def test_the_curve_is_that_of_the_model(ax):
    plot.spread(known_model().intervals([1, -2, 3, 0], [0.5, 1, 2, 4]), ax=ax)
    se, fitted = points(ax, "Fitted").T
    assert_allclose(fitted, np.hypot(1, se))
    assert_allclose(points(ax, "Root mean square")[:, 1], np.sqrt(14 / 4))


def test_a_line_for_each_group_but_dashes_for_other_covariates(ax):
    data = simulated(16)
    plot.covariate(result_of("normal", data, by="group"), ax=ax)
    styles = [line.get_linestyle() for line in ax.lines if line.get_label() == "Baseline"]
    assert (styles, [text.get_text() for text in ax.texts]) == (["--", "--"], ["a", "b"])
    ax.clear()
    plot.covariate(result_of("normal", data), "size", ax=ax)
    assert [line.get_linestyle() for line in ax.lines if line.get_label() == "Baseline"] == ["None"]


def test_categories_and_dates(ax):
    result = known_model().intervals([1, 2, 3], 1.0)
    plot.covariate(result, ["b", "a", "b"], ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b"]
    assert_array_equal(points(ax, "Shrunk estimate")[:, 0].round(), [1, 0, 1])
    days = pd.to_datetime(["1970-01-11", None, "1970-02-01"])
    for x in (days, pd.Series(days.tz_localize("UTC")), pd.Series(days.date)):
        ax.clear()
        assert_array_equal(
            points(plot.covariate(result, x, ax=ax), "Shrunk estimate")[:, 0], [10, 31]
        )


def test_wild_values_are_marked_at_the_edge(ax):
    y, se = np.r_[np.linspace(-2, 2, 20), 5000], np.r_[np.ones(20), 3000]
    plot.ranked(known_model().intervals(y, se), ax=ax)
    assert ax.get_xlim()[1] < 10
    assert points(ax, "Beyond the axis")[0, 0] == ax.get_xlim()[1]


def test_the_original_scale_and_selected_rows(ax):
    result = known_model().intervals([0, 1, 6], 1.0, selected=[False, False, True])
    plot.ranked(result, scale="log", unshrunk=True, ax=ax)
    assert ax.get_xscale() == "log"
    ends = segments(ax, "Allows for selection")[0, :, 0]
    assert_allclose(ends, np.exp([result.lower[2], result.upper[2]]))
    assert_allclose(segments(ax, "Unshrunk interval")[1, :, 0], np.exp([-0.96, 2.96]), rtol=1e-4)


def test_a_list_in_place_of_a_result(ax):
    listed = known_model().intervals([0, 9, 8], 1.0).above(1)
    plot.ranked(listed, labels=["a", "b", "c"], ax=ax)
    assert ticks(ax) == ["b", "c"]
    assert_allclose(segments(ax, "Interval")[:, 0, 0], listed.lower)
    assert "Threshold" in legend(ax)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": [False] * 3}, "picks 0 rows"),
        ({"rows": [0, 2, 1]}, "must be a mask"),
        ({"labels": ["a"]}, "1 values but the input had 3"),
        ({"labels": "nmae"}, "Did you mean 'name'"),
        ({"labels": 3}, "a value for each row"),
        ({"x": [np.nan] * 3}, "no row has a finite x"),
        ({"ax": [1]}, "one Matplotlib Axes"),
    ],
)
def test_bad_options(options, message):
    result = known_model().intervals("y", "se", data=simulated(3))
    with pytest.raises((TypeError, ValueError), match=message):
        plot.covariate(result, **options)


@pytest.mark.compiled
@pytest.mark.parametrize("family", ["normal", "poisson", "binomial"])
def test_the_funnel_holds_most_rows_and_stays_open(family, ax):
    rng, data = np.random.default_rng(0), simulated(4000)
    data["size"] = np.ceil(np.exp(rng.uniform(3, 9, 4000)))
    data["events"] = rng.binomial(data["size"].astype(int), rng.beta(20, 180, 4000))
    plot.funnel(result_of(family, data), ax=ax)
    x, raw = points(ax, "One row").T
    lower, upper = (
        np.interp(x, *line.get_data()) for line in ax.lines if "95%" in line.get_label()
    )
    inside = (lower <= raw) & (raw <= upper)
    for part in (x < np.median(x), x > np.quantile(x, 0.8)):
        assert inside[part].mean() > 0.93
        assert inside[part].mean() < 0.985


@pytest.mark.parametrize("scale", ["logit", "log"])
def test_the_funnel_carries_a_difference_back_only_to_a_ratio(scale, ax):
    data = simulated(24)
    result = result_of("normal", data)
    plot.funnel(result, scale=scale, ax=ax)
    difference = data["y"] - result.baseline
    assert_allclose(
        points(ax, "One row")[:, 1], np.exp(difference) if scale == "log" else difference
    )


@pytest.mark.compiled
@pytest.mark.parametrize("kind", [*plot.KINDS, "prior"])
def test_every_figure_takes_a_list_and_a_scale(kind, ax):
    result = ebci.adaptive.intervals(np.random.default_rng(0).normal(0, 3, 200), 1.0)
    getattr(plot, kind)(result, listed=result.above(100, scale=100), scale=100, ax=ax)
    assert len(points(ax, "Listed")) == len(result.above(1))
    assert max(map(abs, ax.get_xlim() + ax.get_ylim())) > 500


def test_the_funnel_shows_all_rows_and_names_the_listed_ones(ax):
    y = np.r_[np.linspace(-1, 1, 50), 9, 12]
    listed = known_model().intervals(y, np.linspace(1, 0.5, 52)).above(1)
    plot.funnel(listed, labels=[f"u{row}" for row in range(52)], ax=ax)
    assert_allclose(points(ax, "One row")[:, 1], y)
    assert_allclose(points(ax, "Listed")[:, 1], [9, 12])
    assert {text.get_text() for text in ax.texts} == {"u50", "u51"}


@pytest.mark.compiled
@pytest.mark.parametrize("kind", plot.KINDS)
def test_selected_rows_among_thousands_are_named(kind, ax):
    data = simulated(8000)
    chosen = np.isin(np.arange(8000), [17, 4000, 7001])
    getattr(plot, kind)(result_of("normal", data, selected=chosen), labels="name", ax=ax)
    ax.figure.draw_without_rendering()
    shown = [text.get_text() for text in ax.texts if text.get_visible()] + ticks(ax)
    assert set(data["name"][chosen]) <= {text.split(" (")[0] for text in shown}


def test_groups_get_colours_and_their_names_stay_text(ax):
    data = simulated(16) | {"group": np.array(["_a", r"$\bad$"] * 8)}
    plot.shrinkage(result_of("normal", data, by="group"), ax=ax)
    ax.figure.draw_without_rendering()
    assert {" _a", r" $\bad$"} <= set(legend(ax))
    assert len({line.get_color() for line in ax.lines if line.get_label()[0] == " "}) == 2
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("y, raw", "y, shrunk")


@pytest.mark.compiled
def test_the_prior_is_drawn_over_the_raw_estimates(ax):
    rng = np.random.default_rng(0)
    effect = rng.choice([-3.0, 3.0], 4000)
    plot.prior(ebci.adaptive.intervals(rng.normal(effect), 1.0), ax=ax)
    (raw, edges, _), (fitted, *_) = (patch.get_data() for patch in ax.patches)
    near = np.abs(np.abs(edges[:-1] + edges[1:]) / 2 - 3) < 0.7
    assert raw.sum() == 4000
    assert raw[near].sum() < 0.6 * 4000
    assert fitted[near].sum() > 0.85 * 4000
