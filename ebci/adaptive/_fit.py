"""The passes after the linear fit, and the choice for each group between the two answers."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings
from ebci._utils.types import Counts, Floats, Mask
from ebci.adaptive._baseline import baselines, without_wild_rows
from ebci.adaptive._calibration import least_margin, overstated_errors
from ebci.adaptive._cells import Cells, CellSums
from ebci.adaptive._likelihoods import Normal
from ebci.adaptive._mixture import FEWEST_ROWS, Mixture, best_mixture

ALPHA = 0.05
"""The level at which the two answers are compared, so that no estimate depends on `alpha`."""
ROWS_PER_COEFFICIENT = 50
NORMALITY = 8.0
"""Below this Jarque-Bera statistic the effects look normal, and the linear answer is shorter."""


class Group(NamedTuple):
    """A group with a fitted prior. The margin is at `ALPHA`; NaN if the linear answer wins."""

    mixture: Mixture
    cells: Cells
    margin: float


class Fit(NamedTuple):
    plain: Normal
    """The likelihood around the linear model of all the rows."""
    trimmed: Normal
    """Around the linear model without any wild rows, on whose baseline the priors are centred."""
    groups: dict[int, Group]
    overstated: Mask
    """The groups whose errors are plainly too large."""


def enough_rows(linear: Any) -> Mask:
    """The groups that are large enough for a prior."""
    needed = np.maximum(FEWEST_ROWS, ROWS_PER_COEFFICIENT * linear._coefficients())
    return np.ravel(linear.n >= needed)


def fit_priors(source: Source, likelihood: Normal) -> Fit:
    large = enough_rows(likelihood.linear)
    groups, overstated = {}, np.zeros(len(large), bool)
    if not large.any():
        return Fit(likelihood, likelihood, {}, overstated)
    sums = source.total(partial(_scored_cells, likelihood, large))
    cells, codes, (half_length, shrinkage) = sums.means()
    half_lengths = np.split(half_length, np.searchsorted(codes, range(1, len(large))))
    wanted = _far_from_normal(cells, shrinkage, codes, len(large))
    first = {group: own for group, own in sums.by_group().items() if wanted[group]}
    trimmed, centred = without_wild_rows(source, likelihood, first)
    for group, options in baselines(source, trimmed, centred, trimmed is likelihood).items():
        mixture, own = best_mixture(likelihood.code, options)
        if not likelihood.of_counts:
            crowded = any(overstated_errors(cells) for _, cells in options)
            overstated[group] = crowded or mixture.needs_smaller_errors(own)
        if not overstated[group]:
            kept, cap = first[group].informative(), 2 * abs(centred[group].estimate()).max()
            lengths = _mean_lengths(first[group].take(kept), half_lengths[group][kept], cap)
            too_long = partial(_longer, likelihood, own, lengths, cap)
            margin = least_margin(mixture, own, ALPHA, too_long=too_long)
            groups[group] = Group(mixture, own, margin)
    return Fit(likelihood, trimmed, groups, overstated)


def _scored_cells(likelihood: Normal, large: Mask, rows: Rows) -> CellSums:
    """Cells around the linear baseline, with the linear model's half-length and shrinkage."""
    linear, scores = likelihood.linear, Scores.empty(rows.size)
    size = max(int(np.sum(linear.n)), 1 << 17)  # a small call would also tally classical intervals
    linear._score_chunk(rows, Settings(ALPHA, "robust", size), scores)
    shift = np.where(large, np.nan_to_num(likelihood.shift), np.nan)
    return likelihood.cells(rows, shift, False, [scores.half_lengths(), scores.shrinkage])


@np.errstate(all="ignore")
def _far_from_normal(cells: Cells, shrinkage: Floats, group: Counts, groups: int) -> Mask:
    """By group, whether the standardised residuals fail Jarque and Bera's test."""

    def total(values: Any) -> Floats:
        return np.bincount(group, cells.rows * values, groups).astype(np.float64)

    rows = total(1)
    residual = np.clip(cells.z * np.sqrt(np.maximum(1 - shrinkage, 1e-12)), -1e9, 1e9)
    residual -= (total(residual) / rows)[group]
    m2, m3, m4 = (total(residual**power) / rows for power in (2, 3, 4))
    statistic = rows * (m3**2 / m2**3 / 6 + (m4 / m2**2 - 3) ** 2 / 24)
    return np.asarray((statistic > NORMALITY) & (rows >= FEWEST_ROWS))


def _mean_lengths(cells: Cells, half: Floats, cap: float) -> Floats:
    """Estimates beyond `cap` do not count, since one huge rate's interval outweighs all others."""
    half = half * (abs(cells.estimate()) <= cap)
    return np.array([cells.mean(half / cells.error), cells.mean(half)])


def _longer(likelihood: Normal, cells: Cells, linear: Floats, cap: float, *ends: Floats) -> bool:
    """Whether these ends, in errors from the baseline, are clearly longer than the linear ones."""
    lower, upper = (likelihood.restore(cells.baseline + end * cells.error) for end in ends)
    return not np.all(_mean_lengths(cells, (upper - lower) / 2, cap) <= linear * 1.013)
