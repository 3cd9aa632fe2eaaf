"""Reads CSV and its relatives, with every cell kept as the text that was typed.

Arrow parses the blocks that have one full row on each line. Any other block goes to the `csv`
module, which is slower but knows the line of every row and what is wrong with it.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from ebci._cli.files.base import Batch, TableFile
from ebci._cli.files.cells import as_array, marks_in
from ebci._cli.files.header import HEADER_SEARCH, find_header
from ebci._utils.rows import CHUNK_ROWS

BLOCK = 1 << 22
LONGEST_LINE = 1 << 24
MOST_COMMENTS = 10_000
SEPARATORS = ",;\t| "


class Reader(TableFile):
    unit = "line"

    def open(self, stream: IO[bytes]) -> None:
        try:
            self._stream = io.TextIOWrapper(stream, encoding := self.options.encoding, newline="")
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding. Try cp1252 or utf-16.") from None
        csv.field_size_limit(LONGEST_LINE)
        lines = list(islice(self._opening(), MOST_COMMENTS))
        if not "".join(lines).strip("\ufeff \t\r\n"):
            raise ValueError(f"{self.name} is empty. It needs a header, and a row for each unit.")
        lines[0] = lines[0].removeprefix("\ufeff")
        declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0])  # Excel's way to name the separator
        separators = self.options.separator or (declared[1] if declared else SEPARATORS)
        *_, self.separator, first = max(_rank(lines, s, self.wanted.columns) for s in separators)
        cells, length = _first_row(lines[first:], self.separator)
        self.names = [cell.strip() for cell in cells]
        self.skipped["above the header"] = first
        self._line = first + length + 1
        spaced = lines[first].count(self.separator + " ")
        self._padded = self.separator == " " or spaced >= max(len(cells) - 1, 1)
        body = lines[first + length :] or [self._next_line()]
        self._unread = "".join(body)
        self._block = min(BLOCK, CHUNK_ROWS * (len(self._unread) // len(body) + 1))
        has_row_names = self._has_row_names(body)
        self.names = [""] * has_row_names + self.names
        # R's write.table puts a backslash before a quote inside a cell.
        self._escapes = has_row_names or self.separator == " "

    def _opening(self) -> Iterator[str]:
        rows = 0
        while rows < HEADER_SEARCH and (line := self._next_line()):
            rows += not line.startswith("#")
            yield line

    def _has_row_names(self, body: list[str]) -> bool:
        """R's write.table starts each row with a name of its own, which has no heading."""
        width = len(self.names)
        rows = [row for row in self._rows(body) if len(row) >= width]
        names = [row[0] for row in rows if len(row) == width + 1]
        if self.separator == "," and body[0][:1] != '"' and names[-1:] != [str(len(names))]:
            return False  # the extra cell may come of a decimal comma
        return len(set(names)) == len(names) > 0.8 * len(rows) and any(row[-1] for row in rows)

    def batches(self, needed: Sequence[str] | None = None) -> Iterator[Batch]:
        while text := self._unread + self._stream.read(self._block) + self._next_line():
            self._unread = ""
            text = text.replace('\\"', '""') if self._escapes and "\\" in text else text
            columns = self._parse_regular(text)
            if columns is None and self.separator == " " and '"' not in text:
                lines = io.StringIO(text, newline=None)
                text = "".join([_single_spaced(line, len(self.names)) for line in lines])
                columns = self._parse_regular(text)
            if columns is None:
                columns, places = self._parse_irregular(text)
            else:
                places = self._line + np.arange(len(columns[0]))
                self._line += len(places)
            yield Batch(pa.Table.from_arrays(columns, self.names), places)

    def _parse_regular(self, text: str) -> list[pa.Array] | None:
        quoted = '"' in text
        if text.startswith("\ufeff") or (quoted and self._padded and ' "' in text):
            return None
        keys, data = list(map(str, range(len(self.names)))), text.encode()
        reading = ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=keys)
        parsing = ParseOptions(
            delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False
        )
        converting = ConvertOptions(check_utf8=False, column_types=dict.fromkeys(keys, "string"))
        try:
            table = read_csv(pa.BufferReader(data), reading, parsing, converting)
        except pa.ArrowInvalid:
            return None
        columns = list(map(as_array, table.columns))
        if quoted and any(marks_in(column, "\r\n") for column in columns):
            return None
        return [pc.utf8_ltrim(column, " ") for column in columns] if self._padded else columns

    def _parse_irregular(self, text: str) -> tuple[list[pa.Array], Any]:
        lines = list(io.StringIO(text, newline=""))
        count, width = len(lines), len(self.names)

        def beyond() -> Iterator[str]:
            """The rest of a quoted cell that the end of the block cut in two."""
            while line := self._next_line():
                lines.append(line)
                yield line

        reader = self._rows(chain(lines[:], beyond()))
        cells: list[str] = []
        places, done = [], 0
        try:
            while done < count:
                row, place = next(reader), self._line + done
                if reader.line_num > done + 1 or (row and row[-1].endswith(("\n", "\r"))):
                    # A stray quote would otherwise swallow rows without a word.
                    next(self._rows(lines[done : reader.line_num], strict=True))
                if len(row) != width:
                    filled = [cell for cell in row if cell.strip()]
                    if filled and "".join([*row[width:], *self.names[len(row) :]]).strip():
                        self.ragged[place], row = row, filled
                    row = (row + [""] * width)[:width]
                cells += row
                places.append(place)
                done = reader.line_num
        except csv.Error:
            raise ValueError(
                f"A quote that opens on {self.where(self._line + done)} is not closed at the end "
                'of its cell. Close it, and write a quote inside a quoted cell twice ("").'
            ) from None
        self._line += done
        return [pa.array(cells[at::width], pa.string()) for at in range(width)], np.array(places)

    def _rows(self, lines: Iterable[str], strict: bool = False) -> Any:
        return csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self._padded, strict=strict
        )

    def _next_line(self) -> str:
        line = self._stream.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise ValueError(
                f"{self.name} has a line of more than {LONGEST_LINE:,} characters, which is the "
                "limit. It must be a table with a line for each row."
            )
        return line


