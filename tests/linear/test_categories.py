"""A category with many levels is absorbed, and must give the fit of its indicators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ebci
from ebci._linear import passes, residuals
from tests.linear.samples import assert_same, degrees, sample


def table(n=240, levels=12):
    y, se, X = sample(n, 2)
    rng = np.random.default_rng(1)
    k, g = rng.integers(levels, size=n), np.arange(n) % 2
    k[(g == 1) & np.isin(k, [0, 5])] = 3  # one group lacks the base level and another
    columns = {"y": y + np.sin(k), "se": se, "x": X[:, 0], "z": 1e4 + X[:, 1], "g": g}
    names = pd.Series([f"level {each:02}" for each in k]).where(np.arange(n) % 50 > 0)
    return pd.DataFrame(columns | {"k": names, "df": degrees(n), "w": 1 / se})


@pytest.mark.parametrize("formula", ["y ~ k", "y ~ x + k + z", "y ~ 0 + k + x"])
@pytest.mark.parametrize(
    "options",
    [{}, {"df": "df", "by": "g"}, {"mu2": 1.0}, {"correction": "pmt", "weights": "w"}],
    ids=str,
)
def test_absorbing_gives_the_fit_of_the_indicators(monkeypatch, tmp_path, formula, options):
    data = table()
    absorbed = ebci.intervals(formula, "se", data=data, **options)
    assert absorbed.model._fit.levels == 12
    monkeypatch.setattr(passes, "FEWEST_LEVELS", 100)
    dense = ebci.intervals(formula, "se", data=data, **options)
    assert_same(absorbed, dense, tolerance=1e-8)
    deltas = [np.atleast_2d(result.model.delta)[0] for result in (absorbed, dense)]
    assert_allclose(*deltas, rtol=1e-7, atol=1e-8)

    new = data.assign(g=1 - data.g, k=data.k.replace("level 07", "unseen"))
    absorbed.model.save(tmp_path / "model.json")
    for model in ebci.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(absorbed.model)):
        assert_same(model.intervals(data=new), dense.model.intervals(data=new), tolerance=1e-8)


def test_absorbing_works_with_bands(monkeypatch):
    direct = ebci.intervals("y ~ x + k", "se", data=table(), by="g")
    monkeypatch.setattr(residuals, "ROWS_PER_BAND", 0.1)
    assert_same(ebci.intervals("y ~ x + k", "se", data=table(), by="g"), direct, tolerance=1e-7)


def test_a_covariate_that_the_levels_determine_is_dropped():
    data = table()
    data["size"] = data.k.str[-2:].astype(float) ** 2
    both = ebci.intervals("y ~ size + k", "se", data=data)
    assert_same(both, ebci.intervals("y ~ k", "se", data=data), tolerance=1e-9)
    assert "size (collinear)" in both.summary()


def test_a_level_with_one_row_keeps_about_its_own_interval():
    data = table()
    data.loc[1, "k"] = "alone"
    result = ebci.intervals("y ~ k", "se", data=data)
    assert result.estimate[1] == pytest.approx(data.y[1], rel=1e-12)
    assert 1.9 < result.half_length[1] / data.se[1] < 2.6


def test_too_many_covariates_are_refused():
    k = np.arange(3000)
    with pytest.raises(ValueError, match="covariates, and the limit is"):
        ebci.fit("y ~ C(k) + C(j)", 1.0, data=pd.DataFrame({"y": 0.0, "k": k, "j": k % 300}))
