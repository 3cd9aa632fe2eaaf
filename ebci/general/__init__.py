"""Calibrate your own family of confidence sets to cover on average under moment constraints."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ebci._solver.certify import bisect
from ebci._utils.options import check_alpha, number
from ebci._utils.types import Floats
from ebci.general._problem import CellBound, Problem, WorstCase, check_range
from ebci.general._simulated import Noncoverage, Simulated, simulated

__all__ = ["Calibration", "WorstCase", "calibrate", "simulated", "worst_case"]


class Calibration(NamedTuple):
    """The calibrated size `chi`, and the fields of its `WorstCase`; `bound` is at most alpha."""

    chi: float
    noncoverage: float
    bound: float
    certified: bool
    support: Floats
    probability: Floats


def calibrate(
    noncoverage: Noncoverage,
    moments: Mapping[int, float] | Sequence[float],
    *,
    alpha: float = 0.05,
    support: tuple[float, float] = (-np.inf, np.inf),
    bracket: tuple[float, float] = (0.0, np.inf),
    cell_bound: CellBound | None = None,
    grid: Any = None,
    tolerance: float | None = None,
) -> Calibration:
    """Find the smallest chi at which sets that grow with chi cover on average under every law.

    Parameters
    ----------
    noncoverage : callable
        ``noncoverage(theta, chi)`` gives, for an array of effects, the chance that the set misses
        each. `simulated` makes one from a sampler.
    moments : mapping or sequence
        ``{2: 1.5, 4: 9}`` fixes E[theta^2] and E[theta^4]. A sequence gives E[theta],
        E[theta^2] and so on. On an unbounded support the highest is in effect an upper limit.
    alpha : float
        One minus the average coverage.
    support : (float, float)
        The range of the effects.
    bracket : (float, float)
        The range of chi. The lower end must be finite.
    cell_bound : callable, optional
        ``cell_bound(left, right, chi)`` gives upper bounds on the non-coverage over arrays of
        cells. With it the result is certified. Without it the grid is refined around the worst
        law, but a narrow peak between two grid points can go unseen.
    grid : array_like, optional
        Effects to add to the starting grid, such as the points where the non-coverage jumps.
    tolerance : float, optional
        How far the bound may exceed the true worst case. The default is ``alpha / 10_000``,
        or ``alpha / 100`` for a simulated family.

    Examples
    --------
    The linear interval with a normalised bias b, where E[b^2] = 1:

    >>> import ebci
    >>> found = ebci.general.calibrate(ebci.noncoverage, {2: 1.0})
    >>> round(found.chi, 3), round(ebci.critical_value(1.0), 3), found.certified
    (3.259, 3.259, False)
    """
    alpha = check_alpha(alpha)
    if tolerance is None:
        tolerance = alpha / (100 if isinstance(noncoverage, Simulated) else 10_000)
    problem = Problem(noncoverage, moments, support, cell_bound, grid, tolerance)
    if not tolerance < alpha:
        raise ValueError(f"tolerance must be below alpha, not {tolerance!r}")
    low, high = check_range("bracket", bracket)
    if not np.isfinite(low):
        raise ValueError(f"the lower end of bracket must be finite, not {low}")
    bounds: dict[float, float] = {}

    def passes(chi: float) -> bool:
        bounds[chi] = problem.worst_case(chi, alpha).bound
        return bounds[chi] <= alpha

    trials = [low, high] if high < np.inf else [low, *(low + 2.0 ** np.arange(64)).tolist()]
    if (chi := next(filter(passes, trials), None)) is None:
        raise ValueError(
            f"the worst case is still above alpha = {alpha} at chi = {trials[-1]:g}. Check that "
            "the sets grow with chi, and widen the bracket if you gave one."
        )
    # Several rounds, so that the precision follows the answer and not the bracket.
    for _ in range(0 if chi == low else 4):
        width = 0.1 * tolerance / alpha * min(chi - low, abs(chi) or np.inf)
        chi = bisect(passes, chi, max(tried for tried in bounds if tried < chi), width)
    found = problem.worst_case(chi)
    bound = min(found.bound, bounds[chi])
    return Calibration(chi, min(found.noncoverage, bound), bound, *found[2:])


def worst_case(
    noncoverage: Noncoverage,
    moments: Mapping[int, float] | Sequence[float],
    chi: float,
    *,
    support: tuple[float, float] = (-np.inf, np.inf),
    cell_bound: CellBound | None = None,
    grid: Any = None,
    tolerance: float = 1e-6,
) -> WorstCase:
    """The largest average non-coverage at one chi. The arguments are those of `calibrate`.

    Examples
    --------
    >>> import ebci
    >>> found = ebci.general.worst_case(ebci.noncoverage, {2: 1.0}, chi=2.77)
    >>> round(found.bound, 3)
    0.071
    """
    problem = Problem(noncoverage, moments, support, cell_bound, grid, tolerance)
    return problem.worst_case(number("chi", chi))
