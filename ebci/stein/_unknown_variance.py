"""Means whose variance or covariance is estimated, from a summary or from the observations."""

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Floats
from ebci.stein._arguments import SMALLEST, Batch, Numbers, finite_array
from ebci.stein._matrices import cholesky, is_singular, whiten
from ebci.stein._result import Estimate
from ebci.stein._rules import POSITIVE_PART, Rule, as_rule
from ebci.stein._shrink import apply_rule, lengths, shrink, standard_errors
from ebci.stein._targets import Target, fixed_point

WISHART = "The rule for an unknown covariance"


def unknown_variance(
    x: ArrayLike,
    sum_of_squares: ArrayLike,
    df: ArrayLike,
    *,
    rule: Rule = POSITIVE_PART,
    target: Target = 0.0,
    axis: int = -1,
) -> Estimate:
    """Shrink p >= 3 normal means whose common variance is unknown (James and Stein, 1961).

    Parameters
    ----------
    sum_of_squares : float or array_like
        Independent of `x`, and distributed as the variance of an x times a chi-square with `df`
        degrees of freedom. With an estimated standard error instead, use `james_stein(x, s, df=)`.
    df : float or array_like
        At least 1.
    rule : Rule
        It is applied with sum_of_squares / (df + 2) as the variance.

    The other parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.unknown_variance([2, -1, 1, 3, 0], 12.0, 10).estimate
    array([ 1.6, -0.8,  0.8,  2.4,  0. ])
    """
    batch = Batch(x, axis)
    length = batch.per_problem(sum_of_squares, "sum_of_squares", SMALLEST) ** 0.5
    freedom = batch.per_problem(df, "df", least=1)
    return shrink(as_rule(rule), batch, length / freedom**0.5, target, freedom)


def spherical_residual(
    x: ArrayLike,
    residuals: ArrayLike,
    *,
    rule: Rule = POSITIVE_PART,
    target: Target = 0.0,
    axis: int = -1,
) -> Estimate:
    """Shrink p >= 3 means under any spherical error law (Cellier, Fourdrinier and Robert, 1989).

    Parameters
    ----------
    residuals : array_like
        Numbers with mean zero that are jointly spherical with the errors of `x`, such as the
        orthogonal residual contrasts of a linear model. Shaped like `x`, except along `axis`.

    The other parameters are those of `unknown_variance`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.spherical_residual([2, -1, 1, 3, 0], [2, 0, -1]).estimate
    array([ 1.6, -0.8,  0.8,  2.4,  0. ])
    """
    batch = Batch(x, axis)
    values = finite_array(residuals, "residuals")
    others = Batch(values, axis) if values.ndim == batch.data.ndim else None
    if others is None or others.shape != batch.shape:
        raise ValueError(
            f"residuals must be shaped like x, {batch.data.shape}, except along the axis, but "
            f"their shape is {values.shape}."
        )
    scale = _spread(others.x, others.size, "residuals must include a value other than zero")
    return shrink(as_rule(rule), batch, scale, target, others.size)


