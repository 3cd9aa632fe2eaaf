"""The ingredients of covariates: numbers and categories, as a formula names them."""

from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from ebci._inputs import expressions
from ebci._inputs.coding import Coded
from ebci._inputs.expressions import Expression, columns_of, evaluate
from ebci._inputs.keys import Keys
from ebci._inputs.labels import as_cells, as_text, normalise
from ebci._inputs.reader import Reader
from ebci._inputs.tables import Columns
from ebci._utils.types import Column, Mask


class Factor(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that it reads."""

    @property
    def width(self) -> int:
        """How many arrays `read` returns."""

    def read(self, reader: Reader, table: Columns) -> tuple[list[Column], Mask | None]:
        """Its share of `Rows.factors`, and a mask if some rows have a level that is new to it."""

    def names(self, full: bool) -> list[str]:
        """Its covariates. Unless `full`, a category leaves out its base level."""

    def expand(self, arrays: Sequence[Column], full: bool) -> list[Column]: ...

    def to_json(self) -> dict[str, Any]: ...


class Numeric(Factor, Protocol):
    """A factor that is no category, though a category can be made of it."""

    def labels(self, reader: Reader, table: Columns) -> Any: ...


class Number(NamedTuple):
    """A column of numbers, or arithmetic on some."""

    name: str
    expression: Expression

    @property
    def columns(self) -> tuple[str, ...]:
        return columns_of(self.expression)

    @property
    def width(self) -> int:
        return len(self.columns)

    def read(self, reader: Reader, table: Columns) -> tuple[list[Column], None]:
        return [reader.numbers(table[name], name) for name in self.columns], None

    def labels(self, reader: Reader, table: Columns) -> Any:
        if isinstance(self.expression, str):
            return table[self.expression]
        return self.expand(self.read(reader, table)[0], True)[0]

    def names(self, full: bool) -> list[str]:
        return [self.name]

    def expand(self, arrays: Sequence[Column], full: bool) -> list[Column]:
        return [evaluate(self.expression, dict(zip(self.columns, arrays, strict=True)))]

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "value": self.expression}


def refuse_to_save(term: str) -> NoReturn:
    raise ValueError(
        f"The model cannot be saved, because its term {term} needs Python code and a model file "
        "holds only data. Add the term to the table as columns and fit again, or use pickle."
    )


def bare_column(factor: Factor) -> str | None:
    """The column's name, if the factor is nothing more than that."""
    if isinstance(factor, Number) and isinstance(factor.expression, str):
        return factor.expression
    return None


def single_column(factor: Numeric, reader: Reader) -> Column:
    """The values of a response or an offset."""
    if (name := bare_column(factor)) is not None:
        return reader.numbers(reader.data(name)[name], name)
    return factor.expand(factor.read(reader, reader.data(factor.name))[0], True)[0]


class Category:
    """Labels, which become indicators. The base level is the first of `preferred` that occurs.

    `base` holds the base level if the user chose one, and `contrasts` are formulaic's, if the user
    chose those.
    """

    width = 1

    def __init__(
        self,
        name: str,
        source: Numeric,
        levels: Keys | None = None,
        preferred: tuple[Any, ...] = (),
        base: tuple[Any, ...] = (),
        contrasts: Any = None,
    ) -> None:
        self.name = name
        self.source = source
        self.levels = Keys([np.empty(0, object)]) if levels is None else levels
        self.preferred = preferred
        self.base = base
        self.contrasts = contrasts

    def having(self, levels: Keys, preferred: tuple[Any, ...]) -> "Category":
        return Category(self.name, self.source, levels, preferred, self.base, self.contrasts)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.source.columns

    def code(self, reader: Reader, table: Columns) -> Coded:
        return reader.labels([self.source.labels(reader, table)], [self.name])

    def read(self, reader: Reader, table: Columns) -> tuple[list[Column], Mask | None]:
        codes, unseen = reader.find(self.levels, [self.source.labels(reader, table)], [self.name])
        return [codes], unseen

    def merged(self, other: "Category") -> "Category":
        pairs = zip(self.preferred, other.preferred, strict=False)
        shared = takewhile(lambda pair: pair[0] == pair[1], pairs)
        return self.having(self.levels + other.levels, tuple(label for label, _ in shared))

    def check_base(self) -> None:
        if self.base and len(self.levels) and not self._positions(self.base):
            levels = ", ".join(as_text(self.levels.columns[0][:12]))
            raise ValueError(
                f"The base level of {self.name} is in no complete row. Choose one of: {levels}."
            )

    def _positions(self, labels: Sequence[Any]) -> list[int]:
        if not (labels and len(self.levels)):
            return []
        cells = normalise(as_cells(list(labels)))[0]
        return [at for at in self.levels.positions([cells], [self.name]) if at >= 0]

    @cached_property
    def _order(self) -> list[int]:
        return list(dict.fromkeys([*self._positions(self.preferred), *range(len(self.levels))]))

    def _is_reduced(self, full: bool) -> bool:
        # One column stays even for a single level: it carries the missing values.
        return not full and len(self.levels) > 1

    @cached_property
    def _coding(self) -> Any:
        return self.contrasts.get_coding_matrix(list(as_text(self.levels.columns[0])[self._order]))

    def names(self, full: bool) -> list[str]:
        labels = list(as_text(self.levels.columns[0])[self._order])
        if self._is_reduced(full):
            labels = [f"T.{each}" for each in labels[1:]]
            labels = list(self._coding.columns) if self.contrasts else labels
        return [f"{self.name}[{label}]" for label in labels] or [self.name]

    def expand(self, arrays: Sequence[Column], full: bool) -> list[Column]:
        (codes,) = arrays
        shown = np.array(self._order or [-1], np.int32)
        reduced = self._is_reduced(full)
        if reduced and self.contrasts:
            columns = self._coding.to_numpy(np.float64).T[:, np.argsort(shown)[codes]]
        else:
            columns = (codes == shown[int(reduced) :, None]).astype(np.float64)
        columns[:, codes < 0] = np.nan
        return list(columns)

    def to_json(self) -> dict[str, Any]:
        if self.contrasts or not isinstance(self.source, Number):
            refuse_to_save(self.name)
        stored = {**self.source.to_json(), "name": self.name, "levels": self.levels.to_json()}
        return stored if self._order == sorted(self._order) else {**stored, "order": self._order}


def number_from_json(stored: dict[str, Any]) -> Number:
    return Number(str(stored["name"]), expressions.from_json(stored["value"]))


def factor_from_json(stored: dict[str, Any]) -> Factor:
    number = number_from_json(stored)
    if "levels" not in stored:
        return number
    levels = Keys.from_json(stored["levels"])
    order = np.array(stored.get("order", []), np.intp)
    return Category(number.name, number, levels, tuple(levels.columns[0][order].tolist()))
