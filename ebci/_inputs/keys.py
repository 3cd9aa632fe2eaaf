"""The labels that a model knows: its groups, or the levels of a category."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ebci._inputs.labels import as_text, in_utc
from ebci._utils.types import Column, Counts

UNSEEN, _AMBIGUOUS = -2, -3
_KINDS = {"O": "text", "M": "dates", "i": "numbers", "f": "numbers", "b": "numbers"}


class Keys:
    """Distinct combinations of labels in sorted order, as one array for each label column."""

    def __init__(self, columns: Iterable[Column], *later: tuple[Column, ...]) -> None:
        # Added keys wait until they outnumber the sorted ones, so that many additions stay linear.
        self._batches = (tuple(columns), *later)
        self._lookups: dict[tuple[str, ...], dict[Any, int]] = {}

    @property
    def columns(self) -> tuple[Column, ...]:
        if len(batches := self._batches) > 1:
            self._batches = (sort_distinct(list(map(_join, zip(*batches, strict=True))))[0],)
        return self._batches[0]

    def __len__(self) -> int:
        return len(self.columns[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return Keys, self._batches

    def __add__(self, other: "Keys") -> "Keys":
        first, *later = (len(batch[0]) for batch in (*self._batches, *other._batches))
        if not (first and sum(later)):
            return self if first else other
        total = Keys(*self._batches, *other._batches)
        return Keys(total.columns) if sum(later) > 2 * first else total

    def find(self, labels: Sequence[Column], names: Sequence[str]) -> list[int]:
        """Where each combination of labels is among the keys, or else UNSEEN.

        When one side is text and the other is not, the text is read as numbers or dates, since
        the same file gives either, depending on what reads it.
        """
        if not (len(self) and len(labels[0])):
            return [UNSEEN] * len(labels[0])
        kinds = tuple(map(_shared_kind, self.columns, labels, names))
        given = _as_keys(labels, kinds)
        positions = list(map(self._lookup(kinds).get, given, repeat(UNSEEN)))
        if _AMBIGUOUS in positions:
            raise ValueError(
                f"The label {given[positions.index(_AMBIGUOUS)]} of {', '.join(names)} matches "
                "several text labels of the fit, as 7 matches '7' and '007'. Pass the labels as "
                "text."
            )
        return positions

    def position_of_scalars(self, labels: Sequence[Any]) -> int | None:
        """A short cut for one row whose labels are among the keys just as they are."""
        if not {str, int}.issuperset(map(type, labels)):
            return None
        return self._lookup(("",) * len(labels)).get(tuple(labels) if labels[1:] else labels[0])

    def _lookup(self, kinds: tuple[str, ...]) -> dict[Any, int]:
        if kinds not in self._lookups:
            lookup: dict[Any, int] = {}
            for position, key in enumerate(_as_keys(self.columns, kinds)):
                lookup[key] = _AMBIGUOUS if key in lookup else position
            self._lookups[kinds] = lookup
        return self._lookups[kinds]


class Groups(NamedTuple):
    """The `by` columns and their labels. `named`: a table holds the columns by name."""

    names: tuple[str, ...]
    keys: Keys
    named: bool


def _join(parts: Sequence[Column]) -> Column:
    if len({_KINDS[part.dtype.kind] for part in parts}) > 1:
        parts = list(map(as_text, parts))
    return np.concatenate(parts)


def sort_distinct(columns: Sequence[Column]) -> tuple[tuple[Column, ...], Counts]:
    """The distinct combinations, and the position of each given one among them."""
    positions = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        combined = positions * len(column) + _ranks(column)
        _, first, positions = np.unique(combined, return_index=True, return_inverse=True)
    return tuple(column[first] for column in columns), positions


def _ranks(labels: Column) -> Counts:
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)[1]
    texts = labels.tolist()
    ordered = sorted(dict.fromkeys(texts))
    if all(text.isascii() and text.isdigit() for text in ordered):
        ordered.sort(key=float)  # the order that they would have as numbers
    rank = dict(zip(ordered, range(len(ordered)), strict=True))
    return np.fromiter(map(rank.__getitem__, texts), np.int64, len(texts))


def _shared_kind(fitted: Column, given: Column, name: str) -> str:
    """What the side with text must be read as, to match the other; "" if they are alike."""
    ours, theirs = _KINDS[fitted.dtype.kind], _KINDS[given.dtype.kind]
    if ours == theirs:
        return ""
    texts, kind = (fitted, theirs) if ours == "text" else (given, ours)
    if texts.dtype != object or all(_read(text, kind) is text for text in texts):
        raise ValueError(
            f"{name} holds {theirs} such as {as_text(given[:1])[0]!r}, but the model was fitted "
            f"on {ours} such as {as_text(fitted[:1])[0]!r}, so no label can match. Pass the same "
            "kind of labels as in the fit."
        )
    return kind


def _as_keys(columns: Sequence[Column], kinds: Sequence[str]) -> list[Any]:
    """For each combination, a Python value that is equal when the labels mean the same."""
    cells = [
        [_read(text, kind) for text in labels]
        if kind and labels.dtype == object
        else labels.tolist()
        for labels, kind in zip(columns, kinds, strict=True)
    ]
    return list(zip(*cells, strict=True)) if cells[1:] else cells[0]


def _read(text: str, kind: str) -> Any:
    """The date or number that a text spells, or else the text itself."""
    with suppress(ValueError):
        if kind == "dates":
            return in_utc(datetime.fromisoformat(text.strip()))
        with suppress(ValueError):
            return int(text)
        truth = {"true": 1, "false": 0}.get(text.strip().lower())
        return float(text) if truth is None else truth
    return text
