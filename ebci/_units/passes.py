"""The passes over observations. A cell is a unit, or one cluster of a unit."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._backend import cells
from ebci._base.passes import Source
from ebci._utils.rows import Rows
from ebci._utils.types import Codes, Column, Floats

BLOCK_VALUES = 1 << 22
ACCURATE = 1e-4
"""Below this share of a column's sum of squares, its part within cells has lost too many digits."""


class Working(NamedTuple):
    """What a pass adds up for some rows: the covariates and then the response, with weights."""

    columns: Sequence[Column]
    weights: Column | None
    cells: Codes
    log_likelihood: float = 0.0


Read = Callable[[Rows], Working]


class Sums(NamedTuple):
    by_cell: Floats
    products: Floats
    log_likelihood: float
    rows: int

    def __add__(self, other: Any) -> "Sums":
        return Sums._make(a + b for a, b in zip(self, other, strict=True))


class Cells(NamedTuple):
    """By cell, the usable rows, their weight and their means.

    Over all cells, the cross-products around those means, and each column's plain sum of squares.
    """

    n: Floats
    weight: Floats
    means: Floats
    within: Floats
    squares: Floats
    log_likelihood: float
    rows: int


def blocks(rows: Rows) -> Iterator[Rows]:
    """Parts that are short enough for all their covariates to be made at once."""
    return rows.chunks(BLOCK_VALUES // (1 + len(rows.take(np.arange(0)).covariates())))


def _sums(read: Read, count: int, centres: Floats | None, rows: Rows) -> Sums:
    log_likelihood = 0.0
    for chunk in blocks(rows):
        columns, weights, codes, part = read(chunk)
        if chunk.start == rows.start:
            sums = np.zeros((count, 1 + len(columns) + (weights is not None)))
            products = np.zeros((len(columns), len(columns)))
        cells.add_sums(columns, weights, codes, centres, sums, products)
        log_likelihood += part
    return Sums(sums, products, log_likelihood, rows.size)


def cell_means(source: Source, read: Read, count: int, centres: Floats | None = None) -> Cells:
    """One pass, and a second around the cells' means if the first was not accurate."""
    sums, products, log_likelihood, rows = source.total(partial(_sums, read, count, centres))
    n, totals = sums[:, 0], sums[:, 1 : 1 + len(products)]
    weight = sums[:, -1] if sums.shape[1] > 1 + len(products) else n
    means = totals / np.where(n > 0, weight, 1)[:, None]
    within = products + np.tril(products, -1).T - totals.T @ means
    if centres is not None:
        means += centres
    elif np.any(within.diagonal() < ACCURATE * products.diagonal()):
        return cell_means(source, read, count, means)._replace(squares=products.diagonal())
    return Cells(n, weight, means, within, products.diagonal(), log_likelihood, rows)


def _squares(read: Read, slopes: Floats, means: Floats, rows: Rows) -> Floats:
    for chunk in blocks(rows):
        columns, weights, codes, _ = read(chunk)
        if chunk.start == rows.start:
            sums = np.zeros((len(means), 3 if weights is None else 6))
        cells.add_squares(columns, weights, codes, slopes, means, sums)
    return sums


def cell_squares(source: Source, read: Read, slopes: Floats, means: Floats) -> list[Floats]:
    """By cell, the sums of (w r)^2, (w r)^3, w r^2, w^2 and w^3; r = columns @ slopes - means."""
    n, *sums = source.total(partial(_squares, read, slopes, means)).T
    return sums if len(sums) > 2 else [*sums, sums[0], n, n]
