"""The fitted linear model."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ebci._backend import core, scoring
from ebci._base.contract import Moments
from ebci._base.model import RegressionModel
from ebci._base.passes import Source
from ebci._base.result import Result, result_of
from ebci._base.scoring import Scoring
from ebci._base.summary import Fact
from ebci._critical import max_noncoverage
from ebci._inputs import Layout, bind
from ebci._linear import facts, schema
from ebci._linear.fit import fit_linear
from ebci._linear.options import Options
from ebci._linear.parameters import Parameters, map_arrays
from ebci._linear.passes import Passes, by_cell
from ebci._linear.regression import coefficients
from ebci._linear.scan import RULES
from ebci._utils.options import check_alpha
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.types import Counts, Floats, Mask, Statuses

SCORERS_KEPT = 8


class RowMoments(NamedTuple):
    """What the model says of each row, in the units of y. NaN unless OK or NO_INFORMATION."""

    status: Statuses
    baseline: Floats
    error: Floats
    """The standard error, moderated if it has degrees of freedom."""
    df: Floats
    """Of the moderated standard error."""
    baseline_error: Floats
    """It includes the noise that the standard errors promise and the residuals lack."""
    spread: Any = None
    """The root mean square of the effect around the baseline, which sets the shrinkage."""
    bound: Any = None
    """`spread` with the audit's margin, for intervals that bound the second moment alone."""
    robust_bound: Any = None
    """`bound` with an allowance for heavy tails, for intervals that also use kappa."""
    power_law: Any = None
    """`spread` before the audit."""
    interval_df: Any = None
    """The degrees of freedom of Student's factor on an interval, which are at most `df`."""


