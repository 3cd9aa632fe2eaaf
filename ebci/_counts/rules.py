"""What counts, sizes and dispersions must be."""

from functools import partial

import numpy as np

from ebci._base.rules import LEAST_POSITIVE, Rule
from ebci._utils.rows import Rows
from ebci._utils.types import Column, Mask

LARGEST_COUNT = 1e15
WHOLE = (
    "a whole number. Weighted counts need a dispersion (the size over the effective sample size), "
    "or the normal family, on the rates and their standard errors"
)


def rules(count: str, size: str, bounded: bool) -> tuple[Rule, ...]:
    """What the columns of these two roles, and the dispersion, must hold."""
    found = [Rule.within("dispersion", "finite and above 0", LEAST_POSITIVE)]
    for role in (count, size)[: 1 + bounded]:
        found.append(Rule(role, f"from 0 to {LARGEST_COUNT:g}", partial(_out_of_range, role)))
        found.append(Rule(role, WHOLE, partial(_fractional, role)))
    if bounded:
        return (*found, Rule(count, "at most the number of trials", _more_than_trials))
    found.append(Rule.within(size, "finite and at least 0", 0))
    return (*found, Rule(size, "above 0 where there are events", _events_without_exposure))


def whole(column: Column) -> Column:
    """Rounds the values that are whole but for rounding error, such as 0.07 * 100."""
    if column.dtype.kind != "f" or ((nearest := np.rint(column)) == column).all():
        return column
    slack = np.clip(max(4 * np.finfo(column.dtype).eps, 1e-12) * nearest, 1e-9, 0.01)
    with np.errstate(invalid="ignore"):
        return np.where(abs(column - nearest) <= slack, nearest + 0.0, column)


def _out_of_range(role: str, rows: Rows) -> Mask:
    column = whole(getattr(rows.values, role))
    return np.asarray((column < 0) | (column > np.float64(LARGEST_COUNT)))


def _fractional(role: str, rows: Rows) -> Mask:
    column = getattr(rows.values, role)
    if column.dtype.kind != "f" or rows.values.dispersion is not None:
        return np.zeros(rows.size, bool)
    return np.asarray(whole(column) != np.rint(column))


def _more_than_trials(rows: Rows) -> Mask:
    return np.asarray(whole(rows.values.successes) > whole(rows.values.trials))


def _events_without_exposure(rows: Rows) -> Mask:
    return np.asarray((rows.values.exposure == 0) & (rows.values.counts > 0))
