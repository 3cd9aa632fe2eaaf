"""Baranchik's class with a user's function, and Stein's original member of it."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from ebci._utils.types import Floats
from ebci.stein._checks import (
    LOG_GRID,
    Curve,
    Numbers,
    bounded,
    curve_values,
    number,
    require_rising,
)
from ebci.stein._result import Estimate
from ebci.stein._rule import Rule, bound, clip_at_target
from ebci.stein._spherical import UNDERFLOW, shrink_normal_means
from ebci.stein._targets import Target

# A user's function need not cope with t past this, where its square would overflow.
FARTHEST = 1e100


@dataclass(frozen=True, kw_only=True)
class Stein1956(Rule):
    """B = b / (a + t), as a rule object. See `stein1956`."""

    a: float | None = None
    b: float | None = None
    positive_part: bool = True
    name = "Stein 1956"
    _takes_floats = True

    def constants(self, p: float) -> dict[str, float]:
        b = p - 2.0 if self.b is None else number(self.b, "b")
        a = b if self.a is None else number(self.a, "a")
        if not (a > 0 and b > 0):
            raise ValueError(
                f"Stein's rule needs a > 0 and b > 0, but a is {a:g} and b is {b:g}. For a = 0, "
                "use james_stein."
            )
        return {"a": a, "b": b}

    def require_minimax(self, t: Floats, p: float) -> None:
        if self.b is not None:
            bounded(self.b, "b", 2 * (p - 2), bound(p), closed=True)

    def evaluate(self, t: Numbers, p: float) -> tuple[Numbers, Numbers]:
        a, b = self.constants(p).values()
        factor = b / (a + t)
        sure = p - factor * (2 * (p - 2) - b + (4 + b) * (a / b) * factor)
        return clip_at_target(t, p, factor, sure) if self.positive_part else (factor, sure)

    def pole(self, p: float) -> float | None:
        return None if self.positive_part else 0.0

    def kinks(self, p: float) -> list[float]:
        a, b = self.constants(p).values()
        return [b - a]


@dataclass(frozen=True)
class Baranchik(Rule):
    """B = r(t) / t, as a rule object. See `baranchik`."""

    r: Curve
    _: KW_ONLY
    derivative: Curve | None = None
    positive_part: bool = True
    name = "Baranchik"

    def constants(self, p: float) -> dict[str, float]:
        return {}

    def require_minimax(self, t: Floats, p: float) -> None:
        points = np.concatenate([p * LOG_GRID, t.clip(UNDERFLOW, FARTHEST)])
        require_rising(self.r, points, "r", 2 * (p - 2), f"{bound(p)} = {2 * (p - 2):g}")

    def evaluate(self, t: Floats, p: float) -> tuple[Floats, Floats | None]:
        inside = t.clip(UNDERFLOW, FARTHEST)
        r = self._values(inside)
        factor = r / np.maximum(t, UNDERFLOW)
        sure = None
        if not self._jumps(p):
            sure = p + factor * (r - 2 * (p - 2)) - 4 * self._slope(inside, p)
        return clip_at_target(t, p, factor, sure) if self.positive_part else (factor, sure)

    def pole(self, p: float) -> float | None:
        if self.positive_part:
            return None
        start = float(self._values(np.array([UNDERFLOW]))[0])
        return start if start > UNDERFLOW**0.5 else 0.0

    def _values(self, t: Floats) -> Floats:
        return curve_values(self.r, t, "r")

    def _slope(self, t: Floats, p: float) -> Floats:
        if self.derivative is not None:
            return curve_values(self.derivative, t, "derivative")
        # Five-point differences, with a step far below the spread of t.
        t = np.maximum(t, 1e-6)
        h = t * (1e-3 / np.sqrt(p))
        near, far = (self._values(t + k * h) - self._values(t - k * h) for k in (1, 2))
        return np.asarray((8 * near - far) / (12 * h))

    def _jumps(self, p: float) -> bool:
        """Whether r has a step, which would bias the risk estimate. A step survives zooming in."""
        grid = p * LOG_GRID
        start, width = grid[:-1], np.diff(grid)
        for _ in range(12):
            width = width / 4
            points = start + width * np.arange(5)[:, None]
            rises = np.abs(np.diff(self._values(points.ravel()).reshape(5, -1), axis=0))
            steep = rises.max(axis=0) > 1e-6 * p
            if not steep.any():
                return False
            start, width = (start + width * rises.argmax(axis=0))[steep], width[steep]
        return True


def stein1956(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    a: float | None = None,
    b: float | None = None,
    target: Target = 0.0,
    positive_part: bool = True,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """Shrink p >= 3 normal means by the factor 1 - b / (a + t) (Stein, 1956).

    Parameters
    ----------
    a, b : float, optional
        a > 0 and 0 < b <= 2 (p - 2). The defaults, b = p - 2 and a = b, are this library's.

    The other parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.stein1956([2, -1, 1, 3, 0], a=5, b=4).estimate
    array([ 1.6, -0.8,  0.8,  2.4,  0. ])
    """
    rule = Stein1956(a=a, b=b, positive_part=positive_part)
    return shrink_normal_means(rule, x, sigma, target, n, df, axis, require_minimax)


def baranchik(
    x: ArrayLike,
    r: Curve,
    sigma: ArrayLike = 1.0,
    *,
    derivative: Curve | None = None,
    target: Target = 0.0,
    positive_part: bool = True,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """Shrink p >= 3 normal means by the factor 1 - r(t) / t (Baranchik, 1970).

    Parameters
    ----------
    r : callable
        A nondecreasing function of t = |x - target|² / sigma², from 0 to 2 (p - 2). It is tested
        on a grid and at the observed t, which can refute the conditions but not prove them.
    derivative : callable, optional
        The derivative of `r`, for `sure`; otherwise it is taken numerically. If `r` is found to
        jump, `sure` is None.

    The other parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.baranchik([2, -1, 1, 3, 0], lambda t: 4 * t / (5 + t)).estimate
    array([ 1.6, -0.8,  0.8,  2.4,  0. ])
    """
    rule = Baranchik(r, derivative=derivative, positive_part=positive_part)
    return shrink_normal_means(rule, x, sigma, target, n, df, axis, require_minimax)
