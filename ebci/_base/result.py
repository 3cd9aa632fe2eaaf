"""Estimates and intervals, one entry per input row."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ebci._base.summary import Summary, interval_title, rows_table, status_counts
from ebci._inputs import Origin
from ebci._utils.arrays import read_only
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.status import Status
from ebci._utils.types import Column, Floats, Statuses

if TYPE_CHECKING:
    from ebci._base.decisions.compare import Comparison
    from ebci._base.decisions.scales import Scale, Transformed
    from ebci._base.decisions.threshold import Selection
    from ebci._base.model import BaseModel

FIELDS = ("estimate", "lower", "upper", "half_length", "shrinkage", "status")


class Contents(NamedTuple):
    """What a result is made of, for decisions and figures. The scores are its own: do not write."""

    model: "BaseModel"
    scores: Scores
    tally: Tally
    settings: Settings
    rows: Rows
    origin: Origin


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
        return self._origin.frame({name: getattr(self, name) for name in FIELDS})

    def __repr__(self) -> str:
        title = interval_title(self.alpha, self.method)
        return f"<Result: {title}; rows: {status_counts(self._tally.statuses)}>"

    def _repr_html_(self) -> str:
        columns = {name: getattr(self, name) for name in FIELDS if name != "half_length"}
        return self.outline()._replace(table=rows_table(columns, self._origin.index)).html()

    def compare(self) -> "Comparison":
        """Every method of the model's family on the same rows, in one table.

        Returns
        -------
        Comparison
            It prints one line per method. `to_frame()` gives those lines as a table, and
            `by_row()` every method's estimate and interval for each row.

        Examples
        --------
        >>> import ebci
        >>> y, se = [-3, -1, 0, 0.5, 2, 6], [1, 1, 0.5, 2, 1, 1]
        >>> comparison = ebci.intervals(y, se, correction="pmt").compare()
        >>> comparison.methods
        ('robust', 'optimal', 'parametric', 'unshrunk')
        >>> comparison.relative_length.round(2)
        array([0.89, 0.89, 0.89, 1.  ])
        """
        from ebci._base.decisions.compare import Comparison
        from ebci._base.decisions.scored import Scored

        return Comparison(Scored.of(self, "compare"))

    def above(
        self, threshold: Any, *, scale: "Scale | None" = None, within_groups: bool = False
    ) -> "Selection":
        """List the rows whose interval lies above a threshold, allowing for that selection.

        The k listed rows out of n get the intervals that `selected=` gives, at level
        ``alpha * k / n`` whatever this result's method, and each of those lies above the threshold.

        Parameters
        ----------
        threshold : float, array_like or str
            One number, one for each row, a column of the input's table, or "baseline" for what each
            row is shrunk toward. A row whose threshold is missing is not listed.
        scale : str or callable, optional
            As in `back_transform`. The threshold and the list are then on the original scale.
        within_groups : bool
            Count k and n in each group, as `selected=` does. The promise then holds for each
            group's list, but not for all of them taken together.

        Returns
        -------
        Selection

        Examples
        --------
        >>> import ebci
        >>> result = ebci.intervals([-3, -1, 0, 0.5, 2, 9], 1.0)
        >>> listed = result.above(0)
        >>> listed
        <Selection: 1 of 6 rows lie above 0>
        >>> listed.rows, listed.lower > 0
        (array([5]), array([ True]))
        """
        return self._select("above", threshold, scale, within_groups)

    def below(
        self, threshold: Any, *, scale: "Scale | None" = None, within_groups: bool = False
    ) -> "Selection":
        """List the rows whose interval lies below a threshold. See `above`.

        Examples
        --------
        >>> import ebci
        >>> ebci.intervals([-3, -1, 0, 0.5, 2, 9], 1.0).below(0).rows
        array([0])
        """
        return self._select("below", threshold, scale, within_groups)

    def apart_from(
        self, threshold: Any, *, scale: "Scale | None" = None, within_groups: bool = False
    ) -> "Selection":
        """List the rows whose interval lies on either side of a threshold. See `above`.

        Examples
        --------
        >>> import ebci
        >>> ebci.intervals([-3, -1, 0, 0.5, 2, 9], 1.0).apart_from(0).rows
        array([0, 5])
        """
        return self._select("apart from", threshold, scale, within_groups)

    def _select(
        self, side: str, threshold: Any, scale: "Scale | None", within_groups: bool
    ) -> "Selection":
        from ebci._base.decisions.scored import Scored
        from ebci._base.decisions.threshold import select

        return select(Scored.of(self, "list"), side, threshold, scale, within_groups)

    def back_transform(self, scale: "Scale") -> "Transformed":
        """Carry the estimates and intervals back from the scale on which they were shrunk.

        The intervals keep their coverage. An estimate is the image of the shrunk one, not a mean on
        the original scale.

        Parameters
        ----------
        scale : str or callable
            What the input was: "log", "log2", "log10", "logit", "arcsine" (of the square root),
            "sqrt" or "fisher" (the z of a correlation). Or a monotone function that undoes it.

        Returns
        -------
        Transformed
            With `estimate`, `lower`, `upper`, `status` and `to_frame()`.

        Examples
        --------
        >>> import ebci
        >>> model = ebci.fit([], [], intercept=False, mu2=1.0, kappa=3.0)
        >>> model.intervals(2.0, 1.0).back_transform("log").estimate.round(3)
        array([2.718])
        """
        from ebci._base.decisions.scales import back_transform
        from ebci._base.decisions.scored import Scored

        return back_transform(Scored.of(self, "carry back"), scale)

    def contents(self) -> Contents:
        return Contents(
            self._model, self._scores, self._tally, self._settings, self._rows, self._origin
        )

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
