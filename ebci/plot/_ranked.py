"""Intervals in the order of their estimates."""

from typing import Any

import numpy as np

from ebci._base.decisions.scales import Scale
from ebci._utils.types import Counts, Floats
from ebci.plot._chart import BASELINE, FEW, INK, PLAIN, WIDTH, Axes, Chart, matplotlib
from ebci.plot._view import Drawable, View

MOST_DRAWN, MOST_NAMED, POOL = 250, 30, 100_000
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
    name of their own. Like every figure, it returns its axes.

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

    Examples
    --------
    >>> import ebci
    >>> result = ebci.intervals([-3, -1, 0, 0.5, 2, 6], 1.0)
    >>> ax = ebci.plot.ranked(result, labels=list("ABCDEF"))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['F', 'E', 'D', 'C', 'B', 'A']
    """
    view, ranks = _by_rank(View(result, labels, rows, listed, scale))
    total, marked, groups = view.total, view.marked(), view.groups()
    (heading, names), positions = view.names(), np.asarray(view.scored.positions)
    shown = names or [f"row {row}" if marked.size else "" for row in positions]
    with_ranks = [f"{name} (#{rank:,})" for name, rank in zip(shown, ranks, strict=True)]
    texts, height = with_ranks, 5.6 + 0.8 * INCHES_PER_NAME * min(len(marked), MOST_NAMED)
    if all_named := total <= FEW and labels is not False:
        pairs = zip(names or map(str, positions), view.group.tolist(), strict=True)
        texts = [f"{name} ({groups[code]})" if code in groups else name for name, code in pairs]
        height = max(3.2, 1.7 + INCHES_PER_NAME * total)
    width = WIDTH + INCHES_PER_CHARACTER * max(max(map(len, texts)) - CHARACTERS_FREE, 0)

    chart = Chart(view, ax, "x", (width, height))
    ax = chart.ax
    lines = int(ax.get_window_extent().height / ax.figure.dpi / 0.72 / INCHES_PER_NAME)
    places, named = _make_room(ranks, marked, lines)
    ends, baseline = chart.intervals(places, raw, unshrunk)[1:], view.undo(view.scored.baseline)
    if not chart.level_line(baseline, BASELINE) and total <= FEW:
        tick = {"marker": "|", "ms": 8, "ls": "none", "mew": 1.3}
        chart.points(places, baseline, BASELINE | tick)
    margin, what = max(0.7, 0.015 * places[-1] * (total > FEW)), "Rank"
    ax.set_ylim(places[-1] + margin, 1 - margin)
    if all_named and lines >= total:
        what = heading if names else "Row"
        ax.set_yticks(places, texts, fontsize="small", **PLAIN)
        ax.tick_params("y", length=0)
        ax.grid(axis="y", color="#eeeeee", linewidth=0.6)
        ax.set_axisbelow(True)
    elif names or marked.size:
        ax.set_yticks(places[named], [with_ranks[at] for at in named], fontsize="small", **PLAIN)
        named = named[~view.selected[named] & (total > FEW)]
        chart.segments(places[named], ends[:, named], color=INK, lw=0.9, label="Named row")
    else:
        even = matplotlib().ticker.MaxNLocator(6, integer=True).tick_values(1, total)
        ticks = [1, *(int(tick) for tick in even if max(1, total / 12) < tick <= total)]
        ax.set_yticks(ticks, [f"{tick:,}" for tick in ticks])
    return chart.finish(view.title, view.quantity, what, view.caption("at evenly spaced ranks"))


def _make_room(ranks: Counts, marked: Counts, lines: int) -> tuple[Floats, Counts]:
    """The ranks, stretched to give marked rows a line each. Also those rows and a few others."""
    extremes = np.argsort(-np.abs(ranks[marked] - ranks.mean()), kind="stable")
    marked = marked[extremes[: min(MOST_NAMED, lines * 2 // 3)]]
    line = 0 if lines >= ranks[-1] else ranks[-1] / max(lines * 0.85 - len(marked), 1)
    beside = np.isin(np.arange(len(ranks) - 1), [*marked, *(marked - 1)])
    places = np.cumsum([1.0, *np.maximum(np.diff(ranks), line * beside)])
    count = min(len(ranks), 12, max(2, lines // 3))
    others = np.searchsorted(places, np.linspace(1, places[-1], count)).clip(max=len(ranks) - 1)
    apart = np.abs(places[others, None] - places[marked]).min(axis=1, initial=np.inf) >= line
    return places, np.union1d(marked, others[apart])


def _by_rank(view: View) -> tuple[View, Counts]:
    """The rows to draw, the highest first, and their ranks among all the usable ones."""
    estimate, _, upper = view.scored.scores[:3]
    values = estimate[view.usable]
    low, high = view.undo(np.array([values.min(), values.max()]))
    sign = 1.0 if low > high else -1.0
    wanted = np.linspace(1, view.total, min(view.total, MOST_DRAWN)).round()
    # Sorting values is several times as fast as sorting positions, so take the nearest rows of a
    # sample, and look up their exact ranks. Tied rows take the ranks of their run in turn.
    ordered, pool = np.sort(sign * values), view.sample(POOL, estimate)
    # Soft thresholding gives many rows the same estimate, but not the same interval.
    pool = pool[np.lexsort([sign * upper[pool], sign * estimate[pool]])]
    keys = sign * estimate[pool]
    first, last = np.searchsorted(ordered, keys), np.searchsorted(ordered, keys, "right")
    start, end = np.searchsorted(keys, keys), np.searchsorted(keys, keys, "right")
    ranks = 1 + first + (np.arange(len(pool)) - start) * (last - first) // (end - start)
    places = np.searchsorted(ranks, wanted).clip(max=len(pool) - 1)
    places = np.union1d(places, np.flatnonzero(np.isin(pool, view.marked(MOST_DRAWN))))
    return view.take(pool[places]), ranks[places]
