"""A rule that improves, very slightly, on the positive part."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ebci._utils.types import Floats
from ebci.stein._checks import Numbers
from ebci.stein._james_stein import POSITIVE_PART
from ebci.stein._result import Estimate
from ebci.stein._rule import Rule, where
from ebci.stein._spherical import shrink_normal_means
from ebci.stein._targets import Target


@dataclass(frozen=True)
class ShaoStrawderman(Rule):
    """The positive part with a ripple, as a rule object. See `shao_strawderman`."""

    name = "Shao-Strawderman type"
    _takes_floats = True

    def constants(self, p: float) -> dict[str, float]:
        return {"a": 1 / (2 * p), "u": math.sqrt(1 / 2 - 1 / (20 * p))}

    def require_minimax(self, t: Floats, p: float) -> None:
        """There are no constants to choose."""

    def require_monotone(self, p: float) -> None:
        raise ValueError("The Shao-Strawderman type needs a known, equal variance.")

    def evaluate(self, t: Numbers, p: float) -> tuple[Numbers, Numbers]:
        a, u = self.constants(p).values()
        factor, sure = POSITIVE_PART.evaluate(t, p)
        inside = (t >= p - 2) & (t < p)
        t = where(inside, t, p)
        offset = t - (p - 1)
        fold = abs(offset) - u
        ripple = inside * a * (abs(fold) - (1 - u))
        slope = inside * a * np.sign(fold * offset)
        return factor + ripple / t, sure + (ripple**2 / t - 4 * slope)

    def kinks(self, p: float) -> list[float]:
        u = self.constants(p)["u"]
        return [p - 1 + offset for offset in (-1, -u, 0, u, 1)]


def shao_strawderman(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    target: Target = 0.0,
    n: ArrayLike | None = None,
    axis: int = -1,
) -> Estimate:
    """A rule of Shao and Strawderman's (1994) type, which dominates the positive part.

    It adds a W-shaped ripple to the positive part where p - 2 < t < p. The ripple's constants are
    this library's own, and the dominance is checked numerically, not proved. The gain is below
    0.001 sigma². The parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.shao_strawderman([1, -1, 1, 1, 0]).estimate.round(3)
    array([ 0.24, -0.24,  0.24,  0.24,  0.  ])
    """
    return shrink_normal_means(ShaoStrawderman(), x, sigma, target, n, None, axis, True)
