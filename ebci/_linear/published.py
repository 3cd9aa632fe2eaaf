"""The estimator of Armstrong, Kolesár and Plagborg-Møller (2022), with its three corrections."""

import numpy as np

from ebci._backend import spread, sums
from ebci._linear import scan
from ebci._linear.parameters import Estimates, Spread
from ebci._linear.passes import Passes
from ebci._linear.regression import regress, set_mean
from ebci._utils.types import Floats

# Eighth powers of values up to this many units stay finite.
RANGE = 1e30
# Of the unit of y, in each of the first nine sums of the kernel.
POWERS = np.array([[0], [1], [2], [4], [2], [4], [3], [4], [8]])

positive_means = np.vectorize(spread.positive_mean, otypes=[float])


def fit_baseline(passes: Passes, found: scan.Scan) -> None:
    p = passes.parameters
    (low, high), (least, greatest) = found.range(scan.Y), found.range(scan.NOISE)
    widest = np.maximum(greatest, high / 2 - low / 2)
    p.unit = scan.unit_near(np.log(np.maximum(least, widest / RANGE)))
    scan.standardise(p, found)
    if "weights" in passes.layout.roles:
        p.weight_unit = weight_unit = scan.unit_near(np.log(found.range(scan.WEIGHTS)[1]))
        regress(passes)
        if not np.all(p.kept_columns()[1], where=p.fitted[:, None]):
            # One dominant weight makes any columns look collinear, so let equal weights decide.
            p.transform = p.precision = p.weight_unit = None
            regress(passes)
            p.weight_unit = weight_unit
            regress(passes)
    # The scan's sum saves a pass, unless y is so far from zero that it has lost digits.
    elif p.is_mean and np.all(np.maximum(low, -high) <= 16 * (high - low), where=p.fitted):
        mean = (found.mean() - np.asarray(p.centre)[:, 0]) * p.unit
        set_mean(p, mean, 1 / np.maximum(found.count, 1))
    else:
        regress(passes)


def _sums(passes: Passes, found: scan.Scan, fplib: bool) -> Floats:
    """The scan has them about 0, which saves a pass if moving them to the mean costs few digits."""
    parameters = passes.parameters
    if parameters.is_mean and parameters.weight_unit is None and not fplib:
        totals: Floats = found.totals.T * parameters.unit**POWERS
        n, w1, w2, w4, s2, _, w3, *_ = totals
        m = w1 / n
        exact = (m * w1 < 0.96 * (w2 + s2)) & (abs(np.log(parameters.unit)) < np.log(RANGE))
        totals[2:4] = w2 - m * w1, w4 - m * (4 * w3 - m * (6 * w2 - 3 * m * w1))
        if np.all(exact & np.isfinite(totals.sum(axis=0)), where=parameters.fitted):
            return totals
    return passes.pooled(passes.total(sums.published_sums, fplib)).T


def fit_moments(passes: Passes, found: scan.Scan) -> None:
    parameters, options = passes.parameters, passes.options
    groups = len(parameters.fitted)
    mu2_floored = kappa_floored = np.zeros(groups, bool)
    mu2 = None if options.mu2 is None else options.mu2 * parameters.unit * parameters.unit
    kappa = None if options.kappa is None else np.full(groups, options.kappa)
    if mu2 is None or kappa is None:
        fplib = options.correction == "fplib"
        totals = _sums(passes, found, fplib)
        weight = totals[0]
        m2, m4, s2, s4, _, s4_weighted, s8_weighted = totals[2:9] / weight
        pmt = options.correction == "pmt"
        if fplib:
            w2, w4, w2_w2, w4_w4, w2_w4, ones = totals[9:] / weight / weight

        if mu2 is None and fplib:
            mu2 = positive_means(m2, _deviation(m2, ones, w2, w2_w2))
        elif mu2 is None:
            floor = 2 * s4_weighted / weight / s2 if pmt else 0
            mu2, mu2_floored = np.fmax(m2, floor), m2 < floor

        if kappa is None and fplib:
            squares = w4_w4 - 4 * mu2 * w2_w4 + 4 * mu2**2 * w2_w2
            deviation = _deviation(m4 - 2 * mu2 * m2, ones, w4 - 2 * mu2 * w2, squares)
            kappa = 1 + positive_means(m4 - m2**2, deviation) / mu2**2
        elif kappa is None:
            raw = m4 / mu2 / mu2
            floor = 1 + 32 * (s8_weighted / weight / s4) / mu2 / mu2 if pmt else 1
            kappa, kappa_floored = np.fmax(raw, floor), raw < floor
    parameters.estimates = Estimates(mu2, kappa, np.zeros(groups), mu2_floored, kappa_floored)
    parameters.spread, parameters.kappa = Spread.constant(mu2), kappa


def _deviation(mean: Floats, ones: Floats, values: Floats, squares: Floats) -> Floats:
    """The standard deviation of a weighted mean, from sums with the squared weights."""
    variance = squares - ones * mean**2
    # Unequal weights can make the paper's formula negative; then centre each term instead.
    centred = squares - 2 * mean * values + ones * mean**2
    return np.sqrt(np.where(variance > 0, variance, centred) / (1 - ones))
