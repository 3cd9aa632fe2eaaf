"""Posteriors under a mixture of normal components, by whole arrays."""

from typing import Any, NamedTuple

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


def components(mixture: Any, cells: Any) -> Floats:
    _, z, error, null, baseline, inverse_df, _ = (field[:, None] for field in cells)
    centre, width = mixture.lines[:2, None] * mixture.unit(error) / error
    centre, prior = np.where(width > 0, centre, null), width**2
    if mixture.likelihood:
        stabilised = baseline + z * error, error, baseline + centre * error, prior * error**2
        found = np.array(_counts(mixture.likelihood == 2, *stabilised))
        found[1] = np.where(prior > 0, (found[1] - baseline) / error, null)
    else:
        found = np.array(_normal(z, centre, prior, inverse_df))
    found[..., -1:] = np.minimum(z * z / 16, 1) ** 2 + 1e-90, z, np.ones_like(z)
    return found


def posterior(mixture: Any, cells: Any) -> Floats:
    density, mean, variance = components(mixture, cells)
    chance = density * mixture.lines[2] / (density @ mixture.lines[2])[:, None]
    centre, error, baseline = np.sum(chance * mean, 1), cells.error, cells.baseline
    sd = np.sqrt(np.sum(chance * (variance + (mean - centre[:, None]) ** 2), 1))
    if likelihood := mixture.likelihood:
        v, spread = baseline[:, None] + error[:, None] * mean, error[:, None] ** 2 * variance
        rate = (1 - np.cos(2 * v) * np.exp(-2 * spread)) / 2 if likelihood == 2 else v * v + spread
        root = np.sqrt(np.sum(chance * rate, 1))
        centre = ((np.arcsin(root) if likelihood == 2 else root) - baseline) / error
    return np.array([centre, sd])


def outside(mean: Floats, sd: Floats, lower: Floats, upper: Floats) -> Floats:
    with np.errstate(all="ignore"):
        gaps = np.array([lower[:, None] - mean, mean - upper[:, None]])
        return np.asarray(np.where(sd > 0, ndtr(gaps / sd), gaps > 0).sum(0))


def tails(mixture: Any, cells: Any, lower: Floats, upper: Floats) -> Floats:
    (chance, mean, sd), endless = mixture.laws(cells), np.full(len(lower), np.inf)
    sides = outside(mean, sd, lower, endless), outside(mean, sd, -endless, upper)
    return np.asarray(np.sum(chance * sides, 2).clip(0, 1))


class Scorer(NamedTuple):
    priors: Any
    groups: int
    normal: float

    def score(self, sample: Any, scores: Any) -> list[float]:
        scores.status[:] = 1
        for code, (mixture, margin) in self.priors.items():
            known = sample.usable(mixture.shift) & (sample.error <= mixture.largest_error)
            rows = np.flatnonzero(known & (sample.group == code))
            cells = sample.take(rows).cells(mixture.shift)
            (mean, sd), se = posterior(mixture, cells), cells.error
            estimate = sample.y[rows] + (mean - cells.z) * se
            half = np.hypot(self.normal * sd * se, margin * np.minimum(se, mixture.cap))
            shrinkage = np.clip(mean / np.where(cells.z, cells.z, 1e-300), 0, 1)
            scores.put(rows, type(scores)(estimate, estimate - half, estimate + half, shrinkage, 0))
        columns = scores.shrinkage, scores.half_lengths(), sample.error
        return [column[scores.status == 0].sum() for column in columns]
