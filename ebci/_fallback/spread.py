"""The spread of the effects, in the symbols of docs/methods/linear.md."""

from typing import Any

import numpy as np
from scipy import special

from ebci._utils.types import Codes, Floats


def _hats(steps: Floats) -> Floats:
    h = np.maximum(1 - abs(np.clip(np.nan_to_num(steps), -2, 2)[:, None] - np.arange(-2, 3)), 0)
    return np.asarray(h**3 * (10 - 15 * h + 6 * h * h))


@np.errstate(all="ignore")
def row_spreads(spread: Any, v: Floats, g: Codes) -> Floats:
    """The fields of the kernel's `RowSpread`, and the optimal method's factor on the bound."""
    log_v, audit = np.clip(np.log(v), spread.low[g], spread.high[g]), spread.audit
    tau = np.exp(spread.level[g] + spread.gamma[g] * log_v)
    tilt = (
        1 + 0 * v if spread.tilt is None else np.exp(spread.tilt[g] * abs(log_v - spread.pivot[g]))
    )
    if audit is None:
        return np.array([tau, tau, tau, tau, 0 * tau, tilt])
    v, ell = np.exp(log_v), log_v - audit.centre[g]
    H, T = _hats(ell / audit.step[g]), tau + v
    seen, margin, missing = ((H * x[g]).sum(1) for x in (audit.seen, audit.margin, audit.missing))
    margin *= np.exp(-np.maximum(ell - 2 * audit.step[g], 0))
    shrinking, bound = tau + T * (seen + margin**2), tau + T * (seen + margin)
    heavier = np.sqrt(1 + audit.heavy[g] * (1 - tau / bound * (tau / shrinking) ** 2))
    robust = bound * (1 + (v / (shrinking + v)) ** 2 * (heavier - 1))
    return np.array([tau, shrinking, bound, robust, missing * T, tilt])


@np.errstate(all="ignore")
def positive_mean(estimate: Any, deviation: Any) -> Any:
    x = np.divide(estimate, deviation)
    # Far in the left tail the sum cancels, and its asymptotic series takes over.
    series = np.polyval([706, -74, 10, -2, 1], x**-2) / -x
    mean = np.where(x < -50, series, x + np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2)))
    return np.where(deviation > 0, deviation * mean, np.maximum(estimate, 0))


class _Points:
    def __init__(self, points: Floats, table: Floats, share: range) -> None:
        self.v, self.r, self.a, self.tail, group = points[np.isin(points[:, 4], share)].T
        self.groups, self.g = np.unique(group.astype(int), return_inverse=True)
        self.ell = np.log(self.v) - table[self.groups[self.g], 2]

    def law(self, b: Floats, gamma: Floats) -> tuple[Floats, Floats]:
        """t and t + v."""
        t = np.exp(b[self.g] + gamma[self.g] * self.ell)
        return t, t + self.v

    def sums(self, *terms: Any) -> Floats:
        return np.array([np.bincount(self.g, self.a * term) for term in terms])


