"""What the model fitted, drawn over the raw estimates: the effects' spread, and their prior."""

from typing import Any

import numpy as np

from ebci._base.decisions.scales import Scale, split
from ebci._base.decisions.threshold import Selection
from ebci._base.result import Result
from ebci._utils.types import Counts, Floats
from ebci.plot._chart import ACCENT, DOTTED, MOST_NAMED, TINT, Axes, Chart, bands, highlight, limits
from ebci.plot._view import Drawable, View, one_line

MOST_USED, MOST_DRAWN, MOST_GROUPS = 200_000, 3000, 200
MOST_BANDS, CURVE_BANDS = 12, 60


def spread(
    result: Result,
    *,
    labels: Any = None,
    rows: Any = None,
    listed: Any = None,
    scale: Scale | None = None,
    ax: "Axes | None" = None,
) -> Axes:
    """The spread of the residuals against the standard error, with the spread that was fitted.

    Rows are pooled in bands of like standard error. Each band's root mean square residual, with
    two of its standard errors either way, should meet the fitted curve. In a band well above it the
    effects vary more than the model allows, and the intervals cover less. Where the curve meets the
    line of noise alone, the rows say little about their effects.

    Groups are drawn together, each in units of its effects' fitted spread. Of more than 200,000
    rows, that many are used, at random.

    The parameters are those of `ranked`, and the rows farthest above the curve are named. Distances
    stay on the scale on which the rows were shrunk, so only a number in `scale` applies.

    Examples
    --------
    >>> import ebci
    >>> ax = ebci.plot.spread(ebci.intervals([-3, -1, 0, 0.5, 2, 6], [1, 1, 0.5, 2, 1, 3]))
    >>> ax.get_xlabel()
    'Standard error'
    """
    if isinstance(result, Selection):
        raise TypeError("spread() checks the fit, which picked rows cannot do: pass the result")
    per, listed = split(scale)[1], listed.mask if isinstance(listed, Selection) else listed
    view = View(result, labels, rows, listed, per)
    view.keep_shrunk()
    view = view.take(view.sample(MOST_USED))
    baseline, error, effects = view.scored.moments()
    codes = view.group
    unit: Any = 1 / (per or 1)
    if pooled := bool(np.ptp(codes)):
        unit = np.exp(np.bincount(codes, np.log(effects))[codes] / np.bincount(codes)[codes])
    residual, error = np.abs(view.scored.raw - baseline) / unit, error / unit
    fitted = np.hypot(error, effects / unit)

    drawn = np.union1d(view.sample(MOST_DRAWN), np.argsort(residual / fitted)[-MOST_NAMED:])
    chart = Chart(view.take(drawn), ax)
    _draw_bands(chart, error, residual, fitted)
    chart.dots(error[drawn], residual[drawn])
    chart.name_rows(error[drawn], residual[drawn], residual[drawn] / fitted[drawn])

    caption = view.caption("at random")
    if len(drawn) < len(view):
        caption += f"{'; ' * bool(caption)}{len(drawn):,} rows drawn singly"
    own = view.heading("se")
    x_name, y_name = "Standard error" + f" ({own})" * bool(own), "Distance from baseline"
    if pooled:
        x_name, y_name = f"{x_name}, in units of the group's spread", f"{y_name}, same units"
    title = f"{one_line(view.quantity, 44)}: spread of the residuals"
    return chart.finish(title, x_name, y_name, caption)


