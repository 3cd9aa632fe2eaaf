"""Intervals and lists that hold under every prior that the data cannot rule out."""

from collections.abc import Callable
from math import exp, inf, log, nan, sinh, sqrt
from typing import Any

import numpy as np

from ebci._backend import core, mixture as kernel, simplex
from ebci._utils.types import Counts, Floats
from ebci.adaptive._cells import Cells
from ebci.adaptive._mixture import Mixture

# How far a plausible prior's log likelihood may fall short of the best. Set by simulation.
SLACK, LIST_SLACK, SELECTED_SLACK = 0.6, 1.6, 2.3
BANDS, BAND_ROWS = 5, 40
BAND_ALLOWANCE = 3
"""No band of the errors may miss more than this many times alpha."""
ROUNDS = 8


def crossing(
    falling: Callable[[float], float], start: float, slope: float, tolerance: float
) -> float:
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


def _bands(cells: Cells, edges: Any = None) -> Counts:
    """The first cell of each band of the errors. By default they hold equal shares of the rows."""
    firsts = np.flatnonzero(np.diff(cells.error_level, prepend=-1))
    rows = np.add.reduceat(cells.rows, firsts)
    count = np.clip(rows.sum() // BAND_ROWS, 1, BANDS)
    middles = (rows.cumsum() - rows / 2) / rows.sum()
    band = np.searchsorted(edges or np.arange(1, count) / count, middles)
    return np.asarray(firsts[np.diff(band, prepend=-1) > 0])


def overstated_errors(cells: Cells) -> bool:
    """Whether, in some band, more estimates crowd at the baseline than their errors allow.

    Whatever the effects, exp(-z^2 / 2) has a mean of 0.707 at most, and then an sd of 0.278.
    """
    crowding = cells.rows * (np.exp(-0.5 * cells.z**2) - sqrt(0.5))
    rows, excess = (np.add.reduceat(each, _bands(cells)) for each in (cells.rows, crowding))
    return bool(np.any(excess > np.maximum(3 * 0.278 * np.sqrt(rows), 0.015 * rows)))


def _allowance(cells: Cells, mean: Floats, sd: Floats) -> tuple[float, Counts]:
    """The slack and the bands: more of both if the effects seem to differ between the bands."""

    def chi_square(score: Floats) -> float:
        total, variance = (np.add.reduceat(cells.rows * score**k, starts) for k in (1, 2))
        return float(np.sum(total**2 / (variance + 1e-9)) - len(starts))

    starts, spread = _bands(cells), (cells.z - mean) ** 2 + sd**2
    trend, fan = chi_square(cells.z - mean), chi_square(spread - cells.mean(spread))
    if max(trend, fan) < 9 and cells.rows.sum() > 1000:  # enough rows to have shown a difference
        starts, trend = _bands(cells, [0.8]), 0
    # Each band's own best fit adds slack too.
    return SLACK / sqrt(len(starts)) + min(max(trend / 2 - 1, 0), 8), starts


class Plausible:
    """The priors, one for each band of the errors, whose likelihood is near its greatest."""

    def __init__(self, mixture: Mixture, cells: Cells, slack: float, starts: Counts) -> None:
        self.mixture, self.rows, self.slack = mixture, cells.rows, slack
        self.density = mixture.components(cells)[0, :, :-1] + 1e-60
        total, size = cells.rows.sum(), self.density.shape[1]
        self.starts = np.append(starts, len(cells.rows))
        self.edges = np.minimum.reduceat(cells.error, self.starts[:-1])[1:]
        self.pseudo = np.full(size, 2e-4)
        self.weights = np.tile(mixture.lines[2, :-1], (len(self.edges) + 1, 1))
        self.best = self._maximise(0 * self.weights, max(total / 4e3, 0.2))
        self.log_price = 0.0

    def _maximise(self, tilt: Floats, barrier: float) -> float:
        arguments = self.density, self.rows, self.starts, self.pseudo, tilt, self.weights
        return simplex.solve(*arguments, barrier)

    def worsen(self, tilt: Floats) -> None:
        """Move to the plausible weights whose product with `tilt` is greatest."""
        # A change of the weights by one standard error changes this product by about `spread`.
        spread = sqrt(np.sum(self.weights * tilt**2) * len(tilt) / self.rows.sum()) + 1e-100

        def unspent(log_price: float) -> float:
            fit = self._maximise(exp(min(log_price, 12)) / spread * tilt, 0.02)
            return log(self.slack / max(self.best - fit, 1e-3))

        self.log_price = min(crossing(unspent, self.log_price, -1.5, 0.1), 8)


class Risk:
    """The posterior chance that the effects in some cells lie outside given limits."""

    def __init__(self, priors: Plausible, cells: Cells, blur: Floats | float) -> None:
        density, self.mean, variance = priors.mixture.components(cells)
        self.priors, self.rows = priors, cells.rows
        self.density, self.sd = density[:, :-1], np.sqrt(variance + np.c_[blur] ** 2)
        self.stray = density[:, -1] * priors.mixture.lines[2, -1] * 1e-3
        self.band = np.searchsorted(priors.edges, cells.error, "right")
        self.members = np.equal.outer(np.arange(len(priors.weights)), self.band)
        self._weigh()

    def _weigh(self) -> None:
        self.chance = self.density * self.priors.weights[self.band]
        self.evidence = self.chance.sum(1) + self.stray

    def by_cell(self, lower: Floats, upper: Floats) -> Floats:
        """Under the current priors."""
        outside = kernel.outside(self.mean, self.sd, lower, upper)
        self.outside = outside[:, :-1]
        misses = np.einsum("jk,jk->j", self.chance, self.outside) + self.stray * outside[:, -1]
        self.risk: Floats = misses / self.evidence
        return self.risk

    def worsen(self, rows: Floats) -> None:
        """Move to the priors that most raise the last `by_cell`, summed over that many rows."""
        slopes = self.density * (self.outside - self.risk[:, None])
        self.priors.worsen(self.members * (rows / self.evidence) @ slopes)
        self._weigh()


def least_margin(
    mixture: Mixture,
    cells: Cells,
    alpha: float,
    picked: Cells | None = None,
    expected: float = 1.0,
    too_long: Callable[[Floats, Floats], bool] = lambda lower, upper: False,
) -> float:
    """The least margin with which the intervals miss a share alpha of the rows at most.

    `cells` are those of the fit. The share is of the `picked` rows if those are given, and then
    `expected` is how many a group of this size has on average. NaN once the ends are `too_long`.
    """
    rows = cells if picked is None else picked
    mean, sd = mixture.posterior(rows)
    usual, reach = core.z_value(alpha) * sd, np.minimum(mixture.cap / rows.error, 1)
    if too_long(mean - usual, mean + usual):
        return nan
    slack, starts = (
        _allowance(cells, mean, sd) if picked is None else (SELECTED_SLACK, _bands(cells))
    )
    # If few groups have a picked row, theirs may be a fluke.
    risk = Risk(Plausible(mixture, cells, slack - log(min(expected, 1)), starts), rows, 0.05 * sd)
    shares = np.vstack([rows.rows, risk.members * rows.rows] if picked is None else [rows.rows])
    shares /= shares.sum(1, keepdims=True)
    shares[1:] /= BAND_ALLOWANCE

    def excess(x: float) -> float:
        half = np.hypot(usual, sinh(max(x, 0)) * reach)
        return log(np.max(shares @ risk.by_cell(mean - half, mean + half)) / alpha + 1e-9)

    x = 0.0
    excess(x)
    for _ in range(ROUNDS):
        risk.worsen(rows.rows)
        before = x
        if excess(x) > 0.005:
            x = crossing(excess, x + 0.02 if x else 0.3, -3.0, 0.005)
        half = np.hypot(usual, sinh(x) * reach)
        if too_long(mean - half, mean + half):
            return nan
        if x - before < 0.005:
            break
    return sinh(x)


def wrong_side(mixture: Mixture, cells: Cells, side: str) -> tuple[Floats, Floats]:
    """The chance that an effect is not on that side of the null, and the side's two limits."""
    chance, mean, variance = mixture.components(cells)
    chance *= mixture.lines[2]
    sd, endless = np.sqrt(variance), np.full(len(cells.z), inf)
    # The point mass lies at the null, so the next double puts it on the wrong side.
    above, below = (
        (np.nextafter(cells.null, inf), endless),
        (-endless, np.nextafter(cells.null, -inf)),
    )
    wrong = [np.einsum("jk,jk->j", chance, kernel.outside(mean, sd, *e)) for e in (above, below)]
    upward = wrong[0] < wrong[1] if side == "apart from" else np.array(side == "above")
    return np.where(upward, *wrong) / chance.sum(1), np.where(upward, above, below)


def list_length(mixture: Mixture, cells: Cells, wrong: Floats, limits: Floats, alpha: float) -> int:
    """How many rows can be listed, in the order of `wrong`, with a share alpha outside `limits`."""
    risk, order = (
        Risk(Plausible(mixture, cells, LIST_SLACK, _bands(cells)), cells, 0.0),
        np.argsort(wrong),
    )
    rows, length = cells.rows[order], cells.rows.sum()
    earlier = rows.cumsum() - rows
    for done in range(ROUNDS + 1):
        excess = risk.by_cell(*limits)[order] - alpha
        spare = rows * excess - np.cumsum(rows * excess)  # before each cell
        room = np.where(excess > 0, np.minimum(spare / np.maximum(excess, 1e-99), rows), rows)
        allowed = np.floor(earlier + room)[(spare >= 0) & (earlier < length)].max(initial=0)
        if not allowed or (done > 1 and allowed > 0.997 * length):
            return int(min(allowed, length))
        length, listed = min(allowed, length), np.empty(len(rows))
        listed[order] = np.clip(length - earlier, 0, rows)
        risk.worsen(listed)
    return int(length)
