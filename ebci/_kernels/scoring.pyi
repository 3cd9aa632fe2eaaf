from typing import Any

from ebci._rows import Rows
from ebci._scores import Scores
from ebci._types import Floats, Statuses

class Scorer:
    def __init__(self, parameters: Any, alpha: float, method: str, size: int) -> None: ...
    def score(
        self, rows: Rows, scores: Scores
    ) -> tuple[tuple[int, ...], float, float, float, int, bool]:
        """Fill `scores`, and return the fields of a `Tally`."""

    def moments(self, rows: Rows) -> tuple[Statuses, Floats]:
        """The fields of `RowMoments`: the statuses, and the rest as five lines."""
