"""Where a prior is centred: on the bulk of the rows, wherever a few wild ones lie."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._utils.rows import Rows
from ebci._utils.types import Floats
from ebci.adaptive._cells import Cells, by_code
from ebci.adaptive._likelihoods import Normal

MOST_REFITS = 8
Shifts = dict[int, float]
GroupCells = dict[int, Cells]


def _cells_at(
    source: Source, likelihood: Normal, shifts: Shifts, certain: bool = True
) -> GroupCells:
    """The cells of some groups, each around its shift of the regression."""
    summarise = partial(
        likelihood.cells, shift=by_code(shifts, len(likelihood.shift)), certain=certain
    )
    return source.total(summarise).by_group() if shifts else {}


def baselines(
    source: Source, likelihood: Normal, cells: GroupCells, complete: bool
) -> dict[int, list[tuple[float, Cells]]]:
    """By group, the shifts to choose from, each with its informative cells.

    `cells` are around the linear baseline. They are `complete` if its fit left out no wild row.
    """
    choices: dict[int, list[tuple[float, Cells]]] = {group: [] for group in cells}
    reusable = complete and not likelihood.linear._layout.covariate_names
    for shifts in _shifts(likelihood, cells):
        known = {g: cells[g] for g, at in shifts.items() if reusable and at == likelihood.shift[g]}
        moved = {group: at for group, at in shifts.items() if group not in known}
        for group, own in (known | _cells_at(source, likelihood, moved)).items():
            choices[group].append((shifts[group], own.take(own.informative())))
    return {group: options for group, options in choices.items() if options}


def _shifts(likelihood: Normal, cells: GroupCells) -> tuple[Shifts, Shifts]:
    """By group, two places for the prior: zero, if rows lie on both sides of it, and the median."""
    layout = likelihood.linear._layout
    zero: Shifts = {}
    median = {group: float(likelihood.shift[group]) for group in cells}
    if likelihood.of_counts or not layout.intercept:
        return zero, median
    for group, own in cells.items():
        fine = own.quantile(own.error, 0.1)
        offset = own.quantile(own.z * own.error, 0.5, 1 / np.hypot(2, own.error / fine) ** 2)
        median[group] += offset * (abs(offset) > 0.15 * fine)
        if not layout.covariate_names and 0.02 < own.mean(own.z > own.null) < 0.98:
            zero[group] = 0.0
            if abs(likelihood.shift[group] + offset) <= 0.15 * fine:
                del median[group]
    return zero, median


def without_wild_rows(
    source: Source, likelihood: Normal, cells: GroupCells
) -> tuple[Normal, GroupCells]:
    """Fit the linear model again without wild rows, and gather the cells around its baseline."""
    changed = cells
    for _ in range(MOST_REFITS):
        limits = {g: found for g, own in changed.items() if (found := _limits(likelihood, own))}
        if not limits:
            break
        source = _Trimmed(source, likelihood, by_code(limits, (len(likelihood.shift), 3)))
        likelihood = likelihood.fit(source, likelihood.linear._layout, True)
        changed = _cells_at(source, likelihood, {g: likelihood.shift[g] for g in limits}, False)
        cells = cells | changed
    return likelihood, cells


def _limits(likelihood: Normal, cells: Cells) -> tuple[float, float, float] | None:
    """The residuals' median and robust spread, and how many spreads away a row is to be left out.

    A row that lies sqrt(n) spreads away moves a mean by its standard error. Counts are on the scale
    of their square roots, so a nearer one does. It is None, and all rows stay, unless the wild
    rows reach twice as far and the baseline has suffered.
    """
    residual, n = cells.z * cells.error, cells.rows.sum()
    median, limit = cells.median(residual), (4 * n) ** 0.25 if likelihood.of_counts else n**0.5
    # A cell is as wide as 2% of its distance from the baseline.
    spread = max(1.5 * cells.median(abs(residual - median)), 0.02 * abs(median))
    distance = abs(residual - median) / np.hypot(cells.error, spread)
    reach = distance.max()
    if likelihood.of_counts:  # if the others are all alike, as zeros are, they leave nothing to fit
        harm = np.ptp(cells.estimate()[distance <= limit]) > cells.error.min()
    elif likelihood.linear._layout.covariate_names:
        # Many rows tilt a regression as much as one that lies at their root sum of squares.
        reach = np.sqrt(cells.rows @ np.where(distance > limit, distance, 0) ** 2)
        harm = reach > n / 50
    else:  # a constant baseline need only be near enough to find the median from
        harm = abs(median) > 5 * spread
    if reach < 2 * limit or not harm:
        return None
    # Only the wildest go at first, since they may have made others look wild.
    return median, spread, max(limit, distance.max() / 10)


class _Trimmed(NamedTuple):
    """A source in which the rows beyond their group's `_limits` are missing."""

    source: Source
    likelihood: Normal
    limits: Floats

    def total(self, summarise: Callable[[Rows], Any]) -> Any:
        return self.source.total(partial(_trim, self.likelihood, self.limits, summarise))


def _trim(likelihood: Normal, limits: Floats, summarise: Callable[[Rows], Any], rows: Rows) -> Any:
    y, error, baseline, _, group = likelihood.read(rows, False)
    (median, spread, limit), response = limits[group].T, likelihood.linear._roles[0]
    centre = baseline + np.nan_to_num(likelihood.shift)[group] + median
    wild = abs(y - centre) / limit > np.hypot(error, spread)
    kept = np.where(wild, np.nan, getattr(rows.values, response))
    return summarise(rows.replace(values=rows.values._replace(**{response: kept})))
