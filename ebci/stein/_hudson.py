"""Means of continuous exponential families."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import stein_families
from ebci._utils.types import Floats
from ebci.stein._batch import Batch
from ebci.stein._checks import (
    SMALLEST,
    Curve,
    finite_array,
    number,
    require,
    require_range,
)
from ebci.stein._gamma import positive_rows
from ebci.stein._memory import empty_like
from ebci.stein._result import Estimate
from ebci.stein._rule import bound
from ebci.stein._spherical import lengths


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
    constant = _constant(batch, c)
    batch.require_finite()
    if not callable(b):
        raise TypeError(f"b must be a function, not {type(b).__name__}.")
    integrals = finite_array(b(batch.data.astype(float)), "b(x)")
    if integrals.shape != batch.data.shape:
        raise ValueError(f"b(x) must be shaped like x, but its shape is {integrals.shape}.")
    direction = Batch(integrals, axis).packed().copy()
    return _step(batch, batch.packed(), direction, constant, -np.inf, "Hudson")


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
    constant = _constant(batch, c)
    rows = positive_rows(batch)
    scales = batch.per_coordinate(scale, "scale", least=SMALLEST)
    centre = scales if target is None else batch.per_coordinate(target, "target", least=SMALLEST)
    direction = empty_like(rows)
    stein_families.log_ratios(rows, batch.packed(centre), batch.packed(1 / scales), direction)
    return _step(batch, rows, direction, constant, 0.0, "Hudson, gamma")


def _constant(batch: Batch, c: float | None) -> float:
    batch.require_size(3, "Hudson's rule")
    constant = batch.size - 2.0 if c is None else number(c, "c")
    require_range(constant, "c", 2 * (batch.size - 2), bound(batch.size), closed=False)
    return constant


def _step(
    batch: Batch, rows: Floats, direction: Floats, c: float, floor: float, name: str
) -> Estimate:
    """Overwrites `direction` with the estimate."""
    with np.errstate(all="ignore"):
        length = lengths(direction)
        length[length == 0] = 1
        ratio = empty_like(rows)
        finite = stein_families.hudson(rows, 1 / length, c, floor, direction, ratio)
    if not finite:
        estimate = batch.like_x(direction)
        require(np.isfinite(estimate), estimate, "estimate", "finite (change the units of x)")
    return batch.result(direction, ratio, None, name, {"c": c})
