"""The default's coverage where effects and errors are related, and what its summary says."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ebci
from bench.board import Design, judge
from tests.linear.samples import sample
from tests.results import covered
from tests.tables import TESTS, shared

# Each design, and the greatest mean length over the raw interval's.
DESIGNS = [
    (Design(30, 0.5, sd="se"), 0.80),
    (Design(500, 1, "se", "se"), 0.87),
    (Design(300, 1, "se/3", twist="new rows"), 0.79),
    (Design(200, 0.5, twist="placeholders"), 0.81),
    (Design(500, 0.5, twist="a covariate made from y"), 1.05),
    (Design(200, 1, "a step", covariates=2, method="optimal"), 0.77),
    (Design(200, 0.7, "log se/2", "√se", df=10), 0.83),
    (Design(500, 0.7, "se/3", df=3, twist="unequal variances"), 1.36),
    (Design(1000, 1, df=3), 1.12),  # the errors vary far more among the rows with one degree
]


@pytest.mark.compiled
@pytest.mark.parametrize(("design", "length"), DESIGNS, ids=str)
def test_the_board(design, length):
    line = judge(design, "normal", 6000)
    assert line.coverage > 93.5
    assert min(line.noisiest, line.most_precise) > 90
    assert line.length < length


def related(n, seed=0):
    """Effects whose mean is their standard error."""
    rng = np.random.default_rng(seed)
    se = np.exp(rng.standard_normal(n))
    effect = se + 0.5 * rng.standard_normal(n)
    return effect, effect + se * rng.standard_normal(n), se


def words(result):
    return " ".join(result.summary().split())


@pytest.mark.compiled
def test_noisy_rows_that_differ_are_covered_and_named():
    effect, y, se = related(2000)
    result = ebci.intervals(y, se)
    assert covered(result, effect)[se > 2].mean() > 0.93
    assert "widened for rows with a standard error above" in words(result)
    assert "logarithm of the sample size" in words(result)
    grouped = ebci.intervals(y, se, by=np.arange(2000) % 2)
    assert "widened for some rows in 2 of the 2 groups" in words(grouped)


def test_a_sound_model_is_left_nearly_alone():
    rng = np.random.default_rng(0)
    se = np.exp(0.5 * rng.standard_normal(100_000))
    y = np.hypot(1, se) * rng.standard_normal(se.size)
    model, oracle = ebci.fit(y, se), ebci.fit([], [], intercept=False, mu2=1, kappa=3)
    rows = [0, 0, 0], [0.6, 1, 1.6]
    assert_allclose(model.intervals(*rows).half_length, oracle.intervals(*rows).half_length, 0.02)
    assert "widened" not in words(model)
    assert "upper allowance" in words(model)


def test_a_covariate_made_from_the_estimates_shows_as_missing_noise():
    rng = np.random.default_rng(0)
    effect, se = 0.5 * rng.standard_normal(1000), rng.uniform(0.7, 1.3, 1000)
    y = effect + se * rng.standard_normal(1000)
    result = ebci.intervals("y ~ .", "se", data=pd.DataFrame({"y": y, "se": se, "z": y / se}))
    assert covered(result, effect).mean() > 0.93
    assert np.mean(result.half_length / se) < 2.1
    assert "vary less than their errors allow" in words(result)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_weak_signal_is_said_to_rest_on_the_size_of_the_errors(unit):
    rng = np.random.default_rng(0)
    y = unit * 1.1**0.5 * rng.standard_normal(30_000)
    assert "exact size of the standard errors" in words(ebci.fit(y, 1.05 * unit))
    assert "exact size" not in words(ebci.fit(y, 0.9 * unit))
    groups = np.arange(len(y)) % 2
    grouped = ebci.fit(y * (1 + groups), 1.05 * unit, by=groups)
    assert "small beside the noise in 1 of the 2 groups" in words(grouped)


def test_heavy_tails_suggest_the_adaptive_family():
    rng = np.random.default_rng(0)
    y = 8 * (rng.random(2000) < 0.03) + rng.standard_normal(2000)
    assert "ebci.adaptive" in words(ebci.fit(y, 1.0))
    assert "ebci.adaptive" not in words(ebci.fit(y, 1.0, kappa=np.inf))


def test_the_intervals_change_smoothly_with_the_error():
    _, y, se = related(300)
    errors = np.geomspace(1e-3, 1e3, 2000)
    half = ebci.fit(y, se).intervals(0 * errors, errors).half_length
    assert np.abs(np.diff(np.log(half))).max() < 0.03


@pytest.mark.parametrize(
    ("file", "with_df", "before"),
    [  # the squared error without the audit, in version 0.1, less the held-out half's own noise
        ("baseball_halves", False, 0.002831),
        ("chem97_halves", False, 0.6416),
        ("chem97_halves", True, 0.5466),
        ("flight_delays", False, 46.05),
        ("flight_delays", True, 41.26),
        ("upworthy_lift", False, 0.06660),
        ("yeast_rnaseq", True, 0.03006),
    ],
)
def test_one_half_of_real_data_predicts_the_other(file, with_df, before):
    data = shared(f"data/{file}.csv")
    df = data["df"] if with_df else None
    result = ebci.intervals(data["estimate"], data["se"], df=df, on_invalid="flag")
    error = np.nanmean((result.estimate - data["held_estimate"]) ** 2 - data["held_se"] ** 2)
    assert error < 1.02 * before


def prior_df(y, se, df):
    return float(words(ebci.fit(y, se, df=df)).split("prior df ")[1].split()[0])


@pytest.mark.parametrize("tiny", [1e-3, 1e-12])
def test_a_few_tiny_errors_do_not_move_the_priors_degrees_of_freedom(tiny):
    rng = np.random.default_rng(0)
    df = rng.integers(1, 20, 2000)
    se = np.sqrt(rng.chisquare(df) / df * 12 / rng.chisquare(12, 2000))
    y = sample(2000)[0]
    clean = prior_df(y, se, df)
    assert clean == pytest.approx(12, rel=0.2)
    se[:20] *= tiny  # taken at face value, they would bring it down to 3 or less
    assert prior_df(y, se, df) == pytest.approx(clean, rel=0.15)


def test_schools_of_two_pupils_do_not_move_them():
    data = shared("data/chem97_school_va.csv")
    found = [
        prior_df(rows["estimate"], rows["se"], rows["df"]) for rows in (data, data[data["df"] > 1])
    ]
    assert found == pytest.approx([23, 23], abs=2)


def test_a_model_from_before_the_audit_says_so_even_when_saved_again(tmp_path):
    old = ebci.load(TESTS / "fixtures/format1/default.json")
    old.save(tmp_path / "again.json")
    assert "Fit it again" in words(old)
    assert words(ebci.load(tmp_path / "again.json")) == words(old)
    assert "Fit it again" not in words(ebci.load(TESTS / "fixtures/format1/published.json"))


@pytest.mark.compiled
@pytest.mark.parametrize("df", [2, 4])
def test_noisy_errors_alone_raise_no_alarm(df):
    rng = np.random.default_rng(0)
    sigma, effect = np.exp(0.5 * rng.standard_normal(5000)), 0.3 * rng.standard_normal(5000)
    y, se = (
        effect + sigma * rng.standard_normal(5000),
        sigma * np.sqrt(rng.chisquare(df, 5000) / df),
    )
    result = ebci.intervals(y, se, df=df)
    assert covered(result, effect).mean() > 0.95
    assert not any(word in words(result) for word in ("widened", "heavy"))


def test_the_standard_error_as_a_covariate_is_advised_against():
    y, se, X = sample(50, 1)
    data = {"y": y, "s": se, "x": X[:, 0]}
    assert "uses the standard error, s." in words(ebci.fit("y ~ np.log(s)", "s", data=data))
    assert "uses the standard error" not in words(ebci.fit("y ~ x", "s", data=data))
