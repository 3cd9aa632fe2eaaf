"""One web page with the findings, the figures and a table of the rows."""

import io
import os
from base64 import b64encode
from importlib.resources import files
from typing import Any

import numpy as np

from ebci._base.decisions.scales import Scale, split
from ebci._base.result import Result
from ebci._base.summary import listing
from ebci._utils.atomic import atomic_write
from ebci._utils.extras import needs
from ebci._utils.status import Status
from ebci._utils.types import Floats
from ebci.plot import _canvas as canvas
from ebci.plot._files import FIGURES
from ebci.plot._view import Subject, View

MOST_ROWS = 1_000_000
CAPTIONS = {
    "funnel": (
        "Each dot is a raw value. Those on the left rest on little data, so chance alone scatters "
        "them widely. The limits allow for chance and for the usual differences between rows."
    ),
    "ranked": (
        "Each dot is a shrunk estimate, and its line is the interval. A ring is the raw value. "
        "Where intervals overlap, the order is uncertain."
    ),
    "shrinkage": (
        "Rows with much data stay near the diagonal. Rows with little are moved toward the "
        "baseline, because their raw values are mostly chance."
    ),
    "prior": "The raw values spread more widely than the true effects, because they hold noise.",
}


def report(
    result: Result,
    path: str | os.PathLike[str],
    *,
    labels: Any = None,
    listed: Any = None,
    scale: Scale | None = None,
    title: str | None = None,
) -> None:
    """Write one self-contained web page. A failure leaves `path` as it was.

    It has the findings in plain sentences, the figures, and a table of up to a million rows that
    can be sorted and searched. It needs no network.

    Parameters
    ----------
    result : Result
    path : str or path
    labels, listed, scale
        As in `ranked`.
    title : str, optional
        The page's heading.

    Examples
    --------
    >>> import ebci, pathlib, tempfile
    >>> result = ebci.intervals([-3, -1, 0, 0.5, 2, 9], 1.0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = pathlib.Path(folder, "report.html")
    ...     result.report(page, labels=list("ABCDEF"), listed=result.above(0))
    """
    with needs("plot", "Writing a report"):
        import jinja2
    subject = Subject(result, None, listed, scale)
    scored = subject.scored
    if scored.positions is not None:
        raise TypeError("A report is of all the rows: pass the result, and the list as listed=")
    if scored.rows.size > MOST_ROWS:
        raise ValueError(
            f"A report holds at most {MOST_ROWS:,} rows, not {scored.rows.size:,}. Score a part of "
            "them with result.model.intervals, and report on that."
        )
    view = View(subject, np.arange(scored.rows.size), labels, longest=1000)
    names = view.names or [f"row {row}" for row in range(len(view))]
    transform, per = split(subject.scale)
    per = per if per and not transform else 1
    summary = result._outline(per)
    findings = [*summary.findings]
    if transform is not None:
        findings.append("Those lengths are on the scale of the input; all below is carried back.")
    if listed is not None:
        flagged = listing([names[row] for row in subject.listed])
        findings.insert(1, f"{subject.claim or 'Listed'}{': ' * bool(flagged)}{flagged}.")

    shrunk = scored.tally.statuses[Status.OK] + scored.tally.statuses[Status.EMPTY]
    kinds = ["funnel", "ranked", "shrinkage"] if shrunk else ["ranked"]
    options = {"labels": labels, "listed": listed, "scale": scale}
    figures = [(_image(result, kind, options), CAPTIONS[kind]) for kind in kinds]
    if shrunk and hasattr(scored.model, "prior"):
        figures.append((_image(result, "prior", {"scale": subject.scale}), CAPTIONS["prior"]))

    template = files(__package__).joinpath("report.html").read_text("utf-8")
    page = jinja2.Environment(autoescape=True).from_string(template)
    text = page.render(
        title=title or subject.quantity,
        summary=summary,
        findings=findings,
        figures=figures,
        columns=[(view.heading or "Name", names), *_table(view, listed is not None, per)],
    )
    with atomic_write(path) as stream:
        stream.write(text.encode(errors="replace"))


def _image(result: Result, kind: str, options: dict[str, Any]) -> str:
    stream = io.BytesIO()
    figure: Any = FIGURES[kind](result, ax=canvas.NO_DISPLAY, **options).figure
    figure.savefig(stream, dpi=150, format="png")
    return b64encode(stream.getvalue()).decode()


def _table(view: View, lists: bool, per: float) -> list[tuple[str, list[Any]]]:
    """Each column's heading and cells."""
    scored, layout = view.scored, view.scored.model._layout
    columns: list[tuple[str, list[Any]]] = []
    if layout.groups is not None:
        groups = {code: layout.group_label(code) for code in np.unique(view.group) if code >= 0}
        columns.append((", ".join(layout.groups.names), [*map(groups.get, view.group.tolist())]))
    numbers = {view.subject.size_name: scored.sizes, "Raw": view.raw, "Shrunk": view.estimate}
    numbers |= {"Lower": view.lower, "Upper": view.upper}
    for name in scored.model._posterior_columns:
        numbers[name] = getattr(scored.posterior, name) * (per if name == "sd" else 1)
    columns += [(heading, _cells(values)) for heading, values in numbers.items()]
    for heading, mask in (("Listed", view.listed), ("Selected", view.selected)):
        if mask.any() or (lists and heading == "Listed"):
            columns.append((heading, np.where(mask, heading.lower(), "").tolist()))
    words = np.array([status.name.lower().replace("_", " ") for status in Status])
    return [*columns, ("Status", words[scored.scores.status].tolist())]


def _cells(values: Floats) -> list[float | str | None]:
    """The values for JSON, which has no NaN or infinity."""
    cells: list[Any] = values.tolist()
    for row in np.flatnonzero(~np.isfinite(values)):
        cells[row] = None if np.isnan(values[row]) else f"{'-' * (cells[row] < 0)}Infinity"
    return cells
