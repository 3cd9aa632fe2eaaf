"""Correlated or unequally variable normal means, with a known covariance and a weighted loss."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Floats, Mask
from ebci.stein._arguments import Batch, Numbers, where
from ebci.stein._matrices import invert, is_dense, square_root, times, whiten
from ebci.stein._result import Estimate
from ebci.stein._rules import POSITIVE_PART, Rule, as_rule
from ebci.stein._shrink import apply_rule
from ebci.stein._targets import fixed_point


@np.errstate(all="ignore")
def berger(
    x: ArrayLike,
    covariance: ArrayLike,
    *,
    loss: ArrayLike = 1.0,
    rule: Rule = POSITIVE_PART,
    target: ArrayLike = 0.0,
    clip: bool = False,
    axis: int = -1,
) -> Estimate:
    """Shrink p >= 3 normal means of any known covariance, under any quadratic loss (Berger, 1976).

    With z = x - target, h = e (covariance @ loss)⁻¹ z and t = z' covariance⁻¹ h, the estimate is
    x - B(t) h. Here e, the smallest eigenvalue of covariance @ loss, frees t of units. That
    scaling is this library's. Under the plain loss the noisiest coordinates move least, which is
    the price of the guarantee; `ebci.intervals` does the opposite.

    Parameters
    ----------
    covariance : array_like
        The covariance matrix of `x`, or a vector of variances. One serves the whole batch.
    loss : array_like
        The matrix Q of the loss (d - theta)' Q (d - theta), or its diagonal.
    rule : Rule
        Gives B.
    clip : bool
        For diagonal matrices and a rule without the positive part: stop each coordinate at its
        own target. This lowers that rule's risk.

    The other parameters are those of `james_stein`. The result's `shrinkage` is the weight on the
    data in the direction that is shrunk most.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.berger([1.0, 2.0, 4.0, 8.0], [1, 2, 4, 8]).estimate
    array([0.5, 1.5, 3.5, 7.5])
    """
    batch, rule = Batch(x, axis), as_rule(rule)
    centre, p = fixed_point(target, batch, "Berger's rule"), batch.size
    constants = rule.constants(p)
    noise, weight = _roots(covariance, loss, batch)
    if clip and noise.ndim == 2:
        raise ValueError("clip=True needs a diagonal covariance and a diagonal loss.")
    whitener, pointer, least, trace = _berger_maps(noise, weight)
    z = batch.minus(centre)
    whitened, h = times(whitener, z), times(pointer, z)
    rule.require_monotone(p)
    estimate, t, factor, sure = apply_rule(rule, p, batch, centre, 1.0, whitened, h)
    if clip:
        reach = batch.column(pointer)
        stopped = factor * reach > 1
        estimate = np.where(stopped, centre, estimate)
        if sure is not None:
            sure = _clipped_sure(sure, factor, whitened**2, t, reach, stopped)
        factor = np.minimum(factor, 1)
    sure = None if sure is None else trace + least * (least * (sure - p))
    return batch.result(estimate, 1 - factor, sure, f"Berger, {rule.name}", constants)


@np.errstate(all="ignore")
def bock(
    x: ArrayLike,
    covariance: ArrayLike,
    *,
    loss: ArrayLike = 1.0,
    rule: Rule = POSITIVE_PART,
    target: ArrayLike = 0.0,
    axis: int = -1,
) -> Estimate:
    """Shrink normal means of known covariance by one common factor (Bock, 1975).

    The rule is applied to t = z' covariance⁻¹ z, where z = x - target, in the effective dimension
    p_eff: the trace of covariance @ loss over its largest eigenvalue. That must exceed 2, and the
    result's `constants` report it. The parameters are those of `berger`.

    Examples
    --------
    >>> from ebci import stein
    >>> result = stein.bock([2.0, -2.0, 2.0, 2.0], [2, 2, 2, 1])
    >>> result.estimate, round(result.constants["p_eff"], 9)
    (array([ 1.7, -1.7,  1.7,  1.7]), 3.5)
    """
    batch, rule = Batch(x, axis), as_rule(rule)
    centre = fixed_point(target, batch, "Bock's rule")
    noise, weight = _roots(covariance, loss, batch)
    product = noise * weight if noise.ndim == 1 else weight.T @ noise
    largest = _norm(product)
    p = float(spherical.totals(product.ravel(), 0.0, largest, True))
    if not p > 2 + 1e-12:
        raise ValueError(
            "Bock's rule needs an effective dimension above 2, but the trace of covariance @ "
            f"loss is {p:.6g} times its largest eigenvalue. Use berger instead."
        )
    constants = {"p_eff": p, **rule.constants(p)}
    z = batch.minus(centre)
    rule.require_monotone(p)
    estimate, t, factor, sure = apply_rule(rule, p, batch, centre, 1.0, whiten(noise, z))
    if sure is not None:
        # By Stein's identity; share is z'Qz / t over its largest possible value.
        if isinstance(weight, float):
            share = spherical.totals(z, 0.0, largest / weight, True) / t
        else:
            share = spherical.totals(times(weight.T, z), 0.0, largest, True) / t
        sure = where(share < 1, p + share * (sure - p) - 2 * p * factor * (1 - share), sure)
        sure = sure * largest * largest
    return batch.result(estimate, 1 - factor, sure, f"Bock, {rule.name}", constants)


def _roots(covariance: ArrayLike, loss: ArrayLike, batch: Batch) -> tuple[Floats, Numbers]:
    """Both Cholesky factors as matrices; or if both are diagonal, the first as a vector."""
    noise, weight = square_root(covariance, "covariance", batch), square_root(loss, "loss", batch)
    if is_dense(noise) or is_dense(weight):
        noise, weight = (a if is_dense(a) else a * np.eye(batch.size) for a in (noise, weight))
    return np.full(batch.size, noise) if isinstance(noise, float) else noise, weight


def _norm(matrix: Floats) -> np.float64:
    return np.float64(
        matrix[matrix.argmax()] if matrix.ndim == 1 else np.linalg.svd(matrix, False, False)[0]
    )


def _berger_maps(noise: Floats, weight: Floats) -> tuple[Floats, Floats, np.float64, float]:
    """The maps from z to a vector of squared length t and to h; then sqrt(e), and the risk of x."""
    if noise.ndim == 1:
        product = noise * weight
        ratio = (least := product[product.argmin()]) / product
        return ratio / noise, ratio * ratio, least, product.dot(product)
    inverse_noise, inverse_weight = invert(noise), invert(weight)
    reciprocal = inverse_weight @ inverse_noise.T
    # Largest singular values keep their relative accuracy under any units; smallest do not.
    least = 1 / _norm(reciprocal)
    whitener = (reciprocal * least) @ inverse_noise
    return whitener, (inverse_weight.T * least) @ whitener, least, np.square(weight.T @ noise).sum()


def _clipped_sure(
    sure: Numbers, factor: Numbers, parts: Floats, t: Numbers, reach: Floats, stopped: Mask
) -> Numbers:
    """Stein's identity, coordinate by coordinate. `parts` add up to t."""
    p = len(reach)
    moving = parts / t * (sure - p + 2 * p * factor) - 2 * factor
    change = np.where(stopped, (parts / reach - 2) / reach, moving).sum(axis=0)
    return where(stopped.any(axis=0), p + change, sure)
