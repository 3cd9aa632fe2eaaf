"""Poisson and negative binomial counts."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import stein_families
from ebci._utils.types import Floats
from ebci.stein._batch import Batch
from ebci.stein._checks import (
    Curve,
    as_floats,
    curve_values,
    log_grid,
    number,
    require,
    require_range,
    require_rising,
)
from ebci.stein._memory import empty_like
from ebci.stein._result import Estimate

LARGEST_COUNT = 1e290  # leaves room to add them up


def clevenson_zidek(
    x: ArrayLike, *, c: float | Curve | None = None, b: float | None = None, axis: int = -1
) -> Estimate:
    """Shrink p >= 2 independent Poisson counts toward zero (Clevenson and Zidek, 1975).

    The estimate is x max(0, 1 - c / (Z + b)), where Z is the total count. It dominates `x` under
    the loss sum((d - mean)² / mean), and `sure` refers to that loss.

    Parameters
    ----------
    x : array_like
        Whole numbers from 0. With more than one axis, a batch of separate problems.
    c : float or callable, optional
        From 0 to 2 (p - 1), or a nondecreasing function of Z in that range. The default is p - 1.
    b : float, optional
        At least p - 1, which is the default.
    axis : int
        The axis that holds the p counts of a problem.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.clevenson_zidek([0, 1, 3, 8]).estimate
    array([0. , 0.8, 2.4, 6.4])
    """
    batch = Batch(x, axis)
    batch.require_size(2, "Clevenson and Zidek's rule")
    rows = _counts(batch)
    weight, sure, constants = weigh_totals(rows @ np.ones(batch.size), batch.size, c, b)
    estimate = _output(batch, rows)
    stein_families.scale_rows(rows, weight, estimate)
    return batch.result(estimate, weight, sure, "Clevenson-Zidek", constants)


def weigh_totals(
    totals: Floats, p: float, c: float | Curve | None, b: float | None
) -> tuple[Floats, Floats, dict[str, float]]:
    """Clevenson and Zidek's weight, risk estimate and constants, at each total count."""
    offset = p - 1.0 if b is None else number(b, "b")
    if offset < p - 1:
        raise ValueError(f"The rule's guarantee needs b >= p - 1 = {p - 1:g}, but b is {offset:g}.")
    now: float | Floats
    if callable(c):
        points = np.concatenate([np.arange(100.0), log_grid(p).round(), totals])
        require_rising(c, points, "c", 2 * (p - 1), f"2 (p - 1) = {2 * (p - 1):g}")
        now, after = curve_values(c, totals, "c"), curve_values(c, totals + 1, "c")
        constants = {"b": offset}
    else:
        now = p - 1.0 if c is None else number(c, "c")
        require_range(now, "c", 2 * (p - 1), "2 (p - 1)", closed=True)
        after, constants = np.array(now), {"c": now, "b": offset}
    weight = np.maximum(totals + (offset - now), 0) / (totals + offset)
    pull = np.minimum(now / (totals + offset), 1)
    next_pull = np.minimum(after / (totals + (offset + 1)), 1)
    # The risk is the mean of (1 - next_pull)² (Z + p) - 2 (1 - pull) Z + Z.
    return weight, p + 2 * pull * totals - next_pull * (2 - next_pull) * (totals + p), constants


def hwang_poisson(x: ArrayLike, *, axis: int = -1) -> Estimate:
    """Shrink p >= 3 independent Poisson counts, under squared error (Hwang, 1982).

    It dominates `x`. Nothing moves unless three or more counts are positive. `shrinkage` is each
    estimate over its count, and `x` and `axis` are as in `clevenson_zidek`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.hwang_poisson([0, 1, 3, 8]).estimate.round(2)
    array([0.  , 0.92, 2.86, 7.79])
    """
    return _hwang(Batch(x, axis), None, "Hwang, Poisson")


def hwang_negative_binomial(x: ArrayLike, r: ArrayLike, *, axis: int = -1) -> Estimate:
    """Estimate p >= 3 negative binomial probabilities, under squared error (Hwang, 1982).

    Each x counts events of probability theta before the r-th non-event, so theta is 1 - p in
    SciPy's `nbinom(r, p)`. The rule dominates the unbiased estimate x / (x + r - 1), and
    `shrinkage` is the ratio to that.

    Parameters
    ----------
    r : float or array_like
        Known and at least 1: a number, a vector along `axis` or an array like `x`.

    The other parameters are those of `clevenson_zidek`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.hwang_negative_binomial([0, 1, 3, 8], 2).estimate.round(3)
    array([0.   , 0.488, 0.72 , 0.823])
    """
    batch = Batch(x, axis)
    return _hwang(batch, batch.per_coordinate(r, "r", least=1), "Hwang, negative binomial")


def _hwang(batch: Batch, r: Floats | None, name: str) -> Estimate:
    batch.require_size(3, "Hwang's rule")
    if r is not None and r.max(initial=0) > LARGEST_COUNT:
        raise ValueError(f"r must be at most {LARGEST_COUNT:g}, but it reaches {r.max():g}.")
    rows = _counts(batch)
    estimate, ratio = _output(batch, rows), empty_like(rows)
    stein_families.hwang(rows, None if r is None else batch.packed(r), estimate, ratio)
    return batch.result(estimate, ratio, None, name, {})


def _output(batch: Batch, rows: Floats) -> Floats:
    """Counts usually arrive as integers, and their copy as floats is then free to overwrite."""
    return empty_like(rows) if np.may_share_memory(rows, batch.data) else rows


def _counts(batch: Batch) -> Floats:
    rows = batch.packed()
    if not stein_families.are_valid(rows, LARGEST_COUNT, whole=True):
        batch.require_finite()
        x = as_floats(batch.data)
        require((x >= 0) & (x == np.floor(x)), batch.data, "x", "counts: nonnegative whole numbers")
        require(x <= LARGEST_COUNT, x, "x", f"at most {LARGEST_COUNT:g}")
    return rows
