"""Finds the columns of a fitted model in new input."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ebci._inputs.design import Design
from ebci._inputs.factors import Numeric, bare_column, parse_role, single_column
from ebci._inputs.keys import Groups
from ebci._inputs.layout import FIT_ONLY, Layout
from ebci._inputs.origin import Origin
from ebci._inputs.reader import Reader, column_names
from ebci._inputs.tables import Table, is_table, quoted
from ebci._utils.rows import Rows, Values
from ebci._utils.types import Codes, Column


def bind(
    layout: Layout, values: Mapping[str, Any], X: Any = None, *, data: Any = None, by: Any = None
) -> tuple[Rows, Origin]:
    """Rows to score. Arguments that are None are found in `data`, if the fit named them."""
    reader = Reader(data)
    columns, sources = _read_roles(layout, values, reader)
    factors: list[Column] = []
    group = None
    if layout.design.terms:
        factors = _read_covariates(layout.design, X, reader)
    elif X is not None and (is_table(X) or np.size(X)):
        raise _unwanted("covariates", "X")
    if data is not None:
        _refuse_two_meanings(layout, values, X, columns, reader)
    if layout.groups is not None:
        group = _read_groups(layout.groups, by, reader)
    elif by is not None:
        raise _unwanted("groups", "by")
    rows = assemble(layout.design, reader, columns, factors, group)
    return rows, reader.origin(sources.get(layout.roles[0]))


def assemble(
    design: Design,
    reader: Reader,
    columns: dict[str, Column],
    factors: list[Column],
    group: Codes | None,
) -> Rows:
    """Join what the reader has read, now that the number of rows is known."""
    for role, column in columns.items():
        columns[role] = reader.stretch(column)
    rows = Rows(reader.size, Values(**columns))
    if factors:
        rows.factors = list(map(reader.stretch, factors))
        if not design.plain:
            rows.expand, rows.width = design.expand, len(design.names)
    if group is not None:
        rows.group = np.ascontiguousarray(reader.stretch(group))
    if reader.unseen is not None:
        rows.unseen = np.ascontiguousarray(reader.stretch(reader.unseen))
    return rows


def _read_roles(
    layout: Layout, values: Mapping[str, Any], reader: Reader
) -> tuple[dict[str, Column], dict[str, Numeric]]:
    """Each role's column, and the sources of those that came from the table."""
    for role, value in values.items():
        if value is not None and role not in layout.sources:
            raise _unwanted(role, role)
    columns, sources = {}, {}
    for role, source in layout.sources.items():
        value = values.get(role)
        if isinstance(value, str):
            source = _source_named(layout, role, value, reader.data(value))
        elif value is not None:
            columns[role] = reader.numbers(value, role)
            continue
        elif role == FIT_ONLY:
            continue
        if source is None or reader.table is None:
            raise _wanted(role, role, source.columns if source else ())
        columns[role], sources[role] = single_column(source, reader), source
    return columns, sources


def _source_named(layout: Layout, role: str, text: str, table: Table) -> Numeric:
    source = layout.sources[role]
    if source and (text == layout.formula or (text == source.name and text not in table)):
        return source
    if "~" in text and text not in table:
        raise ValueError("A fitted model keeps its own formula: leave it out and pass data=")
    is_response = layout.formula is not None and role == layout.roles[0]
    if source and is_response and len(source.columns) == 1 and not bare_column(source):
        # After a fit of "log(y) ~ x", the name "y" still means its logarithm.
        if text == source.columns[0]:
            return source
        if text in table and text != source.name:
            raise ValueError(
                f"The model was fitted on {source.name}, so {role}={text!r} is ambiguous. Write "
                f"the same arithmetic around it, or 'I({text})' if it is on that scale already."
            )
    return parse_role(text, table)


def _refuse_two_meanings(
    layout: Layout, values: Mapping[str, Any], X: Any, columns: dict[str, Column], reader: Reader
) -> None:
    """After a fit of "y ~ se", se="other" may or may not be meant for the covariate too."""
    offset = layout.sources.get("offset")
    baseline = {*(layout.design.columns if X is None else ()), *(offset.columns if offset else ())}
    for role, source in layout.sources.items():
        value = values.get(role)
        if value is None or not source or not baseline.issuperset(source.columns):
            continue
        given, fitted = np.broadcast_arrays(columns[role], single_column(source, reader))
        if not np.array_equal(given, fitted, equal_nan=True):
            raise ValueError(
                f"The fit used {quoted(source.columns)} both for {role} and in the baseline, so "
                f"other values for {role}= alone are ambiguous. Put them in the table under the "
                "fitted name to change both, or name the covariates' columns with X=."
            )


def _read_covariates(design: Design, X: Any, reader: Reader) -> list[Column]:
    if X is None:
        if not design.named or reader.table is None:
            raise _wanted("covariates", "X", design.columns if design.named else ())
        table = reader.table
    elif is_table(X):
        table = reader.open(X, "X")
        if not design.named:
            table = _by_position(design, [table[name] for name in table.names])
    elif names := column_names(X):
        names = _in_order(names, design.columns, "X")
        table = _by_position(design, [reader.data(name)[name] for name in names])
    elif design.plain:
        return _as_many(reader.matrix(X), design.columns, "X")
    elif len(design.columns) == 1 and not design.named:
        table = _by_position(design, [X])
    else:
        raise ValueError(
            "The model makes its covariates from named columns, so it cannot use an array as X. "
            f"Pass a table with {quoted(design.columns)} as data=."
        )
    return [array for factor in design.factors for array in factor.read(reader, table)]


def _by_position(design: Design, columns: list[Any]) -> Table:
    return Table(dict(zip(design.columns, _as_many(columns, design.columns, "X"), strict=True)))


def _as_many(columns: list[Any], fitted: Sequence[str], argument: str) -> list[Any]:
    if len(columns) != len(fitted):
        raise ValueError(
            f"{argument} has {len(columns)} columns, but the model was fitted on {len(fitted)}: "
            f"{quoted(fitted)}. Pass the same columns, with one row for each estimate."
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


def _read_groups(groups: Groups, by: Any, reader: Reader) -> Codes:
    if by is None:
        if not groups.named or reader.table is None:
            raise _wanted("groups", "by", groups.names if groups.named else ())
        columns, names = [reader.table[name] for name in groups.names], list(groups.names)
    else:
        columns, given, named = reader.by_columns(by)
        names = _in_order(given, groups.names, "by")
        columns = [columns[given.index(name)] for name in names]
        names = names if named else ["by"] * len(names)
    return reader.find(groups.keys, _as_many(columns, groups.names, "by"), names)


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
