"""Bad input gets an error that states the condition."""

import numpy as np
import pandas as pd
import pytest

from ebci import stein
from tests.stein.rules import ALL, COUNTS, GAMMA, P

X = np.array([2.0, 1, 1, 3, 5])
NEARLY_SINGULAR = np.cov(np.random.default_rng(4).normal(size=(5, 5)))
LABELLED = pd.Series(X, list("abcde"))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, None])
@pytest.mark.parametrize("name", ALL)
def test_values_must_be_finite(name, bad):
    x = np.ones((9, P), object)
    x[8, 2] = bad
    with pytest.raises(ValueError, match=r"x must be finite, but x\[8, 2\] is"):
        ALL[name](x)
    with pytest.raises(ValueError, match=r"x must be finite, but x\[2, 8\] is"):
        ALL[name](x.T.astype(np.float32, order="C"), axis=0)


@pytest.mark.parametrize("bad", [-1, 0.5, 1e-300, 2**51 + 0.5, -1e20])
@pytest.mark.parametrize("name", COUNTS)
def test_counts_must_be_whole(name, bad):
    with pytest.raises(ValueError, match=r"nonnegative whole numbers, but x\[6\] is"):
        COUNTS[name]([1] * 6 + [bad])


@pytest.mark.parametrize("name", [name for name in GAMMA if name != "hudson"])
def test_gamma_values_must_be_positive(name):
    with pytest.raises(ValueError, match=r"x must be positive, but x\[6\] is 0"):
        GAMMA[name]([1] * 6 + [0])


