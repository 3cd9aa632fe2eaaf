"""Estimates and intervals, one entry per input row."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from ebci._inputs import Origin
from ebci._rows import Rows
from ebci._scores import Scores, Settings, Tally
from ebci._status import Status
from ebci._summary import Summary
from ebci._types import Column, Floats, Statuses

if TYPE_CHECKING:
    from ebci._model import BaseModel

Array = TypeVar("Array", bound=np.ndarray[Any, Any])
FIELDS = ("estimate", "lower", "upper", "half_length", "shrinkage", "status")


def read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


class Result:
    """Shrunk estimates and their intervals, in the order of the input. The arrays are read-only."""

    __slots__ = ("_model", "_origin", "_rows", "_scores", "_settings", "_tally")

    def __init__(
        self,
        model: "BaseModel",
        scores: Scores,
        tally: Tally,
        settings: Settings,
        rows: Rows,
        origin: Origin,
    ) -> None:
        self._model = model
        self._scores = scores
        self._tally = tally
        self._settings = settings
        self._rows = rows
        self._origin = origin

    @property
    def estimate(self) -> Floats:
        """The shrunk estimates."""
        return read_only(self._scores.estimate)

    @property
    def lower(self) -> Floats:
        return read_only(self._scores.lower)

    @property
    def upper(self) -> Floats:
        return read_only(self._scores.upper)

    @property
    def half_length(self) -> Floats:
        scores = self._scores
        return read_only(scores.half_lengths() if scores.spare is None else scores.spare)

    @property
    def shrinkage(self) -> Floats:
        """The weight on each row's own estimate: 1 means unshrunk, 0 the baseline."""
        return read_only(self._scores.shrinkage)

    @property
    def status(self) -> Statuses:
        """What became of each row, as the numbers of `ebci.Status`."""
        return read_only(self._scores.status)

    @property
    def model(self) -> Any:
        """The fitted model that scored the rows."""
        return self._model

    @property
    def alpha(self) -> float:
        return self._settings.alpha

    @property
    def method(self) -> str:
        return self._settings.method

    def __len__(self) -> int:
        return self._settings.size

    def summary(self) -> str:
        """What was fitted, what became of the rows and what the intervals promise."""
        return self.outline().text()

    def outline(self) -> Summary:
        return self._model.report(self._tally, self.alpha, self.method)

    def to_frame(self) -> Any:
        """A copy of the results as the kind of table that came in, with its index."""
        return self._origin.frame({name: getattr(self, name).copy() for name in FIELDS})

    @contextmanager
    def overwriting(self, rows: Rows) -> Iterator[tuple[Rows, Scores]]:
        """Lend the arrays to a call with `out=`. If it fails they become NaN, never a mixture."""
        if rows.size != len(self):
            raise ValueError(
                f"out has {len(self):,} rows but the input has {rows.size:,}; pass an earlier "
                "result of the same length"
            )
        scores = self._scores
        arrays = scores.floats()

        def detached(column: Column) -> Column:
            overlaps = any(np.may_share_memory(column, array) for array in arrays)
            return column.copy() if overlaps else column

        values = {role: detached(column) for role, column in rows.values.items()}
        factors = [detached(factor) for factor in rows.factors]
        scores.half_length = None
        try:
            yield Rows(rows.size, values, factors, rows.expand, rows.group, rows.unseen), scores
        except BaseException:
            for array in scores.floats():
                array.fill(np.nan)
            scores.status.fill(Status.INVALID)
            self._tally = Tally.of(scores)
            raise
        if scores.spare is not None:
            scores.half_lengths()

    def rebind(
        self, model: "BaseModel", tally: Tally, settings: Settings, rows: Rows, origin: Origin
    ) -> Self:
        self._model, self._tally, self._settings = model, tally, settings
        self._rows, self._origin = rows, origin
        return self
