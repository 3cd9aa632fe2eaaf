"""Certified worst-case non-coverage under moment constraints, and its inversion.

The worst law on a grid gives a value that is too low, which is the unsafe side. Its dual polynomial
p has the same mean under every law with the moments, so raising p until it clears a bound on the
risk in every cell gives a value that is too high, whatever error the solver made.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ebci._solver.program import worst_law
from ebci._utils.types import Floats

MOST_NODES = 200_000
MOST_ROUNDS = 60
PIECES = 4
FARTHEST = 1e35  # stands for infinity, and has an eighth power


class Moments(NamedTuple):
    """E[z^power] = value, by rising power. With `at_most`, the last is an upper bound."""

    powers: tuple[int, ...]
    values: tuple[float, ...]
    at_most: bool = True


class WorstCase(NamedTuple):
    """The law that is missed most often, as `support` and `probability`.

    It is missed with the chance `noncoverage`, and no law with the moments more often than `bound`.
    """

    noncoverage: float
    bound: float
    support: Floats
    probability: Floats


def certify(
    risk: Callable[[Floats], Floats],
    cell_bound: Callable[[Floats, Floats], Floats],
    nodes: Floats,
    moments: Moments,
    tolerance: float,
    below: float | None = None,
    above: float | None = None,
    target: float | None = None,
) -> WorstCase:
    """Refine rising `nodes` until the bound is within `tolerance` of the value or settles `target`.

    `cell_bound(left, right)` bounds the risk on each cell. `below` and `above` bound it beyond the
    first and last node, which take those values; None means that the support ends there.
    """

    def cells_between(points: Floats, risks: Floats) -> Floats:
        left, right, *ends = np.reshape([points[:-1], points[1:], risks[:-1], risks[1:]], (4, -1))
        # The ends count too, so that a jump at a node is seen from both sides.
        return np.array([left, right, *ends, np.max([*ends, cell_bound(left, right)], axis=0)])

    values = np.array(risk(nodes), float)
    cells = cells_between(nodes, values)
    for end, tail, edge in ((0, below, -np.inf), (-1, above, np.inf)):
        if tail is not None:
            values[end] = max(values[end], tail)
            cells = np.c_[cells, [*sorted([nodes[end], edge]), tail, tail, tail]]
    powers, totals, at_most = moments
    basis = np.arange(len(powers) + 1)
    for rounds_left in range(MOST_ROUNDS, -1, -1):
        functions = np.array([nodes**power for power in powers])
        probability, dual = worst_law(functions, values, np.array(totals), at_most, basis)
        value = float(probability @ values)
        left, right, at_left, at_right, ceiling = cells
        gaps, excess = _gaps(dual, moments, left, right, ceiling)
        bound = min(max(dual[0] + dual[1:] @ totals + excess, value), 1.0)
        settled = target is not None and (value > target or bound <= target)
        loose = (gaps > tolerance) & np.isfinite(right - left)
        loose &= right - left > 8 * PIECES * np.spacing(np.maximum(-left, right))
        refinable = rounds_left and 0 < (PIECES - 1) * loose.sum() <= MOST_NODES - len(nodes)
        if settled or bound - value <= tolerance or not refinable:
            break
        cuts = np.linspace(left[loose], right[loose], PIECES + 1)
        fresh = risk(cuts[1:-1].ravel())
        nodes, values = np.append(nodes, cuts[1:-1]), np.append(values, fresh)
        at_cuts = np.vstack([at_left[loose], fresh.reshape(PIECES - 1, -1), at_right[loose]])
        cells = np.hstack([cells[:, ~loose], cells_between(cuts, at_cuts)])
    used = np.flatnonzero(probability > 0)
    used = used[np.argsort(nodes[used])]
    return WorstCase(value, float(bound), nodes[used], probability[used])


def _gaps(
    dual: Floats, moments: Moments, left: Floats, right: Floats, ceiling: Floats
) -> tuple[Floats, float]:
    """What each cell's shortfall of p would add to the bound, and what they add together."""
    top = moments.powers[-1]
    p = np.bincount([0, *moments.powers], dual)[::-1]
    turns = [np.clip(turn, left, right) for turn in np.roots(np.polyder(p)).real]
    least = np.polyval(p, np.clip([left, right, *turns], -FARTHEST, FARTHEST)).min(axis=0)
    gaps = np.maximum(ceiling - least, 0)
    if top % 2 or moments.values[-1] <= 0:
        return gaps, gaps.max()
    # Adding a multiple of 1 + z^top / E[z^top] to p closes far gaps at little cost.
    weighted = 2 * gaps / (1 + np.clip(0, left, right) ** top / moments.values[-1])
    return weighted, min(gaps.max(), weighted.max())


def bisect(accepts: Callable[[float], bool], safe: float, bold: float, width: float) -> float:
    """Move from a `safe` value toward a `bold` one, to within `width` of where they are refused.

    The answer is `safe` or a value that was accepted, never a midpoint, so it stands where the
    worst case jumps or is not monotone.
    """
    while abs(safe - bold) > width and (middle := (safe + bold) / 2) not in (safe, bold):
        safe, bold = (middle, bold) if accepts(middle) else (safe, middle)
    return safe
