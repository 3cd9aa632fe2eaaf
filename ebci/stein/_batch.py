"""Lays out the data as one problem a row, and lays the results out like the data."""

import math
from collections.abc import Mapping
from operator import index
from typing import Any

import numpy as np

from ebci._utils.types import Column, Floats
from ebci.stein._checks import as_floats, finite_array, real_array, require
from ebci.stein._result import Estimate


class Batch:
    """Problems of `size` coordinates each. `rows` may be a view of the caller's data."""

    __slots__ = ("axis", "data", "labels", "order", "rows", "shape", "size")

    def __init__(self, x: object, axis: int) -> None:
        data = real_array(x, "x")
        if data.ndim == 0:
            raise ValueError("x must be an array of values to shrink together, not one number.")
        if not -data.ndim <= index(axis) < data.ndim:
            raise ValueError(f"axis is {axis}, but x has shape {data.shape}.")
        self.data = data
        self.labels = getattr(x, "axes", None)
        self.axis = axis % data.ndim
        self.size: int = data.shape[axis]
        self.shape = data.shape[: self.axis] + data.shape[self.axis + 1 :]
        self.order = [*range(self.axis), *range(self.axis + 1, data.ndim), self.axis]
        narrow = data.dtype == np.float32 and data.flags.aligned
        self.rows: Column = self._as_rows(data if narrow else as_floats(data))

    def _as_rows(self, array: Column) -> Column:
        return array.transpose(self.order).reshape(math.prod(self.shape), self.size)

    def packed(self, values: Column | None = None) -> Floats:
        """`rows`, or values that broadcast against them, as contiguous rows of full length."""
        values = self.rows if values is None else values
        if values.shape[1] != self.size:
            values = values.repeat(self.size, axis=1)
        return np.ascontiguousarray(values, float)

    def require_size(self, least: int, rule: str, detail: str = "") -> None:
        if self.size < least:
            found = f"x has {self.size}"
            if self.shape:
                found += f" along axis {self.axis} of its shape {self.data.shape}; see axis="
            raise ValueError(f"{rule} needs p >= {least} values to shrink{detail}, but {found}.")

    def require_finite(self) -> None:
        require(np.isfinite(self.data), self.data, "x", "finite")

    def require_labels(self, values: object, name: str, axes: list[int]) -> None:
        """Refuse a pandas argument whose labels are not those of x along `axes`."""
        theirs = getattr(values, "axes", None)
        if self.labels is None or theirs is None:
            return
        if not all(self.labels[a].equals(other) for a, other in zip(axes, theirs, strict=False)):
            raise ValueError(
                f"The indexes of x and {name} disagree. Align them, or pass plain arrays."
            )

    def per_coordinate(self, values: object, name: str, *, least: float = -math.inf) -> Floats:
        """A number, a vector along the axis or an array like x, to broadcast against `rows`."""
        array = finite_array(values, name, least=least)
        if array.ndim == 0:
            return array.reshape(1, 1)
        if array.shape == (self.size,):
            self.require_labels(values, name, [self.axis])
            return array[None]
        if array.ndim == self.data.ndim > 1 and _broadcasts(array, self.data.shape):
            self.require_labels(values, name, list(range(array.ndim)))
            return self._as_rows(np.broadcast_to(array, self.data.shape))
        raise ValueError(
            f"{name} must be a number, a vector of {self.size} values or an array shaped like x, "
            f"{self.data.shape}, but its shape is {array.shape}."
        )

    def per_problem(self, values: object, name: str, *, least: float) -> Floats:
        """A number, or one for each problem, to broadcast against a column of `rows`."""
        array = finite_array(values, name, least=least)
        if array.ndim == 0:
            return array.reshape(1)
        if array.ndim == self.data.ndim and array.shape[self.axis] == 1:
            array = array.squeeze(self.axis)
        if array.ndim != len(self.shape) or not _broadcasts(array, self.shape):
            each = f" or one for each problem, of shape {self.shape}" if self.shape else ""
            raise ValueError(
                f"{name} must be one number{each}, but its shape is {array.shape}. For coordinates "
                "of unequal variance, use ebci.stein.berger or ebci.intervals."
            )
        self.require_labels(values, name, self.order[:-1])
        return np.broadcast_to(array, self.shape).reshape(-1)

    def like_x(self, rows: Floats) -> Floats:
        last = len(self.shape)
        back = [*range(self.axis), last, *range(self.axis, last)]
        return rows.reshape(*self.shape, self.size).transpose(back)

    def like_problems(self, values: Floats) -> Any:
        return values.reshape(self.shape) if self.shape else values.item()

    def result(
        self,
        estimate: Floats,
        shrinkage: Floats,
        sure: Floats | None,
        rule: str,
        constants: Mapping[str, float],
    ) -> Estimate:
        return Estimate(
            self.like_x(estimate),
            self.like_x(shrinkage) if shrinkage.ndim == 2 else self.like_problems(shrinkage),
            None if sure is None else self.like_problems(sure),
            rule,
            constants,
        )


def _broadcasts(array: Floats, shape: tuple[int, ...]) -> bool:
    return all(length in (1, full) for length, full in zip(array.shape, shape, strict=True))
