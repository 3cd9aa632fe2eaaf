"""The likelihoods. Counts are shrunk on the scale on which their variance depends on size alone."""

from typing import Any

import numpy as np

from ebci._base.passes import Source
from ebci._base.rules import classify
from ebci._families import model_class
from ebci._inputs import Layout
from ebci._utils.rows import Rows
from ebci._utils.types import Floats
from ebci.adaptive._cells import Sample


class Normal:
    """`code` names a likelihood to the kernel. `linear` is the model of its linear `family`."""

    code, family = 0, "normal"

    def stabilise(self, effect: Floats) -> Floats:
        return effect

    def restore(self, value: Floats) -> Floats:
        return value

    def fit(self, source: Source, layout: Layout, flag: bool) -> Any:
        linear = model_class(self.family)
        return linear._fit_source(source, layout, linear._options_type(), flag)

    def anchors(self, linear: Any) -> tuple[Floats, Floats]:
        """By group: the shift that gives the linear baseline, and a length that scales with y."""
        unit = np.sqrt(np.ravel(linear.mu2))
        constant = linear.coefficient_names == ("intercept",) and linear._layout.intercept
        return np.ravel(linear.delta) if constant else 0 * unit, unit

    def read(self, linear: Any, rows: Rows, firm: bool = True) -> Sample:
        """With `firm`, the baseline is NaN where it is too uncertain to be taken as known."""
        y, error = (np.require(c, np.float64, "A") for c in (rows.values.y, rows.values.se))
        baseline: Any = 0.0
        if rows.factors or rows.values.df is not None or rows.unseen is not None:
            row = linear._row_moments(rows, False, rows.size)
            error, baseline = row.error, row.baseline if rows.factors else 0.0
        if rows.factors and firm:
            unsure = np.flatnonzero(5 * row.baseline_error >= error)
            allowed = np.minimum(linear._row_moments(rows.take(unsure)).spread / 5, error[unsure])
            baseline[unsure[row.baseline_error[unsure] >= allowed]] = np.nan
        df = np.inf if rows.values.df is None else row.df
        return Sample(y, error, baseline, df, rows.group_codes())


class Poisson(Normal):
    code, family = 1, "poisson"

    def stabilise(self, effect: Floats) -> Floats:
        return np.copysign(np.sqrt(abs(effect)), effect)

    def restore(self, value: Floats) -> Floats:
        return np.maximum(value, 0) ** 2

    def anchors(self, linear: Any) -> tuple[Floats, Floats]:
        mean = self.stabilise(np.ravel(linear.mean) + 0 * np.ravel(linear.variance))
        return mean * (not linear._layout.covariate_names), mean

    def read(self, linear: Any, rows: Rows, firm: bool = True) -> Sample:
        _, size, dispersion = (getattr(rows.values, role) for role in linear._roles)
        with np.errstate(all="ignore"):
            y = self.stabilise(linear._raw(rows))
            variance = np.ones(rows.size) * (1 if dispersion is None else dispersion)
            error = 0.5 * np.sqrt(variance if size is None else variance / size)
        y[classify(rows, linear._rules) > 0] = np.nan
        baseline = self.stabilise(linear._moments(rows).baseline) if rows.factors else 0.0
        return Sample(y, error, baseline, np.inf, rows.group_codes())


class Binomial(Poisson):
    code, family = 2, "binomial"

    def stabilise(self, effect: Floats) -> Floats:
        inside = np.clip(effect, 0, 1)
        return np.asarray(np.arcsin(np.sqrt(inside)) + (effect - inside))

    def restore(self, value: Floats) -> Floats:
        return np.asarray(np.sin(np.clip(value, 0, np.pi / 2)) ** 2)
