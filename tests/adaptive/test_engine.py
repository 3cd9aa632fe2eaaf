"""The cells, the solver, the likelihoods and the worst case, each against something independent."""

import numpy as np
import pytest
from scipy import optimize, stats

import ebci
from ebci._backend import mixture as kernel, simplex
from ebci.adaptive._calibration import WorstCase
from ebci.adaptive._cells import Cells, Sample, gather
from ebci.adaptive._mixture import Mixture
from tests.adaptive.common import draw


def sample_of(y, se):
    return Sample(y, se, 0.0, np.inf, np.zeros(len(y), np.int32))


def general_solver(objective, size, *constraints):
    total = {"type": "eq", "fun": lambda g: g.sum() - 1}
    found = optimize.minimize(
        lambda g: -objective(g),
        np.full(size, 1 / size),
        method="SLSQP",
        bounds=[(1e-10, 1)] * size,
        constraints=[total, *({"type": "ineq", "fun": each} for each in constraints)],
        options={"maxiter": 1000, "ftol": 1e-11},
    )
    return found.x


def test_cells_add_up_across_chunks_and_keep_every_row():
    y, se, _ = draw("cauchy", 50_000)
    sample, shift, unit = sample_of(y, se), np.zeros(1), np.ones(1)
    whole = gather(sample, shift, unit)
    parts = [
        gather(sample.take(part), shift, unit) for part in (slice(9), slice(9, 9), slice(9, None))
    ]
    joined = parts[0] + parts[1] + parts[2]
    np.testing.assert_array_equal(joined.in_order()[0], whole.in_order()[0])
    np.testing.assert_allclose(joined.in_order()[1], whole.in_order()[1], rtol=1e-11)
    assert whole.sums[:3].sum(1) == pytest.approx([len(y), np.sum(y / se), se.sum()])
    assert len(whole.keys) < len(y) / 10


@pytest.mark.parametrize("seed", range(4))
def test_solver_agrees_with_a_general_one(seed):
    rng = np.random.default_rng(seed)
    density = stats.norm.pdf(np.linspace(-5, 5, 41)[:, None], np.linspace(-4, 4, 12))
    count = rng.poisson(density @ rng.dirichlet(np.full(12, 0.4)) * 100) + 0.01
    pseudo, tilt = np.full(12, 0.05), rng.normal(0, 5 * seed, (1, 12))

    def objective(g):
        return (count @ np.log(density @ g) + pseudo @ np.log(g) + tilt[0] @ g) / count.sum()

    weights = np.full((1, 12), 1 / 12)
    fit = simplex.solve(density, count, np.array([0, 41]), pseudo, tilt, weights, 0.5)
    theirs = general_solver(objective, 12)
    assert weights.sum() == pytest.approx(1)
    assert fit == pytest.approx(count @ np.log(density @ weights[0]))
    assert objective(weights[0]) > objective(theirs) - 1e-6
    np.testing.assert_allclose(weights[0], theirs, atol=2e-3)


def by_quadrature(likelihood, centre, width):
    """Each component's evidence, and the posterior mean and sd of their equal mixture."""
    v = centre[:, None] + width[:, None] * np.linspace(-8, 8, 4001)
    mass = likelihood(v) * stats.norm.pdf(v, centre[:, None], width[:, None]) * width[:, None]
    mean = np.sum(mass * v) / mass.sum()
    return mass.sum(1) / mass.sum(), mean, np.sqrt(np.sum(mass * (v - mean) ** 2) / mass.sum())


def by_kernel(code, z, error, shape, centre, width):
    lines = np.array([[*centre, 0], [*width, 0], [*np.ones(len(centre)), 0]])
    mixture = Mixture(code, 0.0, 0.0, 1.0, 1.0, 1.0, lines)
    cell = Cells(*np.array([[1, z, error, 0, shape, shape, 0]], float).T)
    density = kernel.components(mixture, cell)[0, 0, :-1]
    return density / density.sum(), *kernel.posterior(mixture, cell)[:, 0] * error


@pytest.mark.parametrize("y", [0.0, 1.5, -4.0, 9.0])
@pytest.mark.parametrize(("df", "tolerance"), [(np.inf, 1e-9), (10, 0.03)])
def test_posterior_of_an_estimate_matches_quadrature(y, df, tolerance):
    t = np.linspace(-3, 3, 41)
    centre, width = np.sinh(t), 0.07 * np.cosh(t)
    ours = by_kernel(0, y / 0.8, 0.8, 1 / df, centre, width)
    exact = by_quadrature(lambda v: stats.t.pdf((y - v) / 0.8, df), centre, width)
    np.testing.assert_allclose(ours[0], exact[0], atol=tolerance)
    assert ours[1] == pytest.approx(exact[1], abs=2 * tolerance)
    assert ours[2] == pytest.approx(exact[2], rel=3 * tolerance)


