"""Non-coverage by simulation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ebci._utils.options import whole_number
from ebci._utils.types import Floats

Noncoverage = Callable[[Floats, float], Any]
Sampler = Callable[[float, float, np.random.Generator, int], Any]
STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Simulated:
    misses: Sampler
    draws: int
    seed: int

    def __call__(self, theta: Floats, chi: float) -> Floats:
        share = np.array([self._share(float(each), chi) for each in np.ravel(theta)])
        # The upper end of Wilson's interval, so that simulation error lengthens the sets.
        extra = STANDARD_ERRORS**2 / self.draws
        margin = np.sqrt(extra * (share * (1 - share) + extra / 4))
        upper = np.minimum((share + extra / 2 + margin) / (1 + extra), 1)
        return np.reshape(upper, np.shape(theta))

    def _share(self, theta: float, chi: float) -> float:
        missed = np.asarray(self.misses(theta, chi, np.random.default_rng(self.seed), self.draws))
        if missed.shape != (self.draws,) or missed.dtype != bool:
            raise ValueError(
                f"misses must return {self.draws:,} booleans, one for each draw, not an array of "
                f"shape {missed.shape} and type {missed.dtype}"
            )
        return float(np.count_nonzero(missed)) / self.draws


def simulated(misses: Sampler, *, draws: int = 20_000, seed: int = 0) -> Noncoverage:
    """A non-coverage function for `calibrate`, from a function that simulates misses.

    Every effect and every chi gets the same random numbers. The share of misses is raised by two
    standard errors, so few draws give long sets and not low coverage.

    Parameters
    ----------
    misses : callable
        ``misses(theta, chi, rng, draws)`` draws that many data sets given one effect, and says for
        each whether its set misses the effect.
    draws, seed : int

    Examples
    --------
    >>> import ebci, numpy as np
    >>> def misses(theta, chi, rng, draws):
    ...     return abs(0.5 * (theta + rng.normal(size=draws)) - theta) > chi
    >>> noncoverage = ebci.general.simulated(misses)
    >>> noncoverage(np.array([0.0, 2.0]), 1.0).round(1)
    array([0. , 0.5])
    """
    return Simulated(misses, whole_number("draws", draws, 1), whole_number("seed", seed, 0))
