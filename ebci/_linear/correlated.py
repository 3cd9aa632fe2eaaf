"""The linear model when errors are correlated: `shared_se` and `cov`.

The model is fitted and scored on each row's independent noise. The rest of the noise adds to the
variance of a shrunk estimate, and z^2 times that is added to the squared half-length.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from ebci._backend import core
from ebci._base.contract import Contract, Moments
from ebci._base.model import Inputs
from ebci._base.passes import MemorySource, Source
from ebci._base.result import Result, result_of
from ebci._base.rules import Rule
from ebci._base.summary import Fact, figure
from ebci._inputs import Layout, Origin
from ebci._linear.covariance import Split, WithSplit, split_of, with_covariance
from ebci._linear.model import Model
from ebci._linear.options import Options
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Status, Tally
from ebci._utils.types import Floats, Mask


def _too_large(rows: Rows) -> Mask:
    shared, se = rows.values.shared_se, rows.values.se
    return np.asarray((shared < 0) | np.isinf(shared) | ((shared > se) & (se >= 0)))


def _independent(rows: Rows) -> Rows:
    """The rows with their independent errors, which are negative where `shared_se` is invalid."""
    values = rows.values
    if isinstance(rows.expand, WithSplit):
        *factors, se = rows.factors[:-3]
        return rows.replace(values=values._replace(se=se), factors=factors, expand=rows.expand[0])
    if values.shared_se is None:
        return rows
    with np.errstate(all="ignore"):
        se = np.sqrt(np.subtract(values.se, values.shared_se, dtype=np.float64))
        se *= np.sqrt(np.add(values.se, values.shared_se, dtype=np.float64))
    se[_too_large(rows) | (values.se < 0)] = -1
    return rows.replace(values=values._replace(se=se, shared_se=None))


def _without_errors(inputs: Inputs) -> Inputs:
    if inputs.values.se is not None or inputs.values.shared_se is not None:
        raise TypeError("cov takes the place of se and shared_se: leave them out, and name X=")
    return inputs._replace(values=inputs.values._replace(se=1.0))


class CorrelatedModel(Model):
    """A fitted model of estimates whose errors are correlated."""

    family = "correlated"
    _roles: ClassVar[Any] = (*Model._roles, "shared_se")
    _rules: ClassVar[Any] = (*Model._rules, Rule("shared_se", "from 0 to the whole se", _too_large))
    _independent = staticmethod(_independent)
    _parametric_noncoverage = Contract._parametric_noncoverage

    _baseline_sd: Floats
    """By group, the error that the fit's correlated noise left in the baseline."""

    @classmethod
    def _fit_source(cls, source: Source, layout: Layout, options: Options, flag: bool) -> Self:
        if options.tstat:
            raise ValueError("tstat cannot be combined with cov or shared_se. Leave it out.")
        model = super()._fit_source(source, layout, options, flag)
        model.__dict__["_baseline_sd"] = model._mean_shared(source)
        return model

    def _mean_shared(self, source: Source) -> Floats:
        total, weight = source.total(self._baseline_sums)
        return np.asarray(total / np.where(weight > 0, weight, np.inf))

    def _baseline_sums(self, rows: Rows) -> Floats:
        """By group, the sums that average the shared error as the baseline's regression does."""
        moments, split, layout = self._moments(rows), split_of(rows), self._layout
        shared = rows.values.shared_se if split is None else np.sqrt(np.maximum(split.baseline, 0))
        with np.errstate(all="ignore"):
            weights = np.nan_to_num(1 / (moments.error**2 + moments.spread**2))
        if self.correction != "finite":
            weights = np.where(weights > 0, 1 if (w := rows.values.weights) is None else w, 0)
        weights *= bool(layout.intercept or layout.covariate_names)
        terms = np.where(weights > 0, shared, 0) * weights, weights
        group = np.maximum(rows.group_codes(), 0)
        return np.array([np.bincount(group, term, layout.group_count) for term in terms])

    @classmethod
    def _fit_dense(
        cls, inputs: Inputs, cov: Any, options: Options, on_invalid: str
    ) -> tuple[Self, Rows, Origin]:
        """`_fit_inputs` with a covariance matrix in place of the standard errors."""
        amend = partial(with_covariance, cov, options.correction)
        return cls._fit_inputs(_without_errors(inputs), options, on_invalid, 1, amend)

    def intervals(
        self, y: Any = None, se: Any = None, X: Any = None, *, cov: Any = None, **options: Any
    ) -> Result:
        """Shrink rows, fitted or new, and give their intervals.

        The arguments are those of `Model.intervals`, with `shared_se` if the fit had it. If it had
        `cov`, pass these rows' own in place of `se`.
        """
        inputs, scoring = self._arguments(y, se, X, **options)
        if cov is None:
            return result_of(self, *self._bind(inputs), scoring)
        rows, origin = self._bind(_without_errors(inputs))
        rows = with_covariance(cov, self.correction, self._layout, rows, origin)
        # The baseline keeps the error that the fit left in it, even if these rows do not share it.
        unshared = np.fmax(self._baseline_sd**2 - self._mean_shared(MemorySource(rows)) ** 2, 0)
        Split(*rows.factors[-4:]).baseline[:] += unshared[rows.group_codes()]
        return result_of(self, rows, origin, scoring)

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        se, shared, split = rows.values.se, rows.values.shared_se, split_of(rows)
        if split is None and shared is None and np.isfinite(se).any():
            raise ValueError(
                "The model was fitted with cov, and needs the same to score: in Python, pass cov= "
                "in place of se. For rows with independent errors, that is np.diag(se**2)."
            )
        if split is not None and settings.method == "unshrunk":
            plain = _independent(rows).replace(values=rows.values)
            return super()._score_chunk(plain, settings, scores)
        tally = super()._score_chunk(_independent(rows), settings, scores)
        w, z = scores.shrinkage, core.z_value(settings.alpha)
        with np.errstate(all="ignore"):
            if split is not None:
                extra = w * w * (se * se - split.se**2) + 2 * w * (1 - w) * split.cross
                extra = np.sqrt(np.fmax(extra + (1 - w) ** 2 * split.baseline, 0))
            else:
                shared = 0 if shared is None else shared
                baseline = self._baseline_sd[rows.group_codes()]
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
        split = split_of(rows)
        return super()._moments(rows)._replace(overlap=0.0 if split is None else split.overlap)

    def _facts(self) -> list[Fact]:
        return [*super()._facts(), ("shared error", figure(self._baseline_sd))]

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"shared_baseline_error": self._baseline_sd}

    @classmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        model = super()._from_state(layout, state)
        model.__dict__["_baseline_sd"] = state["shared_baseline_error"].reshape(layout.group_count)
        return model
