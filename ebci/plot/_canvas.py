"""What the figures share: axes, their limits, titles and the legend."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ebci._base.decisions.scales import split
from ebci._utils.extras import needs
from ebci._utils.types import Counts, Floats
from ebci.plot._style import GREY, PLAIN, dots
from ebci.plot._view import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes as MatplotlibAxes

Axes: TypeAlias = "MatplotlibAxes"
SIZE = 6.4, 4.8
LOG_SCALES = ("log", "log2", "log10")
NO_DISPLAY: Any = object()
"""Passed as `ax`, asks for a figure that pyplot does not know of."""


def matplotlib() -> Any:
    with needs("plot", "Drawing a figure"):
        import matplotlib.figure
    return matplotlib


def axes(ax: Any, size: tuple[float, float] = SIZE) -> Axes:
    """The axes that the user gave, or else those of a new figure."""
    library = matplotlib()
    if ax is None or ax is NO_DISPLAY:
        make = import_module("matplotlib.pyplot").figure if ax is None else library.figure.Figure
        ax = make(figsize=size, layout="constrained").add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    if not isinstance(ax, library.axes.Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
    return ax  # type: ignore[no-any-return]


def fit_axis(ax: Axes, name: str, scale: Any, estimate: Floats, *others: Floats) -> "ValueAxis":
    """An axis with the `limits` of these values, which is logarithmic if their scale was."""
    if split(scale)[0] not in LOG_SCALES or np.any(estimate <= 0):
        return ValueAxis(ax, name, limits(estimate, *others))
    with np.errstate(all="ignore"):
        logarithms = limits(*map(np.log, (estimate, *others)))
    return ValueAxis(ax, name, np.exp(logarithms.clip(-500, 500)), logarithmic=True)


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


class ValueAxis:
    """The axis "x" or "y", with fixed limits. What lies beyond them is marked at the edge."""

    def __init__(self, ax: Axes, name: str, ends: Any, logarithmic: bool = False) -> None:
        self.ax, self.name, self._marked = ax, name, False
        self.low, self.high = ends
        if logarithmic:
            log_axis(ax, name, *ends)
        ax.set(**{f"{name}lim": ends})

    def _plot(self, places: Floats, values: Floats, **look: Any) -> None:
        self.ax.plot(*((values, places) if self.name == "x" else (places, values)), **look)

    def rule(self, values: Floats, look: dict[str, Any]) -> bool:
        """Draw a line across the axes at the value that all share, if they do."""
        value = common_value(values)
        if value is not None:
            (self.ax.axvline if self.name == "x" else self.ax.axhline)(value, **look)
        return value is not None

    def points(self, places: Floats, values: Floats, **look: Any) -> None:
        inside = (values >= self.low) & (values <= self.high)
        if inside.any():
            self._plot(places[inside], values[inside], **look)
        self._beyond(places, values, values, look)

    def segments(self, places: Floats, lower: Floats, upper: Floats, **look: Any) -> None:
        if len(places):
            draw = self.ax.hlines if self.name == "x" else self.ax.vlines
            draw(places, *np.clip([lower, upper], self.low, self.high), **look)
            self._beyond(places, lower, upper, dots(len(places)) | {"color": look["color"]})

    def _beyond(self, places: Floats, lower: Floats, upper: Floats, look: dict[str, Any]) -> None:
        sides = (lower < self.low, self.low), (upper > self.high, self.high)
        for (outside, edge), marker in zip(sides, "<>" if self.name == "x" else "v^", strict=True):
            if outside.any():
                mark = {"marker": marker, "markersize": 4.5, "clip_on": False, "in_layout": False}
                mark["label"] = "_repeated" if self._marked else "Beyond the axis"
                self._plot(places[outside], np.full(outside.sum(), edge), **{**look, **mark})
                self._marked = True


def log_axis(ax: Axes, name: str, low: float, high: float) -> None:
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


def bands(values: Floats, edges: Floats | int) -> Counts:
    """Each value's band, from 0 without gaps. A number asks for that many, of equal ratio."""
    if isinstance(edges, int):
        edges = np.geomspace(values.min(), values.max(), edges + 1)[1:-1]
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]


def curve(ax: Axes, x: Floats, y: Floats, **look: Any) -> None:
    """A line through the points; a short level one if there is only one."""
    ax.plot(*((x, y) if len(x) > 1 else (x * [0.9, 1.1], y.repeat(2))), **look)


def common_value(values: Floats) -> float | None:
    """The one value that all have who have any."""
    known = values[~np.isnan(values)]
    return float(known[0]) if known.size and known.min() == known.max() else None


def finish(ax: Axes, title: str, caption: str, x: str, y: str, first: Sequence[str] = ()) -> Axes:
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
