"""Robust empirical Bayes confidence intervals.

`intervals` fits and scores in one call; `fit` and `load` give a `Model` that scores new rows.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ebci._critical import (
    LeastFavorable,
    OptimalShrinkage,
    critical_value,
    least_favorable,
    max_noncoverage,
    noncoverage,
    optimal_shrinkage,
)
from ebci._utils.scores import Status
from ebci._version import __version__

__all__ = [  # noqa: RUF022 (the order of the manual)
    "intervals",
    "fit",
    "load",
    "Result",
    "Model",
    "Heterogeneity",
    "Status",
    "InvalidRowError",
    "units",
    "units_from_regression",
    "Units",
    "critical_value",
    "optimal_shrinkage",
    "OptimalShrinkage",
    "noncoverage",
    "max_noncoverage",
    "least_favorable",
    "LeastFavorable",
    "__version__",
]

# The rest loads on first use, so that a program pays only for what it calls.
_HOMES = {
    "Heterogeneity": "_base.heterogeneity",
    "InvalidRowError": "_utils.rows",
    "Model": "_linear.model",
    "Result": "_base.result",
    "Units": "_units.table",
    "fit": "_linear.api",
    "intervals": "_linear.api",
    "load": "_families",
    "units": "_units.api",
    "units_from_regression": "_units.regression",
}

if _TYPE_CHECKING:
    from ebci import (
        adaptive as adaptive,
        binomial as binomial,
        conditional as conditional,
        dask as dask,
        general as general,
        local as local,
        plot as plot,
        poisson as poisson,
        simulate as simulate,
        soft_threshold as soft_threshold,
        stein as stein,
    )
    from ebci._base.heterogeneity import Heterogeneity
    from ebci._base.result import Result
    from ebci._families import load
    from ebci._linear.api import fit, intervals
    from ebci._linear.model import Model
    from ebci._units.api import units
    from ebci._units.regression import units_from_regression
    from ebci._units.table import Units
    from ebci._utils.rows import InvalidRowError
else:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return globals().setdefault(name, getattr(_import_module(f"ebci.{_HOMES[name]}"), name))
        if name not in __dir__():
            raise AttributeError(f"module 'ebci' has no attribute {name!r}")
        return _import_module(f"ebci.{name}")

    def __dir__() -> list[str]:
        modules = _import_module("pkgutil").iter_modules(__path__)
        return [*__all__, *(name for _, name, _ in modules if not name.startswith("_"))]
