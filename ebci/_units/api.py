"""`ebci.units`."""

from typing import Any

from ebci._base.passes import MemorySource
from ebci._inputs import bind_for_fit
from ebci._units.estimates import estimate_units, label_columns
from ebci._units.table import Units
from ebci._utils.options import flags_invalid


def units(
    formula: str,
    unit: Any,
    *,
    data: Any,
    family: str = "normal",
    weights: Any = None,
    cluster: Any = None,
    exposure: Any = None,
    on_invalid: str = "raise",
    workers: int = 1,
) -> Units:
    """Go from one row for each observation to one for each unit, adjusting for covariates.

    The coefficients come from differences within units, as in a regression with an indicator for
    each unit, so the sorting of observations into units does not bias them.

    Parameters
    ----------
    formula : str
        The outcome and the observations' covariates, such as ``"score ~ prior + gender"``, or the
        outcome's name alone.
    unit : str, list of str or array_like
        The column, or the columns, that say which unit a row belongs to.
    data : pandas, polars or pyarrow table, or dict of columns
        The observations.
    family : {"normal", "binomial", "poisson"}
        For a continuous outcome, one that is 0 or 1, or a count.
    weights : array_like or str, optional
        Weights of the observations, for sampling or for precision. The errors allow for either.
    cluster : str or array_like, optional
        A column that divides each unit into clusters with noise in common, such as classes.
    exposure : array_like or str, optional
        Each observation's time at risk, for counts.
    on_invalid, workers
        As in `ebci.fit`. Rows with a missing value are left out, and the summary counts them.

    Returns
    -------
    Units
        Sorted by label, with `to_frame()`, `coefficients`, `summary()` and `intervals()`.

    Examples
    --------
    >>> import ebci
    >>> pupils = {
    ...     "school": ["a", "a", "b", "b", "b", "c", "d", "d"],
    ...     "prior": [0, 2, 1, 2, 4, 3, 0, 1],
    ...     "score": [1, 4, 0, 2, 3, 8, 2, 2],
    ... }
    >>> schools = ebci.units("score ~ prior", "school", data=pupils)
    >>> round(schools.coefficients["prior"], 2), len(schools.intervals())
    (1.02, 4)
    """
    values = {"y": formula, "weights": weights, "exposure": exposure}
    layout, rows, origin = bind_for_fit(values, data=data, by=label_columns(unit, cluster))
    # The passes make covariates a chunk at a time, so their chunks can be long.
    source = MemorySource(rows.replace(width=0), max(8 * layout.group_count, 1 << 17), workers)
    found = estimate_units(source, layout, family, cluster is not None, flags_invalid(on_invalid))
    return Units(found, origin, label_columns(unit, None))
