"""Runs many replications of one design as the groups of a single fit."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ebci._linear.api import fit
from ebci._utils.types import Floats, Mask
from ebci.simulate._designs import Design
from ebci.simulate._noise import Estimates, estimates

BATCH_VALUES = 1 << 18


class Units(NamedTuple):
    """What is fixed before the effects are drawn, for several replications one after another."""

    se: Floats
    """The true standard errors, over a typical one."""
    df: Floats | None = None
    X: Floats | None = None
    weights: Floats | None = None


class Scenario(NamedTuple):
    n: int
    units: Callable[[np.random.Generator, int], Units]
    """Gives the units of that many replications."""
    covariates: int = 0
    gamma: float = 0.0
    """Each effect's distance from the mean is multiplied by its true error to this power."""
    errors: str = "normal"
    alpha: float = 0.05


class Procedure(NamedTuple):
    """One fit, and the intervals to take from it."""

    options: Mapping[str, Any]
    methods: Sequence[str] = ("robust",)
    """Of `Model.intervals`, or "selected" for the intervals that allow for the choice of rows."""


class Measures(NamedTuple):
    """Means over replications. The last axis has one entry per method of each procedure."""

    coverage: Floats
    coverage_error: Floats
    """The Monte Carlo standard error."""
    half_length: Floats
    squared_error: Floats
    """This and the half-length take each row in units of its true standard error."""
    noisiest_coverage: Floats
    """Of the fifth of the rows with the largest true standard errors."""


Choice = Callable[[Estimates], Mask]
"""From estimates with one replication on each line, the rows to report on."""


def top(count: int) -> Choice:
    def choose(sample: Estimates) -> Mask:
        chosen = np.zeros(sample.y.shape, bool)
        np.put_along_axis(chosen, np.argpartition(sample.y, -count)[:, -count:], True, axis=1)
        return chosen

    return choose


def run(
    scenario: Scenario,
    design: Design,
    procedures: Sequence[Procedure],
    replications: int,
    rng: np.random.Generator,
    advance: Callable[[int], object],
    choose: Choice | None = None,
) -> Measures:
    """All procedures see the same samples. A replication that chooses no row misses none."""
    batch = max(BATCH_VALUES // (scenario.n * (1 + scenario.covariates // 8)), 1)
    parts = []
    for first in range(0, replications, batch):
        count = min(batch, replications - first)
        parts.append(_replicate(scenario, design, procedures, count, rng, choose))
        advance(count * scenario.n)
    misses, half, squared, noisy_misses, noisy, chosen = np.concatenate(parts, axis=-1)
    covered = 1 - misses / np.maximum(chosen, 1)
    with np.errstate(invalid="ignore"):
        return Measures(
            covered.mean(-1),
            covered.std(-1, ddof=1) / np.sqrt(replications),
            half.sum(-1) / chosen.sum(-1),
            squared.sum(-1) / chosen.sum(-1),
            1 - noisy_misses.sum(-1) / noisy.sum(-1),
        )


def stacked(runs: Sequence[Measures]) -> Measures:
    """With a first axis that has one entry per run."""
    return Measures(*(np.array(field) for field in zip(*runs, strict=True)))


def _replicate(
    scenario: Scenario,
    design: Design,
    procedures: Sequence[Procedure],
    count: int,
    rng: np.random.Generator,
    choose: Choice | None,
) -> Floats:
    """Totals over the chosen rows, by kind, method and replication."""
    shape = count, scenario.n
    sigma, df, X, weights = scenario.units(rng, count)
    theta = (design.draw(sigma.size, seed=rng) - design.mean) * sigma**scenario.gamma
    y, se = estimates(theta, sigma, df=df, errors=scenario.errors, seed=rng)
    by = np.repeat(np.arange(count), scenario.n)
    chosen = np.ones(shape, bool)
    if choose is not None:
        chosen = choose(Estimates(y.reshape(shape), se.reshape(shape)))
    noisy = sigma >= np.quantile(sigma, 0.8, method="higher")

    totals = []
    for options, methods in procedures:
        # The published estimator takes the reported standard errors as exact.
        known_df = df if options.get("correction", "finite") == "finite" else None
        model = fit(y, se, X, df=known_df, weights=weights, by=by, **options)
        for method in methods:
            how: dict[str, Any] = (
                {"selected": chosen.ravel()} if method == "selected" else {"method": method}
            )
            result = model.intervals(y, se, X, df=known_df, by=by, alpha=scenario.alpha, **how)
            error, half = (result.estimate - theta) / sigma, result.half_length / sigma
            missed = ~(np.abs(error) <= half)
            values = missed, half, error * error, missed & noisy, noisy, chosen
            totals.append([each.reshape(shape).sum(1, where=chosen) for each in values])
    return np.array(totals, float).swapaxes(0, 1)
