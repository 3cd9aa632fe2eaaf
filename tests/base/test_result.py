import math

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import ebci
from tests.base.decisions.cases import FAMILIES, known_model, result_of, simulated


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_attach_keeps_the_table_and_names_the_statuses(make):
    table = make({"estimate": [2.0, None, 4.0], "se": [1.0, 1.0, 1.0]})
    result = known_model().intervals("estimate", "se", data=table)
    joined = result.attach()
    assert type(joined) is type(table)
    columns = pa.table(joined).to_pydict()
    assert columns["estimate"] == [2, None, 4]
    assert columns["shrunk"] == pytest.approx([1, None, 2])
    assert columns["status"] == ["OK", "MISSING", "OK"]
    with pytest.raises(ValueError, match="prefix"):
        result.attach(joined)
    assert "eb_lower" in pa.table(result.attach(joined, prefix="eb_")).column_names


def test_attach_refuses_a_table_that_was_sorted_since():
    table = pd.DataFrame(simulated(10))
    result = result_of("normal", table)
    table.loc[:, :] = table.sort_values("y").to_numpy()
    with pytest.raises(ValueError, match="has changed"):
        result.attach()


def test_the_baseline_is_the_regression():
    data = simulated()
    data["y"][3] = np.nan
    result = result_of("normal", data)
    expected = result.model.delta[0] + result.model.delta[1] * data["x"] + 0 * data["y"]
    assert_allclose(result.baseline, expected)


@pytest.mark.parametrize("family", FAMILIES[:-1])
def test_posterior_members_point_to_the_adaptive_family(family):
    result = result_of(family, simulated(12))
    asks = [lambda name=name: getattr(result, name) for name in ("sd", "lfsr", "expected_rank")]
    asks += [lambda: result.prob_above(0), lambda: result.prob_top(0.1), lambda: result.model.prior]
    for ask in [*asks, lambda: ebci.plot.prior(result)]:
        with pytest.raises(ValueError, match=r"ebci\.adaptive"):
            ask()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_summary_leads_with_findings_and_ends_with_parameters(family):
    text = result_of(family, simulated()).summary()
    order = ["Rows: 40", "estimates moved", "intervals reach", "Be careful", "Details", "fitted on"]
    places = [text.index(words) for words in order]
    assert places == sorted(places)


@pytest.mark.compiled
def test_the_top_rows_of_many_small_groups_keep_their_coverage():
    rng, by, hits = np.random.default_rng(0), np.arange(2000) // 5, []
    for _ in range(30):
        effect = rng.normal(0, 0.5, 2000)
        y = rng.normal(effect, 1)
        top = y >= np.sort(y)[-10]
        result = ebci.intervals(y, 1.0, by=by, selected=top)
        hits.append(((result.lower <= effect) & (effect <= result.upper))[top])
    assert np.mean(hits) >= 0.94


@pytest.mark.parametrize("within_groups", [False, True])
def test_dask_counts_selected_rows_as_memory_does(within_groups):
    table = pd.DataFrame(simulated()).assign(top=lambda table: table["y"] > 4)
    options = {"by": "group", "selected": "top", "within_groups": within_groups}
    found = ebci.dask.intervals(
        "y", "abs(se)", data=dd.from_pandas(table, npartitions=3), **options
    )
    expected = ebci.intervals("y", "se", data=table, **options)
    assert_allclose(found.compute(scheduler="sync")["lower"], expected.lower, rtol=1e-7)


def test_a_number_as_scale_multiplies():
    result = known_model().intervals([0.0, 8.0], 1.0)
    assert_allclose(result.back_transform(1000).upper, 1000 * result.upper)
    assert_allclose(result.back_transform(("log", 100)).lower, 100 * np.exp(result.lower))
    assert_allclose(result.above(1000, scale=1000).lower, 1000 * result.above(1).lower)
    with pytest.raises(ValueError, match="must be positive"):
        result.back_transform(0)


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize("y", [None, "2 * y", "other", 1.0, [3.0, 2.0, 9.0]])
def test_attach_follows_any_response_and_notices_a_sorted_table(y):
    table = pd.DataFrame({"y": [2.0, 1, 3], "other": [5.0, 4, 6], "se": 1.0})
    result = ebci.fit("y", "se", data=table, mu2=1.0, kappa=3.0).intervals(y, data=table)
    assert result.attach()["shrunk"].tolist() == result.estimate.tolist()
    table.sort_values("y", inplace=True)
    with pytest.raises(ValueError, match="has changed"):
        result.attach()


@pytest.mark.parametrize("scale", [("log",), (100, "log"), (3, 4), ["log", 100], math.exp, np.log])
def test_a_bad_scale_is_named(scale):
    with pytest.raises((TypeError, ValueError), match="scale must be"):
        ebci.intervals([-3, -1, 0, 0.5, 2, 9], 1.0).above(1, scale=scale)


def test_the_spread_of_equal_values():
    trials = np.array([5, 2, 7, 3, 3, 2, 4, 1])
    given = ebci.binomial.intervals(0 * trials, trials, mean=0.2).heterogeneity()
    assert (given.lower, given.variance, given.upper) == (0, 0, 0)
    model = ebci.fit([-3, -1, 0, 0.5, 2, 6], 1.0)
    for y in (0.1, 7.3, 1e6 / 3):
        exact = model.intervals(np.full(8, y), trials / 3).heterogeneity()
        assert (exact.lower, exact.variance, exact.upper, exact.p_value) == (0, 0, 0, 1)


def test_no_argument_of_a_model_is_ignored():
    model = ebci.poisson.fit([0, 2, 1, 9, 4, 0], 10)
    with pytest.raises(TypeError, match="Only counts, exposure, X may go by position"):
        model.intervals([1, 2], 10, None, 0.1)
    with pytest.raises(TypeError, match="not also by name"):
        model.intervals([1, 2], 10, exposure=5)
