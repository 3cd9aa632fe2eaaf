"""`ebci.units_from_regression`."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ebci._base.passes import MemorySource
from ebci._inputs import Origin, bind_for_fit
from ebci._inputs.coding import code
from ebci._inputs.tables import library_of, quoted
from ebci._linear.covariance import covariance_matrix
from ebci._units.estimates import Estimates, read_observations
from ebci._units.passes import cell_means
from ebci._units.slopes import identified
from ebci._units.table import Units
from ebci._utils.numeric import as_column
from ebci._utils.types import Codes, Column, Floats

SANDWICHES = ("HC", "cluster", "robust", "bias_reduced")  # the last two are GEE's


def units_from_regression(
    fit: Any, unit: str | None = None, *, cov: Any = None, reference: Any = None
) -> Units:
    """Take the units' effects, with their covariance, from a regression with an indicator for each.

    The effects become deviations from their mean, the reference category included, so they do not
    depend on how the units were coded.

    Parameters
    ----------
    fit : statsmodels result, pandas Series, dict or array_like
        A fit from a formula with a term such as ``C(school)``; or coefficients, with `cov`.
    unit : str, optional
        The variable of that term. Without it, every coefficient is a unit's.
    cov : array_like, optional
        The coefficients' covariance matrix.
    reference : optional
        With plain coefficients, the label of the unit that has none, which is then added.

    Returns
    -------
    Units
        Its `intervals()` allows for the correlation of the estimates.

    Examples
    --------
    >>> import ebci, numpy as np
    >>> gaps = {"b": 1.0, "c": 4.0, "d": -2.0, "e": 7.0}
    >>> found = ebci.units_from_regression(gaps, cov=np.eye(4) + 1, reference="a")
    >>> found.intervals(method="unshrunk").estimate
    array([-2., -1.,  2., -4.,  5.])
    """
    model = fit.model if hasattr(fit, "cov_params") else None
    if model is None and cov is None:
        raise TypeError("Pass a statsmodels result, or coefficients with their covariance as cov=")
    given = fit if model is None else fit.params
    named = isinstance(given, Mapping) or library_of(given) == "pandas"
    values = as_column([*given.values()] if isinstance(given, Mapping) else given, "fit") * 1.0
    keys = [*given.keys()] if named else getattr(model, "exog_names", [*range(len(values))])
    if cov is None:
        matrix = np.asarray(fit.cov_params())
    else:
        matrix = covariance_matrix(cov, len(values), named and keys)
    unit = unit and re.sub(r"^C\((\w+).*\)$", r"\1", unit)
    levels = dict(enumerate(keys)) if unit is None else _levels([*map(str, keys)], unit)
    others = {str(key): j for j, key in enumerate(keys) if j not in levels}
    at, codes, columns = [*levels], None, {}
    if unit is not None and getattr(model, "exog", None) is not None and hasattr(model, "formula"):
        labels, codes = _observed_units(model, unit, others)
        coding = fit.model.exog[np.ix_(np.unique(codes, return_index=True)[1], at)]
    else:
        if any(re.search(r"\b(Sum|Helmert|Poly|Diff|contr\.(?!tr))", str(keys[j])) for j in at):
            raise ValueError(f"Code {unit} by indicators, or pass the fit with its formula's data.")
        if reference is None and unit is not None and "[T." in keys[at[0]]:
            reference = "(reference)"
        labels = np.array([reference] * (reference is not None) + [*levels.values()], object)
        coding = np.eye(len(labels), len(at), len(at) - len(labels))
    if not np.isfinite([values[at], matrix.diagonal()[at]]).all():
        raise ValueError("Some units' coefficients or variances are missing: leave those out.")
    coding = coding - coding.mean(axis=0)
    effects = coding @ matrix[np.ix_(at, at)] @ coding.T
    if getattr(fit, "scale", 0) == 1 and effects.diagonal().max() > 1000:
        raise ValueError(
            "Some unit has no events, or nothing else, so its coefficient is infinite. Use "
            "ebci.units with family='binomial' or 'poisson', which allows for such units."
        )
    if cov is None:
        effects *= _overdispersion(fit)
    if codes is not None:
        n = np.bincount(codes)
        columns = {"df": np.full(len(n), np.inf), "n": n}
        if cov is None and getattr(fit, "cov_type", "").startswith(SANDWICHES):
            columns["df"] = _restore_robust(fit, codes, effects)
    columns = {"estimate": coding @ values[at], "se": np.sqrt(effects.diagonal())} | columns
    slopes = {name: float(values[j]) for name, j in others.items()}
    errors = {name: float(matrix[j, j] ** 0.5) for name, j in others.items()}
    found = Estimates({unit or "unit": labels}, columns, slopes, errors, cov=effects)
    return Units(found, Origin(data=getattr(getattr(model, "data", None), "frame", None)))


def _levels(names: list[str], unit: str) -> dict[int, str]:
    """The positions of the term's coefficients, and the labels in their names."""
    name = re.escape(unit)
    variable = rf"""(?:{name}|`{name}`|Q\(["']{name}["']\))"""
    term = re.compile(
        rf"(?:^|:)(?:{variable}|C\(\s*{variable}\s*(?:,.*?)?\))\[(?:T\.)?(.*?)\](:|$)"
    )
    found = {at: match for at, name in enumerate(names) if (match := term.search(name))}
    if not found:
        raise ValueError(
            f"The regression has no term C({unit}), with a coefficient for each unit. Its "
            f"coefficients are {quoted(names)}. Or pass only the units' coefficients, with cov= "
            "and reference=."
        )
    for match in found.values():
        if match.start() or match[2]:
            raise ValueError(f"{match.string} is an interaction, so a unit has no single effect.")
    return {at: match[1] for at, match in found.items()}


