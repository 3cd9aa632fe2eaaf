"""Finds the highest and lowest rows of a file, holding only those in memory."""

import numpy as np

from ebci._base.model import BaseModel
from ebci._base.passes import map_in_order
from ebci._base.scoring import Scoring, count_selection, score_rows
from ebci._cli.chunks import SpooledRows
from ebci._utils.rows import Rows
from ebci._utils.status import Status
from ebci._utils.types import Counts, Floats, Mask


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
    model: BaseModel, batches: SpooledRows, top: int, bottom: int, scoring: Scoring, threads: int
) -> tuple[Counts, Counts]:
    """The positions of the selected rows in order, and the total of `count_selection`."""

    def score(rows: Rows) -> tuple[Floats, Counts]:
        scores = score_rows(model, rows, scoring, size=batches.size).scores
        ranked = (scores.status != Status.NO_INFORMATION.value) & ~np.isnan(scores.estimate)
        return scores.estimate[ranked], rows.start + np.flatnonzero(ranked)

    highest, lowest = _Lowest(top), _Lowest(bottom)
    for estimates, positions in map_in_order(score, batches, threads):
        highest.offer(-estimates, positions)
        lowest.offer(estimates, positions)
    positions = np.union1d(highest.positions, lowest.positions)
    return positions, batches.total(
        lambda rows: count_selection(model, rows, mask_of(positions, rows))
    )


def mask_of(positions: Counts, rows: Rows) -> Mask:
    first, last = np.searchsorted(positions, [rows.start, rows.start + rows.size])
    mask = np.zeros(rows.size, bool)
    mask[positions[first:last] - rows.start] = True
    return mask
