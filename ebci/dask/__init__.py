"""Fits and intervals on Dask data frames and arrays, for rows that do not fit one machine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from ebci._base.decisions.scales import outputs
from ebci._base.model import BaseModel, Inputs
from ebci._base.passes import MemorySource, Sums, thread_count
from ebci._base.result import FIELDS
from ebci._base.scoring import Scoring, count_selection, score_rows
from ebci._families import model_class
from ebci._inputs import Layout, Origin, Request, bind, parse_role
from ebci._units.estimates import estimate_units, label_columns
from ebci._units.table import Units
from ebci._utils.extras import needs
from ebci._utils.options import check_alpha, check_choice, flags_invalid
from ebci._utils.rows import InvalidRowError, Rows, Values

with needs("dask", "ebci.dask"):
    import pandas as pd

    from ebci.dask._partitions import Part, Partitions

__all__ = ["fit", "intervals", "units"]

_STRIDE = 1 << 40
"""Partition i numbers its rows from i times this, which spares a pass to count them."""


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
    values, known = _take_roles(cls, y, se, options), cls._options_type._fields
    if unknown := [name for name in options if name not in known]:
        roles = model_class("correlated")._roles if family == "normal" else cls._roles
        listed = ", ".join([*roles, *known])
        raise TypeError(f"Unknown option {unknown[0]!r}. The {family} family takes: {listed}")
    flag = flags_invalid(on_invalid)
    with _source(values, X, data, by, intercept, workers) as source:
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
    with _source(values, None, data, label_columns(unit, cluster), True, workers) as source:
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
    if isinstance(y, BaseModel) or not isinstance(model, BaseModel | None):
        raise TypeError("Pass what fit or ebci.load returns, by name: intervals(model=model, ...)")
    cls = _family(options.get("family", "normal"), options) if model is None else type(model)
    values, method = _take_roles(cls, y, se, options), check_choice("method", method, cls.methods)
    scoring = Scoring(check_alpha(alpha), method, None, within_groups, on_invalid, None, workers)
    if model is None:
        fitting = {"data": data, "by": by, "on_invalid": on_invalid, "workers": workers}
        model = fit(X=X, **values, **fitting, **options)
    elif options:
        raise TypeError(f"{', '.join(options)} cannot be used with model=, which is already fitted")
    texts = [value for value in values.values() if isinstance(value, str)]
    named = [name for text in texts for name in parse_role(text, _header(data)).columns]
    arguments = {**values, "X": X, "by": by, "selected": selected}
    partitions = Partitions(arguments, data, [*model._layout.reads.columns, *named])
    counts = None
    if selected is not None:
        _bind(model, partitions.empty())  # reports a mistake in the call before the pass
        counts = partitions.total(lambda part: count_selection(model, *_bind(model, part)))
    return partitions.frame(partial(_score, model, scoring, counts))


def _family(name: str, options: dict[str, Any]) -> type[BaseModel]:
    if options.get("shared_se") is None:
        options.pop("shared_se", None)
    return model_class("correlated" if name == "normal" and "shared_se" in options else name)


def _take_roles(cls: type[BaseModel], y: Any, se: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The family's columns, taken out of `options` if they were passed by name."""
    values = {role: options.pop(role, None) for role in cls._roles}
    for role, value in zip(cls._roles, (y, se), strict=False):
        if value is not None and values[role] is not None:
            raise TypeError(f"{role} was given twice, by position and by name")
        values[role] = values[role] if value is None else value
    return values


def _header(data: Any) -> list[str]:
    return list(map(str, getattr(data, "columns", ())))


class _Source(NamedTuple):
    """Each pass computes the partitions anew, so no rows stay in memory between passes."""

    partitions: Partitions
    layout: Layout
    workers: int

    def total(self, summarise: Callable[[Rows], Sums]) -> Sums:
        total: Sums = self.partitions.total(partial(_total, summarise, self.layout, self.workers))
        if total is None:
            raise ValueError("There are no rows to fit: every partition is empty")
        return total


@contextmanager
def _source(
    values: dict[str, Any], X: Any, data: Any, by: Any, intercept: bool, workers: int
) -> Iterator[_Source]:
    """The rows of a fit. An invalid one is reported by its position in the whole input."""
    request = partial(Request, intercept=intercept, columns=_header(data))
    columns = request(values, X, by=by).reads.columns
    partitions = Partitions({**values, "X": X, "by": by}, data, columns)
    if (layout := _layout_of(request, partitions.empty())).has_labels:
        layout = partitions.total(partial(_layout_of, request)) or layout
    layout.check_whole()
    try:
        yield _Source(partitions, layout, thread_count(workers))
    except InvalidRowError as error:
        number, row = divmod(error.row, _STRIDE)
        row += sum(partitions.sizes[:number])
        raise InvalidRowError(error.column, row, error.value, error.rule) from None


def _layout_of(request: Callable[..., Request], part: Part) -> Layout:
    return request(part.roles, part.X, by=part.by).layout_of(part.data)


def _total(summarise: Callable[[Rows], Sums], layout: Layout, workers: int, part: Part) -> Sums:
    rows, _ = bind(layout, part.roles, part.X, data=part.data, by=part.by)
    rows.start = part.number * _STRIDE
    return MemorySource(rows, layout.group_count, workers).total(summarise)


def _bind(model: BaseModel, part: Part) -> tuple[Rows, Any]:
    """A partition's rows, and the mask of those that are selected."""
    rows, origin = model._bind(Inputs(Values(**part.roles), part.X, part.data, part.by))
    return rows, None if part.selected is None else origin.mask(part.selected, "selected")


def _score(model: BaseModel, scoring: Scoring, counts: Any, part: Part) -> Any:
    rows, selected = _bind(model, part)
    try:
        scored = score_rows(model, rows, scoring._replace(selected=selected), counts=counts)
    except InvalidRowError as error:  # a partition does not know how many rows come before it
        place = f"the row with index {part.pandas_index[error.row]}"
        raise ValueError(error.describe(place)) from None
    columns = {"half_length": scored.scores.half_lengths(), **outputs(scored)}
    return pd.DataFrame(dict.fromkeys(FIELDS) | columns, part.pandas_index, copy=False)
