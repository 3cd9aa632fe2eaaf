"""Writes batches as CSV, TSV or Parquet. A file appears only when it is complete."""

import gzip
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ebci._base.passes import map_in_order
from ebci._cli.files.cells import as_text, characters, is_text, marks_in, matches
from ebci._utils.atomic import atomic_write

_FORMULA = r"(?s)^(=|[-+@].*[(|!])"
_UNWRITABLE = (
    *(".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".feather", ".arrow", ".dta", ".rds"),
    *(".zip", ".bz2", ".xz", ".zst", ".parquet.gz"),
)


class Output:
    """The path's suffix chooses the format. None means standard output."""

    guarded = 0
    """How many cells got an apostrophe, so that a spreadsheet will not run them."""

    def __init__(self, path: str | None, threads: int, stack: ExitStack) -> None:
        self._suffix, self._threads = (path or "").lower(), threads
        if self._suffix.endswith(_UNWRITABLE):
            raise ValueError(
                f"Cannot write the format of {path}. End its name with .csv, .tsv, .csv.gz, "
                ".tsv.gz or .parquet."
            )
        # Unlike sys.stdout, a stream of its own is not flushed again at exit after a failed write.
        stdout = partial(open, mode="wb", closefd=False)
        file: Any = stack.enter_context(atomic_write(path) if path else stdout(sys.stdout.fileno()))
        if self._suffix.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
        self._file = file

    def write(self, batches: Iterator[Any], separator: str = ",", decimal: str = ".") -> None:
        batches = chain([first := next(batches)], batches)
        if self._suffix.endswith((".parquet", ".pq", ".parq")):
            with _parquet_writer(self._file, first) as writer:
                for batch in batches:
                    writer.write_batch(batch)
            return
        is_tabbed = self._suffix.removesuffix(".gz").endswith((".tsv", ".tab"))
        lines_of = partial(_lines, "\t" if is_tabbed else separator, decimal)
        header = pa.record_batch([[name] for name in first.column_names], first.column_names)
        for lines, guarded in map_in_order(lines_of, chain([header], batches), self._threads):
            self._file.write(lines)
            self.guarded += guarded


def _lines(separator: str, decimal: str, batch: pa.RecordBatch) -> tuple[pa.Buffer, int]:
    """Quotes only the cells that need it; Arrow's writer would quote every cell of text."""
    texts, guarded = [], 0
    for column in batch.columns:
        cells, is_float = as_text(column), pa.types.is_floating(column.type)
        if is_float and decimal != ".":
            cells = pc.replace_substring(cells, ".", decimal)
        marks = set() if is_float and decimal == "." else marks_in(cells, f'=(|!"\r\n{separator}')
        if marks & set("=(|!") and (runs := matches(cells, _FORMULA)).any():
            cells, guarded = pc.if_else(runs, _join("'", cells, ""), cells), guarded + runs.sum()
        if special := marks & set(f'"\r\n{separator}'):
            pattern = "|".join(rf"\x{ord(mark):02x}" for mark in special)
            doubled = pc.replace_substring(cells, '"', '""') if '"' in marks else cells
            cells = pc.if_else(matches(cells, pattern), _join('"', doubled, '"', ""), cells)
        if separator == " ":  # an empty cell would shift the next ones
            cells = pc.if_else(pc.equal(cells, ""), '""', cells).fill_null("NA")
        texts.append(cells)
    return characters(_join(*texts[:-1], _join(texts[-1], "\n", ""), separator)), guarded


def _join(*parts: Any) -> pa.Array:
    """The last part goes between the others. Null is empty."""
    return pc.binary_join_element_wise(*parts, null_handling="replace")


def _parquet_writer(stream: Any, first: pa.RecordBatch) -> Any:
    from pyarrow.parquet import ParquetWriter

    names, coded = first.column_names, []
    for name, sample in zip(names, first[: 1 << 14].columns, strict=True):
        if names.count(name) > 1:
            raise ValueError(
                f"The input has {names.count(name)} columns named {name!r}, which Parquet cannot "
                "hold. Rename them, or write CSV."
            )
        # A dictionary of values that never repeat takes much of the time, and saves nothing.
        is_plain = is_text(kind := sample.type) or kind in ("int32", "int64", "float", "double")
        coded += [] if is_plain and len(sample.unique()) > 0.9 * len(sample) else [name]
    return ParquetWriter(stream, first.schema, use_dictionary=coded, write_batch_size=1 << 13)
