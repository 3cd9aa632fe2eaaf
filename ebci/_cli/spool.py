"""Sequences too long for memory, for work that reads them more than once."""

import operator
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np

from ebci._base.passes import Sums, map_in_order, pass_length
from ebci._utils.progress import progress_bar
from ebci._utils.rows import Rows, Values

Item = TypeVar("Item")
IN_MEMORY = 1 << 22


class Spool(Generic[Item]):
    """Items kept in a private temporary file, which goes away however the process ends."""

    def __init__(self, stack: ExitStack) -> None:
        self._file = stack.enter_context(tempfile.SpooledTemporaryFile(IN_MEMORY))  # noqa: SIM115
        self._ends = [0]

    def append(self, item: Item) -> None:
        try:
            self._file.seek(self._ends[-1])
            pickle.dump(item, self._file, protocol=5)  # protocol 5 writes arrays without a copy
            self._file.flush()
        except OSError as error:
            raise OSError(
                f"Cannot keep temporary data in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for a copy of the input."
            ) from error
        self._ends.append(self._file.tell())

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[Item]:
        for start in self._ends[:-1]:
            self._file.seek(start)
            yield pickle.load(self._file)


class SpooledRows(Spool[Rows]):
    """A `Source` for fitting. Iteration gives the rows in the batches in which they were read."""

    def __init__(self, stack: ExitStack, groups: int, threads: int, progress: bool | None) -> None:
        super().__init__(stack)
        self._groups, self._threads, self._progress = groups, threads, progress
        self.size = 0

    def append(self, rows: Rows) -> None:
        # `expand` holds every level of every category, and is the same for all batches.
        self._expand: Any = rows.expand
        super().append(rows.replace(expand=None, start=self.size))
        self.size += rows.size

    def __iter__(self) -> Iterator[Rows]:
        return (rows.replace(expand=self._expand) for rows in super().__iter__())

    def total(self, summarise: Callable[[Rows], Sums]) -> Sums:
        with progress_bar(self.size, "fitting", show=self._progress) as step:
            return reduce(operator.add, map_in_order(summarise, self._chunks(step), self._threads))

    def _chunks(self, step: Callable[[int], object]) -> Iterator[Rows]:
        """Chunks of a pass's length: sums by group cost as much for a short chunk as a long."""
        held: list[Rows] = []
        for rows in self:
            length = pass_length(rows, self._groups)
            if held and rows.start + rows.size - held[0].start > length:
                yield from joined(held).chunks(length)
                held = []
            held.append(rows)
            step(rows.size)
        yield from joined(held).chunks(length)


def joined(parts: Sequence[Rows]) -> Rows:
    """Consecutive rows as one."""
    if len(parts) == 1:
        return parts[0]

    def join(columns: Sequence[Any]) -> Any:
        return None if columns[0] is None else np.concatenate(columns)

    unseen = [np.zeros(part.size, bool) if part.unseen is None else part.unseen for part in parts]
    return parts[0].replace(
        size=sum(part.size for part in parts),
        values=Values._make(map(join, zip(*(part.values for part in parts), strict=True))),
        factors=list(map(join, zip(*(part.factors for part in parts), strict=True))),
        group=join([part.group for part in parts]),
        unseen=join(unseen) if any(map(np.any, unseen)) else None,
    )
