"""What the figures share: axes, marks, limits, titles and the legend."""

from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from ebci._base.decisions.scales import split
from ebci._utils.extras import needs
from ebci._utils.types import Floats, Mask
from ebci.plot import _style as style
from ebci.plot._style import ACCENT, AMBER, FEW, GREY, INK, PALE, PLAIN, TINT, dots, rings
from ebci.plot._view import Subject, View, one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SIZE = 6.4, 4.8
MOST_INTERVALS = 260
SAMPLED_INTERVALS = 60
ALL_NAMED, MOST_NAMED = 32, 10
LOG_SCALES = ("log", "log2", "log10")


def matplotlib() -> ModuleType:
    with needs("plot", "Drawing a figure"):
        import matplotlib.figure
    return matplotlib


class NewFigure:
    """Passed as `ax`, asks for a figure that pyplot does not know of, and so needs no display."""


def axes(ax: "Axes | NewFigure | None", size: tuple[float, float] = SIZE) -> "Axes":
    library = matplotlib()
    figure: Figure
    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=size, layout="constrained")
    elif isinstance(ax, NewFigure):
        figure = library.figure.Figure(figsize=size, layout="constrained")
    elif isinstance(ax, library.axes.Axes):
        return ax  # type: ignore[no-any-return]
    else:
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
    made = figure.add_subplot()
    made.spines[["top", "right"]].set_visible(False)
    return made


def fit_axis(ax: "Axes", name: str, scale: Any, estimate: Floats, *others: Floats) -> "ValueAxis":
    """An axis that holds every estimate. A few wild ones among the others do not stretch it."""
    logarithmic = split(scale)[0] in LOG_SCALES and bool(np.all(estimate > 0))
    with np.errstate(all="ignore"):
        values = [np.log(each) if logarithmic else each for each in (estimate, *others)]
    centre, *rest = (each[np.isfinite(each)] for each in values)
    if not centre.size:
        raise ValueError("There is nothing to plot: no estimate is finite on this scale.")
    core = np.concatenate([centre, *(np.quantile(v, [0.2, 0.8]) for v in rest if v.size)])
    everything, reach = np.concatenate([centre, *rest]), 0.75 * np.ptp(core) or np.inf
    near = everything[(everything >= core.min() - reach) & (everything <= core.max() + reach)]
    low, high = min(near.min(), core.min()), max(near.max(), core.max())
    if np.ptp(everything) < 1.6 * (high - low):
        low, high = everything.min(), everything.max()
    margin = 0.04 * (high - low) or 0.1 * abs(high) or 1.0
    limits = np.array([low - margin, high + margin])
    low, high = np.exp(np.clip(limits, -500, 500)) if logarithmic else limits
    return ValueAxis(ax, name, low, high, logarithmic)


class ValueAxis:
    """The axis "x" or "y", with fixed limits. What lies beyond them is marked at the edge."""

    def __init__(self, ax: "Axes", name: str, low: float, high: float, logarithmic: bool) -> None:
        self.ax, self.name, self.low, self.high = ax, name, low, high
        self._marked = False
        if logarithmic:
            log_axis(ax, name, low, high)
        ax.set(**{f"{name}lim": (low, high)})

    def _plot(self, places: Floats, values: Floats, **look: Any) -> None:
        self.ax.plot(*((values, places) if self.name == "x" else (places, values)), **look)

    def points(self, places: Floats, values: Floats, **look: Any) -> None:
        inside = (values >= self.low) & (values <= self.high)
        if inside.any():
            self._plot(places[inside], values[inside], **look)
        self._beyond(places, values, values, look)

    def segments(self, places: Floats, lower: Floats, upper: Floats, **look: Any) -> None:
        draw = self.ax.hlines if self.name == "x" else self.ax.vlines
        draw(places, *np.clip([lower, upper], self.low, self.high), **look)
        self._beyond(places, lower, upper, {**dots(len(places)), "color": look["color"]})

    def _beyond(self, places: Floats, lower: Floats, upper: Floats, look: dict[str, Any]) -> None:
        sides = (lower < self.low, self.low), (upper > self.high, self.high)
        for (outside, edge), marker in zip(sides, "<>" if self.name == "x" else "v^", strict=True):
            if outside.any():
                mark = {"marker": marker, "markersize": 4.5, "clip_on": False, "in_layout": False}
                mark["label"] = "_repeated" if self._marked else "Beyond the axis"
                self._plot(places[outside], np.full(outside.sum(), edge), **{**look, **mark})
                self._marked = True


def log_axis(ax: "Axes", name: str, low: float, high: float) -> None:
    """A logarithmic axis with plain numbers, as many as fit."""
    from matplotlib import ticker

    ax.set(**{f"{name}scale": "log"})
    axis, decades = getattr(ax, f"{name}axis"), np.log10(high) - np.log10(low)
    if decades < 0.8:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_minor_locator(ticker.NullLocator())
    elif decades < 2.7:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_minor_formatter(ticker.NullFormatter())
    if decades < 2.7 or 1e-4 < low < high < 1e5:
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:.6g}"))


