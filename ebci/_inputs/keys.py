"""The labels that a model knows: its groups, or the levels of a category."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import repeat
from typing import Any

import numpy as np

from ebci._backend import hashing
from ebci._inputs.coding import Coded
from ebci._inputs.labels import TYPES, as_text, in_utc, type_of
from ebci._utils.rows import MISSING_GROUP
from ebci._utils.types import Codes, Column, Counts, Mask

_UNSEEN = -2
_AMBIGUOUS = -3
_FAMILIES = {"text": "text", "date": "dates"} | dict.fromkeys(
    ("integer", "float", "boolean"), "numbers"
)


class Keys:
    """Distinct combinations of labels in sorted order, as one array for each label column."""

    __slots__ = ("_batches", "_lookups")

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

    @property
    def at_least(self) -> int:
        """A lower bound on the length that costs no sorting."""
        return len(self._batches[0][0])

    def __len__(self) -> int:
        return len(self.columns[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return Keys, self._batches

    def __add__(self, other: "Keys") -> "Keys":
        if not (self.at_least and other.at_least):
            return self if self.at_least else other
        total = Keys(*self._batches, *other._batches)
        waiting = sum(len(batch[0]) for batch in total._batches[1:])
        return Keys(total.columns) if waiting > 2 * total.at_least else total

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
        if not all(type(label) in (str, int) for label in labels):
            return None
        return self._lookup(self._families()).get(labels[0] if len(labels) == 1 else tuple(labels))

    def positions(self, labels: Sequence[Column], names: Sequence[str]) -> list[int]:
        """Where labels are among the keys; negative if nowhere.

        When one side is text and the other is not, the text is read as numbers or dates, since
        the same file gives either, depending on what reads it.
        """
        families: list[str] = []
        cells = []
        for ours, theirs, name in zip(self._families(), labels, names, strict=True):
            given = _FAMILIES[type_of(theirs)]
            family = given if ours == "text" else ours
            column = self.columns[len(families)]
            cells.append(_read_as(theirs, family))
            if ours != given and not (
                _any_read(column, family) if ours == "text" else _any_read(theirs, family)
            ):
                raise ValueError(
                    f"{name} holds {given} such as {as_text(theirs[:1])[0]!r}, but the model was "
                    f"fitted on {ours} such as {as_text(column[:1])[0]!r}, so no label can match. "
                    "Pass the same kind of labels as in the fit."
                )
            families.append(family)
        lookup = self._lookup(tuple(families))
        found = list(map(lookup.get, _zip(cells), repeat(_UNSEEN)))
        if _AMBIGUOUS in found:
            raise ValueError(
                f"The label {list(_zip(cells))[found.index(_AMBIGUOUS)]} of {', '.join(names)} "
                "matches several text labels of the fit, as 7 matches '7' and '007'. Pass the "
                "labels as text."
            )
        return found

    def _families(self) -> tuple[str, ...]:
        return tuple(_FAMILIES[type_of(column)] for column in self.columns)

    def _lookup(self, families: tuple[str, ...]) -> dict[Any, int]:
        if families not in self._lookups:
            lookup: dict[Any, int] = {}
            for position, key in enumerate(_zip(list(map(_read_as, self.columns, families)))):
                lookup[key] = _AMBIGUOUS if key in lookup else position
            self._lookups[families] = lookup
        return self._lookups[families]

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {
                "type": type_of(column),
                # JSON has no dates and no infinity.
                "labels": (as_text(column) if column.dtype.kind in "fM" else column).tolist(),
            }
            for column in self.columns
        ]

    @staticmethod
    def from_json(stored: list[dict[str, Any]]) -> "Keys":
        columns = [np.array(each["labels"], TYPES[each["type"]]) for each in stored]
        if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
            raise ValueError("the columns of labels differ in length")
        return Keys(columns)


def _zip(columns: list[list[Any]]) -> Iterable[Any]:
    return columns[0] if len(columns) == 1 else zip(*columns, strict=True)


def _spread(table: Codes, codes: Codes) -> tuple[Codes, Mask | None]:
    """Go from an entry for each distinct label to one for each row."""
    unseen = table == _UNSEEN
    spread = np.empty(codes.shape, np.int32)
    hashing.look_up(np.where(unseen, np.int32(0), table), codes.reshape(-1), spread.reshape(-1))
    return spread, unseen[codes] if unseen.any() else None


def _join(parts: Sequence[Column]) -> Column:
    if len({_FAMILIES[type_of(part)] for part in parts}) > 1:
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
    ordered = sorted(set(texts))
    if all(text.isascii() and text.isdigit() for text in ordered):
        ordered.sort(key=float)  # the order that they would have as numbers
    rank = dict(zip(ordered, range(len(ordered)), strict=True))
    return np.fromiter(map(rank.__getitem__, texts), np.int64, len(texts))


def _number(text: str) -> int | float:
    try:
        return int(text)
    except ValueError:
        truth = {"true": 1, "false": 0}.get(text.strip().lower())
        return float(text) if truth is None else truth


_READERS: dict[str, Callable[[str], Any]] = {
    "numbers": _number,
    "dates": lambda text: in_utc(datetime.fromisoformat(text.strip())),
}


def _read(text: str, family: str) -> Any:
    try:
        return _READERS[family](text)
    except ValueError:
        return text


def _read_as(labels: Column, family: str) -> list[Any]:
    """Python values that compare equal when the labels mean the same."""
    cells: list[Any] = labels.tolist()
    if labels.dtype != object or family == "text":
        return cells
    return [_read(text, family) for text in cells]


def _any_read(labels: Column, family: str) -> bool:
    return labels.dtype == object and any(_read(text, family) is not text for text in labels)
