"""Simulated data: effects from the laws of the published Monte Carlo study, and their estimates."""

from math import sqrt
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ebci._critical import critical_value, least_favorable
from ebci._utils.options import check_alpha, check_choice
from ebci._utils.types import Floats

Seed: TypeAlias = "int | np.random.Generator | None"

PUBLISHED_MU2 = (0.1, 0.5, 1.0, 2.0)
LEAST_MU2, GREATEST_MU2 = 1e-12, 1e12
ERRORS = ("normal", "chi2")
SKEWNESS, KURTOSIS = sqrt(8 / 3), 7.0  # of chi-square(3)
MOST_DRAWS = 200


class Design(NamedTuple):
    """A law of the effects, in units of a typical standard error."""

    law: str
    mu2: float
    """The variance."""
    kappa: float
    """The kurtosis."""

    @property
    def mean(self) -> float:
        return sqrt(self.mu2 * {"chi-square": 1 / 2, "two-point": 1 / 9}.get(self.law, 0.0))

    def draw(self, size: int | tuple[int, ...], *, seed: Seed = None) -> Floats:
        """Independent effects.

        Examples
        --------
        >>> from ebci import simulate
        >>> three_point = simulate.designs(2.0)[3]
        >>> sorted(set(three_point.draw(100, seed=0).tolist()))
        [-2.0, 0.0, 2.0]
        """
        rng = np.random.default_rng(seed)
        if self.law == "normal":
            return sqrt(self.mu2) * rng.standard_normal(size)
        if self.law == "chi-square":
            return sqrt(self.mu2 / 2) * np.square(rng.standard_normal(size))
        uniform = rng.random(size)
        if self.law == "two-point":
            return np.where(uniform < 0.1, sqrt(self.mu2 / 0.09), 0.0)
        # The others are 0 or +-far, and the share that is not 0 is one over the kurtosis.
        far, side = sqrt(self.mu2 * self.kappa), 0.5 / self.kappa
        return np.where(uniform < side, -far, np.where(uniform < 2 * side, far, 0.0))


def designs(mu2: ArrayLike = PUBLISHED_MU2, *, alpha: float = 0.05) -> tuple[Design, ...]:
    """Six laws for each variance: by default, the 24 of Armstrong, Kolesár and Plagborg-Møller.

    The laws are normal; a scaled chi-square with one degree of freedom; two points, the upper one
    with probability 0.1; three points, half of the effects being 0; and the laws that are least
    favourable to the robust interval without a kurtosis bound and to the parametric interval.

    Parameters
    ----------
    mu2 : float or array_like
        Variances of the effects, for a standard error of 1.
    alpha : float
        The level of the intervals that the last two laws are aimed at.

    Examples
    --------
    >>> from ebci import simulate
    >>> len(simulate.designs())
    24
    >>> simulate.designs()[1]
    Design(law='chi-square', mu2=0.1, kappa=15.0)
    """
    alpha = check_alpha(alpha)
    variances = np.asarray(mu2, float).ravel()
    if not (variances.size and np.all((variances >= LEAST_MU2) & (variances <= GREATEST_MU2))):
        raise ValueError(
            f"mu2 must hold one or more values, each from {LEAST_MU2:g} to {GREATEST_MU2:g} times "
            f"a typical squared standard error, but those ratios are {variances.tolist()}"
        )
    return tuple(design for each in variances.tolist() for design in _six_laws(each, alpha))


def _six_laws(mu2: float, alpha: float) -> list[Design]:
    m2 = 1 / mu2

    def worst_kurtosis(chi: float) -> float:
        return max(float(least_favorable(m2, chi).support.max()) ** 2 / m2, 1.0)

    kurtosis = {
        "normal": 3.0,
        "chi-square": 15.0,
        "two-point": 0.73 / 0.09,
        "three-point": 2.0,
        "worst for robust": worst_kurtosis(critical_value(m2, alpha=alpha)),
        "worst for parametric": worst_kurtosis(critical_value(0.0, alpha=alpha) * sqrt(1 + m2)),
    }
    return [Design(law, mu2, kappa) for law, kappa in kurtosis.items()]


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
