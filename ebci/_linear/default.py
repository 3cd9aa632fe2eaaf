"""The default estimator: a baseline, and the spread of the effects as a function of the variance v.

The spread is a power law, widened wherever an audit of the residuals finds that it does not hold.
docs/methods/linear.md derives it, and the kernel `spread` does the arithmetic.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ebci._backend import spread as kernel
from ebci._base.passes import map_in_order
from ebci._linear import scan
from ebci._linear.options import Options
from ebci._linear.parameters import (
    BEYOND_CHANCE,
    KNOTS,
    Audit,
    Estimates,
    OptimalMargins,
    Parameters,
    Spread,
)
from ebci._linear.passes import Passes
from ebci._linear.regression import constant, regress
from ebci._linear.residuals import Residuals
from ebci._utils.types import Floats, Mask

# The range in which prepared.pxd holds v, in each group's units.
LEAST_VARIANCE, GREATEST_VARIANCE = 1e-140, 1e140
# The pilot baseline's variance over the least v, beyond which a group is fitted in rounds.
ROUGH_PILOT = 1000.0
SETTLED = 0.1  # the change in log t that ends the rounds
MOST_ROUNDS = 30
# Fourth powers about a centre lose digits as the square of (mean - centre)^2/(t + v).
FAR_CENTRE = 1000.0


class GroupFit(NamedTuple):
    """The kernel's line for each group. The law is t = exp(b + gamma (log v - mean_log))."""

    b: Floats
    gamma: Floats
    mean_log: Floats
    mean: Floats
    mean_variance: Floats
    factor: Floats
    """Multiplies the law. It includes one standard error, as an allowance."""
    kappa: Floats
    factor_floored: Floats
    kappa_floored: Floats
    inflation: Floats
    kappa_error: Floats
    """Two standard errors of kappa."""
    tilt: Floats
    pivot: Floats
    centre: Floats
    step: Floats
    kappa_bound: Floats
    heavy: Floats

    def log_law(self, log_v: Floats | float) -> Floats:
        return self.b + self.gamma * (log_v - self.mean_log)


