"""Dominance by seeded paired simulation, where no exact risk is at hand."""

from functools import partial

import numpy as np
import pytest

from ebci import stein

P = 8
DRAWS = 20_000
RNG = np.random.default_rng(7)
DIRECTION = RNG.standard_normal(P)


def positive_definite():
    root = RNG.standard_normal((P, 40))
    return root @ root.T / 40


SIGMA, Q = positive_definite(), positive_definite()
UNCLIPPED = stein.JamesStein(positive_part=False)


def compare(estimator, theta, **options):
    return stein.simulate_risk(estimator, theta, **{"draws": DRAWS} | options)


def assert_dominates(run, sizes=(0, 1, 4)):
    """Clearly better at the first size, and never clearly worse."""
    results = [run(size) for size in sizes]
    assert results[0].difference < -4 * results[0].standard_error
    for result in results:
        assert result.difference < 3.5 * result.standard_error


def correlated(theta, covariance):
    return lambda rng, size: rng.multivariate_normal(theta, covariance, size)


def assert_sure_is_unbiased(rule, x, theta, loss):
    result = rule(x)
    errors = result.estimate - theta
    gap = result.sure - np.sum(errors @ loss * errors, axis=1)
    assert abs(gap.mean()) < 3.5 * gap.std() / np.sqrt(len(x))


TARGETS = [0, 3 * DIRECTION, stein.Subspace()]
NORMAL_RULES = {
    "lindley": stein.lindley,
    "regression": lambda x: stein.regression(x, np.arange(P)),
    "strawderman to a line": lambda x: stein.strawderman(x, target=stein.Subspace(np.arange(P))),
    "george": lambda x: stein.george(x, TARGETS, weights=[5, 3, 2]),
}


@pytest.mark.parametrize("name", NORMAL_RULES)
def test_other_targets(name):
    rule = NORMAL_RULES[name]
    assert_dominates(lambda size: compare(rule, size * DIRECTION))
    x = DIRECTION + np.random.default_rng(0).standard_normal((DRAWS, P))
    assert_sure_is_unbiased(rule, x, DIRECTION, np.eye(P))
    assert rule(x).sure.max() <= P


def test_means_of_n_observations():
    found = compare(lambda x: stein.james_stein(x, 3, n=9), DIRECTION)
    exact = stein.james_stein_risk(P, DIRECTION @ DIRECTION)
    assert found.difference == pytest.approx(exact - P, abs=3.5 * found.standard_error)


@pytest.mark.parametrize("df", [1, 5])
@pytest.mark.parametrize("rule", [UNCLIPPED, stein.JamesStein(), stein.Strawderman()], ids=repr)
def test_unknown_variance(rule, df):
    def run(size):
        theta = size * DIRECTION
        found = compare(
            partial(stein.unknown_variance, df=df, rule=rule),
            theta,
            sample=lambda rng, n: (rng.normal(theta, 2, (n, P)), 4 * rng.chisquare(df, n)),
        )
        if isinstance(rule, stein.JamesStein):
            clipped = rule.positive_part
            exact = stein.james_stein_risk(P, theta @ theta / 4, df=df, positive_part=clipped)
            assert found.difference == pytest.approx(4 * (exact - P), abs=4 * found.standard_error)
        return found

    assert_dominates(run)


@pytest.mark.parametrize("at_bound", [False, True])
@pytest.mark.parametrize("estimator", [stein.berger, stein.bock])
def test_known_covariance(estimator, at_bound):
    rule = partial(estimator, covariance=SIGMA, loss=Q)
    if at_bound:
        rule = partial(rule, rule=stein.JamesStein(c=2 * rule(DIRECTION).constants["c"]))
    assert_dominates(
        lambda size: compare(
            rule, size * DIRECTION, sample=correlated(size * DIRECTION, SIGMA), loss=Q
        )
    )
    x = correlated(DIRECTION, SIGMA)(np.random.default_rng(1), 5 * DRAWS)
    assert_sure_is_unbiased(rule, x, DIRECTION, Q)


def test_clipping_bergers_coordinates_helps():
    variances, weights = np.linspace(1, 2, P), np.linspace(1, 1.3, P)
    plain = partial(stein.berger, covariance=variances, loss=weights, rule=UNCLIPPED)
    clipped = partial(plain, clip=True)
    assert_dominates(
        lambda size: compare(
            clipped, size * DIRECTION, baseline=plain, sigma=np.sqrt(variances), loss=weights
        )
    )
    x = correlated(DIRECTION / 2, np.diag(variances))(np.random.default_rng(2), 5 * DRAWS)
    assert_sure_is_unbiased(clipped, x, DIRECTION / 2, np.diag(weights))


