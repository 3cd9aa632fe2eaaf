"""Raw values against size or precision, between limits that include the spread between rows."""

from statistics import NormalDist
from typing import Any

import numpy as np

from ebci._base.decisions.scales import Scale, split
from ebci._base.summary import percent
from ebci._utils.types import Floats
from ebci.plot import _canvas as canvas, _marks as marks, _style as style
from ebci.plot._canvas import Axes
from ebci.plot._view import Drawable, Subject, View

MOST_DRAWN = 5000
OUTER_ALPHA = 0.002
BANDS = 40


def funnel(
    result: Drawable,
    *,
    labels: Any = None,
    rows: Any = None,
    listed: Any = None,
    scale: Scale | None = None,
    ax: "Axes | None" = None,
) -> Axes:
    """Raw values against size or precision, with the limits within which ordinary rows fall.

    The limits allow for each row's noise and for the fitted spread of the effects, so they do not
    close as the rows grow. The inner ones are at the result's level and the outer ones at 99.8%.
    They take the effects as normal (for counts, after a square root), so they describe; `listed`
    is what flags. Where the baseline differs between rows, each is drawn relative to its own. Of
    more than 5,000 rows, that many are drawn at random, with the extremes.

    Parameters
    ----------
    result : Result or Selection
        Of any family. A list is drawn among all the rows that it came from.
    labels, rows, listed, scale, ax
        As in `ranked`. Without a list, the rows outside the outer limits are named.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ebci
    >>> table = {"deaths": [0, 2, 1, 19, 4, 3], "cases": [10, 40, 25, 90, 60, 120]}
    >>> ax = ebci.plot.funnel(ebci.binomial.intervals("deaths", "cases", data=table), scale=1000)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('cases', 'deaths per 1,000 cases')
    """
    subject = Subject(result, rows, listed, scale, whole=True)
    subject.keep_shrunk()
    scored, model = subject.scored, subject.scored.model
    view = View(subject, subject.sample(MOST_DRAWN, scored.raw, scored.sizes), labels)
    baseline, error, spread = view.scored.moments()
    raw, sd = view.scored.raw, np.hypot(error, spread)
    alphas = sorted({scored.settings.alpha, min(scored.settings.alpha, OUTER_ALPHA)})
    ceiling = model._ceiling if model._ratio else None
    # A row each for the raw values and the baseline, then a pair for each level, outermost first.
    y = np.vstack([raw, baseline, *(_limits(baseline, sd, alpha, ceiling) for alpha in alphas)])
    outside = (raw < y[2]) | (raw > y[3])

    x, x_name = 1 / error, f"Precision, 1 / {subject.heading('se') or 'error'}"
    if model._ratio:
        x, x_name = view.scored.sizes, subject.size_name
    y_name, threshold = subject.quantity, np.array([np.nan])
    if canvas.common_value(baseline) is not None:
        y, threshold = subject.undo(y), np.array([subject.threshold], float)
    elif model._ratio:
        x, x_name = x * baseline, "Expected from the baseline"
        y, y_name = y / baseline, f"{subject.heading(model._roles[0]) or 'Observed'} / expected"
    elif split(subject.scale)[0] in (None, *canvas.LOG_SCALES):
        y, y_name = subject.undo(y - baseline), f"{y_name}, relative to the baseline"
    else:  # only a logarithm turns a difference into something that has a meaning: a ratio
        y, y_name = y - baseline, f"{subject.heading('y') or 'Estimate'}, relative to the baseline"

    ax = canvas.axes(ax)
    if x.max() > 30 * x.min():
        canvas.log_axis(ax, "x", x.min(), x.max())
    held = [*np.quantile(y[0], [0.02, 0.98]), *y[0, view.marked], *y[2:4, x.argmax()]]
    axis = canvas.fit_axis(ax, "y", subject.scale, np.append(held, threshold), y[0])
    marks.dots(axis, view, x, y[0], "One row")
    _draw_limits(ax, view, x, y[2:], alphas)
    axis.rule(y[1], style.BASELINE)
    axis.rule(threshold, style.THRESHOLD)
    named = view.marked if view.marked.any() else outside
    marks.names(ax, view, x, y[0], np.abs(raw - baseline) / sd, named)
    title = f"Raw values, and the limits of ordinary variation\n{subject.claim}".strip()
    return canvas.finish(ax, title, subject.caption(len(view)), x_name, y_name)


def _draw_limits(ax: Axes, view: View, x: Floats, limits: Floats, alphas: list[float]) -> None:
    """Mean limits in narrow bands of x. Groups that have colours get their own outer ones."""
    looks = marks.group_looks(view)
    parts = [(view.group == code, look["color"]) for code, look in looks.items()]
    for own, color in parts or [(np.ones(len(view), bool), style.GREY)]:
        band = canvas.bands(x[own], BANDS)
        places, *means = (np.bincount(band, v[own]) / np.bincount(band) for v in (x, *limits))
        for at, heights in enumerate(means[:2] if parts else means):
            label, dashes = f"{percent(1 - alphas[at // 2])} limits", ("-", "--")[at // 2]
            canvas.curve(ax, places, heights, **style.line(color, 1, label, linestyle=dashes))


def _limits(baseline: Floats, sd: Floats, alpha: float, ceiling: float | None) -> Floats:
    """Both limits. Those of counts are set on the arcsine scale, which for rates is the root's."""
    reach = NormalDist().inv_cdf(alpha / 2) * np.array([[1], [-1]]) * sd
    if ceiling is None:
        return np.asarray(baseline + reach)
    top = np.minimum(ceiling, 1e6 * (baseline + sd))
    angle = np.arcsin(np.sqrt(baseline / top)) + reach / (2 * np.sqrt(baseline * (top - baseline)))
    return np.asarray(top * np.sin(angle.clip(0, np.pi / 2)) ** 2)
