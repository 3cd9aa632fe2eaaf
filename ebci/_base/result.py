"""Estimates and intervals, one entry per input row."""

from collections.abc import Sequence
from importlib import import_module
from operator import attrgetter
from os import PathLike
from typing import Any

import numpy as np

from ebci._base.contract import Contract
from ebci._base.decisions.columns import check_table, first_rows, frame
from ebci._base.decisions.compare import Comparison
from ebci._base.decisions.scales import INVERSES, Scale, Transformed, outputs
from ebci._base.decisions.threshold import Selection, thresholds
from ebci._base.heterogeneity import Heterogeneity, gather, in_summary, solve
from ebci._base.passes import MemorySource
from ebci._base.scoring import ChangedInputError, Scored, Scoring, score_rows
from ebci._base.summary import Summarised, Summary, interval_title, promise, status_counts
from ebci._inputs import Origin
from ebci._utils.numeric import read_only
from ebci._utils.rows import Rows
from ebci._utils.scores import Settings, Status, Tally
from ebci._utils.types import Column, Floats, Statuses

FIELDS = ("estimate", "lower", "upper", "half_length", "shrinkage", "status")
_ODD_ROWS = {
    Status.MISSING: "a missing value, and so no result",
    Status.INVALID: "an impossible value, and so no result",
    Status.EXACT: "a standard error of 0, and so an interval of no length",
    Status.NO_INFORMATION: "no information, and so only the baseline",
    Status.UNSHRUNK: "no fit that applies (a small or new group or category), and so no shrinkage",
    Status.EMPTY: "an empty set, and so an interval of no length",
}


def _array(path: str) -> Any:
    """A property that gives a read-only view of the array at that path in a result's `Scored`."""
    find = attrgetter(path)
    return property(lambda result: read_only(find(result._scored)))


