"""What labels mean: their five types, their order, and which of them match."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import repeat
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ebci._utils.numeric import is_missing, is_number_type
from ebci._utils.types import Column, Counts, Mask

TYPES = {
    "text": np.dtype(object),
    "integer": np.dtype(np.int64),
    "float": np.dtype(np.float64),
    "boolean": np.dtype(bool),
    "date": np.dtype("datetime64[us]"),
}
UNSEEN, _AMBIGUOUS = -2, -3
_KINDS = {"O": "text", "M": "dates", "i": "numbers", "f": "numbers", "b": "numbers"}


def as_cells(items: list[Any]) -> Column:
    """One object for each item, even a tuple."""
    return np.fromiter(items, object, len(items))


def normalise(distinct: Column) -> tuple[Column, Mask]:
    """The labels that are not missing, in one of TYPES, and a mask of them."""
    if distinct.dtype.kind != "O":
        present = distinct == distinct
    elif set(map(type, distinct)) == {str}:
        return distinct, np.ones(len(distinct), bool)
    else:
        present = ~np.fromiter(map(is_missing, distinct), bool, len(distinct))
    return _convert(distinct[present]), present


def _convert(labels: Column) -> Column:
    if labels.dtype == object:
        labels = _infer(labels.tolist())
    kind = labels.dtype.kind
    if kind == "f":
        if labels.itemsize < 8:  # 0.1 is one label at every width
            labels = labels.astype(str).astype(np.float64)
        whole = np.all((np.abs(labels) < 2.0**63) & (labels == np.rint(labels)))
        return labels.astype(np.int64 if whole else np.float64)
    if kind == "i" or (kind == "u" and int(labels.max(initial=0)) < 2**63):
        return labels.astype(np.int64)
    if kind in "bM":
        return labels.astype(TYPES["boolean" if kind == "b" else "date"])
    return as_text(labels)


def _infer(items: list[Any]) -> Column:
    types = set(map(type, items))
    if all(issubclass(each, date | np.datetime64) for each in types) and items:
        return np.array([in_utc(item) for item in items], TYPES["date"])
    if not all(map(is_number_type, types)):
        return as_cells(items)
    if types <= {bool, np.bool_} or types == {np.float32}:
        return np.array(items)
    if all(isinstance(item, Integral) or abs(item) < 1e38 for item in items):
        whole = [int(item) for item in items]
        if whole == items:
            return np.array(whole, np.int64) if max(map(abs, whole)) < 2**63 else as_cells(whole)
    return np.array(items, np.float64)


def in_utc(moment: Any) -> Any:
    if isinstance(moment, datetime) and moment.tzinfo is not None:
        return moment.astimezone(UTC).replace(tzinfo=None)
    return moment


def for_display(labels: Column) -> Column:
    """Dates lose a time of day that is always midnight."""
    if labels.dtype.kind == "M" and np.all(labels == labels.astype("datetime64[D]")):
        return labels.astype("datetime64[D]")
    return labels


def as_text(labels: Column) -> Column:
    if labels.dtype.kind == "m":  # one text for a duration, whatever its unit
        labels = labels.astype("timedelta64[us]")
    return as_cells(list(map(_text, for_display(labels).tolist())))


def _text(item: Any) -> str:
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace")
    return str.__str__(item) if isinstance(item, str) else str(item)


class Keys:
    """A model's groups or a category's levels, sorted, as one array for each column of labels."""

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
