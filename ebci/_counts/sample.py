"""Reads counts, their sizes and their covariates from rows.

A size is an exposure or a number of trials. Binomial rates are `bounded` by 1, and every formula in
this folder gives the Poisson's when that flag is 0.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._base.rules import Rule, classify
from ebci._counts.rules import whole
from ebci._inputs import Layout
from ebci._inputs.design import Absorbable
from ebci._utils.rows import Rows
from ebci._utils.status import Status
from ebci._utils.types import Counts, Floats, Mask, Statuses

BLOCK_ROWS = 1 << 15
"""Rows that are worked on at a time, so that temporary arrays stay in the cache."""


class Sample(NamedTuple):
    """Counts and sizes, both divided by any dispersion. The first column of X is all ones.

    A cell is a group's rows at one level of the absorbed category. Each has its own intercept.
    """

    y: Floats
    size: Floats
    X: Floats
    group: Counts
    cell: Counts

    def take(self, rows: Any) -> "Sample":
        return Sample._make(column[rows] for column in self)


class Scale(NamedTuple):
    """Covariates are measured from `origin` in `unit`, so that their products keep their digits."""

    origin: Floats
    unit: Floats
    extent: Floats
    """Two rows: the least and the greatest of the fitted covariates, so measured."""

    @staticmethod
    def of(least: Floats, greatest: Floats, intercepts: bool) -> "Scale":
        extent = np.where(least <= greatest, [least, greatest], 0)
        # An origin of 0 wherever the range allows keeps the zeros of indicators.
        origin = np.clip(0, extent[0], extent[1]) * intercepts
        unit = abs(extent - origin).max(0)
        unit[unit == 0] = 1
        return Scale(origin, unit, (extent - origin) / unit)


class Reader(NamedTuple):
    """Turns rows into a `Sample`."""

    roles: tuple[str, ...]
    rules: tuple[Rule, ...]
    bounded: bool
    absorbed: Absorbable | None
    scale: Scale

    @property
    def levels(self) -> int:
        return self.absorbed.levels if self.absorbed else 1

    def read(self, rows: Rows) -> tuple[Statuses, Sample]:
        absorbed = self.absorbed
        group = cell = rows.group_codes().astype(np.int64)
        covariates = absorbed.rest.expand(rows.factors) if absorbed else rows.covariates()
        status = classify(rows.replace(factors=covariates, expand=None), self.rules)
        if absorbed:
            level = absorbed.codes(rows.factors)
            status[level < 0], cell = Status.MISSING, group * absorbed.levels + level
        y, size, dispersion = (getattr(rows.values, role) for role in self.roles)
        size = np.ones(rows.size) if size is None else whole(size) if self.bounded else size
        y, size = np.ascontiguousarray(whole(y), float), np.ascontiguousarray(size, float)
        if (empty := size == 0).any():
            readable = (status != Status.MISSING.value) & (status != Status.INVALID.value)
            status[readable & empty] = Status.NO_INFORMATION
        if dispersion is not None:
            # Trials that all move together are still worth one trial.
            factor = np.where(self.bounded & (size < dispersion) & ~empty, size, dispersion)
            with np.errstate(all="ignore"):
                y, size = y / factor, size / factor
        X, (origin, unit, _) = np.ones((rows.size, 1 + len(covariates))), self.scale
        with np.errstate(over="ignore"):
            for at, column in enumerate(covariates):
                X[:, 1 + at] = np.subtract(column, origin[at], dtype=float) / unit[at]
        return status, Sample(y, size, X, group, cell)

    def total(self, source: Source, sums_of: Callable[[Sample], Floats], groups: Mask) -> Floats:
        """One pass over the ordinary rows of some groups."""
        return source.total(partial(self._add_blocks, sums_of, groups))

    def _add_blocks(self, sums_of: Callable[[Sample], Floats], groups: Mask, rows: Rows) -> Floats:
        def sums(block: Rows) -> Floats:
            status, sample = self.read(block)
            keep = status == Status.OK.value
            return sums_of(
                sample.take(where(keep if groups.all() else keep & groups[sample.group]))
            )

        blocks = rows.chunks(max(BLOCK_ROWS, 16 * len(groups) * self.levels))
        return reduce(np.add, map(sums, blocks))


def absorbable(layout: Layout) -> Absorbable | None:
    """The category to take as cells in place of indicators, unless that takes far larger sums."""
    found = layout.design.absorbable
    if found is None or found.has_base != layout.intercept:
        return None
    others = 1 + len(found.rest.names)
    return found if found.levels * others**2 <= 8 * (found.levels + others) ** 2 else None


def where(mask: Mask) -> Any:
    """An index that copies nothing when it picks every row."""
    return slice(None) if mask.all() else np.flatnonzero(mask)