CASES = [
    (lambda: stein.james_stein([1, 2]), "p >= 3"),
    (lambda: stein.james_stein([]), "p >= 3"),
    (lambda: stein.james_stein(X[:, None]), "see axis="),
    (lambda: stein.james_stein(1.0), "not one number"),
    (lambda: stein.james_stein(X, axis=1), "axis is 1"),
    (lambda: stein.james_stein(["1", "2", "3"]), "real numbers"),
    (lambda: stein.james_stein(pd.Series(["1", "2", "3"])), "real numbers"),
    (lambda: stein.james_stein(X * 1j), "real numbers"),
    (lambda: stein.james_stein([[1, 2, 3], [4]]), "rectangular"),
    (lambda: stein.james_stein(np.ma.masked_equal(X, 3)), "masked"),
    (lambda: stein.james_stein(pd.Series([1, None, 3], dtype="Int64")), "finite|missing"),
    (lambda: stein.james_stein(X, 0), "sigma must be positive"),
    (lambda: stein.james_stein(X, np.inf), "sigma must be finite"),
    (lambda: stein.james_stein(X, np.nan), "sigma must be finite"),
    (lambda: stein.james_stein(X, X), "unequal variance"),
    (lambda: stein.james_stein(X, n=0), "n must be at least 1"),
    (lambda: stein.james_stein(X, df=0.5), "df must be at least 1"),
    (lambda: stein.james_stein(X, target=[1, 2]), "vector of 5"),
    (lambda: stein.james_stein(X, target=np.nan), "target must be finite"),
    (lambda: stein.james_stein(X * 3e307, target=-1e308), "overflows"),
    (lambda: stein.james_stein(LABELLED, target=LABELLED[::-1]), "indexes"),
    (lambda: stein.james_stein(X, c=0), r"0 < c <= 2 \(p - 2\)"),
    (lambda: stein.james_stein(X, c=6.01), r"0 < c <= 2 \(p - 2\)"),
    (lambda: stein.james_stein(X, c=6, positive_part=False), r"0 < c < 2 \(p - 2\)"),
    (lambda: stein.james_stein(X, c=-1, require_minimax=False), "at least 0"),
    (lambda: stein.james_stein(X, c=[1, 2]), "one number"),
    (lambda: stein.lindley([1, 2, 3]), "p >= 4"),
    (lambda: stein.lindley(X, c=5), r"2 \(4 - 2\) = 4"),
    (lambda: stein.regression(X, np.c_[X, X**2]), "p >= 6"),
    (lambda: stein.regression(X, [1, 2, 3]), "a row for each"),
    (lambda: stein.regression(X, [1, 2, 3, 4, np.nan]), r"X\[4\]"),
    (lambda: stein.regression(LABELLED, LABELLED[::-1]), "indexes"),
    (lambda: stein.Subspace(intercept=False), "target=0"),
    (lambda: stein.stein1956(X, a=0), "a > 0"),
    (lambda: stein.stein1956(X, b=7), "0 < b <="),
    (lambda: stein.baranchik(X, lambda t: t), "0 <= r <="),
    (lambda: stein.baranchik(X, lambda t: 1 / (1 + t)), "nondecreasing"),
    (lambda: stein.baranchik(X, lambda t: 2.0 - (t == 40)), "nondecreasing"),
    (lambda: stein.baranchik(X, lambda t: np.sqrt(1 - t)), "r must be finite"),
    (lambda: stein.strawderman(X, a=0), "a >= 3 - p/2"),
    (lambda: stein.strawderman(X, a=3.5, require_minimax=False), r"a < p/2 \+ 1"),
    (lambda: stein.cauchy(X[:4]), r"p >= nu \+ 4"),
    (lambda: stein.cauchy(X, kappa=1), "= 7, but p is 5"),
    (lambda: stein.student(X, nu=0), "nu must be positive"),
    (lambda: stein.student(X, kappa=-1), "kappa must be positive"),
    (lambda: stein.cauchy(np.ones(9), kappa=1, df=5), r">= nu \+ 2"),
    (lambda: stein.berger(X, 1, rule=stein.ShaoStrawderman()), "known, equal variance"),
    (lambda: stein.george(X, []), "at least one"),
    (lambda: stein.george(X, [0, 1], weights=[1, 0]), "weights must be positive"),
    (lambda: stein.george(X, [0, 1], weights=[1]), "each of the 2"),
    (lambda: stein.george(X, [0, [1, 2]]), r"targets\[1\]"),
    (lambda: stein.unknown_variance(X, 0, 3), "sum_of_squares must be positive"),
    (lambda: stein.spherical_residual(X, [0, 0]), "other than zero"),
    (lambda: stein.spherical_residual(X, [[1, 2]]), "shaped like x"),
    (lambda: stein.group_means([X]), "two or more"),
    (lambda: stein.group_means([X / 10] * 3), "that differ"),
    (lambda: stein.group_means(X), "two different axes"),
    (lambda: stein.berger(X, np.eye(4)), "5 x 5"),
    (lambda: stein.berger(X, [1, 1, 0, 1, 1]), "must be positive"),
    (lambda: stein.berger(X, 1 - 2 * np.eye(5)), "positive definite"),
    (lambda: stein.berger(X, NEARLY_SINGULAR), "positive definite"),
    (lambda: stein.berger(X, 1, loss=np.eye(5) + np.eye(5, k=1) / 9), "loss must be symmetric"),
    (lambda: stein.berger(X, np.eye(5) + 1, clip=True), "diagonal"),
    (lambda: stein.berger(LABELLED, pd.DataFrame(np.eye(5))), "indexes"),
    (lambda: stein.bock(X, [4, 1, 1, 1, 1]), "Use berger"),
    (lambda: stein.bock(X, [2, 1, 1, 1, 1], rule=stein.JamesStein(c=3)), r"2 \(3 - 2\)"),
    (lambda: stein.unknown_covariance(X, np.eye(5), 4), "df >= p"),
    (lambda: stein.unknown_covariance(X, np.ones((5, 5)), 9), "positive definite"),
    (lambda: stein.correlated_means(np.eye(5)), "more observations"),
    (lambda: stein.correlated_means(np.c_[X, X**2, X + X**2]), "positive definite"),
    (lambda: stein.spherical_errors(X[:3], 1), "p >= 4"),
    (lambda: stein.spherical_errors(X, 1, c=1.3), r"\(p J\) = 1.2"),
    (lambda: stein.spherical_errors(X, 1, c=2.1, normal_mixture=True), "2 / J"),
    (lambda: stein.spherical_errors(X, 1, f=lambda T: 2), "0 <= f <= 1"),
    (lambda: stein.spherical_errors(X, 1, f=lambda T: np.tanh(T) ** 2), "nonincreasing"),
    (lambda: stein.clevenson_zidek([3]), "p >= 2"),
    (lambda: stein.clevenson_zidek([1e308] * 2), "at most"),
    (lambda: stein.clevenson_zidek(X, c=9), r"c <= 2 \(p - 1\)"),
    (lambda: stein.clevenson_zidek(X, c=lambda z: 1 / (1 + z)), "nondecreasing"),
    (lambda: stein.clevenson_zidek(X, b=3), "b >= p - 1"),
    (lambda: stein.hwang_poisson([1, 2]), "p >= 3"),
    (lambda: stein.hwang_negative_binomial(X, 0.5), "r must be at least 1"),
    (lambda: stein.hudson_gamma(X, c=6), "0 < c <"),
    (lambda: stein.hudson_gamma(X, target=0), "target must be positive"),
    (lambda: stein.hudson(X, lambda x: 1), "shaped like x"),
    (lambda: stein.hudson(X, lambda x: x * 1e-310), "units"),
    (lambda: stein.berger_gamma([1, 1e308], 1), "at most"),
    (lambda: stein.berger_gamma(X, 3, k=2, target=1e308), "at most"),
    (lambda: stein.regression([1e308] * 5 + [0], range(6)), "overflows"),
    (lambda: stein.berger_gamma(X, 0), "shape must be positive"),
    (lambda: stein.berger_gamma(X, 1, k=3), "0, 1 or 2"),
    (lambda: stein.berger_gamma(X, 1, c=17), r"4 \(p - 1\)"),
    (lambda: stein.berger_gamma(X, 1, target=2), "k=2"),
    (lambda: stein.berger_gamma(X[:2], 1, k=2), "p >= 3"),
    (lambda: stein.berger_gamma(X, 1, k=2, b=10), "b >= "),
]