def row_marks(axis: ValueAxis, view: View, places: Floats, values: Floats, label: str) -> None:
    """A dot for each row, in its group's colour if there are few groups. Listed rows get a ring."""
    groups, plain = view.groups(), np.ones(len(view), bool)
    if 1 < len(groups) <= len(style.GROUP_COLOURS):
        looks = zip(groups.items(), style.GROUP_COLOURS, style.GROUP_MARKERS, strict=False)
        for (code, name), color, marker in looks:
            own = view.group == code
            # Matplotlib leaves out of a legend what starts with an underscore.
            look = dots(len(view)) | {"color": color, "marker": marker, "label": f" {name}"}
            axis.points(places[own], values[own], **look)
        plain = view.group < 0
    axis.points(places[plain], values[plain], label=label, **dots(len(view)))
    for mask, name in ((view.listed, "Listed"), (view.selected & ~view.listed, "Selected")):
        axis.points(places[mask], values[mask], label=name, **style.highlights(mask.sum()))


def intervals(
    ax: "Axes", name: str, subject: Subject, view: View, places: Floats, raw: bool, unshrunk: bool
) -> ValueAxis:
    """Each row's estimate along the axis `name`, with intervals and raw estimates behind them."""
    count, usual = len(view), view.unshrunk() if unshrunk else ()
    full = np.ones(count, bool)
    if name == "y" and count > MOST_INTERVALS:  # more would merge into one patch of colour
        full = np.isin(np.arange(count), np.argsort(places)[:: count // SAMPLED_INTERVALS])
        full[np.flatnonzero(view.marked)[:SAMPLED_INTERVALS]] = True
    shown = [view.lower, view.upper, view.baseline, *usual, *([view.raw] if raw else [])]
    shown = [values[full] for values in shown]
    if subject.threshold is not None:
        shown.append(np.array([subject.threshold]))
        rule = ax.axvline if name == "x" else ax.axhline
        rule(subject.threshold, label="Threshold", **style.THRESHOLD)
    axis = fit_axis(ax, name, subject.scale, view.estimate, *shown)
    row_marks(axis, view, places, view.estimate, "Shrunk estimate")
    width, some = float(np.clip(90 / full.sum(), 0.5, 1.5)), " (a sample)" * (not full.all())
    kinds = (
        (full & ~view.selected, INK if count <= FEW else TINT, width, f"Interval{some}"),
        (full & view.selected, AMBER, width + 1, "Allows for selection"),
    )
    for part, color, linewidth, label in kinds:
        if part.any():
            look: dict[str, Any] = {"color": color, "linewidth": linewidth, "label": label}
            axis.segments(places[part], view.lower[part], view.upper[part], **look)
    if raw:
        axis.points(places[full], view.raw[full], label=f"Raw estimate{some}", **rings(full.sum()))
    if usual:
        look = {"color": PALE, "linewidth": 3.5 * width, "zorder": 1, "label": "Unshrunk interval"}
        axis.segments(places[full], usual[0][full], usual[1][full], **look)
    return axis


def common_value(values: Floats) -> float | None:
    """The one value that all have who have any."""
    known = values[~np.isnan(values)]
    return float(known[0]) if known.size and known.min() == known.max() else None


def finish(
    ax: "Axes", title: str, caption: str, x: str, y: str, first: Sequence[str] = ()
) -> "Axes":
    """Name the axes, and put the legend below them, where it hides nothing."""
    from matplotlib.transforms import ScaledTranslation

    ax.set_xlabel(one_line(x, 70), **PLAIN)
    ax.set_ylabel(one_line(y, 50), **PLAIN)
    ax.set_title(title, fontsize="medium", **PLAIN)
    handles, labels = ax.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    names = [*dict.fromkeys([*(name for name in first if name in entries), *entries])]
    names.sort(key=lambda name: name == "Beyond the axis")
    inches = ax.figure.dpi_scale_trans
    drop = 3.3 * float(ax.xaxis.label.get_fontsize()) / 72
    narrow = ax.get_window_extent().transformed(inches.inverted()).width < 4
    legend = ax.legend(
        [entries[name] for name in names],
        names,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -drop, inches),
        ncols=2 if narrow or len(names) == 4 else 3,
        frameon=False,
        fontsize="small",
        columnspacing=1.2,
        handletextpad=0.5,
        title=caption.replace("; ", "\n") if narrow or len(caption) > 60 else caption,
        title_fontsize="small",
    )
    legend.get_title().set(**PLAIN, color=GREY, multialignment="center")
    for text in legend.get_texts():
        text.set(**PLAIN)
    for key in legend.get_lines():
        key.set(alpha=1, markersize=5, linewidth=max(1.0, key.get_linewidth()))
    return ax


def name_points(
    ax: "Axes",
    x: Floats,
    y: Floats,
    names: list[str] | None,
    interest: Floats,
    marked: Mask,
    lines: Sequence[tuple[str, float, float]] = (),
) -> None:
    """Name the `lines`, the `marked` points, and the most interesting others, as room allows.

    `y` may have several columns: the heights that a name may point at.
    """
    from ebci.plot._names import Name, Names

    wanted = [Name(text, at, np.array([height]), ACCENT, True) for text, at, height in lines]
    if names is not None:
        order = np.lexsort([-np.nan_to_num(interest, nan=-np.inf), ~marked])
        few = len(order) <= ALL_NAMED
        for row in order[: ALL_NAMED if few else min(marked.sum(), ALL_NAMED) or MOST_NAMED]:
            heights = np.atleast_1d(y[row])
            if (finite := np.isfinite(heights) & np.isfinite(x[row])).any():
                wanted.append(Name(names[row], x[row], heights[finite], "black", marked[row]))
    if wanted:
        ax.add_artist(Names(ax, wanted))
