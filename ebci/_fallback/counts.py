"""Count intervals from SciPy's quantiles, and their worst case from the general routine."""

from typing import Any

import numpy as np
from scipy import special

from ebci._solver.certify import STANDARDISED, certify
from ebci._utils.types import Floats

POISSON_LIMIT = 1e15
"""From this ratio of the shapes on, a beta law is a scaled gamma law."""


def _quantile(a: Floats, b: Floats, p: float, upper: bool) -> Floats:
    of_gamma = special.gammainccinv if upper else special.gammaincinv
    of_beta = special.betainccinv if upper else special.betaincinv
    vast = b > POISSON_LIMIT * np.maximum(a, 1)
    found: Floats = np.empty(len(a))
    found[vast] = of_gamma(a[vast], p) / b[vast]
    found[~vast] = of_beta(a[~vast], b[~vast], p)
    return found


def ends(y: Floats, n: Floats, a: Floats, b: Floats, t: Floats, alpha: float) -> Floats:
    successes, failures = y + t * a, np.maximum(n - y, 0) + t * b
    lower = _quantile(successes, failures + (1 - t), alpha / 2, False)
    upper = _quantile(successes + (1 - t), failures, alpha / 2, True)
    return np.array([np.where(y > 0, lower, 0), np.where(y < n, upper, 1)])


def _chance(first: Floats, n: float, theta: Floats, at_least: bool) -> Floats:
    """P(Y >= first), or P(Y < first)."""
    inside = np.clip(first, 1, n)
    tail: Any
    if n > POISSON_LIMIT:
        tail = (special.gammainc if at_least else special.gammaincc)(inside, n * theta)
    else:
        tail = (special.betainc if at_least else special.betaincc)(inside, n - inside + 1, theta)
    return np.where(first < 1, at_least, np.where(first > n, not at_least, tail))


def _worst_case(problem: Floats, t: float, alpha: float, tolerance: float, decide: bool) -> float:
    fewest, n, most, a, b, drift, smooth = problem
    mean = a / (a + b)
    sd = np.sqrt(mean * (1 - mean) / (a + b + 1))
    spread = np.sqrt(n * mean + (n * sd) ** 2) + 1
    farthest = 3 / np.sqrt(tolerance)
    steps = spread * np.sinh(np.arange(0, np.arcsinh(farthest), 0.02))
    y = np.concatenate([np.arange(20), n * mean - steps, n * mean + steps])
    if not smooth:
        y = np.append(y, np.arange(min(n * mean + 10 * spread / np.sqrt(alpha), 2000)))
    y = np.unique(np.clip(y.round(), 0, most))
    n_, a_, b_, t_ = np.full((len(y), 4), [n, a, b, t]).T
    lower, upper = ends(y, n_, a_, b_, t_, alpha)
    starts, stops = (lower - mean) / sd, (upper - mean) / sd
    under, over = _chance(y + 1, fewest, upper, False), _chance(y, most, lower, True)
    under[upper == 1], over[0] = under[upper < 1][-1], over[1]

    def missed(z: Floats, highest: Floats, lowest: Floats, closed: bool) -> Floats:
        """The chance at z of a count whose interval misses `highest` or `lowest`."""
        if smooth:
            below = np.interp(highest, stops, under, left=0)
            return np.asarray(below + np.interp(lowest, starts, over))
        theta = np.clip(mean + sd * z, 0, 1)
        first = np.searchsorted(stops, highest, "right" if closed else "left")
        last = np.searchsorted(starts, lowest, "left" if closed else "right") - 1
        below = _chance(y[np.minimum(first, len(y) - 1)], fewest, theta, False)
        return below + _chance(y[np.maximum(last, 0)] + 1, most, theta, True)

    end = max(min(stops[-1], farthest), 1e-9)
    bounded = upper[-1] == 1 and end == stops[-1]
    nodes = np.concatenate([[0, end], starts[:150], stops[:150], np.sinh(np.arange(-9, 9, 0.1))])

    def moved(z: Floats) -> tuple[Floats, Floats]:
        return np.maximum(z - drift, starts[0]), np.minimum(z + drift, end)

    def cell_bound(left: Floats, right: Floats, closed: bool = False) -> Floats:
        # A law whose mean has drifted is a centred law moved sideways.
        left, right = moved(left)[0], moved(right)[1]
        return np.maximum(missed(left, right, left, closed), missed(right, right, left, closed))

    return certify(
        lambda z: cell_bound(z, z, True),
        cell_bound,
        np.unique(np.clip(nodes, starts[0], end)),
        STANDARDISED,
        tolerance=tolerance,
        above=None if bounded else 1.0,
        target=alpha if decide else None,
    ).bound


def worst_case(
    problems: Floats, t: Floats, alpha: float, tolerance: float, decide: bool = False
) -> Floats:
    pairs = zip(problems, t, strict=True)
    return np.array([_worst_case(*pair, alpha, tolerance, decide) for pair in pairs])
