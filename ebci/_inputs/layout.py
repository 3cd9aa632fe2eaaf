"""What a model remembers about its columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ebci._inputs.design import Design, check_covariates
from ebci._inputs.factors import Category, Factor, Numeric, bare_column
from ebci._inputs.labels import Groups, as_text, for_display
from ebci._utils.types import Column

MAX_GROUP_SUMS = 50_000_000
FIT_ONLY = "weights"


class Reads(NamedTuple):
    """The columns that are read from a table, by what they must hold. None is listed twice."""

    numbers: tuple[str, ...]
    labels: tuple[str, ...]
    either: tuple[str, ...] = ()
    """Covariates: a category if the column holds text, and otherwise a number."""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.numbers + self.labels + self.either

    @staticmethod
    def of(numbers: Iterable[str], labels: Iterable[str], either: Iterable[str] = ()) -> "Reads":
        """A column with two uses counts as numbers, which also serve as labels."""
        uses = (dict.fromkeys(labels, 1) | dict.fromkeys(either, 2)) | dict.fromkeys(numbers, 0)
        return Reads(*(tuple(name for name in uses if uses[name] == use) for use in range(3)))


@dataclass(eq=False)
class Layout:
    """The columns of a model. Layouts of the same request on different rows add up.

    `sources` says for each role where a table holds it; None if it was passed directly.
    """

    sources: Mapping[str, Numeric | None]
    intercept: bool
    design: Design
    groups: Groups | None = None
    formula: str | None = None

    def __post_init__(self) -> None:
        self.roles, self.covariate_names = tuple(self.sources), self.design.names
        self.grouped = self.groups is not None
        self.has_labels = self.grouped or bool(self.design.categories)  # other rows could add some

    def with_role(self, role: str) -> "Layout":
        """The same layout, accepting a role that the fit was not given."""
        return replace(self, sources={**self.sources, role: self.sources.get(role)})

    def label(self, role: str) -> str:
        """What messages call the column of a role."""
        source = self.sources.get(role)
        return role if source is None else source.name

    def check_whole(self) -> None:
        """Checks that only make sense once every row has been seen."""
        groups, coefficients = self.group_count, len(self.covariate_names) + self.intercept
        if "se" not in self.sources or not self.design.absorbable:
            check_covariates(len(self.covariate_names))  # nothing absorbs a large category
        # Raw observations, which have none of these roles, share their coefficients over groups.
        separate = self.grouped and not {"se", "counts", "successes"}.isdisjoint(self.sources)
        if separate and self.design.terms and groups * coefficients**2 > MAX_GROUP_SUMS:
            raise ValueError(
                f"{groups:,} groups with {coefficients:,} coefficients each are too many: the "
                f"limit on groups × coefficients² is {MAX_GROUP_SUMS:,}. Use fewer covariates or "
                "levels, or fit the groups in batches."
            )
        for category in self.design.categories:
            category.check_base()

    @cached_property
    def group_count(self) -> int:
        """At least 1, so that a row's placeholder is in range even if every label was missing."""
        return 1 if self.groups is None else max(len(self.groups.keys), 1)

    def group_columns(self) -> dict[str, Column]:
        """The `by` columns, with one entry for each group."""
        if self.groups is None:
            return {}
        columns = self.groups.keys.columns
        return {
            name: for_display(labels).copy() if len(labels) else np.array([None])
            for name, labels in zip(self.groups.names, columns, strict=True)
        }

    def group_label(self, code: int) -> str:
        if self.groups is None:
            return "all rows"
        labels = (as_text(column[code : code + 1]) for column in self.groups.keys.columns)
        return ", ".join(text for each in labels for text in each)

    @property
    def reads(self) -> Reads:
        """The columns that scoring looks for in a table."""
        sources = (source for role, source in self.sources.items() if role != FIT_ONLY)
        by = self.groups.names if self.groups and self.groups.named else ()
        return reads_of([*sources, *(self.design.factors if self.design.named else ())], by)

    def __add__(self, other: "Layout") -> "Layout":
        groups = self.groups
        if groups is not None and other.groups is not None:
            groups = groups._replace(keys=groups.keys + other.groups.keys)
        return replace(self, design=self.design + other.design, groups=groups)


def reads_of(
    factors: Iterable[Factor | None], by: Iterable[str], either: Iterable[str] = ()
) -> Reads:
    numbers: list[str] = []
    labels = list(by)
    for factor in filter(None, factors):
        if isinstance(factor, Category) and bare_column(factor.source):
            labels += factor.columns
        else:
            numbers += factor.columns
    return Reads.of(numbers, labels, either)
