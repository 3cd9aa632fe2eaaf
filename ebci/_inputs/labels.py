"""Brings labels to one of five types, and shows them as text."""

from datetime import UTC, date, datetime
from numbers import Integral
from typing import Any

import numpy as np

from ebci._utils.numeric import is_missing, is_number_type
from ebci._utils.types import Column, Mask

TYPES = {
    "text": np.dtype(object),
    "integer": np.dtype(np.int64),
    "float": np.dtype(np.float64),
    "boolean": np.dtype(bool),
    "date": np.dtype("datetime64[us]"),
}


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
