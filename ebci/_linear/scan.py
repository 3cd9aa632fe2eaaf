"""The first pass: which rows are usable, and the origins and units that keep later sums exact."""

from typing import Any, NamedTuple

import numpy as np

from ebci._backend import sums
from ebci._base.rules import LEAST_POSITIVE, Rule
from ebci._linear.parameters import Parameters
from ebci._linear.passes import Passes
from ebci._utils.rows import Rows
from ebci._utils.types import Counts, Floats, Mask

# The last columns of `Scan.ends`, after the covariates. Those from DF on are the moderation's.
Y, NOISE, WEIGHTS, DF, HEIGHT, SLANTED_HEIGHT = range(-6, 0)
LOG_2, SIGNS = 0.6931471805599453, np.array([[1.0], [-1.0]])


def _zero_with_no_error(rows: Rows) -> Mask:
    y, se, df = rows.values.y, rows.values.se, rows.values.df
    return np.asarray((y == 0) & (se == 0) & (df is None or df == np.inf))


def _impossible_weight(rows: Rows) -> Mask:
    weights = rows.values.weights
    return np.asarray((weights < 0) | (np.isinf(weights) & (rows.values.se > 0)))


RULES = (
    Rule.within("y", "finite"),
    Rule.within("se", "zero or positive", 0, np.inf),
    Rule(
        "se",
        "positive where the estimate is 0. An estimate of 0 with an error of 0 is an empty count "
        "(give the counts to the binomial or poisson family), a reference category (leave the row "
        "out) or a code for missing (make it NaN or empty), never an exact value",
        _zero_with_no_error,
    ),
    Rule.within("df", "positive", LEAST_POSITIVE, np.inf),
    Rule("weights", "finite and not negative", _impossible_weight),
    Rule.within("offset", "finite"),
)


class Scan(NamedTuple):
    """Of each group's usable rows. The noise is se, or v once the errors are moderated."""

    ends: Floats
    """The least value of each column, and the least of its negative."""
    totals: Floats
    statuses: Counts
    """How many rows have each status, and then how many were odd in any way."""

    def __add__(self, other: "Scan") -> "Scan":  # type: ignore[override]
        ends = np.minimum(self.ends, other.ends)
        return Scan(ends, self.totals + other.totals, self.statuses + other.statuses)

    @property
    def count(self) -> Floats:  # type: ignore[override]
        return self.totals[:, 0]

    def mean(self) -> Floats:
        """Of the log noise for the default estimator, and else of y."""
        return self.totals[:, 1] / np.maximum(self.count, 1)

    def range(self, column: int) -> Floats:
        """The least values and the greatest, or 1 and 1 where there is none."""
        ends: Floats = np.multiply(self.ends[:, column].T, SIGNS, order="C")
        return np.where(none, 1, ends) if np.count_nonzero(none := ends[0] > ends[1]) else ends


def _scan_chunk(*arguments: Any) -> Scan:
    return Scan(*sums.scan(*arguments))


def scan(passes: Passes, cuts: Floats | None = None) -> Scan:
    """`cuts` asks for the moderation's sums too."""
    cuts = None if cuts is None else cuts.repeat(passes.levels, axis=0)
    ends, totals, statuses = passes.total(_scan_chunk, passes.options.is_default, cuts)
    return Scan(passes.pooled(ends, np.minimum), passes.pooled(totals), statuses)


def unit_near(log_size: Floats) -> Floats:
    """A power of two near 1/size. Multiplying by it is exact."""
    exponent: Floats = np.rint(log_size / -LOG_2)
    return np.exp2(np.minimum(np.maximum(exponent, -1020), 1020))


def standardise(parameters: Parameters, found: Scan) -> None:
    """Centre each column on its value nearest zero: that removes offsets and ignores outliers."""
    ends = found.ends[:, : parameters.covariates + 1]
    ends = np.where(ends == np.inf, 0, ends)
    low, high = ends[..., 0], -ends[..., 1]
    centre = np.maximum(low, 0) + np.minimum(high, 0) if parameters.intercept else 0 * low
    stretch = parameters.unit[:, None]
    if parameters.covariates:
        reach = np.maximum(high - centre, centre - low)
        # A constant column's unit only decides when a new row differs from that constant.
        reach = np.where(reach > 0, reach, np.where(centre != 0, abs(centre) / 1024, 1))
        stretch = unit_near(np.log(reach))
        stretch[:, -1] = parameters.unit
    parameters.centre, parameters.stretch = centre, stretch
