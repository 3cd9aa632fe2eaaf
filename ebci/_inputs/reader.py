"""Collects the columns of one call, and checks that their rows belong together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ebci._inputs.coding import Coded, code
from ebci._inputs.keys import Keys
from ebci._inputs.origin import Origin, check_index, index_of
from ebci._inputs.tables import Table, is_table, library_of, refuse_lazy
from ebci._utils.numeric import REAL_KINDS, as_column, as_numbers
from ebci._utils.types import Codes, Column, Mask

_LISTS = (list, tuple)
_PLAIN = {np.ndarray, float, int, str, np.float64, *_LISTS}


def column_names(value: Any) -> list[str] | None:
    """`value` as a list of names, if it is a name or several."""
    if isinstance(value, str):
        return [value]
    if type(value).__name__ == "Index" and library_of(value) == "pandas":
        value = list(value)
    if isinstance(value, _LISTS) and value and isinstance(value[0], str):
        return list(value) if all(isinstance(each, str) for each in value) else None
    return None


def name_of(column: Any, default: str) -> str:
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name else default


class Reader:
    """Reads the arguments of a call in turn. Scalars have no dimension until `stretch`."""

    table: Table | None = None
    unseen: Mask | None = None
    size = 1
    _library: str | None = None
    _index: Any = None
    _size_name = _index_name = ""
    """The arguments that set the size and the index, once some have."""

    def __init__(self, data: Any) -> None:
        self._data = data
        if data is not None:
            self.table = self.open(data, "data")

    def origin(self, response: Any = None) -> Origin:
        return Origin(self.size, self._library, self._index, self._data, response)

    def open(self, native: Any, name: str) -> Table:
        table = Table(native, name)
        if table.size is not None:
            self.trace(native, name)
            self._count(table.size, name)
        return table

    def data(self, name: str) -> Table:
        """The table in which to look for the column `name`."""
        if self.table is None:
            raise ValueError(
                f"{name!r} is a column name or a formula, which needs a table passed as data="
            )
        return self.table

    def numbers(self, value: Any, name: str) -> Column:
        """A column of numbers, with no dimension if `value` is a scalar."""
        if isinstance(value, float):
            return np.array(value)
        if type(value) is not np.ndarray or value.ndim != 1 or value.dtype.kind not in REAL_KINDS:
            self.trace(value, name)
            if is_table(value):
                if len((table := Table(value, name)).names) != 1 or table.size is None:
                    raise TypeError(f"{name} must be one column. Pass a whole table as data=")
                value = table[table.names[0]]
            value = as_column(value, name)
        if value.ndim:
            self._count(len(value), name)
        return value  # type: ignore[no-any-return]

    def matrix(self, X: Any) -> list[Column]:
        """The columns of X. Beside scalars, one dimension is a row and not a column."""
        self.trace(X, "X")
        array = as_numbers(X, "X")
        if array.ndim > 2:
            raise ValueError(f"X has shape {array.shape}, but it must be (rows, covariates)")
        if array.ndim == 0:
            return [array]
        if array.ndim == 1 and not self._size_name:
            array = array[None]
        if array.ndim == 2 and self._size_name and len(array) != self.size == array.shape[1]:
            raise ValueError(
                f"X has shape {array.shape}, but it needs a row for each of the {self.size:,} "
                f"rows of {self._size_name}. Transpose it, or join columns with np.column_stack."
            )
        self._count(len(array), "X")
        return [array] if array.ndim == 1 else [array[:, at] for at in range(array.shape[1])]

    def labels(self, columns: Sequence[Any], names: Sequence[str]) -> Coded:
        for column, name in zip(columns, names, strict=True):
            self.trace(column, name)
            if not _is_scalar(column):
                self._count(len(column), name)
        return code(columns, names)

    def find(self, keys: Keys, columns: Sequence[Any], names: Sequence[str]) -> Codes:
        """Each row's position among `keys`: -1 if its label is missing, and 0 if it is unseen."""
        position = keys.position_of_scalars(columns)
        if position is not None:
            return np.array(position, np.int32)
        codes, unseen = keys.find(self.labels(columns, names), names)
        self.mark_unseen(unseen)
        return codes

    def mark_unseen(self, rows: Mask | None) -> None:
        if rows is not None:
            self.unseen = np.asarray(rows if self.unseen is None else self.unseen | rows)

    def by_columns(self, by: Any) -> tuple[list[Any], list[str], bool]:
        """The columns that `by` stands for, their names, and whether a table gave them."""
        if is_table(by):
            table = self.open(by, "by")
            return [table[name] for name in table.names], table.names, True
        names = None if self.table is None else column_names(by)
        if self.table is not None and names and not self._are_labels(by, self.table):
            return [self.table[name] for name in names], names, True
        columns = self._split(by)
        if len(columns) == 1:
            return columns, [name_of(columns[0], "group")], False
        names = [name_of(column, f"group{i}") for i, column in enumerate(columns)]
        if self.table is not None:  # names may stand among arrays
            for at, column in enumerate(columns):
                if isinstance(column, str) and column in self.table:
                    columns[at], names[at] = self.table[column], column
        if len(set(names)) < len(names):
            names = [f"group{i}" for i in range(len(names))]
        return columns, names, False

    def _are_labels(self, texts: Any, table: Table) -> bool:
        """As many texts as rows are the labels themselves, unless they could be names."""
        if isinstance(texts, str) or not self._size_name or len(texts) != self.size:
            return False
        return len(set(texts)) < len(texts) or not any(text in table for text in texts)

    def _split(self, by: Any) -> list[Any]:
        if callable(by) or isinstance(by, set | frozenset) or hasattr(by, "__next__"):
            raise TypeError(f"by must hold a label for each row, not {type(by).__name__}")
        if isinstance(by, np.ndarray) and by.ndim == 2 and by.shape[1]:
            return list(by.T)
        if type(by).__name__ == "MultiIndex":
            return [by.get_level_values(level) for level in range(by.nlevels)]
        if not isinstance(by, _LISTS) or not by:
            return [by]
        if _is_scalar(by[0]) and _is_scalar(by[-1]):
            return list(by) if self.size == 1 else [by]
        by_row = isinstance(by[0], _LISTS) and len(by) == self.size
        if by_row and (isinstance(by[0], tuple) or len(by[0]) != self.size):
            return [list(column) for column in zip(*by, strict=True)]
        return list(by)

    def stretch(self, column: Column) -> Column:
        if column.ndim:
            return column
        return column[None] if self.size == 1 else np.broadcast_to(column, self.size)

    def _count(self, size: int, name: str) -> None:
        if not self._size_name:
            self.size, self._size_name = size, name or "a column"
        elif size != self.size:
            raise ValueError(
                f"{name} has length {size:,} but {self._size_name} has length {self.size:,}. "
                "Every input needs the same number of rows (or a scalar, for all of them)."
            )

    def trace(self, value: Any, name: str) -> None:
        """Note an argument's library and pandas index, which must be that of the others."""
        if self.table is not None:
            self.table.refuse_bare_number(value, name)
        if type(value) in _PLAIN:
            return
        refuse_lazy(value, name)
        if _is_scalar(value):
            return
        self._library = self._library or library_of(value)
        if (index := index_of(value)) is not None:
            if self._index is None:
                self._index, self._index_name = index, name
            check_index(index, name, self._index, self._index_name)


def _is_scalar(value: Any) -> bool:
    if isinstance(value, str | bytes) or not hasattr(value, "__len__"):
        return True
    return isinstance(value, np.ndarray) and value.ndim == 0
