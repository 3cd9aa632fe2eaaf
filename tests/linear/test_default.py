import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ebci
from ebci._linear import default, residuals
from tests.linear.samples import assert_same, degrees, sample
from tests.tables import TESTS


def spread_objective(y, se):
    v = se**2
    centre = np.log(v).mean()
    u = 1 / (v + np.exp(centre))
    r, a = y - u @ y / u.sum(), 1 - u / u.sum()

    def objective(point):
        b, gamma = point
        total = np.exp(b + gamma * (np.log(v) - centre)) + v
        return np.sum(a * np.log(total) + r**2 / total) - b + 2 * (gamma - 0.5) ** 2

    return objective, centre


@pytest.mark.parametrize("signal", [0, 1, 1e4])
@pytest.mark.parametrize(("n", "width"), [(5, 0.3), (30, 2), (400, 1)])
def test_gamma_minimises_its_objective(signal, n, width, monkeypatch):
    monkeypatch.setattr(default, "ROUGH_PILOT", np.inf)  # the objective is that of the pilot
    rng = np.random.default_rng(n)
    for _ in range(4):
        se = np.exp(width * rng.standard_normal(n))
        y = np.hypot(se, signal * se ** rng.random()) * rng.standard_normal(n)
        objective, centre = spread_objective(y, se)

        def profile(gamma, objective=objective, centre=centre):
            bounds = centre - 30, centre + 30
            return optimize.minimize_scalar(lambda b: objective((b, gamma)), bounds=bounds).fun

        best = min(map(profile, np.linspace(0, 1, 21)))
        assert profile(ebci.fit(y, se).gamma) <= best + 1e-7


@pytest.mark.parametrize(
    ("errors", "options"),
    [
        ("spread", {}),
        ("spread", {"intercept": False}),
        ("spread", {"X": 1, "df": 1, "by": 1}),
        ("three values", {"df": 1}),
        ("three values", {"X": 1}),
        ("equal", {"by": 1}),
        ("no signal", {}),
        ("one far row", {}),
    ],
    ids=str,
)
def test_bands_and_batches_give_the_direct_fit(monkeypatch, errors, options):
    n = 3000
    y, se, X = sample(n, 1, spread=0 if errors == "equal" else 0.4)
    if errors == "three values":
        se = np.resize(se[:3], n)
    if errors == "no signal":
        y = se * np.random.default_rng(5).standard_normal(n)
    y[::100] = np.nan
    y += 1e4 * options.get("intercept", True)
    if errors == "one far row":
        y[1], se[1] = 0, 1e5
    columns = {"X": X, "df": degrees(n), "by": np.arange(n) % 2}
    given = {name: columns[name] for name in options if name in columns}
    direct = ebci.intervals(y, se, **options | given)
    monkeypatch.setattr(residuals, "BATCH_ROWS", 1)
    assert_same(ebci.intervals(y, se, **options | given), direct)
    monkeypatch.setattr(residuals, "ROWS_PER_BAND", 0.1)
    assert_same(ebci.intervals(y, se, **options | given), direct, tolerance=1e-7)


def test_a_given_mu2_gives_the_closed_form():
    y, se, X = sample(25, 2)
    result = ebci.intervals(y, se, X, mu2=0.8, kappa=3)
    design, u = np.column_stack([np.ones(25), X]), 1 / (0.8 + se**2)
    inverse = np.linalg.inv(design.T @ (u[:, None] * design))
    delta, q, w = inverse @ design.T @ (u * y), np.sum(design @ inverse * design, axis=1), 0.8 * u
    variance = w**2 * se**2 + (1 - w) ** 2 * q
    bias = (1 - w) ** 2 * 0.8
    assert_allclose(result.estimate, y - (1 - w) * (y - design @ delta), rtol=1e-12)
    assert_allclose(result.half_length, variance**0.5 * ebci.critical_value(bias / variance, 3))
    parametric = result.model.intervals(y, se, X, method="parametric")
    assert_allclose(parametric.half_length, stats.norm.isf(0.025) * np.sqrt(variance + bias))


def test_unshrunk_intervals_use_students_quantile():
    y, se, _ = sample(30)
    df = degrees(30)
    df[:2] = np.inf, 0.5
    result = ebci.intervals(y, se, df=df, method="unshrunk", alpha=0.1)
    assert_allclose(stats.t.sf(result.half_length / se, df), 0.05, rtol=1e-11)


