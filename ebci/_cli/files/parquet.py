"""Reads Parquet."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO

import numpy as np
import pyarrow.parquet

from ebci._cli.files.cells import is_text
from ebci._cli.files.table import Batch, TableFile
from ebci._utils.rows import CHUNK_ROWS

BATCH_BYTES, SAMPLE_ROWS = 1 << 24, 256


class Reader(TableFile):
    typed = True

    def open(self, stream: IO[bytes]) -> None:
        # Without a buffer, Arrow holds each row group whole, however large its writer made it.
        opened = partial(pyarrow.parquet.ParquetFile, stream, buffer_size=1 << 16, pre_buffer=False)
        self._file = opened()
        # INT96 times overflow as nanoseconds after the year 2262, as in 9999-12-31.
        if times := [each.path for each in self._file.schema if each.physical_type == "INT96"]:
            coarse = opened(coerce_int96_timestamp_unit="us")
            parts = (each.iter_batches(columns=times) for each in (self._file, coarse))
            if any(a.cast(b.schema, False) != b for a, b in zip(*parts, strict=True)):
                self._file = coarse
        self.names, facts = self._file.schema_arrow.names, self._file.metadata
        if self.options.total_row != "skip" and not self.options.total_label:
            self.size = facts.num_rows
        stored = sum(facts.row_group(at).total_byte_size for at in range(facts.num_row_groups))
        # The stored size says little about long texts that repeat.
        sample = next(self._file.iter_batches(SAMPLE_ROWS, use_threads=False), None)
        held = sample.get_total_buffer_size() if sample else 0
        row_bytes = max(stored / facts.num_rows, held / len(sample), 1) if sample else 1
        self._length = max(min(CHUNK_ROWS, int(BATCH_BYTES / row_bytes)), 1)

    def batches(self, needed: Sequence[str] | None) -> Iterator[Batch]:
        if needed:  # any text may label a total, and so may a number in the first column
            fields = self._file.schema_arrow
            needed = [*needed, *self.names[: bool(self.options.total_label)]]
            needed = [each.name for each in fields if each.name in needed or is_text(each.type)]
        first = 1
        for batch in self._file.iter_batches(self._length, columns=needed, use_threads=False):
            yield Batch(batch, np.arange(first, first + len(batch)))
            first += len(batch)
