"""Rows as every estimator sees them, whether they came from arrays, a table, a file or Dask."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ebci._utils.types import Codes, Column, Counts, Mask

MISSING_GROUP = -1
LEAST_CHUNK_ROWS, CHUNK_ROWS = 1 << 13, 1 << 17
CHUNK_VALUES = 1 << 20


class Values(NamedTuple):
    """The columns of numbers, by their role. A role that is not used holds None.

    In `Rows` each is a `Column`. Before binding, it is whatever the user passed.
    """

    y: Any = None
    se: Any = None
    df: Any = None
    weights: Any = None
    offset: Any = None
    shared_se: Any = None
    counts: Any = None
    exposure: Any = None
    successes: Any = None
    trials: Any = None
    dispersion: Any = None

    def present(self) -> dict[str, Column]:
        return {role: c for role, c in zip(self._fields, self, strict=True) if c is not None}

    def map(self, change: Callable[[Column], Column]) -> "Values":
        return Values._make([None if column is None else change(column) for column in self])


@dataclass(slots=True, eq=False)
class Rows:
    """Columns of one length. They may be views of the caller's data, so never write to them.

    `factors` are what the covariates are made of, and `expand` makes `width` covariates from them
    (None: they are the covariates). Expanding one chunk at a time keeps the indicator columns
    of a category out of memory. The intercept is never among them.
    `group` numbers each row's group from 0, with MISSING_GROUP for a missing label.
    `unseen` marks rows with a group or category that the model never saw; their other entries
    are placeholders in range. `start` is the position of the first row in the whole input.
    """

    size: int
    values: Values
    factors: Sequence[Column] = ()
    expand: Callable[[Sequence[Column]], Sequence[Column]] | None = None
    group: Codes | None = None
    unseen: Mask | None = None
    start: int = 0
    width: int = 0

    def covariates(self) -> Sequence[Column]:
        """One column per covariate, NaN where a factor is missing."""
        return self.factors if self.expand is None else self.expand(self.factors)

    @property
    def chunk_length(self) -> int:
        """Rows per chunk: fewer when many covariates must be made for each."""
        if not self.width:
            return CHUNK_ROWS
        return min(CHUNK_ROWS, max(LEAST_CHUNK_ROWS, CHUNK_VALUES // self.width))

    def replace(self, **changes: Any) -> "Rows":
        return replace(self, **changes)

    def chunks(self, length: int) -> Iterator["Rows"]:
        """Consecutive views of at most `length` rows; one empty view if there are no rows."""
        if self.size <= length:
            yield self
            return
        for first in range(0, self.size, length):
            last = min(first + length, self.size)
            yield self._select(slice(first, last), last - first, self.start + first)

    @property
    def span(self) -> slice:
        """Where these rows are in the whole input."""
        return slice(self.start, self.start + self.size)

    def take(self, positions: Counts) -> "Rows":
        """A copy of some rows, numbered from 0."""
        return self._select(positions, len(positions), 0)

    def _select(self, index: Any, size: int, start: int) -> "Rows":
        return Rows(
            size,
            self.values.map(lambda column: column[index]),
            [factor[index] for factor in self.factors],
            self.expand,
            None if self.group is None else self.group[index],
            None if self.unseen is None else self.unseen[index],
            start,
            self.width,
        )

    def group_codes(self) -> Codes:
        """`group`, or zeros when there are no groups."""
        return np.zeros(self.size, np.int32) if self.group is None else self.group


@dataclass(eq=False)
class InvalidRowError(ValueError):
    """A value that no estimator can use.

    `column` and `row` (from 0, in the whole input) say where it is, and `rule` what is allowed.
    """

    column: str
    row: int
    value: float
    rule: str

    def __str__(self) -> str:
        return self.describe(f"row {self.row} (counting from 0)")

    def describe(self, place: str) -> str:
        """The message, with `place`, such as "line 7", for the row's number."""
        return (
            f"{self.column} is {self.value!r} in {place}, but it must be {self.rule}. Correct it, "
            "or pass on_invalid='flag' to give such rows NaN results."
        )
