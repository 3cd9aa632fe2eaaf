"""`ebci.units` against regressions with indicators, and in simulation."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import ebci
from bench import unit_coverage
from ebci._utils import rows
from tests.tables import shared, shared_path


@pytest.fixture
def pupils():
    r = np.random.default_rng(0)
    school = r.permutation(np.repeat(np.arange(30), [1, 1, 2, *r.integers(3, 40, 27)]))
    effect, n = r.normal(size=30)[school], len(school)
    x, kind = effect + r.normal(size=n), r.choice(["a", "b", "c"], n)
    eta = 0.5 * effect + 0.4 * x - 0.5 * (kind == "b")
    return pd.DataFrame(
        {
            "school": school,
            "x": x,
            "kind": kind,
            "room": r.integers(3, size=n),
            "sector": np.where(school % 2, "state", "private"),
            "w": r.lognormal(size=n),
            "y": eta + r.normal(size=n),
            "passed": r.random(n) < 1 / (1 + np.exp(-eta)),
            "days": r.poisson(np.exp(1 + eta)),
        }
    )


def numbers(units):
    return np.column_stack([np.asarray(units.to_frame()[name]) for name in ("estimate", "se", "n")])


def test_estimates_and_errors_follow_their_formulas(pupils):
    found = ebci.units("y ~ x + kind", "school", data=pupils)
    fit = smf.ols("y ~ x + kind + C(school)", pupils).fit()
    names = [*found.coefficients]
    assert found.coefficients == pytest.approx(fit.params[names].to_dict(), rel=1e-10)
    assert found.coefficient_errors == pytest.approx(fit.bse[names].to_dict(), rel=1e-10)
    X = pd.DataFrame(fit.model.exog, columns=fit.params.index)[names]
    adjusted = (pupils.y - X @ fit.params[names]).groupby(pupils.school)
    apart = X.groupby(pupils.school).mean() - X.mean()
    n, table = adjusted.size(), found.to_frame()
    variance = adjusted.var() * (len(pupils) - 30) / fit.df_resid
    variance = variance.fillna(np.average(variance.fillna(0), weights=1 - 1 / n)) / n
    variance += (apart @ fit.cov_params().loc[names, names] * apart).sum(axis=1)
    assert [*table] == ["school", "estimate", "se", "df", "n"]
    np.testing.assert_allclose(table.estimate, adjusted.mean() - adjusted.obj.mean(), atol=1e-12)
    np.testing.assert_allclose(table.se, variance**0.5, rtol=1e-10)
    np.testing.assert_array_equal(table.df, np.where(n > 1, n - 1, np.inf))
    result = found.intervals()
    assert not result.status.any()
    assert result.shrinkage[0] < result.shrinkage[n.argmax()]
    assert [*result.to_frame().school] == [*range(30)]


def test_weights_give_weighted_least_squares_at_any_scale(pupils):
    found = ebci.units("y ~ x", "school", data=pupils, weights="w")
    fit = smf.wls("y ~ x + C(school)", pupils, weights=pupils.w).fit()
    assert found.coefficients["x"] == pytest.approx(fit.params["x"], rel=1e-10)
    scaled = ebci.units("y ~ x", "school", data=pupils, weights=pupils.w * 1e6)
    np.testing.assert_allclose(numbers(scaled), numbers(found), rtol=1e-9)
    equal, plain = (ebci.units("y ~ x", "school", data=pupils, weights=w) for w in (3.0, None))
    np.testing.assert_allclose(numbers(equal), numbers(plain), rtol=1e-9)


def test_equal_clusters_give_the_error_of_their_means():
    r = np.random.default_rng(1)
    y = r.normal(size=(20, 4, 1)) + r.normal(size=(20, 4, 5))
    unit, room, _ = np.indices(y.shape).reshape(3, -1)
    data = {"y": y.ravel(), "unit": unit, "room": room}
    table = ebci.units("y", "unit", data=data, cluster="room").to_frame()
    np.testing.assert_allclose(table.se, y.mean(axis=2).std(axis=1, ddof=1) / 2, rtol=1e-10)
    assert set(table.df) == {3}


@pytest.mark.parametrize(("outcome", "family"), [("passed", "Binomial"), ("days", "Poisson")])
@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.PerfectSeparationWarning")
def test_counts_agree_with_a_regression_on_indicators(pupils, outcome, family):
    exposure = {"exposure": pupils.w} if family == "Poisson" else {}
    formula, law = f"{outcome} ~ x + kind", getattr(sm.families, family)()
    found = ebci.units(formula, "school", data=pupils, family=family.lower(), **exposure)
    pupils[outcome] = pupils[outcome].astype(int)
    fit = smf.glm(f"{formula} + C(school)", pupils, family=law, **exposure).fit(tol=1e-12)
    names = [*found.coefficients]
    assert found.coefficients == pytest.approx(fit.params[names].to_dict(), rel=1e-6)
    X = pd.DataFrame(fit.model.exog, columns=fit.params.index)[names]
    offset = X @ fit.params[names] + np.log(exposure.get("exposure", 1))
    average = sm.GLM(pupils[outcome], np.ones(len(X)), law, offset=offset).fit(tol=1e-12)
    table = found.to_frame()
    np.testing.assert_array_equal(table.observed, pupils.groupby("school")[outcome].sum())
    np.testing.assert_allclose(table.expected, np.bincount(pupils.school, average.mu), rtol=1e-6)


def test_a_shock_to_all_units_on_one_day_is_not_noise():
    r = np.random.default_rng(2)
    unit, day, _ = np.indices((100, 8, 3)).reshape(3, -1)
    day += unit % 4
    y = r.normal(size=100)[unit] + r.normal(size=len(day))
    calm, shocked = (
        numbers(ebci.units("y", "unit", data={"y": each, "unit": unit, "day": day}, cluster="day"))
        for each in (y, y + 3 * r.normal(size=11)[day])
    )
    np.testing.assert_allclose(shocked, calm, atol=0.08)


def test_a_level_without_events_does_no_harm(pupils):
    pupils.loc[pupils.kind == "c", "passed"] = False
    both = pupils, pupils[pupils.kind != "c"]
    whole, rest = (
        ebci.units("passed ~ x + kind", "school", data=d, family="binomial") for d in both
    )
    joined = whole.to_frame().merge(rest.to_frame(), on="school")
    np.testing.assert_allclose(joined.expected_x, joined.expected_y, rtol=1e-6)
    np.testing.assert_allclose(joined.dispersion_x, joined.dispersion_y, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"cluster": "room", "weights": "w"}])
def test_chunks_libraries_origins_and_missing_rows_change_nothing(pupils, options, monkeypatch):
    def find(data, **more):
        return numbers(ebci.units("y ~ x + kind", "school", data=data, **options, **more))

    expected = find(pupils)
    extra = pupils.head(3).assign(y=[np.nan, 1, 1], x=[1, np.nan, 1], school=[5, 5, np.nan])
    others = pl.from_pandas(pupils), pa.table(pupils), pupils.sort_values("school")
    for data in (*others, pd.concat([extra, pupils])):
        np.testing.assert_allclose(find(data), expected, rtol=1e-9)
    far = pupils.assign(x=pupils.x + 1e8, y=pupils.y - 1e8)
    np.testing.assert_allclose(find(far), expected, atol=1e-6)
    monkeypatch.setattr(rows, "CHUNK_ROWS", 100)
    np.testing.assert_allclose(find(pupils, workers=2), expected, rtol=1e-9)


def test_a_unit_without_usable_rows_stays_in_the_table(pupils):
    pupils.loc[pupils.school == 7, "y"] = np.nan
    found = ebci.units("y ~ x", "school", data=pupils, cluster="room")
    assert [*np.flatnonzero(found.intervals().status == ebci.Status.MISSING)] == [7]
    assert f"weightless: {(pupils.school == 7).sum()}." in found.summary()


@pytest.mark.parametrize(
    "table", [pd.DataFrame, lambda frame: frame.astype(object), pl.from_pandas, pa.table]
)
def test_covariates_of_units_are_found_by_label(pupils, table):
    found = ebci.units("y ~ x", "school", data=table(pupils))
    expected = found.intervals(np.arange(30) % 2).upper
    schools = pupils.drop_duplicates("school")[["school", "sector"]].rename(columns={"sector": "s"})
    for result in (found.intervals("sector"), found.intervals("~ C(s)", data=table(schools))):
        np.testing.assert_allclose(result.upper, expected)
    assert len(found.intervals(by="sector").model.mu2) == 2
    assert found.intervals(correction="pmt").model.n == 30
    with pytest.raises(ValueError, match="x varies within the unit"):
        found.intervals("x")
    with pytest.raises(ValueError, match="no row for the unit 3"):
        found.intervals("s", data=schools[schools.school != 3])


@pytest.mark.parametrize(("outcome", "family"), [("y", "normal"), ("days", "poisson")])
@pytest.mark.parametrize("terms", ["sector", "sector + log(size)", "C(band)", "`mean x` + size"])
def test_the_error_says_how_to_use_a_covariate_of_the_units(pupils, outcome, family, terms):
    pupils = pupils.assign(size=pupils.school + 1, band=pupils.school % 3)
    pupils["mean x"] = pupils.groupby("school").x.transform("mean")
    with pytest.raises(ValueError, match="does not vary within units") as caught:
        ebci.units(f"{outcome} ~ x + {terms} + kind", "school", data=pupils, family=family)
    assert f"units.intervals('~ {terms}')" in str(caught.value)
    found = ebci.units(f"{outcome} ~ x + kind", "school", data=pupils, family=family)
    assert len(found.intervals(f"~ {terms}").model.delta) == 2 + (terms != "sector")


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("name", ["sector", "size"])
def test_a_blank_does_not_make_a_covariate_of_the_units_vary(pupils, table, name):
    pupils["size"] = pupils.school + 1.0
    pupils.loc[pupils.school == 7, name] = None
    expected = ebci.units("y ~ x", "school", data=pupils).intervals(name)
    pupils.loc[pupils.duplicated("school"), name] = None
    found = ebci.units("y ~ x", "school", data=table(pupils)).intervals(name)
    np.testing.assert_allclose(found.upper, expected.upper)
    assert [*np.flatnonzero(found.status)] == [7]


def test_an_option_that_counts_lack(pupils):
    with pytest.raises(TypeError, match="count outcomes take no kappa="):
        ebci.units("days ~ x", "school", data=pupils, family="poisson").intervals(kappa=3)


def test_a_repeated_covariate_is_dropped(pupils):
    found = ebci.units("y ~ x + I(2 * x)", "school", data=pupils)
    assert np.isnan([*found.coefficients.values()][1])
    np.testing.assert_allclose(numbers(found), numbers(ebci.units("y ~ x", "school", data=pupils)))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + sector", {}, r"sector\[T.state\] does not vary within units, so"),
        ("y ~ x + I(school / 7)", {"weights": "w"}, "does not vary within units, so"),
        ("y ~ x + I(x + school)", {}, "apart from the covariates before it"),
        ("days ~ x", {"family": "binomial"}, r"days is \d+ in row .* from 0 to 1"),
        ("y ~ x", {"family": "poisson"}, "not negative"),
        ("y ~ x", {"weights": "x"}, "x is -.* not negative"),
        ("y ~ I(1 / room)", {}, "finite"),
        ("y ~ x", {"cluster": "sector"}, "No unit has two clusters"),
        ("y ~ x", {"cluster": "school"}, "different columns"),
        ("y ~ x", {"exposure": "w"}, "belongs to counts"),
        ("y ~ x", {"family": "gamma"}, "family must be one of"),
        ("I(0 * days) ~ x", {"family": "poisson"}, "always the same"),
    ],
)
def test_errors_name_the_cause(pupils, formula, options, message):
    with pytest.raises(ValueError, match=message):
        ebci.units(formula, "school", data=pupils, **options)


def test_dask_agrees(pupils):
    dd = pytest.importorskip("dask.dataframe")
    options = {"cluster": "room", "weights": "w"}
    parts = ebci.dask.units("y ~ x + kind", "school", data=dd.from_pandas(pupils, 4), **options)
    whole = ebci.units("y ~ x + kind", "school", data=pupils, **options)
    np.testing.assert_allclose(numbers(parts), numbers(whole), rtol=1e-9)


def test_too_few_observations(pupils):
    for data in (pupils.drop_duplicates("school"), pupils.head(0)):
        with pytest.raises(ValueError, match="too few observations"):
            ebci.units("y ~ x", "school", data=data)


def test_chem97_is_close_to_lme4():
    pupils = pd.read_csv(shared_path("data/chem97_pupils.csv"))
    found = ebci.units("score ~ gcsescore + gender", "school", data=pupils)
    columns = pupils[["gcsescore", "score"]].assign(male=1.0 * (pupils.gender == "M"))
    within = columns - columns.groupby(pupils.school).transform("mean")
    slopes = np.linalg.lstsq(within[["gcsescore", "male"]], within.score, rcond=None)[0]
    assert [*found.coefficients.values()] == pytest.approx(slopes, rel=1e-10)
    lme4 = shared("reference/chem97_lmer.csv").ranef
    assert np.corrcoef(found.intervals().estimate, lme4)[0, 1] > 0.98


@pytest.mark.compiled
@pytest.mark.parametrize(
    "design",
    [
        {"size": 3, "sd": 1.0},
        {"noise": "chi2(1)", "sd": 0.5},
        {"clusters": 0.4, "noise": "chi2(3)", "unequal": 0.5},
        {"weights": "sampling"},
        {"family": "binomial", "level": -1, "size": 30},
        {"family": "poisson", "level": 0, "shape": 0.5},
    ],
)
def test_coverage(design):
    coverage, length = unit_coverage.measure(partial(unit_coverage.panel, **design), 12)
    assert coverage >= 94
    assert length < 0.9


def test_intervals_need_no_table_library(monkeypatch):
    monkeypatch.setattr("ebci._inputs.origin.find_spec", lambda name: None)
    data = {"y": np.sin(np.arange(40)), "unit": np.arange(40) // 5}
    assert len(ebci.units("y", "unit", data=data).intervals().attach()["shrunk"]) == 8
