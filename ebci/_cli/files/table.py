"""An open file of any format: its header, its columns by name, and its rows in batches."""

import re
import unicodedata
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ebci._inputs import Reads
from ebci._inputs.tables import describe_unknown
from ebci._utils.rows import CHUNK_ROWS
from ebci._utils.types import Counts, Mask

HEADER_SEARCH = 200
"""The header is looked for among this many rows, not counting comments."""
EMPTY = "{} is empty. It needs a header, and a row for each unit."


class Batch(NamedTuple):
    """Some rows, and the number of the line or row where a user finds each."""

    table: pa.RecordBatch
    places: Counts


class Header(NamedTuple):
    found: int  # how many of the wanted names it has
    above_numbers: bool
    row: int
    cells: Sequence[str]


def fold(name: str) -> str:
    """The same for every spelling that finds a column."""
    return re.sub(r"^\s*#+|[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


class TableFile:
    """A reader's `open` sets `names`, and loads `_table` unless the reader overrides `batches`."""

    unit, separator = "row", ","
    typed = False
    """Whether the file declares its columns' types, and can be read again at little cost."""
    has_row_names = False
    size: int | None = None
    """The number of rows, where it is known before they are read."""
    names: Sequence[str]
    _table: pa.RecordBatch
    _place = 1  # of the next row

    def __init__(self, name: str, wanted: Reads, options: Namespace) -> None:
        self.name, self.wanted, self.options = name, wanted, options
        self.skipped: Counter[str] = Counter()
        self.ragged: dict[int, list[str]] = {}
        """The cells of the rows that are longer or shorter than the header, by their place."""
        self.unmet_labels = set(options.total_label)

    def batches(self, needed: Sequence[str] | None) -> Iterator[Batch]:
        """Every row below the header, in order, with at least the needed columns."""
        for first in range(0, len(self._table), CHUNK_ROWS):
            # A slice would take the whole table along when it is spooled.
            rows = np.arange(first, min(first + CHUNK_ROWS, len(self._table)))
            yield Batch(self._table.take(rows), self._place + rows)

    def skip(self, batch: Batch, rows: Mask, kind: str) -> Batch:
        """The batch without these rows, which are counted for the summary."""
        if not rows.any():
            return batch
        self.skipped[kind] += int(rows.sum())
        return Batch(batch.table.filter(~rows), batch.places[~rows])

    def where(self, place: int, heading: str | None = None) -> str:
        return f"{self.unit} {place} of {self.name}"

    def heading(self, name: str) -> str:
        """The file's name for a column. Letter case and spaces count only to tell two apart."""
        found = [at for at, each in enumerate(self.names) if each == name]
        found = found or [at for at, each in enumerate(self.names) if fold(each) == fold(name)]
        if len(found) == 1:
            return self.names[found[0]]
        if found:
            raise ValueError(
                f"{self.name} has {len(found)} columns named {name!r} (columns {found[0] + 1} and "
                f"{found[1] + 1}). Rename one of them."
            )
        message = describe_unknown(name, list(self.names), self.name)
        if len(self.names) == 1:
            message += " If the header should have more cells, pass --separator."
        elif set(map(fold, name.split(","))) <= set(map(fold, self.names)):
            message += " Put spaces, not commas, between several names."
        raise ValueError(message)

    def _find_header(self, rows: Iterable[Sequence[str]]) -> Header:
        """The row with most of the wanted names, or the first full row if none has any.

        Titles and comments may list the names too: of equal rows, the last above the numbers wins.
        """
        names, best, fullest = set(map(fold, self.wanted.columns)), Header(0, False, 0, [""]), 0
        columns: list[int] = []
        for row, cells in enumerate(rows):
            folded, is_comment = list(map(fold, cells)), "".join(cells[:1]).startswith("#")
            found, filled = len(names.intersection(folded)), min(sum(map(bool, folded)), 3)
            # Row names push the numbers one cell to the right.
            has_digits = any(re.search(r"\d", "".join(cells[at : at + 2])) for at in columns)
            if has_digits and not is_comment and found < len(names):
                best = best._replace(above_numbers=True)
                if best.found == len(names):
                    break
            as_good = not best.above_numbers if found else filled > fullest and not is_comment
            if found > best.found or (found == best.found and as_good):
                best, fullest = Header(found, False, row, cells), filled
                columns = [at for at, name in enumerate(folded) if name in names]
        return best
