"""The numbers that make a linear model. Every array has one entry, or one line, per group."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ebci._utils.types import Floats, Mask


class PowerLaw(NamedTuple):
    """exp(level + slope * log(x)), with log(x) clamped to [low, high]."""

    level: Floats
    slope: Floats
    low: Floats
    high: Floats


class Caution(NamedTuple):
    """What the optimal method allows for errors in the fit.

    The robust interval has slack that absorbs them; the shortest interval has none.
    """

    kappa: Floats
    """Added to kappa when choosing the shrinkage."""
    tilt: Floats
    pivot: Floats
    """The second moment is multiplied by exp(tilt * |log v - pivot|), with log v clamped."""
    baseline: Floats
    """Multiplies the baseline's variance."""


class Parameters(NamedTuple):
    """A fit fills these in step by step. Groups that are not `fitted` hold harmless stand-ins."""

    covariates: int
    intercept: bool
    tstat: bool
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
    weight_unit: Floats | None = None
    prior_df: Floats | None = None
    prior_variance: PowerLaw | None = None
    """d0, and s0^2 as a function of d + 1, when the standard errors have degrees of freedom."""
    second_moment: PowerLaw | None = None
    """Of the effects around the baseline, as a function of the variance v."""
    kappa: Floats | None = None
    inflation: Floats | None = None
    """The factor on the baseline's variance. None takes the baseline as known."""
    caution: Caution | None = None

    def rank(self) -> Any:
        """The number of columns kept: one number if none is dropped, otherwise one per group."""
        assert self.precision is not None
        if np.count_nonzero(self.precision) == self.precision.size:
            return self.precision.shape[1]
        return np.count_nonzero(self.precision, axis=1)

    def flatten(self) -> dict[str, Any]:
        flat = self._asdict()
        for name in NESTED:
            if (nested := flat.pop(name)) is not None:
                flat |= {f"{name}_{part}": values for part, values in nested._asdict().items()}
        return flat

    @classmethod
    def unflatten(cls, flat: Mapping[str, Any]) -> "Parameters":
        fields = {name: flat[name] for name in cls._fields if name not in NESTED}
        for name, kind in NESTED.items():
            if f"{name}_{kind._fields[0]}" in flat:
                fields[name] = kind(*(flat[f"{name}_{part}"] for part in kind._fields))
        return cls(**fields)


NESTED: dict[str, type[PowerLaw] | type[Caution]] = {
    "prior_variance": PowerLaw,
    "second_moment": PowerLaw,
    "caution": Caution,
}


class Moments(NamedTuple):
    """The estimates as users read them, and whether a floor set them."""

    mu2: Floats
    kappa: Floats
    gamma: Floats
    mu2_floored: Mask
    kappa_floored: Mask


def constant_law(level: Floats) -> PowerLaw:
    zeros = np.zeros(len(level))
    return PowerLaw(level, zeros, zeros, zeros)
