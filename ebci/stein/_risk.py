"""Exact risks, by series and by quadrature."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ebci._utils.types import Floats
from ebci.stein._arguments import finite_array, number
from ebci.stein._counts import weigh_totals
from ebci.stein._curves import Curve
from ebci.stein._rules import JamesStein, Rule, as_rule

FAR = 1e9  # past this noncentrality, an integral gives way to its expansion
LONGEST_SERIES = 5e9  # as the mean of its Poisson law
LARGEST_DIMENSION = 1e9
# Lobatto's rule, with weights that add up to 1. It has nodes at the ends, so no kink hides there.
LEGENDRE = np.polynomial.Legendre.basis(10)
NODES = np.concatenate([[-1], LEGENDRE.deriv().roots().real, [1]])
WEIGHTS = 1 / (110 * LEGENDRE(NODES) ** 2)


def james_stein_risk(
    p: ArrayLike,
    noncentrality: ArrayLike,
    *,
    c: ArrayLike | None = None,
    positive_part: bool = True,
    rank: int = 0,
    df: float | None = None,
) -> Any:
    """The expected sum of squared errors of `james_stein`, over sigma². That of x is p.

    `p`, `noncentrality` and `c` broadcast together, and single numbers give a float.

    Parameters
    ----------
    p : int or array_like
        The number of means.
    noncentrality : float or array_like
        |theta - target|² / sigma².
    c : float or array_like, optional
        Any c >= 0, minimax or not. The default is p - rank - 2.
    positive_part, df
        As in `james_stein`.
    rank : int
        The rank of a subspace target, which is 1 for `lindley`. The noncentrality is then measured
        from theta to the subspace.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.james_stein_risk(10, [0, 10, 100], positive_part=False).round(2)
    array([2.  , 6.21, 9.4 ])
    """
    free = _free_dimensions(p, rank)
    constant = free - 2 if c is None else finite_array(c, "c", least=0)
    df = None if df is None else number(df, "df", least=1)
    risk = _positive_part_risk if positive_part else _unclipped_risk

    def one(p: float, distance: float, c: float) -> float:
        known = risk(p, distance, c)
        if df is None or not positive_part:
            return rank + (known if df is None else p - df / (df + 2) * (p - known))

        def excess(s: Floats) -> Any:  # The estimated variance is a chi-square s over df + 2.
            return (_each(risk, p, distance, c * s / (df + 2)) - known) * _density(s, df, 0)

        return rank + known + _integrate(excess, df, math.sqrt(2 * df), [], 1e-11 * p)

    return _each(one, free, finite_array(noncentrality, "noncentrality", least=0), constant)


def exact_risk(rule: Rule, p: ArrayLike, noncentrality: ArrayLike, *, rank: int = 0) -> Any:
    """The risk of any spherical rule for normal means of known variance, over sigma².

    The rule need not be minimax. The other parameters are those of `james_stein_risk`.

    Examples
    --------
    >>> from ebci import stein
    >>> round(stein.exact_risk(stein.Strawderman(a=0), 5, 30), 3)  # worse than x
    5.169
    """
    rule = as_rule(rule)
    if isinstance(rule, JamesStein):
        positive_part = rule.positive_part
        return james_stein_risk(p, noncentrality, c=rule.c, positive_part=positive_part, rank=rank)
    return _each(
        lambda p, distance: rank + _risk_by_quadrature(rule, p, distance),
        _free_dimensions(p, rank),
        finite_array(noncentrality, "noncentrality", least=0),
    )


def clevenson_zidek_risk(
    p: ArrayLike, total: ArrayLike, *, c: float | Curve | None = None, b: float | None = None
) -> Any:
    """The risk of `clevenson_zidek` for p Poisson means that add up to `total`. That of x is p.

    Examples
    --------
    >>> from ebci import stein
    >>> stein.clevenson_zidek_risk(10, [1, 10, 100]).round(2)
    array([1.07, 5.38, 9.24])
    """

    def one(p: float, mean: float) -> float:
        counts, weights = _poisson(mean)
        return float(weights @ weigh_totals(counts, p, c, b)[1])

    return _each(one, _free_dimensions(p, 0, least=2), finite_array(total, "total", least=0))


def _free_dimensions(p: ArrayLike, rank: int, least: int = 3) -> Floats:
    whole = finite_array(p, "p", most=LARGEST_DIMENSION)
    free = whole - number(rank, "rank", least=0)
    if not ((free >= least) & (free % 1 == 0) & (whole % 1 == 0)).all():
        raise ValueError(f"The risk needs whole numbers with p >= {least}{' + rank' * bool(rank)}.")
    return free


@np.errstate(all="ignore")
def _each(function: Callable[..., float], *arguments: ArrayLike) -> Any:
    values = np.vectorize(function, otypes=[float])(*arguments)
    return values if values.ndim else values.item()


def _poisson(mean: float) -> tuple[Floats, Floats]:
    """The counts that matter, and their probabilities, built outward from the mode."""
    if mean > LONGEST_SERIES:  # Only the first two moments show.
        return np.round(mean + math.sqrt(mean) * np.array([-1, 1])), np.full(2, 0.5)
    mode, reach = math.floor(mean), math.ceil(10 * math.sqrt(mean))
    counts = np.arange(max(0, mode - reach), mode + reach + 41.0)
    below = np.cumprod(counts[counts <= mode][:0:-1] / mean)[::-1]
    weights = np.concatenate([below, [1], np.cumprod(mean / counts[counts > mode])])
    return counts, weights / weights.sum()


def _unclipped_risk(p: float, distance: float, c: float) -> float:
    q, (k, weights) = p - 2, _poisson(distance / 2)
    return float(2 + weights @ (q * (2 * k / (q + 2 * k)) + (c - q) ** 2 / (q + 2 * k)))


def _positive_part_risk(p: float, distance: float, c: float) -> float:
    from scipy.special import gammainc, gammaincc

    if c < p + distance - 12 * math.sqrt(2 * p + 4 * distance):  # clipping never happens
        return _unclipped_risk(p, distance, c)
    if distance > 2 * LONGEST_SERIES:
        raise ValueError(
            f"With a noncentrality past {2 * LONGEST_SERIES:g}, c must be well below it."
        )
    k, weights = _poisson(distance / 2)
    half, n = p / 2 + k, p + 2 * k
    clipped = n * gammainc(half + 1, c / 2) + p * (1 - 2 * gammainc(half, c / 2))
    return float(weights @ (clipped - c * (2 * (p - 2) - c) * gammaincc(half - 1, c / 2) / (n - 2)))


def _risk_by_quadrature(rule: Rule, p: float, distance: float) -> float:
    """p + E_p[t B (B - 2)] + 2 distance E_(p+2)[B], which holds even where B jumps."""
    spread = math.sqrt(2 * p + 4 * distance)
    if distance > FAR:
        t = p + distance + spread * np.array([-1, 1])
        factor = rule.evaluate(t, p)[0]
        r = t * factor
        slope = (r[1] - r[0]) / (t[1] - t[0]) if t[1] > t[0] else 0.0
        return float(p + np.mean(factor * (r - 2 * (p - 2))) - 4 * slope)

    def integrand(t: Floats) -> Floats:
        factor = rule.evaluate(t, p)[0]
        own, raised = _density(t, p, distance), _density(t, p + 2, distance)
        return np.asarray(t * factor * (factor - 2) * own + 2 * distance * factor * raised)

    return p + _integrate(integrand, p + distance, spread, rule.kinks(p), 1e-12 * p)


def _density(t: Floats, df: float, distance: float) -> Floats:
    from scipy.stats import ncx2

    # At exactly 0, SciPy switches to a formula that loses digits for large df.
    return np.asarray(ncx2.pdf(t, df, max(distance, 1e-30)))


def _integrate(
    integrand: Callable[[Floats], Floats],
    mean: float,
    spread: float,
    kinks: list[float],
    tolerance: float,
) -> float:
    """Integrate over the range of a chi-square law, halving the panels that are rough.

    It works in sqrt(t), where the densities are smooth at 0. Unlike SciPy's quad, it evaluates all
    panels in one call.
    """

    def panels(start: Floats, width: Floats) -> Floats:
        root = start[:, None] + width[:, None] * (NODES + 1) / 2
        values = integrand(root.ravel() ** 2).reshape(root.shape)
        return np.asarray((values * 2 * root) @ WEIGHTS * width)

    low, high = max(1e-40, mean - 10 * spread), mean + 10 * spread + 80
    inner = [math.sqrt(kink) for kink in kinks if low < kink < high]
    edges = np.union1d(np.linspace(math.sqrt(low), math.sqrt(high), 13), inner)
    start, width = edges[:-1], np.diff(edges)
    coarse, total = panels(start, width), 0.0
    while len(start):
        start, width = np.concatenate([start, start + width / 2]), np.tile(width / 2, 2)
        fine = panels(start, width)
        error = np.abs(fine.reshape(2, -1).sum(axis=0) - coarse)
        rough = np.tile(error > tolerance, 2) & (len(start) < 2000)
        total += float(fine[~rough].sum())
        start, width, coarse = start[rough], width[rough], fine[rough]
    return total
