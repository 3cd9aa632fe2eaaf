"""The ends of count intervals: robust, credible, classical, and for rows with no counts."""

import numpy as np

from ebci import _backend
from ebci._counts.sample import Sample
from ebci._utils.types import Floats

# A Poisson count of mean m is, to all digits, a binomial count of m * TRIALS_PER_EVENT trials.
TRIALS_PER_EVENT = 2.0**130


def prior_size(second_moment: Floats, slope: Floats, bounded: bool) -> Floats:
    """The exposure, or the trials, that a gamma or beta prior of this second moment is worth."""
    return np.asarray(np.maximum(1 / (second_moment * slope) - bounded, 0))


def z_values(alpha: Floats) -> Floats:
    """The normal critical value of each level, or just one if they are all alike."""
    levels = alpha if (alpha != alpha[0]).any() else alpha[:1]
    return _backend.core.critical_values(0 * levels, 3 + 0 * levels, levels)


def robust(
    sample: Sample,
    baseline: Floats,
    pull: Floats,
    signal: Floats,
    kappa: Floats,
    alpha: Floats,
    z: Floats,
    bounded: bool,
) -> Floats:
    """`signal` is the rates' second moment over the noise, and `pull` is (1 - w) / w.

    At each rate the count's score is standard normal, and the test's bias has second moment
    pull^2 * signal at most. So the critical value of the linear family serves.
    """
    core = _backend.core
    chi = core.critical_values(pull * pull * signal, kappa, alpha)
    # At strict levels so strong a pull costs length. Find the best one where the half-length
    # passes the geometric mean of the parametric and the classical: w * chi > z * w^(1/4).
    long = np.flatnonzero(alpha < 0.05)
    long = long[(chi / z)[long] > 1.01 * (1 + pull[long]) ** 0.75]
    if long.size:
        w, rest, half_length = core.optimal_weights(signal[long], kappa[long], alpha[long])
        pull = pull.copy()
        pull[long], chi[long] = rest / w, half_length / w
    return _backend.tilted.ends(sample.y, sample.size, baseline, pull, chi, bounded)


def credible(
    y: Floats, size: Floats, mean: Floats, prior: Floats, t: Floats, alpha: float, bounded: bool
) -> Floats:
    """The credible interval for a prior of that mean and size if t = 1; the classical if t = 0."""
    if bounded:
        return _backend.counts.ends(y, size, prior * mean, prior * (1 - mean), t, alpha)
    trials, zeros = np.broadcast_to([[TRIALS_PER_EVENT], [0.0]], (2, len(y)))
    ends = _backend.counts.ends(y, trials, prior * mean, zeros, t, alpha)
    return np.asarray(ends * TRIALS_PER_EVENT / (size + t * prior))


def classical(sample: Sample, alpha: float, bounded: bool) -> Floats:
    """Garwood's interval, or Clopper and Pearson's."""
    zeros = np.zeros(len(sample.y))
    return credible(sample.y, sample.size, zeros, zeros, zeros, alpha, bounded)


def without_counts(mean: Floats, sd: Floats, alpha: Floats, ceiling: float) -> Floats:
    """Chebyshev's interval, or where that reaches a boundary, Cantelli's or Markov's."""
    below = above = sd / np.sqrt(alpha)
    odds, room = 1 / alpha - 1, ceiling - mean
    at_zero = (below >= mean) & (mean <= room)
    at_ceiling = (above >= room) & ~at_zero
    above = np.where(at_zero, np.minimum(sd * np.sqrt(odds), mean * odds), above)
    below = np.where(at_ceiling, np.minimum(sd * np.sqrt(odds), room * odds), below)
    return np.array([np.fmax(mean - below, 0), np.fmin(mean + above, ceiling)])
