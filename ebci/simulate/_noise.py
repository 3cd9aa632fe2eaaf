"""Estimates of known effects, with standard errors that may be noisy themselves."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ebci._utils.options import check_choice
from ebci._utils.types import Floats
from ebci.simulate._designs import Seed

ERRORS = ("normal", "chi2")
# Of chi-square(3).
SKEWNESS, KURTOSIS = sqrt(8 / 3), 7.0
MOST_DRAWS = 200


class Estimates(NamedTuple):
    """Simulated estimates, and the standard errors that an analyst would report for them."""

    y: Floats
    se: Floats


def estimates(
    effects: ArrayLike,
    se: ArrayLike = 1.0,
    *,
    df: ArrayLike | None = None,
    errors: str = "normal",
    seed: Seed = None,
) -> Estimates:
    """Add noise to effects.

    Parameters
    ----------
    effects, se : array_like
        The true effects and the true standard errors. They broadcast with `df`.
    df : array_like, optional
        Make each estimate the mean of df + 1 observations, and estimate its standard error from
        them. Without it, or where it is infinite, the estimate is one observation whose standard
        error is known.
    errors : {"normal", "chi2"}
        The law of an observation around its effect. "chi2" is a centred and scaled chi-square
        with three degrees of freedom, for which `df` is rounded up to a whole number.
    seed : int, Generator or None

    Examples
    --------
    >>> from ebci import simulate
    >>> effects = simulate.designs()[0].draw(500, seed=1)
    >>> y, se = simulate.estimates(effects, 1.0, df=9, errors="chi2", seed=2)
    >>> y.shape, se.shape
    ((500,), (500,))
    """
    check_choice("errors", errors, ERRORS)
    given = (np.asarray(each, float) for each in (effects, se, np.inf if df is None else df))
    theta, sigma, degrees = np.broadcast_arrays(*given)
    if not np.all(sigma >= 0):
        raise ValueError("se must be zero or positive in every row")
    if not np.all(degrees > 0):
        raise ValueError("df must be positive in every row; inf means a known standard error")
    rng = np.random.default_rng(seed)
    noisy = np.isfinite(degrees)
    variance = np.ones(theta.shape)
    if errors == "normal":
        error = rng.standard_normal(theta.shape)
        variance[noisy] = rng.chisquare(degrees[noisy]) / degrees[noisy]
    else:
        error = np.empty(theta.shape)
        error[~noisy] = _skewed_means(np.ones(np.count_nonzero(~noisy)), rng)
        error[noisy], variance[noisy] = _skewed_samples(np.ceil(degrees[noisy]) + 1, rng)
    return Estimates(theta + sigma * error, sigma * np.sqrt(variance))


def _skewed_means(draws: Floats, rng: np.random.Generator) -> Floats:
    """Standardised means of chi-square(3) observations."""
    return np.asarray((rng.chisquare(3 * draws) - 3 * draws) / np.sqrt(6 * draws))


def _skewed_samples(draws: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The standardised means and the sample variances, which skewness ties together."""
    mean, variance = np.empty((2, draws.size))
    many = draws > MOST_DRAWS
    for size in np.unique(draws[~many]):
        rows = np.flatnonzero(draws == size)
        total, squares = np.zeros((2, rows.size))
        for _ in range(int(size)):
            observation = (rng.chisquare(3, rows.size) - 3) / sqrt(6)
            total += observation
            squares += observation * observation
        mean[rows] = total / sqrt(size)
        variance[rows] = np.maximum(squares - total * total / size, 0) / (size - 1)
    # In a large sample the log of the variance is close to normal, given the mean.
    large = draws[many]
    mean[many] = _skewed_means(large, rng)
    rest = sqrt(KURTOSIS - 1 - SKEWNESS**2) * rng.standard_normal(large.size)
    shift = (SKEWNESS * mean[many] + rest) / np.sqrt(large)
    variance[many] = np.exp(shift - (KURTOSIS - 1) / (2 * large))
    return mean, variance
