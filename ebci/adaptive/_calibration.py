"""Intervals that hold under every prior that the data cannot rule out."""

from collections.abc import Callable
from math import exp, inf, log, nan, sinh, sqrt
from typing import Any

import numpy as np

from ebci._backend import core, mixture as kernel, simplex
from ebci._utils.types import Counts, Floats
from ebci.adaptive._cells import Cells
from ebci.adaptive._mixture import Mixture

# How far a plausible prior's log likelihood may fall short of the best. Set by simulation.
SLACK, SELECTED_SLACK = 0.6, 2.3
BANDS, BAND_ROWS = 5, 40
BAND_ALLOWANCE = 3
"""No band of the errors may miss more than this many times alpha."""
ROUNDS = 8


def _root(falling: Callable[[float], float], start: float, slope: float, tolerance: float) -> float:
    """The last point tried in a search for where a function of roughly that slope is zero."""
    x, value, low, high = start, falling(start), -inf, inf
    for _ in range(60):
        if abs(value) < tolerance or high - low < 0.1 * tolerance or abs(x - start) > 30:
            break
        low, high = (x, high) if value > 0 else (low, x)
        new = x + max(-2.0, min(-value / slope, 2.0))
        new = new if low < new < high else (low + high) / 2
        found = falling(new)
        x, value, slope = new, found, min((found - value) / (new - x), slope / 4)
    return x