@pytest.mark.parametrize(("k", "n"), [(0, 1), (1, 1), (0, 30), (1, 30), (7, 30), (900, 4000)])
@pytest.mark.parametrize("binomial", [False, True])
def test_posterior_of_a_count_matches_quadrature(k, n, binomial):
    centre, width = np.linspace(0.06, 1.5, 37), np.full(37, 0.02)
    rate = (lambda v: np.sin(v) ** 2) if binomial else np.square
    x, error = np.arcsin(np.sqrt(k / n)) if binomial else np.sqrt(k / n), 0.5 / np.sqrt(n)

    def likelihood(v):
        return stats.binom.pmf(k, n, rate(v)) if binomial else stats.poisson.pmf(k, n * rate(v))

    ours = by_kernel(1 + binomial, (x - 0.4) / error, error, 0.4, centre - 0.4, width)
    exact = by_quadrature(likelihood, centre, width)
    np.testing.assert_allclose(ours[0], exact[0], atol=1e-3)
    assert ours[2] == pytest.approx(exact[2], rel=0.01)
    v = np.linspace(1e-6, np.pi / 2, 20_001)
    mass = likelihood(v) * stats.norm.pdf(v[:, None], centre, width).sum(1)
    assert rate(0.4 + ours[1]) == pytest.approx(mass @ rate(v) / mass.sum(), rel=0.015)


def test_tails_match_scipy():
    mean, sd = np.linspace(-9, 9, 50)[None], np.geomspace(0.1, 5, 50)[None]
    exact = stats.norm.cdf(-1, mean, sd) + stats.norm.sf(2, mean, sd)
    found = kernel.outside(mean, sd, np.array([-1.0]), np.array([2.0]))
    np.testing.assert_allclose(found, exact, atol=2e-7)


@pytest.mark.parametrize("y", [0.0, 1.5, -4.0])
def test_tails_of_a_mixture_match_the_conjugate_formulas(y):
    lines = np.array([[0, -2, 1, 0], [0, 0.5, 2, 0], [0.6, 0.1, 0.3, 0]])
    centre, prior = lines[0, :3], lines[1, :3] ** 2
    chance = lines[2, :3] * stats.norm.pdf(y, centre, np.sqrt(1 + prior))
    w = (prior / (1 + prior))[1:]
    law = stats.norm(centre[1:] + w * (y - centre[1:]), np.sqrt(w))
    cell = Cells(*np.array([[1, y, 1, 0, 0, 0, 0]], float).T)
    mixture = Mixture(0, 0.0, 0.0, 1.0, 1.0, 1.0, lines)
    # The point mass at 0 is below 0.5, but not above 0.
    exact = np.array([[1, *law.cdf(0.5)], [0, *law.sf(0)]]) @ chance / chance.sum()
    found = kernel.tails(mixture, cell, np.array([0.5]), np.array([0.0]))
    np.testing.assert_allclose(found[:, 0], exact, atol=2e-7)


def test_scorer_matches_the_exact_posterior():
    y, se, _ = draw("tenth", 3000)
    result = ebci.adaptive.intervals(y, se)
    mixture, _, margin = result.model._groups[0]
    mean, sd = kernel.posterior(mixture, sample_of(y, se).cells(mixture.shift))
    half = np.hypot(1.959964 * sd, margin * np.minimum(mixture.cap / se, 1))
    gap = abs((result.estimate - mixture.shift) / se - mean)
    assert gap.mean() < 0.002
    assert gap.max() < 0.1  # the table is coarsest far out
    assert np.quantile(abs(result.half_length / se / half - 1), 0.99) < 0.015


def test_worst_case_agrees_with_a_general_solver():
    y, se, _ = draw("tenth", 400, spread=0)
    mixture, cells, _ = ebci.adaptive.fit(y, se)._groups[0]
    priors = WorstCase(mixture, cells, np.array([0]), 0.6, cells, 0.0)
    tilt = 1.0 * (abs(mixture.lines[0, :-1]) * mixture.low > 0.5)
    priors.move(tilt[None])

    def unspent(g):
        return cells.rows @ np.log(priors.fitted @ g) - (priors.best - 0.6)

    theirs = general_solver(lambda g: tilt @ g, len(tilt), unspent)
    assert abs(unspent(priors.weights[0])) < 0.07
    assert tilt @ priors.weights[0] == pytest.approx(tilt @ theirs, rel=0.04)
    assert tilt @ theirs > 1.5 * tilt @ mixture.lines[2, :-1]


@pytest.mark.parametrize("law", ["tenth", "student"])
def test_draws_from_the_worst_case_are_covered_just_enough(law):
    y, se, _ = draw(law, 4000, spread=0)
    model = ebci.adaptive.fit(y, se)
    mixture, cells, margin = model._groups[0]
    mean, sd = kernel.posterior(mixture, cells)
    half = np.hypot(1.959964 * sd, margin)
    risk = WorstCase(mixture, cells, np.array([0]), 0.6, cells, 0.05 * sd)
    for _ in range(6):
        risk.misses(mean - half, mean + half)
        risk.worsen(cells.rows)
    rng, weights = np.random.default_rng(1), risk.weights[0]
    centre, width = mixture.low * mixture.lines[:2, rng.choice(len(weights), 40_000, p=weights)]
    effects = mixture.shift + rng.normal(centre, width)
    result = model.intervals(rng.normal(effects), 1.0)
    covered = np.mean((result.lower <= effects) & (effects <= result.upper))
    assert covered == pytest.approx(0.95, abs=0.006)
