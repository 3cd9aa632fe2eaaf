"""From the text of a formula to a design. formulaic parses it; no row goes through it."""

import ast
import re
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from types import FrameType
from typing import Any

from formulaic import Formula, SimpleFormula
from formulaic.parser import DefaultFormulaParser

from ebci._inputs.computed import Computed, run
from ebci._inputs.design import Design
from ebci._inputs.expressions import NotDataError, Translator, as_python, called, quote, unquote
from ebci._inputs.factors import Category, Factor, Number, Numeric, single_column
from ebci._inputs.layout import Layout
from ebci._inputs.reader import Reader
from ebci._inputs.tables import Table

MAX_PRODUCTS = 20_000
_DOT = re.compile(r"(?<![\w.)\]])\.(?![\w.])")
_TREATMENT = ("Treatment", "contr.treatment")


class Planner:
    """Reads a formula. Terms may run code or use the caller's names if the reader has a table."""

    def __init__(self, formula: str, reader: Reader) -> None:
        self._formula, self._reader, self._text = formula, reader, as_python(formula)
        self._translate = Translator()
        if reader.data is not None:
            scope = _caller_variables(set(re.findall(r"\w+", self._text)), reader.table)
            self._translate = Translator(
                reader.table, scope, lambda e: single_column(Number(str(e), e), reader)
            )

    def plan(self, layout: Layout, others: Collection[str]) -> Layout:
        """`layout` with the formula's columns. `others` are those that `.` stands for."""
        try:
            return self._plan(layout, others)
        except (RecursionError, MemoryError):
            raise self._error("is nested too deeply") from None
        except SyntaxError as error:
            raise self._error(f"cannot be read ({error.msg})") from None

    def _plan(self, layout: Layout, others: Collection[str]) -> Layout:
        parsed = self._parse(("_",))
        left = [factor for term in parsed.lhs for factor in term.factors]
        if len(left) != 1:
            raise self._error("needs one column left of the ~; put arithmetic inside I(...)")
        response = self._single(self._factor(left[0]))
        if _DOT.search(self._text):
            parsed = self._parse(tuple(quote(n) for n in others if n not in response.columns))
        right = {str(term): term.factors for term in parsed.rhs}
        intercept = right.pop("1", None) is not None and layout.intercept
        sources = {**layout.sources, layout.roles[0]: response}
        offsets = [k for k, v in right.items() if len(v) == 1 and v[0].expr.startswith("offset(")]
        if total := " + ".join(right.pop(key)[0].expr.removeprefix("offset") for key in offsets):
            sources["offset"] = self._single(self._python(ast.parse(total, mode="eval").body))
        parts = {factor.expr: factor for term in right.values() for factor in term}
        position = {text: (at, True) for at, text in enumerate(parts)}
        terms = tuple(tuple(position[each.expr] for each in term) for term in right.values())
        design = Design(tuple(map(self._factor, parts.values())), terms, True)
        return Layout(sources, intercept, design, None, self._formula)

    def _parse(self, dot: tuple[str, ...]) -> Any:
        try:
            return _parse(self._text, dot)
        except Exception as error:  # formulaic raises many kinds
            if re.search(r"\(\s*1\s*\|", self._formula):
                raise self._error(
                    "has a random effect. Leave it out: `units` takes the unit as an argument of "
                    "its own, and a category or by= gives each group its own baseline"
                ) from None
            cause = unquote(str(error).partition("\n")[0]).rstrip(".")
            raise self._error(
                f"cannot be read ({cause}). Write it like 'y ~ x + log(pop)', with backticks "
                "around names that hold spaces or signs"
            ) from None

    def _factor(self, parsed: Any) -> Factor:
        text = parsed.expr
        if parsed.eval_method.value == "lookup":
            return Number(unquote(text), unquote(text))
        if parsed.eval_method.value == "literal":
            raise self._error(f"has {text} in place of a column; write a product as I({text} * x)")
        if text.startswith("offset("):
            raise self._error("has an offset inside an interaction; multiply inside offset(...)")
        return self._python(ast.parse(text, mode="eval").body)

    def _python(self, tree: ast.expr) -> Factor:
        if isinstance(tree, ast.Call) and called(tree) in ("C", "factor"):
            return self._category(tree)
        factor = self._numeric(tree)
        if isinstance(factor, Computed) and factor.gives_labels:
            return Category(factor.name, factor)
        return factor

    def _single(self, factor: Factor) -> Numeric:
        if isinstance(factor, Category) or factor.names(True) != [factor.name]:
            raise self._error(f"uses {factor.name} where one column of numbers belongs")
        return factor

    def _numeric(self, tree: ast.expr) -> Numeric:
        name = unquote(ast.unparse(tree))
        with suppress(NotDataError):
            if (number := Number(name, self._translate(tree))).columns:
                return number
            raise self._error(f"has the term {name}, which uses no column of the table")
        self._allow_code(name)
        table, scope = self._reader.table, self._translate.scope
        functions = {called(node) for node in ast.walk(tree)}
        words = dict.fromkeys(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
        variables = [word for word in words if word not in functions and unquote(word) in table]
        if not variables:
            for word in words.keys() - functions - scope.keys() - {"np"}:
                table[unquote(word)]  # raises, and suggests the nearest name
            raise self._error(f"has the term {name}, which uses no column of the table")
        # The caller's `I = np.eye(n)` or `bs = 32` must not hide the function of that name.
        used = [w for w in words if w in scope and (callable(scope[w]) or w not in functions)]
        return Computed(tree, variables, {word: scope[word] for word in used}, self._reader)

    def _category(self, call: ast.Call) -> Category:
        name = unquote(ast.unparse(call))
        given = dict(zip(("data", "contrasts", ""), call.args, strict=False))
        given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
        starred = any(isinstance(each, ast.Starred) for each in call.args)
        if starred or "data" not in given or given.keys() - {"data", "contrasts", "levels"}:
            raise self._error(f"has the term {name}, but C takes a column, contrasts and levels")
        source = self._single(self._numeric(given["data"]))
        order = self._value(given["levels"], name) if "levels" in given else ()
        if isinstance(order, str) or not isinstance(order, Collection):
            raise self._error(f"has the term {name}, whose levels are not a list")
        coding, base, contrasts = given.get("contrasts"), (), None
        if isinstance(coding, ast.Call) and called(coding) in _TREATMENT:
            arguments = [*coding.args, *(keyword.value for keyword in coding.keywords)]
            base = tuple(self._value(each, name) for each in arguments[:1])
        elif coding is not None and ast.unparse(coding) not in _TREATMENT:
            self._allow_code(name)
            contrasts = self._value(coding, name)
        return Category(name, source, preferred=(*base, *order), base=base, contrasts=contrasts)

    def _value(self, node: ast.expr, term: str) -> Any:
        with suppress(ValueError, TypeError):
            return ast.literal_eval(node)
        self._allow_code(term)
        return run(ast.unparse(node), self._translate.scope, {})

    def _allow_code(self, term: str) -> None:
        if self._reader.data is None:
            raise self._error(
                f"has the term {term}, which works only on a table in memory, from Python. Add it "
                "as a column, or write it with arithmetic and functions such as log, as in "
                "x + I(x**2)"
            )

    def _error(self, problem: str) -> ValueError:
        return ValueError(f"The formula {self._formula!r} {problem}.")


@lru_cache(maxsize=64)
def _parse(text: str, dot: tuple[str, ...]) -> Any:
    if _count_products(DefaultFormulaParser().get_ast(text), len(dot)) > MAX_PRODUCTS:
        raise ValueError(f"multiplying it out would take over {MAX_PRODUCTS:,} products")
    parsed = Formula(text, _context={"__formulaic_variables_available__": dot})
    if not all(isinstance(getattr(parsed, side, None), SimpleFormula) for side in ("lhs", "rhs")):
        raise ValueError("it needs a column left of the ~, and no |")
    return parsed


def _count_products(node: Any, dot: int) -> float:
    """A bound on the terms of a parsed formula, whose number can grow exponentially."""
    if not hasattr(node, "operator"):
        return 1
    symbol = node.operator.symbol
    counts: list[float] = [_count_products(each, dot) for each in node.args]
    if symbol == "**":
        power = max(map(float, re.findall(r"\d+", str(node.args[1]))), default=1.0)
        return float(min(counts[0], MAX_PRODUCTS) ** min(power, 64) * power)
    if symbol in ("*", "/", "in", ":"):
        return counts[0] * counts[1] + (0 if symbol == ":" else sum(counts))
    return dot if symbol == "." else sum(counts)


def _caller_variables(words: set[str], table: Table) -> dict[str, Any]:
    """What the words that name no column mean in the nearest frame outside this package."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "ebci":
        frame = frame.f_back
    scopes = (frame.f_globals, frame.f_locals) if frame else ()
    return {w: scope[w] for scope in scopes for w in words if w in scope and w not in table}