def bands(cells: Cells, most: int = BANDS) -> Counts:
    """The first cell of each band of the errors. The last band is the noisiest fifth."""
    firsts = np.flatnonzero(np.diff(cells.error_level, prepend=-1))
    rows = np.add.reduceat(cells.rows, firsts)
    count = np.clip(rows.sum() // BAND_ROWS + 1, 2, most)
    middles = (rows.cumsum() - rows / 2) / rows.sum()
    band = np.searchsorted(np.linspace(0, 0.8, int(count))[1:], middles)
    return np.asarray(firsts[np.diff(band, prepend=-1) > 0])


def overstated_errors(cells: Cells) -> bool:
    """Whether, in some band, more estimates crowd at the baseline than their errors allow.

    Whatever the effects, exp(-z^2 / 2) has a mean of 0.707 at most, and then an sd of 0.278.
    """
    crowding = cells.rows * (np.exp(-0.5 * cells.z**2) - sqrt(0.5))
    rows, excess = np.add.reduceat([cells.rows, crowding], bands(cells), axis=1)
    return bool(np.any(excess > np.maximum(3.7 * 0.278 * np.sqrt(rows), 0.015 * rows)))


def _slack_and_bands(cells: Cells, mean: Floats, sd: Floats) -> tuple[float, Counts]:
    """For `WorstCase`: more slack, and more bands, if the effects seem to vary with the error."""

    def chi_square(score: Floats) -> float:
        total, variance = (np.add.reduceat(cells.rows * score**k, starts) for k in (1, 2))
        return float(np.sum(total**2 / (variance + 1e-9)) - len(starts))

    starts, spread = bands(cells), (cells.z - mean) ** 2 + sd**2
    trend, fan = chi_square(cells.z - mean), chi_square(spread - cells.mean(spread))
    if max(trend, fan) < 9 and cells.rows.sum() > 1000:  # enough rows to have shown a difference
        starts, trend = bands(cells, 2), 0
    # Each band's own best fit adds slack too.
    return SLACK / sqrt(len(starts)) + min(max(trend / 2 - 1, 0), 8), starts


class WorstCase:
    """Searches the plausible priors for those under which some cells' limits miss the most.

    Each band of the errors (`starts`) has its own prior. Together they are plausible if the log
    likelihood of the fit's `cells` is within `slack` of its greatest. The limits are for `judged`.
    """

    def __init__(
        self, mixture: Mixture, cells: Cells, starts: Counts, slack: float, judged: Cells, blur: Any
    ) -> None:
        self.rows, self.slack, self.starts = cells.rows, slack, np.append(starts, len(cells.z))
        self.fitted = kernel.components(mixture, cells)[0, :, :-1] + 1e-60
        self.weights, self.log_price = np.tile(mixture.lines[2, :-1], (len(starts), 1)), 0.0
        self.best = self._maximise(0 * self.weights, max(cells.rows.sum() / 4e3, 0.2))
        density, self.mean, variance = kernel.components(mixture, judged)
        self.density, self.sd = density[:, :-1], np.sqrt(variance + np.c_[blur] ** 2)
        self.stray = density[:, -1] * mixture.lines[2, -1] * 1e-3
        edges = np.minimum.reduceat(cells.error, starts)[1:]
        self.band = np.searchsorted(edges, judged.error, "right")
        self.members = np.equal.outer(np.arange(len(starts)), self.band)

    def _maximise(self, tilt: Floats, barrier: float) -> float:
        data, pseudo = (self.fitted, self.rows, self.starts), np.full(tilt.shape[1], 2e-4)
        return simplex.solve(*data, pseudo, tilt, self.weights, barrier)

    def misses(self, lower: Floats, upper: Floats) -> Any:
        """The posterior chance, under the current priors, that each cell's effect is outside."""
        outside = kernel.outside(self.mean, self.sd, lower, upper)
        chance, self.outside = self.density * self.weights[self.band], outside[:, :-1]
        self.evidence = chance.sum(1) + self.stray
        missed = np.einsum("jk,jk->j", chance, self.outside) + self.stray * outside[:, -1]
        self.risk = missed / self.evidence
        return self.risk

    def worsen(self, rows: Floats) -> None:
        """Move along the gradient of the last `misses`, summed over that many rows a cell."""
        slopes = self.density * (self.outside - self.risk[:, None])
        self.move(self.members * (rows / self.evidence) @ slopes)

    def move(self, tilt: Floats) -> None:
        """To the plausible weights whose product with `tilt` is greatest."""
        # A change of the weights by one standard error changes this product by about `spread`.
        spread = sqrt(np.sum(self.weights * tilt**2) * len(tilt) / self.rows.sum()) + 1e-100

        def unspent(log_price: float) -> float:
            fit = self._maximise(exp(min(log_price, 12)) / spread * tilt, 0.02)
            return log(self.slack / max(self.best - fit, 1e-3))

        self.log_price = min(_root(unspent, self.log_price, -1.5, 0.1), 8)


def least_margin(
    mixture: Mixture,
    cells: Cells,
    alpha: float,
    picked: Cells | None = None,
    expected: float = 1.0,
    too_long: Callable[[Floats, Floats], bool] = lambda lower, upper: False,
) -> float:
    """The least margin with which the intervals miss a share alpha of the rows at most.

    `cells` are those of the fit. If `picked` is given, the share is of those selected rows. A group
    that is `expected` to have under one of them gets more slack, since they may be flukes. The
    search gives up, with NaN, once the ends are `too_long`.
    """
    rows = cells if picked is None else picked
    mean, sd = kernel.posterior(mixture, rows)
    usual, reach = core.z_value(alpha) * sd, np.minimum(mixture.cap / rows.error, 1)
    if too_long(mean - usual, mean + usual):
        return nan
    slack, starts = SELECTED_SLACK - log(min(expected, 1)), bands(cells)
    if picked is None:
        slack, starts = _slack_and_bands(cells, mean, sd)
    worst = WorstCase(mixture, cells, starts, slack, rows, 0.05 * sd)  # the blur smooths the cells
    shares = np.vstack([rows.rows, worst.members * rows.rows] if picked is None else [rows.rows])
    shares /= shares.sum(1, keepdims=True)
    shares[1:] /= BAND_ALLOWANCE

    def excess(x: float) -> float:
        half = np.hypot(usual, sinh(max(x, 0)) * reach)
        return log(np.max(shares @ worst.misses(mean - half, mean + half)) / alpha + 1e-9)

    x = 0.0
    excess(x)
    for _ in range(ROUNDS):
        worst.worsen(rows.rows)
        before = x
        if excess(x) > 0.005:
            x = _root(excess, x + 0.02 if x else 0.3, -3.0, 0.005)
        half = np.hypot(usual, sinh(x) * reach)
        if too_long(mean - half, mean + half):
            return nan
        if x - before < 0.005:
            break
    return sinh(x)
