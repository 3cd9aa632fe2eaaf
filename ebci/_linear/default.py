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
from ebci._linear.parameters import BEYOND_CHANCE, KNOTS, Audit, Estimates, OptimalMargins, Spread
from ebci._linear.passes import Passes
from ebci._linear.regression import regress, set_mean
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


class Law(NamedTuple):
    """The first columns of the kernel's table: t = exp(b + gamma (log v - mean_log))."""

    b: Floats
    gamma: Floats
    mean_log: Floats
    mean: Floats
    mean_variance: Floats

    def log_t(self, log_v: Floats | float) -> Floats:
        return self.b + self.gamma * (log_v - self.mean_log)


class Moments(NamedTuple):
    """The table's next columns. After them come the four rows of knots in `Audit`."""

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


FIRST_MOMENT, FIRST_KNOT = len(Law._fields), len(Law._fields + Moments._fields)


class DefaultFit:
    """It starts with a pilot baseline, whose weights are 1/(t + v) for a constant t.

    A baseline that is only a mean needs no regression: the kernel fits it from the residuals.
    """

    def __init__(self, passes: Passes, found: scan.Scan) -> None:
        p, mean_log, ends = passes.parameters, found.mean(), found.range(scan.NOISE)
        if p.prior_df is None:  # the scan saw se, and not v
            p.unit = scan.unit_near(mean_log)
            mean_log = 2 * (mean_log + np.log(p.unit))
            ends = np.minimum(np.maximum((ends * p.unit) ** 2, LEAST_VARIANCE), GREATEST_VARIANCE)
        scan.standardise(p, found)
        self._passes, self._n, self._ends, self._log_ends = passes, found.count, ends, np.log(ends)
        self._mu2 = None if passes.options.mu2 is None else passes.options.mu2 * p.unit * p.unit
        self._table = np.zeros((len(mean_log), FIRST_KNOT + 4 * KNOTS))
        self._law = law = Law._make(self._table.T[:FIRST_MOMENT])  # views of the table
        law.b[:], law.mean_log[:] = mean_log if self._mu2 is None else np.log(self._mu2), mean_log
        self._residuals: Residuals | None = None
        self._reweigh()

    def _reweigh(self) -> None:
        """Fit the baseline under the latest law."""
        if not (p := self._passes.parameters).is_mean:
            p.spread = Spread(self._law.log_t(0), self._law.gamma.copy(), *self._log_ends)
            regress(self._passes)
            self._residuals = None

    def _fit_groups(self, groups: Mask, search: bool) -> None:
        """Fill these groups' lines of the table; with `search`, for a new law."""
        passes, law, start = self._passes, self._law, self._table.copy()
        p, kappa = passes.parameters, passes.options.kappa
        switches = p.is_mean, search, self._mu2 is None, kappa or np.nan
        step = -(-len(groups) // getattr(passes.source, "workers", 1))
        shares = [range(len(groups))[first : first + step] for first in range(0, len(groups), step)]
        for _ in range(MOST_ROUNDS):
            residuals = self._residuals = self._residuals or Residuals(passes, self._n, self._ends)
            self._table[:] = start
            for parts in residuals.points(groups):
                fit = partial(kernel.fit, parts, self._table, *switches)
                list(map_in_order(fit, shares, len(shares)))
            if not p.is_mean or residuals.banded is None:
                return
            least_total = self._ends[0] + np.exp(law.log_t(self._log_ends[0]))
            if not np.any(far := residuals.banded & (law.mean**2 > FAR_CENTRE * least_total)):
                return
            p.centre, self._residuals = p.centre + (far * law.mean / p.unit)[:, None], None

    def _search(self, active: Mask) -> None:
        """Fit the law, and the baseline under it.

        When the errors span many orders of magnitude, the pilot can be further off than the whole
        spread of the most precise rows, and gamma comes out far too low. Each round gets closer.
        """
        # The pilot weighs a typical row by 1/(2t).
        pilot_variance = 2 * self._passes.parameters.rank() * np.exp(self._law.b) / self._n
        rough, ends = pilot_variance > ROUGH_PILOT * self._ends[0], self._log_ends
        for _ in range(MOST_ROUNDS):
            before = self._law.log_t(ends) if np.count_nonzero(rough) else None
            self._fit_groups(active, True)
            self._reweigh()
            if before is not None:
                active = active & rough & (abs(self._law.log_t(ends) - before) > SETTLED).any(0)
            if before is None or not active.any():
                return

    def finish(self) -> None:
        """Fit the spread and the moments. A given mu2 is the spread, and is not audited."""
        p, law, mu2 = self._passes.parameters, self._law, self._mu2
        if mu2 is None:
            self._search(p.fitted)
        if mu2 is not None or not p.is_mean:
            self._fit_groups(p.fitted, False)
        own = Moments._make(self._table.T[FIRST_MOMENT:FIRST_KNOT].copy())
        if p.is_mean:
            set_mean(p, law.mean, law.mean_variance.copy())
        if mu2 is None:
            mu2, p.spread = own.factor * np.exp(law.b), self._audited(own)
            p.kappa, p.inflation = own.kappa_bound, own.inflation
            p.optimal_margins = OptimalMargins(own.kappa_error, np.full(len(mu2), 1.5))
        else:  # a group may then have no rows, and so no line
            own.kappa[:] = self._passes.options.kappa or own.kappa
            p.spread, p.kappa, p.inflation = Spread.constant(mu2), own.kappa, np.ones(len(mu2))
        floors = own.factor_floored > 0, own.kappa_floored > 0
        p.estimates = Estimates(mu2, own.kappa, p.spread.gamma, *floors)

    def _audited(self, own: Moments) -> Spread:
        law, knots = self._law, self._table[:, FIRST_KNOT:].reshape(-1, 4, KNOTS)
        seen, margin, missing, error = knots.swapaxes(0, 1).copy()
        if self._passes.parameters.covariates or self._passes.levels > 1:
            # If even precise rows lack noise, a covariate may hold it, and then it does for all.
            certain = np.where(missing > BEYOND_CHANCE * error, missing, 0)[:, : KNOTS // 2 + 1]
            held = np.sqrt(certain.max(axis=1, keepdims=True))
            # The baseline can then magnify a precise row's noise, by as much as its residual.
            residual = np.sqrt(1 + seen - missing) * (np.arange(KNOTS) < KNOTS // 2)
            missing = np.maximum(missing, held * (1 + 2 * residual))
        audit = Audit(law.mean_log + own.centre, own.step, seen, margin, missing, error, own.heavy)
        low, high = self._log_ends
        gamma = np.where(low < high, law.gamma, 0.5)  # else only rounding has moved it
        level = law.b + np.log(own.factor) - gamma * law.mean_log
        return Spread(level, gamma, low, high, own.tilt, law.mean_log + own.pivot, audit)
