"""Errors with a known spherically symmetric law."""

from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from ebci.stein._arguments import SMALLEST, Batch, Numbers, bounded, clamp, number
from ebci.stein._curves import LOG_GRID, Curve, TestedCurve, cached_test, require_rising, values_at
from ebci.stein._result import Estimate
from ebci.stein._rules import FARTHEST, UNDERFLOW, JamesStein
from ebci.stein._shrink import apply_rule
from ebci.stein._targets import fixed_point


@np.errstate(all="ignore")
def spherical_errors(
    x: ArrayLike,
    inverse_moment: float,
    *,
    normal_mixture: bool = False,
    c: float | None = None,
    f: Curve | None = None,
    target: ArrayLike = 0.0,
    positive_part: bool = True,
    axis: int = -1,
) -> Estimate:
    """Shrink means whose errors e have a known spherical law (Brandwein, 1979; Strawderman, 1974).

    The estimate is x - c f(T) z / T, where z = x - target and T = |z|². Independent errors are
    spherical only if they are normal.

    Parameters
    ----------
    inverse_moment : float
        J = E[1 / |e|²]. It is 1 / R² on a sphere of radius R, p / ((p - 2) R²) in a ball, and
        1 / ((p - 2) s²) for a multivariate t of scale s.
    normal_mixture : bool
        The law is a scale mixture of normals, such as the multivariate t. This lowers the least p
        from 4 to 3, and raises the bound on `c` from 2 (p - 2) / (p J) to 2 / J.
    c : float, optional
        The default is half the bound.
    f : callable, optional
        Nondecreasing from 0 to 1, with f(T) / T nonincreasing. The default is 1.

    The other parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.spherical_errors([2, -1, 1, 3, 0], 1 / 5).estimate
    array([ 1.6, -0.8,  0.8,  2.4,  0. ])
    """
    batch = Batch(x, axis)
    name = "Mixture of normals" if normal_mixture else "Spherical errors"
    batch.require_size(3 if normal_mixture else 4, "The rule for this error law")
    centre, p = fixed_point(target, batch, name), batch.size
    moment = number(inverse_moment, "inverse_moment", least=SMALLEST)
    if normal_mixture:
        limit, formula = 2 / moment, "2 / J"
    else:
        limit, formula = 2 * (p - 2) / (p * moment), "2 (p - 2) / (p J)"
    constant = bounded(c, "c", limit, formula, closed=True)

    # In units where J = 1, this is James and Stein's rule with a bound of its own.
    rule = _Tapered(c=constant * moment, positive_part=positive_part, f=f, moment=moment)
    estimate, _, factor, _ = apply_rule(rule, p, batch, centre, moment**-0.5, checked=False)
    return batch.result(estimate, 1 - factor, None, name, {"c": constant})


@dataclass(frozen=True, kw_only=True)
class _Tapered(JamesStein):
    """B = c f(T) / t, where T = t / moment."""

    c: float
    f: Curve | None
    moment: float

    def evaluate(self, t: Numbers, p: float) -> tuple[Numbers, None]:
        fraction = 1.0
        if self.f is not None:
            t = clamp(t, UNDERFLOW, inf)
            T = clamp(clamp(t, 0, FARTHEST) / self.moment, SMALLEST, 1e305)
            fraction = values_at(self.f, T, "f")
            cached_test(_test_taper, self.f, self.moment, T, fraction)
        factor = self.c * fraction / t
        return clamp(factor, -inf, 1.0) if self.positive_part else factor, None


def _test_taper(f: Curve, moment: float, T: Numbers) -> TestedCurve:
    grid = (LOG_GRID / moment).clip(SMALLEST, 1e305)
    T = np.clip(T, grid[0], grid[-1])
    passed, points = require_rising(f, "f", grid, T, 1, "1"), np.sort(np.append(grid, T))
    values = values_at(f, points, "f")
    rises = values[1:] > values[:-1] * (points[1:] / points[:-1]) + 1e-12
    if rises.any():
        raise ValueError(
            "The rule's guarantee needs a nonincreasing f(T) / T, but it rises at "
            f"T = {points[np.argmax(rises)]:g}."
        )
    return passed
