"""The spread of the effects, in the symbols of docs/methods/linear.md."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from ebci._utils.types import Codes, Floats, Mask

NUDGE = 1e-6  # the search takes its Hessian from differences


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


def _read(law: Floats, points: Any) -> tuple[Floats, Floats]:
    """l and t."""
    b, gamma, mean_log = law[points.group, :3].T
    ell = np.log(points.v) - mean_log
    return ell, np.exp(b + gamma * ell)


def _sums(law: Floats, points: Any, terms: Any) -> Floats:
    weighted = (np.array(terms) * points.a).T
    totals = np.zeros((len(law), *weighted.shape[1:]))
    np.add.at(totals, points.group, weighted)
    return totals


def mean_sums(law: Floats, points: Any) -> Floats:
    u = 1 / (_read(law, points)[1] + points.v)
    return _sums(law, points, [u, u * points.r])


def centred(law: Floats, points: Any) -> Any:
    mean, q = law[points.group, 3:].T
    kept = np.maximum(1 - q / (_read(law, points)[1] + points.v), 1e-15)
    return points._replace(r=(points.r - mean) / np.sqrt(kept), a=points.a * kept)


@np.errstate(all="ignore")
def moment_sums(law: Floats, points: Any) -> Floats:
    ell, t = _read(law, points)
    w, T = t / (t + points.v), t + points.v
    o, oR, oN = w * w, w * points.r**2 / T, w * points.v / T
    terms = [ell**0, ell, ell**2, w, o, o * o, oN, oN**2, o * oN, oN**4]
    return _sums(
        law, points, [*terms, oR - oN * (1 + points.tail), oR**2 - 6 * oR * oN + 3 * oN**2]
    )


def moments(totals: Floats, fit_scale: bool) -> Floats:
    n, ell, ell2, w, o, oo, oN, oN2, ooN, oN4, second, fourth = totals.T
    padded = second / o + np.sqrt(2 * oN2 + 4 * np.maximum(second / o, 0) * ooN) / o
    padded, floor = (padded, 2 * oN2 / oN / o) if fit_scale else (n**0, n**0)
    c, m4, variance = (
        np.fmax(padded, floor),
        (fourth + np.sqrt(6 * oo)) / oo,
        np.maximum(ell2 / n - (ell / n) ** 2, 0),
    )
    least_m4 = c * c + np.fmax(32 * oN4 / oN2, np.sqrt(6 * oN4)) / oo
    estimates = [c, np.maximum(m4, least_m4) / c**2, padded < floor, m4 < least_m4]
    allowances = [1 + np.maximum(c - 1, 0) * w / n, 2 * np.sqrt(24 * n) / (c * c * o)]
    step = np.maximum(np.sqrt(variance), 2 * (100 / n) ** 0.2)
    return np.array([*estimates, *allowances, ell / n, np.exp(-4 * variance), step])


@np.errstate(all="ignore")
def audit_sums(law: Floats, points: Any) -> Floats:
    (ell, t), (centre, step) = _read(law, points), law[points.group, 3:].T
    H, T = _hats((ell - centre) / step).T, t + points.v
    return _sums(
        law, points, [H, H * H, H * ((points.r**2 - points.tail * points.v) / T - 1), H * t / T]
    )


@np.errstate(all="ignore")
def positive_mean(estimate: Any, deviation: Any) -> Any:
    x = np.divide(estimate, deviation)
    # Far in the left tail the sum cancels, and its asymptotic series takes over.
    series = np.polyval([706, -74, 10, -2, 1], x**-2) / -x
    mean = np.where(x < -50, series, x + np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2)))
    return np.where(deviation > 0, deviation * mean, np.maximum(estimate, 0))


def judge(totals: Floats, equal: Floats, kappa: Floats, trust_kappa: bool) -> tuple[Floats, Floats]:
    def knot(H: Floats, HH: Floats, He: Floats, Hw: Floats) -> tuple[Floats, ...]:
        n = np.maximum(H, 0) + 1e-6
        error = np.minimum(np.sqrt(2 * np.maximum(HH, 0) + 1e-12) / n, 0.7)
        e, w = np.maximum(He / n, -1), np.clip(Hw / n, 0, 1)
        return n, error, e, w, np.maximum(positive_mean(w + e, error * np.sqrt(1 - w)) - w, 0)

    rows, _, He, Hw = totals.sum(1).T
    counted = knot(rows, rows, He, Hw)[-1] * equal
    n, error, e, w, possible = knot(*totals.transpose(2, 0, 1))
    seen = np.maximum(e - 2 * error**2, 0)
    margin = 0.75 * np.maximum(possible - counted[:, None] - seen, 0)
    missing = np.where(-(w + e) > 2 * error, -(w + e), 0)
    added = (n * (seen + margin) / (w + seen + margin + 1e-300)).sum(1) / rows
    heavy = 0 if trust_kappa else 16
    kappa = kappa + np.maximum(heavy - kappa, 0) * added
    return np.array([seen, margin, missing, error]), np.array(
        [kappa, np.maximum(heavy / kappa - 1, 0)]
    )


@np.errstate(all="ignore")
def objective(law: Floats, points: Any) -> Floats:
    """The value, its gradient and the information: at the law, then with b and gamma nudged."""
    ell, t = _read(law, points)
    t = t * np.exp(NUDGE * np.array([0 * ell, 1 + 0 * ell, ell]))
    w, ratio = t / (t + points.v), points.r**2 / (t + points.v)
    terms = [np.log(t + points.v) + ratio, w * (1 - ratio), w * (1 - ratio) * ell]
    return _sums(law, points, [*terms, *(w * w * ell**power for power in range(3))])


@np.errstate(all="ignore")
def minimise(
    evaluate: Callable[[Floats, Mask], Floats], mean_log_variance: Floats, fitted: Mask
) -> tuple[Floats, Floats]:
    def penalised(x: Floats) -> tuple[Floats, Floats, Floats]:
        totals = np.nan_to_num(evaluate(np.column_stack([x, mean_log_variance]), fitted))
        b, gamma = x.T
        gradient = totals[:, 0, 1:3] + np.column_stack([-np.ones_like(b), 4 * (gamma - 0.5)])
        hessian = (totals[:, 1:, 1:3] - totals[:, :1, 1:3]) / NUDGE + np.diag([0, 4])
        return totals[:, 0, 0] - b + 2 * (gamma - 0.5) ** 2, gradient, hessian

    x = np.column_stack([mean_log_variance, np.full(len(fitted), 0.5)])
    value, gradient, hessian = penalised(x)
    damping = np.ones(len(x))
    for _ in range(1000):
        stuck = np.where(gradient[:, 1] > 0, x[:, 1] == 0, x[:, 1] == 1)
        free = np.column_stack([fitted, fitted & ~stuck])
        curvature, axes = np.linalg.eigh(hessian * free[:, :, None] * free[:, None, :])
        along = np.einsum("gij,gi->gj", axes, gradient * free) / (abs(curvature) + 1e-9)
        step = -np.einsum("gij,gj->gi", axes, along) * free
        step *= (damping / np.maximum(abs(step).max(1), 1))[:, None]
        if abs(step).max() < 1e-12:
            break
        trial = np.clip(x + step, [-np.inf, 0], [np.inf, 1])
        found = penalised(trial)
        better = (found[0] < value) | (abs(step).max(1) < 1e-5)
        for old, new in zip((x, value, gradient, hessian), (trial, *found), strict=True):
            old[better] = new[better]
        damping = np.where(better, 1, damping / 2)
    law = np.column_stack([x, mean_log_variance])
    return law, evaluate(law, fitted)[:, 0, 3:].T
