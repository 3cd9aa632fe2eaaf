"""The numbers that make a linear model. Every array has one entry, or one line, per group."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ebci._linear.spread import Spread
from ebci._utils.types import Counts, Floats, Mask


class PriorVariance(NamedTuple):
    """s0^2 = exp(level + slope * log(d + 1)), with log(d + 1) clamped to [low, high]."""

    level: Floats
    slope: Floats
    low: Floats
    high: Floats


class OptimalMargins(NamedTuple):
    """What the optimal method allows for errors in the fit; the robust one has slack for them."""

    kappa: Floats
    """Added to kappa when choosing the shrinkage."""
    baseline: Floats
    """Multiplies the baseline's variance."""


class Parameters(NamedTuple):
    """A fit fills these in step by step. Groups that are not `fitted` hold harmless stand-ins."""

    covariates: int
    intercept: bool
    tstat: bool
    levels: int
    """Of an absorbed category, or 1. Each has its own lines of `transform` and `precision`."""
    fitted: Mask
    unit: Floats
    """A power of two that brings y and se near 1. All variances below are in these units."""
    centre: Floats | None = None
    stretch: Floats | None = None
    """The design is the constant, then (covariates and y, less `centre`) times `stretch`."""
    transform: Floats | None = None
    """Unit lower triangular. It makes the design's columns orthogonal, and y the residual."""
    precision: Floats | None = None
    """One over each orthogonal column's weighted sum of squares; 0 for a dropped column."""
    inflation: Floats | None = None
    """The factor on the baseline's variance. None takes the baseline as known."""
    weight_unit: Floats | None = None
    prior_df: Floats | None = None
    prior_variance: PriorVariance | None = None
    """d0 and s0^2, when the standard errors have degrees of freedom."""
    spread: Spread | None = None
    kappa: Floats | None = None
    optimal_margins: OptimalMargins | None = None

    def kept_columns(self) -> tuple[Mask, Mask]:
        """By group: which levels have an intercept, and which covariates are not collinear."""
        assert self.precision is not None
        kept = self.precision.reshape(len(self.fitted), self.levels, self.precision.shape[1]) != 0
        return (kept[:, :, 0] if self.intercept else kept[:, 0, :0]), kept[:, 0, self.intercept :]

    def rank(self) -> Counts:
        return np.asarray(np.add.reduce(np.concatenate(self.kept_columns(), axis=1), axis=1))

    def by_cell(self) -> "Parameters":
        """With each level of each group as a group. A level with no rows is not fitted."""
        if self.levels == 1:
            return self
        shared = self._replace(transform=None, precision=None, levels=1)
        cells: Parameters = map_arrays(shared, lambda each: np.repeat(each, self.levels, axis=0))
        fitted = (
            cells.fitted if self.precision is None else cells.fitted & (self.precision[:, 0] > 0)
        )
        return cells._replace(fitted=fitted, transform=self.transform, precision=self.precision)


class Estimates(NamedTuple):
    """The moments as users read them, and whether a floor set them."""

    mu2: Floats
    kappa: Floats
    gamma: Floats
    mu2_floored: Mask
    kappa_floored: Mask


class Fit(NamedTuple):
    parameters: Parameters
    estimates: Estimates
    n: Counts
    statuses: Counts

    def regrouped(self, groups: Counts) -> "Fit":
        """A copy whose group j is this one's `groups[j]`."""
        p = self.parameters
        cells = (groups[:, None] * p.levels + np.arange(p.levels)).ravel()
        transform, precision = (np.asarray(each)[cells] for each in (p.transform, p.precision))
        rest = self._replace(parameters=p._replace(transform=None, precision=None))
        p, estimates, n = (map_arrays(each, lambda array: array[groups]) for each in rest[:3])
        return Fit(
            p._replace(transform=transform, precision=precision), estimates, n, self.statuses
        )


def map_arrays(record: Any, change: Callable[[Any], Any]) -> Any:
    """The same nested records, with each array changed."""
    if isinstance(record, tuple):
        return type(record)(*(map_arrays(field, change) for field in record))
    return change(record) if isinstance(record, np.ndarray) else record
