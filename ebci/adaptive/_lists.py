"""Lists of the rows beyond a threshold, with a bound on the share that are listed wrongly.

A list fits its own prior to the rows at hand, with a point mass at the threshold.
"""

import numpy as np

from ebci._utils.types import Counts, Floats
from ebci.adaptive._calibration import list_length, overstated_errors, wrong_side
from ebci.adaptive._cells import Sample, gather
from ebci.adaptive._fit import FEWEST_ROWS
from ebci.adaptive._mixture import best_mixture
from ebci.adaptive._posterior import BLOCK_ROWS


WRONGEST = 1 / 3
"""A row this likely to be wrong is never listed, however sure the others are."""


def listed_rows(
    likelihood: int, sample: Sample, threshold: Floats, side: str, alpha: float, shrunk: bool
) -> Counts | None:
    """Positions in one pool of usable rows, or None if they cannot bear a fitted prior.

    The prior is centred at the threshold or, if `shrunk` and that fits better, at the baseline.
    """
    if len(sample.y) < FEWEST_ROWS:
        return None
    sample = sample._replace(group=np.zeros(len(sample.y), np.int32))
    samples = [sample._replace(baseline=threshold), sample][
        : 1 + (shrunk and np.isfinite(sample.baseline).all())
    ]
    unit = np.array([sample.error.min()])
    choices = [gather(each, np.zeros(1), unit, threshold).means()[0] for each in samples]
    choices = [cells.take(cells.informative()) for cells in choices]
    if not likelihood and overstated_errors(choices[0]):
        return None
    mixture, cells = best_mixture(likelihood, [(0.0, cells) for cells in choices])
    ranking = mixture.with_point_mass(cells)
    length = list_length(mixture, cells, *wrong_side(ranking, cells, side), alpha)
    rows = samples[cells is not choices[0]].cells(0.0, threshold)
    blocks = (rows.take(slice(i, i + BLOCK_ROWS)) for i in range(0, len(rows.z), BLOCK_ROWS))
    wrong = np.concatenate([wrong_side(ranking, block, side)[0] for block in blocks])
    wrong[rows.error > 2 * mixture.high] = 1
    # Rows that tie are listed together or not at all.
    return np.flatnonzero(
        wrong < np.partition(np.append(wrong, 1), length)[length].clip(0, WRONGEST)
    )
