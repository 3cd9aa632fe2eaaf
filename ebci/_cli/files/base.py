"""What the readers of all formats have in common."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ebci._inputs import Reads
from ebci._utils.rows import CHUNK_ROWS
from ebci._utils.types import Counts


class Batch(NamedTuple):
    """Some rows, and the number of the line or row where a user finds each."""

    table: pa.Table
    places: Counts


class TableFile:
    """An open file. A reader's `open` finds the header, by the columns in `wanted`.

    It also loads `_table` and `_places`, unless the reader overrides `batches`.
    """

    unit = "row"
    typed = False
    """Whether the file declares its columns' types, and can be read again at little cost."""
    separator = ","
    size: int | None = None
    """The number of rows, where it is known before they are read."""
    names: Sequence[str]
    _table: pa.Table
    _places: Counts

    def __init__(self, name: str, wanted: Reads, options: Namespace) -> None:
        self.name, self.wanted, self.options = name, wanted, options
        self.skipped: Counter[str] = Counter()
        self.ragged: dict[int, list[str]] = {}
        """The cells of the rows that are longer or shorter than the header, by their place."""

    def batches(self, needed: Sequence[str] | None = None) -> Iterator[Batch]:
        """Every row below the header, in order, with at least the needed columns."""
        for first in range(0, len(self._places), CHUNK_ROWS):
            # A slice would take the whole table along when it is spooled.
            rows = np.arange(first, min(first + CHUNK_ROWS, len(self._places)))
            yield Batch(self._table.take(rows), self._places[rows])

    def where(self, place: int, heading: str | None = None) -> str:
        return f"{self.unit} {place} of {self.name}"
