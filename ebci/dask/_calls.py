"""The public calls."""

from collections.abc import Collection
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd

from ebci._base.model import BaseModel
from ebci._base.passes import thread_count
from ebci._base.result import FIELDS
from ebci._base.scoring import Scoring, count_selection, score_rows
from ebci._families import model_class
from ebci._inputs import Origin, Request, parse_role
from ebci._inputs.reader import column_names
from ebci._inputs.tables import Table
from ebci._units.estimates import estimate_units, label_columns
from ebci._units.table import Units
from ebci._utils.options import check_alpha, check_choice, flags_invalid
from ebci._utils.rows import InvalidRowError
from ebci._utils.types import Counts
from ebci.dask._partitions import Part, Partitions
from ebci.dask._source import DaskSource, add_up


def fit(
    y: Any = None,
    se: Any = None,
    X: Any = None,
    *,
    data: Any = None,
    by: Any = None,
    intercept: bool = True,
    family: str = "normal",
    on_invalid: str = "raise",
    workers: int = 1,
    **options: Any,
) -> Any:
    """Fit a model in a few passes over the partitions, on Dask's current scheduler.

    Parameters
    ----------
    y, se, X, by
        As in `ebci.fit`, with Dask arrays or series in place of arrays. For a family of counts,
        the first two are the counts and their exposure or trials, which may also go by name.
    data : Dask data frame, optional
        The table in which names and formulas are looked up. Only the columns used are read.
    family : str
        "normal", "soft_threshold", "local", "poisson", "binomial" or "adaptive"; for adaptive
        counts, "adaptive_poisson" or "adaptive_binomial".
    workers : int
        Threads within each partition. Dask already runs several partitions at once.
    intercept, on_invalid, **options
        The other options of the family's `fit`, such as `df`, `weights` and `correction`.

    Returns
    -------
    Model
        The model that the same rows give in memory.

    Examples
    --------
    >>> import dask.array as da, ebci.dask
    >>> y = da.from_array([-3, -1, 0, 0.5, 2, 6], chunks=2)
    >>> ebci.dask.fit(y, 1.0).n
    6
    """
    cls = _family(family, options)
    values = _take_roles(cls, y, se, options)
    known = cls._options_type._fields
    if unknown := [name for name in options if name not in known]:
        listed = ", ".join([*cls._roles, *known])
        raise TypeError(f"Unknown option {unknown[0]!r}. The {cls.family} family takes: {listed}")
    flag = flags_invalid(on_invalid)
    source = _source(values, X, data, by, intercept, workers)
    with source.numbering_rows():
        return cls._fit_source(source, source.layout, cls._options_type(**options), flag)


def units(
    formula: str,
    unit: str | list[str],
    *,
    data: Any,
    family: str = "normal",
    weights: Any = None,
    cluster: str | None = None,
    exposure: Any = None,
    on_invalid: str = "raise",
    workers: int = 1,
) -> Units:
    """`ebci.units` for a Dask data frame of observations. The units come back in memory.

    Examples
    --------
    >>> import dask.dataframe as dd, ebci.dask
    >>> pupils = dd.from_dict({"school": [*"aabbcc"], "score": [1, 4, 0, 2, 3, 8]}, npartitions=2)
    >>> ebci.dask.units("score", "school", data=pupils).to_frame()["n"].tolist()
    [2, 2, 2]
    """
    values = {"y": formula, "weights": weights, "exposure": exposure}
    flag = flags_invalid(on_invalid)
    source = _source(values, None, data, label_columns(unit, cluster), True, workers)
    with source.numbering_rows():
        found = estimate_units(source, source.layout, family, cluster is not None, flag)
    return Units(found, Origin(library="pandas"))


