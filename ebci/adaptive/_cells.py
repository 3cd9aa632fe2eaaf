"""Rows gathered into cells of like estimate and error. All later work is on the cells alone."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ebci._utils.types import Codes, Counts, Floats

# Averaging over a cell a quarter wide hides this much of the noise (Sheppard's correction).
_NOISE_KEPT = np.sqrt(1 - 0.25**2 / 12)


class Sample(NamedTuple):
    """Rows on the scale of the shrinkage. A field that is the same for all rows is a scalar."""

    y: Floats
    error: Floats
    baseline: Any
    """The regression on the covariates, to which each group adds its own shift."""
    baseline_error: Any
    inverse_df: Any
    group: Codes

    def take(self, rows: Any) -> "Sample":
        return Sample._make([field[rows] if np.ndim(field) else field for field in self])


class Cells(NamedTuple):
    """One group's cells in order of their errors: the number of rows, and means over those."""

    rows: Floats
    z: Floats
    """The estimate's distance from the baseline, in standard errors."""
    error: Floats
    null: Floats
    """The same distance for zero, or for a list's threshold."""
    baseline: Floats
    baseline_variance: Floats
    """Over the squared error."""
    inverse_df: Floats
    level: Floats
    """Numbers the ranges of the error."""

    def take(self, cells: Any) -> "Cells":
        return Cells._make([field[cells] for field in self])

    def quantile(self, values: Floats, share: Any, weights: Any = 1) -> Any:
        order = np.argsort(values, kind="stable")
        mass = (self.rows * weights)[order]
        return np.interp(np.multiply(share, mass.sum()), mass.cumsum() - mass / 2, values[order])

    def mean(self, values: Floats) -> float:
        return float(self.rows @ values / self.rows.sum())


class CellSums:
    """Sums over the cells of all groups, which add up across chunks."""

    def __init__(self, keys: Counts, sums: Floats) -> None:
        self.keys, self.sums = keys, sums

    def __add__(self, other: "CellSums") -> "CellSums":
        keys, index = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        sums = np.concatenate([self.sums, other.sums], axis=1)
        return CellSums(keys, np.array([np.bincount(index, line, len(keys)) for line in sums]))

    @property
    def group(self) -> Counts:
        return self.keys >> 34

    def means(self) -> tuple[Cells, Floats]:
        """The cells of all groups, and the means of the extra columns."""
        rows = self.sums[0]
        z, error, null, baseline, variance, inverse_df, *extra = self.sums[1:] / rows
        z, error, null = z / _NOISE_KEPT, error * _NOISE_KEPT, null / _NOISE_KEPT
        level = (self.keys >> 21 & 0x1FFF).astype(np.float64)
        return Cells(rows, z, error, null, baseline, variance, inverse_df, level), np.array(extra)

    def spans(self) -> Iterator[tuple[int, slice]]:
        """Each group that has cells, and where they are."""
        group = self.group
        starts = np.flatnonzero(np.diff(group, prepend=-1, append=-2)).tolist()
        return ((int(group[first]), slice(first, end)) for first, end in pairwise(starts))

    def by_group(self) -> dict[int, Cells]:
        cells = self.means()[0]
        return {group: cells.take(own) for group, own in self.spans()}


def gather(
    sample: Sample, shift: Floats, unit: Floats, threshold: Any = 0.0, extra: Sequence[Floats] = ()
) -> CellSums:
    """Sum the usable rows by cell. `shift` and `unit` are by group; a NaN shift leaves it out."""
    own = sample.group if len(shift) > 1 else 0
    with np.errstate(all="ignore"):
        baseline, ratio = sample.baseline + shift[own], sample.error / (0.93 * unit[own])
        z, null = (sample.y - baseline) / sample.error, (threshold - baseline) / sample.error
        variance = np.ndim(sample.baseline_error) and (sample.baseline_error / sample.error) ** 2
        usable = (abs(z) < 1e100) & (abs(null) < 1e200) & (ratio > 1e-100) & (ratio < 1e100)
    usable &= sample.group >= 0
    columns = [z, sample.error, null, baseline, variance, sample.inverse_df, *extra]
    group = sample.group
    if not usable.all():
        columns = [column[usable] if np.ndim(column) else column for column in columns]
        z, null, ratio, group = columns[0], columns[2], ratio[usable], group[usable]

    # The leading bits of a double are a logarithm: 4 cells to each doubling of the error, and 32
    # to each doubling of |z| + 8, so that they are a quarter wide up to |z| = 8.
    place = ((abs(z) + 8).view(np.int64) >> 47) - (0x402 << 5)
    parts = [group, ratio.view(np.int64) >> 50, (place ^ z.view(np.int64) >> 63) + (1 << 15)]
    varies = np.ndim(sample.baseline) or np.ndim(threshold)
    parts.append((2 * np.clip(z - null, -5, 5) + 11).astype(np.int64) if varies else np.array([0]))
    keys, index, kept = _number(parts)
    rows = np.bincount(index)[kept]
    sums = [np.bincount(index, c)[kept] if np.ndim(c) else rows * c for c in columns]
    return CellSums(keys, np.array([rows, *sums], np.float64))


def _number(parts: list[Any]) -> tuple[Counts, Counts, Any]:
    """The cells' keys in order, a number for each row's cell, and the numbers that are in use."""

    def key(group: Any, level: Any, place: Any, side: Any) -> Any:
        return group.astype(np.int64) << 34 | level << 21 | place << 5 | side

    if len(parts[0]):
        lows = [int(part.min()) for part in parts]
        shape = [int(part.max()) - low + 1 for part, low in zip(parts, lows, strict=True)]
        if np.prod(shape) <= 8 * len(parts[0]):  # few enough to count without sorting
            index = np.zeros(len(parts[0]), np.int64)
            for part, low, size in zip(parts, lows, shape, strict=True):
                if size > 1:
                    index *= size
                    index += part - low
            kept = np.flatnonzero(np.bincount(index))
            return key(*np.add(np.unravel_index(kept, shape), np.c_[lows])), index, kept
    keys, index = np.unique(key(*parts), return_inverse=True)
    return keys, index, slice(None)
