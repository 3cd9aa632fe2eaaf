"""Independent normal means with one standard error."""

from numpy.typing import ArrayLike

from ebci.stein._arguments import Batch
from ebci.stein._curves import Curve
from ebci.stein._result import Estimate
from ebci.stein._rules import (
    POSITIVE_PART,
    Baranchik,
    JamesStein,
    Rule,
    ShaoStrawderman,
    Stein1956,
    Strawderman,
    Student,
)
from ebci.stein._shrink import shrink, standard_errors
from ebci.stein._targets import Subspace, Target

UNCLIPPED = JamesStein(positive_part=False)
GRAND_MEAN = Subspace()


def _shrink(
    rule: Rule,
    x: ArrayLike,
    sigma: ArrayLike,
    target: Target,
    n: ArrayLike | None,
    df: ArrayLike | None,
    axis: int,
    require_minimax: bool,
) -> Estimate:
    batch = Batch(x, axis)
    freedom = None if df is None else batch.per_problem(df, "df", 1)
    return shrink(rule, batch, standard_errors(batch, sigma, n), target, freedom, require_minimax)


def _rule(c: float | None, positive_part: bool) -> JamesStein:
    if c is None:  # making a rule object takes a tenth of a small call
        return POSITIVE_PART if positive_part else UNCLIPPED
    return JamesStein(c=c, positive_part=positive_part)


