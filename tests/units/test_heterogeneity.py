"""`Result.heterogeneity`."""

import numpy as np
import pytest
from scipy import optimize, stats

import ebci
from bench import unit_coverage
from ebci._base import heterogeneity
from tests.tables import shared


def sample(n, seed=0):
    r = np.random.default_rng(seed)
    se, x = r.lognormal(0, 0.7, n), r.normal(size=n)
    return 3 + x + r.normal(size=n) * np.hypot(1.5, se), se, x


def profile(y, se, X):
    """The roots of Q, each with a weighted regression of its own."""

    def q(tau):
        root = (tau + se**2) ** -0.5
        return np.linalg.lstsq(X * root[:, None], y * root, rcond=None)[1][0]

    df = len(y) - X.shape[1]
    targets = df, *stats.chi2.ppf([0.975, 0.025], df)
    roots = [optimize.brentq(lambda tau, t=t: q(tau) - t, 0, 1e4) for t in targets]
    return [*roots, np.mean(roots[0] / (roots[0] + se**2)), stats.chi2.sf(q(0), df)]


def numbers(found):
    return np.array([found.variance, found.lower, found.upper, found.reliability, found.p_value])


@pytest.mark.parametrize("correction", ["finite", "pmt"])
def test_groups_and_covariates_against_a_direct_search(correction):
    (y, se, x), group = sample(92), np.r_[np.arange(90) % 3, 3, 3]
    found = ebci.intervals(y, se, x, by=group, kappa=3, correction=correction).heterogeneity()
    X = np.c_[np.ones(92), x]
    expected = [profile(y[group == g], se[group == g], X[group == g]) for g in range(3)]
    np.testing.assert_allclose(numbers(found).T, [*expected, [np.nan] * 5], rtol=1e-8)
    assert [*found.to_frame().group] == [0, 1, 2, 3]
    assert found.summary().startswith("In the median group the effects' standard deviation is")


@pytest.mark.parametrize(
    ("name", "upper", "q"),
    [("eight_schools", 270.3672, 4.707079), ("ny_cabg_hospitals", 1.507532, 41.37678)],
)
def test_metafor(name, upper, q):
    table = shared(f"data/{name}.csv")
    found = ebci.intervals(table.estimate, table.se, kappa=3).heterogeneity()
    assert (found.lower, found.upper) == pytest.approx((0, upper), rel=1e-6)
    assert found.p_value == pytest.approx(stats.chi2.sf(q, len(table) - 1), rel=1e-5)


@pytest.mark.compiled
def test_merged_rows_agree_with_separate_ones(monkeypatch):
    result = ebci.intervals(*sample(20_000), by=np.arange(20_000) % 2)
    exact = numbers(result.heterogeneity())
    monkeypatch.setattr(heterogeneity, "MOST_ROWS_KEPT", 0)
    monkeypatch.setattr(heterogeneity, "MOST_PRODUCTS", 0)
    monkeypatch.setattr("ebci._utils.rows.CHUNK_ROWS", 1500)
    np.testing.assert_allclose(numbers(result.heterogeneity()), exact, rtol=3e-4)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_units_of_measurement_and_odd_rows_do_not_matter(unit):
    y, se, _ = sample(50)
    expected = numbers(ebci.intervals(y, se).heterogeneity()) * [*[unit**2] * 3, 1, 1]
    found = ebci.intervals(np.r_[y, np.nan, 1, 1] * unit, np.r_[se, 1, 0, np.inf] * unit)
    np.testing.assert_allclose(numbers(found.heterogeneity()), expected, rtol=1e-7)


@pytest.mark.compiled
def test_estimated_errors_do_not_pass_for_signal():
    r = np.random.default_rng(0)
    sd = np.sqrt(5 / r.chisquare(7, 20_000))
    y, se = r.normal(size=20_000) * np.hypot(0.5, sd), sd * np.sqrt(r.chisquare(3, 20_000) / 3)
    found = ebci.intervals(y, se, df=3).heterogeneity()
    assert found.variance == pytest.approx(0.25, abs=0.02)
    # A fifth of this width allows for errors that may not follow the moderation's law.
    assert found.lower < 0.25 < found.upper < found.lower + 0.11


@pytest.mark.compiled
@pytest.mark.parametrize("noise", ["estimated errors", "rare events"])
def test_equal_effects_are_seldom_found_to_differ(noise):
    r, size = np.random.default_rng(0), 400_000
    scale, by = np.exp(r.normal(size=size)), np.arange(size) // 1000
    if noise == "rare events":
        result = ebci.poisson.intervals(r.poisson(0.2 * scale), scale, by=by)
    else:
        se = np.sqrt(scale * r.chisquare(5, size) / 5)
        result = ebci.intervals(r.normal(0, scale**0.5), se, df=5, by=by)
    assert np.mean(result.heterogeneity().p_value < 0.05) < 0.075


def test_a_shared_error_of_any_size_is_not_signal():
    y, se, x = sample(60)
    shared = np.exp(x / 2)
    found = ebci.intervals(y + 5 * shared, np.hypot(se, shared), shared_se=shared, kappa=3)
    expected = profile(y, se, np.c_[np.ones(60), shared])
    np.testing.assert_allclose(numbers(found.heterogeneity()), expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_errors_of_very_different_sizes(seed):
    y, se, x = sample(12, seed)
    se[:2] = 1e-9
    found = ebci.intervals(y, se, x, correction="pmt", kappa=3).heterogeneity()
    root = (found.upper + se**2) ** -0.5
    q = np.linalg.lstsq(np.c_[root, x * root], y * root, rcond=None)[1][0]
    assert q == pytest.approx(stats.chi2.ppf(0.025, 10))


def test_rates():
    r = np.random.default_rng(0)
    exposure = r.uniform(1, 10, 2000)
    counts = r.poisson(exposure * r.gamma(4, 0.5, 2000))
    found = ebci.poisson.intervals(counts, exposure, method="unshrunk").heterogeneity()
    assert found.lower < 1 < found.upper < found.lower + 0.4


@pytest.mark.parametrize("tail", [5e-7, 0.025, 0.45])
def test_chi_square_quantiles(tail):
    df = np.geomspace(1, 1e7, 30)
    for upper, expected in ((False, stats.chi2.ppf), (True, stats.chi2.isf)):
        found = heterogeneity._chi_square_over_df(df, tail, upper)
        np.testing.assert_allclose(found, expected(tail, df) / df, rtol=1e-9 + 2e-12 / tail)


def test_no_row_is_shrunk():
    found = ebci.fit(*sample(9)[:2]).intervals([np.nan, 1], [1, 0]).heterogeneity()
    assert np.isnan(numbers(found)).all()
    assert found.summary().startswith("Too few rows")


def test_without_an_intercept():
    y, se, x = sample(40)
    found = ebci.intervals(y, se, x, intercept=False, kappa=3).heterogeneity()
    np.testing.assert_allclose(numbers(found), profile(y, se, x[:, None]), rtol=1e-8)


@pytest.mark.compiled
@pytest.mark.parametrize("law", ["normal", "Laplace", "chi2(1)"])
def test_coverage(law):
    assert 92 <= unit_coverage.variance_coverage(law, 200, 4, 400) <= 98.5
