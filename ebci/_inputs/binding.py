"""Binds the arguments of a call to rows. A fit learns their layout, and scoring follows it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ebci._inputs.coding import holds_labels
from ebci._inputs.design import Design, design_of
from ebci._inputs.factors import Numeric, bare_column, parse_role, single_column
from ebci._inputs.labels import Groups
from ebci._inputs.layout import FIT_ONLY, Layout, Reads, reads_of
from ebci._inputs.origin import Origin
from ebci._inputs.reader import Reader, column_names, name_of
from ebci._inputs.tables import is_table, library_of, quoted
from ebci._utils.extras import needs
from ebci._utils.rows import Rows, Values
from ebci._utils.types import Codes, Column


def bind_for_fit(
    values: Mapping[str, Any],
    X: Any = None,
    *,
    data: Any = None,
    by: Any = None,
    intercept: bool = True,
) -> tuple[Layout, Rows, Origin]:
    """The first of `values` is the response, and may be a formula. None means absent."""
    reader = Reader(data)
    request = Request(values, X, by=by, intercept=intercept, columns=reader.table, reader=reader)
    layout, rows = request.learn(reader)
    layout.check_whole()
    return layout, rows, reader


class Request:
    """The columns that a fit asks for. Its rows may come in parts, whose layouts add up.

    `columns` are the table's names, which tell a name from arithmetic and give a formula's `.`
    its meaning. A formula may run code only if a `reader` holds the whole table.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        X: Any = None,
        *,
        by: Any = None,
        intercept: bool = True,
        columns: Collection[str] = (),
        reader: Reader | None = None,
    ) -> None:
        if not isinstance(intercept, (bool, np.bool_)):
            raise TypeError(f"intercept must be True or False, not {intercept!r}")
        role, response = next(iter(values.items()))
        for required in (role, "se", "trials"):
            if required in values and values[required] is None:
                raise TypeError(f"{required} is required: an array, or with data= a column's name")
        self._values, self._X, self._by = values, X, by
        sources = {
            name: parse_role(value, columns) if isinstance(value, str) else None
            for name, value in values.items()
            if value is not None
        }
        names = tuple(column_names(X) or ())
        # The layout as far as it is known without a look at the rows.
        self._plan = Layout(sources, bool(intercept), design_of(names, bool(names)))
        if isinstance(response, str) and "~" in response and response not in columns:
            if X is not None:
                raise ValueError("Give the covariates either in the formula or as X, not both")
            if reader and reader.data is None:
                reader.table[response]  # raises, and asks for a table
            with needs("formula", "A formula"):
                from ebci._inputs.formula import Planner

            taken = self.reads.columns
            others = [name for name in columns if name not in taken]
            self._plan = Planner(response, reader or Reader(None)).plan(self._plan, others)

    @property
    def reads(self) -> Reads:
        """The columns that the fit looks for in a table."""
        factors = self._plan.design.factors
        decided = [*self._plan.sources.values(), *(f for f in factors if not bare_column(f))]
        either = filter(None, map(bare_column, factors))
        return reads_of(decided, column_names(self._by) or (), either)

    def layout_of(self, part: Any) -> Layout:
        return self.learn(Reader(part))[0]

    def bind(self, layout: Layout, part: Any) -> Rows:
        """The rows of one part, with every column that the fit reads."""
        layout.check_whole()
        return bind(layout, self._values, self._X, data=part, by=self._by)[0]

    def learn(self, reader: Reader) -> tuple[Layout, Rows]:
        """The layout and the rows of the reader's table."""
        plan, X = self._plan, self._X
        columns = {
            role: single_column(each, reader) if each else reader.numbers(self._values[role], role)
            for role, each in plan.sources.items()
        }
        design, factors = self._covariates(reader, columns.values())
        reader.response = response = next(iter(plan.sources.values()))
        one_table = response and (plan.design.terms or X is reader.data)
        if response and one_table and set(response.columns) <= set(design.columns):
            raise ValueError(
                f"{response.name} holds the estimates, so it cannot also give a covariate: each "
                "row would be shrunk toward its own noise. Leave it out of the covariates."
            )
        groups = group = None
        if self._by is not None:
            if isinstance(self._by, str) and reader.data is None and reader.size > 1:
                reader.table[self._by]  # raises, and asks for a table: one label makes no groups
            labels, named = reader.by_columns(self._by)
            coded = reader.labels([*labels.values()], [name if named else "by" for name in labels])
            keys, group = reader.learn_keys(coded)
            groups = Groups(tuple(labels), keys, named)
        layout = Layout(plan.sources, plan.intercept, design, groups, plan.formula)
        return layout, _assemble(design, reader, columns, factors, group)

    def _covariates(self, reader: Reader, roles: Collection[Column]) -> tuple[Design, list[Column]]:
        X, design, intercept = self._X, self._plan.design, self._plan.intercept
        if design.terms:
            return design.learn(reader, reader.table, roles, intercept)
        if X is None or (isinstance(X, (list, tuple)) and not X):
            return design, []
        if is_table(X):
            table = reader.open(X, "X")
            return design_of(tuple(table.names)).learn(reader, table, roles, intercept)
        if library_of(X) and holds_labels(X):
            name = name_of(X, "X0")
            return design_of((name,), False).learn(reader, {name: X}, roles, intercept)
        if intercept and isinstance(X, float | int) and reader.size > 1:
            raise ValueError(
                f"X is {X}, but a covariate needs a value for each row. Options such as alpha= and "
                "df= go by name."
            )
        arrays = reader.matrix(X)
        return design_of(tuple(name_of(X, f"X{at}") for at in range(len(arrays))), False), arrays