def james_stein(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    target: Target = 0.0,
    positive_part: bool = True,
    c: float | None = None,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """Shrink p >= 3 independent normal means toward a target (James and Stein, 1961).

    The estimate is target + (1 - c / t) (x - target), with t = |x - target|² / sigma². Its
    expected sum of squared errors is below that of `x`, whatever the means are.

    Parameters
    ----------
    x : array_like
        The observations. With more than one axis, a batch of separate problems.
    sigma : float or array_like
        The standard deviation of an observation: one number, or one for each problem.
    target : float, array_like or Subspace
        A number, a vector along `axis` or an array like `x`, chosen without looking at `x`. A
        `Subspace` of rank k is fitted to `x`, and p - k then stands for p.
    positive_part : bool
        Stop at the target instead of overshooting it when t < c. This lowers the risk.
    c : float, optional
        Between 0 and 2 (p - 2). The default is p - 2.
    n : int or array_like, optional
        Each x is the mean of `n` observations, so its variance is sigma² / n.
    df : float or array_like, optional
        `sigma` is an independent estimate with `df` degrees of freedom. `sure` is then None.
    axis : int
        The axis that holds the p coordinates of a problem.
    require_minimax : bool
        False allows constants for which the rule can be worse than `x`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.james_stein([2.0, -1.0, 1.0, 3.0, 0.0])
    <James-Stein, c=3: estimate [ 1.6 -0.8  0.8  2.4  0. ], shrinkage 0.8, sure 4.4>
    """
    return _shrink(_rule(c, positive_part), x, sigma, target, n, df, axis, require_minimax)


def lindley(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    positive_part: bool = True,
    c: float | None = None,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """Shrink p >= 4 normal means toward their own average (Lindley, 1962).

    The parameters are those of `james_stein`. `c` defaults to p - 3.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.lindley([12, 9, 10, 11, 8]).estimate
    array([11.6,  9.2, 10. , 10.8,  8.4])
    """
    return _shrink(_rule(c, positive_part), x, sigma, GRAND_MEAN, n, df, axis, require_minimax)


def regression(
    x: ArrayLike,
    X: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    intercept: bool = True,
    positive_part: bool = True,
    c: float | None = None,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """Shrink normal means toward their least-squares fit on `X` (Efron and Morris, 1973).

    `X` and `intercept` are as in `Subspace`, and the rest as in `james_stein`. A design of rank
    k needs p >= k + 3, and `c` defaults to p - k - 2.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.regression([2, 1, 3, 3, 6], [1, 2, 3, 4, 5]).estimate
    array([1.75, 1.25, 3.  , 3.25, 5.75])
    """
    target = Subspace(X, intercept=intercept)
    return _shrink(_rule(c, positive_part), x, sigma, target, n, df, axis, require_minimax)


def stein1956(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    a: float | None = None,
    b: float | None = None,
    target: Target = 0.0,
    positive_part: bool = True,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """Shrink p >= 3 normal means by the factor 1 - b / (a + t) (Stein, 1956).

    Parameters
    ----------
    a, b : float, optional
        a > 0 and 0 < b <= 2 (p - 2). The defaults, b = p - 2 and a = b, are this library's.

    The other parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.stein1956([2, -1, 1, 3, 0], a=5, b=4).estimate
    array([ 1.6, -0.8,  0.8,  2.4,  0. ])
    """
    rule = Stein1956(a=a, b=b, positive_part=positive_part)
    return _shrink(rule, x, sigma, target, n, df, axis, require_minimax)


def baranchik(
    x: ArrayLike,
    r: Curve,
    sigma: ArrayLike = 1.0,
    *,
    derivative: Curve | None = None,
    target: Target = 0.0,
    positive_part: bool = True,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """Shrink p >= 3 normal means by the factor 1 - r(t) / t (Baranchik, 1970).

    Parameters
    ----------
    r : callable
        A nondecreasing function of t = |x - target|² / sigma², from 0 to 2 (p - 2). It is tested
        on a grid and at the observed t, which can refute the conditions but not prove them.
    derivative : callable, optional
        The derivative of `r`, for `sure`; otherwise it is taken numerically. If `r` is found to
        jump, `sure` is None.

    The other parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.baranchik([2, -1, 1, 3, 0], lambda t: 4 * t / (5 + t)).estimate
    array([ 1.6, -0.8,  0.8,  2.4,  0. ])
    """
    rule = Baranchik(r, derivative=derivative, positive_part=positive_part)
    return _shrink(rule, x, sigma, target, n, df, axis, require_minimax)


def strawderman(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    a: float | None = None,
    target: Target = 0.0,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """The minimax Bayes estimate of p >= 3 normal means (Strawderman, 1971).

    Given L, the means are normal around the target with variance sigma² (1 - L) / L, and L has a
    density proportional to L^(-a) on (0, 1).

    Parameters
    ----------
    a : float, optional
        From 3 - p/2 up to, but not including, p/2 + 1. The prior is proper for a < 1. The default
        is 1/2 for p >= 5, and otherwise 2, the harmonic prior.

    The other parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.strawderman([2, -1, 1, 3, 0]).estimate.round(2)
    array([ 1.23, -0.62,  0.62,  1.85,  0.  ])
    """
    return _shrink(Strawderman(a=a), x, sigma, target, n, df, axis, require_minimax)


def student(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    nu: float = 1.0,
    kappa: float | None = None,
    target: Target = 0.0,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """The Bayes estimate under a multivariate t prior (Fourdrinier, Strawderman and Wells, 1998).

    Parameters
    ----------
    nu : float
        The prior's degrees of freedom.
    kappa : float, optional
        The prior's scale, in units of sigma. The default, sqrt(1 + 2 / nu), is the smallest that
        is known to be minimax for every p >= nu + 4.

    The other parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.student([2, -1, 1, 3, 0, -2], nu=2).estimate.round(2)
    array([ 1.35, -0.67,  0.67,  2.02,  0.  , -1.35])
    """
    return _shrink(Student(nu=nu, kappa=kappa), x, sigma, target, n, df, axis, require_minimax)


def cauchy(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    kappa: float | None = None,
    target: Target = 0.0,
    n: ArrayLike | None = None,
    df: ArrayLike | None = None,
    axis: int = -1,
    require_minimax: bool = True,
) -> Estimate:
    """The Bayes estimate of p >= 5 normal means under a Cauchy prior: `student` with nu = 1.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.cauchy([2, -1, 1, 3, 0]).estimate.round(2)
    array([ 1.38, -0.69,  0.69,  2.08,  0.  ])
    """
    return _shrink(Student(kappa=kappa), x, sigma, target, n, df, axis, require_minimax)


def shao_strawderman(
    x: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    target: Target = 0.0,
    n: ArrayLike | None = None,
    axis: int = -1,
) -> Estimate:
    """A rule of Shao and Strawderman's (1994) type, which dominates the positive part.

    It adds a W-shaped ripple to the positive part where p - 2 < t < p. The ripple's constants are
    this library's own, and the dominance is checked numerically, not proved. The gain is below
    0.001 sigma². The parameters are those of `james_stein`.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.shao_strawderman([1, -1, 1, 1, 0]).estimate.round(3)
    array([ 0.24, -0.24,  0.24,  0.24,  0.  ])
    """
    return _shrink(ShaoStrawderman(), x, sigma, target, n, None, axis, True)
