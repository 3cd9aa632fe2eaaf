"""Which rows are missing or invalid, given a family's rules."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ebci._base.passes import Source, blocks
from ebci._inputs import Layout
from ebci._utils.rows import MISSING_GROUP, InvalidRowError, Rows
from ebci._utils.scores import Status
from ebci._utils.types import Column, Mask, Statuses

LEAST_POSITIVE, GREATEST = 5e-324, float(np.finfo(float).max)


class Rule(NamedTuple):
    """`broken(rows)` marks the rows whose value in `role` is not what `demand` says.

    Make `broken` a module-level function, so that passes that hold the rule can be pickled.
    """

    role: str
    demand: str
    broken: Callable[[Rows], Mask]

    @staticmethod
    def within(role: str, demand: str, low: float = -GREATEST, high: float = GREATEST) -> "Rule":
        """The rule that a value is from `low` to `high`; by default, that it is finite."""
        return Rule(role, demand, partial(_outside, role, low, high))


def _outside(role: str, low: float, high: float, rows: Rows) -> Mask:
    column = np.asarray(getattr(rows.values, role), np.float64)
    return np.asarray((column < low) | (column > high))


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


def first_invalid(rules: Sequence[Rule], layout: Layout, rows: Rows) -> list[InvalidRowError]:
    """A pass whose total begins with the error for the first invalid row, or is empty."""
    for block in blocks(rows):
        breaches = [breach for breach in _breaches(block, rules) if breach[-1].any()]
        if breaches and (invalid := classify(block, rules) == Status.INVALID.value).any():
            row = int(invalid.argmax())
            key, demand, column, _ = next(breach for breach in breaches if breach[-1][row])
            name = layout.covariate_names[key] if isinstance(key, int) else layout.label(key)
            return [InvalidRowError(name, block.start + row, column[row].item(), demand)]
    return []


def refuse_invalid(source: Source, rules: Sequence[Rule], layout: Layout) -> None:
    if errors := source.total(partial(first_invalid, rules, layout)):
        raise errors[0]
