"""A short way through the scorer for one ordinary row of plain numbers.

Anything else, errors included, takes the general way.
"""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ebci._backend import scoring
from ebci._base.model import BaseModel
from ebci._base.result import Result
from ebci._inputs import Layout, bind
from ebci._utils.scores import Scores
from ebci._utils.types import Floats

LABELS_KEPT = 1 << 16


class RowResult(Result):
    """Holds only its five numbers until something else is asked of it."""

    __slots__ = ("_call", "_numbers")
    _call: tuple[Any, ...]
    _numbers: Floats

    @property
    def estimate(self) -> Floats:
        return self._numbers[:1]

    @property
    def lower(self) -> Floats:
        return self._numbers[1:2]

    @property
    def upper(self) -> Floats:
        return self._numbers[2:3]

    def __getattr__(self, name: str) -> Any:
        if name not in Result.__slots__:
            raise AttributeError(f"'Result' object has no attribute {name!r}")
        model, numbers, y, se, X, df, by, alpha, method = self._call
        bound = bind(model.layout, {"y": y, "se": se, "df": df}, X, by=by)
        whole = model.result(*bound, alpha=alpha, method=method)
        Result.__init__(self, *whole.contents())
        estimate, lower, upper, shrinkage, half_length = numbers[:, None]
        self._scores = Scores(estimate, lower, upper, shrinkage, self._scores.status, half_length)
        return getattr(self, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, tuple(self.contents())


def _group_code(layout: Layout, label: str | int) -> int:
    """-1 for a label that is missing or unseen."""
    given = {role: 1.0 for role in layout.roles if role != "weights"}
    rows, _ = bind(layout, given, [0.0] * len(layout.covariate_names) or None, by=label)
    return -1 if rows.unseen is not None and rows.unseen[0] else int(rows.group_codes()[0])


class OneRow:
    def __init__(
        self, layout: Layout, scorers: Mapping[tuple[float, str, int], "scoring.Scorer"]
    ) -> None:
        """`scorers` is the model's own store, which the first call of each kind fills."""
        self._scorers = scorers if layout.design.plain and "offset" not in layout.roles else {}
        self._grouped, self._with_df = layout.grouped, "df" in layout.roles
        self._group_code = lru_cache(LABELS_KEPT, typed=True)(partial(_group_code, layout))

    def score(
        self, model: BaseModel, y: Any, se: Any, X: Any, df: Any, by: Any, alpha: Any, method: Any
    ) -> Result | None:
        if type(alpha) is not float or type(method) is not str:
            return None
        scorer = self._scorers.get((alpha, method, 0))
        if scorer is None or (df is None) == self._with_df or (by is None) == self._grouped:
            return None
        if by is not None and not isinstance(by, (str, int, np.integer)):
            return None
        row: tuple[object, ...] = (y, se) if df is None else (y, se, df)
        if X is not None:
            if type(X) is np.ndarray and X.ndim == 1:
                X = X.tolist()
            else:
                X = list(X) if type(X) in (list, tuple) else [X]
            row = (*row, *X)
        numbers = scorer.score_one(row, 0 if by is None else self._group_code(by))
        if numbers is None:
            return None
        result = RowResult.__new__(RowResult)
        result._call = model, numbers, y, se, X, df, by, alpha, method
        result._numbers = view = numbers.view()
        view.setflags(write=False)
        return result
