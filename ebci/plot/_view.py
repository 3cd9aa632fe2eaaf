"""The rows that a figure draws, and the words for them."""

from functools import cached_property
from typing import Any

import numpy as np

from ebci._base.decisions import columns
from ebci._base.decisions.scales import Scale, carry_back, inverse
from ebci._base.decisions.threshold import Selection
from ebci._base.result import Result
from ebci._base.summary import interval_title, percent
from ebci._utils.numeric import is_missing
from ebci._utils.types import Column, Counts, Floats, Mask

LONGEST_LABEL = 36


class Subject:
    """What a figure is asked to show. `candidates` are the wanted rows that have an interval."""

    def __init__(self, result: Result | Selection, rows: Any, scale: Scale | None = None) -> None:
        self.threshold: float | None = None
        if isinstance(result, Selection):
            listing = result._listing
            if not len(result):
                raise ValueError(f"There is nothing to plot: {listing.claim}.")
            scored, scale = listing.scored, scale or listing.scale
            self.threshold = listing.limit if scale == listing.scale else None
            level = percent(1 - scored.settings.alpha)
            self.title = f"{listing.claim}\n{level} intervals that allow for the selection"
        elif isinstance(result, Result):
            scored = result._scored.needed_to("plot")
            self.title = interval_title(result.alpha, result.method)
            self.title += scored.model._title
        else:
            raise TypeError(
                f"A figure needs a result of intervals(), or of its above() or below(), not "
                f"{type(result).__name__}. For the original scale, pass the result and scale=."
            )
        self.scored, self.scale, self.undo = scored, scale, inverse(scale, scored)
        present, self.wanted = scored.present, scored.rows.size
        if rows is not None:
            given = columns.named(scored, rows) if isinstance(rows, str) else rows
            mask = scored.origin.mask(given, "rows")
            mask = mask if scored.positions is None else mask[scored.positions]
            present, self.wanted = present & mask, int(np.count_nonzero(mask))
        self.candidates = np.flatnonzero(present)
        if not self.candidates.size:
            raise ValueError(
                f"There is nothing to plot: rows= picks {self.wanted:,} rows, and none has an "
                "interval."
            )

    def keep(self, mask: Mask, problem: str) -> None:
        """Leave out the candidates that `mask` does not mark."""
        if not mask.any():
            raise ValueError(f"There is nothing to plot: {problem}.")
        if not mask.all():
            self.candidates = self.candidates[mask]

    def sample(self, most: int, *extremes_of: Column) -> Counts:
        """All candidates, or `most` at random and those with the least and greatest values."""
        candidates = self.candidates
        if len(candidates) <= most:
            return candidates
        places = [np.random.default_rng(0).choice(len(candidates), most, replace=False)]
        for values in map(self.among, extremes_of):
            places.append(np.array([values.argmin(), values.argmax()]))
        return candidates[np.unique(np.concatenate(places))]

    def among(self, values: Column) -> Column:
        return values if len(values) == len(self.candidates) else values[self.candidates]

    def caption(self, shown: int, how: str = "at random, with the extremes") -> str:
        """Says which rows are drawn, unless all are."""
        total, parts = len(self.candidates), []
        if shown < total:
            parts.append(f"{shown:,} of {total:,} rows, {how}")
        if total < self.wanted:
            parts.append(f"{self.wanted - total:,} left out as missing or unusable")
        return "; ".join(parts)

    @property
    def quantity(self) -> str:
        """What the estimates are estimates of."""
        model = self.scored.model
        layout, (first, second, *_) = model._layout, model._roles
        name = "Estimate" if layout.sources[first] is None else layout.label(first)
        if model._ratio:
            if layout.sources[first] is None or layout.sources.get(second) is None:
                return model._ratio
            return f"{name} / {layout.label(second)}"
        return name if self.scale is None else f"{name}, on the original scale"


class View:
    """Some of a subject's rows, on the scale that is shown."""

    def __init__(self, subject: Subject, chosen: Counts) -> None:
        self.scored = scored = subject.scored.take(chosen)
        self._undo, scores = subject.undo, scored.scores
        found = carry_back(subject.undo, scores.estimate, scores.lower, scores.upper)
        self.estimate, self.lower, self.upper = found
        self.raw = subject.undo(scored.raw)
        marked = subject.scored.selected
        self.selected = np.isin(chosen, () if marked is None else marked.positions)

    def __len__(self) -> int:
        return len(self.estimate)

    @cached_property
    def baseline(self) -> Floats:
        return self._undo(self.scored.moments.baseline)

    def unshrunk(self) -> tuple[Floats, Floats]:
        """The ends of the usual intervals."""
        scores = self.scored.rescore(method="unshrunk")
        ends = carry_back(self._undo, scores.estimate, scores.lower, scores.upper)[1:]
        lower, upper = np.where(np.isnan(self.raw), np.nan, ends)
        return lower, upper

    def labels(self, labels: Any) -> list[str] | None:
        """The rows' names: those given, or else the pandas index, if that has any."""
        if labels is False:
            return None
        if labels is None:
            values = columns.index_labels(self.scored)
        else:
            values = columns.column(self.scored, labels, "labels")
        return None if values is None else [*map(one_line, values)]

    def groups(self) -> dict[int, str]:
        """The names of the groups in view, by their code."""
        rows, layout = self.scored.rows, self.scored.model._layout
        known = rows.group_codes() if rows.unseen is None else rows.group_codes()[~rows.unseen]
        names = {code: layout.group_label(code) for code in np.unique(known).tolist()}
        # A bare number would not be taken for a group.
        by = f"{layout.groups.names[0]} " if layout.groups else ""
        return {code: one_line(by * name.isdigit() + name, 20) for code, name in names.items()}


def one_line(value: Any, longest: int = LONGEST_LABEL) -> str:
    """A label that fits on a figure. Control characters would also make an SVG file unreadable."""
    if isinstance(value, tuple):
        value = ", ".join(map(one_line, value))
    elif is_missing(value):
        return "(missing)"
    elif isinstance(value, np.datetime64):
        value = np.datetime_as_string(value, unit="auto")
    elif isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # identifiers become floats in a column with gaps
    text = " ".join("".join(c if c.isprintable() else " " for c in str(value)).split())
    if len(text) <= longest:
        return text
    # Long names often differ only at the end.
    tail = longest // 3
    return f"{text[: longest - tail - 1]}…{text[-tail:]}"
