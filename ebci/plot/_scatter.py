"""Raw values as dots: against their shrunk estimates, or against their size or precision."""

from statistics import NormalDist
from typing import Any

import numpy as np

from ebci._base.decisions.scales import Scale
from ebci._base.summary import percent
from ebci._utils.scores import Status
from ebci._utils.types import Floats
from ebci.plot._chart import BASELINE, GREY, THRESHOLD, Axes, Chart, bands
from ebci.plot._view import Drawable, View, one_line

MOST_DRAWN, BANDS, OUTER_ALPHA = 5000, 40, 0.002


def shrinkage(
    result: Drawable,
    *,
    labels: Any = None,
    rows: Any = None,
    listed: Any = None,
    scale: Scale | None = None,
    ax: "Axes | None" = None,
) -> Axes:
    """Shrunk against raw estimates. Precise rows stay near the diagonal; noisy ones leave it.

    Of more than 5,000 rows, that many are drawn at random, with the extremes. The rows that moved
    most are named, as room allows. The parameters are those of `ranked`.

    Examples
    --------
    >>> import ebci
    >>> ax = ebci.plot.shrinkage(ebci.intervals([-3, -1, 0, 0.5, 2, 6], [1, 1, 0.5, 2, 1, 3]))
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('Estimate, raw', 'Estimate, shrunk')
    """
    view = View(result, labels, rows, listed, scale)
    scores = view.scored.scores
    view.keep(scores.status != Status.NO_INFORMATION.value, "no row has a raw estimate")
    view = view.take(view.sample(MOST_DRAWN, scores.estimate, view.scored.raw))
    raw, baseline = view.undo(view.scored.raw), view.undo(view.scored.baseline)
    estimate = view.undo.intervals(view.scored.scores)[0]

    chart = Chart(view, ax)
    diagonal = chart.set_limits(raw, axis="x")
    chart.set_limits(estimate, baseline, raw)
    chart.dots(raw, estimate)
    chart.curve(diagonal, diagonal, color=GREY, lw=1, label="No shrinkage")
    chart.level_line(baseline, BASELINE)
    chart.name_rows(raw, estimate, np.abs(raw - estimate))
    name = one_line(view.quantity, 42)
    return chart.finish("Before and after shrinking", f"{name}, raw", f"{name}, shrunk")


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

    The parameters are those of `ranked`. A list in place of `result` is drawn among all the rows
    that it came from. Without a list, the rows outside the outer limits are named.

    Examples
    --------
    >>> import ebci
    >>> table = {"deaths": [0, 2, 1, 19, 4, 3], "cases": [10, 40, 25, 90, 60, 120]}
    >>> ax = ebci.plot.funnel(ebci.binomial.intervals("deaths", "cases", data=table), scale=1000)
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('cases', 'deaths per 1,000 cases')
    """
    view = View(result, labels, rows, listed, scale, whole=True)
    view.keep_shrunk()
    view = view.take(view.sample(MOST_DRAWN, view.scored.raw, view.scored.sizes))
    model, alpha = view.model, view.scored.settings.alpha
    baseline, error, spread = view.scored.moments()
    raw, sd, alphas = view.scored.raw, np.hypot(error, spread), {alpha, min(alpha, OUTER_ALPHA)}
    ceiling = model._ceiling if model._ratio else None
    # A row each for the raw values and the baseline, then a pair for each level, outermost first.
    y = np.vstack([raw, baseline, *(_limits(baseline, sd, a, ceiling) for a in sorted(alphas))])
    outside = np.flatnonzero((raw < y[2]) | (raw > y[3]))

    x, x_name = 1 / error, f"Precision, 1 / {view.heading('se') or 'error'}"
    if model._ratio:
        x, x_name = view.scored.sizes, view.size_name
    y_name, threshold = view.quantity, np.array([np.nan])
    if not np.ptp(baseline):
        y, threshold = view.undo(y), view.threshold
    elif model._ratio:
        x, x_name = x * baseline, "Expected from the baseline"
        y_name = f"{view.heading(model._roles[0]) or 'Observed'} / expected from the baseline"
        y = y / baseline
    elif view.undo.transform is None or view.undo.logarithmic:
        y, y_name = view.undo(y - baseline), f"{y_name}, relative to the baseline"
    else:  # only a logarithm turns a difference into something that has a meaning: a ratio
        y, y_name = y - baseline, f"{view.heading('y') or 'Estimate'}, relative to the baseline"

    chart = Chart(view, ax)
    if x.max() > 30 * x.min():
        chart.log_axis("x", x.min(), x.max())
    held = [*np.quantile(y[0], [0.02, 0.98]), *y[0, view.marked()], *y[2:4, x.argmax()]]
    chart.set_limits(np.append(held, threshold), y[0])
    chart.dots(x, y[0])
    _draw_limits(chart, x, y[2:], sorted(alphas))
    chart.level_line(y[1], BASELINE)
    chart.level_line(threshold, THRESHOLD)
    chart.name_rows(x, y[0], np.abs(raw - baseline) / sd, outside)
    title = f"Raw values, and the limits of ordinary variation\n{view.claim}".strip()
    return chart.finish(title, x_name, y_name)


def _draw_limits(chart: Chart, x: Floats, limits: Floats, alphas: list[float]) -> None:
    """Mean limits in narrow bands of x. Groups that have colours get their own outer ones."""
    parts = [
        (chart.view.group == code, look["color"]) for code, look in chart.group_looks().items()
    ]
    for own, color in parts or [(np.ones(len(x), bool), GREY)]:
        band = bands(x[own], BANDS)
        places, *means = (np.bincount(band, v[own]) / np.bincount(band) for v in (x, *limits))
        for at, heights in enumerate(means[:2] if parts else means):
            label, dashes = f"{percent(1 - alphas[at // 2])} limits", ("-", "--")[at // 2]
            chart.curve(places, heights, color=color, lw=1, label=label, ls=dashes)


def _limits(baseline: Floats, sd: Floats, alpha: float, ceiling: float | None) -> Floats:
    """Both limits. Those of counts are set on the arcsine scale, which for rates is the root's."""
    reach = NormalDist().inv_cdf(alpha / 2) * np.array([[1], [-1]]) * sd
    if ceiling is None:
        return np.asarray(baseline + reach)
    top = np.minimum(ceiling, 1e6 * (baseline + sd))
    angle = np.arcsin(np.sqrt(baseline / top)) + reach / (2 * np.sqrt(baseline * (top - baseline)))
    return np.asarray(top * np.sin(angle.clip(0, np.pi / 2)) ** 2)
