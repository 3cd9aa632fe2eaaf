"""What scoring is asked for, the arrays that it fills, and its running totals."""

from typing import NamedTuple

import numpy as np

from ebci._utils.arrays import PAGE, aligned_empty
from ebci._utils.status import Status
from ebci._utils.types import Counts, Floats, Statuses


class Settings(NamedTuple):
    """`size` counts the rows of the whole call, by which a family may choose to build tables."""

    alpha: float
    method: str
    size: int


class Scores(NamedTuple):
    """The writable arrays behind a result."""

    estimate: Floats
    lower: Floats
    upper: Floats
    shrinkage: Floats
    status: Statuses

    @classmethod
    def empty(cls, size: int) -> "Scores":
        new = np.empty if size < 40 * PAGE else aligned_empty
        return cls(new(size), new(size), new(size), new(size), np.zeros(size, np.uint8))

    def part(self, first: int, size: int) -> "Scores":
        """Views of `size` rows from `first`."""
        return self.take(slice(first, first + size))

    def take(self, rows: Counts | slice) -> "Scores":
        return Scores._make([array[rows] for array in self])

    def put(self, positions: Counts, other: "Scores") -> None:
        """Overwrite some rows with all of `other`."""
        for name in self._fields:
            getattr(self, name)[positions] = getattr(other, name)

    def floats(self) -> tuple[Floats, ...]:
        return self[:4]

    def half_lengths(self, out: Floats | None = None) -> Floats:
        with np.errstate(over="ignore"):
            lengths: Floats = np.subtract(self.upper, self.lower, out=out)
        lengths *= 0.5
        return lengths


class Tally(NamedTuple):
    """Totals that add up across chunks. The three sums run over the rows with status OK."""

    statuses: tuple[int, ...] = (0,) * len(Status)
    shrinkage: float = 0.0
    half_length: float = 0.0
    unshrunk_half_length: float = 0.0
    """NaN where the usual interval would cost too much to compute for the summary alone."""
    selected: int = 0

    @classmethod
    def of(cls, scores: Scores, unshrunk_half_length: Floats | None = None) -> "Tally":
        ok = scores.status == Status.OK
        return cls(
            tuple(np.bincount(scores.status, minlength=len(Status)).tolist()),
            float(scores.shrinkage.sum(where=ok)),
            float(np.sum(scores.upper - scores.lower, where=ok)) / 2,
            np.nan if unshrunk_half_length is None else float(unshrunk_half_length.sum(where=ok)),
        )

    def __sub__(self, other: "Tally") -> "Tally":
        return self.__add__(other, -1)

    def __add__(self, other: "Tally", sign: int = 1) -> "Tally":  # type: ignore[override]
        return Tally(
            tuple(a + sign * b for a, b in zip(self.statuses, other.statuses, strict=True)),
            self.shrinkage + sign * other.shrinkage,
            self.half_length + sign * other.half_length,
            self.unshrunk_half_length + sign * other.unshrunk_half_length,
            self.selected + sign * other.selected,
        )
