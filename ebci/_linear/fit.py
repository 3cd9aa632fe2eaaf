"""The linear fit, step by step: scan the rows, fit the baseline, then the spread around it."""

from typing import Any

import numpy as np

from ebci._base.passes import Source
from ebci._base.summary import status_counts
from ebci._inputs import Layout
from ebci._linear import published, scan
from ebci._linear.baseline import Baseline
from ebci._linear.moderation import moderate
from ebci._linear.options import Options
from ebci._linear.parameters import Estimates, Fit, OptimalMargins, Parameters, map_arrays
from ebci._linear.passes import Passes, columns
from ebci._linear.spread import Variances, fit_spread
from ebci._utils.status import Status
from ebci._utils.types import Counts, Mask

# mu2 over a typical squared standard error. The scorer's products stay finite within this.
LEAST_SIGNAL, GREATEST_SIGNAL = 1e-70, 1e110
# The range in which prepared.pxd holds v, in each group's units.
LEAST_VARIANCE, GREATEST_VARIANCE = 1e-140, 1e140


# Groups that cannot be fitted divide by zero along the way; `_finish` clears them.
@np.errstate(all="ignore")
def fit_linear(source: Source, layout: Layout, options: Options, flag: bool) -> Fit:
    passes, groups = Passes(source, layout), layout.group_count
    (covariates, intercept), everyone = columns(layout, passes.levels), np.ones(groups, bool)
    parameters = Parameters(
        covariates, intercept, options.tstat, passes.levels, everyone, np.ones(groups)
    )
    default = options.correction == "finite"
    found = scan.scan(passes, parameters, default, None if flag else layout)
    passes.size = found.statuses[Status.OK]
    if "df" in layout.roles:
        parameters = moderate(passes, parameters, found)
        found = scan.scan(passes, parameters, default, None)
    parameters = parameters._replace(fitted=found.count >= options.spare_rows + intercept)
    if default:
        parameters, estimates = _fit_default(passes, parameters, found, layout, options)
    else:
        parameters = published.fit_baseline(passes, parameters, found, "weights" in layout.roles)
        fitted = _enough_rows(parameters, parameters.rank(), found, layout, options)
        parameters, estimates = published.fit_moments(
            passes, parameters._replace(fitted=fitted), options
        )
    parameters, estimates = _finish(parameters, estimates, layout, options)
    statuses = np.array(found.statuses)
    if layout.grouped:
        unfitted = int(found.count.sum(where=~parameters.fitted))
        statuses[[Status.OK, Status.UNSHRUNK]] += -unfitted, unfitted
    return Fit(parameters, estimates, found.count.astype(np.int64), statuses)


def _fit_default(
    passes: Passes, parameters: Parameters, found: scan.Scan, layout: Layout, options: Options
) -> tuple[Parameters, Estimates]:
    mean_log, (low, high), unit = found.mean_log_noise(), found.range(scan.NOISE), parameters.unit
    if parameters.prior_df is None:
        unit = scan.unit_near(mean_log)
        mean_log = 2 * (mean_log + np.log(unit))
        squares = np.square([low * unit, high * unit])
        low, high = np.minimum(np.maximum(squares, LEAST_VARIANCE), GREATEST_VARIANCE)
    variances, count = Variances(mean_log, low, high), found.count
    given = None if options.mu2 is None else options.mu2 * unit * unit
    t = np.exp(mean_log) if given is None else given
    baseline = Baseline(passes, scan.standardise(parameters, found, unit), t, variances, count)
    fitted = _enough_rows(parameters, baseline.rank, found, layout, options)
    pilot_variance = 2 * baseline.rank * t / count  # it weighs a typical row by 1/(2t)
    spread, own = fit_spread(baseline, variances, pilot_variance, fitted, given, options.kappa)
    kappa = own.kappa if options.kappa is None else np.full(len(t), options.kappa)
    parameters = baseline.parameters._replace(fitted=fitted, spread=spread)
    if given is None:
        margins = OptimalMargins(own.kappa_error, np.full(len(t), 1.5))
        parameters = parameters._replace(
            kappa=own.kappa_bound, inflation=own.inflation, optimal_margins=margins
        )
    else:
        parameters = parameters._replace(kappa=kappa, inflation=np.ones(len(t)))
    mu2 = own.factor * np.exp(own.b) if given is None else given
    floors = own.factor_floored > 0, own.kappa_floored > 0
    return parameters, Estimates(mu2, kappa, spread.gamma, *floors)


