"""The fitted model of counts, Poisson or binomial."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ebci._base.contract import Moments
from ebci._base.model import RegressionModel, in_design_order
from ebci._base.passes import Source
from ebci._base.summary import Fact, figure, fitted_on
from ebci._counts import format1, intervals
from ebci._counts.baseline import LEAST_SPREAD, Baseline, link
from ebci._counts.cautions import cautions
from ebci._counts.fitting import CountOptions, Fit, RowCounts, fit_counts
from ebci._counts.sample import Reader, Sample, Scale
from ebci._counts.spread import Spread
from ebci._inputs import Layout
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Status, Tally
from ebci._utils.types import Column, Counts, Floats, Mask, Statuses

MOST_ROWS_COMPARED = 100_000
"""Beyond this, the summary does not repay computing the classical intervals as well."""


class CountModel(RegressionModel):
    """What the Poisson and binomial models share."""

    methods = ("robust", "parametric", "unshrunk")
    _options_type = CountOptions
    _bounded: ClassVar[bool]

    _fit: Fit
    _format_1: format1.Ends | None = None

    @classmethod
    def _fit_source(cls, source: Source, layout: Layout, options: CountOptions, flag: bool) -> Self:
        return cls(layout, _fit=fit_counts(cls, source, layout, options, flag))

    @cached_property
    def _reader(self) -> Reader:
        return Reader(type(self), self._layout, self._fit.covariates)

    @property
    def mean(self) -> Any:
        """The rate toward which rows are shrunk; with covariates, the rows' average baseline."""
        return self._by_group(self._fit.baseline.mean)

    @property
    def variance(self) -> Any:
        """The variance of the rates around a baseline of `mean`. NaN where nothing is shrunk."""
        return self._by_group(self._parameters()["variance"])

    @cached_property
    def _delta(self) -> Floats:
        (_, kept, coefficients, _), scale = self._fit.baseline, self._fit.covariates
        slopes = coefficients[:, 0, 1:] / scale.unit
        intercepts = coefficients[..., 0] - (slopes @ scale.origin)[:, None]
        if self._layout.intercept:
            intercepts[:, 1:] -= intercepts[:, :1]
            intercepts[:, 1:] *= kept[:, 1 : intercepts.shape[1]]
        return in_design_order(self._layout, intercepts, slopes)

    @cached_property
    def _dropped(self) -> Mask:
        levels, slopes = np.split(~self._fit.baseline.kept, [self._reader.levels], axis=1)
        dropped = in_design_order(self._layout, levels, slopes)
        dropped[:, : int(self._layout.intercept)] = False
        return dropped

    def _parameters(self) -> dict[str, Column]:
        fit, mean = self._fit, self._fit.baseline.mean
        with np.errstate(over="ignore"):
            variance = fit.spread.second_moment * (mean * (1 - self._bounded * mean)) ** 2
        columns = {"n": fit.rows.usable, "mean": mean, "variance": variance}
        return columns | self._coefficient_columns() if self._layout.covariate_names else columns

    def _coefficients(self) -> Counts:
        return np.asarray(self._fit.baseline.kept.sum(1))

    def _facts(self) -> list[Fact]:
        family = "binomial counts (logistic)" if self._bounded else "Poisson counts (log-linear)"
        (usable, statuses), grouped = self._fit.rows, self._layout.grouped
        fitted, parameters = ~np.isnan(self._fit.spread.second_moment), self._parameters()
        rows = usable.sum(where=fitted | (not grouped))
        facts = [("family", family), fitted_on(rows, fitted, statuses, grouped)]
        for name, given in self._fit.options._asdict().items():
            facts.append((name, figure(parameters[name]) + " (given)" * (given is not None)))
        if self._layout.covariate_names:
            facts += self._coefficient_facts("coefficients", fitted)
        return facts

    def _cautions(self) -> list[str]:
        return cautions(self._layout, self._fit, self._bounded, self._format_1 is not None)

    def _state(self) -> dict[str, Any]:
        sections = {name: section._asdict() for name, section in self._fit._asdict().items()}
        return sections | {"format_1": self._format_1 and self._format_1.state}

    @classmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        fit = Fit._make(section(**state[name]) for name, section in Fit.__annotations__.items())
        n, reader, old = fit.rows.usable, Reader(cls, layout), state["format_1"]
        lengths = {len(each) for each in (n, *fit.baseline, *fit.spread)}
        shape = reader.groups, reader.levels, 1 + reader.width, 1 + reader.width
        if lengths != {reader.groups} or fit.baseline.covariance.shape != shape:
            raise ValueError("the parameters do not match the groups and covariates")
        return cls(layout, _fit=fit, _format_1=old and format1.Ends(n, cls._bounded, **old))

    @classmethod
    def _from_format_1(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        n, mean, bounded = state["n"], state["mean"], cls._bounded
        given = CountOptions(state["given_mean"], state["given_variance"])
        ends = format1.Ends(n, bounded, mean, state["guarded"], state["common"])
        with np.errstate(all="ignore"):
            unit = mean * (1 - mean) if bounded else 1
            moment = np.maximum(state["dispersion"], LEAST_SPREAD) / unit
            spread = Spread.given(np.where(ends.fitted, moment, np.nan), state["guarded"] / unit)
            intercept = link(mean, bounded)[:, None, None]
        kept, empty = np.full((len(n), 1), given.mean is None), np.zeros(0)
        baseline = Baseline(mean, kept, intercept, np.zeros((len(n), 1, 1, 1)))
        fit = Fit(given, RowCounts(n, state["statuses"]), baseline, Scale.of(empty, empty), spread)
        return cls._from_state(layout, cls(layout, _fit=fit, _format_1=ends)._state())

    def _read(self, rows: Rows) -> tuple[Statuses, Sample, Mask]:
        """The rows' statuses and counts, and a mask of those to which the fit applies."""
        status, sample = self._reader.read(rows)
        fitted = (~np.isnan(self._fit.spread.second_moment)).take(sample.group)
        fitted &= rows.unseen is None or ~rows.unseen
        status[(status == Status.OK.value) & ~fitted] = Status.UNSHRUNK
        fitted &= (status == Status.OK.value) | (status == Status.NO_INFORMATION.value)
        return status, sample, fitted

    def _prior(self, sample: Sample) -> intervals.RowPrior:
        _, _, baseline, scale, spread = self._fit
        rate, slope, information, variance = baseline.at(sample, self._bounded, scale.extent)
        moments = spread.at(information, variance, sample.group)
        return intervals.RowPrior(rate, slope, information, *moments, self._bounded)

    def _moments(self, rows: Rows) -> Moments:
        _, sample, fitted = self._read(rows)
        with np.errstate(all="ignore"):
            rate, slope, _, moment, *_ = self._prior(sample)
            # The mean of the rate, or of rate * (1 - rate).
            noise = slope * np.maximum(1 - self._bounded * moment * slope, 0.1)
            found = rate, np.sqrt(noise / sample.size), np.sqrt(moment) * slope
        return Moments(*np.where(fitted, found, np.nan))

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        alpha, method, size = settings
        tally = self._score_levels(rows, np.broadcast_to(alpha, rows.size), method, scores)
        if size > MOST_ROWS_COMPARED:
            return tally
        sample = self._reader.read(rows)[1].take(scores.status == Status.OK.value)
        with np.errstate(all="ignore"):
            lower, upper = intervals.classical(sample, alpha, self._bounded)
            return tally._replace(unshrunk_half_length=float(np.sum(upper - lower)) / 2)

    def _score_selected(
        self, rows: Rows, alpha: float, levels: Floats, scores: Scores, sums: Any = None
    ) -> Tally:
        if self._format_1:
            return super()._score_selected(rows, alpha, levels, scores)
        return self._score_levels(rows, levels, "robust", scores)

    def _score_levels(self, rows: Rows, levels: Floats, method: str, scores: Scores) -> Tally:
        """Score each row at its own alpha. Only for the robust method may those `levels` differ."""
        with np.errstate(all="ignore"):
            for block in self._reader.blocks(rows):
                span = slice(first := block.start - rows.start, first + block.size)
                self._fill(block, levels[span], method, scores.take(span))
        return Tally.of(scores)

    def _fill(self, rows: Rows, alpha: Floats, method: str, scores: Scores) -> None:
        def put(chosen: Mask, *columns: Any) -> None:
            for output, values in zip(scores.floats(), columns, strict=True):
                output[slice(None) if chosen.all() else chosen] = values

        status, sample, fitted = self._read(rows)
        scores.status[:] = status
        shrunk = (status == Status.OK.value) & (method != "unshrunk")
        if shrunk.any():
            dispersion = None if (given := rows.values.dispersion) is None else given[shrunk]
            put(shrunk, *self._shrink(sample.take(shrunk), alpha[shrunk], method, dispersion))
        if shrunk.all():
            return
        put(~shrunk, *[np.nan] * 4)
        raw = ((status == Status.OK.value) | (status == Status.UNSHRUNK.value)) & ~shrunk
        for level in np.unique(alpha[raw]):
            same = sample.take(chosen := raw & (alpha == level))
            put(chosen, same.y / same.size, *intervals.classical(same, level, self._bounded), 1)
        blank = status == Status.NO_INFORMATION.value
        prior, fitted = self._prior(sample.take(blank)), fitted[blank]
        # A group that has no fit can still offer its pooled rate.
        rate = np.where(fitted, prior.rate, self._fit.baseline.mean[sample.group[blank]])
        rate[rows.unseen is not None and rows.unseen[blank]] = np.nan
        sd = np.where(fitted & (method != "unshrunk"), prior.allowance**0.5 * prior.slope, np.nan)
        put(blank, rate, *intervals.without_counts(rate, sd, alpha[blank], self._ceiling), 0 * rate)

    def _shrink(
        self, sample: Sample, alpha: Floats, method: str, dispersion: Any
    ) -> tuple[Floats, ...]:
        """The estimates, their ends, and the weight of each row's own count."""
        prior = self._prior(sample)
        worth = prior.size(prior.second_moment)
        total = sample.size + worth
        estimate = (sample.y + worth * prior.rate) / total
        if self._format_1:
            lower, upper = self._format_1(sample, alpha[0], method)
        elif method == "parametric":
            worth = prior.size(prior.allowance)
            lower, upper = intervals.credible(sample, prior.rate, worth, alpha[0], self._bounded)
        else:
            lower, upper = intervals.robust(sample, prior, alpha, estimate, total, dispersion)
        return estimate, np.fmin(lower, estimate), np.fmax(upper, estimate), sample.size / total
