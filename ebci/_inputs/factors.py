"""The ingredients of covariates: numbers and categories, as a formula names them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ebci._inputs import expressions
from ebci._inputs.expressions import Expression, columns_of, evaluate
from ebci._inputs.keys import Keys
from ebci._inputs.labels import Coded, as_text, normalise
from ebci._inputs.reader import Reader
from ebci._types import Column, Mask


class Columns(Protocol):
    def __getitem__(self, name: str, /) -> Any: ...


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


@dataclass(frozen=True)
class Number:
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

    def names(self, full: bool) -> list[str]:
        return [self.name]

    def expand(self, arrays: Sequence[Column], full: bool) -> list[Column]:
        return [evaluate(self.expression, dict(zip(self.columns, arrays, strict=True)))]

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "value": self.expression}


@dataclass(frozen=True)
class Category:
    """Labels, which become indicators. The base level is the first of `preferred` that occurs."""

    name: str
    source: Expression
    levels: Keys
    preferred: tuple[Any, ...] = ()
    width = 1

    @property
    def columns(self) -> tuple[str, ...]:
        return columns_of(self.source)

    def code(self, reader: Reader, table: Columns) -> Coded:
        if isinstance(self.source, str):
            return reader.labels([table[self.source]], [self.name])
        number = Number(self.name, self.source)
        return reader.labels(number.expand(number.read(reader, table)[0], True), [self.name])

    def read(self, reader: Reader, table: Columns) -> tuple[list[Column], Mask | None]:
        codes, unseen = self.levels.find(self.code(reader, table), [self.name])
        return [codes], unseen

    def merged(self, other: "Category") -> "Category":
        preferred = self.preferred if self.preferred == other.preferred else ()
        return replace(self, levels=self.levels + other.levels, preferred=preferred)

    def _shown(self, full: bool) -> list[int]:
        """The levels that get an indicator."""
        order = list(range(len(self.levels)))
        if self.preferred and order:
            labels = normalise(np.array(self.preferred, object))[0]
            first = [at for at in self.levels.positions([labels], [self.name]) if at >= 0]
            order = list(dict.fromkeys(first + order))
        # One column stays even for a single level: it carries the missing values.
        return order if full or len(order) == 1 else order[1:]

    def names(self, full: bool) -> list[str]:
        labels = as_text(self.levels.columns[0])
        mark = "" if full else "T."
        return [f"{self.name}[{mark}{labels[at]}]" for at in self._shown(full)] or [self.name]

    def expand(self, arrays: Sequence[Column], full: bool) -> list[Column]:
        (codes,) = arrays
        shown = np.array(self._shown(full) or [-2], np.int32)
        indicators = (codes == shown[:, None]).astype(np.float64)
        indicators[:, codes < 0] = np.nan
        return list(indicators)

    def to_json(self) -> dict[str, Any]:
        order = self._shown(True)
        stored = {"name": self.name, "value": self.source, "levels": self.levels.to_json()}
        return stored if order == sorted(order) else {**stored, "order": order}


def factor_from_json(stored: dict[str, Any]) -> Factor:
    name, value = str(stored["name"]), expressions.from_json(stored["value"])
    if "levels" not in stored:
        return Number(name, value)
    levels = Keys.from_json(stored["levels"])
    order = np.array(stored.get("order", []), np.intp)
    return Category(name, value, levels, tuple(levels.columns[0][order].tolist()))
