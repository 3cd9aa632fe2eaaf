"""Designs in which an error is shared, or a law is far from the one that stands in for it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

import ebci
from tests.results import covered


@pytest.mark.parametrize("window", [1, 300])
def test_units_that_are_seen_on_different_days(window):
    rng, unit, found = np.random.default_rng(0), np.arange(100).repeat(70), []
    for _ in range(12):
        day = rng.integers(0, window, 100)[unit] + np.arange(len(unit)) % 7
        effect = rng.normal(0, 0.3, 100)
        effect -= effect.mean()
        y = effect[unit] + rng.normal(0, 0.8, window + 7)[day] + rng.normal(size=len(unit))
        units = ebci.units("y", "unit", data={"unit": unit, "day": day, "y": y}, cluster="day")
        table = units.to_frame()
        ratio = np.mean((table["estimate"] - effect) ** 2) / np.mean(table["se"] ** 2)
        found.append([covered(units.intervals(), effect).mean(), ratio])
    coverage, ratio = np.mean(found, axis=0)
    assert coverage > 0.94
    assert 0.8 < ratio < 1.2


@pytest.mark.compiled
def test_a_baseline_that_follows_the_mean_covariate_keeps_the_slopes_error():
    rng, unit, found = np.random.default_rng(0), np.arange(100).repeat(10), []
    for _ in range(150):
        effect, intake = rng.normal(0, 0.3, 100), rng.normal(size=100)[unit]
        x = intake + 0.1 * rng.normal(size=len(unit))
        data = {"unit": unit, "x": x, "intake": intake, "y": rng.normal(x / 2 + effect[unit])}
        units = ebci.units("y ~ x", "unit", data=data)
        found.append(covered(units.intervals("~ intake"), effect - effect.mean()).mean())
    assert np.mean(found) > 0.94
    assert units.intervals("~ 1").heterogeneity().variance == pytest.approx(
        units.intervals().heterogeneity().variance
    )
    assert "which all units share" in " ".join(units.summary().split())


@pytest.mark.compiled
def test_a_common_outcome_lists_no_unit_among_equal_ones():
    rng, lists = np.random.default_rng(0), 0
    for _ in range(30):
        unit = np.arange(500).repeat(rng.geometric(1 / 30, 500))
        data = {"unit": unit, "survived": rng.random(len(unit)) < 0.97}
        result = ebci.units("survived", "unit", data=data, family="binomial").intervals()
        lists += len(result.below(1)) > 0
    assert lists <= 2


@pytest.mark.compiled
@pytest.mark.parametrize(("size", "slope"), [(2, 1), (4, 1), (2, 1.5), (2, 3)])
def test_the_logistic_slope_in_tiny_units(size, slope):
    rng, unit = np.random.default_rng(0), np.arange(5000).repeat(size)
    x = rng.normal(size=5000)[unit] + rng.normal(size=len(unit))
    data = {"unit": unit, "x": x, "y": rng.random(len(x)) < expit(slope * x - 1)}
    units = ebci.units("y ~ x", "unit", data=data, family="binomial")
    assert units.coefficients["x"] == pytest.approx(slope, rel=0.12)
    assert not len(units.intervals().apart_from(1))


def test_a_null_in_an_arrow_dictionary_is_a_missing_covariate():
    unit = np.arange(20).repeat(10)
    region = pa.array([None if u == 3 else "ab"[u % 2] for u in unit]).dictionary_encode()
    table = pa.table({"unit": unit, "y": np.sin(np.arange(200)), "region": region})
    result = ebci.units("y", "unit", data=table).intervals("~ region")
    assert np.flatnonzero(result.status).tolist() == [3]


@pytest.mark.parametrize("convert", [pd.Series, np.asarray])
def test_units_that_are_passed_as_values_find_their_own_covariates(convert):
    rng, unit = np.random.default_rng(0), np.arange(40).repeat(10)
    z = rng.normal(size=40)[unit]
    data = pd.DataFrame({"school": unit, "z": z, "y": rng.normal(z)})
    recoded = convert(39 - data["school"])  # a Series keeps the name of the other codes
    by_name, by_value = (
        ebci.units("y", u, data=data).intervals("~ z") for u in ("school", recoded)
    )
    np.testing.assert_allclose(by_value.estimate[::-1], by_name.estimate)


@pytest.mark.parametrize("change", ["sorted", "sorted and renumbered", "cut"])
@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_a_table_that_changed_after_its_regression(change):
    ols = pytest.importorskip("statsmodels.formula.api").ols
    data = pd.DataFrame({"school": np.arange(60) % 6, "y": np.sin(np.arange(60))})
    fit = ols("y ~ C(school)", data).fit()
    if change == "cut":
        data.drop(index=5, inplace=True)
    else:
        data.sort_values("y", inplace=True, ignore_index=change != "sorted")
    with pytest.raises(ValueError, match="has changed since the fit"):
        ebci.units_from_regression(fit, "school")


@pytest.mark.parametrize("law", ["Binomial", "Poisson"])
def test_a_sandwich_does_not_hide_a_unit_without_events(law):
    sm = pytest.importorskip("statsmodels.api")
    unit = np.arange(400) % 8
    data = pd.DataFrame({"u": unit, "y": 1 * ((np.arange(400) % 3 == 0) & (unit != 2))})
    fit = sm.GLM.from_formula("y ~ C(u)", data, family=getattr(sm.families, law)())
    with pytest.raises(ValueError, match="no events"):
        ebci.units_from_regression(fit.fit(cov_type="HC0"), "u")
