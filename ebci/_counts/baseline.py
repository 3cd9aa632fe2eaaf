"""The baseline: a log-linear or logistic regression whose weights allow for the rates' spread.

A row's effect is u = (rate - baseline) / slope, where the slope is the baseline, times 1 - baseline
for a proportion. The spread is the mean of u^2. A row's information, size * slope, is one over the
variance of the noise in u.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ebci import _backend
from ebci._base.cells import Cells, independent
from ebci._base.passes import Source
from ebci._counts.sample import Reader, Sample
from ebci._utils.types import Column, Counts, Floats, Mask

MOST_PASSES = 50
COLLINEAR = 1e-8
"""A column is dropped if the earlier ones leave less than this share of its sum of squares."""
UNKNOWN = 100.0
"""The variance, over a covariate's unit, of a direction on which a group's rows say nothing."""
LEAST_SPREAD = 1e-16


class Baseline(NamedTuple):
    """The fitted regression. Every array has an entry for each group."""

    mean: Floats
    """The typical baseline."""
    kept: Mask
    """Which intercepts, and then which slopes, were fitted."""
    coefficients: Floats
    """For each level of the absorbed category: its own intercept, then the group's slopes."""
    covariance: Floats

    def at(
        self, sample: Sample, bounded: bool, extent: Floats | None = None
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Each row's baseline, slope and information, and the variance of its linear predictor.

        Nothing has tested the slopes beyond `extent`, so what they add there counts as error.
        """
        X, coefficients = sample.X, self.coefficients
        rate, variance = _backend.cells.forms(X, sample.cell, coefficients, self.covariance)
        if extent is not None and extent.size:
            least, greatest = extent[..., None]
            far = np.flatnonzero(((least > X) | (greatest < X)).any(0))
            beyond = X[:, far] - X[:, far].clip(least, greatest)
            own = coefficients.reshape(-1, 1 + len(X))[sample.cell[far]].T
            variance[far] += abs(beyond * own[1:]).sum(0) ** 2
            # A baseline that says nothing must not be so extreme that it still sets the estimate.
            lost = ~(variance[far] < UNKNOWN)
            rate[far[lost]], variance[far[lost]] = own[0, lost], UNKNOWN
        limit = 34 if bounded else 690
        slope = np.exp(np.clip(rate, -limit, limit, out=rate), out=rate)
        if bounded:
            rest = 1 / (1 + rate)
            rate = rate * rest
            slope = rate * rest
        return rate, slope, np.clip(sample.size * slope, 1e-100, 1e100), variance


class Residuals:
    """Rows against a baseline, weighted for a working spread."""

    def __init__(self, sample: Sample, baseline: Baseline, spread: Floats, bounded: bool) -> None:
        self.rate, _, self.information, self.variance = baseline.at(sample, bounded)
        # A single trial says nothing about the spread.
        self.pairs = 1 - 1 / sample.size if bounded else np.ones(len(sample.y))
        # The noise's share of the row's variance, and one over that variance.
        self.share = 1 / (1 + spread.take(sample.group) * self.information * self.pairs)
        self.weight = self.share * self.information
        self.skew = self.share * (1 - 2 * self.rate) if bounded else self.share
        self.noise = self.weight * self.share
        # These are unbiased for weight * u, and for pairs * (weight * u)^2.
        self.first = self.share * (sample.y - sample.size * self.rate)
        self.second = self.first * (self.first - self.skew) - self.noise


class Regression(NamedTuple):
    """By group: the baseline, and the spread that set its weights."""

    baseline: Baseline
    spread: Floats
    log_information: Floats
    """Two rows: its mean and its standard deviation."""
    unknown: Floats
    """The variance to add for new rows that differ from the fitted ones in a dropped column."""


def link(rate: Floats, bounded: bool) -> Floats:
    return np.asarray(np.log(rate / (1 - bounded * rate)))


def positive_part(estimate: Floats, error: Floats) -> Floats:
    """Close to the mean of a quantity that cannot be negative, given a normal estimate of it."""
    return np.asarray((estimate + np.sqrt(estimate**2 + 2.55 * error**2)) / 2)


def regress(
    source: Source,
    reader: Reader,
    rows: Counts,
    mean: Floats,
    intercepts: bool,
    given: Floats | None,
) -> Regression:
    """Start each group at its `mean`, or skip it for NaN. `given` fixes the spread."""
    live, groups, levels, k = ~np.isnan(mean), reader.groups, reader.levels, 1 + reader.width
    working, unknown = _start(source, reader, rows, mean, intercepts)
    coefficients, (filled, kept) = working.coefficients, np.split(working.kept, [levels], axis=1)

    # Starting from a large spread keeps a few vast rows from deciding it alone.
    spread, rank = np.ones(groups) if given is None else given, working.kept.sum(1)
    covariance, logs = np.zeros_like(unknown), np.zeros((2, groups))
    live = live & (rows > rank) & (given is None or intercepts)
    add = partial(_add_newton, reader.bounded, rows, working, spread)
    for passes in range(1, MOST_PASSES + 1):
        if not (at := np.flatnonzero(live)).size:
            break
        shapes = (groups * levels, 2 + k), (groups, k, k), (groups, 7)
        sums, gram, moments = reader.total(source, add, live, *shapes)
        cells = Cells.of(sums.reshape(groups, levels, -1).take(at, 0), gram[at], intercepts)
        step = cells.solve(kept[at])
        coefficients[at] += _by_cell(step.intercepts, step.slopes)
        covariance[at] = _covariance(cells, step.inverse, np.where(filled[at], 1 / cells.weight, 0))
        n, weights, squares, second, noise, *log_sums = moments.take(at, 0).T
        logs[:, at], leverage = log_sums / n, rank[at] / n

        scale = (1 - leverage) * squares + 1e-200
        new = positive_part((second + leverage * noise) / scale, np.sqrt(2 / scale))
        new = np.clip(new, LEAST_SPREAD, 1e8)
        # The weights need not be the best ones, so the demand on them eases until they settle.
        change = np.log(np.maximum(1 + (new - spread[at]) * squares / weights, 1e-16))
        unsettled = (abs(change) > 0.15 * passes) & (given is None)
        spread[at] = np.where(unsettled, new, spread[at])
        live[at] = unsettled | (step.explained > 0.01)
    logs[1] = np.sqrt(np.maximum(logs[1] - logs[0] ** 2, 0))
    return Regression(working._replace(covariance=covariance), spread, logs, unknown)


def _start(
    source: Source, reader: Reader, rows: Counts, mean: Floats, intercepts: bool
) -> tuple[Baseline, Floats]:
    """The baseline nearest to `mean` by plain least squares, and `Regression.unknown`.

    Its covariance is the inverse of X'X, so it gives each row's leverage as its variance.
    """
    live, groups, levels, k = ~np.isnan(mean), reader.groups, reader.levels, 1 + reader.width
    gram = rows.reshape(-1, 1, 1).astype(float)
    sums, shapes = np.dstack([gram, gram]), ((groups * levels, 1 + k), (groups, k, k))
    if levels * k > 1:
        sums, gram = reader.total(source, _add_plain, live, *shapes)
    cells = Cells.of(sums.reshape(groups, levels, -1), gram, intercepts)
    products, filled = cells.within[:, :-1, :-1], (cells.n > 0) & intercepts
    kept = independent(products, COLLINEAR * cells.squares[:, :-1])
    slopes, _, inverse, _ = cells.solve(kept)
    coefficients = _by_cell(np.full((groups, levels), intercepts or k == 1), slopes)
    coefficients *= np.where(live, link(mean, reader.bounded), 0)[:, None, None]
    covariance = _covariance(cells, inverse, np.where(filled, 1 / cells.n, 0))
    unseen = (np.eye(k - 1) - inverse @ products) * ~kept[:, None]
    unknown = UNKNOWN * _covariance(cells, unseen @ unseen.swapaxes(1, 2), intercepts & ~filled)
    return Baseline(mean, np.hstack([filled, kept]), coefficients, covariance), unknown


def _add_plain(sample: Sample, sums: Floats, gram: Floats) -> None:
    _backend.cells.add_sums([*sample.X, np.ones(len(sample.y))], None, sample.cell, sums, gram)


def _add_newton(
    bounded: bool, rows: Counts, baseline: Baseline, spread: Floats, sample: Sample, *sums: Floats
) -> None:
    """The regression that is Newton's step, and the moments that give the next spread."""
    at, (by_cell, gram, moments) = Residuals(sample, baseline, spread, bounded), sums
    score, curvature = at.first, at.weight
    if baseline.kept.shape[1] > 1:
        # Half an event for each covariate, shared out by leverage as in Firth's correction, keeps
        # the fit finite under separation.
        added = np.maximum(at.variance - 1 / rows.take(sample.group), 0) / 2
        score = score + added * at.skew
        curvature = curvature + 2 * bounded * added * at.weight / sample.size
    # Halfway to the observed information, a step is close to the logarithm of observed over
    # fitted, and never beyond 2. That needs no line search.
    curvature = curvature + score * at.skew / (2 * at.share)
    _backend.cells.add_sums([*sample.X, score / curvature], curvature, sample.cell, by_cell, gram)
    logs = np.log(at.information)
    terms = [at.weight, at.weight**2 * at.pairs, at.second, at.noise, logs, logs * logs]
    _backend.cells.add_sums(terms, None, sample.group, moments)


def _by_cell(intercepts: Floats, slopes: Floats) -> Floats:
    return np.dstack([intercepts, np.repeat(slopes[:, None], intercepts.shape[1], 1)])


def _covariance(cells: Cells, of_slopes: Floats, of_means: Column) -> Floats:
    """Of each cell's coefficients, given that of the slopes and the variance of its mean."""
    means, k = cells.means[..., :-1], cells.means.shape[-1]
    found = np.empty((*of_means.shape, k, k))
    found[..., 1:, 1:] = of_slopes[:, None]
    found[..., 0, 1:] = found[..., 1:, 0] = shared = -means @ of_slopes
    found[..., 0, 0] = of_means - np.sum(shared * means, -1)
    return found
