"""The linear model's scorer, with an exact solve for every row."""

from typing import Any

import numpy as np
from scipy import stats

from ebci._fallback import core
from ebci._fallback.terms import Chunk
from ebci._rows import Rows
from ebci._scores import Scores, Tally
from ebci._status import Status
from ebci._types import Floats, Statuses


class Scorer:
    def __init__(self, parameters: Any, alpha: float, method: str, size: int) -> None:
        self.parameters, self.alpha, self.method = parameters, alpha, method

    @np.errstate(all="ignore")
    def moments(self, rows: Rows) -> tuple[Statuses, Floats]:
        p = self.parameters
        row = Chunk(p, rows, usable=False)
        g, status = row.group, row.status
        design = row.design(p.centre[g, -1])
        outside = (design[:, :-1] ** 2 * (p.precision[g] == 0)).sum(1) > 1e-6
        status[outside & np.isin(status, [Status.OK, Status.NO_INFORMATION])] = Status.UNSHRUNK
        each = row.se if p.tstat else 1
        baseline = row.offset + each * (p.centre[g, -1] - design[:, -1] / row.unit)
        v = row.variance()
        q = 0 * v if p.inflation is None else p.inflation[g] * row.leverage(design)
        error, spread, doubt = np.sqrt([v, row.power(p.second_moment, v), q]) * each / row.unit
        error = np.where((row.df < np.inf) & (status == Status.OK), error, row.se)
        df = row.df if p.prior_df is None else row.df + p.prior_df[g]
        values = np.array([baseline, error, spread, doubt, df])
        return status, np.where(np.isin(status, [Status.OK, Status.NO_INFORMATION]), values, np.nan)

    @np.errstate(all="ignore")
    def score(self, rows: Rows, scores: Scores) -> Tally:
        status, moments = self.moments(rows)
        row = Chunk(self.parameters, rows, usable=False)
        usual = np.where(row.se == 0, 0, row.se * stats.t.isf(self.alpha / 2, row.df))
        estimate, half, w = row.y.copy(), usual.copy(), np.ones(rows.size)
        shrunk = np.isfinite(moments[2]) & (self.method != "unshrunk")
        baseline, error, spread, doubt, df = moments[:, shrunk]
        kappa = self.parameters.kappa[row.group[shrunk]]
        v = np.clip((error / spread) ** 2, 1e-200, 1e140)
        weight, rest, length = self._shortest(v, (doubt / spread) ** 2, kappa, np.isinf(error))
        inflation = stats.t.isf(self.alpha / 2, df) / stats.norm.isf(self.alpha / 2)
        half[shrunk] = inflation * length * np.minimum(error, 1e70 * spread)
        w[shrunk] = weight = np.where(np.isinf(error), 0, weight)
        gap = row.y[shrunk] - baseline
        estimate[shrunk] = np.where(rest < 0.5, row.y[shrunk] - rest * gap, baseline + weight * gap)

        blank = np.isin(status, [Status.MISSING, Status.INVALID])
        estimate[blank] = half[blank] = w[blank] = np.nan
        scores.estimate[:], scores.shrinkage[:], scores.status[:] = estimate, w, status
        scores.lower[:], scores.upper[:] = estimate - half, estimate + half
        if scores.half_length is not None:
            scores.half_length[:] = half
        total = float(half.sum(where=status == Status.OK))
        return Tally.of(scores, usual)._replace(half_length=total, needs_half_lengths=True)

    def _shortest(
        self, v: Floats, q: Floats, kappa: Floats, no_information: Any
    ) -> tuple[Floats, Floats, Floats]:
        """w, 1 - w and the half-length over the error, for variances in units of tau."""
        alpha = np.full(len(v), self.alpha)

        def interval(w: Floats, rest: Floats) -> Floats:
            variance = w * w * v + rest * rest * q
            if self.method == "parametric":
                half = stats.norm.isf(self.alpha / 2) * np.sqrt(variance + rest * rest)
            else:
                half = np.sqrt(variance) * core.critical_values(rest**2 / variance, kappa, alpha)
            return np.array([w, rest, half / np.sqrt(v)])

        best = interval(1 / (1 + v), v / (1 + v))
        if self.method == "optimal":
            w, rest, _ = core.optimal_weights(1 / v, kappa, alpha)
            other = interval(np.maximum(w, 1e-20 / np.sqrt(v) * (w == 0)), rest)
            best = np.where((other[2] <= best[2] * (1 + 1e-13)) & ~no_information, other, best)
        return best[0], best[1], best[2]
