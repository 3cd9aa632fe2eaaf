"""A figure straight to a file, with no display."""

import os
from collections.abc import Callable
from typing import Any

from ebci._utils.atomic import atomic_write
from ebci._utils.options import check_choice
from ebci.plot._chart import NO_DISPLAY, matplotlib
from ebci.plot._covariate import covariate
from ebci.plot._fit import prior, spread
from ebci.plot._ranked import ranked
from ebci.plot._scatter import funnel, shrinkage
from ebci.plot._view import Drawable

KINDS = ("ranked", "covariate", "shrinkage", "spread", "funnel")
"""The figures that every family has."""
FIGURES: dict[str, Callable[..., Any]] = {
    figure.__name__: figure for figure in (ranked, covariate, shrinkage, spread, funnel, prior)
}
FORMATS = ("png", "svg", "pdf", "eps", "jpg", "jpeg", "tif", "tiff", "webp")


def check(path: str | os.PathLike[str], kind: str = "ranked") -> str:
    """The file's format. Raises if `save` would refuse the name or kind, or lacks Matplotlib.

    Examples
    --------
    >>> import ebci
    >>> ebci.plot.check("schools.PDF")
    'pdf'
    """
    check_choice("kind", kind, [*FIGURES])
    suffix = os.path.splitext(path)[1][1:].lower()
    if suffix not in FORMATS:
        raise ValueError(
            f"Cannot tell the figure's format from the name {os.fspath(path)!r}. End it with one "
            f"of .{', .'.join(FORMATS)}."
        )
    matplotlib()
    return suffix


def save(
    result: Drawable,
    path: str | os.PathLike[str],
    *,
    kind: str = "ranked",
    dpi: float = 200,
    **options: Any,
) -> None:
    """Write one figure to a file. It needs no display, and a failure leaves `path` as it was.

    Parameters
    ----------
    result : Result or Selection
    path : str or path
        Its ending sets the format: .png, .svg, .pdf, .eps, .jpg, .tif or .webp.
    kind : {"ranked", "covariate", "shrinkage", "spread", "funnel", "prior"}
    dpi : float
        Dots per inch, in the formats that have dots.
    **options
        Those of the figure's function, such as `labels`, `rows` and `x`.

    Examples
    --------
    >>> import ebci, pathlib, tempfile
    >>> result = ebci.intervals([-3, -1, 0, 0.5, 2, 6], 1.0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ebci.plot.save(result, pathlib.Path(folder, "ranked.png"), labels=list("ABCDEF"))
    """
    suffix = check(path, kind)
    ax = FIGURES[kind](result, ax=NO_DISPLAY, **options)
    with atomic_write(path) as stream:
        ax.figure.savefig(stream, format=suffix, dpi=dpi)
