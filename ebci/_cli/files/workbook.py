"""Reads one sheet of a workbook. The format allows no streaming, so it is read whole."""

import io
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import IO, Any

import pyarrow as pa

from ebci._cli.files.table import EMPTY, HEADER_SEARCH, TableFile
from ebci._inputs.tables import quoted
from ebci._utils.extras import needs

with needs("cli", "Reading a workbook"):
    import python_calamine as calamine

STRAY_GAP, TAIL_BYTES = 10_000, 10_000
_FORMULA = rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v>%s</v>)?</c>'
_NO_VALUE = rb'<c r="\1" t="inlineStr"><is><t>#UNCALCULATED!</t></is></c>'


class Reader(TableFile):
    def open(self, stream: IO[bytes]) -> None:
        try:
            book = calamine.CalamineWorkbook.from_filelike(_repaired(stream))
            sheet, above = self._choose_sheet(book, self.options.sheet)
        except (calamine.CalamineError, zipfile.BadZipFile, RuntimeError) as error:
            raise ValueError(
                f"{self.name} cannot be read as an Excel workbook, xlsx or xls ({error}). Save "
                "the table alone as xlsx or CSV, without a password; unpack a zip archive first."
            ) from error
        self.name += f" (sheet {sheet.name!r})"
        if sheet.start is None:
            raise ValueError(EMPTY.format(self.name))
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        with suppress(calamine.MergedCellsNotSupported):
            for (first, column), (last, _) in sheet.merged_cell_ranges:
                if first != above and column <= sheet.end[1]:  # each of its rows gets the cell
                    for row in rows[first : last + 1]:
                        row[column] = rows[first][column]
        self.skipped["above the header"], self._place = above, above + 2
        columns = enumerate(zip(*rows[above:], strict=True))
        used = {at: cells for at, cells in columns if any(str(cell).strip() for cell in cells)}
        self.names = [self._text(cells[0]).strip() for cells in used.values()]
        self._columns = dict(zip(self.names, used, strict=True))
        self._table = pa.record_batch([self._column(c[1:]) for c in used.values()], self.names)

    def _choose_sheet(self, book: Any, asked: str | None) -> tuple[Any, int]:
        """The sheet with most of the wanted columns, and the rows above its header."""
        if asked is not None and asked not in book.sheet_names:
            raise ValueError(
                f"{self.name} has no sheet {asked!r}. Its sheets are {quoted(book.sheet_names)}."
            )
        ordinary = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
        shown = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == ordinary]
        found = []
        for name in [asked] if asked else shown or book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            top, _ = sheet.start or (0, 0)
            opening = sheet.to_python(skip_empty_area=False, nrows=top + HEADER_SEARCH)
            header = self._find_header(list(map(self._text, row)) for row in opening)
            found.append((header.found, sheet.height, sheet, header.row))
        most, _, sheet, above = max(found, key=lambda each: each[:2])
        if most and len(full := [each[2].name for each in found if each[0] == most]) > 1:
            raise ValueError(
                f"The sheets {quoted(full)} of {self.name} are alike. Choose one with --sheet."
            )
        return sheet, above

    def where(self, place: int, heading: str | None = None) -> str:
        letters, column = "", 0 if heading is None else self._columns[heading] + 1
        while column:
            column, letter = divmod(column - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return super().where(place) + f", in cell {letters}{place}" * bool(letters)

    def _column(self, cells: Sequence[Any]) -> pa.Array:
        """Cells of one type keep it, and a mixture becomes text."""
        values = [None if cell == "" else cell for cell in cells]
        types = set(map(type, values)) - {type(None)}
        if types and types <= {int, float}:
            numbers = pa.array(values, pa.float64())
            with suppress(pa.ArrowInvalid):
                return numbers.cast("int64")
            return numbers
        if types in ({bool}, {date}, {datetime}):
            return pa.array(values)
        return pa.array(cells if types == {str} else list(map(self._text, cells)), pa.string())

    def _text(self, cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", self.options.decimal or ".")
        return cell.value if isinstance(cell, calamine.CellError) else str(cell)


def _repaired(stream: IO[bytes]) -> IO[bytes]:
    """An xlsx file without two things that calamine gets wrong.

    It reads a formula that was never calculated as empty, or as the 0 that its writer stored. And
    it fills the rectangle down to the last cell, so stray rows far below the table are moved up.
    """
    is_xlsx = zipfile.is_zipfile(stream) and "xl/workbook.xml" in zipfile.ZipFile(stream).namelist()
    stream.seek(0)
    if not is_xlsx:
        return stream
    copy = io.BytesIO()
    with zipfile.ZipFile(stream) as book, zipfile.ZipFile(copy, "w") as mended:
        parts = {name: book.read(name) for name in book.namelist() if "/media/" not in name}
        is_stale = b'fullCalcOnLoad="1"' in parts["xl/workbook.xml"]
        for name, xml in parts.items():
            if name.startswith("xl/worksheets/") and b"<f" in xml:
                xml = re.sub(_FORMULA % (b"0?" * is_stale), _NO_VALUE, xml)
            head, tail = xml[:-TAIL_BYTES], xml[-TAIL_BYTES:]
            rows = list(map(int, re.findall(rb'<row r="(\d+)"', tail)))
            for at in range(1, len(rows)):
                if rows[at] > rows[at - 1] + STRAY_GAP:
                    moved = rb'\g<1>%d"' % (rows[at - 1] + 2)
                    tail = re.sub(rb'( r="[A-Z]*)%d"' % rows[at], moved, tail)
                    rows[at] = rows[at - 1] + 2
            mended.writestr(name, head + tail)
    copy.seek(0)
    return copy
