"""The fitted model of counts, apart from what tells the Poisson from the binomial."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ebci._base.contract import Moments
from ebci._base.model import BaseModel
from ebci._base.passes import Source
from ebci._base.summary import Fact, figure, fitted_on, moment, status_counts
from ebci._counts import fitting
from ebci._counts.calibration import Calibration, Priors, by_row
from ebci._inputs import Layout
from ebci._utils.options import number
from ebci._utils.rows import Rows
from ebci._utils.scores import Scores, Settings, Tally
from ebci._utils.status import Status
from ebci._utils.types import Counts, Floats, Mask

FEWEST_ROWS = 4
LEVELS_KEPT = 16
MOST_ROWS_COMPARED = 100_000
"""Beyond this, the summary does not repay computing the classical intervals as well."""
LEAST_DISPERSION, GREATEST_DISPERSION = 1e-16, 1e12
# A model whose groups could need more than MOST_BINS bins in all rounds their moments, so that
# they share calibrations.
MOST_BINS, BINS_PER_GROUP = 10_000, 300
COARSE_VARIANCE_STEP = 0.13


class CountOptions(NamedTuple):
    mean: float | None = None
    variance: float | None = None


class Fit(NamedTuple):
    """By group, apart from `statuses`. The dispersion is the variance of the rates over mean^2
    (Poisson) or mean (1 - mean) (binomial), and NaN where a group is not to be shrunk."""

    n: Counts
    mean: Floats
    dispersion: Floats
    guarded: Floats
    """The dispersion that the intervals allow for."""
    floored: Mask
    common: Floats
    """The size that all fitted rows had, or NaN."""
    statuses: Counts


class CountModel(BaseModel):
    """With `by`, each attribute has one entry per group, in the order of `to_frame()`."""

    methods = ("robust", "parametric", "unshrunk")
    _options_type = CountOptions
    ceiling: ClassVar[float]
    """The largest possible rate."""
    description: ClassVar[str]

    _fit: Fit
    _given: tuple[float | None, float | None]
    _calibrations: dict[float, Calibration]

    def __init__(self, layout: Layout, fit: Fit, given: tuple[float | None, float | None]) -> None:
        super().__init__(layout, _fit=fit, _given=given, _calibrations={})

    @staticmethod
    @abstractmethod
    def _terms(y: Floats, size: Floats, mean: Floats) -> Sequence[Floats]:
        """Each row's excess, noise and weight; see `fitting.Spread`."""

    @staticmethod
    @abstractmethod
    def _unit(mean: Floats) -> Floats:
        """The standard deviation of rates whose dispersion is 1."""

    @staticmethod
    @abstractmethod
    def _prior_size(mean: Floats, dispersion: Floats) -> Floats:
        """The exposure, or the number of trials, that the working prior is worth."""

    @staticmethod
    @abstractmethod
    def _working_prior(mean: Floats, dispersion: Floats, coarse: bool) -> list[Floats]:
        """`a`, `b` and `drift` of `Priors`."""

    @staticmethod
    @abstractmethod
    def _trials(size: Floats, mean: Floats) -> Floats:
        """A size in the binomial terms of `Calibration`."""

    @staticmethod
    @abstractmethod
    def _exact_ends(y: Floats, size: Floats, alpha: float) -> Floats:
        """The classical interval."""

    @staticmethod
    @abstractmethod
    def _ends(
        y: Floats, size: Floats, mean: Floats, problem: tuple[Floats, ...], alpha: float
    ) -> Floats:
        """The interval of the kernel's n, a, b and t, in the units of the rates."""

    @classmethod
    def _fit_source(cls, source: Source, layout: Layout, options: CountOptions, flag: bool) -> Self:
        cls._check_layout(layout)
        mean, variance = cls._check_moments(*options)
        columns = fitting.Columns(cls._roles, cls._rules)
        totals = fitting.total(source, columns, layout, not flag)
        enough = totals.rows >= (FEWEST_ROWS if mean is None or variance is None else 0)
        if not layout.grouped and not enough[0]:
            raise ValueError(
                f"too few rows: {totals.rows[0]} usable out of "
                f"{status_counts(totals.statuses.tolist())}, but the fit needs at least "
                f"{FEWEST_ROWS}. Add rows, or give both mean and variance."
            )
        with np.errstate(all="ignore"):
            means = np.where(enough, totals.counts / totals.sizes if mean is None else mean, np.nan)
            if variance is None:
                found = fitting.spread(source, columns, cls._terms, means)
                dispersion, guarded, floored = found.dispersions()
            else:
                floored = np.zeros(len(means), bool)
                guarded = dispersion = (np.sqrt(variance) / cls._unit(means)) ** 2
            guarded = np.maximum(guarded, LEAST_DISPERSION)
            sound = (cls._prior_size(means, guarded) > 0) & (guarded < GREATEST_DISPERSION)
            sound &= (means > 0) & (means < cls.ceiling)
        dispersion, guarded = np.where(sound, [dispersion, guarded], np.nan)
        common = np.where(totals.least == totals.greatest, totals.least, np.nan)
        fit = Fit(totals.rows, means, dispersion, guarded, floored & sound, common, totals.statuses)
        return cls(layout, fit, (mean, variance))

    @classmethod
    def _check_layout(cls, layout: Layout) -> None:
        extra = [role for role in layout.roles if role not in cls._roles]
        if extra or layout.covariate_names or not layout.intercept:
            raise ValueError(
                f"The {cls.family} family shrinks toward one mean, and takes no "
                f"{extra[0] if extra else 'covariates'}. Give it {' and '.join(cls._roles)}, and "
                "use by= for a mean in each group."
            )

    @classmethod
    def _check_moments(
        cls, mean: float | None, variance: float | None
    ) -> tuple[float | None, float | None]:
        mean = None if mean is None else number("mean", mean)
        variance = None if variance is None else number("variance", variance)
        if mean is not None and not 0 < mean < cls.ceiling:
            raise ValueError(f"mean must lie strictly between 0 and {cls.ceiling:g}, not {mean}")
        limit = np.inf if mean is None else mean * (cls.ceiling - mean)
        if variance is not None and not 0 < variance < limit:
            raise ValueError(f"variance must lie strictly between 0 and {limit:g}, not {variance}")
        return mean, variance

    @property
    def n(self) -> Any:
        """The number of usable rows in the fit."""
        return self._by_group(self._fit.n)

    @property
    def mean(self) -> Any:
        """The mean of the rates, toward which they are shrunk."""
        return self._by_group(self._fit.mean)

    @property
    def variance(self) -> Any:
        """The variance of the rates. NaN where the rows are left unshrunk."""
        return self._by_group(self._parameters()["variance"])

    def _parameters(self) -> dict[str, np.ndarray[Any, Any]]:
        fit = self._fit
        with np.errstate(over="ignore"):
            variance = fit.dispersion * self._unit(fit.mean) ** 2
        return {"n": fit.n, "mean": fit.mean, "variance": variance}

    def _moments(self, rows: Rows) -> Moments:
        status, _, size = fitting.Columns(self._roles, self._rules).read(rows)
        fitted, group = self._parameters(), rows.group_codes()
        shrunk = np.isin(status, [Status.OK.value, Status.NO_INFORMATION.value])
        shrunk &= ~np.isnan(fitted["variance"][group]) & (rows.unseen is None or ~rows.unseen)
        mean, variance = np.where(
            shrunk, [fitted["mean"][group], fitted["variance"][group]], np.nan
        )
        with np.errstate(all="ignore"):
            # E theta for a rate, and E theta (1 - theta) for a proportion.
            noise = mean - (mean * mean + variance) / self.ceiling
            return Moments(mean, np.sqrt(noise / size), np.sqrt(variance))

    def _facts(self) -> list[Fact]:
        fit, grouped = self._fit, self._layout.grouped
        fitted = ~np.isnan(fit.dispersion)
        mean, variance = (" (given)" * (given is not None) for given in self._given)
        facts = [
            ("family", self.description),
            fitted_on(fit.n.sum(where=fitted | (not grouped)), fitted, fit.statuses, grouped),
            ("mean", figure(fit.mean) + mean),
            ("variance", moment(self._parameters()["variance"], fit.floored, grouped) + variance),
        ]
        if not grouped and not fitted[0]:
            facts.append(("unshrunk", "these counts do not show how closely the rates cluster"))
        if self._coarse:
            facts.append(("calibration", "on rounded moments, which the many groups share"))
        return facts

    def _state(self) -> dict[str, Any]:
        given = {"given_mean": self._given[0], "given_variance": self._given[1]}
        return {**self._fit._asdict(), **given}

    @classmethod
    def _from_state(cls, layout: Layout, state: Mapping[str, Any]) -> Self:
        fit = Fit(*(state[name] for name in Fit._fields))
        if any(values.shape != (layout.group_count,) for values in fit[:-1]):
            raise ValueError("the parameters do not match the groups")
        return cls(layout, fit, (state["given_mean"], state["given_variance"]))

    @cached_property
    def _coarse(self) -> bool:
        bins = np.where(np.isnan(self._fit.common), np.clip(self._fit.n, 1, BINS_PER_GROUP), 1)
        return bool(bins.sum(where=~np.isnan(self._fit.dispersion)) > MOST_BINS)

    @cached_property
    def _priors(self) -> tuple[Priors, Counts]:
        """The distinct priors, and each group's place among them: -1 if it has none."""
        fit = self._fit
        with np.errstate(all="ignore"):
            table = np.column_stack(self._working_prior(fit.mean, fit.guarded, self._coarse))
            common = self._trials(fit.common, fit.mean) * (np.nan if self._coarse else 1)
        fitted = table[:, 0] > 0
        table = np.column_stack([table, np.where(np.isfinite(common), common, -1)])[fitted]
        distinct, inverse = np.unique(table, axis=0, return_inverse=True)
        places = np.full(len(fitted), -1)
        places[fitted] = inverse.ravel()
        return Priors(*distinct.T), places

    def _calibration(self, alpha: float) -> Calibration:
        found = self._calibrations.get(alpha)
        if found is None:
            if len(self._calibrations) >= LEVELS_KEPT:
                self._calibrations.clear()
            found = Calibration(self._priors[0], alpha, self._coarse)
            found = self._calibrations.setdefault(alpha, found)
        return found

    def _score_chunk(self, rows: Rows, settings: Settings, scores: Scores) -> Tally:
        status, y, size = fitting.Columns(self._roles, self._rules).read(rows)
        group = rows.group_codes()
        status[(status == Status.OK.value) & by_row(self._priors[1] < 0, group)] = Status.UNSHRUNK
        scores.status[:] = status
        outputs = scores.estimate, scores.lower, scores.upper, scores.shrinkage
        ordinary = status == Status.OK.value
        classical = ordinary | (status == Status.UNSHRUNK.value)
        if not classical.all():
            for output in outputs:
                output.fill(np.nan)
            blank = status == Status.NO_INFORMATION.value
            seen = np.True_ if rows.unseen is None else ~rows.unseen[blank]
            found = self._without_information(group[blank], seen, settings)
            for output, values in zip(outputs, found, strict=True):
                output[blank] = values

        with np.errstate(over="ignore", invalid="ignore"):
            plain = classical & ~ordinary if settings.method != "unshrunk" else classical
            scores.estimate[plain], scores.shrinkage[plain] = y[plain] / size[plain], 1
            if settings.method != "unshrunk":
                classical[self._shrink(y, size, group, ordinary, settings, scores)] = False
            rest = _where(classical)
            ends = self._exact_ends(y[rest], size[rest], settings.alpha)
            scores.lower[rest], scores.upper[rest] = ends
            np.fmin(scores.lower, scores.estimate, out=scores.lower)
            np.fmax(scores.upper, scores.estimate, out=scores.upper)
            if settings.size > MOST_ROWS_COMPARED:
                return Tally.of(scores)
            lower, upper = self._exact_ends(y[ordinary], size[ordinary], settings.alpha)
            unshrunk = float(np.sum(upper - lower)) / 2
            return Tally.of(scores)._replace(unshrunk_half_length=unshrunk)

    def _shrink(
        self, y: Floats, size: Floats, group: Any, mask: Mask, settings: Settings, scores: Scores
    ) -> Any:
        """Estimate the rows of `mask`. Returns those that used the prior for their ends too."""
        rows = _where(mask)
        y, size, group = y[rows], size[rows], group[rows]
        priors, places = self._priors
        with np.errstate(divide="ignore"):
            dispersion = np.maximum(self._fit.dispersion, LEAST_DISPERSION)
            prior_size = self._prior_size(self._fit.mean, dispersion)
        total = size + by_row(prior_size, group)
        scores.estimate[rows] = (y + by_row(prior_size * self._fit.mean, group)) / total
        scores.shrinkage[rows] = size / total

        prior, n = by_row(places, group), self._trials(size, by_row(self._fit.mean, group))
        if settings.method == "robust":
            t, n = self._calibration(settings.alpha)(prior, n)
        else:
            t = np.ones(len(y))
        used = _where(t > 0)
        group = group[used]
        a, b = (by_row(np.append(shapes, np.nan)[places], group) for shapes in priors[:2])
        mean, problem = by_row(self._fit.mean, group), (n[used], a, b, t[used])
        done = used if isinstance(rows, slice) else rows[used]
        ends = self._ends(y[used], size[used], mean, problem, settings.alpha)
        scores.lower[done], scores.upper[done] = ends
        return done

    def _without_information(
        self, group: Any, seen: Any, settings: Settings
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """The mean, with the shortest interval that the classical moment inequalities give."""
        alpha = settings.alpha
        mean = np.where(seen, self._fit.mean[group], np.nan)
        sd = np.sqrt(self._fit.guarded[group]) * self._unit(mean)
        sd *= np.nan if settings.method == "unshrunk" else 1
        # Chebyshev's two-sided inequality, or where it reaches a boundary, Cantelli's or Markov's.
        below = above = sd / np.sqrt(alpha)
        one_sided, room = sd * np.sqrt(1 / alpha - 1), self.ceiling - mean
        at_zero = (below >= mean) & (mean <= room)
        at_ceiling = (above >= room) & ~at_zero
        above = np.where(at_zero, np.minimum(one_sided, mean * (1 / alpha - 1)), above)
        below = np.where(at_ceiling, np.minimum(one_sided, room * (1 / alpha - 1)), below)
        return mean, np.fmax(mean - below, 0), np.fmin(mean + above, self.ceiling), 0 * mean


def _where(mask: Mask) -> Any:
    """An index that copies nothing when it picks every row."""
    return slice(None) if mask.all() else np.flatnonzero(mask)


def round_up(variance: Floats) -> Floats:
    """To the grid that groups share. Allowing for a larger variance is always safe."""
    steps = np.ceil(np.log(variance) / COARSE_VARIANCE_STEP)
    return np.asarray(np.exp(steps * COARSE_VARIANCE_STEP))
