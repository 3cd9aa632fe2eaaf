"""The mean and spread of the rates, from two passes over the counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._base.rules import Rule, classify, first_invalid
from ebci._counts.calibration import by_row
from ebci._inputs import Layout
from ebci._utils.rows import InvalidRowError, Rows
from ebci._utils.status import Status
from ebci._utils.types import Codes, Counts, Floats, Mask, Statuses

GUARD = 3.5
"""Chosen by simulation, to keep the coverage at four rows."""
LARGEST_COUNT = 1e15
WHOLE = f"a whole number from 0 to {LARGEST_COUNT:g}"


def not_a_count(role: str, rows: Rows) -> Mask:
    column = getattr(rows.values, role)
    broken = (column < 0) | (column > np.float64(LARGEST_COUNT))
    return np.asarray(broken | (np.floor(column) != column) if column.dtype.kind == "f" else broken)


class Columns(NamedTuple):
    """How a family finds its counts and their sizes: the exposures, or the numbers of trials."""

    roles: tuple[str, ...]
    rules: Sequence[Rule]

    def read(self, rows: Rows) -> tuple[Statuses, Floats, Floats]:
        status = classify(rows, self.rules)
        y = np.asarray(getattr(rows.values, self.roles[0]), float)
        given = getattr(rows.values, self.roles[1])
        size = np.ones(rows.size) if given is None else np.asarray(given, float)
        readable = (status != Status.MISSING.value) & (status != Status.INVALID.value)
        status[readable & (size == 0)] = Status.NO_INFORMATION
        return status, y, size

    def usable(self, rows: Rows) -> tuple[Statuses, Codes, Floats, Floats]:
        """The statuses of all rows, then the groups, counts and sizes of the ordinary ones."""
        status, y, size = self.read(rows)
        keep = status == Status.OK.value if status.any() else slice(None)
        return status, rows.group_codes()[keep], y[keep], size[keep]


@dataclass(frozen=True)
class Totals:
    """By group, apart from `statuses`."""

    rows: Counts
    counts: Floats
    sizes: Floats
    least: Floats
    greatest: Floats
    statuses: Counts
    error: InvalidRowError | None

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.rows + other.rows,
            self.counts + other.counts,
            self.sizes + other.sizes,
            np.minimum(self.least, other.least),
            np.maximum(self.greatest, other.greatest),
            self.statuses + other.statuses,
            self.error or other.error,
        )


def _sums(group: Codes, groups: int, terms: Sequence[Floats]) -> Floats:
    if groups == 1:
        return np.array([[term.sum()] for term in terms])
    return np.array([np.bincount(group, term, groups) for term in terms], float)


def _total_chunk(columns: Columns, layout: Layout, refuse: bool, rows: Rows) -> Totals:
    status, group, y, size = columns.usable(rows)
    groups, statuses = layout.group_count, np.bincount(status, minlength=len(Status))
    least, greatest = np.full(groups, np.inf), np.zeros(groups)
    np.minimum.at(least, group, size)
    np.maximum.at(greatest, group, size)
    refused = refuse and statuses[Status.INVALID]
    error = first_invalid(rows, columns.rules, layout) if refused else None
    counts, sizes = _sums(group, groups, [y, size])
    return Totals(
        np.bincount(group, minlength=groups), counts, sizes, least, greatest, statuses, error
    )


def total(source: Source, columns: Columns, layout: Layout, refuse: bool) -> Totals:
    totals = source.total(partial(_total_chunk, columns, layout, refuse))
    if totals.error is not None:
        raise totals.error
    return totals


Terms = Callable[[Floats, Floats, Floats], Sequence[Floats]]
"""Turns counts, sizes and means into each row's excess, noise and weight; see `Spread`."""


class Spread(NamedTuple):
    """Sums by group. excess / weight estimates the dispersion, with variance 2 noise / weight^2
    when that is zero. `square` sums the squared weights."""

    excess: Floats
    noise: Floats
    weight: Floats
    square: Floats

    def dispersions(self) -> tuple[Floats, Floats, Mask]:
        """The estimate, what the intervals allow for, and whether the floor set the estimate."""
        floor = np.sqrt(2 * self.noise)
        # With few rows, or a few that outweigh the rest, the mean is uncertain and the estimate
        # is often far too low. Both errors are of the order of the rows' whole variance over
        # their effective number.
        rows = self.weight**2 / self.square
        guard = GUARD * (np.maximum(self.excess, 0) + self.noise) * rows / (rows - 1) ** 2
        estimate, guarded = np.maximum([self.excess, self.excess + guard], floor) / self.weight
        return estimate, guarded, self.excess < floor


def _spread_chunk(columns: Columns, terms: Terms, mean: Floats, rows: Rows) -> Floats:
    _, group, y, size = columns.usable(rows)
    # Groups with no events, or nothing else, give NaN here and are left unfitted.
    with np.errstate(all="ignore"):
        excess, noise, weight = terms(y, size, by_row(mean, group))
        return _sums(group, len(mean), [excess, noise, weight, weight * weight])


def spread(source: Source, columns: Columns, terms: Terms, mean: Floats) -> Spread:
    return Spread(*source.total(partial(_spread_chunk, columns, terms, mean)))
