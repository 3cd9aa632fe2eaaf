"""What scoring is asked for, the arrays that it fills, and its running totals."""

from typing import NamedTuple

import numpy as np

from ebci._utils.arrays import HUGE_PAGE, PAGE, aligned_empty
from ebci._utils.status import Status
from ebci._utils.types import Counts, Floats, Statuses


def _output(size: int) -> Floats:
    """Starting on a page keeps stores from delaying the loads of the inputs, and whole huge pages
    spare a long array a thousand small page faults.
    """
    if size < 40 * PAGE:
        return np.empty(size)
    return aligned_empty(size, PAGE if size < 16 * HUGE_PAGE else HUGE_PAGE)


class Settings(NamedTuple):
    """`size` counts the rows of the whole call, by which a family may choose to build tables."""

    alpha: float
    method: str
    size: int


class Scores:
    """The writable arrays behind a result.

    `half_length` is None when half of `upper - lower` gives it, which saves an array of traffic.
    `spare` is the array that holds the half-lengths, either way, once they have been asked for.
    """

    __slots__ = ("estimate", "half_length", "lower", "shrinkage", "spare", "status", "upper")

    def __init__(
        self,
        estimate: Floats,
        lower: Floats,
        upper: Floats,
        shrinkage: Floats,
        status: Statuses,
        half_length: Floats | None = None,
    ) -> None:
        self.estimate = estimate
        self.lower = lower
        self.upper = upper
        self.shrinkage = shrinkage
        self.status = status
        self.half_length = self.spare = half_length

    @classmethod
    def empty(cls, size: int) -> "Scores":
        status = np.zeros(size, np.uint8)
        return cls(_output(size), _output(size), _output(size), _output(size), status)

    def part(self, first: int, size: int) -> "Scores":
        """Views of `size` rows from `first`."""
        if size == len(self.status):
            return self
        rows = slice(first, first + size)
        return Scores(
            self.estimate[rows],
            self.lower[rows],
            self.upper[rows],
            self.shrinkage[rows],
            self.status[rows],
            None if self.half_length is None else self.half_length[rows],
        )

    def store_half_lengths(self) -> None:
        """Have the next scoring write the half-lengths themselves."""
        if self.spare is None:
            self.spare = np.empty(len(self.status))
        self.half_length = self.spare

    def half_lengths(self) -> Floats:
        """The stored half-lengths, or those of the ends as they stand now."""
        if self.half_length is not None:
            return self.half_length
        with np.errstate(over="ignore"):
            lengths: Floats = np.subtract(self.upper, self.lower, out=self.spare)
        lengths *= 0.5
        self.spare = lengths
        return lengths

    def put(self, positions: Counts, other: "Scores") -> None:
        """Overwrite some rows with all of `other`."""
        if other.half_length is not None or self.half_length is not None:
            self.half_length = self.half_lengths()
            self.half_length[positions] = other.half_lengths()
        for name in ("estimate", "lower", "upper", "shrinkage", "status"):
            getattr(self, name)[positions] = getattr(other, name)

    def floats(self) -> list[Floats]:
        stored = [self.estimate, self.lower, self.upper, self.shrinkage]
        return stored if self.spare is None else [*stored, self.spare]


class Tally(NamedTuple):
    """Totals that add up across chunks. The three sums run over the rows with status OK."""

    statuses: tuple[int, ...] = (0,) * len(Status)
    shrinkage: float = 0.0
    half_length: float = 0.0
    unshrunk_half_length: float = 0.0
    """NaN where the usual interval would cost too much to compute for the summary alone."""
    selected: int = 0
    needs_half_lengths: bool = False
    """Some interval is so short for its distance from zero that its ends lose its length."""

    @classmethod
    def of(cls, scores: Scores, unshrunk_half_length: Floats | None = None) -> "Tally":
        ok = scores.status == Status.OK
        return cls(
            tuple(np.bincount(scores.status, minlength=len(Status)).tolist()),
            float(scores.shrinkage.sum(where=ok)),
            float(np.sum(scores.upper - scores.lower, where=ok)) / 2,
            np.nan if unshrunk_half_length is None else float(unshrunk_half_length.sum(where=ok)),
        )

    def __add__(self, other: "Tally") -> "Tally":  # type: ignore[override]
        return self._combine(other, 1)

    def __sub__(self, other: "Tally") -> "Tally":
        return self._combine(other, -1)

    def _combine(self, other: "Tally", sign: int) -> "Tally":
        return Tally(
            tuple(a + sign * b for a, b in zip(self.statuses, other.statuses, strict=True)),
            self.shrinkage + sign * other.shrinkage,
            self.half_length + sign * other.half_length,
            self.unshrunk_half_length + sign * other.unshrunk_half_length,
            self.selected + sign * other.selected,
            self.needs_half_lengths or other.needs_half_lengths,
        )
