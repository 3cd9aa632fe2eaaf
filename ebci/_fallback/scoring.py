"""The linear model's scorer, with an exact solve for every row."""

from typing import Any

import numpy as np

from ebci._fallback import core
from ebci._fallback.prepared import Chunk
from ebci._fallback.special import student_critical_values
from ebci._fallback.spread import row_spreads
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Status, Tally
from ebci._utils.types import Floats, Mask, Statuses


def size_class(size: int, groups: int) -> int:
    return 0


class Scorer:
    def __init__(self, parameters: Any, alpha: float, method: str, size: int) -> None:
        self.parameters, self.alpha, self.method = parameters.by_cell(), alpha, method

    @np.errstate(all="ignore")
    def moments(self, rows: Rows, spreads: bool = True) -> tuple[Statuses, Floats]:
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
        tau, shrinking, bound, robust, missing, _ = row_spreads(p.spread, v, g)
        variances = [v, q + missing, shrinking, bound, robust, tau]
        error, baseline_error, *bounds = np.sqrt(variances) * each / row.unit
        error = np.where((row.df < np.inf) & (status == Status.OK), error, row.se)
        d, d0 = row.df, np.zeros(rows.size) if p.prior_df is None else p.prior_df[g]
        d1 = d0 if p.spread.audit is None else 1 / (1 / d0 + 2 / d0**2 + 0.1 / d)
        values = np.array([baseline, error, d + d0, baseline_error, *bounds, d + d1])
        values = values if spreads else values[:4]
        return status, np.where(np.isin(status, [Status.OK, Status.NO_INFORMATION]), values, np.nan)

    @np.errstate(all="ignore")
    def score(self, rows: Rows, scores: Scores) -> Tally:
        status, moments = self.moments(rows)
        row = Chunk(self.parameters, rows, usable=False)
        usual = np.where(row.se == 0, 0, row.se * student_critical_values(row.df, self.alpha))
        estimate, half, w = row.y.copy(), usual.copy(), np.ones(rows.size)
        shrunk = np.isfinite(moments[4]) & (self.method != "unshrunk")
        baseline, error, _, baseline_error, spread, _, bound, _, df = moments[:, shrunk]
        weight, rest, length = self._shortest(row, shrunk, error, spread, bound, baseline_error)
        inflation = student_critical_values(df, self.alpha) / core.z_value(self.alpha)
        half[shrunk] = inflation * length
        w[shrunk] = weight = np.where(np.isinf(error), 0, weight)
        gap = row.y[shrunk] - baseline
        estimate[shrunk] = np.where(rest < 0.5, row.y[shrunk] - rest * gap, baseline + weight * gap)

        blank = np.isin(status, [Status.MISSING, Status.INVALID])
        estimate[blank] = half[blank] = w[blank] = np.nan
        scores.estimate[:], scores.shrinkage[:], scores.status[:] = estimate, w, status
        scores.lower[:], scores.upper[:] = estimate - half, estimate + half
        total = float(half.sum(where=status == Status.OK))
        return Tally.of(scores, usual)._replace(half_length=total)

    def _shortest(
        self,
        row: Chunk,
        shrunk: Mask,
        error: Floats,
        spread: Floats,
        bound: Floats,
        baseline_error: Floats,
    ) -> Floats:
        """w, 1 - w and the half-length."""
        p, g = self.parameters, row.group[shrunk]
        kappa, alpha = p.kappa[g], np.full(len(g), self.alpha)
        v, q = np.clip((error / spread) ** 2, 1e-200, 1e140), (baseline_error / spread) ** 2
        tau = (bound / spread) ** 2

        def interval(w: Floats, rest: Floats, tau: Any, q: Floats) -> Floats:
            variance, bias = w * w * v + rest * rest * q, rest * rest * tau
            if self.method == "parametric":
                half = core.z_value(self.alpha) * np.sqrt(variance + bias)
            else:
                variance = np.maximum(variance, 1e-200 * bias)  # it is 0 where w is
                half = np.sqrt(variance) * core.critical_values(bias / variance, kappa, alpha)
            return np.array([w, rest, half / np.sqrt(v) * np.minimum(error, 1e70 * spread)])

        robust = interval(1 / (1 + v), v / (1 + v), tau, q)
        if self.method != "optimal":
            return robust
        margin, factor = (x[g] for x in p.optimal_margins) if p.optimal_margins else (0, 1)
        tau *= row_spreads(p.spread, row.variance()[shrunk], g)[-1]
        w, rest, _ = core.optimal_weights(tau / v, kappa + margin, alpha)
        optimal = interval(w, rest, tau, factor * q)
        return np.where((optimal[2] <= robust[2] * (1 + 1e-13)) & (error < np.inf), optimal, robust)
