"""Which columns the options ask for, for a new fit or a saved model, and the rows they make."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ebci._base.model import BaseModel, Inputs
from ebci._base.passes import Source
from ebci._cli.arguments import FIT_OPTIONS, ROLES, flag
from ebci._cli.files.table import fold
from ebci._families import FAMILIES, load, model_class
from ebci._inputs import Layout, Reads, Request, parse_role
from ebci._inputs.binding import in_fitted_order
from ebci._inputs.factors import bare_column
from ebci._inputs.layout import FIT_ONLY, reads_of
from ebci._units.estimates import label_columns
from ebci._utils.numeric import reads_as_number
from ebci._utils.rows import Rows, Values

_COUNT_ROLES = {"poisson": ("counts", "exposure"), "binomial": ("successes", "trials")}
_MAIN_ROLES = {"y", "se"}.union(*_COUNT_ROLES.values())
_UNIT_TABLES = (
    {"y": "estimate", "se": "se", "df": "df"},
    {"counts": "observed", "exposure": "expected", "dispersion": "dispersion"},
)


def binding(options: Namespace) -> Callable[[Sequence[str]], "NewColumns | SavedModel"]:
    """A function from the file's header to the columns. An empty header gives those to look for."""
    if options.command == "units":
        values = {"y": options.formula, "weights": options.weights, "exposure": options.exposure}
        return partial(NewColumns, options, values, label_columns(options.unit, options.cluster))
    if options.model is None:
        return partial(NewFit, options)
    return partial(SavedModel, options, load(options.model))


class NewColumns:
    """The columns of a new fit."""

    def __init__(
        self, options: Namespace, values: dict[str, Any], by: Any, header: Sequence[str]
    ) -> None:
        covariates, intercept = options.covariates, not options.no_intercept
        names = [name for name in header if name]
        self._request = Request(values, covariates, by=by, intercept=intercept, columns=names)
        self._categories, self.bind = options.categories or [], self._request.bind
        numbers, labels, either = self._request.reads
        if header and (others := set(self._categories) - {*either, *labels}):
            raise ValueError(f"--categories names {min(others)}, which is not among the covariates")
        undeclared = [name for name in either if name not in self._categories]
        self.reads = Reads.of(numbers, [*labels, *self._categories], undeclared)
        self.known: dict[str, list[str]] = {}

    def layout_of(self, columns: dict[str, Any]) -> Layout:
        declared = {name: columns[name].dictionary_encode() for name in self._categories}
        return self._request.layout_of(columns | declared)


class NewFit(NewColumns):
    """The family that the options ask for, with its columns and the options of its fit."""

    def __init__(self, options: Namespace, header: Sequence[str]) -> None:
        named = {name: value for name, value in vars(options).items() if value is not None}
        unnamed = _roles_of_units(named, header)
        self.family = family = _choose_family(named | unnamed)
        self.assumed = {role: name for role, name in unnamed.items() if role in family._roles}
        values = _columns_by_role(options, family, header) | self.assumed
        response, precision, *_ = family._roles
        values[response] = options.formula or values[response]
        needed = [role for role in (response, precision) if role != "exposure"]
        if lacking := [flag(role) for role in needed if values[role] in (None, "")]:
            if not header:  # it may turn out to be a table of units
                self.reads = Reads((), ())
                return
            raise ValueError(
                f"Name the column{'s' * (len(lacking) > 1)} with {' and '.join(lacking)}"
                f"{', or pass a saved --model' * (options.command == 'intervals')}. "
                f"See ebci {options.command} --help."
            )
        accepted = family._options_type._fields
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
        self._values, layout = _columns_by_role(options, self.family, header), model._layout
        design, groups = layout.design, layout.groups
        sources = {role: source for role, source in layout.sources.items() if role != FIT_ONLY}
        for role, value in self._values.items():
            if value is not None:
                sources[role] = parse_role(value, header) if isinstance(value, str) else None
        X = design.columns if design.named else ()
        by = groups.names if groups and groups.named else ()
        X = in_fitted_order(options.covariates or X, X, "--covariates", fold)
        by = in_fitted_order(options.by or by, by, "--by", fold)
        self._X, self._by = options.covariates and X, options.by and by
        renamed = dict(zip(design.columns, X, strict=False))
        numbers = filter(None, map(renamed.get, reads_of(design.factors, ()).numbers))
        self.reads = Reads.of([*reads_of(sources.values(), ()).numbers, *numbers], X + by)
        levels = {renamed.get(bare_column(c.source) or ""): c.levels for c in design.categories}
        labels = {name: keys.columns[0] for name, keys in levels.items() if name}
        labels |= zip(by, groups.keys.columns if groups else (), strict=False)
        self.known = {name: [x for x in labels[name] if isinstance(x, str)] for name in labels}

    def bind(self, layout: Layout, part: Any) -> Rows:
        return self.model._bind(Inputs(Values(**self._values), self._X, part, self._by))[0]


def _roles_of_units(options: dict[str, Any], header: Sequence[str]) -> dict[str, str]:
    """The columns of a table from `ebci units` that the options leave unnamed.

    Leaving out its degrees of freedom or its dispersion would make the intervals too short.
    """
    roles = next((each for each in _UNIT_TABLES if [*header[-4:]] == [*each.values(), "n"]), {})
    if "formula" in options and roles:
        options = options | {next(iter(roles)): options["formula"].partition("~")[0].strip()}
    if any(options[role] != roles.get(role) for role in options.keys() & _MAIN_ROLES):
        return {}
    is_published = options.get("correction", "finite") != "finite"
    return {r: roles[r] for r in roles if r not in options and not (r == "df" and is_published)}


def _choose_family(options: dict[str, Any]) -> type[BaseModel]:
    implied = (name for name, roles in _COUNT_ROLES.items() if options.keys() & roles)
    name = options.get("family") or next(implied, "normal")
    if "adaptive" not in options:
        return model_class("correlated" if name == "normal" and "shared_se" in options else name)
    if (adaptive := f"adaptive_{name}".removesuffix("_normal")) not in FAMILIES:
        raise ValueError(f"The {name} family has no --adaptive. Leave out one of them.")
    return model_class(adaptive)


def _columns_by_role(
    options: Namespace, family: type[BaseModel], header: Sequence[str]
) -> dict[str, Any]:
    """Each role's column. A number serves every row, unless the file has numbers as headings."""
    values = {role: getattr(options, role) for role in family._roles if role in ROLES}
    if others := [flag(role) for role in ROLES if getattr(options, role) and role not in values]:
        listed = ", ".join(map(flag, values))
        raise ValueError(f"The {family.family} family has no {others[0]}. Its columns are {listed}")
    if not any(map(reads_as_number, header)):
        values |= {r: float(values[r]) for r in [*values][1:] if reads_as_number(values[r])}
    return values
