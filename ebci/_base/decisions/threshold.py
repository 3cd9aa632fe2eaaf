"""Rows whose interval clears a threshold, allowing for their being picked for that.

A list of k rows out of n gets intervals at level alpha * k / n (Benjamini and Yekutieli, 2005).
Those are longer, so some rows no longer clear the threshold, and k falls. The list is settled once
each of its rows clears the threshold at the level that the list's own length sets.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ebci._base import selection
from ebci._base.contract import Listed
from ebci._base.decisions import columns
from ebci._base.decisions.scales import Inverse, Scale, carry_back, carry_forward, inverse
from ebci._base.decisions.scored import Scored
from ebci._base.summary import Summarised, Summary, percent, rows_table
from ebci._utils.arrays import read_only
from ebci._utils.numeric import as_column
from ebci._utils.options import check_switch, number
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores
from ebci._utils.status import Status
from ebci._utils.types import Counts, Floats, Mask, Statuses


class Listing(NamedTuple):
    """The listed rows, and what they were listed for."""

    scored: Scored
    whole: Scored
    """All the rows that they were picked from."""
    scale: Scale | None
    claim: str
    limit: float | None
    """The threshold, if it is one number."""


class Selection(Summarised):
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

    def __init__(self, listing: Listing, level: Floats) -> None:
        self._listing = listing
        scored, scale = listing.scored, listing.scale
        assert scored.positions is not None
        found = carry_back(inverse(scale, scored), *scored.scores[:3])
        self.estimate, self.lower, self.upper = map(read_only, found)
        self.rows: Counts = read_only(scored.positions)
        self.status: Statuses = read_only(scored.scores.status)
        self.level = read_only(level)

    @property
    def mask(self) -> Mask:
        mask = np.zeros(self._listing.scored.settings.size, bool)
        mask[self.rows] = True
        return mask

    def __len__(self) -> int:
        return len(self.rows)

    def _columns(self) -> dict[str, Any]:
        names = ("estimate", "lower", "upper", "level", "status")
        return {name: getattr(self, name) for name in names}

    def to_frame(self, *, labels: Any = None) -> Any:
        """The listed rows as the kind of table that came in, with their index and positions.

        `labels` adds their names: a column of the input's table, or a value for each input row.
        """
        return columns.frame(self._listing.scored, {"row": self.rows, **self._columns()}, labels)

    def _outline(self) -> Summary:
        scored, claim = self._listing.scored, self._listing.claim
        if not len(self):
            return Summary(claim, note="No interval does once the selection is allowed for.")
        note = (
            f"The list aims for at most {percent(scored.settings.alpha)} of its rows to be listed "
            "wrongly, on average, and for as few of its intervals to miss their effect. The "
            "intervals allow for the selection."
        )
        if hasattr(scored.model, "prior"):
            note += " They are calibrated apart from the list, and may reach across the threshold."
        table = rows_table(self._columns(), columns.row_names(scored), self.rows)
        return Summary(claim, note=note, table=table)

    def __repr__(self) -> str:
        return f"<Selection: {self._listing.claim}>"


class _Search:
    """Looks for the settled list. Lists are positions in the input, and levels are by pool."""

    def __init__(
        self, scored: Scored, clears: Callable[[Scores, Any], Mask], within_groups: bool
    ) -> None:
        self.model, self.rows, self.alpha = scored.model, scored.rows, scored.settings.alpha
        self.clears, self.within_groups = clears, within_groups
        self.usable = selection.usable(scored.scores.status)
        if within_groups:
            groups = self.model._layout.group_count
            self.pools = selection.pools(self.rows, groups)
            self.totals = np.bincount(self.pools[self.usable], minlength=groups + 1)
        else:
            self.pools = np.broadcast_to(0, self.rows.size)
            self.totals = np.array([np.count_nonzero(self.usable)])

    def levels(self, listed: Counts) -> Floats:
        picked = np.bincount(self.pools[listed[self.usable[listed]]], minlength=len(self.totals))
        return selection.levels(np.stack([picked, self.totals]), self.alpha, True)

    def score(self, rows: Rows, where: Counts | slice, levels: Floats) -> Scores:
        each = levels[self.pools[where]] if self.within_groups else levels.repeat(rows.size)
        self.model._score_selected(rows, self.alpha, each, scores := Scores.empty(rows.size))
        return scores

    def passes(self, rows: Rows, where: Counts | slice, levels: Floats) -> Mask:
        scores = self.score(rows, where, levels)
        # An empty set has no length, and so would clear anything.
        return np.asarray(self.clears(scores, where) & (scores.status != Status.EMPTY.value))

    def screen(self, levels: Floats) -> Counts:
        """All the rows that pass. Groups' own levels are costly to set up, so take one chunk."""
        chunks = self.rows.chunks(self.rows.size if np.ptp(levels) else self.rows.chunk_length)
        return np.flatnonzero(np.concatenate([self.passes(c, c.span, levels) for c in chunks]))

    def prune(self, listed: Counts) -> Counts:
        """Drop rows until all that are left pass at their own level."""
        before = np.zeros(len(self.totals))
        while (moved := ((levels := self.levels(listed)) != before)[self.pools[listed]]).any():
            keep, again = ~moved, listed[moved]
            keep[moved] = self.passes(self.rows.take(again), again, levels)
            listed, before = listed[keep], levels
        return listed

    def settle(self) -> Listed:
        listed = self.prune(self.screen(np.full(len(self.totals), self.alpha)))
        # A stricter level can shrink less, so that a far outlier passes which at first did not.
        while len(passing := self.screen(levels := self.levels(listed))) > len(listed):
            if len(longer := self.prune(passing)) <= len(listed):
                break
            listed = longer
        scores = self.score(self.rows.take(listed), listed, levels)
        return Listed(listed, scores, levels[self.pools[listed]])


