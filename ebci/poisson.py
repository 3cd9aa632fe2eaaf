"""Shrunk rates and robust intervals for counts with exposures."""

from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ebci import _backend
from ebci._base.model import Inputs
from ebci._base.result import Result, result_of
from ebci._base.rules import Rule
from ebci._base.scoring import Scoring
from ebci._counts.fitting import WHOLE, not_a_count
from ebci._counts.model import CountModel, CountOptions, round_up
from ebci._inputs import bind
from ebci._utils.rows import Rows, Values
from ebci._utils.types import Floats, Mask

__all__ = ["PoissonModel", "fit", "intervals"]

# A Poisson count of mean m is, to all digits, a binomial count of m * TRIALS_PER_EVENT trials.
TRIALS_PER_EVENT = 2.0**130


def _impossible_exposure(rows: Rows) -> Mask:
    return np.asarray((rows.values.exposure < 0) | np.isinf(rows.values.exposure))


def _events_without_exposure(rows: Rows) -> Mask:
    return np.asarray((rows.values.exposure == 0) & (rows.values.counts > 0))


def _gamma_ends(y: Floats, shape: Floats, t: Floats, alpha: float) -> Floats:
    """The ends on the scale of a gamma law with rate 1."""
    trials, zeros = np.broadcast_to([[TRIALS_PER_EVENT], [0.0]], (2, len(y)))
    ends = _backend.counts.ends(y, trials, shape, zeros, t, alpha)
    ends *= TRIALS_PER_EVENT
    return ends


