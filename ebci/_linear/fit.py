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
from ebci._linear.moderation import first_cuts, moderate
from ebci._linear.options import Options
from ebci._linear.parameters import Estimates, Parameters, map_arrays
from ebci._linear.passes import Change, Passes
from ebci._linear.scan import scan
from ebci._utils.rows import Rows
from ebci._utils.scores import Status
from ebci._utils.types import Mask

# mu2 over a typical squared standard error. The scorer's products stay finite within this.
LEAST_SIGNAL, GREATEST_SIGNAL = 1e-70, 1e110


# Groups that cannot be fitted divide by zero along the way; `_finish` clears them.
@np.errstate(all="ignore")
def fit_linear(passes: Passes, rules: Sequence[Rule]) -> Parameters:
    """An invalid row is an error if it breaks one of the `rules`, and else is left out."""
    layout, p, has_df = passes.layout, passes.parameters, "df" in passes.layout.roles
    found = scan(passes, first_cuts(layout.group_count) if has_df else None)
    if rules and found.statuses[Status.INVALID]:
        raise passes.source.total(partial(_first_errors, rules, layout, passes.change))[0]
    passes.size, p.checked = found.statuses[Status.OK], not found.statuses[-1]
    if has_df:
        moderate(passes, found)
        found = scan(passes)
    p.n, p.statuses = found.count.astype(np.int64), found.statuses[:-1].tolist()
    p.fitted = found.count >= passes.options.spare_rows + p.intercept
    if passes.options.is_default:
        default = DefaultFit(passes, found)
        p.fitted = _enough_rows(p, layout, passes.options)
        default.finish()
    else:
        published.fit_baseline(passes, found)
        p.fitted = _enough_rows(p, layout, passes.options)
        published.fit_moments(passes, found)
    _finish(p, layout, passes.options)
    return p


def _first_errors(rules: Sequence[Rule], layout: Layout, change: Change, rows: Rows) -> list[Any]:
    return first_invalid(rules, layout, rows) or first_invalid(rules, layout, change(rows))


def _enough_rows(parameters: Parameters, layout: Layout, options: Options) -> Mask:
    """Which groups can be fitted. It is an error if none can."""
    count, rank = parameters.n, parameters.rank()
    width = len(layout.covariate_names) + layout.intercept
    # With no row to spare, a dropped column shows a lack of rows, not collinearity.
    needed = np.where(parameters.fitted & (rank < count), rank, width) + options.spare_rows
    fitted: Mask = count >= needed
    if np.count_nonzero(fitted):
        return fitted
    largest, statuses = count.argmax(), parameters.statuses
    reason = "three more than the coefficients" if options.spare_rows else "one per coefficient"
    remedy = ", or give both mu2 and kappa" if options.spare_rows else ""
    need = f"the fit needs at least {needed[largest]}, {reason}"
    if layout.grouped and statuses[Status.OK]:
        raise ValueError(
            f"no group can be fitted: the largest of the {len(count):,} groups has "
            f"{count[largest]:,} usable, but {need}. Each group is fitted on its own rows, so "
            f"`by` must not name an identifier. Leave it out or use larger groups{remedy}."
        )
    if layout.design.categories:
        most = max(layout.design.categories, key=lambda category: len(category.levels))
        remedy += f". {most.name} has {len(most.levels):,} levels; if it is an identifier, drop it"
    weightless = statuses[Status.OK] - int(count.sum())
    of = status_counts(statuses) + f", of which {weightless:,} have weight 0" * bool(weightless)
    raise ValueError(
        f"too few rows: {count[largest]} usable out of {of}, but {need}. Add rows or use fewer "
        f"covariates{remedy}."
    )


def _finish(p: Parameters, layout: Layout, options: Options) -> None:
    """Refuse what cannot be scored, clear unfitted groups, and return mu2 to the user's units."""
    fitted, (mu2, kappa, gamma, *floors) = p.fitted, p.estimates
    sound = (mu2 > LEAST_SIGNAL) & (mu2 < GREATEST_SIGNAL) & (kappa >= 1)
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
    mu2 = mu2 / p.unit / p.unit if options.mu2 is None else np.full(len(mu2), options.mu2)
    p.fitted, p.estimates = fitted, Estimates(mu2, kappa, gamma, *floors)
    if np.count_nonzero(fitted) == len(fitted):
        return

    def cleared(record: Any, value: float) -> Any:
        return map_arrays(record, lambda each: np.where(fitted, each.T, value).T.copy())

    p.spread, p.optimal_margins = cleared(p.spread, 0), cleared(p.optimal_margins, 0)
    p.kappa, p.inflation = cleared(p.kappa, 1), cleared(p.inflation, 1)
    moments = (cleared(each, np.nan) for each in (mu2, kappa, gamma))
    p.estimates = Estimates._make([*moments, *(each & fitted for each in floors)])
    p.statuses[Status.OK] -= (unfitted := int(p.n.sum(where=~fitted)))
    p.statuses[Status.UNSHRUNK] += unfitted
