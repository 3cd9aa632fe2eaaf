"""The ingredients of covariates: numbers, categories, and terms that run code."""

import ast
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np

from ebci._inputs.expressions import Expression, checked, columns_of, evaluate
from ebci._inputs.keys import Keys
from ebci._inputs.labels import as_cells, as_text, normalise
from ebci._inputs.reader import Reader
from ebci._inputs.syntax import Translator, as_python
from ebci._inputs.tables import Table, nearest_name, quoted
from ebci._utils.types import Column

if TYPE_CHECKING:  # it imports formulaic, which a loaded model does not need
    from ebci._inputs.computed import Computed


@dataclass(frozen=True)
class Number:
    """A column of numbers, or arithmetic on some."""

    name: str
    expression: Expression
    spans_intercept = False

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return columns_of(self.expression)

    @property
    def width(self) -> int:
        return len(self.columns)

    def read(self, reader: Reader, table: Table) -> list[Column]:
        return [reader.numbers(table[name], name) for name in self.columns]

    def values(self, reader: Reader, table: Table) -> Any:
        """One value for each row. A bare column keeps its own type."""
        if isinstance(self.expression, str):
            return table[self.expression]
        return self.expand(self.read(reader, table), True)[0]

    def names(self, full: bool) -> list[str]:
        return [self.name]

    def expand(self, arrays: Sequence[Column], full: bool) -> list[Column]:
        return [evaluate(self.expression, dict(zip(self.columns, arrays, strict=True)))]


@dataclass(frozen=True, eq=False)
class Category:
    """Labels, which become indicators. The base level is the first of `preferred` that occurs.

    `base` holds the base level if the user chose one, and `contrasts` are formulaic's, if the user
    chose those.
    """

    name: str
    source: "Numeric"
    levels: Keys = field(default_factory=lambda: Keys([np.empty(0, object)]))
    preferred: tuple[Any, ...] = ()
    base: tuple[Any, ...] = ()
    contrasts: Any = None
    width, spans_intercept = 1, True

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    def read(self, reader: Reader, table: Table) -> list[Column]:
        return [reader.find(self.levels, [self.source.values(reader, table)], [self.name])]

    def __add__(self, other: "Category") -> "Category":
        pairs = zip(self.preferred, other.preferred, strict=False)
        shared = tuple(label for label, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        return replace(self, levels=self.levels + other.levels, preferred=shared)

    def check_base(self) -> None:
        if self.base and len(self.levels) and not self._positions(self.base):
            levels = quoted(as_text(self.levels.columns[0]).tolist())
            raise ValueError(
                f"The base level of {self.name} is in no complete row. Choose one of: {levels}."
            )

    def _positions(self, labels: Sequence[Any]) -> list[int]:
        if not (labels and len(self.levels)):
            return []
        cells = normalise(as_cells(list(labels)))[0]
        return [at for at in self.levels.positions([cells], [self.name]) if at >= 0]

    @cached_property
    def order(self) -> list[int]:
        """The positions of the levels, from the base level on."""
        return list(dict.fromkeys([*self._positions(self.preferred), *range(len(self.levels))]))

    def drops_base(self, full: bool) -> bool:
        # One column stays even for a single level: it carries the missing values.
        return not full and len(self.levels) > 1

    @cached_property
    def _codings(self) -> list[Any]:
        """The contrasts as frames with a row for each level: without and with the base level."""
        from formulaic.transforms import encode_contrasts

        labels = self.levels.columns[0][self.order]
        try:
            return [
                encode_contrasts(labels, self.contrasts, levels=labels, reduced_rank=reduced)
                for reduced in (self.drops_base(False), False)
            ]
        except Exception as error:
            raise ValueError(f"The contrasts of {self.name} failed: {error}") from error

    def names(self, full: bool) -> list[str]:
        labels = list(as_text(self.levels.columns[0])[self.order])
        if labels and self.contrasts is not None:
            labels = list(self._codings[full].columns)
        elif self.drops_base(full):
            labels = [f"T.{each}" for each in labels[1:]]
        return [f"{self.name}[{label}]" for label in labels] or [self.name]

    def expand(self, arrays: Sequence[Column], full: bool) -> list[Column]:
        (codes,) = arrays
        shown = np.array(self.order or [-1], np.int32)
        if self.order and self.contrasts is not None:
            columns = self._codings[full].to_numpy(np.float64).T[:, np.argsort(shown)[codes]]
        else:
            columns = (codes == shown[int(self.drops_base(full)) :, None]).astype(np.float64)
        if codes.min(initial=0) < 0:
            columns[:, codes < 0] = np.nan
        return list(columns)


Numeric: TypeAlias = Union[Number, "Computed"]
Factor: TypeAlias = Numeric | Category
"""A factor takes `width` of the arrays in `Rows.factors`, and `expand` makes from them the
covariates that `names` lists. Unless `full`, a category leaves out its base level."""


def bare_column(factor: Factor) -> str | None:
    """The column's name, if the factor is nothing more than that."""
    if isinstance(factor, Number) and isinstance(factor.expression, str):
        return factor.expression
    return None


def single_column(factor: Numeric, reader: Reader) -> Column:
    """The values of a role, such as the response, in the reader's table."""
    return reader.numbers(factor.values(reader, reader.data(factor.name)), factor.name)


def parse_role(text: str, columns: Collection[str]) -> Number:
    """What `se="..."` means in a table with these columns: a name, or else arithmetic on some."""
    if text not in columns:
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            tree = ast.parse(as_python(text).strip(), mode="eval").body
            number = Number(text, checked(Translator(columns)(tree)))
            # "std-er" is a misspelt name, and no difference.
            unknown = any(name not in columns for name in number.columns)
            if number.columns and not (unknown and nearest_name(text, columns, 0.85)):
                return number
    return Number(text, text)
