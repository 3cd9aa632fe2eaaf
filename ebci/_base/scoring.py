"""Hands rows to a model in chunks, on several threads, and allows for selected rows."""

import operator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ebci._base import selection
from ebci._base.contract import Contract
from ebci._base.passes import map_in_order, thread_count
from ebci._base.rules import refuse_invalid
from ebci._utils.options import check_alpha, check_choice, check_switch, flags_invalid
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.status import Status
from ebci._utils.types import Counts, Mask

_INVALID = Status.INVALID.value


class Scoring(NamedTuple):
    """The options that every family's `intervals` takes, in the order of its signature."""

    alpha: float = 0.05
    method: str = "robust"
    selected: Any = None
    """`score_rows` needs a mask; the public calls also take a column's name."""
    within_groups: bool = False
    on_invalid: str = "raise"
    out: Any = None
    workers: int = 1


class Selected(NamedTuple):
    """The rows that were scored as selected, and the scores that they had before."""

    positions: Counts
    ordinary: Scores


class Outcome(NamedTuple):
    scores: Scores
    tally: Tally
    settings: Settings
    selected: Selected | None = None


def score_rows(
    model: Contract,
    rows: Rows,
    scoring: Scoring,
    scores: Scores | None = None,
    size: int = 0,
    counts: Counts | None = None,
) -> Outcome:
    """Score rows, into `scores` if those are given.

    For one part of a longer input, `size` is the input's length as far as it is known, and `counts`
    the total of `count_selection` over all the parts.
    """
    alpha, method, selected, within_groups, on_invalid, _, workers = scoring
    method = check_choice("method", method, model.methods)
    settings = Settings(check_alpha(alpha), method, size if size > rows.size else rows.size)
    flag, threads = flags_invalid(on_invalid), thread_count(workers)
    check_switch("within_groups", within_groups)
    scores = scores or Scores.empty(rows.size)
    tally = _fill(model, rows, settings, scores, flag, threads)
    if selected is None or not selected.any():
        return Outcome(scores, tally, settings)

    groups, status = model._layout.group_count, scores.status
    if counts is None:
        counts = selection.count(rows, selected, status, groups)
    positions = np.flatnonzero(selected & (status != Status.MISSING.value) & (status != _INVALID))
    picked = rows.take(positions)
    ordinary, adjusted = Scores.empty(picked.size), Scores.empty(picked.size)
    tally -= _fill(model, picked, settings, ordinary, True, threads)
    levels = selection.levels(counts, alpha, within_groups)[selection.pools(picked, groups)]
    tally += model._score_selected(picked, settings.alpha, levels, adjusted)
    scores.put(positions, adjusted)
    tally = tally._replace(selected=picked.size)
    return Outcome(scores, tally, settings, Selected(positions, ordinary))


def count_selection(model: Contract, rows: Rows, selected: Mask) -> Counts:
    """The selected and the usable rows of each group, which add up across parts."""
    status = score_rows(model, rows, Scoring(on_invalid="flag")).scores.status
    return selection.count(rows, selected, status, model._layout.group_count)


def _fill(
    model: Contract, rows: Rows, settings: Settings, scores: Scores, flag: bool, threads: int
) -> Tally:
    # Twice a pass's length fills a huge page of each output, so threads never share one.
    length = 2 * rows.chunk_length
    if rows.size > length:
        fill = partial(_fill_part, model, rows.start, settings, scores, flag)
        return reduce(operator.add, map_in_order(fill, rows.chunks(length), threads))
    tally = model._score_chunk(rows, settings, scores)
    if not flag and tally.statuses[_INVALID]:
        refuse_invalid(rows, model._rules, model._layout)
    return tally


def _fill_part(
    model: Contract, first: int, settings: Settings, scores: Scores, flag: bool, chunk: Rows
) -> Tally:
    return _fill(model, chunk, settings, scores.part(chunk.start - first, chunk.size), flag, 1)
