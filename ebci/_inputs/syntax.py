"""Translates the Python in a formula's terms and in `se="..."` into expressions, running none."""

import ast
import re
import sys
from collections.abc import Callable, Container, Mapping
from keyword import iskeyword
from numbers import Real
from typing import Any, NamedTuple
from unicodedata import normalize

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
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
}
_SYNONYMS = {"absolute": "abs", "asin": "arcsin", "asinh": "arcsinh", "atanh": "arctanh"}
_LARGEST = sys.float_info.max  # a model file has no infinity
_DDOF = {"center": None, "scale": 1, "standardize": 0}
_LIBRARIES = ("numpy", "scipy", "math", "builtins", "formulaic")
_KEYWORDS = ("class", "yield", "return", "pass", "from", "global")
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\^|`([^`]+)`|([\w.]+)""")
_PLACEHOLDER = re.compile(r"_column_((?:[0-9a-f]{2})+)_")


class NotDataError(ValueError):
    """The syntax needs Python to run it."""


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
    """Turns a syntax tree into an `Expression`, or raises `NotDataError`.

    `scope` holds the caller's variables that none of the table's `columns` hides.
    `measure` evaluates an expression on all the rows; it is None when they come in parts.
    """

    columns: Container[str] = ()
    scope: Mapping[str, Any] = {}
    measure: Callable[[Expression], Column] | None = None

    def __call__(self, node: ast.AST) -> Expression:
        match node:
            case ast.Constant(value=int() | float() as value) if value <= _LARGEST:
                return float(value)
            case ast.Name() | ast.Attribute() if name := dotted(node):
                return self._name(name)
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return (_OPERATORS[type(op)], self(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                if type(op) in _OPERATORS:
                    return (_OPERATORS[type(op)], self(left), self(right))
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

    def _call(self, name: str, arguments: list[ast.expr]) -> Expression:
        match name, arguments:
            case "I", [inner]:
                return self(inner)
            case "log", [inner, base]:
                return ("divide", ("log", self(inner)), ("log", self(base)))
            case "Q", [ast.Constant(value=str() as column)]:
                return column
            case _, [inner] if name in _DDOF and self.measure:
                expression = self(inner)
                return _standardise(expression, self.measure(expression), _DDOF[name])
        function = name.removeprefix("np.").removeprefix("numpy.")
        function = _SYNONYMS.get(function, function)
        if function not in FUNCTIONS or FUNCTIONS[function][1] != len(arguments):
            raise NotDataError
        return (function, *[self(each) for each in arguments])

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
