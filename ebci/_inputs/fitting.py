"""Learns a model's columns from the input to its fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ebci._inputs.design import Design, check_covariates, code_terms, unnamed_design
from ebci._inputs.factors import Category, Factor, Number
from ebci._inputs.keys import Keys
from ebci._inputs.labels import Coded, declared_order, holds_labels
from ebci._inputs.layout import Groups, Layout
from ebci._inputs.origin import Origin
from ebci._inputs.plan import Plan, bare_column, plan_columns
from ebci._inputs.reader import Reader, column_names, name_of
from ebci._inputs.scoring import assemble
from ebci._inputs.tables import Table, is_table
from ebci._rows import Rows
from ebci._types import Column, Mask

_NO_COVARIATES = Design()


def bind_for_fit(
    values: Mapping[str, Any],
    X: Any = None,
    *,
    data: Any = None,
    by: Any = None,
    intercept: bool = True,
) -> tuple[Layout, Rows, Origin]:
    """The first of `values` is the response, and may be a formula. None means absent."""
    if not isinstance(intercept, bool | np.bool_):
        raise TypeError(f"intercept must be True or False, not {intercept!r}")
    reader = Reader(data)
    role, response = next(iter(values.items()))
    if response is None:
        raise TypeError(f"{role} is required: an array, or with data= a column name or a formula")
    sources = _sources(values)
    columns = {
        role: reader.evaluate(source.expression) if source else reader.numbers(values[role], role)
        for role, source in sources.items()
    }
    design, factors, masks = _NO_COVARIATES, list[Column](), list[Mask | None]()
    if X is not None:
        if is_table(X):
            table = reader.open(X, "X")
            design, factors, masks = _learn(
                plan_columns(table.names), intercept, reader, table, columns
            )
        elif names := column_names(X):
            table = reader.data(names[0])
            design, factors, masks = _learn(plan_columns(names), intercept, reader, table, columns)
        elif not (isinstance(X, list | tuple) and not X):
            factors = reader.matrix(X)
            check_covariates(len(factors))
            names = [f"X{at}" for at in range(len(factors))]
            design = unnamed_design((name_of(X, "X0"),) if len(names) == 1 else tuple(names))
    groups = group = None
    if by is not None:
        labels, names, named = reader.by_columns(by)
        keys, group, _ = Keys.discover(reader.labels(labels, names))
        groups = Groups(tuple(names), keys, named)
    layout = Layout(sources, bool(intercept), design, groups)
    return layout, assemble(layout, reader, columns, factors, group, masks), reader.origin()


def _sources(values: Mapping[str, Any]) -> dict[str, Number | None]:
    return {
        role: Number(value, value) if isinstance(value, str) else None
        for role, value in values.items()
        if value is not None
    }


def _learn(
    plan: Plan, intercept: bool, reader: Reader, table: Table, values: Mapping[str, Column]
) -> tuple[Design, list[Column], list[Mask | None]]:
    check_covariates(len(plan.terms))
    factors = [_decide(factor, table) for factor in plan.factors]
    coded: dict[int, Coded] = {}
    arrays: dict[int, list[Column]] = {}
    for at, factor in enumerate(factors):
        if isinstance(factor, Category):
            coded[at] = factor.code(reader, table)
        else:
            arrays[at] = factor.read(reader, table)[0]
    masks = []
    if coded:
        # A level that only incomplete rows have gets no coefficient, so it must count as unseen.
        complete = np.ones(reader.size, bool)
        for column in (*values.values(), *(array for each in arrays.values() for array in each)):
            complete &= ~np.isnan(column)
        for each in coded.values():
            if each.missing.any():
                complete &= ~each.missing[each.codes]
        for at, each in coded.items():
            levels, codes, unseen = Keys.discover(each, None if complete.all() else complete)
            factors[at] = replace(factors[at], levels=levels)  # type: ignore[type-var]
            arrays[at] = [codes]
            masks.append(unseen)
    design = Design(tuple(factors), code_terms(plan.terms, factors, intercept), named=True)
    return design, [array for at in sorted(arrays) for array in arrays[at]], masks


def _decide(factor: Factor, table: Table) -> Factor:
    name = bare_column(factor)
    if name is not None and holds_labels(table[name]):
        return Category(name, name, Keys([np.empty(0, object)]), tuple(declared_order(table[name])))
    return factor
