"""The shared core: measure the distance to the target, ask the rule for a factor, and move."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Column, Floats
from ebci.stein._batch import Batch
from ebci.stein._checks import SMALLEST
from ebci.stein._memory import empty_like
from ebci.stein._result import Estimate
from ebci.stein._rule import Rule
from ebci.stein._targets import Target, locate

ORIGIN = np.zeros((1, 1))
UNIT = np.ones(1)
# Below this, t has lost digits to underflow or a rule's c / t may overflow.
UNDERFLOW = 1e-280


def shrink_normal_means(
    rule: Rule,
    x: ArrayLike,
    sigma: ArrayLike,
    target: Target,
    n: ArrayLike | None,
    df: ArrayLike | None,
    axis: int,
    require_minimax: bool,
) -> Estimate:
    batch = Batch(x, axis)
    scale = standard_errors(batch, sigma, n)
    if df is not None:
        freedom = batch.per_problem(df, "df", least=1)
        scale = estimated_scale(scale * np.sqrt(freedom), freedom)
    return shrink(rule, batch, scale, target, known=df is None, require_minimax=require_minimax)


def standard_errors(batch: Batch, sigma: ArrayLike, n: ArrayLike | None) -> Floats:
    scale = batch.per_problem(sigma, "sigma", least=SMALLEST)
    return scale if n is None else scale / np.sqrt(batch.per_problem(n, "n", least=1))


def estimated_scale(residual_length: Floats, df: Floats | int) -> Floats:
    """What stands for an unknown sigma: dividing by df + 2, not df, gives the least risk."""
    return residual_length / np.sqrt(df + 2)


def shrink(
    rule: Rule,
    batch: Batch,
    scale: Floats,
    target: Target,
    *,
    known: bool,
    require_minimax: bool = True,
) -> Estimate:
    """Apply a rule with `scale` as sigma. `known`: the errors are normal with that very sigma."""
    with np.errstate(all="ignore"):
        centre, rank = locate(target, batch, rule.name)
        p = batch.size - rank
        constants = rule.constants(p)
        t = distances(batch, centre, scale)
        factor, sure = ask(rule, t, p, known=known) if require_minimax else rule.evaluate(t, p)
        # A regression's fitted values are needed no further, unless the rule can overshoot.
        spare = rank and centre.shape == batch.rows.shape and rule.pole(p) is None
        estimate = move(batch, centre, factor, centre if spare else None)

        def deviations() -> tuple[Floats, Floats]:
            z = batch.rows - centre
            return z, z / scale[:, None]

        mend_overshoot(estimate, batch, t, factor, rule.pole(p), deviations)
        if sure is not None:
            sure += rank
            sure *= scale
            sure *= scale
    weight = np.subtract(1, factor, out=factor)
    return batch.result(estimate, weight, sure if known else None, rule.name, constants)


def ask(rule: Rule, t: Floats, p: float, *, known: bool) -> tuple[Floats, Floats | None]:
    """Evaluate a rule after checking its guarantee. `known`: the variance is known and equal."""
    if not known:
        rule.require_monotone(p)
    rule.require_minimax(t, p)
    return rule.evaluate(t, p)


def distances(batch: Batch, centre: Floats, scale: Floats) -> Floats:
    """t for each problem, which may be infinite. This pass is also the check on x."""
    t = np.empty(len(batch.rows))
    if not spherical.squared_distances(batch.rows, centre, scale, t):
        _require_finite_deviations(batch, centre)
        if scale.min() < SMALLEST / 4:
            raise ValueError("The standard error of x underflows. Use smaller units.")
    return t


def whitened_distances(batch: Batch, centre: Floats, standardised: Floats) -> Floats:
    """The same, from deviations that a covariance has already standardised."""
    t = squared_lengths(standardised)
    if not t.max(initial=0) < np.inf:
        _require_finite_deviations(batch, centre)
        t[np.isnan(t)] = np.inf  # overflows of both signs met
    return t


def _require_finite_deviations(batch: Batch, centre: Floats) -> None:
    batch.require_finite()
    if not np.isfinite(batch.rows - centre).all():
        raise ValueError("x minus its target overflows. Use larger units.")


def move(batch: Batch, centre: Floats, factor: Floats, out: Floats | None = None) -> Floats:
    estimate = empty_like(batch.rows) if out is None else out
    spherical.move(batch.rows, centre, factor, estimate)
    return estimate


def squared_lengths(rows: Column) -> Floats:
    squares = np.empty(len(rows))
    spherical.squared_distances(rows, ORIGIN, UNIT, squares)
    return squares


def lengths(rows: Floats) -> Floats:
    """Euclidean lengths, also where their squares overflow or underflow."""
    squares = squared_lengths(rows)
    extreme = np.flatnonzero((squares < UNDERFLOW) | (squares == np.inf))
    result = np.sqrt(squares)
    result[extreme] = np.hypot.reduce(rows[extreme], axis=1)
    return result


def mend_overshoot(
    estimate: Floats,
    batch: Batch,
    t: Floats,
    factor: Floats,
    pole: float | None,
    deviations: Callable[[], tuple[Floats, Floats]],
) -> None:
    """Redo the problems so near the target that an unclipped rule's pole / t is out of range.

    `deviations` gives the direction of the move and the vector whose squared length is t.
    """
    if pole is None or not factor.max(initial=0) > 1:
        return
    if pole and t.min() < UNDERFLOW:
        near = t < UNDERFLOW
        direction, standardised = (part[near] for part in deviations())
        length = lengths(standardised)[:, None]
        shift = np.where(direction == 0, 0, direction / length * pole / length)
        estimate[near] = batch.rows[near] - shift
    if not np.isfinite(estimate).all():
        raise ValueError(
            "x is so near the target that the unclipped estimate overflows. Use the positive part."
        )
