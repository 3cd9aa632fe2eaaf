"""The spread of the effects around the baseline, as a function of the variance v.

It is a power law, widened wherever an audit of the residuals finds that the law does not hold.
Only this file and the kernel of the same name know that form; docs/methods/linear.md derives it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ebci._backend import spread as kernel
from ebci._linear.points import Residuals
from ebci._utils.types import Floats, Mask

# The pilot baseline's variance over the least v, beyond which a group is fitted in rounds.
ROUGH_PILOT = 1000.0
SETTLED = 0.1  # the change in log t that ends the rounds
MOST_ROUNDS = 30
BEYOND_CHANCE = 3  # standard errors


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
        return self.audit is not None and np.count_nonzero(self.audit.missing) > 0

    @classmethod
    def constant(cls, mu2: Floats) -> "Spread":
        zeros = np.zeros(len(mu2))
        return cls(np.log(mu2), zeros, zeros, zeros)

    @classmethod
    def of_law(cls, law: Floats) -> "Spread":
        """From the kernel's lines of (b, gamma, L)."""
        b, gamma, mean_log = law.T.copy()
        unbounded = np.full(len(law), np.inf)
        return cls(b - gamma * mean_log, gamma, -unbounded, unbounded)


class Variances(NamedTuple):
    """The mean of log v, and the least and the greatest v."""

    mean_log: Floats
    low: Floats
    high: Floats


class Scale(NamedTuple):
    """What the second and fourth powers of the residuals say, given the power law."""

    factor: Floats
    """Multiplies the law. It includes one standard error, as an allowance."""
    kappa: Floats
    factor_floored: Floats
    kappa_floored: Floats
    inflation: Floats
    kappa_error: Floats
    """Two standard errors of kappa."""
    centre: Floats
    equality: Floats
    """1 for equal standard errors, falling to 0 as they spread."""
    step: Floats


class SpreadFit(NamedTuple):
    spread: Spread
    mu2: Floats
    scale: Scale
    kappa_bound: Floats


def constant_law(log_mu2: Floats) -> Floats:
    law = np.zeros((len(log_mu2), 3))
    law[:, 0] = log_mu2
    return law


def estimate_scale(residuals: Residuals, law: Floats, fit_factor: bool) -> Scale:
    return Scale(*kernel.moments(residuals.total(partial(kernel.moment_sums, law)), fit_factor))


def fit_spread(
    residuals: Residuals,
    refit: Callable[[Floats], Residuals],
    variances: Variances,
    pilot_variance: Floats,
    fitted: Mask,
    kappa: Floats | None,
    has_covariates: bool,
) -> SpreadFit:
    """From the pilot's residuals. `refit` fits the baseline again with the weights of a law."""
    mean_log, low, high = variances[0], *np.log(variances[1:])
    law, information = _search(residuals, mean_log, fitted)
    residuals = refit(law)
    # When the errors span many orders of magnitude, the pilot can be further off than the whole
    # spread of the most precise rows, and gamma comes out far too low. Each round gets closer.
    active = fitted & (pilot_variance > ROUGH_PILOT * variances.low)
    for _ in range(MOST_ROUNDS):
        if not np.count_nonzero(active):
            break
        new_law, new_information = _search(residuals, mean_log, active)
        b, gamma, _ = (new_law - law).T
        law = np.where(active[:, None], new_law, law)
        information = np.where(active, new_information, information)
        active = active & (abs(b + gamma * ([low, high] - mean_log)).max(axis=0) > SETTLED)
        residuals = refit(law)

    scale = estimate_scale(residuals, law, True)
    b = law[:, 0] + np.log(scale.factor)
    gamma = np.where(low < high, law[:, 1], 0.5)  # with equal errors only rounding moves it
    knots = np.array([b, gamma, mean_log, scale.centre, scale.step]).T.copy()
    totals = residuals.total(partial(kernel.audit_sums, knots))
    by_knot, (kappa_bound, heavy) = kernel.judge(
        totals, scale.equality, scale.kappa if kappa is None else kappa, kappa is not None
    )
    seen, margin, missing, error = by_knot
    if has_covariates:
        # If even precise rows lack noise, a covariate may hold it, and then it does for all rows.
        certain = np.where(missing > BEYOND_CHANCE * error, missing, 0)[:, :3]
        missing = np.maximum(missing, np.sqrt(certain.max(axis=1, keepdims=True)))
    audit = Audit(mean_log + scale.centre, scale.step, seen, margin, missing, error, heavy)
    total, first, second = information
    pivot = first / total
    tilt = (8 + 2 * np.maximum(second - first * pivot, 0)) ** -0.5  # half of gamma's error
    spread = Spread(b - gamma * mean_log, gamma, low, high, tilt, mean_log + pivot, audit)
    return SpreadFit(spread, np.exp(b), scale, kappa_bound)


def _search(residuals: Residuals, mean_log: Floats, fitted: Mask) -> tuple[Floats, Floats]:
    carried = len(fitted)

    def evaluate(law: Floats, active: Mask) -> Floats:
        nonlocal residuals, carried
        # Most groups settle in a few steps; the others need not carry their points along.
        if 2 * np.count_nonzero(active) < carried:
            residuals, carried = residuals.only(active.copy()), np.count_nonzero(active)
        return residuals.total(partial(kernel.objective, law))

    return kernel.minimise(evaluate, mean_log, fitted)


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
    log_v = audit.centre[:, None] + audit.step[:, None] * np.arange(-2, 3)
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
