"""How covariates are made from factors, and the limits on their number."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from itertools import accumulate, chain, product
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from ebci._inputs.expressions import evaluate
from ebci._inputs.factors import Category, Factor, Number, as_category, bare_column
from ebci._inputs.reader import Reader
from ebci._inputs.tables import Columns
from ebci._utils.types import Codes, Column

MAX_COVARIATES = 2000
MAX_CROSSED = 8

Term: TypeAlias = tuple[tuple[int, bool], ...]
"""A product of factors: the position of each, and whether all its levels get an indicator."""


class Absorbable(NamedTuple):
    """A category that a fit can take as codes, in place of the indicators at `span`.

    `rest` makes the other covariates. With `has_base`, level 0 has no indicator.
    """

    span: slice
    levels: int
    has_base: bool
    rest: "Design"
    array: int
    ranks: Codes

    def codes(self, arrays: Sequence[Column]) -> Codes:
        """Each row's level in the order of the coefficients, or -1, from `Rows.factors`."""
        return self.ranks.take(arrays[self.array])


class Design:
    """The covariates, without the intercept.

    If `named`, a table holds their `columns` by name; if `plain`, they are just those columns.
    Until `learn` has seen the rows, a bare column counts as numbers and no category has levels.
    """

    def __init__(self, factors: Sequence[Factor], terms: tuple[Term, ...], named: bool) -> None:
        self.factors, self.terms, self.named = tuple(factors), terms, named
        self.columns = tuple(dict.fromkeys(name for factor in factors for name in factor.columns))
        self.categories = tuple(factor for factor in factors if isinstance(factor, Category))
        in_order = terms == tuple(((at, True),) for at in range(len(factors)))
        self.plain = in_order and tuple(map(bare_column, factors)) == self.columns
        self._starts = [0, *accumulate(factor.width for factor in factors)]  # in `Rows.factors`
        self._parts = {(at, full): factors[at].names(full) for at, full in set(chain(*terms))}
        self._widths = [prod(len(self._parts[part]) for part in term) for term in terms]
        # A fit may absorb one category that is a term of its own.
        alone = (term[0] for term in terms if not term[1:] and factors[term[0][0]].spans_intercept)
        absorbed = max((len(self._parts[part]) for part in alone), default=0)
        check_covariates(sum(self._widths) - absorbed)
        crossed = (product(*map(self._parts.__getitem__, term[::-1])) for term in terms)
        self.names = tuple(":".join(names[::-1]) for each in crossed for names in each)

    @cached_property
    def absorbable(self) -> Absorbable | None:
        """The category with the most levels, of those that are a term of plain indicators."""
        for place in sorted(range(len(self.terms)), key=lambda place: -self._widths[place]):
            (at, full), *others = self.terms[place]
            factor = self.factors[at]
            if isinstance(factor, Category) and factor.contrasts is None and not others:
                start = sum(self._widths[:place])
                return Absorbable(
                    slice(start, start + self._widths[place]),
                    max(len(factor.levels), 1),
                    factor.drops_base(full),
                    Design(self.factors, self.terms[:place] + self.terms[place + 1 :], self.named),
                    self._starts[at],
                    np.array([*np.argsort(factor.order), -1], np.int32),
                )
        return None

    def learn(
        self, reader: Reader, table: Columns, roles: Collection[Column], intercept: bool
    ) -> tuple["Design", list[Column]]:
        """The design with the categories and levels that are in `table`, and `Rows.factors`."""
        factors = list(self.factors)
        coded = {at: c for at, f in enumerate(factors) if (c := as_category(f, reader, table))}
        arrays = [[] if at in coded else f.read(reader, table) for at, f in enumerate(factors)]
        # A level that only incomplete rows have gets no coefficient, so it must count as unseen.
        complete = np.ones(reader.size if coded else 0, bool)
        for column in chain(roles, *arrays) if coded else ():
            complete &= ~np.isnan(column)
        for _, labels in coded.values():
            complete &= labels.codes >= 0
        for at, (category, labels) in coded.items():
            levels, codes = reader.learn_keys(labels, None if complete.all() else complete)
            factors[at], arrays[at] = replace(category, levels=levels), [codes]
        spanning = frozenset(at for at, factor in enumerate(factors) if factor.spans_intercept)
        terms = _drop_base_levels(self.terms, spanning, intercept)
        return Design(factors, terms, self.named), list(chain(*arrays))

    def read(self, reader: Reader, table: Columns) -> list[Column]:
        """`Rows.factors`, from the columns of `table`."""
        return [array for factor in self.factors for array in factor.read(reader, table)]

    def expand(self, arrays: Sequence[Column]) -> list[Column]:
        """The covariates, from `Rows.factors`."""
        blocks = {
            (at, full): self.factors[at].expand(arrays[slice(*self._starts[at : at + 2])], full)
            for at, full in self._parts
        }
        return [
            each for term in self.terms for each in reduce(_cross, map(blocks.__getitem__, term))
        ]

    def __add__(self, other: "Design") -> "Design":
        factors = list(self.factors)
        for at, (ours, theirs) in enumerate(zip(self.factors, other.factors, strict=True)):
            if isinstance(ours, Category) and isinstance(theirs, Category):
                factors[at] = ours + theirs
            elif isinstance(ours, Category) or isinstance(theirs, Category):
                raise ValueError(
                    f"{ours.name} holds numbers in some parts of the data and text in others. "
                    "Give the column one type."
                )
        return Design(factors, self.terms, self.named)


