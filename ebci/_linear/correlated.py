"""The linear model when errors are correlated: `shared_se` and `cov`.

The model is fitted and scored on each row's independent noise. What the rest of the noise adds to
the variance of a shrunk estimate, with shrinkage w, is w^2 own + 2 w (1 - w) cross + (1 - w)^2
baseline, and z^2 times that is added to the squared half-length.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ebci._backend import core
from ebci._base.contract import Contract, Moments
from ebci._base.model import Inputs
from ebci._base.passes import MemorySource, Source, Sums
from ebci._base.result import Result, result_of
from ebci._base.rules import Rule, first_invalid
from ebci._base.scoring import Scoring
from ebci._base.summary import Fact, figure
from ebci._inputs import Layout, Origin, bind_for_fit
from ebci._linear.covariance import Dense, Split, WithSplit, split_of
from ebci._linear.model import Model
from ebci._linear.options import Options
from ebci._utils.options import flags_invalid
from ebci._utils.rows import Rows, Values
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.status import Status
from ebci._utils.types import Floats, Mask


def _too_large(rows: Rows) -> Mask:
    shared, se = rows.values.shared_se, rows.values.se
    return np.asarray((shared < 0) | np.isinf(shared) | ((shared > se) & (se >= 0)))


def _independent(rows: Rows) -> Rows:
    """The rows with their independent errors, which are negative where `shared_se` is invalid."""
    values = rows.values
    if isinstance(rows.expand, WithSplit):
        *factors, se = rows.factors[: 1 - len(Split._fields)]
        return rows.replace(values=values._replace(se=se), factors=factors, expand=rows.expand[0])
    if values.shared_se is None:
        return rows
    with np.errstate(all="ignore"):
        share = np.where(values.shared_se == 0, 0, values.shared_se / values.se.astype(float))
        se = values.se * np.sqrt(np.maximum((1 - share) * (1 + share), 0))
    se[_too_large(rows) | (values.se < 0)] = -1
    return rows.replace(values=values._replace(se=se, shared_se=None))


def _on_independent(summarise: Callable[[Rows], Sums], rows: Rows) -> Sums:
    return summarise(_independent(rows))


class Independent(NamedTuple):
    """A source of `_independent` rows."""

    source: Source

    def total(self, summarise: Callable[[Rows], Sums]) -> Sums:
        return self.source.total(partial(_on_independent, summarise))


def _invalid(layout: Layout, rows: Rows) -> list[ValueError]:
    error = _too_large(rows).any() and first_invalid(rows, CorrelatedModel._rules, layout)
    return [error] if error else []


def _without_errors(inputs: Inputs) -> Inputs:
    if inputs.values.se is not None or inputs.values.shared_se is not None:
        raise TypeError("cov takes the place of se and shared_se: leave them out, and name X=")
    return inputs._replace(values=inputs.values._replace(se=1.0))


class CorrelatedModel(Model):
    """A fitted model of estimates whose errors are correlated."""

    family = "correlated"
    _roles: Any = (*Model._roles, "shared_se")
    _rules: Any = (*Model._rules, Rule("shared_se", "from 0 to se, which includes it", _too_large))
    _score_selected = Contract._score_selected

    _baseline_sd: Floats
    """By group, the error that the fit's correlated noise left in the baseline."""

    @classmethod
    def _fit_source(cls, source: Source, layout: Layout, options: Options, flag: bool) -> Self:
        if options.tstat:
            raise ValueError("tstat cannot be combined with cov or shared_se. Leave it out.")
        shared = "shared_se" in layout.roles
        for error in source.total(partial(_invalid, layout)) if shared and not flag else ():
            raise error
        model = super()._fit_source(Independent(source), layout, options, flag)
        baseline_sd = model.__dict__["_baseline_sd"] = np.zeros(layout.group_count)
        if shared and (layout.intercept or layout.covariate_names):
            total, weight = source.total(model._shared_sums)
            np.divide(total, weight, out=baseline_sd, where=weight > 0)
        return model

    @classmethod
    def _fit_dense(
        cls, inputs: Inputs, cov: Any, options: Options, on_invalid: str
    ) -> tuple[Self, Rows, Origin]:
        """`_fit_inputs` with a covariance matrix in place of the standard errors."""
        values, X, data, by, intercept = _without_errors(inputs)
        layout, rows, origin = bind_for_fit(
            values.present(), X, data=data, by=by, intercept=intercept
        )
        dense = Dense(cov, rows, origin, layout.intercept)
        source = MemorySource(dense.rows, layout.group_count)
        model = cls._fit_source(source, layout, options, flags_invalid(on_invalid))
        model._baseline_sd[:] = dense.finish(model._weights(dense.rows), layout.group_count)
        model.__dict__["_origin"] = origin.unindexed()
        return model, dense.rows, origin

    def intervals(
        self, y: Any = None, se: Any = None, X: Any = None, *, cov: Any = None, **options: Any
    ) -> Result:
        """Shrink rows, fitted or new, and give their intervals.

        The arguments are those of `Model.intervals`, with `shared_se` if the fit had it. If it had
        `cov`, pass that for the fitted rows, and `se` for new rows whose errors are independent of
        theirs.
        """
        values = Values(y, se, options.pop("df", None), shared_se=options.pop("shared_se", None))
        inputs = Inputs(values, X, options.pop("data", None), options.pop("by", None))
        if cov is None:
            return self._score(inputs, Scoring(**options))
        rows, origin = self._bind(_without_errors(inputs))
        dense = Dense(cov, rows, origin, self._layout.intercept)
        dense.finish(self._weights(dense.rows), self._layout.group_count)
        return result_of(self, dense.rows, origin, Scoring(**options))

    def _weights(self, rows: Rows) -> Floats:
        """Each row's weight in the baseline's regression; 0 if it is not shrunk."""
        _, error, spread = super()._moments(_independent(rows))
        with np.errstate(all="ignore"):
            weights = np.hypot(error, spread) ** -2.0
            if self.correction != "finite":
                weights = (weights > 0) * (
                    1.0 if rows.values.weights is None else rows.values.weights
                )
        return np.where(weights > 0, weights, 0)

    def _shared_sums(self, rows: Rows) -> Floats:
        weights = self._weights(rows)
        terms = np.where(weights > 0, rows.values.shared_se, 0) * weights, weights
        group, groups = np.maximum(rows.group_codes(), 0), self._layout.group_count
        return np.array([np.bincount(group, term, groups) for term in terms])

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        se, split, z = rows.values.se, split_of(rows), core.z_value(settings.alpha)
        if split is not None and settings.method == "unshrunk":
            plain = _independent(rows).replace(values=rows.values)
            return super()._score_chunk(plain, settings, scores)
        tally = super()._score_chunk(_independent(rows), settings, scores)
        w, baseline = scores.shrinkage, self._baseline_sd[rows.group_codes()]
        with np.errstate(all="ignore"):
            if split is not None:
                extra = w * w * (se * se - split.se**2) + 2 * w * (1 - w) * split.cross
                extra = np.sqrt(np.fmax(extra + (1 - w) ** 2 * split.baseline, 0))
            else:
                shared = 0 if rows.values.shared_se is None else rows.values.shared_se
                # Covariates can carry a row's own shared error into its baseline.
                baseline = np.maximum(baseline, shared * bool(self._layout.covariate_names))
                extra = w * shared + (1 - w) * baseline
            half = np.hypot(scores.half_lengths(), z * extra)
            np.subtract(scores.estimate, half, out=scores.lower)
            np.add(scores.estimate, half, out=scores.upper)
            if tally.statuses[Status.EXACT]:
                scores.status[(scores.status == Status.EXACT.value) & (half > 0)] = Status.UNSHRUNK
            exact = rows.values.df is None or np.isinf(rows.values.df).all()
            return Tally.of(scores, z * se if exact else None)

    def _moments(self, rows: Rows) -> Moments:
        return super()._moments(_independent(rows))

    def _error_df(self, rows: Rows) -> Any:
        return super()._error_df(_independent(rows))

    def _overlap(self, rows: Rows) -> Any:
        return 0.0 if (split := split_of(rows)) is None else split.overlap

    def _parametric_noncoverage(self, rows: Rows, alpha: float) -> Floats:
        return np.full(rows.size, np.nan)

    def _facts(self) -> list[Fact]:
        return [*super()._facts(), ("shared error", figure(self._baseline_sd))]

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"shared_baseline_error": self._baseline_sd}

    @classmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        model = super()._from_state(layout, state)
        model.__dict__["_baseline_sd"] = state["shared_baseline_error"].reshape(layout.group_count)
        return model
