"""Correlated or unequally variable normal means, with a known covariance and a weighted loss."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import stein_families
from ebci._utils.types import Floats, Mask
from ebci.stein._batch import Batch
from ebci.stein._james_stein import POSITIVE_PART
from ebci.stein._matrices import dense, mapped, solve, square_root, whiten
from ebci.stein._result import Estimate
from ebci.stein._rule import Rule, as_rule
from ebci.stein._spherical import (
    ask,
    mend_overshoot,
    move,
    squared_lengths,
    whitened_distances,
)
from ebci.stein._targets import fixed_point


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

    The other parameters are those of `james_stein`.

    Returns
    -------
    Estimate
        Its `shrinkage` is the weight on the data in the direction that is shrunk most.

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
    with np.errstate(all="ignore"):
        whitener, pointer, least, trace = _berger_maps(noise, weight)
        t = whitened_distances(batch, centre, mapped(batch, centre, whitener))
        factor, sure = ask(rule, t, p, known=False)
        estimate = mapped(batch, centre, pointer)
        stein_families.step(batch.packed(), -factor, estimate)
        if clip:
            stopped = factor[:, None] * pointer > 1
            estimate = np.where(stopped, centre, estimate)
            if sure is not None:
                parts = mapped(batch, centre, whitener) ** 2
                sure = _clipped_sure(sure, factor, t, parts, pointer, stopped)
            factor = np.minimum(factor, 1)

        def deviations() -> tuple[Floats, Floats]:
            return mapped(batch, centre, pointer), mapped(batch, centre, whitener)

        mend_overshoot(estimate, batch, t, factor, rule.pole(p), deviations)
        sure = None if sure is None else trace + least * (least * (sure - p))
    return batch.result(estimate, 1 - factor, sure, f"Berger, {rule.name}", constants)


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
    with np.errstate(all="ignore"):
        product = noise * weight if noise.ndim == 1 else weight.T @ noise
        largest = _norm(product)
        p = float(np.square(product / largest).sum())
        if not p > 2 + 1e-12:
            raise ValueError(
                "Bock's rule needs an effective dimension above 2, but the trace of covariance @ "
                f"loss is {p:.6g} times its largest eigenvalue. Use berger instead."
            )
        constants = {"p_eff": p, **rule.constants(p)}
        t = whitened_distances(batch, centre, whiten(batch, centre, noise))
        factor, sure = ask(rule, t, p, known=False)
        if sure is not None:
            # By Stein's identity; share is z'Qz / t over its largest possible value.
            share = np.fmin(squared_lengths(mapped(batch, centre, weight / largest)) / t, 1)
            penalty = np.where(share < 1, 2 * p * factor * (1 - share), 0)
            sure = (p + share * (sure - p) - penalty) * largest * largest
        estimate = move(batch, centre, factor)

        def deviations() -> tuple[Floats, Floats]:
            return batch.rows - centre, whiten(batch, centre, noise)

        mend_overshoot(estimate, batch, t, factor, rule.pole(p), deviations)
    return batch.result(estimate, 1 - factor, sure, f"Bock, {rule.name}", constants)


def _roots(covariance: ArrayLike, loss: ArrayLike, batch: Batch) -> tuple[Floats, Floats]:
    """Both Cholesky factors, as vectors only if both are diagonal."""
    noise, weight = square_root(covariance, "covariance", batch), square_root(loss, "loss", batch)
    return (noise, weight) if noise.ndim == weight.ndim else (dense(noise), dense(weight))


def _norm(matrix: Floats) -> np.float64:
    return np.float64(matrix.max() if matrix.ndim == 1 else np.linalg.norm(matrix, 2))


def _berger_maps(noise: Floats, weight: Floats) -> tuple[Floats, Floats, np.float64, float]:
    """The maps from a row z to a vector of squared length t and to h; sqrt(e); the risk of x."""
    if noise.ndim == 1:
        product = noise * weight
        ratio = product.min() / product
        return ratio / noise, ratio**2, product.min(), np.square(product).sum()
    inverse = solve(noise, np.eye(len(noise)))
    reciprocal = solve(weight, inverse.T)
    # Largest singular values keep their relative accuracy under any units; smallest do not.
    least = 1 / _norm(reciprocal)
    whitener = (reciprocal * least) @ inverse
    pointer = solve(weight / least, whitener, transposed=True)
    return whitener.T, pointer.T, least, np.square(weight.T @ noise).sum()


def _clipped_sure(
    sure: Floats, factor: Floats, t: Floats, parts: Floats, pointer: Floats, stopped: Mask
) -> Floats:
    """Stein's identity, coordinate by coordinate. `parts` add up to t."""
    p, factor = len(pointer), factor[:, None]
    moving = parts / t[:, None] * (sure[:, None] - p + 2 * p * factor) - 2 * factor
    change = np.where(stopped, (parts / pointer - 2) / pointer, moving).sum(axis=1)
    return np.where(stopped.any(axis=1), p + change, sure)
