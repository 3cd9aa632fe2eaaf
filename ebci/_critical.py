"""Critical values that allow for bias, after Armstrong, Kolesár and Plagborg-Møller (2022)."""

from math import inf
from typing import Any, Generic, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import core
from ebci._utils.options import GREATEST_ALPHA, LEAST_ALPHA, RANGES, broadcast, shaped
from ebci._utils.types import Floats

Value = TypeVar("Value")
_NUMBER = (float, int)


class LeastFavorable(NamedTuple):
    """A law of the bias: the values of b in rising order, and their probabilities."""

    support: Floats
    probability: Floats


class OptimalShrinkage(NamedTuple, Generic[Value]):
    """The weight w on the raw estimate (1 is unshrunk), and the half-length in standard errors."""

    shrinkage: Value
    half_length: Value


def _valid_numbers(size: object, kappa: object, alpha: object) -> tuple[float, float, float] | None:
    """The arguments if they are plain numbers in range: arrays cost far more than one value."""
    if isinstance(size, _NUMBER) and isinstance(kappa, _NUMBER) and isinstance(alpha, float):
        in_range = size >= 0 and kappa >= 1 and LEAST_ALPHA <= alpha <= GREATEST_ALPHA
        return (size, kappa, alpha) if in_range else None
    return None


@overload
def noncoverage(b: float, chi: float) -> float: ...
@overload
def noncoverage(b: ArrayLike, chi: ArrayLike) -> Any: ...
def noncoverage(b: ArrayLike, chi: ArrayLike) -> Any:
    """How often an interval around a biased normal estimate misses: Φ(b − chi) + Φ(−b − chi).

    Parameters
    ----------
    b : float or array
        The bias, in standard errors.
    chi : float or array
        The interval's half-length, in standard errors.

    Examples
    --------
    >>> round(noncoverage(1.0, 1.96), 4)
    0.1701
    """
    shape, columns = broadcast(RANGES, b=b, chi=chi)
    return shaped(core.noncoverage(*columns), shape)


@overload
def max_noncoverage(m2: float, chi: float, kappa: float = inf) -> float: ...
@overload
def max_noncoverage(m2: ArrayLike, chi: ArrayLike, kappa: ArrayLike = inf) -> Any: ...
def max_noncoverage(m2: ArrayLike, chi: ArrayLike, kappa: ArrayLike = inf) -> Any:
    """The largest average non-coverage over all laws of the bias with the given moments.

    Parameters
    ----------
    m2 : float or array
        E b², where b is the bias in standard errors.
    chi : float or array
        The interval's half-length, in standard errors.
    kappa : float or array
        A bound on E b⁴ / m2², at least 1. The default sets no bound.

    Examples
    --------
    >>> round(max_noncoverage(1.0, 1.96), 4)
    0.1715
    """
    shape, columns = broadcast(RANGES, m2=m2, chi=chi, kappa=kappa)
    return shaped(core.max_noncoverage(*columns), shape)


def least_favorable(m2: ArrayLike, chi: ArrayLike, kappa: ArrayLike = inf) -> LeastFavorable:
    """The symmetric law of the bias that attains `max_noncoverage`, whose parameters it takes.

    For scalars, the result lists the distinct points that carry mass, four at most. For arrays it
    has the broadcast shape and a last axis of length four, where a law with fewer repeats some.

    Examples
    --------
    >>> law = least_favorable(1.0, 3.0)
    >>> law.support.round(2).tolist(), law.probability.round(3).tolist()
    ([-3.34, 0.0, 3.34], [0.045, 0.91, 0.045])
    """
    shape, columns = broadcast(RANGES, m2=m2, chi=chi, kappa=kappa)
    low, high, odds = core.least_favorable(*columns)
    high = np.where(odds == 0, low, high)
    support = np.stack([-high, -low, low, high], axis=-1) + 0.0  # The sum turns -0.0 into 0.0.
    at_low, at_high = 0.5 / (1 + odds), 0.5 * odds / (1 + odds)
    probability = np.stack([at_high, at_low, at_low, at_high], axis=-1)
    if shape:
        return LeastFavorable(support.reshape(*shape, 4), probability.reshape(*shape, 4))
    points, position = np.unique(support[0], return_inverse=True)
    return LeastFavorable(points, np.asarray(np.bincount(position, probability[0]), np.float64))


@overload
def critical_value(m2: float, kappa: float = inf, alpha: float = 0.05) -> float: ...
@overload
def critical_value(m2: ArrayLike, kappa: ArrayLike = inf, alpha: ArrayLike = 0.05) -> Any: ...
def critical_value(m2: ArrayLike, kappa: ArrayLike = inf, alpha: ArrayLike = 0.05) -> Any:
    """The half-length, in standard errors, at which `max_noncoverage` equals alpha.

    Parameters
    ----------
    m2, kappa : float or array
        As for `max_noncoverage`.
    alpha : float or array
        One minus the average coverage.

    Examples
    --------
    >>> critical_value([0, 1, 4], kappa=3).round(3).tolist()
    [1.96, 2.812, 4.62]
    """
    if numbers := _valid_numbers(m2, kappa, alpha):
        return core.one_critical_value(*numbers)
    shape, columns = broadcast(RANGES, m2=m2, kappa=kappa, alpha=alpha)
    return shaped(core.critical_values(*columns), shape)


@overload
def optimal_shrinkage(
    snr: float, kappa: float = inf, alpha: float = 0.05
) -> OptimalShrinkage[float]: ...
@overload
def optimal_shrinkage(
    snr: ArrayLike, kappa: ArrayLike = inf, alpha: ArrayLike = 0.05
) -> OptimalShrinkage[Any]: ...
def optimal_shrinkage(
    snr: ArrayLike, kappa: ArrayLike = inf, alpha: ArrayLike = 0.05
) -> OptimalShrinkage[Any]:
    """The shrinkage that gives the shortest robust interval.

    Parameters
    ----------
    snr : float or array
        The effects' second moment about the baseline, over the squared standard error.
    kappa, alpha : float or array
        A bound on the effects' kurtosis, and the level, as for `critical_value`.

    Examples
    --------
    >>> best = optimal_shrinkage(1.0, alpha=0.1)
    >>> round(best.shrinkage, 4), round(best.half_length, 4)
    (0.5572, 1.1828)
    """
    if numbers := _valid_numbers(snr, kappa, alpha):
        return OptimalShrinkage(*core.one_optimal_shrinkage(*numbers))
    shape, columns = broadcast(RANGES, snr=snr, kappa=kappa, alpha=alpha)
    w, _, half_length = core.optimal_weights(*columns)
    return OptimalShrinkage(shaped(w, shape), shaped(half_length, shape))
