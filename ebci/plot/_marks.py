"""The marks that stand for rows: dots, intervals and names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ebci._utils.types import Floats, Mask
from ebci.plot import _style as style
from ebci.plot._canvas import Axes, ValueAxis, fit_axis
from ebci.plot._view import View

MOST_INTERVALS, SAMPLED_INTERVALS = 260, 60
ALL_NAMED, MOST_NAMED = 32, 10


def group_looks(view: View) -> dict[int, dict[str, Any]]:
    """A colour, a marker and a legend entry for each group, unless there is one or too many."""
    if not 1 < len(view.groups) <= len(style.GROUP_COLOURS):
        return {}
    looks = zip(view.groups.items(), style.GROUP_COLOURS, style.GROUP_MARKERS, strict=False)
    # Matplotlib leaves out of a legend what starts with an underscore.
    return {code: {"color": c, "marker": m, "label": f" {name}"} for (code, name), c, m in looks}


def dots(axis: ValueAxis, view: View, places: Floats, values: Floats, label: str) -> None:
    """A dot for each row, in its group's colour if there are few groups. Listed rows get a ring."""
    look, groups = style.dots(len(view)), group_looks(view)
    kinds = [(view.group == code, look | own) for code, own in groups.items()]
    kinds.append((~np.isin(view.group, list(groups)), look | {"label": label}))
    for mask, name in ((view.listed, "Listed"), (view.selected & ~view.listed, "Selected")):
        kinds.append((mask, style.highlights(mask.sum()) | {"label": name}))
    for mask, own in kinds:
        axis.points(places[mask], values[mask], **own)


def intervals(
    ax: Axes, name: str, view: View, places: Floats, raw: bool, unshrunk: bool
) -> ValueAxis:
    """Each row's estimate along the axis `name`, with intervals and raw estimates behind them."""
    count, usual = len(view), [*view.unshrunk()] if unshrunk else []
    full = np.ones(count, bool)
    if name == "y" and count > MOST_INTERVALS:  # more would merge into one patch of colour
        full = np.isin(np.arange(count), np.argsort(places)[:: count // SAMPLED_INTERVALS])
        full[np.flatnonzero(view.marked)[:SAMPLED_INTERVALS]] = True
    shown = [view.lower, view.upper, view.baseline, *usual, *[view.raw] * raw]
    threshold = np.array([view.subject.threshold], float)
    shown = [*(values[full] for values in shown), threshold]
    axis = fit_axis(ax, name, view.subject.scale, view.estimate, *shown)
    axis.rule(threshold, style.THRESHOLD)
    dots(axis, view, places, view.estimate, "Shrunk estimate")
    width, some = float(np.clip(90 / full.sum(), 0.5, 1.5)), " (a sample)" * (not full.all())
    color = style.INK if count <= style.FEW else style.TINT
    for part, look in (
        (full & ~view.selected, style.line(color, width, f"Interval{some}")),
        (full & view.selected, style.line(style.AMBER, width + 1, "Allows for selection")),
    ):
        axis.segments(places[part], view.lower[part], view.upper[part], **look)
    if raw:
        look = style.rings(full.sum()) | {"label": f"Raw estimate{some}"}
        axis.points(places[full], view.raw[full], **look)
    if usual:
        look = style.line(style.PALE, 3.5 * width, "Unshrunk interval", zorder=1)
        axis.segments(places[full], usual[0][full], usual[1][full], **look)
    return axis


def names(
    ax: Axes,
    view: View,
    x: Floats,
    y: Floats,
    interest: Floats,
    marked: Mask | None = None,
    lines: Sequence[tuple[str, float, float]] = (),
) -> None:
    """Name the `lines`, the marked rows, and the most interesting others, as room allows.

    `y` may have several columns: the heights that a name may point at.
    """
    from ebci.plot._names import Name, Names

    marked = view.marked if marked is None else marked
    wanted = [Name(text, at, np.array([height]), style.ACCENT, True) for text, at, height in lines]
    if view.names is not None:
        order = np.lexsort([-np.nan_to_num(interest, nan=-np.inf), ~marked])
        most = ALL_NAMED if len(order) <= ALL_NAMED else min(marked.sum(), ALL_NAMED) or MOST_NAMED
        for row in order[:most]:
            heights = np.atleast_1d(y[row])
            if (finite := np.isfinite(heights) & np.isfinite(x[row])).any():
                wanted.append(Name(view.names[row], x[row], heights[finite], "black", marked[row]))
    if wanted:
        ax.add_artist(Names(ax, wanted))
