"""Learns a model's columns from the input to its fit."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ebci._inputs.coding import Coded, declared_order, holds_labels, is_categorical
from ebci._inputs.design import (
    Design,
    check_covariates,
    check_levels,
    code_terms,
    plan_columns,
    unnamed_design,
)
from ebci._inputs.factors import Category, Factor, Numeric, bare_column, parse_role, single_column
from ebci._inputs.keys import Groups, Keys
from ebci._inputs.layout import Layout, Reads, reads_of
from ebci._inputs.origin import Origin
from ebci._inputs.reader import Reader, column_names, name_of
from ebci._inputs.scoring import assemble, bind
from ebci._inputs.tables import Table, is_table, library_of
from ebci._utils.extras import needs
from ebci._utils.numeric import TextError, reads_as_number
from ebci._utils.rows import Rows
from ebci._utils.types import Column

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
    columns = () if reader.table is None else reader.table
    request = Request(values, X, by=by, intercept=intercept, columns=columns, reader=reader)
    layout, rows = request.learn(reader)
    layout.check_whole()
    return layout, rows, reader.origin(layout.sources[layout.roles[0]])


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
        if not isinstance(intercept, bool | np.bool_):
            raise TypeError(f"intercept must be True or False, not {intercept!r}")
        role, response = next(iter(values.items()))
        for required in (role, *_ALWAYS_NEEDED):
            if required in values and values[required] is None:
                raise TypeError(f"{required} is required: an array, or with data= a column's name")
        self._values, self._X, self._by, self._intercept = dict(values), X, by, bool(intercept)
        self._sources: dict[str, Numeric | None] = {
            name: parse_role(value, columns) if isinstance(value, str) else None
            for name, value in values.items()
            if value is not None
        }
        self._formula = self._plan = None
        if isinstance(response, str) and "~" in response and response not in columns:
            if X is not None:
                raise ValueError("Give the covariates either in the formula or as X, not both")
            with needs("formula", "A formula"):
                from ebci._inputs.formula import Planner

            taken = reads_of(filter(None, self._sources.values()), column_names(by) or ()).columns
            plan = Planner(response, reader).plan([name for name in columns if name not in taken])
            self._formula, self._plan, self._sources[role] = response, plan, plan.response
            self._sources |= {"offset": plan.offset} if plan.offset else {}
            self._intercept &= plan.intercept

    @property
    def reads(self) -> Reads:
        factors = (self._plan or plan_columns(column_names(self._X) or [])).factors
        decided = [factor for factor in factors if not bare_column(factor)]
        sources = filter(None, self._sources.values())
        either = filter(None, map(bare_column, factors))
        return reads_of([*sources, *decided], column_names(self._by) or (), either)

    def layout_of(self, part: Any) -> Layout:
        return self.learn(Reader(part))[0]

    def bind(self, layout: Layout, part: Any) -> Rows:
        """The rows of one part, with every column that the fit reads."""
        layout.check_whole()
        return bind(layout, self._values, self._X, data=part, by=self._by)[0]

    def learn(self, reader: Reader) -> tuple[Layout, Rows]:
        """The layout and the rows of the reader's table."""
        X, response = self._X, next(iter(self._sources.values()))
        columns = {
            role: single_column(each, reader) if each else reader.numbers(self._values[role], role)
            for role, each in self._sources.items()
        }
        design, factors = self._covariates(reader, columns)
        one_table = response and (X is None or column_names(X) or X is reader.origin().data)
        if response and one_table and set(response.columns) <= set(design.columns):
            raise ValueError(
                f"{response.name} holds the estimates, so it cannot also give a covariate: each "
                "row would be shrunk toward its own noise. Leave it out of the covariates."
            )
        groups = group = None
        if self._by is not None:
            labels, names, named = reader.by_columns(self._by)
            coded = reader.labels(labels, names if named else ["by"] * len(names))
            keys, group, _ = Keys.discover(coded)
            groups = Groups(tuple(names), keys, named)
        layout = Layout(self._sources, self._intercept, design, groups, self._formula)
        return layout, assemble(design, reader, columns, factors, group)

    def _covariates(self, reader: Reader, roles: dict[str, Column]) -> tuple[Design, list[Column]]:
        X, named = self._X, True
        if self._plan and self._formula:
            plan, table = self._plan, reader.data(self._formula)
        elif X is None or (isinstance(X, list | tuple) and not X):
            return _NO_COVARIATES, []
        elif is_table(X):
            table = reader.open(X, "X")
            plan = plan_columns(table.names)
        elif names := column_names(X):
            plan, table = plan_columns(names), reader.data(names[0])
        elif library_of(X) is not None and holds_labels(X):
            table, named = Table({name_of(X, "X0"): X}), False
            plan = plan_columns(table.names)
        else:
            arrays = reader.matrix(X)
            check_covariates(len(arrays))
            names = [name_of(X, f"X{at}") for at in range(len(arrays))]
            return unnamed_design(tuple(names)), arrays
        check_covariates(len(plan.terms))
        factors, arrays = _learn_factors(plan.factors, reader, table, roles.values())
        spanning = frozenset(at for at, factor in enumerate(factors) if factor.spans_intercept)
        return Design(factors, code_terms(plan.terms, spanning, self._intercept), named), arrays


def _learn_factors(
    planned: tuple[Factor, ...], reader: Reader, table: Table, roles: Collection[Column]
) -> tuple[tuple[Factor, ...], list[Column]]:
    """The factors with the levels of their categories, and `Rows.factors`."""
    factors = list(planned)
    coded = {at: found for at, f in enumerate(factors) if (found := _code(f, reader, table))}
    arrays = [[] if at in coded else f.read(reader, table) for at, f in enumerate(factors)]
    # A level that only incomplete rows have gets no coefficient, so it must count as unseen.
    complete = np.ones(reader.size if coded else 0, bool)
    for column in (*roles, *chain(*arrays)) if coded else ():
        complete &= ~np.isnan(column)
    for _, labels in coded.values():
        if labels.missing.any():
            complete &= ~labels.missing[labels.codes]
    for at, (category, labels) in coded.items():
        levels, codes, unseen = Keys.discover(labels, None if complete.all() else complete)
        factors[at], arrays[at] = replace(category, levels=levels), [codes]
        reader.mark_unseen(unseen)
    return tuple(factors), list(chain(*arrays))


def _code(factor: Factor, reader: Reader, table: Table) -> tuple[Category, Coded] | None:
    """The factor as a category and its rows' labels; None if it holds numbers."""
    if not (isinstance(factor, Category) or bare_column(factor)):
        return None
    category = factor if isinstance(factor, Category) else Category(factor.name, factor)
    column = category.source.values(reader, table)
    if category is not factor and not holds_labels(column):
        return None
    coded = reader.labels([column], [category.name])
    labels = coded.labels[0][~coded.missing]
    if category is not factor and not is_categorical(column):
        _refuse_numbers_as_text(category.name, labels)
    check_levels(category.name, len(labels))
    return replace(category, preferred=(*category.preferred, *declared_order(column))), coded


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
