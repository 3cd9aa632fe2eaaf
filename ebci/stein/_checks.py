"""Turns arguments into numbers, or says what is wrong with them."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ebci._utils.types import Column, Floats, Mask

Curve: TypeAlias = Callable[[Any], ArrayLike]

SMALLEST = float(np.finfo(float).tiny)
EPSILON = float(np.finfo(float).eps)


def real_array(values: object, name: str) -> Column:
    """An array of any real type; the input itself where possible."""
    if hasattr(values, "_mask") and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Remove them first.")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and not any(isinstance(v, str | bytes) for v in array.flat):
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{name} must be a rectangular array of numbers with none missing ({error})."
        ) from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype} values.")
    return array


def as_floats(array: Column) -> Floats:
    return array.astype(float, copy=not array.flags.aligned)


def require(passed: Mask, values: Column, name: str, condition: str) -> None:
    """Raise an error that names the first value that did not pass."""
    if not passed.all():
        index = np.unravel_index(np.argmin(passed), values.shape)
        where = f"{name}[{', '.join(map(str, index))}]" if index else "it"
        raise ValueError(f"{name} must be {condition}, but {where} is {values[index]}.")


def finite_array(values: object, name: str, *, least: float = -math.inf) -> Floats:
    """Finite floats of at least `least`, which is SMALLEST for positive ones."""
    if isinstance(values, float) and values >= least and math.isfinite(values):
        return np.array(values)
    array = as_floats(real_array(values, name))
    if array.size and not max(least, -np.finfo(float).max) <= array.min() <= array.max() < math.inf:
        require(np.isfinite(array), array, name, "finite")
        if least == SMALLEST:
            require(array > 0, array, name, "positive")
        require(array >= least, array, name, f"at least {least:g}")
    return array


def number(value: object, name: str, *, least: float = -math.inf) -> float:
    array = finite_array(float(value) if isinstance(value, Real) else value, name, least=least)
    if array.ndim:
        raise ValueError(f"{name} must be one number, not an array of shape {array.shape}.")
    return float(array)


def require_range(value: float, name: str, limit: float, formula: str, *, closed: bool) -> None:
    """Require 0 < value < limit, or <= if `closed`, with room for rounding in the limit."""
    if not (0 < value <= limit * (1 + 4 * EPSILON) if closed else 0 < value < limit):
        raise ValueError(
            f"The rule's guarantee needs 0 < {name} {'<=' if closed else '<'} {formula} = "
            f"{limit:g}, but {name} is {value:g}."
        )


def curve_values(curve: Curve, points: Floats, name: str) -> Floats:
    """A user's function at each point. It may be written for arrays or for single numbers."""
    if not callable(curve):
        raise TypeError(f"{name} must be a function, not {type(curve).__name__}.")
    with np.errstate(all="ignore"):
        try:
            returned: object = curve(points.copy())
        except (TypeError, ValueError):
            returned = [curve(point) for point in points]
    values = as_floats(real_array(returned, f"The result of {name}"))
    if values.shape not in ((), points.shape):
        raise ValueError(f"{name} must return one number for each that it is given.")
    values = np.broadcast_to(values, points.shape)
    if not np.isfinite(values).all():
        at = np.argmin(np.isfinite(values))
        raise ValueError(f"{name} must be finite, but {name}({points[at]:g}) is {values[at]}.")
    return values


def log_grid(middle: float) -> Floats:
    """Where to test a user's function: densely within a factor of 1000 of `middle`."""
    return middle * _GRID


_GRID: Floats = 10 ** np.r_[-8:-3:0.2, -3:3:0.01, 3:12:0.2]


def require_rising(curve: Curve, points: Floats, name: str, limit: float, formula: str) -> None:
    """Require a function to be nondecreasing from 0 to `limit` at the points."""
    points = np.sort(points)
    values = curve_values(curve, points, name)
    slack = 1e-12 * limit
    outside = (values < -slack) | (values > limit + slack)
    if outside.any():
        at = np.argmax(outside)
        raise ValueError(
            f"The rule's guarantee needs 0 <= {name} <= {formula}, but {name}({points[at]:g}) is "
            f"{values[at]:g}."
        )
    peaks = np.maximum.accumulate(values)
    if (values < peaks - slack).any():
        at = np.argmax(values < peaks - slack)
        raise ValueError(
            f"The rule's guarantee needs a nondecreasing {name}, but it falls from "
            f"{peaks[at]:.12g} to {name}({points[at]:g}) = {values[at]:.12g}."
        )
