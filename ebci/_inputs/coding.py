"""Numbers the distinct labels of a column, whichever library it comes from."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ebci._backend import hashing
from ebci._inputs.labels import as_cells, normalise
from ebci._inputs.tables import library_of
from ebci._utils.numeric import is_missing
from ebci._utils.types import Codes, Column, Counts, Mask


class Coded(NamedTuple):
    """Row i has the labels at `codes[i]` in each of `labels`, or -1 if one of them is missing.

    A scalar counts as one row. Labels are in no order, and may repeat.
    """

    codes: Codes
    labels: tuple[Column, ...]


def code(columns: Sequence[Any], names: Sequence[str]) -> Coded:
    """Number the combinations of labels in columns of one length, or scalars."""
    return reduce(_combine, map(_code_column, columns, names))


def _combine(left: Coded, right: Coded) -> Coded:
    width = len(right.labels[0]) + 1  # with room for -1
    pairs = left.codes.astype(np.int64) * width + right.codes
    codes, first = number_rows(pairs)
    outer, inner = np.divmod(pairs[first] + 1, width)
    whole = (outer >= 0) & (inner > 0)
    labels = (*(each[outer[whole]] for each in left.labels), right.labels[0][inner[whole] - 1])
    return Coded(_keep(codes, whole), labels)


def number_rows(values: Column) -> tuple[Codes, Counts]:
    """A code for each value, and for each code the position of the first value that has it."""
    codes, span = np.empty(len(values), np.int32), 0
    if values.dtype.kind == "i" and len(values):
        span = int(values.max()) - int(low := values.min()) + 1
    if 0 < span <= min(2 * len(values) + 1024, 2**30):  # these integers need no hashing
        np.subtract(values, low, out=codes, dtype=np.int32, casting="unsafe")
    else:
        span = hashing.number_records(values[:, None].view(np.uint8), codes)
    first = np.full(span, -1, np.int64)
    hashing.find_first_rows(codes, first)
    return _keep(codes, first >= 0), first[first >= 0]


def _keep(codes: Codes, kept: Mask) -> Codes:
    """Number the kept codes from 0 again, in place, and give the others -1."""
    if not kept.all():
        hashing.renumber(codes, np.where(kept, kept.cumsum() - 1, -1).astype(np.int32))
    return codes


def holds_labels(column: Any) -> bool:
    """Whether a covariate is a category (text, bytes or a categorical type) and not a number."""
    if is_categorical(column) or re.search("str|binary|uuid", kind := _type_name(column)):
        return True
    is_numpy = kind == "object" or isinstance(getattr(column, "dtype", None), np.dtype)
    if library_of(column) and not is_numpy:
        return False
    cells = np.asarray(column, dtype=None if hasattr(column, "dtype") else object)
    if cells.dtype != object:
        return cells.dtype.kind in "UST"
    first = next((cell for cell in cells.flat if not is_missing(cell)), "")
    return isinstance(first, str | bytes) or type(first).__name__ == "UUID"


def is_categorical(column: Any) -> bool:
    return _type_name(column).startswith(("categor", "enum", "dictionary"))


def _type_name(column: Any) -> str:
    library = library_of(column)
    kind = getattr(column, "type" if library == "pyarrow" else "dtype", None) if library else None
    return str(kind.base_type() if kind is not None and library == "polars" else kind).lower()


def declared_order(column: Any) -> list[Any]:
    """The order that a categorical type gives its labels, if it gives one."""
    dtype = getattr(column, "dtype", None)
    if type(dtype).__name__ not in ("CategoricalDtype", "Enum"):
        return []
    return list(column.dtype.categories)


def _code_column(column: Any, name: str) -> Coded:
    library = library_of(column) if hasattr(column, "__len__") else None
    by_library = {"pandas": _hash_pandas, "polars": _hash_polars, "pyarrow": _hash_arrow}
    codes, distinct = by_library.get(library or "", _hash_array)(column, name)
    labels, present = normalise(distinct)
    return Coded(_keep(codes, present), (labels,))


def _hash_array(column: Any, name: str) -> tuple[Codes, Column]:
    if isinstance(column, np.ndarray) and hasattr(column, "mask"):
        column = column.tolist()
    cells = np.asarray(column, dtype=None if hasattr(column, "dtype") else object)
    if cells.ndim > 1 and cells.shape[1:] != (1,):
        raise ValueError(f"{name} has shape {cells.shape}, but it must hold one label per row")
    flat = cells.reshape(-1)
    if flat.dtype.kind in "OT":
        seen: dict[Any, int] = defaultdict(count().__next__)
        try:
            codes = np.fromiter(map(seen.__getitem__, flat.tolist()), np.int32, len(flat))
        except TypeError as error:
            raise TypeError(f"{name} must hold labels, such as text or numbers: {error}") from None
        return codes, as_cells(list(seen))
    codes, first = number_rows(flat)
    return codes, flat[first]


def _hash_pandas(column: Any, name: str) -> tuple[Codes, Column]:
    if isinstance(column.dtype, np.dtype):
        return _hash_array(column.to_numpy(), name)
    array = getattr(column, "array", column)
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return _hash_arrow(array.__arrow_array__(), name)
    if is_categorical(column):
        return _in_use(array.codes, array.categories.to_numpy())
    indices, distinct = column.factorize()
    return _in_use(indices, distinct.to_numpy())


def _in_use(indices: Column, listed: Column) -> tuple[Codes, Column]:
    """From positions in a list of labels (-1 if missing), which may have some that no row has."""
    codes, first = number_rows(indices)
    used = indices[first]
    return _keep(codes, used >= 0), listed[used[used >= 0]]


def _hash_polars(column: Any, name: str) -> tuple[Codes, Column]:
    nulls = column.null_count()
    if column.dtype.is_float() or nulls == len(column) or (column.dtype.is_integer() and not nulls):
        return _hash_array(column.to_numpy(), name)
    if is_categorical(column):
        codes, first = number_rows(column.to_physical().cast(int).fill_null(-1).to_numpy())
    else:
        codes, first = number_rows(column.hash().to_numpy())
        if not column.gather(first).gather(codes.view(np.uint32)).eq_missing(column).all():
            codes, first = number_rows(column.rank("dense").to_numpy())  # two labels shared a hash
    return codes, as_cells(column.gather(first).to_list())


def _hash_arrow(column: Any, name: str) -> tuple[Codes, Column]:
    is_whole = _type_name(column).startswith(("int", "uint")) and not column.null_count
    if is_whole or not len(column):  # some versions of Arrow cannot encode an empty column
        return _hash_array(np.asarray(column), name)
    storage = getattr(column.type, "storage_type", None)  # of an extension type, such as UUID
    encoded = (column if storage is None else column.cast(storage)).dictionary_encode()
    if hasattr(encoded, "combine_chunks"):
        encoded = encoded.combine_chunks()
    listed = encoded.dictionary
    if storage is None and not listed.null_count:
        cells = listed.to_numpy(zero_copy_only=False)
    else:
        cells = as_cells((listed if storage is None else listed.cast(column.type)).to_pylist())
    return _in_use(encoded.indices.cast("int32").fill_null(-1).to_numpy(), cells)
