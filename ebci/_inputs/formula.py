"""From the text of a formula to a plan. formulaic only parses it: no row goes through it."""

import ast
import re
import sys
from collections.abc import Collection, Mapping
from functools import lru_cache
from keyword import iskeyword
from types import FrameType
from typing import Any

from ebci._inputs.computed import Computed, run
from ebci._inputs.expressions import columns_of
from ebci._inputs.factors import Category, Number, Numeric
from ebci._inputs.plan import Plan
from ebci._inputs.reader import Reader
from ebci._inputs.syntax import NotDataError, Translator, called, dotted
from ebci._utils.extras import needs

_STRING = r"""'[^']*'|"[^"]*\""""
_QUOTED = re.compile(
    rf"{_STRING}|`([^`]+)`|(?<![\w.])(class|yield|return|pass|from|global)(?![\w.])"
)
_CARET = re.compile(rf"({_STRING})|\^")
_DOT = re.compile(r"(?<![\w.)\]])\.(?![\w.])")
_PLACEHOLDER = re.compile(r"_column_[0-9a-f]+_")
_TREATMENT = ("Treatment", "contr.treatment")

Terms = tuple[tuple[tuple[str, str], ...], ...]
"""For each term, its factors: the text of each, and "lookup", "literal" or "python"."""


def plan_formula(formula: str, others: Collection[str], reader: Reader | None) -> Plan:
    """`others` are the columns that `.` stands for.

    With a reader, terms may use the caller's variables and functions. Without, no code is run.
    """
    return _Planner(formula, reader).plan(others)


