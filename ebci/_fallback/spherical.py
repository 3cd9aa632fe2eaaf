"""Plain NumPy twin of `ebci._kernels.stein.spherical`."""

from typing import Any

import numpy as np

from ebci._utils.types import Column


def totals(x: Column, centre: Any, scale: Any, square: bool) -> Any:
    with np.errstate(all="ignore"):
        return (((x.astype(float) - centre) / scale) ** (1 + square)).sum(axis=0)


def move(x: Column, centre: Any, factor: Any) -> Any:
    x = x.astype(float)
    return np.where(factor <= 0.5, x - factor * (x - centre), centre + (1 - factor) * (x - centre))


def within(values: Any, low: float, high: float, whole: bool = False) -> bool:
    inside = (low <= values) & (values <= high)
    return bool(np.all(inside & (values == np.floor(values)) if whole else inside))


def strawderman_factors(distances: Any, s: float) -> Any:
    t, out = np.ravel(distances), np.empty(np.size(distances))
    near = t / 2 <= s + 12 * np.sqrt(s) + 60
    out[~near] = 2 * s / t[~near]
    k = np.arange(int(25 * np.sqrt(s)) + 200)
    for rows in np.array_split(np.flatnonzero(near), 1 + t.size * k.size // 2**20):
        y = t[rows] / 2
        series = 1 + np.cumprod(y[:, None] / (s + 2 + k), axis=1).sum(axis=1)  # 1F1(1; s + 2; y)
        out[rows] = s / (y + (s + 1) / series)
    return out.reshape(np.shape(distances))[()]
