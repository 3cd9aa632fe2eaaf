"""Arithmetic on columns, held as plain data so that it can be saved and needs no `eval`."""

import ast
import re
import sys
from collections.abc import Callable, Container, Mapping
from functools import partial
from keyword import iskeyword
from numbers import Real
from typing import Any, NamedTuple, TypeAlias
from unicodedata import normalize

import numpy as np

from ebci._utils.types import Column, Floats

Expression: TypeAlias = "str | float | tuple[Any, ...]"
"""A column's name, a constant, or a key of FUNCTIONS followed by its arguments."""

MAX_DEPTH = 200
_SYNONYMS = {"absolute": "abs", "asin": "arcsin", "asinh": "arcsinh", "atanh": "arctanh"}
_LARGEST = sys.float_info.max  # a model file has no infinity
_DDOF = {"center": None, "scale": 1, "standardize": 0}
_LIBRARIES = ("numpy", "scipy", "math", "builtins", "formulaic")
_KEYWORDS = ("class", "yield", "return", "pass", "from", "global")
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\^|`([^`]+)`|([\w.]+)""")
_PLACEHOLDER = re.compile(r"_column_((?:[0-9a-f]{2})+)_")


class NotDataError(ValueError):
    """The syntax is no `Expression`: it needs Python to run it."""


def _on_bits(function: np.ufunc, left: Floats, right: Floats) -> Any:
    """Undefined unless both are whole numbers that a float holds exactly."""
    whole = (left % 1 == 0) & (right % 1 == 0) & (np.maximum(abs(left), abs(right)) < 2.0**53)
    return np.where(whole, function(left.astype(np.int64), right.astype(np.int64)), np.nan)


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
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
}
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
        raise NotDataError(f"there is no function {name!r} of {len(arguments)} arguments")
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
    if not any(np.isnan(each).any() for each in (result, *columns.values())):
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


def as_python(text: str) -> str:
    """Write ^ as a power, as R means it, and put placeholders for names that Python rejects."""

    def replace(match: re.Match[str]) -> str:
        word = match[2] or ""
        if match[1] or word in _KEYWORDS or normalize("NFKC", word) != word:
            return quote(match[1] or word)
        return "**" if match[0] == "^" else match[0]

    return _TOKEN.sub(replace, text)


def quote(name: str) -> str:
    plain = name.isidentifier() and name.isascii() and not iskeyword(name)
    return name if plain else f"_column_{name.encode(errors='replace').hex()}_"


def unquote(text: str) -> str:
    """Undo `quote`. Inside a longer text, the names get backticks."""
    mark = "" if _PLACEHOLDER.fullmatch(text) else "`"
    return _PLACEHOLDER.sub(
        lambda match: mark + bytes.fromhex(match[1]).decode(errors="replace") + mark, text
    )


def dotted(node: ast.AST) -> str | None:
    """The text of a name such as `np.log` or `Sepal.Length`."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def called(node: ast.AST) -> str | None:
    return dotted(node.func) if isinstance(node, ast.Call) else None


class Translator(NamedTuple):
    """Turns Python's syntax into an `Expression` without running it, or raises `NotDataError`.

    `scope` holds the caller's variables that none of the table's `columns` hides.
    `measure` evaluates an expression on all the rows; it is None when they come in parts.
    """

    columns: Container[str] = ()
    scope: Mapping[str, Any] = {}
    measure: Callable[[Expression], Column] | None = None

    def __call__(self, node: ast.AST) -> Expression:
        return checked(self._parts(node))

    def _parts(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value=int() | float() as value) if value <= _LARGEST:
                return float(value)
            case ast.Name() | ast.Attribute() if name := dotted(node):
                return self._name(name)
            case ast.UnaryOp(op, operand):
                return _OPERATORS.get(type(op)), self._parts(operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return _OPERATORS.get(type(op)), self._parts(left), self._parts(right)
            case ast.Call(args=arguments, keywords=[]) if name := called(node):
                if not self._is_redefined(name):
                    return self._call(name, arguments)
        raise NotDataError

    def _name(self, name: str) -> Expression:
        if name in ("np.pi", "np.e"):
            return float(getattr(np, name[3:]))
        if isinstance(value := self.scope.get(name), Real) and abs(float(value)) <= _LARGEST:
            return float(value)
        root = name.partition(".")[0]
        if name not in self.columns and (root in self.scope or root in self.columns):
            raise NotDataError
        return unquote(name)

    def _call(self, name: str, arguments: list[ast.expr]) -> Any:
        match name, arguments:
            case "I", [inner]:
                return self._parts(inner)
            case "log", [inner, base]:
                return "divide", ("log", self._parts(inner)), ("log", self._parts(base))
            case "Q", [ast.Constant(value=str() as column)]:
                return column
            case _, [inner] if name in _DDOF and self.measure:
                expression = self(inner)
                return _standardise(expression, self.measure(expression), _DDOF[name])
        function = name.removeprefix("np.").removeprefix("numpy.")
        return _SYNONYMS.get(function, function), *map(self._parts, arguments)

    def _is_redefined(self, name: str) -> bool:
        """Whether the caller uses this name for another function than the libraries do."""
        function = self.scope.get(name)
        home = getattr(function, "__module__", None) or type(function).__module__
        own = getattr(function, "__name__", "")
        usual = home.partition(".")[0] in _LIBRARIES and name in (own, _SYNONYMS.get(own), "I")
        return callable(function) and not usual


def _standardise(inner: Expression, values: Column, ddof: int | None) -> Expression:
    values = np.asarray(values, np.float64)[np.isfinite(values)]
    if values.size < 2:
        return inner
    centred = ("subtract", inner, float(values.mean()))
    return centred if ddof is None else ("divide", centred, float(values.std(ddof=ddof)) or 1.0)
