"""Rows with their scores, as lists, comparisons and figures read them.

A result holds views of the caller's columns, which may have changed since it was computed. So each
row that is shown or listed is scored once more, and must give its stored interval.
"""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ebci._base.contract import Contract, Moments, Posterior
from ebci._base.scoring import Outcome, Scoring, score_rows
from ebci._base.summary import status_counts
from ebci._inputs import Origin
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores
from ebci._utils.status import Status
from ebci._utils.types import Column, Counts, Floats, Mask

# Few rows are solved exactly and many through tables, which agree far more closely than this.
AGREEMENT = 1e-8


class ChangedInputError(ValueError):
    pass


class Scored:
    """A model, rows, and the scores that it gave them."""

    positions: Counts | None = None
    """Where the rows are in the input, if they are a copy of a part of it."""
    labels: tuple[str, Column] | None = None
    """A heading and a name for each row of the whole input, if the rows came with names."""

    def __init__(self, model: Contract, rows: Rows, origin: Origin, outcome: Outcome) -> None:
        self.model, self.rows, self.origin = model, rows, origin
        self.scores, self.tally, self.settings, self.selected = outcome

    def needed_to(self, purpose: str) -> Self:
        """These rows, unless none has an interval."""
        statuses = self.tally.statuses
        if not self.rows.size:
            raise ValueError(f"There is nothing to {purpose}: the result has no rows.")
        if statuses[Status.MISSING] + statuses[Status.INVALID] == self.rows.size:
            raise ValueError(
                f"There is nothing to {purpose}: no row has an interval. Rows: "
                f"{status_counts(statuses)}. Check the input for missing or impossible values."
            )
        return self

    def take(self, chosen: Counts, scores: Scores | None = None) -> "Scored":
        """A copy of some rows, which later changes cannot reach, with these or their own scores."""
        rows = self.rows.take(chosen)
        if self.positions is None:  # a copy cannot have changed
            self.check(chosen, self.rescore(rows=rows))
        outcome = Outcome(scores or self.scores.take(chosen), self.tally, self.settings)
        part = Scored(self.model, rows, self.origin, outcome)
        part.positions = chosen if self.positions is None else self.positions[chosen]
        part.labels = self.labels
        return part

    def check(self, chosen: Counts | slice, fresh: Scores) -> None:
        """Raise unless `fresh`, new scores of the chosen rows, agree with the stored ones."""
        stored = self.scores.take(chosen)
        pairs: Any = zip(stored, fresh, strict=True)
        if all((old == new).all() for old, new in pairs):
            return
        if isinstance(chosen, slice):
            chosen = np.arange(chosen.start, chosen.stop)
        if self.selected is not None:
            _, here, there = np.intersect1d(chosen, self.selected.positions, return_indices=True)
            stored = self.scores.take(chosen)
            stored.put(here, self.selected.ordinary.take(there))
        same = fresh.status == stored.status
        for old, new in zip(stored[:3], fresh[:3], strict=True):
            odd = np.flatnonzero(old != new)
            with np.errstate(invalid="ignore", over="ignore"):
                slack = AGREEMENT * (stored.upper[odd] - stored.lower[odd])
                slack = np.nan_to_num(slack, posinf=0) + 4 * np.abs(np.spacing(old[odd]))
                same[odd] &= (np.abs(old[odd] - new[odd]) <= slack) | np.isnan(old[odd])
        if not same.all():
            raise ChangedInputError(
                f"The input has changed since this result was computed: row {chosen[same.argmin()]}"
                " (counting from 0) is not as it was. A result refers to its input without copying "
                "it. Compute the result again, or compute it from a copy."
            )

    def checked(self) -> Self:
        """These rows, once all are known to be as they were scored."""
        if self.positions is None:
            for rows in self.rows.chunks(self.rows.chunk_length):
                self.check(rows.span, self.rescore(rows=rows))
        return self

    def rescore(self, *, method: str | None = None, rows: Rows | None = None) -> Scores:
        """Score the rows again, perhaps by another method, with no allowance for selection."""
        scoring = Scoring(self.settings.alpha, method or self.settings.method, on_invalid="flag")
        return score_rows(self.model, rows or self.rows, scoring).scores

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
        """The effects' posterior. It is lazy, so it gets a copy of the rows."""
        return self.model._posterior(self.take(np.arange(self.rows.size)).rows)

    @cached_property
    def baseline(self) -> Floats:
        baseline = np.empty(self.rows.size)
        for rows in self.checked().rows.chunks(self.rows.chunk_length):
            baseline[rows.span] = self.model._moments(rows).baseline
        return baseline

    @cached_property
    def moments(self) -> Moments:
        parts = map(self.model._moments, self.rows.chunks(self.rows.chunk_length))
        return Moments(*map(np.concatenate, zip(*parts, strict=True)))
