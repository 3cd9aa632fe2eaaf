"""Turns arguments into numbers, or says what is wrong with them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Column, Floats, Mask

Curve: TypeAlias = Callable[[Any], ArrayLike]
Numbers: TypeAlias = Any
"""A float or an array of floats. Floats stay unwrapped, which keeps one small problem cheap."""

SMALLEST, LARGEST = float(np.finfo(float).tiny), float(np.finfo(float).max)
EPSILON = float(np.finfo(float).eps)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(float)
# Times a typical value, where to test a user's function: densely within a factor of 1000.
LOG_GRID: Floats = 10 ** np.r_[-8:-3:0.2, -3:3:0.01, 3:12:0.2]


def real_array(values: object, name: str) -> Column:
    """An aligned array of float64, or of float32 if it was that; the input itself if possible."""
    if hasattr(values, "_mask") and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Remove them first.")
    try:
        array = np.asarray(values)
        if array.dtype in (FLOAT64, FLOAT32) and array.flags.aligned:
            return array
        if array.dtype.kind == "O" and not any(isinstance(v, str | bytes) for v in array.flat):
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{name} must be a rectangular array of numbers with none missing ({error})."
        ) from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype} values.")
    return array.astype(float)


def as_floats(array: Column) -> Floats:
    return np.asarray(array, float)


def require(passed: Mask, values: Column, name: str, condition: str) -> None:
    """Raise an error that names the first value that did not pass."""
    if not passed.all():
        index = np.unravel_index(np.argmin(passed), values.shape)
        where = f"{name}[{', '.join(map(str, index))}]" if index else "it"
        raise ValueError(f"{name} must be {condition}, but {where} is {values[index]}.")


def finite(values: object, name: str, least: float = -LARGEST) -> Numbers:
    """A finite float, or an array of them, of at least `least`: SMALLEST for positive ones."""
    if isinstance(values, (float, int)) and least <= values <= LARGEST:
        return float(values)
    array = finite_array(values, name, least)
    return array if array.ndim else float(array)


def finite_array(values: object, name: str, least: float = -LARGEST) -> Floats:
    array = as_floats(real_array(values, name))
    if not spherical.within(array, least, LARGEST):
        require(np.isfinite(array), array, name, "finite")
        if least == SMALLEST:
            require(array > 0, array, name, "positive")
        require(array >= least, array, name, f"at least {least:g}")
    return array


def number(value: object, name: str, least: float = -LARGEST) -> float:
    if not isinstance(found := finite(value, name, least), float):
        raise ValueError(f"{name} must be one number, not an array of shape {found.shape}.")
    return found


def bounded(value: object, name: str, limit: float, formula: str, *, closed: bool) -> float:
    """A constant with 0 < value < limit, or <= if `closed`. The default is half the limit."""
    found = limit / 2 if value is None else number(value, name)
    if not (0 < found <= limit * (1 + 4 * EPSILON) if closed else 0 < found < limit):
        raise ValueError(
            f"The rule's guarantee needs 0 < {name} {'<=' if closed else '<'} {formula} = "
            f"{limit:g}, but {name} is {found:g}."
        )
    return found


def curve_values(curve: Curve, points: Floats, name: str) -> Floats:
    """A user's function at each point. It may be written for arrays or for single numbers."""
    if not callable(curve):
        raise TypeError(f"{name} must be a function, not {type(curve).__name__}.")
    try:
        returned: object = curve(points.copy())
    except (TypeError, ValueError):
        returned = [curve(point) for point in points]
    values = as_floats(real_array(returned, f"The result of {name}"))
    if values.shape not in ((), points.shape):
        raise ValueError(f"{name} must return one number for each that it is given.")
    values = values if values.ndim else np.full(points.shape, values)
    if not spherical.within(values, -LARGEST, LARGEST):
        at = np.argmin(np.isfinite(values))
        raise ValueError(f"{name} must be finite, but {name}({points[at]:g}) is {values[at]}.")
    return values


def require_rising(curve: Curve, points: Floats, name: str, limit: float, formula: str) -> None:
    """Require a function to be nondecreasing from 0 to `limit` at the points."""
    points = np.sort(points)
    values = curve_values(curve, points, name)
    slack = 1e-12 * limit
    if not spherical.within(values, -slack, limit + slack):
        at = np.argmax((values < -slack) | (values > limit + slack))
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
