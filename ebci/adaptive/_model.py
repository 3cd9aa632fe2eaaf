"""The fitted adaptive models. Each holds a linear model, which answers where no prior does."""

from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np

from ebci._base.contract import Listed, Moments
from ebci._base.model import BaseModel, Inputs
from ebci._base.passes import Source
from ebci._base.summary import Fact, figure
from ebci._families import model_class
from ebci._inputs import Layout, Origin
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.types import Codes, Column, Counts, Floats, Mask
from ebci.adaptive._calibration import least_margin
from ebci.adaptive._cells import Cells, gather
from ebci.adaptive._fit import ALPHA, ROWS_PER_COEFFICIENT, Group, enough_rows, fit_priors
from ebci.adaptive._likelihoods import Binomial, Normal, Poisson
from ebci.adaptive._lists import listed_rows
from ebci.adaptive._mixture import Mixture
from ebci.adaptive._posterior import Posterior, Prior
from ebci.adaptive._scorer import REACH, Scorer, scorable

_SAVED: tuple[str, ...] = "baseline_shift", "gamma", "least_error", "greatest_error"
_SAVED += "margin_error_cap", "centres", "widths", "weights", "margin", "cells"


def _by_group(group: Codes, rows: Counts) -> Iterator[tuple[int, Counts]]:
    """Each group that some of these positions belong to, and those positions."""
    rows = rows[np.argsort(group[rows], kind="stable")]
    parts = np.split(rows, np.flatnonzero(np.diff(group[rows])) + 1)
    return ((int(group[part[0]]), part) for part in parts if part.size)


