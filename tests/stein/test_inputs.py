"""Batches, containers and memory layouts give the answers of plain vectors."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ebci import stein
from tests.stein.rules import ALL, COVARIANCE, NORMAL, P

X = np.random.default_rng(0).integers(1, 7, (3, 4, P)).astype(float)
every_rule = pytest.mark.parametrize("rule", ALL.values(), ids=ALL)


@every_rule
def test_a_batch_is_its_problems_one_by_one(rule):
    singles = [rule(row) for row in X.reshape(-1, P)]
    for axis in range(3):
        for order in "CF":
            result = rule(np.array(np.moveaxis(X, 2, axis), order=order), axis=axis)
            for field in ["estimate", "shrinkage"] + ["sure"] * (result.sure is not None):
                found = getattr(result, field)
                found = np.moveaxis(found, axis, 2) if found.ndim == 3 else found
                expected = np.reshape([getattr(one, field) for one in singles], found.shape)
                assert_allclose(
                    found, expected, rtol=1e-9 if field == "sure" else 1e-12, atol=1e-14
                )


def unaligned(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", "f8")])
    records["value"] = x
    return records["value"]


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


CONTAINERS = [
    lambda x: x.tolist(),
    lambda x: x.astype(np.float32),
    lambda x: x.astype(np.uint8),
    lambda x: x.astype(">f8"),
    lambda x: x.astype(object),
    lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    lambda x: np.flip(np.flip(x).copy()),
    lambda x: pd.Series(x) if x.ndim == 1 else pd.DataFrame(x),
    lambda x: pd.Series(x, dtype="Int64") if x.ndim == 1 else pd.DataFrame(x, dtype="Int64"),
    lambda x: pl.Series(x) if x.ndim == 1 else pl.DataFrame(x, orient="row"),
    np.ma.array,
    np.asfortranarray,
    unaligned,
    read_only,
]


@every_rule
@pytest.mark.parametrize("x", [X[0, 0], X.reshape(-1, P)], ids=["vector", "batch"])
def test_containers(rule, x):
    before = x.copy()
    expected = rule(x).estimate
    assert not np.shares_memory(expected, x)
    assert_array_equal(x, before)
    for container in CONTAINERS:
        found = rule(container(x)).estimate
        assert (type(found), found.dtype) == (np.ndarray, np.float64)
        assert_allclose(found, expected, rtol=1e-12, atol=1e-14)


@every_rule
def test_an_empty_batch(rule):
    result = rule(np.ones((0, P)))
    assert result.estimate.shape == (0, P)
    assert "(0, 7)" in repr(result)


@every_rule
def test_results_print_briefly_and_pickle(rule):
    for x in (X, X[0, 0]):
        result = pickle.loads(pickle.dumps(rule(x)))
        assert_array_equal(result.estimate, rule(x).estimate)
        assert result.rule in repr(result)
        assert len(repr(result)) < 200


@every_rule
def test_many_problems_span_tiles(rule):
    x = np.tile(X.reshape(-1, P), (100, 1))
    expected = np.tile(rule(X).estimate.reshape(-1, P), (100, 1))
    for layout in (x, np.asfortranarray(x)):
        assert_allclose(rule(layout).estimate, expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("rule", NORMAL.values(), ids=NORMAL)
def test_a_target_for_each_problem(rule):
    x, target = X[0], X[1]
    expected = [rule(row, target=point).estimate for row, point in zip(x, target, strict=True)]
    assert_allclose(rule(x, target=target).estimate, expected, rtol=1e-12)
    assert_allclose(rule(x.T, target=target.T, axis=0).estimate.T, expected, rtol=1e-12)


@given(
    st.sampled_from([(1, 3), (1, 17), (1, 70_001), (3, 40), (9, 16), (600, 5), (1100, 33)]),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from("CF"),
    st.sampled_from([1, 2, -1]),
    st.sampled_from(["number", "vector", "column", "full", "mean"]),
)
def test_james_stein_is_the_formula(shape, dtype, order, step, kind):
    rng = np.random.default_rng(1)
    x = np.array(rng.normal(0, 1.3, (shape[0], shape[1] * abs(step))), dtype, order=order)[
        :, ::step
    ]
    sigma = rng.uniform(0.5, 2, (shape[0], 1))
    size = {"vector": shape[1], "column": (shape[0], 1), "full": shape}.get(kind)
    target = centre = np.float64(rng.normal(0, 0.3, size))
    rank = kind == "mean" and shape[1] > 3
    if rank:
        target, centre = stein.Subspace(), x.mean(axis=1, keepdims=True, dtype=float)
    z = x.astype(float) - centre
    weight = np.maximum(1 - (shape[1] - rank - 2) * sigma**2 / (z**2).sum(1, keepdims=True), 0)
    result = stein.james_stein(x, sigma, target=target)
    assert_allclose(result.shrinkage, weight[:, 0], atol=1e-13)
    assert_allclose(result.estimate, centre + weight * z, atol=1e-13)


def test_the_forms_of_an_unknown_variance_agree():
    rows = np.random.default_rng(2).normal(1, 2, (5, P))
    x, within = rows.mean(axis=0), 5 * rows.var(axis=0).sum()
    expected = (1 - (P - 2) * within / 5 / (4 * P + 2) / (x @ x)) * x
    for result in [
        stein.group_means(rows),
        stein.group_means(rows.T, axis=0, over=1),
        stein.group_means(pd.DataFrame(rows)),
        stein.unknown_variance(x, within / 5, 4 * P),
        stein.james_stein(x, np.sqrt(within / (4 * P)), n=5, df=4 * P),
    ]:
        assert_allclose(result.estimate, expected)
        assert result.sure is None
    assert stein.group_means(rows, 2).sure == pytest.approx(stein.james_stein(x, 2, n=5).sure)


def test_the_forms_of_an_unknown_covariance_agree():
    rows = np.random.default_rng(3).normal(1, 2, (12, 3, P))
    scatters = [np.cov(rows[:, i].T, ddof=0) for i in range(3)]
    x = rows.mean(axis=0)
    expected = [stein.unknown_covariance(x[i], scatters[i], 11).estimate for i in range(3)]
    assert_allclose(stein.correlated_means(rows).estimate, expected)
    assert_allclose(stein.unknown_covariance(x, scatters, [11] * 3).estimate, expected)


@pytest.mark.parametrize("estimator", [stein.berger, stein.bock])
def test_the_invariant_loss_is_james_stein_on_whitened_data(estimator):
    root = np.linalg.cholesky(COVARIANCE)
    expected = stein.strawderman(X)
    found = estimator(
        X @ root.T, COVARIANCE, loss=np.linalg.inv(COVARIANCE), rule=stein.Strawderman()
    )
    assert_allclose(found.estimate, expected.estimate @ root.T)
    assert_allclose(found.sure, expected.sure)


def test_a_function_of_single_numbers_serves_as_r():
    assert_allclose(stein.baranchik(X, lambda t: min(t, 5)).estimate, stein.james_stein(X).estimate)


def test_a_jump_in_r_leaves_no_risk_estimate():
    assert stein.baranchik(X, lambda t: 2.0 * (t > 4.321) + np.tanh(t / 4)).sure is None
    given_slope = stein.baranchik(X, np.tanh, 9, derivative=lambda t: np.cosh(t) ** -2)
    assert_allclose(given_slope.sure, stein.baranchik(X, np.tanh, 9).sure, rtol=1e-9)


@pytest.mark.compiled
@pytest.mark.parametrize("name", ["regression", "berger", "hwang_poisson", "gamma k2"])
def test_large_batches_in_either_order(name):
    x = np.tile(X[0], (20_000, 1))
    for layout in (x, np.asfortranarray(x)):
        assert_allclose(ALL[name](layout).estimate[-4:], ALL[name](X[0]).estimate)


def test_the_rows_of_a_table_serve_as_targets():
    found = stein.george(X, pd.DataFrame(X[0]))
    assert_allclose(found.estimate, stein.george(X, list(X[0])).estimate)


@pytest.mark.compiled
@pytest.mark.parametrize("axis", [0, 1])
def test_millions_of_values(axis):
    x = np.resize(np.arange(101.0), (9, 500_001))
    weight = 1 - (x.shape[axis] - 2) / np.sum((x - 50) ** 2, axis=axis, keepdims=True)
    found = stein.james_stein(x, target=50, axis=axis).estimate
    assert np.abs(found - (50 + weight * (x - 50))).max() < 1e-12


@pytest.mark.parametrize("estimator", [stein.berger, stein.bock])
def test_a_rule_of_your_own_gets_vectors(estimator):
    class Clipped(stein.Rule):
        name = "Clipped"

        def require_minimax(self, t, p):
            assert t.ndim == 1

        def evaluate(self, t, p):
            factor = (p - 2) / t
            factor[factor > 1] = 1
            return factor, np.where(factor == 1, t - p, p - (p - 2) * factor)

    x, variances = [2.1, -0.4, 1.3, 3.2, 0.2, 1.8], np.linspace(0.9, 1.1, 6)
    own, usual = estimator(x, variances, rule=Clipped()), estimator(x, variances)
    np.testing.assert_allclose(own.estimate, usual.estimate)
    assert own.sure == pytest.approx(usual.sure)
