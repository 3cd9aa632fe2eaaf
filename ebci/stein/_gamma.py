"""Scales of gamma variables, which include normal variances."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Floats
from ebci.stein._batch import Batch
from ebci.stein._checks import (
    SMALLEST,
    Numbers,
    as_floats,
    bounded,
    finite_array,
    number,
    require,
)
from ebci.stein._result import Estimate

LARGEST_VALUE = 1e300  # leaves room to expand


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
    x : array_like
        Positive. With more than one axis, a batch of separate problems.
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
    axis : int
        The axis that holds the p coordinates of a problem.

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
    x, p = positive_values(batch), batch.size
    shapes = batch.per_coordinate(shape, "shape", SMALLEST)
    if not spherical.within(shapes, 1e-6, 1e20):
        raise ValueError("shape must be from 1e-6 to 1e20.")
    limit = (4 * (p - 1), 2 * (p - 1), 2 * (p - 2))[int(k)]
    c = bounded(c, "c", limit, ("4 (p - 1)", "2 (p - 1)", "2 (p - 2)")[int(k)], closed=k != 2)
    constants, raised = {"k": float(k), "c": c}, shapes + 1

    if k == 2:
        centre = raised * batch.per_coordinate(1 if target is None else target, "target", SMALLEST)
        if not spherical.within(centre, 0, LARGEST_VALUE):
            raise ValueError(f"target times (shape + 1) must be at most {LARGEST_VALUE:g}.")
        damping = _damping(shapes, p, c, b)
        if np.size(damping) == 1:
            constants["b"] = float(np.ravel(damping)[0])
        logs = log_ratios(x, centre) * (raised**2 / shapes)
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


def positive_values(batch: Batch) -> Floats:
    x = as_floats(batch.x)
    if not spherical.within(x, 5e-324, LARGEST_VALUE):
        data = finite_array(batch.data, "x", SMALLEST)
        require(data <= LARGEST_VALUE, data, "x", f"at most {LARGEST_VALUE:g}")
    return x


def log_ratios(x: Floats, centre: Numbers) -> Numbers:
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
