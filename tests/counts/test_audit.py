import numpy as np
import pytest

import ebci
from bench import count_board, count_lengths
from tests.counts.test_models import compiled, families
from tests.results import covered


@compiled
@pytest.mark.parametrize("at", range(len(count_board.DESIGNS)))
def test_the_board(at):
    design, family = count_board.DESIGNS[at], (ebci.binomial, ebci.poisson)[at % 2]
    # Chance alone takes half a point off the lowest of six cells of this size, more off a fifth's.
    coverage, smallest, largest, length, error = count_board.judge(design, family, 10_000, [0.5])
    assert coverage >= 0.94, "too little coverage"
    assert min(smallest, largest) >= 0.92, "too little coverage"
    assert length < (0.98 if design.rows <= 30 else 0.85), "too much length"
    assert error < (1 if design.rows <= 30 else 0.65)


@compiled
@pytest.mark.parametrize("shape", [0.5, 2, 10, 100])
@pytest.mark.parametrize("count", [1, 5, 20, 100])
def test_intervals_are_as_short_as_the_linear_ones_and_hold_their_estimates(shape, count):
    result, linear, rates = count_lengths.against_linear(shape, count, 20_000)
    assert covered(result, rates).mean() >= 0.95, "too little coverage"
    assert count_lengths.mean_length(result) <= 1.1 * count_lengths.mean_length(linear)
    place = (result.estimate - result.lower) / (result.upper - result.lower)
    assert place.min() > (0.1 if shape < 1 else 0.25)
    assert place.max() < 0.75


@families
def test_the_summary_says_which_rows_were_widened_and_what_helps(family):
    rng = np.random.default_rng(0)
    size, rates = rng.choice([30, 3000], 300), rng.beta(40, 360, 300)
    assert "widened" not in family.fit(rng.binomial(size, rates), size).summary()
    y = rng.binomial(size, rates * np.where(size == 30, 2, 1))
    summary = " ".join(family.fit(y, size).summary().split())
    assert "widened the intervals of rows with roughly " in summary
    assert "covariate such as the logarithm" in summary
    assert "widened" not in family.fit(y, size, np.log(size)).summary()
    assert "rows of the group a," in " ".join(family.fit(y, size, by=["a"] * 300).summary().split())


@compiled
def test_a_covariate_made_from_the_counts_does_not_cost_coverage():
    rng = np.random.default_rng(0)
    rates = rng.gamma(30, 1 / 30, 3000)
    y = rng.poisson(20 * rates)
    result = ebci.poisson.intervals(y, 20, np.log(y + 0.5))
    assert covered(result, rates).mean() >= 0.94
    assert "vary less than chance" in " ".join(result.summary().split())


@compiled
def test_overdispersed_counts():
    rng = np.random.default_rng(0)
    rates, exposure = rng.gamma(15, 1 / 15, 10_000), rng.uniform(5, 200, 10_000)
    y = rng.negative_binomial(exposure * rates / 4, 1 / 5)
    assert covered(ebci.poisson.intervals(y, exposure), rates).mean() < 0.85
    assert covered(ebci.poisson.intervals(y, exposure, dispersion=5), rates).mean() >= 0.95


@compiled
def test_many_levels_at_once_are_each_level_alone():
    rng = np.random.default_rng(0)
    exposure, group = rng.uniform(1, 300, 600), np.arange(600) % 12
    y = rng.poisson(exposure * rng.gamma(4, 0.25, 600))
    result = ebci.poisson.intervals(y, exposure, by=group)
    listed = result.above(1.2, within_groups=True)
    assert len(set(listed.level)) > 3
    for row, level, lower in zip(listed.rows, listed.level, listed.lower, strict=True):
        alone = result.model.intervals(y[row], exposure[row], by=[group[row]], alpha=level)
        assert alone.lower[0] == pytest.approx(lower, rel=1e-12)