class Result(Summarised):
    """Shrunk estimates and their intervals, in the order of the input. The arrays are read-only.

    Attributes
    ----------
    estimate, lower, upper : ndarray
        The shrunk estimates, and the ends of their intervals.
    shrinkage : ndarray
        The weight on each row's own estimate: 1 means unshrunk, 0 the baseline.
    status : ndarray
        What became of each row, as the numbers of `ebci.Status`.
    baseline : ndarray
        What each row is shrunk toward; NaN for a row that is not shrunk.
    sd, lfsr, expected_rank : ndarray
        Only for `ebci.adaptive`: each effect's posterior standard deviation, the chance that it is
        not on its estimate's side of zero, and its expected rank, from 0 (the lowest) to 1.
    """

    estimate: Floats = _array("scores.estimate")
    lower: Floats = _array("scores.lower")
    upper: Floats = _array("scores.upper")
    shrinkage: Floats = _array("scores.shrinkage")
    status: Statuses = _array("scores.status")
    baseline: Floats = _array("baseline")
    sd: Floats = _array("posterior.sd")
    lfsr: Floats = _array("posterior.lfsr")
    expected_rank: Floats = _array("posterior.expected_rank")
    _half_length: Floats | None = None

    def __init__(self, scored: Scored) -> None:
        self._scored = scored

    @property
    def half_length(self) -> Floats:
        """Half of `upper - lower`."""
        if self._half_length is None:
            self._half_length = self._scored.scores.half_lengths()
        return read_only(self._half_length)

    def prob_above(self, threshold: Any) -> Floats:
        """The chance that each effect exceeds a threshold, as in `above` (`ebci.adaptive`)."""
        return self._scored.posterior.prob_above(thresholds(self._scored, threshold)[0])

    def prob_top(self, share: float) -> Floats:
        """The chance that each effect is in that share of the highest ones (`ebci.adaptive`)."""
        return self._scored.posterior.prob_top(share)

    @property
    def model(self) -> Any:
        """The fitted model that scored the rows."""
        return self._scored.model

    @property
    def alpha(self) -> float:
        """One minus the intervals' coverage."""
        return self._scored.settings.alpha

    @property
    def method(self) -> str:
        """The method that gave the intervals."""
        return self._scored.settings.method

    def __len__(self) -> int:
        return self._scored.rows.size

    def _outline(self, per: float = 1) -> Summary:
        scored, spread = self._scored, []
        if scored.tally.statuses[Status.OK] and in_summary(scored.model, len(self)):
            try:
                spread = [self.heterogeneity().summary(per)]
            except ChangedInputError:
                spread = ["The input has changed since, so the effects' spread cannot be given."]
        return result_summary(scored.model, scored.tally, scored.settings, spread, per)

    def heterogeneity(self, *, alpha: float = 0.05) -> Heterogeneity:
        """How much the effects vary around the baseline: their variance, with an interval.

        This is the number to report. A model's `mu2` is an upper allowance for it.

        Examples
        --------
        >>> import ebci
        >>> spread = ebci.intervals([-3, -1, 0, 0.5, 2, 6], 1.0).heterogeneity()
        >>> round(spread.variance, 3), round(spread.reliability, 2)
        (8.375, 0.89)
        """
        scored = self._scored.needed_to("measure").checked()
        bins = MemorySource(scored.rows).total(gather(scored.model, len(self)))
        return solve(scored.model, bins, alpha, scored.origin)

    def to_frame(self) -> Any:
        """The results alone, as the kind of table that came in. `attach` adds them to the input."""
        return frame(self._scored, {name: getattr(self, name) for name in FIELDS})

    def attach(self, table: Any = None, *, prefix: str = "") -> Any:
        """The input table, with `shrunk`, `lower`, `upper`, `shrinkage` and `status` added.

        Parameters
        ----------
        table : pandas, polars or pyarrow table, optional
            By default the one that was passed as `data`. It needs one row for each result.
        prefix : str
            Goes before the new columns' names, if the table has such columns already.

        Returns
        -------
        table
            A new one of the same kind. `status` holds names, and the adaptive family adds `sd` and
            `lfsr`, as on the command line.

        Examples
        --------
        >>> import ebci, pandas as pd
        >>> table = pd.DataFrame({"estimate": [-3, -1, 0, 0.5, 2, 6], "se": 1.0})
        >>> list(ebci.intervals("estimate", "se", data=table).attach())
        ['estimate', 'se', 'shrunk', 'lower', 'upper', 'shrinkage', 'status']
        """
        scored = self._scored
        if table is None or table is scored.origin.data:
            check_table(scored.checked())
        columns: dict[str, Any] = outputs(scored)
        columns["status"] = self.status, [status.name for status in Status]
        added = {"shrunk": columns.pop("estimate"), **columns}
        return scored.origin.attach({prefix + name: each for name, each in added.items()}, table)

    def report(self, path: str | PathLike[str], **options: Any) -> None:
        """Write one web page with the findings, the figures and a searchable table of the rows.

        The page needs no network. The options are those of `ebci.plot.report`, such as `labels`,
        `listed` and `scale`.
        """
        # Figures are a layer above results, so they are found by name, as the families are.
        import_module("ebci.plot").report(self, path, **options)

    def __repr__(self) -> str:
        title = interval_title(self.alpha, self.method)
        return f"<Result: {title}; rows: {status_counts(self._scored.tally.statuses)}>"

    def _repr_html_(self) -> str:
        columns = {name: getattr(self, name) for name in FIELDS if name != "half_length"}
        return self._outline()._replace(table=first_rows(self._scored, columns)).html()

    def compare(self) -> Comparison:
        """Every method of the model's family on the same rows, in one table.

        It prints one line per method. `to_frame()` gives those lines as a table, and `by_row()`
        every method's estimate and interval for each row.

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
        return Comparison(self._scored.needed_to("compare"))

    def above(
        self, threshold: Any, *, scale: Scale | None = None, within_groups: bool = False
    ) -> Selection:
        """List the rows whose interval lies above a threshold, allowing for that selection.

        The k listed rows out of n get the intervals that `selected=` gives, at level
        ``alpha * k / n`` whatever this result's method, and each of those lies above the threshold.
        The adaptive family lists by posterior probability instead, which finds more rows; a listed
        row's interval may then include the threshold.

        Parameters
        ----------
        threshold : float, array_like or str
            One number, one for each row, a column of the input's table, or "baseline" for what each
            row is shrunk toward. A row whose threshold is missing is not listed.
        scale : str, float or callable, optional
            As in `back_transform`. The threshold and the list are then on the original scale.
        within_groups : bool
            Count k and n in each group. The promise then holds for each
            group's list, but not for all of them taken together.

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
        return Selection(self._scored, "above", threshold, scale, within_groups)

    def below(
        self, threshold: Any, *, scale: Scale | None = None, within_groups: bool = False
    ) -> Selection:
        """List the rows whose interval lies below a threshold. See `above`.

        Examples
        --------
        >>> import ebci
        >>> ebci.intervals([-3, -1, 0, 0.5, 2, 9], 1.0).below(0).rows
        array([0])
        """
        return Selection(self._scored, "below", threshold, scale, within_groups)

    def apart_from(
        self, threshold: Any, *, scale: Scale | None = None, within_groups: bool = False
    ) -> Selection:
        """List the rows whose interval lies on either side of a threshold. See `above`.

        Examples
        --------
        >>> import ebci
        >>> ebci.intervals([-3, -1, 0, 0.5, 2, 9], 1.0).apart_from(0).rows
        array([0, 5])
        """
        return Selection(self._scored, "apart from", threshold, scale, within_groups)

    def back_transform(self, scale: Scale) -> Transformed:
        """Carry the estimates and intervals back from the scale on which they were shrunk.

        The intervals keep their coverage. An estimate is the image of the shrunk one, not a mean on
        the original scale.

        Parameters
        ----------
        scale : str, float or callable
            What the input was: "log", "log2", "log10", "logit", "arcsine" (of the square root),
            "sqrt" or "fisher" (the z of a correlation). Or a monotone function that undoes it.
            Or a number to multiply by, such as 1000 for rates per 1,000.
            Or both: ``("logit", 100)``.

        Examples
        --------
        >>> import ebci
        >>> model = ebci.fit([], [], intercept=False, mu2=1.0, kappa=3.0)
        >>> model.intervals(2.0, 1.0).back_transform("log").estimate.round(3)
        array([2.718])
        """
        if scale is None:
            names = ", ".join(map(repr, INVERSES))
            raise TypeError(f"scale must be a function, a number or one of {names}")
        return Transformed(self._scored.needed_to("carry back"), scale)


