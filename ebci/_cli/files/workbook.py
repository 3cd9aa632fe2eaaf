"""Reads one sheet of an Excel workbook. The format allows no streaming, so it is read whole."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import IO, Any

import numpy as np
import pyarrow as pa

from ebci._cli.files.base import Batch, ReadOptions, TableFile
from ebci._cli.files.header import HEADER_SEARCH, find_header, holds_all
from ebci._cli.files.tidy import data_rows
from ebci._utils.extras import needs

with needs("cli", "Reading a workbook"):
    import python_calamine as calamine

BATCH_ROWS = 1 << 16


class Workbook(TableFile):
    def __init__(
        self, stream: IO[bytes], name: str, wanted: Sequence[str], options: ReadOptions
    ) -> None:
        super().__init__(name)
        self._options = options
        try:
            sheet = self._choose_sheet(calamine.CalamineWorkbook.from_filelike(stream), wanted)
        except calamine.CalamineError as error:
            raise ValueError(
                f"{name} cannot be read as a workbook ({error}). Save the table alone as xlsx or "
                "CSV, without a password; a zip archive must be unpacked first."
            ) from error
        self.name = f"{name} (sheet {sheet.name!r})"
        if sheet.start is None:
            raise ValueError(f"{self.name} is empty. It needs a header, and a row for each unit.")
        opening = self._opening(sheet)
        header = find_header(opening, wanted)
        self.names = [cell.strip() for cell in opening[header]]
        self.skipped["above the header"] = header
        self._rows = _cells(sheet, header + 1)
        self._first = sheet.start[0] + header + 2

    def _choose_sheet(self, book: Any, wanted: Sequence[str]) -> Any:
        asked = self._options.sheet
        if asked is not None:
            if asked not in book.sheet_names:
                raise ValueError(
                    f"{self.name} has no sheet {asked!r}. Its sheets are "
                    f"{', '.join(map(repr, book.sheet_names))}."
                )
            return book.get_sheet_by_name(asked, load_merged_cells=True)
        names = [
            each.name
            for each in book.sheets_metadata
            if each.typ == calamine.SheetTypeEnum.WorkSheet
            and each.visible == calamine.SheetVisibleEnum.Visible
        ]
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=True)
            for name in names or book.sheet_names
        ]
        fitting = [s for s in sheets if any(holds_all(row, wanted) for row in self._opening(s))]
        if len(fitting) > 1:
            raise ValueError(
                f"The sheets {', '.join(repr(sheet.name) for sheet in fitting)} of {self.name} "
                "all have the columns. Choose one with --sheet."
            )
        return fitting[0] if fitting else max(sheets, key=lambda sheet: sheet.height)

    def _opening(self, sheet: Any) -> list[list[str]]:
        return [list(map(self._text, row)) for row in sheet.to_python(nrows=HEADER_SEARCH)]

    def batches(self, needed: Sequence[str] | None = None) -> Iterator[Batch]:
        return data_rows(self._slices(), self, self._options.total_row)

    def _slices(self) -> Iterator[Batch]:
        rows, self._rows = self._rows, []
        # One stray cell far below the table brings a million empty rows with it.
        filled = np.flatnonzero([row.count("") < len(row) for row in rows])
        self.skipped["blank"] = len(rows) - len(filled)
        columns = [self._column(cells) for cells in zip(*(rows[at] for at in filled), strict=True)]
        del rows
        for first in range(0, len(filled), BATCH_ROWS):
            # A slice would take the whole sheet along when it is spooled.
            part = np.arange(first, min(first + BATCH_ROWS, len(filled)))
            table = pa.Table.from_arrays([column.take(part) for column in columns], self.names)
            yield Batch(table, self._first + filled[part])

    def _column(self, cells: Sequence[Any]) -> pa.Array:
        """Cells of one type keep it, and a mixture becomes text."""
        values = [None if cell == "" else cell for cell in cells]
        types = set(map(type, values)) - {type(None)}
        if types and types <= {int, float}:
            whole = all(cell is None or (cell % 1 == 0 and abs(cell) < 2**53) for cell in values)
            return pa.array(values, pa.float64()).cast("int64" if whole else "float64")
        if types in ({bool}, {date}, {datetime}):
            return pa.array(values)
        return pa.array(list(map(self._text, cells)), pa.string())

    def _text(self, cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", self._options.decimal or ".")
        return cell.value if isinstance(cell, calamine.CellError) else str(cell)


def _cells(sheet: Any, skipped: int) -> list[list[Any]]:
    """The rows below the header. A cell that is merged over several rows belongs to each."""
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)[skipped:]
    top, left = sheet.start[0] + skipped, sheet.start[1]
    with suppress(calamine.MergedCellsNotSupported):
        for (first, column), (last, _) in sheet.merged_cell_ranges:
            if first >= top and 0 <= column - left < sheet.width:
                merged = rows[first - top : last - top + 1]
                for row in merged:
                    row[column - left] = merged[0][column - left]
    return rows
