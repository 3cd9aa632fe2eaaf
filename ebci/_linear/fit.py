"""The linear fit, step by step: scan the rows, fit the baseline, then the spread around it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ebci._base.rules import Rule, first_invalid
from ebci._base.summary import status_counts
from ebci._inputs import Layout
from ebci._linear import published
from ebci._linear.default import DefaultFit
from ebci._linear.moderation import FIRST_CUT, moderate
from ebci._linear.options import Options
from ebci._linear.parameters import Estimates, Fit, Parameters, map_arrays
from ebci._linear.passes import Passes, columns
from ebci._linear.scan import Scan, scan
from ebci._utils.rows import InvalidRowError, Rows
from ebci._utils.status import Status
from ebci._utils.types import Mask

# mu2 over a typical squared standard error. The scorer's products stay finite within this.
LEAST_SIGNAL, GREATEST_SIGNAL = 1e-70, 1e110


# Groups that cannot be fitted divide by zero along the way; `_finish` clears them.
@np.errstate(all="ignore")
def fit_linear(passes: Passes, options: Options, rules: Sequence[Rule]) -> Fit:
    """An invalid row is an error if it breaks one of the `rules`, and else is left out."""
    layout, levels, groups = passes.layout, passes.levels, passes.layout.group_count
    parameters = Parameters(
        *columns(layout, levels), options.tstat, levels, np.ones(groups, bool), np.ones(groups)
    )
    default, has_df = options.correction == "finite", "df" in layout.roles
    found = scan(passes, parameters, default, FIRST_CUT.repeat(groups, axis=0) if has_df else None)
    if rules and found.statuses[Status.INVALID]:
        raise passes.source.total(partial(_first_errors, rules, layout))[0]
    passes.size = found.statuses[Status.OK]
    parameters = parameters._replace(checked=not found.statuses[-1])
    if has_df:
        parameters = moderate(passes, parameters, found)
        found = scan(passes, parameters, default)
    parameters = parameters._replace(
        fitted=found.count >= options.spare_rows + parameters.intercept
    )
    if default:
        pilot = DefaultFit(passes, parameters, found, options)
        parameters, estimates = pilot.finish(_enough_rows(pilot.parameters, found, layout, options))
    else:
        parameters = published.fit_baseline(passes, parameters, found)
        parameters = parameters._replace(fitted=_enough_rows(parameters, found, layout, options))
        parameters, estimates = published.fit_moments(passes, parameters, found, options)
    parameters, estimates = _finish(parameters, estimates, layout, options)
    statuses = found.statuses[:-1].copy()
    if layout.grouped:
        unfitted = int(found.count.sum(where=~parameters.fitted))
        statuses[[Status.OK, Status.UNSHRUNK]] += -unfitted, unfitted
    return Fit(parameters, estimates, found.count.astype(np.int64), statuses)


def _first_errors(rules: Sequence[Rule], layout: Layout, rows: Rows) -> list[InvalidRowError]:
    return [error] if (error := first_invalid(rows, rules, layout)) else []


def _enough_rows(parameters: Parameters, found: Scan, layout: Layout, options: Options) -> Mask:
    """Which groups can be fitted. It is an error if none can."""
    count, rank = found.count, parameters.rank()
    width = len(layout.covariate_names) + layout.intercept
    # With no row to spare, a dropped column shows a lack of rows, not collinearity.
    needed = np.where(parameters.fitted & (rank < count), rank, width) + options.spare_rows
    fitted = count >= needed
    if np.count_nonzero(fitted):
        return fitted
    largest, statuses = count.argmax(), found.statuses[:-1].tolist()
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
    parameters = parameters._replace(fitted=fitted, weight_unit=None, checked=False)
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
