"""Rows gathered into cells of like estimate and error. All later work is on the cells alone."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ebci._utils.types import Codes, Counts, Floats, Mask

_NOISE_KEPT = np.sqrt(1 - 0.25**2 / 12)  # a cell a quarter wide hides the rest (Sheppard)


class Sample(NamedTuple):
    """Rows on the scale of the shrinkage. A field that is the same for all rows is a scalar."""

    y: Floats
    error: Floats
    baseline: Any
    """The regression on the covariates, to which each group adds its own shift."""
    inverse_df: Any
    group: Codes

    def take(self, rows: Any) -> "Sample":
        return Sample._make([field[rows] if np.ndim(field) else field for field in self])

    def cells(self, shift: Any, threshold: Any = 0.0) -> "Cells":
        """One for each row."""
        baseline = self.baseline + shift
        z, null = (self.y - baseline) / self.error, (threshold - baseline) / self.error
        fields: Any = 1.0, z, self.error, null, baseline, self.inverse_df, 0.0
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

    def take(self, cells: Any) -> "Cells":
        return Cells._make([field[cells] for field in self])

    def quantile(self, values: Floats, share: Any, weights: Any = 1) -> Any:
        order = np.argsort(values, kind="stable")
        mass = (self.rows * weights)[order]
        return np.interp(np.multiply(share, mass.sum()), mass.cumsum() - mass / 2, values[order])

    def mean(self, values: Any) -> float:
        return float(self.rows @ values / self.rows.sum())

    def informative(self) -> Mask:
        """Leaves out placeholders, whose errors dwarf those of the most precise tenth."""
        return np.asarray(self.error <= 1e3 * self.quantile(self.error, 0.1))


class CellSums:
    """Sums over the cells of all groups, which add up across chunks."""

    def __init__(self, keys: Counts, sums: Floats) -> None:
        self.keys, self.group, self.sums = keys, keys >> 34, sums

    def __add__(self, other: "CellSums") -> "CellSums":
        keys, index = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        sums = np.concatenate([self.sums, other.sums], axis=1)
        return CellSums(keys, np.array([np.bincount(index, line, len(keys)) for line in sums]))

    def means(self) -> tuple[Cells, Floats]:
        """The cells of all groups, and the means of any extra columns."""
        rows, means = self.sums[0], self.sums[1:] / self.sums[0]
        means[:3] *= np.c_[[1 / _NOISE_KEPT, _NOISE_KEPT, 1 / _NOISE_KEPT]]
        return Cells._make([rows, *means[:5], 1.0 * (self.keys >> 21 & 0x1FFF)]), means[5:]

    def spans(self) -> dict[int, slice]:
        starts = np.flatnonzero(np.diff(self.group, prepend=-1, append=-2)).tolist()
        return {int(self.group[first]): slice(first, end) for first, end in pairwise(starts)}

    def by_group(self) -> dict[int, Cells]:
        cells = self.means()[0]
        return {group: cells.take(own) for group, own in self.spans().items()}


@np.errstate(all="ignore")
def gather(
    sample: Sample, shift: Floats, unit: Floats, threshold: Any = 0.0, extra: Sequence[Floats] = ()
) -> CellSums:
    """Sum the usable rows by cell. `shift` and `unit` are by group; a NaN shift leaves it out."""
    group, own = sample.group, sample.group if len(shift) > 1 else 0
    rows, ratio = sample.cells(shift[own], threshold), sample.error / (0.93 * unit[own])
    usable = (abs(rows.z) < 1e100) & (ratio > 1e-100) & (ratio < 1e100) & (group >= 0)
    columns = [*rows[1:6], *extra]
    if not usable.all():
        ratio, group, *columns = (column[usable] for column in (ratio, group, *columns))
    z, null = columns[0], columns[2]

    # The leading bits of a double are a logarithm: 4 cells to each doubling of the error, and 32
    # to each doubling of |z| + 8, so that they are a quarter wide up to |z| = 8.
    place = ((abs(z) + 8).view(np.int64) >> 47) - (0x402 << 5)
    parts = [group, ratio.view(np.int64) >> 50, (place ^ z.view(np.int64) >> 63) + (1 << 15)]
    varies = np.ndim(sample.baseline) or np.ndim(threshold)  # then z does not tell z - null
    parts.append((2 * np.clip(z - null, -5, 5) + 11).astype(np.int64) if varies else np.array([0]))
    keys, index, kept = _index_cells(parts)
    count = np.bincount(index)[kept]
    sums = [np.bincount(index, c)[kept] if c.strides[0] else count * c[:1] for c in columns]
    return CellSums(keys, np.array([count, *sums], np.float64))


def _index_cells(parts: list[Any]) -> tuple[Counts, Counts, Any]:
    """The cells' keys in order, a number for each row's cell, and the numbers that are in use."""

    def key(group: Any, level: Any, place: Any, side: Any) -> Any:
        return group.astype(np.int64) << 34 | level << 21 | place << 5 | side

    lows = [part.min(initial=1 << 30) for part in parts]
    shape = [part.max(initial=low) - low + 1 for part, low in zip(parts, lows, strict=True)]
    if np.prod(shape) > 8 * len(parts[0]):  # too many to count without sorting
        return *np.unique(key(*parts), return_inverse=True), slice(None)
    steps = zip(parts, lows, shape, np.cumprod([1, *shape[:0:-1]])[::-1], strict=True)
    index = sum(((p - low) * step for p, low, size, step in steps if size > 1), 0 * parts[1])
    kept = np.flatnonzero(np.bincount(index))
    return key(*np.add(np.unravel_index(kept, shape), np.c_[lows])), index, kept