def test_infinite_df_is_the_same_as_none():
    y, se, _ = sample(30)
    assert_same(ebci.intervals(y, se, df=np.inf), ebci.intervals(y, se))


def test_one_pooled_error_is_not_moderated():
    y, _, _ = sample(30)
    pooled, exact = ebci.intervals(y, 0.7, df=6), ebci.intervals(y, 0.7)
    factor = stats.t.isf(0.025, 6) / stats.norm.isf(0.025)
    assert_allclose(pooled.half_length, factor * exact.half_length, rtol=1e-9)


def test_a_zero_error_with_few_degrees_of_freedom_is_not_trusted():
    y, se, _ = sample(60)
    se[0] = 0
    result = ebci.intervals(y, se, df=degrees(60))
    assert result.status[0] == ebci.Status.OK
    assert result.half_length[0] > 0.1


@pytest.mark.parametrize("covariates", [0, 2])
def test_the_optimal_interval_is_never_the_longer(covariates):
    y, se, X = sample(12, covariates, spread=1.5)
    model = ebci.fit(y, se, X)
    optimal, robust = (model.intervals(y, se, X, method=m) for m in ("optimal", "robust"))
    assert np.all(optimal.half_length <= robust.half_length * (1 + 1e-12))


def test_one_very_noisy_row_leaves_the_others_shrunk():
    y, se, _ = sample(100, gamma=0)
    clean = ebci.intervals(y, se)
    noisy = ebci.intervals([*y, 800.0], [*se, 1000.0])
    assert abs(noisy.shrinkage[:-1].mean() - clean.shrinkage.mean()) < 0.05


def test_new_rows_keep_the_spread_at_the_edge_of_the_fitted_range():
    y, se, _ = sample(200, gamma=1)
    errors = se.max() * np.array([1, 3, 100])
    w = ebci.fit(y, se).intervals(np.zeros(3), errors).shrinkage
    tau = errors**2 * w / (1 - w)
    assert_allclose(tau, tau[0], rtol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.ones(9)}, "weights belongs to the published estimator"),
        ({"tstat": True}, "tstat belongs to the published estimator"),
        ({"df": 5, "correction": "pmt"}, "df belongs to the default estimator"),
    ],
)
def test_options_of_the_other_estimator_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ebci.fit(*sample(9), **options)


def varied_results():
    """One array from fits that between them reach every formula of the default."""
    y, se, X = sample(150, 2, spread=1)
    y, df, by = y + se, degrees(150), np.arange(150) % 2
    y[:40] *= 0.1 * (se[:40] > 1)
    models = [
        ((y, se), {}),
        ((y, 3 * se, y / se), {}),
        ((y, se, X), {"df": df, "by": by}),
        ((y * se**3, se**4), {}),
    ]
    results = [
        ebci.intervals(*columns, **options, method=method, **given)
        for columns, options in models
        for method, given in [("robust", {}), ("optimal", {}), ("parametric", {"kappa": 5})]
    ]
    return np.array([[result.shrinkage, result.half_length] for result in results])


@pytest.mark.compiled
def test_the_kernels_agree_with_the_fallback(tmp_path):
    path = tmp_path / "fallback.npy"
    code = f"from {__name__} import *; np.save({str(path)!r}, varied_results())"
    environment = {**os.environ, "EBCI_BACKEND": "python"}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=TESTS.parent, check=True)
    assert_allclose(varied_results(), np.load(path), rtol=1e-8)


@pytest.mark.compiled
def test_whole_degrees_of_freedom_score_alike_beside_fractions():
    y, se, _ = sample(9000)
    df, by = np.resize([1.0, 2, 37, 1024], 9000), np.arange(9000) % 2
    model = ebci.fit(y, se, df=df, by=by)
    whole = model.intervals(y, se, df=df, by=by).upper
    df[::50] = np.resize([0.5, 2.5, 1025, np.inf], 180)
    mixed = model.intervals(y, se, df=df, by=by).upper
    assert np.array_equal(mixed == whole, np.arange(9000) % 50 > 0)


def test_one_wild_row_sets_the_spread():
    y, se, X = sample(200, 1)
    y[0] = 1e9
    assert 1e14 < ebci.fit(y, se, X).mu2 < 1e17
