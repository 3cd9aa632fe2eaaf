"""What linear shrinkage does to one given effect, rather than on average.

The effect lies `u` root mean squares from the baseline: u = |θ − baseline| / √mu2. The row's
`shrinkage` is w = mu2 / (mu2 + se²), as in a result, and the moments are taken as known.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ebci._critical import critical_value, noncoverage
from ebci._utils.options import RANGES, Ranges, broadcast, shaped
from ebci._utils.types import Floats

__all__ = ["BreakEven", "break_even", "coverage", "mean_squared_error"]

_RANGES: Ranges = RANGES | {
    "u": (-1e150, 1e150, "finite, and within ±1e150"),
    "shrinkage": (0, 1, "from 0 to 1: it is the weight on the row's own estimate"),
}
# The squared bias at which its limits, for w = 1 and w = 0, are taken.
_LEAST_M2, _GREATEST_M2 = 1e-8, 1e20


class BreakEven(NamedTuple):
    """The u beyond which an effect is undercovered, and beyond which shrinking raises its error."""

    coverage: Any
    mean_squared_error: Any


def _squared_bias(shrinkage: Floats) -> Floats:
    return (1 - shrinkage) / np.maximum(shrinkage, 1 / _GREATEST_M2)


def coverage(
    u: ArrayLike, shrinkage: ArrayLike, kappa: ArrayLike = inf, alpha: ArrayLike = 0.05
) -> Any:
    """How often the robust interval covers this one effect.

    Parameters
    ----------
    u : float or array
        The effect's distance from the baseline, over √mu2. Its sign does not matter.
    shrinkage : float or array
        The weight w on the row's own estimate.
    kappa, alpha : float or array
        The kurtosis bound and the level that the interval was built with.

    Examples
    --------
    >>> coverage([0, 1, 2, 3], shrinkage=0.5).round(3)
    array([0.999, 0.988, 0.896, 0.602])
    """
    shape, (distance, w, *bounds) = broadcast(
        _RANGES, u=u, shrinkage=shrinkage, kappa=kappa, alpha=alpha
    )
    m2 = _squared_bias(w)
    return shaped(1 - noncoverage(distance * np.sqrt(m2), critical_value(m2, *bounds)), shape)


def mean_squared_error(u: ArrayLike, shrinkage: ArrayLike) -> Any:
    """The shrunk estimate's mean squared error for this one effect, over the raw estimate's.

    It is w² + w (1 − w) u², and below 1 shrinking helps. The parameters are those of `coverage`.

    Examples
    --------
    >>> mean_squared_error([0, 1, 2], shrinkage=0.5)
    array([0.25, 0.5 , 1.25])
    """
    shape, (distance, w) = broadcast(_RANGES, u=u, shrinkage=shrinkage)
    return shaped(w * (w + (1 - w) * distance**2), shape)


def break_even(shrinkage: ArrayLike, kappa: ArrayLike = inf, alpha: ArrayLike = 0.05) -> BreakEven:
    """How far from the baseline, over √mu2, an effect can lie before shrinking costs it.

    It gives the u at which `coverage` is 1 − alpha, and the u at which `mean_squared_error` is 1.
    The parameters are those of `coverage`. A shrinkage of 0 or 1 gives the limits.

    Examples
    --------
    >>> [round(u, 3) for u in break_even(0.3)]
    [2.374, 2.082]
    """
    shape, (w, kurtosis, level) = broadcast(_RANGES, shrinkage=shrinkage, kappa=kappa, alpha=alpha)
    m2 = np.maximum(_squared_bias(w), _LEAST_M2)
    chi = critical_value(m2, kurtosis, level)
    # Non-coverage rises with the bias, from below alpha at 0 to above any alpha at chi + 4.
    bias, step = 0 * chi, chi + 4
    for _ in range(56):
        step = step / 2
        bias += step * (noncoverage(bias + step, chi) < level)
    with np.errstate(divide="ignore", over="ignore"):
        return BreakEven(shaped(bias / np.sqrt(m2), shape), shaped(np.sqrt(1 + 1 / w), shape))
