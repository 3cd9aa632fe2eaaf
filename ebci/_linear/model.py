"""The fitted linear model."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ebci._backend import core, scoring, terms
from ebci._base.contract import Moments as BaseMoments
from ebci._base.model import BaseModel, Inputs
from ebci._base.passes import Source
from ebci._base.result import Result
from ebci._base.scoring import Scoring
from ebci._base.summary import Fact
from ebci._critical import max_noncoverage
from ebci._inputs import Layout
from ebci._linear.facts import coefficient_names, linear_facts
from ebci._linear.fit import Fit, fit_linear
from ebci._linear.options import Options
from ebci._linear.parameters import Moments, Parameters
from ebci._linear.regression import coefficients
from ebci._linear.survey import RULES
from ebci._utils.arrays import read_only
from ebci._utils.options import check_alpha
from ebci._utils.rows import Rows, Values
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.types import Floats, Statuses

SCORERS_KEPT = 8


class RowMoments(NamedTuple):
    """What the model says of each row, in the units of y. NaN unless OK or NO_INFORMATION."""

    status: Statuses
    baseline: Floats
    error: Floats
    """The standard error, moderated if it has degrees of freedom."""
    spread: Floats
    """The root mean square of the effect around the baseline."""
    baseline_error: Floats
    df: Floats
    """Of the moderated standard error."""


class Model(BaseModel):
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
    _fit: Fit
    _scorers: dict[tuple[float, str, int], "scoring.Scorer"]

    def __init__(self, layout: Layout, options: Options, fit: Fit) -> None:
        super().__init__(layout, _options=options, _fit=fit, _scorers={})

    @classmethod
    def _fit_source(cls, source: Source, layout: Layout, options: Options, flag: bool) -> Self:
        options = options.checked(layout)
        return cls(layout, options, fit_linear(source, layout, options, flag))

    @property
    def delta(self) -> Floats:
        """The baseline's coefficients, the intercept first. A dropped column has 0."""
        return read_only(self._delta if self._layout.grouped else self._delta[0])

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """What each entry of `delta` multiplies."""
        return coefficient_names(self._layout)

    @property
    def mu2(self) -> Any:
        """The second moment of the effects around the baseline, at a typical standard error."""
        return self._by_group(self._fit.moments.mu2)

    @property
    def kappa(self) -> Any:
        """The kurtosis of the effects around the baseline."""
        return self._by_group(self._fit.moments.kappa)

    @property
    def gamma(self) -> Any:
        """How the effects' spread grows with the error: 0 not at all, 1 in proportion."""
        return self._by_group(self._fit.moments.gamma)

    @property
    def n(self) -> Any:
        """The number of usable rows in the fit."""
        return self._by_group(self._fit.n)

    @property
    def correction(self) -> str:
        return self._options.correction

    @cached_property
    def _delta(self) -> Floats:
        parameters = self._fit.parameters
        return np.where(parameters.fitted[:, None], coefficients(parameters), np.nan)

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
            score one row, and a model fitted on named columns finds them from `data` alone.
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
        return self._score(Inputs(Values(y=y, se=se, df=df), X, data, by), options)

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
        rows, _ = self._bind(Inputs(Values(y=y, se=se, df=df), X, data, by))
        return self._parametric_noncoverage(rows, alpha)

    def _parametric_noncoverage(self, rows: Rows, alpha: float) -> Floats:
        row = self._row_moments(rows)
        with np.errstate(all="ignore"):
            m2 = 1 / ((row.spread / row.error) ** 2 + (row.baseline_error / row.spread) ** 2)
        m2 = np.minimum(m2, 1e100)
        chi = core.z_value(check_alpha(alpha)) * np.sqrt(1 + m2)
        return np.asarray(max_noncoverage(m2, chi, self._fit.moments.kappa[rows.group_codes()]))

    def _scorer(self, alpha: float, method: str, size: int) -> "scoring.Scorer":
        """Calls of like size share a scorer, and so its tables."""
        key = alpha, method, terms.size_class(size, self._layout.group_count)
        scorer = self._scorers.get(key)
        if scorer is None:
            if len(self._scorers) >= SCORERS_KEPT:
                self._scorers.clear()
            scorer = self._scorers.setdefault(key, scoring.Scorer(self._fit.parameters, *key))
        return scorer

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        return Tally(*self._scorer(*settings).score(rows, scores))

    def _row_moments(self, rows: Rows) -> RowMoments:
        status, values = self._scorer(0.05, "parametric", 0).moments(rows)
        return RowMoments(status, *values)

    def _moments(self, rows: Rows) -> BaseMoments:
        row = self._row_moments(rows)
        return BaseMoments(row.baseline, row.error, row.spread)

    def _parameters(self) -> dict[str, np.ndarray[Any, Any]]:
        moments = self._fit.moments
        columns = {"n": self._fit.n, "mu2": moments.mu2, "kappa": moments.kappa}
        named = zip(self.coefficient_names, self._delta.T, strict=True)
        return columns | {"gamma": moments.gamma} | {f"delta[{name}]": d for name, d in named}

    def _facts(self) -> list[Fact]:
        return linear_facts(self._layout, self._options, self._fit, self._delta)

    def _state(self) -> dict[str, Any]:
        fit = self._fit
        return {
            **{f"option_{name}": value for name, value in self._options._asdict().items()},
            "n": fit.n,
            "statuses": fit.statuses,
            **fit.moments._asdict(),
            **{f"scorer_{name}": value for name, value in fit.parameters.flatten().items()},
        }

    @classmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        options = Options(*(state[f"option_{name}"] for name in Options._fields)).checked(layout)
        parameters = Parameters.unflatten(
            {name[7:]: value for name, value in state.items() if name.startswith("scorer_")}
        )
        moments = Moments(*(state[name] for name in Moments._fields))
        shape = layout.group_count, len(layout.covariate_names)
        if (len(parameters.fitted), parameters.covariates) != shape:
            raise ValueError("the parameters do not match the columns")
        model = cls(layout, options, Fit(parameters, moments, state["n"], state["statuses"]))
        model._scorer(0.05, "robust", 0)  # checks every array's shape
        return model
