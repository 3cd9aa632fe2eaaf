"""Other columns of scored rows, such as their names, and tables of those rows."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ebci._base.scoring import Scored
from ebci._inputs.factors import single_column
from ebci._inputs.origin import index_of
from ebci._inputs.reader import Reader, name_of
from ebci._inputs.tables import library_of
from ebci._utils.numeric import as_array
from ebci._utils.scores import Status
from ebci._utils.types import Column, Counts

ROWS_SHOWN = 10


def column(scored: Scored, value: Any, name: str) -> Column:
    """The argument `name`, a column of the whole input or the name of one, at these rows."""
    value = resolved(scored, value)
    scored.origin.check_aligned(value, name)
    if isinstance(value, Mapping | set) or not hasattr(value, "__len__"):
        raise TypeError(
            f"{name} must be the name of a column or hold a value for each row, not "
            f"{type(value).__name__}"
        )
    if len(value) != scored.settings.size:
        raise ValueError(
            f"{name} has {len(value):,} values but the input had {scored.settings.size:,} rows. "
            "Give one for every row, missing rows too."
        )
    values = _take(value, scored.positions)
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be one column, not {values.shape[1]}")
    return values.ravel()


def resolved(scored: Scored, value: Any) -> Any:
    """A name stands for that whole column of the input's table."""
    if isinstance(value, str):
        value = scored.origin.fetch(value)
        check_table(scored)
    return value


def _take(values: Any, positions: Counts | None) -> Column:
    """Convert only the rows that are wanted: ten million names take seconds."""
    if positions is not None and library_of(values) in ("pandas", "pyarrow"):
        values = values.take(positions)
    elif positions is not None:
        indexable = library_of(values) or isinstance(values, np.ndarray)
        values = values[positions] if indexable else [values[row] for row in positions.tolist()]
    values = values.tolist() if isinstance(values, np.ma.MaskedArray) else values
    return np.asarray(values, object) if isinstance(values, list | tuple) else as_array(values)


def check_table(scored: Scored) -> None:
    """Raise if the table no longer lines up with the rows, as after sorting it in place."""
    origin = scored.origin
    if origin.response is not None:
        with suppress(ValueError, IndexError):
            used = getattr(scored.rows.values, scored.model._roles[0])
            found = np.broadcast_to(
                single_column(origin.response, Reader(origin.data)), origin.size
            )
            if np.array_equal(_take(found, scored.positions), used, equal_nan=True):
                return
    # A response that was passed directly need not be in the table, but sorting replaces the index.
    elif origin.index is None or (now := index_of(origin.data)) is None or now.is_(origin.index):
        return
    raise ValueError(
        "The table has changed since this result was computed, so its columns may not line up "
        "with the rows. Compute the result again, or pass the values in place of a column's name."
    )


def names(scored: Scored, labels: Any = None) -> tuple[str, Column | None]:
    """What the rows' names are called, and those names: the given `labels`, or the rows' own."""
    if labels is not None:
        heading = labels if isinstance(labels, str) else name_of(labels, "")
        return heading, column(scored, labels, "labels")
    if scored.labels is not None:
        return scored.labels[0], _take(scored.labels[1], scored.positions)
    index = scored.origin.index
    if index is None or (index.dtype.kind == "i" and index.name is None):  # it only numbers them
        return "", None
    return name_of(index, ""), _take(index, scored.positions)


def frame(scored: Scored, columns: Mapping[str, Column], labels: Any = None) -> Any:
    """A table of the kind that came in, with these rows' part of its index, and any labels."""
    origin = scored.origin if scored.positions is None else scored.origin.take(scored.positions)
    if labels is None and scored.labels is None:
        return origin.frame(columns)
    heading, values = names(scored, labels)
    if not (heading and isinstance(labels, str | None)) or heading in columns:
        heading = "label"
    return origin.frame({heading: np.asarray(values), **columns})


def first_rows(scored: Scored, columns: dict[str, Column]) -> list[list[str]]:
    """A summary's table of some columns. Rows go by their name, or their place in the input."""
    size, table = scored.rows.size, [["row", *columns]]
    index = scored.origin.index if scored.labels is None else scored.labels[1]
    for at in range(min(size, ROWS_SHOWN)):
        position = at if scored.positions is None else scored.positions[at]
        cells = {name: f"{values[at]:.5g}" for name, values in columns.items()}
        cells["status"] = Status(columns["status"][at]).name
        table.append([str(position if index is None else index[position]), *cells.values()])
    if size > ROWS_SHOWN:
        table.append([f"{size - ROWS_SHOWN:,} more", *["..."] * len(columns)])
    return table if size else []
