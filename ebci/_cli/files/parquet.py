"""Reads Parquet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.parquet

from ebci._cli.files.base import Batch, TableFile
from ebci._utils.rows import CHUNK_ROWS

BATCH_BYTES = 1 << 24
SAMPLE_ROWS = 256


class ParquetFile(TableFile):
    typed = True

    def __init__(self, stream: IO[bytes], name: str) -> None:
        super().__init__(name)
        with self._reading():
            # Without a buffer, Arrow holds each row group whole, however large its writer made it.
            self._file = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
        self.names = self._file.schema_arrow.names
        facts = self._file.metadata
        self.size = facts.num_rows
        stored = sum(facts.row_group(at).total_byte_size for at in range(facts.num_row_groups))
        # The stored size says little about long texts that repeat.
        with self._reading():
            sample = next(self._file.iter_batches(SAMPLE_ROWS, use_threads=False), None)
        row_bytes = max(stored / facts.num_rows, sample.nbytes / len(sample)) if sample else 0
        self._length = max(min(CHUNK_ROWS, int(BATCH_BYTES / max(row_bytes, 1))), 1)

    def batches(self, needed: Sequence[str] | None = None) -> Iterator[Batch]:
        first = 1
        with self._reading():
            for batch in self._file.iter_batches(self._length, columns=needed, use_threads=False):
                if batch.num_rows:
                    yield Batch(pa.Table.from_batches([batch]), range(first, first + len(batch)))
                    first += len(batch)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, OSError) as error:
            raise ValueError(
                f"{self.name} is damaged or is not Parquet ({str(error).strip()}). Copy or write "
                "it again."
            ) from error