class _Planner:
    def __init__(self, formula: str, reader: Reader | None) -> None:
        self._formula = formula
        self._reader = reader
        self._quoted: dict[str, str] = {}
        # Placeholders let any name pass as Python, even inside a function.
        self._text = _QUOTED.sub(self._placeholder, formula)
        self._scope: dict[str, Any] = {}
        if reader is not None and ("(" in self._text or "{" in self._text):
            table = reader.data(formula)
            words = re.findall(r"\w+", self._text)
            self._scope = _caller_variables([word for word in words if word not in table])
        columns, measure = (reader.data(formula), reader.evaluate) if reader else ((), None)
        self._translate = Translator(self._quoted, columns, self._scope, measure)

    def plan(self, others: Collection[str]) -> Plan:
        left, _ = self._parse(("_",))
        if len(left) != 1 or len(left[0]) != 1 or left[0][0][1] == "literal":
            raise self._error("needs one column left of the ~; put arithmetic inside I(...)")
        response = self._single(*left[0][0])
        dot = [self._quote(name) for name in others if name not in response.columns]
        _, right = self._parse(tuple(dot) if _DOT.search(self._text) else ("_",))
        constant = (("1", "literal"),)
        offsets = [term[0][0] for term in right if len(term) == 1 and _is_offset(term[0][0])]
        special = {constant, *(((text, "python"),) for text in offsets)}
        terms = [term for term in right if term not in special]
        parts = list(dict.fromkeys(part for term in terms for part in term))
        offset = None
        if offsets:
            inner = [text.removeprefix("offset") for text in offsets]
            offset = self._single(ast.unparse(_tree(" + ".join(inner))), "python")
        return Plan(
            tuple(self._factor(*part) for part in parts),
            tuple(tuple(map(parts.index, term)) for term in terms),
            constant in right,
            response,
            offset,
        )

    def _parse(self, dot: tuple[str, ...]) -> tuple[Terms, Terms]:
        try:
            return _parse(self._text, dot)
        except (SyntaxError, ValueError) as error:
            cause = self._restore(str(error).partition("\n")[0]).rstrip(".")
            raise self._error(
                f"cannot be read ({cause}). Write it like 'y ~ x + log(pop)', with backticks "
                "around names that hold spaces or signs"
            ) from None

    def _factor(self, text: str, kind: str) -> Numeric | Category:
        if kind == "lookup":
            name = self._quoted.get(text, text)
            return Number(name, name)
        if kind == "literal":
            raise self._error(f"multiplies a term by {text}; write that as I({text} * x)")
        if _is_offset(text):
            raise self._error("has an offset inside an interaction; multiply inside offset(...)")
        tree = _tree(text)
        if isinstance(tree, ast.Call) and called(tree) in ("C", "factor") and tree.args:
            return self._category(tree)
        factor = self._numeric(tree)
        if isinstance(factor, Computed) and factor.gives_labels:
            return Category(factor.name, factor)
        return factor

    def _single(self, text: str, kind: str) -> Numeric:
        factor = self._factor(text, kind)
        if isinstance(factor, Category) or factor.names(True) != [factor.name]:
            raise self._error(f"uses {factor.name} where one column of numbers belongs")
        return factor

    def _numeric(self, tree: ast.expr) -> Numeric:
        name = self._name(tree)
        try:
            expression = self._translate(tree)
        except NotDataError:
            return self._computed(name, tree)
        if not columns_of(expression):
            raise self._error(f"has the term {name}, which uses no column of the table")
        return Number(name, expression)

    def _computed(self, name: str, tree: ast.expr) -> Computed:
        table = self._allow_code(name).data(name)
        words = dict.fromkeys(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
        functions = {called(node) for node in ast.walk(tree)}
        variables = {word: self._quoted.get(word, word) for word in words if word not in functions}
        columns = {word: column for word, column in variables.items() if column in table}
        if not columns:
            for word in variables.keys() - self._scope.keys() - {"np"}:
                table[variables[word]]  # raises, and suggests the nearest name
            raise self._error(f"has the term {name}, which uses no column of the table")
        scope = {word: self._scope[word] for word in words if word in self._scope}
        return Computed.learn(name, ast.unparse(tree), columns, scope, table)

    def _category(self, call: ast.Call) -> Category:
        name = self._name(call)
        options = dict(zip(("contrasts",), call.args[1:], strict=False))
        options |= {keyword.arg or "": keyword.value for keyword in call.keywords}
        if len(call.args) > 2 or options.keys() - {"contrasts", "levels"}:
            raise self._error(f"has the term {name}, but C takes only contrasts and levels")
        order = tuple(self._value(options["levels"], name)) if "levels" in options else ()
        source = self._numeric(call.args[0])
        coding = options.get("contrasts")
        if coding is None or dotted(coding) in _TREATMENT:
            return Category(name, source, preferred=order)
        if isinstance(coding, ast.Call) and called(coding) in _TREATMENT:
            given = [*coding.args, *(keyword.value for keyword in coding.keywords)]
            base = tuple(self._value(each, name) for each in given[:1])
            return Category(name, source, preferred=base + order, base=base)
        contrasts = self._value(coding, name)
        contrasts = contrasts() if isinstance(contrasts, type) else contrasts
        if not hasattr(contrasts, "get_coding_matrix"):
            raise self._error(f"has the term {name}, whose contrasts are not such as contr.sum")
        return Category(name, source, preferred=order, contrasts=contrasts)

    def _value(self, node: ast.expr, term: str) -> Any:
        try:
            return ast.literal_eval(node)
        except ValueError:
            self._allow_code(term)
        try:
            return run(ast.unparse(node), self._scope, {})
        except Exception as error:
            raise ValueError(f"The term {term} failed: {error}") from error

    def _allow_code(self, term: str) -> Reader:
        if self._reader is None:
            raise self._error(
                f"has the term {term}, which works only on a table in memory, from Python. Add it "
                "as a column, or write it with arithmetic and functions such as log, as in "
                "x + I(x**2)"
            )
        return self._reader

    def _placeholder(self, match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return self._quote(name) if name else match[0]

    def _quote(self, name: str) -> str:
        if name.isidentifier() and name.isascii() and not iskeyword(name):
            return name
        placeholder = f"_column_{name.encode().hex()}_"
        self._quoted[placeholder] = name
        return placeholder

    def _name(self, tree: ast.expr) -> str:
        text = ast.unparse(tree)
        return self._quoted.get(text) or self._restore(text)

    def _restore(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda match: f"`{self._quoted.get(match[0], match[0])}`", text)

    def _error(self, problem: str) -> ValueError:
        return ValueError(f"The formula {self._formula!r} {problem}.")


def _is_offset(text: str) -> bool:
    return text.startswith("offset(")


def _tree(text: str) -> ast.expr:
    """As in R, ^ is a power."""
    return ast.parse(_CARET.sub(lambda match: match[1] or "**", text), mode="eval").body


@lru_cache(maxsize=64)
def _parse(text: str, dot: tuple[str, ...]) -> tuple[Terms, Terms]:
    with needs("formula", "A formula"):
        from formulaic import Formula, SimpleFormula
        from formulaic.errors import FormulaicError

    try:
        parsed = Formula(text, _context={"__formulaic_variables_available__": dot})
    except FormulaicError as error:
        raise ValueError(str(error)) from None
    sides = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, SimpleFormula) for side in sides):
        raise ValueError("it needs a column left of the ~, and no |")
    left, right = (
        tuple(tuple((each.expr, each.eval_method.value) for each in term.factors) for term in side)
        for side in (parsed.lhs, parsed.rhs)
    )
    return left, right


def _caller_variables(words: Collection[str]) -> dict[str, Any]:
    """What these names mean in the nearest frame outside this package."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "ebci":
        frame = frame.f_back
    scopes: tuple[Mapping[str, Any], ...] = (frame.f_globals, frame.f_locals) if frame else ()
    return {word: scope[word] for scope in scopes for word in words if word in scope}
