"""What the figures share: their axes, the marks that stand for rows, and the legend."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ebci._utils.extras import needs
from ebci._utils.types import Counts, Floats
from ebci.plot._view import View, one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes as MatplotlibAxes

Axes: TypeAlias = "MatplotlibAxes"
Look: TypeAlias = dict[str, Any]
NO_DISPLAY: Any = object()
"""Passed as `ax`, asks for a figure that pyplot does not know of."""
WIDTH, HEIGHT = 6.4, 4.8
FEW, MOST_INTERVALS, SAMPLED_INTERVALS = 80, 260, 60
ALL_NAMED, MOST_NAMED = 32, 10

# The marks differ in lightness and in shape, so that nothing rests on hue.
INK, TINT, GREY, ACCENT, AMBER = "#14406b", "#7fa6c9", "#707070", "#b5451b", "#d08a1d"
GROUP_COLOURS = (INK, "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#7a5c00", "#6a3d9a", "#000000")
GROUP_MARKERS = "os^DvP<X"
PLAIN: Look = {"parse_math": False, "usetex": False}
BASELINE: Look = {"color": ACCENT, "lw": 1.2, "ls": "--", "zorder": 4, "label": "Baseline"}
DOTTED: Look = {"color": "black", "lw": 1.1, "ls": ":"}
THRESHOLD = DOTTED | {"label": "Threshold"}
NAME: Look = PLAIN | {"ha": "center", "va": "center", "fontsize": "x-small", "zorder": 4.5}
NAME |= {"textcoords": "offset points", "annotation_clip": False, "in_layout": False}
NAME["bbox"] = {"facecolor": "white", "edgecolor": "none", "pad": 0.4}
NAME["arrowprops"] = {"arrowstyle": "-", "color": GREY, "lw": 0.5, "shrinkA": 0}


def dot(count: int) -> Look:
    """Many dots are small and pale, so that their density shows."""
    look = {"ls": "none", "marker": "o", "mew": 0, "zorder": 5, "color": INK}
    return look | {"ms": np.clip(14 / count**0.3, 2.2, 5), "alpha": min(1, (300 / count) ** 0.5)}


def ring(count: int) -> Look:
    hollow = {"color": GREY, "mfc": "none", "mew": 0.9 if count <= FEW else 0.5, "zorder": 3}
    return dot(count) | hollow | {"ms": dot(count)["ms"] + 0.5}


def highlight(count: int) -> Look:
    size = 9 if count <= FEW else 4
    return ring(1) | {"color": AMBER, "ms": size, "mew": size / 6, "zorder": 6}


def matplotlib() -> Any:
    with needs("plot", "Drawing a figure"):
        import matplotlib.figure
    return matplotlib


class Chart:
    """A view of rows, on the given axes or a new figure's.

    The axis "x" or "y" that is named `along` has fixed ends, and values beyond them are marked at
    the edge. Positions on the other axis are called places.
    """

    def __init__(
        self, view: View, ax: Any, along: str = "y", size: tuple[float, float] = (WIDTH, HEIGHT)
    ) -> None:
        library = matplotlib()
        if ax is None or ax is NO_DISPLAY:
            new = import_module("matplotlib.pyplot").figure if ax is None else library.figure.Figure
            ax = new(figsize=size, layout="constrained").add_subplot()
            ax.spines[["top", "right"]].set_visible(False)
        if not isinstance(ax, library.axes.Axes):
            raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
        self.ax: Axes = ax
        self.view, self._along, self._upright = view, along, along == "y"
        self._names: list[Any] = []

    def set_limits(self, *values: Floats, axis: str | None = None) -> Floats:
        """Give an axis the `limits` of these values, and a logarithmic scale if they had one."""
        axis, ends = axis or self._along, limits(*values)
        if self.view.undo.logarithmic and not np.any(values[0] <= 0):
            with np.errstate(all="ignore"):
                ends = np.exp(limits(*map(np.log, values)).clip(-500, 500))
            self.log_axis(axis, *ends)
        self.ax.set(**{f"{axis}lim": ends})
        return ends

    def log_axis(self, name: str, low: float, high: float) -> None:
        """A logarithmic axis with plain numbers, as many as fit."""
        ticker, axis = matplotlib().ticker, getattr(self.ax, f"{name}axis")
        self.ax.set(**{f"{name}scale": "log"})
        if (decades := np.log10(high) - np.log10(low)) < 0.8:
            axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
            axis.set_minor_locator(ticker.NullLocator())
        elif decades < 2.7:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_minor_formatter("")
        if decades < 2.7 or 1e-4 < low < high < 1e5:
            axis.set_major_formatter("{x:.6g}")

    def level_line(self, values: Floats, look: Look) -> bool:
        """Draw a line across the axes if all the known values are equal, and say if they are."""
        known = np.unique(values[~np.isnan(values)])
        if known.size == 1:
            (self.ax.axhline if self._upright else self.ax.axvline)(known[0], **look)
        return known.size == 1

    def points(self, places: Floats, values: Floats, look: Look, inside: bool = True) -> None:
        """Without `inside`, only mark the values that lie beyond the axis."""
        low, high = self.ax.get_ylim() if self._upright else self.ax.get_xlim()
        edge = look | {"ms": 4.5, "clip_on": False, "in_layout": False, "label": "Beyond the axis"}
        for chosen, own in (
            ((low <= values) & (values <= high) & inside, look),
            (values < low, edge | {"marker": "v" if self._upright else "<"}),
            (values > high, edge | {"marker": "^" if self._upright else ">"}),
        ):
            if chosen.any():
                place, value = places[chosen], values[chosen].clip(low, high)
                self.ax.plot(*((place, value) if self._upright else (value, place)), **own)

    def segments(self, places: Floats, ends: Floats, **look: Any) -> None:
        """Lines from the first row of `ends` to the second."""
        if len(places):
            low, high = self.ax.get_ylim() if self._upright else self.ax.get_xlim()
            draw = self.ax.vlines if self._upright else self.ax.hlines
            draw(places, *ends.clip(low, high), **look)
            beyond = dot(len(places)) | {"color": look["color"]}
            self.points(np.tile(places, 2), ends.ravel(), beyond, inside=False)

    def curve(self, x: Floats, y: Floats, **look: Any) -> None:
        """A line through the points; a short level one if there is only one."""
        self.ax.plot(*((x, y) if len(x) > 1 else (x * [0.9, 1.1], y.repeat(2))), **look)

    def group_looks(self) -> dict[int, Look]:
        """A colour, a marker and a legend entry for each group, unless there are too many."""
        if len(groups := self.view.groups()) > len(GROUP_COLOURS):
            return {}
        looks = zip(groups, GROUP_COLOURS, GROUP_MARKERS, strict=False)
        # Matplotlib leaves out of a legend what starts with an underscore.
        return {key: {"color": c, "marker": m, "label": f" {groups[key]}"} for key, c, m in looks}

    def dots(self, places: Floats, values: Floats, label: str = "One row") -> None:
        """A dot for each row, in any colour of its group. Listed and selected rows get a ring."""
        view, look, groups = self.view, dot(len(values)), self.group_looks()
        kinds = [(view.group == code, look | own) for code, own in groups.items()]
        kinds.append((~np.isin(view.group, list(groups)), look | {"label": label}))
        for mask, name in ((view.listed, "Listed"), (view.selected & ~view.listed, "Selected")):
            kinds.append((mask, highlight(mask.sum()) | {"label": name}))
        for mask, own in kinds:
            self.points(places[mask], values[mask], own)

    def intervals(self, places: Floats, raw: bool, unshrunk: bool) -> Floats:
        """Each row's estimate and interval, which are returned, and raw estimates behind them."""
        view, scored, count = self.view, self.view.scored, len(places)
        found, raws = np.array(view.undo.intervals(scored.scores)), view.undo(scored.raw)
        usual = np.full((2, count), np.nan)
        if unshrunk:
            ends = view.undo.intervals(scored.rescore(scored.rows, "unshrunk").scores)[1:]
            usual = np.where(np.isnan(raws), np.nan, ends)
        full = np.ones(count, bool)
        if self._upright and count > MOST_INTERVALS:  # more would merge into one patch of colour
            full = np.isin(np.arange(count), np.argsort(places)[:: count // SAMPLED_INTERVALS])
            full[view.marked(SAMPLED_INTERVALS)] = True
        shown = np.array([*found[1:], view.undo(scored.baseline), *usual, *[raws] * raw])
        self.set_limits(found[0], *shown[:, full], view.threshold)

        width, some = float(np.clip(90 / full.sum(), 0.5, 1.5)), " (a sample)" * (not full.all())
        self.dots(places, found[0], "Shrunk estimate")
        for part, color, lw, label in (
            (full & ~view.selected, INK if count <= FEW else TINT, width, f"Interval{some}"),
            (full & view.selected, AMBER, width + 1, "Allows for selection"),
        ):
            self.segments(places[part], found[1:, part], color=color, lw=lw, label=label)
        if raw:
            look = ring(full.sum()) | {"label": f"Raw estimate{some}"}
            self.points(places[full], raws[full], look)
        if unshrunk:
            pale = {"color": "#d9d9d9", "lw": 3.5 * width, "zorder": 1}
            self.segments(places[full], usual[:, full], label="Unshrunk interval", **pale)
        self.level_line(view.threshold, THRESHOLD)
        return found

    def name(self, text: str, x: float, heights: Floats, color: str, essential: bool) -> None:
        """A text that will point at one of the heights above x. See `Names`."""
        note = self.ax.annotate(text, (x, heights[0]), (0, 0), color=color, **NAME)
        self._names.append((note, heights, essential))

    def name_rows(self, x: Floats, y: Floats, interest: Floats, odd: Counts | None = None) -> None:
        """Name the marked rows, or else the `odd` or the most interesting ones, as room allows.

        `y` may have several columns: the heights that a name may point at.
        """
        names, marked = self.view.names()[1], self.view.marked()
        marked = marked if marked.size or odd is None else odd
        first = np.isin(np.arange(len(x)), marked)
        order = np.lexsort([-np.nan_to_num(interest, nan=-np.inf), ~first])
        most = ALL_NAMED if len(x) <= ALL_NAMED else min(len(marked), ALL_NAMED) or MOST_NAMED
        for row in order[: most if names else 0]:
            self.name(names[row], x[row], np.atleast_1d(y[row]), "black", first[row])

    def finish(self, title: str, x: str, y: str, caption: str | None = None) -> Axes:
        """Name the axes, and put the legend below them, where it hides nothing."""
        from ebci.plot._names import Names

        ax, caption = self.ax, self.view.caption() if caption is None else caption
        if self._names:
            ax.add_artist(Names(ax, self._names))
        ax.set_xlabel(one_line(x, 70), **PLAIN)
        ax.set_ylabel(one_line(y, 50), **PLAIN)
        ax.set_title(title, fontsize="medium", **PLAIN)
        entries = {each.get_label(): each for each in ax.get_legend_handles_labels()[0]}
        narrow = ax.get_window_extent().width < 4 * ax.figure.dpi
        legend = ax.legend(
            handles=sorted(entries.values(), key=lambda key: key.get_label() == "Beyond the axis"),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=4.4,
            ncols=2 if narrow or len(entries) == 4 else 3,
            frameon=False,
            fontsize="small",
            columnspacing=1.2,
            handletextpad=0.5,
            title=caption.replace("; ", "\n") if narrow or len(caption) > 60 else caption,
        )
        legend.get_title().set(**PLAIN, fontsize="small", color=GREY, multialignment="center")
        for text in legend.get_texts():
            text.set(**PLAIN)
        for key in legend.get_lines():
            key.set(alpha=1, markersize=5, linewidth=max(1.0, key.get_linewidth()))
        return ax


def limits(*values: Floats) -> Floats:
    """Ends that hold all of the first values. A few wild ones among the others stay outside."""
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
    return np.array([low - margin, high + margin])


def bands(values: Floats, edges: Floats | int) -> Counts:
    """Each value's band, from 0 without gaps. A number asks for that many, of equal ratio."""
    if isinstance(edges, int):
        edges = np.geomspace(values.min(), values.max(), edges + 1)[1:-1]
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]
