"""Lists of the rows beyond a threshold, by a prior of their own that has a point mass there."""

import numpy as np

from ebci._backend import mixture as kernel
from ebci._utils.types import Counts, Floats
from ebci.adaptive._calibration import ROUNDS, WorstCase, bands, overstated_errors
from ebci.adaptive._cells import Cells, Sample, gather
from ebci.adaptive._mixture import FEWEST_ROWS, Mixture, best_mixture

SLACK = 1.6
GREATEST_RISK = 1 / 3
"""A row this likely to be wrong is never listed, however sure the others are."""


def _wrong_side(mixture: Mixture, cells: Cells, side: str) -> tuple[Floats, Floats]:
    """The chance that an effect is not on that side of the null, and the side's two limits."""
    endless = np.full(len(cells.z), np.inf)
    # The point mass lies at the null, so the next double puts it on the wrong side.
    lower = -endless if side == "below" else np.nextafter(cells.null, np.inf)
    upper = endless if side == "above" else np.nextafter(cells.null, -np.inf)
    wrong = kernel.tails(mixture, cells, lower, upper)
    upward = wrong[0] < wrong[1] if side == "apart from" else np.array(side == "above")
    limits = np.where(upward, [lower, endless], [-endless, upper])
    return np.where(upward, wrong[0], wrong[1]), limits


def _length(mixture: Mixture, cells: Cells, wrong: Floats, limits: Floats, alpha: float) -> int:
    """How many rows can be listed, in the order of `wrong`, with a share alpha outside `limits`."""
    worst, order = WorstCase(mixture, cells, bands(cells), SLACK, cells, 0.0), np.argsort(wrong)
    rows, length = cells.rows[order], cells.rows.sum()
    earlier = rows.cumsum() - rows
    for done in range(ROUNDS + 1):
        excess = worst.misses(*limits)[order] - alpha
        spare = rows * excess - np.cumsum(rows * excess)  # before each cell
        room = np.where(excess > 0, np.minimum(spare / np.maximum(excess, 1e-99), rows), rows)
        allowed = np.floor(earlier + room)[(spare >= 0) & (earlier < length)].max(initial=0)
        before, length = length, min(allowed, length)
        if not length or (done > 1 and length > 0.997 * before):
            break
        worst.worsen(np.clip(length - earlier, 0, rows)[np.argsort(order)])
    return int(length)


def listed_rows(
    likelihood: int, sample: Sample, threshold: Floats, side: str, alpha: float, shrunk: bool
) -> Counts | None:
    """Positions in one pool of usable rows, or None if they cannot bear a fitted prior.

    The prior is centred at the threshold or, if `shrunk` and that fits better, at the baseline.
    """
    if len(sample.y) < FEWEST_ROWS:
        return None
    sample = sample._replace(group=np.zeros(len(sample.y), np.int32))
    samples = [sample._replace(baseline=threshold)]
    if shrunk and np.isfinite(sample.baseline).all():
        samples.append(sample)
    unit = np.array([sample.error.min()])
    choices = [gather(each, np.zeros(1), unit, threshold).means()[0] for each in samples]
    choices = [cells.take(cells.informative()) for cells in choices]
    if not likelihood and overstated_errors(choices[0]):
        return None
    mixture, cells = best_mixture(likelihood, [(0.0, cells) for cells in choices])
    ranking = mixture.with_point_mass(cells)
    length = _length(mixture, cells, *_wrong_side(ranking, cells, side), alpha)
    rows = samples[cells is not choices[0]].cells(0.0, threshold)
    wrong = _wrong_side(ranking, rows, side)[0]
    wrong[rows.error > 2 * mixture.high] = 1
    # Rows that tie are listed together or not at all.
    first_left_out = np.partition(np.append(wrong, 1), length)[length]
    return np.flatnonzero(wrong < min(first_left_out, GREATEST_RISK))
