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
from ebci._units.estimates import Estimates
from ebci._units.observations import Panel, read_observations
from ebci._units.slopes import identified
from ebci._units.table import Units
from ebci._utils.numeric import as_column
from ebci._utils.types import Codes, Column, Floats

SANDWICHES = ("hc", "hac", "nw", "cluster", "robust", "bias_reduced")  # the last two are GEE's
INTERCEPTS = {"Intercept", "(Intercept)", "const", "_cons"}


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
    unit = unit and re.sub(r"^C\((\w+).*\)$", r"\1", unit)
    model = fit.model if hasattr(fit, "cov_params") else None
    names, values, matrix = _coefficients(fit, model, cov)
    if unit is None and (hasattr(model, "formula") or INTERCEPTS & {*names}):
        raise TypeError("unit is required, to tell the units' coefficients from the others")
    levels = dict(enumerate(names)) if unit is None else _levels([*map(str, names)], unit)
    others = {str(name): j for j, name in enumerate(names) if j not in levels}
    at, columns = [*levels], {}
    cov_type = getattr(fit, "cov_type", "").lower() if cov is None else ""
    # A zero-inflated model lists other coefficients before those of its design.
    has_design = getattr(model, "exog", None) is not None and not hasattr(model, "exog_infl")
    if unit is not None and has_design and hasattr(model, "formula"):
        labels, codes = _observed_units(model, unit, at, others)
        coding = fit.model.exog[np.ix_(np.unique(codes, return_index=True)[1], at)]
        columns = {"df": np.full(len(labels), np.inf), "n": np.bincount(codes)}
        # Only least squares adjusts these two for leverage, which a lone observation makes 0 / 0.
        if cov_type in ("hc2", "hc3") and (columns["n"].min() == 1 or not hasattr(fit, "cov_HC1")):
            cov_type, matrix = "hc1", np.asarray(getattr(fit, "cov_HC1", matrix))
    elif any(re.search(r"\b(Sum|Helmert|Poly|Diff|contr\.(?!tr))", str(names[j])) for j in at):
        raise ValueError(f"Code {unit} by indicators, or pass the fit with its formula's data.")
    else:
        if reference is None and unit is not None and "[T." in names[at[0]]:
            reference = "(reference)"
        labels = np.array([reference] * (reference is not None) + [*levels.values()], object)
        coding = np.eye(len(labels), len(at), len(at) - len(labels))
    if not np.isfinite([values[at], matrix.diagonal()[at]]).all():
        raise ValueError("Some units' coefficients or variances are missing: leave those out.")
    coding = coding - coding.mean(axis=0)
    effects = coding @ matrix[np.ix_(at, at)] @ coding.T
    is_vague = getattr(fit, "scale", 0) == 1 and effects.diagonal().max() > 1000
    if is_vague or (columns and _has_empty_unit(fit.model, codes)):
        raise ValueError(
            "Some unit has no events, or nothing else, so its coefficient is infinite. Use "
            "ebci.units with family='binomial' or 'poisson', which allows for such units."
        )
    if columns and cov_type == "nonrobust":
        effects *= _overdispersion(fit, codes)
    elif columns and cov_type.startswith(SANDWICHES):
        columns["df"] = _restore_robust(fit, cov_type, codes, effects)
    columns = {"estimate": coding @ values[at], "se": np.sqrt(effects.diagonal())} | columns
    slopes = {name: float(values[j]) for name, j in others.items()}
    errors = {name: float(abs(matrix[j, j]) ** 0.5) for name, j in others.items()}
    found = Estimates({unit or "unit": labels}, columns, slopes, errors, cov=effects)
    return Units(found, Origin(data=getattr(getattr(model, "data", None), "frame", None)))


def _coefficients(fit: Any, model: Any, cov: Any) -> tuple[list[Any], Floats, Floats]:
    """All the regression's coefficients: their names, values and covariance."""
    if model is None and cov is None:
        raise TypeError("Pass a statsmodels result, or coefficients with their covariance as cov=")
    given = fit if model is None else fit.params
    named = isinstance(given, Mapping) or library_of(given) == "pandas"
    values = as_column([*given.values()] if isinstance(given, Mapping) else given, "fit") * 1.0
    names = [*given.keys()] if named else getattr(model, "exog_names", [*range(len(values))])
    if cov is None:
        return names, values, np.asarray(fit.cov_params())
    return names, values, covariance_matrix(cov, len(values), named and names)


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


