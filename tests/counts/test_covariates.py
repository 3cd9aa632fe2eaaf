import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import ebci
from ebci import Status
from ebci._utils import rows as chunking
from tests.counts.test_models import assert_same, classical, compiled, families
from tests.tables import shared_path


def table(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "kind": rng.choice([*"abc"], rows)})
    data["size"], data["g"] = rng.integers(50, 2000, rows), np.arange(rows) % 2
    logit = -3 + 0.5 * data["x"] + 0.7 * (data["kind"] == "c") + 0.3 * rng.normal(size=rows)
    return data.assign(y=rng.binomial(data["size"], special.expit(logit)))


def test_the_poisson_fit_is_close_to_negative_binomial_regression():
    data = table()
    X = np.column_stack([np.ones(len(data)), data["x"], data["kind"] == "b", data["kind"] == "c"])

    def loss(values):
        shape, mean = np.exp(values[-1]), data["size"] * np.exp(X @ values[:-1])
        return -stats.nbinom.logpmf(data["y"], shape, shape / (shape + mean)).sum()

    best = optimize.minimize(loss, [-3, 0, 0, 0, 2]).x
    model = ebci.poisson.fit("y ~ x + kind", "size", data=data)
    assert model.coefficient_names == ("intercept", "x", "kind[T.b]", "kind[T.c]")
    np.testing.assert_allclose(model.delta, best[:-1], atol=0.01)
    assert model.shape == pytest.approx(np.exp(best[-1]), rel=0.15)


@compiled
def test_the_binomial_fit_finds_the_log_odds():
    model = ebci.binomial.fit("y ~ kind + x", "size", data=table(20_000))
    # The mean of the proportions lies a little above the proportion at the mean log odds.
    np.testing.assert_allclose(model.delta, [-3 + 0.04, 0, 0.7, 0.5], atol=0.02)


def test_scottish_lip_cancer():
    data = pd.read_csv(shared_path("data/scotland_lip.csv"))
    model = ebci.poisson.fit("cases ~ aff", "expected", data=data)
    # From R's MASS::glm.nb, whose standard errors are 0.15 and 1.32.
    np.testing.assert_allclose(model.delta, [-0.35277, 7.14816], rtol=0.03)


@families
@pytest.mark.parametrize("formula", ["y ~ x + kind", "y ~ 0 + kind + x"])
def test_a_category_gives_the_fit_of_its_indicators(family, formula):
    data = table()
    absorbed = family.intervals(formula, "size", data=data)
    X = np.column_stack([data["x"], data["kind"] == "b", data["kind"] == "c"])
    plain = family.intervals(data["y"], data["size"], X)
    assert_same(absorbed, plain, rtol=1e-8)
    intercept, x, b, c = plain.model.delta
    delta = [intercept, intercept + b, intercept + c, x] if "0" in formula else plain.model.delta
    np.testing.assert_allclose(absorbed.model.delta, delta, rtol=1e-8)


@families
def test_groups_chunks_and_saved_models(family, tmp_path, monkeypatch):
    data = table()
    result = family.intervals("y ~ x + kind", "size", data=data, by="g")
    alone = family.intervals("y ~ x + kind", "size", data=data[1::2])
    assert_same(result, alone, slice(1, None, 2), 1e-9)
    np.testing.assert_allclose(result.model.delta[1], alone.model.delta, rtol=1e-9)
    result.model.save(tmp_path / "model.json")
    assert_same(result, ebci.load(tmp_path / "model.json").intervals(data=data))
    monkeypatch.setattr(chunking.Rows, "chunk_length", 17)
    assert_same(result, family.intervals("y ~ x + kind", "size", data=data, by="g"), rtol=1e-9)


def test_the_origin_and_unit_of_a_covariate_do_not_matter():
    data = table()
    plain = ebci.poisson.intervals(data["y"], data["size"], data["x"])
    moved = ebci.poisson.intervals(data["y"], data["size"], 1.7e9 + 100 * data["x"])
    assert_same(plain, moved, rtol=1e-7)


@families
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("unit", [1e-300, 1e-170, 1e200, 4e307])
def test_covariates_of_any_magnitude(family, intercept, unit):
    y, size, x = table()[["y", "size", "x"]].to_numpy(float).T
    plain, scaled = (family.intervals(y, size, x * u, intercept=intercept) for u in (1, unit))
    assert_same(plain, scaled, rtol=1e-8)
    assert scaled.model.delta[-1] * unit == pytest.approx(plain.model.delta[-1])


