"""Correlated normal means whose covariance is estimated."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Floats
from ebci.stein._batch import Batch
from ebci.stein._checks import Numbers, finite_array
from ebci.stein._james_stein import POSITIVE_PART
from ebci.stein._matrices import cholesky, is_singular, whiten
from ebci.stein._result import Estimate
from ebci.stein._rule import Rule, as_rule
from ebci.stein._spherical import distances, mend_overshoot
from ebci.stein._targets import fixed_point
from ebci.stein._variance import average

NAME = "The rule for an unknown covariance"


@np.errstate(all="ignore")
def unknown_covariance(
    x: ArrayLike,
    scatter: ArrayLike,
    df: ArrayLike,
    *,
    rule: Rule = POSITIVE_PART,
    target: ArrayLike = 0.0,
    axis: int = -1,
) -> Estimate:
    """Shrink p >= 3 normal means whose covariance is unknown (James and Stein, 1961).

    It dominates `x` under the loss (d - theta)' covariance⁻¹ (d - theta) only. Under plain squared
    error it can be worse.

    Parameters
    ----------
    scatter : array_like
        A Wishart matrix independent of `x`: `df` times an unbiased estimate of the covariance of
        `x`. For a batch, one matrix or a stack with the matrices in its last two axes.
    df : float or array_like
        Its degrees of freedom, at least p.
    rule : Rule
        It is applied to t = (df - p + 3) z' scatter⁻¹ z, where z = x - target.

    The other parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> scatter = [[8, 4, 0], [4, 8, 0], [0, 0, 8]]
    >>> stein.unknown_covariance([2, 1, 4], scatter, 4).estimate
    array([1.8, 0.9, 3.6])
    """
    batch = Batch(x, axis)
    centre, p = fixed_point(target, batch, NAME), batch.size
    freedom = batch.per_problem(df, "df", least=1)
    if not spherical.within(freedom, p, np.inf):
        raise ValueError(f"{NAME} needs df >= p = {p}, but df is {np.min(freedom):g}.")
    matrices = finite_array(scatter, "scatter")
    if matrices.shape not in ((p, p), (*batch.shape, p, p)):
        raise ValueError(
            f"scatter must be a {p} x {p} matrix, or one for each problem, but its shape is "
            f"{matrices.shape}."
        )
    batch.require_labels(scatter, "scatter", [batch.axis] * 2)
    root = cholesky(matrices.reshape(-1, p, p) if matrices.ndim > 2 else matrices, "scatter")
    return _shrink(as_rule(rule), batch, centre, root, freedom)


@np.errstate(all="ignore")
def correlated_means(
    observations: ArrayLike,
    *,
    rule: Rule = POSITIVE_PART,
    target: ArrayLike = 0.0,
    axis: int = -1,
    over: int = 0,
) -> Estimate:
    """Shrink the mean of n > p observation vectors: `unknown_covariance` from the raw data.

    The parameters are those of `group_means`: by default, a row for each observation.

    Examples
    --------
    >>> from ebci import stein
    >>> rows = [[3, 1, 2], [1, 2, 0], [2, 0, 1], [0, 1, 3], [1, -1, 1], [-1, 0, -1]]
    >>> stein.correlated_means(rows).estimate.round(2)
    array([0.8, 0.4, 0.8])
    """
    batch, residuals = average(observations, axis, over)
    centre, count = fixed_point(target, batch, NAME), residuals.shape[-2]
    if count <= batch.size:
        raise ValueError(
            f"{NAME} needs more observations than the p = {batch.size} means, but has {count}."
        )
    # QR gives the Cholesky factor of the scatter matrix without squaring the data.
    root = np.asarray(np.linalg.qr(residuals, mode="r")).swapaxes(-1, -2) / np.sqrt(count)
    if is_singular(root, np.abs(root).max(axis=-1)):
        raise ValueError(
            "The observations' covariance must be positive definite. Drop the variables that are "
            "constant or combinations of the others."
        )
    return _shrink(as_rule(rule), batch, centre, root, count - 1)


def _shrink(rule: Rule, batch: Batch, centre: Numbers, root: Floats, df: Numbers) -> Estimate:
    p, z = batch.size, batch.minus(centre)
    constants, whitened, scale = rule.constants(p), whiten(root, z), (df - p + 3) ** -0.5
    t = distances(batch, centre, scale, whitened)
    factor, _ = rule._apply(t, p, known=False)
    estimate = spherical.move(batch.x, centre, factor)
    mend_overshoot(estimate, batch, t, factor, rule.pole(p), lambda: (z, whitened / scale))
    return batch.result(estimate, 1 - factor, None, f"Unknown covariance, {rule.name}", constants)
