"""The passes after the linear fit, and the choice for each group between the two answers."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._backend import core
from ebci._base.passes import Source
from ebci._base.rules import refuse_invalid
from ebci._inputs import Layout
from ebci._linear.model import Model
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings
from ebci._utils.types import Floats, Mask
from ebci.adaptive._calibration import least_margin, overstated_errors
from ebci.adaptive._cells import Cells, CellSums, Sample, gather
from ebci.adaptive._likelihoods import Normal
from ebci.adaptive._mixture import Mixture, best_mixture

ALPHA = 0.05
"""The level at which the two answers are compared, so that no estimate depends on `alpha`."""
FEWEST_ROWS, FEWEST_RARE_COUNTS = 100, 20
NORMALITY = 8.0
"""Below this Jarque-Bera statistic the effects look normal, and the linear answer is shorter."""
LONGEST = (1, 1.015)
RARE_COUNT = 1.5
NOISIEST = 1e3
"""Rows whose error is this many times that of the most precise tenth get the linear answer."""


class Group(NamedTuple):
    """A group with a fitted prior."""

    mixture: Mixture
    cells: Cells
    margin: float
    """At `ALPHA`; NaN if the linear answer is shorter."""


class Fit(NamedTuple):
    groups: dict[int, Group]
    rare: Mask
    """Groups whose counts are too small for the linear answer. Exact intervals stand in for it."""
    overstated: Mask


class Estimates(NamedTuple):
    """A source of rows as the linear model takes them. With a layout, invalid rows are refused."""

    source: Source
    likelihood: Normal
    layout: Layout | None

    def total(self, summarise: Callable[[Rows], Any]) -> Any:
        return self.source.total(partial(_on_estimates, summarise, self.likelihood, self.layout))


def _on_estimates(summarise: Any, likelihood: Normal, layout: Layout | None, rows: Rows) -> Any:
    estimates = likelihood.estimates(rows, smooth=True)
    if likelihood.code and layout is not None and np.any(estimates.values.se < 0):
        refuse_invalid(rows, likelihood.rules, layout)
    return summarise(estimates)


def read_sample(likelihood: Normal, linear: Model, rows: Rows) -> Sample:
    """A row that cannot be shrunk has a NaN, an infinity, or an error that is not positive."""
    rows, layout = likelihood.estimates(rows, smooth=False), linear._layout
    y, error = (np.require(c, np.float64, "A") for c in (rows.values.y, rows.values.se))
    sample = Sample(y, error, 0.0, 0.0, 0.0, rows.group_codes())
    if rows.unseen is not None:
        sample = sample._replace(y=np.where(rows.unseen, np.nan, y))
    if layout.covariate_names or "df" in layout.roles:
        row = linear._row_moments(rows)
        sample = sample._replace(error=row.error)
        if layout.covariate_names:
            sample = sample._replace(baseline=row.baseline, baseline_error=row.baseline_error)
        if "df" in layout.roles:  # rounded, so that rows share the scorer's table
            sample = sample._replace(inverse_df=np.rint(128 / np.maximum(row.df, 1)) / 128)
    return sample


def linear_shift(linear: Model) -> Floats:
    """The shift that gives the linear baseline; NaN for a group that was not fitted."""
    layout, shift = linear._layout, 0 * np.atleast_1d(linear.mu2)
    constant = layout.intercept and not layout.covariate_names
    return np.asarray(shift + (np.ravel(linear.delta) if constant else 0))


def linear_unit(linear: Model) -> Floats:
    """A length that scales with the data, so that the cells do not depend on their units."""
    return np.asarray(np.sqrt(np.atleast_1d(linear.mu2)))


def _cells(likelihood: Normal, linear: Model, shift: Floats, scored: bool, rows: Rows) -> CellSums:
    """With `scored`, the extra columns are the linear half-length, in errors, and shrinkage."""
    sample, extra = read_sample(likelihood, linear, rows), []
    if scored:
        scores = Scores.empty(rows.size)
        settings = Settings(ALPHA, "robust", rows.size)
        linear._score_chunk(likelihood.estimates(rows, smooth=True), settings, scores)
        with np.errstate(all="ignore"):
            extra = [scores.half_lengths() / sample.error, scores.shrinkage]
    return gather(sample, shift, linear_unit(linear), extra=extra)


def _screen(likelihood: Normal, sums: CellSums, groups: int) -> tuple[Mask, Mask]:
    """The groups that are worth a fitted prior, and those of rare counts."""
    cells, (_, shrinkage) = sums.means()

    def total(values: Any) -> Floats:
        return np.bincount(sums.group, cells.rows * values, groups).astype(np.float64)

    rows, rare = total(1), np.zeros(groups, bool)
    with np.errstate(all="ignore"):
        residual = np.clip(cells.z * np.sqrt(1 - np.minimum(shrinkage, 1 - 1e-12)), -1e9, 1e9)
        residual -= (total(residual) / rows)[sums.group]
        m2, m3, m4 = (total(residual**power) / rows for power in (2, 3, 4))
        odd = rows * (m3**2 / m2**3 / 6 + (m4 / m2**2 - 3) ** 2 / 24) > NORMALITY
    if likelihood.code:
        # The count that is expected, or for a proportion near 1 the failures, plus a quarter.
        expected = (likelihood.slope(cells.baseline) / cells.error) ** 2 / 16
        rare = total(expected < RARE_COUNT) > rows / 4
    return np.where(rare, rows >= FEWEST_RARE_COUNTS, odd & (rows >= FEWEST_ROWS)), rare


def informative(cells: Cells) -> Mask:
    return np.asarray(cells.error <= NOISIEST * cells.quantile(cells.error, 0.1))


def _recentre(likelihood: Normal, cells: Cells) -> tuple[float, float]:
    """How far the middle of the estimates is from the baseline, and how far matters."""
    fine, residual = cells.quantile(cells.error, 0.1), cells.z * cells.error
    weights = 1 / (4 + (cells.error / fine) ** 2)
    if not likelihood.code:
        return cells.quantile(residual, 0.5, weights), 0.15 * fine
    rate = cells.mean(weights * likelihood.restore(cells.baseline + residual))
    middle = likelihood.stabilise(np.array(rate / cells.mean(weights)))
    return float(middle) - cells.mean(weights * cells.baseline) / cells.mean(weights), 0.15 * fine


def fit_priors(source: Source, likelihood: Normal, linear: Model) -> Fit:
    layout, shift = linear._layout, linear_shift(linear)
    count = layout.group_count

    def gathered(shifts: dict[int, float]) -> dict[int, Cells]:
        by_group = np.full(count, np.nan)
        by_group[list(shifts)] = list(shifts.values())
        return source.total(partial(_cells, likelihood, linear, by_group, False)).by_group()

    large = np.atleast_1d(linear.n) >= (1 if likelihood.code else FEWEST_ROWS)
    fit = Fit({}, np.zeros(count, bool), np.zeros(count, bool))
    if not large.any():
        return fit
    first = source.total(partial(_cells, likelihood, linear, np.where(large, shift, np.nan), True))
    worthy, fit.rare[:] = _screen(likelihood, first, count)
    cells, (half_length, _) = first.means()
    middles, lengths = {}, {}
    for group, own in first.spans():
        if worthy[group]:
            middles[group] = float(shift[group]), cells.take(own)
            kept = informative(cells.take(own))
            half = core.z_value(ALPHA) if fit.rare[group] else half_length[own][kept]
            lengths[group] = _mean_lengths(cells.take(own).take(kept), half)

    # A wild row can put the linear baseline anywhere. Each pass then comes far nearer the middle.
    moving = list(middles) if layout.intercept else []
    zero = {}
    for _ in range(20):
        moves = {}
        for group in moving:
            start, own = middles[group]
            step, small = _recentre(likelihood, own)
            if abs(step) > small:
                moves[group] = start + step
        if not moves:
            break
        moving = list(found := gathered(moves))
        middles |= {group: (moves[group], found[group]) for group in moving}
    # Effects that are exactly zero need a baseline that is exactly zero.
    if layout.intercept and not layout.covariate_names and not likelihood.code:
        for group, (_, own) in middles.items():
            if 0.02 < own.mean(own.z > own.null) < 0.98:
                zero[group] = 0.0
    at_zero = gathered(zero) if zero else {}

    for group, middle in middles.items():
        choices = [(0.0, at_zero[group])] if group in at_zero else []
        if not choices or abs(middle[0]) > _recentre(likelihood, middle[1])[1]:
            choices.append(middle)
        choices = [(start, own.take(informative(own))) for start, own in choices]
        if not likelihood.code and any(overstated_errors(own) for _, own in choices):
            fit.overstated[group] = True
        else:
            fit.groups[group] = _fit_group(*best_mixture(likelihood.code, choices), lengths[group])
    return fit


def _mean_lengths(cells: Cells, half: Any) -> Floats:
    """From half-lengths in errors: their mean in errors, and in the units of the estimates."""
    return np.array([cells.mean(half + 0 * cells.z), cells.mean(half * cells.error)])


def _fit_group(mixture: Mixture, cells: Cells, linear_lengths: Floats) -> Group:
    def too_long(half: Floats) -> bool:
        return bool(np.any(_mean_lengths(cells, half) > linear_lengths * LONGEST))

    margin = least_margin(mixture, cells, ALPHA, too_long=too_long)
    return Group(mixture, cells, margin)