def observed(theta, covariance, loss):
    return compare(
        partial(stein.correlated_means, over=1),
        theta,
        baseline=lambda rows: rows.mean(axis=1),
        sample=lambda rng, n: rng.multivariate_normal(theta, 13 * covariance, (n, 13)),
        loss=loss,
        draws=4000,
    )


def test_unknown_covariance():
    assert_dominates(lambda size: observed(size * DIRECTION, SIGMA, np.linalg.inv(SIGMA)))


def test_unknown_covariance_can_lose_under_another_loss():
    found = observed(5 * np.eye(P)[0], np.eye(P), [1] + [0.01] * (P - 1))
    assert found.difference > 4 * found.standard_error


def on_sphere(rng, n, p):
    errors = rng.standard_normal((n, p))
    return errors / np.linalg.norm(errors, axis=1, keepdims=True)


def student_t(rng, n, p):
    return rng.standard_normal((n, p)) / np.sqrt(rng.chisquare(7, (n, 1)) / 7)


@pytest.mark.parametrize(
    ("law", "options"),
    [
        (on_sphere, {"inverse_moment": 1}),
        (on_sphere, {"inverse_moment": 1, "c": 1.5}),
        (on_sphere, {"inverse_moment": 1, "positive_part": False}),
        (on_sphere, {"inverse_moment": 1, "c": 1.5, "f": lambda T: T / (1 + T)}),
        (student_t, {"inverse_moment": 1 / 6, "normal_mixture": True, "c": 12}),
    ],
)
def test_spherical_errors(law, options):
    def run(size):
        theta = size * DIRECTION / 2
        rule = partial(stein.spherical_errors, **options)
        return compare(rule, theta, sample=lambda rng, n: theta + law(rng, n, P))

    assert_dominates(run)


@pytest.mark.parametrize("residuals", [1, 5])
@pytest.mark.parametrize("law", [on_sphere, student_t])
def test_spherical_residual(law, residuals):
    def run(size):
        def sample(rng, n):
            errors = law(rng, n, P + residuals)
            return size * DIRECTION + errors[:, :P], errors[:, P:]

        return compare(stein.spherical_residual, size * DIRECTION, sample=sample)

    assert_dominates(run)


@pytest.mark.parametrize("p", [3, 8])
def test_hwang(p):
    def poisson(size):
        means = size * np.linspace(1, 2, p)
        return compare(stein.hwang_poisson, means, sample=lambda rng, n: rng.poisson(means, (n, p)))

    def negative_binomial(chance):
        r = np.linspace(1.5, 4, p)
        return compare(
            partial(stein.hwang_negative_binomial, r=r),
            np.full(p, chance),
            baseline=lambda x: x / (x + r - 1),
            sample=lambda rng, n: rng.negative_binomial(r, 1 - chance, (n, p)),
        )

    assert_dominates(poisson, [1, 0.2, 10])
    assert_dominates(negative_binomial, [0.3, 0.1, 0.8])


@pytest.mark.parametrize("p", [3, 8])
def test_hudson(p):
    scale = np.linspace(1, 2, p)

    def run(shape):
        rule = partial(stein.hudson_gamma, scale=scale, target=3 * scale)
        return compare(rule, shape * scale, sample=lambda rng, n: rng.gamma(shape, scale, (n, p)))

    assert_dominates(run, [2, 0.5, 20])


@pytest.mark.parametrize(("k", "p"), [(0, 2), (0, 8), (1, 2), (1, 8), (2, 3), (2, 8)])
def test_berger_gamma(k, p):
    shape = np.linspace(0.5, 5, p)

    def run(spread, c=None):
        scales = np.exp(spread * DIRECTION[:p])
        return compare(
            partial(stein.berger_gamma, shape=shape, k=k, c=c),
            scales,
            baseline=lambda x: x / (shape + 1),
            sample=lambda rng, n: rng.gamma(shape, scales, (n, p)),
            loss=scales**-k,
            draws=3 * DRAWS,
        )

    assert_dominates(run, [0, 1])
    if k < 2:
        at_limit = run(0, c=(4 - 2 * k) * (p - 1))
        assert at_limit.difference < 3.5 * at_limit.standard_error
