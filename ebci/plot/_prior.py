"""The fitted distribution of the effects, over that of the raw estimates."""

from typing import Any

import numpy as np

from ebci._base.decisions.scales import Scale
from ebci.plot import _canvas as canvas, _style as style
from ebci.plot._canvas import Axes
from ebci.plot._view import Drawable, Subject

MOST_USED, MOST_GROUPS = 200_000, 200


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

    Parameters
    ----------
    result, rows, listed, scale, ax
        As in `ranked`. Listed rows get a ring at their raw estimate.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import ebci, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> result = ebci.adaptive.intervals(rng.normal(rng.choice([-3, 3], 500)), 1.0)
    >>> ebci.plot.prior(result).get_ylabel()
    'Rows'
    """
    subject = Subject(result, rows, listed, scale, whole=True)
    priors = [fitted := subject.scored.model.prior]
    subject.keep_shrunk()
    scored = subject.scored.take(used := subject.sample(MOST_USED))
    size = scored.rows.size
    if scored.model._layout.grouped:
        codes = np.sort(scored.rows.group_codes())[:: 1 + size // MOST_GROUPS]
        priors = [fitted[code] for code in codes.tolist()]
    low, high = canvas.limits(scored.scores.estimate, scored.raw)
    edges = np.linspace(low, high, int(np.clip(2 * size**0.5, 12, 80)))
    observed = np.histogram(scored.raw, edges)[0]
    expected = size * np.diff(np.mean([each.cdf(edges) for each in priors], axis=0)).clip(min=0)

    ax, edges = canvas.axes(ax), subject.undo(edges)
    axis = canvas.fit_axis(ax, "x", subject.scale, edges)
    ax.stairs(observed, edges, fill=True, color=style.TINT, label="Raw estimates")
    ax.stairs(expected, edges, **style.line(style.ACCENT, 1.6, "Fitted effects"))
    raw = subject.undo(scored.raw[np.isin(used, subject.listed)])
    axis.points(0 * raw, raw, label="Listed", clip_on=False, **style.highlights(len(raw)))
    ax.set_yscale("function", functions=(lambda rows: np.sqrt(np.abs(rows)), np.square))
    ax.set_ylim(0, 1.1 * max(observed.max(), expected.max()))
    caption = subject.caption(size, "at random")
    return canvas.finish(ax, "The distribution of the effects", caption, subject.quantity, "Rows")
