"""The shared core: measure the distance to the target, ask the rule for a factor, and move."""

from math import inf

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Column, Floats
from ebci.stein._arguments import LARGEST, SMALLEST, Batch, Numbers
from ebci.stein._result import Estimate
from ebci.stein._rules import UNDERFLOW, Rule
from ebci.stein._targets import Target, locate


def standard_errors(batch: Batch, sigma: ArrayLike, n: ArrayLike | None) -> Numbers:
    scale = batch.per_problem(sigma, "sigma", SMALLEST)
    return scale if n is None else scale / batch.per_problem(n, "n", 1) ** 0.5


@np.errstate(all="ignore")
def shrink(
    rule: Rule, batch: Batch, scale: Numbers, target: Target, df: Numbers, checked: bool = True
) -> Estimate:
    """Apply a rule to errors of size `scale`: known if `df` is None, and otherwise estimated."""
    centre, rank = locate(target, batch, rule.name)
    p = batch.size - rank
    constants = rule.constants(p)
    if df is not None:
        scale = scale * (df / (df + 2)) ** 0.5  # Dividing by df + 2, not df, gives the least risk.
        if checked:
            rule.require_monotone(p)
    estimate, _, factor, sure = apply_rule(rule, p, batch, centre, scale, checked=checked)
    sure = (sure + rank) * scale * scale if df is None and sure is not None else None
    return batch.result(estimate, 1 - factor, sure, rule.name, constants)


def apply_rule(
    rule: Rule,
    p: float,
    batch: Batch,
    centre: Numbers,
    scale: Numbers,
    whitened: Floats | None = None,
    direction: Floats | None = None,
    checked: bool = True,
) -> tuple[Floats, Numbers, Numbers, Numbers]:
    """The estimates, and each problem's t, factor and risk estimate.

    The move is the factor times `direction`, which is x - centre by default.
    """
    t = distances(batch, centre, scale, whitened)
    factor, sure = rule._apply(t, p, checked)
    if direction is None:
        estimate = spherical.move(batch.x, centre, factor)
    else:
        estimate = direction * -factor + batch.x
    if spherical.within(factor, -inf, 1):
        return estimate, t, factor, sure
    # So near the target, an unclipped factor that grows like 1 / t is out of range.
    if not spherical.within(t, UNDERFLOW, inf):
        nearer, further = rule.evaluate(UNDERFLOW * np.array([1, 2]), p)[0]
        z = batch.minus(centre)
        length = lengths((z if whitened is None else whitened) / scale)
        z = z if direction is None else direction
        shift = np.where(z == 0, 0, z / length * (nearer * UNDERFLOW) / length)
        np.copyto(estimate, batch.x - shift, where=(t < UNDERFLOW) & (nearer > 1.5 * further))
    if not spherical.within(estimate, -LARGEST, LARGEST):
        raise ValueError(
            "x is so near the target that the unclipped estimate overflows. Use the positive part."
        )
    return estimate, t, factor, sure


def distances(
    batch: Batch, centre: Numbers, scale: Numbers, whitened: Floats | None = None
) -> Numbers:
    """t for each problem, which may be infinite. This pass is also the check on x.

    `whitened` is x - centre in the coordinates that make a covariance the identity.
    """
    x, origin = (batch.x, centre) if whitened is None else (whitened, 0.0)
    t = spherical.totals(x, origin, scale, True)
    if not spherical.within(t, 0, LARGEST):
        batch.checked()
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
