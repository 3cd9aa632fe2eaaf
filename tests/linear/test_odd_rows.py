import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ebci
from ebci import Status
from tests.linear.samples import CORRECTIONS, FLOATS, METHODS, assert_same, degrees, sample

NAN, INF = np.nan, np.inf
ODD = [
    (NAN, 1, 0, Status.MISSING),
    (1, NAN, 0, Status.MISSING),
    (1, 1, NAN, Status.MISSING),
    (NAN, -1, INF, Status.MISSING),
    (5, 0, 0, Status.EXACT),
    (5, INF, 2, Status.NO_INFORMATION),
    (1, -1, 0, Status.INVALID),
    (INF, 1, 0, Status.INVALID),
    (1, 0, -INF, Status.INVALID),
]


@pytest.mark.parametrize("correction", CORRECTIONS)
@pytest.mark.parametrize("method", METHODS)
def test_odd_rows_get_their_status_and_leave_the_rest_alone(correction, method):
    clean = np.column_stack(sample(20, 1))
    options = {"correction": correction, "method": method, "on_invalid": "flag"}
    result = ebci.intervals(*np.vstack([np.array(ODD)[:, :3], clean]).T, **options)
    alone = ebci.intervals(*clean.T, **options)
    assert_same(result, alone, slice(len(ODD), None))
    assert result.status[: len(ODD)].tolist() == [row[3] for row in ODD]
    values = np.array([getattr(result, name) for name in FLOATS])
    assert np.isnan(values[:, [0, 1, 2, 3, 6, 7, 8]]).all()
    assert values[:, 4].tolist() == [5, 5, 5, 0, 1]
    assert "29 (20 OK, 4 MISSING, 1 EXACT, 1 NO_INFORMATION, 3 INVALID)" in result.summary()
    means = [
        [line for line in r.summary().splitlines() if "On average" in line] for r in (result, alone)
    ]
    assert means[0] == means[1]


@pytest.mark.parametrize("options", [{}, {"correction": "pmt"}, {"kappa": INF}, {"df": 5}])
@pytest.mark.parametrize("method", METHODS[:3])
def test_no_information_gives_the_limit(options, method):
    model = ebci.fit(*sample(30, 1), **options)
    rows = {"y": [7, 7], "se": [INF, 1e15], "X": [2, 2], "df": options.get("df")}
    result = model.intervals(**rows, method=method)
    limit = model.intervals(**rows, method="robust" if method == "optimal" else method)
    assert result.shrinkage[0] == 0
    assert_allclose(result.estimate[0], model.delta @ [1, 2], rtol=1e-13)
    assert_allclose(result.half_length[0], limit.half_length[1], rtol=1e-10)


def test_no_information_has_chebyshevs_bound():
    model = ebci.fit([], [], intercept=False, mu2=4, kappa=INF)
    assert_allclose(model.intervals(3.0, INF).upper, 2 / np.sqrt(0.05), rtol=1e-13)
    assert model.intervals(3.0, INF, method="unshrunk").upper == INF


@pytest.mark.parametrize("correction", ["finite", "pmt"])
@pytest.mark.parametrize("method", METHODS)
def test_tiny_errors_keep_their_own_interval(correction, method):
    model = ebci.fit(*sample(30), correction=correction, intercept=False)
    se = np.array([1e-12, 1e-40, 1e-90, 1e-250])
    result = model.intervals(np.full(4, 3.0), se, method=method)
    assert_array_equal(result.estimate, 3)
    result = model.intervals(np.zeros(4), se, method=method)  # near 0, the ends keep the length
    assert_allclose(result.half_length, stats.norm.isf(0.025) * se, rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"df": 9}, {"correction": "pmt"}])
@pytest.mark.parametrize("huge", [1e12, 1e60, 1e300])
def test_a_huge_error_gives_finite_results(options, huge):
    y, se, _ = sample(200)
    y[0], se[0] = 1e11, huge
    result = ebci.intervals(y, se, **options)
    assert np.isfinite([result.lower, result.upper]).all()
    assert np.all(result.half_length > 0)


@pytest.mark.parametrize(
    ("role", "value", "options"),
    [
        ("y", -INF, {}),
        ("se", -0.5, {}),
        ("df", 0.0, {}),
        ("X", INF, {}),
        ("weights", -2.0, {"correction": "pmt"}),
        ("weights", INF, {"correction": "pmt"}),
    ],
)
def test_invalid_values_name_the_column_the_row_and_the_value(role, value, options):
    columns = dict(zip(("y", "se", "X"), sample(200_000, 1), strict=True))
    columns.setdefault(role, np.ones(200_000))[[150_000, 150_007]] = value
    with pytest.raises(ValueError, match=rf"(?i)^{role}.* is {value} in row 150000"):
        ebci.fit(**columns, **options)


def test_scoring_refuses_invalid_rows_too():
    model = ebci.fit(*sample(20))
    with pytest.raises(ValueError, match=r"se is -1.0 in row 1"):
        model.intervals([1, 2], [1.0, -1.0])
    with pytest.raises(ValueError, match=r"se is -1.0 in row 0"):
        model.intervals(1.0, -1.0)


def test_missing_comes_before_invalid():
    y, se, _ = sample(20)
    df = degrees(20)
    se[0], df[0] = NAN, 0
    assert ebci.intervals(y, se, df=df).status[0] == Status.MISSING


