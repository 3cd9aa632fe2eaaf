"""The calibrated depth as a piecewise polynomial in the threshold, built where rows need it.

The pieces are octaves, halved until the polynomial fits. Each depends on its own ends and on alpha
alone, so a row's interval does not depend on the rows beside it, nor on what was scored before.
"""

from functools import cache, lru_cache
from math import frexp

import numpy as np

from ebci._backend import threshold as kernel
from ebci._types import Floats

LEAST_ALPHA = 1e-16
# Beyond these thresholds the depth is within 1e-6 of its limit, and is held constant.
LOWEST, HIGHEST = 2.0**-30, 2.0**20
TERMS = 10
TOLERANCE = 1e-7
"""On the square root of twice the depth, which is near the half-length in standard errors."""

Span = tuple[float, float]


def check_level(alpha: float) -> None:
    if alpha < LEAST_ALPHA:
        raise ValueError(
            f"soft thresholding is calibrated for alpha down to {LEAST_ALPHA:g}, not {alpha:g}; "
            "use a larger alpha"
        )


def exact_depths(threshold: Floats, alpha: float) -> Floats:
    depth = np.empty_like(threshold)
    kernel.calibrate(threshold, alpha, depth)
    return depth


def depths(threshold: Floats, alpha: float) -> Floats:
    """Look up thresholds, of which at least one must not be NaN."""
    check_level(alpha)
    ends = np.fmin.reduce(threshold), np.fmax.reduce(threshold)
    low, high = (min(max(float(end), LOWEST), HIGHEST) for end in ends)
    depth = np.empty_like(threshold)
    kernel.interpolate(*_pieces(low, high, alpha), threshold, depth)
    return depth


def _pieces(low: float, high: float, alpha: float) -> tuple[Floats, Floats]:
    """The edges and coefficients of the pieces that cover [low, high]."""
    known, found = _known(alpha), []
    spans = [(2.0 ** (e - 1), 2.0**e) for e in range(frexp(low)[1], frexp(high)[1] + 1)]
    while spans:
        if new := [span for span in spans if span not in known]:
            known.update(zip(new, _fit(new, alpha), strict=True))
        halves = []
        for start, end in spans:
            if (coefficients := known[start, end]) is not None:
                found.append((start, end, coefficients))
            else:
                halves += [(start, (start + end) / 2), ((start + end) / 2, end)]
        spans = [(start, end) for start, end in halves if start <= high and end > low]
    starts, ends, rows = zip(*sorted(found), strict=True)
    return np.array([*starts, ends[-1]]), np.array(rows)


@lru_cache(maxsize=256)
def _known(alpha: float) -> dict[Span, Floats | None]:
    """Threads may race to add a piece, but they all add the same one."""
    return {}


@cache
def _basis() -> tuple[Floats, Floats]:
    """Chebyshev nodes, and the matrix that takes values there to powers of x."""
    nodes = np.cos(np.pi * (np.arange(TERMS) + 0.5) / TERMS)
    return nodes, np.linalg.inv(np.vander(nodes, increasing=True))


def _fit(spans: list[Span], alpha: float) -> list[Floats | None]:
    """Each span's coefficients, or None where it has to be halved."""
    nodes, to_powers = _basis()
    start, end = np.array(spans).T[:, :, None]
    values = exact_depths(((start + end) / 2 + (end - start) / 2 * nodes).ravel(), alpha)
    values = values.reshape(len(spans), 1, TERMS)
    coefficients = ((values - values[:, :, :1]) * to_powers).sum(2)
    coefficients[:, 0] += values[:, 0, 0]
    # The last two Chebyshev coefficients measure the error. A narrow piece gets a little more
    # room, so that halving ends even where the curve has a corner.
    error = np.abs(coefficients[:, -2:]) / [2 ** (TERMS - 3), 2 ** (TERMS - 2)]
    allowed = TOLERANCE * np.sqrt(2 * coefficients[:, 0] * (start / (end - start))[:, 0])
    return [
        row if ok else None for row, ok in zip(coefficients, error.sum(1) <= allowed, strict=True)
    ]
