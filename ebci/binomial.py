"""Shrunk proportions and robust intervals for successes out of unequal numbers of trials."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ebci import _backend
from ebci._base.model import Inputs
from ebci._base.result import Result
from ebci._base.rules import Rule
from ebci._base.scoring import Scoring
from ebci._counts.fitting import WHOLE, not_a_count
from ebci._counts.model import CountModel, CountOptions, round_up
from ebci._utils.rows import Rows, Values
from ebci._utils.types import Floats, Mask

__all__ = ["BinomialModel", "fit", "intervals"]

# How far, in standard deviations, rounding may move the mean of one of many groups.
COARSE_MEAN_STEP = 0.125


def _more_than_trials(rows: Rows) -> Mask:
    return np.asarray(rows.values.successes > rows.values.trials)


class BinomialModel(CountModel):
    """A fitted model of proportions, as `ebci.binomial.fit` and `ebci.load` return it.

    With `by`, each attribute has one entry per group, in the order of `to_frame()`.
    """

    family = "binomial"
    description = "binomial counts, with a beta working prior"
    _roles = ("successes", "trials")
    _rules = (
        Rule("successes", WHOLE, partial(not_a_count, "successes")),
        Rule("trials", WHOLE, partial(not_a_count, "trials")),
        Rule("successes", "at most the number of trials", _more_than_trials),
    )
    _ratio = "Proportion"
    ceiling = 1.0

    @property
    def prior_trials(self) -> Any:
        """The number of trials that the beta working prior is worth: the sum of its shapes."""
        return self._by_group(self._prior_size(self._fit.mean, self._fit.dispersion))

    def intervals(
        self,
        successes: Any = None,
        trials: Any = None,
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

        The arguments are those of `ebci.binomial.intervals`. A model fitted on named columns finds
        them from `data` alone.

        Examples
        --------
        >>> import ebci
        >>> model = ebci.binomial.fit([], [], mean=0.2, variance=0.01)
        >>> model.intervals([0, 3], 5).estimate.round(2)
        array([0.15, 0.3 ])
        """
        inputs = Inputs(Values(successes=successes, trials=trials), None, data, by)
        scoring = Scoring(alpha, method, selected, within_groups, on_invalid, out, workers)
        return self._score(inputs, scoring)

    @staticmethod
    def _terms(y: Floats, size: Floats, mean: Floats) -> Sequence[Floats]:
        share = y / size
        excess = (size - 1) * (share - mean) ** 2 - share * (size - y) / size
        return excess / (mean * (1 - mean)), 1 - 1 / size, size - 1

    @staticmethod
    def _unit(mean: Floats) -> Floats:
        return np.sqrt(mean * (1 - mean))

    @staticmethod
    def _prior_size(mean: Floats, dispersion: Floats) -> Floats:
        return 1 / dispersion - 1

    @staticmethod
    def _working_prior(mean: Floats, dispersion: Floats, coarse: bool) -> list[Floats]:
        rare, drift = np.minimum(mean, 1 - mean), np.zeros(len(mean))
        if coarse:
            variance = dispersion * rare * (1 - rare)
            step = COARSE_MEAN_STEP * np.minimum(np.sqrt(variance), rare)
            step = np.exp2(np.floor(np.log2(step)))
            rare = 2 * step * np.rint(rare / (2 * step))
            variance = round_up(variance + step**2)
            dispersion, drift = variance / (rare * (1 - rare)), step / np.sqrt(variance)
        size = 1 / dispersion - 1
        return [size * rare, size * (1 - rare), drift]

    @staticmethod
    def _trials(size: Floats, mean: Floats) -> Floats:
        return size

    @staticmethod
    def _exact_ends(y: Floats, size: Floats, alpha: float) -> Floats:
        zeros = np.broadcast_to(0.0, len(y))
        return _backend.counts.ends(y, size, zeros, zeros, zeros, alpha)

    @staticmethod
    def _ends(
        y: Floats, size: Floats, mean: Floats, problem: tuple[Floats, ...], alpha: float
    ) -> Floats:
        # The working prior describes the rarer outcome.
        mirrored = mean > 0.5
        rare = np.where(mirrored, size - y, y) if mirrored.any() else y
        n, a, b, t = problem
        ends = _backend.counts.ends(rare, n, a, b, t, alpha)
        ends[1, rare == size] = 1
        return ends if rare is y else np.where(mirrored, 1 - ends[::-1], ends)


def fit(
    successes: Any,
    trials: Any,
    *,
    data: Any = None,
    mean: float | None = None,
    variance: float | None = None,
    by: Any = None,
    on_invalid: str = "raise",
    workers: int = 1,
) -> BinomialModel:
    """Fit the mean and variance of the proportions, where ``successes ~ Binomial(trials, p)``.

    Parameters
    ----------
    successes : array_like or str
        Whole numbers. With `data`, a column name.
    trials : array_like, int or str
        The mean and variance of the proportions are assumed not to depend on them.
    data, by, on_invalid, workers
        As in `ebci.fit`.
    mean, variance : float, optional
        Fix the mean or the variance of the proportions.

    Returns
    -------
    BinomialModel

    Examples
    --------
    >>> import ebci
    >>> model = ebci.binomial.fit([0, 2, 1, 9, 4, 0], trials=20)
    >>> round(model.mean, 3), round(model.variance, 3)
    (0.133, 0.02)
    """
    inputs = Inputs(Values(successes=successes, trials=trials), None, data, by)
    return BinomialModel._fit_inputs(inputs, CountOptions(mean, variance), on_invalid, workers)[0]


def intervals(
    successes: Any,
    trials: Any,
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
    """Shrink noisy proportions, and give intervals that keep their average coverage.

    Parameters
    ----------
    successes, trials, data, mean, variance, by
        As in `ebci.binomial.fit`.
    method : {"robust", "parametric", "unshrunk"}
        "robust" covers on average whatever the law of the proportions. "parametric" trusts the
        beta working prior, and can cover less than it claims. "unshrunk" is Clopper and Pearson's
        interval.
    alpha, selected, on_invalid, out, workers
        As in `ebci.intervals`. Selected rows get the robust interval at their stricter level.

    Returns
    -------
    Result
        An interval lies within [0, 1] and always holds its estimate, but not at its centre.

    Examples
    --------
    >>> import ebci
    >>> result = ebci.binomial.intervals([0, 2, 1, 9, 4, 0], trials=20)
    >>> result.estimate.round(2)
    array([0.03, 0.11, 0.07, 0.39, 0.19, 0.03])
    """
    inputs = Inputs(Values(successes=successes, trials=trials), None, data, by)
    scoring = Scoring(alpha, method, selected, within_groups, on_invalid, out, workers)
    return BinomialModel._fit_and_score(inputs, CountOptions(mean, variance), scoring)
