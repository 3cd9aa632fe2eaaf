"""Which rows are missing or invalid, given a family's rules."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ebci._inputs import Layout
from ebci._utils.rows import MISSING_GROUP, InvalidRowError, Rows
from ebci._utils.scores import Status
from ebci._utils.types import Column, Mask, Statuses


class Rule(NamedTuple):
    """`broken(rows)` marks the rows whose value in `role` is not what `demand` says.

    Make `broken` a module-level function, so that passes that hold the rule can be pickled.
    """

    role: str
    demand: str
    broken: Callable[[Rows], Mask]


def _breaches(rows: Rows, rules: Sequence[Rule]) -> Iterator[tuple[str | int, str, Column, Mask]]:
    for rule in rules:
        if (column := getattr(rows.values, rule.role)) is not None:
            yield rule.role, rule.demand, column, rule.broken(rows)
    made = " (a function gives -inf outside its domain, and a spline outside the fit's range)"
    for position, column in enumerate(rows.covariates()):
        yield position, "finite" + made * bool(rows.expand), column, np.isinf(column)


def classify(rows: Rows, rules: Sequence[Rule]) -> Statuses:
    """MISSING, else INVALID, else UNSHRUNK for an unseen group or category, else OK."""
    status = np.zeros(rows.size, np.uint8)
    if rows.unseen is not None:
        status[rows.unseen] = Status.UNSHRUNK
    for *_, broken in _breaches(rows, rules):
        status[broken] = Status.INVALID
    for column in (*rows.values.present().values(), *rows.covariates()):
        status[np.isnan(column)] = Status.MISSING
    if rows.group is not None:
        status[rows.group == MISSING_GROUP] = Status.MISSING
    return status


def first_invalid(rows: Rows, rules: Sequence[Rule], layout: Layout) -> InvalidRowError | None:
    """The error that names the first invalid row, if there is one."""
    invalid = classify(rows, rules) == Status.INVALID.value
    if not invalid.any():
        return None
    row = int(invalid.argmax())
    for key, demand, column, broken in _breaches(rows, rules):
        if broken[row]:
            name = layout.covariate_names[key] if isinstance(key, int) else layout.label(key)
            return InvalidRowError(name, rows.start + row, column[row].item(), demand)
    return None


def refuse_invalid(rows: Rows, rules: Sequence[Rule], layout: Layout) -> None:
    for chunk in rows.chunks(rows.chunk_length):
        if error := first_invalid(chunk, rules, layout):
            raise error
