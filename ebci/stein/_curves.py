"""Evaluates a user's function, and tests on it the conditions that a guarantee needs."""

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable
from types import CodeType, FunctionType, NoneType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ebci._backend import spherical
from ebci._utils.types import Floats
from ebci.stein._arguments import LARGEST, Numbers, real_array

Curve: TypeAlias = Callable[[Any], ArrayLike]

# Times a typical value, where to test a user's function: densely within a factor of 1000.
LOG_GRID: Floats = 10 ** np.r_[-8:-3:0.2, -3:3:0.01, 3:12:0.2]
MOST_CACHED = 64
_FIXED = (int, float, str, np.number, NoneType, np.ufunc, type(np.clip))


class TestedCurve(NamedTuple):
    """What a test found out about a rising function.

    Between `grid[i - 1]` and `grid[i]`, its values lie from `bounds[i]` to `bounds[i + 1]`.
    """

    grid: list[float]
    bounds: list[float]
    jumps: bool = False


_tested: dict[Hashable, TestedCurve] = {}


def values_at(curve: Curve, points: Numbers, name: str) -> Numbers:
    """The function at a float or a vector. It may be written for arrays or for single numbers."""
    if isinstance(points, float):
        try:
            value: Any = curve(points)
            if -LARGEST <= value <= LARGEST:
                return value if isinstance(value, float) else np.asarray(value, float).item()
        except Exception:  # It needs an array, or will fail again below.
            pass
        return values_at(curve, np.array([points]), name)[0]
    if not callable(curve):
        raise TypeError(f"{name} must be a function, not {type(curve).__name__}.")
    try:
        returned: object = curve(points.copy())
    except (TypeError, ValueError):
        returned = [curve(point) for point in points]
    values = np.asarray(real_array(returned, f"The result of {name}"), float)
    if values.shape not in ((), points.shape):
        raise ValueError(f"{name} must return one number for each that it is given.")
    values = values if values.ndim else np.full(points.shape, values)
    if not spherical.within(values, -LARGEST, LARGEST):
        at = np.argmin(np.isfinite(values))
        raise ValueError(f"{name} must be finite, but {name}({points[at]:g}) is {values[at]}.")
    return values


def require_rising(
    curve: Curve, name: str, grid: Floats, data: Numbers, limit: float, formula: str
) -> TestedCurve:
    """Require a function to be nondecreasing from 0 to `limit`, on a sorted grid and the data."""
    points, slack = np.sort(np.append(grid, data)), 1e-12 * limit
    values = values_at(curve, points, name)
    peaks = np.maximum.accumulate(values)
    if (outside := (values < -slack) | (values > limit + slack)).any():
        at = outside.argmax()
        raise ValueError(
            f"The rule's guarantee needs 0 <= {name} <= {formula}, but {name}({points[at]:g}) is "
            f"{values[at]:g}."
        )
    if (falls := values < peaks - slack).any():
        at = falls.argmax()
        raise ValueError(
            f"The rule's guarantee needs a nondecreasing {name}, but it falls from "
            f"{peaks[at]:.12g} to {name}({points[at]:g}) = {values[at]:.12g}."
        )
    return TestedCurve(grid.tolist(), [0, *values[points.searchsorted(grid)].tolist(), limit])


def cached_test(
    test: Callable[[Curve, float, Numbers], TestedCurve],
    curve: Curve,
    setting: float,
    data: Numbers,
    values: Numbers,
) -> TestedCurve:
    """`test(curve, setting, data)`, which costs far more than a rule, or its earlier result.

    That result stands only for a plain function that reads nothing but numbers, `math` and NumPy,
    and only while its `values` at the data fit those that were tested.
    """
    if type(curve) is not FunctionType or curve.__kwdefaults__:
        return test(curve, setting, data)
    # A lambda is a new object in each call, and any function changes with what it reads.
    code = curve.__code__
    reads = curve.__defaults__ or ()
    reads += tuple(map(curve.__globals__.get, code.co_names))
    try:
        for cell in curve.__closure__ or ():
            reads += (cell.cell_contents,)
        found = _tested.get(key := (test, setting, code, reads))
    except (TypeError, ValueError):  # It reads a list or an array, or a name that is not yet set.
        return test(curve, setting, data)
    if found is None or not _fits(found, curve, data, values):
        found = test(curve, setting, data)
        if len(_tested) >= MOST_CACHED:
            _tested.clear()
        is_fixed = all(each is np or each is math or isinstance(each, _FIXED) for each in reads)
        if is_fixed and CodeType not in map(type, code.co_consts):
            _tested[key] = found
    return found


def _fits(found: TestedCurve, curve: Curve, data: Numbers, values: Numbers) -> bool:
    """Whether the values rise with the data, between those at the grid points on either side."""
    if isinstance(data, float):
        cell = bisect_left(found.grid, data)
        return bool(found.bounds[cell] <= values <= found.bounds[cell + 1])
    values = values_at(curve, data := np.sort(data), "f")  # quicker than putting them in order
    ends = (_fits(found, curve, data[end], values[end]) for end in (0, -1)[: data.size])
    return all(ends) and not np.count_nonzero(values[1:] < values[:-1])
