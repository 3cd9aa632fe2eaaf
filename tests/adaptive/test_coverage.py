"""What the family promises, in seeded simulations and on real data."""

import numpy as np
import pytest
from scipy import stats

import ebci
from ebci import adaptive
from tests import tables
from tests.adaptive.common import coverage, draw

pytestmark = pytest.mark.compiled


def relative_length(result, other, se):
    return np.mean(result.half_length / se) / np.mean(other.half_length / se)


@pytest.mark.parametrize(
    ("law", "longest"),
    [("tenth", 0.65), ("fiftieth", 0.35), ("two points", 0.5), ("cauchy", 1.02), ("normal", 1.02)],
)
def test_intervals_cover_and_are_short(law, longest):
    y, se, effects = draw(law, 10_000)
    result = adaptive.intervals(y, se)
    assert coverage(result, effects) > 0.94
    assert relative_length(result, ebci.intervals(y, se), se) < longest


@pytest.mark.parametrize("alpha", [0.2, 0.01])
def test_other_levels(alpha):
    y, se, effects = draw("student", 6000, spread=0)
    assert 0.6 * alpha < 1 - coverage(adaptive.intervals(y, se, alpha=alpha), effects) < 1.2 * alpha


def test_many_small_groups_cover_and_are_never_longer():
    y, se, effects = draw("student", 4500)
    by = np.arange(4500) // 150
    result, linear = adaptive.intervals(y, se, by=by), ebci.intervals(y, se, by=by)
    assert 0 < result.model.adaptive.sum() < 30
    assert coverage(result, effects) > 0.94
    assert np.all(np.bincount(by, result.half_length) < 1.02 * np.bincount(by, linear.half_length))


def test_effects_that_move_with_the_errors():
    y, se, effects = draw("tenth", 3000, spread=1)
    shift, noisiest = 0.6 * se * (se > np.quantile(se, 0.8)), se > np.quantile(se, 0.8)
    result = adaptive.intervals(y + shift, se)
    covered = (result.lower <= effects + shift) & (effects + shift <= result.upper)
    assert covered.mean() > 0.94
    assert covered[noisiest].mean() > 0.85


def test_noisy_errors():
    y, se, effects = draw("tenth", 3000)
    noisy = se * np.sqrt(np.random.default_rng(1).chisquare(4, 3000) / 4)
    result = adaptive.intervals(y, noisy, df=4)
    assert result.model.adaptive
    assert coverage(result, effects) > 0.94
    assert np.mean(effects[result.apart_from(0).rows] == 0) < 0.1


@pytest.mark.parametrize(
    ("family", "law"),
    [
        ("poisson", lambda rng, n: np.exp(4 * rng.normal(size=n))),
        ("poisson", lambda rng, n: rng.gamma(2, 1000, n) * (rng.random(n) < 0.7)),
        ("poisson", lambda rng, n: np.append(1e8, rng.choice([1e-3, 4e-3], n - 1))),
        ("binomial", lambda rng, n: rng.beta(0.2, 0.2, n)),
        ("binomial", lambda rng, n: rng.choice([0, 0.5, 1], n)),
    ],
)
def test_rates_at_a_bound_and_far_from_the_baseline(family, law):
    rng = np.random.default_rng(0)
    rates, sizes = law(rng, 3000), rng.integers(5_000, 300_000, 3000)
    counts = rng.poisson(sizes * rates) if family == "poisson" else rng.binomial(sizes, rates)
    assert coverage(adaptive.intervals(counts, sizes, family=family), rates) > 0.94


def test_covariates():
    y, se, effects = draw("tenth", 3000)
    X = np.random.default_rng(1).normal(size=(3000, 2))
    trend = X @ [2, -1] + 5
    result = adaptive.intervals(y + trend, se, X)
    assert coverage(result, effects + trend) > 0.94
    assert relative_length(result, ebci.intervals(y + trend, se, X), se) < 0.75
    np.testing.assert_allclose(result.baseline, trend, atol=0.3)


@pytest.mark.parametrize("slope", [0, 0.3])
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_counts(family, slope):
    rng = np.random.default_rng(0)
    size, x = rng.integers(1, 300, 2000), rng.uniform(-1, 1, 2000)
    rate = np.where(rng.random(2000) < 0.1, 0.4, 0.08) * np.exp(slope * x)
    counts = rng.poisson(rate * size) if family == "poisson" else rng.binomial(size, rate)
    X = x if slope else None
    result = adaptive.intervals(counts, size, X, family=family)
    linear = getattr(ebci, family).intervals(counts, size, X)
    assert coverage(result, rate) > 0.94
    assert result.half_length.mean() < 0.7 * linear.half_length.mean()
    assert np.mean((result.estimate - rate) ** 2) < 0.6 * np.mean((linear.estimate - rate) ** 2)
    assert np.mean(result.sd**2) == pytest.approx(np.mean((result.estimate - rate) ** 2), rel=0.4)
    listed = result.above(0.2)
    assert len(listed) > 150
    assert np.mean(rate[listed.rows] <= 0.2) < 0.07


