"""The fitted distribution of the effects, over that of the raw estimates."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ebci._utils.status import Status
from ebci.plot import _canvas as canvas, _style as style
from ebci.plot._view import Result, Subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_USED, MOST_GROUPS = 200_000, 200


def prior(result: Result, *, rows: Any = None, ax: "Axes | None" = None) -> "Axes":
    """The fitted prior of an `ebci.adaptive` result, over a histogram of the raw estimates.

    The raw estimates are the effects plus noise, so they spread more widely. Both are shown as
    rows in each bin, on a square-root axis that keeps the tails in sight. The prior is that of a
    row with a typical error; with groups, it is their mean over the rows shown.

    Parameters
    ----------
    result, rows, ax
        As in `ranked`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    subject = Subject(result, rows, whole=True)
    model, status = subject.scored.model, subject.among(subject.scored.scores.status)
    fitted = model.prior
    subject.keep(status == Status.OK.value, "no row was shrunk")
    scored = subject.scored.take(subject.sample(MOST_USED))
    priors = [fitted]
    if model._layout.grouped:
        codes = np.sort(scored.rows.group_codes())
        priors = [fitted[code] for code in codes[:: 1 + len(codes) // MOST_GROUPS].tolist()]

    ax = canvas.axes(ax)
    axis = canvas.fit_axis(ax, "x", None, scored.scores.estimate, scored.raw)
    edges = np.linspace(axis.low, axis.high, int(np.clip(2 * scored.rows.size**0.5, 12, 80)))
    counts = np.histogram(scored.raw, edges)[0]
    ax.stairs(counts, edges, fill=True, color=style.TINT, label="Raw estimates")
    shares = np.diff(np.mean([each.cdf(edges) for each in priors], axis=0)).clip(min=0)
    look: dict[str, Any] = {"color": style.ACCENT, "linewidth": 1.6, "label": "Fitted effects"}
    ax.stairs(scored.rows.size * shares, edges, **look)
    ax.set_yscale("function", functions=(lambda rows: np.sqrt(np.abs(rows)), np.square))
    ax.set_ylim(0, 1.1 * max(counts.max(), scored.rows.size * shares.max()))
    caption, title = (
        subject.caption(scored.rows.size, "at random"),
        "The distribution of the effects",
    )
    return canvas.finish(ax, title, caption, subject.quantity, "Rows")
