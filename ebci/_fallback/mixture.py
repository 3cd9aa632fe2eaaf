"""Posteriors under a mixture of normal components, by whole arrays."""

from typing import Any

import numpy as np
from scipy.special import ndtr, xlogy

from ebci._utils.types import Floats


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
        v, spread = baseline[:, None] + error[:, None] * mean, error[:, None] ** 2 * variance
        rate = (1 - np.cos(2 * v) * np.exp(-2 * spread)) / 2 if likelihood == 2 else v * v + spread
        root = np.sqrt(np.sum(chance * rate, 1))
        centre = ((np.arcsin(root) if likelihood == 2 else root) - baseline) / error
    return np.array([centre, sd])


def outside(mean: Floats, sd: Floats, lower: Floats, upper: Floats) -> Floats:
    with np.errstate(all="ignore"):
        gaps = np.array([lower[:, None] - mean, mean - upper[:, None]])
        return np.asarray(np.where(sd > 0, ndtr(gaps / sd), gaps > 0).sum(0))


def score(*arguments: Any) -> tuple[float, float, float]:
    likelihood, groups, starts, mixtures, _, columns, group, scores = arguments
    scores.status[:] = 1
    for code in np.flatnonzero(groups[:, 5] > 0):
        (shift, power, low, high, cap, limit, margin, normal), (y, se, *_) = groups[code], columns
        with np.errstate(all="ignore"):
            usable = (
                (abs((y - columns[2]) / se) < 1e100) & (se > 1e-100 * low) & (se / low <= limit)
            )
        rows = np.flatnonzero(usable & (group + 1 == code))
        y, se, baseline, shape = (column[rows] for column in columns)
        z, scale = (y - baseline - shift) / se, low * np.clip(se / low, 1, high / low) ** power / se
        shape = baseline + shift if likelihood else shape  # only a table needs it rounded
        lines = mixtures[:, starts[code] : starts[code + 1]]
        mean, sd = posterior(likelihood, np.c_[z, scale, 0 * z, se, shape], lines)
        scores.shrinkage[rows] = np.clip(mean / np.where(z, z, 1e-300), 0, 1)
        centre, half = y + (mean - z) * se, np.hypot(normal * sd * se, margin * np.minimum(se, cap))
        scores.estimate[rows], scores.status[rows] = centre, 0
        scores.lower[rows], scores.upper[rows] = centre - half, centre + half
    done = scores.status == 0
    half = (scores.upper[done] - scores.lower[done]) / 2
    return scores.shrinkage[done].sum(), half.sum(), columns[1][done].sum()
