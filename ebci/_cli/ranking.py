"""Finds the highest and lowest rows of a file, holding only those in memory."""

import numpy as np

from ebci._base.model import BaseModel
from ebci._base.passes import map_in_order
from ebci._base.scoring import Scoring, count_selection, score_rows
from ebci._cli.spool import SpooledRows
from ebci._utils.rows import Rows
from ebci._utils.status import Status
from ebci._utils.types import Counts, Floats, Mask


def _lowest(count: int, *parts: tuple[Floats, Counts]) -> tuple[Floats, Counts]:
    """The lowest values and their positions. Of equal values, the earliest rows win."""
    values, positions = map(np.concatenate, zip(*parts, strict=True))
    limit = np.partition(values, count)[count] if len(values) > count else np.inf
    near = np.flatnonzero(values <= limit)
    kept = near[np.argsort(values[near], kind="stable")[:count]]
    return values[kept], positions[kept]


def select(
    model: BaseModel, batches: SpooledRows, top: int, bottom: int, scoring: Scoring, threads: int
) -> tuple[Counts, Counts]:
    """The positions of the selected rows in order, and the total of `count_selection`."""

    def score(rows: Rows) -> tuple[Floats, Counts]:
        scores = score_rows(model, rows, scoring, size=batches.size).scores
        ranked = (scores.status != Status.NO_INFORMATION.value) & ~np.isnan(scores.estimate)
        return scores.estimate[ranked], rows.start + np.flatnonzero(ranked)

    highest = lowest = np.empty(0), np.empty(0, np.int64)
    for estimates, positions in map_in_order(score, batches, threads):
        highest = _lowest(top, highest, (-estimates, positions))
        lowest = _lowest(bottom, lowest, (estimates, positions))
    positions = np.union1d(highest[1], lowest[1])
    return positions, batches.total(
        lambda rows: count_selection(model, rows, mask_of(positions, rows))
    )


def mask_of(positions: Counts, rows: Rows) -> Mask:
    first, last = np.searchsorted(positions, [rows.start, rows.start + rows.size])
    mask = np.zeros(rows.size, bool)
    mask[positions[first:last] - rows.start] = True
    return mask
