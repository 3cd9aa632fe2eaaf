"""The estimator of Armstrong, Kolesár and Plagborg-Møller (2022), with its three corrections."""

from functools import partial

import numpy as np

from ebci._backend import sums, terms
from ebci._base.passes import Source
from ebci._linear import survey
from ebci._linear.options import Options
from ebci._linear.parameters import Moments, Parameters, constant_law
from ebci._linear.regression import constant, regress
from ebci._utils.types import Floats

# Eighth powers of values up to this many units stay finite.
RANGE = 1e30


def fit_baseline(
    source: Source, parameters: Parameters, found: survey.Survey, weighted: bool, size: int
) -> Parameters:
    low, high = found.range(survey.Y)
    least, greatest = found.range(survey.NOISE)
    widest = np.maximum(greatest, high / 2 - low / 2)
    unit = survey.unit_near(np.log(np.maximum(least, widest / RANGE)))
    parameters = survey.standardise(parameters, found, unit)
    if not weighted:
        # The survey's sum saves a pass, unless y is so far from zero that it has lost digits.
        near_zero = np.all(np.maximum(low, -high) <= 16 * (high - low), where=parameters.fitted)
        if parameters.intercept and not parameters.covariates and near_zero:
            return constant(parameters, found.mean_y(), found.count)
        return regress(source, parameters, size)
    weight_unit = survey.unit_near(np.log(found.range(survey.WEIGHTS)[1]))
    first = regress(source, parameters._replace(weight_unit=weight_unit), size)
    if np.all(first.precision, where=first.fitted[:, None]):
        return first
    # One dominant weight makes any columns look collinear, so let equal weights decide.
    equal = regress(source, parameters, size)
    return regress(source, equal._replace(weight_unit=weight_unit), size)


def fit_moments(
    source: Source, parameters: Parameters, options: Options, size: int
) -> tuple[Parameters, Moments]:
    groups = len(parameters.fitted)
    mu2_floored = kappa_floored = np.zeros(groups, bool)
    mu2 = None if options.mu2 is None else options.mu2 * parameters.unit * parameters.unit
    kappa = None if options.kappa is None else np.full(groups, options.kappa)
    if mu2 is None or kappa is None:
        fplib = options.correction == "fplib"
        add_up = partial(sums.published_sums, terms.Terms(parameters, size), fplib)
        totals = source.total(add_up).T
        weight = totals[0]
        m2, m4, s2, s4_weighted, s4, s8_weighted = totals[1:7] / weight
        pmt = options.correction == "pmt"
        if fplib:
            ones, w2, w4, w2_w2, w2_w4, w4_w4 = totals[7:] / weight / weight

        if mu2 is None and fplib:
            mu2 = _positive_mean(m2, _deviation(m2, ones, w2, w2_w2))
        elif mu2 is None:
            floor = 2 * s4_weighted / weight / s2 if pmt else 0
            mu2, mu2_floored = np.fmax(m2, floor), m2 < floor

        if kappa is None and fplib:
            squares = w4_w4 - 4 * mu2 * w2_w4 + 4 * mu2**2 * w2_w2
            deviation = _deviation(m4 - 2 * mu2 * m2, ones, w4 - 2 * mu2 * w2, squares)
            kappa = 1 + _positive_mean(m4 - m2**2, deviation) / mu2**2
        elif kappa is None:
            raw = m4 / mu2 / mu2
            floor = 1 + 32 * (s8_weighted / weight / s4) / mu2 / mu2 if pmt else 1
            kappa, kappa_floored = np.fmax(raw, floor), raw < floor
    moments = Moments(mu2, kappa, np.zeros(groups), mu2_floored, kappa_floored)
    return parameters._replace(second_moment=constant_law(np.log(mu2))), moments


def _deviation(mean: Floats, ones: Floats, values: Floats, squares: Floats) -> Floats:
    """The standard deviation of a weighted mean, from sums with the squared weights."""
    variance = squares - ones * mean**2
    # Unequal weights can make the paper's formula negative; then centre each term instead.
    centred = squares - 2 * mean * values + ones * mean**2
    return np.sqrt(np.where(variance > 0, variance, centred) / (1 - ones))


def _positive_mean(estimate: Floats, deviation: Floats) -> Floats:
    """The posterior mean under a flat prior on the positive numbers: m + sd phi(m/sd)/Phi(m/sd)."""
    from scipy.special import erfcx

    x = estimate / deviation
    direct = x + np.sqrt(2 / np.pi) / erfcx(-x / np.sqrt(2))
    # That sum cancels in the left tail. From -5 on, Laplace's fraction errs by under 1e-16.
    fraction = np.zeros_like(x)
    for term in range(40, 0, -1):
        fraction = term / (fraction - x)
    posterior = deviation * np.where(x < -5, fraction, direct)
    return np.where(deviation > 0, posterior, np.maximum(estimate, 0))
