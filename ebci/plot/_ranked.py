"""Intervals in the order of their estimates."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ebci._base.decisions.scales import Scale
from ebci._base.decisions.threshold import Selection
from ebci._base.result import Result
from ebci._utils.types import Counts
from ebci.plot import _canvas as canvas
from ebci.plot._view import Subject, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DRAWN = 250
SORTED_WITH_POSITIONS = 100_000
INCHES_PER_NAME, INCHES_PER_CHARACTER = 0.17, 0.075
CHARACTERS_FREE = 18
"""Longer names widen the figure."""


def ranked(
    result: Result | Selection,
    *,
    labels: Any = None,
    rows: Any = None,
    scale: Scale | None = None,
    raw: bool = True,
    unshrunk: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Each row's interval, from the highest estimate down, with the raw estimates behind them.

    Up to 80 rows are all named. Of more than 250, that many are drawn at evenly spaced ranks, from
    the first to the last, and the figure says so.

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
    scale : str or callable, optional
        Show the original scale; see `Result.back_transform`.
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
    subject = Subject(result, rows, scale)
    chosen, ranks = _by_rank(subject)
    view, total = View(subject, chosen), len(subject.candidates)
    names = view.labels(labels)
    few = total <= canvas.FEW
    listed = few and labels is not False
    listing = _with_groups(view, names) if listed else names or [""]
    overhang = max(map(len, listing)) + (0 if listed else len(f" (#{total:,})")) - CHARACTERS_FREE
    width = canvas.SIZE[0] + INCHES_PER_CHARACTER * max(overhang, 0)
    ax = canvas.axes(ax, (width, max(3.2, 1.7 + INCHES_PER_NAME * total) if listed else 5.6))
    places = ranks.astype(np.float64)
    axis = canvas.intervals(ax, "x", subject, view, places, raw, unshrunk)
    if (baseline := canvas.common_value(view.baseline)) is not None:
        ax.axvline(baseline, label="Baseline", **canvas.BASELINE)
    elif few:
        tick = {"marker": "|", "markersize": 8, "linestyle": "none", "markeredgewidth": 1.3}
        axis.points(places, view.baseline, label="Baseline", **{**canvas.BASELINE, **tick})
    margin = max(0.7, 0.015 * total * (not few))
    ax.set_ylim(total + margin, 1 - margin)

    what = "Rank"
    room = int(ax.get_window_extent().height / ax.figure.dpi / (0.72 * INCHES_PER_NAME))
    if listed and room >= total:
        what = "Row" if names is None else labels if isinstance(labels, str) else ""
        ax.set_yticks(places, listing, fontsize="small", **canvas.PLAIN)
        ax.tick_params("y", length=0)
        ax.grid(axis="y", color="#eeeeee", linewidth=0.6)
        ax.set_axisbelow(True)
    elif names is None:
        from matplotlib.ticker import MaxNLocator

        ticks = np.asarray(MaxNLocator(6, integer=True).tick_values(1, total)).astype(int)
        ticks = np.array([1, *ticks[(ticks > max(1, total / 12)) & (ticks <= total)]])
        ax.set_yticks(ticks, [f"{tick:,}" for tick in ticks])
    else:
        count = min(len(view), 12, max(2, room // 3))
        marked = np.linspace(0, len(view) - 1, count).round().astype(int)
        texts = [f"{names[at]} (#{ranks[at]:,})" for at in marked]
        ax.set_yticks(places[marked], texts, fontsize="small", **canvas.PLAIN)
        if not few and (marked := marked[~view.selected[marked]]).size:
            ends = view.lower[marked], view.upper[marked]
            style: dict[str, Any] = {"color": canvas.INK, "linewidth": 0.9, "zorder": 2.5}
            axis.segments(places[marked], *ends, label="Named row", **style)
    caption = subject.caption(len(view), "at evenly spaced ranks")
    order = "Shrunk estimate", "Interval"
    return canvas.finish(ax, subject.title, caption, subject.quantity, what, order)


def _with_groups(view: View, names: list[str] | None) -> list[str]:
    """The names, or else the rows' positions, with their groups if there are several."""
    groups, rows = view.groups(), view.scored.rows
    names = names or [*map(str, np.asarray(view.scored.positions))]
    if len(groups) < 2:
        return names
    unseen = np.zeros(len(view), bool) if rows.unseen is None else rows.unseen
    return [
        name if new else f"{name} ({groups[code]})"
        for name, code, new in zip(names, rows.group_codes().tolist(), unseen, strict=True)
    ]


def _by_rank(subject: Subject) -> tuple[Counts, Counts]:
    """The rows to draw, the highest first, and their ranks among all the candidates."""
    candidates, estimate = subject.candidates, subject.scored.scores.estimate
    total, values = len(candidates), subject.among(estimate)
    low, high = subject.undo(np.array([values.min(), values.max()]))
    sign = 1.0 if low > high else -1.0
    wanted = np.linspace(1, total, min(total, MOST_DRAWN)).round().astype(np.int64)

    def in_order(rows: Counts) -> Counts:
        # Soft thresholding gives many rows the same estimate, but not the same interval.
        return rows[np.lexsort([sign * subject.scored.scores.upper[rows], sign * estimate[rows]])]

    if total <= SORTED_WITH_POSITIONS:
        return in_order(candidates)[wanted - 1], wanted
    # Sorting values is several times as fast as sorting positions, so take the nearest rows of a
    # sample, and look up their exact ranks. Tied rows may take any rank of their run.
    ordered = sign * values
    ordered.sort()
    pool = in_order(subject.sample(SORTED_WITH_POSITIONS, estimate))
    pooled = sign * estimate[pool]
    places = np.searchsorted(pooled, ordered[wanted - 1])
    keys = pooled[places]
    first, last = np.searchsorted(ordered, keys) + 1, np.searchsorted(ordered, keys, "right")
    ranks, ties = np.clip(wanted, first, last), np.searchsorted(pooled, keys, "right") - places
    places += (ranks - first) * ties // (last - first + 1)
    places, distinct = np.unique(places, return_index=True)
    return pool[places], ranks[distinct]
