import numpy as np
import pandas as pd
import pytest

import ebci
from ebci import simulate
from ebci.simulate import _runs

SE = np.geomspace(0.5, 2, 12)
QUICK = {"mu2": 1.0, "replications": 3, "method": "parametric"}


def assert_same(first, second):
    for name in "coverage", "noisiest_coverage", "length", "squared_error":
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), rtol=1e-6)


def test_grouped_replications_equal_a_loop_of_single_fits():
    n, count, design = 12, 4, simulate.designs(1.0)[1]
    x, sigma, df = np.linspace(0, 1, n), np.tile(SE, count), np.full(n * count, 5.0)
    units = _runs.FixedRows(sigma, df, np.tile(x, count)[:, None])
    sample = _runs.Sample(design, units, n, 1.0, "normal", np.random.default_rng(0))
    found = _runs.Measures.of(sample.totals({}, ["robust"], 0.3, True))

    rng = np.random.default_rng(0)
    theta = (design.draw(n * count, seed=rng) - np.sqrt(0.5)) * sigma
    samples = np.reshape([theta, *simulate.estimates(theta, sigma, df=df, seed=rng)], (3, count, n))
    covered, lengths = [], []
    for truth, y, se in samples.swapaxes(0, 1):
        result = ebci.intervals(y, se, x, df=5, alpha=0.3)
        covered.append((result.lower <= truth) & (truth <= result.upper))
        lengths.append(result.half_length / SE)
    assert found.coverage == pytest.approx(np.mean(covered))
    assert found.coverage_error == pytest.approx(np.mean(covered, 1).std(ddof=1) / 2)
    assert found.noisiest_coverage == pytest.approx(np.mean(covered, 0)[-3:].mean())
    assert found.half_length == pytest.approx(np.mean(lengths))


@pytest.mark.parametrize("df", [None, 2])
def test_unshrunk_intervals_have_exactly_their_level(df, monkeypatch):
    monkeypatch.setattr(_runs, "BATCH_VALUES", 7000)
    study = simulate.coverage(
        np.tile(SE, 20), df=df, mu2=1, method="unshrunk", alpha=0.2, replications=40
    )
    binomial_error = np.sqrt(0.16 / 9600)
    assert study.coverage == pytest.approx(0.8, abs=4 * binomial_error)
    assert study.coverage_error.mean() == pytest.approx(binomial_error, rel=0.2)
    assert study.length == pytest.approx(1)
    assert study.squared_error == pytest.approx(1)


@pytest.mark.parametrize("unit", [1e-100, 7.0, 1e100])
def test_units_do_not_matter(unit):
    scaled = simulate.coverage(SE * unit, gamma=0.5, **QUICK | {"mu2": unit**2})
    assert_same(scaled, simulate.coverage(SE, gamma=0.5, **QUICK))
    assert scaled.mu2 / unit**2 == pytest.approx(1)


def test_the_seed_fixes_the_result():
    first = simulate.coverage(SE, seed=5, **QUICK)
    assert_same(first, simulate.coverage(SE, seed=np.random.default_rng(5), **QUICK))
    assert np.all(first.length != simulate.coverage(SE, seed=6, **QUICK).length)


def test_a_formula_equals_arrays_and_unusable_rows_are_counted():
    table = pd.DataFrame({"se": SE, "size": np.arange(1.0, 13) % 5 + 1, "kind": ["a", "b"] * 6})
    extra = pd.DataFrame({"se": [-1, 0, np.inf, 1], "size": [1, 1, 1, np.nan], "kind": "a"})
    data = pd.concat([extra, table], ignore_index=True)
    study = simulate.coverage("se ~ log(size) + kind", data=data, df=4, on_invalid="flag", **QUICK)
    X = np.column_stack([np.log(table["size"]), table["kind"] == "b"])
    assert_same(study, simulate.coverage(SE, X, df=4, **QUICK))
    assert (study.n, study.left_out) == (12, 4)
    assert "12 (4 more left out)" in study.summary()


def test_the_summary_and_the_frame_show_every_design():
    study = simulate.coverage(SE, replications=2, method="parametric")
    frame, text = study.to_frame(), study.summary()
    assert frame["mu2"].unique() == pytest.approx([0.1, 0.5, 1, 2])
    assert frame["coverage"].tolist() == study.coverage.tolist()
    assert f"lowest coverage  {study.coverage.min():.1%}" in text
    assert text.count("±") == study._repr_html_().count("±") == 25


def test_weights_reach_the_published_estimator():
    options = QUICK | {"correction": "pmt"}
    plain = simulate.coverage(SE, **options)
    assert_same(plain, simulate.coverage(SE, weights=np.full(12, 3.0), **options))
    assert np.all(plain.length != simulate.coverage(SE, weights=SE**-2, **options).length)


def test_the_progress_bar_can_be_asked_for(capsys):
    simulate.coverage(SE, **QUICK)
    assert not capsys.readouterr().err
    simulate.coverage(SE, progress=True, **QUICK)
    assert "Simulating" in capsys.readouterr().err


@pytest.mark.compiled
def test_the_top_rows_get_intervals_that_allow_for_their_choice():
    study = simulate.coverage(np.tile(SE, 20), mu2=0.5, top=5, replications=100)
    assert np.all(study.coverage > 0.95 - 2 * study.coverage_error)
    assert "top 5" in study.summary()


@pytest.mark.parametrize(
    ("se", "options", "error", "message"),
    [
        ([1, 2, -1, 1, 1], {}, ebci.InvalidRowError, "-1 in row 2"),
        ([1, 2, 3], {}, ValueError, "too few rows"),
        ([np.nan] * 5, {}, ValueError, "too few rows"),
        (SE, {"df": -1}, ebci.InvalidRowError, "df is -1"),
        (SE, {"replications": 1}, ValueError, "at least 2"),
        (SE, {"replications": 2.5}, TypeError, "whole number"),
        (SE, {"top": 13}, ValueError, "from 1 to 12"),
        (SE, {"gamma": np.nan}, ValueError, "gamma must be"),
        (SE, {"mu2": 0}, ValueError, "mu2 must"),
        (SE, {"method": "selected"}, ValueError, "method must be"),
        (SE, {"weights": SE}, ValueError, "belongs to the published"),
    ],
)
def test_bad_input_is_explained(se, options, error, message):
    with pytest.raises(error, match=message):
        simulate.coverage(se, **options)
