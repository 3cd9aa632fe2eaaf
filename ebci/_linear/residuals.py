"""The residuals around a baseline, as weighted points for the default estimator to fit.

On long input, one pass gathers moments of the residuals in bands of v, each 1/64 of an octave.
Twenty points that match a band's moments give every sum that the fit needs, to about 1e-9.
"""

from collections.abc import Iterator

import numpy as np

from ebci._backend import sums
from ebci._linear.passes import Passes
from ebci._utils.types import Counts, Floats, Mask

BAND_SHIFT = 46  # as in sums.pyx
FEWEST_BANDS, MOST_BANDS, ROWS_PER_BAND = 400, 1 << 16, 50
# Smaller groups are read whole: as many at a time as make this many rows, or this many passes.
BATCH_ROWS, MOST_BATCHES = 1 << 20, 16
GROUP = 4  # a point's last column

V_NODES, R_NODES = np.cos(np.pi * (np.arange(4) + 0.5) / 4), np.arange(-2.0, 3.0)
TO_V_WEIGHTS, TO_R_WEIGHTS = (
    np.linalg.inv(np.vander(x, increasing=True)) for x in (V_NODES, R_NODES)
)


class Residuals:
    """Given each group's number of rows `n`, and its least and greatest v in `ends`."""

    def __init__(self, passes: Passes, n: Floats, ends: Floats) -> None:
        self._passes, self._n = passes, n
        self.banded: Mask | None = None
        if passes.size < FEWEST_BANDS * ROWS_PER_BAND:
            return
        # The groups with the rows to repay their bands get them, the largest first.
        first, last = ends.view(np.int64) >> BAND_SHIFT
        first, lengths, order = first - 1, last - first + 3, np.argsort(-n, kind="stable")
        lengths *= n >= ROWS_PER_BAND * np.maximum(lengths, FEWEST_BANDS)
        lengths[order] *= np.cumsum(lengths[order]) <= MOST_BANDS
        if bands := lengths.sum():
            origins, self.banded = first - (np.cumsum(lengths) - lengths), lengths > 0
            by_cell = origins.repeat(passes.levels)
            moments = passes.total(sums.band_sums, by_cell, bands, groups=self.banded)
            group = np.arange(len(n)).repeat(lengths)
            self._bands = _band_points(moments, np.arange(bands) + origins[group], group)

    def points(self, groups: Mask) -> Iterator[list[Floats]]:
        """The points of these groups, in batches that each hold all those of their own groups."""
        passes = self._passes
        if self.banded is not None:
            bands = self._bands
            yield [bands if groups.all() else bands[groups[bands[:, GROUP].astype(int)]]]
            groups = groups & ~self.banded
        batches = [groups] if np.count_nonzero(groups) else []
        if batches and passes.size > BATCH_ROWS:
            number = np.cumsum(self._n * groups) // max(BATCH_ROWS, passes.size / MOST_BATCHES)
            batches = [groups & (number == each) for each in np.unique(number[groups])]
        for batch in batches:
            parts = passes.total(sums.points, groups=batch)
            if passes.levels > 1:
                parts = [np.hstack([x[:, :GROUP], x[:, GROUP:] // passes.levels]) for x in parts]
            yield parts


def _band_points(moments: Floats, numbers: Counts, group: Counts) -> Floats:
    """Five values of r at each of four of v, with weights of either sign that match the moments."""
    used = moments[:, 0, 0] > 0
    at_nodes, numbers = moments[used] @ TO_V_WEIGHTS, numbers[used]
    start, end = (((numbers + step) << BAND_SHIFT).view(float)[:, None] for step in (0, 1))
    v = start + (end - start) * (V_NODES + 1) / 2
    scale = np.maximum(np.sqrt(moments[used, 2, :1] / moments[used, 0, :1]), 1e-70)
    a = TO_R_WEIGHTS.T @ (at_nodes[:, :5] / (scale ** np.arange(5))[..., None])
    tail = np.nan_to_num(at_nodes[:, 5] / at_nodes[:, 0], posinf=0, neginf=0)
    columns = v[:, None], (scale * R_NODES)[..., None], a, tail[:, None], group[used, None, None]
    return np.stack(np.broadcast_arrays(*columns), axis=3).reshape(-1, len(columns))