class PoissonModel(CountModel):
    """A fitted model of rates, as `ebci.poisson.fit` and `ebci.load` return it.

    With `by`, each attribute has one entry per group, in the order of `to_frame()`.
    """

    family = "poisson"
    description = "Poisson counts, with a gamma working prior"
    _roles = ("counts", "exposure")
    _rules = (
        Rule("counts", WHOLE, partial(not_a_count, "counts")),
        Rule("exposure", "finite and at least 0", _impossible_exposure),
        Rule("exposure", "above 0 where there are events", _events_without_exposure),
    )
    _ratio = "Rate"
    ceiling = np.inf

    @property
    def shape(self) -> Any:
        """The gamma working prior's shape, mean^2 / variance."""
        return self._by_group(1 / self._fit.dispersion)

    def intervals(
        self,
        counts: Any = None,
        exposure: Any = None,
        *,
        data: Any = None,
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

        The arguments are those of `ebci.poisson.intervals`. A model fitted on named columns finds
        them from `data` alone, and one fitted with exposures needs them.

        Examples
        --------
        >>> import ebci
        >>> model = ebci.poisson.fit([], mean=0.5, variance=0.05)
        >>> model.intervals([0, 3], exposure=[1, 2]).upper.round(1)
        array([1.1, 1.8])
        """
        layout = self._layout
        if exposure is not None and "exposure" not in layout.sources:
            layout = layout.with_role("exposure")
        rows, origin = bind(layout, {"counts": counts, "exposure": exposure}, data=data, by=by)
        scoring = Scoring(alpha, method, selected, within_groups, on_invalid, out, workers)
        return result_of(self, rows, origin, scoring)

    @staticmethod
    def _terms(y: Floats, size: Floats, mean: Floats) -> Sequence[Floats]:
        expected = size * mean
        # The second form is the same for y = 0 or 1, and stays exact at tiny exposures.
        excess = np.where(y > 1, ((y - expected) ** 2 - y) / expected, expected - 2 * y)
        return excess, np.ones(len(y)), expected

    @staticmethod
    def _unit(mean: Floats) -> Floats:
        return mean

    @staticmethod
    def _prior_size(mean: Floats, dispersion: Floats) -> Floats:
        return 1 / dispersion / mean

    @staticmethod
    def _working_prior(mean: Floats, dispersion: Floats, coarse: bool) -> list[Floats]:
        shape = 1 / (round_up(dispersion) if coarse else dispersion)
        return [shape, shape * TRIALS_PER_EVENT, np.zeros(len(shape))]

    @staticmethod
    def _trials(size: Floats, mean: Floats) -> Floats:
        return np.clip(size * mean, 1e-20, 1e200) * TRIALS_PER_EVENT

    @staticmethod
    def _exact_ends(y: Floats, size: Floats, alpha: float) -> Floats:
        zeros = np.broadcast_to(0.0, len(y))
        return _gamma_ends(y, zeros, zeros, alpha) / size

    @staticmethod
    def _ends(
        y: Floats, size: Floats, mean: Floats, problem: tuple[Floats, ...], alpha: float
    ) -> Floats:
        trials, shape, _, t = problem
        return _gamma_ends(y, shape, t, alpha) * (mean / (trials / TRIALS_PER_EVENT + t * shape))


def _columns(counts: Any, exposure: Any) -> Values:
    unit = isinstance(exposure, Real) and exposure == 1
    return Values(counts=counts, exposure=None if unit else exposure)


def fit(
    counts: Any,
    exposure: Any = 1.0,
    *,
    data: Any = None,
    mean: float | None = None,
    variance: float | None = None,
    by: Any = None,
    on_invalid: str = "raise",
    workers: int = 1,
) -> PoissonModel:
    """Fit the mean and variance of the rates, where ``counts ~ Poisson(exposure * rate)``.

    Parameters
    ----------
    counts : array_like or str
        Whole numbers of events. With `data`, a column name.
    exposure : array_like, float or str
        Time at risk, population or expected count. The rates are per unit of it, and their mean
        and variance are assumed not to depend on it.
    data, by, on_invalid, workers
        As in `ebci.fit`.
    mean, variance : float, optional
        Fix the mean or the variance of the rates.

    Returns
    -------
    PoissonModel

    Examples
    --------
    >>> import ebci
    >>> model = ebci.poisson.fit([0, 2, 1, 9, 4, 0], exposure=10)
    >>> round(model.mean, 3), round(model.variance, 3)
    (0.267, 0.072)
    """
    inputs = Inputs(_columns(counts, exposure), None, data, by)
    return PoissonModel._fit_inputs(inputs, CountOptions(mean, variance), on_invalid, workers)[0]


def intervals(
    counts: Any,
    exposure: Any = 1.0,
    *,
    data: Any = None,
    mean: float | None = None,
    variance: float | None = None,
    by: Any = None,
    alpha: float = 0.05,
    method: str = "robust",
    selected: Any = None,
    within_groups: bool = False,
    on_invalid: str = "raise",
    out: Result | None = None,
    workers: int = 1,
) -> Result:
    """Shrink noisy rates, and give intervals that keep their average coverage.

    Parameters
    ----------
    counts, exposure, data, mean, variance, by
        As in `ebci.poisson.fit`.
    method : {"robust", "parametric", "unshrunk"}
        "robust" covers on average whatever the law of the rates. "parametric" trusts the gamma
        working prior, and can cover less than it claims. "unshrunk" is Garwood's interval.
    alpha, selected, on_invalid, out, workers
        As in `ebci.intervals`. Selected rows get the robust interval at their stricter level.

    Returns
    -------
    Result
        Rates per unit of exposure. An interval always holds its estimate, but not at its centre.

    Examples
    --------
    >>> import ebci
    >>> result = ebci.poisson.intervals([0, 2, 1, 9, 4, 0], exposure=10)
    >>> result.estimate.round(2)
    array([0.07, 0.22, 0.14, 0.73, 0.36, 0.07])
    """
    inputs = Inputs(_columns(counts, exposure), None, data, by)
    scoring = Scoring(alpha, method, selected, within_groups, on_invalid, out, workers)
    return PoissonModel._fit_and_score(inputs, CountOptions(mean, variance), scoring)
