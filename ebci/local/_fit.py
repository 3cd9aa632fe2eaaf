"""Passes on top of the linear fit: the features' range and spread, the sites, and their sums."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._linear.model import Model, RowMoments
from ebci._utils.extras import progress_bar
from ebci._utils.rows import Rows
from ebci._utils.scores import Status
from ebci._utils.types import Codes, Counts, Floats
from ebci.local._moments import Sums, kurtosis, row_terms, second_moment
from ebci.local._neighbours import pool
from ebci.local._sites import Axes, Sites, SiteSample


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


def features(rows: Rows, error: Floats) -> Floats:
    """The covariates and the log standard error, with a line for each row."""
    return np.array([*rows.covariates(), np.log(error)], float).T


def fit_local(
    source: Source, linear: Model, neighbours: int | None, most_sites: int, progress: bool | None
) -> LocalFit:
    maxima = source.total(partial(_maxima, linear)).values
    highs, negated_lows = np.split(np.where(maxima > -np.inf, maxima, 0)[1:].T, 2, axis=1)
    axes, counts = _axes(source, linear, -negated_lows, highs)
    sample = source.total(partial(_sample, linear, axes, most_sites))
    sites = Sites(axes, sample.points, sample.group)
    sums = source.total(partial(_sums, linear, sites, maxima[0]))
    occupied = Sums(*sums).rows > 0
    points, group, sums = sample.points[occupied], sample.group[occupied], sums[:, occupied]

    others = np.maximum(counts - 1, 0)
    sizes, padded = others.copy(), linear.correction == "finite"
    ratio, kappa, margin = np.ones((3, len(points)))
    ends = np.searchsorted(group, np.arange(len(others) + 1))
    with progress_bar(len(points), "Neighbours", unit="sites", show=progress) as advance:
        for code in np.flatnonzero(np.diff(ends) > 1):
            own = slice(ends[code], ends[code + 1])
            if found := pool(points[own], Sums(*sums[:, own]), neighbours, padded, advance):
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


def _axes(source: Source, linear: Model, low: Floats, high: Floats) -> tuple[Axes, Counts]:
    """Each feature in units of its standard deviation, and the number of rows in each group."""
    # Features that are constant but for rounding do not count, nor collinear ones a second time.
    varies = high - low > 1e-13 * abs(high)
    varies[:, :-1] &= ~linear._dropped[:, int(linear._layout.intercept) :]
    # Summing shares of the range keeps huge units and large offsets from costing digits.
    axes = Axes(low, np.where(varies, high, low), np.where(varies, high - low, 1))
    count, total, squares = source.total(partial(_powers, linear, axes))
    deviation = np.sqrt(squares * count - total**2) / np.maximum(count, 1) * axes.unit
    return axes._replace(unit=np.where(varies, deviation, 1)), count[:, 0].astype(np.int64)


def _usable(linear: Model, rows: Rows, spreads: bool = False) -> tuple[Rows, RowMoments, Floats]:
    """The rows that count in the fit, their moments, and their weights."""
    moments = linear._row_moments(rows, spreads, rows.size)
    weights = np.ones(rows.size) if rows.values.weights is None else rows.values.weights
    if (usable := (moments.status == Status.OK.value) & (weights > 0)).all():
        return rows, moments, weights
    return _usable(linear, rows.take(np.flatnonzero(usable)), spreads)


@dataclass
class Maxima:
    """The sum of two is the greater of each pair of values."""

    values: Floats

    def __add__(self, other: "Maxima") -> "Maxima":
        return Maxima(np.maximum(self.values, other.values))


def _maxima(linear: Model, rows: Rows) -> Maxima:
    """By group: of the weight, then of each feature, then of each feature's negative."""
    rows, moments, weights = _usable(linear, rows)
    columns = features(rows, moments.error).T
    found = np.full((1 + 2 * len(columns), linear._layout.group_count), -np.inf)
    for line, column in zip(found, [weights, *columns, *-columns], strict=True):
        np.maximum.at(line, rows.group_codes(), column)
    return Maxima(found)


def _locate(linear: Model, axes: Axes, rows: Rows) -> tuple[Floats, Codes]:
    rows, moments, _ = _usable(linear, rows)
    return axes.locate(features(rows, moments.error), rows.group_codes()), rows.group_codes()


def _powers(linear: Model, axes: Axes, rows: Rows) -> Floats:
    """By group and feature, the sums of the positions' powers 0, 1 and 2."""
    points, group = _locate(linear, axes, rows)
    sums = [[np.bincount(group, x**k, len(axes.low)) for x in points.T] for k in range(3)]
    return np.array(sums, float).transpose(0, 2, 1)


def _sample(linear: Model, axes: Axes, most_sites: int, rows: Rows) -> SiteSample:
    return SiteSample(*_locate(linear, axes, rows), most_sites)


def _sums(linear: Model, sites: Sites, heaviest: Floats, rows: Rows) -> Floats:
    """The `Sums` of each site's rows."""
    rows, moments, weight = _usable(linear, rows, True)
    unit, group = moments.power_law, rows.group_codes()
    residual = (rows.values.y - moments.baseline) / unit
    noise = np.minimum(moments.error / unit, 1e100) ** 2
    if linear.correction == "finite":
        # What the audit has added stays in the intervals, so it must not be counted again here.
        weight, audited = 1 / (1 + noise), (moments.spread / unit) ** 2 + noise
        residual /= np.sqrt(weight * audited)
        noise *= 1 + 2 / np.maximum(moments.df - 3, 2)  # the variance of Student's tails
        leverage = (moments.baseline_error / unit) ** 2 / audited
        terms = row_terms(residual, noise, np.maximum(1 - leverage, 1e-3), weight, weight)
    else:
        weight = weight / heaviest[group]
        terms = row_terms(residual, noise, np.ones(rows.size), weight, np.sqrt(weight))
    nearest = sites.nearest(features(rows, moments.error), group)
    return np.array([np.bincount(nearest, term, sites.count) for term in terms], float)
