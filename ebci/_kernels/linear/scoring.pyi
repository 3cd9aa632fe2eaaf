from typing import Any

from ebci._utils.rows import Rows
from ebci._utils.scores import Scores
from ebci._utils.types import Floats, Statuses

def size_class(size: int, groups: int) -> int: ...

class Scorer:
    def __init__(self, parameters: Any, alpha: float, method: str, size: int) -> None: ...
    def score(self, rows: Rows, scores: Scores) -> tuple[tuple[int, ...], float, float, float]:
        """Fill `scores`, and return the fields of a `Tally`."""

    def moments(self, rows: Rows, spreads: bool = True) -> tuple[Statuses, Floats]:
        """The fields of `RowMoments`: the statuses, and nine lines, or four without `spreads`."""
