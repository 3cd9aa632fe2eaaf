from typing import Any

from ebci._utils.rows import Rows
from ebci._utils.scores import Scores
from ebci._utils.types import Floats, Statuses

class Scorer:
    def __init__(self, parameters: Any, alpha: float, method: str, size: int) -> None: ...
    def score(self, rows: Rows, scores: Scores) -> tuple[tuple[int, ...], float, float, float]:
        """Fill `scores`, and return the fields of a `Tally`."""

    def score_one(self, numbers: tuple[object, ...], group: int) -> Floats | None:
        """The estimate, ends, shrinkage and half-length for (y, se, any df, covariates).

        None unless these are plain numbers that make an ordinary row.
        """

    def moments(self, rows: Rows) -> tuple[Statuses, Floats]:
        """The fields of `RowMoments`: the statuses, and the rest as five lines."""