def _observed_units(model: Any, unit: str, others: dict[str, int]) -> tuple[Column, Codes]:
    """The units' labels, and each observation's unit.

    The other columns must vary within units, or statsmodels has split an effect between the two.
    """
    dropped = getattr(model.data, "missing_row_idx", [])
    column = np.delete(np.asarray(model.data.frame[unit]), dropped)
    layout, rows, _ = bind_for_fit({"y": 0.0}, data={unit: column}, by=unit)
    source = MemorySource(rows.replace(factors=[model.exog[:, j] for j in others.values()]))
    cells = cell_means(source, partial(read_observations, "normal"), layout.group_count)
    identified(cells, [*others])
    return layout.group_columns()[unit], rows.group_codes()


def _overdispersion(fit: Any) -> float:
    """Pearson's factor, if a fit's errors trust the Poisson law and its counts refute it."""
    law = type(getattr(fit.model, "family", fit.model)).__name__
    if law != "Poisson" or fit.scale != 1 or getattr(fit, "cov_type", "") != "nonrobust":
        return 1.0
    squares = np.asarray(fit.resid_pearson) ** 2 * getattr(fit.model, "freq_weights", 1)
    factor = float(squares.sum() / max(fit.df_resid, 1))
    return factor if factor > 1 + 3 * squares.std() / len(squares) ** 0.5 else 1.0


def _restore_robust(fit: Any, codes: Codes, effects: Floats) -> Floats:
    """Add what sandwich variances miss to `effects`, and return their degrees of freedom.

    A unit's residuals sum to zero, which hides one in g of its variance if it has g clusters.
    """
    clusters = getattr(fit.model, "groups", np.arange(len(codes)))
    clusters = np.asarray(getattr(fit, "cov_kwds", {}).get("groups", clusters))
    clusters = clusters.reshape(len(codes), -1)[:, 0]
    df = np.bincount(code([codes, clusters], ["unit", "cluster"]).labels[0]) - 1.0
    if not df.any():
        raise ValueError(
            "The errors are clustered by unit or above, which makes those of the units' own "
            "effects almost zero. Fit again without clusters, or with clusters that divide units."
        )
    own = effects.diagonal() * (1 + (fit.cov_type not in ("HC2", "HC3")) / np.maximum(df, 1))
    typical = np.mean(own * (df + 1), where=df > 0)
    np.fill_diagonal(effects, np.where(df > 0, own, own + typical))
    return np.where(df > 0, df, np.inf)
