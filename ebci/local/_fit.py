"""Three passes on top of the linear fit: the features' extent, the sites, and their sums."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._linear.model import Model, RowMoments
from ebci._utils.progress import progress_bar
from ebci._utils.rows import Rows
from ebci._utils.status import Status
from ebci._utils.types import Codes, Counts, Floats, Mask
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
    """Each site's second moment over the linear model's."""
    kappa: Floats
    kappa_caution: Floats
    """What the optimal method adds to kappa: two standard errors, as in the linear model."""


def features(rows: Rows, moments: RowMoments, used: Counts) -> Floats:
    """The covariates and the log standard error of some rows."""
    columns = [column[used] for column in rows.covariates()]
    return np.array([*columns, np.log(moments.error[used])], float).T


def fit_local(
    source: Source,
    linear: Model,
    dropped: Mask,
    neighbours: int | None,
    most_sites: int,
    progress: bool | None,
) -> LocalFit:
    """`dropped` marks, by group, the covariates that the baseline left out as collinear."""
    groups, count = linear._layout.group_count, int(np.sum(linear.n))
    with progress_bar(count, "Placing rows", show=progress) as advance:
        extent = source.total(partial(_extent, linear))
        low, high, unit = (part[:, :-1] for part in extent.axes())
        # A collinear covariate would count twice in the distance.
        np.copyto(high[:, :-1], low[:, :-1], where=dropped)
        axes = Axes(low, high, unit)
        sample = source.total(partial(_sample, linear, axes, most_sites))
        sites = Sites(axes, sample.points, sample.group)
        sums = source.total(partial(_sums, linear, sites, extent.high[:, -1], _Progress(advance)))
    occupied = Sums(*sums).rows > 0
    points, group, sums = (
        sample.points[occupied],
        sample.group[occupied],
        sums.compress(occupied, 1),
    )

    others = np.maximum(extent.count.astype(np.int64) - 1, 0)
    sizes, padded = others.copy(), linear.correction == "finite"
    ratio, kappa, caution = np.ones((3, len(points)))
    ends = np.searchsorted(group, np.arange(groups + 1))
    with progress_bar(len(points), "Neighbours", unit="sites", show=progress) as advance:
        for code in np.flatnonzero(np.diff(ends) > 1):
            own = slice(ends[code], ends[code + 1])
            if neighbours is None:
                found = pool_best(points[own], sums[:, own], padded, advance)
            else:
                found = pool(points[own], sums[:, own], neighbours, advance)
            if found is not None:
                sizes[code], pooled = found
                ratio[own] = second_moment(pooled, padded)
                kappa[own] = kurtosis(pooled, ratio[own], padded)
                caution[own] = 2 * np.sqrt(24 * pooled.rows) / (ratio[own] ** 2 * pooled.k)
    if linear._options.kappa is not None:
        kappa[:] = linear._options.kappa
    kept = (sizes < others)[group]
    return LocalFit(sizes, axes, points[kept], group[kept], ratio[kept], kappa[kept], caution[kept])


def _usable(linear: Model, rows: Rows) -> tuple[RowMoments, Counts, Codes]:
    moments = linear._row_moments(rows)
    usable = moments.status == Status.OK.value
    if rows.values.weights is not None:
        usable &= rows.values.weights > 0
    used = np.flatnonzero(usable)
    return moments, used, rows.group_codes()[used]


def _extent(linear: Model, rows: Rows) -> Extent:
    """Of the features, then of the weights, whose largest is their unit."""
    moments, used, group = _usable(linear, rows)
    weights = rows.values.weights[used] if rows.values.weights is not None else np.ones(used.size)
    columns = np.vstack([features(rows, moments, used).T, weights]).T
    return Extent.of(columns, group, linear._layout.group_count)


def _sample(linear: Model, axes: Axes, most_sites: int, rows: Rows) -> Sample:
    moments, used, group = _usable(linear, rows)
    return Sample.of(axes.locate(features(rows, moments, used), group), group, most_sites)


def _sums(
    linear: Model, sites: Sites, weight_unit: Floats, advance: Callable[[int], object], rows: Rows
) -> Floats:
    """The sums of `Sums` at each site."""
    moments, used, group = _usable(linear, rows)
    nearest = sites.nearest(features(rows, moments, used), group)
    advance(used.size)
    spread = moments.spread[used]
    residual = (rows.values.y[used] - moments.baseline[used]) / spread
    noise = np.minimum(moments.error[used] / spread, 1e100) ** 2
    if linear.correction == "finite":
        weight = 1 / (1 + noise)
        leverage = weight * (moments.baseline_error[used] / spread) ** 2
        terms = row_terms(residual, noise, np.maximum(1 - leverage, 1e-3), weight, weight)
    else:
        ones = np.ones(used.size)
        weight = (
            rows.values.weights[used] / weight_unit[group]
            if rows.values.weights is not None
            else ones
        )
        terms = row_terms(residual, noise, ones, weight, np.sqrt(weight))
    return np.array([np.bincount(nearest, term, len(sites.group)) for term in terms], float)


class _Progress:
    """A progress callback that does nothing once it has been sent to another process."""

    def __init__(self, advance: Callable[[int], object] | None = None) -> None:
        self._advance = advance

    def __call__(self, steps: int) -> None:
        if self._advance is not None:
            self._advance(steps)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()