def thresholds(scored: Scored, threshold: Any, undo: Inverse = np.asarray) -> tuple[Floats, str]:
    """One threshold for all rows (with no dimensions) or one for each, and the words for it."""
    if isinstance(threshold, str) and threshold == "baseline":
        return undo(scored.baseline), "the baseline"
    if isinstance(threshold, str) or np.ndim(threshold):
        values = as_column(columns.column(scored, threshold, "threshold"), "threshold")
        return values.astype(np.float64), "their threshold"
    limit = number("threshold", np.asarray(threshold).item())
    if not np.isfinite(limit):
        raise ValueError(f"threshold must be a finite number, not {limit}")
    return np.array(limit), f"{limit:.6g}"


def select(
    scored: Scored, side: str, threshold: Any, scale: Scale | None, within_groups: bool
) -> Selection:
    """`side` is "above", "below" or "apart from"."""
    check_switch("within_groups", within_groups)
    undo = inverse(scale, scored.needed_to("list").checked())
    limits, name = thresholds(scored, threshold, undo)

    def clears(scores: Scores, where: Counts | slice) -> Mask:
        _, lower, upper = carry_back(undo, *scores[:3])
        limit = limits[where] if limits.ndim else limits
        if side == "apart from":
            return (lower > limit) | (upper < limit)
        return lower > limit if side == "above" else upper < limit

    found = None
    if hasattr(scored.model, "prior"):
        own, rises = (limits, True) if scale is None else carry_forward(undo, limits, scored.scores)
        facing = side if rises else {"above": "below", "below": "above"}.get(side, side)
        found = scored.model._list(scored.rows, facing, own, scored.settings.alpha, within_groups)
    listed, scores, level = found or _Search(scored, clears, within_groups).settle()
    claim = f"{len(listed):,} of {np.count_nonzero(scored.present):,} rows lie {side} {name}"
    limit = None if limits.ndim else float(limits)
    return Selection(Listing(scored.take(listed, scores), scored, scale, claim, limit), level)
