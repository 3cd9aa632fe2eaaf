"""Rows whose interval clears a threshold, allowing for their being picked for that.

A list of k rows out of n gets intervals at level alpha * k / n (Benjamini and Yekutieli, 2005).
Those are longer, so some rows no longer clear the threshold, and k falls. The list is settled once
each of its rows clears the threshold at the level that the list's own length sets.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ebci._base import selection as _selection
from ebci._base.decisions import columns
from ebci._base.decisions.scales import Scale, carry_back, inverse
from ebci._base.decisions.scored import Scored
from ebci._base.summary import Summary, percent, rows_table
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
        self.listing = listing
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
        mask = np.zeros(self.listing.scored.settings.size, bool)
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
        return columns.frame(self.listing.scored, {"row": self.rows, **self._columns()}, labels)

    def _outline(self) -> Summary:
        scored, claim = self.listing.scored, self.listing.claim
        if not len(self):
            return Summary(
                self.listing.claim, [], "No interval does once the selection is allowed for."
            )
        note = (
            "The intervals allow for the selection. They aim for at most "
            f"{percent(scored.settings.alpha)} of them to miss their effect on average, "
            "which also bounds the share of rows that are listed wrongly."
        )
        table = rows_table(self._columns(), scored.origin.index, self.rows)
        return Summary(claim, [], note, table)

    def summary(self) -> str:
        """How many rows are listed, the first of them, and what the list promises."""
        return self._outline().text()

    def __repr__(self) -> str:
        return f"<Selection: {self.listing.claim}>"

    def _repr_html_(self) -> str:
        return self._outline().html()


class _Search:
    """Looks for the settled list, as positions in the input."""

    def __init__(
        self, scored: Scored, clears: Callable[[Scores, Counts], Mask], within_groups: bool
    ) -> None:
        self.scored, self.clears = scored, clears
        rows = scored.rows
        self.groups = scored.model.layout.group_count if within_groups else 0
        self.pools = Rows(rows.size, {}, group=rows.group, unseen=rows.unseen)
        self.everyone = np.flatnonzero(scored.present)
        self.totals = self.count(self.everyone)

    def count(self, listed: Counts) -> Counts:
        status = self.scored.scores.status[listed]
        pools = self.pools.take(listed) if self.groups else Rows(len(listed), {})
        return np.asarray(_selection.count(pools, np.ones(1, bool), status, self.groups)[0])

    def levels(self, listed: Counts, positions: Counts) -> Floats:
        """The level that the list sets for each of `positions`."""
        counts, alpha = np.stack([self.count(listed), self.totals]), self.scored.settings.alpha
        if self.groups:
            return _selection.levels(self.pools.take(positions), counts, alpha)
        return np.broadcast_to(_selection.levels(Rows(1, {}), counts, alpha), len(positions))

    def score(self, positions: Counts, levels: Floats) -> Scores:
        scored = self.scored

        def at_level(chosen: Counts, level: float) -> Scores:
            rows = scored.rows if len(chosen) == scored.rows.size else scored.rows.take(chosen)
            return scored.rescore(method=scored.model.selection_method, alpha=level, rows=rows)

        if levels.size and levels.min() == levels.max():
            return at_level(positions, float(levels[0]))
        scores, order = Scores.empty(len(positions)), np.argsort(levels, kind="stable")
        distinct, starts = np.unique(levels[order], return_index=True)
        for level, same in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
            scores.put(same, at_level(positions[same], level))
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

    def settle(self) -> Counts:
        everyone = self.everyone
        listed = self.prune(everyone)
        # A stricter level can shrink less, so that a far outlier passes which at first did not.
        while True:
            passing = everyone[self.passes(everyone, self.levels(listed, everyone))]
            if len(passing) <= len(listed) or len(longer := self.prune(passing)) <= len(listed):
                return listed
            listed = longer


def select(
    scored: Scored, side: str, threshold: Any, scale: Scale | None, within_groups: bool
) -> Selection:
    """`side` is "above", "below" or "apart from"."""
    check_switch("within_groups", within_groups)
    undo = inverse(scale, scored)
    scored.check()
    if isinstance(threshold, str) and threshold == "baseline":
        limits, name = undo(scored.moments.baseline), "the baseline"
    elif isinstance(threshold, str) or np.ndim(threshold):
        values = as_column(columns.column(scored, threshold, "threshold"), "threshold")
        limits, name = values.astype(np.float64), "their threshold"
    else:
        limit = number("threshold", np.asarray(threshold).item())
        if not np.isfinite(limit):
            raise ValueError(f"threshold must be a finite number, not {limit}")
        limits, name = np.array(limit), f"{limit:.6g}"

    def clears(scores: Scores, positions: Counts) -> Mask:
        _, lower, upper = carry_back(undo, scores.estimate, scores.lower, scores.upper)
        limit = limits[positions] if limits.ndim else limits
        if side == "apart from":
            return (lower > limit) | (upper < limit)
        return lower > limit if side == "above" else upper < limit

    search = _Search(scored, clears, within_groups)
    listed = search.settle()
    level = search.levels(listed, listed).copy()
    scores = search.score(listed, level)
    picked = replace(scored, rows=scored.rows.take(listed), scores=scores, positions=listed)
    claim = f"{len(listed):,} of {len(search.everyone):,} rows lie {side} {name}"
    return Selection(Listing(picked, scale, claim, None if limits.ndim else float(limits)), level)
