"""Numbers the distinct labels of a column, and brings them to one of five types."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ebci._backend import hashing
from ebci._inputs.numeric import is_missing, is_number_type
from ebci._inputs.tables import library_of
from ebci._types import Codes, Column, Counts, Mask

TYPES = {
    "text": np.dtype(object),
    "integer": np.dtype(np.int64),
    "float": np.dtype(np.float64),
    "boolean": np.dtype(bool),
    "date": np.dtype("datetime64[us]"),
}
_TYPE_NAMES = {dtype: name for name, dtype in TYPES.items()}


class Coded(NamedTuple):
    """Row i has the labels at `codes[i]` in each of `labels`, unless `missing` is set there.

    A scalar has codes of no dimension. Labels are in no order, and may repeat.
    """

    codes: Codes
    labels: tuple[Column, ...]
    missing: Mask


def type_of(labels: Column) -> str:
    return _TYPE_NAMES[labels.dtype]


def code(columns: Sequence[Any], names: Sequence[str]) -> Coded:
    """Number the combinations of labels in columns of one length, or scalars."""
    coded = _code_column(columns[0], names[0])
    for column, name in zip(columns[1:], names[1:], strict=True):
        other = _code_column(column, name)
        pairs = np.asarray(coded.codes.astype(np.int64) * len(other.missing) + other.codes)
        codes, first = number_rows(pairs.reshape(-1))
        left, right = np.divmod(pairs.reshape(-1)[first], max(len(other.missing), 1))
        coded = Coded(
            codes.reshape(pairs.shape),
            (*(labels[left] for labels in coded.labels), other.labels[0][right]),
            coded.missing[left] | other.missing[right],
        )
    return coded


def number_rows(values: Column) -> tuple[Codes, Counts]:
    """A code for each value, and for each code the position of a value that has it."""
    codes = np.empty(len(values), np.int32)
    first = hashing.number_records(values[:, None].view(np.uint8), codes)
    return codes, np.frombuffer(first, np.int64)


def holds_labels(column: Any) -> bool:
    """Whether a covariate is a category (text, or a categorical type) and not a number."""
    library = library_of(column)
    if library == "polars":
        return type(column.dtype).__name__ in ("String", "Categorical", "Enum")
    if library == "pyarrow":
        return any(word in str(column.type) for word in ("string", "dictionary"))
    if library == "pandas" and not isinstance(column.dtype, np.dtype):
        return is_categorical(column) or column.dtype.type is str
    cells = np.asarray(column, dtype=None if hasattr(column, "dtype") else object)
    if cells.dtype != object:
        return cells.dtype.kind in "UST"
    present = (cell for cell in cells.flat if not is_missing(cell))
    return isinstance(next(present, ""), str)


def is_categorical(column: Any) -> bool:
    kind = getattr(column, "dtype", None) if library_of(column) != "pyarrow" else column.type
    return str(kind).lower().startswith(("categor", "enum", "dictionary"))


def declared_order(column: Any) -> list[Any]:
    """The order that a categorical type gives its labels, if it gives one."""
    dtype = getattr(column, "dtype", None)
    if type(dtype).__name__ not in ("CategoricalDtype", "Enum"):
        return []
    return list(normalise(_cells(list(column.dtype.categories)))[0].tolist())


def _code_column(column: Any, name: str) -> Coded:
    library = library_of(column) if hasattr(column, "__len__") else None
    if library == "pandas":
        codes, distinct = _hash_pandas(column, name)
    elif library == "polars":
        codes, distinct = _hash_polars(column, name)
    elif library == "pyarrow":
        codes, distinct = _hash_arrow(column)
    else:
        codes, distinct = _hash_array(column, name)
    labels, missing = normalise(distinct)
    return Coded(codes, (labels,), missing)


def _hash_array(column: Any, name: str) -> tuple[Codes, Column]:
    if isinstance(column, np.ndarray) and hasattr(column, "mask"):
        column = column.tolist()
    cells = np.asarray(column, dtype=None if hasattr(column, "dtype") else object)
    if cells.ndim > 1 and cells.shape[1:] != (1,):
        raise ValueError(f"{name} has shape {cells.shape}, but it must hold one label per row")
    flat = cells.reshape(-1)
    if flat.dtype.kind in "OT":
        codes = np.empty(len(flat), np.int32)
        try:
            distinct = _cells(hashing.number_objects(flat.tolist(), codes))
        except TypeError as error:
            raise TypeError(f"{name} must hold labels, such as text or numbers: {error}") from None
    else:
        codes, first = number_rows(flat)
        distinct = flat[first]
    return codes.reshape(cells.shape[:1]), distinct


def _hash_pandas(column: Any, name: str) -> tuple[Codes, Column]:
    if isinstance(column.dtype, np.dtype):
        return _hash_array(column.to_numpy(), name)
    codes, distinct = column.factorize()
    cells = distinct.to_numpy()
    if codes.min(initial=0) < 0:
        codes, cells = codes + 1, _cells([None, *cells])
    return codes.astype(np.int32), cells


def _hash_polars(column: Any, name: str) -> tuple[Codes, Column]:
    if column.null_count() == len(column):
        return np.zeros(len(column), np.int32), _cells([None])
    if column.dtype.is_float() or (column.dtype.is_integer() and not column.null_count()):
        return _hash_array(column.to_numpy(), name)
    codes, first = number_rows(column.hash().to_numpy())
    if not column.gather(first).gather(codes.view(np.uint32)).eq_missing(column).all():
        codes, first = number_rows(column.rank("dense").to_numpy())  # two labels shared a hash
    return codes, _cells(column.gather(first).to_list())


def _hash_arrow(column: Any) -> tuple[Codes, Column]:
    encoded = column.dictionary_encode()
    if hasattr(encoded, "combine_chunks"):
        encoded = encoded.combine_chunks()
    codes = encoded.indices.to_numpy(zero_copy_only=False)
    if not is_categorical(column) and not encoded.null_count:
        return codes, encoded.dictionary.to_numpy(zero_copy_only=False)
    # A dictionary may list labels that no row has.
    codes, first = number_rows(codes)
    distinct = encoded.take(first).dictionary_decode()
    if str(distinct.type) == "float":
        return codes, distinct.to_numpy(zero_copy_only=False)
    return codes, _cells(distinct.to_pylist())


def _cells(items: list[Any]) -> Column:
    return np.fromiter(items, object, len(items))


def normalise(distinct: Column) -> tuple[Column, Mask]:
    """Labels in one of TYPES, with a placeholder wherever the mask says that one is missing."""
    if distinct.dtype.kind != "O":
        missing = distinct != distinct
    elif set(map(type, distinct)) == {str}:
        return distinct, np.zeros(len(distinct), bool)
    else:
        missing = np.fromiter(map(is_missing, distinct), bool, len(distinct))
    present = _convert(distinct[~missing])
    labels = np.zeros(len(distinct), present.dtype)
    labels[~missing] = present
    return labels, missing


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
        return _cells(items)
    if types <= {bool, np.bool_} or types == {np.float32}:
        return np.array(items)
    if all(isinstance(item, Integral) or abs(item) < 1e38 for item in items):
        whole = [int(item) for item in items]
        if whole == items:
            return np.array(whole, np.int64) if max(map(abs, whole)) < 2**63 else _cells(whole)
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
    items = for_display(labels).tolist()
    return _cells([item.decode() if isinstance(item, bytes) else _text(item) for item in items])


def _text(item: Any) -> str:
    return str.__str__(item) if isinstance(item, str) else str(item)