@pytest.mark.parametrize(("call", "message"), CASES, ids=[message for _, message in CASES])
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stein.berger(X, 1, rule=stein.strawderman), "rule object"),
        (lambda: stein.bock(X, 1, target=stein.Subspace()), "fixed point"),
        (lambda: stein.baranchik(X, 3), "must be a function"),
    ],
)
def test_wrong_kinds_of_argument(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_a_plain_function_is_tested_on_its_grid_only_once(monkeypatch):
    def r(t):
        return np.minimum(4 * t / (5 + t), 3.75)

    first = stein.baranchik(X, r)
    monkeypatch.delattr("ebci.stein._rules.require_rising")
    assert stein.baranchik(X, r).sure == first.sure


@pytest.mark.parametrize("x", [X, np.array([X, 2 * X])], ids=["vector", "batch"])
def test_a_function_that_changes_is_tested_again(x):
    def closure(t):
        return np.minimum(t / 100, cap)

    def reads_a_list(t):
        return np.minimum(t / 100, caps[0])

    class Mutable:
        def __call__(self, t):
            return np.minimum(t / 100, cap)

    def reads_an_object(t):
        return np.minimum(t / 100, mutable.cap)

    def calls_another(t):
        return closure(t)

    cap, caps, mutable = 5, [5], Mutable()
    mutable.cap = 5
    curves = closure, reads_a_list, mutable, mutable.__call__, reads_an_object, calls_another
    for r in curves:
        stein.baranchik(x, r)
    cap = caps[0] = mutable.cap = 7  # past the bound, which they reach only far from the data
    for r in curves:
        with pytest.raises(ValueError, match="0 <= r <="):
            stein.baranchik(x, r)


def test_a_verdict_does_not_carry_over_to_other_data_or_dimensions():
    def r(t):
        return 5.0 - (t == 40)

    stein.baranchik(2 * X, r)
    with pytest.raises(ValueError, match="nondecreasing"):
        stein.baranchik(X, r)
    with pytest.raises(ValueError, match="0 <= r <="):
        stein.baranchik(2 * X[:4], r)


def test_the_ends_of_each_range_are_allowed():
    assert stein.james_stein(X, c=6).shrinkage == pytest.approx(1 - 6 / 40)
    assert stein.james_stein(X, c=10, require_minimax=False).shrinkage == pytest.approx(3 / 4)
    assert stein.cauchy(X, kappa=np.sqrt(3), df=4).constants["nu"] == 1
