import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ebci
from tests.linear.samples import assert_same, sample
from tests.tables import shared


def by_the_paper(y, se, X, weights, correction):
    w = weights / weights.sum()
    design = np.column_stack([np.ones(len(y)), X])
    delta = np.linalg.lstsq(design * np.sqrt(w)[:, None], y * np.sqrt(w), rcond=None)[0]
    e = y - design @ delta
    w2, w4 = e**2 - se**2, e**4 - 6 * se**2 * e**2 + 3 * se**4
    m2, m4 = w @ w2, w @ w4

    @mpmath.workdps(40)
    def posterior(m, terms):
        sd = mpmath.sqrt(w**2 @ (terms**2 - (w @ terms) ** 2) / (1 - w @ w))
        return float(m + sd * mpmath.npdf(m / sd) / mpmath.ncdf(m / sd))

    if correction == "none":
        return delta, m2, max(m4 / m2**2, 1)
    if correction == "fplib":
        mu2 = posterior(m2, w2)
        return delta, mu2, 1 + posterior(m4 - m2**2, w4 - 2 * mu2 * w2) / mu2**2
    mu2 = max(m2, 2 * (w**2 @ se**4) / (w @ se**2))
    return delta, mu2, max(m4 / mu2**2, 1 + 32 * (w**2 @ se**8) / (mu2**2 * (w @ se**4)))


@pytest.mark.parametrize("correction", ["pmt", "fplib", "none"])
@pytest.mark.parametrize("n", [12, 700])
@pytest.mark.parametrize("weighted", [False, True])
def test_moments_follow_the_paper(correction, n, weighted):
    y, se, X = sample(n, 4, seed=n + 1)
    y *= 3
    weights = 1 / (1 + se**2) if weighted else None
    model = ebci.fit(y, se, X, weights=weights, correction=correction)
    delta, mu2, kappa = by_the_paper(y, se, X, weights if weighted else np.ones(n), correction)
    assert_allclose([*model.delta, model.mu2, model.kappa], [*delta, mu2, kappa], rtol=1e-11)
    assert (model.gamma, model.n) == (0, n)


@pytest.mark.parametrize("noise", [0.9, 0.7, 0.2, 0.01])
@pytest.mark.parametrize("correction", ["pmt", "fplib"])
def test_estimates_that_vary_less_than_their_noise(noise, correction):
    rng = np.random.default_rng(3)
    y, se, X = noise * rng.standard_normal(400), np.ones(400), rng.standard_normal((400, 1))
    model = ebci.fit(y, se, X, correction=correction)
    _, mu2, kappa = by_the_paper(y, se, X, se, correction)
    assert_allclose([model.mu2, model.kappa], [mu2, kappa], rtol=1e-11 / noise**4)


def test_fplib_stays_positive_where_the_papers_variance_is_negative():
    y, se, X = sample(12, 4, seed=13)
    model = ebci.fit(y, se, X, weights=1 / se**2, correction="fplib")
    assert 0 < model.mu2 < 1
    assert 1 <= model.kappa < np.inf


def test_no_spread_without_a_correction_names_the_remedy():
    with pytest.raises(ValueError, match=r"mu2 is estimated as 0.*pmt"):
        ebci.fit([0.1, 0, -0.1, 0.2, 0], 1, correction="none")
    y = [0.1, 0, -0.1, 0.2, 0, 9, -9, 4, 0, 2]
    result = ebci.intervals(y, 1, by=[0] * 5 + [1] * 5, correction="none")
    assert result.status.tolist() == [ebci.Status.UNSHRUNK] * 5 + [ebci.Status.OK] * 5


def test_small_case():
    y, se = [-3, -1, 0, 0.5, 2, 6], [1, 1, 0.5, 2, 1, 1]
    result = ebci.intervals(y, se, alpha=0.1, kappa=np.inf, correction="pmt")
    expected = [1.5305289, 1.5305289, 0.8069309, 2.6090737, 1.5305289, 1.5305289]
    assert_allclose(result.half_length, expected, atol=1e-7)


