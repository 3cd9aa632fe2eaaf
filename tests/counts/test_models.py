import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import ebci
from ebci import Status
from tests.tables import shared, shared_path

FIELDS = ("estimate", "lower", "upper", "shrinkage", "status")
compiled = pytest.mark.compiled
families = pytest.mark.parametrize(
    "family", [ebci.poisson, ebci.binomial], ids=["poisson", "binomial"]
)


def sample(rows=200, sizes=(20, 20_000), seed=0):
    rng = np.random.default_rng(seed)
    size = rng.choice(sizes, rows)
    return rng.binomial(size, rng.beta(4, 36, rows)), size


def assert_same(first, second, rows=slice(None), rtol=0):
    for name in FIELDS:
        np.testing.assert_allclose(getattr(first, name)[rows], getattr(second, name), rtol=rtol)


def classical(family, y, size, alpha=0.05):
    y = np.asarray(y)
    if family is ebci.poisson:
        lower = np.nan_to_num(stats.chi2.ppf(alpha / 2, 2 * y)) / 2 / size
        return lower, stats.chi2.isf(alpha / 2, 2 * y + 2) / 2 / size
    lower = np.nan_to_num(stats.beta.ppf(alpha / 2, y, size - y + 1))
    return lower, np.nan_to_num(stats.beta.isf(alpha / 2, y + 1, size - y), nan=1)


@compiled
@families
def test_moments_and_estimate(family):
    y, size = sample(4000)
    result = family.intervals(y, size, method="parametric")
    model = result.model
    assert model.mean == pytest.approx(0.1, rel=0.03)
    if family is ebci.binomial:
        assert model.variance == pytest.approx(stats.beta(4, 36).var(), rel=0.1)
    prior = model.shape / model.mean if family is ebci.poisson else model.prior_trials
    large = size > 20
    found = np.array([result.estimate, result.shrinkage])[:, large]
    truth = np.array([y + prior * model.mean, size]) / (size + prior)
    np.testing.assert_allclose(found, truth[:, large], rtol=1e-3)


@families
def test_equal_sizes_are_shrunk_toward_the_pooled_rate(family):
    y, size = sample(sizes=[30])
    assert family.fit(y, size).mean == pytest.approx(y.sum() / size.sum(), rel=1e-12)
    model = family.fit(y, size, mean=0.2)
    assert model.mean == 0.2
    assert model.variance == pytest.approx(0.1**2 + stats.beta(4, 36).var(), rel=0.2)
    assert "0.2 (given)" in model.summary()


@families
def test_the_other_methods(family):
    y, size = sample()
    result = family.intervals(y, size, method="unshrunk", alpha=0.1)
    np.testing.assert_allclose([result.lower, result.upper], classical(family, y, size, 0.1), 1e-8)
    np.testing.assert_array_equal(result.estimate, y / size)

    model = family.fit([], [], mean=0.1, variance=0.002)
    posterior = (
        stats.gamma(3 + 5, scale=1 / 70) if family is ebci.poisson else stats.beta(7.4, 56.6)
    )
    result = model.intervals(3, 20, method="parametric")
    assert (*result.lower, *result.upper) == pytest.approx(posterior.interval(0.95), rel=1e-8)


@pytest.mark.parametrize(
    ("family", "y", "size"),
    [
        (ebci.poisson, [0] * 5, np.arange(1, 6)),
        (ebci.binomial, [0] * 5, np.arange(1, 6)),
        (ebci.binomial, [4] * 5, 4),
        (ebci.binomial, [0, 1, 1, 0, 1], 1),
        (ebci.binomial, [0, 9, 9, 0, 9], 9),
    ],
)
def test_counts_that_show_no_clustering_get_the_classical_interval(family, y, size):
    result = family.intervals(y, size)
    np.testing.assert_allclose([result.lower, result.upper], classical(family, y, size), 1e-8)
    np.testing.assert_array_equal(result.estimate, np.divide(y, size))
    assert set(result.status) == {Status.UNSHRUNK}
    assert "unshrunk" in result.summary()


