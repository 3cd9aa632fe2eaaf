"""Estimates and intervals against another column."""

from contextlib import suppress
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
from ebci.plot._chart import ACCENT, BASELINE, PLAIN, Axes, Chart, dot
from ebci.plot._view import Drawable, View, one_line

MOST_DRAWN, MOST_LEVELS, MOST_LINES = 3000, 16, 6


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

    Examples
    --------
    >>> import ebci
    >>> table = {"gain": [1, 0, 3, 2, 6, 4], "se": [1] * 6, "size": [1, 2, 3, 4, 5, 6]}
    >>> ax = ebci.plot.covariate(ebci.intervals("gain ~ size", "se", data=table))
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('size', 'gain')
    """
    view = View(result, labels, rows, listed, scale)
    own, estimate = _own_columns(view), view.scored.scores.estimate
    by_size = x is None and len(own) == 1
    x = next(iter(own)) if x is None else x
    name = x if isinstance(x, str) else name_of(x, "x")
    values = own[x] if isinstance(x, str) and x in own else columns.column(view.scored, x, "x")
    numbers, dated = _as_numbers(values)
    if numbers is None:
        chosen = view.sample(MOST_DRAWN, estimate)
        places, levels = _categories(values[chosen], view.undo(estimate[chosen]))
    else:
        view.keep(np.isfinite(numbers), f"no row has a finite {name}")
        chosen = view.sample(MOST_DRAWN, estimate, numbers)
        places, levels = numbers[chosen].astype(np.float64), []

    chart = Chart(view := view.take(chosen), ax)
    if by_size and places.max() > 30 * places.min() > 0:
        chart.log_axis("x", places.min(), places.max())
    elif levels:
        ticks = [one_line(level, 64 // len(levels)) for level in levels]
        chart.ax.set_xticks(range(len(levels)), ticks, fontsize="small", **PLAIN)
    elif dated:
        dates = import_module("matplotlib.dates")
        chart.ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
        chart.ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    heights, baseline = chart.intervals(places, raw, unshrunk), view.undo(view.scored.baseline)
    alone = isinstance(x, str) and view.model._layout.design.columns == (x,)
    if not chart.level_line(baseline, BASELINE) and (levels or not _lines(chart, places, alone)):
        look = dot(len(view))
        dash = {"marker": "_", "ls": "none", "ms": 2 * look["ms"], "alpha": look["alpha"]}
        chart.points(places, baseline, BASELINE | dash)
    # Where intervals lie on top of each other, nobody can tell whose end is whose.
    _, at, ties = np.unique(places, return_inverse=True, return_counts=True)
    anchors = np.where(ties[at] > 1, heights[0], heights[::-1])
    chart.name_rows(places, anchors.T, np.abs(heights[0] - baseline))
    return chart.finish(view.title, name, view.quantity)


def _own_columns(view: View) -> dict[str, Column]:
    """The numeric columns that the model read, by name: its covariates, then each row's size."""
    scored, size = view.scored, view.size_name
    arrays = iter(scored.rows.factors)
    own: dict[str, Column] = {}
    for factor in scored.model._layout.design.factors:
        read = [next(arrays) for _ in range(factor.width)]
        if isinstance(factor, Number):
            own.update(zip(factor.columns, read, strict=True))
        elif len(read) == 1 and not isinstance(factor, Category):
            own[factor.name] = read[0]
    return own if size in own else {**own, size: scored.sizes}


def _as_numbers(values: Column) -> tuple[Column | None, bool]:
    """Numbers and dates as places on an axis (None for categories), and whether they are dates."""
    if isinstance(next((each for each in values if not is_missing(each)), None), date):
        values = np.array([None if is_missing(each) else in_utc(each) for each in values], "M8[us]")
    if values.dtype.kind == "M":
        return import_module("matplotlib.dates").date2num(values), True
    if values.dtype != bool and not isinstance(values[0], str):
        with suppress(TextError):
            return as_column(values, "x"), False
    return None, False


def _categories(values: Column, estimate: Floats) -> tuple[Floats, list[str]]:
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
        members = members[np.argsort(estimate[members])]
        places[members] += np.linspace(-0.4, 0.4, len(members) + 2)[1:-1]
    return places, levels.tolist()


def _lines(chart: Chart, places: Floats, alone: bool) -> bool:
    """Draw each group's baseline as a line, if they are few and depend on the places alone."""
    view, scored, names = chart.view, chart.view.scored, chart.view.groups()
    order = np.argsort(places, kind="stable")
    order = order[~np.isnan(scored.baseline[order])]
    codes = view.group[order]
    groups = {code: order[codes == code] for code in np.unique(codes).tolist()}
    tstat = getattr(getattr(view.model, "_options", None), "tstat", False)
    alone = alone and scored.rows.values.offset is None and not tstat
    straight = all(_straight(places[at], scored.baseline[at]) for at in groups.values())
    if len(groups) > MOST_LINES or not (alone or straight):
        return False
    for code, at in groups.items():
        x, y = places[at], view.undo(scored.baseline[at])
        chart.ax.plot(x, y, marker="none" if np.ptp(x) else "_", **BASELINE)
        if len(groups) > 1:
            chart.name(names[code], x[-1], y[-1:], ACCENT, essential=True)
    return True


def _straight(x: Floats, y: Floats) -> bool:
    """Whether points in the order of x lie on one line."""
    share = (x - x[0]) / (x[-1] - x[0] or 1)
    return bool(np.all(np.abs(y - y[0] - share * (y[-1] - y[0])) <= 1e-5 * np.ptp(y)))
