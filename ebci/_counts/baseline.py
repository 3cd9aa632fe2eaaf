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
from ebci._utils.rows import Rows
from ebci._utils.types import Counts, Floats, Mask

MOST_PASSES = 50
COLLINEAR = 1e-9
"""A column is dropped if the earlier ones leave less than this share of its sum of squares."""
UNKNOWN = 100.0
"""The variance, over a covariate's range, of a direction on which a group's rows say nothing."""
LEAST_SPREAD, GREATEST_SPREAD = 1e-16, 1e8


class Baseline(NamedTuple):
    """By group. The coefficients, and their covariance, are for the columns of `Sample.X`."""

    coefficients: Floats
    covariance: Floats

    def at(self, sample: Sample, bounded: bool) -> tuple[Floats, Floats, Floats, Floats]:
        """Each row's baseline, slope and information, and the variance of its linear predictor."""
        rate, variance = _backend.by_group.forms(sample.X, *self, sample.group)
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
    free: Mask,
    ranges: Floats,
    given: Floats | None,
) -> Regression:
    """Start each group at its `mean`, or skip it for NaN, and fit the `free` coefficients.

    `given` fixes the spread.
    """
    live = ~np.isnan(mean)
    gram = rows[:, None, None] * np.ones((1, 1, 1))
    if len(free) > 1:
        gram = source.total(partial(_gram, reader, live))
    kept = _independent(gram * np.outer(free, free))
    inverse = _inverse(gram, kept)
    unseen = (np.eye(len(free)) - inverse @ gram) * (free & ~kept)[:, None, :] / ranges
    start = (inverse @ gram[:, :, :1])[..., 0] if len(free) > 1 else np.ones((len(rows), 1))
    coefficients = start * np.where(live, link(mean, reader.bounded), 0)[:, None]
    covariance, logs = np.zeros_like(gram), np.zeros((2, len(rows)))
    # Starting from a large spread keeps a few vast rows from deciding it alone.
    spread = np.ones(len(rows)) if given is None else given
    rank, sums_of = kept.sum(1), partial(_newton_sums, reader, rows)
    live = live & (rows > rank) & (given is None or free[0])

    for passes in range(1, MOST_PASSES + 1):
        if not live.any():
            break
        sums = source.total(partial(sums_of, Baseline(coefficients, inverse), spread, live))[live]
        score, (weights, squares, second, noise) = sums[:, :, -7], sums[:, 0, -6:-2].T
        logs[:, live] = sums[:, 0, -2:].T / rows[live]
        covariance[live] = found = _inverse(sums[:, :, :-7], kept[live])
        step = np.einsum("gjk,gk->gj", found, score)
        coefficients[live] += step

        leverage = rank[live] / rows[live]
        scale = (1 - leverage) * squares + 1e-200
        new = positive_part((second + leverage * noise) / scale, np.sqrt(2 / scale))
        new = np.clip(new, LEAST_SPREAD, GREATEST_SPREAD)
        # The weights need not be the best ones, so the demand on them eases until they settle.
        change = np.log(np.maximum(1 + (new - spread[live]) * squares / weights, 1e-16))
        unsettled = (abs(change) > 0.15 * passes) & (given is None)
        spread[live] = np.where(unsettled, new, spread[live])
        live[live] = unsettled | (np.sum(step * score, 1) > 0.01)
    logs[1] = np.sqrt(np.maximum(logs[1] - logs[0] ** 2, 0))
    unknown = UNKNOWN * unseen @ unseen.transpose(0, 2, 1)
    return Regression(Baseline(coefficients, covariance), kept, spread, logs, unknown)


def _gram(reader: Reader, live: Mask, rows: Rows) -> Floats:
    _, _, X, group = reader.usable(rows, live)
    return _backend.by_group.products(X, np.ones(len(X)), [], group, len(live))


def _newton_sums(
    reader: Reader, counted: Counts, baseline: Baseline, spread: Floats, live: Mask, rows: Rows
) -> Floats:
    """The baseline comes with the inverse of X'X in place of its covariance."""
    sample = reader.usable(rows, live)
    at = Residuals.of(sample, baseline, spread, reader.bounded)
    score, curvature = at.first, at.weight
    if sample.X.shape[1] > 1:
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
    return _backend.by_group.products(sample.X, curvature, terms, sample.group, len(live))


def _independent(gram: Floats) -> Mask:
    squares = np.diagonal(gram, axis1=1, axis2=2)
    ridge = np.where(squares > 0, 1e-3 * COLLINEAR * squares, 1)
    factor = np.linalg.cholesky(gram + ridge[:, None] * np.eye(gram.shape[1]))
    return np.asarray((squares > 0) & (np.diagonal(factor, 0, 1, 2) ** 2 > COLLINEAR * squares))


def _inverse(gram: Floats, kept: Mask) -> Floats:
    """The inverse of the kept rows and columns, with zeros for the others."""
    scale = kept / np.sqrt(np.maximum(np.diagonal(gram, axis1=1, axis2=2), 1e-300))
    scale = scale[:, :, None] * scale[:, None, :]
    ridge = np.where(kept, 1e-14, 1)[:, None] * np.eye(gram.shape[1])
    return np.asarray(np.linalg.inv(gram * scale + ridge) * scale)
