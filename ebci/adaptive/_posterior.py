"""What the fitted prior says of the effects as a whole, and of each row's."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ebci._backend import mixture as kernel
from ebci._utils.options import number
from ebci._utils.types import Counts, Floats
from ebci.adaptive._cells import Cells, Sample
from ebci.adaptive._likelihoods import Normal
from ebci.adaptive._mixture import Mixture

BLOCK_ROWS = 2048
RANKED_ROWS = 8192
"""The effects' distribution, against which rows are ranked, comes from this many of them."""
_NODES, _MASSES = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6  # Gauss-Hermite


def _limits(likelihood: Normal, effects: Any) -> Floats:
    """On the scale of the shrinkage, where an effect out of range is infinite."""
    effects = np.asarray(effects, float)
    low, high = likelihood.restore(np.array([-np.inf, np.inf]))
    limits = likelihood.stabilise(effects)
    return np.select([effects < low, effects >= high], [-np.inf, np.inf], limits)


class Prior:
    """The fitted distribution of the effects, for a row of typical error and covariates.

    Examples
    --------
    >>> import ebci, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> effects = rng.choice([-3, 3], 2000)
    >>> prior = ebci.adaptive.fit(rng.normal(effects), 1.0).prior
    >>> prior.quantile([0.25, 0.75]).round(), prior.cdf(0).round(1)
    (array([-3.,  3.]), np.float64(0.5))
    """

    def __init__(self, likelihood: Normal, lines: Floats) -> None:
        self._likelihood, (self._mean, self._sd, weights) = likelihood, lines
        self._weights = weights / weights.sum()

    def __repr__(self) -> str:
        low, median, high = self.quantile([0.025, 0.5, 0.975])
        median = median if abs(median) > 1e-12 * (high - low) else 0  # not the search's rounding
        return f"Prior(median {median:.3g}, with 95% of the effects from {low:.3g} to {high:.3g})"

    def cdf(self, x: Any) -> Any:
        """The share of the effects that are at most `x`."""
        from scipy.special import ndtr

        limits = _limits(self._likelihood, x)[..., None]
        return np.minimum(ndtr((limits - self._mean) / self._sd) @ self._weights, 1)

    def quantile(self, p: Any) -> Any:
        """The effect below which a share `p` of them lie."""
        p, mean, sd = np.array(p, np.float64), self._mean, self._sd
        if not np.all((p >= 0) & (p <= 1)):
            raise ValueError(f"p must be between 0 and 1, not {p}")
        low, high = np.min(mean - 8 * sd) + 0 * p, np.max(mean + 8 * sd) + 0 * p
        for _ in range(100):
            below = self.cdf(self._likelihood.restore(middle := (low + high) / 2)) < p
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return self._likelihood.restore(high)[()]


class NormalLaws(NamedTuple):
    """The posteriors of some rows that have no fitted prior."""

    mean: Floats
    sd: Floats

    def components(self) -> tuple[Floats, Floats, Floats]:
        """By row and component: the weights, means and standard deviations."""
        return np.ones((len(self.mean), 1)), self.mean[:, None], self.sd[:, None]

    def outside(self, lower: Floats, upper: Floats) -> Floats:
        """Each row's chance of falling strictly outside its limits."""
        return kernel.outside(*self.components()[1:], lower, upper)[:, 0]


class MixtureLaws(NamedTuple):
    """The same for rows that have one. Only `components` needs memory for each of those."""

    mixture: Mixture
    cells: Cells

    @property
    def sd(self) -> Floats:
        return np.asarray(kernel.posterior(self.mixture, self.cells)[1] * self.cells.error)

    def components(self) -> tuple[Floats, Floats, Floats]:
        (weights, mean, sd), error = self.mixture.laws(self.cells), self.cells.error[:, None]
        mean -= self.cells.null[:, None]  # exactly 0 for the point mass
        return weights, mean * error, sd * error

    def outside(self, lower: Floats, upper: Floats) -> Floats:
        null, limits = self.cells.null, np.array([lower, upper])
        ends = null + limits / self.cells.error
        # Rounding must not move a limit onto the point mass.
        np.nextafter(ends, limits * np.inf, out=ends, where=(ends == null) & (limits != 0))
        return np.asarray(kernel.tails(self.mixture, self.cells, *ends).sum(0))


Law = NormalLaws | MixtureLaws


