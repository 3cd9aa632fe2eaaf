"""Scores rows, and keeps them with their scores for results, lists, comparisons and figures."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ebci._base import selection
from ebci._base.contract import Contract, NoPriorError, Posterior
from ebci._base.passes import MemorySource, Totals, score_in_blocks, thread_count
from ebci._base.rules import refuse_invalid
from ebci._base.summary import status_counts
from ebci._inputs import Origin
from ebci._utils.options import check_alpha, check_choice, check_switch, flags_invalid
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Status, Tally
from ebci._utils.types import Column, Counts, Floats, Mask

# Few rows are solved exactly and many through tables, which agree far more closely than this.
AGREEMENT = 1e-8
_INVALID, _NO_ORIGIN = Status.INVALID.value, Origin()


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


class ChangedInputError(ValueError):
    pass


@dataclass(eq=False)
class Scored:
    """A model, rows, and the scores that it gave them."""

    model: Contract
    rows: Rows
    scores: Scores
    tally: Tally
    settings: Settings
    origin: Origin = _NO_ORIGIN
    borrowed: bool = False
    """Whether the rows are views of the user's columns, which may change. If so, each row that is
    shown or listed is scored once more, and must give its stored interval."""
    selected: tuple[Counts, Scores] | None = None
    """The positions of the rows that were scored as selected, and their scores before that."""
    positions: Counts | None = None
    """Where the rows are in the input, if they are a copy of a part of it."""
    labels: tuple[str, Column] | None = None
    """A heading and a name for each row of the whole input, if the rows came with names."""

    def needed_to(self, purpose: str) -> Self:
        """Return these rows, or refuse the `purpose`, such as "list", if none has an interval."""
        statuses = self.tally.statuses
        if not self.rows.size:
            raise ValueError(f"There is nothing to {purpose}: the result has no rows.")
        if statuses[Status.MISSING] + statuses[Status.INVALID] == self.rows.size:
            raise ValueError(
                f"There is nothing to {purpose}: no row has an interval. Rows: "
                f"{status_counts(statuses)}. Check the input for missing or impossible values."
            )
        return self

    def take(self, chosen: Counts) -> "Scored":
        """A copy of some rows, which later changes cannot reach."""
        rows, scores = self.rows.take(chosen), self.scores.take(chosen)
        if self.borrowed:
            self.check(chosen, self.rescore(rows).scores)
        positions = chosen if self.positions is None else self.positions[chosen]
        part = Scored(self.model, rows, scores, self.tally, self.settings, self.origin)
        return replace(part, positions=positions, labels=self.labels)

    def checked(self) -> Self:
        """Raise if the user's columns have changed, else return rows that need no more checks."""
        if not self.borrowed:
            return self
        for rows in self.rows.chunks(self.rows.chunk_length):
            self.check(rows.span, self.rescore(rows).scores)
        return replace(self, borrowed=False)

    def check(self, chosen: Counts | slice, fresh: Scores) -> None:
        """Raise unless `fresh`, new scores of the chosen rows, agree with the stored ones."""
        stored = self.scores.take(chosen)
        pairs = zip(stored, fresh, strict=True)
        odd = np.flatnonzero(np.any([old != new for old, new in pairs], axis=0))
        positions = chosen.start + odd if isinstance(chosen, slice) else chosen[odd]
        stored, fresh = stored.take(odd), fresh.take(odd)
        if self.selected is not None:
            _, here, there = np.intersect1d(positions, self.selected[0], return_indices=True)
            stored.put(here, self.selected[1].take(there))
        with np.errstate(invalid="ignore", over="ignore"):
            slack: Any = np.nan_to_num(AGREEMENT * (stored.upper - stored.lower), posinf=0)
            close = np.isclose(fresh[:3], stored[:3], rtol=1e-15, atol=0, equal_nan=True)
            close |= abs(np.subtract(fresh[:3], stored[:3])) <= slack
        if (changed := positions[~close.all(axis=0) | (fresh.status != stored.status)]).size:
            raise ChangedInputError(
                f"The input has changed since this result was computed: row {changed[0]} (counting "
                "from 0) is not as it was. A result refers to its input without copying it. "
                "Compute the result again, or compute it from a copy."
            )

    def rescore(self, rows: Rows, method: str | None = None, size: int = 0) -> "Scored":
        """Score rows again, perhaps by another method, with no allowance for selection."""
        scoring = Scoring(self.settings.alpha, method or self.settings.method, on_invalid="flag")
        return score_rows(self.model, rows, scoring, size=size)

    @property
    def present(self) -> Mask:
        """Which rows have an interval."""
        return ~np.isnan(self.scores.estimate)

    @cached_property
    def raw(self) -> Floats:
        """Each row's own estimate; NaN if it carries no information."""
        values = self.model._raw(self.rows)
        values[(self.scores.status == Status.NO_INFORMATION.value) | ~self.present] = np.nan
        return values

    @property
    def sizes(self) -> Floats:
        """The standard errors, exposures or trials."""
        given = getattr(self.rows.values, self.model._roles[1])
        return np.ones(self.rows.size) if given is None else np.asarray(given, np.float64)

    @cached_property
    def posterior(self) -> Posterior:
        """The effects' posterior. It is lazy, so it must not hold borrowed rows."""
        if not self.model._posterior_columns:
            raise NoPriorError(self.model.family)
        own = self.take(np.arange(self.rows.size)) if self.borrowed else self
        return self.model._posterior(own.rows)

    @cached_property
    def baseline(self) -> Floats:
        baseline = np.empty(self.rows.size)
        for rows in self.checked().rows.chunks(self.rows.chunk_length):
            baseline[rows.span] = self.model._moments(rows).baseline
        return baseline

    def moments(self) -> Floats:
        """The rows' baselines, errors and spreads."""
        chunks = self.rows.chunks(self.rows.chunk_length)
        return np.hstack([self.model._moments(rows)[:3] for rows in chunks])


