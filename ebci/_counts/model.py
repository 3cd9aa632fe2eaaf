"""The fitted model of counts, Poisson or binomial."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from ebci._base.contract import Moments
from ebci._base.model import BaseModel, Inputs
from ebci._base.passes import Source
from ebci._base.summary import Fact
from ebci._counts import facts, intervals
from ebci._counts.baseline import LEAST_SPREAD, Baseline, link
from ebci._counts.fitting import CountOptions, Fit, check_options, fit_counts
from ebci._counts.format1 import Format1Ends
from ebci._counts.sample import BLOCK_ROWS, Reader, Sample, Scale, absorbable, where
from ebci._counts.spread import Spread
from ebci._inputs import Layout, Origin, bind
from ebci._utils.arrays import read_only
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.status import Status
from ebci._utils.types import Column, Counts, Floats, Mask, Statuses

MOST_ROWS_COMPARED = 100_000
"""Beyond this, the summary does not repay computing the classical intervals as well."""


class CountModel(BaseModel):
    """With `by`, each attribute has one entry per group, in the order of `to_frame()`."""

    methods = ("robust", "parametric", "unshrunk")
    _options_type = CountOptions
    _bounded: ClassVar[bool]

    _fit: Fit
    _format_1: Format1Ends | None = None

    @classmethod
    def _reader(cls, layout: Layout, scale: Scale | None = None) -> Reader:
        absorbed = absorbable(layout)
        zeros = np.zeros(len((absorbed.rest if absorbed else layout.design).names))
        scale = scale or Scale.of(zeros, zeros, False)
        return Reader(cls._roles, cls._rules, cls._bounded, absorbed, scale)

    @classmethod
    def _fit_source(cls, source: Source, layout: Layout, options: CountOptions, flag: bool) -> Self:
        given = check_options(options, layout, cls._ceiling)
        return cls(layout, _fit=fit_counts(source, layout, cls._reader(layout), given, flag))

    @property
    def n(self) -> Any:
        """The number of usable rows in the fit."""
        return self._by_group(self._fit.n)

    @property
    def mean(self) -> Any:
        """The rate toward which rows are shrunk; with covariates, the rows' average baseline."""
        return self._by_group(self._fit.mean)

    @property
    def variance(self) -> Any:
        """The variance of the rates around a baseline of `mean`. NaN where nothing is shrunk."""
        return self._by_group(self._parameters()["variance"])

    @property
    def delta(self) -> Floats:
        """The baseline's coefficients, the intercept first, for the log of a rate or of the odds.

        A dropped column has 0.
        """
        return read_only(self._delta() if self._layout.grouped else self._delta()[0])

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """What each entry of `delta` multiplies."""
        return ("intercept",) * self._layout.intercept + self._layout.covariate_names

    def _delta(self) -> Floats:
        fit = self._fit
        slopes = fit.baseline.coefficients[:, 0, 1:] / fit.scale.unit
        intercepts = fit.baseline.coefficients[..., 0] - (slopes @ fit.scale.origin)[:, None]
        if self._layout.intercept:
            intercepts[:, 1:] -= intercepts[:, :1]
            intercepts[:, 1:] *= fit.kept[:, 1 : intercepts.shape[1]]
        return self._in_order(np.hstack([intercepts, slopes]))

    def _in_order(self, values: Column) -> Column:
        """From intercepts and slopes, as in `Fit.kept`, to the order of `coefficient_names`."""
        absorbed, first = absorbable(self._layout), int(self._layout.intercept)
        if absorbed is None:
            return values[:, 1 - first :]
        cuts = [first, absorbed.levels, absorbed.levels + absorbed.span.start]
        base, levels, before, after = np.split(values, cuts, axis=1)
        return np.hstack([base, before, levels, after])

    def _parameters(self) -> dict[str, Column]:
        fit = self._fit
        with np.errstate(over="ignore"):
            variance = fit.spread.second_moment * (fit.mean * (1 - self._bounded * fit.mean)) ** 2
        columns = {"n": fit.n, "mean": fit.mean, "variance": variance}
        named = zip(self.coefficient_names, self._delta().T, strict=True)
        shown = self._layout.covariate_names
        return columns | {f"delta[{name}]": each for name, each in named if shown}

    def _coefficients(self) -> Counts:
        return np.asarray(self._fit.kept.sum(1))

    def _facts(self) -> list[Fact]:
        kept = self._in_order(self._fit.kept)[:, int(self._layout.intercept) :]
        family = "binomial counts (logistic)" if self._bounded else "Poisson counts (log-linear)"
        return [("family", family), *facts.facts(self._layout, self._fit, self._parameters(), kept)]

    def _cautions(self) -> list[str]:
        return facts.cautions(self._layout, self._fit, self._bounded, self._format_1 is not None)

    def _state(self) -> dict[str, Any]:
        fit = self._fit
        return {
            "options": fit.given._asdict(),
            "rows": {"usable": fit.n, "by_status": fit.statuses},
            "baseline": {"mean": fit.mean, "kept": fit.kept} | fit.baseline._asdict(),
            "covariates": fit.scale._asdict(),
            "spread": fit.spread._asdict(),
            "format_1": self._format_1 and self._format_1.state,
        }

    @classmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        line, given = state["baseline"], CountOptions(**state["options"])
        spread, scale = Spread(**state["spread"]), Scale(**state["covariates"])
        baseline = Baseline(line["coefficients"], line["covariance"])
        n, statuses = state["rows"]["usable"], state["rows"]["by_status"]
        fit = Fit(given, n, statuses, line["mean"], scale, line["kept"], baseline, spread)
        reader = cls._reader(layout)
        shape = layout.group_count, reader.levels, *[1 + len(reader.scale.unit)] * 2
        lengths = {len(each) for each in (n, fit.mean, *baseline, *spread)}
        if lengths != {layout.group_count} or baseline.covariance.shape != shape:
            raise ValueError("the parameters do not match the groups and covariates")
        format_1 = state["format_1"] and Format1Ends(n, cls._bounded, **state["format_1"])
        return cls(layout, _fit=fit, _format_1=format_1)

    @classmethod
    def _from_format_1(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        n, mean, bounded = state["n"], state["mean"], cls._bounded
        ends = Format1Ends(n, bounded, mean, state["guarded"], state["common"])
        with np.errstate(all="ignore"):
            scale = mean * (1 - mean) if bounded else 1
            moment = np.maximum(state["dispersion"], LEAST_SPREAD) / scale
            spread = Spread.given(np.where(ends.fitted, moment, np.nan), state["guarded"] / scale)
            baseline = Baseline(link(mean, bounded)[:, None, None], np.zeros((len(n), 1, 1, 1)))
        given = CountOptions(state["given_mean"], state["given_variance"])
        kept = np.full((len(n), 1), given.mean is None)
        fit = Fit(
            given, n, state["statuses"], mean, cls._reader(layout).scale, kept, baseline, spread
        )
        return cls._from_state(layout, cls(layout, _fit=fit, _format_1=ends)._state())

    def _bind(self, inputs: Inputs) -> tuple[Rows, Origin]:
        """New rows may have an exposure or a dispersion where the fitted ones had none."""
        layout, columns = self._layout, {role: getattr(inputs.values, role) for role in self._roles}
        for role, column in columns.items():
            layout = layout if column is None or role in layout.roles else layout.with_role(role)
        return bind(layout, columns, inputs.X, data=inputs.data, by=inputs.by)

    def _read(self, rows: Rows) -> tuple[Statuses, Sample, Mask]:
        """Also marks the rows to which the fit applies."""
        status, sample = self._reader(self._layout, self._fit.scale).read(rows)
        fitted = (~np.isnan(self._fit.spread.second_moment)).take(sample.group)
        fitted &= rows.unseen is None or ~rows.unseen
        status[(status == Status.OK.value) & ~fitted] = Status.UNSHRUNK
        fitted &= (status == Status.OK.value) | (status == Status.NO_INFORMATION.value)
        return status, sample, fitted

    def _prior(self, sample: Sample) -> intervals.Prior:
        fit, bounded = self._fit, self._bounded
        with np.errstate(over="ignore", invalid="ignore"):
            rate, slope, information, variance = fit.baseline.at(sample, bounded, fit.scale.extent)
            moments = fit.spread.at(information, variance, sample.group)
        return intervals.Prior(rate, slope, information, *moments, self._bounded)

    def _moments(self, rows: Rows) -> Moments:
        _, sample, fitted = self._read(rows)
        sample, found = sample.take(where(fitted)), np.full((3, rows.size), np.nan)
        rate, slope, _, moment, *_ = self._prior(sample)
        # The mean of the rate, or of rate * (1 - rate).
        noise = slope * np.maximum(1 - self._bounded * moment * slope, 0.1)
        with np.errstate(divide="ignore"):
            found[:, fitted] = rate, np.sqrt(noise / sample.size), np.sqrt(moment) * slope
        return Moments(*found)

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        alpha, method, size = settings
        tally = self._score_levels(rows, np.broadcast_to(alpha, rows.size), method, scores)
        if size > MOST_ROWS_COMPARED:
            return tally
        sample = self._read(rows)[1].take(where(scores.status == Status.OK.value))
        with np.errstate(over="ignore", invalid="ignore"):
            lower, upper = intervals.classical(sample, alpha, self._bounded)
            return tally._replace(unshrunk_half_length=float(np.sum(upper - lower)) / 2)

    def _score_selected(self, rows: Rows, alpha: float, levels: Floats, scores: Scores) -> Tally:
        if self._format_1:
            return super()._score_selected(rows, alpha, levels, scores)
        return self._score_levels(rows, levels, "robust", scores)

    def _score_levels(self, rows: Rows, levels: Floats, method: str, scores: Scores) -> Tally:
        """Only the robust method may have more than one level."""
        for block in rows.replace(start=0).chunks(min(rows.chunk_length, BLOCK_ROWS)):
            part = scores.part(block.start, block.size)
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                self._fill(block, levels[block.start : block.start + block.size], method, part)
        return Tally.of(scores)

    def _fill(self, rows: Rows, alpha: Floats, method: str, scores: Scores) -> None:
        def put(index: Any, *columns: Any) -> None:
            for output, values in zip(scores.floats(), columns, strict=True):
                output[index] = values

        status, sample, fitted = self._read(rows)
        scores.status[:] = status
        shrunk = (status == Status.OK.value) & (method != "unshrunk")
        if shrunk.any():
            index = where(shrunk)
            put(index, *self._shrink(sample.take(index), alpha[index], method))
        if shrunk.all():
            return
        put(~shrunk, *[np.nan] * 4)
        raw = ((status == Status.OK.value) | (status == Status.UNSHRUNK.value)) & ~shrunk
        for level in np.unique(alpha[raw]):
            same = sample.take(index := where(raw & (alpha == level)))
            put(index, same.y / same.size, *intervals.classical(same, level, self._bounded), 1)
        blank = status == Status.NO_INFORMATION.value
        # A group that has no fit can still offer its pooled rate.
        rate = self._fit.mean[sample.group]
        rate[rows.unseen is not None and rows.unseen] = np.nan
        put(blank, rate[blank], 0, self._ceiling, 0 * rate[blank])
        prior = self._prior(sample.take(known := blank & fitted))
        sd = np.sqrt(prior.allowance) * prior.slope * (np.nan if method == "unshrunk" else 1)
        ends = intervals.without_counts(prior.rate, sd, alpha[known], self._ceiling)
        put(known, prior.rate, *ends, 0)

    def _shrink(self, sample: Sample, alpha: Floats, method: str) -> tuple[Floats, ...]:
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
            lower, upper = intervals.robust(sample, prior, alpha, estimate, total)
        return estimate, np.fmin(lower, estimate), np.fmax(upper, estimate), sample.size / total