@np.errstate(all="ignore")
def fit(
    points: Floats,
    table: Floats,
    centre: bool,
    search: bool,
    fit_factor: bool,
    given_kappa: float,
    share: range,
) -> None:
    """A line of the table holds the fields of `GroupFit`, then the knots of `Audit`."""
    x = _Points(points, table, share)
    r, a, line = x.r, x.a, table[x.groups].T
    for searching in (True, False)[1 - search :]:
        if centre:
            x.a, T = a, x.law(*line[:2])[1]
            weight, total = x.sums(1 / T, r / T)
            line[3:5] = total / weight, 1 / weight
            kept = np.maximum(1 - line[4, x.g] / T, 1e-15)
            x.r, x.a = (r - line[3, x.g]) / np.sqrt(kept), a * kept
        if searching and x.groups.size:
            line[:2] = _minimum(x, line[2])
            t, T = x.law(*line[:2])
            i0, i1, i2 = x.sums(*((t / T) ** 2 * x.ell**power for power in range(3)))
            line[11:13] = (8 + 2 * np.maximum(i2 - i1 * i1 / i0, 0)) ** -0.5, i1 / i0

    t, T = x.law(*line[:2])
    o, R, N = (t / T) ** 2, x.r**2 / t, x.v / t
    n, ell, ell2, w, So, Soo = x.sums(1, x.ell, x.ell**2, t / T, o, o * o)
    oN, oN2, ooN, oN4 = x.sums(o * N, (o * N) ** 2, o * o * N, (o * N) ** 4)
    oR, noise = o * R, o * N
    second, fourth = x.sums(oR - noise, oR**2 - 6 * oR * noise + 3 * noise**2)
    padded = (second + np.sqrt(2 * oN2 + 4 * np.maximum(second / So, 0) * ooN)) / So
    padded, floor = (padded, 2 * oN2 / oN / So) if fit_factor else (n**0, n**0)
    c, m4 = np.fmax(padded, floor), (fourth + np.sqrt(6 * Soo)) / Soo
    least_m4 = c * c + np.fmax(32 * oN4 / oN2, np.sqrt(6 * oN4)) / Soo
    line[5:9] = c, np.maximum(m4, least_m4) / c**2, padded < floor, m4 < least_m4
    line[9:11] = 1 + np.maximum(c - 1, 0) * w / n, 2 * np.sqrt(24 * n) / (c * c * So)
    variance = np.maximum(ell2 / n - (ell / n) ** 2, 0)
    line[13:15] = ell / n, np.maximum(np.sqrt(variance), 2 * (100 / n) ** 0.2)

    t, T = x.law(line[0] + np.log(c), line[1])

    def knot(H: Any) -> Floats:
        n, HH, He, Hw, Hh = x.sums(H, H * H, H * (x.r**2 / T - 1), H * t / T, H * x.tail * x.v / T)
        n = np.maximum(n, 0) + 1e-6
        error = np.minimum(np.sqrt(2 * np.maximum(HH, 0) + 1e-12) / n, 0.7)
        e, w = np.maximum((He - Hh) / n, -1), np.clip(Hw / n, 0, 1)
        possible = np.maximum(positive_mean(w + e, error * np.sqrt(1 - w)) - w, 0)
        return np.array([n, error, e, w, possible, -w - np.maximum(He / n, -1)])

    hats = _hats((x.ell - line[13, x.g]) / line[14, x.g]).T
    rows, error, e, w, possible, lacking = np.stack([knot(H) for H in hats], axis=1)
    seen = np.maximum(e - 2 * error**2, 0)
    margin = 0.75 * np.maximum(possible - knot(1)[4] * np.exp(-4 * variance) - seen, 0)
    added, heavy = (rows * (seen + margin) / (w + seen + margin + 1e-300)).sum(0) / n, 16
    if not np.isnan(given_kappa):
        line[6], line[8], heavy = given_kappa, False, 0
    kappa = line[6] + np.maximum(heavy - line[6], 0) * added
    line[15:17] = kappa, np.maximum(heavy / kappa - 1, 0)
    line[17:] = np.vstack([seen, margin, np.where(lacking > 2 * error, lacking, 0), error])
    table[x.groups] = line.T


def _minimum(x: _Points, mean_log: Floats) -> Floats:
    """b and gamma, by damped Newton steps on a Hessian from differences."""

    def objective(law: Floats) -> Floats:
        """The value and its gradient, a line for each group."""
        b, gamma = law.T
        t, T = x.law(b, gamma)
        slope = t / T * (1 - x.r**2 / T)
        penalty = [2 * (gamma - 0.5) ** 2 - b, -np.ones_like(b), 4 * (gamma - 0.5)]
        totals: Floats = x.sums(np.log(T) + x.r**2 / T, slope, slope * x.ell) + penalty
        return np.nan_to_num(totals).T

    law, damping = np.column_stack([mean_log, 0.5 + 0 * mean_log]), np.ones(len(mean_log))
    for _ in range(1000):
        here = objective(law)
        hessian = np.stack([objective(law + h) - here for h in 1e-6 * np.eye(2)], 1)[..., 1:] / 1e-6
        free = np.column_stack([damping > 0, law[:, 1] != (here[:, 2] <= 0)])
        curvature, axes = np.linalg.eigh(hessian * free[:, :, None] * free[:, None, :])
        along = np.einsum("gij,gi->gj", axes, here[:, 1:] * free) / (abs(curvature) + 1e-9)
        step = -np.einsum("gij,gj->gi", axes, along) * free
        step *= (damping / np.maximum(abs(step).max(1), 1))[:, None]
        if abs(step).max() < 1e-12:
            break
        trial = np.clip(law + step, [-np.inf, 0], [np.inf, 1])
        better = (objective(trial)[:, 0] < here[:, 0]) | (abs(step).max(1) < 1e-5)
        law[better], damping = trial[better], np.where(better, 1, damping / 2)
    return law.T
