"""Reads counts, their sizes and their covariates from rows.

A size is an exposure or a number of trials. Binomial rates are `bounded` by 1, and every formula in
this folder gives the Poisson's when that flag is 0.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._base.contract import Contract
from ebci._base.passes import Source, Totals
from ebci._base.rules import classify
from ebci._counts.rules import whole
from ebci._inputs import Layout
from ebci._inputs.design import Absorbable
from ebci._utils.rows import Rows
from ebci._utils.scores import Status
from ebci._utils.types import Codes, Counts, Floats, Mask, Statuses


class Sample(NamedTuple):
    """Counts and sizes, both divided by any dispersion. X has a row for each covariate.

    A cell is a group's rows at one level of the absorbed category. Each has its own intercept.
    """

    y: Floats
    size: Floats
    X: Floats
    group: Counts
    cell: Codes

    def take(self, rows: Mask) -> "Sample":
        return self if rows.all() else Sample._make(each.compress(rows, -1) for each in self)


class Scale(NamedTuple):
    """Covariates are measured from `origin` in `unit`, so that their products keep their digits."""

    origin: Floats
    unit: Floats
    extent: Floats
    """Two rows: the least and the greatest of the fitted covariates, so measured."""

    @staticmethod
    def of(least: Floats, greatest: Floats, intercepts: bool = False) -> "Scale":
        extent = np.where(least <= greatest, [least, greatest], 0)
        # An origin of 0 wherever the range allows keeps the zeros of indicators.
        origin = np.clip(0, extent[0], extent[1]) * intercepts
        unit = abs(extent - origin).max(0)
        unit[unit == 0] = 1
        return Scale(origin, unit, (extent - origin) / unit)


class Reader:
    """Turns a family's rows into a `Sample`. Without a `scale`, covariates stay as they are."""

    def __init__(self, family: type[Contract], layout: Layout, scale: Scale | None = None) -> None:
        self.family, self.scale, self.bounded = family, scale, family._ceiling == 1
        self.absorbed = absorbed = _absorbable(layout)
        self.groups, self.levels = layout.group_count, absorbed.levels if absorbed else 1
        self.width = len((absorbed.rest if absorbed else layout.design).names)

    def blocks(self, rows: Rows) -> Iterator[Rows]:
        """Parts whose temporary arrays fit the cache, and are small beside the input so far.

        The allocator would hand larger ones back to the system, which doubles the time.
        """
        length = min(max((rows.start + rows.size) // 16, 1 << 13), (1 << 19) // (8 + self.width))
        return rows.chunks(max(length, 2000))

    def read(self, rows: Rows) -> tuple[Statuses, Sample]:
        covariates = self.absorbed.rest.expand(rows.factors) if self.absorbed else rows.covariates()
        X = np.array(covariates, float).reshape(self.width, rows.size)
        status = classify(rows.replace(factors=X, expand=None), self.family._rules)
        cell = group = np.maximum(rows.group_codes(), 0)
        if self.absorbed:
            level = self.absorbed.codes(rows.factors)
            status[level < 0], cell = Status.MISSING, group * self.levels + np.maximum(level, 0)
        y, size, dispersion = (getattr(rows.values, role) for role in self.family._roles)
        size = np.ones(rows.size) if size is None else whole(size) if self.bounded else size
        y, size = np.asarray(whole(y), float), np.asarray(size, float)
        if (empty := size == 0).any():
            readable = (status != Status.MISSING.value) & (status != Status.INVALID.value)
            status[readable & empty] = Status.NO_INFORMATION
        with np.errstate(all="ignore"):
            if dispersion is not None:
                # Trials that all move together are still worth one trial.
                factor = np.where(self.bounded & (size < dispersion) & ~empty, size, dispersion)
                y, size = y / factor, size / factor
            if self.scale:
                X -= self.scale.origin[:, None]
                X /= self.scale.unit[:, None]
        return status, Sample(y, size, X, group.astype(np.int64), cell)

    def total(self, source: Source, add: Callable[..., None], live: Mask, *shapes: Any) -> Totals:
        """One pass of `add(sample, *arrays)` over the ordinary rows of the live groups."""
        return source.total(partial(self._add_blocks, add, live, shapes))

    def _add_blocks(self, add: Callable[..., None], live: Mask, shapes: Any, rows: Rows) -> Totals:
        totals = Totals(map(np.zeros, shapes))
        for block in self.blocks(rows):
            chosen = block if live.all() else block.take(np.flatnonzero(live[block.group_codes()]))
            status, sample = self.read(chosen)
            add(sample.take(status == Status.OK.value), *totals)
        return totals


def _absorbable(layout: Layout) -> Absorbable | None:
    """The category to take as cells in place of indicators, unless that takes far larger sums."""
    found = layout.design.absorbable
    if found is None or found.has_base != layout.intercept:
        return None
    others = 1 + len(found.rest.names)
    return found if found.levels * others**2 <= 8 * (found.levels + others) ** 2 else None
