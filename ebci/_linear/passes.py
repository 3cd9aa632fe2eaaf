"""Runs the kernels over a source, taking a large category as codes instead of indicators.

The kernels then see each level of each group as a group of its own, a cell, with its own intercept.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ebci._backend import prepared
from ebci._base.passes import KernelPass, Source
from ebci._inputs import Layout
from ebci._linear.options import Options
from ebci._linear.parameters import Parameters
from ebci._utils.rows import MISSING_GROUP, Rows
from ebci._utils.types import Floats

FEWEST_LEVELS = 8  # below this, indicators cost less
MOST_CELL_SUMS = 20_000_000
MOST_COLUMNS = 2000

Change = Callable[[Rows], Rows]


def absorbed_levels(layout: Layout) -> int:
    """The levels of the category that the fit absorbs, or 1 if there is none."""
    category, count = layout.design.absorbable, len(layout.covariate_names)
    if category is not None and category.has_base == layout.intercept:
        others = count - category.levels + category.has_base
        sums = layout.group_count * category.levels * (others + 2) ** 2
        if category.levels >= FEWEST_LEVELS and sums <= MOST_CELL_SUMS:
            return category.levels
    if count > MOST_COLUMNS:
        raise ValueError(
            f"There are {count:,} covariates, and the limit is {MOST_COLUMNS:,}. One category may "
            f"have more levels, while groups × levels × (other covariates + 2)² is at most "
            f"{MOST_CELL_SUMS:,}. Use fewer covariates, or pass a category as `by`."
        )
    return 1


def by_cell(layout: Layout, rows: Rows) -> Rows:
    category = layout.design.absorbable
    assert category is not None
    cell = category.codes(rows.factors)
    if rows.group is not None:
        missing = np.minimum(cell, rows.group) < 0
        cell = np.where(missing, MISSING_GROUP, rows.group * category.levels + cell)
    return rows.replace(group=cell, expand=category.rest.expand)


def columns(layout: Layout, levels: int) -> tuple[int, bool]:
    """The number of covariates that the kernels see, and whether they see an intercept."""
    if levels == 1:
        return len(layout.covariate_names), layout.intercept
    return len(layout.covariate_names) + layout.intercept - levels, True


def _read_chunk(read: Any, change: Change, cells: Layout | None, rows: Rows) -> Any:
    return read(change(rows) if cells is None else by_cell(cells, change(rows)))


class Passes:
    """A fit in progress, which fills in `parameters`. Its kernels see the rows after `change`."""

    def __init__(self, source: Source, layout: Layout, options: Options, change: Change) -> None:
        self.source, self.layout, self.options, self.change = source, layout, options, change
        self.levels = absorbed_levels(layout)
        self.size = 0  # the usable rows, once they are counted
        ones, design = np.ones(layout.group_count), columns(layout, self.levels)
        self.parameters = Parameters(*design, options.tstat, self.levels, ones > 0, ones)

    def total(self, kernel: Callable[..., Any], *arguments: Any, groups: Any = None) -> Any:
        """Add up `kernel(parameters, *arguments, chunk)`, over these groups or the fitted ones."""
        p = self.parameters
        p = p if groups is None or groups is p.fitted else replace(p, fitted=groups)
        read = partial(kernel, prepared.Prepared(p.by_cell(), self.size), *arguments)
        cells = self.layout if self.levels > 1 else None
        return self.source.total(KernelPass(_read_chunk, read, self.change, cells))

    def pooled(self, by_cell: Floats, combine: np.ufunc = np.add) -> Floats:
        if self.levels == 1:
            return by_cell
        return np.asarray(combine.reduce(by_cell.reshape(-1, self.levels, *by_cell.shape[1:]), 1))
