"""One web page with the findings, the figures and a table of the rows."""

import io
import os
from base64 import b64encode
from importlib.resources import files
from typing import Any

import numpy as np

from ebci._base.decisions.scales import Scale, outputs
from ebci._base.result import Result
from ebci._base.summary import listing
from ebci._utils.atomic import atomic_write
from ebci._utils.extras import needs
from ebci._utils.scores import Status
from ebci._utils.types import Floats
from ebci.plot._chart import NO_DISPLAY
from ebci.plot._save import FIGURES, FORMATS
from ebci.plot._view import View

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
    can be sorted and searched. It needs no network. `title` is its heading, and `labels`, `listed`
    and `scale` are as in `ranked`.

    Examples
    --------
    >>> import ebci, pathlib, tempfile
    >>> result = ebci.intervals([-3, -1, 0, 0.5, 2, 9], 1.0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = pathlib.Path(folder, "report.html")
    ...     result.report(page, labels=list("ABCDEF"), listed=result.above(0))
    """
    if os.path.splitext(path)[1][1:].lower() in (*FORMATS, "csv", "docx", "xlsx"):
        raise ValueError(f"A report is a web page, so end the name {os.fspath(path)!r} with .html.")
    with needs("plot", "Writing a report"):
        import jinja2
    view = View(result, labels, None, listed, scale)
    if view.scored.positions is not None:
        raise TypeError("A report is of all the rows: pass the result, and the list as listed=")
    if len(view) > MOST_ROWS:
        raise ValueError(
            f"A report holds at most {MOST_ROWS:,} rows, not {len(view):,}. Score a part of them "
            "with result.model.intervals, and report on that."
        )
    view = view.take(np.arange(len(view)))
    (heading, names), summary = view.names(1000), result._outline(view.undo.stretch)
    names, findings = names or [f"row {row}" for row in range(len(view))], [*summary.findings]
    if view.undo.transform is not None:
        findings.append("Those lengths are on the scale of the input; all below is carried back.")
    if listed is not None:
        flagged = listing([names[row] for row in np.flatnonzero(view.listed)])
        findings.insert(1, f"{view.claim or 'Listed'}{': ' * bool(flagged)}{flagged}.")

    options = {"labels": labels, "listed": listed, "scale": scale}
    kinds = dict.fromkeys(["funnel", "ranked", "shrinkage"], options)
    if not np.isin(view.scored.scores.status, [Status.OK, Status.EMPTY]).any():
        kinds = {"ranked": options}
    elif view.model._posterior_columns:
        kinds["prior"] = {"scale": view.undo.scale}
    figures = []
    for kind, own in kinds.items():
        FIGURES[kind](result, ax=NO_DISPLAY, **own).figure.savefig(
            png := io.BytesIO(), format="png", dpi=150
        )
        figures.append((b64encode(png.getvalue()).decode(), CAPTIONS[kind]))

    template = files(__package__).joinpath("report.html").read_text("utf-8")
    page = jinja2.Environment(autoescape=True).from_string(template)
    columns = [(heading or "Name", names), *_table(view, listed is not None)]
    summary, title = summary._replace(findings=findings), title or view.quantity
    text = page.render(title=title, summary=summary, figures=figures, columns=columns)
    with atomic_write(path) as stream:
        stream.write(text.encode(errors="replace"))


def _table(view: View, lists: bool) -> list[tuple[str, list[Any]]]:
    """Each column's heading and cells."""
    scored, layout = view.scored, view.model._layout
    columns: list[tuple[str, list[Any]]] = []
    if layout.groups is not None:
        groups = {code: layout.group_label(code) for code in np.unique(view.group) if code >= 0}
        columns.append((", ".join(layout.groups.names), [*map(groups.get, view.group.tolist())]))
    found = outputs(scored, view.undo.scale)
    numbers = {view.size_name: scored.sizes, "Raw": view.undo(scored.raw)}
    numbers |= {"Shrunk": found["estimate"], "Lower": found["lower"], "Upper": found["upper"]}
    numbers |= {name: found[name] for name in view.model._posterior_columns}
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
