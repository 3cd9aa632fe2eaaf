"""A check of the fit: how far raw estimates lie from the baseline, by their standard error."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ebci._base.decisions.scored import Scored
from ebci._base.decisions.threshold import Selection
from ebci._utils.status import Status
from ebci._utils.types import Counts, Floats
from ebci.plot import _canvas as canvas, _style as style
from ebci.plot._view import Result, Subject, View, one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_USED, MOST_DRAWN = 200_000, 3000
MOST_BANDS, CURVE_BANDS = 12, 60


def spread(
    result: Result, *, labels: Any = None, rows: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """The spread of the residuals against the standard error, with the spread that was fitted.

    Rows are pooled in bands of like standard error. Each band's root mean square residual, with
    two of its standard errors either way, should meet the fitted curve. In a band well above it the
    effects vary more than the model allows, and the intervals cover less. Where the curve meets the
    line of noise alone, the rows say little about their effects.

    Groups are drawn together, each in units of its effects' fitted spread. Of more than 200,000
    rows, that many are used, at random.

    Parameters
    ----------
    result, labels, rows, ax
        As in `ranked`. The rows farthest above the curve are named, as room allows.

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
    subject = Subject(result, rows)
    if isinstance(result, Selection):
        raise TypeError("spread() checks the fit, which picked rows cannot do: pass the result")
    status = subject.among(subject.scored.scores.status)
    subject.keep((status == Status.OK.value) | (status == Status.EMPTY.value), "no row was shrunk")
    used = subject.sample(MOST_USED)
    scored = subject.scored.take(used)
    unit, pooled = _units(scored)
    baseline, error, effects = scored.moments
    residual, error = np.abs(scored.raw - baseline) / unit, error / unit
    fitted = np.hypot(error, effects / unit)

    drawn = np.arange(len(used))
    if len(used) > MOST_DRAWN:
        farthest = np.argpartition(residual / fitted, -canvas.MOST_NAMED)[-canvas.MOST_NAMED :]
        drawn = np.union1d(farthest, np.random.default_rng(0).choice(drawn, MOST_DRAWN, False))
    drawn = np.union1d(drawn, np.searchsorted(used, subject.marked(MOST_DRAWN)))
    view = View(subject, used[drawn])

    ax = canvas.axes(ax)
    count = int(np.clip(np.sqrt(len(used) / 4), 1, MOST_BANDS))
    bands = _bands(error, np.quantile(error, np.arange(1, count) / count))
    x, observed = _root_mean_square(error, bands), _root_mean_square(residual, bands)
    margin = np.exp(_relative_error(residual, fitted, bands))
    fine = _bands(error, np.geomspace(error.min(), error.max(), CURVE_BANDS + 1)[1:-1])
    curve = _root_mean_square(error, fine), _root_mean_square(fitted, fine)
    if np.any(np.diff(curve[1]) < 0) and len(x) > 1:
        # Rows of like error differ in their fit (by group, say), so only whole bands compare.
        curve = x, _root_mean_square(fitted, bands)
    if len(curve[0]) == 1:
        curve = curve[0] * [0.9, 1.1], curve[1].repeat(2)

    left, right = min(error.min(), curve[0][0]) / 1.15, max(error.max(), curve[0][-1]) * 1.15
    low = min(fitted.min() / 8, np.min(observed / margin, where=observed > 0, initial=np.inf) / 1.2)
    high = 1.4 * max(residual.max(), fitted.max(), np.max(observed * margin))
    canvas.ValueAxis(ax, "x", left, right, logarithmic=True)
    rows_axis = canvas.ValueAxis(ax, "y", low, high, logarithmic=True)
    canvas.row_marks(rows_axis, view, error[drawn], residual[drawn], "One row")
    ax.vlines(x, observed / margin, observed * margin, color="black", linewidth=1.4, zorder=7)
    band = {
        **style.dots(1),
        "marker": "s",
        "color": "black",
        "zorder": 7,
        "label": "Root mean square",
    }
    ax.plot(x, np.maximum(observed, low), **band)
    ax.plot(
        *curve,
        **{**style.BASELINE, "linestyle": "-", "linewidth": 1.6, "zorder": 6},
        label="Fitted",
    )
    ax.plot([left, right], [left, right], label="Noise alone", **style.THRESHOLD)
    canvas.name_points(
        ax,
        error[drawn],
        residual[drawn],
        view.labels(labels),
        (residual / fitted)[drawn],
        view.marked,
    )

    caption = subject.caption(len(used), "at random")
    if len(drawn) < len(used):
        caption += f"{'; ' * bool(caption)}{len(drawn):,} rows drawn singly"
    units = ", in units of the group's spread" * pooled
    title = f"{one_line(subject.quantity, 44)}: spread of the residuals"
    own = None if scored.model._ratio else subject.heading("se")
    x_name, y_name = (
        f"Standard error{f' ({own})' * bool(own)}{units}",
        f"Distance from baseline{', same units' * pooled}",
    )
    return canvas.finish(ax, title, caption, x_name, y_name, (band["label"], "Fitted"))


def _units(scored: Scored) -> tuple[Any, bool]:
    """Each row's unit, and whether there are several groups to bring to one scale."""
    codes = scored.rows.group_codes()
    if codes.min() == codes.max():
        return 1.0, False
    totals, counts = np.bincount(codes, np.log(scored.moments.spread)), np.bincount(codes)
    return np.exp(totals[codes] / counts[codes]), True


def _bands(error: Floats, edges: Floats) -> Counts:
    """Each row's band, numbered from 0 without gaps."""
    bands = np.searchsorted(edges, error)
    return np.asarray((np.cumsum(np.bincount(bands) > 0) - 1)[bands])


def _root_mean_square(values: Floats, bands: Counts) -> Floats:
    top = values.max() or 1.0
    return np.asarray(top * np.sqrt(np.bincount(bands, (values / top) ** 2) / np.bincount(bands)))


def _relative_error(residual: Floats, fitted: Floats, bands: Counts) -> Floats:
    """Of each band's mean square, which is twice that of its root.

    It comes from the band's own rows, but is no less than normal residuals would give.
    """
    counts = np.bincount(bands)
    shares = []
    for values in (residual, fitted):
        typical = _root_mean_square(values, bands)[bands]
        ratio = np.divide(values, typical, out=np.ones(len(bands)), where=typical > 0)
        shares.append(np.bincount(bands, ratio**4) / counts)
    return np.asarray(np.sqrt(np.maximum(shares[0] - 1, 2 * shares[1]) / counts))
