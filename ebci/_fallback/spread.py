"""The search for b and gamma, by damped Newton steps on a Hessian from differences."""

from collections.abc import Callable

import numpy as np

from ebci._utils.types import Codes, Floats, Mask

Points = tuple[Floats, Floats, Floats, Codes]
NUDGE = 1e-6


@np.errstate(all="ignore")
def objective(guesses: Floats, points: Points) -> Floats:
    """The value, its gradient and the information: at the guess, then with b and gamma nudged."""
    v, a, squared, group = points
    b, gamma, centre = guesses[group].T
    ell = np.log(v) - centre
    t = np.exp(b + gamma * ell + NUDGE * np.array([0 * ell, 1 + 0 * ell, ell]))
    slope = t / (t + v) * (a - squared / (t + v))
    information = [a * (t / (t + v)) ** 2 * ell**power for power in range(3)]
    terms = [a * np.log(t + v) + squared / (t + v), slope, slope * ell, *information]
    totals = np.zeros((len(guesses), 3, 6))
    np.add.at(totals, group, np.array(terms).T)
    return totals


@np.errstate(all="ignore")
def minimise(
    evaluate: Callable[[Floats, Mask], Floats], mean_log_variance: Floats, fitted: Mask
) -> tuple[Floats, Floats, Floats]:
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
    return x[:, 0], x[:, 1], evaluate(np.column_stack([x, mean_log_variance]), fitted)[:, 0, 3:]
