"""The laws of the effects in the published Monte Carlo study."""

from math import sqrt
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ebci._critical import critical_value, least_favorable
from ebci._utils.options import check_alpha
from ebci._utils.types import Floats

Seed: TypeAlias = "int | np.random.Generator | None"

PUBLISHED_MU2 = (0.1, 0.5, 1.0, 2.0)
LEAST_MU2, GREATEST_MU2 = 1e-12, 1e12


class Design(NamedTuple):
    """A law of the effects, in units of a typical standard error."""

    law: str
    mu2: float
    """The variance."""
    kappa: float
    """The kurtosis."""

    @property
    def mean(self) -> float:
        return sqrt(self.mu2 * {"chi-square": 1 / 2, "two-point": 1 / 9}.get(self.law, 0.0))

    def draw(self, size: int | tuple[int, ...], *, seed: Seed = None) -> Floats:
        """Independent effects.

        Examples
        --------
        >>> from ebci import simulate
        >>> three_point = simulate.designs(2.0)[3]
        >>> sorted(set(three_point.draw(100, seed=0).tolist()))
        [-2.0, 0.0, 2.0]
        """
        rng = np.random.default_rng(seed)
        if self.law == "normal":
            return sqrt(self.mu2) * rng.standard_normal(size)
        if self.law == "chi-square":
            return sqrt(self.mu2 / 2) * np.square(rng.standard_normal(size))
        uniform = rng.random(size)
        if self.law == "two-point":
            return np.where(uniform < 0.1, sqrt(self.mu2 / 0.09), 0.0)
        # The others are 0 or +-far, and the share that is not 0 is one over the kurtosis.
        far, side = sqrt(self.mu2 * self.kappa), 0.5 / self.kappa
        return np.where(uniform < side, -far, np.where(uniform < 2 * side, far, 0.0))


def designs(mu2: ArrayLike = PUBLISHED_MU2, *, alpha: float = 0.05) -> tuple[Design, ...]:
    """Six laws for each variance: by default, the 24 of Armstrong, Kolesár and Plagborg-Møller.

    The laws are normal; a scaled chi-square with one degree of freedom; two points, the upper one
    with probability 0.1; three points, half of the effects being 0; and the laws that are least
    favourable to the robust interval without a kurtosis bound and to the parametric interval.

    Parameters
    ----------
    mu2 : float or array_like
        Variances of the effects, for a standard error of 1.
    alpha : float
        The level of the intervals that the last two laws are aimed at.

    Examples
    --------
    >>> from ebci import simulate
    >>> len(simulate.designs())
    24
    >>> simulate.designs()[1]
    Design(law='chi-square', mu2=0.1, kappa=15.0)
    """
    alpha = check_alpha(alpha)
    variances = np.asarray(mu2, float).ravel()
    if not (variances.size and np.all((variances >= LEAST_MU2) & (variances <= GREATEST_MU2))):
        raise ValueError(
            f"mu2 must hold one or more values, each from {LEAST_MU2:g} to {GREATEST_MU2:g} times "
            f"a typical squared standard error, but those ratios are {variances.tolist()}"
        )
    return tuple(design for each in variances.tolist() for design in _six_laws(each, alpha))


def _six_laws(mu2: float, alpha: float) -> list[Design]:
    m2 = 1 / mu2

    def worst_kurtosis(chi: float) -> float:
        return max(float(least_favorable(m2, chi).support.max()) ** 2 / m2, 1.0)

    kurtosis = {
        "normal": 3.0,
        "chi-square": 15.0,
        "two-point": 0.73 / 0.09,
        "three-point": 2.0,
        "worst for robust": worst_kurtosis(critical_value(m2, alpha=alpha)),
        "worst for parametric": worst_kurtosis(critical_value(0.0, alpha=alpha) * sqrt(1 + m2)),
    }
    return [Design(law, mu2, kappa) for law, kappa in kurtosis.items()]
