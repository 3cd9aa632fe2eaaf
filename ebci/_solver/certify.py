"""Certified worst-case non-coverage under moment constraints, and its inversion.

The worst law on a grid gives a value that is too low, which is the unsafe side. Its dual polynomial
p has the same mean under every law with the moments, so raising p until it clears a bound on the
risk in every cell gives a value that is too high, whatever error the solver made.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ebci import _backend
from ebci._solver.program import worst_law
from ebci._utils.types import Counts, Floats, Mask

MOST_NODES = 200_000
MOST_ROUNDS = 60
PIECES = 4


class Moments(NamedTuple):
    """E[z^power] = value, by rising power. With `at_most`, the last is an upper bound."""

    powers: tuple[int, ...]
    values: tuple[float, ...]
    at_most: bool = True


STANDARDISED = Moments((1, 2), (0.0, 1.0))


class Certificate(NamedTuple):
    """The law on `support` attains `value`, and no law with the moments exceeds `bound`."""

    value: float
    bound: float
    support: Floats
    probability: Floats
    nodes: Floats


def certify(
    risk: Callable[[Floats], Floats],
    cell_bound: Callable[[Floats, Floats], Floats],
    nodes: Floats,
    moments: Moments,
    *,
    tolerance: float,
    below: float | None = None,
    above: float | None = None,
    target: float | None = None,
) -> Certificate:
    """Refine `nodes` until the bound is within `tolerance` of the value, or settles `target`.

    `cell_bound(left, right)` bounds the risk on each cell. `below` and `above` bound it beyond the
    first and last node, which take those values; None means that the support ends there.
    `nodes` must rise, and for `STANDARDISED` moments hold 0.
    """
    values = np.array(risk(nodes), float)
    left, right = nodes[:-1], nodes[1:]
    ceiling = cell_bound(left, right)
    for end, tail, edge in ((0, below, -np.inf), (-1, above, np.inf)):
        if tail is not None:
            values[end] = max(values[end], tail)
            left = np.append(left, min(nodes[end], edge))
            right = np.append(right, max(nodes[end], edge))
            ceiling = np.append(ceiling, tail)
    working = np.arange(len(nodes))
    for rounds_left in range(MOST_ROUNDS, -1, -1):
        probability, dual, working = _solve(nodes, values, moments, working, tolerance)
        value = float(probability @ values)
        gaps, excess = _gaps(dual, moments, left, right, ceiling)
        bound = min(max(dual[0] + dual[1:] @ moments.values + excess, value), 1.0)
        settled = target is not None and (value > target or bound <= target)
        loose = (gaps > tolerance) & np.isfinite(right - left)
        loose &= right - left > 8 * PIECES * np.spacing(np.maximum(-left, right))
        if settled or bound - value <= tolerance or not (loose.any() and rounds_left):
            break
        if len(nodes) + (PIECES - 1) * loose.sum() > MOST_NODES:
            break
        cuts = np.linspace(left[loose], right[loose], PIECES + 1)
        fresh, starts, stops = cuts[1:-1].ravel(), cuts[:-1].ravel(), cuts[1:].ravel()
        nodes, values = np.append(nodes, fresh), np.append(values, risk(fresh))
        left, right = np.append(left[~loose], starts), np.append(right[~loose], stops)
        ceiling = np.append(ceiling[~loose], cell_bound(starts, stops))
    used = np.flatnonzero(probability > 0)
    used = used[np.argsort(nodes[used])]
    return Certificate(value, float(bound), nodes[used], probability[used], np.sort(nodes))


def _solve(
    nodes: Floats, values: Floats, moments: Moments, working: Counts, tolerance: float
) -> tuple[Floats, Floats, Counts]:
    """The worst law, its dual, and the nodes that the general solver has needed so far."""
    if moments == STANDARDISED:
        return *_backend.moments.two_moments(nodes, values), working
    functions = np.array([nodes**power for power in moments.powers])
    if len(functions) == 1 and moments.at_most:
        return *_backend.moments.one_moment(functions[0], values, moments.values[0]), working
    # HiGHS is slow on many nodes, so it gets only a sample of those that break the dual bound.
    while True:
        weights, dual = worst_law(
            functions[:, working],
            values[working],
            np.array(moments.values),
            at_most=moments.at_most,
        )
        shortfall = values - dual[0] - dual[1:] @ functions
        shortfall[working] = 0
        broken = np.flatnonzero(shortfall > tolerance / 10)
        if not broken.size:
            probability = np.zeros(len(nodes))
            probability[working] = weights
            return probability, dual, working
        working = np.union1d(working, [*broken[:: 1 + broken.size // 30], shortfall.argmax()])


def _gaps(
    dual: Floats, moments: Moments, left: Floats, right: Floats, ceiling: Floats
) -> tuple[Floats, float]:
    """What each cell's shortfall of p would add to the bound, and what they add together."""
    top = moments.powers[-1]
    coefficients = np.zeros(top + 1)
    coefficients[[0, *moments.powers]] = dual
    gaps = np.maximum(ceiling - _least(coefficients, left, right), 0)
    if top % 2 or moments.values[-1] <= 0:
        return gaps, gaps.max()
    # Adding a multiple of 1 + z^top / E[z^top] to p closes far gaps at little cost.
    weighted = 2 * gaps / (1 + np.clip(0, left, right) ** top / moments.values[-1])
    return weighted, min(gaps.max(), weighted.max())


def _least(coefficients: Floats, left: Floats, right: Floats) -> Floats:
    """A polynomial's minimum on each cell, which may be unbounded."""
    highest_first = np.trim_zeros(coefficients[::-1], "f")
    if len(highest_first) < 2:
        return np.full(len(left), coefficients[0])

    def at(points: Floats) -> Floats:
        total = highest_first[0] * points + highest_first[1]
        for coefficient in highest_first[2:]:
            total = total * points + coefficient
        return np.asarray(total)

    least = np.minimum(at(left), at(right))
    for turn in np.roots(np.polyder(highest_first)).real:
        least = np.minimum(least, at(np.clip(turn, left, right)))
    return least


def invert(
    accepts: Callable[[Floats, Counts], Mask], safe: Floats, bold: Floats, width: float | Floats
) -> Floats:
    """For each problem, bisect from a `safe` value toward a `bold` one, to within `width`.

    `accepts(values, problems)` says which values are certified. The answer is `safe` or a value
    that was accepted, never a midpoint, so it stands where the worst case jumps or is not monotone.
    """
    safe, bold = np.array(safe, float), np.array(bold, float)
    while True:
        middle = (safe + bold) / 2
        pending = np.flatnonzero((abs(safe - bold) > width) & (middle != safe) & (middle != bold))
        if not pending.size:
            return safe
        accepted = accepts(middle[pending], pending)
        safe[pending[accepted]] = middle[pending[accepted]]
        bold[pending[~accepted]] = middle[pending[~accepted]]
