"""Collects the columns of one call, and checks that their rows belong together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ebci._backend import hashing
from ebci._inputs.coding import Coded, code
from ebci._inputs.labels import UNSEEN, Keys, sort_distinct
from ebci._inputs.origin import Origin, index_of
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


class Reader(Origin):
    """Reads the arguments of a call in turn, and so finds out the origin of its rows.

    A scalar is read as a column of length 1, which `stretch` repeats once the size is known.
    `unseen` marks the rows with a label that the model does not know.
    """

    size = 1
    table = Table(None)
    unseen: Mask | None = None
    _size_name = ""  # the argument that set the size, once one has

    def __init__(self, data: Any) -> None:
        if data is not None:
            self.data, self.table = data, self.open(data, "data")

    def open(self, native: Any, name: str) -> Table:
        table = Table(native, name)
        if table.size is not None:
            self.check_rows(native, name)
        return table

    def numbers(self, value: Any, name: str) -> Column:
        """An argument or a table's column as one dimension of real numbers."""
        if isinstance(value, float):
            column = np.empty(1)  # half the time of np.array
            column[0] = value
            return column
        if type(value) is not np.ndarray or value.ndim != 1 or value.dtype.kind not in REAL_KINDS:
            self._note_origin(value, name)
            if is_table(value):
                if len((table := Table(value, name)).names) != 1 or table.size is None:
                    raise TypeError(f"{name} must be one column. Pass a whole table as data=")
                value = table[table.names[0]]
            value = as_column(value, name)
        if value.ndim:
            self._check_length(len(value), name)
        return value if value.ndim else value[None]  # type: ignore[no-any-return]

    def matrix(self, X: Any) -> list[Column]:
        """The columns of X. Beside scalars, one dimension is a row and not a column."""
        self._note_origin(X, "X")
        array = as_numbers(X, "X")
        if array.ndim > 2:
            raise ValueError(f"X has shape {array.shape}, but it must be (rows, covariates)")
        if array.ndim == 0:
            return [array[None]]
        if array.ndim == 1 and not self._size_name:
            array = array[None]
        if array.ndim == 2 and self._size_name and len(array) != self.size == array.shape[1]:
            raise ValueError(
                f"X has shape {array.shape}, but it needs a row for each of the {self.size:,} "
                f"rows of {self._size_name}. Transpose it, or join columns with np.column_stack."
            )
        self._check_length(len(array), "X")
        return [array] if array.ndim < 2 else list(array.T)

    def check_rows(self, column: Any, name: str) -> Any:
        """Check a column of any type against the other arguments, and return it."""
        self._note_origin(column, name)
        if not _is_scalar(column):
            self._check_length(len(column), name)
        return column

    def labels(self, columns: Sequence[Any], names: Sequence[str]) -> Coded:
        for column, name in zip(columns, names, strict=True):
            self.check_rows(column, name)
        return code(columns, names)

    def find(self, keys: Keys, columns: Sequence[Any], names: Sequence[str]) -> Codes:
        """Each row's position among `keys`: -1 if its label is missing, and 0 if it is unseen."""
        position = keys.position_of_scalars(columns)
        if position is not None:
            return np.array([position], np.int32)
        coded = self.labels(columns, names)
        return self._by_row(keys.find(coded.labels, names), coded.codes)

    def learn_keys(self, coded: Coded, rows: Mask | None = None) -> tuple[Keys, Codes]:
        """The keys of the chosen rows (all by default), and what `find` would give with them."""
        positions = np.full(len(coded.labels[0]), UNSEEN)
        kept = np.s_[:] if rows is None else np.bincount(self.stretch(coded.codes)[rows]).nonzero()
        columns, positions[kept] = sort_distinct([labels[kept] for labels in coded.labels])
        return Keys(columns), self._by_row(positions, coded.codes)

    def _by_row(self, positions: Any, codes: Codes) -> Codes:
        """Go from a position for each distinct label to one for each row, in place of `codes`."""
        table = np.array(positions, np.int32)
        if (unseen := table == UNSEEN).any():
            rows = np.append(unseen, False)[codes]
            self.unseen = rows if self.unseen is None else self.unseen | rows
            table[unseen] = 0
        if (table != np.arange(len(table))).any():
            hashing.renumber(codes, table)
        return codes

    def by_columns(self, by: Any) -> tuple[dict[str, Any], bool]:
        """The columns that `by` stands for, by name, and whether a table gave them."""
        if is_table(by):
            if not (table := self.open(by, "by")).names:
                raise ValueError("by is a table without columns")
            return {name: table[name] for name in table}, True
        if self.data is not None and (names := column_names(by)) and not self._are_labels(by):
            return {name: self.table[name] for name in names}, True
        columns = self._split(by)
        if len(columns) == 1:
            return {name_of(columns[0], "group"): columns[0]}, False
        usual = [f"group{at}" for at in range(len(columns))]
        names = list(map(name_of, columns, usual))
        for at, column in enumerate(columns):
            if isinstance(column, str) and column in self.table:  # a name among arrays
                columns[at], names[at] = self.table[column], column
        names = names if len(set(names)) == len(names) else usual
        return dict(zip(names, columns, strict=True)), False

    def _are_labels(self, texts: Any) -> bool:
        """As many texts as rows are the labels themselves, unless they could be names."""
        if isinstance(texts, str) or not self._size_name or len(texts) != self.size:
            return False
        return len(set(texts)) < len(texts) or not any(text in self.table for text in texts)

    def _split(self, by: Any) -> list[Any]:
        if callable(by) or isinstance(by, (set, frozenset)) or hasattr(by, "__next__"):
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
        return column if len(column) == self.size else np.broadcast_to(column, self.size)

    def _check_length(self, size: int, name: str) -> None:
        if not self._size_name:
            self.size, self._size_name = size, name or "a column"
        elif size != self.size:
            raise ValueError(
                f"{name} has length {size:,} but {self._size_name} has length {self.size:,}. "
                "Every input needs the same number of rows (or a scalar, for all of them)."
            )

    def _note_origin(self, value: Any, name: str) -> None:
        """Note an argument's library and pandas index, which must be that of the others."""
        self.table.refuse_bare_number(value, name)
        if type(value) in _PLAIN:
            return
        refuse_lazy(value, name)
        if _is_scalar(value):
            return
        self.library = self.library or library_of(value)
        self.check_aligned(value, name)
        if self.index is None:
            self.index, self._index_name = index_of(value), name


def _is_scalar(value: Any) -> bool:
    if isinstance(value, (str, bytes)) or not hasattr(value, "__len__"):
        return True
    return isinstance(value, np.ndarray) and value.ndim == 0