def score_rows(
    model: Contract,
    rows: Rows,
    scoring: Scoring,
    scores: Scores | None = None,
    size: int = 0,
    counts: Totals | None = None,
) -> Scored:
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
    # Twice a pass's length fills a huge page of each output, so threads never share one.
    length = 2 * rows.chunk_length
    tally = score_in_blocks(model._score_chunk, rows, settings, scores, length, threads)
    if not flag and tally.statuses[_INVALID]:
        refuse_invalid(MemorySource(rows), model._rules, model._layout)
    if selected is None or not selected.any():
        return Scored(model, rows, scores, tally, settings)

    groups, status = model._layout.group_count, scores.status
    sizes, sums = counts or (selection.count(rows, selected, status, groups), None)
    positions = np.flatnonzero(selected & (status != Status.MISSING.value) & (status != _INVALID))
    picked = rows.take(positions)
    ordinary, adjusted = Scores.empty(picked.size), Scores.empty(picked.size)
    tally -= score_in_blocks(model._score_chunk, picked, settings, ordinary, length, threads)
    levels = selection.levels(sizes, alpha, within_groups)[selection.pools(picked, groups)]
    tally += model._score_selected(picked, settings.alpha, levels, adjusted, sums)
    scores.put(positions, adjusted)
    tally = tally._replace(selected=picked.size)
    return Scored(model, rows, scores, tally, settings, selected=(positions, ordinary))


def count_selection(model: Contract, rows: Rows, selected: Mask) -> Totals:
    """For one part of an input, `selection.count` and the family's sums over the selected rows."""
    status = score_rows(model, rows, Scoring(on_invalid="flag")).scores.status
    sizes = selection.count(rows, selected, status, model._layout.group_count)
    return Totals([sizes, model._sum_selected(rows.take(np.flatnonzero(selected)))])
