"""Poisson and negative binomial counts."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Floats
from ebci.stein._arguments import Batch, Numbers, bounded, number, require, where
from ebci.stein._curves import LOG_GRID, Curve, TestedCurve, cached_test, require_rising, values_at
from ebci.stein._result import Estimate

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
    x, axis
        Whole numbers from 0, arranged as for `james_stein`.
    c : float or callable, optional
        From 0 to 2 (p - 1), or a nondecreasing function of Z in that range. The default is p - 1.
    b : float, optional
        At least p - 1, which is the default.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.clevenson_zidek([0, 1, 3, 8]).estimate
    array([0. , 0.8, 2.4, 6.4])
    """
    batch = Batch(x, axis)
    x = _counts(batch, 2, "Clevenson and Zidek's rule")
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
        with np.errstate(all="ignore"):
            now, after = values_at(c, totals, "c"), values_at(c, totals + 1, "c")
            cached_test(_test_constant, c, p, totals, now)
        constants = {"b": offset}
    else:
        now = after = bounded(c, "c", 2 * (p - 1), "2 (p - 1)", closed=True)
        constants = {"c": now, "b": offset}
    pull, next_pull = now / (totals + offset), after / (totals + (offset + 1))
    weight = where(pull < 1, (totals + (offset - now)) / (totals + offset), 0.0)
    pull, next_pull = where(pull < 1, pull, 1), where(next_pull < 1, next_pull, 1)
    # The risk is the mean of (1 - next_pull)² (Z + p) - 2 (1 - pull) Z + Z.
    return weight, p + 2 * pull * totals - next_pull * (2 - next_pull) * (totals + p), constants


def _test_constant(c: Curve, p: float, totals: Numbers) -> TestedCurve:
    grid = np.union1d(np.arange(100.0), (p * LOG_GRID).round())
    return require_rising(c, "c", grid, totals, 2 * (p - 1), f"2 (p - 1) = {2 * (p - 1):g}")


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
    return _hwang(batch, batch.per_coordinate(r, "r", 1, LARGEST_COUNT), "Hwang, negative binomial")


@np.errstate(all="ignore")
def _hwang(batch: Batch, r: Numbers | None, name: str) -> Estimate:
    x = _counts(batch, 3, "Hwang's rule")
    h, rise, unbiased = _harmonic(x), 1 / (x + 1), x  # h(x + 1) = h(x) + rise
    if r is not None:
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

    return np.asarray(digamma(x + 1) + np.euler_gamma)


def _counts(batch: Batch, least: int, rule: str) -> Floats:
    batch.require_size(least, rule)
    x, data = np.asarray(batch.x, float), batch.data
    if not spherical.within(x, 0, LARGEST_COUNT, True):
        batch.checked(most=LARGEST_COUNT)
        require((data >= 0) & (data % 1 == 0), data, "x", "counts: nonnegative whole numbers")
    return x
