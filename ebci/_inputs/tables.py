"""Columns by name, from any kind of table."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

LIBRARIES = ("pandas", "polars", "pyarrow")


class UnknownColumnError(ValueError, KeyError):
    """A name that the table does not have."""

    __str__ = ValueError.__str__


def library_of(value: object) -> str | None:
    """The table library that `value` belongs to, if any, found without importing one."""
    return _library_of_type(type(value))  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def _library_of_type(kind: type) -> str | None:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((package for package in packages if package in LIBRARIES), None)


def is_table(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    return hasattr(type(value), "columns") or isinstance(value, Mapping)


def refuse_lazy(value: object, name: str) -> None:
    if hasattr(type(value), "__dask_graph__"):
        raise TypeError(f"{name} is a Dask collection: use ebci.dask, or call .compute() first")


class Table:
    """A data frame, a dict of columns or a record array. Its columns keep their own types.

    `size` is None for a dict, whose entries may be scalars. `Table(None)` has no columns.
    """

    size: int | None = None
    _levels: Sequence[Any] = ()

    def __init__(self, native: Any, argument: str = "data") -> None:
        refuse_lazy(native, argument)
        library = library_of(native)
        if library == "pandas" and type(native).__name__ == "Series":
            # One row of a frame, as `frame.iloc[0]` gives it, is indexed by the column names.
            native = native.to_dict() if native.index.inferred_type == "string" else native
        if native is None or isinstance(native, Mapping):
            keys = list(native or ())
        elif not is_table(native):
            raise TypeError(
                f"{argument} must be a pandas, polars or pyarrow table, or a dict of columns, "
                f"not {type(native).__name__}"
            )
        elif isinstance(native, np.ndarray):
            keys = list(native.dtype.names or ())
        elif hasattr(type(native), "iloc"):
            keys, self.size, self._levels = native.columns.tolist(), len(native), native.index.names
        elif library and hasattr(native, "__len__"):
            keys = native.column_names if library == "pyarrow" else native.columns
            self.size = len(native)
        else:
            raise TypeError(f"{argument} is a lazy table: collect it first, or use ebci.dask")
        self._native, self._argument, self.names = native, argument, list(map(str, keys))
        self._keys = dict(zip(self.names, keys, strict=True))

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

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
        if len(self._keys) < len(self.names) and self.names.count(name) > 1:
            raise ValueError(f"{self._argument} has several columns named {name!r}. Rename them.")
        if name in self._keys:
            return self._native[self._keys[name]]
        if name in self._levels:
            return self._native.index.get_level_values(name)
        if self._native is None:
            raise ValueError(
                f"{name!r} is a column name or a formula, which needs a table passed as data="
            )
        raise UnknownColumnError(describe_unknown(name, self.names, self._argument))


Columns: TypeAlias = Table | Mapping[str, Any]


def quoted(names: Sequence[str]) -> str:
    """The first names, for a message."""
    return ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")


def nearest_name(name: str, names: Collection[str], likeness: float = 0.6) -> str | None:
    from difflib import get_close_matches

    folded = {each.strip().casefold(): each for each in names}
    nearest = get_close_matches(name.strip().casefold(), folded, n=1, cutoff=likeness)
    return folded[nearest[0]] if nearest else None


def describe_unknown(name: str, names: list[str], table: str) -> str:
    """Say that a column is not there, and what may have been meant."""
    if (nearest := nearest_name(name, names)) is not None:
        return f"{table} has no column {name!r}. Did you mean {nearest!r}?"
    hint = " Arithmetic on columns is written like sqrt(vi) or (hi - `low end`) / 3.92."
    hint += " It works for the model's numbers, such as the errors, and in formulas."
    hint *= not set(name).isdisjoint("(*/")
    return f"{table} has no column {name!r}. Its columns are: {quoted(names) or 'none'}.{hint}"
