"""Plain NumPy twin of `ebci._kernels.stein.spherical`."""

import numpy as np

from ebci._utils.types import Column, Floats


def squared_distances(x: Column, centre: Floats, sigma: Floats, out: Floats) -> bool:
    with np.errstate(all="ignore"):
        out[:] = np.square((x - centre) / sigma[:, None]).sum(axis=1)
    return bool(np.isfinite(out).all())


def mean_deviations(x: Column, centre: Floats, out: Floats) -> None:
    with np.errstate(all="ignore"):
        out[:] = ((x - centre) / x.shape[1]).sum(axis=1)


def move(x: Column, centre: Floats, factor: Floats, out: Floats) -> None:
    z, b = x - centre, factor[:, None]
    with np.errstate(all="ignore"):
        out[:] = np.where(b <= 0.5, x - b * z, centre + (1 - b) * z)


def strawderman_factors(t: Floats, s: float, out: Floats) -> None:
    near = t / 2 <= s + 12 * np.sqrt(s) + 60
    out[~near] = 2 * s / t[~near]
    k = np.arange(int(25 * np.sqrt(s)) + 200)
    for rows in np.array_split(np.flatnonzero(near), 1 + t.size * k.size // 2**20):
        y = t[rows] / 2
        series = 1 + np.cumprod(y[:, None] / (s + 2 + k), axis=1).sum(axis=1)  # 1F1(1; s + 2; y)
        out[rows] = s / (y + (s + 1) / series)


def posterior_moments(
    t: Floats, level: Floats, log_prior: Floats, used: Column, mean: Floats, variance: Floats
) -> None:
    for rows in np.array_split(np.arange(t.size), 1 + t.size * level.size // 2**20):
        log_weight = log_prior - t[rows, None] / 2 * level
        weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True))
        weight /= weight.sum(axis=1, keepdims=True)
        mean[rows] = weight @ level
        variance[rows] = (weight * (level - mean[rows, None]) ** 2).sum(axis=1)
