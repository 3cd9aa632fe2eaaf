"""The input of one run: parsed once, and kept on disk if it is needed again."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa

from ebci._base.model import BaseModel
from ebci._base.passes import thread_count
from ebci._base.summary import Fact
from ebci._cli.binding import NewFit, SavedModel
from ebci._cli.chunks import SpooledRows
from ebci._cli.files.base import Batch, ReadOptions
from ebci._cli.files.columns import ColumnReader
from ebci._cli.files.formats import open_table
from ebci._cli.files.spool import Spool
from ebci._cli.files.tidy import data_rows
from ebci._inputs import Layout
from ebci._utils.options import check_alpha, check_choice
from ebci._utils.progress import progress_bar
from ebci._utils.rows import InvalidRowError, Rows
from ebci._utils.types import Counts


class Input:
    def __init__(self, options: Namespace, model: BaseModel | None, stack: ExitStack) -> None:
        self.threads = thread_count(options.workers)
        self.progress = False if options.quiet else None
        self._stack = stack
        self._binding = NewFit(options) if model is None else SavedModel(options, model)
        if options.command == "intervals":  # before the wait for a long file
            check_alpha(options.alpha)
            check_choice("--method", options.method, self._binding.family.methods)
        reading = ReadOptions(*(getattr(options, name) for name in ReadOptions._fields))
        self._reading = reading
        self.file = stack.enter_context(open_table(options.file, self._binding.reads, reading))
        if options.formula is not None:
            self._binding = NewFit(options, self.file.names)
        self.columns = ColumnReader(self.file, self._binding.reads, reading, self._binding.known)
        self._places: Spool[Counts] = stack.enter_context(Spool())
        self._tables: Spool[pa.Table] | None = None
        if options.command == "intervals" and not self.file.typed:
            self._tables = stack.enter_context(Spool())
        self._kept: SpooledRows | None = None

    @property
    def size(self) -> int | None:
        return self.file.size if self._kept is None else self._kept.size

    def fit(self) -> BaseModel:
        binding = self._binding
        assert isinstance(binding, NewFit)
        layout = None
        # Rows can be numbered by group and level only when all of these have been seen.
        with Spool[dict[str, Any]]() as waiting:
            for columns in self._first_reading():
                if layout is None and self.columns.decided:
                    layout = binding.survey(columns)
                    self._kept = None if layout.has_labels or waiting else self._spool(layout)
                elif layout is not None and layout.has_labels:
                    layout += binding.survey(columns)
                if layout is not None and self._kept is not None:
                    self._kept.append(binding.bind(layout, columns))
                else:
                    waiting.append(columns)
            layout = layout or binding.survey(columns)
            self._kept = self._kept or self._spool(layout)
            for columns in waiting:
                self._kept.append(binding.bind(layout, columns))
        return binding.fit(self._kept, layout)

    def rows(self, layout: Layout) -> SpooledRows:
        """The model's columns, to be read any number of times."""
        if self._kept is None:
            self._kept = self._spool(layout)
            for columns in self._first_reading():
                self._kept.append(self._binding.bind(layout, columns))
        return self._kept

    def last_reading(self, layout: Layout) -> Iterator[tuple[pa.Table, Rows]]:
        """Each batch with all the file's columns, and with the model's."""
        if self._kept is not None and self._tables is not None:
            yield from zip(self._tables, self._kept, strict=True)
            return
        start = 0
        for batch in self._batches(None):
            rows = self._binding.bind(layout, self.columns.read(batch))
            rows.start, start = start, start + rows.size
            yield batch.table, rows

    def _first_reading(self) -> Iterator[dict[str, Any]]:
        with progress_bar(self.file.size, "reading", show=self.progress) as step:
            for batch in self._batches(list(dict.fromkeys(self.columns.headings.values())) or None):
                yield self.columns.read(batch)
                if self._tables is not None:
                    self._tables.append(batch.table)
                step(len(batch.places))

    def _batches(self, needed: list[str] | None) -> Iterator[Batch]:
        is_first = not self._places
        for batch in data_rows(self.file, self._reading, needed):
            if is_first:
                self._places.append(batch.places)
            yield batch
        if not self._places:
            raise ValueError(f"{self.file.name} has a header but no rows.")

    def _spool(self, layout: Layout) -> SpooledRows:
        spool: Spool[Rows] = self._stack.enter_context(Spool())
        return SpooledRows(spool, layout, self.threads, self.progress)

    @contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Have an error about a row say where the file has it."""
        try:
            yield
        except InvalidRowError as error:
            row = error.row
            for places in self._places:
                if row < len(places):
                    break
                row -= len(places)
            raise ValueError(
                f"{error.column} is {repr(error.value).removesuffix('.0')} on "
                f"{self.file.where(places[row])}, but it must be {error.rule}. Correct it, or "
                "pass --on-invalid flag to leave such rows without results."
            ) from None

    def facts(self) -> list[Fact]:
        """The summary's lines on what was made of the file."""
        facts = []
        skipped = [f"{count:,} {kind}" for kind, count in self.file.skipped.items() if count]
        if skipped:
            facts.append((f"{self.file.unit}s skipped", ", ".join(skipped)))
        return facts + [
            ("check", f"in {name}, {warning}")
            for (name, _), warning in self.columns.warnings.items()
        ]
