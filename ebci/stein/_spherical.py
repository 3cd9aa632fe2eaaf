"""The shared core: measure the distance to the target, ask the rule for a factor, and move."""

from collections.abc import Callable
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Column, Floats
from ebci.stein._batch import Batch
from ebci.stein._checks import LARGEST, SMALLEST, Numbers
from ebci.stein._result import Estimate
from ebci.stein._rule import Rule
from ebci.stein._targets import Target, locate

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
        freedom = batch.per_problem(df, "df", 1)
        scale = estimated_scale(scale * freedom**0.5, freedom)
    return shrink(rule, batch, scale, target, df is None, require_minimax)


def standard_errors(batch: Batch, sigma: ArrayLike, n: ArrayLike | None) -> Numbers:
    scale = batch.per_problem(sigma, "sigma", SMALLEST)
    return scale if n is None else scale / batch.per_problem(n, "n", 1) ** 0.5


def estimated_scale(residual_length: Numbers, df: Numbers) -> Numbers:
    """What stands for an unknown sigma: dividing by df + 2, not df, gives the least risk."""
    return residual_length / (df + 2) ** 0.5


@np.errstate(all="ignore")
def shrink(
    rule: Rule, batch: Batch, scale: Numbers, target: Target, known: bool, checked: bool = True
) -> Estimate:
    """Apply a rule with `scale` as sigma. `known`: the errors are normal with that very sigma."""
    centre, rank = locate(target, batch, rule.name)
    p = batch.size - rank
    constants = rule.constants(p)
    t = distances(batch, centre, scale)
    factor, sure = rule._apply(t, p, known, checked)
    estimate = spherical.move(batch.x, centre, factor)
    pole = rule.pole(p)
    mend_overshoot(estimate, batch, t, factor, pole, lambda: (z := batch.minus(centre), z / scale))
    sure = (sure + rank) * scale * scale if known and sure is not None else None
    return batch.result(estimate, 1 - factor, sure, rule.name, constants)


def distances(
    batch: Batch, centre: Numbers, scale: Numbers, whitened: Floats | None = None
) -> Numbers:
    """t for each problem, which may be infinite. This pass is also the check on x.

    `whitened` is x - centre in the coordinates that make a covariance the identity.
    """
    x, origin = (batch.x, centre) if whitened is None else (whitened, 0.0)
    t = spherical.totals(x, origin, scale, True)
    if not spherical.within(t, 0, LARGEST):
        batch.require_finite()
        if not np.isfinite(batch.minus(centre)).all():
            raise ValueError("x minus its target overflows. Use larger units.")
        if np.min(scale) < SMALLEST / 4:
            raise ValueError("The standard error of x underflows. Use smaller units.")
        t = np.fmin(t, inf)  # NaN comes from overflows of both signs
    return t


def lengths(vectors: Column) -> Numbers:
    """The Euclidean length of each column, also where its square overflows or underflows."""
    squares = spherical.totals(vectors, 0.0, 1.0, True)
    if spherical.within(squares, UNDERFLOW, LARGEST):
        return squares**0.5
    return np.hypot.reduce(vectors, axis=0, initial=0)


def mend_overshoot(
    estimate: Floats,
    batch: Batch,
    t: Numbers,
    factor: Numbers,
    pole: float | None,
    deviations: Callable[[], tuple[Floats, Floats]],
) -> None:
    """Redo the problems so near the target that an unclipped rule's pole / t is out of range.

    `deviations` gives the direction of the move and the vector whose squared length is t.
    """
    if pole is None or spherical.within(factor, -inf, 1):
        return
    if pole and not spherical.within(t, UNDERFLOW, inf):
        direction, standardised = deviations()
        length = lengths(standardised)
        shift = np.where(direction == 0, 0, direction / length * pole / length)
        np.copyto(estimate, batch.x - shift, where=t < UNDERFLOW)
    if not spherical.within(estimate, -LARGEST, LARGEST):
        raise ValueError(
            "x is so near the target that the unclipped estimate overflows. Use the positive part."
        )
