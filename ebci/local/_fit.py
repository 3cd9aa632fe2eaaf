"""Three passes on top of the linear fit: the features' extent, the sites, and their sums."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._linear.model import Model, RowMoments
from ebci._utils.progress import progress_bar
from ebci._utils.rows import Rows
from ebci._utils.status import Status
from ebci._utils.types import Codes, Counts, Floats
from ebci.local._moments import Sums, kurtosis, row_terms, second_moment
from ebci.local._neighbours import pool, pool_best
from ebci.local._sites import Axes, Extent, Sample, Sites


class LocalFit(NamedTuple):
    """Only groups whose neighbourhoods are smaller than the whole group have sites."""

    neighbours: Counts
    axes: Axes
    points: Floats
    group: Codes
    ratio: Floats
    """Each site's second moment over the linear model's power law."""
    kappa: Floats
    kappa_margin: Floats
    """What the optimal method adds to kappa: two standard errors, as in the linear model."""


def features(rows: Rows, moments: RowMoments, used: Counts) -> Floats:
    """The covariates and the log standard error of some rows."""
    columns = [column[used] for column in rows.covariates()]
    return np.array([*columns, np.log(moments.error[used])], float).T


def fit_local(
    source: Source, linear: Model, neighbours: int | None, most_sites: int, progress: bool | None
) -> LocalFit:
    extent = source.total(partial(_extent, linear))
    axes = Axes(*(part[:, :-1] for part in extent.axes()))
    # A collinear covariate would count twice in the distance.
    dropped = linear._dropped[:, int(linear._layout.intercept) :]
    np.copyto(axes.high[:, :-1], axes.low[:, :-1], where=dropped)
    sample = source.total(partial(_sample, linear, axes, most_sites))
    sites = Sites(axes, sample.points, sample.group)
    sums = source.total(partial(_sums, linear, sites, extent.high[:, -1]))
    occupied = Sums(*sums).rows > 0
    points, group, sums = sites.points[occupied], sites.group[occupied], sums.compress(occupied, 1)

    others = np.maximum(extent.count.astype(np.int64) - 1, 0)
    sizes, padded = others.copy(), linear.correction == "finite"
    ratio, kappa, margin = np.ones((3, len(points)))
    ends = np.searchsorted(group, np.arange(len(others) + 1))
    with progress_bar(len(points), "Neighbours", unit="sites", show=progress) as advance:
        for code in np.flatnonzero(np.diff(ends) > 1):
            own = slice(ends[code], ends[code + 1])
            if neighbours is None:
                found = pool_best(points[own], Sums(*sums[:, own]), padded, advance)
            else:
                found = pool(points[own], Sums(*sums[:, own]), neighbours, advance)
            if found is not None:
                sizes[code], pooled = found
                # Residuals that lack half of their noise say little about the effects.
                ratio[own] = np.where(pooled.o_a < pooled.o / 2, 1, second_moment(pooled, padded))
                kappa[own] = kurtosis(pooled, ratio[own], padded)
                margin[own] = 2 * np.sqrt(24 * pooled.rows) / (ratio[own] ** 2 * pooled.k)
    if (given := linear._given_kappa()) is None:
        kappa += (linear._kappa_bound - linear.kappa)[group]  # what the audit adds for heavy tails
    else:
        kappa[:] = given
    kept = (sizes < others)[group]
    return LocalFit(sizes, axes, points[kept], group[kept], ratio[kept], kappa[kept], margin[kept])


def _usable(linear: Model, rows: Rows) -> tuple[RowMoments, Counts, Codes]:
    moments = linear._row_moments(rows)
    usable = moments.status == Status.OK.value
    if rows.values.weights is not None:
        usable &= rows.values.weights > 0
    used = np.flatnonzero(usable)
    return moments, used, rows.group_codes()[used]


def _extent(linear: Model, rows: Rows) -> Extent:
    """The extent of the features, and last of the weights, which are divided by their largest."""
    moments, used, group = _usable(linear, rows)
    columns = np.vstack([features(rows, moments, used).T, _weights(rows, used)]).T
    return Extent.of(columns, group, linear._layout.group_count)


def _sample(linear: Model, axes: Axes, most_sites: int, rows: Rows) -> Sample:
    moments, used, group = _usable(linear, rows)
    return Sample.of(axes.locate(features(rows, moments, used), group), group, most_sites)


def _sums(linear: Model, sites: Sites, weight_unit: Floats, rows: Rows) -> Floats:
    """The `Sums` of each site's rows."""
    moments, used, group = _usable(linear, rows)
    unit = moments.power_law[used]
    residual = (rows.values.y[used] - moments.baseline[used]) / unit
    noise = np.minimum(moments.error[used] / unit, 1e100) ** 2
    if linear.correction == "finite":
        # What the audit has added stays in the intervals, so it must not be counted again here.
        weight, audited = 1 / (1 + noise), (moments.spread[used] / unit) ** 2 + noise
        residual /= np.sqrt(weight * audited)
        noise *= 1 + 2 / np.maximum(moments.df[used] - 3, 2)  # the variance of Student's tails
        leverage = (moments.baseline_error[used] / unit) ** 2 / audited
        terms = row_terms(residual, noise, np.maximum(1 - leverage, 1e-3), weight, weight)
    else:
        weight = _weights(rows, used) / weight_unit[group]
        terms = row_terms(residual, noise, np.ones(used.size), weight, np.sqrt(weight))
    nearest = sites.nearest(features(rows, moments, used), group)
    return np.array([np.bincount(nearest, term, len(sites.group)) for term in terms], float)


def _weights(rows: Rows, used: Counts) -> Floats:
    return np.ones(used.size) if rows.values.weights is None else rows.values.weights[used]
