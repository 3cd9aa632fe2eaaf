"""The baseline: a log-linear or logistic regression whose weights allow for the rates' spread.

A row's effect is u = (rate - baseline) / slope, where the slope is the baseline, times 1 - baseline
for a proportion. The spread is the mean of u^2. A row's information, size * slope, is one over the
variance of the noise in u.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ebci import _backend
from ebci._base.passes import Source
from ebci._counts.sample import Reader, Sample
from ebci._utils.types import Counts, Floats, Mask

MOST_PASSES = 50
COLLINEAR = 1e-8
"""A column is dropped if the earlier ones leave less than this share of its sum of squares."""
UNKNOWN = 100.0
"""The variance, over a covariate's unit, of a direction on which a group's rows say nothing."""
LEAST_SPREAD = 1e-16


class Baseline(NamedTuple):
    """By group and level, for the columns of `Sample.X`. A group's levels share their slopes."""

    coefficients: Floats
    covariance: Floats

    def at(
        self, sample: Sample, bounded: bool, extent: Floats | None = None
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Each row's baseline, slope and information, and the variance of its linear predictor.

        Nothing has tested the slopes beyond `extent`, so what they add there counts as error.
        """
        vectors, matrices = (each.reshape(-1, *each.shape[2:]) for each in self)
        rate, variance = _backend.by_group.forms(sample.X, vectors, matrices, sample.cell)
        if extent is not None and extent.size:
            beyond = sample.X[:, 1:] - np.clip(sample.X[:, 1:], extent[0], extent[1])
            far = np.unique(np.flatnonzero(beyond) // beyond.shape[1])
            variance[far] += abs(beyond[far] * vectors[sample.cell[far], 1:]).sum(1) ** 2
            # A baseline that says nothing must not be so extreme that it still sets the estimate.
            lost = far[~(variance[far] < UNKNOWN)]
            rate[lost], variance[lost] = vectors[sample.cell[lost], 0], UNKNOWN
        limit = 34 if bounded else 690
        np.exp(np.clip(rate, -limit, limit, out=rate), out=rate)
        slope = rate
        if bounded:
            rest = 1 / (1 + rate)
            rate = rate * rest
            slope = rate * rest
        with np.errstate(over="ignore"):
            return rate, slope, np.clip(sample.size * slope, 1e-100, 1e100), variance


class Residuals(NamedTuple):
    """Rows against a baseline, weighted for a working spread."""

    rate: Floats
    information: Floats
    variance: Floats
    pairs: Floats
    """1 - 1 / trials: a single trial says nothing about the spread."""
    share: Floats
    """The noise's share of the row's variance."""
    weight: Floats
    """One over the row's variance."""
    skew: Floats
    first: Floats
    second: Floats
    """Unbiased for weight * u, and for pairs * (weight * u)^2."""

    @staticmethod
    def of(sample: Sample, baseline: Baseline, spread: Floats, bounded: bool) -> "Residuals":
        rate, _, information, variance = baseline.at(sample, bounded)
        pairs = 1 - 1 / sample.size if bounded else np.ones(len(rate))
        share = 1 / (1 + spread.take(sample.group) * information * pairs)
        weight, skew = share * information, share * (1 - 2 * rate) if bounded else share
        first = share * (sample.y - sample.size * rate)
        second = first * (first - skew) - weight * share
        return Residuals(rate, information, variance, pairs, share, weight, skew, first, second)


class Regression(NamedTuple):
    """By group: the baseline, its columns, and the spread that set its weights."""

    baseline: Baseline
    kept: Mask
    """Which intercepts, and then which slopes, were fitted."""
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
    live, levels, columns = ~np.isnan(mean), reader.levels, 1 + len(reader.scale.unit)
    shape = len(rows), levels, columns, -1
    gram = rows.reshape(-1, 1, 1, 1).astype(float)
    if levels * columns > 1:
        gram = reader.total(source, partial(_gram, len(rows) * levels), live).reshape(shape)
    filled = (gram[..., 0, 0] > 0) & intercepts
    kept, unknown = _independent(gram, filled)
    unknown[..., 0, 0] += UNKNOWN * (intercepts & ~filled)
    inverse, coefficients = _solve(gram, gram[..., 0], filled, kept)
    # Without a fitted intercept, covariates come as close as they can to a constant.
    coefficients[..., 0] = coefficients[..., 0] if columns > 1 and not intercepts else 1
    coefficients *= np.where(live, link(mean, reader.bounded), 0)[:, None, None]
    covariance, logs = np.zeros_like(gram), np.zeros((2, len(rows)))
    # Starting from a large spread keeps a few vast rows from deciding it alone.
    spread = np.ones(len(rows)) if given is None else given
    rank, sums_of = filled.sum(1) + kept.sum(1), partial(_newton_sums, reader, rows)
    live = live & (rows > rank) & (given is None or intercepts)

    for passes in range(1, MOST_PASSES + 1):
        if not live.any():
            break
        sums = reader.total(source, partial(sums_of, Baseline(coefficients, inverse), spread), live)
        curvature, terms = np.split(sums.reshape(shape)[live], [columns], axis=3)
        covariance[live], step = _solve(curvature, terms[..., 0], filled[live], kept[live])
        coefficients[live] += step
        weights, squares, second, noise, *moments = terms[:, :, 0, 1:].sum(1).T
        logs[:, live] = moments / rows[live]

        leverage = rank[live] / rows[live]
        scale = (1 - leverage) * squares + 1e-200
        new = positive_part((second + leverage * noise) / scale, np.sqrt(2 / scale))
        new = np.clip(new, LEAST_SPREAD, 1e8)
        # The weights need not be the best ones, so the demand on them eases until they settle.
        change = np.log(np.maximum(1 + (new - spread[live]) * squares / weights, 1e-16))
        unsettled = (abs(change) > 0.15 * passes) & (given is None)
        spread[live] = np.where(unsettled, new, spread[live])
        live[live] = unsettled | (np.sum(step * terms[..., 0], (1, 2)) > 0.01)
    logs[1] = np.sqrt(np.maximum(logs[1] - logs[0] ** 2, 0))
    fitted = np.hstack([filled, kept])
    return Regression(Baseline(coefficients, covariance), fitted, spread, logs, unknown)


def _gram(cells: int, sample: Sample) -> Floats:
    return _backend.by_group.products(sample.X, np.ones(len(sample.y)), [], sample.cell, cells)


def _newton_sums(
    reader: Reader, counted: Counts, baseline: Baseline, spread: Floats, sample: Sample
) -> Floats:
    """The baseline comes with the inverse of X'X in place of its covariance."""
    at = Residuals.of(sample, baseline, spread, reader.bounded)
    score, curvature = at.first, at.weight
    if sample.X.shape[1] * reader.levels > 1:
        # Half an event for each covariate, shared out by leverage as in Firth's correction, keeps
        # the fit finite under separation.
        added = np.maximum(at.variance - 1 / counted.take(sample.group), 0) / 2
        score = score + added * at.skew
        curvature = curvature + 2 * reader.bounded * added * at.weight / sample.size
    # Halfway to the observed information, a step is close to the logarithm of observed over
    # fitted, and never beyond 2. That needs no line search.
    curvature = curvature + score * at.skew / (2 * at.share)
    terms = [score, at.weight, at.weight**2 * at.pairs, at.second, at.weight * at.share]
    terms += [logs := np.log(at.information), logs * logs]
    cells = len(spread) * reader.levels
    return _backend.by_group.products(sample.X, curvature, terms, sample.cell, cells)


def _within(gram: Floats, filled: Mask) -> tuple[Floats, Floats, Floats]:
    """Eliminate the intercepts.

    Returns their variances, the map from slopes to a cell's coefficients, and the slopes' matrix.
    """
    variance = np.where(filled, 1 / gram[..., 0, 0], 0)
    means = gram[..., :1, 1:] * variance[..., None, None]
    lift = np.eye(gram.shape[2])[:, 1:] - np.eye(gram.shape[2])[:, :1] * means
    return variance, lift, np.sum(gram[..., 1:, 1:] - gram[..., 1:, :1] * means, 1)


def _solve(gram: Floats, score: Floats, filled: Mask, kept: Mask) -> tuple[Floats, Floats]:
    """The covariance of each cell's coefficients, and Newton's step for them."""
    variance, lift, within = _within(gram, filled)
    slopes = lift @ _inverse(within, kept)[:, None]
    covariance = slopes @ lift.swapaxes(2, 3)
    step = (slopes @ (lift.swapaxes(2, 3) @ score[..., None]).sum(1, keepdims=True))[..., 0]
    covariance[..., 0, 0] += variance
    step[..., 0] += variance * score[..., 0]
    return covariance, step


def _independent(gram: Floats, filled: Mask) -> tuple[Mask, Floats]:
    """The slopes that the rows determine, and the variance that stands for the others."""
    _, lift, within = _within(gram, filled)
    squares, identity = gram.diagonal(0, 2, 3)[..., 1:].sum(1), np.eye(gram.shape[2] - 1)
    ridge = np.where(squares > 0, 1e-3 * COLLINEAR * squares, 1)
    left = np.linalg.cholesky(within + ridge[:, None] * identity).diagonal(0, 1, 2) ** 2
    kept = (squares > 0) & (left > COLLINEAR * squares)
    unseen = (identity - _inverse(within, kept) @ within) * ~kept[:, None]
    unseen = lift @ unseen[:, None]
    return kept, UNKNOWN * unseen @ unseen.swapaxes(2, 3)


def _inverse(gram: Floats, kept: Mask) -> Floats:
    """The inverse of the kept rows and columns, with zeros for the others."""
    scale = kept / np.sqrt(np.maximum(np.diagonal(gram, axis1=1, axis2=2), 1e-300))
    scale = scale[:, :, None] * scale[:, None, :]
    ridge = np.where(kept, 1e-14, 1)[:, None] * np.eye(gram.shape[1])
    return np.asarray(np.linalg.inv(gram * scale + ridge) * scale)
