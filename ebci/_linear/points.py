"""Residuals in the form that the fit of the spread reads, in as few passes as memory allows."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._utils.rows import Rows
from ebci._utils.types import Codes, Floats, Mask

KEPT_POINTS = 1 << 20  # 36 MB


class Points(NamedTuple):
    """Each point is a residual r with variance v, which counts a times.

    For a row, a is 1 less its leverage, and r is its residual over the root of a.
    """

    group: Codes
    v: Floats
    log_v: Floats
    r: Floats
    a: Floats
    tail: Floats | None = None
    """With degrees of freedom the noise has Student's tails, and the variance v (1 + tail)."""


class Residuals:
    """The points that `read` makes of a source's chunks, `counts` of them in each group.

    If there are few enough, the first pass keeps them as `parts`.
    """

    def __init__(
        self,
        source: Source,
        read: Callable[[Rows], Points],
        counts: Floats,
        parts: list[Points] | None = None,
    ) -> None:
        self._source, self._read, self._counts, self._parts = source, read, counts, parts

    def total(self, summarise: Callable[[Points], Floats]) -> Floats:
        if self._parts is None:
            if self._counts.sum() > KEPT_POINTS:
                return self._source.total(partial(chain, self._read, summarise))
            self._parts = self._source.total(partial(chain, self._read, _listed))
        return reduce(operator.add, map(summarise, self._parts))

    def map(self, change: Callable[[Points], Points], counts: Floats | None = None) -> "Residuals":
        parts = None if self._parts is None else [change(part) for part in self._parts]
        read = partial(chain, self._read, change)
        return Residuals(self._source, read, self._counts if counts is None else counts, parts)

    def only(self, groups: Mask) -> "Residuals":
        return self.map(partial(_of_groups, groups), self._counts * groups)


def chain(first: Callable[[Any], Any], second: Callable[[Any], Any], value: Any) -> Any:
    """With `partial`, a composition that can be pickled."""
    return second(first(value))


def _listed(points: Points) -> list[Points]:
    return [points]


def _of_groups(groups: Mask, points: Points) -> Points:
    kept = np.flatnonzero(groups.take(points.group))
    return Points._make(None if column is None else column.take(kept) for column in points)
