"""The rows that a figure draws, and the words for them."""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ebci._base.decisions import columns
from ebci._base.decisions.scales import BackTransform, Scale, split
from ebci._base.decisions.threshold import Selection
from ebci._base.result import Result
from ebci._base.summary import interval_title, percent
from ebci._utils.numeric import is_missing
from ebci._utils.status import Status
from ebci._utils.types import Column, Counts, Floats, Mask

LONGEST_LABEL = 36
Drawable: TypeAlias = Result | Selection


class Subject:
    """What a figure is asked to show.

    `candidates` are the wanted rows that have an interval. With `whole`, a list stands for all the
    rows that it came from.
    """

    def __init__(
        self, result: Drawable, rows: Any, listed: Any, scale: Scale | None, whole: bool = False
    ) -> None:
        if isinstance(result, Selection):
            listed, scored = result, result._whole if whole else result._scored
        elif isinstance(result, Result):
            scored = result._scored.needed_to("plot")
        else:
            raise TypeError(
                f"A figure needs a result of intervals(), or of its above() or below(), not "
                f"{type(result).__name__}. For the original scale, pass the result and scale=."
            )
        self.title = interval_title(*scored.settings[:2]) + scored.model._title
        self.threshold: float | None = None
        self.claim = ""
        if isinstance(listed, Selection):
            scale, self.claim = scale or listed._scale, listed._claim
            self.threshold = listed._threshold if scale == listed._scale else None
            listed = listed.mask
        if scored.positions is not None:
            level, listed = percent(1 - scored.settings.alpha), None
            self.title = f"{self.claim}\n{level} intervals that allow for the selection"
        self.scored, self.scale, self.undo = scored, scale, BackTransform(scale, scored)

        wanted = np.ones(scored.rows.size, bool) if rows is None else self._mask(rows, "rows")
        self._wanted = np.count_nonzero(wanted)
        self.candidates = np.flatnonzero(wanted & scored.present)
        if not self.candidates.size:
            cause = f"rows= picks {self._wanted:,} rows, and none has an interval"
            raise ValueError(f"There is nothing to plot: {cause if wanted.size else self.claim}.")
        nobody = np.empty(0, np.int64)
        self.listed = nobody if listed is None else np.flatnonzero(self._mask(listed, "listed"))
        self.selected = nobody if scored.selected is None else scored.selected[0]

    def _mask(self, value: Any, name: str) -> Mask:
        scored = self.scored
        given = columns.resolved(scored, value)
        mask = scored.origin.mask(given, name)
        return mask if scored.positions is None else mask[scored.positions]

    def marked(self, most: int) -> Counts:
        """The listed and selected candidates; of too many, those with the extreme estimates."""
        marked = np.union1d(self.listed, self.selected)
        marked = marked[np.isin(marked, self.candidates, kind="table")]
        if len(marked) <= most:
            return marked
        estimate = self.scored.scores.estimate
        distance = np.abs(estimate[marked] - np.median(self.among(estimate)))
        return marked[np.argsort(-distance)[:most]]

    def keep(self, mask: Mask, problem: str) -> None:
        """Leave out the candidates that `mask`, which is of all the rows, does not mark."""
        self.candidates = self.candidates if mask.all() else self.candidates[self.among(mask)]
        if not self.candidates.size:
            raise ValueError(f"There is nothing to plot: {problem}.")

    def keep_shrunk(self) -> None:
        status = self.scored.scores.status
        self.keep((status == Status.OK.value) | (status == Status.EMPTY.value), "no row was shrunk")

    def sample(self, most: int, *extremes_of: Column) -> Counts:
        """All candidates, or `most` at random with the marked ones and the extremes."""
        candidates = self.candidates
        if len(candidates) <= most:
            return candidates
        places = [np.random.default_rng(0).choice(len(candidates), most, replace=False)]
        for values in map(self.among, extremes_of):
            places.append(np.array([values.argmin(), values.argmax()]))
        return np.union1d(candidates[np.concatenate(places)], self.marked(most // 4))

    def among(self, values: Column) -> Column:
        """The candidates' entries of a column."""
        return values if len(values) == len(self.candidates) else values[self.candidates]

    def caption(self, shown: int, how: str = "at random, with the extremes") -> str:
        """Says which rows are drawn, unless all are."""
        total, parts = len(self.candidates), []
        if shown < total:
            parts.append(f"{shown:,} of {total:,} rows, {how}")
        if total < self._wanted:
            parts.append(f"{self._wanted - total:,} left out as missing or unusable")
        return "; ".join(parts)

    def heading(self, role: str) -> str | None:
        """The user's name for the column of a role."""
        source = self.scored.model._layout.sources.get(role)
        return None if source is None else source.name

    @property
    def size_name(self) -> str:
        """What the standard errors, exposures or trials are called."""
        role = self.scored.model._roles[1]
        return self.heading(role) or {"se": "Standard error"}.get(role, role.capitalize())

    @property
    def quantity(self) -> str:
        """What the estimates are estimates of, with their unit."""
        model, (transform, per) = self.scored.model, split(self.scale)
        first, second = map(self.heading, model._roles[:2])
        if model._ratio and first and second:
            return f"{first} / {second}" if per is None else f"{first} per {per:,.10g} {second}"
        name = model._ratio or first or "Estimate"
        name += ", on the original scale" * (transform is not None)
        return name if per is None else f"{name} {'per' if model._ratio else '×'} {per:,.10g}"


class View:
    """Some of a subject's rows, on the scale that is shown.

    `names` are the given labels, or else the rows' own; `heading` is what those are called.
    `group` is -1 for a group that the model never saw.
    """

    def __init__(
        self, subject: Subject, chosen: Counts, labels: Any, longest: int = LONGEST_LABEL
    ) -> None:
        self.subject = subject
        self.scored = scored = subject.scored.take(chosen)
        self.estimate, self.lower, self.upper = subject.undo.intervals(scored.scores)
        self.raw = subject.undo(scored.raw)
        self.selected = np.isin(chosen, subject.selected)
        self.listed = np.isin(chosen, subject.listed)
        self.marked = self.selected | self.listed
        rows = scored.rows
        self.group = np.where(False if rows.unseen is None else rows.unseen, -1, rows.group_codes())
        self.heading, names = ("", None) if labels is False else columns.names(scored, labels)
        self.names = None if names is None else [one_line(name, longest) for name in names]

    def __len__(self) -> int:
        return len(self.estimate)

    @cached_property
    def baseline(self) -> Floats:
        return self.subject.undo(self.scored.baseline)

    def unshrunk(self) -> Floats:
        """Both ends of the usual intervals."""
        ends = self.subject.undo.intervals(
            self.scored.rescore(self.scored.rows, "unshrunk").scores
        )[1:]
        return np.where(np.isnan(self.raw), np.nan, ends)

    @cached_property
    def groups(self) -> dict[int, str]:
        """The names of the groups in view, by their code."""
        layout, codes = self.scored.model._layout, np.unique(self.group[self.group >= 0]).tolist()
        names = {code: layout.group_label(code) for code in codes}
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
