"""The first pass: which rows are usable, and the origins and units that keep later sums exact."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._backend import sums
from ebci._base.rules import Rule, first_invalid
from ebci._inputs import Layout
from ebci._linear.parameters import Parameters
from ebci._linear.passes import Passes
from ebci._utils.rows import InvalidRowError, Rows
from ebci._utils.status import Status
from ebci._utils.types import Floats, Mask

# The last columns of `Scan.ends`, after the covariates.
Y, NOISE, DF, WEIGHTS = -4, -3, -2, -1
LOG_2 = 0.6931471805599453


def _infinite(role: str, rows: Rows) -> Mask:
    return np.asarray(np.isinf(getattr(rows.values, role)))


def _negative_error(rows: Rows) -> Mask:
    return np.asarray(rows.values.se < 0)


def _zero_with_no_error(rows: Rows) -> Mask:
    y, se, df = rows.values.y, rows.values.se, rows.values.df
    return np.asarray((y == 0) & (se == 0) & (df is None or df == np.inf))


def _impossible_df(rows: Rows) -> Mask:
    return np.asarray(rows.values.df <= 0)


def _impossible_weight(rows: Rows) -> Mask:
    weights = rows.values.weights
    return np.asarray((weights < 0) | (np.isinf(weights) & (rows.values.se > 0)))


RULES = (
    Rule("y", "finite", partial(_infinite, "y")),
    Rule("se", "zero or positive", _negative_error),
    Rule(
        "se",
        "positive where the estimate is 0. An estimate of 0 with an error of 0 is an empty count "
        "(give the counts to the binomial or poisson family), a reference category (leave the row "
        "out) or a code for missing (make it NaN or empty), never an exact value",
        _zero_with_no_error,
    ),
    Rule("df", "positive", _impossible_df),
    Rule("weights", "finite and not negative", _impossible_weight),
    Rule("offset", "finite", partial(_infinite, "offset")),
)


class Scan(NamedTuple):
    """Of each group's usable rows. The noise is se, or v once the errors are moderated."""

    ends: Floats
    """The least value of each column, and the least of its negative."""
    totals: Floats
    statuses: tuple[int, ...] = ()
    error: InvalidRowError | None = None

    def __add__(self, other: "Scan") -> "Scan":  # type: ignore[override]
        return Scan(
            np.minimum(self.ends, other.ends),
            self.totals + other.totals,
            tuple(map(operator.add, self.statuses, other.statuses)),
            self.error or other.error,
        )

    def pooled(self, passes: Passes) -> "Scan":
        return Scan(passes.pooled(self.ends, np.minimum), passes.pooled(self.totals), *self[2:])

    @property
    def count(self) -> Floats:  # type: ignore[override]
        return self.totals[:, 0]

    def mean_log_noise(self) -> Floats:
        return self.totals[:, 1] / np.maximum(self.count, 1)

    def mean_y(self) -> Floats:
        return self.totals[:, 2] / np.maximum(self.count, 1)

    def range(self, column: int) -> tuple[Floats, Floats]:
        """The least and the greatest value, or 1 and 1 where there is none."""
        low, high = self.ends[:, column, 0], -self.ends[:, column, 1]
        none = low > high
        if np.count_nonzero(none):
            return np.where(none, 1, low), np.where(none, 1, high)
        return low, high


def _scan_chunk(read: Callable[[Rows], Any], layout: Layout | None, rows: Rows) -> Scan:
    found = Scan(*read(rows))
    if layout is None or not found.statuses[Status.INVALID]:
        return found
    return found._replace(error=first_invalid(rows, RULES, layout))


def scan(passes: Passes, parameters: Parameters, logs: bool, refuse: Layout | None) -> Scan:
    """With `logs` it finds the mean log noise, and otherwise the mean of y.

    Invalid rows raise an error if `refuse` is given, which then supplies the column names.
    """
    read = passes.reader(sums.scan, parameters, logs)
    found = passes.source.total(partial(_scan_chunk, read, refuse))
    if found.error is not None:
        raise found.error
    return found.pooled(passes)


def unit_near(log_size: Floats) -> Floats:
    """A power of two near 1/size. Multiplying by it is exact."""
    exponent: Floats = np.rint(log_size / -LOG_2)
    return np.exp2(np.minimum(np.maximum(exponent, -1020), 1020))


def standardise(parameters: Parameters, found: Scan, unit: Floats) -> Parameters:
    """Centre each column on its value nearest zero: that removes offsets and ignores outliers."""
    ends = found.ends[:, : parameters.covariates + 1]
    ends = np.where(ends == np.inf, 0, ends)
    low, high = ends[..., 0], -ends[..., 1]
    centre = np.maximum(low, 0) + np.minimum(high, 0) if parameters.intercept else 0 * low
    stretch = unit[:, None]
    if parameters.covariates:
        reach = np.maximum(high - centre, centre - low)
        # A constant column's unit only decides when a new row differs from that constant.
        reach = np.where(reach > 0, reach, np.where(centre != 0, abs(centre) / 1024, 1))
        stretch = unit_near(np.log(reach))
        stretch[:, -1] = unit
    return parameters._replace(unit=unit, centre=centre, stretch=stretch)
