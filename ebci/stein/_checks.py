"""Turns arguments into numbers, or says what is wrong with them."""

from typing import Any, TypeAlias

import numpy as np

from ebci._backend import spherical
from ebci._utils.types import Column, Floats, Mask

Numbers: TypeAlias = Any
"""A float or an array of floats. Floats stay unwrapped, which keeps one small problem cheap."""

SMALLEST, LARGEST = float(np.finfo(float).tiny), float(np.finfo(float).max)
EPSILON = float(np.finfo(float).eps)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(float)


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


def require(passed: Mask, values: Column, name: str, condition: str) -> None:
    """Raise an error that names the first value that did not pass."""
    if not passed.all():
        index = np.unravel_index(np.argmin(passed), values.shape)
        where = f"{name}[{', '.join(map(str, index))}]" if index else "it"
        raise ValueError(f"{name} must be {condition}, but {where} is {values[index]}.")


def finite_array(
    values: object, name: str, least: float = -LARGEST, most: float = LARGEST
) -> Floats:
    """Finite floats from `least`, which is SMALLEST for positive ones, to `most`."""
    array = np.asarray(real_array(values, name), float)
    if not spherical.within(array, least, most):
        require(np.isfinite(array), array, name, "finite")
        if 0 < least < 1:
            require(array > 0, array, name, "positive")
        require(array >= least, array, name, f"at least {least:g}")
        require(array <= most, array, name, f"at most {most:g}")
    return array


def finite(values: object, name: str, least: float = -LARGEST, most: float = LARGEST) -> Numbers:
    """As `finite_array`, but a single number becomes a float."""
    if isinstance(values, (float, int)) and least <= values <= most:
        return float(values)
    array = finite_array(values, name, least, most)
    return array if array.ndim else float(array)


def number(value: object, name: str, least: float = -LARGEST, most: float = LARGEST) -> float:
    if not isinstance(found := finite(value, name, least, most), float):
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
