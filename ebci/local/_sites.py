"""Sites: the points of (covariates, log standard error) at which moments are estimated.

Every distinct point of a small group is a site. A large group has a sample of them, and each row
counts at its nearest, which bounds the work and the size of the model.
"""

from typing import Any, NamedTuple

import numpy as np

from ebci._backend import nearest
from ebci._utils.types import Codes, Counts, Floats


class Axes(NamedTuple):
    """By group and feature: the range of the fitted rows, and the unit of distance."""

    low: Floats
    high: Floats
    unit: Floats

    def locate(self, features: Floats, group: Codes) -> Floats:
        """Bring features within the fitted range, and into units of distance."""
        low, high, unit = (part.T.take(group, 1).T if len(part) > 1 else part for part in self)
        return (np.minimum(np.maximum(features, low), high) - low) / unit


class SiteSample:
    """Up to `limit` distinct points of each group, sorted by group. These add up.

    The points with the smallest hashes are kept, so the choice depends neither on the estimates
    nor on the order of the rows.
    """

    def __init__(self, points: Floats, group: Codes, limit: int) -> None:
        # The leading half ignores the last digits, which a change of units would alter.
        key = _hashes(np.rint(points * 2**16).astype(np.uint64)) << 32
        key |= _hashes((points + 0.0).view(np.uint64)) >> 32
        order = key.argsort()
        order = order[group[order].argsort(kind="stable")]
        distinct = np.ones(order.size, bool)
        distinct[1:] = (np.diff(key[order]) != 0) | (np.diff(group[order]) != 0)
        order = order[distinct]
        kept = order[np.arange(order.size) - np.searchsorted(group[order], group[order]) < limit]
        self.points, self.group, self.limit = points[kept], group[kept], limit

    def __add__(self, other: "SiteSample") -> "SiteSample":
        points = np.vstack([self.points, other.points])
        return SiteSample(points, np.append(self.group, other.group), self.limit)


def _hashes(words: Any) -> Any:
    """One hash for each row, from the mixing function of SplitMix64."""
    state = np.zeros(len(words), np.uint64)
    for column in words.T:
        state = (state ^ column) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ state >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ state >> 27) * np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return state


class Sites:
    """Finds a row's nearest site within its group, which must have one."""

    def __init__(self, axes: Axes, points: Floats, group: Codes) -> None:
        self.axes, self.count = axes, len(group)
        self.starts = np.searchsorted(group, np.arange(len(axes.low) + 1)).astype(np.int64)
        # The search runs along the first axis, so that should be the one with the most values.
        self._columns = np.argsort([-np.unique(values).size for values in points.T], kind="stable")
        self._order = np.lexsort((points[:, self._columns[0]], group))
        self._sorted = np.pad(points[self._order], [(0, 32), (0, 0)]).T[self._columns].copy()

    def nearest(self, features: Floats, group: Codes) -> Counts:
        # A tiny step in a fixed, irregular direction settles ties, which rounding otherwise would.
        points = self.axes.locate(features, group) + 1e-9 * np.cos(1 + np.arange(features.shape[1]))
        points = np.ascontiguousarray(points[:, self._columns])
        return self._order[nearest.nearest(self._sorted, self.starts, points, group)]
