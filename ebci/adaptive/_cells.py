"""Rows gathered into cells of like estimate and error. All later work is on the cells alone."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ebci._base.passes import KeyedSums
from ebci._utils.types import Codes, Counts, Floats, Mask

_NOISE_KEPT = np.sqrt(1 - 0.25**2 / 12)  # a cell a quarter wide hides the rest (Sheppard)


def by_code(values: Mapping[int, Any], shape: Any, others: Any = np.nan) -> Floats:
    """An entry for each group, with `others` for those that are left out."""
    array = np.full(shape, others)
    array[list(values)] = list(values.values())
    return array


def _runs(group: Any) -> Iterator[tuple[int, slice]]:
    starts = np.flatnonzero(np.diff(group, prepend=-2, append=-2)).tolist()
    return ((int(group[first]), slice(first, end)) for first, end in pairwise(starts))


class Sample(NamedTuple):
    """Rows on the scale of the shrinkage. A field that is the same for all rows is a scalar."""

    y: Floats
    error: Floats
    baseline: Any
    """The offset and the regression on the covariates, to which each group adds its own shift."""
    df: Any
    group: Codes

    def take(self, rows: Any) -> "Sample":
        return Sample._make([field[rows] if np.ndim(field) else field for field in self])

    @np.errstate(all="ignore")
    def usable(self, shift: Any) -> Mask:
        """The rows that have a group, and lie a finite number of errors from the baseline."""
        z = (self.y - self.baseline - shift) / self.error
        known = (self.error > 0) & (self.error < np.inf)
        return np.asarray((abs(z) < 1e99) & known & (self.group >= 0))

    def by_group(self, rows: Counts) -> Iterator[tuple[int, Counts]]:
        """Each group that some of these positions belong to, and those positions."""
        rows = rows[np.argsort(self.group[rows], kind="stable")]
        return ((group, rows[span]) for group, span in _runs(self.group[rows]))

    def cells(self, shift: Any, threshold: Any = 0.0) -> "Cells":
        """A cell for each row, measured from its baseline plus `shift`."""
        baseline = self.baseline + shift
        z, null = (self.y - baseline) / self.error, (threshold - baseline) / self.error
        # A tenth more for error in the moderation; rounded, as in the scorer's table.
        inverse_df = np.rint(140 / np.maximum(self.df, 1)) / 128
        fields: Any = 1.0, z, self.error, null, baseline, inverse_df, 0.0
        return Cells(*(f if np.ndim(f) else np.broadcast_to(f, z.shape) for f in fields))


class Cells(NamedTuple):
    """One group's cells in order of their errors: the number of rows, and means over those."""

    rows: Floats
    z: Floats
    """The estimate's distance from the baseline, in standard errors."""
    error: Floats
    null: Floats
    """The same distance for zero, or for a list's threshold."""
    baseline: Floats
    inverse_df: Floats
    error_level: Floats
    """Numbers the ranges of the error, four to each doubling."""

    def take(self, cells: Any) -> "Cells":
        return Cells._make([field[cells] for field in self])

    def quantile(self, values: Floats, share: Any, weights: Any = 1) -> Any:
        order = np.argsort(values, kind="stable")
        mass = (self.rows * weights)[order]
        return np.interp(np.multiply(share, mass.sum()), mass.cumsum() - mass / 2, values[order])

    def median(self, values: Floats) -> float:
        """The middle row's value. `quantile` would blend in the next cell, however far away."""
        order = np.argsort(values)
        return float(values[order[np.searchsorted(self.rows[order].cumsum(), self.rows.sum() / 2)]])

    def mean(self, values: Any) -> float:
        return float(self.rows @ values / self.rows.sum())

    def estimate(self) -> Floats:
        """Measured from the null."""
        return (self.z - self.null) * self.error

    def informative(self) -> Mask:
        """Marks all cells but placeholders, whose errors dwarf the most precise tenth's."""
        return np.asarray(self.error <= 1e3 * self.quantile(self.error, 0.1))


class CellSums(KeyedSums):
    """The sums of the fields of `Cells`, and of any extra columns, under the keys of `gather`."""

    def means(self) -> tuple[Cells, Counts, Floats]:
        """The cells of all groups, the group of each, and the means of the extra columns."""
        keys, sums = self.in_order()
        rows, means, error_level = sums[0], sums[1:] / sums[0], 1.0 * (keys >> 21 & 0x1FFF)
        means[:3] *= np.c_[[1 / _NOISE_KEPT, _NOISE_KEPT, 1 / _NOISE_KEPT]]
        return Cells._make([rows, *means[:5], error_level]), keys >> 34, means[5:]

    def by_group(self) -> dict[int, Cells]:
        cells, group, _ = self.means()
        return {code: cells.take(span) for code, span in _runs(group)}


@np.errstate(all="ignore")
def gather(
    sample: Sample, shift: Floats, unit: Floats, threshold: Any = 0.0, extra: Sequence[Floats] = ()
) -> CellSums:
    """Sum the usable rows by cell. `shift` and `unit` are by group; a NaN shift leaves it out."""
    own = sample.group if len(shift) > 1 else 0
    rows, ratio = sample.cells(shift[own], threshold), sample.error / (0.93 * unit[own])
    # The leading bits of a double are a logarithm: 4 cells to each doubling of the error, and 32
    # to each doubling of |z| + 8, so that they are a quarter wide up to |z| = 8.
    size = abs(rows.z) + 8
    place = (size.view(np.int64) >> 47) - (0x402 << 5)
    place = (place ^ rows.z.view(np.int64) >> 63) + (1 << 15)
    # From its high bits down, a key holds the group, the error's level, z, and z - null.
    keys = sample.group.astype(np.int64) << 34 | ratio.view(np.int64) >> 50 << 21 | place << 5
    if np.ndim(sample.baseline) or np.ndim(threshold):  # then z does not tell z - null
        keys |= (2 * np.clip(rows.z - rows.null, -5, 5) + 11).astype(np.int64)
    usable = (size < 1e100) & (ratio > 1e-100) & (ratio < 1e100) & (sample.group >= 0)
    kept = slice(None) if usable.all() else usable
    return CellSums(keys[kept], [column[kept] for column in (*rows[:6], *extra)])
