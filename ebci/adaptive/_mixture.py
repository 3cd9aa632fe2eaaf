"""The working prior: normal components on a grid, weighted by penalised maximum likelihood."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ebci._backend import mixture as kernel, simplex
from ebci._utils.types import Floats
from ebci.adaptive._cells import Cells

STEP = 0.17
"""The components are centred at a * sinh(STEP * k), for whole numbers k."""
MOST_COMPONENTS = 120
WIDTH = 0.6
CORE = 0.7
PSEUDO_ROWS = 20.0
"""Spread over the components, so that the prior rules nothing out."""
NULL_PSEUDO_ROWS = 5.0
STRAY_ROWS = 1e-3
SOFT = 0.0


class Mixture(NamedTuple):
    """A law of (effect - baseline) / unit, where the unit is a power of the row's error."""

    likelihood: int
    shift: float
    """The baseline, or what it adds to the regression on the covariates."""
    power: float
    low: float
    high: float
    """The unit is low * (error / low) ** power, with the error clamped to [low, high]."""
    lines: Floats
    """Centres, widths and weights. First comes a point mass at the null, and last a flat law."""

    def unit(self, error: Floats) -> Floats:
        return np.asarray(self.low * (np.clip(error, self.low, self.high) / self.low) ** self.power)

    def points(self, cells: Cells) -> Floats:
        """The cells as the kernel takes them."""
        shape = cells.baseline if self.likelihood else cells.inverse_df
        scale = self.unit(cells.error) / cells.error
        return np.column_stack([cells.z, scale, cells.null, cells.error, shape])

    def components(self, cells: Cells) -> Floats:
        """By cell and component: the density, and the effect's conditional mean and variance."""
        return kernel.components(self.likelihood, self.points(cells), self.lines)

    def posterior(self, cells: Cells) -> Floats:
        """The effect's mean and standard deviation in each cell, in standard errors."""
        return kernel.posterior(self.likelihood, self.points(cells), self.lines)

    def fitted(self, cells: Cells, point_mass: bool) -> tuple["Mixture", float]:
        """The same components with their best weights, and the log likelihood."""
        used = slice(0 if point_mass else 1, -1)
        density = self.components(cells)[0, :, used] + 1e-60
        size, rows = density.shape[1], cells.rows.sum()
        pseudo, weights = np.full(size, PSEUDO_ROWS / size), np.full((1, size), 1 / size)
        if SOFT:
            x, s = (
                cells.z * cells.error / self.unit(cells.error),
                cells.error / self.unit(cells.error),
            )
            c = self.lines[0, used]
            pseudo[
                (c > max((x - SOFT * s).max(), np.median(s)))
                | (c < min((x + SOFT * s).min(), -np.median(s)))
            ] *= 0.02
        pseudo[0] += NULL_PSEUDO_ROWS * point_mass
        whole, tilt = np.array([0, len(density)]), np.zeros((1, size))
        likelihood = simplex.solve(density, cells.rows, whole, pseudo, tilt, weights, rows / 4e3)
        lines = self.lines.copy()
        lines[2, used], lines[2, -1] = weights[0], STRAY_ROWS / rows
        return self._replace(lines=lines), likelihood


def _grid(x: Floats, s: Floats, cells: Cells) -> Floats:
    """Components that are narrow near zero and wide far out, wherever the data come near."""
    fine, typical = cells.quantile(s, [0.1, 0.5])
    core = CORE * fine
    ends = np.arcsinh(
        np.array([np.append(x - s, -2 * typical), np.append(x + s, 2 * typical)]) / core
    )
    low, high = np.arcsinh(np.array([min(x.min(), -2 * typical), max(x.max(), 2 * typical)]) / core)
    step = STEP
    while True:
        first = int(np.floor(low / step + 0.5))
        size = int(np.floor(high / step + 0.5)) - first + 1
        opens, closes = np.clip(np.rint(ends / step) - first + [[-1], [2]], 0, size).astype(int)
        near = np.cumsum(np.bincount(opens, None, size + 1) - np.bincount(closes, None, size + 1))
        t = step * (first + np.flatnonzero(near))
        if len(t) <= MOST_COMPONENTS:
            break
        step *= 1.25
    lines = np.zeros((3, len(t) + 2))
    lines[0, 1:-1], lines[1, 1:-1] = core * np.sinh(t), WIDTH * step * core * np.cosh(t)
    return lines


def best_mixture(likelihood: int, choices: Sequence[tuple[float, Cells]]) -> tuple[Mixture, Cells]:
    """The likeliest of some baselines, each with its cells, and of three powers of the error."""

    def attempt(choice: int, power: float) -> tuple[float, Mixture, Cells]:
        shift, cells = choices[choice]
        mixture = Mixture(
            likelihood, shift, power, cells.error.min(), cells.error.max(), np.empty(0)
        )
        s = cells.error / mixture.unit(cells.error)
        mixture, fit = mixture._replace(lines=_grid(cells.z * s, s, cells)).fitted(cells, False)
        return fit, mixture, cells

    powers = (0.0, 0.5, 1.0) if np.ptp(choices[0][1].level) else (0.0,)
    attempts = [attempt(choice, power) for choice in range(len(choices)) for power in powers]
    return max(attempts, key=lambda each: each[0])[1:]
