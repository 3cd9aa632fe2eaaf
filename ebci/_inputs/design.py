"""How covariates are made from factors, and the limits on their number."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, combinations, product
from math import prod
from typing import Any, TypeAlias

import numpy as np

from ebci._inputs.expressions import evaluate
from ebci._inputs.factors import Category, Factor, Number, bare_column, factor_from_json
from ebci._inputs.reader import Reader
from ebci._inputs.tables import Columns
from ebci._utils.types import Column, Mask

MAX_LEVELS = 1000
MAX_COVARIATES = 2000

Term: TypeAlias = tuple[tuple[int, bool], ...]
"""A product of factors: the position of each, and whether all its levels get an indicator."""


class Design:
    """The covariates, without the intercept. `named`: a table holds their columns by name."""

    def __init__(
        self, factors: tuple[Factor, ...] = (), terms: tuple[Term, ...] = (), named: bool = False
    ) -> None:
        self.factors = factors
        self.terms = terms
        self.named = named
        for category in self.categories:
            check_levels(category.name, len(category.levels))
        widths = {part: len(self.factors[part[0]].names(part[1])) for part in self._parts}
        check_covariates(sum(prod(widths[part] for part in term) for term in self.terms))

    @cached_property
    def _parts(self) -> set[tuple[int, bool]]:
        return {part for term in self.terms for part in term}

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(
            ":".join(reversed(names))
            for term in self.terms
            for names in product(*(self.factors[at].names(full) for at, full in reversed(term)))
        )

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @cached_property
    def plain(self) -> bool:
        """Whether the covariates are just the columns."""
        in_order = self.terms == tuple(((at, True),) for at in range(len(self.factors)))
        return in_order and tuple(map(bare_column, self.factors)) == self.columns

    @cached_property
    def categories(self) -> tuple[Category, ...]:
        return tuple(factor for factor in self.factors if isinstance(factor, Category))

    def read(self, reader: Reader, table: Columns) -> tuple[list[Column], list[Mask | None]]:
        """`Rows.factors`, and each factor's mask of unseen levels."""
        parts = [factor.read(reader, table) for factor in self.factors]
        return [array for arrays, _ in parts for array in arrays], [mask for _, mask in parts]

    def expand(self, arrays: Sequence[Column]) -> list[Column]:
        starts = [0, *accumulate(factor.width for factor in self.factors)]
        blocks = {
            (at, full): self.factors[at].expand(arrays[starts[at] : starts[at + 1]], full)
            for at, full in self._parts
        }
        covariates = []
        for term in self.terms:
            block = blocks[term[0]]
            for part in term[1:]:
                block = [_multiply(left, right) for right in blocks[part] for left in block]
            covariates += block
        return covariates

    def __add__(self, other: "Design") -> "Design":
        factors: list[Factor] = []
        for ours, theirs in zip(self.factors, other.factors, strict=True):
            if isinstance(ours, Category) and isinstance(theirs, Category):
                factors.append(ours.merged(theirs))
            elif isinstance(ours, Category) or isinstance(theirs, Category):
                raise ValueError(
                    f"{ours.name} holds numbers in some parts of the data and text in others. "
                    "Give the column one type."
                )
            else:
                factors.append(ours)
        return Design(tuple(factors), self.terms, self.named)

    def to_json(self) -> dict[str, Any]:
        return {
            "named": self.named,
            "factors": [factor.to_json() for factor in self.factors],
            "terms": self.terms,
        }

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Design":
        return Design(
            tuple(map(factor_from_json, stored["factors"])),
            tuple(tuple((int(at), bool(full)) for at, full in term) for term in stored["terms"]),
            bool(stored["named"]),
        )


@lru_cache(maxsize=64)
def unnamed_design(names: tuple[str, ...]) -> Design:
    """The design of covariates that are passed by position."""
    terms = tuple(((at, True),) for at in range(len(names)))
    return Design(tuple(Number(name, name) for name in names), terms)


def code_terms(
    terms: Iterable[Sequence[int]], factors: Sequence[Factor], intercept: bool
) -> tuple[Term, ...]:
    """Choose which categories keep their base level, so that no term repeats an earlier one.

    A product of categories spans one piece for each subset of them, without base levels. Keep the
    pieces that are new; then a piece and the same piece times f are one piece with all f's levels.
    """
    spanned: set[frozenset[int]] = {frozenset()} if intercept else set()
    coded: list[Term] = []
    for term in terms:
        categories = [at for at in term if isinstance(factors[at], Category)]
        numbers = {at: True for at in term if at not in categories}
        pieces: list[dict[int, bool]] = []
        for size in range(len(categories) + 1):
            for subset in combinations(categories, size):
                piece = numbers | dict.fromkeys(subset, False)
                if frozenset(piece) not in spanned:
                    spanned.add(frozenset(piece))
                    pieces.append(_absorb(piece, pieces))
        coded += [tuple((at, piece[at]) for at in term if at in piece) for piece in pieces]
    return tuple(coded)


def _absorb(piece: dict[int, bool], pieces: list[dict[int, bool]]) -> dict[int, bool]:
    for other in pieces:
        extra = [at for at in piece if at not in other]
        if len(extra) == 1 and not piece[extra[0]] and other.items() <= piece.items():
            pieces.remove(other)
            return _absorb(piece | {extra[0]: True}, pieces)
    return piece


def _multiply(left: Column, right: Column) -> Column:
    try:
        with np.errstate(all="ignore", invalid="raise"):
            result: Column = np.multiply(left, right, dtype=np.float64)
    except FloatingPointError:  # 0 * inf
        result = evaluate(("multiply", "left", "right"), {"left": left, "right": right})
    return result


def any_of(masks: Iterable[Mask | None]) -> Mask | None:
    combined = None
    for mask in masks:
        if mask is not None:
            combined = np.asarray(mask if combined is None else combined | mask)
    return combined


def check_levels(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise ValueError(
            f"The category {name} has at least {count:,} levels, and the limit is {MAX_LEVELS:,}. "
            "If it is an identifier, leave it out of the covariates; if it holds numbers, convert "
            "it; otherwise merge its levels, or use by= to fit each level on its own."
        )


def check_covariates(count: int) -> None:
    if count > MAX_COVARIATES:
        raise ValueError(
            f"There are {count:,} covariates, and the limit is {MAX_COVARIATES:,}. Use fewer "
            "columns, levels or interactions, or use by= to fit each level on its own."
        )
