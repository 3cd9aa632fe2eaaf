"""Reads observations, and adds them up by cell. A cell is a unit, or one cluster of a unit."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci import _backend
from ebci._base.cells import Cells
from ebci._base.passes import Source, Totals, blocks
from ebci._base.rules import GREATEST, LEAST_POSITIVE, Rule
from ebci._utils.rows import Rows
from ebci._utils.types import Codes, Column, Counts, Floats

ACCURATE = 1e-4
"""Below this share of a column's sum of squares, its part within cells has lost too many digits."""
LARGEST = np.float64(1e150)
# What each family's outcome, and each other role, must be: in words, then its least and greatest.
NOT_NEGATIVE = "finite and not negative", 0, LARGEST
FINITE, POSITIVE = ("finite", -GREATEST, GREATEST), ("finite and positive", LEAST_POSITIVE, LARGEST)
OUTCOMES = {"normal": FINITE, "binomial": ("from 0 to 1", 0, 1), "poisson": NOT_NEGATIVE}
RANGES = {"weights": NOT_NEGATIVE, "offset": FINITE, "exposure": POSITIVE}


class Columns(NamedTuple):
    """What a pass adds up for some rows: the covariates and then the response, with weights."""

    columns: Sequence[Column]
    weights: Column | None
    total: float = 0.0
    """One more number to add up, such as a log likelihood."""


Read = Callable[[Rows], Columns]


def read_observations(family: str, rows: Rows) -> Columns:
    y = rows.values.y
    with np.errstate(all="ignore"):
        if family != "normal":
            _, low, high = OUTCOMES[family]
            y = np.where((y >= low) & (y <= high) & np.isfinite(log_exposure(rows)), y, np.nan)
            y = y.astype(np.float64, copy=False)
        elif rows.values.offset is not None:
            y = np.subtract(y, rows.values.offset, dtype=np.float64)
    return Columns([*rows.covariates(), y], rows.values.weights, rows.size)


def log_exposure(rows: Rows) -> Any:
    offset, exposure = rows.values.offset, rows.values.exposure
    return (0 if offset is None else offset) + (0 if exposure is None else np.log(exposure))


def rules(family: str) -> list[Rule]:
    return [Rule.within(role, *each) for role, each in {"y": OUTCOMES[family], **RANGES}.items()]


class Panel(NamedTuple):
    """Observations, with each cell's unit and each unit's first cell. Cells are sorted by unit."""

    source: Source
    unit: Counts
    starts: Counts
    cluster: Codes | None = None
    """Numbers the clusters' labels, which may recur in other units."""

    def means(self, read: Read, centres: Floats | None = None) -> tuple[Cells, float]:
        """One pass, and a second around the cells' means if the first was not accurate."""
        sums, gram, total = self.source.total(partial(_sums, read, len(self.unit), centres))
        cells = Cells.of(sums, gram[0])
        if centres is not None:
            return cells._replace(means=cells.means + centres), total
        if np.any(cells.within.diagonal() < ACCURATE * cells.squares):
            cells = self.means(read, cells.means)[0]._replace(squares=cells.squares)
        return cells, total

    def squares(self, read: Read, slopes: Floats, means: Floats) -> list[Floats]:
        """By cell, the sums of (w r)^2, (w r)^3, w r^2, w^2 and w^3; r = row @ slopes - mean."""
        n, *sums = self.source.total(partial(_squares, read, slopes, means)).T
        return sums if len(sums) > 2 else [*sums, sums[0], n, n]

    def add(self, values: Column) -> Floats:
        """From cells to units."""
        return values if len(self.starts) == len(values) else np.add.reduceat(values, self.starts)

    def pooled(self, cells: Cells) -> Cells:
        """The same sums by unit."""
        if len(self.starts) == len(self.unit):
            return cells
        n, weight = self.add(cells.n), self.add(cells.weight)
        means = self.add(cells.weight[:, None] * cells.means) / np.where(n > 0, weight, 1)[:, None]
        within = cells.within + scatter(cells.means - means[self.unit], cells.weight)
        return Cells(n, weight, means, within, cells.squares)


def scatter(deviations: Floats, weights: Floats) -> Floats:
    return np.asarray(deviations.T * weights @ deviations)


def _sums(read: Read, count: int, centres: Floats | None, rows: Rows) -> Totals:
    total = 0.0
    for block in blocks(rows):
        columns, weights, part = read(block)
        if block.start == rows.start:
            sums = np.zeros((count, 1 + len(columns) + (weights is not None)))
            gram = np.zeros((1, len(columns), len(columns)))
        _backend.cells.add_sums(columns, weights, block.group_codes(), sums, gram, centres)
        total += part
    return Totals((sums, gram, total))


def _squares(read: Read, slopes: Floats, means: Floats, rows: Rows) -> Floats:
    for block in blocks(rows):
        columns, weights, _ = read(block)
        if block.start == rows.start:
            sums = np.zeros((len(means), 3 if weights is None else 6))
        _backend.cells.add_squares(columns, weights, block.group_codes(), sums, slopes, means)
    return sums
