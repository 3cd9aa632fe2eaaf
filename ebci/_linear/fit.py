"""The steps that both estimators share: survey, baseline, moments, and who can be fitted."""

from typing import Any, NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._base.summary import status_counts
from ebci._inputs import Layout
from ebci._linear import finite, published
from ebci._linear.moderation import moderate
from ebci._linear.options import Options
from ebci._linear.parameters import Caution, Moments, Parameters, PowerLaw
from ebci._linear.survey import survey
from ebci._utils.status import Status
from ebci._utils.types import Counts

# mu2 over a typical squared standard error. The scorer's products stay finite within this.
LEAST_SIGNAL, GREATEST_SIGNAL = 1e-70, 1e110


class Fit(NamedTuple):
    parameters: Parameters
    moments: Moments
    n: Counts
    statuses: Counts


def fit_linear(source: Source, layout: Layout, options: Options, flag: bool) -> Fit:
    groups = layout.group_count
    parameters = Parameters(
        len(layout.covariate_names),
        layout.intercept,
        options.tstat,
        np.ones(groups, bool),
        np.ones(groups),
    )
    default = options.correction == "finite"
    found = survey(source, parameters, 0, default, None if flag else layout)
    size = found.statuses[Status.OK]
    # Groups that cannot be fitted divide by zero along the way; `_finish` clears them.
    with np.errstate(all="ignore"):
        if "df" in layout.roles:
            parameters = moderate(source, parameters, found, size)
            found = survey(source, parameters, size, default, None)
        count = found.count
        parameters = parameters._replace(fitted=count >= options.spare_rows + layout.intercept)
        if default:
            parameters, variances = finite.fit_baseline(source, parameters, found, options, size)
        else:
            weighted = "weights" in layout.roles
            parameters = published.fit_baseline(source, parameters, found, weighted, size)

        columns = parameters.covariates + layout.intercept
        rank = parameters.rank()
        needed: Any = columns + options.spare_rows
        if not isinstance(rank, int):
            # With no row to spare, a dropped column shows a lack of rows, not collinearity.
            needed = needed - np.where(parameters.fitted & (rank < count), columns - rank, 0)
        parameters = parameters._replace(fitted=count >= needed)
        if not layout.grouped and not parameters.fitted[0]:
            raise ValueError(_too_few(int(count[0]), np.max(needed), options, found.statuses))

        if default:
            parameters, moments = finite.fit_moments(
                source, parameters, count, variances, options, size
            )
        else:
            parameters, moments = published.fit_moments(source, parameters, options, size)
        parameters, moments = _finish(parameters, moments, layout, options)
    statuses = np.array(found.statuses)
    if layout.grouped:
        unfitted = int(count.sum(where=~parameters.fitted))
        statuses[[Status.OK, Status.UNSHRUNK]] += -unfitted, unfitted
    return Fit(parameters, moments, count.astype(np.int64), statuses)


def _too_few(count: int, needed: int, options: Options, statuses: tuple[int, ...]) -> str:
    reason = "three more than the coefficients" if options.spare_rows else "one per coefficient"
    remedy = ", or give both mu2 and kappa" if options.spare_rows else ""
    weightless = statuses[Status.OK] - count
    of = status_counts(statuses) + f", of which {weightless:,} have weight 0" * bool(weightless)
    return (
        f"too few rows: {count} usable out of {of}, but the fit needs at "
        f"least {needed}, {reason}. Add rows or use fewer covariates{remedy}."
    )


def _finish(
    parameters: Parameters, moments: Moments, layout: Layout, options: Options
) -> tuple[Parameters, Moments]:
    """Refuse what cannot be scored, clear unfitted groups, and return mu2 to the user's units."""
    fitted, mu2 = parameters.fitted, moments.mu2
    sound = (mu2 > LEAST_SIGNAL) & (mu2 < GREATEST_SIGNAL) & (moments.kappa >= 1)
    if np.count_nonzero(sound) < len(sound):
        if not layout.grouped and mu2[0] == 0 and options.mu2 is None:
            raise ValueError(
                f"mu2 is estimated as 0 with correction={options.correction!r}: the estimates "
                "vary no more than their noise, so there is no shrunk interval. Use "
                "correction='finite' (the default) or 'pmt', or give mu2."
            )
        fitted = fitted & ((mu2 != 0) | (options.mu2 is not None))
        if np.any(fitted & ~sound):
            where = layout.group_label(int(np.argmax(fitted & ~sound)))
            raise ValueError(
                f"the spread of the effects and the standard errors differ by more than floating "
                f"point can carry ({where}): mu2 must be within {LEAST_SIGNAL:g} to "
                f"{GREATEST_SIGNAL:g} times a typical squared error. Check the units of "
                f"{layout.label('y')}, {layout.label('se')} and mu2."
            )
    if options.mu2 is None:
        moments = moments._replace(mu2=mu2 / parameters.unit / parameters.unit)
    else:
        moments = moments._replace(mu2=np.full(len(mu2), options.mu2))
    parameters = parameters._replace(fitted=fitted, kappa=moments.kappa, weight_unit=None)
    if np.count_nonzero(fitted) == len(fitted):
        return parameters, moments
    assert parameters.second_moment is not None
    stand_ins = parameters._replace(
        second_moment=PowerLaw(*(np.where(fitted, part, 0) for part in parameters.second_moment)),
        kappa=np.where(fitted, moments.kappa, 1),
        inflation=None
        if parameters.inflation is None
        else np.where(fitted, parameters.inflation, 1),
    )
    if parameters.caution is not None:
        caution = Caution(*(np.where(fitted, part, 0) for part in parameters.caution))
        stand_ins = stand_ins._replace(caution=caution)
    mu2, kappa, gamma = (np.where(fitted, values, np.nan) for values in moments[:3])
    floors = moments.mu2_floored & fitted, moments.kappa_floored & fitted
    return stand_ins, Moments(mu2, kappa, gamma, *floors)
