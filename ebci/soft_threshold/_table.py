"""Curves that cost too much to solve for each row, as piecewise polynomials built where needed.

The pieces are octaves, halved until the polynomial fits. Each depends on its own ends and on alpha
alone, so a row's interval does not depend on the rows beside it, nor on what was scored before.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from math import frexp

import numpy as np

from ebci._backend import core, special, threshold as kernel
from ebci._utils.types import Floats

LEAST_ALPHA = 1e-16
# Beyond these ends a curve is within 1e-6 of its limit, and is held constant.
LOWEST, HIGHEST = 2.0**-30, 2.0**20
TERMS = 10
TOLERANCE = 1e-7
"""On the square root of twice the depth, which is near the half-length in standard errors."""

Curve = Callable[[Floats, float], Floats]
Span = tuple[float, float]


def exact_depths(threshold: Floats, alpha: float) -> Floats:
    depth = np.empty_like(threshold)
    kernel.calibrate(threshold, alpha, depth)
    return depth


def depths(threshold: Floats, alpha: float) -> Floats:
    """The calibrated depth for each threshold, of which at least one must not be NaN."""
    if alpha < LEAST_ALPHA:
        raise ValueError(
            f"soft thresholding is calibrated for alpha down to {LEAST_ALPHA:g}, not {alpha:g}; "
            "use a larger alpha"
        )
    return _look_up(exact_depths, threshold, alpha)


def student_factors(df: Floats, alpha: float) -> Floats:
    """Student's critical value over the normal one."""
    factors = _look_up(_exact_factors, 1 / np.fmax(df, 2), alpha)
    steep = df < 2
    factors[steep] = _exact_factors(1 / df[steep], alpha)
    return factors


def _exact_factors(inverse_df: Floats, alpha: float) -> Floats:
    return special.student_critical_values(1 / inverse_df, alpha) / core.z_value(alpha)


def _look_up(curve: Curve, x: Floats, alpha: float) -> Floats:
    ends = np.fmin.reduce(x), np.fmax.reduce(x)
    low, high = (min(max(float(end), LOWEST), HIGHEST) for end in ends)
    values = np.empty_like(x)
    kernel.interpolate(*_pieces(curve, low, high, alpha), x, values)
    return values


def _pieces(curve: Curve, low: float, high: float, alpha: float) -> tuple[Floats, Floats]:
    """The edges and coefficients of the pieces that cover [low, high]."""
    known, found = _known(curve, alpha), []
    spans = [(2.0 ** (e - 1), 2.0**e) for e in range(frexp(low)[1], frexp(high)[1] + 1)]
    while spans:
        if new := [span for span in spans if span not in known]:
            known.update(zip(new, _fit(curve, new, alpha), strict=True))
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
def _known(curve: Curve, alpha: float) -> dict[Span, Floats | None]:
    """Threads may race to add a piece, but they all add the same one."""
    return {}


@cache
def _basis() -> tuple[Floats, Floats]:
    """Chebyshev nodes, and the matrix that takes values there to powers of x."""
    nodes = np.cos(np.pi * (np.arange(TERMS) + 0.5) / TERMS)
    return nodes, np.linalg.inv(np.vander(nodes, increasing=True))


def _fit(curve: Curve, spans: list[Span], alpha: float) -> list[Floats | None]:
    """Each span's coefficients, or None where it has to be halved."""
    nodes, to_powers = _basis()
    start, end = np.array(spans).T[:, :, None]
    values = curve(((start + end) / 2 + (end - start) / 2 * nodes).ravel(), alpha)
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
