"""Estimates and intervals against another column."""

from datetime import date
from importlib import import_module
from typing import Any

import numpy as np

from ebci._base.decisions import columns
from ebci._base.decisions.scales import Scale
from ebci._inputs.factors import Category, Number
from ebci._inputs.labels import in_utc
from ebci._inputs.reader import name_of
from ebci._utils.numeric import TextError, as_column, is_missing
from ebci._utils.types import Column, Floats
from ebci.plot import _canvas as canvas, _marks as marks, _style as style
from ebci.plot._canvas import Axes
from ebci.plot._view import Drawable, Subject, View, one_line

MOST_DRAWN = 3000
MOST_LEVELS = 16
MOST_LINES = 6


def covariate(
    result: Drawable,
    x: Any = None,
    *,
    labels: Any = None,
    rows: Any = None,
    listed: Any = None,
    scale: Scale | None = None,
    raw: bool = True,
    unshrunk: bool = False,
    ax: "Axes | None" = None,
) -> Axes:
    """Estimates and intervals against a covariate, with the baseline that they are shrunk toward.

    The baseline is a line where it depends on `x` alone, and otherwise a dash for each row. Of more
    than 260 rows only a sample get their interval. Of more than 3,000, that many are drawn at
    random, with the extremes, and the figure says so.

    Parameters
    ----------
    result : Result or Selection
        Of any family.
    x : str or array_like, optional
        Numbers, dates or up to 16 categories: a column of the input's table or of the model's
        covariates, or a value for each input row. By default the first numeric covariate, and
        without one the standard error, exposure or number of trials.
    labels, rows, listed, scale, raw, unshrunk, ax
        As in `ranked`. The rows farthest from the baseline are named, as room allows.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ebci
    >>> table = {"gain": [1, 0, 3, 2, 6, 4], "se": [1] * 6, "size": [1, 2, 3, 4, 5, 6]}
    >>> ax = ebci.plot.covariate(ebci.intervals("gain ~ size", "se", data=table))
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('size', 'gain')
    """
    subject = Subject(result, rows, listed, scale)
    scored = subject.scored
    own = _own_columns(subject)
    by_size = x is None and len(own) == 1
    x = next(iter(own)) if x is None else x
    name = x if isinstance(x, str) else name_of(x, "x")
    values = own[x] if isinstance(x, str) and x in own else columns.column(scored, x, "x")
    values = _with_dates(values)
    numbers = _as_numbers(values)
    extremes = [scored.scores.estimate]
    if numbers is not None:
        subject.keep(np.isfinite(numbers), f"no row has a finite {name}")
        extremes.append(numbers)
    view = View(subject, chosen := subject.sample(MOST_DRAWN, *extremes), labels)
    places, levels = _categories(values[chosen], view) if numbers is None else (numbers[chosen], [])
    places = places.astype(np.float64)

    ax = canvas.axes(ax)
    if by_size and places.max() > 30 * places.min() > 0:
        canvas.log_axis(ax, "x", places.min(), places.max())
    axis = marks.intervals(ax, "y", view, places, raw, unshrunk)
    alone = isinstance(x, str) and scored.model._layout.design.columns == (x,)
    tags = _baselines(axis, view, places, alone, lines=not levels)
    if levels:
        ticks = [one_line(level, 64 // len(levels)) for level in levels]
        ax.set_xticks(range(len(levels)), ticks, fontsize="small", **style.PLAIN)
    elif values.dtype.kind == "M":
        dates = import_module("matplotlib.dates")
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    heights = np.column_stack([view.upper, view.lower, view.estimate])
    marks.names(ax, view, places, heights, np.abs(view.estimate - view.baseline), lines=tags)
    caption, order = subject.caption(len(view)), ("Shrunk estimate", "Interval")
    return canvas.finish(ax, subject.title, caption, name, subject.quantity, order)


def _own_columns(subject: Subject) -> dict[str, Column]:
    """The numeric columns that the model read, by name: its covariates, then each row's size."""
    scored, size = subject.scored, subject.size_name
    arrays = iter(scored.rows.factors)
    own: dict[str, Column] = {}
    for factor in scored.model._layout.design.factors:
        read = [next(arrays) for _ in range(factor.width)]
        if isinstance(factor, Number):
            own.update(zip(factor.columns, read, strict=True))
        elif len(read) == 1 and not isinstance(factor, Category):
            own[factor.name] = read[0]
    return own if size in own else {**own, size: scored.sizes}


def _with_dates(values: Column) -> Column:
    """Convert dates and zoned times, which come as objects, to NumPy's type."""
    known = (value for value in values if not is_missing(value))
    if values.dtype != object or not isinstance(next(known, None), date):
        return values
    return np.array([None if is_missing(value) else in_utc(value) for value in values], "M8[us]")


def _as_numbers(values: Column) -> Column | None:
    """Numbers and dates as places on an axis; None for categories."""
    if values.dtype.kind == "M":
        return np.asarray(import_module("matplotlib.dates").date2num(values))
    if values.dtype == bool or isinstance(values[0], str):
        return None
    try:
        return as_column(values, "x")
    except TextError:
        return None


def _categories(values: Column, view: View) -> tuple[Floats, list[str]]:
    """Places for the rows, spread around their level in the order of their estimates."""
    levels, codes = np.unique([one_line(value, 1000) for value in values], return_inverse=True)
    if len(levels) > MOST_LEVELS:
        raise ValueError(
            f"x has at least {len(levels):,} categories, and at most {MOST_LEVELS} fit on an axis. "
            "Show some of them with rows=, or use ranked() with labels=."
        )
    places = codes.astype(np.float64)
    for code in range(len(levels)):
        members = np.flatnonzero(codes == code)
        members = members[np.argsort(view.estimate[members])]
        places[members] += np.linspace(-0.4, 0.4, len(members) + 2)[1:-1]
    return places, levels.tolist()


def _baselines(
    axis: canvas.ValueAxis, view: View, places: Floats, alone: bool, lines: bool
) -> list[tuple[str, float, float]]:
    """Draw the baseline. Returns a name and a place for each group's line, if there are several."""
    if axis.rule(view.baseline, style.BASELINE):
        return []
    scored, rows, fitted = view.scored, view.scored.rows, view.scored.baseline
    known = np.flatnonzero(~np.isnan(fitted))
    known = known[np.argsort(places[known], kind="stable")]
    codes = rows.group_codes()[known]
    groups = {code: known[codes == code] for code in np.unique(codes).tolist()}
    options = getattr(scored.model, "_options", None)
    alone = alone and rows.values.offset is None and not getattr(options, "tstat", False)
    lines = lines and len(groups) <= MOST_LINES
    if not (lines and all(alone or _straight(places[at], fitted[at]) for at in groups.values())):
        dash = {"marker": "_", "linestyle": "none", "markersize": 2 * style.mark_size(len(view))}
        dash["alpha"] = style.dots(len(view))["alpha"]
        axis.points(places, view.baseline, **style.BASELINE | dash)
        return []
    for at in groups.values():
        marker = "_" if np.ptp(places[at]) == 0 else "none"
        axis.ax.plot(places[at], view.baseline[at], marker=marker, **style.BASELINE)
    last = {view.groups[code]: at[-1] for code, at in groups.items() if len(groups) > 1}
    return [(name, places[row], view.baseline[row]) for name, row in last.items()]


def _straight(x: Floats, y: Floats) -> bool:
    """Whether points in the order of x lie on one line."""
    share = (x - x[0]) / (x[-1] - x[0] or 1)
    return bool(np.all(np.abs(y - y[0] - share * (y[-1] - y[0])) <= 1e-5 * np.ptp(y)))
