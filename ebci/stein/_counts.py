"""Poisson and negative binomial counts."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Floats
from ebci.stein._batch import Batch
from ebci.stein._checks import (
    LOG_GRID,
    Curve,
    Numbers,
    as_floats,
    bounded,
    curve_values,
    number,
    require,
    require_rising,
)
from ebci.stein._result import Estimate
from ebci.stein._rule import where

LARGEST_COUNT = 1e290  # leaves room to add them up
HARMONIC = np.append(0, np.cumsum(1 / np.arange(1, 1024)))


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
    x = _counts(batch)
    weight, sure, constants = weigh_totals(spherical.totals(x, 0.0, 1.0, False), batch.size, c, b)
    return batch.result(x * weight, weight, sure, "Clevenson-Zidek", constants)


def weigh_totals(
    totals: Numbers, p: float, c: float | Curve | None, b: float | None
) -> tuple[Numbers, Numbers, dict[str, float]]:
    """Clevenson and Zidek's weight, risk estimate and constants, at each total count."""
    offset = p - 1.0 if b is None else number(b, "b")
    if offset < p - 1:
        raise ValueError(f"The rule's guarantee needs b >= p - 1 = {p - 1:g}, but b is {offset:g}.")
    if callable(c):
        now, after = _user_constants(c, totals, p)
        constants = {"b": offset}
    else:
        now = after = bounded(c, "c", 2 * (p - 1), "2 (p - 1)", closed=True)
        constants = {"c": now, "b": offset}
    pull, next_pull = now / (totals + offset), after / (totals + (offset + 1))
    weight = where(pull < 1, (totals + (offset - now)) / (totals + offset), 0.0)
    pull, next_pull = where(pull < 1, pull, 1), where(next_pull < 1, next_pull, 1)
    # The risk is the mean of (1 - next_pull)² (Z + p) - 2 (1 - pull) Z + Z.
    return weight, p + 2 * pull * totals - next_pull * (2 - next_pull) * (totals + p), constants


@np.errstate(all="ignore")
def _user_constants(c: Curve, totals: Numbers, p: float) -> list[Numbers]:
    """c at each total count and at the next, after testing its conditions."""
    points = np.concatenate([np.arange(100.0), (p * LOG_GRID).round(), np.ravel(totals)])
    require_rising(c, points, "c", 2 * (p - 1), f"2 (p - 1) = {2 * (p - 1):g}")
    return [curve_values(c, np.ravel(totals) + k, "c").reshape(totals.shape) for k in (0, 1)]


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


@np.errstate(all="ignore")
def _hwang(batch: Batch, r: Numbers | None, name: str) -> Estimate:
    batch.require_size(3, "Hwang's rule")
    x = _counts(batch)
    h, rise, unbiased = _harmonic(x), 1 / (x + 1), x  # h(x + 1) = h(x) + rise
    if r is not None:
        if not spherical.within(r, 1, LARGEST_COUNT):
            raise ValueError(f"r must be at most {LARGEST_COUNT:g}, but it reaches {np.max(r):g}.")
        h, rise, unbiased = x + (r - 1) * h, 1 + (r - 1) * rise, x / np.maximum(r - 1 + x, 1)
    excess = spherical.totals(np.minimum(x, 1), 0.0, 1.0, False) - 2
    pull = where(excess > 0, excess / spherical.totals((rise + h) * h, 0.0, 1.0, False), 0.0)
    estimate = np.maximum(unbiased - pull * h, 0)
    return batch.result(estimate, np.fmin(estimate / unbiased, 1), None, name, {})  # 0 / 0 gives 1


def _harmonic(x: Floats) -> Floats:
    """1 + 1/2 + ... + 1/x."""
    if spherical.within(x, 0, len(HARMONIC) - 1):
        return HARMONIC[x.astype(np.intp)]
    from scipy.special import digamma

    return as_floats(digamma(x + 1) + np.euler_gamma)


def _counts(batch: Batch) -> Floats:
    x, data = as_floats(batch.x), batch.data
    if not spherical.within(x, 0, LARGEST_COUNT, True):
        batch.require_finite()
        require((data >= 0) & (data % 1 == 0), data, "x", "counts: nonnegative whole numbers")
        require(data <= LARGEST_COUNT, data, "x", f"at most {LARGEST_COUNT:g}")
    return x
