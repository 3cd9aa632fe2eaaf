"""`ebci.fit` and `ebci.intervals`."""

from typing import Any

from ebci._base.model import Inputs
from ebci._base.result import Result, result_of
from ebci._base.scoring import Scoring
from ebci._inputs import Origin
from ebci._linear.model import Model
from ebci._linear.options import Options
from ebci._utils.rows import Rows, Values


def fit(
    y: Any,
    se: Any = None,
    X: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    correction: str = "finite",
    weights: Any = None,
    tstat: bool = False,
    df: Any = None,
    shared_se: Any = None,
    cov: Any = None,
    mu2: float | None = None,
    kappa: float | None = None,
    by: Any = None,
    on_invalid: str = "raise",
    workers: int = 1,
) -> Model:
    """Fit the baseline, and the moments of the effects around it.

    Parameters
    ----------
    y : array_like or str
        The estimates. With `data`, a column name or a formula such as ``"y ~ log(size) + region"``.
    se : array_like, float or str
        Their standard errors.
    X : array_like, str or list of str, optional
        Covariates, one column each. The estimates are shrunk toward their regression on these.
    data : pandas, polars or pyarrow table, optional
        Where to find the columns that the other arguments name.
    intercept : bool
        Add a constant to `X`. Without it and without `X`, shrink toward zero.
    correction : {"finite", "pmt", "fplib", "none"}
        The default is this project's estimator, which allows for few rows, noisy standard errors
        and effects whose spread grows with their errors. The others are the published estimator
        [1]_ with each of its finite-sample corrections.
    weights : array_like or str, optional
        Weights for the regression and the moments. Published estimator only.
    tstat : bool
        Shrink y/se instead of y. Published estimator only.
    df : array_like, float or str, optional
        Degrees of freedom of the standard errors. Default estimator only.
    shared_se : array_like, float or str, optional
        The part of `se` that comes from one error that all rows, or all rows of a group, have in
        common, such as the standard error of a shared control.
    cov : array_like, optional
        The covariance matrix of the estimates, in place of `se`, for up to 20,000 rows. The labels
        of a pandas frame must agree with the estimates'.
    mu2, kappa : float, optional
        Fix the second moment or the kurtosis. ``kappa=inf`` uses the second moment alone.
    by : array_like, str or list of str, optional
        Group labels. Each group gets its own fit.
    on_invalid : {"raise", "flag"}
        What an impossible value, such as a negative `se`, leads to: an error that names the row,
        or a row that is left out. Rows with missing values are always left out.
    workers : int
        Threads; -1 means all cores. The results do not depend on it.

    References
    ----------
    .. [1] Armstrong, Kolesár and Plagborg-Møller (2022), "Robust Empirical Bayes Confidence
       Intervals", Econometrica 90.

    Examples
    --------
    >>> import ebci
    >>> model = ebci.fit([-3, -1, 0, 0.5, 2, 6], [1, 1, 0.5, 2, 1, 1], correction="pmt")
    >>> model.delta, round(model.mu2, 3)
    (array([0.75]), 6.438)
    """
    inputs = Inputs(Values(y, se, df, weights, shared_se=shared_se), X, data, by, intercept)
    return _fit(inputs, cov, Options(correction, tstat, mu2, kappa), on_invalid, workers)[0]


def intervals(
    y: Any,
    se: Any = None,
    X: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    correction: str = "finite",
    weights: Any = None,
    tstat: bool = False,
    df: Any = None,
    shared_se: Any = None,
    cov: Any = None,
    mu2: float | None = None,
    kappa: float | None = None,
    by: Any = None,
    alpha: float = 0.05,
    method: str = "robust",
    selected: Any = None,
    within_groups: bool = False,
    on_invalid: str = "raise",
    out: Result | None = None,
    workers: int = 1,
) -> Result:
    """Shrink noisy estimates, and give intervals that keep their average coverage.

    Parameters
    ----------
    y, se, X, data, intercept, correction, weights, tstat, df, shared_se, cov, mu2, kappa, by
        As in `ebci.fit`.
    workers
        As in `ebci.fit`.
    alpha : float
        One minus the coverage.
    method : {"robust", "optimal", "parametric", "unshrunk"}
        "robust" surrounds the usual empirical Bayes estimate. "optimal" shrinks by whatever
        amount makes the robust interval shortest. "parametric" assumes normal effects, and can
        cover far less than it claims. "unshrunk" is the ordinary interval around `y`.
    selected : array_like of bool or str, optional
        Rows that were picked for their values, such as the top ten. The k of them among all
        n usable rows get the optimal interval at level ``alpha * k / n``.
    within_groups : bool
        Count k and n in each group. The promise then holds for each group's selected rows, but not
        for all of them taken together.
    on_invalid : {"raise", "flag"}
        What an impossible value leads to: an error that names the row, or NaN results.
    out : Result, optional
        An earlier result of the same length, whose arrays are overwritten.

    Returns
    -------
    Result
        With one entry per input row in `estimate`, `lower`, `upper`, `half_length`, `shrinkage`
        and `status`.

    Examples
    --------
    >>> import ebci
    >>> y, se = [-3, -1, 0, 0.5, 2, 6], [1, 1, 0.5, 2, 1, 1]
    >>> result = ebci.intervals(y, se, correction="pmt", kappa=float("inf"), alpha=0.1)
    >>> result.half_length.round(3)
    array([1.531, 1.531, 0.807, 2.609, 1.531, 1.531])
    """
    inputs = Inputs(Values(y, se, df, weights, shared_se=shared_se), X, data, by, intercept)
    scoring = Scoring(alpha, method, selected, within_groups, on_invalid, out, workers)
    fitted = _fit(inputs, cov, Options(correction, tstat, mu2, kappa), on_invalid, workers)
    return result_of(*fitted, scoring)


def _fit(
    inputs: Inputs, cov: Any, options: Options, on_invalid: str, workers: int
) -> tuple[Model, Rows, Origin]:
    if cov is None and inputs.values.shared_se is None:
        return Model._fit_inputs(inputs, options, on_invalid, workers)
    from ebci._linear.correlated import CorrelatedModel

    if cov is None:
        return CorrelatedModel._fit_inputs(inputs, options, on_invalid, workers)
    return CorrelatedModel._fit_dense(inputs, cov, options, on_invalid)
