"""A fit of counts from start to end: totals, the baseline, the spread."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ebci import _backend
from ebci._base.passes import Source
from ebci._base.rules import first_invalid
from ebci._base.summary import status_counts
from ebci._counts.baseline import LEAST_SPREAD, Baseline, link, regress
from ebci._counts.sample import Reader, Scale, where
from ebci._counts.spread import Spread, measure
from ebci._inputs import Layout
from ebci._utils.options import number
from ebci._utils.rows import InvalidRowError, Rows
from ebci._utils.status import Status
from ebci._utils.types import Column, Counts, Floats, Mask

SPARE_ROWS = 3
"""A fit needs this many rows beyond its coefficients."""
MOST_COLUMNS, MOST_SUMS = 2001, 50_000_000


class CountOptions(NamedTuple):
    """Moments of the rates that the user fixed."""

    mean: float | None = None
    variance: float | None = None


class Fit(NamedTuple):
    """By group, apart from `given`, `statuses` and `scale`."""

    given: CountOptions
    n: Counts
    statuses: Counts
    mean: Floats
    """The typical baseline."""
    scale: Scale
    kept: Mask
    baseline: Baseline
    spread: Spread


@dataclass(frozen=True)
class _Totals:
    sums: Floats
    """The rows, counts and sizes of each group."""
    least: Floats
    greatest: Floats
    statuses: Counts
    error: InvalidRowError | None

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(
            self.sums + other.sums,
            np.minimum(self.least, other.least),
            np.maximum(self.greatest, other.greatest),
            self.statuses + other.statuses,
            self.error or other.error,
        )


def _totals(reader: Reader, layout: Layout, flag: bool, rows: Rows) -> _Totals:
    status, sample = reader.read(rows)
    y, size, X, group, _ = sample.take(where(status == Status.OK.value))
    ones, statuses = np.ones(len(y)), np.bincount(status, minlength=len(Status))
    sums = _backend.by_group.products(ones[:, None], ones, [y, size], group, layout.group_count)
    refused = statuses[Status.INVALID] and not flag
    error = first_invalid(rows, reader.rules, layout) if refused else None
    extremes = X[:, 1:].min(0, initial=np.inf), X[:, 1:].max(0, initial=-np.inf)
    return _Totals(sums[:, 0].T, *extremes, statuses, error)


def fit_counts(
    source: Source, layout: Layout, reader: Reader, given: CountOptions, flag: bool
) -> Fit:
    _refuse_too_many_covariates(layout, reader)
    totals = source.total(partial(_totals, reader, layout, flag))
    if totals.error is not None:
        raise totals.error
    rows, bounded = totals.sums[0].astype(np.int64), reader.bounded
    intercepts = (layout.intercept and given.mean is None) or reader.absorbed is not None
    reader = reader._replace(scale=Scale.of(totals.least, totals.greatest, intercepts))

    # Groups that cannot be fitted give NaN on the way.
    with np.errstate(all="ignore"):
        mean = totals.sums[1] / totals.sums[2] if given.mean is None else given.mean + 0.0 * rows
        start = np.where(np.isfinite(link(mean, bounded)), mean, np.nan)
        fixed = None if given.variance is None else _second_moment(given.variance, start, bounded)
        fit = regress(source, reader, rows, start, intercepts, fixed)
        needed = np.maximum(fit.kept.sum(1), 1) + SPARE_ROWS
        enough = (rows >= needed) | (None not in given)
        live = enough & ~np.isnan(start)
        if given.variance is None:
            spread, typical, factor = measure(source, reader, fit, rows, live)
        else:
            typical = 1 / (bounded + np.exp(-fit.baseline.coefficients[:, 0, 0]))
            fixed = _second_moment(given.variance, typical, bounded)
            spread, factor = Spread.given(fixed, fixed), np.ones(len(rows))
        mean = np.where(enough, np.where(live & (given.mean is None), typical, mean), np.nan)
        # Proportions cannot be more spread than zeros and ones.
        live &= ~(bounded & (spread.second_moment * mean * (1 - mean) >= 1))
        live &= np.isfinite(spread.allowance)
        covariance = fit.baseline.covariance * factor[:, None, None, None] + fit.unknown

    if not (live.any() if layout.grouped else enough[0]):
        raise _unfittable(layout, rows, needed, totals.statuses)
    spread = Spread._make(_only(live, each, 0) for each in spread)
    spread = spread._replace(second_moment=_only(live, spread.second_moment, np.nan))
    baseline = Baseline(_only(live, fit.baseline.coefficients, np.nan), _only(live, covariance, 0))
    return Fit(given, rows, totals.statuses, mean, reader.scale, fit.kept, baseline, spread)


def _refuse_too_many_covariates(layout: Layout, reader: Reader) -> None:
    columns = 1 + len(reader.scale.unit)
    if columns > MOST_COLUMNS or layout.group_count * reader.levels * columns**2 > MOST_SUMS:
        raise ValueError(
            f"{len(layout.covariate_names):,} covariates in {layout.group_count:,} groups are too "
            "many for a fit of counts. Use fewer covariates or levels, or fit groups in batches."
        )


def _unfittable(layout: Layout, rows: Counts, needed: Counts, statuses: Counts) -> ValueError:
    if layout.grouped:
        return ValueError(
            f"no group can be fitted: each of the {len(rows):,} needs at least {needed.min()} "
            f"usable rows (the largest has {rows.max():,}), and counts that show how its rates "
            "vary. `by` must not name an identifier. Leave it out, or use larger groups."
        )
    return ValueError(
        f"too few rows: {rows[0]} usable out of {status_counts(statuses.tolist())}, "
        f"but the fit needs at least {needed[0]}. Add rows, or "
        f"{'drop covariates' if layout.covariate_names else 'give both mean and variance'}."
    )


def _second_moment(variance: float, mean: Floats, bounded: bool) -> Floats:
    sd: Floats = np.sqrt(variance) / (mean * (1 - bounded * mean))
    return np.maximum(sd * sd, LEAST_SPREAD)


def _only(live: Mask, values: Column, filler: float) -> Column:
    """The values of the live groups, and `filler` for the others."""
    return np.ascontiguousarray(np.where(live, values.T, filler).T)


def check_options(given: CountOptions, layout: Layout, ceiling: float) -> CountOptions:
    if "offset" in layout.roles:
        raise ValueError(
            "Counts take no offset. For offset(log(x)), pass x as the exposure; or make the offset "
            "a covariate."
        )
    if given != (None, None) and (layout.covariate_names or not layout.intercept):
        raise ValueError(
            "mean and variance can only be given when all rows have one baseline, fitted as the "
            "intercept. Leave them out, or leave out the covariates and intercept=False."
        )
    mean = None if given.mean is None else number("mean", given.mean)
    variance = None if given.variance is None else number("variance", given.variance)
    if mean is not None and not 0 < mean < ceiling:
        raise ValueError(f"mean must lie strictly between 0 and {ceiling:g}, not {mean}")
    limit = np.inf if mean is None else mean * (ceiling - mean)
    if variance is not None and not 0 < variance < limit:
        raise ValueError(f"variance must lie strictly between 0 and {limit:g}, not {variance}")
    return CountOptions(mean, variance)