def _observed_units(
    model: Any, unit: str, at: list[int], others: dict[str, int]
) -> tuple[Column, Codes]:
    """The units' labels, and each observation's unit.

    The other columns must vary within units, or statsmodels has split an effect between the two.
    """
    frame, fitted = model.data.frame, model.data.row_labels
    kept = ~np.isin(np.arange(len(frame[unit])), getattr(model.data, "missing_row_idx", []))
    layout, rows, _ = bind_for_fit({"y": 0.0}, data={unit: np.asarray(frame[unit])[kept]}, by=unit)
    # statsmodels keeps the user's own frame, which may have been sorted or cut since.
    coding = model.exog @ np.bincount(at, np.sqrt(np.arange(len(at)) + 2), model.exog.shape[1])
    is_same = rows.size == len(coding) and (
        library_of(frame) != "pandas" or frame.index[kept].equals(fitted)
    )
    _, first, codes = np.unique(rows.group_codes(), return_index=True, return_inverse=True)
    if not (is_same and np.allclose(coding, coding[first][codes], 1e-9, 1e-9)):
        raise ValueError(
            "The regression's table has changed since the fit, or the fit dropped rows without "
            "saying which. Fit it again, on rows with no missing values."
        )
    covariates = {name: model.exog[:, j] for name, j in others.items() if j < model.exog.shape[1]}
    source = MemorySource(rows.replace(factors=[*covariates.values()]))
    each = np.arange(layout.group_count)
    cells, _ = Panel(source, each, each).means(partial(read_observations, "normal"))
    identified(cells, [*covariates])
    return layout.group_columns()[unit], rows.group_codes()


def _has_empty_unit(model: Any, codes: Codes) -> bool:
    """Whether a unit has no events, or nothing else. A sandwich gives it a small variance."""
    law = type(getattr(model, "family", model)).__name__
    if not re.search("Binomial|Logit|Probit|Poisson|Tweedie", law):
        return False
    means = np.bincount(codes, model.endog) / np.bincount(codes)
    return 0 in means or (law in ("Binomial", "Logit", "Probit") and 1 in means)


def _overdispersion(fit: Any, codes: Codes) -> Any:
    """What to multiply the effects' covariance by, if the counts refute a fit's Poisson law."""
    if type(getattr(fit.model, "family", fit.model)).__name__ != "Poisson" or fit.scale != 1:
        return 1.0
    squares = np.asarray(fit.resid_pearson) ** 2 * getattr(fit.model, "freq_weights", 1)
    excess, mean = squares.sum() / max(fit.df_resid, 1) - 1, np.asarray(fit.predict())
    if excess <= 3 * squares.std() / len(squares) ** 0.5:
        return 1.0
    # The larger of the quasi-Poisson factor and the negative binomial's, which grows with the mean.
    relative_mean = np.bincount(codes, mean**2) / np.bincount(codes, mean) / mean.mean()
    factor = np.sqrt(1 + excess * np.maximum(relative_mean, 1))
    return np.outer(factor, factor)


def _restore_robust(fit: Any, cov_type: str, codes: Codes, effects: Floats) -> Floats:
    """Add what sandwich variances miss to `effects`, and return their degrees of freedom.

    A unit's residuals sum to zero, which hides one in g of its variance if it has g clusters.
    Unequal clusters count for fewer, and an error with L lags has clusters of L + 1 observations.
    """
    options, clusters = getattr(fit, "cov_kwds", {}), np.arange(len(codes))
    if not cov_type.startswith(("hac", "nw")):
        clusters = np.asarray(options.get("groups", getattr(fit.model, "groups", clusters)))
    _, clusters = np.unique(clusters.reshape(len(codes), -1)[:, 0], return_inverse=True)
    cells = code([codes, clusters], ["unit", "cluster"])
    weights = getattr(fit.model, "weights", None)
    sizes = np.bincount(cells.codes, weights if getattr(weights, "ndim", 0) else None)
    g = np.bincount(cells.labels[0], sizes) ** 2 / np.bincount(cells.labels[0], sizes**2)
    lags = options.get("maxlags", 0)
    g /= 1 + (int(4 * (len(codes) / 100) ** (2 / 9)) if lags is None else lags)  # as statsmodels
    if not (measured := g >= 1.5).any():
        raise ValueError(
            "The errors are clustered by unit or above, which makes those of the units' own "
            "effects almost zero. Fit again without clusters, or with clusters that divide units."
        )
    df = np.where(measured, g - 1, np.inf)
    own = effects.diagonal() * (1 + (cov_type not in ("hc2", "hc3")) / df)
    np.fill_diagonal(effects, np.where(measured, own, own + np.mean(own * g, where=measured) / g))
    return df
