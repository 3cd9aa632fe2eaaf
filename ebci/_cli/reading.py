"""The input of one run: parsed once, and kept on disk for any further passes."""

import operator
import os
import pickle
import tempfile
from argparse import Namespace
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial, reduce
from itertools import chain, islice
from typing import Any, cast

import numpy as np
import pyarrow as pa

from ebci._base.model import BaseModel
from ebci._base.passes import MemorySource, Sums, map_in_order, pass_length, thread_count
from ebci._cli.binding import NewColumns, NewFit, SavedModel, binding
from ebci._cli.files.columns import ColumnReader
from ebci._cli.files.formats import open_table
from ebci._cli.files.skipping import data_rows
from ebci._cli.files.table import Batch
from ebci._cli.files.totals import SumFinder
from ebci._inputs import Layout
from ebci._utils.extras import progress_bar
from ebci._utils.rows import InvalidRowError, Rows, Values

IN_MEMORY = 1 << 22


class Input:
    """The open file and the model's columns in it. With its rows spooled, it is a `Source`."""

    layout: Layout
    size: Any  # None until the number of rows is known

    def __init__(self, options: Namespace, stack: ExitStack) -> None:
        self._options, self._stack, self.threads = options, stack, thread_count(options.workers)
        self.progress = partial(progress_bar, show=False if options.quiet else None)
        bind_to = binding(options)
        self.file = file = stack.enter_context(open_table(options, bind_to(()).reads))
        self.binding, self.size = bind_to(file.names), file.size
        self.columns = ColumnReader(file, self.binding.reads, self.binding.known)
        self._places, self._parsed, self._kept = (Spool(stack) for _ in range(3))
        stack.push(self._name_line)

    def model(self) -> BaseModel:
        if isinstance(self.binding, SavedModel):
            self.layout = self.binding.model._layout
            return self.binding.model
        return cast(NewFit, self.binding).fit(self, self.learn_layout())

    def learn_layout(self) -> Layout:
        """Find the layout of a new fit, and keep its rows."""
        layout_of, layout = cast(NewColumns, self.binding).layout_of, None
        # Rows can be numbered by group and level only when all of these have been seen.
        batches, waiting = self._first_reading(), Spool(self._stack)
        for columns in batches:
            waiting.append(columns)
            if self.columns.decided:
                layout = layout + layout_of(columns) if layout else layout_of(columns)
                if not layout.has_labels:
                    break
        self.layout = layout or layout_of(columns)
        self._keep(chain(waiting, batches))
        return self.layout

    def rows(self) -> Iterator[Rows]:
        """The model's columns, in the batches in which they were read."""
        if not self._kept:
            self._keep(self._first_reading())
        return (rows.replace(expand=self._expand) for rows in self._kept)

    def total(self, summarise: Callable[[Rows], Sums]) -> Sums:
        batches, groups = self.rows(), self.layout.group_count
        # Sums by group cost as much for a short chunk as for a long one, so batches are joined.
        count = max(pass_length(next(self.rows()), groups) * len(self._kept) // self.size, 1)
        parts = iter(lambda: list(islice(batches, count)), [])

        def add_up(part: list[Rows]) -> Sums:
            step((rows := joined(part)).size)
            return MemorySource(rows, groups).total(summarise)

        with self.progress(self.size, "fitting") as step:
            return reduce(operator.add, map_in_order(add_up, parts, self.threads))

    def last_reading(self) -> Iterator[tuple[pa.RecordBatch, Rows]]:
        """Each batch with all the file's columns, and with the model's."""
        if self._parsed:
            yield from zip((batch.table for batch in self._parsed), self.rows(), strict=True)
            return
        start = 0
        for batch, columns in self._reading(None):
            rows = self._bind(columns, start)
            start += rows.size
            yield batch.table, rows

    def batches_with(self, heading: str) -> Iterable[Batch]:
        """The batches again, with a column that the model does not read, such as the labels."""
        needed = [heading, *self.columns.headings.values()]
        return self._parsed or (batch for batch, _ in self._reading(needed))

    def _keep(self, batches: Iterable[dict[str, Any]]) -> None:
        self.size = 0
        for columns in batches:
            rows = self._bind(columns, self.size)
            # `expand` holds every level of every category, and is the same for all batches.
            self._expand, rows.expand = rows.expand, None
            self._kept.append(rows)
            self.size += rows.size

    def _bind(self, columns: dict[str, Any], start: int) -> Rows:
        y, se = (getattr(self._options, r, None) or self.layout.label(r) for r in ("y", "se"))
        signs = self.columns.numbers.in_percent
        if y in signs and se in signs and signs[y] != signs[se]:
            raise ValueError(
                f"Only {y if signs[y] else se} has percent signs, so {y} and {se} may differ in "
                f'their units. Pass --se "1 * {se}" if they do not, or else put the right factor '
                "in place of 1."
            )
        return self.binding.bind(self.layout, columns).replace(start=start)

    def _first_reading(self) -> Iterator[dict[str, Any]]:
        with self.progress(self.file.size, "reading") as step:
            for batch, columns in self._reading(list(self.columns.headings.values()) or None):
                yield columns
                if self._options.command == "intervals" and not self.file.typed:
                    self._parsed.append(batch)
                step(len(batch.places))

    def _reading(self, needed: list[str] | None) -> Iterator[tuple[Batch, dict[str, Any]]]:
        is_first, batches = not self._places, data_rows(self.file, needed)
        may_have_sum = is_first or self._options.total_row == "skip"
        sums = SumFinder(self.file, self.binding.reads.numbers if may_have_sum else ())
        # A thread that waits for a pipe could not be stopped.
        if self.threads > 1 and os.path.isfile(self._options.file):
            batches = self._stack.enter_context(closing(_read_ahead(batches)))
        for found in batches:
            batch = sums.without(found, columns := self.columns.read(found))
            if is_first:
                self._places.append(batch.places)
            if len(batch.places):
                yield batch, columns if batch is found else self.columns.read(batch)
        if not self._places:
            raise ValueError(f"{self.file.name} has a header but no rows.")

    def _name_line(self, _: object, error: object, __: object) -> None:
        """Have an error about a row say where the file has it."""
        if isinstance(error, InvalidRowError):
            place = next(islice(chain.from_iterable(self._places), error.row, None))
            raise ValueError(
                f"{error.column} is {repr(error.value).removesuffix('.0')} on "
                f"{self.file.where(place)}, but it must be {error.rule}. Correct it, or "
                "pass --on-invalid flag to leave such rows without results."
            ) from None


class Spool:
    """A list in a private temporary file, which goes away however the process ends."""

    def __init__(self, stack: ExitStack) -> None:
        self._file = stack.enter_context(tempfile.SpooledTemporaryFile(IN_MEMORY))  # noqa: SIM115
        self._ends = [0]

    def append(self, item: object) -> None:
        try:
            self._file.seek(self._ends[-1])
            pickle.dump(item, self._file, protocol=5)  # protocol 5 writes arrays without a copy
            self._file.flush()
        except OSError as error:
            remedy = f"{error.strerror}. Set TMPDIR to a folder with room for a copy of the input."
            raise OSError(error.errno, remedy, tempfile.gettempdir()) from error
        self._ends.append(self._file.tell())

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[Any]:
        for start in self._ends[:-1]:
            self._file.seek(start)
            yield pickle.load(self._file)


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


def _read_ahead(batches: Iterator[Batch]) -> Generator[Batch]:
    """Read each batch on another thread, while the one before it is worked on."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch
