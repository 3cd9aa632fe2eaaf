"""A check of the fit: how far raw estimates lie from the baseline, by their standard error."""

from typing import Any

import numpy as np

from ebci._base.decisions.scales import Scale, split
from ebci._base.decisions.threshold import Selection
from ebci._base.result import Result
from ebci._utils.types import Counts, Floats
from ebci.plot import _canvas as canvas, _marks as marks, _style as style
from ebci.plot._canvas import Axes
from ebci.plot._view import Subject, View, one_line

MOST_USED, MOST_DRAWN = 200_000, 3000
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

    Parameters
    ----------
    result, labels, rows, listed, scale, ax
        As in `ranked`. The rows farthest above the curve are named, as room allows. Distances stay
        on the scale on which the rows were shrunk, so only a number in `scale` applies.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ebci
    >>> ax = ebci.plot.spread(ebci.intervals([-3, -1, 0, 0.5, 2, 6], [1, 1, 0.5, 2, 1, 3]))
    >>> ax.get_xlabel()
    'Standard error'
    """
    if isinstance(result, Selection):
        raise TypeError("spread() checks the fit, which picked rows cannot do: pass the result")
    per = split(scale)[1]
    subject = Subject(result, rows, listed.mask if isinstance(listed, Selection) else listed, per)
    subject.keep_shrunk()
    scored = subject.scored.take(used := subject.sample(MOST_USED))
    baseline, error, effects = scored.moments()
    codes = scored.rows.group_codes()
    unit: Any = 1 / (per or 1)
    if pooled := bool(np.ptp(codes)):
        unit = np.exp(np.bincount(codes, np.log(effects))[codes] / np.bincount(codes)[codes])
    residual, error = np.abs(scored.raw - baseline) / unit, error / unit
    fitted = np.hypot(error, effects / unit)

    ax = canvas.axes(ax)
    axis = _draw_bands(ax, error, residual, fitted)
    at_random = np.random.default_rng(0).permutation(len(used))[:MOST_DRAWN]
    farthest = np.argsort(residual / fitted)[-marks.MOST_NAMED :]
    marked = np.flatnonzero(np.isin(used, subject.marked(MOST_DRAWN)))
    drawn = np.unique(np.concatenate([at_random, farthest, marked]))
    view, x, y = View(subject, used[drawn], labels), error[drawn], residual[drawn]
    marks.dots(axis, view, x, y, "One row")
    marks.names(ax, view, x, y, y / fitted[drawn])

    caption = subject.caption(len(used), "at random")
    if len(drawn) < len(used):
        caption += f"{'; ' * bool(caption)}{len(drawn):,} rows drawn singly"
    title = f"{one_line(subject.quantity, 44)}: spread of the residuals"
    own = subject.heading("se")
    x_name, y_name = "Standard error" + f" ({own})" * bool(own), "Distance from baseline"
    if pooled:
        x_name, y_name = f"{x_name}, in units of the group's spread", f"{y_name}, same units"
    return canvas.finish(ax, title, caption, x_name, y_name)


def _draw_bands(ax: Axes, error: Floats, residual: Floats, fitted: Floats) -> canvas.ValueAxis:
    """Each band's root mean square with its margin, the fitted curve and the line of noise."""
    count = int(np.clip(np.sqrt(len(error) / 4), 1, MOST_BANDS))
    bands = canvas.bands(error, np.quantile(error, np.arange(1, count) / count))
    x, observed = _root_mean_square(error, bands), _root_mean_square(residual, bands)
    margin = np.exp(_relative_error(residual, fitted, bands))
    fine = canvas.bands(error, CURVE_BANDS)
    if np.any(np.diff(_root_mean_square(fitted, fine)) < 0) and len(x) > 1:
        fine = bands  # rows of like error differ in their fit, so only whole bands compare

    ends = error.min() / 1.15, error.max() * 1.15
    low = min(fitted.min() / 8, np.min(observed / margin, where=observed > 0, initial=np.inf) / 1.2)
    high = 1.4 * max(residual.max(), fitted.max(), np.max(observed * margin))
    canvas.ValueAxis(ax, "x", ends, logarithmic=True)
    axis = canvas.ValueAxis(ax, "y", (low, high), logarithmic=True)
    ax.vlines(x, observed / margin, observed * margin, color="black", linewidth=1.4, zorder=7)
    squares: Any = style.dots(1) | {"marker": "s", "color": "black", "zorder": 7}
    ax.plot(x, np.maximum(observed, low), label="Root mean square", **squares)
    curve = _root_mean_square(error, fine), _root_mean_square(fitted, fine)
    canvas.curve(ax, *curve, **style.line(style.ACCENT, 1.6, "Fitted", zorder=6))
    ax.plot(ends, ends, **style.line("black", 1.1, "Noise alone", linestyle=":"))
    return axis


def _root_mean_square(values: Floats, bands: Counts) -> Floats:
    top = values.max() or 1.0
    return np.asarray(top * np.sqrt(np.bincount(bands, (values / top) ** 2) / np.bincount(bands)))


def _relative_error(residual: Floats, fitted: Floats, bands: Counts) -> Floats:
    """The relative standard error of each band's mean square: twice that of its root.

    It comes from the band's own rows, but is no less than normal residuals would give.
    """
    counts = np.bincount(bands)
    shares = []
    for values in (residual, fitted):
        typical = _root_mean_square(values, bands)[bands]
        ratio = np.divide(values, typical, out=np.ones(len(bands)), where=typical > 0)
        shares.append(np.bincount(bands, ratio**4) / counts)
    return np.asarray(np.sqrt(np.maximum(shares[0] - 1, 2 * shares[1]) / counts))
