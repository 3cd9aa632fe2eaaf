"""Learns a model's columns from the input to its fit."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ebci._inputs.coding import Coded, declared_order, holds_labels, is_categorical
from ebci._inputs.design import Design, check_covariates, check_levels, code_terms, unnamed_design
from ebci._inputs.factors import Category, Factor, Number, Numeric, bare_column, single_column
from ebci._inputs.keys import Keys
from ebci._inputs.layout import Groups, Layout, Reads, reads_of
from ebci._inputs.origin import Origin
from ebci._inputs.plan import Plan, plan_columns
from ebci._inputs.reader import Reader, column_names, name_of
from ebci._inputs.scoring import assemble, bind
from ebci._inputs.tables import Table, is_table, library_of
from ebci._utils.numeric import TextError, reads_as_number
from ebci._utils.rows import Rows
from ebci._utils.types import Column, Mask

_Covariates = tuple[Design, list[Column], list[Mask | None]]
_NO_COVARIATES = Design()
_ALWAYS_NEEDED = ("se", "trials")
_FEW_LEVELS = 20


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
    columns = () if reader.table is None else reader.table.names
    layout, rows = _fit(values, X, by, intercept, _plan(values, X, by, columns, reader), reader)
    layout.check_whole()
    return layout, rows, reader.origin()


class Request:
    """The arguments of `bind_for_fit`, for rows that come in parts. It never runs a user's code.

    The layouts that `survey` gives for the parts add up to the layout of the whole. `columns` are
    the table's names, which only a formula with `.` needs.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        X: Any = None,
        *,
        by: Any = None,
        intercept: bool = True,
        columns: Collection[str] = (),
    ) -> None:
        self._values, self._X, self._by, self._intercept = dict(values), X, by, intercept
        self._plan = _plan(values, X, by, columns, None)

    @property
    def reads(self) -> Reads:
        plan = self._plan or plan_columns(column_names(self._X) or [])
        sources = [each for each in _sources(self._values, self._plan).values() if each]
        decided = [factor for factor in plan.factors if not bare_column(factor)]
        either = filter(None, map(bare_column, plan.factors))
        return reads_of([*sources, *decided], column_names(self._by) or (), either)

    def survey(self, chunk: Any) -> Layout:
        return _fit(self._values, self._X, self._by, self._intercept, self._plan, Reader(chunk))[0]

    def bind(self, layout: Layout, chunk: Any) -> Rows:
        """The rows of one part, with every column that the fit reads."""
        layout.check_whole()
        return bind(layout, self._values, self._X, data=chunk, by=self._by)[0]


def _plan(
    values: Mapping[str, Any], X: Any, by: Any, columns: Collection[str], reader: Reader | None
) -> Plan | None:
    """The plan of the formula, if there is one."""
    role, response = next(iter(values.items()))
    for required in (role, *_ALWAYS_NEEDED):
        if required in values and values[required] is None:
            raise TypeError(f"{required} is required: an array, or with data= a column's name")
    if not isinstance(response, str) or "~" not in response or response in columns:
        return None
    if X is not None:
        raise ValueError("Give the covariates either in the formula or as X, not both")
    if reader is not None:
        reader.data(response)
    from ebci._inputs.formula import plan_formula

    taken = {name for value in (*values.values(), by) for name in column_names(value) or ()}
    return plan_formula(response, [name for name in columns if name not in taken], reader)


def _fit(
    values: Mapping[str, Any], X: Any, by: Any, intercept: bool, plan: Plan | None, reader: Reader
) -> tuple[Layout, Rows]:
    if not isinstance(intercept, bool | np.bool_):
        raise TypeError(f"intercept must be True or False, not {intercept!r}")
    intercept = bool(intercept) and (plan is None or plan.intercept)
    sources = _sources(values, plan)
    columns = {
        role: single_column(source, reader) if source else reader.numbers(values[role], role)
        for role, source in sources.items()
    }
    formula = None
    if plan is None:
        design, factors, masks = _learn_argument(X, intercept, reader, columns)
    else:
        formula = next(iter(values.values()))
        design, factors, masks = _learn(plan, intercept, reader, reader.data(formula), columns)
    if (response := sources.get("y")) and (
        X is None or column_names(X) or X is reader.origin().data
    ):
        _refuse_own_estimates(response, design)
    groups = group = None
    if by is not None:
        labels, names, named = reader.by_columns(by)
        keys, group, _ = Keys.discover(
            reader.labels(labels, names if named else ["by"] * len(names))
        )
        groups = Groups(tuple(names), keys, named)
    layout = Layout(sources, intercept, design, groups, formula)
    return layout, assemble(layout, reader, columns, factors, group, masks)


