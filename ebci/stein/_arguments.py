"""Checks the arguments and lays them out as a batch of problems, and the results like the data."""

import math
from operator import index
from typing import Any, TypeAlias

import numpy as np

from ebci._backend import spherical
from ebci._utils.types import Column, Floats, Mask
from ebci.stein._result import Estimate

Numbers: TypeAlias = Any
"""A float or an array of floats. Floats stay unwrapped, which keeps one small problem cheap."""

SMALLEST, LARGEST = float(np.finfo(float).tiny), float(np.finfo(float).max)
EPSILON = float(np.finfo(float).eps)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(float)


def where(condition: Numbers, chosen: Numbers, other: Numbers) -> Numbers:
    """np.where, which leaves the floats of a single problem unwrapped."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, chosen, other)
    return chosen if condition else other


def clamp(values: Numbers, low: float, high: float) -> Numbers:
    """np.clip, which does likewise."""
    if isinstance(values, float):
        return low if values < low else high if values > high else float(values)
    return np.minimum(np.maximum(values, low), high)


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
        at = np.unravel_index(np.argmin(passed), values.shape)
        place = f"{name}[{', '.join(map(str, at))}]" if at else "it"
        raise ValueError(f"{name} must be {condition}, but {place} is {values[at]}.")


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


class Batch:
    """Problems of `size` coordinates each.

    `x` is a vector, or a matrix with a problem in each column, so that a value for each problem
    broadcasts against it. It may be a view of the caller's data, and may be float32. `shape` is
    that of the data without the axis, and so is empty for a single problem.
    """

    __slots__ = ("axis", "data", "labels", "shape", "size", "x")

    def __init__(self, x: object, axis: int) -> None:
        self.data, self.labels = real_array(x, "x"), getattr(x, "axes", None)
        shape = self.data.shape
        if not shape:
            raise ValueError("x must be an array of values to shrink together, not one number.")
        if not -len(shape) <= index(axis) < len(shape):
            raise ValueError(f"axis is {axis}, but x has shape {shape}.")
        self.axis, self.size, self.shape, self.x = 0, shape[axis], shape[1:], self.data
        if self.shape:
            self.axis = axis % len(shape)
            self.shape = shape[: self.axis] + shape[self.axis + 1 :]
            self.x = self.arrange(self.data)

    def arrange(self, array: Column) -> Column:
        """An array shaped like the data, laid out like `x`."""
        if not self.shape:
            return array
        order = *range(self.axis), *range(self.axis + 1, array.ndim), self.axis
        return array.transpose(order).reshape(math.prod(self.shape), self.size).T

    def column(self, vector: Floats) -> Floats:
        """A value for each coordinate, to broadcast against `x`."""
        return vector[:, None] if self.shape else vector

    def minus(self, centre: Numbers) -> Numbers:
        return np.subtract(self.x, centre, dtype=float)

    def require_size(self, least: int, rule: str, detail: str = "") -> None:
        if self.size < least:
            found = f"x has {self.size}"
            if self.shape:
                found += f" along axis {self.axis} of its shape {self.data.shape}; see axis="
            raise ValueError(f"{rule} needs p >= {least} values to shrink{detail}, but {found}.")

    def checked(self, least: float = -LARGEST, most: float = LARGEST) -> Floats:
        """`x` as float64, if all its values are finite and in this range."""
        x = np.asarray(self.x, float)
        if not spherical.within(x, least, most):
            finite_array(self.data, "x", least, most)
        return x

    def require_labels(self, values: object, name: str, axes: list[int]) -> None:
        """Refuse a pandas argument whose labels are not those of x along `axes`."""
        if self.labels is not None and hasattr(values, "axes"):
            pairs = zip(axes, values.axes, strict=False)
            if not all(self.labels[axis].equals(labels) for axis, labels in pairs):
                raise ValueError(f"The indexes of x and {name} differ. Align them or pass arrays.")

    def per_coordinate(
        self, values: object, name: str, least: float = -LARGEST, most: float = LARGEST
    ) -> Numbers:
        """A number, a vector along the axis or an array like the data, to broadcast against `x`."""
        array = finite(values, name, least, most)
        if type(array) is float:
            return array
        if array.shape == (self.size,):
            self.require_labels(values, name, [self.axis])
            return self.column(array)
        if self.shape and _broadcasts(array, self.data.shape):
            self.require_labels(values, name, list(range(array.ndim)))
            return self.arrange(np.broadcast_to(array, self.data.shape))
        raise ValueError(
            f"{name} must be a number, a vector of {self.size} values or an array shaped like x, "
            f"{self.data.shape}, but its shape is {array.shape}."
        )

    def per_problem(self, values: object, name: str, least: float) -> Numbers:
        """A number, or one for each problem, to broadcast against `x`."""
        array = finite(values, name, least)
        if type(array) is float:
            return array
        if array.ndim == self.data.ndim and array.shape[self.axis] == 1:
            array = array.squeeze(self.axis)
        if not _broadcasts(array, self.shape):
            each = f" or one for each problem, of shape {self.shape}" if self.shape else ""
            raise ValueError(
                f"{name} must be one number{each}, but its shape is {array.shape}. For coordinates "
                "of unequal variance, use ebci.stein.berger or ebci.intervals."
            )
        self.require_labels(values, name, [a for a in range(self.data.ndim) if a != self.axis])
        return np.broadcast_to(array, self.shape).reshape(-1) if self.shape else float(array)

    def restore(self, values: Numbers) -> Any:
        """A value for each problem, or an array laid out like `x`, in the shape of the data."""
        if not self.shape:
            return float(values) if isinstance(values, float) else values
        if values.ndim == 1:
            return values.reshape(self.shape)
        order = *range(self.axis), -1, *range(self.axis, len(self.shape))
        return values.T.reshape(*self.shape, self.size).transpose(order)

    def result(
        self, estimate: Floats, weight: Numbers, sure: Numbers, rule: str, used: dict[str, float]
    ) -> Estimate:
        sure = None if sure is None else self.restore(sure)
        return Estimate(self.restore(estimate), self.restore(weight), sure, rule, used)


def _broadcasts(array: Floats, shape: tuple[int, ...]) -> bool:
    lengths = zip(array.shape, shape, strict=True)
    return array.ndim == len(shape) and all(length in (1, full) for length, full in lengths)
