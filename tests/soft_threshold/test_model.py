import pickle

import numpy as np
import pandas as pd
import pytest

import ebci
from bench.board import Design, judge
from ebci import Status, soft_threshold as soft
from ebci._backend import threshold as kernel
from tests.results import covered, ends
from tests.tables import shared

Z = 1.959963984540054


def coverage(result, theta):
    return covered(result, theta).mean()


def known(mu2):
    return soft.fit([], [], intercept=False, mu2=mu2)


def sample(n=60, seed=0):
    rng = np.random.default_rng(seed)
    x, se = rng.normal(size=n), rng.uniform(1.5, 2, n)
    return x + rng.laplace(0, 0.7, n) + se * rng.normal(size=n), se, x


def worst_effects(rng, snr, size):
    law = soft.worst_case(snr, soft.critical_value(snr), tolerance=1e-4)
    return rng.choice(law.support, size, p=law.probability) * rng.choice([-1, 1], size)


def test_intervals_are_the_calibrated_sets_in_the_units_of_y():
    y, se = np.array([5.0, -1, 0, -30]), np.array([2.0, 3, 4, 2.5])
    result = known(3).intervals(y, se)
    expected = soft.credible_set(y / se, 3 / se**2, soft.critical_value(3 / se**2))
    np.testing.assert_allclose(ends(result), se * np.array(expected), rtol=0, atol=1e-6)
    assert result.estimate[0] == pytest.approx(1.7340, abs=1e-4)
    np.testing.assert_allclose(result.shrinkage * y, result.estimate)


def test_moments_are_those_of_the_linear_model():
    y, se, x = sample()
    ours, linear = soft.fit(y, se, x), ebci.fit(y, se, x)
    assert (ours.mu2, ours.gamma, *ours.delta) == (linear.mu2, linear.gamma, *linear.delta)
    assert "soft thresholding" in ours.summary()
    assert "kappa" not in ours.summary()


@pytest.mark.parametrize("snr", [0.1, 0.4])
def test_the_worst_law_is_missed_alpha_of_the_time(snr):
    rng = np.random.default_rng(2)
    theta = worst_effects(rng, snr, 300_000)
    result = known(snr).intervals(theta + rng.normal(size=theta.size), 1)
    assert coverage(result, theta) == pytest.approx(0.95, abs=0.0015)


@pytest.mark.compiled
@pytest.mark.parametrize(("n", "covariates"), [(10, 0), (20, 10), (200, 1)])
@pytest.mark.parametrize("snr", [0.1, 2])
def test_coverage_with_estimated_moments(n, covariates, snr):
    rng, size = np.random.default_rng(3), 30_000
    signs, X = rng.choice([-1, 1], size), rng.normal(size=(size, covariates))
    spikes = signs * (rng.random(size) < 0.05) * np.sqrt(snr / 0.05)
    for theta in (worst_effects(rng, snr, size), spikes, signs * np.sqrt(snr)):
        y = theta + rng.normal(size=size)
        result = soft.intervals(y, 1, X if covariates else None, by=np.arange(size) // n)
        assert coverage(result, theta) > 0.945


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("design", "length"),
    [
        (Design(500, 1, "se", "se"), 0.83),
        (Design(60, 1.5, sd="se"), 0.77),
        (Design(200, 0.5, twist="placeholders"), 0.75),
        (Design(200, 1, "a step", covariates=2, twist="new rows"), 0.78),
        (Design(200, 0.7, "log se/2", "√se", df=10), 0.79),
    ],
    ids=str,
)
def test_coverage_where_effects_and_errors_are_related(design, length):
    line = judge(design, "soft_threshold", 5000)
    assert line.coverage > 94.3
    assert min(line.noisiest, line.most_precise) > 91
    assert line.length < length