def bind(
    layout: Layout, values: Mapping[str, Any], X: Any = None, *, data: Any = None, by: Any = None
) -> tuple[Rows, Origin]:
    """Rows to score. Arguments that are None are found in `data`, if the fit named them."""
    reader, design, columns = Reader(data), layout.design, {}
    for role in values:
        if values[role] is not None and role not in layout.sources:
            raise _surplus_error(role, role)
    for role in layout.roles:
        value = values.get(role)
        if value is not None and not isinstance(value, str):
            columns[role] = reader.numbers(value, role)
        elif value is not None or role != FIT_ONLY:
            source = _source_of(layout, role, value, reader)
            if role == layout.roles[0]:
                reader.response = source
            columns[role] = single_column(source, reader)
    factors, group = [], None
    if design.terms:
        factors = _read_covariates(design, X, reader)
    elif X is not None and (is_table(X) or np.size(X)):
        raise _surplus_error("covariates", "X")
    if data is not None and (design.named or "offset" in columns):
        _refuse_two_meanings(layout, values, X, columns, reader)
    if layout.groups is not None:
        group = _read_groups(layout.groups, by, reader)
    elif by is not None:
        raise _surplus_error("groups", "by")
    return _assemble(design, reader, columns, factors, group), reader


def _assemble(
    design: Design,
    reader: Reader,
    columns: dict[str, Column],
    factors: list[Column],
    group: Codes | None,
) -> Rows:
    """Join what the reader has read, now that the number of rows is known."""
    size, unseen = reader.size, reader.unseen
    if size != 1:
        columns = dict(zip(columns, map(reader.stretch, columns.values()), strict=True))
        factors = list(map(reader.stretch, factors))
        group = None if group is None else np.ascontiguousarray(reader.stretch(group))
        unseen = None if unseen is None else np.ascontiguousarray(reader.stretch(unseen))
    rows = Rows(size, Values(**columns), factors, None, group, unseen)
    if factors and not design.plain:
        rows.expand, rows.width = design.expand, len(design.names)
    return rows


