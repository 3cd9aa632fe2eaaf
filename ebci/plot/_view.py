"""The rows that a figure draws, and the words for them."""

from copy import copy
from typing import Any, Self, TypeAlias

import numpy as np

from ebci._base.decisions import columns
from ebci._base.decisions.scales import BackTransform
from ebci._base.decisions.threshold import Selection
from ebci._base.result import Result
from ebci._base.summary import interval_title, percent
from ebci._utils.numeric import is_missing
from ebci._utils.scores import Status
from ebci._utils.types import Column, Counts, Mask

LONGEST_LABEL = 36
Drawable: TypeAlias = Result | Selection


class View:
    """The rows of a result, narrowed by `keep`, and then by `sample` or `take` to those drawn.

    `usable`, `listed` and `selected` are masks of the rows in `scored`. With `whole`, a list stands
    for all the rows that it came from.
    """

    def __init__(
        self, result: Drawable, labels: Any, rows: Any, listed: Any, scale: Any, whole: bool = False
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
        self.scored, self.model, self._labels = scored, scored.model, labels
        self.title = interval_title(*scored.settings[:2]) + scored.model._title
        self.threshold, self.claim = np.array([np.nan]), ""
        if isinstance(listed, Selection):
            scale, self.claim = scale or listed._scale, listed._claim
            self.threshold[0] = listed._threshold if scale == listed._scale else np.nan
            listed = listed.mask
        if scored.positions is not None:
            level, listed = percent(1 - scored.settings.alpha), None
            self.title = f"{self.claim}\n{level} intervals that allow for the selection"
        self.undo = BackTransform(scale, scored)
        self.usable = self._mask(rows, "rows", True)
        self._wanted = np.count_nonzero(self.usable)
        cause = f"rows= picks {self._wanted:,} rows, and none has an interval"
        self.keep(scored.present, cause if len(self) else self.claim)
        self.listed, self.selected = self._mask(listed, "listed"), np.zeros(len(self), bool)
        if scored.selected is not None:
            self.selected[scored.selected[0]] = True

    def __len__(self) -> int:
        return self.scored.rows.size

    def _mask(self, value: Any, name: str, default: bool = False) -> Mask:
        if value is None:
            return np.full(len(self), default)
        mask = self.scored.origin.mask(columns.resolved(self.scored, value), name)
        return mask if self.scored.positions is None else mask[self.scored.positions]

    def keep(self, mask: Mask, problem: str) -> None:
        """Leave out the rows that `mask` does not mark. `total` counts the rest."""
        self.usable = self.usable & mask
        self.total = int(np.count_nonzero(self.usable))
        if not self.total:
            raise ValueError(f"There is nothing to plot: {problem}.")

    def keep_shrunk(self) -> None:
        status = self.scored.scores.status
        self.keep((status == Status.OK.value) | (status == Status.EMPTY.value), "no row was shrunk")

    def marked(self, most: int | None = None) -> Counts:
        """The listed and the selected rows; of too many, those with the extreme estimates."""
        marked = np.flatnonzero((self.listed | self.selected) & self.usable)
        if most is None or len(marked) <= most:
            return marked
        estimate = self.scored.scores.estimate
        return marked[np.argsort(-abs(estimate[marked] - np.median(estimate[self.usable])))[:most]]

    def sample(self, most: int, *extremes_of: Column) -> Counts:
        """All the usable rows, or `most` at random with the marked ones and the extremes."""
        usable = np.flatnonzero(self.usable)
        if len(usable) <= most:
            return usable
        places = np.random.default_rng(0).choice(len(usable), most, replace=False)
        for values in (each if self.usable.all() else each[usable] for each in extremes_of):
            places = np.append(places, [values.argmin(), values.argmax()])
        return np.union1d(usable[places], self.marked(most // 4))

    def take(self, chosen: Counts) -> Self:
        """Some of the rows, checked for changes to the input."""
        part = copy(self)
        part.scored = self.scored.take(chosen)
        masks = self.usable, self.listed, self.selected
        part.usable, part.listed, part.selected = (mask[chosen] for mask in masks)
        return part

    @property
    def group(self) -> Column:
        """Each row's group, or -1 for one that the model never saw."""
        rows = self.scored.rows
        return np.where(rows.unseen is not None and rows.unseen, -1, rows.group_codes())

    def names(self, longest: int = LONGEST_LABEL) -> tuple[str, list[str]]:
        """What the rows' names are called, and those names, if there are any."""
        if self._labels is False:
            return "", []
        heading, names = columns.names(self.scored, self._labels)
        return heading, [] if names is None else [one_line(name, longest) for name in names]

    def groups(self) -> dict[int, str]:
        """The names of the groups by their code, if there are several."""
        layout, codes = self.model._layout, np.unique(self.group[self.group >= 0]).tolist()
        names = {code: layout.group_label(code) for code in codes if len(codes) > 1}
        # A bare number would not be taken for a group.
        by = f"{layout.groups.names[0]} " if layout.groups else ""
        return {code: one_line(by * name.isdigit() + name, 20) for code, name in names.items()}

    def caption(self, how: str = "at random, with the extremes") -> str:
        """Says which rows are drawn, unless all are."""
        parts = [f"{len(self):,} of {self.total:,} rows, {how}"] * (len(self) < self.total)
        if self.total < self._wanted:
            parts.append(f"{self._wanted - self.total:,} left out as missing or unusable")
        return "; ".join(parts)

    def heading(self, role: str) -> str | None:
        """The user's name for the column of a role."""
        source = self.model._layout.sources.get(role)
        return None if source is None else source.name

    @property
    def size_name(self) -> str:
        """What the standard errors, exposures or trials are called."""
        role = self.model._roles[1]
        return self.heading(role) or {"se": "Standard error"}.get(role, role.capitalize())

    @property
    def quantity(self) -> str:
        """What the estimates are estimates of, with their unit."""
        ratio, per = self.model._ratio, self.undo.per
        first, second = map(self.heading, self.model._roles[:2])
        if ratio and first and second:
            return f"{first} / {second}" if per is None else f"{first} per {per:,.10g} {second}"
        name = ratio or first or "Estimate"
        name += ", on the original scale" * (self.undo.transform is not None)
        return name if per is None else f"{name} {'per' if ratio else '×'} {per:,.10g}"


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