def test_weights_of_one_over_the_variance_allow_exact_rows():
    y, se, _ = sample(20)
    se[:2] = 0, INF
    with np.errstate(divide="ignore"):
        result = ebci.intervals(y, se, weights=1 / se**2, correction="pmt")
    assert result.status[:3].tolist() == [Status.EXACT, Status.NO_INFORMATION, Status.OK]


@pytest.mark.parametrize("df", [None, 4])
def test_small_and_unseen_groups_are_unshrunk(df):
    y, se, _ = sample(23)
    model = ebci.fit(y, se, by=["big"] * 20 + ["small"] * 3, df=df)
    assert np.isnan(model.mu2).tolist() == [False, True]
    result = model.intervals([1, 2, 3, 4], 2, by=["big", "small", "new", None], df=df)
    assert result.status.tolist() == [Status.OK, Status.UNSHRUNK, Status.UNSHRUNK, Status.MISSING]
    assert_array_equal(result.estimate[1:3], [2, 3])
    assert_allclose(result.half_length[1:3], 2 * stats.t.isf(0.025, df or INF), rtol=1e-9)


@pytest.mark.parametrize("correction", CORRECTIONS)
def test_three_rows_to_spare(correction):
    y, se, X = sample(6, 2)
    y *= 100
    assert ebci.fit(y, se, X, correction=correction).n == 6
    assert ebci.fit(y, se, np.column_stack([X, X]), correction=correction).n == 6
    with pytest.raises(ValueError, match=r"too few rows: 5 usable.*at least 6"):
        ebci.fit(y, [NAN, *se[1:]], X, correction=correction)
    fixed = {"mu2": 1, "kappa": 3, "correction": correction}
    assert_allclose(ebci.intervals(y[:3], se[:3], X[:3], **fixed).estimate, y[:3])
    with pytest.raises(ValueError, match=r"too few rows: 2 usable.*at least 3"):
        ebci.fit(y[:2], se[:2], X[:2], **fixed)


@pytest.mark.parametrize("y", [[], [NAN] * 5])
@pytest.mark.parametrize("options", [{}, {"df": 3}, {"correction": "pmt"}])
def test_nothing_to_fit(y, options):
    with pytest.raises(ValueError, match=r"too few rows: 0 usable.*at least 4"):
        ebci.fit(y, np.ones(len(y)), **options)


@pytest.mark.parametrize("correction", ["finite", "pmt"])
def test_identical_estimates(correction):
    result = ebci.intervals(np.full(10, 3.0), 1, correction=correction)
    assert_array_equal(result.estimate, 3)
    assert np.all(result.half_length > 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kappa": 0.5}, "kappa must be at least 1"),
        ({"kappa": NAN}, "kappa must be at least 1"),
        ({"mu2": 0}, "mu2 must be positive"),
        ({"mu2": 1e-200}, "more than floating point can carry"),
        ({"mu2": "1"}, "mu2 must be a single number"),
        ({"alpha": 95}, "alpha must lie strictly between 0 and 1"),
        ({"method": "robsut"}, "method must be one of 'robust'"),
        ({"correction": "PMT"}, "correction must be one of 'finite'"),
        ({"on_invalid": "drop"}, "on_invalid must be one of"),
        ({"workers": 0}, "workers must be at least 1"),
        ({"out": np.zeros(9)}, "out must be an earlier result"),
        ({"level": 0.9}, "level"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ebci.intervals(*sample(9), **options)


def test_zero_weights_are_named_when_they_leave_too_few_rows():
    with pytest.raises(ValueError, match="9 have weight 0"):
        ebci.fit(*sample(9), weights=np.zeros(9), correction="pmt")


@pytest.mark.parametrize("options", [{}, {"df": INF}, {"correction": "pmt"}])
def test_zero_with_no_error_is_invalid(options):
    p = np.random.default_rng(0).binomial(30, 0.05, 100) / 30
    se = np.sqrt(p * (1 - p) / 30)
    with pytest.raises(ValueError, match=r"empty count.*reference category.*code for missing"):
        ebci.fit(p, se, **options)
    result = ebci.intervals(p, se, on_invalid="flag", **options)
    assert_array_equal(result.status == Status.INVALID, p == 0)
    with pytest.raises(ValueError, match="empty count"):
        result.model.intervals(0.0, 0.0, df=options.get("df"))


def test_zero_with_no_error_is_usable_with_degrees_of_freedom():
    y, se, _ = sample(30)
    y[0] = se[0] = 0
    assert ebci.intervals(y, se, df=4).half_length[0] > 0.1


@pytest.mark.parametrize("correction", ["finite", "pmt"])
def test_groups_of_which_none_can_be_fitted_are_an_error(correction):
    with pytest.raises(ValueError, match=r"no group can be fitted.*identifier"):
        ebci.fit(*sample(30), by=np.arange(30), correction=correction)
    with pytest.raises(ValueError, match="0 in every group"):
        ebci.fit(np.ones(30), 1.0, by=np.arange(30) % 2, correction="none")


def test_an_identifier_as_a_covariate_is_named():
    data = {"y": np.arange(20.0), "se": np.ones(20), "kind": ["a", "b"] * 10}
    data["school"] = [f"s{row}" for row in range(20)]
    with pytest.raises(ValueError, match=r"too few rows.*school has 20 levels.*identifier"):
        ebci.fit("y ~ kind + school", "se", data=data)


def test_a_zero_with_no_error_of_its_own_is_named():
    y, se, _ = sample(30)
    shared = se / 2
    y[4], shared[4] = 0, se[4]
    with pytest.raises(ValueError, match=r"row 4.*positive where the estimate is 0"):
        ebci.fit(y, se, shared_se=shared)
