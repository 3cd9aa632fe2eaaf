"""Reads CSV and its relatives, with every cell kept as the text that was typed.

Arrow parses the blocks that have one full row on each line. Any other block goes to the `csv`
module, which is slower but knows the line of every row and what is wrong with it.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from ebci._cli.files.cells import line_count, marks_in
from ebci._cli.files.table import EMPTY, HEADER_SEARCH, Batch, TableFile
from ebci._utils.numeric import reads_as_number
from ebci._utils.rows import CHUNK_ROWS

BLOCK, LONGEST_LINE, MOST_COMMENTS = 1 << 22, 1 << 24, 10_000
SEPARATORS = ",;\t| "
_QUOTED = r'"(?P<inside>(?:[^"]|"")*+)"'


class Reader(TableFile):
    unit = "line"

    def open(self, stream: IO[bytes]) -> None:
        try:
            self._stream = io.TextIOWrapper(stream, encoding := self.options.encoding, newline="")
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding. Try cp1252 or utf-16.") from None
        csv.field_size_limit(LONGEST_LINE)
        lines, rows = [self._next_line().removeprefix("\ufeff")], 1
        for line in islice(iter(self._next_line, ""), MOST_COMMENTS):
            lines.append(line)
            if (rows := rows + (line[0] != "#")) >= HEADER_SEARCH:
                break
        if not "".join(lines).strip():
            raise ValueError(EMPTY.format(self.name))
        declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0])  # Excel's way to name the separator
        separators = self.options.separator or (declared[1] if declared else SEPARATORS)
        *_, self.separator, first, cells = max(self._rank(lines, each) for each in separators)
        self.skipped["above the header"], self._place = first, first + line_count(cells) + 1
        spaced = lines[first].count(self.separator + " ")
        self._padded = self.separator == " " or spaced >= max(len(cells) - 1, 1)
        self._rows = partial(csv.reader, delimiter=self.separator, skipinitialspace=self._padded)
        body = lines[self._place - 1 :] or [self._next_line()]
        self._unread = "".join(body)
        self._block = min(BLOCK, CHUNK_ROWS * (len(self._unread) // len(body) + 1))
        self.has_row_names = self._has_row_names(lines[first], body, len(cells))
        self.names = [""] * self.has_row_names + [cell.strip() for cell in cells]
        # R's write.table puts a backslash before a quote inside a cell.
        self._escapes = self.has_row_names or self.separator == " "

    def _rank(self, lines: list[str], separator: str) -> tuple[Any, ...]:
        """The signs that this is the separator, strongest first; then itself and its header."""
        found, above_numbers, at, cells = self._find_header(_row_on_each(lines, separator))
        is_mark = separator != " "  # spaces also divide a sentence, or a name, into wanted words
        signs = (is_mark or above_numbers, found, not lines[at].startswith("#"), above_numbers)
        return *signs, is_mark, len(cells), separator == ",", separator, at, cells

    def _has_row_names(self, header: str, body: list[str], width: int) -> bool:
        """R's write.table starts each row with a name of its own, which has no heading.

        But an extra cell can also come of a decimal comma, a space in a value or a last column of
        remarks, and then taking the first for a name would shift every column.
        """
        rows = [row for row in self._rows(body) if len(row) >= width]
        longer = [row for row in rows if len(row) == width + 1]
        names, ends = [row[0] for row in longer], [row[-1] for row in longer]
        if not (len(set(names)) == len(names) > 0.8 * len(rows) and any(ends)):
            return False
        if body[0][:1] == '"':
            return True
        if self.separator == " " and "  " in header + body[0]:  # aligned, so see what is above it
            return not header[: body[0].find(names[0]) + len(names[0])].strip()
        are_counted = names[-1] == str(len(names))
        are_values = all(end in ("", "NA", "TRUE", "FALSE") or reads_as_number(end) for end in ends)
        if self.separator == " ":
            return are_values or (are_counted and ":" not in ends[0])  # not the time of a date
        return (are_values or all(ends)) and (are_counted or self.separator != ",")

    def batches(self, needed: Sequence[str] | None) -> Iterator[Batch]:
        while text := self._unread + self._stream.read(self._block) + self._next_line():
            self._unread = ""
            text = text.replace('\\"', '""') if self._escapes and "\\" in text else text
            batch = self._parse_regular(text)
            if batch is None and self.separator == " " and '"' not in text:
                lines = io.StringIO(text, newline=None)
                text = "".join([_single_spaced(line, len(self.names)) for line in lines])
                batch = self._parse_regular(text)
            yield batch or self._parse_irregular(text)

    def _parse_regular(self, text: str) -> Batch | None:
        keys, data, has_quotes = list(map(str, range(len(self.names)))), text.encode(), '"' in text
        if text.startswith("\ufeff") or (has_quotes and _has_stray_quote(data, self.separator)):
            return None
        reading = ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=keys)
        parsing = ParseOptions(
            delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False
        )
        converting = ConvertOptions(check_utf8=False, column_types=dict.fromkeys(keys, "string"))
        try:
            [table] = read_csv(pa.BufferReader(data), reading, parsing, converting).to_batches()
        except pa.ArrowInvalid:
            return None
        if has_quotes and any(marks_in(cells, "\r\n") for cells in table.columns):
            return None
        columns = [pc.utf8_ltrim(cells, " ") if self._padded else cells for cells in table.columns]
        self._place += len(table)
        return Batch(pa.record_batch(columns, self.names), self._place + np.arange(-len(table), 0))

    def _parse_irregular(self, text: str) -> Batch:
        lines, width = list(io.StringIO(text, newline="")), len(self.names)
        # The end of the block may have cut a quoted cell in two.
        reader = self._rows(chain(lines, iter(self._next_line, "")), strict=True)
        cells, places = [], []
        while (done := reader.line_num) < len(lines):
            try:
                row = next(reader)
                if reader.line_num > done + 1 and _holds_rows(row, self.separator, width):
                    raise csv.Error
            except csv.Error as error:
                if reader.line_num > done + 1 or "expected after" not in str(error):
                    raise ValueError(
                        f"A quote that opens on {self.where(self._place + done)} is not closed at "
                        "the end of its cell. Close it, and write a quote inside a quoted cell "
                        'twice ("").'
                    ) from None
                row = _as_typed(lines[done], self.separator, self._padded)
            if len(row) != width:
                filled = [cell for cell in row if cell.strip()]
                if filled and "".join([*row[width:], *self.names[len(row) :]]).strip():
                    self.ragged[self._place + done], row = row, filled
                row = (row + [""] * width)[:width]
            cells += row
            places.append(self._place + done)
        self._place += reader.line_num
        columns = [pa.array(cells[at::width], pa.string()) for at in range(width)]
        return Batch(pa.record_batch(columns, self.names), np.array(places))

    def _next_line(self) -> str:
        if len(line := self._stream.readline(LONGEST_LINE)) == LONGEST_LINE:
            raise ValueError(
                f"{self.name} has a line of more than {LONGEST_LINE:,} characters, which is the "
                "limit. It must be a table with a line for each row."
            )
        return line


def _row_on_each(lines: list[str], separator: str) -> Iterator[list[str]]:
    """The cells of the row that starts on each line; none where a quoted cell goes on."""
    at = 0
    while at < len(lines):
        row = lines[at : at + 20]
        if separator == " ":
            line = re.sub(r"^#+ ", "#", lines[at]).strip()
            row = [line if " " in line else line.replace("\t", " ")]
        try:
            cells = next(csv.reader(row, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:  # a title's stray quote must not swallow the header
            cells = _as_typed(row[0], separator, True)
        yield from [cells, *[[]] * (line_count(cells) - 1)]
        at += line_count(cells)


def _has_stray_quote(data: bytes, separator: str) -> bool:
    """Whether some quote is neither doubled nor one of a pair around a whole cell."""
    marks = np.frombuffer(data + b"\n", np.uint8)
    quotes = np.flatnonzero(marks == ord('"'))
    outside = np.concatenate([marks[quotes[::2] - 1], marks[quotes[1::2] + 1]]).tobytes()
    return bool(len(quotes) % 2 or outside.translate(None, f'"\r\n{separator}'.encode()))


def _holds_rows(cells: list[str], separator: str, width: int) -> bool:
    """Whether each line of a row is a full row itself: two stray quotes have joined them."""
    rows = [line.split(separator) for line in separator.join(cells).splitlines() if line]
    has_number = (any(reads_as_number(cell.replace(",", ".")) for cell in row) for row in rows)
    return len(rows) > 1 and all(len(row) == width for row in rows) and all(has_number)


def _as_typed(line: str, separator: str, padded: bool) -> list[str]:
    """The cells of one line, where those such as `"quoted" text` keep their quotes."""
    mark, cells = re.escape(separator), []
    pattern = f"{' *' * padded}(?P<cell>(?:{_QUOTED})?(?P<rest>[^{mark}]*)){mark}"
    for found in re.finditer(pattern, line.rstrip("\r\n") + separator):
        is_quoted = found["inside"] is not None and not found["rest"].strip()
        cells.append(found["inside"].replace('""', '"') if is_quoted else found["cell"])
    return cells


def _single_spaced(line: str, width: int) -> str:
    """A line of aligned columns. A name may hold spaces, if that gives the header's width."""
    cells = line.split()
    for gap in (r"\s\s+", r"\s\s+|(?<=\d)\s|\s(?=[-+.]?\d|NA\b)") if len(cells) > width else ():
        if len(longer := re.split(gap, line.strip())) == width:
            return " ".join(f'"{cell}"' for cell in longer) + "\n"
    return " ".join(cells) + "\n"
