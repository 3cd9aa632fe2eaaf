"""Which columns the options ask for, for a new fit or a saved model, and the rows they make."""

from argparse import Namespace
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from ebci._base.model import BaseModel
from ebci._base.passes import Source
from ebci._cli.arguments import FIT_OPTIONS, ROLES
from ebci._cli.files.header import fold
from ebci._cli.messages import flag
from ebci._families import FAMILIES, model_class
from ebci._inputs import Layout, Reads, Request, bind, parse_role
from ebci._inputs.factors import bare_column
from ebci._inputs.layout import FIT_ONLY, reads_of
from ebci._inputs.tables import quoted
from ebci._utils.rows import Rows

_FAMILY_OF = {
    "counts": "poisson",
    "exposure": "poisson",
    "successes": "binomial",
    "trials": "binomial",
}
_MAIN_ROLES = {"y", "se", "counts", "exposure", "successes", "trials"}
_UNIT_TABLES = (
    {"y": "estimate", "se": "se", "df": "df"},
    {"counts": "observed", "exposure": "expected", "dispersion": "dispersion"},
)


class NewColumns:
    """The columns of a new fit. `header` has the file's names, once they are known."""

    def __init__(
        self, options: Namespace, values: dict[str, Any], by: Any, header: Sequence[str]
    ) -> None:
        self._request = Request(
            values,
            getattr(options, "covariates", None),
            by=by,
            intercept=not getattr(options, "no_intercept", False),
            columns=[name for name in header if name],
        )
        self._categories = options.categories or []
        numbers, labels, either = self._request.reads
        if header and (unused := set(self._categories) - {*either, *labels}):
            raise ValueError(
                f"--categories names {min(unused)}, which is not among the covariates."
            )
        undeclared = [name for name in either if name not in self._categories]
        self.reads = Reads.of(numbers, [*labels, *self._categories], undeclared)
        self.known: dict[str, list[Any]] = {}

    def layout_of(self, columns: dict[str, Any]) -> Layout:
        declared = {name: columns[name].dictionary_encode() for name in self._categories}
        return self._request.layout_of(columns | declared)

    def bind(self, layout: Layout, columns: dict[str, Any]) -> Rows:
        return self._request.bind(layout, columns)


class NewFit(NewColumns):
    """The family that the options ask for, with its columns and the options of its fit."""

    def __init__(self, options: Namespace, header: Sequence[str]) -> None:
        unnamed = _roles_of_units(options, header)
        self.family = family = _choose_family(options, unnamed)
        self.assumed = {role: name for role, name in unnamed.items() if role in family._roles}
        values = _values(options, family) | self.assumed
        response, precision, *_ = family._roles
        values[response] = options.formula or values[response]
        needed = [response, precision][: 1 if precision == "exposure" else 2]
        if lacking := [flag(role) for role in needed if values[role] is None]:
            if not header:  # it may turn out to be a table of units
                self.reads = Reads((), ())
                return
            raise ValueError(
                f"Name the column{'s' * (len(lacking) > 1)} with {' and '.join(lacking)}"
                f"{', or pass a saved --model' * (options.command == 'intervals')}. "
                f"See ebci {options.command} --help."
            )
        accepted = family._options_type._fields
        named = {name: value for name, value in vars(options).items() if value is not None}
        given = {name: named[name] for name in (*FIT_OPTIONS, *accepted) if name in named}
        if others := [flag(each) for each in given if each not in accepted]:
            raise ValueError(f"The {family.family} family has no {others[0]}. Leave it out.")
        if options.quiet and "progress" in accepted:
            given["progress"] = False
        self._fitting = family._options_type(**given), options.on_invalid == "flag"
        super().__init__(options, values, options.by, header)

    def fit(self, source: Source, layout: Layout) -> BaseModel:
        return self.family._fit_source(source, layout, *self._fitting)


class SavedModel:
    """The model finds its columns by their names in the fit, unless the options name others."""

    def __init__(self, options: Namespace, model: BaseModel, header: Sequence[str]) -> None:
        self.model, self.family = model, type(model)
        self._values = _values(options, self.family)
        layout = model._layout
        given = filter(None, self._values.values())
        numbers = [name for text in given for name in parse_role(text, header).columns]
        for role, source in layout.sources.items():
            if source is not None and role != FIT_ONLY and self._values.get(role) is None:
                numbers += source.columns
        design, groups = layout.design, layout.groups
        covariates = _renamed(options.covariates, design.columns, design.named, "--covariates")
        by = _renamed(options.by, groups.names, groups.named, "--by") if groups else {}
        self._covariates = options.covariates and list(covariates)
        self._by = options.by and (list(by) or options.by)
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


def _roles_of_units(options: Namespace, header: Sequence[str]) -> dict[str, str]:
    """The columns of a table from `ebci units` that the options leave unnamed.

    Leaving out its degrees of freedom or its dispersion would make the intervals too short.
    """
    roles = next((each for each in _UNIT_TABLES if [*header[-4:]] == [*each.values(), "n"]), {})
    named = {role: name for role in ROLES if (name := getattr(options, role, None))}
    if options.formula is not None and roles:
        named[next(iter(roles))] = options.formula.partition("~")[0].strip()
    if any(named[role] != roles.get(role) for role in named.keys() & _MAIN_ROLES):
        return {}
    is_published = options.correction not in (None, "finite")
    return {r: roles[r] for r in roles if r not in named and not (r == "df" and is_published)}


def _choose_family(options: Namespace, assumed: dict[str, str]) -> type[BaseModel]:
    implied = (name for r, name in _FAMILY_OF.items() if getattr(options, r) or r in assumed)
    name = options.family or next(implied, "normal")
    if not options.adaptive:
        return model_class("correlated" if name == "normal" and options.shared_se else name)
    if (adaptive := f"adaptive_{name}".removesuffix("_normal")) not in FAMILIES:
        raise ValueError(f"The {name} family has no --adaptive. Leave out one of them.")
    return model_class(adaptive)


def _values(options: Namespace, family: type[BaseModel]) -> dict[str, str | None]:
    roles = [role for role in family._roles if role in ROLES]
    for role in ROLES:
        if getattr(options, role, None) is not None and role not in roles:
            raise ValueError(
                f"The {family.family} family has no {flag(role)}. Its columns are "
                f"{', '.join(map(flag, roles))}."
            )
    return {role: getattr(options, role) for role in roles}


def _renamed(
    given: list[str] | None, fitted: Sequence[str], named: bool, option: str
) -> dict[str, str | None]:
    """The fitted column that each name stands for: by its spelling, or else by its position."""
    if given is None or (named and set(given) == set(fitted)):
        return {name: name for name in fitted if named}
    folded = [fold(name) for name in fitted if named]
    if sorted(map(fold, given)) == sorted(folded):
        given = sorted(given, key=lambda name: folded.index(fold(name)))
    elif any(new != old and new in folded for new, old in zip_longest(map(fold, given), folded)):
        raise ValueError(
            f"{option} names {quoted(given)}, but the model was fitted on {quoted(fitted)}. "
            "List as many columns, in that order."
        )
    return dict(zip_longest(given, fitted[: len(given)]))
