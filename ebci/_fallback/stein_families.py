"""Plain NumPy twin of `ebci._kernels.stein.stein_families`."""

import numpy as np

from ebci._utils.types import Floats


def are_valid(x: Floats, largest: float, whole: bool) -> bool:
    allowed = (x >= 0) & (x == np.floor(x)) if whole else x > 0
    return bool((allowed & (x <= largest)).all())


def weighted_deviations(x: Floats, centre: Floats, weight: Floats, out: Floats) -> None:
    out[:] = (x - centre) * weight


def step(x: Floats, factor: Floats, direction: Floats) -> None:
    direction[:] = x + factor[:, None] * direction


def scale_rows(x: Floats, weight: Floats, out: Floats) -> None:
    out[:] = x * weight[:, None]


def hwang(x: Floats, r: Floats | None, estimate: Floats, ratio: Floats) -> None:
    from scipy.special import digamma

    def h(counts: Floats) -> Floats:
        harmonic = digamma(counts + 1) - digamma(1)
        return np.asarray(harmonic if r is None else counts + (r - 1) * harmonic)

    with np.errstate(all="ignore"):
        unbiased = x if r is None else np.where(x > 0, x / (r - 1 + x), 0)
        excess = np.maximum((x > 0).sum(axis=1, keepdims=True) - 2, 0)
        total = (h(x) * h(x + 1)).sum(axis=1, keepdims=True)
        moved = np.maximum(unbiased - excess * h(x) / np.maximum(total, 1), 0)
        ratio[:] = np.where(x > 0, moved / unbiased, 1)
        estimate[:] = moved


def log_ratios(x: Floats, centre: Floats, weight: Floats, out: Floats) -> None:
    with np.errstate(all="ignore"):
        direct = np.log(x / centre)
        out[:] = weight * np.where(np.abs(direct) < 700, direct, np.log(x) - np.log(centre))


def hudson(x: Floats, scale: Floats, c: float, floor: float, b: Floats, ratio: Floats) -> bool:
    b[:] = np.maximum(x - b * scale[:, None] * c * scale[:, None], floor)
    ratio[:] = np.where(b == x, 1, b / x)
    return bool(np.isfinite(b).all())


def expand_scales(
    x: Floats, shape: Floats, c: float, squared_error: bool, estimate: Floats, ratio: Floats
) -> None:
    from scipy.special import softmax

    raised = shape + 1
    if squared_error:
        rho = softmax(4 * np.log(raised) - 2 * np.log(x), axis=1)
        ratio[:] = np.maximum(1 + c * rho * (shape - 1 + 2 * rho) / raised**2, 0)
    else:
        ratio[:] = 1 + c * softmax(3 * np.log(raised) - np.log(x), axis=1) / raised
    estimate[:] = x / raised * ratio


def shrink_scales(
    x: Floats, inverse: Floats, c: float, b: Floats, estimate: Floats, ratio: Floats
) -> None:
    total = b + (ratio**2 * (1 - inverse)).sum(axis=1, keepdims=True)
    ratio[:] = np.maximum(1 - c * ratio / total, 0)
    estimate[:] = x * inverse * ratio
