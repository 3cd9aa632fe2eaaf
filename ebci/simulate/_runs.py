"""Runs many replications of one design as the groups of a single fit."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ebci._linear.api import fit
from ebci._utils.types import Floats, Mask
from ebci.simulate._draws import Design, estimates

BATCH_VALUES = 1 << 18


class FixedRows(NamedTuple):
    """What is fixed before the effects are drawn, for several replications one after another."""

    se: Floats  # the true standard errors, over a typical one
    df: Floats | None = None
    X: Floats | None = None
    weights: Floats | None = None


def batches(replications: int, n: int, covariates: int) -> list[int]:
    """How many replications of n rows to run at a time."""
    most = max(BATCH_VALUES // (n * (1 + covariates // 8)), 1)
    return [min(most, replications - first) for first in range(0, replications, most)]


class Sample:
    """Effects and estimates for replications of n rows each. `gamma` is as in `coverage`."""

    def __init__(
        self,
        design: Design,
        units: FixedRows,
        n: int,
        gamma: float,
        errors: str,
        rng: np.random.Generator,
    ) -> None:
        self.units, self.n = units, n
        self.theta = (design.draw(units.se.size, seed=rng) - design.mean) * units.se**gamma
        self.y, self.se = estimates(self.theta, units.se, df=units.df, errors=errors, seed=rng)

    def top(self, count: int) -> Mask:
        """The rows with the largest estimates in each replication."""
        y = self.y.reshape(-1, self.n)
        return np.ravel(y >= np.partition(y, -count)[:, [-count]])

    def totals(
        self, options: Mapping[str, Any], methods: Sequence[str], alpha: float, chosen: Mask | bool
    ) -> Floats:
        """Fit once, and add up over the chosen rows, by method, measure and replication.

        The method "selected" gives the intervals that allow for the choice of rows.
        """
        (sigma, df, X, weights), y, se = self.units, self.y, self.se
        by, noisy = np.arange(y.size) // self.n, sigma >= np.quantile(sigma, 0.8, method="higher")
        # The published estimator takes the reported standard errors as exact.
        df = df if options.get("correction", "finite") == "finite" else None
        model, totals = fit(y, se, X, df=df, weights=weights, by=by, **options), []
        for method in methods:
            how: dict[str, Any] = (
                {"selected": chosen} if method == "selected" else {"method": method}
            )
            result = model.intervals(y, se, X, df=df, by=by, alpha=alpha, **how)
            error, half = (result.estimate - self.theta) / sigma, result.half_length / sigma
            missed = ~(np.abs(error) <= half)
            values = missed, half, error * error, missed & noisy, noisy, np.ones(y.size)
            totals.append([np.where(chosen, each, 0).reshape(-1, self.n).sum(1) for each in values])
        return np.array(totals, float)


class Measures(NamedTuple):
    """Means over replications. Lengths and errors are in units of each row's true error."""

    coverage: Floats
    coverage_error: Floats
    half_length: Floats
    squared_error: Floats
    noisiest_coverage: Floats

    @classmethod
    @np.errstate(invalid="ignore")
    def of(cls, totals: Floats) -> Self:
        """From `Sample.totals` or a stack of them. A replication that chooses none misses none."""
        covered = 1 - totals[..., 0, :] / np.maximum(totals[..., -1, :], 1)
        _, half, squared, noisy_misses, noisy, rows = np.moveaxis(totals.sum(-1), -1, 0)
        error = covered.std(-1, ddof=1) / np.sqrt(covered.shape[-1])
        return cls(covered.mean(-1), error, half / rows, squared / rows, 1 - noisy_misses / noisy)
