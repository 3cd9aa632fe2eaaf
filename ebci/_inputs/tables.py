"""Columns by name, from any kind of table."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from ebci._utils.extras import needs

LIBRARIES = ("pandas", "polars", "pyarrow")


class UnknownColumnError(ValueError, KeyError):
    """A name that the table does not have."""

    __str__ = ValueError.__str__


def library_of(value: object) -> str | None:
    """The table library that `value` belongs to, if any, found without importing one."""
    return _library_of_type(type(value))  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def _library_of_type(kind: type) -> str | None:
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        if package in LIBRARIES:
            return package
    return None


def is_table(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    return isinstance(value, Mapping) or hasattr(type(value), "columns")


def _is_row(value: Any) -> bool:
    """Whether this is a pandas Series indexed by column names, as `frame.iloc[0]` is."""
    is_series = library_of(value) == "pandas" and type(value).__name__ == "Series"
    return is_series and value.index.inferred_type == "string"


def refuse_lazy(value: object, name: str) -> None:
    if hasattr(type(value), "__dask_graph__"):
        raise TypeError(f"{name} is a Dask collection: use ebci.dask, or call .compute() first")


class Columns(Protocol):
    def __getitem__(self, name: str, /) -> Any: ...


class Table:
    """A data frame, a dict of columns or a record array. Its columns keep their own types."""

    def __init__(self, native: Any, argument: str = "data") -> None:
        self.argument = argument
        self.size: int | None = None
        self._frame: Any = None
        self._native = native
        self._levels: list[Any] = []
        if _is_row(native):
            self._native = native = native.to_dict()
        if isinstance(native, Mapping):
            keys = list(native)
        elif isinstance(native, np.ndarray) and native.dtype.names:
            keys = list(native.dtype.names)
        else:
            self._frame = _wrap(native, argument)
            self.size = len(self._frame)
            keys = self._frame.columns
            if library_of(native) == "pandas":
                self._levels = native.index.names
        self._keys = {str(key): key for key in keys}

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    def __contains__(self, name: object) -> bool:
        return name in self._keys or name in self._levels

    def refuse_bare_number(self, value: object, argument: str) -> None:
        """A whole number that is also a column's name could mean either."""
        if type(value) is int and self._keys.get(str(value)) == value:
            raise ValueError(
                f"{argument}={value} is ambiguous: write '{value}' for the column of that name, "
                f"or {value}.0 for the number"
            )

    def __getitem__(self, name: str) -> Any:
        if name not in self._keys:
            if name in self._levels:
                return self._native.index.get_level_values(name)
            raise UnknownColumnError(describe_unknown(name, self.names, self.argument))
        if self._frame is None:
            return self._native[self._keys[name]]
        return self._frame.get_column(self._keys[name]).to_native()


def quoted(names: Sequence[str]) -> str:
    """The first names, for a message."""
    return ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")


def describe_unknown(name: str, names: list[str], table: str) -> str:
    """Say that a column is not there, and what may have been meant."""
    from difflib import get_close_matches

    folded = {each.strip().casefold(): each for each in names}
    nearest = get_close_matches(name.strip().casefold(), folded, n=1, cutoff=0.6)
    if nearest:
        return f"{table} has no column {name!r}. Did you mean {folded[nearest[0]]!r}?"
    return f"{table} has no column {name!r}. Its columns are: {quoted(names) or 'none'}."


def _wrap(native: Any, argument: str) -> Any:
    refuse_lazy(native, argument)
    if not is_table(native):
        raise TypeError(
            f"{argument} must be a pandas, polars or pyarrow table, or a dict of columns, "
            f"not {type(native).__name__}"
        )
    with needs("tables", "Reading a table"):
        import narwhals

    if type(native).__name__ == "RecordBatch":
        import pyarrow

        native = pyarrow.Table.from_batches([native])
    frame = narwhals.from_native(native)
    if not isinstance(frame, narwhals.DataFrame):
        raise TypeError(f"{argument} is a lazy table: collect it first, or use ebci.dask")
    return frame
