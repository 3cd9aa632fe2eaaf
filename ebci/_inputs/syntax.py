"""Translates the Python inside a formula's terms into expressions, without running any of it."""

import ast
from collections.abc import Callable, Container, Mapping
from numbers import Real
from typing import Any

import numpy as np

from ebci._inputs.expressions import FUNCTIONS, Expression
from ebci._utils.types import Column

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
}
_SYNONYMS = {"absolute": "abs", "asin": "arcsin", "asinh": "arcsinh", "atanh": "arctanh"}
_LOST_DEGREES = {"scale": 1, "standardize": 0}
_LIBRARIES = ("numpy", "scipy", "math", "builtins", "formulaic")


class NotDataError(Exception):
    """The syntax needs Python to run it."""


def dotted(node: ast.AST) -> str | None:
    """The text of a name such as `np.log` or `Sepal.Length`."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def called(node: ast.AST) -> str | None:
    return dotted(node.func) if isinstance(node, ast.Call) else None


class Translator:
    """`quoted` maps placeholders to the column names that they replaced.

    `scope` holds the caller's variables that no column hides. `measure` evaluates an expression
    on all the rows; it is None when they come in parts.
    """

    def __init__(
        self,
        quoted: Mapping[str, str],
        columns: Container[str],
        scope: Mapping[str, Any],
        measure: Callable[[Expression], Column] | None,
    ) -> None:
        self._quoted = quoted
        self._columns = columns
        self._scope = scope
        self._measure = measure

    def __call__(self, node: ast.AST) -> Expression:
        match node:
            case ast.Constant(value=int() | float() as value):
                return float(value)
            case ast.Name() | ast.Attribute() if name := dotted(node):
                return self._name(name)
            case ast.UnaryOp(op=op, operand=operand):
                return self._operate(op, operand)
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr(), right=ast.Constant()):
                raise NotDataError  # bits and not truth values
            case ast.BinOp(left=left, op=op, right=right):
                return self._operate(op, left, right)
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                return self._operate(op, left, right)
            case ast.Call(args=arguments, keywords=[]) if name := called(node):
                return self._call(name, arguments)
        raise NotDataError

    def _name(self, name: str) -> Expression:
        if name in ("np.pi", "np.e"):
            return float(getattr(np, name[3:]))
        root = name.partition(".")[0]
        if isinstance(self._scope.get(name), Real):
            return float(self._scope[name])
        is_attribute = root in self._scope or (root in self._columns and name not in self._columns)
        if root != name and is_attribute:
            raise NotDataError
        return self._quoted.get(name, name)

    def _operate(self, operator: ast.AST, *operands: ast.AST) -> Expression:
        if type(operator) not in _OPERATORS:
            raise NotDataError
        return (_OPERATORS[type(operator)], *map(self, operands))

    def _call(self, name: str, arguments: list[ast.expr]) -> Expression:
        if self._is_redefined(name):
            raise NotDataError
        match name, arguments:
            case "I", [inner]:
                return self(inner)
            case "log", [inner, base]:
                return ("divide", ("log", self(inner)), ("log", self(base)))
            case "Q", [ast.Constant(value=str() as column)]:
                return column
            case (("center" | "scale" | "standardize"), [inner]) if self._measure:
                return _standardise(self(inner), self._measure, _LOST_DEGREES.get(name))
        function = name.removeprefix("np.").removeprefix("numpy.")
        function = _SYNONYMS.get(function, function)
        if function not in FUNCTIONS or FUNCTIONS[function][1] != len(arguments):
            raise NotDataError
        return (function, *map(self, arguments))

    def _is_redefined(self, name: str) -> bool:
        """Whether the caller has a function of their own by this name."""
        function = self._scope.get(name)
        home = getattr(function, "__module__", None) or type(function).__module__
        return callable(function) and home.partition(".")[0] not in _LIBRARIES


def _standardise(
    inner: Expression, measure: Callable[[Expression], Column], lost_degrees: int | None
) -> Expression:
    values = np.asarray(measure(inner), np.float64)
    values = values[np.isfinite(values)]
    if values.size < 2:
        return inner
    centred = ("subtract", inner, float(values.mean()))
    if lost_degrees is None:
        return centred
    return ("divide", centred, float(values.std(ddof=lost_degrees)) or 1.0)
