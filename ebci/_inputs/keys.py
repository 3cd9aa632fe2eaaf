"""The labels that a model knows: its groups, or the levels of a category."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ebci._inputs.coding import Coded
from ebci._inputs.labels import as_text, in_utc
from ebci._utils.rows import MISSING_GROUP
from ebci._utils.types import Codes, Column, Counts, Mask

_UNSEEN = -2
_AMBIGUOUS = -3
_KINDS = {"O": "text", "M": "dates", "i": "numbers", "f": "numbers", "b": "numbers"}


class Keys:
    """Distinct combinations of labels in sorted order, as one array for each label column."""

    def __init__(self, columns: Iterable[Column], *later: tuple[Column, ...]) -> None:
        # Added keys wait until they outnumber the sorted ones, so that many additions stay linear.
        self._batches = (tuple(columns), *later)
        self._lookups: dict[tuple[str, ...], dict[Any, int]] = {}

    @property
    def columns(self) -> tuple[Column, ...]:
        batches = self._batches
        if len(batches) > 1:
            merged = _sort(list(map(_join, zip(*batches, strict=True))))[0]
            self._batches = batches = merged._batches
        return batches[0]

    def __len__(self) -> int:
        return len(self.columns[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return Keys, self._batches

    def __add__(self, other: "Keys") -> "Keys":
        sizes = [len(batch[0]) for batch in (*self._batches, *other._batches)]
        if not (sizes[0] and sum(sizes[1:])):
            return self if sizes[0] else other
        total = Keys(*self._batches, *other._batches)
        return Keys(total.columns) if sum(sizes[1:]) > 2 * sizes[0] else total

    @staticmethod
    def discover(coded: Coded, rows: Mask | None = None) -> tuple["Keys", Codes, Mask | None]:
        """The keys of the chosen rows (all by default), and then what `find` would return."""
        kept = ~coded.missing
        if rows is not None:
            kept &= np.bincount(np.broadcast_to(coded.codes, rows.shape)[rows], None, len(kept)) > 0
        keys, positions = _sort([labels[kept] for labels in coded.labels])
        table = np.where(coded.missing, MISSING_GROUP, _UNSEEN).astype(np.int32)
        table[kept] = positions
        return keys, *_spread(table, coded.codes)

    def find(self, coded: Coded, names: Sequence[str]) -> tuple[Codes, Mask | None]:
        """Each row's position among the keys (-1 if missing), and a mask if some are unseen."""
        present = ~coded.missing
        table = np.where(present, _UNSEEN, MISSING_GROUP).astype(np.int32)
        if len(self) and present.any():
            table[present] = self.positions([labels[present] for labels in coded.labels], names)
        return _spread(table, coded.codes)

    def position_of_scalars(self, labels: Sequence[Any]) -> int | None:
        """A short cut for one row whose labels are among the keys just as they are."""
        if not {str, int}.issuperset(map(type, labels)):
            return None
        return self._lookup(self._kinds).get(labels[0] if len(labels) == 1 else tuple(labels))

    def positions(self, labels: Sequence[Column], names: Sequence[str]) -> list[int]:
        """Where labels are among the keys; negative if nowhere.

        When one side is text and the other is not, the text is read as numbers or dates, since
        the same file gives either, depending on what reads it.
        """
        kinds: list[str] = []
        cells = []
        for ours, theirs, name in zip(self._kinds, labels, names, strict=True):
            given = _KINDS[theirs.dtype.kind]
            kind = given if ours == "text" else ours
            column = self.columns[len(kinds)]
            cells.append(_read_as(theirs, kind))
            if ours != given and not (
                _any_read(column, kind) if ours == "text" else _any_read(theirs, kind)
            ):
                raise ValueError(
                    f"{name} holds {given} such as {as_text(theirs[:1])[0]!r}, but the model was "
                    f"fitted on {ours} such as {as_text(column[:1])[0]!r}, so no label can match. "
                    "Pass the same kind of labels as in the fit."
                )
            kinds.append(kind)
        lookup = self._lookup(tuple(kinds))
        found = list(map(lookup.get, _zip(cells), repeat(_UNSEEN)))
        if _AMBIGUOUS in found:
            raise ValueError(
                f"The label {list(_zip(cells))[found.index(_AMBIGUOUS)]} of {', '.join(names)} "
                "matches several text labels of the fit, as 7 matches '7' and '007'. Pass the "
                "labels as text."
            )
        return found

    @cached_property
    def _kinds(self) -> tuple[str, ...]:
        return tuple(_KINDS[column.dtype.kind] for column in self.columns)

    def _lookup(self, kinds: tuple[str, ...]) -> dict[Any, int]:
        if kinds not in self._lookups:
            lookup: dict[Any, int] = {}
            for position, key in enumerate(_zip(list(map(_read_as, self.columns, kinds)))):
                lookup[key] = _AMBIGUOUS if key in lookup else position
            self._lookups[kinds] = lookup
        return self._lookups[kinds]


class Groups(NamedTuple):
    """The `by` columns and their labels. `named`: a table holds the columns by name."""

    names: tuple[str, ...]
    keys: Keys
    named: bool


def _zip(columns: list[list[Any]]) -> Iterable[Any]:
    return columns[0] if len(columns) == 1 else zip(*columns, strict=True)


def _spread(table: Codes, codes: Codes) -> tuple[Codes, Mask | None]:
    """Go from an entry for each distinct label to one for each row."""
    if np.array_equal(table, np.arange(len(table))):
        return codes, None
    unseen = table == _UNSEEN
    spread = np.asarray(np.where(unseen, np.int32(0), table)[codes])
    return spread, unseen[codes] if unseen.any() else None


def _join(parts: Sequence[Column]) -> Column:
    if len({_KINDS[part.dtype.kind] for part in parts}) > 1:
        parts = list(map(as_text, parts))
    return np.concatenate(parts)


def _sort(columns: Sequence[Column]) -> tuple[Keys, Counts]:
    """The distinct combinations, and the position of each given one among them."""
    positions = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        combined = positions * len(column) + _ranks(column)
        _, first, positions = np.unique(combined, return_index=True, return_inverse=True)
    return Keys(column[first] for column in columns), positions


def _ranks(labels: Column) -> Counts:
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)[1]
    texts = labels.tolist()
    ordered = sorted(dict.fromkeys(texts))
    if all(text.isascii() and text.isdigit() for text in ordered):
        ordered.sort(key=float)  # the order that they would have as numbers
    rank = dict(zip(ordered, range(len(ordered)), strict=True))
    return np.fromiter(map(rank.__getitem__, texts), np.int64, len(texts))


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


def _read_as(labels: Column, kind: str) -> list[Any]:
    """Python values that compare equal when the labels mean the same."""
    cells: list[Any] = labels.tolist()
    if labels.dtype != object or kind == "text":
        return cells
    return [_read(text, kind) for text in cells]


def _any_read(labels: Column, kind: str) -> bool:
    return labels.dtype == object and any(_read(text, kind) is not text for text in labels)