class DefaultFit:
    """`parameters` starts as a pilot baseline, whose weights are 1/(t + v) for a constant t.

    A baseline that is only a mean needs no regression: the kernel fits it from the residuals.
    """

    def __init__(
        self, passes: Passes, parameters: Parameters, found: scan.Scan, options: Options
    ) -> None:
        mean_log, ends, unit = found.mean(), found.range(scan.NOISE), parameters.unit
        if parameters.prior_df is None:  # the scan saw se, and not v
            unit = scan.unit_near(mean_log)
            mean_log = 2 * (mean_log + np.log(unit))
            ends = np.minimum(np.maximum(np.square(ends * unit), LEAST_VARIANCE), GREATEST_VARIANCE)
        self._passes, self._options, self._n, self._ends = passes, options, found.count, ends
        self._mu2 = None if options.mu2 is None else options.mu2 * unit * unit
        self._table = np.zeros((len(unit), len(GroupFit._fields) + 4 * KNOTS))
        self._law = law = GroupFit._make(self._table.T[: -4 * KNOTS])  # views of the table
        law.b[:], law.mean_log[:] = mean_log if self._mu2 is None else np.log(self._mu2), mean_log
        self._residuals: Residuals | None = None
        self.parameters = scan.standardise(parameters, found, unit)
        self._reweigh()

    def _reweigh(self) -> None:
        """Fit the baseline under the latest law."""
        if not self.parameters.is_mean:
            law = Spread(self._law.log_law(0), self._law.gamma.copy(), *np.log(self._ends))
            self.parameters = regress(self._passes, self.parameters._replace(spread=law))
            self._residuals = None

    def _fit_groups(self, groups: Mask, search: bool) -> None:
        """Fill these groups' lines of the table; with `search`, for a new law."""
        kappa = np.nan if self._options.kappa is None else self._options.kappa
        is_mean, law, start = self.parameters.is_mean, self._law, self._table.copy()
        everyone, step = range(len(groups)), -(-len(groups) // self._passes.workers)
        shares = [everyone[first : first + step] for first in everyone[::step]]
        for _ in range(MOST_ROUNDS):
            self._table[:] = start
            self._residuals = self._residuals or Residuals(
                self._passes, self.parameters, self._n, self._ends
            )
            for points in self._residuals.points(groups):
                fit = partial(
                    kernel.fit, points, self._table, is_mean, search, self._mu2 is None, kappa
                )
                list(map_in_order(fit, shares, len(shares)))
            if not is_mean or self._residuals.banded is None:
                return
            least_total = self._ends[0] + np.exp(law.log_law(np.log(self._ends[0])))
            if not np.any(far := self._residuals.banded & (law.mean**2 > FAR_CENTRE * least_total)):
                return
            centre = self.parameters.centre + (far * law.mean / self.parameters.unit)[:, None]
            self.parameters, self._residuals = self.parameters._replace(centre=centre), None

    def _search(self, active: Mask) -> None:
        """Fit the law, and the baseline under it.

        When the errors span many orders of magnitude, the pilot can be further off than the whole
        spread of the most precise rows, and gamma comes out far too low. Each round gets closer.
        """
        # The pilot weighs a typical row by 1/(2t).
        pilot_variance = 2 * self.parameters.rank() * np.exp(self._law.b) / self._n
        rough, ends = pilot_variance > ROUGH_PILOT * self._ends[0], np.log(self._ends)
        for _ in range(MOST_ROUNDS):
            before = self._law.log_law(ends) if np.count_nonzero(rough) else None
            self._fit_groups(active, True)
            self._reweigh()
            if before is not None:
                active = active & rough & (abs(self._law.log_law(ends) - before) > SETTLED).any(0)
            if before is None or not active.any():
                return

    def finish(self, fitted: Mask) -> tuple[Parameters, Estimates]:
        """Fit the spread and the moments. A given mu2 is the spread, and is not audited."""
        mu2, given_kappa = self._mu2, self._options.kappa
        if mu2 is None:
            self._search(fitted)
        if mu2 is not None or not self.parameters.is_mean:
            self._fit_groups(fitted, False)
        p, law = self.parameters, GroupFit._make(self._table.T[: -4 * KNOTS].copy())
        if p.is_mean:
            p = constant(p, law.mean, law.mean_variance)
        kappa = law.kappa if given_kappa is None else np.full(len(fitted), given_kappa)
        if mu2 is None:
            mu2, spread = law.factor * np.exp(law.b), self._audited(law)
            margins = OptimalMargins(law.kappa_error, np.full(len(mu2), 1.5))
            p = p._replace(kappa=law.kappa_bound, inflation=law.inflation, optimal_margins=margins)
        else:
            p, spread = p._replace(kappa=kappa, inflation=np.ones(len(mu2))), Spread.constant(mu2)
        floors = law.factor_floored > 0, law.kappa_floored > 0
        return p._replace(fitted=fitted, spread=spread), Estimates(
            mu2, kappa, spread.gamma, *floors
        )

    def _audited(self, law: GroupFit) -> Spread:
        knots = self._table[:, -4 * KNOTS :].reshape(-1, 4, KNOTS)
        seen, margin, missing, error = knots.swapaxes(0, 1).copy()
        if self.parameters.covariates or self.parameters.levels > 1:
            # If even precise rows lack noise, a covariate may hold it, and then it does for all.
            certain = np.where(missing > BEYOND_CHANCE * error, missing, 0)[:, : KNOTS // 2 + 1]
            held = np.sqrt(certain.max(axis=1, keepdims=True))
            # The baseline can then magnify a precise row's noise, by as much as its residual.
            residual = np.sqrt(1 + seen - missing) * (np.arange(KNOTS) < KNOTS // 2)
            missing = np.maximum(missing, held * (1 + 2 * residual))
        audit = Audit(law.mean_log + law.centre, law.step, seen, margin, missing, error, law.heavy)
        low, high = np.log(self._ends)
        gamma = np.where(low < high, law.gamma, 0.5)  # else only rounding has moved it
        level = law.b + np.log(law.factor) - gamma * law.mean_log
        return Spread(level, gamma, low, high, law.tilt, law.mean_log + law.pivot, audit)
