"""Intervals whose moments come from each row's nearest neighbours."""

from typing import Any

from ebci._base.model import Inputs
from ebci._base.result import Result
from ebci._base.scoring import Scoring
from ebci._utils.rows import Values
from ebci.local._model import DEFAULT_SITES, LocalModel, LocalOptions

__all__ = ["LocalModel", "fit", "intervals"]


def fit(
    y: Any,
    se: Any,
    X: Any = None,
    *,
    neighbours: int | None = None,
    max_sites: int = DEFAULT_SITES,
    progress: bool | None = None,
    data: Any = None,
    intercept: bool = True,
    correction: str = "finite",
    weights: Any = None,
    df: Any = None,
    kappa: float | None = None,
    by: Any = None,
    on_invalid: str = "raise",
    workers: int = 1,
) -> LocalModel:
    """Fit the baseline, then moments that vary with the covariates and the standard error.

    Parameters
    ----------
    y, se, X, data, intercept, weights, df, kappa, by, on_invalid, workers
        As in `ebci.fit`.
    neighbours : int, optional
        How many other rows a neighbourhood holds. By default, cross-validation chooses a number
        from 30 up, or all the rows, which gives the linear model.
    max_sites : int
        The most points of a group at which moments are estimated and kept in the model. In a group
        with more distinct rows than this, each row takes the moments of its nearest site.
    progress : bool, optional
        Show a progress bar. By default it shows on a terminal.
    correction : {"finite", "pmt"}
        The estimator of the baseline, and of the moments within a neighbourhood.

    Examples
    --------
    >>> import ebci, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> new_school = np.arange(400) < 100
    >>> y = rng.normal(0, np.where(new_school, 3, 0.5)) + rng.normal(size=400)
    >>> model = ebci.local.fit(y, 1.0, new_school)
    >>> model.intervals([2.0, 2.0], 1.0, [True, False]).shrinkage.round(1)
    array([0.9, 0.3])
    """
    inputs = Inputs(Values(y=y, se=se, df=df, weights=weights), X, data, by, intercept)
    options = LocalOptions(neighbours, max_sites, progress, correction, kappa)
    return LocalModel._fit_inputs(inputs, options, on_invalid, workers)[0]


def intervals(
    y: Any,
    se: Any,
    X: Any = None,
    *,
    neighbours: int | None = None,
    max_sites: int = DEFAULT_SITES,
    progress: bool | None = None,
    data: Any = None,
    intercept: bool = True,
    correction: str = "finite",
    weights: Any = None,
    df: Any = None,
    kappa: float | None = None,
    by: Any = None,
    alpha: float = 0.05,
    method: str = "robust",
    selected: Any = None,
    within_groups: bool = False,
    out: Result | None = None,
    on_invalid: str = "raise",
    workers: int = 1,
) -> Result:
    """Shrink each estimate by as much as its neighbours' spread calls for, and give its interval.

    Parameters
    ----------
    neighbours, max_sites, progress, correction
        As in `ebci.local.fit`.
    y, se, X, data, intercept, weights, df, kappa, by, alpha, method, selected, within_groups, \
out, on_invalid, workers
        As in `ebci.intervals`.

    Examples
    --------
    >>> import ebci, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = np.linspace(0, 1, 300)
    >>> y = rng.normal(0, 0.3 + 3 * x) + rng.normal(size=300)
    >>> result = ebci.local.intervals(y, 1.0, x)
    >>> bool(result.shrinkage[0] < result.shrinkage[-1])
    True
    """
    inputs = Inputs(Values(y=y, se=se, df=df, weights=weights), X, data, by, intercept)
    scoring = Scoring(alpha, method, selected, within_groups, on_invalid, out, workers)
    options = LocalOptions(neighbours, max_sites, progress, correction, kappa)
    return LocalModel._fit_and_score(inputs, options, scoring)
