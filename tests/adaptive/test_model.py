"""Hard inputs, and what a fitted model does besides scoring."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest

import ebci
from ebci import Status, adaptive
from tests.adaptive.common import coverage, draw

Y, SE, EFFECTS = draw("tenth", 1000)


@pytest.fixture(scope="module")
def result():
    return adaptive.intervals(Y, SE)


def assert_same(a, b, **tolerance):
    for name in ("estimate", "lower", "upper", "shrinkage", "status"):
        np.testing.assert_allclose(getattr(a, name), getattr(b, name), **tolerance or {"rtol": 0})


@pytest.mark.parametrize("wild", [1e3, -1e12])
@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.compiled
def test_one_wild_row_costs_the_others_little(result, wild, offset):
    found = adaptive.intervals(np.append(Y, wild) + offset, np.append(SE, 1))
    assert found.estimate[-1] == pytest.approx(wild + offset, abs=0.1)
    assert found.half_length[:-1].mean() < 1.15 * result.half_length.mean()
    np.testing.assert_allclose(found.estimate[:-1] - offset, result.estimate, atol=0.5)


@pytest.mark.parametrize("wild", [1e9, -1e15, 9.97e36])
@pytest.mark.compiled
def test_a_fill_value_among_equal_errors_costs_the_others_little(wild):
    """All the other rows then fall into one cell."""
    y = draw("tenth", 1000, spread=0)[0]
    found, clean = adaptive.intervals(np.append(y, wild), 1), adaptive.intervals(y, 1)
    assert found.half_length[:-1].mean() < 1.15 * clean.half_length.mean()


@pytest.mark.parametrize("terms", ["1", "0"])
@pytest.mark.parametrize("options", [{}, {"df": 20}])
@pytest.mark.compiled
def test_the_prior_is_centred_on_an_offset(tmp_path, terms, options):
    frame = pd.DataFrame({"gap": Y, "se": SE, "before": 5 * np.cos(np.arange(1000))})
    frame["y"] = frame["gap"] + frame["before"]
    found = adaptive.intervals(f"y ~ {terms} + offset(before)", "se", data=frame, **options)
    gaps = adaptive.intervals(f"gap ~ {terms}", "se", data=frame, **options)
    # The two fits have different cells, each a quarter of an error wide.
    assert np.all(abs(found.estimate - frame["before"] - gaps.estimate) < SE / 8)
    assert found.half_length.mean() == pytest.approx(gaps.half_length.mean(), rel=0.05)
    found.model.save(tmp_path / "model.json")
    assert_same(ebci.load(tmp_path / "model.json").intervals(data=frame, **options), found)


@pytest.mark.compiled
def test_a_saved_prior_that_ignored_its_offset_scores_as_it_did(result):
    frame = pd.DataFrame({"y": Y, "se": SE, "before": 5.0})
    layout = adaptive.fit("y ~ offset(before)", "se", data=frame)._layout
    old = adaptive.AdaptiveModel._from_state(layout, result.model._state())
    assert_same(pickle.loads(pickle.dumps(old)).intervals(data=frame), result)


def test_a_model_names_the_arguments_that_it_takes():
    model = adaptive.fit([0, 2, 1, 9, 4, 0], family="poisson")
    with pytest.raises(TypeError, match="take no y=, only counts, exposure"):
        model.intervals(y=3)


def test_a_prior_around_zero_shows_no_rounding_error():
    assert "median 0," in repr(adaptive.fit(Y[:50], SE[:50], intercept=False).prior)


@pytest.mark.parametrize("wild", [[1e3], [-1e12], [1e9, 1e6, 1e3]])
@pytest.mark.parametrize("options", [{}, {"df": 20}])
def test_wild_rows_do_not_tilt_the_regression(tmp_path, wild, options):
    x, k = np.random.default_rng(1).normal(size=1000), len(wild)
    y = np.append(wild, (Y + 2 * x)[k:])
    found, clean = (adaptive.intervals(each, SE, x, **options) for each in (y, Y + 2 * x))
    np.testing.assert_allclose(found.estimate[:k], wild, atol=0.5)
    np.testing.assert_allclose(found.baseline, 2 * x, atol=0.3)
    assert coverage(found, EFFECTS + 2 * x) > 0.94
    assert found.half_length.mean() < 1.1 * clean.half_length.mean()
    assert (found.model.n, found.model.regression.n) == (1000, 1000 - k)
    assert f"wild rows {k}," in " ".join(found.summary().split())
    found.model.save(tmp_path / "model.json")
    assert_same(ebci.load(tmp_path / "model.json").intervals(y, SE, x, **options), found)


@pytest.mark.compiled
def test_many_codes_for_missing_do_not_tilt_the_regression():
    y, se, _ = draw("tenth", 50_000, spread=0)
    X = np.random.default_rng(1).normal(size=(len(y), 2))
    clean = adaptive.intervals((y + X[:, 0])[5000:], 1, X[5000:])
    found = adaptive.intervals(np.where(np.arange(len(y)) < 5000, -999, y + X[:, 0]), se, X)
    np.testing.assert_allclose(found.model.regression.delta, [0, 1, 0], atol=0.03)
    assert found.half_length[5000:].mean() < 1.1 * clean.half_length.mean()


@pytest.mark.compiled
def test_a_wild_row_spares_its_own_category_and_the_other_groups():
    frame = pd.DataFrame({"y": Y, "se": SE, "kind": list("abcd") * 250, "g": np.arange(1000) > 499})
    clean = adaptive.intervals("y ~ kind", "se", by="g", data=frame)
    frame.loc[0, "y"] = 1e7
    found = adaptive.intervals("y ~ kind", "se", by="g", data=frame)
    assert found.model.regression.n.tolist() == [499, 500]
    assert found.half_length[4:500:4].mean() < 1.1 * clean.half_length[4:500:4].mean()
    np.testing.assert_allclose(found.upper[500:], clean.upper[500:], atol=1e-6)


@pytest.mark.compiled
@pytest.mark.parametrize("huge", [10**4, 10**9])
@pytest.mark.parametrize("slope", [0, 0.3])
def test_one_huge_count_costs_the_others_little(huge, slope):
    rng = np.random.default_rng(0)
    size, x = rng.integers(20, 300, 2000), rng.normal(size=2000)
    rate = np.where(rng.random(2000) < 0.1, 0.4, 0.08) * np.exp(slope * x)
    counts, X = rng.poisson(rate * size), x if slope else None
    clean = adaptive.intervals(counts, size, X, family="poisson")
    found = adaptive.intervals(np.append(huge, counts[1:]), size, X, family="poisson")
    assert found.lower[0] < huge / size[0] < found.upper[0]
    assert coverage(found, rate) > 0.94
    assert found.half_length[1:].mean() < 1.1 * clean.half_length[1:].mean()


def test_a_wild_proportion_that_leaves_the_linear_model_without_a_fit():
    rng = np.random.default_rng(0)
    x, trials = rng.normal(size=200), rng.integers(5_000, 300_000, 200)
    rate = np.append(1, (np.where(rng.random(200) < 0.1, 5e-4, 1e-4) * np.exp(0.3 * x))[1:])
    found = adaptive.intervals(rng.binomial(trials, rate), trials, x, family="binomial")
    assert np.isnan(found.model.linear.variance)
    assert coverage(found, rate) > 0.94
    assert np.median(found.half_length) < 0.7 * np.median(1.96 * np.sqrt(rate / trials))


@pytest.mark.parametrize(
    ("y", "se", "reason"),
    [
        (np.ones(500), 1.0, "would not shorten"),
        (Y[:10], SE[:10], "too few rows"),
        (np.where(np.arange(1000) % 2, Y, 0), SE, "vary less than their errors"),
    ],
)
def test_linear_answer_and_its_reason(y, se, reason):
    found = adaptive.intervals(y, se)
    assert_same(found, ebci.intervals(y, se))
    assert not found.model.adaptive
    assert reason in " ".join(found.summary().split())
    assert np.isfinite([found.sd, found.lfsr, found.expected_rank, found.prob_top(0.2)]).all()


@pytest.mark.parametrize(("factor", "has_prior"), [(1, True), (1.4, False)])
def test_overstated_errors_are_found_away_from_the_baseline(factor, has_prior):
    rng = np.random.default_rng(0)
    effect = rng.chisquare(1, 10_000)
    found = adaptive.intervals(rng.normal(effect), factor)
    assert found.model.adaptive == has_prior
    assert coverage(found, effect) > 0.94


@pytest.mark.parametrize("effects", [[-6, 6], [0, 10], [-20, 0, 20]])
def test_sharp_peaks_far_apart_do_not_pass_for_overstated_errors(effects):
    rng = np.random.default_rng(0)
    assert adaptive.fit(rng.normal(rng.choice(effects, 20_000)), 1.0).adaptive


def test_a_linear_answer_comes_with_its_cautions():
    y = 1.1**0.5 * np.random.default_rng(0).standard_normal(30_000)
    assert "small beside the noise" in adaptive.fit(y, 1.05).summary()


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("counts", [[0, 0, 1, 0, 2, 0, 0, 0, 1, 0], [0] * 300])
def test_few_or_no_events_get_the_count_family(family, counts):
    found = adaptive.intervals(counts, 20, family=family)
    assert_same(found, getattr(ebci, family).intervals(counts, 20))
    assert np.all(found.prob_above(-1) == 1)


def test_zero_rates_are_covered_whatever_their_covariates():
    rng = np.random.default_rng(0)
    x, sizes = rng.normal(size=600), rng.integers(5_000, 300_000, 600)
    rates = np.exp(x) * rng.gamma(2, 1, 600) * (rng.random(600) < 0.5)
    found = adaptive.intervals(rng.poisson(sizes * rates), sizes, x, family="poisson")
    assert found.model.adaptive
    assert np.all(found.lower[rates == 0] == 0)


def test_dispersion_divides_counts_and_sizes():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.where(rng.random(600) < 0.1, 40, 10))
    plain = adaptive.intervals(counts, 2, family="poisson")
    assert plain.model.adaptive
    spread = adaptive.intervals(4 * counts, 8, family="poisson", dispersion=4)
    assert_same(spread, plain, rtol=1e-6)


def test_placeholders_leave_the_others_alone(result):
    found = adaptive.intervals(np.append(Y, np.zeros(700)), np.append(SE, np.full(700, 1e6)))
    np.testing.assert_allclose(found.half_length[:1000].mean(), result.half_length.mean(), rtol=0.1)
    assert np.isfinite(found.upper).all()


@pytest.mark.parametrize("options", [{}, {"df": 6}, {"X": np.sin(np.arange(1000))}])
@pytest.mark.compiled
def test_odd_rows_get_the_usual_statuses(options):
    y, se = Y.copy(), SE.copy()
    y[0], se[1], se[2], se[3], y[4] = np.nan, 0, np.inf, -1, np.inf
    found = adaptive.intervals(y, se, on_invalid="flag", **options)
    assert found.model.adaptive
    usual = ebci.intervals(y, se, on_invalid="flag", **options)
    np.testing.assert_array_equal(found.status, usual.status)
    for values in (found.sd, found.lfsr, found.expected_rank, found.prob_above(0)):
        np.testing.assert_array_equal(np.isnan(values), np.isnan(usual.estimate))
    with pytest.raises(ValueError, match="row 3"):
        found.model.intervals(y, se, **options)


@pytest.mark.parametrize("error", [1e4, np.inf])
def test_a_row_without_information_has_the_prior(error):
    y, se = np.append(Y, 3), np.append(SE, error)
    found = adaptive.intervals(y, se)
    assert found.expected_rank[-1] == pytest.approx(0.5, abs=0.02)
    assert found.prob_top(0.1)[-1] == pytest.approx(0.1, abs=0.02)
    assert found.sd[-1] == pytest.approx(EFFECTS.std(), rel=0.15)
    y, se, _ = draw("normal", 1000)
    linear = adaptive.intervals(np.append(y, 3), np.append(se, error))
    assert linear.sd[-1] == pytest.approx(1, rel=0.15)


def test_summary_and_prior_explain_their_numbers(result):
    assert "for doubt about the prior" in " ".join(result.summary().split())
    assert "95% of the effects" in repr(result.model.prior)


@pytest.mark.compiled
def test_ten_thousand_groups():
    y, se, effects = draw("tenth", 60_000)
    by = np.minimum(np.arange(60_000) // 5, 10_000)
    found = adaptive.intervals(y, se, by=by)
    assert np.flatnonzero(found.model.adaptive).tolist() == [10_000]
    assert coverage(found, effects) > 0.94


@pytest.mark.compiled
def test_a_group_is_fitted_as_if_alone(result):
    y, se, _ = draw("two points", 500)
    both = adaptive.intervals(np.append(y, Y), np.append(se, SE), by=["a"] * 500 + ["b"] * 1000)
    np.testing.assert_allclose(both.upper[500:], result.upper, atol=1e-5)
    np.testing.assert_allclose(both.lfsr[500:], result.lfsr, atol=1e-5)
    assert both.model.prior[1].cdf(1) == pytest.approx(result.model.prior.cdf(1))
    own = both.above(0, within_groups=True).rows
    np.testing.assert_array_equal(own[own >= 500] - 500, result.above(0).rows)
    new = both.model.intervals([1.0, 1.0], 1.0, by=["b", "c"])
    assert new.status.tolist() == [Status.OK, Status.UNSHRUNK]


@pytest.mark.parametrize("scale", [-3.0, 1e-90, 1e90])
@pytest.mark.compiled
def test_units_do_not_matter(result, scale):
    found = adaptive.intervals(scale * Y, abs(scale) * SE)
    np.testing.assert_allclose(found.estimate / scale, result.estimate, atol=1e-6)
    np.testing.assert_allclose(found.half_length / abs(scale), result.half_length, rtol=1e-6)
    np.testing.assert_array_equal(found.apart_from(0).rows, result.apart_from(0).rows)


def test_new_rows_beyond_the_fitted_range_are_left_alone(result):
    y = np.array([-1e6, 40, 300])
    found = result.model.intervals(y, 1.0)
    np.testing.assert_allclose(found.estimate, y, atol=0.01)
    assert np.all((found.half_length > 1.95) & (found.half_length < 2.2))
    assert np.all(np.diff(result.model.intervals(np.linspace(-30, 30, 999), 1.0).estimate) > 0)


def test_a_row_scores_the_same_alone(result):
    assert result.model.intervals(Y[7], SE[7]).upper[0] == pytest.approx(result.upper[7], rel=1e-12)


@pytest.mark.parametrize("family", ["normal", "poisson", "binomial"])
def test_saving_and_pickling(tmp_path, family):
    counts = np.random.default_rng(0).binomial(100, np.where(EFFECTS, 0.5, 0.1))
    columns = (Y, SE) if family == "normal" else (counts, 100)
    model = adaptive.fit(*columns, family=family)
    model.save(tmp_path / "model.json")
    before = model.intervals(*columns, alpha=0.1)
    for copy in (ebci.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        after = copy.intervals(*columns, alpha=0.1)
        assert copy.adaptive
        assert_same(after, before)
        np.testing.assert_array_equal(after.lfsr, before.lfsr)


@pytest.mark.compiled
def test_prior_is_that_of_the_effects():
    y, se, effects = draw("student", 20_000)
    prior, shares = adaptive.fit(y + 3, se).prior, np.array([0.02, 0.25, 0.5, 0.9])
    np.testing.assert_allclose(prior.quantile(shares), np.quantile(effects + 3, shares), atol=0.2)
    np.testing.assert_allclose(prior.cdf(prior.quantile(shares)), shares, atol=1e-9)
    with pytest.raises(ValueError, match="between 0 and 1"):
        prior.quantile(2)


def test_thresholds_by_row_and_baseline(result):
    np.testing.assert_array_equal(result.above(np.zeros(1000)).rows, result.above("baseline").rows)
    limits = np.where(np.arange(1000) < 500, np.nan, 0.0)
    assert result.above(limits).rows.min() >= 500
    assert np.all(result.prob_above(1) <= result.prob_above(0))


def test_wrong_options_are_named(result):
    with pytest.raises(ValueError, match="share must be between"):
        result.prob_top(10)
    with pytest.raises(ValueError, match="family"):
        adaptive.fit(Y, SE, family="gamma")
    with pytest.raises(ValueError, match="df does not apply"):
        adaptive.fit([1, 2, 3], 5, family="binomial", df=3)
    with pytest.raises(ValueError, match="dispersion does not apply"):
        adaptive.fit(Y, SE, dispersion=3)


@pytest.mark.compiled
def test_threads_agree_and_memory_is_flat():
    y, se, _ = draw("tenth", 1_200_000)
    assert_same(adaptive.intervals(y, se, workers=3), adaptive.intervals(y, se))
    peaks = []
    for rows in (300_000, 1_200_000):
        tracemalloc.start()
        adaptive.fit(y[:rows], se[:rows])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.compiled
@pytest.mark.parametrize("wild", [1e3, 1e4, 1e7])
def test_a_wild_row_in_a_regression_leaves_the_probabilities_sound(wild):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    effect = 0.5 * x + 3 * rng.normal(size=3000) * (rng.random(3000) < 0.1)
    effect[0] = wild
    chance = ebci.adaptive.intervals(rng.normal(effect), 1.0, x).prob_above(0)
    assert chance.mean() == pytest.approx(0.5, abs=0.03)
    assert np.mean((chance - (effect > 0)) ** 2) < 0.25  # what always saying a half scores


@pytest.mark.compiled
@pytest.mark.parametrize(
    "family", [ebci.poisson.intervals, partial(adaptive.intervals, family="poisson")]
)
def test_equal_rates_of_overdispersed_counts_are_seldom_listed(family):
    rng, lists = np.random.default_rng(0), 0
    for _ in range(30):
        expected = 5 * np.exp(0.8 * rng.normal(size=2000))
        counts = rng.poisson(rng.gamma(expected / 4, 4))
        lists += len(family(counts, expected, dispersion=5).above(1)) > 0
    assert lists <= 3


@pytest.mark.compiled
def test_lists_hold_when_weakly_expressed_genes_are_noisier():
    rng, wrong = np.random.default_rng(0), []
    for _ in range(8):
        sd = 0.3 * np.sqrt(1 + 20 / np.maximum(rng.lognormal(5, 2, 8000), 2))
        effect = rng.normal(0, 1.5, 8000) * (rng.random(8000) < 0.02)
        se = sd * np.sqrt(rng.chisquare(2, 8000) / 2)
        listed = adaptive.intervals(rng.normal(effect, sd), se, df=2).apart_from(0)
        wrong.append(np.sum(effect[listed.rows] == 0) / max(len(listed), 1))
    assert np.mean(wrong) < 0.05
