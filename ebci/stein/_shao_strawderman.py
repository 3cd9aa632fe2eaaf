"""A rule that improves, very slightly, on the positive part."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ebci._utils.types import Floats
from ebci.stein._james_stein import POSITIVE_PART
from ebci.stein._result import Estimate
from ebci.stein._rule import Rule
from ebci.stein._spherical import shrink_normal_means
from ebci.stein._targets import Target


@dataclass(frozen=True)
class ShaoStrawderman(Rule):
    """The positive part with a ripple, as a rule object. See `shao_strawderman`."""

    @property
    def name(self) -> str:
        return "Shao-Strawderman type"

    def constants(self, p: float) -> dict[str, float]:
        return {"a": 1 / (2 * p), "u": math.sqrt(1 / 2 - 1 / (20 * p))}

    def require_minimax(self, t: Floats, p: float) -> None:
        """There are no constants to choose."""

    def require_monotone(self, p: float) -> None:
        raise ValueError("The Shao-Strawderman type needs a known, equal variance.")

    def evaluate(self, t: Floats, p: float) -> tuple[Floats, Floats | None]:
        a, u = self.constants(p).values()
        factor, sure = POSITIVE_PART.evaluate(t, p)
        assert sure is not None
        inside = np.flatnonzero((t >= p - 2) & (t < p))
        t = t[inside]
        offset = t - (p - 1)
        fold = np.abs(offset) - u
        ripple = a * (np.abs(fold) - (1 - u))
        factor[inside] += ripple / t
        sure[inside] += ripple**2 / t - 4 * a * np.sign(fold) * np.sign(offset)
        return factor, sure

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
