"""Scales of gamma variables, which include normal variances."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import stein_families
from ebci._utils.types import Floats
from ebci.stein._batch import Batch
from ebci.stein._checks import SMALLEST, finite_array, number, require, require_range
from ebci.stein._memory import empty_like
from ebci.stein._result import Estimate
from ebci.stein._rule import bound

LARGEST = 1e300  # leaves room to expand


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
    rows, p = positive_rows(batch), batch.size
    shapes = batch.per_coordinate(shape, "shape", least=SMALLEST)
    if shapes.size and not 1e-6 <= shapes.min() <= shapes.max() <= 1e20:
        raise ValueError("shape must be from 1e-6 to 1e20.")
    limit, formula = {
        0: (4 * (p - 1), "4 (p - 1)"),
        1: (2 * (p - 1), "2 (p - 1)"),
        2: (2 * (p - 2), bound(p)),
    }[k]
    constant = limit / 2 if c is None else number(c, "c")
    require_range(constant, "c", limit, formula, closed=k != 2)
    constants = {"k": float(k), "c": constant}

    estimate, ratio = empty_like(rows), empty_like(rows)
    if k == 2:
        guess = batch.per_coordinate(1.0 if target is None else target, "target", least=SMALLEST)
        if guess.max(initial=0) > LARGEST / (shapes.max(initial=0) + 1):
            raise ValueError(f"target times (shape + 1) must be at most {LARGEST:g}.")
        damping = _damping(shapes, p, constant, b)
        if damping.size == 1:
            constants["b"] = damping.item()
        raised = shapes + 1
        centre, weight, inverse = map(
            batch.packed, [guess * raised, raised**2 / shapes, 1 / raised]
        )
        stein_families.log_ratios(rows, centre, weight, ratio)
        stein_families.shrink_scales(rows, inverse, constant, damping[:, None], estimate, ratio)
    else:
        stein_families.expand_scales(rows, batch.packed(shapes), constant, k == 0, estimate, ratio)
    return batch.result(estimate, ratio, None, "Berger, gamma", constants)


def positive_rows(batch: Batch) -> Floats:
    rows = batch.packed()
    if not stein_families.are_valid(rows, LARGEST, whole=False):
        x = finite_array(batch.data, "x", least=SMALLEST)
        require(x <= LARGEST, x, "x", f"at most {LARGEST:g}")
    return rows


def _damping(shapes: Floats, p: int, c: float, b: float | None) -> Floats:
    """b for each row of shapes. The bound is sufficient for dominance, and conservative."""
    excess = 1 + 1 / shapes

    def total(terms: Floats) -> Floats:
        return np.asarray(p * terms.mean(axis=1))

    gap = 2 * (p - 2) - c
    h = 12 * np.sqrt(total(excess**3)) + 2 * c * np.sqrt(total((1 + excess) ** 2 * excess))
    least = ((h + np.sqrt(h**2 + 24 * c * gap * total(excess**2))) / (2 * gap)) ** 2
    if b is None:
        return np.asarray(least)
    if number(b, "b") < least.max(initial=0) * (1 - 1e-12):
        raise ValueError(f"The rule's guarantee needs b >= {least.max():.13g}, but b is {b:g}.")
    return np.array([b], float)
