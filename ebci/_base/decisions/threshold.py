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
from ebci._base.summary import Summary, percent, rows_table
from ebci._utils.arrays import read_only
from ebci._utils.numeric import as_column
from ebci._utils.options import check_switch, number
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


class Selection:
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
        scores = scored.scores
        found = carry_back(inverse(scale, scored), scores.estimate, scores.lower, scores.upper)
        self.estimate, self.lower, self.upper = map(read_only, found)
        self.rows: Counts = read_only(scored.positions)
        self.status: Statuses = read_only(scores.status)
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
            return Summary(
                self._listing.claim, [], "No interval does once the selection is allowed for."
            )
        note = (
            f"The list aims for at most {percent(scored.settings.alpha)} of its rows to be listed "
            "wrongly, on average, and for as few of its intervals to miss their effect. The "
            "intervals allow for the selection."
        )
        table = rows_table(self._columns(), columns.row_names(scored), self.rows)
        return Summary(claim, [], note, table)

    def summary(self) -> str:
        """How many rows are listed, the first of them, and what the list promises."""
        return self._outline().text()

    def __repr__(self) -> str:
        return f"<Selection: {self._listing.claim}>"

    def _repr_html_(self) -> str:
        return self._outline().html()


class _Search:
    """Looks for the settled list, as positions in the input."""

    def __init__(
        self, scored: Scored, clears: Callable[[Scores, Counts], Mask], within_groups: bool
    ) -> None:
        self.scored, self.clears = scored, clears
        self.groups = scored.model._layout.group_count if within_groups else 0
        self.pools = selection.pools(scored.rows, self.groups) if within_groups else None
        self.usable = selection.usable(scored.scores.status)
        self.everyone = np.flatnonzero(scored.present)
        self.totals = self.count(self.everyone)

    def count(self, listed: Counts) -> Counts:
        usable = self.usable[listed]
        if self.pools is None:
            return np.array([np.count_nonzero(usable)])
        return np.bincount(self.pools[listed[usable]], minlength=self.groups + 1)

    def levels(self, listed: Counts, positions: Counts) -> Floats:
        """The level that the list sets for each of `positions`."""
        counts, alpha = np.stack([self.count(listed), self.totals]), self.scored.settings.alpha
        pools = positions if self.pools is None else self.pools[positions]
        return selection.levels(pools, counts, alpha, self.pools is not None)

    def score(self, positions: Counts, levels: Floats) -> Scores:
        rows, scores = self.scored.rows, Scores.empty(len(positions))
        rows = rows if len(positions) == rows.size else rows.take(positions)
        self.scored.model._score_selected(rows, self.scored.settings.alpha, levels, scores)
        return scores

    def passes(self, positions: Counts, levels: Floats) -> Mask:
        scores = self.score(positions, levels)
        # An empty set has no length, and so would clear anything.
        return np.asarray(self.clears(scores, positions) & (scores.status != Status.EMPTY.value))

    def prune(self, listed: Counts) -> Counts:
        """Drop rows until all that are left pass at their own level."""
        before = np.zeros(len(listed))
        while (moved := (levels := self.levels(listed, listed)) != before).any():
            keep = ~moved
            keep[moved] = self.passes(listed[moved], levels[moved])
            listed, before = listed[keep], levels[keep]
        return listed

    def settle(self) -> Listed:
        everyone = self.everyone
        listed = self.prune(everyone)
        # A stricter level can shrink less, so that a far outlier passes which at first did not.
        while True:
            passing = everyone[self.passes(everyone, self.levels(listed, everyone))]
            if len(passing) <= len(listed) or len(longer := self.prune(passing)) <= len(listed):
                levels = self.levels(listed, listed)
                return Listed(listed, self.score(listed, levels), levels)
            listed = longer


def thresholds(scored: Scored, threshold: Any, undo: Inverse = np.asarray) -> tuple[Floats, str]:
    """One threshold for all rows (with no dimensions) or one for each, and the words for it."""
    if isinstance(threshold, str) and threshold == "baseline":
        return undo(scored.moments.baseline), "the baseline"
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
    undo = inverse(scale, scored)
    limits, name = thresholds(scored, threshold, undo)

    def clears(scores: Scores, positions: Counts) -> Mask:
        _, lower, upper = carry_back(undo, scores.estimate, scores.lower, scores.upper)
        limit = limits[positions] if limits.ndim else limits
        if side == "apart from":
            return (lower > limit) | (upper < limit)
        return lower > limit if side == "above" else upper < limit

    found = None
    if hasattr(scored.model, "prior"):
        own, rises = (limits, True) if scale is None else carry_forward(undo, limits, scored.scores)
        facing = side if rises else {"above": "below", "below": "above"}.get(side, side)
        found = scored.model._list(scored.rows, facing, own, scored.settings.alpha, within_groups)
    listed, scores, level = found or _Search(scored, clears, within_groups).settle()
    # A row that has changed so as to leave the list must be noticed too.
    scored.take(np.flatnonzero(clears(scored.scores, np.arange(scored.rows.size))))
    claim = f"{len(listed):,} of {np.count_nonzero(scored.present):,} rows lie {side} {name}"
    limit = None if limits.ndim else float(limits)
    return Selection(Listing(scored.take(listed, scores), scored, scale, claim, limit), level)