def result_summary(
    model: Contract, tally: Tally, settings: Settings, spread: Sequence[str] = (), per: float = 1
) -> Summary:
    """`spread` holds any sentences on how much the effects differ; `per` multiplies lengths."""
    alpha, method, _ = settings
    statuses = tally.statuses
    findings = [f"Rows: {status_counts(statuses)}.", *spread]
    if ordinary := statuses[Status.OK]:
        moved = max(1 - tally.shrinkage / ordinary, 0)
        findings.append(f"On average the estimates moved {moved:.0%} of the way to the baseline.")
        length = (
            f"On average the intervals reach {per * tally.half_length / ordinary:.4g} either way"
        )
        if 0 < tally.unshrunk_half_length < float("inf") and method != "unshrunk":
            saved = 1 - tally.half_length / tally.unshrunk_half_length
            length += f", {abs(saved):.0%} {'less' if saved >= 0 else 'more'} than unshrunk ones"
        findings.append(f"{length}.")
    if tally.selected:
        findings.append(f"{_rows_have(tally.selected)} been selected; the intervals allow for it.")
    odd = [f"{_rows_have(statuses[s])} {words}." for s, words in _ODD_ROWS.items() if statuses[s]]
    cautions = [*model._cautions(), *odd, promise(method, alpha)]
    title = interval_title(alpha, method) + model._title
    return Summary(title, model._facts(), findings=findings, cautions=cautions)


def _rows_have(count: int) -> str:
    return "1 row has" if count == 1 else f"{count:,} rows have"


def result_of(model: Contract, rows: Rows, origin: Origin, scoring: Scoring) -> Result:
    """Score rows that are already bound."""
    if scoring.selected is not None:
        scoring = scoring._replace(selected=origin.mask(scoring.selected, "selected"))
    if scoring.method == "unshrunk":  # these scores could not show later that a covariate changed
        rows = rows.replace(factors=[factor.copy() for factor in rows.factors])
    if scoring.out is None:
        result = Result(score_rows(model, rows, scoring))
    else:
        result = _overwrite(scoring.out, model, rows, scoring)
    result._scored.origin, result._scored.borrowed = origin, True
    return result


def _overwrite(out: Any, model: Contract, rows: Rows, scoring: Scoring) -> Result:
    """Score into the arrays of an earlier result."""
    if not isinstance(out, Result):
        raise TypeError(f"out must be an earlier result, not {type(out).__name__}")
    if rows.size != len(out):
        raise ValueError(
            f"out has {len(out):,} rows but the input has {rows.size:,}; pass an earlier result of "
            "the same length"
        )
    # A mistake in the options must leave `out` as it is.
    score_rows(model, rows.take(np.arange(0)), scoring._replace(selected=None))
    scores, half_length = out._scored.scores, out._half_length
    arrays = [*scores.floats(), *([] if half_length is None else [half_length])]

    def detached(column: Column) -> Column:
        overlaps = any(np.may_share_memory(column, array) for array in arrays)
        return column.copy() if overlaps else column

    rows = rows.replace(values=rows.values.map(detached), factors=[*map(detached, rows.factors)])
    try:
        out._scored = score_rows(model, rows, scoring, scores)
    except BaseException:  # leave NaN, never a mixture of old and new
        for array in arrays:
            array.fill(np.nan)
        scores.status.fill(Status.INVALID)
        out._scored.tally = Tally.of(scores)
        raise
    if half_length is not None:
        scores.half_lengths(half_length)
    return out
