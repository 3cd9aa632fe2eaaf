"""Other columns of scored rows, such as their names, and tables of those rows."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ebci._base.decisions.scored import Scored
from ebci._inputs.factors import single_column
from ebci._inputs.origin import index_of
from ebci._inputs.reader import Reader, name_of
from ebci._inputs.tables import library_of
from ebci._utils.numeric import as_array
from ebci._utils.types import Column, Counts


def column(scored: Scored, value: Any, name: str) -> Column:
    """The argument `name`, a column of the whole input or the name of one, at these rows."""
    if isinstance(value, str):
        value = named(scored, value)
    else:
        scored.origin.check_aligned(value, name)
    size = scored.settings.size
    if isinstance(value, Mapping | set) or not hasattr(value, "__len__"):
        raise TypeError(
            f"{name} must be the name of a column or hold a value for each row, not "
            f"{type(value).__name__}"
        )
    if len(value) != size:
        raise ValueError(
            f"{name} has {len(value):,} values but the input had {size:,} rows. Give one for every "
            "row, missing rows too."
        )
    values = _take(value, scored.positions)
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be one column, not {values.shape[1]}")
    return values.ravel()


def named(scored: Scored, name: str) -> Any:
    """A whole column of the input's table."""
    values = scored.origin.fetch(name)
    check_table(scored)
    return values


def _take(values: Any, positions: Counts | None) -> Column:
    """Convert only the rows that are wanted: ten million names take seconds."""
    library = library_of(values)
    if positions is None:
        taken = values
    elif library in ("pandas", "pyarrow"):
        taken = values.take(positions)
    elif library == "polars" or isinstance(values, np.ndarray):
        taken = values[positions]
    else:
        taken = [values[position] for position in positions.tolist()]
    if isinstance(taken, np.ma.MaskedArray):
        taken = taken.tolist()
    return np.asarray(taken, object) if isinstance(taken, list | tuple) else as_array(taken)


def check_table(scored: Scored) -> None:
    """Raise if the table no longer lines up with the rows, as after sorting it in place."""
    origin = scored.origin
    if origin.response is not None:
        with suppress(ValueError, IndexError):
            used = getattr(scored.rows.values, scored.model._roles[0])
            found = single_column(origin.response, Reader(origin.data))
            found = _take(found, scored.positions) if found.ndim else found.repeat(len(used))
            if np.array_equal(found, used, equal_nan=True):
                return
    # A response that was passed directly need not be in the table, but sorting replaces the index.
    elif origin.index is None or (now := index_of(origin.data)) is None or now.is_(origin.index):
        return
    raise ValueError(
        "The table has changed since this result was computed, so its columns may not line up "
        "with the rows. Compute the result again, or pass the values in place of a column's name."
    )


def row_names(scored: Scored) -> Any:
    """A name for each row of the whole input, or None."""
    return scored.origin.index if scored.labels is None else scored.labels[1]


def own_labels(scored: Scored) -> tuple[str, Column | None]:
    """What the rows' names are called, and those names; none if an index only numbers the rows."""
    if scored.labels is not None:
        return scored.labels[0], _take(scored.labels[1], scored.positions)
    index = scored.origin.index
    if index is None or (index.dtype.kind == "i" and index.name is None):
        return "", None
    return name_of(index, ""), _take(index, scored.positions)


def frame(scored: Scored, columns: Mapping[str, Column], labels: Any = None) -> Any:
    """A table of the kind that came in, with these rows' part of its index."""
    origin = scored.origin if scored.positions is None else scored.origin.take(scored.positions)
    if labels is not None:
        name, names = labels if isinstance(labels, str) else "", column(scored, labels, "labels")
    elif scored.labels is not None:
        name, names = own_labels(scored)  # type: ignore[assignment]
    else:
        return origin.frame(columns)
    return origin.frame({name if name and name not in columns else "label": names, **columns})
