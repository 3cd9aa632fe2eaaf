"""The default estimator, which allows for small samples and for noisy or unequal errors."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ebci._backend import sums, terms
from ebci._linear import bands, survey
from ebci._linear.options import Options
from ebci._linear.parameters import Caution, Moments, Parameters, PowerLaw, constant_law
from ebci._linear.refits import pilot_error, settled_spread
from ebci._linear.regression import regress
from ebci._passes import MemorySource, Source
from ebci._rows import Rows
from ebci._types import Floats

# The pilot baseline's variance over the least v, up to which rows may be condensed.
CLOSE_PILOT = 30
# The range in which terms.pxd holds v, in each group's units.
LEAST_VARIANCE, GREATEST_VARIANCE = 1e-140, 1e140


class Variances(NamedTuple):
    """The mean of log v, and the least and the greatest v."""

    mean_log: Floats
    ends: tuple[Floats, Floats]


def fit_baseline(
    source: Source, parameters: Parameters, found: survey.Survey, options: Options, size: int
) -> tuple[Parameters, Variances]:
    """The pilot regression, which is the final one when mu2 is given."""
    mean_log, ends, unit = found.mean_log_noise(), found.range(survey.NOISE), parameters.unit
    if parameters.prior_df is None:
        unit = survey.unit_near(mean_log)
        mean_log = 2 * (mean_log + np.log(unit))
        low, high = (np.minimum(np.square(end * unit), GREATEST_VARIANCE) for end in ends)
        ends = np.maximum(low, LEAST_VARIANCE), high
    level = mean_log if options.mu2 is None else np.log(options.mu2 * unit * unit)
    parameters = survey.standardise(parameters, found, unit)
    pilot = regress(source, parameters._replace(second_moment=constant_law(level)), size)
    return pilot, Variances(mean_log, ends)


def fit_moments(
    source: Source,
    parameters: Parameters,
    count: Floats,
    variances: Variances,
    options: Options,
    size: int,
) -> tuple[Parameters, Moments]:
    groups = len(parameters.fitted)
    mu2_floored = kappa_floored = np.zeros(groups, bool)
    scale = inflation = np.ones(groups)
    centre = parameters.centre
    if options.mu2 is None:
        mean_log, (low, high) = variances
        if rows := _condensed(source, parameters, count, mean_log, (low, high), size):
            source, size = MemorySource(rows, 0, groups), rows.size
            parameters = parameters._replace(centre=np.zeros((groups, 1)))
        b, gamma, information = settled_spread(
            source, parameters, count, mean_log, (low, high), size
        )
        gamma = np.where(low < high, gamma, 0.5)  # with equal errors only rounding moves it
        # No clamp yet: condensed rows can lie just outside the range of the real ones.
        law = PowerLaw(b - gamma * mean_log, gamma, mean_log - np.inf, mean_log + np.inf)
        parameters = regress(source, parameters._replace(second_moment=law), size)
    if options.spare_rows:
        totals = source.total(partial(sums.finite_sums, terms.Terms(parameters, size))).T
        # With o = t/(t + v), and noise = v/(t + v) = o N.
        second, fourth, o, oo, oa, oa_oa, noise, noise2, noise4, a_noise2, oa_noise = totals

    if options.mu2 is None:
        m = second / oa
        cautious = m + np.sqrt(2 * a_noise2 + 4 * np.maximum(m, 0) * oa_noise) / oa
        floor = 2 * noise2 / (o * noise)
        scale, mu2_floored = np.fmax(cautious, floor), cautious < floor
        inflation = np.maximum((scale * o + noise) / count, 1)
        parameters = parameters._replace(
            second_moment=PowerLaw(law.level + np.log(scale), law.slope, np.log(low), np.log(high)),
            caution=_caution(information, mean_log, count, scale * scale * oo),
        )
        mu2 = scale * np.exp(b)
    else:
        mu2, gamma = options.mu2 * parameters.unit * parameters.unit, np.zeros(groups)

    if options.kappa is None:
        m4 = fourth / oa_oa
        floor = scale**2 + np.fmax(32 * noise4 / noise2, np.sqrt(6 * noise4)) / oo
        kappa, kappa_floored = np.maximum(m4, floor) / scale**2, m4 < floor
    else:
        kappa = np.full(groups, options.kappa)
    moments = Moments(mu2, kappa, gamma, mu2_floored, kappa_floored)
    return parameters._replace(centre=centre, inflation=inflation), moments


def _condensed(
    source: Source,
    pilot: Parameters,
    count: Floats,
    mean_log: Floats,
    ends: tuple[Floats, Floats],
    size: int,
) -> Rows | None:
    """Powers of the pilot's residuals lose digits as the square of its error over the least v."""
    if size < bands.FEWEST * bands.ROWS_FOR_ROWS or np.any(
        pilot_error(pilot, count, mean_log) > CLOSE_PILOT * ends[0]
    ):
        return None
    return bands.condensed(source, pilot, ends, size)


def _caution(information: Floats, mean_log: Floats, count: Floats, signal: Floats) -> Caution:
    """Two standard errors on kappa, half of one on gamma, and half again on the baseline."""
    total, first, second = information.T
    centre = first / total
    gamma_error = np.sqrt(2 / (4 + np.maximum(second - first * centre, 0)))
    kappa_error = np.sqrt(24 * count) / signal
    return Caution(2 * kappa_error, gamma_error / 2, mean_log + centre, np.full(len(count), 1.5))
