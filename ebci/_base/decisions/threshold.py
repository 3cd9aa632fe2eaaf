"""Rows whose interval clears a threshold, allowing for their being picked for that.

A list of k rows out of n gets intervals at level alpha * k / n (Benjamini and Yekutieli, 2005).
Those are longer, so some rows no longer clear the threshold, and k falls. The list is settled once
each of its rows clears the threshold at the level that the list's own length sets.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ebci._base import selection
from ebci._base.contract import Listed
from ebci._base.decisions.columns import column, first_rows, frame
from ebci._base.decisions.scales import BackTransform, Intervals, Scale
from ebci._base.scoring import Scored
from ebci._base.summary import Summary, percent
from ebci._utils.numeric import as_column, read_only
from ebci._utils.options import check_switch, number
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Status
from ebci._utils.types import Counts, Floats, Mask


class Selection(Intervals):
    """The rows whose interval clears a threshold, in the order of the input.

    The figures of `ebci.plot` take it in place of a result.

    Attributes
    ----------
    rows : ndarray of int
        Their positions in the input.
    mask : ndarray of bool
        The same, with one entry per input row.
    estimate, lower, upper, status : ndarray
        One entry per listed row. The intervals allow for the selection.
    level : ndarray
        The alpha at which each listed row's interval was computed.
    """

    _fields = ("estimate", "lower", "upper", "level", "status")

    def __init__(
        self, whole: Scored, side: str, threshold: Any, scale: Scale | None, within_groups: bool
    ) -> None:
        """`side` is "above", "below" or "apart from"."""
        check_switch("within_groups", within_groups)
        scored = whole.needed_to("list").checked()
        undo = BackTransform(scale, scored)
        limits, name = thresholds(scored, threshold, undo)
        rows, scores, level = _find(scored, side, limits, undo, within_groups)
        super().__init__(replace(scored.take(rows), scores=scores), scale)
        self.rows, self.level = read_only(rows), read_only(level)
        self._whole, self._threshold = whole, np.nan if limits.ndim else float(limits)
        total = np.count_nonzero(whole.present)
        self._claim = f"{len(rows):,} of {total:,} rows lie {side} {name}"

    @property
    def mask(self) -> Mask:
        mask = np.zeros(self._whole.rows.size, bool)
        mask[self.rows] = True
        return mask

    def to_frame(self, *, labels: Any = None) -> Any:
        """The listed rows as the kind of table that came in, with their index and positions.

        `labels` adds their names: a column of the input's table, or a value for each input row.
        """
        return frame(self._scored, {"row": self.rows, **self._columns()}, labels)

    def _outline(self) -> Summary:
        if not len(self):
            return Summary(self._claim, note="No interval does once the selection is allowed for.")
        note = (
            f"The list aims for at most {percent(self._scored.settings.alpha)} of its rows to be "
            "listed wrongly, on average, and for as few of its intervals to miss their effect. The "
            "intervals allow for the selection."
        )
        if self._scored.model._posterior_columns:
            note += " They are calibrated apart from the list, and may reach across the threshold."
        return Summary(self._claim, note=note, table=first_rows(self._scored, self._columns()))


def thresholds(
    scored: Scored, threshold: Any, undo: Callable[[Floats], Floats] = np.asarray
) -> tuple[Floats, str]:
    """One threshold for all rows (with no dimensions) or one for each, and the words for it."""
    if isinstance(threshold, str) and threshold == "baseline":
        return undo(scored.baseline), "the baseline"
    if isinstance(threshold, str) or np.ndim(threshold):
        values = as_column(column(scored, threshold, "threshold"), "threshold")
        return values.astype(np.float64), "their threshold"
    limit = number("threshold", np.asarray(threshold).item())
    if not np.isfinite(limit):
        raise ValueError(f"threshold must be a finite number, not {limit}")
    return np.array(limit), f"{limit:.6g}"


def _find(
    scored: Scored, side: str, limits: Floats, undo: BackTransform, within_groups: bool
) -> Listed:
    """The family's own list, or else the settled one. A pool is the rows that share a level."""
    model, rows, alpha = scored.model, scored.rows, scored.settings.alpha
    if model._posterior_columns:
        own, rises = undo.invert(limits, scored.scores)
        facing = side if rises else {"above": "below", "below": "above"}.get(side, side)
        if found := model._list(rows, facing, own, alpha, within_groups):
            return found
    usable, limits = selection.usable(scored.scores.status), np.broadcast_to(limits, rows.size)
    pool, totals = np.broadcast_to(0, rows.size), np.array([np.count_nonzero(usable)])
    if within_groups:
        pool = selection.pools(rows, model._layout.group_count)
        totals = np.bincount(pool[usable], minlength=model._layout.group_count + 1)

    def levels_for(listed: Counts) -> Floats:
        picked = np.bincount(pool[listed[usable[listed]]], minlength=len(totals))
        return selection.levels(np.stack([picked, totals]), alpha, True)

    def score(part: Rows, where: Counts | slice, levels: Floats) -> Scores:
        each = levels[pool[where]] if within_groups else levels.repeat(part.size)
        model._score_selected(part, alpha, each, scores := Scores.empty(part.size))
        return scores

    def clears(part: Rows, where: Counts | slice, levels: Floats) -> Mask:
        _, lower, upper = undo.intervals(scores := score(part, where, levels))
        above = side != "below" and lower > limits[where]
        below = side != "above" and upper < limits[where]
        # An empty set has no length, and so would clear anything.
        return np.asarray(np.logical_or(above, below) & (scores.status != Status.EMPTY.value))

    def screen(levels: Floats) -> Counts:
        """All the rows that clear. Groups' own levels are costly to set up, so take one chunk."""
        chunks = rows.chunks(rows.size if np.ptp(levels) else rows.chunk_length)
        return np.flatnonzero(np.concatenate([clears(each, each.span, levels) for each in chunks]))

    def prune(listed: Counts) -> Counts:
        """Drop rows until all that are left clear the threshold at their own level."""
        before = np.zeros(len(totals))
        while (moved := ((levels := levels_for(listed)) != before)[pool[listed]]).any():
            keep, again = ~moved, listed[moved]
            keep[moved] = clears(rows.take(again), again, levels)
            listed, before = listed[keep], levels
        return listed

    listed = prune(screen(np.full(len(totals), alpha)))
    # A stricter level can shrink less, so that a far outlier clears which at first did not.
    while len(clearing := screen(levels := levels_for(listed))) > len(listed):
        if len(longer := prune(clearing)) <= len(listed):
            break
        listed = longer
    return Listed(listed, score(rows.take(listed), listed, levels), levels[pool[listed]])
