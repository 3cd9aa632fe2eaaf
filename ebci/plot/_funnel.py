"""Raw values against size or precision, between limits that include the spread between rows."""

from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from ebci._base.decisions.scales import Scale
from ebci._base.summary import percent
from ebci._utils.status import Status
from ebci._utils.types import Floats
from ebci.plot import _canvas as canvas, _style as style
from ebci.plot._view import Drawable, Subject, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
) -> "Axes":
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
    subject = Subject(result, rows, scale, listed, whole=True)
    scored, status = subject.scored, subject.among(subject.scored.scores.status)
    subject.keep(np.isin(status, [Status.OK, Status.EMPTY]), "no row was shrunk")
    view = View(subject, subject.sample(MOST_DRAWN, scored.raw, scored.sizes))
    baseline, error, spread = view.scored.moments
    raw, total, counts = view.scored.raw, np.hypot(error, spread), bool(scored.model._ratio)
    x = view.scored.sizes if counts else 1 / error
    x_name = subject.size_name if counts else f"Precision, 1 / {subject.heading('se') or 'error'}"
    distance, y_name, undo = np.abs(raw - baseline) / total, subject.quantity, subject.undo

    inner = scored.settings.alpha
    levels = {inner: "--", OUTER_ALPHA: "-"} if inner > OUTER_ALPHA else {inner: "-"}
    ceiling = scored.model._ceiling if counts else None
    limits = np.array([_limits(baseline, total, alpha, ceiling) for alpha in levels])
    outside = (raw < limits[-1, 0]) | (raw > limits[-1, 1])
    centre, threshold = canvas.common_value(baseline), subject.threshold
    if centre is None and counts:
        raw, limits, x, centre = raw / baseline, limits / baseline, x * baseline, 1.0
        x_name, y_name = (
            "Expected from the baseline",
            f"{subject.heading(scored.model._roles[0]) or 'Observed'} / expected",
        )
        undo, threshold = np.asarray, None
    elif centre is None:
        raw, limits, centre, threshold = raw - baseline, limits - baseline, 0.0, None
        y_name = f"{y_name}, relative to the baseline"

    ax = canvas.axes(ax)
    if x.max() > 30 * x.min():
        canvas.log_axis(ax, "x", x.min(), x.max())
    target = np.array([] if threshold is None else [threshold])
    narrowest = undo(limits[-1, :, x.argmax()])
    held = np.concatenate([undo(np.quantile(raw, [0.02, 0.98])), undo(raw[view.marked]), narrowest])
    axis = canvas.fit_axis(ax, "y", subject.scale, np.concatenate([held, target]), undo(raw))
    canvas.row_marks(axis, view, x, undo(raw), "One row")
    groups = view.groups()
    apart = 1 < len(groups) <= len(style.GROUP_COLOURS)
    for code, color in (
        zip(groups, style.GROUP_COLOURS, strict=False) if apart else [(0, style.GREY)]
    ):
        own = view.group == code if apart else np.ones(len(view), bool)
        for (alpha, dashes), ends in [*zip(levels.items(), limits, strict=True)][
            -1 if apart else 0 :
        ]:
            for end in ends:
                places, heights = _smooth(x[own], end[own])
                look: dict[str, Any] = {"color": color, "linewidth": 1, "linestyle": dashes}
                ax.plot(places, undo(heights), label=f"{percent(1 - alpha)} limits", **look)
    ax.axhline(undo(np.array([centre]))[0], label="Baseline", **style.BASELINE)
    if threshold is not None:
        ax.axhline(threshold, label="Threshold", **style.THRESHOLD)
    named = view.marked if view.marked.any() else outside
    canvas.name_points(ax, x, undo(raw), view.labels(labels), distance, named)
    title = "Raw values, and the limits of ordinary variation" + f"\n{subject.claim}" * bool(
        subject.claim
    )
    return canvas.finish(ax, title, subject.caption(len(view)), x_name, y_name)


def _limits(baseline: Floats, sd: Floats, alpha: float, ceiling: float | None) -> Floats:
    """Both limits. Those of counts are set on the arcsine scale, which for rates is the root's."""
    reach = NormalDist().inv_cdf(alpha / 2) * np.array([[1], [-1]]) * sd
    if ceiling is None:
        return np.asarray(baseline + reach)
    top = np.minimum(ceiling, 1e6 * (baseline + sd))
    angle = np.arcsin(np.sqrt(baseline / top)) + reach / (2 * np.sqrt(baseline * (top - baseline)))
    return np.asarray(top * np.sin(angle.clip(0, np.pi / 2)) ** 2)


def _smooth(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Means in narrow bands of x. Equal sizes get a short level line."""
    bands = np.digitize(x, np.geomspace(x.min(), x.max(), BANDS + 1)[1:-1])
    _, bands, counts = np.unique(bands, return_inverse=True, return_counts=True)
    places, heights = np.bincount(bands, x) / counts, np.bincount(bands, y) / counts
    return (places, heights) if len(counts) > 1 else (places * [0.9, 1.1], heights.repeat(2))
