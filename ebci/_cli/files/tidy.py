"""Takes out the rows that people put among their data: blank ones, and totals at the end."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow.compute as pc

from ebci._cli.files.base import Batch, TableFile
from ebci._cli.files.cells import as_mask, is_text, matches

_TOTAL = r"(?i)^\s*((grand )?totals?|totale|totaal|sum|summe|gesamt|average)\s*:?\s*$"


def data_rows(batches: Iterable[Batch], file: TableFile, total_row: str | None) -> Iterator[Batch]:
    held = None
    for batch in batches:
        batch = _without_blanks(batch, file)
        if len(batch.places):
            if held is not None:
                yield held
            held = batch
    if held is not None:
        held = _without_total(held, file, total_row)
        if len(held.places):
            yield held


def _without_blanks(batch: Batch, file: TableFile) -> Batch:
    blank = np.ones(len(batch.places), bool)
    for column in batch.table.columns:
        if is_text(column.type):
            blank &= ~as_mask(pc.binary_length(pc.utf8_ltrim_whitespace(column)).cast("bool"))
        else:
            blank &= as_mask(column.is_null())
        if not blank.any():
            return batch
    file.skipped["blank"] += int(blank.sum())
    return Batch(batch.table.filter(~blank), np.asarray(batch.places)[~blank])


def _without_total(batch: Batch, file: TableFile, total_row: str | None) -> Batch:
    table, places = batch
    if total_row == "skip":
        file.skipped["of totals"] += 1
        return Batch(table.take(np.arange(len(places) - 1)), places[:-1])
    for column in table.columns if total_row is None else ():
        labelled = is_text(column.type) and matches(column[-1:], _TOTAL)[0]
        # A label that other rows have too is a category like any other.
        if labelled and matches(column, _TOTAL).sum() == 1:
            raise ValueError(
                f"The last row, {file.where(places[-1])}, is labelled {column[-1].as_py()!r}, and "
                "totals would distort the fit. Pass --total-row skip, or --total-row keep if it "
                "is a row like the others."
            )
    return batch
