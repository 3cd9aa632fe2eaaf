"""Summaries of models and results: labelled facts, and their layout as text or HTML."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ebci._utils.scores import Status
from ebci._utils.types import Counts, Mask

Fact = tuple[str, str]
NAMES_SHOWN = 12
WIDTH = 100


class Summary(NamedTuple):
    """The parts of a summary, shown in the order title, findings, cautions, facts, table, note.

    `table` is rows of text, the header first. Each row's first cell names it.
    """

    title: str
    facts: Sequence[Fact] = ()
    note: str = ""
    table: Sequence[Sequence[str]] = ()
    findings: Sequence[str] = ()
    cautions: Sequence[str] = ()

    def text(self) -> str:
        lines = [self.title, *(_wrapped(sentence, "  ") for sentence in self.findings)]
        if self.cautions:
            lines += ["Be careful", *(_wrapped(sentence, "  - ") for sentence in self.cautions)]
        width = max((len(label) for label, _ in self.facts), default=0)
        lines += ["Details"] * bool(self.facts)
        lines += [f"  {label:<{width}}  {value}" for label, value in self.facts]
        widths = [max(map(len, cells)) for cells in zip(*self.table, strict=True)]
        for name, *cells in self.table:
            lines.append("  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
        return "\n".join([*lines, *textwrap.wrap(self.note, WIDTH)])

    def html(self) -> str:
        left = ' style="text-align: left"'
        facts = [_tag("th", label, left) + _tag("td", value, left) for label, value in self.facts]
        rows = [
            _tag("th", name, left) + "".join(_tag("td" if at else "th", cell) for cell in cells)
            for at, (name, *cells) in enumerate(self.table)
        ]
        parts = [_tag("strong", self.title), *(_tag("p", each) for each in self.findings)]
        if self.cautions:
            parts += [_tag("strong", "Be careful"), "<ul>"]
            parts += [*(_tag("li", each) for each in self.cautions), "</ul>"]
        parts += [_tag("strong", "Details")] * bool(facts)
        for table in filter(None, (facts, rows)):
            parts += ["<table>", *(f"<tr>{row}</tr>" for row in table), "</table>"]
        parts += [_tag("p", self.note)] * bool(self.note)
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Summarised:
    """Gives a class with an `_outline` its summary as text, and as HTML in notebooks."""

    def _outline(self) -> Summary:
        raise NotImplementedError

    def summary(self) -> str:
        """A description in a few lines of text, with any cautions."""
        return self._outline().text()

    def _repr_html_(self) -> str:
        return self._outline().html()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._outline().title}>"


def _wrapped(sentence: str, start: str) -> str:
    return textwrap.fill(
        sentence, WIDTH, initial_indent=start, subsequent_indent="    ", break_on_hyphens=False
    )


def _tag(name: str, text: str, attributes: str = "") -> str:
    from html import escape

    # Notebooks typeset what stands between two dollar signs, or \( and \), in one run of text.
    # Not all of them heed the classes that forbid it, but all stop at the edge of an element.
    plain = escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
    return f"<{name}{attributes}>{plain}</{name}>"


def interval_title(alpha: float, method: str) -> str:
    return f"{percent(1 - alpha)} {method} intervals"


def figure(values: np.ndarray[Any, Any]) -> str:
    """One parameter: its value, or its median and range over the groups that have one."""
    known = values[~np.isnan(values)]
    if not known.size:
        return "not estimated"
    low, median, high = (f"{each:.4g}" for each in np.sort(known)[[0, (known.size - 1) // 2, -1]])
    return low if low == high else f"median {median}, from {low} to {high}"


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(names[:NAMES_SHOWN])
    return shown if len(names) <= NAMES_SHOWN else f"{shown} and {len(names) - NAMES_SHOWN:,} more"


def percent(share: float) -> str:
    return f"{100 * share:.12g}%"


def status_counts(counts: Sequence[int]) -> str:
    parts = [f"{counts[status]:,} {status.name}" for status in Status if counts[status]]
    return f"{sum(counts):,} ({', '.join(parts)})" if parts else "0"


def fitted_on(rows: int, fitted: Mask, statuses: Counts, grouped: bool) -> Fact:
    """`fitted` is by group, and `statuses` counts the rows of the fit's input."""
    text = f"{rows:,} rows" + f" in {fitted.sum():,} of {len(fitted):,} groups" * grouped
    if left_out := [f"{statuses[s]:,} {s.name}" for s in Status if s and statuses[s]]:
        text += f"; left out: {', '.join(left_out)}"
    return "fitted on", text


def promise(method: str | None, alpha: float | None) -> str:
    """What the intervals claim, in one sentence."""
    level = "the stated share" if alpha is None else percent(1 - alpha)
    if method == "unshrunk":
        return f"Each interval covers its own row's effect {level} of the time."
    if method == "parametric":
        return (
            f"These intervals cover {level} of the effects on average only if the effects are "
            "normal, and can cover far fewer otherwise; they promise nothing for any one row."
        )
    return (
        f"The intervals aim to cover at least {level} of the effects on average across rows, "
        "not each row: an effect far from the baseline is covered less often."
    )