def _rank(lines: list[str], separator: str, wanted: Sequence[str]) -> tuple[Any, ...]:
    """The signs that this is the separator, strongest first; then itself and its header's line."""
    found, above_numbers, at = find_header(_row_on_each(lines, separator), wanted)
    is_mark = separator != " "  # spaces also divide a sentence, or a name, into wanted words
    signs = (is_mark or above_numbers, found, not lines[at].startswith("#"), above_numbers)
    width = len(_first_row(lines[at:], separator)[0])
    return *signs, is_mark, width, separator == ",", separator, at


def _row_on_each(lines: list[str], separator: str) -> Iterator[list[str]]:
    """The cells of the row that starts on each line; none where a quoted cell goes on."""
    at = 0
    while at < len(lines):
        cells, length = _first_row(lines[at : at + 20], separator)
        yield from [cells, *[[]] * (length - 1)]
        at += length


def _first_row(lines: list[str], separator: str) -> tuple[list[str], int]:
    """Its cells, and how many lines it takes. A title's stray quote must not swallow the header."""
    if separator == " ":
        line = re.sub(r"^#+ ", "#", lines[0]).strip()
        lines = [line if " " in line else line.replace("\t", " ")]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return next(csv.reader(lines[:1], delimiter=separator, skipinitialspace=True)), 1


def _single_spaced(line: str, width: int) -> str:
    """A line of aligned columns. A name may hold spaces, if that gives the header's width."""
    cells = line.split()
    for gap in (r"\s\s+", r"\s\s+|(?<=\d)\s|\s(?=[-+.]?\d|NA\b)") if len(cells) > width else ():
        if len(longer := re.split(gap, line.strip())) == width:
            return " ".join(f'"{cell}"' for cell in longer) + "\n"
    return " ".join(cells) + "\n"
