"""Mixture weights by Newton's method on a shrinking barrier."""

from typing import Any

import numpy as np


def solve(*arguments: Any) -> float:
    density, count, starts, pseudo, tilt, weights, barrier = arguments
    likelihood = 0.0
    for first, end, linear, g in zip(starts, starts[1:], tilt, weights, strict=False):
        lines, rows = density[first:end], count[first:end]
        g[:] = 0.99 * g + 0.01 / len(g)
        for level in barrier * 0.1 ** np.arange(2 + np.log10(max(barrier / pseudo.min(), 1))):
            prior = np.maximum(pseudo, level)
            for _ in range(100):
                chance = lines * g / (lines @ g)[:, None]
                slope = rows @ chance + prior + linear * g
                curvature = (chance.T * rows) @ chance + np.diag(prior)
                free, along = np.linalg.solve(curvature, np.c_[slope, g]).T
                step = free - along * (g @ free) / (g @ along)  # relative to each weight
                g *= 1 + step / max(1, -1.1 * step.min())
                if slope @ step < 1e-4:
                    break
        likelihood += rows @ np.log(lines @ g)
    return float(likelihood)