def intervals(
    y: Any = None,
    se: Any = None,
    X: Any = None,
    *,
    model: BaseModel | None = None,
    data: Any = None,
    by: Any = None,
    alpha: float = 0.05,
    method: str = "robust",
    selected: Any = None,
    within_groups: bool = False,
    on_invalid: str = "raise",
    workers: int = 1,
    **options: Any,
) -> Any:
    """Fit now, unless a model is given, and score lazily.

    Parameters
    ----------
    y, se, X, data, by, on_invalid, workers, **options
        As in `ebci.dask.fit`.
    model : Model, optional
        A fitted or loaded model of any family. It finds its named columns in `data`.
    alpha, method, within_groups
        As in `ebci.intervals`.
    selected : str, or Dask array or series, optional
        A mask of the rows that were picked for their values. They are counted over all the
        partitions, which takes one pass now.

    Returns
    -------
    Dask data frame
        estimate, lower, upper, half_length, shrinkage and status, with the input's index and
        partitions. For arrays, the index is the row's position. The adaptive family adds sd and
        lfsr.

    Examples
    --------
    >>> import dask.array as da, ebci.dask
    >>> y = da.from_array([-3, -1, 0, 0.5, 2, 6], chunks=2)
    >>> ebci.dask.intervals(y, 1.0).compute().shape
    (6, 6)
    """
    if isinstance(y, BaseModel):
        raise TypeError("Pass a fitted model by name: ebci.dask.intervals(model=model, data=...)")
    if model is not None and not isinstance(model, BaseModel):
        raise TypeError(f"model must come from fit or ebci.load, not be a {type(model).__name__}")
    cls = _family(options.get("family", "normal"), options) if model is None else type(model)
    values = _take_roles(cls, y, se, options)
    scoring = Scoring(alpha, method, None, within_groups, on_invalid, None, workers)
    check_alpha(alpha)
    check_choice("method", method, cls.methods)
    if model is None:
        fitting = {"data": data, "by": by, "on_invalid": on_invalid, "workers": workers}
        model = fit(X=X, **values, **fitting, **options)
    elif options:
        raise TypeError(f"{', '.join(options)} cannot be used with model=, which is already fitted")
    arguments = {**values, "X": X, "by": by, "selected": selected}
    named = [name for value in (X, by, selected) for name in column_names(value) or ()]
    header = [*map(str, getattr(data, "columns", ()))]
    texts = [value for value in values.values() if isinstance(value, str)]
    named += [name for text in texts for name in parse_role(text, header).columns]
    needed = [*model._layout.reads.columns, *named]
    partitions = Partitions({"data": _keep(data, needed, by), **arguments})
    # Scoring no rows reports every mistake in the call now, and not when the frame is computed.
    empty = partitions.empty()
    whole = {**empty.arguments, "data": getattr(data, "_meta", None)}
    meta = _score(model, scoring, None, empty._replace(arguments=whole))
    counts = None if selected is None else add_up(partitions, partial(_count, model))
    return partitions.frame(partial(_score, model, scoring, counts), meta)


def _family(name: str, options: dict[str, Any]) -> type[BaseModel]:
    if options.get("shared_se") is None:
        options.pop("shared_se", None)
    return model_class("correlated" if name == "normal" and "shared_se" in options else name)


def _source(
    values: dict[str, Any], X: Any, data: Any, by: Any, intercept: bool, workers: int
) -> DaskSource:
    thread_count(workers)
    table = Table(data._meta) if isinstance(data, dd.DataFrame) else None
    make_request = partial(Request, intercept=intercept, columns=table.names if table else [])
    needed = make_request(values, X, by=by).reads.columns
    if table is not None:
        for name in needed:
            table[name]  # raises now, while the nearest name is still there to suggest
    partitions = Partitions({"data": _keep(data, needed, by), **values, "X": X, "by": by})
    return DaskSource(partitions, make_request, workers)


def _take_roles(
    cls: type[BaseModel], first: Any, second: Any, options: dict[str, Any]
) -> dict[str, Any]:
    """The family's columns, taken out of `options` if they were passed by name."""
    values = {role: options.pop(role, None) for role in cls._roles}
    for role, value in zip(cls._roles, (first, second), strict=False):
        if value is not None and values[role] is not None:
            raise TypeError(f"{role} was given twice, by position and by name")
        if value is not None:
            values[role] = value
    return values


def _keep(data: Any, names: Collection[str], by: Any) -> Any:
    """Selecting columns lets Dask read no others. In `by`, names may stand among arrays."""
    if not isinstance(data, dd.DataFrame):
        return data
    if isinstance(by, list | tuple):
        names = {*names, *(each for each in by if isinstance(each, str))}
    return data[[column for column in data.columns if str(column) in names]]


def _count(model: BaseModel, part: Part) -> Counts:
    rows, origin = model._bind(part.inputs())
    return count_selection(model, rows, origin.mask(part.arguments["selected"], "selected"))


def _score(model: BaseModel, scoring: Scoring, counts: Counts | None, part: Part) -> Any:
    (rows, origin), index = model._bind(part.inputs()), part.pandas_index
    if (selected := part.arguments["selected"]) is not None:
        scoring = scoring._replace(selected=origin.mask(selected, "selected"))
    try:
        scores = score_rows(model, rows, scoring, counts=counts).scores
    except InvalidRowError as error:
        # A partition does not know how many rows come before it.
        raise ValueError(error.describe(f"the row with index {index[error.row]}")) from None
    columns = scores._asdict() | {"half_length": scores.half_lengths()}
    columns = {name: columns[name] for name in FIELDS}
    if model._posterior_columns:
        posterior = model._posterior(rows)
        columns |= {name: getattr(posterior, name) for name in model._posterior_columns}
    return pd.DataFrame(columns, index, copy=False)
