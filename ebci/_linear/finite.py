"""The default estimator, which allows for small samples and for noisy or unequal errors."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._backend import sums, terms
from ebci._base.passes import MemorySource, Source
from ebci._linear import bands, survey
from ebci._linear.numbers import as_arrays, larger, per_group
from ebci._linear.options import Options
from ebci._linear.parameters import Caution, Moments, Parameters, PowerLaw, constant_law
from ebci._linear.refits import pilot_error, settled_spread
from ebci._linear.regression import regress
from ebci._utils.rows import Rows
from ebci._utils.types import Floats, Mask

# The pilot baseline's variance over the least v, up to which rows may be condensed.
CLOSE_PILOT = 30
# The range in which terms.pxd holds v, in each group's units.
LEAST_VARIANCE, GREATEST_VARIANCE = 1e-140, 1e140


class Variances(NamedTuple):
    """The mean of log v, and the least and the greatest v."""

    mean_log: Floats
    ends: tuple[Floats, Floats]


class Totals(NamedTuple):
    """Sums over each group's rows, with o = t/(t + v) and noise = v/(t + v) = o N."""

    second: Any
    fourth: Any
    """The numerators of m and m4."""
    o: Any
    oo: Any
    oa: Any
    oa_oa: Any
    noise: Any
    noise2: Any
    noise4: Any
    a_noise2: Any
    oa_noise: Any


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
    if options.mu2 is not None:
        return _given_mu2(source, parameters, options.mu2, options.kappa, size)
    groups, centre = len(count), parameters.centre
    mean_log, (low, high) = variances
    if rows := _condensed(source, parameters, count, mean_log, (low, high), size):
        source, size = MemorySource(rows, groups), rows.size
        parameters = parameters._replace(centre=np.zeros((groups, 1)))
    b, gamma, information = settled_spread(source, parameters, count, mean_log, (low, high), size)
    gamma = np.where(low < high, gamma, 0.5)  # with equal errors only rounding moves it
    level = b - gamma * mean_log
    # No clamp yet: condensed rows can lie just outside the range of the real ones.
    unbounded = np.full(groups, np.inf)
    law = PowerLaw(level, gamma, -unbounded, unbounded)
    parameters = regress(source, parameters._replace(second_moment=law), size)

    total, n = _totals(source, parameters, size), per_group(count)
    m = total.second / total.oa
    cautious = m + (2 * total.a_noise2 + 4 * larger(m, 0) * total.oa_noise) ** 0.5 / total.oa
    floor = 2 * total.noise2 / (total.o * total.noise)
    c = larger(cautious, floor)
    scale, inflation, pivot, tilt, kappa_margin = as_arrays(
        c,
        larger((c * total.o + total.noise) / n, 1),
        *_allowances(per_group(information), n, c * c * total.oo),
    )
    kappa, kappa_floored = (
        _kurtosis(total, c) if options.kappa is None else _given(options.kappa, groups)
    )
    parameters = parameters._replace(
        centre=centre,
        second_moment=PowerLaw(level + np.log(scale), gamma, np.log(low), np.log(high)),
        inflation=inflation,
        caution=Caution(kappa_margin, tilt, mean_log + pivot, np.full(groups, 1.5)),
    )
    mu2_floored = as_arrays(cautious < floor)[0]
    return parameters, Moments(scale * np.exp(b), kappa, gamma, mu2_floored, kappa_floored)


def _given_mu2(
    source: Source, parameters: Parameters, mu2: float, given_kappa: float | None, size: int
) -> tuple[Parameters, Moments]:
    unit, groups = parameters.unit, len(parameters.unit)
    if given_kappa is None:
        kappa, floored = _kurtosis(_totals(source, parameters, size), 1)
    else:
        kappa, floored = _given(given_kappa, groups)
    moments = Moments(mu2 * unit * unit, kappa, np.zeros(groups), np.zeros(groups, bool), floored)
    return parameters._replace(inflation=np.ones(groups)), moments


def _totals(source: Source, parameters: Parameters, size: int) -> Totals:
    return Totals(
        *per_group(source.total(partial(sums.finite_sums, terms.Terms(parameters, size))))
    )


def _kurtosis(total: Totals, c: Any) -> tuple[Floats, Mask]:
    """kappa, and whether its floor set it."""
    m4 = total.fourth / total.oa_oa
    floor = c * c + larger(32 * total.noise4 / total.noise2, (6 * total.noise4) ** 0.5) / total.oo
    # Adding 0 * m4 keeps an overflow from passing for the floor.
    return as_arrays(larger(m4, floor) / (c * c) + 0 * m4)[0], as_arrays(m4 < floor)[0]


def _given(kappa: float, groups: int) -> tuple[Floats, Mask]:
    return np.full(groups, kappa), np.zeros(groups, bool)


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


def _allowances(information: Any, n: Any, signal: Any) -> tuple[Any, Any, Any]:
    """For `Caution`: the l at which gamma pivots, half its standard error, and two of kappa's."""
    total, first, second = information
    pivot = first / total
    gamma_error = (2 / (4 + larger(second - first * pivot, 0))) ** 0.5
    return pivot, gamma_error / 2, 2 * (24 * n) ** 0.5 / signal
