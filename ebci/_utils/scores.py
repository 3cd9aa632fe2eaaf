"""What scoring is asked for, the arrays that it fills, and its running totals."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ebci._utils.types import Counts, Floats, Statuses

PAGE, HUGE_PAGE = 1 << 9, 1 << 18


class Status(IntEnum):
    """The values of a result's `status` array."""

    OK = 0
    """An ordinary row."""
    MISSING = 1
    """A value that the row needs is missing; its results are NaN."""
    EXACT = 2
    """The standard error is zero: the estimate stands, with an interval of zero length."""
    NO_INFORMATION = 3
    """The row says nothing about its effect: it gets the baseline and the limiting interval."""
    UNSHRUNK = 4
    """No fit applies (a small or unseen group, an unseen category): the usual interval."""
    INVALID = 5
    """A value is impossible and `on_invalid="flag"` was given; the results are NaN."""
    EMPTY = 6
    """The calibrated set is empty (soft thresholding only): the interval is the estimate alone."""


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
        new = np.empty if size < 40 * PAGE else _aligned_empty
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


def _aligned_empty(size: int) -> Floats:
    """Floats that start on a page, which keeps stores from delaying the loads of the inputs.

    A long array fills whole huge pages, which spares it a thousand small page faults.
    """
    boundary = PAGE if size < HUGE_PAGE else HUGE_PAGE
    padded = np.empty(size + 2 * boundary)
    start = -(padded.ctypes.data // 8) % boundary
    return padded[start : start + size]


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
