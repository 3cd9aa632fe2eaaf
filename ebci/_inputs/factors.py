"""The ingredients of covariates: numbers, categories, and terms that run code."""

import ast
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np

from ebci._inputs.coding import Coded, declared_order, holds_labels, is_categorical
from ebci._inputs.expressions import Expression, Translator, as_python, columns_of, evaluate
from ebci._inputs.labels import Keys, as_cells, as_text, normalise
from ebci._inputs.reader import Reader
from ebci._inputs.tables import Columns, nearest_name, quoted
from ebci._utils.numeric import TextError, reads_as_number
from ebci._utils.types import Column

if TYPE_CHECKING:  # it imports formulaic, which a loaded model does not need
    from ebci._inputs.computed import Computed

MAX_LEVELS = 10_000
_FEW_LEVELS = 20


class Number:
    """A column of numbers, or arithmetic on some."""

    spans_intercept = False

    def __init__(self, name: str, expression: Expression) -> None:
        self.name, self.expression, self.columns = name, expression, columns_of(expression)
        self.width = len(self.columns)

    def read(self, reader: Reader, table: Columns) -> list[Column]:
        return [reader.numbers(table[name], name) for name in self.columns]

    def names(self, full: bool) -> list[str]:
        return [self.name]

    def expand(self, arrays: Sequence[Column], full: bool) -> list[Column]:
        return [evaluate(self.expression, dict(zip(self.columns, arrays, strict=True)))]


@dataclass(eq=False)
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

    def __post_init__(self) -> None:
        _check_levels(self.name, len(self.levels))
        self.columns = self.source.columns

    def read(self, reader: Reader, table: Columns) -> list[Column]:
        return [reader.find(self.levels, [_values(self.source, reader, table)], [self.name])]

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
        cells = normalise(as_cells(list(labels)))[0]
        return [at for at in self.levels.find([cells], [self.name]) if at >= 0]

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


def _values(factor: Numeric, reader: Reader, table: Columns) -> Any:
    """One value for each row, or a scalar for all. A bare column keeps its own type."""
    if (name := bare_column(factor)) is not None:
        return table[name]
    (values,) = factor.expand(factor.read(reader, table), True)
    return values[0] if len(values) == 1 else values


def single_column(factor: Numeric, reader: Reader) -> Column:
    """The values of a role, such as the response, in the reader's table."""
    return reader.numbers(_values(factor, reader, reader.table), factor.name)


def parse_role(text: str, columns: Collection[str]) -> Number:
    """What `se="..."` means in a table with these columns: a name, or else arithmetic on some."""
    if text not in columns:
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            tree = ast.parse(as_python(text).strip(), mode="eval").body
            number = Number(text, Translator(columns)(tree))
            # "std-er" is a misspelt name, and no difference.
            unknown = any(name not in columns for name in number.columns)
            if number.columns and not (unknown and nearest_name(text, columns, 0.85)):
                return number
    return Number(text, text)


def as_category(factor: Factor, reader: Reader, table: Columns) -> tuple[Category, Coded] | None:
    """The factor as a category and its rows' labels; None if it holds numbers."""
    if not (isinstance(factor, Category) or bare_column(factor)):
        return None
    category = factor if isinstance(factor, Category) else Category(factor.name, factor)
    column = _values(category.source, reader, table)
    if category is not factor and not holds_labels(column):
        return None
    coded = reader.labels([column], [category.name])
    if category is not factor and not is_categorical(column):
        _refuse_numbers_as_text(category.name, coded.labels[0])
    _check_levels(category.name, len(coded.labels[0]))
    return replace(category, preferred=(*category.preferred, *declared_order(column))), coded


def _refuse_numbers_as_text(name: str, labels: Column) -> None:
    """One stray word makes a column of measurements text; it must not become a category."""
    texts = [str(label) for label in labels[:1000]]
    words = [text for text in texts if not reads_as_number(text.replace(",", "."))]
    fractions = [text for text in set(texts) - set(words) if "." in text or "," in text]
    if len(fractions) > len(texts) / 2 and (words or len(texts) > _FEW_LEVELS):
        raise TextError(
            f"{name} looks like numbers, but holds the text {(words or texts)[0]!r:.60}. Convert "
            f"it to numbers, or write C({name}) in a formula if it is a category."
        )


def _check_levels(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise ValueError(
            f"The category {name} has at least {count:,} levels, and the limit is {MAX_LEVELS:,}. "
            "If it is an identifier, leave it out of the covariates; if it holds numbers, convert "
            "it; otherwise merge its levels, or use by= to fit each level on its own."
        )
