"""The numbers that make a linear model. Every array has one entry, or one line, per group."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ebci._utils.types import Counts, Floats, Mask

KNOTS = 5
BEYOND_CHANCE = 3  # standard errors of the audit


class Audit(NamedTuple):
    """What the residuals show at five knots in log v, each as a share of the total variance."""

    centre: Floats
    step: Floats
    """The middle knot, and the distance between knots."""
    seen: Floats
    """The variance that the residuals have beyond the power law's."""
    margin: Floats
    """More variance that they could have without it showing."""
    missing: Floats
    """The noise that the standard errors promise and the residuals lack."""
    error: Floats
    """The standard error of `seen` and `missing`."""
    heavy: Floats
    """The kurtosis allowed to what the audit adds, over the group's, less 1."""


class Spread(NamedTuple):
    """The second moment exp(level + gamma log v), with log v clamped to [low, high]."""

    level: Floats
    gamma: Floats
    low: Floats
    high: Floats
    tilt: Floats | None = None
    pivot: Floats | None = None
    """The optimal method multiplies it by exp(tilt |log v - pivot|), for the error in gamma."""
    audit: Audit | None = None

    def lacks_noise(self) -> bool:
        return self.audit is not None and bool(np.count_nonzero(self.audit.missing))

    @classmethod
    def constant(cls, mu2: Floats) -> "Spread":
        zeros = np.zeros(len(mu2))
        return cls(np.log(mu2), zeros, zeros, zeros)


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


class Estimates(NamedTuple):
    """The moments as users read them, and whether a floor set them."""

    mu2: Floats
    kappa: Floats
    gamma: Floats
    mu2_floored: Mask
    kappa_floored: Mask


@dataclass(slots=True)
class Parameters:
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
    checked: bool = False
    """The scan met no odd row, so the later passes of the fit need not look for one."""
    prior_df: Floats | None = None
    prior_variance: PriorVariance | None = None
    """d0 and s0^2, when the standard errors have degrees of freedom."""
    spread: Spread | None = None
    kappa: Floats | None = None
    optimal_margins: OptimalMargins | None = None
    estimates: Any = None
    n: Any = None
    statuses: Any = None
    """The `Estimates`, each group's usable rows, and a list of how many rows had each status."""

    @property
    def is_mean(self) -> bool:
        """Whether the baseline is only a constant."""
        return self.intercept and not self.covariates and self.levels == 1

    def kept_columns(self) -> tuple[Mask, Mask]:
        """By group: which levels have an intercept, and which covariates are not collinear."""
        assert self.precision is not None
        kept = self.precision.reshape(len(self.fitted), self.levels, self.precision.shape[1]) != 0
        return (kept[:, :, 0] if self.intercept else kept[:, 0, :0]), kept[:, 0, self.intercept :]

    def rank(self) -> Counts:
        if self.is_mean:
            return self.fitted.astype(int)
        return np.asarray(np.add.reduce(np.concatenate(self.kept_columns(), axis=1), axis=1))

    def by_cell(self) -> "Parameters":
        """With each level of each group as a group. A level with no rows is not fitted."""
        if self.levels == 1:
            return self
        count = len(self.fitted) * self.levels
        cells: Parameters = map_arrays(self, lambda each: each.repeat(count // len(each), axis=0))
        cells.fitted &= self.precision is None or self.precision[:, 0] > 0
        cells.levels = 1
        return cells


def map_arrays(record: Any, change: Callable[[Any], Any]) -> Any:
    """The same nested records, with each array changed."""
    if fields := getattr(record, "__match_args__", ()):
        return type(record)(*(map_arrays(getattr(record, name), change) for name in fields))
    return change(record) if isinstance(record, np.ndarray) else record
