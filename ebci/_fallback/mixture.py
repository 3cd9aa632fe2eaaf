"""Posteriors under a mixture of normal components, by whole arrays."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.special import ndtr, xlogy

from ebci._utils.scores import Scores
from ebci._utils.types import Codes, Counts, Floats


def _normal(z: Floats, centre: Floats, prior: Floats, inverse_df: Floats) -> list[Any]:
    gap, df = z - centre, 1 / np.maximum(inverse_df, 1e-300)
    noise = 1 + gap**2 / (1 + prior) / df
    for _ in range(3):
        share = noise / (noise + prior)
        noise = (df + share * (share * gap**2 + prior)) / (df + 1)
    w = prior / (noise + prior)
    power = df * (1 - 1 / noise - np.log(noise)) - gap**2 / (noise + prior)
    variance = w * noise * (1 + w * (2.42 + 4.2 / df) / df)
    return [np.exp(power / 2) / np.sqrt(noise + prior), centre + w * gap, variance]


def _counts(binomial: bool, x: Floats, error: Floats, centre: Floats, prior: Floats) -> list[Any]:
    top, size = np.pi / 2 if binomial else np.inf, 0.25 / error**2
    x, centre = np.clip(x, 1e-9 * error, top - 1e-12), np.clip(centre, 0, top)
    k = size * (np.sin(x) if binomial else x) ** 2

    def log_likelihood(v: Floats) -> Any:
        if binomial:
            return xlogy(k, np.sin(v) ** 2) + xlogy(size - k, np.cos(v) ** 2)
        return xlogy(k, v * v) - size * v * v

    margin = 0.7 * np.minimum(np.sqrt(prior), error) + 1e-9 * error
    v = centre + (x - centre) * prior / (prior + error**2)
    for _ in range(2):
        at = np.clip(v, margin, top - margin)
        t, rest = np.tan(at) if binomial else at, size - k * binomial
        slope, curve = 2 * (k / t - rest * t), 2 * (k / t**2 + size + binomial * rest * t**2)
        gap, share = centre - at, 1 / (1 + curve * prior)
        v = at + (gap + prior * slope) * share
    power = log_likelihood(at) - log_likelihood(x)
    power += share * (2 * gap * slope - curve * gap**2 + prior * slope**2) / 2
    return [np.sqrt(share) * np.exp(np.minimum(power, 0)), v, prior * share / error**2]


def components(likelihood: int, points: Floats, mixture: Floats) -> Floats:
    z, scale, null, error, shape = points.T[..., None]
    centre, prior = np.where(mixture[1] > 0, mixture[0] * scale, null), (mixture[1] * scale) ** 2
    if likelihood:
        stabilised = shape + z * error, error, shape + centre * error, prior * error**2
        found = np.array(_counts(likelihood == 2, *stabilised))
        found[1] = np.where(prior > 0, (found[1] - shape) / error, null)
    else:
        found = np.array(_normal(z, centre, prior, shape))
    found[..., -1:] = np.minimum(z * z / 16, 1) ** 2 + 1e-90, z, np.ones_like(z)
    return found


def posterior(likelihood: int, points: Floats, mixture: Floats) -> Floats:
    density, mean, variance = components(likelihood, points, mixture)
    chance = density * mixture[2] / (density @ mixture[2])[:, None]
    centre, (error, baseline) = np.sum(chance * mean, 1), points.T[3:]
    sd = np.sqrt(np.sum(chance * (variance + (mean - centre[:, None]) ** 2), 1))
    if likelihood:
        v, spread = baseline + error * centre, error * sd
        angle = np.arccos(np.cos(2 * v) * np.exp(-2 * spread**2)) / 2
        centre = ((angle if likelihood == 2 else np.hypot(v, spread)) - baseline) / error
    return np.array([centre, sd])


def outside(mean: Floats, sd: Floats, lower: Floats, upper: Floats) -> Floats:
    with np.errstate(all="ignore"):
        gaps = np.array([lower[:, None] - mean, mean - upper[:, None]])
        return np.asarray(np.where(sd > 0, ndtr(gaps / sd), gaps > 0).sum(0))


def _between(x: Floats, steps: int) -> list[tuple[Floats, Floats]]:
    """The nodes on either side, of which each doubling has `steps`, and their weights."""
    spacing = np.ldexp(0.5 / steps, np.frexp(x)[1])
    node, part = np.divmod(x / spacing, 1)
    return [(node * spacing, 1 - part), ((node + 1) * spacing, part)]


def score(
    likelihood: int,
    groups: Floats,
    starts: Counts,
    mixtures: Floats,
    table: Floats,
    columns: Sequence[Floats],
    group: Codes,
    normal: float,
    scores: Scores,
) -> tuple[Counts, float, float, float]:
    done = np.zeros(len(group), bool)
    for code in np.flatnonzero(groups[:, 6] >= 0):
        (shift, power, low, high, cap, limit, margin), (y, se, baseline, *_) = groups[code], columns
        with np.errstate(all="ignore"):
            usable = (abs((y - baseline) / se) < 1e100) & (se / low > 1e-100) & (se / low <= limit)
        rows = np.flatnonzero(usable & (group == code))
        y, se, baseline, shape, baseline_error = (column[rows] for column in columns)
        gap, found = y - baseline - shift, np.zeros((2, len(rows)))
        for (ratio, a), (z, b) in product(_between(se / low, 8), _between(abs(gap / se) + 8, 64)):
            scale = np.clip(ratio, 1, high / low) ** power / ratio
            points = np.c_[np.copysign(z - 8, gap), scale, 0 * z, ratio * low, shape]
            lines = mixtures[:, starts[code] : starts[code + 1]]
            found += a * b * ratio * low * posterior(likelihood, points, lines)
        with np.errstate(all="ignore"):
            scores.shrinkage[rows] = w = np.minimum(np.fmax(found[0] / gap, 0), 1)
        centre, sd = baseline + shift + found[0], np.hypot(found[1], (1 - w) * baseline_error)
        half = np.hypot(normal * sd, margin * np.minimum(se, cap))
        scores.estimate[rows], scores.status[rows], done[rows] = centre, 0, True
        scores.lower[rows], scores.upper[rows] = centre - half, centre + half
    half = (scores.upper[done] - scores.lower[done]) / 2
    return np.flatnonzero(~done), scores.shrinkage[done].sum(), half.sum(), columns[1][done].sum()