class Model(RegressionModel):
    """A fitted model, as `ebci.fit` and `ebci.load` return it. It cannot be changed.

    With `by`, each attribute has one entry per group, in the order of `to_frame()`, and is NaN
    for a group that was not fitted.
    """

    family = "normal"
    _roles = ("y", "se", "df", "weights")
    _rules = RULES
    methods = ("robust", "optimal", "parametric", "unshrunk")
    _selection_method = "optimal"

    _options_type: ClassVar[Any] = Options

    _options: Options
    _fit: Parameters
    _scorers: dict[tuple[float, str, int], "scoring.Scorer"]

    def __init__(self, layout: Layout, options: Options, fit: Parameters) -> None:
        super().__init__(layout, _options=options, _fit=fit, _scorers={})

    @classmethod
    def _fit_source(cls, source: Source, layout: Layout, options: Options, flag: bool) -> Self:
        passes = Passes(source, layout, options.checked(layout), cls._independent)
        return cls(layout, passes.options, fit_linear(passes, () if flag else cls._rules))

    @property
    def mu2(self) -> Any:
        """The second moment of the effects around the baseline, at a typical standard error.

        The default's is an upper allowance: the estimate plus its standard error, or a floor. In
        small samples that can be several times the truth, which `Result.heterogeneity` estimates.
        """
        return self._by_group(self._fit.estimates.mu2)

    @property
    def kappa(self) -> Any:
        """The kurtosis of the effects around the baseline."""
        return self._by_group(self._fit.estimates.kappa)

    @property
    def gamma(self) -> Any:
        """How the effects' spread grows with the error: 0 not at all, 1 in proportion."""
        return self._by_group(self._fit.estimates.gamma)

    @property
    def correction(self) -> str:
        """The estimator: "finite" (the default), "pmt", "fplib" or "none"."""
        return self._options.correction

    @cached_property
    def _delta(self) -> Floats:
        return np.where(self._fit.fitted[:, None], coefficients(self._fit, self._layout)[0], np.nan)

    @cached_property
    def _dropped(self) -> Mask:
        return ~coefficients(self._fit, self._layout)[1]

    @property
    def _kappa_bound(self) -> Floats:
        """By group, the kurtosis that the intervals use, which the audit may have raised."""
        return np.asarray(self._fit.kappa)

    def intervals(
        self,
        y: Any = None,
        se: Any = None,
        X: Any = None,
        *,
        data: Any = None,
        df: Any = None,
        by: Any = None,
        alpha: float = 0.05,
        method: str = "robust",
        selected: Any = None,
        within_groups: bool = False,
        on_invalid: str = "raise",
        out: Result | None = None,
        workers: int = 1,
    ) -> Result:
        """Shrink rows, fitted or new, and give their intervals.

        Parameters
        ----------
        y, se, X, data, df, by
            As in `ebci.fit`. `X`, `df` and `by` are needed exactly when the fit had them. Scalars
            score one row, and a model fitted on named columns finds them from `data` alone. A model
            that was fitted with `shared_se` or `cov` takes that argument here too, and needs it.
        alpha, method, selected, within_groups, on_invalid, out, workers
            As in `ebci.intervals`.

        Examples
        --------
        >>> import ebci
        >>> model = ebci.fit([-3, -1, 0, 0.5, 2, 6], [1, 1, 0.5, 2, 1, 1], correction="pmt")
        >>> model.intervals(4.0, 1.5).estimate.round(2)
        array([3.16])
        """
        options = Scoring(alpha, method, selected, within_groups, on_invalid, out, workers)
        rows, origin = bind(self._layout, {"y": y, "se": se, "df": df}, X, data=data, by=by)
        return result_of(self, rows, origin, options)

    def parametric_noncoverage(
        self,
        y: Any = None,
        se: Any = None,
        X: Any = None,
        *,
        data: Any = None,
        df: Any = None,
        by: Any = None,
        alpha: float = 0.05,
    ) -> Floats:
        """How often each row's parametric interval can miss, at worst, under the fitted moments.

        The arguments are those of `intervals`. Rows that are not shrunk get NaN.

        Examples
        --------
        >>> import ebci
        >>> model = ebci.fit([], [], intercept=False, mu2=1.0, kappa=float("inf"))
        >>> model.parametric_noncoverage([0, 0, 0], [0.5, 2, 100]).round(2)
        array([0.05, 0.12, 0.25])
        """
        rows, _ = bind(self._layout, {"y": y, "se": se, "df": df}, X, data=data, by=by)
        return self._parametric_noncoverage(rows, alpha)

    def _parametric_noncoverage(self, rows: Rows, alpha: float) -> Floats:
        row = self._row_moments(rows)
        with np.errstate(all="ignore"):
            noise = np.hypot(row.spread / row.error * row.spread, row.baseline_error)
            m2 = (row.robust_bound / noise) ** 2
        m2 = np.minimum(m2, 1e100)
        chi = core.z_value(check_alpha(alpha)) * np.sqrt(1 + m2)
        kappa = self._kappa_bound[rows.group_codes()]
        return np.asarray(max_noncoverage(m2, chi, kappa))

    def _scorer(self, alpha: float, method: str, size: int) -> "scoring.Scorer":
        """Calls of like size share a scorer, and so its tables."""
        key = alpha, method, scoring.size_class(size, len(self._fit.fitted))
        scorer = self._scorers.get(key)
        if scorer is None:
            if len(self._scorers) >= SCORERS_KEPT:
                self._scorers.clear()
            scorer = self._scorers.setdefault(key, scoring.Scorer(self._fit, *key))
        return scorer

    def _regrouped(self, groups: Counts, factor: Floats, kappa: Floats, margin: Floats) -> "Model":
        """A model whose group j is this one's `groups[j]`, with its power law times `factor[j]`.

        `kappa` and the optimal method's `margin` on it replace the group's, unless they are NaN.
        """

        def take(array: Any) -> Any:
            lines = len(array) // len(self._fit.fitted)  # more than 1 with absorbed levels
            return array[(groups[:, None] * lines + np.arange(lines)).ravel()]

        own = map_arrays(self._fit, take)
        own.spread.level[:] += np.log(factor)
        np.copyto(own.kappa, kappa, where=~np.isnan(kappa))
        if own.optimal_margins is not None:
            np.copyto(own.optimal_margins.kappa, margin, where=~np.isnan(margin))
        return Model(self._layout, self._options, own)

    @staticmethod
    def _independent(rows: Rows) -> Rows:
        """The rows with the part of their errors that is their own. Here that is all of it."""
        return rows

    def _by_cell(self, rows: Rows) -> Rows:
        return rows if self._fit.levels == 1 else by_cell(self._layout, rows)

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        return Tally(*self._scorer(*settings).score(self._by_cell(rows), scores))

    def _row_moments(self, rows: Rows, spreads: bool = True, size: int = 0) -> RowMoments:
        """`spread` and the later fields are the costly ones. `size` is that of the whole call."""
        scorer = self._scorer(0.05, "parametric", size)
        status, values = scorer.moments(self._by_cell(self._independent(rows)), spreads)
        return RowMoments(status, *values)

    def _moments(self, rows: Rows) -> Moments:
        row = self._row_moments(rows)
        df = np.inf if rows.values.df is None else row.df
        return Moments(row.baseline, row.error, row.spread, df)

    def _parameters(self) -> dict[str, np.ndarray[Any, Any]]:
        moments = self._fit.estimates
        columns = {"n": self._fit.n, "mu2": moments.mu2, "kappa": moments.kappa}
        return columns | {"gamma": moments.gamma} | self._coefficient_columns()

    def _given_kappa(self) -> float | None:
        return self._options.kappa

    def _coefficients(self) -> Counts:
        return self._fit.rank()

    def _facts(self) -> list[Fact]:
        baseline = self._coefficient_facts("baseline", self._fit.fitted)
        return facts.facts(self._layout, self._options, self._fit, baseline)

    def _cautions(self) -> list[str]:
        return facts.cautions(self._layout, self._options, self._fit)

    def _state(self) -> dict[str, Any]:
        return schema.write(self._options, self._fit)

    @classmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        options, fit = schema.read(layout, state)
        model = cls(layout, options, fit)
        model._scorer(0.05, "optimal", 0)  # checks every array's shape
        return model

    @classmethod
    def _from_format_1(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        return cls._from_state(layout, schema.from_format_1(state))