@pytest.mark.parametrize("spread", [0, 0.7])
def test_lists_keep_wrong_signs_down_and_are_long(spread):
    wrong = missed = listed = usual = 0
    for seed in range(3):
        y, se, effects = draw("tenth", 4000, seed, spread)
        found = adaptive.intervals(y, se).apart_from(0)
        own = effects[found.rows]
        listed, wrong = listed + len(found), wrong + np.sum(own * y[found.rows] <= 0)
        missed += np.sum((own < found.lower) | (own > found.upper))
        usual += np.sum(stats.false_discovery_control(2 * stats.norm.sf(abs(y / se))) < 0.05)
    allowed = 0.05 * listed + 2 * np.sqrt(0.05 * listed)
    assert max(wrong, missed) < allowed
    assert listed > 0.85 * usual


def test_nothing_is_listed_under_the_global_null():
    lists = [adaptive.intervals(*draw("null", 300, seed)[:2]).above(0) for seed in range(20)]
    assert sum(map(bool, lists)) <= 1
    y, se, _ = draw("null", 6000)
    assert not adaptive.intervals(y, se, by=np.arange(6000) % 30).apart_from(0)


def test_selected_rows_cover():
    y, se, effects = draw("tenth", 20_000)
    picked = (abs(y / se) > 2) & (abs(y / se) < 2.6)  # mostly flukes, with many real effects
    result = adaptive.intervals(y, se, selected=picked)
    covered = (result.lower <= effects) & (effects <= result.upper)
    assert 0.93 < covered[picked].mean() < 0.995
    batches = [slice(first, first + 2000) for first in range(0, 20_000, 2000)]
    parts = [result.model.intervals(y[b], se[b], selected=picked[b]) for b in batches]
    lower, upper = np.hstack([[part.lower, part.upper] for part in parts])
    assert 0.93 < ((lower <= effects) & (effects <= upper))[picked].mean() < 0.995


@pytest.mark.parametrize("law", ["half", "student", "normal"])
def test_probabilities_are_calibrated(law):
    y, se, effects = draw(law, 20_000)
    result = adaptive.intervals(y, se)
    right = effects * result.estimate > 0
    for chance, truth in ((1 - result.lfsr, right), (result.prob_above(1), effects > 1)):
        near = abs(chance - 0.85) < 0.1
        assert truth[near].mean() == pytest.approx(chance[near].mean(), abs=0.05)


@pytest.mark.parametrize("law", ["tenth", "normal"])
def test_ranks_are_calibrated(law):
    y, se, effects = draw(law, 5000)
    result, rank = adaptive.intervals(y, se), (stats.rankdata(effects) - 1) / 4999
    for fifth in np.split(np.argsort(result.expected_rank), 5):
        assert rank[fifth].mean() == pytest.approx(result.expected_rank[fifth].mean(), abs=0.025)
    top = result.prob_top(0.03)
    assert top.mean() == pytest.approx(0.03, abs=1e-4)
    assert np.mean(rank[top > 0.3] > 0.97) == pytest.approx(top[top > 0.3].mean(), abs=0.1)


def test_prostate_genes():
    z = tables.shared("data/prostate_z.csv")["z"]
    result = adaptive.intervals(z, 1.0)
    assert len(result.apart_from(0)) >= 20
    assert 2.9 < result.estimate.max() < z.max()


@pytest.mark.parametrize(
    "name", ["baseball_halves", "chem97_halves", "flight_delays", "upworthy_lift", "yeast_rnaseq"]
)
def test_held_out_halves(name):
    data = tables.shared(f"data/{name}.csv")
    y, se, held = data["estimate"], data["se"], data["held_estimate"]
    ours = adaptive.intervals(y, se).estimate

    def loss(estimate):
        return np.mean((estimate - held) ** 2 - data["held_se"] ** 2)

    assert loss(ours) < min(loss(data["ashr"]), 1.05 * loss(ebci.intervals(y, se).estimate))
    if name in ("upworthy_lift", "yeast_rnaseq"):
        top = np.argsort(-abs(ours))[:20]
        excess = np.sign(ours[top]) * (ours - held)[top]
        assert abs(excess.mean()) < 2 * stats.sem(excess)
