"""The likelihoods. Counts are shrunk on the scale on which their variance depends on size alone."""

from typing import Any, Self

import numpy as np

from ebci._base.passes import Source
from ebci._base.rules import classify
from ebci._families import model_class
from ebci._inputs import Layout
from ebci._utils.rows import Rows
from ebci._utils.types import Floats
from ebci.adaptive._cells import CellSums, Sample, gather


class Normal:
    """Reads rows around the baseline of `linear`, a model of the likelihood's linear `family`.

    By group, `shift` is that baseline if there are no covariates, and else 0. It is NaN without a
    fit; wild rows are then sought around 0. `unit` is a length that scales with y. `code` names
    the likelihood to the kernel.
    """

    code, family, of_counts = 0, "normal", False
    uses_offset = True
    """False for a saved model without covariates whose priors were fitted around a constant."""

    def __init__(self, linear: Any) -> None:
        self.linear, self.unit = linear, np.sqrt(np.ravel(linear.mu2))
        constant = linear._layout.intercept and not linear._layout.covariate_names
        self.shift: Floats = np.ravel(linear.delta) if constant else 0 * self.unit

    @classmethod
    def fit(cls, source: Source, layout: Layout, flag: bool) -> Self:
        linear = model_class(cls.family)
        return cls(linear._fit_source(source, layout, linear._options_type(), flag))

    def stabilise(self, effect: Floats) -> Floats:
        """From effects to the scale of the shrinkage. `restore` goes back."""
        return effect

    def restore(self, value: Floats) -> Floats:
        return value

    def normal_law(self) -> tuple[Floats, Floats]:
        """By group, the mean and standard deviation that the linear model gives the effects."""
        return self.shift, self.unit

    def read(self, rows: Rows, certain: bool = True) -> Sample:
        """With `certain`, a baseline whose own error is too large to ignore becomes NaN."""
        y, error = (np.require(c, np.float64, "A") for c in (rows.values.y, rows.values.se))
        offset = rows.values.offset if self.uses_offset else None
        offset = 0.0 if offset is None else np.require(offset, np.float64, "A")
        if not rows.factors and rows.values.df is None and rows.unseen is None:
            return Sample(y, error, offset, np.inf, rows.group_codes())
        row = self.linear._row_moments(rows, False, rows.size)
        if rows.factors and certain:
            unsure = np.flatnonzero(5 * row.baseline_error >= row.error)
            spread = self.linear._moments(rows.take(unsure)).spread
            allowed = np.minimum(spread / 5, row.error[unsure])
            row.baseline[unsure[row.baseline_error[unsure] >= allowed]] = np.nan
        df = np.inf if rows.values.df is None else row.df
        baseline = row.baseline if rows.factors else offset
        return Sample(y, row.error, baseline, df, rows.group_codes())

    def read_for_list(self, rows: Rows, limit: Floats) -> Sample:
        """A list rests on the far tails of the noise, so it takes a cautious view of them."""
        sample = self.read(rows)
        if rows.values.df is None:
            return sample
        # The cells take that tenth off again.
        cautious = 1.1 * self.linear._row_moments(rows, size=rows.size).interval_df
        return sample._replace(df=np.minimum(sample.df, cautious))

    def cells(self, rows: Rows, shift: Floats, certain: bool = True, extra: Any = ()) -> CellSums:
        return gather(self.read(rows, certain), shift, self.unit, 0.0, extra)


class Poisson(Normal):
    code, family, of_counts = 1, "poisson", True

    def __init__(self, linear: Any) -> None:
        self.linear, self.unit = linear, self.stabilise(np.ravel(linear.mean))
        shift = self.unit * (not linear._layout.covariate_names)
        self.shift = np.where(np.isnan(linear.variance), np.nan, shift)

    def stabilise(self, effect: Floats) -> Floats:
        return np.copysign(np.sqrt(abs(effect)), effect)

    def restore(self, value: Floats) -> Floats:
        return np.maximum(value, 0) ** 2

    def normal_law(self) -> tuple[Floats, Floats]:
        # The delta method, by a central difference.
        mean, step = np.ravel(self.linear.mean), np.sqrt(np.ravel(self.linear.variance)) / 100
        return self.unit, 50 * (self.stabilise(mean + step) - self.stabilise(mean - step))

    def read(self, rows: Rows, certain: bool = True) -> Sample:
        _, size, dispersion = (getattr(rows.values, role) for role in self.linear._roles)
        with np.errstate(all="ignore"):
            y = self.stabilise(self.linear._raw(rows))
            variance = np.ones(rows.size) * (1 if dispersion is None else dispersion)
            error = 0.5 * np.sqrt(variance if size is None else variance / size)
        y[classify(rows, self.linear._rules) > 0] = np.nan
        baseline = self.stabilise(self.linear._moments(rows).baseline) if rows.factors else 0.0
        baseline = baseline if certain else np.nan_to_num(baseline)
        return Sample(y, error, baseline, np.inf, rows.group_codes())

    @np.errstate(all="ignore")
    def read_for_list(self, rows: Rows, limit: Floats) -> Sample:
        """Takes out the skewness that dividing by a dispersion misses (Cornish and Fisher)."""
        sample = self.read(rows)
        if rows.values.dispersion is None:
            return sample
        z, error = (sample.y - limit) / sample.error, sample.error
        skew = (1 - 1 / rows.values.dispersion) * error * self.skewness((sample.y + limit) / 2)
        skew *= np.sign(z) / 6
        # This solves |z| = plain + skew (plain^2 - 1).
        plain = 2 * (abs(z) + skew) / (1 + np.sqrt(1 + 4 * skew * (abs(z) + skew)))
        moved = limit + np.copysign(plain, z) * error
        return sample._replace(y=np.where((skew > 0) & (abs(z) > 1), moved, sample.y))

    def skewness(self, value: Floats) -> Floats:
        """Of a count, over its error on the scale of the shrinkage."""
        return 2 / value


class Binomial(Poisson):
    code, family = 2, "binomial"

    def stabilise(self, effect: Floats) -> Floats:
        inside = np.clip(effect, 0, 1)
        return np.asarray(np.arcsin(np.sqrt(inside)) + (effect - inside))

    def restore(self, value: Floats) -> Floats:
        return np.asarray(np.sin(np.clip(value, 0, np.pi / 2)) ** 2)

    def skewness(self, value: Floats) -> Floats:
        return np.asarray(4 / np.tan(2 * value))
