"""Arithmetic on columns, held as plain data so that it can be saved and needs no `eval`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ebci._utils.types import Column, Floats

Expression: TypeAlias = "str | float | tuple[Any, ...]"
"""A column's name, a constant, or a key of FUNCTIONS followed by its arguments."""

MAX_DEPTH = 200


def _on_bits(function: np.ufunc, left: Floats, right: Floats) -> Any:
    """Undefined unless both are whole numbers that a float holds exactly."""
    whole = (left % 1 == 0) & (right % 1 == 0) & (np.maximum(abs(left), abs(right)) < 2.0**53)
    return np.where(whole, function(left.astype(np.int64), right.astype(np.int64)), np.nan)


_UFUNCS = """
    abs add arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh divide equal exp exp2
    expm1 floor floor_divide greater greater_equal less less_equal log log10 log1p log2 logical_and
    logical_not logical_or maximum minimum multiply negative not_equal positive power reciprocal
    remainder rint sign sin sinh sqrt square subtract tan tanh trunc
"""
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), getattr(np, name).nin) for name in _UFUNCS.split()},
    "bitwise_and": (partial(_on_bits, np.bitwise_and), 2),
    "bitwise_or": (partial(_on_bits, np.bitwise_or), 2),
    "clip": (np.clip, 3),
    "where": (np.where, 3),
    "exp10": (lambda x: 10.0**x, 1),
    "logit": (lambda p: np.log(p) - np.log1p(-p), 1),
}
"""Each function, and its number of arguments."""


def checked(parts: Any, depth: int = 0) -> Expression:
    """The expression that these nested lists or tuples describe; ValueError if there is none."""
    if isinstance(parts, str) or (isinstance(parts, float) and np.isfinite(parts)):
        return parts
    name, *arguments = parts
    if name not in FUNCTIONS or FUNCTIONS[name][1] != len(arguments):
        raise ValueError(f"there is no function {name!r} of {len(arguments)} arguments")
    if depth == MAX_DEPTH:
        raise ValueError(f"arithmetic may be nested at most {MAX_DEPTH} deep")
    return (name, *[checked(each, depth + 1) for each in arguments])


def columns_of(expression: Expression) -> tuple[str, ...]:
    if isinstance(expression, tuple):
        return tuple(dict.fromkeys(name for part in expression[1:] for name in columns_of(part)))
    return (expression,) if isinstance(expression, str) else ()


def evaluate(expression: Expression, columns: Mapping[str, Column]) -> Column:
    """NaN in just the rows where one of `columns` is missing, and -inf where it is undefined."""
    if isinstance(expression, str):
        return columns[expression]
    with np.errstate(all="ignore"):
        result = _compute(expression, columns)
    if result.ndim and not any(np.isnan(each).any() for each in (result, *columns.values())):
        return result
    # log(-1) and 0 * inf must count as invalid and not pass for missing; `x > 0` must not hide NaN.
    result = np.where(np.isnan(result), -np.inf, result)
    for column in columns.values():
        result = np.where(np.isnan(column), np.nan, result)
    return result


def _compute(expression: Expression, columns: Mapping[str, Column]) -> Floats:
    if isinstance(expression, tuple):
        function, _ = FUNCTIONS[expression[0]]
        value = function(*(_compute(part, columns) for part in expression[1:]))
    else:
        value = columns[expression] if isinstance(expression, str) else expression
    return np.asarray(value, np.float64)