@pytest.mark.compiled
def test_coverage_with_noisy_standard_errors():
    rng, size = np.random.default_rng(4), 20_000
    theta = worst_effects(rng, 2, size)
    y, se = theta + rng.normal(size=size), np.sqrt(rng.chisquare(3, size) / 3)
    assert coverage(soft.intervals(y, se, df=3, by=np.arange(size) // 200), theta) > 0.945


@pytest.mark.compiled
def test_selected_rows_get_the_lower_level_and_are_covered():
    rng, size = np.random.default_rng(5), 200_000
    theta, se = rng.normal(0, 0.5, size), np.exp(rng.normal(0, 0.5, size))
    y = theta + se * rng.normal(size=size)
    top = y > np.sort(y)[-2001]
    result = soft.intervals(y, se, selected=top)
    assert np.mean((result.lower > theta)[top] | (result.upper < theta)[top]) < 0.05
    expected = result.model.intervals(y[top], se[top], alpha=0.0005)
    np.testing.assert_allclose(ends(result)[:, top], ends(expected), rtol=1e-12)


def test_odd_rows():
    y, se = [1, np.nan, 2, 3, 4, np.inf], [3, 1, 0, np.inf, -1, 1]
    result = known(2).intervals(y, se, on_invalid="flag")
    names = ["OK", "MISSING", "EXACT", "NO_INFORMATION", "INVALID", "INVALID"]
    assert [Status(code).name for code in result.status] == names
    np.testing.assert_allclose(ends(result)[:, 2:4].T, [[2, 2, 2], [0, -(40**0.5), 40**0.5]])
    assert np.isnan(ends(result)[:, [1, 4, 5]]).all()
    assert known(2).intervals([np.nan], 1).status == Status.MISSING
    assert len(known(2).intervals([], [])) == 0
    with pytest.raises(ValueError, match=r"se is -1\.0 in row 4"):
        known(2).intervals(y, se)


def test_extreme_errors_give_the_limits():
    for se in (1e9, 1e200):
        np.testing.assert_allclose(
            ends(known(1).intervals(5, se)).T, [[0, -(20**0.5), 20**0.5]], 1e-6
        )
    for se in (1e-12, 1e-200):
        np.testing.assert_allclose(ends(known(1).intervals(0, se)).T / se, [[0, -Z, Z]], 1e-6)
    assert ends(known(1).intervals(1e200, 1e-200)).tolist() == [[1e200]] * 3


def test_an_empty_set_gives_the_estimate_and_is_flagged():
    result = known(1e-6).intervals([0, 2000], 1)
    assert result.status.tolist() == [Status.OK, Status.EMPTY]
    np.testing.assert_allclose(ends(result)[:, 1], 2000 - np.sqrt(2e6))
    assert "1 EMPTY" in result.summary()


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_units_do_not_matter(scale):
    y, se, x = sample()
    scaled = ends(soft.intervals(y * scale, se * scale, x)) / scale
    np.testing.assert_allclose(scaled, ends(soft.intervals(y, se, x)), atol=1e-8)


@pytest.mark.compiled
def test_a_row_does_not_depend_on_its_company():
    rng, size = np.random.default_rng(6), 150_000
    y, se = rng.normal(0, 3, size), np.exp(rng.normal(0, 2, size))
    together = ends(known(1).intervals(y, se, workers=2))
    for row in range(0, size, 9973):
        kernel.depth_table.cache_clear()
        assert (ends(known(1).intervals(y[row], se[row]))[:, 0] == together[:, row]).all()


def test_tables_groups_and_saved_models(tmp_path):
    y, se, x = sample()
    frame = pd.DataFrame({"y": y, "se": se, "x": x, "g": ["a"] * 58 + ["b"] * 2})
    result = soft.intervals("y ~ x", "se", by="g", data=frame)
    np.testing.assert_allclose(ends(result)[:, :58], ends(soft.intervals(y[:58], se[:58], x[:58])))
    assert (result.status[58:] == Status.UNSHRUNK).all()
    np.testing.assert_allclose(result.upper[58:], (y + Z * se)[58:])
    result.model.save(tmp_path / "model.json")
    for model in (ebci.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(result.model))):
        pd.testing.assert_frame_equal(model.intervals(data=frame).to_frame(), result.to_frame())


def test_methods_out_and_refusals():
    y, se, _ = sample()
    earlier = soft.intervals(y, se, method="unshrunk")
    np.testing.assert_allclose(earlier.half_length, Z * se)
    fresh = soft.intervals(y, se)
    assert (soft.intervals(y, se, out=earlier).half_length == fresh.half_length).all()
    with pytest.raises(ValueError, match="'robust', 'unshrunk'"):
        soft.intervals(y, se, method="optimal")
    with pytest.raises(ValueError, match="alpha down to 1e-16"):
        soft.intervals(y, se, alpha=1e-20)


@pytest.mark.compiled
def test_commuting_zones():
    zones = shared("data/cz.csv")
    result = soft.intervals(zones.theta25, zones.se25, zones.stayer25)
    ok = result.status == Status.OK
    assert ok.sum() == 595
    assert ((result.lower < result.estimate) & (result.estimate < result.upper))[ok].all()
    assert result.half_length[ok].mean() < 0.5 * Z * zones.se25[ok].mean()
