"""What every family's model inherits: binding, scoring, summaries and saving."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np

from ebci._base.contract import Contract
from ebci._base.passes import MemorySource
from ebci._base.result import Result, result_of
from ebci._base.scoring import Scoring
from ebci._base.summary import NAMES_SHOWN, Fact, Summarised, Summary, figure, listing, promise
from ebci._inputs import Layout, Origin, bind, bind_for_fit
from ebci._utils.numeric import read_only
from ebci._utils.options import flags_invalid
from ebci._utils.rows import Rows, Values
from ebci._utils.types import Column, Floats, Mask

Amend = Callable[[Layout, Rows, Origin], Rows]


class Inputs(NamedTuple):
    """The columns as a user passed them: arrays, scalars, names in `data`, or a formula."""

    values: Values
    X: Any = None
    data: Any = None
    by: Any = None
    intercept: bool = True


class BaseModel(Contract, Summarised):
    """A fitted model of any family. It cannot be changed."""

    _origin = Origin()

    def __init__(self, layout: Layout, **attributes: object) -> None:
        self.__dict__.update(attributes, _layout=layout)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a fitted model cannot be changed; fit again to get another {name}")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._from_state, (self._layout, self._state())

    @classmethod
    def _fit_inputs(
        cls, inputs: Inputs, options: Any, on_invalid: str, workers: int, amend: Amend | None = None
    ) -> tuple[Self, Rows, Origin]:
        """Fit on what a user passed, with the rows as `amend` leaves them.

        The rows and their origin can go on to `result_of`.
        """
        values, X, data, by, intercept = inputs
        columns = {role: getattr(values, role) for role in cls._roles}
        layout, rows, origin = bind_for_fit(columns, X, data=data, by=by, intercept=intercept)
        rows = rows if amend is None else amend(layout, rows, origin)
        source = MemorySource(rows, layout.group_count, workers)
        model = cls._fit_source(source, layout, options, flags_invalid(on_invalid))
        model.__dict__["_origin"] = origin.unindexed()
        return model, rows, origin

    @classmethod
    def _fit_and_score(cls, inputs: Inputs, options: Any, scoring: Scoring) -> Result:
        model, rows, origin = cls._fit_inputs(inputs, options, scoring.on_invalid, scoring.workers)
        return result_of(model, rows, origin, scoring)

    def _bind(self, inputs: Inputs) -> tuple[Rows, Origin]:
        """Find the fitted columns in new input."""
        values, X, data, by, _ = inputs
        layout, columns = self._layout, {role: getattr(values, role) for role in self._roles}
        for role, column in columns.items():
            # New counts may have an exposure or a dispersion where the fitted ones had none.
            if self._ratio and column is not None and role not in layout.roles:
                layout = layout.with_role(role)
        return bind(layout, columns, X, data=data, by=by)

    def intervals(self, *columns: Any, **options: Any) -> Result:
        """Shrink rows, fitted or new, and give their intervals.

        The arguments are those of the family's `intervals`, less the options of the fit. Adaptive
        models of counts name their columns as `ebci.poisson` and `ebci.binomial` do. A model that
        was fitted on named columns finds them from `data` alone.
        """
        inputs, scoring = self._arguments(*columns, **options)
        return result_of(self, *self._bind(inputs), scoring)

    def _arguments(self, *columns: Any, **options: Any) -> tuple[Inputs, Scoring]:
        named = dict(zip(first := (*self._roles[:2], "X"), columns, strict=False)) | options
        if len(named) < len(columns) + len(options):
            raise TypeError(f"Only {', '.join(first)} may go by position, and not also by name")
        known = *self._roles, "X", "data", "by", *Scoring._fields
        if unknown := named.keys() - known:
            raise TypeError(f"A model's intervals take no {min(unknown)}=, only {', '.join(known)}")
        values = Values(**{role: named.pop(role, None) for role in self._roles})
        X, data, by = (named.pop(name, None) for name in ("X", "data", "by"))
        return Inputs(values, X, data, by), Scoring(**named)

    @cached_property
    def n(self) -> Any:
        """The number of usable rows in the fit."""
        return self._by_group(self._parameters()["n"])

    def _by_group(self, values: Column) -> Any:
        """A parameter as users read it: one number, unless the fit had groups."""
        return read_only(values) if self._layout.grouped else values.item()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as versioned JSON, for `ebci.load`. A failure leaves `path` as it was."""
        from ebci._base import storage

        storage.write(path, self.family, self._layout, self._state())

    def to_frame(self) -> Any:
        """A table of the fitted parameters, with one row per group."""
        labels = self._layout.group_columns()
        parameters = {
            f"{name}_fitted" if name in labels else name: values.copy()
            for name, values in self._parameters().items()
        }
        return self._origin.frame({**labels, **parameters})

    def _outline(self) -> Summary:
        cautions = [*self._cautions(), promise(None, None)]
        return Summary("Empirical Bayes model", self._facts(), cautions=cautions)

    def __repr__(self) -> str:
        name, parameters = type(self).__name__, dict(self._parameters())
        sizes = parameters.pop("n")
        if self._layout.grouped:
            return f"<{name}: n={sizes.sum():,} in {len(sizes):,} group{'s' * (len(sizes) != 1)}>"
        values = {k: v[0].item() for k, v in parameters.items() if not k.startswith("delta[")}
        parts = [f"n={sizes[0]:,}", *(f"{key}={value:.4g}" for key, value in values.items())]
        if coefficients := len(parameters) - len(values):
            parts.append(f"{coefficients:,} coefficient{'s' * (coefficients > 1)}")
        return f"<{name}: {', '.join(parts)}>"


