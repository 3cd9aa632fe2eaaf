"""Summaries of models and results: labelled facts, and their layout as text."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ebci._scores import Tally
from ebci._status import Status

Fact = tuple[str, str]
NAMES_SHOWN = 12


class Summary(NamedTuple):
    title: str
    facts: Sequence[Fact]
    note: str = ""

    def text(self) -> str:
        width = max((len(label) for label, _ in self.facts), default=0)
        lines = [self.title, *(f"  {label:<{width}}  {value}" for label, value in self.facts)]
        return "\n".join([*lines, *textwrap.wrap(self.note, 88)])


def figure(values: np.ndarray[Any, Any]) -> str:
    """One parameter: its value, or its median and range over the groups that have one."""
    known = values[~np.isnan(values)]
    if not known.size:
        return "not estimated"
    low, high = known.min(), known.max()
    if low == high:
        return f"{low:.4g}"
    return f"median {np.sort(known)[(known.size - 1) // 2]:.4g}, from {low:.4g} to {high:.4g}"


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(names[:NAMES_SHOWN])
    return shown if len(names) <= NAMES_SHOWN else f"{shown} and {len(names) - NAMES_SHOWN:,} more"


def percent(share: float) -> str:
    return f"{100 * share:.12g}%"


def status_counts(counts: Sequence[int]) -> str:
    parts = [f"{counts[status]:,} {status.name}" for status in Status if counts[status]]
    return f"{sum(counts):,} ({', '.join(parts)})" if parts else "0"


def tally_facts(tally: Tally) -> list[Fact]:
    facts = [("rows", status_counts(tally.statuses))]
    if tally.selected:
        facts.append(("selected", f"{tally.selected:,}, with intervals that allow for it"))
    if ordinary := tally.statuses[Status.OK]:
        length = f"{tally.half_length / ordinary:.4g}"
        if 0 < tally.unshrunk_half_length < np.inf:
            length += f", {tally.half_length / tally.unshrunk_half_length:.0%} of the unshrunk"
        facts.append(("mean shrinkage", f"{tally.shrinkage / ordinary:.3g} (1 means unshrunk)"))
        facts.append(("mean half-length", length))
    return facts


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
