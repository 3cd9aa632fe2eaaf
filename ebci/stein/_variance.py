"""An unknown common variance, estimated from residuals or from repeated observations."""

from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Floats
from ebci.stein._batch import Batch
from ebci.stein._checks import SMALLEST, Numbers, finite_array
from ebci.stein._james_stein import POSITIVE_PART
from ebci.stein._result import Estimate
from ebci.stein._rule import Rule, as_rule
from ebci.stein._spherical import estimated_scale, lengths, shrink, standard_errors
from ebci.stein._targets import Target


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
    return _shrink(rule, batch, length, batch.per_problem(df, "df", least=1), target)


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
    length = _spread(others.x, "residuals must include a value other than zero")
    return _shrink(rule, batch, length, others.size, target)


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
    batch, residuals = average(observations, axis, over)
    count = residuals.shape[-2]
    if sigma is not None:
        return shrink(as_rule(rule), batch, standard_errors(batch, sigma, count), target, True)
    length = _spread(
        residuals.reshape(*residuals.shape[:-2], count * batch.size).T,
        "Without sigma, the groups need two or more observations that differ",
    )
    return _shrink(rule, batch, length / count**0.5, batch.size * (count - 1), target)


def average(observations: ArrayLike, axis: int, over: int) -> tuple[Batch, Floats]:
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
    if hasattr(observations, "axes"):
        batch.source = SimpleNamespace(axes=[observations.axes[axis]])
    others = [each for each in range(values.ndim) if each not in (over, axis)]
    shape = (*batch.x.shape[1:], values.shape[over], batch.size)
    return batch, residuals.transpose(*others, over, axis).reshape(shape)


def _spread(residuals: Floats, need: str) -> Numbers:
    length = lengths(residuals)
    if not spherical.within(length, 5e-324, np.inf):
        raise ValueError(f"{need}: the variance cannot be estimated.")
    return length


def _shrink(rule: Rule, batch: Batch, length: Numbers, df: Numbers, target: Target) -> Estimate:
    return shrink(as_rule(rule), batch, estimated_scale(length, df), target, known=False)
