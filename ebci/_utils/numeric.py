"""Anything that holds numbers as a NumPy array of real numbers: a view wherever possible."""

from numbers import Real
from typing import Any, NoReturn, TypeVar

import numpy as np

from ebci._utils.types import Column

Array = TypeVar("Array", bound=np.ndarray[Any, Any])
REAL_KINDS = "fiub"
_MISSING_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
_OTHER_KINDS = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}


class TextError(ValueError, TypeError):
    """Something else, most often text, stands where a number belongs."""


def marks_missing(kind: type) -> bool:
    """Whether this is the type of None or of one of the libraries' stand-ins for it."""
    return kind.__name__ in _MISSING_TYPES


def is_missing(cell: Any) -> bool:
    return marks_missing(type(cell)) or (not hasattr(cell, "__len__") and bool(cell != cell))


def is_number_type(kind: type) -> bool:
    if issubclass(kind, np.timedelta64):
        return False
    return issubclass(kind, Real | np.bool_) or kind.__name__ == "Decimal"


def reads_as_number(text: Any) -> bool:
    try:
        float(text)
    except (TypeError, ValueError):
        return False
    return True


def as_array(value: Any) -> Column:
    """`np.asarray`, but with NaN or None where it would read a missing cell as a value."""
    array, missing = np.asarray(value), None
    # Asking for the attribute spares the import of numpy.ma.
    if isinstance(value, np.ndarray):
        missing = getattr(value, "mask", None)
    elif hasattr(getattr(value, "type", None), "index_type") and value.null_count:
        missing = np.asarray(value.is_null())  # an Arrow dictionary
    if missing is None or not np.any(missing):
        return array
    filler: Any = np.nan if array.dtype.kind in REAL_KINDS else None
    return np.where(missing, filler, array)


def as_numbers(value: Any, name: str) -> Column:
    """An array of the same shape as `value`, with NaN for every kind of missing value."""
    try:
        array = as_array(value)
    except ValueError:
        raise ValueError(f"{name} has rows of unequal lengths; make them all one length") from None
    kind = array.dtype.kind
    if kind in REAL_KINDS:
        return array
    if kind in _OTHER_KINDS:
        raise TextError(f"{name} holds {_OTHER_KINDS[kind]}; convert them to real numbers first")
    if kind != "O":
        _refuse(np.asarray(value, dtype=object), name)
    types = set(map(type, array.flat))
    if not all(is_number_type(each) or marks_missing(each) for each in types):
        _refuse(array, name)
    if any(map(marks_missing, types)):
        filled = [np.nan if marks_missing(type(cell)) else cell for cell in array.flat]
        return np.array(filled, np.float64).reshape(array.shape)
    return array.astype(np.float64)


def as_column(value: Any, name: str) -> Column:
    """One dimension of numbers, or none for a scalar."""
    array = as_numbers(value, name)
    if array.ndim <= 1:
        return array
    if array.shape[1:] == (1,):
        return array[:, 0]
    raise ValueError(f"{name} has shape {array.shape}, but it must be one column: a value per row")


def read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(False)  # type: ignore[call-arg]  # `write`; naming it doubles the cost
    return view


def _refuse(cells: Column, name: str) -> NoReturn:
    if cells.ndim == 0:
        raise TextError(
            f"{name} must be numbers (a list, an array or a column), not {cells.item()!r:.60}"
        )
    wrong = [
        (position, cell)
        for position, cell in enumerate(cells.flat)
        if not (is_number_type(type(cell)) or marks_missing(type(cell)))
    ]
    if not wrong:
        raise TextError(f"{name} is a column of text; convert it to numbers first")
    # One stray word turns a whole column into text, so point at the word.
    position, cell = next((each for each in wrong if not reads_as_number(each[1])), wrong[0])
    what = "the text" if isinstance(cell, str | bytes) else f"the {type(cell).__name__}"
    raise TextError(
        f"{name} must be numeric, but row {position // (cells.size // len(cells))} (counting from "
        f"0) holds {what} {cell!r:.60}. Convert it to numbers, with NaN where a value is missing."
    )
