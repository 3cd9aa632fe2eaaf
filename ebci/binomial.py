"""Shrunk proportions and robust intervals for successes out of unequal numbers of trials."""

from typing import Any

from ebci._base.model import Inputs
from ebci._base.result import Result
from ebci._base.scoring import Scoring
from ebci._counts.fitting import CountOptions
from ebci._counts.model import CountModel
from ebci._counts.rules import rules
from ebci._utils.rows import Values

__all__ = ["BinomialModel", "fit", "intervals"]


class BinomialModel(CountModel):
    """A fitted model of proportions, as `ebci.binomial.fit` and `ebci.load` return it.

    With `by`, each attribute has one entry per group, in the order of `to_frame()`.

    Examples
    --------
    >>> import ebci
    >>> model = ebci.binomial.fit([], [], mean=0.2, variance=0.01)
    >>> model.intervals([0, 3], 5).estimate.round(2)
    array([0.15, 0.3 ])
    """

    family = "binomial"
    _roles = ("successes", "trials", "dispersion")
    _bounded = True
    _rules = rules("successes", "trials", _bounded)
    _ratio = "Proportion"
    _ceiling = 1.0

    @property
    def prior_trials(self) -> Any:
        """The number of trials that the beta working prior is worth: the sum of its shapes."""
        mean, spread = self._fit.baseline.mean, self._fit.spread
        return self._by_group(1 / (spread.second_moment * mean * (1 - mean)) - 1)


def fit(
    successes: Any,
    trials: Any,
    X: Any = None,
    *,
    data: Any = None,
    by: Any = None,
    intercept: bool = True,
    dispersion: Any = None,
    mean: float | None = None,
    variance: float | None = None,
    on_invalid: str = "raise",
    workers: int = 1,
) -> BinomialModel:
    """Fit the baseline and the spread of p, where ``successes ~ Binomial(trials, p)``.

    Parameters
    ----------
    successes, trials : array_like or str
        Whole numbers. With `data`, column names; the first may be a formula.
    X : array_like, table, str or list of str, optional
        Covariates. The log odds of the baseline are linear in them.
    data, by, intercept, dispersion, mean, variance, on_invalid, workers
        As in `ebci.poisson.fit`.

    Examples
    --------
    >>> import ebci
    >>> round(ebci.binomial.fit([0, 2, 1, 9, 4, 0], trials=20).mean, 3)
    0.133
    """
    values = Values(successes=successes, trials=trials, dispersion=dispersion)
    inputs = Inputs(values, X, data, by, intercept)
    return BinomialModel._fit_inputs(inputs, CountOptions(mean, variance), on_invalid, workers)[0]


def intervals(
    successes: Any,
    trials: Any,
    X: Any = None,
    *,
    data: Any = None,
    by: Any = None,
    intercept: bool = True,
    dispersion: Any = None,
    mean: float | None = None,
    variance: float | None = None,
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
    successes, trials, X, data, by, intercept, dispersion, mean, variance
        As in `ebci.binomial.fit`.
    alpha, method, selected, within_groups, on_invalid, out, workers
        As in `ebci.poisson.intervals`. The working prior is a beta law, and "unshrunk" is the
        interval of Clopper and Pearson.

    Returns
    -------
    Result
        Proportions. An interval always holds its estimate, but not at its centre.

    Examples
    --------
    >>> import ebci
    >>> ebci.binomial.intervals([0, 2, 1, 9, 4, 0], trials=20).estimate.round(2)
    array([0.02, 0.1 , 0.06, 0.4 , 0.19, 0.02])
    """
    values = Values(successes=successes, trials=trials, dispersion=dispersion)
    inputs = Inputs(values, X, data, by, intercept)
    scoring = Scoring(alpha, method, selected, within_groups, on_invalid, out, workers)
    return BinomialModel._fit_and_score(inputs, CountOptions(mean, variance), scoring)
