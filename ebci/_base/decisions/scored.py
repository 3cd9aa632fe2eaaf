"""A result's rows, read again after scoring.

A result holds views of the caller's columns, which may have changed since. So rows are scored once
more before they are used, and must give the stored intervals.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ebci._base import selection as _selection
from ebci._base.evidence import Evidence
from ebci._base.model import BaseModel
from ebci._base.result import Result
from ebci._base.summary import status_counts
from ebci._inputs import Origin
from ebci._linear.model import Model
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings
from ebci._utils.status import Status
from ebci._utils.types import Counts, Floats, Mask

CHECKED_AT_ONCE = 1 << 18
# Few rows are solved exactly and many through tables, which agree far more closely than this.
AGREEMENT = 1e-8


class Moments(NamedTuple):
    """By row: what it is shrunk toward, and the standard deviations of its noise and its effect."""

    baseline: Floats
    error: Floats
    spread: Floats


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows with their scores. `positions` places them in the input; None: they are all of it."""

    model: BaseModel
    rows: Rows
    scores: Scores
    settings: Settings
    origin: Origin
    positions: Counts | None = None

    @classmethod
    def of(cls, result: Result, purpose: str) -> Self:
        """All of a result, not checked yet. It must have something to `purpose`."""
        model, scores, tally, settings, rows, origin = result.contents()
        statuses = tally.statuses
        if not len(result):
            raise ValueError(f"There is nothing to {purpose}: the result has no rows.")
        if statuses[Status.MISSING] + statuses[Status.INVALID] == len(result):
            raise ValueError(
                f"There is nothing to {purpose}: no row has an interval. Rows: "
                f"{status_counts(statuses)}. Check the input for missing or impossible values."
            )
        return cls(model, rows, scores, settings, origin)

    def check(self) -> Self:
        """Raise unless every row is as it was scored."""
        self._check_covariates()
        selection = self._selection_counts()
        for rows in self.rows.chunks(CHECKED_AT_ONCE):
            self._check_scores(rows, selection)
        return self

    def take(self, chosen: Counts) -> Self:
        """A copy of some rows, which later changes cannot reach."""
        old = self.scores
        fields = old.estimate, old.lower, old.upper, old.shrinkage
        estimate, lower, upper, shrinkage = (values[chosen] for values in fields)
        scores = Scores(estimate, lower, upper, shrinkage, old.status[chosen])
        positions = chosen if self.positions is None else self.positions[chosen]
        return replace(self, rows=self.rows.take(chosen), scores=scores, positions=positions)

    @cached_property
    def selected(self) -> Mask | None:
        """The rows of the whole input that were scored as selected, if there are any."""
        if not isinstance(self.settings, Evidence) or not self.settings.selected.size:
            return None
        mask = np.zeros(self.settings.size, bool)
        mask[self.settings.selected] = True
        return mask

    def _selection_counts(self) -> Counts | None:
        if self.selected is None:
            return None
        status = self.scores.status.copy()
        if self.model.family == "soft_threshold":
            # Rows were counted before selection changed their level, and with it an empty set.
            chosen = np.flatnonzero(self.selected)
            status[chosen] = self.rescore(rows=self.rows.take(chosen)).status
        return _selection.count(self.rows, self.selected, status, self.model.layout.group_count)

    def _check_scores(self, rows: Rows, selection: Counts | None) -> None:
        stored = self.scores.part(rows.start, rows.size)
        fresh, _ = self.model.score_rows(
            rows,
            alpha=self.settings.alpha,
            method=self.settings.method,
            selected=None if self.selected is None else self.selected[rows.start :][: rows.size],
            selection=selection,
            on_invalid="flag",
        )
        same = fresh.status == stored.status
        for name in ("estimate", "lower", "upper"):
            old, new = getattr(stored, name), getattr(fresh, name)
            odd = np.flatnonzero(old != new)
            with np.errstate(invalid="ignore", over="ignore"):
                slack = AGREEMENT * (stored.upper[odd] - stored.lower[odd])
                slack = np.nan_to_num(slack, posinf=0) + 4 * np.abs(np.spacing(old[odd]))
                same[odd] &= (np.abs(old[odd] - new[odd]) <= slack) | np.isnan(old[odd])
        if not same.all():
            raise _changed(rows.start + int(same.argmin()))

    def _check_covariates(self) -> None:
        if isinstance(self.settings, Evidence):
            step = self.settings.step
            for old, factor in zip(self.settings.factors, self.rows.factors, strict=False):
                new = factor[::step]
                if (moved := (old != new) & ~(np.isnan(old) & np.isnan(new))).any():
                    raise _changed(step * int(moved.argmax()))

    def rescore(
        self, *, method: str | None = None, alpha: float | None = None, rows: Rows | None = None
    ) -> Scores:
        """Score the rows with other settings, and no allowance for selection."""
        return self.model.score_rows(
            self.rows if rows is None else rows,
            alpha=alpha or self.settings.alpha,
            method=method or self.settings.method,
            on_invalid="flag",
        )[0]

    @property
    def present(self) -> Mask:
        """Which rows have an interval."""
        return ~np.isnan(self.scores.estimate)

    @cached_property
    def raw(self) -> Floats:
        """Each row's own estimate; NaN if it carries no information."""
        values = self.rows.values[self.model.roles[0]].astype(np.float64)
        if not isinstance(self.model, Model):
            with np.errstate(all="ignore"):
                values /= self.sizes
        values[(self.scores.status == Status.NO_INFORMATION.value) | ~self.present] = np.nan
        return values

    @property
    def sizes(self) -> Floats:
        """The standard errors, exposures or trials."""
        given = self.rows.values.get(self.model.roles[1])
        return np.ones(self.rows.size) if given is None else np.asarray(given, np.float64)

    @cached_property
    def moments(self) -> Moments:
        """NaN for rows that were not shrunk."""
        model: Any = self.model
        if isinstance(model, Model):
            parts = map(model.row_moments, self.rows.chunks(CHECKED_AT_ONCE))
            return Moments(*np.hstack([(p.baseline, p.error, p.spread) for p in parts]))
        fitted, group = model.parameters(), self.rows.group_codes()
        shrunk = np.isin(self.scores.status, [Status.OK.value, Status.NO_INFORMATION.value])
        if self.rows.unseen is not None:
            shrunk &= ~self.rows.unseen
        mean, variance = np.where(
            shrunk, [fitted["mean"][group], fitted["variance"][group]], np.nan
        )
        with np.errstate(all="ignore"):
            # E theta for a rate, and E theta (1 - theta) for a proportion.
            noise = mean - (mean * mean + variance) / model.ceiling
            return Moments(mean, np.sqrt(noise / self.sizes), np.sqrt(variance))


def _changed(row: int) -> ValueError:
    return ValueError(
        f"The input has changed since this result was computed: row {row} (counting from 0) is not "
        "as it was. A result refers to its input without copying it. Compute the result again, or "
        "compute it from a copy."
    )
