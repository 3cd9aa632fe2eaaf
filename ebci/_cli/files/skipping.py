"""Takes out the rows that people put among their data: blank ones, rules, notes and totals."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ebci._cli.files.cells import as_mask, as_text, line_count, matches
from ebci._cli.files.numbers import NOT_AVAILABLE
from ebci._cli.files.table import Batch, TableFile, fold
from ebci._cli.files.totals import without_named, without_totals

MOST_NOTES = 1000
_NOTE = r"(?i)\s*([#*†]|\(\d+|(sources?|notes?)\b|[^\d:]+:(\s|$))"
_PADDED_NOTE = r"(?i)\s*([*†]|(sources?|notes?) ?:)"  # stricter, as a unit may have no values
_VALUE = r"\W*[\d.,' ]*(e[-+]?\d+)?\W*"


def data_rows(file: TableFile, needed: Sequence[str] | None) -> Iterator[Batch]:
    """The rows that stand for units, in batches that are never empty."""
    batches = file.batches(needed)
    if not file.typed:
        batches = _without_notes((_without_blanks(batch, file) for batch in batches), file)
    file.skipped["of totals"] = 0  # a typed file is read more than once
    if file.options.total_label:
        batches = (without_named(batch, file) for batch in batches)
    if file.options.total_row != "keep":
        batches = without_totals(batches, file)
    for batch in batches:
        for place in sorted(file.ragged.keys() & batch.places)[:1] if file.ragged else ():
            raise ValueError(
                f"The header has {len(file.names)} cells, but {file.where(place)} has "
                f"{len(file.ragged[place])}: {file.separator.join(file.ragged[place])!r:.60}. Give "
                "every column a heading and every row all its cells, put quotes around cells that "
                f"hold {file.separator!r}, and put notes at the end, after a blank line."
            )
        if len(batch.places):
            yield batch


def _without_blanks(batch: Batch, file: TableFile) -> Batch:
    """Rules such as --- count as blank."""
    if comments := [place for place, cells in file.ragged.items() if _is_comment(cells, file)]:
        batch = file.skip(batch, np.isin(batch.places, comments), "of comments")
    blank = np.ones(len(batch.places), bool)
    for cells in map(as_text, batch.table.columns):
        blank &= ~as_mask(pc.not_equal(pc.utf8_ltrim(cells, " \t\r\n\xa0\x1a-=_+:`"), ""))
        if not blank.any():
            return batch
    texts = map(as_text, batch.table.filter(blank).columns)
    rows = pc.binary_join_element_wise(*texts, " ", null_handling="replace")
    blank[blank] = matches(rows, r"^[^-=_+:`]*$|---|:-|-:|===|___|```")
    return file.skip(batch, blank, "blank")


def _is_comment(cells: list[str], file: TableFile) -> bool:
    """Whether a ragged line starts with #, and is no row such as #12 with the model's numbers."""
    if not cells[0].startswith("#"):
        return False
    numbers = set(map(fold, file.wanted.numbers))
    own = [cell for cell, name in zip(cells, file.names, strict=False) if fold(name) in numbers]
    return cells[0] == "#" or not (own and all(_is_value(cell, False) for cell in own))


def _without_notes(batches: Iterable[Batch], file: TableFile) -> Iterator[Batch]:
    """Notes follow the last row with values, and begin after a gap or with words like Source."""
    held: list[Batch] = []
    for batch in batches:
        held += [batch] if len(batch.places) else []
        if len(held) > 2:
            yield held.pop(0)
    if not held:
        return
    tables, parts = zip(*held, strict=True)
    [table] = pa.Table.from_batches(tables).combine_chunks().to_batches()
    places, notes = np.concatenate(parts), np.zeros(len(table), bool)

    def cells(at: int) -> list[str]:
        row = (as_text(column[at : at + 1])[0].as_py() or "" for column in table.columns)
        return file.ragged.get(places[at]) or list(row)

    for at in range(len(places) - 1, max(len(places) - MOST_NOTES, 0), -1):
        row, is_ragged = cells(at), places[at] in file.ragged
        has_values = any(_is_value(cell, is_ragged and len(row) > 1) for cell in row)
        if has_values and not is_ragged:
            break
        after_gap = places[at] > places[at - 1] + line_count(cells(at - 1))
        is_marked = re.match(_NOTE if is_ragged else _PADDED_NOTE, row[0])
        if (after_gap and not has_values) or is_marked:
            notes[at:] = True
    yield file.skip(Batch(table, places), notes, "of notes")


def _is_value(cell: str, in_sentence: bool) -> bool:
    """A number, or a mark for a missing one; not the year in "As of May 3, 2020"."""
    if (in_sentence or cell.startswith(" ")) and re.fullmatch(r" ?(19|20)\d\d\W?", cell):
        return False
    cell = cell.strip().lower()[:40]
    return bool(cell and re.fullmatch(_VALUE, cell)) or cell in NOT_AVAILABLE
