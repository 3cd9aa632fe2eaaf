"""Soft thresholding, with intervals that keep their average coverage whatever the effects' law."""

from typing import Any

from ebci._base.model import Inputs
from ebci._base.result import Result
from ebci._base.scoring import Scoring
from ebci._linear.options import Options
from ebci._solver.certify import WorstCase
from ebci._utils.rows import Values
from ebci.soft_threshold._model import SoftThresholdModel
from ebci.soft_threshold._sets import (
    CredibleSet,
    credible_set,
    critical_value,
    noncoverage,
    worst_case,
)

__all__ = [
    "CredibleSet",
    "SoftThresholdModel",
    "WorstCase",
    "credible_set",
    "critical_value",
    "fit",
    "intervals",
    "noncoverage",
    "worst_case",
]


def fit(
    y: Any,
    se: Any,
    X: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    mu2: float | None = None,
    correction: str = "finite",
    weights: Any = None,
    tstat: bool = False,
    df: Any = None,
    by: Any = None,
    on_invalid: str = "raise",
    workers: int = 1,
) -> SoftThresholdModel:
    """Fit the baseline and the second moment that set each row's threshold.

    Parameters
    ----------
    y, se, X, data, intercept, mu2, correction, weights, tstat, df, by, on_invalid, workers
        As in `ebci.fit`, whose estimates these are.

    Examples
    --------
    >>> import ebci
    >>> model = ebci.soft_threshold.fit([], [], intercept=False, mu2=2.0)
    >>> model.intervals([0.5, -3.0], 1.0).estimate
    array([ 0., -2.])
    """
    inputs = Inputs(Values(y=y, se=se, df=df, weights=weights), X, data, by, intercept)
    options = Options(correction, tstat, mu2)
    return SoftThresholdModel._fit_inputs(inputs, options, on_invalid, workers)[0]


def intervals(
    y: Any,
    se: Any,
    X: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    mu2: float | None = None,
    correction: str = "finite",
    weights: Any = None,
    tstat: bool = False,
    df: Any = None,
    by: Any = None,
    alpha: float = 0.05,
    method: str = "robust",
    selected: Any = None,
    within_groups: bool = False,
    out: Result | None = None,
    on_invalid: str = "raise",
    workers: int = 1,
) -> Result:
    """Move each estimate toward the baseline by se² √(2/mu2), and give its robust interval.

    Estimates nearer to the baseline than that are set to it. The intervals are not symmetric.

    Parameters
    ----------
    y, se, X, data, intercept, mu2, correction, weights, tstat, df, by, alpha, within_groups, \
out, on_invalid, workers
        As in `ebci.intervals`.
    method : {"robust", "unshrunk"}
        The soft-threshold interval, or the ordinary one around `y`.
    selected : array_like of bool or str, optional
        Rows that were picked for their values. The k of them among all n usable rows get
        the soft-threshold interval at level ``alpha * k / n``.

    Returns
    -------
    Result
        Its `shrinkage` is the share of each row's distance from the baseline that remains.

    Examples
    --------
    >>> import ebci
    >>> result = ebci.soft_threshold.intervals([0.5, 6.0], 1.0, intercept=False, mu2=1.0)
    >>> result.estimate.round(2), result.lower.round(2), result.upper.round(2)
    (array([0.  , 4.59]), array([-1.13,  2.59]), array([1.62, 6.59]))
    """
    inputs = Inputs(Values(y=y, se=se, df=df, weights=weights), X, data, by, intercept)
    scoring = Scoring(alpha, method, selected, within_groups, on_invalid, out, workers)
    return SoftThresholdModel._fit_and_score(inputs, Options(correction, tstat, mu2), scoring)
