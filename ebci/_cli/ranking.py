"""Finds the highest and lowest rows of a file, holding only those in memory."""

import operator
from functools import reduce
from typing import NamedTuple

import numpy as np

from ebci._base.model import BaseModel
from ebci._base.scoring import Scoring, count_selection, score_rows
from ebci._cli.chunks import SpooledRows
from ebci._utils.rows import Rows
from ebci._utils.status import Status
from ebci._utils.types import Counts, Floats, Mask

_UNRANKED = (Status.MISSING.value, Status.INVALID.value, Status.NO_INFORMATION.value)


class Selection(NamedTuple):
    """The positions of the selected rows in order, and the totals of `count_selection`."""

    positions: Counts
    counts: Counts


class _Lowest:
    """The positions of the lowest values so far. Of equal values, the earliest rows win."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._values: Floats = np.empty(0)
        self.positions: Counts = np.empty(0, np.int64)

    def offer(self, values: Floats, positions: Counts) -> None:
        if not self._count:
            return
        values = np.concatenate([self._values, values])
        positions = np.concatenate([self.positions, positions])
        if len(values) > self._count:
            limit = np.partition(values, self._count - 1)[self._count - 1]
            kept = values < limit
            kept[np.flatnonzero(values == limit)[: self._count - kept.sum()]] = True
            values, positions = values[kept], positions[kept]
        self._values, self.positions = values, positions


def select(
    model: BaseModel, batches: SpooledRows, top: int, bottom: int, method: str, alpha: float
) -> Selection:
    """Rank by the estimates that `method` gives."""
    highest, lowest = _Lowest(top), _Lowest(bottom)
    for rows in batches:
        scoring = Scoring(alpha, method, on_invalid="flag")
        scores = score_rows(model, rows, scoring, size=batches.size).scores
        ranked = np.flatnonzero(~np.isin(scores.status, _UNRANKED) & ~np.isnan(scores.estimate))
        highest.offer(-scores.estimate[ranked], rows.start + ranked)
        lowest.offer(scores.estimate[ranked], rows.start + ranked)
    positions = np.union1d(highest.positions, lowest.positions)
    counts = (count_selection(model, rows, mask_of(positions, rows)) for rows in batches)
    return Selection(positions, reduce(operator.add, counts))


def mask_of(positions: Counts, rows: Rows) -> Mask:
    first, last = np.searchsorted(positions, [rows.start, rows.start + rows.size])
    mask = np.zeros(rows.size, bool)
    mask[positions[first:last] - rows.start] = True
    return mask
