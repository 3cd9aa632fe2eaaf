"""`cov=` and `shared_se=`."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import ebci
from bench import unit_coverage

R = np.random.default_rng(0)
N = 40
OWN, X, GROUP = R.lognormal(0, 0.5, N), R.normal(size=N), np.arange(N) % 2
Y = X + R.normal(size=N) * np.hypot(2, OWN)
SE, COV = np.hypot(OWN, 0.7), np.diag(OWN**2) + 0.49


def assert_same(first, second, rtol=1e-7):
    for name in ("estimate", "lower", "upper", "status"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), rtol=rtol)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"X": X},
        {"by": GROUP},
        {"correction": "pmt"},
        {"selected": Y > 3},
        {"method": "unshrunk"},
    ],
)
def test_the_three_ways_to_give_errors_agree(options):
    plain = ebci.intervals(Y, OWN, **options)
    assert_same(ebci.intervals(Y, cov=np.diag(OWN**2), **options), plain)
    assert_same(ebci.intervals(Y, OWN, shared_se=0.0, **options), plain)
    shared = ebci.intervals(Y, SE, shared_se=0.7, **options)
    assert_same(ebci.intervals(Y, cov=COV, **options), shared)
    np.testing.assert_allclose(shared.estimate, plain.estimate)
    assert (shared.half_length > plain.half_length).all()


@pytest.mark.parametrize("errors", [{"se": SE, "shared_se": 0.7}, {"cov": COV}])
def test_models_lists_and_figures(errors, tmp_path):
    result = ebci.intervals(Y, X=X, by=GROUP, **errors)
    result.model.save(tmp_path / "model.json")
    assert_same(ebci.load(tmp_path / "model.json").intervals(Y, X=X, by=GROUP, **errors), result)
    assert_same(pickle.loads(pickle.dumps(result)), result)
    listed = result.above(-1)
    chosen = ebci.intervals(Y, X=X, by=GROUP, selected=np.isin(range(N), listed.rows), **errors)
    assert listed.rows.size
    np.testing.assert_allclose(listed.lower, chosen.lower[listed.rows])
    assert result.compare().relative_length[0] < 1
    own = ebci.intervals(Y, OWN, X, by=GROUP).heterogeneity()
    np.testing.assert_allclose(result.heterogeneity().upper, own.upper, rtol=1e-6)
    result.report(tmp_path / "report.html")


def test_new_rows_carry_the_error_of_the_baseline():
    new = ebci.fit(Y, cov=COV).intervals(0.0, np.inf)
    own = ebci.fit(Y, OWN).intervals(0.0, np.inf)
    assert new.half_length == pytest.approx(np.hypot(own.half_length, 0.7 * 1.959964))


def test_a_model_fitted_with_cov_does_not_drop_it():
    model, own = ebci.fit(Y, cov=COV), ebci.fit(Y, OWN).intervals(Y[:3], OWN[:3])
    with pytest.raises(ValueError, match="fitted with cov"):
        model.intervals(Y, SE)
    expected = np.hypot(own.half_length, (1 - own.shrinkage) * 0.7 * 1.959964)
    new = model.intervals(Y[:3], cov=np.diag(OWN[:3] ** 2))
    np.testing.assert_allclose(new.half_length, expected, rtol=1e-6)


def test_odd_rows():
    y, se = np.r_[Y, np.nan, 1, 1, 1], np.r_[SE, 1, 0.7, 0.5, np.inf]
    with pytest.raises(ebci.InvalidRowError, match=r"shared_se is 0\.7 in row 42"):
        ebci.intervals(y, se, shared_se=0.7)
    result = ebci.intervals(y, se, shared_se=0.7, on_invalid="flag")
    names = [ebci.Status(each).name for each in result.status[N:]]
    assert names == ["MISSING", "UNSHRUNK", "INVALID", "NO_INFORMATION"]
    assert result.half_length[N + 1] == pytest.approx(0.7 * 1.959964)
    cov = np.pad(COV, (0, 1), constant_values=np.nan)
    padded = ebci.intervals(y[: N + 1], cov=cov)
    np.testing.assert_allclose(padded.upper, np.r_[ebci.intervals(Y, cov=COV).upper, np.nan])


def test_labels_must_agree():
    names = [f"v{i}" for i in range(N)]
    cov, table = pd.DataFrame(COV, names, names), pd.DataFrame({"name": names, "y": Y})
    assert_same(
        ebci.intervals(pd.Series(Y, names), cov=cov), ebci.intervals("y", data=table, cov=cov)
    )
    for y, data, matrix in (
        (pd.Series(Y, names[::-1]), None, cov),
        ("y", table[::-1].reset_index(drop=True), cov),
        (Y, None, cov.iloc[::-1]),
    ):
        with pytest.raises(ValueError, match="labels"):
            ebci.intervals(y, data=data, cov=matrix)


@pytest.mark.parametrize(
    ("cov", "message"),
    [
        (np.triu(COV), "symmetric"),
        (2 * np.ones((N, N)) - np.eye(N), "semi-definite"),
        (-COV, "semi-definite"),
        (COV[1:, 1:], "shape"),
        (OWN, "shape"),
        (np.where(np.eye(N), 1, np.nan), "finite"),
    ],
)
def test_a_matrix_that_is_no_covariance_is_refused(cov, message):
    with pytest.raises(ValueError, match=message):
        ebci.intervals(Y, cov=cov)


def test_limits():
    with pytest.raises(ValueError, match="limit is 20,000"):
        ebci.intervals(np.ones(20_001), cov=np.broadcast_to(1.0, (20_001, 20_001)))
    with pytest.raises(TypeError, match="takes the place"):
        ebci.intervals(Y, SE, cov=COV)


@pytest.mark.compiled
@pytest.mark.parametrize("kind", unit_coverage.KINDS)
def test_coverage(kind):
    draw = partial(unit_coverage.correlated, kind=kind, n=50, variance=0.3)
    coverage, length = unit_coverage.measure(draw, 40)
    assert coverage >= 94
    assert length < 0.95