@families
@pytest.mark.parametrize("far", [30, 1e3, 1e30, 1e200, 1e308])
def test_new_rows_vastly_far_from_the_fitted_ones_are_not_shrunk(family, far):
    data = table()
    model = family.fit(data["y"], data["size"], np.column_stack([data["x"] / 100, data["g"]]))
    result = model.intervals([30] * 4, 100, far * np.array([[1, 1], [1, -1], [-1, 1], [-1, 0]]))
    np.testing.assert_allclose(result.estimate, 0.3, rtol=0.01)
    ends = np.column_stack([result.lower, result.upper])
    np.testing.assert_allclose(ends, [classical(family, 30, 100)] * 4, rtol=0.01)


@families
def test_a_category_without_events_keeps_room_for_a_few(family):
    data = table()
    empty = (data["kind"] == "a").to_numpy()
    result = family.intervals("y ~ kind", "size", data=data.assign(y=data["y"] * ~empty))
    assert result.estimate[empty] @ data["size"][empty] == pytest.approx(1 / 3, rel=0.1)
    # No events at all allow for 3.7 in the classical interval.
    assert 3 < result.upper[empty] @ data["size"][empty] < 8
    assert not result.lower[empty].any()


def test_separation_gives_a_finite_fit():
    data = table(40)
    y = data["size"] * (data["x"] > 0)
    result = ebci.binomial.intervals(y, data["size"], data["x"])
    assert np.isfinite(result.model.delta).all()
    np.testing.assert_allclose(result.estimate, y / data["size"], atol=0.02)
    assert np.all((result.lower <= y / data["size"]) & (y / data["size"] <= result.upper))


def test_a_collinear_covariate_is_dropped_and_named():
    data = table().assign(twice=lambda data: 2 * data["x"])
    result = ebci.poisson.intervals("y ~ x + twice", "size", data=data)
    assert_same(result, ebci.poisson.intervals("y ~ x", "size", data=data), rtol=1e-8)
    assert result.model.delta[2] == 0
    assert "twice (collinear)" in result.summary()


@families
def test_new_rows_on_which_the_fit_says_nothing_are_hardly_shrunk(family):
    data = table().query("g == 0 or kind != 'c'").assign(twice=lambda data: 2 * data["x"])
    model = family.fit("y ~ x + twice + kind", "size", data=data, by="g")
    new = {"x": [0, 0, 0, 0], "twice": [9, 0, 0, 0], "kind": ["a", "c", "new", None], "g": [1] * 4}
    result = model.intervals([30] * 4, 100, data=pd.DataFrame(new))
    assert list(result.status) == [Status.OK, Status.OK, Status.UNSHRUNK, Status.MISSING]
    ends = np.column_stack([result.lower, result.upper])[:3]
    np.testing.assert_allclose(ends, [classical(family, 30, 100)] * 3, rtol=0.01)
    np.testing.assert_allclose(result.estimate[:3], 0.3, rtol=0.01)


def test_rows_without_exposure_get_their_baseline():
    data = table().query("g == 0 or x > 2")
    model = ebci.poisson.fit("y ~ x", "size", data=data, by="g")
    result = model.intervals([0, 0], 0, data=pd.DataFrame({"x": [1.0, 1.0], "g": [0, 1]}))
    assert result.estimate[0] == pytest.approx(np.exp(model.delta[0].sum()))
    assert result.lower[0] < result.estimate[0] < result.upper[0] < 5 * result.estimate[0]
    assert (result.lower[1], result.upper[1]) == (0, np.inf)


def test_new_rows_beyond_the_fitted_range_keep_room_for_a_bend():
    rng = np.random.default_rng(0)
    x, new = rng.random(1000), 1 + rng.random(1000)
    model = ebci.poisson.fit(rng.poisson(20 * np.exp(x)), 20, x)
    result = model.intervals(rng.poisson(20 * np.e, 1000), 20, new)  # the trend levels off
    assert np.mean((result.lower < np.e) & (np.e < result.upper)) > 0.94


@families
def test_rows_alone_in_their_category_get_nearly_the_classical_interval(family):
    y = np.random.default_rng(0).binomial(500, 0.1, 200)
    kind = {"kind": np.minimum(np.arange(200), 30).astype(str)}
    result = family.intervals(y, 500, "kind", data=kind)
    ends = np.array([classical(family, count, 500) for count in y[:30]])
    np.testing.assert_allclose((result.upper - result.lower)[:30], np.diff(ends)[:, 0], rtol=0.04)
