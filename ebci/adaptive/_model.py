"""The fitted adaptive models. Each holds a linear model, which answers where no prior does."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from ebci._backend import core, mixture as kernel
from ebci._base.contract import Listed, Moments
from ebci._base.model import BaseModel
from ebci._base.passes import Source
from ebci._base.summary import Fact, figure
from ebci._families import model_class
from ebci._inputs import Layout
from ebci._utils.rows import MISSING_GROUP, Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.types import Column, Counts, Floats
from ebci.adaptive._calibration import least_margin
from ebci.adaptive._cells import Cells, CellSums, by_code
from ebci.adaptive._fit import ALPHA, ROWS_PER_COEFFICIENT, Fit, Group, enough_rows, fit_priors
from ebci.adaptive._likelihoods import Binomial, Normal, Poisson
from ebci.adaptive._lists import listed_rows
from ebci.adaptive._mixture import Mixture
from ebci.adaptive._posterior import Posterior, Prior

# A saved file's names for the fields of a `Group`, with those of its mixture spelt out.
_SAVED: tuple[str, ...] = "baseline_shift", "gamma", "least_error", "greatest_error"
_SAVED += "margin_error_cap", "centres", "widths", "weights", "margin", "cells"
BLOCK_ROWS = 1 << 16  # so that a block's temporary arrays stay in the processor's cache


class AdaptiveModel(BaseModel):
    """A fitted model, as `ebci.adaptive.fit` and `ebci.load` return it. It cannot be changed.

    With `by`, each attribute has one entry per group, in the order of `to_frame()`.

    Attributes
    ----------
    linear : Model
        The linear model of the same rows, or for counts that of their own family.
    regression : Model
        The same, but fitted without any wild rows. Its `delta` holds the coefficients of the
        covariates in the baseline of the prior.
    """

    family = "adaptive"
    _likelihood_type: ClassVar[type[Normal]] = Normal
    _roles, _rules = ("y", "se", "df"), model_class("normal")._rules
    _title = ", adaptive"
    _posterior_columns = ("sd", "lfsr")

    linear: Any
    regression: Any
    _fit: Fit
    _likelihood: Normal
    _groups: dict[int, Group]
    _chosen: dict[int, Group]
    """The groups whose prior gives the estimates and intervals."""

    def __init__(self, fit: Fit) -> None:
        plain, trimmed, groups, _ = fit
        chosen = {code: group for code, group in groups.items() if group.margin >= 0}
        super().__init__(plain.linear._layout, linear=plain.linear, regression=trimmed.linear)
        self.__dict__.update(_fit=fit, _likelihood=trimmed, _groups=groups, _chosen=chosen)

    @classmethod
    def _fit_source(cls, source: Source, layout: Layout, options: Any, flag: bool) -> Self:
        return cls(fit_priors(source, cls._likelihood_type.fit(source, layout, flag)))

    def _state(self) -> dict[str, Any]:
        plain, trimmed, groups, overstated = self._fit
        state = {"linear": self.linear._state(), "errors_overstated": overstated}
        state["priors_by_group"] = {
            str(code): dict(zip(_SAVED, (*m[1:6], *m.lines, margin, cells._asdict()), strict=True))
            for code, (m, cells, margin) in groups.items()
        }
        if "offset" in self._layout.roles:
            state["uses_offset"] = plain.uses_offset
        return state if trimmed is plain else state | {"regression": self.regression._state()}

    @classmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        groups, likelihood = {}, cls._likelihood_type
        for code, prior in state["priors_by_group"].items():
            *numbers, centres, widths, weights, margin, cells = (prior[name] for name in _SAVED)
            lines = np.array([centres, widths, weights])
            mixture = Mixture._make([likelihood.code, *numbers, lines])
            groups[int(code)] = Group(mixture, Cells(**cells), margin)
        read = model_class(likelihood.family)._from_state
        plain = likelihood(read(layout, state["linear"]))
        trimmed = likelihood(read(layout, state["regression"])) if "regression" in state else plain
        plain.uses_offset = trimmed.uses_offset = state.get("uses_offset", False)
        return cls(Fit(plain, trimmed, groups, state["errors_overstated"]))

    @property
    def adaptive(self) -> Any:
        """Whether the fitted prior gives the estimates and intervals. If not, `linear` does."""
        return self._by_group(self._parameters()["adaptive"])

    @property
    def null_share(self) -> Any:
        """The share of the effects that may be exactly zero; NaN without a fitted prior."""
        shares = {code: mixture.lines[2, 0] for code, mixture in self._probability_priors.items()}
        return self._by_group(by_code(shares, self._layout.group_count))

    @cached_property
    def prior(self) -> Any:
        """The effects' distribution: the fitted `Prior`, or else the linear model's normal law.

        A group that was not fitted at all has None.
        """
        laws = [np.c_[[mean, sd, 1]] for mean, sd in np.c_[self._fit.plain.normal_law()]]
        for code, (mixture, cells, _) in self._groups.items():
            unit = mixture.unit(cells.quantile(cells.error, 0.5))
            laws[code] = mixture.lines[:, 1:-1] * np.c_[[unit, unit, 1]]
            laws[code][0] += cells.mean(cells.baseline)
        priors = tuple(Prior(self._likelihood, law) if law[1, 0] > 0 else None for law in laws)
        return priors if self._layout.grouped else priors[0]

    def _of_priors(self, name: str, groups: Mapping[int, Group], others: Any = np.nan) -> Floats:
        """That attribute of each group's mixture, and `others` for the groups that are left out."""
        values = {code: getattr(group.mixture, name) for code, group in groups.items()}
        return by_code(values, self._layout.group_count, others)

    @cached_property
    def _probability_priors(self) -> dict[int, Mixture]:
        """The priors for probabilities. A rate is seldom exactly zero, so counts need no others."""
        return {
            code: mixture if self._likelihood.of_counts else mixture.with_point_mass(cells)
            for code, (mixture, cells, _) in self._groups.items()
        }

    @cached_property
    def _scorer(self) -> Callable[[float], Any]:
        """From alpha to a scorer of the chosen groups. It remembers the last few."""
        chosen, count = self._chosen.items(), self._layout.group_count

        def calibrated(alpha: float) -> "kernel.Scorer":
            margins = {
                code: (mixture, margin if alpha == ALPHA else least_margin(mixture, cells, alpha))
                for code, (mixture, cells, margin) in chosen
            }
            return kernel.Scorer(margins, count, core.z_value(alpha))

        return lru_cache(8)(calibrated)

    def _score_with(
        self, scorer: "kernel.Scorer", rows: Rows, alpha: float, scores: Scores, rest: Any
    ) -> Tally:
        """Score by the priors, and call `rest(positions, scores)` for the rows that have none."""
        sums = np.zeros(3)
        for block in rows.replace(start=0).chunks(BLOCK_ROWS):
            sums += scorer.score(self._likelihood.read(block), scores.part(block.start, block.size))
        others = np.flatnonzero(scores.status.view(bool))
        statuses = rows.size - others.size, *Tally().statuses[1:]
        tally = Tally(statuses, *(sums * [1, 1, core.z_value(alpha)]).tolist())
        if self._likelihood.of_counts:
            for column in scores[:3]:
                column[:] = self._likelihood.restore(column)
            tally = Tally.of(scores)._replace(statuses=statuses)
        if others.size:
            tally += rest(others, part := Scores.empty(others.size))
            scores.put(others, part)
        return tally

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        def rest(others: Counts, part: Scores) -> Any:
            return self.linear._score_chunk(rows.take(others), settings, part)

        if settings.method != "robust" or not self._chosen:
            return self.linear._score_chunk(rows, settings, scores)  # type: ignore[no-any-return]
        return self._score_with(self._scorer(settings.alpha), rows, settings.alpha, scores, rest)

    def _sum_selected(self, rows: Rows) -> CellSums:
        return self._likelihood.cells(rows, self._of_priors("shift", self._groups))

    def _score_selected(
        self, rows: Rows, alpha: float, levels: Floats, scores: Scores, sums: CellSums | None = None
    ) -> Tally:
        def rest(others: Counts, part: Scores) -> Any:
            return self.linear._score_selected(rows.take(others), alpha, levels[others], part)

        sample, margins = self._likelihood.read(rows), {}
        picked = (sums or self._sum_selected(rows)).by_group()
        for code, own in sample.by_group(np.flatnonzero(sample.usable(0.0))):
            if code in picked:
                mixture, cells, _ = self._groups[code]
                expected = levels[own[0]] / alpha * cells.rows.sum()
                margins[code] = mixture, least_margin(mixture, cells, alpha, picked[code], expected)
        scorer = kernel.Scorer(margins, self._layout.group_count, core.z_value(alpha))
        return self._score_with(scorer, rows, alpha, scores, rest)

    def _list(
        self, rows: Rows, side: str, thresholds: Floats, alpha: float, within_groups: bool
    ) -> Listed | None:
        limit = self._likelihood.stabilise(thresholds)
        sample = self._likelihood.read_for_list(rows, limit)
        shift = self._of_priors("shift", self._chosen, self._likelihood.shift)[sample.group]
        sample = sample._replace(baseline=sample.baseline + shift)
        # A baseline that a few rows fix follows their noise, and then says little of their effects.
        shrunk = ROWS_PER_COEFFICIENT * self._coefficients().sum() <= np.sum(self.n)
        usable = np.flatnonzero(sample._replace(baseline=limit).usable(0.0))
        level = np.zeros(rows.size)
        for _, pool in sample.by_group(usable) if within_groups else [(0, usable)]:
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
        sample, scores = self._likelihood.read(rows), Scores.empty(rows.size)
        self._score_chunk(rows, Settings(ALPHA, "robust", rows.size), scores)
        mean, lower, upper = map(self._likelihood.stabilise, scores[:3])
        sd = np.sqrt(scores.shrinkage) * sample.error
        if not self._likelihood.of_counts:
            sd = np.where(np.isinf(sample.error), self.linear._moments(rows).spread, sd)
        sd = np.where(sd > 0, sd, (upper - lower) / 3.92)
        shift = self._of_priors("shift", self._groups)[sample.group]
        beyond = sample.error > self._of_priors("largest_error", self._groups)[sample.group]
        # A row that says next to nothing has the prior itself, as would a vague baseline value.
        blank = beyond & (scores.shrinkage < 0.01)
        sample = sample._replace(
            y=np.where(blank, sample.baseline + shift, sample.y),
            error=np.where(blank, 1e3 * self._likelihood.unit[sample.group], sample.error),
        )
        group = np.where(sample.usable(shift) & (blank | ~beyond), sample.group, MISSING_GROUP)
        sample = sample._replace(group=group)
        return Posterior(self._likelihood, sample, self._probability_priors, mean, sd)

    def _moments(self, rows: Rows) -> Moments:
        """The linear model's, but with the prior's baseline where the prior gives the estimates."""
        plain: Moments = self.linear._moments(rows)
        trimmed = plain if self.regression is self.linear else self.regression._moments(rows)
        moved = self._of_priors("shift", self._chosen) - self._likelihood.shift
        baseline = trimmed.baseline + moved[rows.group_codes()]
        return plain._replace(baseline=np.where(np.isnan(baseline), plain.baseline, baseline))

    def _coefficients(self) -> Counts:
        return np.asarray(self.linear._coefficients())

    def _parameters(self) -> dict[str, Column]:
        margin = by_code({k: g.margin for k, g in self._groups.items()}, self._layout.group_count)
        columns = {"n": np.ravel(self.linear.n), "adaptive": margin >= 0, "margin": margin}
        columns["gamma"] = self._of_priors("power", self._chosen)
        if not self._layout.covariate_names:
            shift = self._of_priors("shift", self._chosen, self._fit.plain.shift)
            columns["baseline"] = self._likelihood.restore(shift)
        return columns

    def _facts(self) -> list[Fact]:
        if not self._chosen:
            return list(self.linear._facts())
        values = self._parameters()
        shared = "fitted on", "baseline", "coefficients", "dropped"
        facts = {name: text for name, text in self.regression._facts() if name in shared}
        if wild := np.sum(self.n - self.regression.n):
            facts["fitted on"] = dict(self.linear._facts())["fitted on"]
            facts["wild rows"] = f"{wild:,}, which the fit of the baseline leaves out"
        if "baseline" in values:
            facts["baseline"] = figure(values["baseline"]) + " + offset" * (
                "offset" in self._layout.roles
            )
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
            (linear & ~small & ~self._fit.overstated, "a fitted prior would not shorten them"),
            (self._fit.overstated, "the estimates vary less than their errors allow"),
        ):
            if groups.any():
                where = f" in {groups.sum():,} of {len(groups):,} groups" * self._layout.grouped
                note = f"The linear model gives the estimates and intervals{where}"
                cautions.append(f"{note}, since {reason}.")
        if not self._chosen:
            cautions += [each for each in self.linear._cautions() if "ebci.adaptive" not in each]
        return [*cautions, "Probabilities and ranks take the fitted prior as true."]


class AdaptivePoissonModel(AdaptiveModel):
    """The adaptive model of counts over exposures. Its results are rates."""

    family, _likelihood_type, _ratio = "adaptive_poisson", Poisson, "Rate"
    _roles, _rules = ("counts", "exposure", "dispersion"), model_class("poisson")._rules


class AdaptiveBinomialModel(AdaptiveModel):
    """The adaptive model of successes out of trials. Its results are proportions."""

    family, _likelihood_type, _ratio, _ceiling = "adaptive_binomial", Binomial, "Proportion", 1.0
    _roles, _rules = ("successes", "trials", "dispersion"), model_class("binomial")._rules
