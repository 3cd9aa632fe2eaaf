"""The fitted adaptive models. Each holds a linear model, which answers where no prior does."""

from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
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
from ebci.adaptive._fit import ALPHA, ROWS_PER_COEFFICIENT, Group, fit_priors
from ebci.adaptive._likelihoods import Binomial, Normal, Poisson
from ebci.adaptive._lists import listed_rows
from ebci.adaptive._mixture import Mixture
from ebci.adaptive._posterior import Posterior, Prior
from ebci.adaptive._scorer import Scorer, scorable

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
        return self._by_group(
            self._each_group({g: m.lines[2, 0] for g, m in self._with_null.items()})
        )

    @cached_property
    def prior(self) -> Any:
        """The effects' distribution: the fitted `Prior`, or else the linear model's normal law.

        A group that was not fitted at all has None.
        """
        shift, sd = self._likelihood.anchors(self.linear)
        if self._likelihood.code:
            mean, spread = self._likelihood.restore(sd), np.sqrt(np.ravel(self.linear.variance))
            ends = (self._likelihood.stabilise(mean + side * spread / 100) for side in (1, -1))
            shift, sd = sd, 50 * np.subtract(*ends)
        laws = [np.c_[[at, each, 1]] for at, each in zip(shift, sd, strict=True)]
        for code, (mixture, cells, _) in self._groups.items():
            unit = mixture.unit(cells.quantile(cells.error, 0.5))
            laws[code] = mixture.lines[:, 1:-1] * np.c_[[unit, unit, 1]]
            laws[code][0] += cells.mean(cells.baseline)
        priors = tuple(Prior(self._likelihood, law) if law[1, 0] > 0 else None for law in laws)
        return priors if self._layout.grouped else priors[0]

    def _each_group(self, values: Mapping[int, float]) -> Floats:
        """A number for each group, NaN for those that are left out."""
        spread = np.full(self._layout.group_count, np.nan)
        spread[list(values)] = list(values.values())
        return spread

    @cached_property
    def _chosen(self) -> dict[int, Group]:
        return {code: group for code, group in self._groups.items() if group.margin >= 0}

    @cached_property
    def _shift(self) -> Floats:
        own = self._each_group({code: group.mixture.shift for code, group in self._chosen.items()})
        return np.where(np.isnan(own), self._likelihood.anchors(self.linear)[0], own)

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

        shift = self._each_group(
            {code: group.mixture.shift for code, group in self._groups.items()}
        )
        sample, margins = self._likelihood.read(self.linear, rows), {}
        unit = self._likelihood.anchors(self.linear)[1]
        for code, picked in gather(sample, shift, unit).by_group().items():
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
        mixtures = []
        for code, own in _by_group(
            sample.group, np.flatnonzero(np.isin(sample.group, list(self._groups)))
        ):
            mixture = self._with_null[code]
            mixtures.append((mixture, own[scorable(sample.take(own), mixture.shift, mixture.high)]))
        sd = np.where(sd > 0, sd, (upper - lower) / 3.92)
        return Posterior(self._likelihood, sample, mixtures, mean, sd)

    def _moments(self, rows: Rows) -> Moments:
        baseline, error, spread = self.linear._moments(rows)
        moved = self._shift - self._likelihood.anchors(self.linear)[0]
        return Moments(baseline + moved[rows.group_codes()], error, spread)

    def _error_df(self, rows: Rows) -> Any:
        return self.linear._error_df(rows)

    def _coefficients(self) -> Counts:
        return np.asarray(self.linear._coefficients())

    def _parameters(self) -> dict[str, Column]:
        margin = self._each_group({code: group.margin for code, group in self._chosen.items()})
        power = self._each_group(
            {code: group.mixture.power for code, group in self._chosen.items()}
        )
        columns = {"n": np.ravel(self.n), "adaptive": margin >= 0, "margin": margin, "gamma": power}
        constant = not self._layout.covariate_names
        return (
            columns | {"baseline": self._likelihood.restore(self._shift)} if constant else columns
        )

    def _facts(self) -> list[Fact]:
        if not self._chosen:
            return list(self.linear._facts())
        facts = [(name, figure(values)) for name, values in list(self._parameters().items())[2:]]
        shown = "fitted on", "baseline" if self._layout.covariate_names else ""
        return [fact for fact in self.linear._facts() if fact[0] in shown] + facts

    def _cautions(self) -> list[str]:
        parameters, cautions = self._parameters(), []
        for groups, reason in (
            (~parameters["adaptive"] & ~self._overstated, "a fitted prior would not shorten them"),
            (self._overstated, "the estimates vary less than their errors allow"),
        ):
            where = f" in {groups.sum():,} of {len(groups):,} groups" * self._layout.grouped
            note = f"The linear model gives the estimates and intervals{where}, since {reason}."
            cautions += [note] * bool(groups.any())
        return [*cautions, "Probabilities and ranks take the fitted prior as true."]


class AdaptivePoissonModel(AdaptiveModel):
    """The adaptive model of counts over exposures. Its results are rates."""

    family, _likelihood, _ratio = "adaptive_poisson", Poisson(), "Rate"
    _roles, _rules = ("counts", "exposure", "dispersion"), model_class("poisson")._rules


class AdaptiveBinomialModel(AdaptiveModel):
    """The adaptive model of successes out of trials. Its results are proportions."""

    family, _likelihood, _ratio, _ceiling = "adaptive_binomial", Binomial(), "Proportion", 1.0
    _roles, _rules = ("successes", "trials", "dispersion"), model_class("binomial")._rules
