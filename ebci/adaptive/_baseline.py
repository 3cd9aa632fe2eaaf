"""Where a prior is centred: on the bulk of the rows, wherever a few wild ones lie."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._utils.rows import Rows
from ebci._utils.types import Floats
from ebci.adaptive._cells import Cells, CellSums, by_code, gather
from ebci.adaptive._likelihoods import Normal

MOST_REFITS = 8


def cells_at(
    source: Source, likelihood: Normal, linear: Any, shifts: dict[int, float], firm: bool = True
) -> dict[int, Cells]:
    """The cells of some groups, each around its shift of the linear model's regression."""
    summarise = partial(_cells, likelihood, linear, by_code(shifts, linear._layout), firm)
    return source.total(summarise).by_group() if shifts else {}


def _cells(likelihood: Normal, linear: Any, shift: Floats, firm: bool, rows: Rows) -> CellSums:
    return gather(likelihood.read(linear, rows, firm), shift, likelihood.anchors(linear)[1])


def shifts_to_try(likelihood: Normal, linear: Any, cells: dict[int, Cells]) -> list[Any]:
    """Two choices by group: zero, where it is within reach, and the median, if that differs."""
    layout, anchor = linear._layout, likelihood.anchors(linear)[0]
    zero, median = {}, {group: float(anchor[group]) for group in cells}
    for group, own in cells.items() if layout.intercept and not likelihood.code else ():
        fine = own.quantile(own.error, 0.1)
        offset = own.quantile(own.z * own.error, 0.5, 1 / np.hypot(2, own.error / fine) ** 2)
        median[group] += offset * (abs(offset) > 0.15 * fine)
        if not layout.covariate_names and 0.02 < own.mean(own.z > own.null) < 0.98:
            zero[group] = 0.0
            if abs(anchor[group] + offset) <= 0.15 * fine:
                del median[group]
    return [zero, median]


class Trimmed(NamedTuple):
    """A source in which the wild rows are missing. `limits` has three lines, by group."""

    source: Source
    read: Callable[[Rows], Any]
    response: str
    limits: Floats

    def total(self, summarise: Callable[[Rows], Any]) -> Any:
        return self.source.total(partial(_trim, *self[1:], summarise))


@np.errstate(all="ignore")
def _trim(read: Any, response: str, limits: Floats, summarise: Any, rows: Rows) -> Any:
    sample = read(rows)
    centre, spread, limit = limits[:, sample.group]
    wild = abs(sample.y - sample.baseline - centre) > limit * np.hypot(sample.error, spread)
    kept = np.where(wild, np.nan, getattr(rows.values, response))
    return summarise(rows.replace(values=rows.values._replace(**{response: kept})))


def without_wild_rows(
    source: Source, likelihood: Normal, linear: Any, cells: dict[int, Cells]
) -> tuple[Any, dict[int, Cells]]:
    """The linear model fitted again without them, and the groups' cells around its baseline.

    A row is wild if it lies over sqrt(n) robust standard deviations from the median, so that it
    alone moves a mean by more than its standard error. One at twice that distance prompts a refit.
    """
    changed = cells
    for _ in range(MOST_REFITS):
        limits = np.full((3, linear._layout.group_count), np.nan)
        for group, own in changed.items():
            residual, limit = own.z * own.error, np.sqrt(own.rows.sum())
            if likelihood.code:  # the mean is of the rates, and these are their roots
                limit = np.sqrt(2 * limit)
            centre = own.quantile(residual, 0.5)
            spread = 1.5 * own.quantile(abs(residual - centre), 0.5)
            spread = max(spread, 0.02 * abs(centre))  # cells so far out are that wide
            distance = abs(residual - centre) / np.hypot(own.error, spread)
            # If the others are all alike, as counts of zero are, they leave nothing to fit.
            others = own.estimate()[distance <= limit]
            if distance.max() > 2 * limit and np.ptp(others) > own.error.min():
                # Only the wildest go at first, since they may have made others look wild.
                limits[:, group] = centre, spread, max(limit, distance.max() / 10)
        if not (trimmed := np.flatnonzero(limits[2] > 0).tolist()):
            break
        limits[0] += likelihood.anchors(linear)[0]
        read = partial(likelihood.read, linear, firm=False)
        source = Trimmed(source, read, linear._roles[0], limits)
        linear = likelihood.fit(source, linear._layout, True)
        anchor = likelihood.anchors(linear)[0]
        changed = cells_at(source, likelihood, linear, {g: anchor[g] for g in trimmed}, False)
        cells = cells | changed
    return linear, cells