def _draw_bands(chart: Chart, error: Floats, residual: Floats, fitted: Floats) -> None:
    """Each band's root mean square with its margin, the fitted curve and the line of noise."""
    count = int(np.clip(np.sqrt(len(error) / 4), 1, MOST_BANDS))
    band = bands(error, np.quantile(error, np.arange(1, count) / count))
    x, observed = _power_mean(error, band), _power_mean(residual, band)
    # The relative variance of a square is the band's own, but no less than if it were normal.
    with np.errstate(invalid="ignore"):
        own, normal = (
            (_power_mean(v, band, 4) / _power_mean(v, band)) ** 4 for v in (residual, fitted)
        )
    margin = np.exp(np.sqrt(np.fmax(own - 1, 2 * normal) / np.bincount(band)))
    fine = bands(error, CURVE_BANDS)
    if np.any(np.diff(_power_mean(fitted, fine)) < 0) and len(x) > 1:
        fine = band  # rows of like error differ in their fit, so only whole bands compare

    ax, ends = chart.ax, (error.min() / 1.15, error.max() * 1.15)
    low = min(fitted.min() / 8, np.min(observed / margin, where=observed > 0, initial=np.inf) / 1.2)
    high = 1.4 * max(residual.max(), fitted.max(), np.max(observed * margin))
    chart.log_axis("x", *ends)
    chart.log_axis("y", low, high)
    ax.set(xlim=ends, ylim=(low, high))
    ax.vlines(x, observed / margin, observed * margin, color="black", lw=1.4, zorder=7)
    ax.plot(x, np.maximum(observed, low), "ks", ms=5, mew=0, zorder=7, label="Root mean square")
    curve = _power_mean(error, fine), _power_mean(fitted, fine)
    chart.curve(*curve, color=ACCENT, lw=1.6, label="Fitted", zorder=6)
    ax.plot(ends, ends, label="Noise alone", **DOTTED)


def _power_mean(values: Floats, band: Counts, power: int = 2) -> Floats:
    """By default, each band's root mean square."""
    top = values.max() or 1.0
    means = np.bincount(band, (values / top) ** power) / np.bincount(band)
    return np.asarray(top * means ** (1 / power))


def prior(
    result: Drawable,
    *,
    rows: Any = None,
    listed: Any = None,
    scale: Scale | None = None,
    ax: "Axes | None" = None,
) -> Axes:
    """The fitted prior of an `ebci.adaptive` result, over a histogram of the raw estimates.

    The raw estimates are the effects plus noise, so they spread more widely. Both are shown as
    rows in each bin, on a square-root axis that keeps the tails in sight. The prior is that of a
    row with a typical error; with groups, it is their mean over the rows shown.

    The parameters are those of `ranked`. Listed rows get a ring at their raw estimate.

    Examples
    --------
    >>> import ebci, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> result = ebci.adaptive.intervals(rng.normal(rng.choice([-3, 3], 500)), 1.0)
    >>> ebci.plot.prior(result).get_ylabel()
    'Rows'
    """
    view = View(result, None, rows, listed, scale, whole=True)
    priors = [fitted := view.model.prior]
    view.keep_shrunk()
    view = view.take(view.sample(MOST_USED))
    raw, size = view.scored.raw, len(view)
    if view.model._layout.grouped:
        priors = [fitted[code] for code in np.sort(view.group)[:: 1 + size // MOST_GROUPS]]
    low, high = limits(view.scored.scores.estimate, raw)
    edges = np.linspace(low, high, int(np.clip(2 * size**0.5, 12, 80)))
    observed = np.histogram(raw, edges)[0]
    expected = size * np.diff(np.mean([each.cdf(edges) for each in priors], axis=0)).clip(min=0)

    chart, edges, rings = Chart(view, ax, "x"), view.undo(edges), view.undo(raw[view.listed])
    chart.set_limits(edges)
    chart.ax.stairs(observed, edges, fill=True, color=TINT, label="Raw estimates")
    chart.ax.stairs(expected, edges, color=ACCENT, linewidth=1.6, label="Fitted effects")
    chart.points(0 * rings, rings, highlight(len(rings)) | {"label": "Listed", "clip_on": False})
    chart.ax.set_yscale("function", functions=(lambda rows: np.sqrt(np.abs(rows)), np.square))
    chart.ax.set_ylim(0, 1.1 * max(observed.max(), expected.max()))
    title = "The distribution of the effects"
    return chart.finish(title, view.quantity, "Rows", view.caption("at random"))
