"""The passes after the linear fit, and the choice for each group between the two answers."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ebci._base.passes import Source
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings
from ebci._utils.types import Floats, Mask
from ebci.adaptive._calibration import least_margin, overstated_errors
from ebci.adaptive._cells import Cells, CellSums, gather
from ebci.adaptive._likelihoods import Normal
from ebci.adaptive._mixture import Mixture, best_mixture

ALPHA = 0.05
"""The level at which the two answers are compared, so that no estimate depends on `alpha`."""
FEWEST_ROWS, ROWS_PER_COEFFICIENT = 100, 50
NORMALITY = 8.0
"""Below this Jarque-Bera statistic the effects look normal, and the linear answer is shorter."""


class Group(NamedTuple):
    """A group with a fitted prior. The margin is at `ALPHA`; NaN if the linear answer wins."""

    mixture: Mixture
    cells: Cells
    margin: float


def _cells(likelihood: Normal, linear: Any, shift: Floats, scored: bool, rows: Rows) -> CellSums:
    """With `scored`, the extra columns are the linear model's half-length and shrinkage."""
    extra = []
    if scored:
        scores = Scores.empty(rows.size)
        linear._score_chunk(rows, Settings(ALPHA, "robust", 1 << 30), scores)
        extra = [scores.half_lengths(), scores.shrinkage]
    return gather(likelihood.read(linear, rows), shift, likelihood.anchors(linear)[1], 0.0, extra)


@np.errstate(all="ignore")
def _far_from_normal(sums: CellSums, groups: int) -> Mask:
    def total(values: Any) -> Floats:
        return np.bincount(sums.group, cells.rows * values, groups).astype(np.float64)

    cells, (_, shrinkage) = sums.means()
    rows = total(1)
    residual = np.clip(cells.z * np.sqrt(np.maximum(1 - shrinkage, 1e-12)), -1e9, 1e9)
    residual -= (total(residual) / rows)[sums.group]
    m2, m3, m4 = (total(residual**power) / rows for power in (2, 3, 4))
    statistic = rows * (m3**2 / m2**3 / 6 + (m4 / m2**2 - 3) ** 2 / 24)
    return np.asarray((statistic > NORMALITY) & (rows >= FEWEST_ROWS))


def _off_centre(cells: Cells, offset: float = 0.0) -> float:
    """`offset` plus the weighted median of the residuals; 0 if that is too small to matter."""
    fine = cells.quantile(cells.error, 0.1)
    offset += cells.quantile(cells.z * cells.error, 0.5, 1 / np.hypot(2, cells.error / fine) ** 2)
    return offset if abs(offset) > 0.15 * fine else 0.0


def _baselines(
    start: dict[int, tuple[float, Cells]], cells_at: Callable[[dict[int, float]], Any], zero: bool
) -> dict[int, list[tuple[float, Cells]]]:
    """The shifts to choose from, with their cells: the median and, if it is within reach, zero."""
    # A wild row can put the linear baseline anywhere. Each pass then comes far nearer the median.
    middles, moved = dict(start), start
    for _ in range(20):
        moves = {g: at + step for g, (at, cells) in moved.items() if (step := _off_centre(cells))}
        moved = cells_at(moves)
        middles |= moved
    near = [g for g, (_, c) in middles.items() if zero and 0.02 < c.mean(c.z > c.null) < 0.98]
    choices = {group: [middle] for group, middle in middles.items()}
    for group, at_zero in cells_at(dict.fromkeys(near, 0.0)).items():
        choices[group] = [at_zero, *choices[group]] if _off_centre(at_zero[1]) else [at_zero]
    return choices


def enough_rows(linear: Any) -> Mask:
    """The groups that are large enough for a prior."""
    return np.ravel(
        linear.n >= np.maximum(FEWEST_ROWS, ROWS_PER_COEFFICIENT * linear._coefficients())
    )


def fit_priors(source: Source, likelihood: Normal, linear: Any) -> tuple[dict[int, Group], Mask]:
    """The groups with a prior, and a mask of those whose errors are plainly too large."""
    layout, shift = linear._layout, likelihood.anchors(linear)[0]
    groups: dict[int, Group] = {}
    overstated = np.zeros(len(shift), bool)

    def cells_at(shifts: dict[int, float]) -> dict[int, tuple[float, Cells]]:
        if not shifts:
            return {}
        wanted = np.full(len(shift), np.nan)
        wanted[list(shifts)] = list(shifts.values())
        found = source.total(partial(_cells, likelihood, linear, wanted, False)).by_group()
        return {group: (shifts[group], cells) for group, cells in found.items()}

    large = enough_rows(linear)
    if not large.any():
        return groups, overstated
    first = source.total(partial(_cells, likelihood, linear, np.where(large, shift, np.nan), True))
    cells, (half_length, _) = first.means()
    non_normal, spans = _far_from_normal(first, len(shift)), first.spans()
    start = {g: (float(shift[g]), cells.take(own)) for g, own in spans.items() if non_normal[g]}
    choices = {group: [each] for group, each in start.items()}
    if layout.intercept and not likelihood.code:
        choices = _baselines(start, cells_at, not layout.covariate_names)
    for group, options in choices.items():
        options = [(at, own.take(own.informative())) for at, own in options]
        overstated[group] = not likelihood.code and any(overstated_errors(c) for _, c in options)
        if not overstated[group]:
            kept = start[group][1].informative()
            lengths = _mean_lengths(start[group][1].take(kept), half_length[spans[group]][kept])
            mixture, own = best_mixture(likelihood.code, options)
            too_long = partial(_longer, likelihood, own, lengths)
            margin = least_margin(mixture, own, ALPHA, too_long=too_long)
            groups[group] = Group(mixture, own, margin)
    return groups, overstated


def _mean_lengths(cells: Cells, half: Floats) -> Floats:
    return np.array([cells.mean(half / cells.error), cells.mean(half)])


def _longer(likelihood: Normal, cells: Cells, linear: Floats, *ends: Floats) -> bool:
    """Whether these ends, in errors from the baseline, are clearly longer than the linear ones."""
    lower, upper = (likelihood.restore(cells.baseline + end * cells.error) for end in ends)
    return not np.all(_mean_lengths(cells, (upper - lower) / 2) <= linear * 1.013)
