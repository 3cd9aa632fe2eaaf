"""Which columns the options ask for, for a new fit or a saved model, and the rows they make."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ebci._base.model import BaseModel
from ebci._base.passes import Source
from ebci._cli.arguments import FIT_OPTIONS, ROLES
from ebci._cli.files.header import fold
from ebci._cli.messages import flag
from ebci._families import model_class
from ebci._inputs import Layout, Reads, Request, bind
from ebci._inputs.factors import bare_column
from ebci._inputs.layout import FIT_ONLY, reads_of
from ebci._inputs.tables import quoted
from ebci._utils.rows import Rows

_OPTIONAL_ROLES = ("df", "weights", "exposure")
_FAMILY_OF = {
    "counts": "poisson",
    "exposure": "poisson",
    "successes": "binomial",
    "trials": "binomial",
}


class NewFit:
    """`header` has the file's columns, which the `.` of a formula stands for."""

    def __init__(self, options: Namespace, header: Sequence[str] = ()) -> None:
        implied = (family for role, family in _FAMILY_OF.items() if getattr(options, role))
        self.family = model_class(options.family or next(implied, "normal"))
        values = _values(options, self.family)
        if options.formula is not None:
            values[self.family._roles[0]] = options.formula
        lacking = [flag(r) for r in values if values[r] is None and r not in _OPTIONAL_ROLES]
        if lacking:
            raise ValueError(
                f"Name the column{'s' * (len(lacking) > 1)} with {' and '.join(lacking)}"
                f"{', or pass a saved --model' * (options.command == 'intervals')}. "
                f"See ebci {options.command} --help."
            )
        self._options = _fit_options(options, self.family)
        self._flag = options.on_invalid == "flag"
        self._request = Request(
            values,
            options.covariates,
            by=options.by,
            intercept=not options.no_intercept,
            columns=[name for name in (*header, options.y) if name],
        )
        self._categories = options.categories or []
        self.known: dict[str, list[Any]] = {}

    @property
    def reads(self) -> Reads:
        numbers, labels, either = self._request.reads
        undeclared = [name for name in either if name not in self._categories]
        return Reads.of(numbers, [*labels, *self._categories], undeclared)

    def survey(self, columns: dict[str, Any]) -> Layout:
        for name in self._categories:
            if name not in self._request.reads.either + self._request.reads.labels:
                raise ValueError(f"--categories names {name}, which is not among the covariates.")
        declared = {name: _categorical(columns[name]) for name in self._categories}
        return self._request.survey(columns | declared)

    def bind(self, layout: Layout, columns: dict[str, Any]) -> Rows:
        return self._request.bind(layout, columns)

    def fit(self, source: Source, layout: Layout) -> BaseModel:
        return self.family._fit_source(source, layout, self._options, self._flag)


class SavedModel:
    """The model finds its columns by their names in the fit, unless the options name others."""

    def __init__(self, options: Namespace, model: BaseModel) -> None:
        self.family = type(model)
        self._values = _values(options, self.family)
        layout = model._layout
        numbers = [name for name in self._values.values() if name is not None]
        for role, source in layout.sources.items():
            if source is not None and role != FIT_ONLY and self._values.get(role) is None:
                numbers += source.columns
        design, groups = layout.design, layout.groups
        self._covariates, self._by = options.covariates, options.by
        if design.named:
            self._covariates = _in_order(self._covariates, design.columns, "--covariates")
        if groups is not None and groups.named:
            self._by = _in_order(self._by, groups.names, "--by")
        covariates = _renamed(design.columns, self._covariates, design.named)
        by = _renamed(groups.names, self._by, groups.named) if groups else {}
        numeric = reads_of(design.factors, ()).numbers
        numbers += [new for new, old in covariates.items() if old in numeric]
        self.reads = Reads.of(numbers, [*covariates, *by, *(self._by or ())])
        levels = {bare_column(each.source): each.levels.columns[0] for each in design.categories}
        self.known = {new: levels[old].tolist() for new, old in covariates.items() if old in levels}
        if groups is not None:
            keys = dict(zip(groups.names, groups.keys.columns, strict=True))
            self.known |= {new: keys[old].tolist() for new, old in by.items() if old in keys}

    def bind(self, layout: Layout, columns: dict[str, Any]) -> Rows:
        return bind(layout, self._values, self._covariates, data=columns, by=self._by)[0]


def _values(options: Namespace, family: type[BaseModel]) -> dict[str, str | None]:
    roles = [role for role in family._roles if role in ROLES]
    for role in ROLES:
        if getattr(options, role) is not None and role not in roles:
            raise ValueError(
                f"The {family.family} family has no {flag(role)}. Its columns are "
                f"{', '.join(map(flag, roles))}."
            )
    return {role: getattr(options, role) for role in roles}


def _fit_options(options: Namespace, family: type[BaseModel]) -> Any:
    accepted = family._options_type._fields
    given = {name: value for name in FIT_OPTIONS if (value := getattr(options, name)) is not None}
    for name in given:
        if name not in accepted:
            raise ValueError(f"The {family.family} family has no {flag(name)}. Leave it out.")
    if options.quiet and "progress" in accepted:
        given["progress"] = False
    return family._options_type(**given)


def _in_order(given: list[str] | None, fitted: Sequence[str], option: str) -> list[str] | None:
    """Names stand for fitted columns by position, unless they are other spellings of theirs."""
    if given is None or set(given) == set(fitted):
        return given
    folded = [fold(name) for name in fitted]
    if sorted(map(fold, given)) == sorted(folded):
        return sorted(given, key=lambda name: folded.index(fold(name)))
    pairs = zip(map(fold, given), folded, strict=False)
    if any(name != old and name in folded for name, old in pairs):
        raise ValueError(
            f"{option} names {quoted(given)}, but the model was fitted on {quoted(fitted)}. "
            "List as many columns, in that order."
        )
    return given


def _renamed(fitted: Sequence[str], given: list[str] | None, named: bool) -> dict[str, str | None]:
    """For each column to read, the fitted one that it stands for."""
    if given is None:
        given = list(fitted) if named else []
    if set(given) == set(fitted):
        return {name: name for name in given}
    return {name: fitted[at] if at < len(fitted) else None for at, name in enumerate(given)}


def _categorical(column: Any) -> Any:
    return column.dictionary_encode() if isinstance(column, pa.Array) else column