def test_each_method_follows_its_formula():
    y, se, X = sample(30, 2, spread=2)
    model = ebci.fit(y, se, X, correction="pmt", mu2=0.7, kappa=4)
    snr, z = 0.7 / se**2, ebci.critical_value(0, alpha=0.1)
    w = snr / (1 + snr)
    formulas = {
        "robust": (w, w * ebci.critical_value(1 / snr, 4, 0.1)),
        "optimal": ebci.optimal_shrinkage(snr, 4, 0.1),
        "parametric": (w, z * np.sqrt(w)),
        "unshrunk": (1, z),
    }
    baseline = model.delta[0] + X @ model.delta[1:]
    for method, (shrinkage, half) in formulas.items():
        result = model.intervals(y, se, X, method=method, alpha=0.1)
        assert_allclose(result.half_length, half * se, rtol=1e-12)
        assert_allclose(result.shrinkage, shrinkage, rtol=1e-6 if method == "optimal" else 1e-13)
        assert_allclose(result.estimate, baseline + result.shrinkage * (y - baseline), rtol=1e-12)
        assert_allclose(result.upper - result.lower, 2 * half * se, rtol=1e-12)


def test_tstat_shrinks_the_ratio():
    y, se, X = sample(40, 1)
    result = ebci.intervals(y, se, X, tstat=True, correction="pmt")
    ratios = ebci.intervals(y / se, 1, X, correction="pmt")
    assert_allclose(result.estimate, ratios.estimate * se, rtol=1e-12)
    assert_allclose(result.half_length, ratios.half_length * se, rtol=1e-12)


def test_zero_weights_leave_rows_out_of_the_fit_but_score_them():
    y, se, X = sample(40, 1)
    weights = (np.arange(40) >= 5) * 1.0
    result = ebci.intervals(y, se, X, weights=weights, correction="pmt")
    assert_same(result, ebci.fit(y[5:], se[5:], X[5:], correction="pmt").intervals(y, se, X))


def test_one_dominant_weight_does_not_make_columns_collinear():
    y, se, X = sample(40, 2)
    weights = np.ones(40)
    weights[3] = 1e15
    model = ebci.fit(y, se, X, weights=weights, correction="pmt")
    through_that_row = np.linalg.lstsq(X - X[3], y - y[3], rcond=None)[0]
    assert_allclose(model.delta[1:], through_that_row, rtol=1e-9)


class TestNeighbourhoods:
    @pytest.fixture
    def zones(self):
        data = shared("data/cz.csv")
        data = data[~np.isnan(data.theta25)]
        rows = data.theta25, data.se25, data.stayer25
        return ebci.fit(*rows, weights=1 / data.se25**2, correction="pmt"), rows

    def test_parameters(self, zones):
        model, (_, se, _) = zones
        assert_allclose(model.delta, [-1.4407519280402459, 0.0324467618190599], rtol=1e-12)
        assert_allclose([model.mu2, model.kappa], [0.0062438666395313, 778.5337479611353], 1e-11)
        assert round(np.mean(model.mu2 / se**2), 3) == 0.142
        assert "778.5 (set by its floor)" in model.summary()

    @pytest.mark.parametrize(
        ("method", "column", "mean_length", "mean_shrinkage"),
        [
            ("robust", "len_eb", 0.195, 0.093),
            ("optimal", "len_op", 0.149, 0.191),
            ("parametric", "len_pa", 0.123, 0.093),
            ("unshrunk", "len_us", 0.786, 1),
        ],
    )
    def test_intervals(self, zones, method, column, mean_length, mean_shrinkage):
        model, rows = zones
        result = model.intervals(*rows, alpha=0.1, method=method)
        assert round(result.half_length.mean(), 3) == mean_length
        assert round(result.shrinkage.mean(), 3) == mean_shrinkage
        from_r = shared("reference/cz_theta25.csv")
        assert_allclose(result.half_length, from_r[column], rtol=1e-7 if "op" in column else 1e-10)
        if method == "robust":
            assert_allclose(result.estimate, from_r.th_eb, atol=1e-10)

    def test_worst_noncoverage_of_the_parametric_interval(self, zones):
        model, rows = zones
        worst = model.parametric_noncoverage(*rows, alpha=0.1)
        assert round(worst.mean(), 3) == 0.227
        assert_allclose(worst, shared("reference/cz_theta25.csv").ncov_pa, atol=3e-5)


@pytest.mark.parametrize("tstat", [False, True])
@pytest.mark.parametrize("shift", [0, 3, 8, 30, 1e4])
def test_the_moments_keep_their_digits_wherever_the_mean_lies(shift, tstat):
    y, se, _ = sample(500)
    y = y + shift * (se if tstat else 1)
    model = ebci.fit(y, se, correction="none", tstat=tstat)
    r, v = (y / se, 1) if tstat else (y, se**2)
    r = r - r.mean()
    mu2 = np.mean(r**2 - v)
    expected = mu2, np.mean(r**4 - 6 * v * r**2 + 3 * v**2) / mu2**2
    assert_allclose((model.mu2, model.kappa), expected, rtol=1e-11)
