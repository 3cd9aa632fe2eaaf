"""The fitted adaptive models."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ebci._backend import core
from ebci._base.contract import Listed, Moments
from ebci._base.model import BaseModel
from ebci._base.passes import Source
from ebci._base.summary import Fact, figure
from ebci._inputs import Layout
from ebci._linear.model import Model
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.status import Status
from ebci._utils.types import Codes, Column, Counts, Floats, Mask
from ebci.adaptive import _state,_calibration
from ebci.adaptive._calibration import least_margin
from ebci.adaptive._cells import Sample, gather
from ebci.adaptive._fit import (
    ALPHA,
    Estimates,
    Fit,
    fit_priors,
    linear_shift,
    linear_unit,
    read_sample,
)
from ebci.adaptive._likelihoods import Binomial, Normal, Poisson
from ebci.adaptive._lists import listed_rows
from ebci.adaptive._mixture import Mixture
from ebci.adaptive._posterior import Posterior, Prior
from ebci.adaptive._scorer import Scorer

LEVELS_KEPT = 8


def _by_group(group: Codes, rows: Counts) -> Iterator[tuple[int, Counts]]:
    """Each group that some of these positions belong to, and those positions."""
    rows = rows[np.argsort(group[rows], kind="stable")]
    parts = np.split(rows, np.flatnonzero(np.diff(group[rows])) + 1)
    return ((int(group[part[0]]), part) for part in parts if part.size)


class AdaptiveModel(BaseModel):
    """A fitted model, as `ebci.adaptive.fit` and `ebci.load` return it. It cannot be changed.

    With `by`, each attribute has one entry per group, in the order of `to_frame()`.
    """

    family = "adaptive"
    _likelihood: ClassVar[Normal] = Normal()
    _roles, _rules = _likelihood.roles, _likelihood.rules
    _selection_method = "optimal"
    _title = ", adaptive"
    _posterior_columns = ("sd", "lfsr")

    _linear: Model
    _fit: Fit
    _levels: dict[float, Floats]

    def __init__(self, layout: Layout, linear: Model, fit: Fit) -> None:
        super().__init__(layout, _linear=linear, _fit=fit, _levels={})

    @classmethod
    def _fit_source(cls, source: Source, layout: Layout, options: Any, flag: bool) -> Self:
        estimates = Estimates(source, cls._likelihood, None if flag else layout)
        linear = Model._fit_source(
            estimates, cls._linear_layout(layout), Model._options_type(), flag
        )
        return cls(layout, linear, fit_priors(source, cls._likelihood, linear))

    @classmethod
    def _linear_layout(cls, layout: Layout) -> Layout:
        return layout

    def _state(self) -> dict[str, Any]:
        return {"linear": self._linear._state(), **_state.write(self._fit)}

    @classmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        linear = Model._from_state(cls._linear_layout(layout), state["linear"])
        return cls(layout, linear, _state.read(state, cls._likelihood.code, layout.group_count))

    @property
    def n(self) -> Any:
        """The number of usable rows in the fit."""
        return self._linear.n

    @property
    def adaptive(self) -> Any:
        """Whether the fitted prior gives the intervals. If not, the linear model's are shorter."""
        return self._by_group(self._margin(ALPHA) >= 0)

    @property
    def margin(self) -> Any:
        """What calibration adds to a 95% interval, in standard errors; NaN if not `adaptive`."""
        return self._by_group(self._margin(ALPHA))

    @property
    def null_share(self) -> Any:
        """The share of the effects that may be exactly zero; NaN without a fitted prior."""
        null = np.full(self._layout.group_count, np.nan)
        null[list(self._with_null)] = [m.lines[2, 0] for m in self._with_null.values()]
        return self._by_group(null)

    @property
    def delta(self) -> Floats:
        """The baseline's coefficients, the intercept first. For counts, on the stabilised scale."""
        delta = np.array(self._linear.delta)
        if self._layout.intercept:
            delta[..., 0] += self._by_group(self._shift - linear_shift(self._linear))
        return delta

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """What each entry of `delta` multiplies."""
        return self._linear.coefficient_names

    @cached_property
    def prior(self) -> Any:
        """The fitted distribution of the effects, with `cdf`, `pdf` and `quantile`.

        Where no mixture was fitted it is the linear model's normal law, and for a group that was
        not fitted at all, None.
        """
        priors: list[Prior | None] = []
        for code, (shift, sd) in enumerate(
            zip(self._shift, linear_unit(self._linear), strict=True)
        ):
            lines = np.array([[0], [sd], [1]])
            if code in self._fit.groups:
                mixture, cells, _ = self._fit.groups[code]
                unit = float(mixture.unit(cells.quantile(cells.error, 0.5)))
                shift, lines = (
                    cells.mean(cells.baseline),
                    mixture.lines[:, 1:-1] * np.c_[[unit, unit, 1]],
                )
            priors.append(
                Prior(self._likelihood, lines[2], shift + lines[0], lines[1]) if sd > 0 else None
            )
        return tuple(priors) if self._layout.grouped else priors[0]

    def _each(self, value: Any) -> Floats:
        """A number for each group with a fitted prior, and NaN for the others."""
        values = np.full(self._layout.group_count, np.nan)
        values[list(self._fit.groups)] = [value(group) for group in self._fit.groups.values()]
        return values

    def _margin(self, alpha: float) -> Floats:
        def calibrate(group: Any) -> float:
            mixture, cells, margin = group
            if alpha == ALPHA or np.isnan(margin):
                return float(margin)
            return least_margin(mixture, cells, alpha)

        if (found := self._levels.get(alpha)) is None:
            if len(self._levels) >= LEVELS_KEPT:
                self._levels.clear()
            found = self._levels[alpha] = self._each(calibrate)
        return found

    @cached_property
    def _shift(self) -> Floats:
        shifts = self._each(lambda group: group.mixture.shift)
        return np.where(self._margin(ALPHA) >= 0, shifts, linear_shift(self._linear))

    @cached_property
    def _scorer(self) -> Scorer:
        mixtures = {code: group.mixture for code, group in self._fit.groups.items()}
        return Scorer(self._likelihood.code, mixtures, self._layout.group_count)

    @cached_property
    def _with_null(self) -> dict[int, Mixture]:
        """The priors for probabilities. A rate is seldom exactly zero, so counts need no others."""
        return {
            code: mixture if self._likelihood.code else mixture.with_point_mass(cells)
            for code, (mixture, cells, _) in self._fit.groups.items()
        }

    def _sample(self, rows: Rows) -> Sample:
        return read_sample(self._likelihood, self._linear, rows)

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        tally, others = Tally(), None
        if settings.method == "robust" and np.any((margin := self._margin(settings.alpha)) >= 0):
            others, tally = self._score_by_prior(rows, margin, settings.alpha, scores)
        if others is None:
            return self._score_linearly(rows, settings, scores)
        if others.size:
            part = Scores.empty(others.size)
            tally += self._score_linearly(rows.take(others), settings, part)
            scores.put(others, part)
        return tally

    def _score_by_prior(
        self, rows: Rows, margin: Floats, alpha: float, scores: Scores
    ) -> tuple[Counts, Tally]:
        """Score what rows the priors can, and give the positions of the others."""
        others, shrinkage, half_length, error = self._scorer.score(
            self._sample(rows), margin, alpha, scores
        )
        statuses = (rows.size - len(others), *Tally().statuses[1:])
        return others, Tally(statuses, shrinkage, half_length, core.z_value(alpha) * error)

    def _score_linearly(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        return self._linear._score_chunk(rows, settings, scores)

    def _score_selected(self, rows: Rows, alpha: float, levels: Floats, scores: Scores) -> Tally:
        sample, margin = self._sample(rows), np.full(self._layout.group_count, np.nan)
        shift = self._each(lambda group: group.mixture.shift)
        for code, picked in gather(sample, shift, linear_unit(self._linear)).by_group().items():
            mixture, cells, _ = self._fit.groups[code]
            # If most groups have no row selected, those that do were picked for their flukes.
            expected = levels.min() / alpha * cells.rows.sum()
            slack = _calibration.SEL-np.log(min(expected, 1))
            margin[code] = least_margin(mixture, cells, alpha, picked, slack)
        others, tally = np.arange(rows.size), Tally()
        if np.any(margin >= 0):
            others, tally = self._score_by_prior(rows, margin, alpha, scores)
        part = Scores.empty(others.size)
        tally += super()._score_selected(rows.take(others), alpha, levels[others], part)
        scores.put(others, part)
        return tally

    def _list(
        self, rows: Rows, side: str, thresholds: Floats, alpha: float, within_groups: bool
    ) -> Listed | None:
        sample, limit = self._sample(rows), self._likelihood.stabilise(thresholds)
        shift = self._shift[sample.group] if self._layout.grouped else self._shift[0]
        sample = sample._replace(baseline=sample.baseline + shift)
        with np.errstate(all="ignore"):
            distance = (abs(sample.y - limit) + abs(sample.y - sample.baseline)) / sample.error
        usable = np.flatnonzero(
            (distance < 1e99) & (sample.error > 0) & (sample.error < 1e99) & (sample.group >= 0)
        )
        # A baseline that a few rows fix follows their noise, and then says little of their effects.
        shrunk = bool(50 * self._coefficients().sum() <= np.sum(self.n))
        positions, levels = [], []
        for _, pool in _by_group(sample.group, usable) if within_groups else [(0, usable)]:
            own = limit[pool] if limit.ndim else limit
            found = listed_rows(self._likelihood.code, sample.take(pool), own, side, alpha, shrunk)
            if found is None:
                return None
            positions.append(pool[found])
            levels.append(np.full(len(found), alpha * len(found) / len(pool)))
        if not positions:
            return None
        order = np.argsort(listed := np.concatenate(positions))
        listed, level, scores = (
            listed[order],
            np.concatenate(levels)[order],
            Scores.empty(len(order)),
        )
        if listed.size:
            self._score_selected(rows.take(listed), alpha, level, scores)
        calibrated = np.isin(sample.group[listed], list(self._fit.groups))
        return Listed(listed, scores, np.where(calibrated, alpha, level))

    def _posterior(self, rows: Rows) -> Posterior:
        sample, estimates = self._sample(rows), self._likelihood.estimates(rows, smooth=True)
        scores, row = Scores.empty(rows.size), self._linear._row_moments(estimates)
        self._linear._score_chunk(estimates, Settings(ALPHA, "robust", rows.size), scores)
        mean, w = scores.estimate, scores.shrinkage
        sd = (1 - w) * np.hypot(row.baseline_error, row.spread * np.sqrt(w == 0))
        sd = np.hypot(sd, np.sqrt(w) * np.where(w > 0, row.error, 0))
        sd = np.where(np.isnan(sd), estimates.values.se, sd)
        mixtures, fitted = [], np.ones(rows.size, bool)
        if self._fit.groups:
            margin = self._each(lambda group: 1)
            fitted[self._scorer.score(sample, margin, ALPHA, own := Scores.empty(rows.size))[0]] = (
                False
            )
            mean = np.where(fitted & (self._margin(ALPHA) >= 0)[sample.group], own.estimate, mean)
            for code, positions in _by_group(sample.group, np.flatnonzero(fitted)):
                mixtures.append((self._with_null[code], positions))
        return Posterior(self._likelihood, sample, mixtures, mean, sd)

    def _moments(self, rows: Rows) -> Moments:
        row = self._linear._row_moments(self._likelihood.estimates(rows, smooth=True))
        value = row.baseline + (self._shift - linear_shift(self._linear))[rows.group_codes()]
        slope = self._likelihood.slope(value)
        return Moments(self._likelihood.restore(value), slope * row.error, slope * row.spread)

    def _coefficients(self) -> Counts:
        return self._linear._coefficients()

    def _parameters(self) -> dict[str, Column]:
        names = ("n", "adaptive", "margin")
        columns = {name: np.atleast_1d(getattr(self, name)) for name in names}
        named = zip(self.coefficient_names, np.atleast_2d(self.delta).T, strict=True)
        return columns | {f"delta[{name}]": column for name, column in named}

    def _facts(self) -> list[Fact]:
        adaptive = self._margin(ALPHA) >= 0
        if not adaptive.any():
            return self._linear._facts()
        parameters = self._parameters()
        facts = [("fitted on", f"{np.sum(self.n):,} rows")]
        facts += [(name, figure(parameters[name])) for name in list(parameters)[2:14]]
        power = self._each(lambda group: group.mixture.power)[adaptive]
        return [*facts, ("gamma", figure(power))]

    def _cautions(self) -> list[str]:
        def where(groups: Mask) -> str:
            return (
                f"In {groups.sum():,} of {len(groups):,} groups the"
                if self._layout.grouped
                else "The"
            )

        fit, linear = self._fit, np.isnan(self._margin(ALPHA)) & (linear_unit(self._linear) > 0)
        notes = (
            (
                linear & ~fit.overstated & ~fit.rare,
                "linear model gives the intervals, since a fitted prior would not shorten them.",
            ),
            (
                fit.overstated,
                "estimates vary less than their errors allow, so the linear model gives the intervals.",
            ),
            (
                linear & fit.rare,
                "counts are too few to shrink, so the intervals are the exact ones.",
            ),
        )
        cautions = [f"{where(groups)} {note}" for groups, note in notes if groups.any()]
        return [*cautions, "Probabilities and ranks take the fitted prior as true."]


class AdaptivePoissonModel(AdaptiveModel):
    """The adaptive model of counts over exposures. Its results are rates."""

    family = "adaptive_poisson"
    _likelihood: ClassVar[Poisson] = Poisson()
    _roles, _rules = _likelihood.roles, _likelihood.rules
    _ratio = "Rate"

    @classmethod
    def _linear_layout(cls, layout: Layout) -> Layout:
        return Layout({"y": None, "se": None}, layout.intercept, layout.design, layout.groups)

    def _restore(self, scores: Scores, rows: Any) -> None:
        for column in scores[:3]:
            column[rows] = self._likelihood.restore(column[rows])

    def _score_by_prior(
        self, rows: Rows, margin: Floats, alpha: float, scores: Scores
    ) -> tuple[Counts, Tally]:
        others, _ = super()._score_by_prior(rows, margin, alpha, scores)
        scores.status[others] = Status.MISSING
        self._restore(scores, scores.status == Status.OK.value)
        tally = Tally.of(scores)
        return others, tally._replace(statuses=(tally.statuses[0], *Tally().statuses[1:]))

    def _score_linearly(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        self._linear._score_chunk(self._likelihood.estimates(rows, smooth=True), settings, scores)
        self._restore(scores, slice(None))
        status, present = scores.status, ~np.isin(scores.status, [Status.MISSING, Status.INVALID])
        status[present & self._fit.rare[rows.group_codes()]] = Status.UNSHRUNK
        exact = np.flatnonzero(
            present if settings.method == "unshrunk" else status == Status.UNSHRUNK.value
        )
        if exact.size:
            count, size = self._likelihood.read(rows.take(exact))
            with np.errstate(all="ignore"):
                scores.lower[exact], scores.upper[exact] = self._likelihood.exact(
                    count, size, settings.alpha
                )
                scores.estimate[exact], scores.shrinkage[exact] = count / size, 1
        return Tally.of(scores)


class AdaptiveBinomialModel(AdaptivePoissonModel):
    """The adaptive model of successes out of trials. Its results are proportions."""

    family = "adaptive_binomial"
    _likelihood: ClassVar[Poisson] = Binomial()
    _roles, _rules = _likelihood.roles, _likelihood.rules
    _ratio, _ceiling = "Proportion", 1.0
