"""Reads Parquet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from ebci._cli.files.base import Batch, TableFile
from ebci._cli.files.cells import is_text
from ebci._utils.rows import CHUNK_ROWS

BATCH_BYTES = 1 << 24
SAMPLE_ROWS = 256


class Reader(TableFile):
    typed = True

    def open(self, stream: IO[bytes]) -> None:
        # Without a buffer, Arrow holds each row group whole, however large its writer made it.
        opened = partial(pyarrow.parquet.ParquetFile, stream, buffer_size=1 << 16, pre_buffer=False)
        with _reading():
            self._file = opened()
            # INT96 times overflow as nanoseconds after the year 2262, as in 9999-12-31.
            if times := [each.path for each in self._file.schema if each.physical_type == "INT96"]:
                coarse = opened(coerce_int96_timestamp_unit="us")
                parts = (each.iter_batches(columns=times) for each in (self._file, coarse))
                if any(a.cast(b.schema, False) != b for a, b in zip(*parts, strict=True)):
                    self._file = coarse
            sample = next(self._file.iter_batches(SAMPLE_ROWS, use_threads=False), None)
        self.names = self._file.schema_arrow.names
        facts = self._file.metadata
        if self.options.total_row != "skip" and not self.options.total_label:
            self.size = facts.num_rows
        stored = sum(facts.row_group(at).total_byte_size for at in range(facts.num_row_groups))
        # The stored size says little about long texts that repeat.
        row_bytes = max(stored / facts.num_rows, sample.nbytes / len(sample)) if sample else 0
        self._length = max(min(CHUNK_ROWS, int(BATCH_BYTES / max(row_bytes, 1))), 1)

    def batches(self, needed: Sequence[str] | None = None) -> Iterator[Batch]:
        if needed is not None:  # any text may label a total
            fields = self._file.schema_arrow
            needed = [f.name for f in fields if f.name in needed or is_text(f.type, True)]
        first = 1
        with _reading():
            for batch in self._file.iter_batches(self._length, columns=needed, use_threads=False):
                yield Batch(pa.Table.from_batches([batch]), np.arange(first, first + len(batch)))
                first += len(batch)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, OSError) as error:
        raise EOFError(str(error).strip()) from error
