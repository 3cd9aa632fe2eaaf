"""The spread of the effects around the baseline, as a function of the variance v.

It is a power law, widened wherever an audit of the residuals finds that the law does not hold.
Only this file and the kernel of the same name know that form; docs/methods/linear.md derives it.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ebci._backend import spread as kernel
from ebci._base.passes import map_in_order
from ebci._utils.types import Codes, Floats, Mask

# The pilot baseline's variance over the least v, beyond which a group is fitted in rounds.
ROUGH_PILOT = 1000.0
SETTLED = 0.1  # the change in log t that ends the rounds
MOST_ROUNDS = 30
BEYOND_CHANCE = 3  # standard errors
KNOTS = 5

Points = list[tuple[Floats, Codes]]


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


class Variances(NamedTuple):
    """The mean of log v, and the least and the greatest v."""

    mean_log: Floats
    low: Floats
    high: Floats


class Baseline(Protocol):
    """The residuals, under the weights 1/(t + v) of the latest law. At first t is a constant."""

    workers: int
    has_covariates: bool
    is_mean: bool
    """The baseline is a constant, which the points still hold and the kernel fits from them."""

    def reweigh(self, law: Spread) -> None: ...
    def points(self, groups: Mask) -> Iterator[Points]: ...
    def accept_mean(self, found: "GroupFit") -> bool: ...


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

    def log_law(self, log_v: Floats) -> Floats:
        return self.b + self.gamma * (log_v - self.mean_log)


def fit_spread(
    baseline: Baseline,
    variances: Variances,
    pilot_variance: Floats,
    fitted: Mask,
    mu2: Floats | None,
    kappa: float | None,
) -> tuple[Spread, GroupFit]:
    """Fit the law, the baseline under it, and the moments. A given mu2 is the law, unaudited."""
    mean_log, ends, fields = variances.mean_log, np.log(variances[1:]), len(GroupFit._fields)
    table = np.zeros((len(fitted), fields + 4 * KNOTS))
    found = GroupFit._make(table.T[:fields])  # views, which follow the kernel's writes
    found.b[:], found.mean_log[:] = mean_log if mu2 is None else np.log(mu2), mean_log
    everyone, step = range(len(fitted)), -(-len(fitted) // baseline.workers)
    shares = [everyone[first : first + step] for first in everyone[::step]]

    def run(groups: Mask, search: bool) -> None:
        start = table.copy()
        switches = baseline.is_mean, search, mu2 is None, np.nan if kappa is None else kappa
        for _ in range(MOST_ROUNDS):
            for points in baseline.points(groups):
                fit = partial(kernel.fit, points, table, *switches)
                list(map_in_order(fit, shares, len(shares)))
            if baseline.accept_mean(found):
                break
            table[:] = start

    # When the errors span many orders of magnitude, the pilot can be further off than the whole
    # spread of the most precise rows, and gamma comes out far too low. Each round gets closer.
    active, rough = fitted, pilot_variance > ROUGH_PILOT * variances.low
    for _ in range(MOST_ROUNDS if mu2 is None else 0):
        before = found.log_law(ends) if np.count_nonzero(rough) else None
        run(active, True)
        if not baseline.is_mean:
            baseline.reweigh(Spread(found.log_law(0 * mean_log), found.gamma.copy(), *ends))
        if before is not None:
            active = active & rough & (abs(found.log_law(ends) - before).max(axis=0) > SETTLED)
        if before is None or not active.any():
            break
    if mu2 is not None or not baseline.is_mean:
        run(fitted, False)
    found = GroupFit._make(table.T[:fields].copy())
    if mu2 is not None:
        return Spread.constant(mu2), found

    seen, margin, missing, error = table[:, fields:].reshape(-1, 4, KNOTS).swapaxes(0, 1).copy()
    if baseline.has_covariates:
        # If even precise rows lack noise, a covariate may hold it, and then it does for all rows.
        certain = np.where(missing > BEYOND_CHANCE * error, missing, 0)[:, : KNOTS // 2 + 1]
        held = np.sqrt(certain.max(axis=1, keepdims=True))
        # The baseline can then magnify a precise row's noise, by as much as its residual.
        residual = np.sqrt(1 + seen - missing) * (np.arange(KNOTS) < KNOTS // 2)
        missing = np.maximum(missing, held * (1 + 2 * residual))
    audit = Audit(mean_log + found.centre, found.step, seen, margin, missing, error, found.heavy)
    gamma = np.where(ends[0] < ends[1], found.gamma, 0.5)  # else only rounding has moved it
    level = found.b + np.log(found.factor) - gamma * mean_log
    return Spread(level, gamma, ends[0], ends[1], found.tilt, mean_log + found.pivot, audit), found


class Misfit(NamedTuple):
    """Where the audit found something beyond chance, and how much at most."""

    groups: Mask
    ends: tuple[float, float]
    """The range of v that it concerns in the first such group: 0 and inf where that is open."""
    size: float


def misfits(spread: Spread) -> tuple[Misfit | None, Misfit | None]:
    """Variance beyond the law's, as a factor on it; and missing noise, as a share of the total."""
    audit = spread.audit
    if audit is None:
        return None, None
    log_v = audit.centre[:, None] + audit.step[:, None] * (np.arange(KNOTS) - KNOTS // 2)
    inside = np.clip(log_v, spread.low[:, None], spread.high[:, None])
    excess = audit.seen * (
        1 + np.exp(inside - spread.level[:, None] - spread.gamma[:, None] * inside)
    )

    def beyond_chance(share: Floats, size: Floats, least: float) -> Misfit | None:
        errors = np.sqrt(BEYOND_CHANCE**2 + 2 * np.log(len(share)))  # more groups, more chances
        found = (share > errors * audit.error) & (size > least)
        groups = found.any(axis=1)
        if not groups.any():
            return None
        # The knots around the greatest finding, as far as they go without a gap.
        g = groups.argmax()
        peak, gaps = np.where(found[g], size[g], 0).argmax(), np.flatnonzero(~found[g])
        below, above = gaps[gaps < peak], gaps[gaps > peak]
        low = np.exp(log_v[g, below[-1]] + audit.step[g] / 2) if below.size else 0
        high = np.exp(log_v[g, above[0]] - audit.step[g] / 2) if above.size else np.inf
        low = low if low > np.exp(spread.low[g]) else 0
        high = high if high < np.exp(spread.high[g]) else np.inf
        return Misfit(groups, (low, high), size[found].max())

    wider = beyond_chance(audit.seen, 1 + excess, 1.25)
    return wider, beyond_chance(audit.missing, audit.missing, 0.05)