@dataclass
class Posterior:
    """Each row's effect as a mixture of normal laws, on the scale of the shrinkage.

    A row whose group has none of the `mixtures` has the normal law of `mean` and `normal_sd`, which
    are NaN for a row without a result.
    """

    likelihood: Normal
    sample: Sample
    mixtures: dict[int, Mixture]
    mean: Floats
    normal_sd: Floats

    def _blocks(self, wanted: Any = True) -> Iterator[tuple[Counts, Law]]:
        """Positions of rows, and their laws."""
        for group, own in self.sample.by_group(np.flatnonzero(wanted & ~np.isnan(self.mean))):
            if (mixture := self.mixtures.get(group)) is None:
                yield own, NormalLaws(self.mean[own], self.normal_sd[own])
                continue
            for rows in np.split(own, range(BLOCK_ROWS, len(own), BLOCK_ROWS)):
                yield rows, MixtureLaws(mixture, self.sample.take(rows).cells(mixture.shift))

    @np.errstate(all="ignore")
    def _each(self, summarise: Callable[[Counts, Law], Any], wanted: Any = True) -> Floats:
        found = np.full(len(self.mean), np.nan)
        for rows, law in self._blocks(wanted):
            found[rows] = summarise(rows, law)
        return found

    def _above(self, limit: Any, wanted: Any = True) -> Floats:
        lower, upper, _ = np.broadcast_arrays(-np.inf, limit, self.mean)
        known = wanted & ~np.isnan(upper)
        return self._each(lambda rows, law: law.outside(lower[rows], upper[rows]), known)

    @cached_property
    def sd(self) -> Floats:
        def of_rate(rows: Counts, law: Law) -> Any:
            weights, mean, sd = law.components()
            rates = self.likelihood.restore(mean[..., None] + sd[..., None] * _NODES)
            rates -= np.einsum("jk,jk->j", weights, rates @ _MASSES)[:, None, None]
            return np.sqrt(np.einsum("jk,jk->j", weights, rates**2 @ _MASSES))

        return self._each(of_rate if self.likelihood.of_counts else lambda rows, law: law.sd)

    @cached_property
    def lfsr(self) -> Floats:
        # The limits lie just beside zero, which counts as the wrong sign.
        ends = np.where(self.mean < 0, [[-np.inf], [-1e-300]], [[1e-300], [np.inf]])
        return self._each(lambda rows, law: law.outside(*ends[:, rows].copy()))

    def prob_above(self, threshold: Floats) -> Floats:
        return self._above(_limits(self.likelihood, threshold))

    @cached_property
    def _ranked(self) -> Any:
        """A mask of evenly spaced rows, in the order of their estimates."""
        order = np.argsort(self.mean)[: np.count_nonzero(~np.isnan(self.mean))]
        step, mask = max(len(order) // RANKED_ROWS, 1), np.zeros(len(self.mean), bool)
        mask[order[step // 2 :: step]] = True
        return mask

    @cached_property
    def _distribution(self) -> tuple[Floats, Floats]:
        """Effects in order, and the share of all the effects below each, counting ties as half."""
        values, masses = [], []
        for _, law in self._blocks(self._ranked):
            weights, mean, sd = law.components()
            kept = weights > 1e-5
            values.append(mean[kept, None] + sd[kept, None] * _NODES)
            masses.append(weights[kept, None] * _MASSES)
        effects, index = np.unique(np.concatenate(values).ravel(), return_inverse=True)
        mass = np.bincount(index, np.concatenate(masses).ravel())
        shares = (mass.cumsum() - mass / 2) / mass.sum()
        # A thousand of them, and both neighbours of any heavy tie, describe the curve.
        steps = np.diff(np.floor(shares * 1000), prepend=-1, append=1001) > 0
        return effects[steps[1:] | steps[:-1]], shares[steps[1:] | steps[:-1]]

    @cached_property
    def expected_rank(self) -> Floats:
        count = np.count_nonzero(~np.isnan(self.mean))

        def rank(rows: Counts, law: Law) -> Any:
            weights, mean, sd = law.components()
            row, column = np.nonzero(weights > 1e-5)
            values = mean[row, column] + sd[row, column] * _NODES[:, None]
            shares = weights[row, column] * (_MASSES @ np.interp(values, *self._distribution))
            return (count * np.bincount(row, shares, len(rows)) - 0.5) / (count - 1)

        return np.clip(self._each(rank), 0, 1) if count > 1 else 0 * self.mean + 0.5

    def prob_top(self, share: float) -> Floats:
        if not 0 <= number("share", share) <= 1:
            raise ValueError(f"share must be between 0 and 1, such as 0.1 for a tenth, not {share}")
        if not self._ranked.any():
            return self.mean.copy()
        effects = self._distribution[0]
        spread = np.ptp(effects) + abs(effects).max()
        limits: Any = [effects[0] - spread, *effects, effects[-1] + spread]
        end, ranked = len(limits) - 1, self._ranked
        at = bisect_left(
            limits, True, 1, end, key=lambda t: bool(np.nanmean(self._above(t, ranked)) <= share)
        )
        # Blending two limits makes the chances add up to the share, and divides a tie evenly.
        more, less = self._above(limits[at - 1]), self._above(limits[at])
        part = (share - np.nanmean(less)) / max(np.nanmean(more - less), 1e-300)
        return np.asarray(less + np.clip(part, 0, 1) * (more - less))