def in_design_order(layout: Layout, intercepts: Column, slopes: Column) -> Column:
    """Join each group's intercepts and slopes in the order of `coefficient_names`.

    There is one intercept, or one for each level of the category that the fit absorbed.
    """
    first, category = int(layout.intercept), layout.design.absorbable
    if category is None or slopes.shape[1] == len(layout.covariate_names):
        return np.hstack([intercepts[:, :first], slopes])
    before, after = np.split(slopes, [category.span.start], axis=1)
    return np.hstack([intercepts[:, :first], before, intercepts[:, first:], after])


class RegressionModel(BaseModel):
    """A model that shows the coefficients of its baseline."""

    @property
    @abstractmethod
    def _delta(self) -> Floats:
        """The coefficients, with a row for each group."""

    @property
    @abstractmethod
    def _dropped(self) -> Mask:
        """Which of those were left out as collinear."""

    @property
    def delta(self) -> Floats:
        """The baseline's coefficients, the intercept first. A dropped column has 0.

        For counts, they are those of the logarithm of the rate, or of the odds.
        """
        return read_only(self._delta if self._layout.grouped else self._delta[0])

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """What each entry of `delta` multiplies."""
        return ("intercept",) * self._layout.intercept + self._layout.covariate_names

    def _coefficient_columns(self) -> dict[str, Column]:
        named = zip(self.coefficient_names, self._delta.T, strict=True)
        return {f"delta[{name}]": values for name, values in named}

    def _coefficient_facts(self, label: str, fitted: Mask) -> list[Fact]:
        names, grouped = self.coefficient_names, self._layout.grouped
        if grouped and len(names) > 1:
            facts = [(label, f"by group: {listing(names)}")]
        else:
            first = zip(names[:NAMES_SHOWN], self._delta.T, strict=False)
            shown = [f"{name} {figure(values)}" for name, values in first]
            facts = [(label, listing([*shown, *names[NAMES_SHOWN:]]))]
        if gone := [names[j] for j in np.flatnonzero(self._dropped[fitted].any(0))]:
            facts.append(("dropped", f"{listing(gone)} (collinear{' in some groups' * grouped})"))
        return facts
