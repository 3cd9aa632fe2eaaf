"""The "columns" part of a model file. Reading it evaluates nothing."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ebci._inputs.design import Design
from ebci._inputs.expressions import checked
from ebci._inputs.factors import Category, Factor, Number
from ebci._inputs.keys import Groups, Keys
from ebci._inputs.labels import TYPES, as_text, type_of
from ebci._utils.rows import Values
from ebci._utils.types import Column

Json = dict[str, Any]


def write_roles(sources: Mapping[str, Factor | None]) -> Json:
    return {role: source and _write_factor(source) for role, source in sources.items()}


def read_roles(stored: Json) -> dict[str, Number | None]:
    if unknown := stored.keys() - set(Values._fields):
        raise ValueError(f"there is no role {min(unknown)!r}")
    return {role: _read_number(each) if each else None for role, each in stored.items()}


def write_design(design: Design) -> Json:
    return {
        "found_by_name": design.named,
        "factors": list(map(_write_factor, design.factors)),
        "terms": [
            [{"factor": at, "drops_base_level": not full} for at, full in term]
            for term in design.terms
        ],
    }


def read_design(stored: Json) -> Design:
    factors = tuple(map(_read_factor, stored["factors"]))
    places = range(len(factors))
    terms = tuple(
        tuple((places.index(each["factor"]), not each["drops_base_level"]) for each in term)
        for term in stored["terms"]
    )
    if not all(terms):
        raise ValueError("a term has no factor")
    return Design(factors, terms, bool(stored["found_by_name"]))


def write_groups(groups: Groups) -> Json:
    columns = zip(groups.names, groups.keys.columns, strict=True)
    return {
        "found_by_name": groups.named,
        "columns": [{"name": name, **_write_labels(labels)} for name, labels in columns],
    }


def read_groups(stored: Json) -> Groups:
    names = tuple(str(each["name"]) for each in stored["columns"])
    return Groups(names, _read_keys(stored["columns"]), bool(stored["found_by_name"]))


def from_format_1(old: Json) -> Json:
    def factor(each: Json) -> Json:
        levels = {"levels": each["levels"][0]} if "levels" in each else {}
        order = {"level_order": each.get("order", [])}
        return {"name": each["name"], "expression": each["value"], **levels, **order}

    covariates, by = old["covariates"], old["by"]
    labels = zip(by["names"], by["groups"], strict=True) if by else ()
    columns = [{"name": name, **each} for name, each in labels]
    return old | {
        "roles": {each["role"]: factor(each) if "value" in each else None for each in old["roles"]},
        "covariates": {
            "found_by_name": covariates["named"],
            "factors": list(map(factor, covariates["factors"])),
            "terms": [
                [{"factor": at, "drops_base_level": not full} for at, full in term]
                for term in covariates["terms"]
            ],
        },
        "groups": by and {"found_by_name": by["named"], "columns": columns},
    }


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
    return {"type": type_of(labels), "labels": cells.tolist()}


def _read_keys(stored: list[Json]) -> Keys:
    columns = [np.array(each["labels"], TYPES[each["type"]]) for each in stored]
    if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
        raise ValueError("the columns of labels differ in length")
    if any(set(map(type, column)) - {str} for column in columns if column.dtype == object):
        raise ValueError("a column of text holds other labels")
    return Keys(columns)
