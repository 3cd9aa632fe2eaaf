"""The "columns" part of a model file. Reading it evaluates nothing."""

from typing import Any

import numpy as np

from ebci._inputs.design import Design, Term
from ebci._inputs.expressions import checked
from ebci._inputs.factors import Category, Factor, Number
from ebci._inputs.labels import TYPES, Groups, Keys, as_text
from ebci._inputs.layout import Layout
from ebci._utils.rows import Values
from ebci._utils.types import Column

Json = dict[str, Any]


def write(layout: Layout) -> Json:
    design, groups = layout.design, layout.groups
    by = zip(groups.names, groups.keys.columns, strict=True) if groups else ()
    columns = [{"name": name, **_write_labels(labels)} for name, labels in by]
    return {
        "formula": layout.formula,
        "roles": {role: each and _write_factor(each) for role, each in layout.sources.items()},
        "intercept": layout.intercept,
        "covariates": {
            "found_by_name": design.named,
            "factors": list(map(_write_factor, design.factors)),
            "terms": list(map(_write_term, design.terms)),
        },
        "groups": groups and {"found_by_name": groups.named, "columns": columns},
    }


def read(stored: Json, version: int = 2) -> Layout:
    stored = _from_format_1(stored) if version == 1 else stored
    roles, covariates, by = stored["roles"], stored["covariates"], stored["groups"]
    if unknown := roles.keys() - set(Values._fields):
        raise ValueError(f"there is no role {min(unknown)!r}")
    sources = {role: _read_number(each) if each else None for role, each in roles.items()}
    factors = tuple(map(_read_factor, covariates["factors"]))
    place = range(len(factors)).index
    terms = tuple(
        tuple((place(each["factor"]), not each["drops_base_level"]) for each in term)
        for term in covariates["terms"]
    )
    if not all(terms):
        raise ValueError("a term has no factor")
    design, groups = Design(factors, terms, bool(covariates["found_by_name"])), None
    if by:
        names = tuple(str(each["name"]) for each in by["columns"])
        groups = Groups(names, _read_keys(by["columns"]), bool(by["found_by_name"]))
    return Layout(sources, bool(stored["intercept"]), design, groups, stored["formula"])


def _from_format_1(old: Json) -> Json:
    def factor(each: Json) -> Json:
        levels = {"levels": each["levels"][0]} if "levels" in each else {}
        return each | levels | {"expression": each["value"], "level_order": each.get("order", [])}

    covariates, by = old["covariates"], old["by"]
    labels = zip(by["names"], by["groups"], strict=True) if by else ()
    columns = [{"name": name, **each} for name, each in labels]
    return old | {
        "roles": {each["role"]: factor(each) if "value" in each else None for each in old["roles"]},
        "covariates": {
            "found_by_name": covariates["named"],
            "factors": list(map(factor, covariates["factors"])),
            "terms": list(map(_write_term, covariates["terms"])),
        },
        "groups": by and {"found_by_name": by["named"], "columns": columns},
    }


def _write_term(term: Term) -> list[Json]:
    return [{"factor": at, "drops_base_level": not full} for at, full in term]


def _write_factor(factor: Factor) -> Json:
    if isinstance(factor, Number):
        return {"name": factor.name, "expression": factor.expression}
    if isinstance(factor, Category) and isinstance(factor.source, Number):
        stored = {"name": factor.name, "expression": factor.source.expression}
        order = {} if factor.order == sorted(factor.order) else {"level_order": factor.order}
        if factor.contrasts is None:
            return {**stored, "levels": _write_labels(factor.levels.columns[0]), **order}
    raise ValueError(
        f"The model cannot be saved, because its term {factor.name} needs Python code and a model "
        "file holds only data. Add the term to the table as columns and fit again, or use pickle."
    )


def _read_number(stored: Json) -> Number:
    number = Number(str(stored["name"]), checked(stored["expression"]))
    if not number.columns:
        raise ValueError(f"{number.name} uses no column")
    return number


def _read_factor(stored: Json) -> Factor:
    number = _read_number(stored)
    if "levels" not in stored:
        return number
    levels = _read_keys([stored["levels"]])
    order = np.array(stored.get("level_order", []), np.intp).ravel()
    return Category(number.name, number, levels, tuple(levels.columns[0][order].tolist()))


def _write_labels(labels: Column) -> Json:
    cells = as_text(labels) if labels.dtype.kind in "fM" else labels  # JSON has no dates or inf
    kind = next(name for name, dtype in TYPES.items() if dtype == labels.dtype)
    return {"type": kind, "labels": cells.tolist()}


def _read_keys(stored: list[Json]) -> Keys:
    columns = [np.array(each["labels"], TYPES[each["type"]]) for each in stored]
    if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
        raise ValueError("the columns of labels differ in length")
    if any(set(map(type, column)) - {str} for column in columns if column.dtype == object):
        raise ValueError("a column of text holds other labels")
    return Keys(columns)
