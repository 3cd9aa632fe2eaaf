"""Finds the columns of a fitted model in new input."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ebci._inputs.design import Design, any_of
from ebci._inputs.factors import Numeric, single_column
from ebci._inputs.layout import FIT_ONLY, Groups, Layout
from ebci._inputs.origin import Origin
from ebci._inputs.reader import Reader, column_names
from ebci._inputs.tables import Columns, is_table, quoted
from ebci._utils.numeric import REAL_KINDS
from ebci._utils.rows import Rows, Values
from ebci._utils.types import Codes, Column, Mask


def bind(
    layout: Layout, values: Mapping[str, Any], X: Any = None, *, data: Any = None, by: Any = None
) -> tuple[Rows, Origin]:
    """Rows to score. Arguments that are None are found in `data`, if the fit named them."""
    if data is None and by is None and X is None and (rows := _plain_rows(layout, values)):
        return rows, Origin(rows.size)
    reader = Reader(data)
    columns = _read_roles(layout, values, reader)
    factors: list[Column] = []
    masks: list[Mask | None] = []
    if layout.design.terms:
        factors, masks = _read_covariates(layout.design, X, reader)
    elif X is not None and (is_table(X) or np.size(X)):
        raise _unwanted("covariates", "X")
    group = None
    if layout.groups is not None:
        group, unseen = _read_groups(layout.groups, by, reader)
        masks.append(unseen)
    elif by is not None:
        raise _unwanted("groups", "by")
    return assemble(layout, reader, columns, factors, group, masks), reader.origin()


def _plain_rows(layout: Layout, values: Mapping[str, Any]) -> Rows | None:
    """A short cut for the commonest call: nothing but floats, or but real arrays of one length."""
    columns = {}
    size = -1
    for role, value in values.items():
        if value is None:
            continue
        if type(value) is float:
            value = np.array((value,))
        elif type(value) is not np.ndarray or value.ndim != 1 or value.dtype.kind not in REAL_KINDS:
            return None
        if size not in (-1, len(value)):
            return None
        columns[role], size = value, len(value)
    if layout.groups is None and not layout.design.terms and tuple(columns) == layout.roles:
        return Rows(size, Values(**columns))
    return None


def assemble(
    layout: Layout,
    reader: Reader,
    columns: dict[str, Column],
    factors: list[Column],
    group: Codes | None,
    masks: Sequence[Mask | None],
) -> Rows:
    stretch = reader.stretch
    unseen = any_of(masks) if masks else None
    return Rows(
        reader.size,
        Values(**{role: c if c.ndim else stretch(c) for role, c in columns.items()}),
        list(map(stretch, factors)),
        None if layout.design.plain else layout.design.expand,
        None if group is None else np.ascontiguousarray(stretch(group)),
        None if unseen is None else np.ascontiguousarray(stretch(unseen)),
        width=0 if layout.design.plain else len(layout.covariate_names),
    )


def _read_roles(layout: Layout, values: Mapping[str, Any], reader: Reader) -> dict[str, Column]:
    for role, value in values.items():
        if value is not None and role not in layout.sources:
            raise _unwanted(role, role)
    columns = {}
    for role, source in layout.sources.items():
        value = values.get(role)
        if isinstance(value, str):
            columns[role] = _read_named(value, source, layout.formula, reader)
        elif value is not None:
            columns[role] = reader.numbers(value, role)
        elif role != FIT_ONLY:
            if source is None or reader.table is None:
                raise _wanted(role, role, source.columns if source else ())
            columns[role] = single_column(source, reader)
    return columns


def _read_named(name: str, source: Numeric | None, formula: str | None, reader: Reader) -> Column:
    # After a fit of "log(y) ~ x", the name "y" still means its logarithm.
    if source is not None and (name in (formula, source.name) or source.columns == (name,)):
        return single_column(source, reader)
    if "~" in name and name not in reader.data(name):
        raise ValueError("A fitted model keeps its own formula: leave it out and pass data=")
    return reader.evaluate(name)


def _read_covariates(
    design: Design, X: Any, reader: Reader
) -> tuple[list[Column], list[Mask | None]]:
    table: Columns
    if X is None:
        if not design.named or reader.table is None:
            raise _wanted("covariates", "X", design.columns if design.named else ())
        return design.read(reader, reader.table)
    if type(X) is not np.ndarray or X.dtype.names:
        if is_table(X):
            table = reader.open(X, "X")
            if not design.named:
                table = _by_position(design, [table[name] for name in table.names])
            return design.read(reader, table)
        if (names := column_names(X)) is not None:
            table = reader.data(names[0])
            names = _in_order(names, design.columns, "X")
            return design.read(reader, _by_position(design, [table[name] for name in names]))
    if not design.plain:
        if len(design.columns) == 1 and not design.named:
            return design.read(reader, _by_position(design, [X]))
        raise ValueError(
            "The model makes its covariates from named columns, so it cannot use an array as X. "
            f"Pass a table with {quoted(design.columns)} as data=."
        )
    return _as_many(design, reader.matrix(X)), []


def _by_position(design: Design, columns: list[Any]) -> dict[str, Any]:
    return dict(zip(design.columns, _as_many(design, columns), strict=True))


def _as_many(design: Design, columns: list[Any]) -> list[Any]:
    if len(columns) != len(design.columns):
        raise ValueError(
            f"X has {len(columns)} columns, but the model was fitted on {len(design.columns)}: "
            f"{quoted(design.columns)}. Pass the same covariates, one row for each estimate."
        )
    return columns


def _in_order(names: list[str], fitted: Sequence[str], argument: str) -> list[str]:
    """Names that stand for the fitted columns: matched by name if all agree, else by position."""
    if set(names) == set(fitted):
        return list(fitted)
    if any(name != old and name in fitted for name, old in zip(names, fitted, strict=False)):
        raise ValueError(
            f"{argument} names {quoted(names)}, but the model was fitted on {quoted(fitted)}. "
            "List as many columns, in that order."
        )
    return names


def _read_groups(groups: Groups, by: Any, reader: Reader) -> tuple[Codes, Mask | None]:
    if by is None:
        if not groups.named or reader.table is None:
            raise _wanted("groups", "by", groups.names if groups.named else ())
        columns, names = [reader.table[name] for name in groups.names], list(groups.names)
    else:
        columns, given, named = reader.by_columns(by)
        names = _in_order(given, groups.names, "by")
        columns = [columns[given.index(name)] for name in names]
        names = names if named else ["by"] * len(names)
    if len(columns) != len(groups.names):
        raise ValueError(
            f"by has {len(columns)} columns, but the model was fitted on {len(groups.names)}: "
            f"{quoted(groups.names)}. Pass the same kind of labels as in the fit."
        )
    return reader.find(groups.keys, columns, names)


def _wanted(what: str, argument: str, columns: Sequence[str]) -> ValueError:
    ways = [] if argument == "offset" else [f"{argument}="]
    ways += [f"a table with {quoted(columns)} as data="] if columns else []
    if argument in ("y", "se", "counts", "successes", "trials"):
        return ValueError(f"Scoring needs {what}: pass {', or '.join(ways)}")
    return ValueError(
        f"The model was fitted with {what}, and needs the same to score: pass {', or '.join(ways)}"
    )


def _unwanted(what: str, argument: str) -> ValueError:
    return ValueError(
        f"The model was fitted without {what}, so it cannot use {argument}=. Leave it out, or "
        "fit again with it."
    )
