"""A fit of counts from start to end: totals, the baseline, the spread."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ebci import _backend
from ebci._base.contract import Contract
from ebci._base.passes import Source, Totals
from ebci._base.rules import refuse_invalid
from ebci._base.summary import status_counts
from ebci._counts.baseline import LEAST_SPREAD, Baseline, link, regress
from ebci._counts.sample import Reader, Scale
from ebci._counts.spread import Spread, measure
from ebci._inputs import Layout
from ebci._utils.options import number
from ebci._utils.rows import Rows
from ebci._utils.scores import Status
from ebci._utils.types import Column, Counts, Floats, Mask

SPARE_ROWS = 3
"""A fit needs this many rows beyond its coefficients."""
MOST_COLUMNS, MOST_SUMS = 2001, 50_000_000


class CountOptions(NamedTuple):
    """Moments of the rates that the user fixed."""

    mean: float | None = None
    variance: float | None = None


class RowCounts(NamedTuple):
    usable: Counts
    """By group."""
    by_status: Counts


class Fit(NamedTuple):
    """All that a model of counts holds. The fields are also the sections of a saved file."""

    options: CountOptions
    rows: RowCounts
    baseline: Baseline
    covariates: Scale
    spread: Spread


def fit_counts(
    family: type[Contract], source: Source, layout: Layout, options: CountOptions, flag: bool
) -> Fit:
    given, reader = _checked(options, layout, family._ceiling), Reader(family, layout)
    bounded, columns = reader.bounded, 1 + reader.width
    if columns > MOST_COLUMNS or reader.groups * reader.levels * columns**2 > MOST_SUMS:
        raise ValueError(
            f"{len(layout.covariate_names):,} covariates in {layout.group_count:,} groups are too "
            "many for a fit of counts. Use fewer covariates or levels, or fit groups in batches."
        )
    sums, statuses, lows, highs = source.total(partial(_scan, reader))
    if statuses[Status.INVALID] and not flag:
        refuse_invalid(source, family._rules, layout)
    rows, events, sizes = sums[:, 0].astype(np.int64), sums[:, 1], sums[:, 2]
    intercepts = (layout.intercept and given.mean is None) or reader.absorbed is not None
    reader.scale = scale = Scale.of(np.min(lows, 0), np.max(highs, 0), intercepts)

    # Groups that cannot be fitted give NaN on the way.
    with np.errstate(all="ignore"):
        mean = events / sizes if given.mean is None else np.full(len(rows), given.mean)
        start = np.where(np.isfinite(link(mean, bounded)), mean, np.nan)
        fixed = None if given.variance is None else _second_moment(given.variance, start, bounded)
        fit = regress(source, reader, rows, start, intercepts, fixed)
        _, kept, coefficients, covariance = fit.baseline
        needed = np.maximum(kept.sum(1), 1) + SPARE_ROWS
        enough = (rows >= needed) | (None not in given)
        live = enough & ~np.isnan(start)
        if given.variance is None:
            spread, typical, factor = measure(source, reader, fit, rows, live)
            covariance = covariance * factor[:, None, None, None]
        else:
            typical = 1 / (bounded + np.exp(-coefficients[:, 0, 0]))
            fixed = _second_moment(given.variance, typical, bounded)
            spread = Spread.given(fixed, fixed)
        mean = np.where(enough, np.where(live & (given.mean is None), typical, mean), np.nan)
        # Proportions cannot be more spread than zeros and ones.
        live &= ~(bounded & (spread.second_moment * mean * (1 - mean) >= 1))
        live &= np.isfinite(spread.allowance)
        covariance = covariance + fit.unknown

    if not (live.any() if layout.grouped else enough[0]):
        raise _unfittable(layout, rows, needed, statuses)
    spread = Spread._make(_only(live, each, 0) for each in spread)
    spread = spread._replace(second_moment=_only(live, spread.second_moment, np.nan))
    baseline = Baseline(mean, kept, _only(live, coefficients, np.nan), _only(live, covariance, 0))
    return Fit(given, RowCounts(rows, statuses), baseline, scale, spread)


def _scan(reader: Reader, rows: Rows) -> Totals:
    """Each group's rows, counts and sizes; the statuses; and lists of X's least and greatest."""
    status, sample = reader.read(rows)
    y, size, X, group, _ = sample.take(status == Status.OK.value)
    sums, statuses = np.zeros((reader.groups, 3)), np.bincount(status, minlength=len(Status))
    _backend.cells.add_sums([y, size], None, group, sums)
    return Totals((sums, statuses, [X.min(1, initial=np.inf)], [X.max(1, initial=-np.inf)]))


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


def _checked(given: CountOptions, layout: Layout, ceiling: float) -> CountOptions:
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
