"""Reads CSV and its relatives, with every cell kept as the text that was typed.

Arrow parses the blocks that have one full row on each line. Any other block goes to the `csv`
module, which is slower but knows the line of every row and what is wrong with it.
"""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ebci._cli.files.base import Batch, ReadOptions, TableFile
from ebci._cli.files.cells import marks_in, whole
from ebci._cli.files.header import HEADER_SEARCH, find_header, holds_all
from ebci._cli.files.tidy import data_rows
from ebci._utils.rows import CHUNK_ROWS

if TYPE_CHECKING:
    from _csv import Reader

BLOCK = 1 << 22
LONGEST_LINE = 1 << 24
SEPARATORS = ",;\t|"


class _Candidate(NamedTuple):
    """A row that may be the header. It takes up `lines[first:last]`."""

    first: int
    last: int
    separator: str
    cells: list[str]


class TextFile(TableFile):
    unit = "line"

    def __init__(
        self, stream: IO[bytes], name: str, wanted: Sequence[str], options: ReadOptions
    ) -> None:
        super().__init__(name)
        self._options = options
        # Escaped bytes are refused by `_encode`, which can tell their line.
        self._stream = io.TextIOWrapper(stream, options.encoding, "surrogateescape", newline="")
        self._line = 1
        csv.field_size_limit(LONGEST_LINE)
        lines = self._opening()
        header = self._choose_header(lines, wanted)
        self.separator = header.separator
        self.names = [cell.strip() for cell in header.cells]
        self.skipped["above the header"] = header.first
        self._line = header.last + 1
        spaced = lines[header.first].count(self.separator + " ")
        self._padded = self.separator == " " or spaced >= max(len(self.names) - 1, 1)
        body = lines[header.last :] or [self._read(self._next_line)]
        self._unread = "".join(body)
        self._block = min(BLOCK, CHUNK_ROWS * (len(self._unread) // len(body) + 1))
        # R's write.table quotes its row names, and gives them no cell in the header.
        cells = next(csv.reader(body, delimiter=self.separator), [])
        if self._unread.startswith('"') and len(cells) == len(self.names) + 1 and cells[-1]:
            self.names = ["", *self.names]

    def _opening(self) -> list[str]:
        lines = list(islice(self._more_lines(), HEADER_SEARCH))
        if not "".join(lines).strip("\ufeff \t\r\n"):
            raise ValueError(f"{self.name} is empty. It needs a header, and a row for each unit.")
        lines[0] = lines[0].removeprefix("\ufeff")
        self._encode("".join(lines))
        if "\0" in lines[0]:
            raise self._undecodable(1)
        return lines

    def _choose_header(self, lines: list[str], wanted: Sequence[str]) -> _Candidate:
        declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0])  # Excel's way to name the separator
        separators = self._options.separator or (declared[1] if declared else SEPARATORS)
        candidates, first = [], 1 if declared and len(lines) > 1 else 0
        while first < len(lines):
            best = max(
                (_read_row(lines, first, separator) for separator in separators),
                key=lambda row: (holds_all(row.cells, wanted), len(row.cells)),
            )
            candidates.append(best)
            if holds_all(best.cells, wanted) and len(best.cells) > 2:
                break
            first = best.last
        return candidates[find_header([row.cells for row in candidates], wanted)]

    def batches(self, needed: Sequence[str] | None = None) -> Iterator[Batch]:
        return data_rows(self._blocks(), self, self._options.total_row)

    def _blocks(self) -> Iterator[Batch]:
        while text := self._unread + self._read(self._next_block):
            self._unread = ""
            table = self._parse_regular(text)
            if table is None:
                yield self._parse_irregular(text)
            else:
                self._line += table.num_rows
                yield Batch(table, range(self._line - table.num_rows, self._line))

    def _parse_regular(self, text: str) -> pa.Table | None:
        data = self._encode(text)
        quoted = '"' in text
        if text.startswith("\ufeff") or (quoted and self._padded):
            return None
        keys = list(map(str, range(len(self.names))))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=keys, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(keys, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        if quoted and any(marks_in(whole(column), "\r\n") for column in table.columns):
            return None
        columns = table.columns
        if self._padded:
            columns = [pc.utf8_ltrim(column, " ") for column in columns]
        return pa.Table.from_arrays(columns, self.names)

    def _parse_irregular(self, text: str) -> Batch:
        lines = list(io.StringIO(text, newline=""))
        count, width = len(lines), len(self.names)

        def beyond() -> Iterator[str]:
            """The rest of a quoted cell that the end of the block cut in two."""
            for line in self._more_lines():
                self._encode(line, len(lines))
                lines.append(line)
                yield line

        reader = self._reader(chain(lines[:], beyond()))
        cells: list[str] = []
        places, done = [], 0
        try:
            while done < count:
                row = next(reader)
                if reader.line_num > done + 1 or (row and row[-1].endswith(("\n", "\r"))):
                    # A stray quote would otherwise swallow rows without a word.
                    next(self._reader(lines[done : reader.line_num], strict=True))
                cells += row if len(row) == width else self._fitted(row, self._line + done)
                places.append(self._line + done)
                done = reader.line_num
        except csv.Error:
            raise ValueError(
                f"A quote that opens on {self.where(self._line + done)} is not closed at the end "
                'of its cell. Close it, and write a quote inside a quoted cell twice ("").'
            ) from None
        self._line += done
        columns = [pa.array(cells[at::width], pa.string()) for at in range(width)]
        return Batch(pa.Table.from_arrays(columns, self.names), np.array(places, np.int64))

    def _reader(self, lines: Iterable[str], strict: bool = False) -> "Reader":
        return csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self._padded, strict=strict
        )

    def _fitted(self, row: list[str], line: int) -> list[str]:
        """A row of another length than the header, if the difference is only empty cells."""
        width = len(self.names)
        if "".join(row).strip() and "".join([*row[width:], *self.names[len(row) :]]).strip():
            raise ValueError(
                f"The header has {width} cells, but {self.where(line)} has {len(row)}: "
                f"{self.separator.join(row)!r:.60}. Give every row the cells of the header, put "
                f"quotes around cells that hold {self.separator!r}, and remove any notes."
            )
        return (row + [""] * width)[:width]

    def _more_lines(self) -> Iterator[str]:
        return iter(lambda: self._read(self._next_line), "")

    def _next_block(self) -> str:
        return self._stream.read(self._block) + self._next_line()

    def _next_line(self) -> str:
        line = self._stream.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise ValueError(
                f"{self.name} has a line of more than {LONGEST_LINE:,} characters, which is the "
                "limit. It must be a table with a line for each row."
            )
        return line

    def _read(self, read: Callable[[], str]) -> str:
        try:
            return read()
        except UnicodeError:
            raise self._undecodable(None) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(
                f"{self.name} is damaged or incomplete ({error}). Copy or compress it again."
            ) from error

    def _encode(self, text: str, lines_before: int = 0) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            line = self._line + lines_before + text.count("\n", 0, error.start)
            raise self._undecodable(line) from None

    def _undecodable(self, line: int | None) -> ValueError:
        return ValueError(
            f"The text of {self.name if line is None else self.where(line)} is not "
            f"{self._options.encoding}. Name its encoding with --encoding, such as cp1252 (Excel "
            "on Windows) or utf-16 (Excel's Unicode text). If it is not text at all, save it as "
            "CSV, Parquet or xlsx."
        )


def _read_row(lines: list[str], first: int, separator: str) -> _Candidate:
    """A row may span lines, but a title with a stray quote must not swallow the header."""
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        cells = next(csv.reader([lines[first]], delimiter=separator, skipinitialspace=True))
        return _Candidate(first, first + 1, separator, cells)
    return _Candidate(first, first + reader.line_num, separator, cells)
