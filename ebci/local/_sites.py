"""Sites: the points of (covariates, log standard error) at which moments are estimated.

Every distinct point of a small group is a site. A large group has a sample of them, and each row
counts at its nearest, which bounds the work and the size of the model.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ebci._backend import nearest
from ebci._utils.types import Codes, Counts, Floats

Keys = np.ndarray[Any, np.dtype[np.uint64]]


class Axes(NamedTuple):
    """By group and feature: the range of the fitted rows, and the unit of distance."""

    low: Floats
    high: Floats
    unit: Floats

    def locate(self, features: Floats, group: Codes) -> Floats:
        """Bring features within the fitted range, and into units of distance."""
        low, high, unit = (part.T.take(group, axis=1).T for part in self)
        return (np.minimum(np.maximum(features, low), high) - low) / unit


@dataclass(frozen=True)
class Extent:
    """Counts, ranges, means and standard deviations of the features by group. These add up."""

    count: Floats
    low: Floats
    high: Floats
    mean: Floats
    deviation: Floats

    @classmethod
    def of(cls, features: Floats, group: Codes, groups: int) -> "Extent":
        count = np.bincount(group, minlength=groups).astype(float)
        divisor = np.maximum(count, 1)
        columns = []
        for values in np.ascontiguousarray(features.T):
            low, high = np.full(groups, np.inf), np.full(groups, -np.inf)
            np.minimum.at(low, group, values)
            np.maximum.at(high, group, values)
            # Work within the range, so that neither huge units nor a large offset costs digits.
            start, width = np.where(count > 0, low, 0), np.where(high > low, high - low, 1)
            share = (values - start[group]) / width[group]
            mean = np.bincount(group, share, groups) / divisor
            variance = np.bincount(group, (share - mean[group]) ** 2, groups) / divisor
            columns.append((low, high, start + width * mean, width * np.sqrt(variance)))
        return cls(count, *np.array(columns).transpose(1, 2, 0))

    def __add__(self, other: "Extent") -> "Extent":
        count = self.count + other.count
        share = (other.count / np.maximum(count, 1))[:, None]
        gap = other.mean - self.mean
        within = np.hypot(np.sqrt(1 - share) * self.deviation, np.sqrt(share) * other.deviation)
        return Extent(
            count,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.mean + share * gap,
            np.hypot(within, np.sqrt(share * (1 - share)) * gap),
        )

    def axes(self) -> Axes:
        """A feature that is constant but for rounding gets a range of no width."""
        low = np.where(self.count[:, None] > 0, self.low, 0)
        varies = self.deviation > 1e-14 * np.abs(self.mean)
        return Axes(low, np.where(varies, self.high, low), np.where(varies, self.deviation, 1))


@dataclass(frozen=True)
class Sample:
    """Up to `limit` distinct points of each group, sorted by group. These add up.

    The points with the smallest hashes are kept, so the choice depends neither on the estimates
    nor on the order of the rows.
    """

    points: Floats
    group: Codes
    key: Keys
    limit: int

    @classmethod
    def of(cls, points: Floats, group: Codes, limit: int) -> "Sample":
        # The leading half ignores the last digits, which a change of units would alter.
        leading = _hashes(np.rint(points * 2**16).astype(np.uint64))
        trailing = _hashes(np.ascontiguousarray(points + 0.0).view(np.uint64))
        half = np.uint64(32)
        return cls(points, group, leading << half | trailing >> half, limit)._thinned()

    def __add__(self, other: "Sample") -> "Sample":
        return Sample(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.group, other.group]),
            np.concatenate([self.key, other.key]),
            self.limit,
        )._thinned()

    def _thinned(self) -> "Sample":
        order = self.key.argsort()
        order = order[self.group[order].argsort(kind="stable")]
        key, group = self.key[order], self.group[order]
        distinct = np.ones(order.size, bool)
        distinct[1:] = (key[1:] != key[:-1]) | (group[1:] != group[:-1])
        order, group = order[distinct], group[distinct]
        kept = order[np.arange(order.size) - np.searchsorted(group, group) < self.limit]
        return Sample(self.points[kept], self.group[kept], self.key[kept], self.limit)


def _hashes(words: Keys) -> Keys:
    """One hash for each row, from the mixing function of SplitMix64."""
    state = np.zeros(len(words), np.uint64)
    for column in words.T:
        state = (state ^ column) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


class Sites:
    """Finds a row's nearest site within its group, which must have one."""

    def __init__(self, axes: Axes, points: Floats, group: Codes) -> None:
        self.axes, self.points, self.group = axes, points, group
        self.starts = np.searchsorted(group, np.arange(len(axes.low) + 1)).astype(np.int64)
        self._trees = nearest.Trees(points, self.starts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sites, (self.axes, self.points, self.group)

    def nearest(self, features: Floats, group: Codes) -> Counts:
        # A tiny step in a fixed, irregular direction settles ties, which rounding otherwise would.
        nudge = 1e-9 * np.cos(1 + np.arange(features.shape[1]))
        return self._trees.nearest(
            np.ascontiguousarray(self.axes.locate(features, group) + nudge), group
        )
