"""Posterior means under scale mixtures of normal priors that are also minimax."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Floats
from ebci.stein._checks import EPSILON, Numbers, number
from ebci.stein._result import Estimate
from ebci.stein._rule import Rule, where
from ebci.stein._spherical import shrink_normal_means
from ebci.stein._targets import Target

BLOCK_VALUES = 1 << 14


@dataclass(frozen=True, kw_only=True)
class Strawderman(Rule):
    """Strawderman's posterior mean, as a rule object. See `strawderman`."""

    a: float | None = None
    name = "Strawderman"
    _takes_floats = True

    def constants(self, p: float) -> dict[str, float]:
        a = (0.5 if p >= 5 else 2.0) if self.a is None else number(self.a, "a", least=-1e9)
        if a >= p / 2 + 1:
            raise ValueError(f"The posterior needs a < p/2 + 1 = {p / 2 + 1:g}, but a is {a:g}.")
        return {"a": a}

    def require_minimax(self, t: Floats, p: float) -> None:
        a = self.constants(p)["a"]
        if a < 3 - p / 2:
            raise ValueError(
                f"The rule is minimax only for a >= 3 - p/2 = {3 - p / 2:g}, but a is {a:g}."
            )

    def evaluate(self, t: Numbers, p: float) -> tuple[Numbers, Numbers]:
        a = self.constants(p)["a"]
        s = p / 2 - a + 1
        factor = spherical.strawderman_factors(t, s)
        r = where(t < math.inf, t * factor, 2 * s)
        return factor, (4 * a - 4 - p) + (8 - 4 * a) * factor + r * (2 - factor)


@dataclass(frozen=True, kw_only=True)
class Student(Rule):
    """The posterior mean under a multivariate t prior, as a rule object. See `student`."""

    nu: float = 1.0
    kappa: float | None = None

    @property
    def name(self) -> str:
        return "Cauchy prior" if self.nu == 1 else "Student prior"

    def constants(self, p: float) -> dict[str, float]:
        nu = number(self.nu, "nu")
        if not 1e-8 <= nu <= 1e8:
            raise ValueError(f"nu must be positive, from 1e-8 to 1e8, but it is {nu:g}.")
        kappa = math.sqrt(1 + 2 / nu) if self.kappa is None else number(self.kappa, "kappa")
        if not 1e-50 <= kappa <= 1e50:
            raise ValueError(f"kappa must be positive, from 1e-50 to 1e50, but it is {kappa:g}.")
        return {"nu": nu, "kappa": kappa}

    def _nu_and_beta(self, p: float) -> tuple[float, float]:
        nu, kappa = self.constants(p).values()
        return nu, nu * kappa**2

    def require_minimax(self, t: Floats, p: float) -> None:
        nu, beta = self._nu_and_beta(p)
        least = nu + 4 + max(0, nu + 2 - beta) ** 2 / (2 * beta)
        if p < least * (1 - 4 * EPSILON):
            raise ValueError(
                "The rule's guarantee needs p >= nu + 4 + max(0, nu + 2 - nu kappa²)² / "
                f"(2 nu kappa²) = {least:g}, but p is {p:g}. Lower nu, raise kappa, or use "
                "strawderman."
            )

    def require_monotone(self, p: float) -> None:
        nu, beta = self._nu_and_beta(p)
        if beta < (nu + 2) * (1 - 8 * EPSILON):
            raise ValueError(
                "Unless the variance is known and equal, the rule's guarantee needs "
                f"nu kappa² >= nu + 2 = {nu + 2:g}, but it is {beta:g}."
            )

    def evaluate(self, t: Floats, p: float) -> tuple[Floats, Floats | None]:
        nu, beta = self._nu_and_beta(p)
        far = t > 1e30 * (1 + beta)
        near = np.where(far, 0, t)
        # The posterior of u = log(prior variance) can have two modes, so the grid is uniform.
        step = min(0.1, 0.5 / math.sqrt(p + nu))
        start = math.log(beta / (p + nu)) - 5
        end = math.log1p(near.max(initial=0) + beta) + 3 + 100 / (p + nu)
        u = np.arange(start, end + step, step)
        level = 1 / (1 + np.exp(u))
        log_prior = -p / 2 * np.log1p(np.exp(u)) - nu / 2 * u - beta / 2 * np.exp(-u)
        powers, sums = np.vander(level, 3, increasing=True), np.empty((t.size, 3))
        length = 1 + BLOCK_VALUES // u.size
        for first in range(0, t.size, length):
            log_weight = log_prior - near[first : first + length, None] * (level / 2)
            log_weight -= log_weight.max(axis=1, keepdims=True)
            # The floor keeps the weights out of the slow subnormal range.
            sums[first : first + length] = np.exp(np.maximum(log_weight, -400)) @ powers
        factor, mean_square = sums.T[1:] / sums[:, 0]
        sure = p - 2 * p * factor + near * (2 * mean_square - factor**2)
        factor[far], sure[far] = (p + nu) / t[far], p
        return factor, sure


def strawderman(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    a: float | None = None,
    target: Target = 0.0,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """The minimax Bayes estimate of p >= 3 normal means (Strawderman, 1971).

    Given L, the means are normal around the target with variance sigma² (1 - L) / L, and L has a
    density proportional to L^(-a) on (0, 1).

    Parameters
    ----------
    a : float, optional
        From 3 - p/2 up to, but not including, p/2 + 1. The prior is proper for a < 1. The default
        is 1/2 for p >= 5, and otherwise 2, the harmonic prior.

    The other parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.strawderman([2, -1, 1, 3, 0]).estimate.round(2)
    array([ 1.23, -0.62,  0.62,  1.85,  0.  ])
    """
    return shrink_normal_means(Strawderman(a=a), x, sigma, target, n, df, axis, require_minimax)


def student(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    nu: float = 1.0,
    kappa: float | None = None,
    target: Target = 0.0,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """The Bayes estimate under a multivariate t prior (Fourdrinier, Strawderman and Wells, 1998).

    Parameters
    ----------
    nu : float
        The prior's degrees of freedom.
    kappa : float, optional
        The prior's scale, in units of sigma. The default, sqrt(1 + 2 / nu), is the smallest that
        is known to be minimax for every p >= nu + 4.

    The other parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.student([2, -1, 1, 3, 0, -2], nu=2).estimate.round(2)
    array([ 1.35, -0.67,  0.67,  2.02,  0.  , -1.35])
    """
    rule = Student(nu=nu, kappa=kappa)
    return shrink_normal_means(rule, x, sigma, target, n, df, axis, require_minimax)


def cauchy(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    kappa: float | None = None,
    target: Target = 0.0,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """The Bayes estimate of p >= 5 normal means under a Cauchy prior: `student` with nu = 1.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.cauchy([2, -1, 1, 3, 0]).estimate.round(2)
    array([ 1.38, -0.69,  0.69,  2.08,  0.  ])
    """
    return shrink_normal_means(Student(kappa=kappa), x, sigma, target, n, df, axis, require_minimax)