@families
@pytest.mark.parametrize(
    ("y", "size", "message"),
    [
        (-1, 5, "-1.0"),
        (1.5, 5, "1.5"),
        (np.inf, 5, "inf"),
        (1e16, 1e16, "1e.16"),
        (2, 0, ""),
        (0, -3, "-3"),
    ],
)
def test_invalid_rows(family, y, size, message):
    ys, sizes = np.array([1, 2, 0, 4, y, 3], float), np.array([9, 9, 9, 9, size, 9], float)
    with pytest.raises(ebci.InvalidRowError, match=f"{message}.* in row 4"):
        family.fit(ys, sizes)
    result = family.intervals(ys, sizes, on_invalid="flag", method="parametric")
    assert result.status[4] == Status.INVALID
    assert np.isnan([result.estimate[4], result.lower[4], result.upper[4]]).all()
    with pytest.raises(ebci.InvalidRowError, match="row 4"):
        result.model.intervals(ys, sizes, method="unshrunk")


def test_errors_name_the_cause():
    table = pd.DataFrame({"won": [1, 7, 2, 0], "played": 5, "x": [1.0, 2, 4, 3]})
    with pytest.raises(ValueError, match=r"won is 7 in row 1.*at most the number of trials"):
        ebci.binomial.fit("won", "played", data=table)
    with pytest.raises(ValueError, match=r"needs at least 5.*drop covariates"):
        ebci.poisson.fit("won ~ x", data=table)
    with pytest.raises(ValueError, match="pass x as the exposure"):
        ebci.poisson.fit("won ~ offset(log(x))", data=table)
    with pytest.raises(ValueError, match="leave out the covariates"):
        ebci.poisson.fit("won ~ x", data=table, mean=1.0)
    with pytest.raises(ValueError, match="no group can be fitted: each of the 4"):
        ebci.poisson.fit("won", data=table, by="x")
    with pytest.raises(ValueError, match=r"6\.4 in row 1.*effective sample size.*normal family"):
        ebci.binomial.fit([1, 6.4, 2, 3], 10)
    with pytest.raises(ValueError, match=r"dispersion is 0.* finite and above 0"):
        ebci.poisson.fit([1, 6, 2, 3], dispersion=0)
    with pytest.raises(ValueError, match="too few rows"):
        ebci.poisson.fit([1, 2, 3])
    with pytest.raises(ValueError, match="variance must lie"):
        ebci.binomial.fit([], [], mean=0.5, variance=0.3)
    with pytest.raises(ValueError, match="mean must lie"):
        ebci.poisson.fit([], mean=0)
    with pytest.raises(TypeError, match="trials is required"):
        ebci.binomial.fit([1, 2, 3, 4], None)
    with pytest.raises(ValueError, match="fitted with exposure"):
        ebci.poisson.fit([1, 2, 3, 4], 10).intervals([2])


@families
def test_odd_rows_keep_their_place_and_leave_the_fit_alone(family):
    y, size = sample(40)
    result = family.intervals([np.nan, 0, 1, *y], [3, 0, None, *size])
    assert list(result.status[:3]) == [Status.MISSING, Status.NO_INFORMATION, Status.MISSING]
    assert_same(result, family.intervals(y, size), slice(3, None))
    assert len(result.model.intervals([], [])) == 0


@families
def test_groups_tables_and_saved_models(family, tmp_path):
    y, size = sample(83)
    table = pd.DataFrame({"y": y, "size": size, "g": ["a", "b"] * 40 + ["few"] * 3})
    table.index += 100
    result = family.intervals("y", "size", data=table, by="g")
    assert result.to_frame().index.equals(table.index)
    assert_same(result, family.intervals(y[1:80:2], size[1:80:2]), slice(1, 80, 2), 1e-10)
    assert set(result.status[80:]) == {Status.UNSHRUNK}
    assert list(result.model.to_frame()["n"]) == [40, 40, 3]

    result.model.save(tmp_path / "model.json")
    loaded = ebci.load(tmp_path / "model.json")
    assert_same(result, loaded.intervals(data=pl.from_dict(table.to_dict("list"))))
    assert (
        loaded.summary() == pickle.loads(pickle.dumps(loaded)).summary() == result.model.summary()
    )
    unseen = loaded.intervals([2, 0], [20, 0], by=["new", "new"])
    assert list(unseen.status) == [Status.UNSHRUNK, Status.NO_INFORMATION]
    assert unseen.upper[0] == pytest.approx(classical(family, 2, 20)[1])