class AdaptiveModel(BaseModel):
    """A fitted model, as `ebci.adaptive.fit` and `ebci.load` return it. It cannot be changed.

    With `by`, each attribute has one entry per group, in the order of `to_frame()`.

    Attributes
    ----------
    linear : Model
        The linear model of the same rows, or for counts that of their own family. Its `delta` holds
        the coefficients of any covariates.
    """

    family = "adaptive"
    _likelihood: ClassVar[Normal] = Normal()
    _roles, _rules = ("y", "se", "df"), model_class("normal")._rules
    _title = ", adaptive"
    _posterior_columns = ("sd", "lfsr")

    linear: Any
    _groups: dict[int, Group]
    _overstated: Mask

    def __init__(self, linear: Any, groups: dict[int, Group], overstated: Mask) -> None:
        super().__init__(linear._layout, linear=linear, _groups=groups, _overstated=overstated)

    @classmethod
    def _fit_source(cls, source: Source, layout: Layout, options: Any, flag: bool) -> Self:
        kind = model_class(cls._likelihood.family)
        linear = kind._fit_source(source, layout, kind._options_type(), flag)
        return cls(linear, *fit_priors(source, cls._likelihood, linear))

    def _state(self) -> dict[str, Any]:
        priors = {
            str(code): dict(zip(_SAVED, (*m[1:6], *m.lines, margin, cells._asdict()), strict=True))
            for code, (m, cells, margin) in self._groups.items()
        }
        overstated = {"errors_overstated": self._overstated}
        return {"linear": self.linear._state(), **overstated, "priors_by_group": priors}

    @classmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        groups = {}
        for code, prior in state["priors_by_group"].items():
            *numbers, centres, widths, weights, margin, cells = (prior[name] for name in _SAVED)
            mixture = Mixture._make(
                [cls._likelihood.code, *numbers, np.array([centres, widths, weights])]
            )
            groups[int(code)] = Group(mixture, Cells(**cells), margin)
        linear = model_class(cls._likelihood.family)._from_state(layout, state["linear"])
        return cls(linear, groups, state["errors_overstated"])

    @property
    def n(self) -> Any:
        """The number of usable rows in the fit."""
        return self.linear.n

    @property
    def adaptive(self) -> Any:
        """Whether the fitted prior gives the estimates and intervals. If not, `linear` does."""
        return self._by_group(self._parameters()["adaptive"])

    @property
    def null_share(self) -> Any:
        """The share of the effects that may be exactly zero; NaN without a fitted prior."""
        return self._by_group(self._each_group(self._with_null, "null_share"))

    @cached_property
    def prior(self) -> Any:
        """The effects' distribution: the fitted `Prior`, or else the linear model's normal law.

        A group that was not fitted at all has None.
        """
        shift, sd = self._anchors
        if self._likelihood.code:  # the delta method, by a central difference
            mean, step = np.ravel(self.linear.mean), np.sqrt(np.ravel(self.linear.variance)) / 100
            lower, shift, upper = (self._likelihood.stabilise(mean + k * step) for k in (-1, 0, 1))
            sd = 50 * (upper - lower)
        laws = [np.c_[[at, each, 1]] for at, each in zip(shift, sd, strict=True)]
        for code, (mixture, cells, _) in self._groups.items():
            unit = mixture.unit(cells.quantile(cells.error, 0.5))
            laws[code] = mixture.lines[:, 1:-1] * np.c_[[unit, unit, 1]]
            laws[code][0] += cells.mean(cells.baseline)
        priors = tuple(Prior(self._likelihood, law) if law[1, 0] > 0 else None for law in laws)
        return priors if self._layout.grouped else priors[0]

    def _each_group(self, groups: Mapping[int, Any], attribute: str) -> Floats:
        """That attribute of each group, and NaN for those that are left out."""
        values = np.full(self._layout.group_count, np.nan)
        values[list(groups)] = list(map(attrgetter(attribute), groups.values()))
        return values

    @cached_property
    def _anchors(self) -> tuple[Floats, Floats]:
        return self._likelihood.anchors(self.linear)

    @cached_property
    def _chosen(self) -> dict[int, Group]:
        """The groups whose prior gives the estimates and intervals."""
        return {code: group for code, group in self._groups.items() if group.margin >= 0}

    @cached_property
    def _shift(self) -> Floats:
        own = self._each_group(self._chosen, "mixture.shift")
        return np.where(np.isnan(own), self._anchors[0], own)

    @cached_property
    def _with_null(self) -> dict[int, Mixture]:
        """The priors for probabilities. A rate is seldom exactly zero, so counts need no others."""
        return {
            code: mixture if self._likelihood.code else mixture.with_point_mass(cells)
            for code, (mixture, cells, _) in self._groups.items()
        }

    @cached_property
    def _scorer(self) -> Any:
        """A function of alpha, which remembers its last few calibrations."""
        chosen, count = self._chosen.items(), self._layout.group_count

        def calibrated(alpha: float) -> Scorer:
            margins = {
                code: (mixture, margin if alpha == ALPHA else least_margin(mixture, cells, alpha))
                for code, (mixture, cells, margin) in chosen
            }
            return Scorer(margins, count, alpha)

        return lru_cache(8)(calibrated)

    def _bind(self, inputs: Inputs) -> tuple[Rows, Origin]:
        return self.linear._bind(inputs)  # type: ignore[no-any-return]

    def _score_with(self, scorer: Scorer, rows: Rows, scores: Scores, rest: Any) -> Tally:
        """`rest(positions, scores)` scores the rows to which no prior applies."""
        # Covariates and df need temporary arrays, which short blocks keep in the cache.
        tally, plain = Tally(), not rows.factors and rows.values.df is None
        for block in rows.replace(start=0).chunks(rows.size if plain else 1 << 14):
            part = scores.part(block.start, block.size)
            tally += scorer.score(self._likelihood.read(self.linear, block), part)
        if self._likelihood.code:
            for column in scores[:3]:
                column[:] = self._likelihood.restore(column)
            tally = Tally.of(scores)._replace(statuses=tally.statuses)
        if tally.statuses[0] < rows.size:
            others = np.flatnonzero(scores.status)
            tally += rest(others, part := Scores.empty(others.size))
            scores.put(others, part)
        return tally

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        def rest(others: Counts, part: Scores) -> Any:
            return self.linear._score_chunk(rows.take(others), settings, part)

        if settings.method != "robust" or not self._chosen:
            return self.linear._score_chunk(rows, settings, scores)  # type: ignore[no-any-return]
        return self._score_with(self._scorer(settings.alpha), rows, scores, rest)

    def _score_selected(self, rows: Rows, alpha: float, levels: Floats, scores: Scores) -> Tally:
        def rest(others: Counts, part: Scores) -> Any:
            return self.linear._score_selected(rows.take(others), alpha, levels[others], part)

        shift = self._each_group(self._groups, "mixture.shift")
        sample, margins = self._likelihood.read(self.linear, rows), {}
        for code, picked in gather(sample, shift, self._anchors[1]).by_group().items():
            mixture, cells, _ = self._groups[code]
            expected = levels.min() / alpha * cells.rows.sum()
            margins[code] = mixture, least_margin(mixture, cells, alpha, picked, expected)
        return self._score_with(Scorer(margins, len(shift), alpha), rows, scores, rest)

    def _list(
        self, rows: Rows, side: str, thresholds: Floats, alpha: float, within_groups: bool
    ) -> Listed | None:
        sample = self._likelihood.read(self.linear, rows)
        limit, shift = self._likelihood.stabilise(thresholds), self._shift[sample.group]
        sample = sample._replace(baseline=sample.baseline + shift)
        # A baseline that a few rows fix follows their noise, and then says little of their effects.
        shrunk = ROWS_PER_COEFFICIENT * self._coefficients().sum() <= np.sum(self.n)
        known = scorable(sample._replace(baseline=limit), 0, 1e300) & (sample.group >= 0)
        usable = np.flatnonzero(known)
        level = np.zeros(rows.size)
        for _, pool in _by_group(sample.group, usable) if within_groups else [(0, usable)]:
            own = limit[pool] if limit.ndim else limit
            found = listed_rows(self._likelihood.code, sample.take(pool), own, side, alpha, shrunk)
            if found is None:
                return None
            level[pool[found]] = alpha * len(found) / len(pool)
        listed = np.flatnonzero(level)
        scores = Scores.empty(len(listed))
        self._score_selected(rows.take(listed), alpha, level[listed], scores)
        level[np.isin(sample.group, list(self._groups))] = alpha
        return Listed(listed, scores, level[listed])

    @np.errstate(all="ignore")
    def _posterior(self, rows: Rows) -> Posterior:
        sample, scores = self._likelihood.read(self.linear, rows), Scores.empty(rows.size)
        self._score_chunk(rows, Settings(ALPHA, "robust", rows.size), scores)
        mean, lower, upper = map(self._likelihood.stabilise, scores[:3])
        sd = np.sqrt(scores.shrinkage) * sample.error
        if not self._likelihood.code:
            sd = np.where(np.isinf(sample.error), self.linear._moments(rows).spread, sd)
        sd = np.where(sd > 0, sd, (upper - lower) / 3.92)
        with_prior = np.flatnonzero(np.isin(sample.group, list(self._groups)))
        y, error = sample.y.copy(), sample.error.copy()
        sample, mixtures = sample._replace(y=y, error=error), []
        for code, own in _by_group(sample.group, with_prior):
            mixture = self._with_null[code]
            # A row that says next to nothing has the prior itself, as would a vague baseline value.
            blank = (error[own] > REACH * mixture.high) & (scores.shrinkage[own] < 0.01)
            y[own[blank]] = sample.take(own[blank]).baseline + mixture.shift
            error[own[blank]] = 1e3 * self._anchors[1][code]
            largest = np.where(blank, np.inf, mixture.high)
            mixtures.append((mixture, own[scorable(sample.take(own), mixture.shift, largest)]))
        return Posterior(self._likelihood, sample, mixtures, mean, sd)

    def _moments(self, rows: Rows) -> Moments:
        baseline, error, spread = self.linear._moments(rows)
        moved = self._shift - self._anchors[0]
        return Moments(baseline + moved[rows.group_codes()], error, spread)

    def _error_df(self, rows: Rows) -> Any:
        return self.linear._error_df(rows)

    def _coefficients(self) -> Counts:
        return np.asarray(self.linear._coefficients())

    def _parameters(self) -> dict[str, Column]:
        margin = self._each_group(self._chosen, "margin")
        gamma = self._each_group(self._chosen, "mixture.power")
        columns = {"n": np.ravel(self.n), "adaptive": margin >= 0, "margin": margin, "gamma": gamma}
        if not self._layout.covariate_names:
            columns["baseline"] = self._likelihood.restore(self._shift)
        return columns

    def _facts(self) -> list[Fact]:
        if not self._chosen:
            return list(self.linear._facts())
        values = self._parameters()
        shared = "fitted on", "baseline", "coefficients", "dropped"
        facts = {name: text for name, text in self.linear._facts() if name in shared}
        if "baseline" in values:
            facts["baseline"] = figure(values["baseline"])
        margin, gamma = figure(values["margin"]), figure(values["gamma"])
        return [
            *facts.items(),
            ("margin", f"{margin}; the allowance, in standard errors, for doubt about the prior"),
            ("gamma", f"{gamma}; the effects' spread grows as this power of the standard error"),
        ]

    def _cautions(self) -> list[str]:
        linear, small, cautions = ~self._parameters()["adaptive"], ~enough_rows(self.linear), []
        for groups, reason in (
            (small, "there are too few rows to fit a prior"),
            (linear & ~small & ~self._overstated, "a fitted prior would not shorten them"),
            (self._overstated, "the estimates vary less than their errors allow"),
        ):
            if groups.any():
                where = f" in {groups.sum():,} of {len(groups):,} groups" * self._layout.grouped
                note = f"The linear model gives the estimates and intervals{where}"
                cautions.append(f"{note}, since {reason}.")
        return [*cautions, "Probabilities and ranks take the fitted prior as true."]


class AdaptivePoissonModel(AdaptiveModel):
    """The adaptive model of counts over exposures. Its results are rates."""

    family, _likelihood, _ratio = "adaptive_poisson", Poisson(), "Rate"
    _roles, _rules = ("counts", "exposure", "dispersion"), model_class("poisson")._rules


class AdaptiveBinomialModel(AdaptiveModel):
    """The adaptive model of successes out of trials. Its results are proportions."""

    family, _likelihood, _ratio, _ceiling = "adaptive_binomial", Binomial(), "Proportion", 1.0
    _roles, _rules = ("successes", "trials", "dispersion"), model_class("binomial")._rules
