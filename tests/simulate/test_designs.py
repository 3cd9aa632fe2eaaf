import numpy as np
import pytest
from scipy import stats

import ebci
from ebci import simulate


def test_every_design_has_its_stated_moments():
    designs = simulate.designs()
    assert len(set(designs)) == 24
    for design in designs:
        effects = design.draw(300_000, seed=0)
        assert effects.mean() == pytest.approx(design.mean, abs=0.01)
        assert effects.var() == pytest.approx(design.mu2, rel=0.05)
        assert stats.kurtosis(effects, fisher=False) == pytest.approx(design.kappa, rel=0.1)


@pytest.mark.parametrize("alpha", [0.01, 0.05, 0.1])
@pytest.mark.parametrize("mu2", [0.1, 2.0])
def test_the_worst_laws_attain_the_worst_cases(mu2, alpha):
    *_, robust, parametric = simulate.designs(mu2, alpha=alpha)

    def misses(design, chi):
        bias = np.sqrt(design.kappa / mu2)
        far, near = (stats.norm.sf(chi - b) + stats.norm.sf(chi + b) for b in (bias, 0))
        return near + (far - near) / design.kappa

    assert misses(robust, ebci.critical_value(1 / mu2, alpha=alpha)) == pytest.approx(alpha)
    chi = stats.norm.isf(alpha / 2) * np.sqrt(1 + 1 / mu2)
    assert misses(parametric, chi) == pytest.approx(ebci.max_noncoverage(1 / mu2, chi))


@pytest.mark.parametrize("mu2", [0, -1, np.nan, np.inf, [], [1, 1e20]])
def test_impossible_variances_are_refused(mu2):
    with pytest.raises(ValueError, match="mu2 must hold"):
        simulate.designs(mu2)


def test_normal_errors_give_students_law():
    y, se = simulate.estimates(np.full(20_000, 5.0), 3.0, df=2.5, seed=0)
    assert stats.kstest((y - 5) / se, stats.t(2.5).cdf).pvalue > 0.001
    assert stats.kstest((y - 5) / 3, "norm").pvalue > 0.001


@pytest.mark.parametrize("draws", [2, 10, 250])
def test_skewed_errors_match_samples_drawn_in_full(draws):
    sample = (np.random.default_rng(1).chisquare(3, (8000, draws)) - 3) * np.sqrt(draws / 6)
    mean, error = sample.mean(1), stats.sem(sample, axis=1)
    y, se = simulate.estimates(np.zeros(8000), df=draws - 1, errors="chi2", seed=0)
    for ours, theirs in (y, mean), (se, error), (y / se, mean / error):
        assert stats.ks_2samp(ours, theirs).pvalue > 0.001
    assert np.corrcoef(y, se)[0, 1] == pytest.approx(np.corrcoef(mean, error)[0, 1], abs=0.04)


@pytest.mark.parametrize(("errors", "skewness"), [("normal", 0), ("chi2", np.sqrt(8 / 3))])
def test_infinite_df_means_a_known_error(errors, skewness):
    y, se = simulate.estimates(np.zeros((20_000, 2)), 2.0, df=[np.inf, 4], errors=errors, seed=0)
    assert np.all(se[:, 0] == 2)
    assert se[:, 1].std() > 0.5
    assert y.std(0) == pytest.approx(2, rel=0.03)
    assert stats.skew(y[:, 0]) == pytest.approx(skewness, abs=0.15)


@pytest.mark.parametrize("errors", ["normal", "chi2"])
def test_a_single_effect_gets_a_single_estimate(errors):
    y, se = simulate.estimates(1.0, 0.0, df=3, errors=errors)
    assert (y, se) == (1, 0)


@pytest.mark.parametrize(
    "options", [{"se": -1}, {"se": np.nan}, {"df": 0}, {"df": np.nan}, {"errors": "cauchy"}]
)
def test_impossible_noise_is_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        simulate.estimates([0.0, 1.0], **options)
