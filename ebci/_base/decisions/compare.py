"""All of a family's methods on the same rows."""

from typing import Any

import numpy as np

from ebci._base.decisions.columns import frame
from ebci._base.scoring import Scored
from ebci._base.summary import Summarised, Summary, percent
from ebci._utils.numeric import read_only
from ebci._utils.scores import Status, Tally
from ebci._utils.types import Floats

ROWS_FOR_COVERAGE = 20_000


class Comparison(Summarised):
    """The methods side by side. It prints as a table, with one line per method.

    Attributes
    ----------
    methods : tuple of str
    half_length, shrinkage : ndarray
        Each method's means over the rows that can be shrunk.
    relative_length : ndarray
        `half_length` over that of the unshrunk intervals.
    worst_coverage : ndarray
        The average coverage that the method keeps whatever the distribution of the effects, given
        the fitted moments. NaN for the parametric intervals of counts, where it is not computed.
    """

    def __init__(self, scored: Scored) -> None:
        self._scored = scored
        self.methods = scored.model.methods
        tallies = [self._tally(method) for method in self.methods]
        sizes = np.array([tally.statuses[Status.OK] for tally in tallies])
        self._size = int(sizes.max())
        if not sizes.all():
            raise ValueError(
                "There is nothing to compare: no row could be shrunk in the ordinary way. The "
                "result's summary() says what became of the rows."
            )
        self.half_length: Floats = read_only([tally.half_length for tally in tallies] / sizes)
        self.shrinkage: Floats = read_only([tally.shrinkage for tally in tallies] / sizes)
        unshrunk = self.half_length[self.methods.index("unshrunk")]
        with np.errstate(invalid="ignore"):
            self.relative_length: Floats = read_only(self.half_length / unshrunk)
        self.worst_coverage: Floats = read_only(np.array([*map(self._coverage, self.methods)]))

    def _tally(self, method: str) -> Tally:
        scored, total = self._scored, Tally()
        for rows in scored.rows.chunks(scored.rows.chunk_length):
            again = scored.rescore(rows, method, scored.rows.size)
            if method == scored.settings.method:
                scored.check(rows.span, again.scores)
            total += again.tally
        return total

    def _coverage(self, method: str) -> float:
        scored, alpha = self._scored, self._scored.settings.alpha
        if method != "parametric":
            return 1 - alpha
        ordinary = np.flatnonzero(scored.scores.status == Status.OK.value)
        if len(ordinary) > ROWS_FOR_COVERAGE:
            ordinary = np.random.default_rng(0).choice(ordinary, ROWS_FOR_COVERAGE, replace=False)
        misses = scored.model._parametric_noncoverage(scored.rows.take(ordinary), alpha)
        return 1 - float(misses.mean())

    def to_frame(self) -> Any:
        """One row per method, as the kind of table that came in."""
        names = ("half_length", "relative_length", "shrinkage", "worst_coverage")
        figures = {name: getattr(self, name) for name in names}
        methods = np.array(self.methods, dtype=object)
        return self._scored.origin.unindexed().frame({"method": methods, **figures})

    def by_row(self, *, labels: Any = None) -> Any:
        """One row per input row, with every method's estimate, lower and upper end.

        `labels` adds the rows' names: a column of the input's table, or a value for each row.
        """
        scored = self._scored.checked()
        table: dict[str, Floats] = {}
        for method in self.methods:
            scores = scored.rescore(scored.rows, method).scores
            table |= {f"{method}_{name}": getattr(scores, name) for name in scores._fields[:3]}
        return frame(scored, {**table, "status": scored.scores.status}, labels)

    def _outline(self) -> Summary:
        figures = self.half_length, self.relative_length, self.shrinkage, self.worst_coverage
        table = [["method", "half-length", "of unshrunk", "shrinkage", "worst coverage"]]
        for method, length, share, shrinkage, coverage in zip(self.methods, *figures, strict=True):
            worst = "no guarantee" if np.isnan(coverage) else percent(round(coverage, 4))
            worst = worst if method == "parametric" else percent(coverage)
            table.append([method, f"{length:.4g}", f"{share:.0%}", f"{shrinkage:.3f}", worst])
        note = (
            "Coverage is the average across rows, if the model's assumptions hold; only unshrunk "
            "intervals keep it for each row."
        )
        if self._scored.selected is not None:
            note += " These intervals make no allowance for selection."
        level = percent(1 - self._scored.settings.alpha)
        title = f"{level} intervals by method: means of {self._size:,} rows"
        return Summary(title, note=note, table=table)

    def __repr__(self) -> str:
        return self.summary()