def _source_of(layout: Layout, role: str, text: str | None, reader: Reader) -> Numeric:
    """Where the table holds a role: at `text`, or else where it did in the fit."""
    source, table = layout.sources[role], reader.table
    if text is None:
        if source is None or reader.data is None:
            raise _lacking_error(role, role, source.columns if source else ())
        return source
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
        if values.get(role) is None or not source or not baseline.issuperset(source.columns):
            continue
        given, fitted = np.broadcast_arrays(columns[role], single_column(source, reader))
        if not np.array_equal(given, fitted, equal_nan=True):
            raise ValueError(
                f"The fit used {quoted(source.columns)} both for {role} and in the baseline, so "
                f"other values for {role}= alone are ambiguous. Put them in the table under the "
                "fitted name to change both, or name the covariates' columns with X=."
            )


def _read_covariates(design: Design, X: Any, reader: Reader) -> list[Column]:
    fitted = design.columns
    if X is None:
        if not design.named or reader.data is None:
            raise _lacking_error("covariates", "X", fitted if design.named else ())
        return design.read(reader, reader.table)
    if is_table(X):
        table = reader.open(X, "X")
        if design.named:
            return design.read(reader, table)
        columns = [table[name] for name in table]
    elif names := column_names(X):
        columns = [reader.table[name] for name in in_fitted_order(names, fitted, "X")]
    elif design.plain:
        return _check_count(reader.matrix(X), fitted, "X")
    elif len(fitted) == 1 and not design.named:
        columns = [X]
    else:
        raise ValueError(
            "The model makes its covariates from named columns, so it cannot use an array as X. "
            f"Pass a table with {quoted(fitted)} as data=."
        )
    return design.read(reader, dict(zip(fitted, _check_count(columns, fitted, "X"), strict=True)))


def _read_groups(groups: Groups, by: Any, reader: Reader) -> Codes:
    table: Any = reader.table
    names, named = groups.names, groups.named
    if by is not None:
        table, named = reader.by_columns(by)
        names = in_fitted_order(list(table), names, "by")
    elif not named or reader.data is None:
        raise _lacking_error("groups", "by", names if named else ())
    columns = _check_count([table[name] for name in names], groups.names, "by")
    return reader.find(groups.keys, columns, names if named else ["by"] * len(names))


def in_fitted_order(
    names: Sequence[str], fitted: Sequence[str], argument: str, spelling: Callable[[str], str] = str
) -> tuple[str, ...]:
    """Names that stand for the fitted columns: by `spelling` if all agree, else by position."""
    if set(names) == set(fitted):
        return tuple(fitted)
    old, new = list(map(spelling, fitted)), list(map(spelling, names))
    if sorted(new) == sorted(old):
        return tuple(sorted(names, key=lambda name: old.index(spelling(name))))
    if any(name in old and name != there for name, there in zip(new, old, strict=False)):
        raise ValueError(
            f"{argument} names {quoted(names)}, but the model was fitted on {quoted(fitted)}. "
            "List as many columns, in that order."
        )
    return tuple(names)


def _check_count(columns: list[Any], fitted: Sequence[str], argument: str) -> list[Any]:
    if len(columns) != len(fitted):
        raise ValueError(
            f"{argument} has {len(columns)} columns, but the model was fitted on {len(fitted)}: "
            f"{quoted(fitted)}. Pass the same columns, with one row for each estimate."
        )
    return columns


def _lacking_error(what: str, argument: str, columns: Sequence[str]) -> ValueError:
    ways = [] if argument == "offset" else [f"{argument}="]
    ways += [f"a table with {quoted(columns)} as data="] if columns else []
    if argument in ("y", "se", "counts", "successes", "trials"):
        return ValueError(f"Scoring needs {what}: pass {', or '.join(ways)}")
    return ValueError(
        f"The model was fitted with {what}, and needs the same to score: pass {', or '.join(ways)}"
    )


def _surplus_error(what: str, argument: str) -> ValueError:
    return ValueError(
        f"The model was fitted without {what}, so it cannot use {argument}=. Leave it out, or "
        "fit again with it."
    )
