"""The James-Stein rule, toward a point, the grand mean or a regression."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ebci._utils.types import Floats
from ebci.stein._checks import Numbers, bounded, number
from ebci.stein._result import Estimate
from ebci.stein._rule import Rule, bound, clip_at_target
from ebci.stein._spherical import shrink_normal_means
from ebci.stein._targets import Subspace, Target


@dataclass(frozen=True, kw_only=True)
class JamesStein(Rule):
    """B = c / t, as a rule object. See `james_stein`."""

    c: float | None = None
    positive_part: bool = True
    _takes_floats = True

    @property
    def name(self) -> str:
        return "James-Stein" if self.positive_part else "Unclipped James-Stein"

    def _constant(self, p: float) -> float:
        return p - 2.0 if self.c is None else number(self.c, "c")

    def constants(self, p: float) -> dict[str, float]:
        return {"c": self._constant(p)}

    def require_minimax(self, t: Floats, p: float) -> None:
        if self.c is not None:
            bounded(self.c, "c", 2 * (p - 2), bound(p), closed=self.positive_part)

    def evaluate(self, t: Numbers, p: float) -> tuple[Numbers, Numbers]:
        c = self._constant(p)
        if c < 0:
            raise ValueError(f"c must be at least 0, but it is {c:g}.")
        factor = c / t if c else np.zeros_like(t)[()]
        gain = 2 * (p - 2) - c
        sure = p - gain * factor if gain else np.full_like(t, p)[()]
        return clip_at_target(t, p, factor, sure) if self.positive_part else (factor, sure)

    def pole(self, p: float) -> float | None:
        return None if self.positive_part else self._constant(p)

    def kinks(self, p: float) -> list[float]:
        return [self._constant(p)]


POSITIVE_PART = JamesStein()
UNCLIPPED = JamesStein(positive_part=False)
GRAND_MEAN = Subspace()


def _rule(c: float | None, positive_part: bool) -> JamesStein:
    if c is None:  # making a rule object takes a tenth of a small call
        return POSITIVE_PART if positive_part else UNCLIPPED
    return JamesStein(c=c, positive_part=positive_part)


def james_stein(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    target: Target = 0.0,
    positive_part: bool = True,
    c: float | None = None,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """Shrink p >= 3 independent normal means toward a target (James and Stein, 1961).

    The estimate is target + (1 - c / t) (x - target), with t = |x - target|² / sigma². Its
    expected sum of squared errors is below that of `x`, whatever the means are.

    Parameters
    ----------
    x : array_like
        The observations. With more than one axis, a batch of separate problems.
    sigma : float or array_like
        The standard deviation of an observation: one number, or one for each problem.
    target : float, array_like or Subspace
        A number, a vector along `axis` or an array like `x`, chosen without looking at `x`. A
        `Subspace` of rank k is fitted to `x`, and p - k then stands for p.
    positive_part : bool
        Stop at the target instead of overshooting it when t < c. This lowers the risk.
    c : float, optional
        Between 0 and 2 (p - 2). The default is p - 2.
    n : int or array_like, optional
        Each x is the mean of `n` observations, so its variance is sigma² / n.
    df : float or array_like, optional
        `sigma` is an independent estimate with `df` degrees of freedom. `sure` is then None.
    axis : int
        The axis that holds the p coordinates of a problem.
    require_minimax : bool
        False allows constants for which the rule can be worse than `x`.

    Returns
    -------
    Estimate

    Examples
    --------
    >>> from ebci import stein
    >>> stein.james_stein([2.0, -1.0, 1.0, 3.0, 0.0])
    <James-Stein, c=3: estimate [ 1.6 -0.8  0.8  2.4  0. ], shrinkage 0.8, sure 4.4>
    """
    rule = _rule(c, positive_part)
    return shrink_normal_means(rule, x, sigma, target, n, df, axis, require_minimax)


def lindley(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    positive_part: bool = True,
    c: float | None = None,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """Shrink p >= 4 normal means toward their own average (Lindley, 1962).

    The parameters are those of `james_stein`. `c` defaults to p - 3.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.lindley([12, 9, 10, 11, 8]).estimate
    array([11.6,  9.2, 10. , 10.8,  8.4])
    """
    rule = _rule(c, positive_part)
    return shrink_normal_means(rule, x, sigma, GRAND_MEAN, n, df, axis, require_minimax)


def regression(
    x: ArrayLike,
    X: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    intercept: bool = True,
    positive_part: bool = True,
    c: float | None = None,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """Shrink normal means toward their least-squares fit on `X` (Efron and Morris, 1973).

    `X` and `intercept` are as in `Subspace`, and the rest as in `james_stein`. A design of rank
    k needs p >= k + 3, and `c` defaults to p - k - 2.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.regression([2, 1, 3, 3, 6], [1, 2, 3, 4, 5]).estimate
    array([1.75, 1.25, 3.  , 3.25, 5.75])
    """
    rule = _rule(c, positive_part)
    target = Subspace(X, intercept=intercept)
    return shrink_normal_means(rule, x, sigma, target, n, df, axis, require_minimax)