@compiled
@families
def test_a_row_does_not_depend_on_its_company(family, monkeypatch):
    y, size = sample(5000, np.unique(np.geomspace(1, 1e5, 500).astype(int)))
    whole = family.intervals(y, size)
    for rows in (slice(7, 8), slice(None, None, -3)):
        fresh = pickle.loads(pickle.dumps(whole.model))
        assert_same(whole, fresh.intervals(y[rows], size[rows]), rows)
    monkeypatch.setattr("ebci._utils.rows.CHUNK_ROWS", 700)
    chunked = family.intervals(y, size)
    assert_same(whole, chunked, rtol=1e-10)
    assert_same(chunked, family.intervals(y, size, workers=2))


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_unit_of_exposure_does_not_matter(unit):
    y, exposure = sample()
    plain, scaled = ebci.poisson.intervals(y, exposure), ebci.poisson.intervals(y, exposure * unit)
    np.testing.assert_allclose(scaled.upper * unit, plain.upper, rtol=1e-10)


def test_successes_and_failures_are_treated_alike():
    y, n = sample()
    result, mirror = ebci.binomial.intervals(y, n), ebci.binomial.intervals(n - y, n)
    np.testing.assert_allclose(1 - mirror.upper, result.lower, atol=1e-12)
    np.testing.assert_allclose(1 - mirror.lower, result.upper, atol=1e-12)


@compiled
@families
@pytest.mark.parametrize("alpha", [0.999, 0.05, 1e-9, 1e-50])
@pytest.mark.parametrize("dispersion", [0.9, 1e-2, 1e-9, 1e-30])
def test_extreme_rows_stay_in_range_and_hold_the_estimate(family, alpha, dispersion):
    size = np.repeat(10.0 ** np.arange(16), 5)
    y = np.floor(size * np.tile([0, 1e-6, 0.01, 0.5, 1], 16))
    if family is ebci.poisson:
        y, size = np.append(y, [0, 1e15, 0, 5]), np.append(size, [1e-200, 1e-200, 1e200, 1e-7])
    model = family.fit([], [], mean=0.01, variance=0.0099 * dispersion)
    for method in model.methods:
        result = model.intervals(y, size, alpha=alpha, method=method)
        assert np.all((result.lower >= 0) & (result.lower <= result.estimate))
        assert np.all((result.estimate <= result.upper) & (result.upper <= model._ceiling))
        assert np.isfinite(result.upper).all()


@families
def test_counts_that_are_whole_but_for_rounding(family):
    exact = family.intervals([7, 0, 3, 29, 100], 100)
    blurred = [0.07 * 100, 0.3 - 0.1 - 0.2, 3, 0.29 * 100, 100.00000000000001]
    assert_same(family.intervals(blurred, 100), exact)
    assert_same(family.intervals(np.nextafter(np.float32([7, 0, 3, 29, 100]), 999), 100), exact)


@families
def test_a_dispersion_divides_the_counts_and_their_sizes(family):
    y, size = sample()
    assert_same(family.intervals(2.5 * y, 2.5 * size, dispersion=2.5), family.intervals(y, size))
    with pytest.raises(ValueError, match="fitted with dispersion"):
        family.fit(y, size, dispersion=2).intervals(y, size)


def test_narrow_integers_and_float32():
    y, n = sample(sizes=[120])
    assert_same(
        ebci.binomial.intervals(y.astype(np.int8), n.astype(np.float32)),
        ebci.binomial.intervals(y, 120),
    )


@compiled
@pytest.mark.parametrize(
    ("family", "name", "columns"),
    [
        ("poisson", "nc_sids", {"counts": "sids_1974_78", "exposure": "births_1974_78"}),
        ("binomial", "ny_cabg_hospitals", {"successes": "deaths", "trials": "cases"}),
        ("binomial", "efron_morris_baseball", {"successes": "hits", "trials": "at_bats"}),
    ],
)
def test_real_files_from_the_command_line(family, name, columns, tmp_path):
    options = [word for role, column in columns.items() for word in (f"--{role}", column)]
    command = [sys.executable, "-m", "ebci", "intervals", shared_path(f"data/{name}.csv")]
    subprocess.run([*command, "--family", family, *options, "-o", tmp_path / "out.csv"], check=True)
    written = pd.read_csv(tmp_path / "out.csv")
    y, size = (shared(f"data/{name}.csv")[column] for column in columns.values())
    result = getattr(ebci, family).intervals(y, size)
    np.testing.assert_allclose(written["upper"], result.upper, rtol=1e-10)
    lower, upper = classical(getattr(ebci, family), y, size)
    assert not result.status.any()
    assert np.mean(result.upper - result.lower) < 0.85 * np.mean(upper - lower)
