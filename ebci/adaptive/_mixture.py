"""The working prior: normal components on a grid, weighted by penalised maximum likelihood."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebci._backend import mixture as kernel, simplex
from ebci._utils.types import Floats
from ebci.adaptive._cells import Cells

FEWEST_ROWS, MOST_COMPONENTS = 100, 120
PSEUDO_ROWS = 12.0
"""Spread over the components, so that the prior rules nothing out."""
STRAY_ROWS = 1e-3
"""The weight of the flat component."""
# Shapes of the prior near zero: the least width of a component in standard errors, whether there
# is a point mass, and a penalty on the log likelihood. Set by simulation.
NULL_SHAPES = (1.2, True, 0), (0.6, False, 2.5), (0.35, False, 7), (0.5, True, 5), (0, True, 11)


class Mixture(NamedTuple):
    """A law of (effect - baseline) / unit, where the unit is a power of the row's error."""

    likelihood: int
    shift: float
    """The baseline, or what it adds to the regression on the covariates."""
    power: float
    low: float
    high: float
    """The unit is low * (error / low) ** power, with the error clamped to [low, high]."""
    cap: float
    """The margin of an interval grows with the error up to this one."""
    lines: Floats
    """Centres, widths and weights. First comes a point mass at the null, and last a flat law."""

    @property
    def largest_error(self) -> float:
        """The prior says nothing of rows with larger errors, which get the linear answer."""
        return 4 * self.high

    def unit(self, error: Floats) -> Floats:
        return np.asarray(self.low * (error.clip(self.low, self.high) / self.low) ** self.power)

    def laws(self, cells: Cells) -> tuple[Floats, Floats, Floats]:
        """By cell and component: the posterior's weights, means and standard deviations."""
        weights, mean, variance = kernel.components(self, cells)
        weights *= self.lines[2]
        weights /= weights.sum(1, keepdims=True)
        return weights, mean, np.sqrt(variance, out=variance)

    def fitted(self, cells: Cells, spread: float, null: float = 0) -> tuple[float, "Mixture"]:
        """The log likelihood at the best weights, and the mixture with those.

        `spread` pseudo-rows are shared by all components, and `null` more go to the point mass.
        """
        used = slice(0 if null else 1, -1)
        density = kernel.components(self, cells)[0, :, used] + 1e-60
        size, rows = density.shape[1], cells.rows.sum()
        pseudo, weights = np.full(size, spread / size), np.full((1, size), 1 / size)
        pseudo[0] += null
        whole, tilt = np.array([0, len(density)]), np.zeros((1, size))
        likelihood = simplex.solve(density, cells.rows, whole, pseudo, tilt, weights, rows / 4e3)
        lines = self.lines * [[1], [1], [0]]
        lines[2, used], lines[2, -1] = weights[0], STRAY_ROWS / rows
        return likelihood, self._replace(lines=lines)

    def needs_smaller_errors(self, cells: Cells) -> bool:
        """Whether errors 7% smaller fit far better, as when the estimates have too sharp a peak.

        The grid alone can give them a gain, which grows with its steps, away from the baseline.
        """
        if (rows := cells.rows.sum()) < 500:  # too few to show it
            return False
        k = 0.93
        sharper = cells._replace(z=cells.z / k, error=cells.error * k, null=cells.null / k)
        lines = self.lines / np.array([[k], [k], [1]])
        fit = self._replace(low=self.low * k, high=self.high * k, lines=lines).fitted
        gain = fit(sharper, PSEUDO_ROWS)[0] - rows * np.log(k) - self.fitted(cells, PSEUDO_ROWS)[0]
        return bool(gain > 10 + cells.rows @ np.minimum(0.002 + 0.0005 * cells.z**2, 0.07))

    def with_point_mass(self, cells: Cells) -> "Mixture":
        """The prior for probabilities, in which effects may be exactly zero.

        No data can tell zero from tiny, so this takes the likeliest of the `NULL_SHAPES`.
        """
        s, attempts = cells.quantile(cells.error / self.unit(cells.error), 0.3), []
        for width, point_mass, penalty in NULL_SHAPES:
            lines = self.lines.copy()
            lines[1, 1:-1] = np.hypot(lines[1, 1:-1], width * s)
            fit, mixture = self._replace(lines=lines).fitted(cells, 2.5, 10 * point_mass)
            attempts.append((fit - penalty, mixture))
        return max(attempts, key=lambda attempt: attempt[0])[1]


def _grid(x: Floats, s: Floats, cells: Cells, step: float) -> Floats:
    """Components at core * sinh(k * step), for the whole numbers k that some cell comes near.

    `x` and `s` are the cells' residuals and errors, in the prior's unit.
    """
    fine, typical = cells.quantile(s, [0.1, 0.5])
    core, x, s = 1.3 * fine, np.append(x, 0), np.append(s, 2 * typical)
    ends = np.arcsinh(np.clip([x - s, x + s], min(x.min(), -s[-1]), max(x.max(), s[-1])) / core)
    while True:
        places = np.rint(ends / step).astype(int)
        first, size = places.min(), np.ptp(places) + 1
        opens, closes = np.clip(places - first + [[-1], [2]], 0, size)
        near = np.cumsum(np.bincount(opens, None, size + 1) - np.bincount(closes, None, size + 1))
        t = step * (first + np.flatnonzero(near))
        if len(t) <= MOST_COMPONENTS:
            break
        step *= 1.25
    lines = np.zeros((3, len(t) + 2))
    lines[0, 1:-1], lines[1, 1:-1] = core * np.sinh(t), 0.42 * step * core * np.cosh(t)
    return lines


def best_mixture(likelihood: int, choices: Sequence[tuple[float, Cells]]) -> tuple[Mixture, Cells]:
    """The likeliest of some baselines, each with its cells, and of the powers of the error."""
    attempts = []
    for shift, cells in choices:
        errors = cells.error.min(), cells.error.max(), cells.quantile(cells.error, 0.95)
        rows, before = cells.rows.sum(), -np.inf
        step = np.clip(0.11 * (5000 / rows) ** 0.2, 0.1, 0.2)
        for power in (0.0, 0.25, 0.5, 0.75, 1.0) if np.ptp(cells.error_level) else (0.0,):
            mixture = Mixture(likelihood, shift, power, *errors, np.empty(0))
            s = cells.error / mixture.unit(cells.error)
            mixture = mixture._replace(lines=_grid(cells.z * s, s, cells, step))
            fit, mixture = mixture.fitted(cells, PSEUDO_ROWS)
            # Errors that come from the estimates' own noise favour a power of 1: it must earn more.
            if (fit := fit - 0.005 * rows * (power == 1)) < before:
                break
            attempts.append((before := fit, mixture, cells))
    return max(attempts, key=lambda attempt: attempt[0])[1:]
