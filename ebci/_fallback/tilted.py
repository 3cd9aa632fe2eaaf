"""Robust intervals for counts, by bisection on the logarithm of the rate's odds."""

import numpy as np
from scipy.special import expit

from ebci._utils.types import Floats


def _lower(
    y: Floats, size: Floats, baseline: Floats, pull: Floats, chi: Floats, bounded: bool
) -> Floats:
    """The root of score + bias = -chi, as log odds."""
    count, least = y - 1 / 3, baseline * (1 - bounded * baseline)
    others = size - y + 2 / 3
    low, high = np.full(len(y), -700.0), np.full(len(y), 700.0)
    for _ in range(62):
        middle = (low + high) / 2
        rate, rest = (expit(middle), expit(-middle)) if bounded else (np.exp(middle), 1)
        total = size + bounded / 3
        deviance = _deviance(count, total * rate)
        deviance += _deviance(others, total * rest) if bounded else 0
        ahead = rate * others - rest * count if bounded else total * rate - count
        linear = pull * (rate - baseline) * np.sqrt(size / least)
        eased = linear / np.sqrt(np.maximum(rate * rest / np.maximum(least, 1 / size), 1))
        bias = np.clip(linear, eased - abs(chi) / 3, eased + abs(chi) / 3)
        above = np.sign(ahead) * np.sqrt(deviance) + bias > -chi
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return np.asarray(expit(low) if bounded else np.exp(low))


def _deviance(count: Floats, mean: Floats) -> Floats:
    gap = np.log(mean / count)
    return np.asarray(2 * count * np.where(gap < np.inf, np.expm1(gap) - gap, np.inf))


def ends(
    y: Floats, size: Floats, baseline: Floats, pull: Floats, chi: Floats, bounded: bool
) -> Floats:
    def reach(mean: Floats) -> Floats:
        sd = np.sqrt(baseline * (1 - bounded * baseline) / size)
        score = np.sqrt(2 * size * (-np.log1p(-mean) if bounded else mean))
        return np.fmin((chi + np.maximum(score, 3)) * sd / pull, mean)

    with np.errstate(all="ignore"):
        lower = _lower(y, size, baseline, pull, chi, bounded)
        upper = _lower(y + 1, size, baseline, pull, -chi, bounded)
        lower = np.where(y < 0.5, baseline - reach(baseline), lower)
        upper = np.where(bounded & (size - y < 0.5), baseline + reach(1 - baseline), upper)
    return np.array([lower, upper])
