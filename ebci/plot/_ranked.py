"""Intervals in the order of their estimates."""

from functools import partial
from typing import Any

import numpy as np

from ebci._base.decisions.scales import Scale
from ebci._utils.types import Counts, Floats
from ebci.plot import _canvas as canvas, _marks as marks, _style as style
from ebci.plot._canvas import Axes
from ebci.plot._view import Drawable, Subject, View

MOST_DRAWN, MOST_NAMED = 250, 30
POOL = 100_000
INCHES_PER_NAME, INCHES_PER_CHARACTER = 0.17, 0.075
CHARACTERS_FREE = 18
"""Longer names widen the figure."""


def ranked(
    result: Drawable,
    *,
    labels: Any = None,
    rows: Any = None,
    listed: Any = None,
    scale: Scale | None = None,
    raw: bool = True,
    unshrunk: bool = False,
    ax: "Axes | None" = None,
) -> Axes:
    """Each row's interval, from the highest estimate down, with the raw estimates behind them.

    Up to 80 rows are all named. Of more than 250, that many are drawn at evenly spaced ranks, from
    the first to the last, and the figure says so. Up to 30 listed or selected rows get a line and a
    name of their own.

    Parameters
    ----------
    result : Result or Selection
        Of any family.
    labels : str, array_like or False, optional
        The rows' names: a column of the input's table, or one for each input row. By default the
        pandas index, unless it only numbers the rows.
    rows : array_like of bool or str, optional
        Show only these rows of the input. If they were picked for their values, pass the same mask
        as `selected=` when computing the result.
    listed : Selection, array_like of bool or str, optional
        Rows to point out and name among the others, such as ``result.above(0)``. Rows that were
        scored as `selected=` always are.
    scale : str, float or callable, optional
        Show the original scale, or rates per so many; see `Result.back_transform`.
    raw, unshrunk : bool
        Whether to draw the raw estimates, and the usual intervals around them.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ebci
    >>> result = ebci.intervals([-3, -1, 0, 0.5, 2, 6], 1.0)
    >>> ax = ebci.plot.ranked(result, labels=list("ABCDEF"))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['F', 'E', 'D', 'C', 'B', 'A']
    """
    subject = Subject(result, rows, listed, scale)
    chosen, ranks = _by_rank(subject)
    view, total = View(subject, chosen, labels), len(subject.candidates)
    few = total <= style.FEW
    all_named = few and labels is not False
    if all_named:
        texts, height = _with_groups(view), max(3.2, 1.7 + INCHES_PER_NAME * total)
    else:
        texts = [f"{name} (#{total:,})" for name in view.names or [""]]
        height = 5.6 + 0.8 * INCHES_PER_NAME * min(view.marked.sum(), MOST_NAMED)
    width = canvas.SIZE[0] + INCHES_PER_CHARACTER * max(max(map(len, texts)) - CHARACTERS_FREE, 0)

    ax, places = canvas.axes(ax, (width, height)), ranks.astype(np.float64)
    axis = marks.intervals(ax, "x", view, places, raw, unshrunk)
    if not axis.rule(view.baseline, style.BASELINE) and few:
        tick = {"marker": "|", "markersize": 8, "linestyle": "none", "markeredgewidth": 1.3}
        axis.points(places, view.baseline, **style.BASELINE | tick)
    margin = max(0.7, 0.015 * total * (not few))
    ax.set_ylim(total + margin, 1 - margin)
    what, room = "Rank", int(ax.get_window_extent().height / ax.figure.dpi / 0.72 / INCHES_PER_NAME)
    if all_named and room >= total:
        what = "Row" if view.names is None else view.heading
        ax.set_yticks(places, texts, fontsize="small", **style.PLAIN)
        ax.tick_params("y", length=0)
        ax.grid(axis="y", color="#eeeeee", linewidth=0.6)
        ax.set_axisbelow(True)
    else:
        _name_some(axis, view, ranks, room)
    caption = subject.caption(len(view), "at evenly spaced ranks")
    order = "Shrunk estimate", "Interval"
    return canvas.finish(ax, subject.title, caption, subject.quantity, what, order)


