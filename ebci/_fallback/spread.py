"""The spread of the effects, in the symbols of docs/methods/linear.md."""

from typing import Any

import numpy as np
from scipy import optimize, special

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


@np.errstate(all="ignore")
def fit(
    parts: list[Floats],
    table: Floats,
    centre: bool,
    search: bool,
    fit_factor: bool,
    given_kappa: float,
    share: range,
) -> None:
    """A line of the table holds the fields of `Law` and `Moments`, then the knots of `Audit`."""
    points = np.concatenate(parts)
    for g in np.intersect1d(points[:, 4], share).astype(int):
        line, (v, given_r, given_a, tail, _) = table[g], points[points[:, 4] == g].T
        ell, r, a = np.log(v) - line[2], given_r, given_a
        for searching in (True, False)[1 - search :]:
            if centre:
                u = 1 / (np.exp(line[0] + line[1] * ell) + v)
                line[3:5] = np.array([given_a * u @ given_r, 1]) / (given_a @ u)
                kept = np.maximum(1 - line[4] * u, 1e-15)
                r, a = (given_r - line[3]) / np.sqrt(kept), given_a * kept
            if searching:
                line[:2] = _minimum(v, ell, r, a, line[2])
                o = (1 + v / np.exp(line[0] + line[1] * ell)) ** -2
                i0, i1, i2 = (a @ (o * ell**power) for power in range(3))
                line[11:13] = (8 + 2 * np.maximum(i2 - i1 * i1 / i0, 0)) ** -0.5, i1 / i0

        t = np.exp(line[0] + line[1] * ell)
        o, R, N, n = (t / (t + v)) ** 2, r**2 / t, v / t, a.sum()
        oR, oN, So, Soo = o * R, o * N, a @ o, a @ o**2
        m, oN2, oN4 = a @ (oR - oN) / So, a @ oN**2, a @ oN**4
        padded = m + np.sqrt(2 * oN2 + 4 * np.maximum(m, 0) * (a @ (o * oN))) / So
        padded, floor = (padded, 2 * oN2 / (a @ oN) / So) if fit_factor else (1, 1)
        c, m4 = (
            np.fmax(padded, floor),
            (a @ (oR**2 - 6 * oR * oN + 3 * oN**2) + (6 * Soo) ** 0.5) / Soo,
        )
        least_m4 = c * c + np.fmax(32 * oN4 / oN2, np.sqrt(6 * oN4)) / Soo
        line[5:9] = c, np.maximum(m4, least_m4) / c**2, padded < floor, m4 < least_m4
        line[9:11] = 1 + np.maximum(c - 1, 0) * (a @ o**0.5) / n, 2 * np.sqrt(24 * n) / (c * c * So)
        variance = np.maximum(a @ ell**2 / n - (a @ ell / n) ** 2, 0)
        line[13:15] = a @ ell / n, np.maximum(np.sqrt(variance), 2 * (100 / n) ** 0.2)

        # The five knots, and then all rows together.
        H, T = np.vstack([_hats((ell - line[13]) / line[14]).T, np.ones(len(v))]), c * t + v
        rows = np.maximum(H @ a, 0) + 1e-6
        e, w, h = (H @ (a * each) / rows for each in (r**2 / T - 1, c * t / T, tail * v / T))
        error = np.minimum(np.sqrt(2 * np.maximum(H**2 @ a, 0) + 1e-12) / rows, 0.7)
        w, misfit = np.clip(w, 0, 1), np.maximum(e - h, -1)
        possible = np.maximum(positive_mean(w + misfit, error * np.sqrt(1 - w)) - w, 0)
        seen, lacking = np.maximum(misfit - 2 * error**2, 0), -w - np.maximum(e, -1)
        margin = 0.75 * np.maximum(possible - possible[5] * np.exp(-4 * variance) - seen, 0)
        added, heavy = rows[:5] @ ((seen + margin) / (w + seen + margin + 1e-300))[:5] / n, 16
        if not np.isnan(given_kappa):
            line[6], line[8], heavy = given_kappa, False, 0
        kappa = line[6] + np.maximum(heavy - line[6], 0) * added
        line[15:17] = kappa, np.maximum(heavy / kappa - 1, 0)
        line[17:] = np.array([seen, margin, lacking * (lacking > 2 * error), error])[:, :5].ravel()


def _minimum(v: Floats, ell: Floats, r: Floats, a: Floats, start: float) -> Any:
    """b and gamma. The search finds the minimum, and the root of the gradient its last digits."""

    def objective(law: Any) -> tuple[float, Floats]:
        b, gamma = law
        t = np.exp(b + gamma * ell)
        slope = a * t / (t + v) * (1 - r**2 / (t + v))
        value = a @ (np.log(t + v) + r**2 / (t + v)) - b + 2 * (gamma - 0.5) ** 2
        return value, np.array([slope.sum() - 1, slope @ ell + 4 * (gamma - 0.5)])

    while objective([start, 0.5])[1][0] < -10 * a.sum():  # too steep for the search
        start += 1
    bounds = (-300, 300), (0, 1)
    law: Any = optimize.minimize(objective, [start, 0.5], jac=True, bounds=bounds, tol=1e-13).x
    free = 1 + int(0 < law[1] < 1)

    def gradient(moving: Floats) -> Floats:
        return objective([*moving, *law[free:]])[1][:free]

    return *optimize.root(gradient, law[:free], tol=1e-13).x, *law[free:]
