"""What the readers of all formats have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from ebci._utils.types import Counts

Places: TypeAlias = range | Counts
"""The line, or the row, where a user finds each row of a batch."""


class ReadOptions(NamedTuple):
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    missing: Sequence[str] = ()
    sheet: str | None = None
    total_row: str | None = None


class Batch(NamedTuple):
    table: pa.Table
    places: Places


class TableFile(ABC):
    """An open file whose header has been read."""

    unit = "row"
    typed = False
    """Whether the file declares its columns' types, and can be read again at little cost."""
    separator = ","
    size: int | None = None
    """The number of rows, where it is known before they are read."""
    names: Sequence[str]

    def __init__(self, name: str) -> None:
        self.name = name
        self.skipped: Counter[str] = Counter()

    @abstractmethod
    def batches(self, needed: Sequence[str] | None = None) -> Iterator[Batch]:
        """The rows in order, in batches that are never empty, with at least the needed columns."""

    def where(self, place: int) -> str:
        return f"{self.unit} {place} of {self.name}"
