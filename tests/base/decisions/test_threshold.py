from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ebci
from tests.base.decisions.cases import FAMILIES, known_model, raw_of, result_of, simulated


@pytest.mark.compiled
@pytest.mark.parametrize("by", [None, "group"])
@pytest.mark.parametrize("family", FAMILIES)
def test_listed_intervals_are_those_of_selected_and_clear_the_threshold(family, by):
    data = simulated(60)
    result, middle = result_of(family, data, by=by), np.median(raw_of(family, data))
    above, below = (side(middle, within_groups=True) for side in (result.above, result.below))
    assert np.all(above.lower > middle)
    assert np.all(below.upper < middle)
    for listed in (above, below):
        assert len(listed)
        again = result_of(family, data, by=by, selected=listed.mask, within_groups=True)
        for name in ("estimate", "lower", "upper", "status"):
            assert_allclose(getattr(listed, name), getattr(again, name)[listed.rows], rtol=1e-8)


@pytest.mark.compiled
@pytest.mark.parametrize("seed", range(6))
def test_no_longer_list_is_consistent(seed):
    rng = np.random.default_rng(seed)
    y, se, model = rng.normal(2, 2, 7), rng.uniform(0.4, 1.2, 7), known_model()
    longest = ()
    for rows in (rows for k in range(1, 8) for rows in combinations(range(7), k)):
        mask = np.isin(range(7), rows)
        if np.all(model.intervals(y, se, selected=mask).lower[mask] > 0):
            longest = rows
    assert tuple(model.intervals(y, se).above(0).rows) == longest


@pytest.mark.compiled
def test_an_outlier_that_passes_only_at_the_stricter_level_is_listed():
    model, y = ebci.fit([], [], intercept=False, mu2=0.05, kappa=np.inf), np.r_[np.zeros(999), 12]
    assert model.intervals(y, 1.0, method="optimal").lower[-1] < 3
    assert_array_equal(model.intervals(y, 1.0).above(3).rows, [999])


@pytest.mark.compiled
def test_the_list_keeps_its_promise_where_ordinary_intervals_do_not():
    rng, ours, ordinary = np.random.default_rng(1), [], []
    for _ in range(60):
        effect, se = 3.0 * (rng.random(400) < 0.1), rng.uniform(0.5, 1, 400)
        result = ebci.intervals(effect + se * rng.standard_normal(400), se)
        listed, naive = result.above(0), result.lower > 0
        truth = effect[listed.rows]
        ours.append(np.sum((truth < listed.lower) | (truth > listed.upper)) / max(len(listed), 1))
        ordinary.append(((effect < result.lower) | (effect > result.upper))[naive].mean())
    assert np.mean(ours) <= 0.05 < np.mean(ordinary) / 2


@pytest.mark.compiled
def test_many_groups_with_nothing_to_find_give_no_list():
    y = np.random.default_rng(2).standard_normal(1200)
    result = ebci.intervals(y, 1.0, by=np.arange(1200) // 3, mu2=1e6, kappa=3, intercept=False)
    assert len(result.apart_from(0)) == 0
    assert len(result.apart_from(0, within_groups=True)) > 5


def test_rows_that_are_not_ordinary():
    y, se = [9, np.nan, 0.1, 50, 9, 0], [1, 1, 0, np.inf, -1, 1]
    listed = known_model().intervals(y, se, on_invalid="flag").above(0)
    assert_array_equal(listed.rows, [0, 2])
    assert_array_equal(listed.status, [ebci.Status.OK, ebci.Status.EXACT])
    assert_allclose(listed.level, 0.05 / 2)


def test_an_empty_list():
    listed = known_model().intervals([0.1, -0.2], 1.0).apart_from(0)
    assert len(listed) == len(listed.to_frame()) == listed.mask.sum() == 0
    assert "0 of 2 rows" in listed.summary()


@pytest.mark.compiled
def test_thresholds_by_row_and_on_the_original_scale():
    data = simulated()
    result = result_of("normal", data)
    data["expected"] = result.model.delta[0] + result.model.delta[1] * data["x"]
    expected = result.above(data["expected"]).rows
    assert expected.size
    assert_array_equal(result.above("baseline").rows, expected)
    assert_array_equal(result.above("expected").rows, expected)
    assert_allclose(result.above(np.e, scale="log").lower, np.exp(result.above(1).lower))
    assert_allclose(result.above(-1, scale=np.negative).lower, -result.below(1).upper)


@pytest.mark.compiled
@pytest.mark.parametrize("library", [pd, pl])
def test_the_table_has_the_listed_rows_names(library):
    table = library.DataFrame({"y": [0.0, 9, 0, 8], "se": [1.0] * 4, "name": list("abcd")})
    if library is pd:
        table.index = [10, 20, 30, 40]
    frame = known_model().intervals("y", "se", data=table).above(0).to_frame(labels="name")
    assert type(frame) is library.DataFrame
    assert (list(frame["name"]), list(frame["row"])) == (["b", "d"], [1, 3])
    assert library is pl or list(frame.index) == [20, 40]


@pytest.mark.parametrize(
    ("threshold", "message"),
    [(np.nan, "finite"), ([1, 2, 3], "3 values"), (None, "single number"), ("x", "data=")],
)
def test_bad_thresholds(threshold, message):
    with pytest.raises((TypeError, ValueError), match=message):
        known_model().intervals([1, 2], 1.0).above(threshold)
