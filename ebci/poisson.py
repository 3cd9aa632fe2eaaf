"""Shrunk rates and robust intervals for counts with exposures."""

from numbers import Real
from typing import Any

from ebci._base.model import Inputs
from ebci._base.result import Result
from ebci._base.scoring import Scoring
from ebci._counts.fitting import CountOptions
from ebci._counts.model import CountModel
from ebci._counts.rules import rules
from ebci._utils.rows import Values

__all__ = ["PoissonModel", "fit", "intervals"]


class PoissonModel(CountModel):
    """A fitted model of rates, as `ebci.poisson.fit` and `ebci.load` return it.

    With `by`, each attribute has one entry per group, in the order of `to_frame()`.

    Examples
    --------
    >>> import ebci
    >>> model = ebci.poisson.fit([], mean=0.5, variance=0.05)
    >>> model.intervals([0, 3], exposure=[1, 2]).upper.round(1)
    array([1.3, 1.5])
    """

    family = "poisson"
    _roles = ("counts", "exposure", "dispersion")
    _bounded = False
    _rules = rules("counts", "exposure", _bounded)
    _ratio = "Rate"

    @property
    def shape(self) -> Any:
        """The gamma working prior's shape, mean^2 / variance."""
        return self._by_group(1 / self._fit.spread.second_moment)


def _values(counts: Any, exposure: Any, dispersion: Any) -> Values:
    unit = isinstance(exposure, Real) and exposure == 1
    return Values(counts=counts, exposure=None if unit else exposure, dispersion=dispersion)


def fit(
    counts: Any,
    exposure: Any = 1.0,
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
) -> PoissonModel:
    """Fit the baseline and the spread of the rates, where ``counts ~ Poisson(exposure * rate)``.

    Parameters
    ----------
    counts : array_like or str
        Whole numbers of events. With `data`, a column name or a formula such as ``"cases ~ age"``.
    exposure : array_like, float or str
        Time at risk, population or expected count. The rates are per unit of it.
    X : array_like, table, str or list of str, optional
        Covariates. The logarithm of the baseline is linear in them.
    data, by, intercept, on_invalid, workers
        As in `ebci.fit`.
    dispersion : array_like, float or str, optional
        The variance of a count at a given rate, over what the Poisson law says. Give it for events
        that come in clusters, and for weighted counts, which then need not be whole.
    mean, variance : float, optional
        Fix the mean or the variance of the rates. Not with covariates.

    Examples
    --------
    >>> import ebci
    >>> model = ebci.poisson.fit([0, 2, 1, 9, 4, 0], exposure=10)
    >>> round(model.mean, 3), round(model.variance, 3)
    (0.267, 0.097)
    """
    inputs = Inputs(_values(counts, exposure, dispersion), X, data, by, intercept)
    return PoissonModel._fit_inputs(inputs, CountOptions(mean, variance), on_invalid, workers)[0]


def intervals(
    counts: Any,
    exposure: Any = 1.0,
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
    """Shrink noisy rates, and give intervals that keep their average coverage.

    Parameters
    ----------
    counts, exposure, X, data, by, intercept, dispersion, mean, variance
        As in `ebci.poisson.fit`.
    method : {"robust", "parametric", "unshrunk"}
        "robust" covers on average whatever the law of the rates. "parametric" trusts the gamma
        working prior, and can cover less than it claims. "unshrunk" is Garwood's interval.
    alpha, selected, within_groups, on_invalid, out, workers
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
    array([0.06, 0.21, 0.14, 0.76, 0.37, 0.06])
    """
    inputs = Inputs(_values(counts, exposure, dispersion), X, data, by, intercept)
    scoring = Scoring(alpha, method, selected, within_groups, on_invalid, out, workers)
    return PoissonModel._fit_and_score(inputs, CountOptions(mean, variance), scoring)