def _refuse_own_estimates(response: Numeric, design: Design) -> None:
    """For a response and covariates from one table."""
    if set(response.columns) <= set(design.columns):
        raise ValueError(
            f"{response.name} holds the estimates, so it cannot also give a covariate: each row "
            "would be shrunk toward its own noise. Leave it out of the covariates."
        )


def _sources(values: Mapping[str, Any], plan: Plan | None) -> dict[str, Numeric | None]:
    sources: dict[str, Numeric | None] = {
        role: Number(value, value) if isinstance(value, str) else None
        for role, value in values.items()
        if value is not None
    }
    if plan is not None:
        sources[next(iter(values))] = plan.response
        if plan.offset is not None:
            sources["offset"] = plan.offset
    return sources


def _learn_argument(
    X: Any, intercept: bool, reader: Reader, values: Mapping[str, Column]
) -> _Covariates:
    if X is None or (isinstance(X, list | tuple) and not X):
        return _NO_COVARIATES, [], []
    if is_table(X):
        table = reader.open(X, "X")
        return _learn(plan_columns(table.names), intercept, reader, table, values)
    if names := column_names(X):
        return _learn(plan_columns(names), intercept, reader, reader.data(names[0]), values)
    if library_of(X) is not None and holds_labels(X):
        name = name_of(X, "X0")
        design, arrays, masks = _learn(
            plan_columns([name]), intercept, reader, Table({name: X}), values
        )
        return Design(design.factors, design.terms, named=False), arrays, masks
    columns = reader.matrix(X)
    check_covariates(len(columns))
    names = [name_of(X, "X0")] if len(columns) == 1 else [f"X{at}" for at in range(len(columns))]
    return unnamed_design(tuple(names)), columns, []


def _learn(
    plan: Plan, intercept: bool, reader: Reader, table: Table, values: Mapping[str, Column]
) -> _Covariates:
    check_covariates(len(plan.terms))
    factors = list(plan.factors)
    coded: dict[int, tuple[Category, Coded]] = {}
    arrays: dict[int, list[Column]] = {}
    for at, factor in enumerate(factors):
        if found := _as_category(factor, reader, table):
            coded[at] = found
        else:
            arrays[at] = factor.read(reader, table)[0]
    masks = []
    if coded:
        # A level that only incomplete rows have gets no coefficient, so it must count as unseen.
        complete = np.ones(reader.size, bool)
        for column in (*values.values(), *(array for each in arrays.values() for array in each)):
            complete &= ~np.isnan(column)
        for _, labels in coded.values():
            if labels.missing.any():
                complete &= ~labels.missing[labels.codes]
        for at, (category, labels) in coded.items():
            levels, codes, unseen = Keys.discover(labels, None if complete.all() else complete)
            factors[at], arrays[at] = category.having(levels, category.preferred), [codes]
            masks.append(unseen)
    design = Design(tuple(factors), code_terms(plan.terms, factors, intercept), named=True)
    return design, [array for at in sorted(arrays) for array in arrays[at]], masks


def _as_category(factor: Factor, reader: Reader, table: Table) -> tuple[Category, Coded] | None:
    name = bare_column(factor.source if isinstance(factor, Category) else factor)
    column = None if name is None else table[name]
    if isinstance(factor, Category):
        category = factor
    elif isinstance(factor, Number) and name is not None and holds_labels(column):
        category = Category(factor.name, factor)
    else:
        return None
    coded = category.code(reader, table)
    labels = coded.labels[0][~coded.missing]
    if category is not factor and not is_categorical(column):
        _refuse_numbers_as_text(category.name, labels)
    check_levels(category.name, len(labels))
    return category.having(category.levels, (*category.preferred, *declared_order(column))), coded


def _refuse_numbers_as_text(name: str, labels: Column) -> None:
    """One stray word makes a column of measurements text; it must not become a category."""
    texts = [str(label) for label in labels[:1000]]
    words = [text for text in texts if not reads_as_number(text.replace(",", "."))]
    fractions = [text for text in set(texts) - set(words) if "." in text or "," in text]
    if len(fractions) > len(texts) / 2 and (words or len(texts) > _FEW_LEVELS):
        raise TextError(
            f"{name} looks like numbers, but holds the text {(words or texts)[0]!r:.60}. Convert "
            f"it to numbers, or write C({name}) in a formula if it is a category."
        )
