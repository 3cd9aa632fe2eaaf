"""The default estimator's baseline, fitted again for each new set of weights, and its residuals.

On long input, one pass gathers moments of the residuals in bands of v, each 1/64 of an octave.
Twenty points that match a band's moments give every sum that the fit needs, to about 1e-9.
"""

from functools import partial

import numpy as np

from ebci._backend import spread as kernel, sums
from ebci._linear.parameters import Parameters
from ebci._linear.passes import Passes
from ebci._linear.points import Points, Residuals, chain
from ebci._linear.regression import constant, regress
from ebci._linear.spread import Spread, Variances
from ebci._utils.types import Codes, Floats

BAND_SHIFT = 46  # as in sums.pyx
FEWEST_BANDS, MOST_BANDS, ROWS_PER_BAND = 400, 1 << 16, 50
# Fourth powers about a centre lose digits as the square of (mean - centre)^2/(t + v).
FAR_CENTRE = 1000.0

V_NODES, R_NODES = np.cos(np.pi * (np.arange(4) + 0.5) / 4), np.arange(-2.0, 3.0)
TO_V_WEIGHTS, TO_R_WEIGHTS = (
    np.linalg.inv(np.vander(x, increasing=True)) for x in (V_NODES, R_NODES)
)


class Baseline:
    """`parameters` holds the latest fit."""

    def __init__(
        self, passes: Passes, parameters: Parameters, variances: Variances, counts: Floats
    ) -> None:
        self.parameters, self._passes = parameters, passes
        self._variances, self._counts = variances, counts
        self._about_centre: tuple[Floats, Residuals] | None = None

    def refit(self, law: Floats) -> Residuals:
        """Weighted least squares with the weights 1/(t + v) of this law."""
        p = self.parameters
        if p.covariates or p.levels > 1 or not p.intercept:
            self.parameters = regress(self._passes, p._replace(spread=Spread.of_law(law)))
            return self._residuals(self.parameters)
        # A mean needs nothing but the points, so it takes no further pass.
        centre, residuals = self._about_centre or self._about(np.zeros(len(law)))
        weight, total = residuals.total(partial(kernel.mean_sums, law)).T
        precision = np.divide(1, weight, out=np.zeros(len(law)), where=weight > 0)
        shift, low = total * precision, self._variances.low
        if self._passes.size >= FEWEST_BANDS * ROWS_PER_BAND:
            b, gamma, mean_log = law.T
            if np.any(
                shift * shift > FAR_CENTRE * (low + np.exp(b + gamma * (np.log(low) - mean_log)))
            ):
                centre, residuals = self._about(centre + shift)
                shift = residuals.total(partial(kernel.mean_sums, law))[:, 1] * precision
        self.parameters = constant(p, centre + shift, precision)
        line = np.concatenate([law, shift[:, None], precision[:, None]], axis=1)
        return residuals.map(partial(kernel.centred, line))

    def _about(self, centre: Floats) -> tuple[Floats, Residuals]:
        known = constant(self.parameters, centre, centre)._replace(precision=None)
        self._about_centre = centre, self._residuals(known)
        return self._about_centre

    def _residuals(self, parameters: Parameters) -> Residuals:
        passes, parts = self._passes, None
        if passes.size >= FEWEST_BANDS * ROWS_PER_BAND:
            first, last = np.array(self._variances[1:]).view(np.int64) >> BAND_SHIFT
            first, lengths = first - 1, last - first + 3
            if (bands := lengths.sum()) <= min(MOST_BANDS, passes.size // ROWS_PER_BAND):
                origins = first - (np.cumsum(lengths) - lengths)
                moments = passes.total(sums.band_sums, parameters, passes.for_cells(origins), bands)
                group = np.repeat(np.arange(len(first), dtype=np.int32), lengths)
                parts = [_band_points(moments, np.arange(bands) + origins[group], group)]
        read = partial(
            chain, passes.reader(sums.points, parameters), partial(_points, passes.levels)
        )
        return Residuals(passes.source, read, self._counts, parts)


def _points(levels: int, columns: tuple[Floats, Codes]) -> Points:
    lines, cell = columns
    return Points(cell if levels == 1 else cell // levels, *lines)


def _band_points(moments: Floats, numbers: Codes, group: Codes) -> Points:
    """Five values of r at each of four of v, with weights of either sign that match the moments."""
    used = moments[:, 0, 0] > 0
    at_nodes, numbers = moments[used] @ TO_V_WEIGHTS, numbers[used]
    start, end = (((numbers + step) << BAND_SHIFT).view(float)[:, None] for step in (0, 1))
    v = start + (end - start) * (V_NODES + 1) / 2
    scale = np.maximum(np.sqrt(moments[used, 2, :1] / moments[used, 0, :1]), 1e-70)
    a = TO_R_WEIGHTS.T @ (at_nodes[:, :5] / (scale ** np.arange(5))[..., None])
    tail = np.nan_to_num(at_nodes[:, 5] / at_nodes[:, 0], posinf=0, neginf=0)
    r, codes = (scale * R_NODES)[..., None], group[used, None, None]
    columns = np.broadcast_arrays(codes, v[:, None], np.log(v)[:, None], r, a, tail[:, None])
    return Points(*map(np.ravel, columns))
