"""The ends of count intervals: robust, credible, classical, and for rows with no counts."""

from typing import Any, NamedTuple

import numpy as np

from ebci import _backend
from ebci._counts.sample import Sample
from ebci._utils.types import Floats

Number = Floats | float
# A Poisson count of mean m is, to all digits, a binomial count of m * TRIALS_PER_EVENT trials.
TRIALS_PER_EVENT = 2.0**130
LEAST_ARM = 1 / 3
"""On each side of its estimate, a robust interval has this share of the posterior's at least."""


class RowPrior(NamedTuple):
    """What a fit says of each row before its count is seen; see `Baseline` and `Spread`."""

    rate: Floats
    slope: Floats
    information: Floats
    second_moment: Floats
    allowance: Floats
    kappa: Floats
    bounded: bool

    def size(self, second_moment: Floats) -> Floats:
        """The exposure, or the trials, that a gamma or beta law of this second moment is worth."""
        return np.maximum(1 / (second_moment * self.slope) - self.bounded, 0)


def robust(
    sample: Sample, prior: RowPrior, alpha: Floats, estimate: Floats, total: Floats, dispersion: Any
) -> Floats:
    """The robust ends. `total` is the size behind the estimate: the row's own and the prior's.

    At each rate the count's score is standard normal, and the test's bias has second moment
    pull^2 * signal at most. So the critical value of the linear family serves.
    """
    core, kappa, bounded = _backend.core, prior.kappa, prior.bounded
    signal = prior.allowance * prior.information
    pull = prior.size(prior.allowance) * prior.slope / prior.information
    chi = core.critical_values(pull * pull * signal, kappa, alpha)
    levels = alpha if (alpha != alpha[0]).any() else alpha[:1]
    z = np.broadcast_to(core.critical_values(0 * levels, 3 + 0 * levels, levels), len(chi))
    # At stricter levels so strong a pull costs length. At those of lists it also hides rows that
    # lie apart from the baseline, and must save a quarter of the length to be worth that.
    if (strict := np.flatnonzero(alpha < 0.05)).size:
        w, rest, half_length = core.optimal_weights(signal[strict], kappa[strict], alpha[strict])
        pulled = (alpha[strict] >= 0.01) | (half_length < 0.75 * z[strict])
        pull[strict], chi[strict] = pulled * rest / w, np.where(pulled, half_length / w, z[strict])
    lower, upper = ends = _backend.tilted.ends(
        sample.y, sample.size, prior.rate, pull, chi, bounded
    )
    if strict.size and dispersion is not None:
        # Dividing by the dispersion misjudges the skewness, which matters this far out in a tail.
        # Cornish and Fisher's term moves the end on that side.
        skew = (1 - 1 / dispersion) * (1 - 2 * bounded * prior.rate) / (sample.size * (1 + pull))
        skew *= np.fmax(z * z - 1.96**2, 0) / 6
        np.maximum(lower - np.maximum(skew, 0), 0, out=lower)
        np.minimum(upper - np.minimum(skew, 0), 1 if bounded else np.inf, out=upper)
    arm = LEAST_ARM * z * np.sqrt(estimate * (1 - bounded * estimate) / total)
    np.fmin(lower, np.maximum(estimate - arm, 0), out=lower)
    np.fmax(upper, np.minimum(estimate + arm, 1 if bounded else np.inf), out=upper)
    return ends


def credible(sample: Sample, rate: Floats, worth: Floats, alpha: float, bounded: bool) -> Floats:
    """The interval of a beta or gamma prior that is `worth` that size; with none, the classical."""
    y, events, t = sample.y, worth * rate, np.sign(worth)
    if bounded:
        return beta_ends(y, sample.size, events, worth * (1 - rate), t, alpha)
    ends = beta_ends(y, TRIALS_PER_EVENT, events, 0, t, alpha)
    return np.asarray(ends * TRIALS_PER_EVENT / (sample.size + worth))


def classical(sample: Sample, alpha: float, bounded: bool) -> Floats:
    """Garwood's interval, or Clopper and Pearson's."""
    return credible(sample, np.zeros(1), np.zeros(1), alpha, bounded)


def beta_ends(
    y: Floats, n: Number, a: Number, b: Number, t: Number, alpha: float, rough: bool = False
) -> Floats:
    """For y successes in n trials, with a share t of a beta(a, b) prior.

    t = 0 gives Clopper and Pearson's interval, and t = 1 the credible one.
    """
    successes, failures = y + t * a, np.maximum(n - y, 0) + t * b
    quantiles = _backend.beta.quantiles
    lower = quantiles(successes * (y > 0), failures + (1 - t), alpha / 2, False, rough)
    upper = quantiles(successes + (1 - t), failures * (y < n), alpha / 2, True, rough)
    return np.array([lower, upper])


def without_counts(mean: Floats, sd: Floats, alpha: Floats, ceiling: float) -> Floats:
    """Chebyshev's interval, or where that reaches a boundary, Cantelli's or Markov's."""
    below = above = sd / np.sqrt(alpha)
    odds, room = 1 / alpha - 1, ceiling - mean
    at_zero = (below >= mean) & (mean <= room)
    at_ceiling = (above >= room) & ~at_zero
    above = np.where(at_zero, np.minimum(sd * np.sqrt(odds), mean * odds), above)
    below = np.where(at_ceiling, np.minimum(sd * np.sqrt(odds), room * odds), below)
    return np.array([np.fmax(mean - below, 0), np.fmin(mean + above, ceiling)])