def _name_some(axis: canvas.ValueAxis, view: View, ranks: Counts, room: int) -> None:
    """Name the marked rows and a few others, or else only number the ranks."""
    ax, total, places = axis.ax, ranks[-1], ranks.astype(np.float64)
    if view.names is None and not view.marked.any():
        even = canvas.matplotlib().ticker.MaxNLocator(6, integer=True).tick_values(1, total)
        ticks = [1, *(int(tick) for tick in even if max(1, total / 12) < tick <= total)]
        ax.set_yticks(ticks, [f"{tick:,}" for tick in ticks])
        return
    names = view.names or [f"row {row}" for row in np.asarray(view.scored.positions)]
    named = _make_room(ax, view, places, room)
    texts = [f"{names[at]} (#{ranks[at]:,})" for at in named]
    ax.set_yticks(places[named], texts, fontsize="small", **style.PLAIN)
    if total > style.FEW:
        named, look = named[~view.selected[named]], style.line(style.INK, 0.9, "Named row")
        axis.segments(places[named], view.lower[named], view.upper[named], zorder=2.5, **look)


def _make_room(ax: Axes, view: View, ranks: Floats, lines: int) -> Counts:
    """Stretch the axis to give each marked row a line. Returns those rows and a few others."""
    marked = np.flatnonzero(view.marked)
    extremes = np.argsort(-np.abs(ranks[marked] - ranks.mean()), kind="stable")
    marked = np.sort(marked[extremes[: min(MOST_NAMED, lines * 2 // 3)]])
    line = ranks[-1] / max(lines * 0.85 - len(marked), 1)
    gaps = np.diff(ranks)
    beside = np.isin(np.arange(len(gaps)), [*marked, *(marked - 1)])
    heights = np.cumsum([1, *np.where(beside, np.maximum(gaps, line), gaps)])
    if marked.size:
        far = ranks[-1] * np.array([[-1.0], [3.0]])
        old = np.concatenate([1 + far[0], ranks, ranks[-1] + far[1]])
        new = np.concatenate([1 + far[0], heights, heights[-1] + far[1]])
        scale = partial(np.interp, xp=old, fp=new), partial(np.interp, xp=new, fp=old)
        ax.set_yscale("function", functions=scale)
    count = min(len(view), 12, max(2, lines // 3))
    others = np.searchsorted(heights, np.linspace(1, heights[-1], count)).clip(max=len(view) - 1)
    apart = np.abs(heights[others, None] - heights[marked]).min(axis=1, initial=np.inf) >= line
    return np.union1d(marked, others[apart])


def _with_groups(view: View) -> list[str]:
    """The names, or else the rows' positions, with their groups if there are several."""
    groups, names = view.groups, view.names or [*map(str, np.asarray(view.scored.positions))]
    return [
        f"{name} ({groups[code]})" if code >= 0 and len(groups) > 1 else name
        for name, code in zip(names, view.group.tolist(), strict=True)
    ]


def _by_rank(subject: Subject) -> tuple[Counts, Counts]:
    """The rows to draw, the highest first, and their ranks among all the candidates."""
    estimate = subject.scored.scores.estimate
    total, values = len(subject.candidates), subject.among(estimate)
    low, high = subject.undo(np.array([values.min(), values.max()]))
    sign = 1.0 if low > high else -1.0
    wanted = np.linspace(1, total, min(total, MOST_DRAWN)).round().astype(np.int64)
    # Sorting values is several times as fast as sorting positions, so take the nearest rows of a
    # sample, and look up their exact ranks. Tied rows take the ranks of their run in turn.
    ordered = np.sort(sign * values)
    pool = subject.sample(POOL, estimate)
    # Soft thresholding gives many rows the same estimate, but not the same interval.
    pool = pool[np.lexsort([sign * subject.scored.scores.upper[pool], sign * estimate[pool]])]
    keys = sign * estimate[pool]
    first, last = np.searchsorted(ordered, keys), np.searchsorted(ordered, keys, "right")
    start, end = np.searchsorted(keys, keys), np.searchsorted(keys, keys, "right")
    ranks = 1 + first + (np.arange(len(pool)) - start) * (last - first) // (end - start)
    places = np.searchsorted(ranks, wanted).clip(max=len(pool) - 1)
    places = np.union1d(places, np.flatnonzero(np.isin(pool, subject.marked(MOST_DRAWN))))
    return pool[places], ranks[places]
