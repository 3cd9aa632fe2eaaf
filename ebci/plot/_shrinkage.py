"""Shrunk against raw estimates."""

from typing import Any

import numpy as np

from ebci._base.decisions.scales import Scale
from ebci._utils.status import Status
from ebci.plot import _canvas as canvas, _marks as marks, _style as style
from ebci.plot._canvas import Axes
from ebci.plot._view import Drawable, Subject, View, one_line

MOST_DRAWN = 5000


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

    Of more than 5,000 rows, that many are drawn at random, with the extremes, and the figure says
    so.

    Parameters
    ----------
    result, labels, rows, listed, scale, ax
        As in `ranked`. The rows that moved most are named, as room allows.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ebci
    >>> ax = ebci.plot.shrinkage(ebci.intervals([-3, -1, 0, 0.5, 2, 6], [1, 1, 0.5, 2, 1, 3]))
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('Estimate, raw', 'Estimate, shrunk')
    """
    subject = Subject(result, rows, listed, scale)
    scored = subject.scored
    subject.keep(scored.scores.status != Status.NO_INFORMATION.value, "no row has a raw estimate")
    view = View(subject, subject.sample(MOST_DRAWN, scored.scores.estimate, scored.raw), labels)

    ax = canvas.axes(ax)
    across = canvas.fit_axis(ax, "x", subject.scale, view.raw)
    up = canvas.fit_axis(ax, "y", subject.scale, view.estimate, view.baseline, view.raw)
    marks.dots(up, view, view.raw, view.estimate, "One row")
    diagonal = [across.low, across.high]
    ax.plot(diagonal, diagonal, **style.line(style.GREY, 1, "No shrinkage"))
    up.rule(view.baseline, style.BASELINE)
    marks.names(ax, view, view.raw, view.estimate, np.abs(view.raw - view.estimate))
    title, name = "Before and after shrinking", one_line(subject.quantity, 42)
    return canvas.finish(ax, title, subject.caption(len(view)), f"{name}, raw", f"{name}, shrunk")
