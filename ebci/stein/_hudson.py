"""Means of continuous exponential families."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Floats
from ebci.stein._batch import Batch
from ebci.stein._checks import LARGEST, SMALLEST, Curve, bounded, finite_array, require
from ebci.stein._gamma import log_ratios, positive_values
from ebci.stein._result import Estimate
from ebci.stein._rule import where
from ebci.stein._spherical import lengths


@np.errstate(all="ignore")
def hudson(x: ArrayLike, b: Curve, *, c: float | None = None, axis: int = -1) -> Estimate:
    """Shrink p >= 3 independent means of a continuous exponential family (Hudson, 1978).

    The family must satisfy E[(X - mean) g(X)] = E[a(X) g'(X)] for a known function a. The estimate
    x - c b / sum(b²) then dominates `x` under squared error. Like the unclipped James-Stein rule,
    it is unbounded near the target. `shrinkage` is each estimate over its x.

    Parameters
    ----------
    x : array_like
        With more than one axis, a batch of separate problems.
    b : callable
        Takes the array `x` and returns, for each value, the integral of 1 / a from the target to
        it: (x - target) / sigma² for normal data.
    c : float, optional
        Strictly between 0 and 2 (p - 2). The default is p - 2.
    axis : int
        The axis that holds the p coordinates of a problem.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.hudson([2, -1, 1, 3, 0], lambda x: x).estimate
    array([ 1.6, -0.8,  0.8,  2.4,  0. ])
    """
    batch = Batch(x, axis)
    batch.require_size(3, "Hudson's rule")
    data = finite_array(batch.data, "x")
    if not callable(b):
        raise TypeError(f"b must be a function, not {type(b).__name__}.")
    integrals = finite_array(b(data.copy()), "b(x)")
    if integrals.shape != data.shape:
        raise ValueError(f"b(x) must be shaped like x, but its shape is {integrals.shape}.")
    return _step(batch, batch.arrange(integrals), c, -np.inf, "Hudson")


@np.errstate(all="ignore")
def hudson_gamma(
    x: ArrayLike,
    scale: ArrayLike = 1.0,
    *,
    target: ArrayLike | None = None,
    c: float | None = None,
    axis: int = -1,
) -> Estimate:
    """Shrink p >= 3 gamma means of known scale and unknown shape: `hudson`, clipped at zero.

    Parameters
    ----------
    scale, target : float or array_like
        Positive: a number, a vector along `axis` or an array like `x`. The target is the guess at
        the means, and defaults to `scale`, the mean at shape 1.

    The other parameters are those of `hudson`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.hudson_gamma([0.5, 2.0, 8.0], target=2).estimate.round(2)
    array([0.86, 2.  , 7.64])
    """
    batch = Batch(x, axis)
    batch.require_size(3, "Hudson's rule")
    values = positive_values(batch)
    scales = batch.per_coordinate(scale, "scale", least=SMALLEST)
    centre = scales if target is None else batch.per_coordinate(target, "target", least=SMALLEST)
    return _step(batch, log_ratios(values, centre) / scales, c, 0.0, "Hudson, gamma")


def _step(batch: Batch, b: Floats, c: float | None, floor: float, name: str) -> Estimate:
    c = bounded(c, "c", 2 * (batch.size - 2), "2 (p - 2)", closed=False)
    length = lengths(b)
    length = where(length > 0, length, 1.0)
    estimate = b / length * -c / length + batch.x
    np.maximum(estimate, floor, out=estimate)
    if not spherical.within(estimate, -LARGEST, LARGEST):
        found = batch.restore(estimate)
        require(np.isfinite(found), found, "estimate", "finite (change the units of x)")
    ratio = estimate / batch.x
    if floor < 0:  # x may be 0
        ratio[estimate == batch.x] = 1
    return batch.result(estimate, ratio, None, name, {"c": c})
