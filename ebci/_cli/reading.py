"""The input of one run: parsed once, and kept on disk if it is needed again."""

import os
from argparse import Namespace
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from typing import Any, cast

import pyarrow as pa

from ebci._base.model import BaseModel
from ebci._base.passes import thread_count
from ebci._base.summary import Summary
from ebci._cli.binding import NewColumns, NewFit, SavedModel
from ebci._cli.files.base import Batch
from ebci._cli.files.columns import ColumnReader
from ebci._cli.files.formats import open_table
from ebci._cli.files.skipping import data_rows
from ebci._cli.messages import flag
from ebci._cli.spool import Spool, SpooledRows
from ebci._inputs import Layout
from ebci._utils.progress import progress_bar
from ebci._utils.rows import InvalidRowError, Rows
from ebci._utils.types import Counts

Binding = NewColumns | SavedModel


class Input:
    """`columns_in` gives the columns to read, for a header; it is empty before the file is open."""

    def __init__(
        self, options: Namespace, columns_in: Callable[[Sequence[str]], Binding], stack: ExitStack
    ) -> None:
        self.threads = thread_count(options.workers)
        self.progress = False if options.quiet else None
        self._options, self._stack = options, stack
        self.file = stack.enter_context(open_table(options.file, columns_in(()).reads, options))
        self.binding = binding = columns_in(self.file.names)
        self.columns = ColumnReader(self.file, binding.reads, binding.known)
        self._places: Spool[Counts] = Spool(stack)
        self._parsed: Spool[Batch] = Spool(stack)
        self.facts: dict[str, str] = {}
        self.kept: SpooledRows | None = None
        stack.enter_context(self._naming_lines())

    @property
    def size(self) -> int | None:
        return self.file.size if self.kept is None else self.kept.size

    def model(self) -> BaseModel:
        if isinstance(self.binding, SavedModel):
            return self.binding.model
        return cast(NewFit, self.binding).fit(*self.learn())

    def learn(self) -> tuple[SpooledRows, Layout]:
        """The rows of a new fit, and their layout."""
        layout_of, layout = cast(NewColumns, self.binding).layout_of, None
        batches = self._first_reading()
        # Rows can be numbered by group and level only when all of these have been seen.
        waiting: Spool[dict[str, Any]] = Spool(self._stack)
        for columns in batches:
            waiting.append(columns)
            if self.columns.decided:
                layout = layout + layout_of(columns) if layout else layout_of(columns)
                if not layout.has_labels:
                    break
        layout = layout or layout_of(columns)
        return self.rows(layout, chain(waiting, batches)), layout

    def rows(self, layout: Layout, batches: Iterator[dict[str, Any]] | None = None) -> SpooledRows:
        """The model's columns, to be read any number of times."""
        if self.kept is None:
            self.kept = SpooledRows(self._stack, layout.group_count, self.threads, self.progress)
            for columns in batches or self._first_reading():
                self.kept.append(self._bind(layout, columns))
        return self.kept

    def last_reading(self, layout: Layout) -> Iterator[tuple[pa.Table, Rows]]:
        """Each batch with all the file's columns, and with the model's."""
        if self.kept is not None and self._parsed:
            yield from zip((batch.table for batch in self._parsed), self.kept, strict=True)
            return
        start = 0
        for batch in self._batches(None):
            rows = self._bind(layout, self.columns.read(batch))
            rows.start, start = start, start + rows.size
            yield batch.table, rows

    def again(self, heading: str) -> Iterable[Batch]:
        """Batches that have another column of the file, once `rows` has read it."""
        return self._parsed or self._batches([heading])

    def _bind(self, layout: Layout, columns: dict[str, Any]) -> Rows:
        fitted = {role: source and source.name for role, source in layout.sources.items()}
        y, se = (getattr(self._options, role, None) or fitted.get(role) for role in ("y", "se"))
        signs = self.columns.numbers.in_percent
        if y in signs and se in signs and signs[y] != signs[se]:
            raise ValueError(
                f"Only {y if signs[y] else se} has percent signs, so {y} and {se} may differ in "
                f'their units. Pass --se "1 * {se}" if they do not, or else put the right factor '
                "in place of 1."
            )
        return self.binding.bind(layout, columns)

    def _first_reading(self) -> Iterator[dict[str, Any]]:
        with progress_bar(self.file.size, "reading", show=self.progress) as step:
            for batch in self._batches(list(dict.fromkeys(self.columns.headings.values())) or None):
                yield self.columns.read(batch)
                if self._options.command == "intervals" and not self.file.typed:
                    self._parsed.append(batch)
                step(len(batch.places))

    def _batches(self, needed: list[str] | None) -> Iterator[Batch]:
        is_first = not self._places
        batches = data_rows(self.file, needed)
        # A thread that waits for a pipe could not be stopped.
        if self.threads > 1 and os.path.isfile(self._options.file):
            batches = self._stack.enter_context(closing(_ahead(batches)))
        for batch in batches:
            if is_first:
                self._places.append(batch.places)
            yield batch
        if not self._places:
            raise ValueError(f"{self.file.name} has a header but no rows.")

    @contextmanager
    def _naming_lines(self) -> Iterator[None]:
        """Have an error about a row say where the file has it."""
        try:
            yield
        except InvalidRowError as error:
            place = next(islice(chain.from_iterable(self._places), error.row, None))
            raise ValueError(
                f"{error.column} is {repr(error.value).removesuffix('.0')} on "
                f"{self.file.where(place)}, but it must be {error.rule}. Correct it, or "
                "pass --on-invalid flag to leave such rows without results."
            ) from None

    def added_to(self, summary: Summary) -> Summary:
        """The summary with what was made of the file."""
        skipped = [f"{count:,} {kind}" for kind, count in self.file.skipped.items() if count]
        percent = [name for name, signed in self.columns.numbers.in_percent.items() if signed]
        assumed = self.binding.assumed.items() if isinstance(self.binding, NewFit) else ()
        facts = [
            ("table of units", " ".join(f"{flag(role)} {name}" for role, name in assumed)),
            (f"{self.file.unit}s skipped", ", ".join(skipped)),
            ("read in percent", ", ".join(percent)),
            *self.facts.items(),
        ]
        return summary._replace(
            facts=[*summary.facts, *(fact for fact in facts if fact[1])],
            cautions=[*self.columns.warnings.values(), *summary.cautions],
        )


def _ahead(batches: Iterator[Batch]) -> Generator[Batch]:
    """Read each batch on another thread, while the one before it is worked on."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch
