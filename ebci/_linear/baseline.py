"""The default estimator's baseline, fitted again for each new set of weights, and its residuals.

On long input, one pass gathers moments of the residuals in bands of v, each 1/64 of an octave.
Twenty points that match a band's moments give every sum that the fit needs, to about 1e-9.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ebci._backend import sums
from ebci._linear.parameters import Parameters
from ebci._linear.passes import Passes
from ebci._linear.regression import constant, regress
from ebci._linear.spread import GroupFit, Points, Spread, Variances
from ebci._utils.types import Codes, Floats, Mask

BAND_SHIFT = 46  # as in sums.pyx
FEWEST_BANDS, MOST_BANDS, ROWS_PER_BAND = 400, 1 << 16, 50
# Smaller groups are read whole: as many at a time as make this many rows, or this many passes.
BATCH_ROWS, MOST_BATCHES = 1 << 20, 16
# Fourth powers about a centre lose digits as the square of (mean - centre)^2/(t + v).
FAR_CENTRE = 1000.0

V_NODES, R_NODES = np.cos(np.pi * (np.arange(4) + 0.5) / 4), np.arange(-2.0, 3.0)
TO_V_WEIGHTS, TO_R_WEIGHTS = (
    np.linalg.inv(np.vander(x, increasing=True)) for x in (V_NODES, R_NODES)
)


class Baseline:
    """`parameters` holds the latest fit. The first has the weights 1/(t + v) for a constant t."""

    def __init__(
        self, passes: Passes, parameters: Parameters, t: Floats, variances: Variances, n: Floats
    ) -> None:
        self.parameters, self._passes, self._variances, self._n = parameters, passes, variances, n
        self.workers: int = getattr(passes.source, "workers", 1)
        self.has_covariates = parameters.covariates > 0 or parameters.levels > 1
        self.is_mean = parameters.intercept and not self.has_covariates
        self._centre = np.zeros(len(n))
        self._bands: tuple[Mask, Points] | None = None
        if self.is_mean:
            self.rank: Any = 1
        else:
            self.reweigh(Spread.constant(t))
            self.rank = self.parameters.rank()

    def reweigh(self, law: Spread) -> None:
        self.parameters = regress(self._passes, self.parameters._replace(spread=law))
        self._bands = None

    def accept_mean(self, found: GroupFit) -> bool:
        """Take in the mean of the points. False asks for a new fit, on bands centred there."""
        if not self.is_mean:
            return True
        if self._bands:
            low = self._variances.low
            least_total = low + np.exp(found.log_law(np.log(low)))
            if np.any(far := self._bands[0] & (found.mean**2 > FAR_CENTRE * least_total)):
                self._centre, self._bands = self._centre + found.mean * far, None
                return False
        mean, variance = self._centre + found.mean, found.mean_variance.copy()
        self.parameters = constant(self.parameters, mean, variance)
        return True

    def points(self, groups: Mask) -> Iterator[Points]:
        """The points of these groups, in batches that each hold all those of their own groups."""
        passes, parameters = self._passes, self.parameters
        if self.is_mean:
            parameters = constant(parameters, self._centre, None)
        if passes.size >= FEWEST_BANDS * ROWS_PER_BAND:
            banded, [(values, codes)] = self._bands = self._bands or self._gather_bands(parameters)
            yield [
                (values, codes) if groups.all() else (values[groups[codes]], codes[groups[codes]])
            ]
            groups = groups & ~banded
        batches = [groups] if np.count_nonzero(groups) else []
        if batches and passes.size > BATCH_ROWS:
            number = np.cumsum(self._n * groups) // max(BATCH_ROWS, passes.size / MOST_BATCHES)
            batches = [groups & (number == each) for each in np.unique(number[groups])]
        for batch in batches:
            parts = passes.total(_listed_points, parameters._replace(fitted=batch))
            yield parts if passes.levels == 1 else [(x, cell // passes.levels) for x, cell in parts]

    def _gather_bands(self, parameters: Parameters) -> tuple[Mask, Points]:
        """Which groups have the rows to repay their bands, the largest first, and their points."""
        first, last = np.array(self._variances[1:]).view(np.int64) >> BAND_SHIFT
        first, lengths, order = first - 1, last - first + 3, np.argsort(-self._n, kind="stable")
        lengths *= self._n >= ROWS_PER_BAND * np.maximum(lengths, FEWEST_BANDS)
        lengths[order] *= np.cumsum(lengths[order]) <= MOST_BANDS
        origins, bands = first - (np.cumsum(lengths) - lengths), lengths.sum()
        group = np.repeat(np.arange(len(first), dtype=np.int32), lengths)
        moments, passes = np.zeros((0, 6, 4)), self._passes
        if bands:
            parameters = parameters._replace(fitted=lengths > 0)
            moments = passes.total(sums.band_sums, parameters, passes.for_cells(origins), bands)
        return lengths > 0, [_band_points(moments, np.arange(bands) + origins[group], group)]


def _listed_points(*arguments: Any) -> Points:
    return [sums.points(*arguments)]


def _band_points(moments: Floats, numbers: Codes, group: Codes) -> tuple[Floats, Codes]:
    """Five values of r at each of four of v, with weights of either sign that match the moments."""
    used = moments[:, 0, 0] > 0
    at_nodes, numbers = moments[used] @ TO_V_WEIGHTS, numbers[used]
    start, end = (((numbers + step) << BAND_SHIFT).view(float)[:, None] for step in (0, 1))
    v = start + (end - start) * (V_NODES + 1) / 2
    scale = np.maximum(np.sqrt(moments[used, 2, :1] / moments[used, 0, :1]), 1e-70)
    a = TO_R_WEIGHTS.T @ (at_nodes[:, :5] / (scale ** np.arange(5))[..., None])
    tail = np.nan_to_num(at_nodes[:, 5] / at_nodes[:, 0], posinf=0, neginf=0)
    columns = np.broadcast_arrays(v[:, None], (scale * R_NODES)[..., None], a, tail[:, None])
    return np.stack(columns, axis=3).reshape(-1, 4), np.repeat(group[used], 4 * len(R_NODES))
