"""Continuous exponential families: means, and the scales of gamma variables such as variances."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Floats
from ebci.stein._arguments import (
    LARGEST,
    SMALLEST,
    Batch,
    Numbers,
    bounded,
    finite_array,
    number,
    real_array,
    require,
    where,
)
from ebci.stein._curves import Curve
from ebci.stein._result import Estimate
from ebci.stein._shrink import lengths

POSITIVE = 5e-324, 1e300  # leaves room to expand


@np.errstate(all="ignore")
def hudson(x: ArrayLike, b: Curve, *, c: float | None = None, axis: int = -1) -> Estimate:
    """Shrink p >= 3 independent means of a continuous exponential family (Hudson, 1978).

    The family must satisfy E[(X - mean) g(X)] = E[a(X) g'(X)] for a known function a. The estimate
    x - c b / sum(b²) then dominates `x` under squared error. Like the unclipped James-Stein rule,
    it is unbounded near the target. `shrinkage` is each estimate over its x.

    Parameters
    ----------
    x, axis
        As for `james_stein`.
    b : callable
        Takes the array `x` and returns, for each value, the integral of 1 / a from the target to
        it: (x - target) / sigma² for normal data.
    c : float, optional
        Strictly between 0 and 2 (p - 2). The default is p - 2.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.hudson([2, -1, 1, 3, 0], lambda x: x).estimate
    array([ 1.6, -0.8,  0.8,  2.4,  0. ])
    """
    batch = Batch(x, axis)
    batch.require_size(3, "Hudson's rule")
    if not callable(b):
        raise TypeError(f"b must be a function, not {type(b).__name__}.")
    integrals = np.asarray(real_array(b(batch.data.astype(float)), "b(x)"), float)
    if integrals.shape != batch.data.shape:
        raise ValueError(f"b(x) must be shaped like x, but its shape is {integrals.shape}.")
    return _hudson_step(batch, batch.arrange(integrals), c, positive=False)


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
    values = batch.checked(*POSITIVE)
    scales = batch.per_coordinate(scale, "scale", least=SMALLEST)
    centre = scales if target is None else batch.per_coordinate(target, "target", least=SMALLEST)
    return _hudson_step(batch, _log_ratios(values, centre) / scales, c, positive=True)


def _hudson_step(batch: Batch, b: Floats, c: float | None, positive: bool) -> Estimate:
    c = bounded(c, "c", 2 * (batch.size - 2), "2 (p - 2)", closed=False)
    length = lengths(b)
    length = where(length > 0, length, 1.0)
    estimate = b / length * (-c / length) + batch.x
    if positive:
        np.maximum(estimate, 0, out=estimate)
    if not spherical.within(estimate, -LARGEST, LARGEST):
        batch.checked()
        finite_array(batch.restore(b), "b(x)")
        found = batch.restore(estimate)
        require(np.isfinite(found), found, "estimate", "finite (change the units of x)")
    ratio = estimate / batch.x
    if not (positive or spherical.within(ratio, -np.inf, np.inf)):  # 0 / 0
        ratio[estimate == batch.x] = 1
    return batch.result(estimate, ratio, None, "Hudson, gamma" if positive else "Hudson", {"c": c})


@np.errstate(all="ignore")
def berger_gamma(
    x: ArrayLike,
    shape: ArrayLike,
    *,
    k: int = 0,
    c: float | None = None,
    target: ArrayLike | None = None,
    b: float | None = None,
    axis: int = -1,
) -> Estimate:
    """Estimate the scales s of independent gamma variables of known shape (Berger, 1980).

    Each rule dominates x / (shape + 1) under its own loss, sum((d - s)² / s^k), and `shrinkage`
    is the ratio to that baseline. The constants' scaling, and the default `b`, are this library's.

    Parameters
    ----------
    x, axis
        Positive values, arranged as for `james_stein`.
    shape : float or array_like
        A number, a vector along `axis` or an array like `x`.
    k : {0, 1, 2}
        The loss. k = 1 expands the baseline, and so does k = 0 for shapes of at least 1; they need
        p >= 2. k = 2 shrinks toward `target` and needs p >= 3.
    c : float, optional
        Up to 4 (p - 1) for k = 0, up to 2 (p - 1) for k = 1, and below 2 (p - 2) for k = 2. The
        default is half of that.
    target : float or array_like, optional
        For k = 2: a guess at the scales, 1 by default.
    b : float, optional
        For k = 2: damps the move. The default is the least value known to be enough.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.berger_gamma([4.0, 12.0], 3, k=1).estimate
    array([1.1875, 3.1875])
    """
    if k not in (0, 1, 2):
        raise ValueError(f"k must be 0, 1 or 2, but it is {k!r}.")
    if k != 2 and (target is not None or b is not None):
        raise ValueError("target and b belong to the rule for k=2. Pass k=2, or leave them out.")
    batch = Batch(x, axis)
    batch.require_size(3 if k == 2 else 2, f"Berger's gamma rule for k={k}")
    x, p = batch.checked(*POSITIVE), batch.size
    shapes = batch.per_coordinate(shape, "shape", 1e-6, 1e20)
    limit = (4 * (p - 1), 2 * (p - 1), 2 * (p - 2))[int(k)]
    c = bounded(c, "c", limit, ("4 (p - 1)", "2 (p - 1)", "2 (p - 2)")[int(k)], closed=k != 2)
    constants, raised = {"k": float(k), "c": c}, shapes + 1

    if k == 2:
        centre = raised * batch.per_coordinate(1 if target is None else target, "target", SMALLEST)
        if not spherical.within(centre, *POSITIVE):
            raise ValueError(f"target times (shape + 1) must be at most {POSITIVE[1]:g}.")
        damping = _damping(shapes, p, c, b)
        if np.size(damping) == 1:
            constants["b"] = float(np.ravel(damping)[0])
        logs = _log_ratios(x, centre) * (raised**2 / shapes)
        total = spherical.totals(logs * (shapes / raised) ** 0.5, 0.0, 1.0, True)
        change = logs * (-c / (damping + total))
    else:
        # rho adds up to 1, and is proportional to raised⁴ / x² for k = 0, or to raised³ / x.
        rho = x.min(axis=0) / x * raised**2
        rho *= raised if k else rho
        rho /= spherical.totals(rho, 0.0, 1.0, False)
        change = rho * (c / raised) if k else (2 * rho + (shapes - 1)) * rho * (c / raised**2)
    ratio = np.maximum(change + 1, 0, out=change)
    return batch.result(x / raised * ratio, ratio, None, "Berger, gamma", constants)


def _log_ratios(x: Floats, centre: Numbers) -> Numbers:
    """log(x / centre), also where the ratio is out of range."""
    logs = np.log(x / centre)
    if spherical.within(logs, -700, 700):
        return logs
    return np.where(np.abs(logs) < 700, logs, np.log(x) - np.log(centre))


def _damping(shapes: Numbers, p: int, c: float, b: float | None) -> Numbers:
    """b for each problem. The bound is sufficient for dominance, and conservative."""

    def total(terms: Numbers) -> Numbers:
        return p * terms if isinstance(terms, float) else terms.sum(axis=0)

    excess, gap = 1 + 1 / shapes, 2 * (p - 2) - c
    h = 12 * total(excess**3) ** 0.5 + 2 * c * total((1 + excess) ** 2 * excess) ** 0.5
    least = ((h + (h * h + 24 * c * gap * total(excess**2)) ** 0.5) / (2 * gap)) ** 2
    if b is not None and number(b, "b") < (needed := np.max(least, initial=0)) * (1 - 1e-12):
        raise ValueError(f"The rule's guarantee needs b >= {needed:.13g}, but b is {b:g}.")
    return least if b is None else float(b)
