"""The soft-threshold sets themselves, in units of the standard error and around a baseline of 0."""

from __future__ import annotations  # so that help() does not spell ArrayLike out

from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import threshold as kernel
from ebci._solver.certify import Moments, WorstCase, certify
from ebci._utils.options import GREATEST_ALPHA, Ranges, broadcast, number, shaped
from ebci._utils.types import Floats

LEAST_ALPHA = 1e-16
_RANGES: Ranges = {
    "z": (-1e300, 1e300, "finite"),
    "t": (-1e100, 1e100, "finite, and within ±1e100"),
    "snr": (1e-100, 1e100, "positive (from 1e-100 to 1e100): it is a ratio of variances"),
    "chi": (-1e100, 1e100, "finite, and within ±1e100"),
    "alpha": (LEAST_ALPHA, GREATEST_ALPHA, f"from {LEAST_ALPHA} to {GREATEST_ALPHA}, such as 0.05"),
}


class CredibleSet(NamedTuple):
    """The posterior mode, and the ends of the set around it, which are NaN if it is empty."""

    estimate: Any
    lower: Any
    upper: Any


def _threshold_and_depth(snr: Floats, chi: Floats | float) -> tuple[Floats, Floats]:
    threshold = np.sqrt(2 / snr)
    return threshold, chi + np.log((1 + threshold) / 2)


def _miss(below: Floats, above: Floats) -> Floats:
    from scipy.special import ndtr

    return np.minimum(ndtr(below) + ndtr(-above), 1.0)


def critical_value(snr: ArrayLike, alpha: ArrayLike = 0.05) -> Any:
    """The chi at which the sets miss alpha of the effects under the worst law with this snr.

    Parameters
    ----------
    snr : float or array
        The effects' second moment over the squared standard error.
    alpha : float or array
        One minus the average coverage.

    Returns
    -------
    float or array
        The set holds the effects whose log posterior density is at least −chi.

    Examples
    --------
    >>> critical_value([0.1, 1, 10]).round(4)
    array([3.2583, 2.9183, 3.1652])
    """
    shape, (ratio, level) = broadcast(_RANGES, snr=snr, alpha=alpha)
    threshold, shift = _threshold_and_depth(ratio, 0.0)
    return shaped(kernel.calibrate(threshold, level) - shift, shape)


def credible_set(z: ArrayLike, snr: ArrayLike, chi: ArrayLike) -> CredibleSet:
    """The effects whose log posterior density, under the Laplace prior, is at least −chi.

    Parameters
    ----------
    z : float or array
        The estimate, in standard errors.
    snr, chi : float or array
        As in `critical_value`.

    Examples
    --------
    >>> [round(end, 3) for end in credible_set(3.0, snr=1.0, chi=3.0)]
    [1.586, -0.19, 3.642]
    """
    shape, (observed, ratio, cut) = broadcast(_RANGES, z=z, snr=snr, chi=chi)
    threshold, depth = _threshold_and_depth(ratio, cut)
    below, above = kernel.sets(observed.copy(), threshold, depth)
    mode = observed - np.clip(observed, -threshold, threshold)
    return CredibleSet(*(shaped(values, shape) for values in (mode, mode - below, mode + above)))


def noncoverage(t: ArrayLike, snr: ArrayLike, chi: ArrayLike) -> Any:
    """The probability that the set misses a given effect.

    Parameters
    ----------
    t : float or array
        The effect, in standard errors.
    snr, chi : float or array
        As in `critical_value`.

    Returns
    -------
    float or array
        Values below 2e-23 are rounded up to that.

    Examples
    --------
    >>> noncoverage([0, 1, 4], snr=1.0, chi=critical_value(1.0)).round(3)
    array([0.001, 0.035, 0.277])
    """
    shape, (effect, ratio, cut) = broadcast(_RANGES, t=t, snr=snr, chi=chi)
    threshold, depth = _threshold_and_depth(ratio, cut)
    # The curve is flat from here on, and a larger t would only cost digits.
    size = np.minimum(abs(effect), np.sqrt(2 * np.maximum(depth, 0)) + 20)
    miss = _miss(*kernel.covering(threshold, depth, size))
    return shaped(np.where(np.isnan(size), np.nan, miss), shape)


def worst_case(snr: float, chi: float, *, tolerance: float = 1e-6) -> WorstCase:
    """The law with E t² ≤ snr that the sets miss most often, and a certified bound for all laws.

    Parameters
    ----------
    snr, chi : float
        As in `critical_value`.
    tolerance : float
        How far the bound may lie above the law's own non-coverage.

    Examples
    --------
    >>> worst = worst_case(0.1, critical_value(0.1))
    >>> round(worst.bound, 5), worst.support.round(1), worst.probability.round(2)
    (0.05, array([0. , 1.1]), array([0.92, 0.08]))
    """
    _, (ratio, cut) = broadcast(_RANGES, snr=number("snr", snr), chi=number("chi", chi))
    if np.isnan(ratio + cut) or not 0 < number("tolerance", tolerance) < inf:
        raise ValueError("snr and chi must not be NaN, and tolerance must be positive")
    threshold, depth = _threshold_and_depth(ratio, cut)
    # No effect is missed more often than a very large one.
    reach = np.sqrt(np.maximum(2 * cut - np.log(2 * np.pi), 0))
    ceiling = float(_miss(threshold - reach, threshold + reach)[0])

    def covering(t: Floats) -> Floats:
        return kernel.covering(*np.broadcast_arrays(threshold, depth, t))

    def cell_bound(left: Floats, right: Floats) -> Floats:
        # The sets are intervals, so an estimate whose set holds both ends holds the whole cell.
        first, last, width = covering(left), covering(right), right - left
        below, above = np.maximum(first[0], last[0] + width), np.minimum(first[1] - width, last[1])
        return np.minimum(_miss(below, above), ceiling)

    far = sqrt(2 * max(chi, 0)) + 8
    spread = min(sqrt(snr), far)
    return certify(
        lambda nodes: _miss(*covering(nodes)),
        cell_bound,
        np.unique([0, spread, *np.geomspace(0.02 * min(spread, 1), max(far, 2 * spread), 60)]),
        Moments((2,), (float(snr),)),
        tolerance=tolerance,
        above=ceiling,
    )
