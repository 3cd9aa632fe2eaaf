"""Where rows came from, so that results can go back in the same form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

from ebci._inputs.tables import LIBRARIES, Table, library_of, quoted
from ebci._utils.numeric import TextError, as_column
from ebci._utils.types import Column, Counts, Mask

Output: TypeAlias = Column | tuple[Column, Sequence[str]]
"""A column of results. Text may come as codes and the names that they stand for."""


def index_of(value: Any) -> Any:
    """The index of a pandas Series or DataFrame; None for anything else."""
    return getattr(value, "index", None) if library_of(value) == "pandas" else None


@dataclass(eq=False)
class Origin:
    """The number of rows, and the library, pandas index and table (if any) that they came in.

    `response` is the factor that gave the response, if that came from the table.
    """

    size: int = 0
    library: str | None = None
    index: Any = None
    data: Any = None
    response: Any = None
    _index_name = "the rows"

    def unindexed(self) -> "Origin":
        """The same kind of table, for other rows."""
        return Origin(0, self.library)

    def take(self, positions: Counts) -> "Origin":
        """The same kind of table, for some of these rows."""
        index = None if self.index is None else self.index.take(positions)
        return Origin(len(positions), self.library, index)

    def frame(self, columns: Mapping[str, Output]) -> Any:
        """A table of the kind that came in, with its index. It shares no memory with `columns`."""
        library = self.library or next(filter(find_spec, LIBRARIES), None)
        if library is None:
            raise ImportError("A table needs pandas, polars or pyarrow: pip install pandas")
        module = import_module(library)
        copies = {name: _copy_for(library, column) for name, column in columns.items()}
        if library == "pandas":
            return module.DataFrame(copies, index=self.index, copy=False)
        return module.DataFrame(copies) if library == "polars" else module.table(copies)

    def attach(self, columns: Mapping[str, Output], table: Any = None) -> Any:
        """A new table of the same kind as `table` (by default `data`), with `columns` added."""
        table = self.data if table is None else table
        if table is None:
            raise ValueError("The rows came without data=: pass the table, or use to_frame()")
        opened = Table(table, "The table")
        if clashes := [name for name in columns if name in opened]:
            raise ValueError(
                f"The table already has {quoted(clashes)}. Pass a prefix, such as prefix='eb_'."
            )
        first = (np.size(opened[name]) for name in opened.names if np.ndim(opened[name]))
        size = next(first, self.size) if opened.size is None else opened.size
        if size != self.size:
            raise ValueError(f"The table has {size:,} rows, but the result has {self.size:,}")
        library = None if opened.size is None else library_of(table)
        added = {name: _copy_for(library, column) for name, column in columns.items()}
        if isinstance(table, np.ndarray):
            old = [table[name] for name in opened.names]
            fields: Any = {"names": [*opened.names, *added]}
            return np.rec.fromarrays([*old, *added.values()], **fields)
        if opened.size is None:
            return {**table, **added}
        if library == "pyarrow":
            return reduce(lambda old, new: old.append_column(*new), added.items(), table)
        self.check_aligned(table, "the table")
        return table.with_columns(**added) if library == "polars" else table.assign(**added)

    def mask(self, value: Any, name: str) -> Mask:
        """The argument `name`, a mask or the name of one, as booleans. Missing counts as False."""
        if isinstance(value, str):
            value = self.fetch(value)
        else:
            self.check_aligned(value, name)
        remedy = f"{name} must be a mask: True or False for each row, such as y > 2"
        try:
            flags = as_column(value, name)
        except TextError as error:
            raise TextError(f"{remedy}. {error}") from None
        if flags.ndim == 0:
            flags = np.broadcast_to(flags, self.size)
        if len(flags) != self.size:
            raise ValueError(f"{remedy}; its length is {len(flags):,}, not {self.size:,}")
        if flags.dtype == bool:
            return flags
        chosen: Mask = flags == 1
        other = ~(chosen | (flags == 0) | np.isnan(flags))
        if other.any():
            raise ValueError(f"{remedy}; it holds {flags[other][0]}, and positions will not do")
        return chosen

    def check_aligned(self, value: Any, name: str) -> None:
        """Refuse a pandas argument whose index is not that of the rows."""
        ours, theirs = self.index, index_of(value)
        if ours is None or theirs is None or len(ours) != len(theirs) or ours.equals(theirs):
            return
        raise ValueError(
            f"The pandas indexes of {self._index_name} and {name} disagree, so their rows may not "
            "belong together. Align them with .reindex(), or pass .to_numpy() to pair rows by "
            "position."
        )

    def fetch(self, name: str) -> Any:
        """Another column of `data`, in its own type."""
        return Table(self.data)[name]


def _copy_for(library: str | None, column: Output) -> Any:
    """In polars and Arrow a missing value must be null, since NaN passes some of their filters."""
    if isinstance(column, tuple):
        names = _copy_for(library, np.array(column[1], object))
        return names.gather(column[0]) if library == "polars" else names.take(column[0])
    if library not in ("polars", "pyarrow"):
        return np.array(column)
    module = import_module(library)
    cells = column.tolist() if column.dtype == object else np.array(column)
    if library == "polars":
        return module.Series(cells, nan_to_null=True)
    return module.array(cells, from_pandas=True)
