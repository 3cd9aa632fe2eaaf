"""Rows from a file that are kept on disk, for work that reads them more than once."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from ebci._base.passes import map_in_order, pass_length
from ebci._cli.spool import Spool
from ebci._inputs import Layout
from ebci._utils.progress import progress_bar
from ebci._utils.rows import Rows, Values

Sums = TypeVar("Sums")


class SpooledRows:
    """A `Source` for fitting. Iteration gives the rows in the batches in which they were read."""

    def __init__(
        self, spool: Spool[Rows], layout: Layout, threads: int, progress: bool | None
    ) -> None:
        self.size = 0
        self._spool = spool
        self._layout = layout
        self._threads = threads
        self._progress = progress
        self._expand: Any = None
        self._passes = 0

    def append(self, rows: Rows) -> None:
        # `expand` holds every level of every category, and is the same for all batches.
        self._expand = rows.expand
        self._spool.append(rows.replace(expand=None, start=self.size))
        self.size += rows.size

    def __iter__(self) -> Iterator[Rows]:
        for rows in self._spool:
            rows.expand = self._expand
            yield rows

    def total(self, summarise: Callable[[Rows], Sums]) -> Sums:
        chunks = _in_lengths(self, self._layout.group_count)
        self._passes += 1
        with progress_bar(self.size, f"pass {self._passes}", show=self._progress) as step:

            def counted() -> Iterator[Rows]:
                for chunk in chunks:
                    yield chunk
                    step(chunk.size)

            return reduce(operator.add, map_in_order(summarise, counted(), self._threads))


def _in_lengths(batches: Iterable[Rows], groups: int) -> Iterator[Rows]:
    """Chunks of a pass's length: sums by group cost as much for a short chunk as a long."""
    held: list[Rows] = []
    for rows in batches:
        length = pass_length(rows, groups)
        if held and rows.start + rows.size - held[0].start > length:
            yield from joined(held).chunks(length)
            held = []
        held.append(rows)
    yield from joined(held).chunks(length)


def joined(parts: Sequence[Rows]) -> Rows:
    """Consecutive rows as one."""
    first = parts[0]
    if len(parts) == 1:
        return first
    columns, unseen = [part.values.present() for part in parts], None
    if any(part.unseen is not None for part in parts):
        unseen = np.concatenate(
            [np.zeros(part.size, bool) if part.unseen is None else part.unseen for part in parts]
        )
    return Rows(
        sum(part.size for part in parts),
        Values(**{role: np.concatenate([c[role] for c in columns]) for role in columns[0]}),
        list(map(np.concatenate, zip(*(part.factors for part in parts), strict=True))),
        first.expand,
        None if first.group is None else np.concatenate([part.group_codes() for part in parts]),
        unseen,
        first.start,
        first.width,
    )