def group_means(
    observations: ArrayLike,
    sigma: ArrayLike | None = None,
    *,
    rule: Rule = POSITIVE_PART,
    target: Target = 0.0,
    axis: int = -1,
    over: int = 0,
) -> Estimate:
    """Shrink the means of p >= 3 groups of n independent normal observations each.

    Parameters
    ----------
    observations : array_like
        By default, n rows and a column for each group.
    sigma : float or array_like, optional
        The standard deviation of one observation. By default it is estimated within the groups.
    axis, over : int
        The axes of the groups and of the repeated observations. Any others index problems.

    The other parameters are those of `unknown_variance`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.group_means([[3, 0, 2, 4], [1, -2, 0, 2]]).estimate.round(2)
    array([ 1.82, -0.91,  0.91,  2.73])
    """
    batch, residuals = _average(observations, axis, over)
    count = residuals.shape[-2]
    if sigma is not None:
        return shrink(as_rule(rule), batch, standard_errors(batch, sigma, count), target, None)
    pooled, df = (
        residuals.reshape(*residuals.shape[:-2], count * batch.size).T,
        batch.size * (count - 1),
    )
    scale = _spread(
        pooled, df, "Without sigma, the groups need two or more observations that differ"
    )
    return shrink(as_rule(rule), batch, scale / count**0.5, target, df)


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
    centre, p = fixed_point(target, batch, WISHART), batch.size
    freedom = batch.per_problem(df, "df", least=1)
    if not spherical.within(freedom, p, np.inf):
        raise ValueError(f"{WISHART} needs df >= p = {p}, but df is {np.min(freedom):g}.")
    matrices = finite_array(scatter, "scatter")
    if matrices.shape not in ((p, p), (*batch.shape, p, p)):
        raise ValueError(
            f"scatter must be a {p} x {p} matrix, or one for each problem, but its shape is "
            f"{matrices.shape}."
        )
    batch.require_labels(scatter, "scatter", [batch.axis] * 2)
    root = cholesky(matrices.reshape(-1, p, p) if matrices.ndim > 2 else matrices, "scatter")
    return _wishart(as_rule(rule), batch, centre, root, freedom)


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
    batch, residuals = _average(observations, axis, over)
    centre, count = fixed_point(target, batch, WISHART), residuals.shape[-2]
    if count <= batch.size:
        raise ValueError(
            f"{WISHART} needs more observations than the p = {batch.size} means, but has {count}."
        )
    # QR gives the Cholesky factor of the scatter matrix without squaring the data.
    root = np.asarray(np.linalg.qr(residuals, mode="r")).swapaxes(-1, -2) / np.sqrt(count)
    if is_singular(root, np.abs(root).max(axis=-1)):
        raise ValueError(
            "The observations' covariance must be positive definite. Drop the variables that are "
            "constant or combinations of the others."
        )
    return _wishart(as_rule(rule), batch, centre, root, count - 1)


def _average(observations: ArrayLike, axis: int, over: int) -> tuple[Batch, Floats]:
    """The means, and the residuals by problem (in a batch), observation and coordinate."""
    values = finite_array(observations, "observations")
    axes = range(-values.ndim, values.ndim)
    if axis not in axes or over not in axes or (axis - over) % values.ndim == 0:
        raise ValueError(
            f"axis={axis} and over={over} must be two different axes of observations, whose shape "
            f"is {values.shape}."
        )
    axis, over = axis % values.ndim, over % values.ndim
    if not values.shape[over]:
        raise ValueError(f"There are no observations along axis {over}.")
    # Measuring from the first observation leaves a constant group with no residual at all.
    first = values.take([0], over)
    residuals = values - first
    offsets = residuals.sum(axis=over, keepdims=True) / values.shape[over]
    residuals -= offsets
    batch = Batch((first + offsets).squeeze(over), axis - (axis > over))
    batch.labels = [observations.axes[axis]] if hasattr(observations, "axes") else None
    others = [each for each in range(values.ndim) if each not in (over, axis)]
    shape = (*batch.x.shape[1:], values.shape[over], batch.size)
    return batch, residuals.transpose(*others, over, axis).reshape(shape)


def _spread(residuals: Floats, df: int, need: str) -> Numbers:
    """Each problem's standard deviation, from its column of residuals."""
    length = lengths(residuals)
    if not spherical.within(length, 5e-324, np.inf):
        raise ValueError(f"{need}: the variance cannot be estimated.")
    return length / df**0.5


def _wishart(rule: Rule, batch: Batch, centre: Numbers, root: Floats, df: Numbers) -> Estimate:
    p, whitened = batch.size, whiten(root, batch.minus(centre))
    constants = rule.constants(p)
    rule.require_monotone(p)
    estimate, _, factor, _ = apply_rule(rule, p, batch, centre, (df - p + 3) ** -0.5, whitened)
    return batch.result(estimate, 1 - factor, None, f"Unknown covariance, {rule.name}", constants)