@lru_cache(maxsize=64)
def design_of(names: tuple[str, ...], named: bool = True) -> Design:
    """The design whose covariates are just these columns."""
    factors = [Number(name, name) for name in dict.fromkeys(names)]
    return Design(factors, tuple(((at, True),) for at in range(len(factors))), named)


@lru_cache(maxsize=64)
def _drop_base_levels(
    planned: tuple[Term, ...], categories: frozenset[int], intercept: bool
) -> tuple[Term, ...]:
    """Choose which categories keep their base level, so that no term repeats an earlier one."""
    terms = [[at for at, _ in term] for term in planned]
    if all(len(term) == 1 or categories.isdisjoint(term) for term in terms):
        first = None if intercept else min(categories, default=None)
        return tuple(tuple((at, at == first or at not in categories) for at in t) for t in terms)
    if any(len(categories.intersection(term)) > MAX_CROSSED for term in terms):
        raise ValueError(f"An interaction may cross at most {MAX_CROSSED} categories")
    # Only a formula has interactions. Its ModelSpec depends on the kinds of columns, not on rows.
    import formulaic
    import pandas

    kinds = {f"f{at}": ["a", "b"] if at in categories else [0, 1] for t in terms for at in t}
    texts = ["1"] * intercept + [":".join(f"f{at}" for at in term) for term in terms]
    formula = formulaic.Formula(texts, _ordering="none")
    structure = formula.get_model_matrix(pandas.DataFrame(kinds)).model_spec.structure
    pieces = (piece.factors for row in structure for piece in row.scoped_terms if piece.factors)
    return tuple(tuple((int(f.factor.expr[1:]), not f.reduced) for f in each) for each in pieces)


def _cross(lefts: list[Column], rights: list[Column]) -> list[Column]:
    """Every product of two columns."""
    try:
        with np.errstate(all="ignore", invalid="raise"):
            return [np.multiply(a, b, dtype=np.float64) for b in rights for a in lefts]
    except FloatingPointError:  # 0 * inf
        return [evaluate(("multiply", "a", "b"), {"a": a, "b": b}) for b in rights for a in lefts]


def check_covariates(count: int) -> None:
    if count > MAX_COVARIATES:
        raise ValueError(
            f"There are {count:,} covariates, and the limit is {MAX_COVARIATES:,}. Use fewer "
            "columns, levels or interactions, or use by= to fit each level on its own."
        )
