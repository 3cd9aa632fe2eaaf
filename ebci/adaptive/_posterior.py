"""What the fitted prior says of the effects as a whole, and of each row's."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ebci._backend import mixture as kernel
from ebci._utils.options import number
from ebci._utils.types import Counts, Floats
from ebci.adaptive._cells import Sample
from ebci.adaptive._likelihoods import Normal
from ebci.adaptive._mixture import Mixture

BLOCK_ROWS = 512
RANKED_ROWS = 8192
"""The effects' distribution, against which rows are ranked, comes from this many of them."""
_NODES, _MASSES = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6  # Gauss-Hermite


def _above(limit: Any, weights: Floats, mean: Floats, sd: Floats) -> Floats:
    """For each line of normal mixtures, the chance of exceeding its limit."""
    limit = np.zeros(len(mean)) + limit
    tails = kernel.outside(mean, sd, np.full(len(limit), -np.inf), limit)
    return np.where(np.isnan(limit), np.nan, np.einsum("jk,jk->j", weights, tails).clip(0, 1))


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
        return f"Prior(median {median:.3g}, with 95% of the effects from {low:.3g} to {high:.3g})"

    def cdf(self, x: Any) -> Any:
        """The share of the effects that are at most `x`."""
        law = (np.tile(each, (np.size(x), 1)) for each in (self._weights, self._mean, self._sd))
        return (1 - _above(_limits(self._likelihood, x).ravel(), *law)).reshape(np.shape(x))[()]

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


class Posterior:
    """Each row's effect as a mixture of normal laws, on the scale of the shrinkage.

    `mixtures` holds, for each group with a fitted prior, that prior and its rows' positions. Other
    rows have the normal law of `mean` and `sd`, which are NaN for a row without a result.
    """

    def __init__(
        self,
        likelihood: Normal,
        sample: Sample,
        mixtures: list[tuple[Mixture, Counts]],
        mean: Floats,
        sd: Floats,
    ) -> None:
        self._likelihood, self._sample, self._mixtures = likelihood, sample, mixtures
        self._mean, self._sd, self._plain = mean, sd, ~np.isnan(mean)
        for _, rows in mixtures:
            self._plain[rows] = False

    def _blocks(self, wanted: Any = True) -> Iterator[tuple[Counts, Floats, Floats, Floats]]:
        """Positions of rows, and the weights, means and standard deviations of their laws."""
        wanted = np.broadcast_to(wanted, self._mean.shape)
        rows = np.flatnonzero(self._plain & wanted)
        yield rows, np.ones((len(rows), 1)), self._mean[rows, None], self._sd[rows, None]
        for mixture, own in self._mixtures:
            own = own[wanted[own]]
            for first in range(0, len(own), BLOCK_ROWS):
                rows = own[first : first + BLOCK_ROWS]
                cells = self._sample.take(rows).cells(mixture.shift)
                weights, mean, variance = mixture.components(cells)
                weights *= mixture.lines[2]
                weights /= weights.sum(1, keepdims=True)
                mean -= cells.null[:, None]  # exactly 0 for the point mass
                mean *= cells.error[:, None]
                yield rows, weights, mean, np.sqrt(variance, out=variance) * cells.error[:, None]

    @np.errstate(all="ignore")
    def _each(self, summarise: Any, wanted: Any = True) -> Floats:
        found = np.full(len(self._mean), np.nan)
        for rows, *law in self._blocks(wanted):
            found[rows] = summarise(rows, *law)
        return found

    @cached_property
    def sd(self) -> Floats:
        def spread(rows: Counts, weights: Floats, mean: Floats, sd: Floats) -> Any:
            if self._likelihood.code:
                values = self._likelihood.restore(mean[..., None] + sd[..., None] * _NODES)
                mean = values @ _MASSES
                sd = np.sqrt((values - mean[..., None]) ** 2 @ _MASSES)
            gap = mean - np.einsum("jk,jk->j", weights, mean)[:, None]
            return np.sqrt(np.einsum("jk,jk->j", weights, gap * gap + sd * sd))

        return self._each(spread)

    @cached_property
    def lfsr(self) -> Floats:
        def wrong(rows: Counts, weights: Floats, mean: Floats, sd: Floats) -> Any:
            flipped = np.where(self._mean[rows, None] < 0, mean, -mean)
            return _above(-1e-300, weights, flipped, sd)

        return self._each(wrong)

    def prob_above(self, threshold: Floats) -> Floats:
        limit = np.broadcast_to(_limits(self._likelihood, threshold), self._mean.shape)
        return self._each(lambda rows, *law: _above(limit[rows], *law))

    @cached_property
    def _ranked(self) -> Any:
        """A mask of evenly spaced rows, in the order of their estimates."""
        order = np.argsort(self._mean)[: np.count_nonzero(~np.isnan(self._mean))]
        step, mask = max(len(order) // RANKED_ROWS, 1), np.zeros(len(self._mean), bool)
        mask[order[step // 2 :: step]] = True
        return mask

    @cached_property
    def _distribution(self) -> tuple[Floats, Floats]:
        """Effects in order, and the share of all the effects below each, counting ties as half."""
        values, masses = [], []
        for _, weights, mean, sd in self._blocks(self._ranked):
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
        count = np.count_nonzero(~np.isnan(self._mean))

        def rank(rows: Counts, weights: Floats, mean: Floats, sd: Floats) -> Any:
            row, column = np.nonzero(weights > 1e-5)
            values = mean[row, column] + sd[row, column] * _NODES[:, None]
            shares = weights[row, column] * (_MASSES @ np.interp(values, *self._distribution))
            return (count * np.bincount(row, shares, len(rows)) - 0.5) / (count - 1)

        return np.clip(self._each(rank), 0, 1) if count > 1 else 0 * self._mean + 0.5

    def prob_top(self, share: float) -> Floats:
        def above(limit: float, wanted: Any) -> Floats:
            return self._each(lambda rows, *law: _above(limit, *law), wanted)

        if not 0 <= number("share", share) <= 1:
            raise ValueError(f"share must be between 0 and 1, such as 0.1 for a tenth, not {share}")
        if not self._ranked.any():
            return self._mean.copy()
        effects = self._distribution[0]
        spread = np.ptp(effects) + abs(effects).max()
        limits: Any = [effects[0] - spread, *effects, effects[-1] + spread]
        end, ranked = len(limits) - 1, self._ranked
        at = bisect_left(
            limits, True, 1, end, key=lambda t: bool(np.nanmean(above(t, ranked)) <= share)
        )
        # Blending two limits makes the chances add up to the share, and divides a tie evenly.
        more, less = above(limits[at - 1], True), above(limits[at], True)
        part = (share - np.nanmean(less)) / max(np.nanmean(more - less), 1e-300)
        return np.asarray(less + np.clip(part, 0, 1) * (more - less))
