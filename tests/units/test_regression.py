"""`ebci.units_from_regression`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula
import statsmodels.formula.api as smf
from statsmodels.genmod.families import Poisson

import ebci


@pytest.fixture
def pupils():
    r = np.random.default_rng(0)
    school = r.permutation(np.repeat(np.arange(12), [1, *r.integers(8, 30, 11)]))
    x = r.normal(size=len(school))
    table = pd.DataFrame({"school": school, "x": x, "room": r.integers(3, size=len(x))})
    table["y"] = r.normal(size=12)[school] + x + r.normal(size=len(x))
    table.loc[table.school.idxmax(), "x"] = np.nan
    return table.assign(name=[f"s:{each:02}" for each in school]).set_index("room", drop=False)


def expected(pupils):
    fit = smf.ols("y ~ 0 + C(school) + x", pupils).fit()
    centre = np.eye(12, 13) - np.r_[np.ones(12), 0] / 12
    return centre @ fit.params, centre @ np.asarray(fit.cov_params()) @ centre.T


@pytest.mark.parametrize(
    ("engine", "term", "unit"),
    [
        ("patsy", "C(school)", "school"),
        ("patsy", "C(school, Treatment(reference=4))", "school"),
        ("patsy", "C(school, Sum)", "school"),
        ("patsy", "0 + name", "name"),
        ("formulaic", "C(school)", "school"),
        ("formulaic", "C(name, contr.helmert)", "name"),
    ],
)
def test_every_coding_gives_the_same_deviations(pupils, engine, term, unit, monkeypatch):
    pupils = pupils.reset_index(drop=True)
    estimate, cov = expected(pupils)
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", engine)
    fit = smf.ols(f"y ~ {term} + x", pupils).fit()
    found = ebci.units_from_regression(fit, unit)
    table = found.to_frame()
    assert [*table[unit]] == sorted(set(pupils[unit]))
    assert [*table.n] == [*pupils.dropna().groupby(unit).size()]
    assert found.coefficients["x"] == fit.params["x"]
    np.testing.assert_allclose(table.estimate, estimate, atol=1e-10)
    np.testing.assert_allclose(found.intervals().upper, ebci.intervals(estimate, cov=cov).upper)


def test_plain_coefficients(pupils):
    fit, (estimate, cov) = smf.ols("y ~ C(school) + x", pupils).fit(), expected(pupils)
    params, V = fit.params, fit.cov_params()
    for found in (
        ebci.units_from_regression(fit, "school"),
        ebci.units_from_regression(params, "school", cov=V),
        ebci.units_from_regression(params.values[1:12], cov=V.values[1:12, 1:12], reference="a"),
    ):
        np.testing.assert_allclose(found.to_frame().estimate, estimate, atol=1e-10)
        np.testing.assert_allclose(found.to_frame().se ** 2, cov.diagonal())
    with pytest.raises(ValueError, match="labels"):
        ebci.units_from_regression(params[::-1], "school", cov=V)


@pytest.mark.filterwarnings("ignore")
def test_other_models(pupils):
    pupils = pupils.dropna().reset_index(drop=True)
    assert len(ebci.units_from_regression(smf.gee("y ~ name", "room", pupils).fit(), "name")) == 12
    with pytest.raises(ValueError, match="clustered by unit"):
        ebci.units_from_regression(smf.gee("y ~ name", "name", pupils).fit(), "name")
    with pytest.raises(ValueError, match="infinite"):
        ebci.units_from_regression(smf.logit("I(1 * (y > 0)) ~ name", pupils).fit(disp=0), "name")


def test_robust_errors_of_one_observation_are_not_zero(pupils):
    model = smf.ols("y ~ C(school) + x", pupils.dropna())
    rooms = {"groups": pupils.dropna().school * 3 + pupils.dropna().room}
    for fit in (model.fit(cov_type="HC1"), model.fit(cov_type="cluster", cov_kwds=rooms)):
        found = ebci.units_from_regression(fit, "school")
        assert found.to_frame().se.idxmax() == 0
        assert not found.intervals().status.any()


@pytest.mark.parametrize(
    ("formula", "clustered", "message"),
    [
        ("y ~ school + x", False, "no term"),
        ("y ~ C(school) * x", False, "interaction"),
        ("y ~ C(school) + I(school % 2)", False, "does not vary within units"),
        ("y ~ C(school) + x", True, "clustered by unit"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_fits_that_would_mislead_are_refused(pupils, formula, clustered, message):
    pupils = pupils.dropna()
    options = {"cov_type": "cluster", "cov_kwds": {"groups": pupils.school}} if clustered else {}
    with pytest.raises(ValueError, match=message):
        ebci.units_from_regression(smf.ols(formula, pupils).fit(**options), "school")


@pytest.mark.filterwarnings("ignore:The design matrix")
def test_the_error_says_how_to_use_a_covariate_of_the_units(pupils):
    pupils = pupils.assign(size=pupils.school**2, name=pupils.name.astype("category"))
    pupils = pupils[~pupils.school.isin([0, 5])]  # their levels stay, as columns of zeros
    with pytest.raises(ValueError, match=r"^size does not .* units.intervals\('~ size'\)"):
        ebci.units_from_regression(smf.ols("y ~ C(name) + x + size", pupils).fit(), "name")
    found = ebci.units_from_regression(smf.ols("y ~ C(name) + x", pupils).fit(), "C(name)")
    assert found.intervals("~ size").model.coefficient_names[1:] == ("size",)
    assert len(found) == 10


@pytest.mark.parametrize("shape", [1.0, 1e9])
def test_overdispersed_counts_widen_the_errors_of_a_poisson_fit(pupils, shape):
    r = np.random.default_rng(1)
    pupils = pupils.dropna().query("school > 0")
    pupils["k"] = r.poisson(r.gamma(shape, 9 / shape, len(pupils)))
    glm = smf.glm("k ~ C(school)", pupils, family=Poisson())
    cov = glm.fit(scale="X2" if shape == 1 else None).cov_params()
    for fit in (glm.fit(), smf.poisson("k ~ C(school)", pupils).fit(disp=0)):
        expected = ebci.units_from_regression(fit, "school", cov=cov).to_frame().se
        found = ebci.units_from_regression(fit, "school").to_frame().se
        below_average = pupils.groupby("school").k.mean().to_numpy() < pupils.k.mean()
        np.testing.assert_allclose(found[below_average], expected[below_average], rtol=1e-4)
        assert all((found > 1.001 * expected) == (~below_average & (shape == 1)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["HC2", "HC3"])
def test_errors_adjusted_for_leverage_survive_a_unit_of_one(pupils, kind):
    model = smf.ols("y ~ C(school) + x", pupils)
    found, expected = (
        ebci.units_from_regression(model.fit(cov_type=each), "school").to_frame().se
        for each in (kind, "HC1")
    )
    np.testing.assert_allclose(found, expected)


@pytest.mark.compiled
@pytest.mark.parametrize("design", ["HAC", "weights"])
def test_sandwich_errors_of_small_units_cover(design):
    r, covered = np.random.default_rng(0), []
    for _ in range(25):
        school, effect = np.repeat(np.arange(40), r.geometric(1 / 12, 40)), r.normal(0, 0.5, 40)
        table = pd.DataFrame({"school": school, "y": r.normal(effect[school])})
        if design == "HAC":
            fit = smf.ols("y ~ C(school)", table).fit(cov_type="HAC", cov_kwds={"maxlags": 2})
        else:
            fit = smf.wls("y ~ C(school)", table, weights=r.lognormal(size=len(table)))
            fit = fit.fit(cov_type="HC1")
        result, truth = (
            ebci.units_from_regression(fit, "school").intervals(),
            effect - effect.mean(),
        )
        covered.append((result.lower <= truth) & (truth <= result.upper))
    assert np.mean(covered) >= 0.94
    assert np.mean(covered) <= 0.99


@pytest.mark.filterwarnings("ignore")
def test_coefficients_that_are_not_the_units(pupils):
    fit = smf.ols("y ~ C(school) + x", pupils).fit()
    for given in (fit, fit.params):
        with pytest.raises(TypeError, match="unit is required"):
            ebci.units_from_regression(given, cov=fit.cov_params())
    mixed = smf.mixedlm("y ~ C(school)", pupils.reset_index(drop=True), groups="room").fit()
    assert len(ebci.units_from_regression(mixed, "school")) == 12