def _enough_rows(
    parameters: Parameters, rank: Counts, found: scan.Scan, layout: Layout, options: Options
) -> Mask:
    """Which groups can be fitted. It is an error if none can."""
    count, width = found.count, len(layout.covariate_names) + layout.intercept
    # With no row to spare, a dropped column shows a lack of rows, not collinearity.
    needed = np.where(parameters.fitted & (rank < count), rank, width) + options.spare_rows
    fitted = count >= needed
    if np.count_nonzero(fitted):
        return fitted
    largest, statuses = count.argmax(), found.statuses
    reason = "three more than the coefficients" if options.spare_rows else "one per coefficient"
    remedy = ", or give both mu2 and kappa" if options.spare_rows else ""
    need = f"the fit needs at least {needed[largest]}, {reason}"
    if layout.grouped and statuses[Status.OK]:
        raise ValueError(
            f"no group can be fitted: the largest of the {len(count):,} groups has "
            f"{count[largest]:,.0f} usable, but {need}. Each group is fitted on its own rows, so "
            f"`by` must not name an identifier. Leave it out or use larger groups{remedy}."
        )
    if layout.design.categories:
        most = max(layout.design.categories, key=lambda category: len(category.levels))
        remedy += f". {most.name} has {len(most.levels):,} levels; if it is an identifier, drop it"
    weightless = statuses[Status.OK] - int(count.sum())
    of = status_counts(statuses) + f", of which {weightless:,} have weight 0" * bool(weightless)
    raise ValueError(
        f"too few rows: {count[largest]:.0f} usable out of {of}, but {need}. Add rows or use fewer "
        f"covariates{remedy}."
    )


def _finish(
    parameters: Parameters, estimates: Estimates, layout: Layout, options: Options
) -> tuple[Parameters, Estimates]:
    """Refuse what cannot be scored, clear unfitted groups, and return mu2 to the user's units."""
    fitted, mu2, unit = parameters.fitted, estimates.mu2, parameters.unit
    sound = (mu2 > LEAST_SIGNAL) & (mu2 < GREATEST_SIGNAL) & (estimates.kappa >= 1)
    if np.count_nonzero(sound) < len(sound):
        fitted = fitted & ((mu2 != 0) | (options.mu2 is not None))
        if not fitted.any():
            raise ValueError(
                f"mu2 is estimated as 0{' in every group' * layout.grouped} with correction="
                f"{options.correction!r}: the estimates vary no more than their noise, so there is "
                "no shrunk interval. Use correction='finite' (the default) or 'pmt', or give mu2."
            )
        if np.any(fitted & ~sound):
            where = layout.group_label(int(np.argmax(fitted & ~sound)))
            raise ValueError(
                f"the spread of the effects and the standard errors differ by more than floating "
                f"point can carry ({where}): mu2 must be within {LEAST_SIGNAL:g} to "
                f"{GREATEST_SIGNAL:g} times a typical squared error. Check the units of "
                f"{layout.label('y')}, {layout.label('se')} and mu2."
            )
    mu2 = mu2 / unit / unit if options.mu2 is None else np.full(len(mu2), options.mu2)
    estimates = estimates._replace(mu2=mu2)
    parameters = parameters._replace(fitted=fitted, weight_unit=None)
    if np.count_nonzero(fitted) == len(fitted):
        return parameters, estimates

    def cleared(record: Any, value: float) -> Any:
        return map_arrays(record, lambda each: np.where(fitted, each.T, value).T.copy())

    parameters = parameters._replace(
        spread=cleared(parameters.spread, 0),
        optimal_margins=cleared(parameters.optimal_margins, 0),
        kappa=cleared(parameters.kappa, 1),
        inflation=cleared(parameters.inflation, 1),
    )
    mu2, kappa, gamma = (cleared(each, np.nan) for each in estimates[:3])
    floors = estimates.mu2_floored & fitted, estimates.kappa_floored & fitted
    return parameters, Estimates(mu2, kappa, gamma, *floors)
