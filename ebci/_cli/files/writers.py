"""Writes batches as CSV, TSV or Parquet. A file appears only when it is complete."""

import gzip
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ebci._cli.files.cells import as_text, characters, is_text, marks_in, matches
from ebci._utils.atomic import atomic_write

_FORMULA = r"(?s)^(=|[-+@].*[(|!])"
_UNWRITABLE = (
    *(".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".feather", ".arrow", ".dta", ".rds"),
    *(".zip", ".bz2", ".xz", ".zst", ".parquet.gz"),
)


@contextmanager
def open_writer(path: str | None, separator: str = ",") -> Iterator["Writer"]:
    """The path's suffix chooses the format. None means standard output.

    A writer's `prepare` may run on several threads, and `guarded` counts the apostrophes it added.
    """
    suffix = (path or "").lower()
    if suffix.endswith(_UNWRITABLE):
        raise ValueError(
            f"Cannot write the format of {path}. End its name with .csv, .tsv, .csv.gz, .tsv.gz "
            "or .parquet."
        )
    with ExitStack() as stack:
        stream: Any
        if path is None:
            # Unlike sys.stdout, this is not flushed again at exit after a write has failed.
            stream = stack.enter_context(open(sys.stdout.fileno(), "wb", closefd=False))
        else:
            stream = stack.enter_context(atomic_write(path))
        if suffix.endswith((".parquet", ".pq", ".parq")):
            yield ParquetWriter(stream, stack)
            return
        if suffix.endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 1, stream, mtime=0))
        is_tabbed = suffix.removesuffix(".gz").endswith((".tsv", ".tab"))
        yield TextWriter(stream, "\t" if is_tabbed else separator)


class TextWriter:
    """Quotes only the cells that need it; Arrow's writer would quote every cell of text."""

    def __init__(self, stream: Any, separator: str) -> None:
        self._stream = stream
        self._separator = separator
        self._started = False
        self.guarded = 0

    def prepare(self, table: pa.Table, decimal: str) -> tuple[list[str], pa.Buffer, int]:
        return table.column_names, *self._lines(table.columns, decimal)

    def write(self, prepared: tuple[list[str], pa.Buffer, int]) -> None:
        names, lines, guarded = prepared
        if not self._started:
            self._started = True
            self.write((names, *self._lines([pa.array([name]) for name in names], ".")))
        self._stream.write(lines)
        self.guarded += guarded

    def _lines(self, columns: list[pa.Array], decimal: str) -> tuple[pa.Buffer, int]:
        texts, counts = zip(*(self._cells(column, decimal) for column in columns), strict=True)
        last = _join(texts[-1], "\n", "")
        return characters(_join(*texts[:-1], last, self._separator)), sum(counts)

    def _cells(self, column: pa.Array, decimal: str) -> tuple[pa.Array, int]:
        cells = as_text(column)
        if pa.types.is_floating(column.type):
            if decimal == ".":
                return cells, 0
            cells = pc.replace_substring(cells, ".", decimal)
        marks = marks_in(cells, f'=(|!"\r\n{self._separator}')
        guarded = 0
        if marks & set("=(|!"):
            runs = matches(cells, _FORMULA)
            guarded = int(runs.sum())
            cells = pc.if_else(runs, _join("'", cells, ""), cells) if guarded else cells
        if special := marks & set(f'"\r\n{self._separator}'):
            pattern = "|".join(rf"\x{ord(mark):02x}" for mark in special)
            doubled = pc.replace_substring(cells, '"', '""') if '"' in marks else cells
            cells = pc.if_else(matches(cells, pattern), _join('"', doubled, '"', ""), cells)
        return cells, guarded


def _join(*parts: Any) -> pa.Array:
    """The last part goes between the others. Null is empty."""
    return pc.binary_join_element_wise(*parts, null_handling="replace")


class ParquetWriter:
    guarded = 0

    def __init__(self, stream: Any, stack: ExitStack) -> None:
        self._stream, self._stack = stream, stack
        self._writer: Any = None

    def prepare(self, table: pa.Table, decimal: str) -> pa.Table:
        return table

    def write(self, table: pa.Table) -> None:
        if self._writer is None:
            import pyarrow.parquet

            names = table.column_names
            name, count = Counter(names).most_common(1)[0]
            if count > 1:
                raise ValueError(
                    f"The input has {count} columns named {name!r}, which Parquet cannot hold. "
                    "Rename them, or write CSV."
                )
            coded = [name for name in names if _repeats(table[name])]
            writer = pyarrow.parquet.ParquetWriter(self._stream, table.schema, use_dictionary=coded)
            self._writer = self._stack.enter_context(writer)
        self._writer.write_table(table)


Writer = TextWriter | ParquetWriter


def _repeats(column: Any) -> bool:
    """Whether a dictionary is of use. For values that never repeat it only takes time."""
    kind, sample = column.type, column[: 1 << 14]
    is_plain = is_text(kind) or pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64())
    return not is_plain or bool(len(sample.unique()) <= 0.9 * len(sample))
