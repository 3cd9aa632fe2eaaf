"""How much the effects vary around the baseline, from one pass over the rows.

With r a row's residual and v its sampling variance, Q(tau) = sum r^2 / (tau + v). The variance is
the root of Q = n - p (Paule and Mandel, 1982), and its interval inverts Q (Viechtbauer, 2007).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ebci._base.contract import Contract
from ebci._base.passes import Source
from ebci._base.summary import percent
from ebci._inputs import Origin
from ebci._inputs.coding import number_rows
from ebci._utils.options import check_alpha
from ebci._utils.rows import Rows
from ebci._utils.types import Column, Counts, Floats

MOST_ROWS_KEPT = 50_000
"""In a longer input, a group's rows are merged where their variances agree to six binary digits."""
MOST_PRODUCTS = 4_000_000
"""Beyond this many rows times coefficients squared, the model's slopes are not fitted again."""
MOST_GROUPS_SUMMARISED = 1000
LEAST_ALPHA = 1e-6
GROUP_SHIFT = 17
TAIL_MARGINS = np.array([[15.0], [2.0]])
"""For the upper and the lower end, by simulation. A sample that misses the tail of the effects
understates both their variance and their kurtosis."""


@dataclass(frozen=True, eq=False)
class Heterogeneity:
    """The variance of the effects around the baseline. With `by`, one entry for each group."""

    variance: Any
    lower: Any
    upper: Any
    """The ends of the variance's interval."""
    reliability: Any
    """The mean share of a row's variance that is signal."""
    alpha: float
    _test: tuple[Any, Any] = field(repr=False)
    _labels: dict[str, Column] = field(repr=False)
    _origin: Origin = field(repr=False)

    @property
    def sd(self) -> Any:
        """The effects' standard deviation."""
        return self.variance**0.5

    @property
    def p_value(self) -> Any:
        """Of Cochran's test that the variance is zero."""
        from scipy.special import chdtrc

        return chdtrc(*self._test) if self._labels else float(chdtrc(*self._test))

    def summary(self, per: float = 1) -> str:
        """The standard deviation with its interval, times `per`, and the reliability."""
        known = np.flatnonzero(~np.isnan(self.variance))
        if not known.size:
            return "Too few rows were shrunk to say how much the effects vary."
        variances = np.ravel(self.variance)[known]
        median = known[np.argsort(variances)[(known.size - 1) // 2]]
        fields = self.variance, self.lower, self.upper, self.reliability
        *shown, reliability = (np.ravel(each)[median] for each in fields)
        shown += variances.min(), variances.max()
        digits = 2 if shown[2] > 2 * shown[1] else 3
        sd, low, high, least, most = (_rounded(per * each**0.5, digits) for each in shown)
        level = f" at {percent(1 - self.alpha)}" * (self.alpha != 0.05)
        text = (
            f"effects' standard deviation is {sd} ({low} to {high}{level}); "
            f"{reliability:.0%} of the spread is signal."
        )
        if known.size == 1:
            return f"The {text}"
        return f"In the median group the {text} Across groups it runs from {least} to {most}."

    def to_frame(self) -> Any:
        """A table with one row for each group."""
        names = ("variance", "lower", "upper", "sd", "reliability", "p_value")
        labels = {f"{k}_group" if k in names else k: v for k, v in self._labels.items()}
        return self._origin.frame(labels | {n: np.atleast_1d(getattr(self, n)) for n in names})


def _rounded(value: float, digits: int) -> str:
    whole = value == 0 or 0.99 * 10 ** (digits - 1) <= value < 1e6
    return f"{value:,.0f}" if whole else f"{value:#.{digits}g}"


class Bins(NamedTuple):
    """Keys and sums, which add up. A key holds the group, then the leading bits of v.

    The sums are of 1, v, the looseness of v, r^4 / v^2, and the products of (x, r) over v.
    """

    keys: Counts
    sums: Any
    merge: bool

    def __add__(self, other: Any) -> "Bins":
        keys, sums = np.hstack([self.keys, other.keys]), np.hstack([self.sums, other.sums])
        return Bins(keys, sums, self.merge).merged()

    def merged(self) -> "Bins":
        if not self.merge:
            return self
        codes, first = number_rows(self.keys)
        places = codes.astype(np.intp)
        return Bins(self.keys[first], [np.bincount(places, s, len(first)) for s in self.sums], True)


def _bins(model: Contract, merge: bool, slopes: bool, rows: Rows) -> Bins:
    baseline, error, _ = model._moments(rows)
    df, own_df = model._error_df(rows), rows.values.df
    with np.errstate(all="ignore"):
        looseness = model._overlap(rows) + (0 if own_df is None else (1 + 1.5 / own_df) / own_df)
        # An estimated variance is too small on average by this factor, given its estimate.
        v = error * error * (1 + 2 / np.maximum(df - 2, 1))
        x = [1.0] * model._layout.intercept + [*(rows.covariates() if slopes else ())]
        x += [] if rows.values.shared_se is None else [rows.values.shared_se]  # one unknown error
        scale = 1 / np.sqrt(v)
        z = [column * scale for column in (*x, model._raw(rows) - baseline)]
        products = [a * b for at, a in enumerate(z) for b in z[: at + 1]]
        one = np.ones(rows.size)
        sums = [one, v, looseness * one, products[-1] ** 2, *products]
        usable = np.isfinite(v + products[-1])
    keys = (rows.group_codes().astype(np.int64) << GROUP_SHIFT) + (v.view(np.int64) >> 46)
    if not usable.all():
        keys, sums = keys[usable], [each[usable] for each in sums]
    return Bins(keys, sums, merge).merged()


class Profile:
    """Q as a function of tau, for the groups that have rows."""

    def __init__(self, keys: Counts, sums: Floats) -> None:
        order = np.argsort(keys)
        self.groups, self.starts, self.group = np.unique(
            keys[order] >> GROUP_SHIFT, return_index=True, return_inverse=True
        )
        sums = sums[:, order]
        self.n, total, self.looseness, self.fourth = sums[:4]
        self.v, self.products = total / self.n, sums[4:]

    def add(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts, axis=-1)

    def noise_share(self, tau: Floats) -> Floats:
        return np.asarray(self.v / (self.v + tau[self.group]))

    def _matrices(self, weights: Floats) -> Floats:
        side = int((2 * len(self.products)) ** 0.5)
        matrices, (i, j) = np.empty((len(self.starts), side, side)), np.tril_indices(side)
        matrices[:, i, j] = matrices[:, j, i] = self.add(self.products * weights).T
        return matrices

    def at(self, tau: Floats) -> tuple[Floats, Floats, Floats]:
        """Q with the baseline fitted again, Q over minus its derivative, and the fit's rank."""
        share, unit = self.noise_share(tau), tau + self.v[self.starts]
        first = self._matrices(share)
        second = self._matrices(share * (unit[self.group] / (self.v + tau[self.group])))
        gram = first[:, :-1, :-1]
        gram = gram + np.eye(gram.shape[1]) * (1e-12 * gram + (gram == 0))
        solved = np.linalg.solve(gram, first[:, :-1])
        residual = np.column_stack([-solved[..., -1], np.ones(len(solved))])
        q, slope = (np.einsum("gi,gij,gj->g", residual, m, residual) for m in (first, second))
        return np.maximum(q, 0), unit * q / slope, np.rint(np.trace(solved, 0, 1, 2))

    def root(self, target: Floats) -> Floats:
        """Newton's method on 1 / Q, from above: far below the root, rounding can swamp Q."""
        tau = self.add(self.products[-1] * self.v) / target
        for _ in range(200):
            q, reach, _ = self.at(tau)
            least = np.where(tau > 1e4 * self.v[self.starts], tau / 1e4, 0)
            tau, before = np.fmax(tau + (q / target - 1) * reach, least), tau
            if not np.any(abs(tau - before) > 1e-7 * tau):
                break
        return tau


def _chi_square_over_df(df: Floats, tail: float, sign: int) -> Floats:
    """The quantile with `tail` below it (sign -1) or above it. SciPy would slow every summary.

    Newton's method from Wilson and Hilferty's start, on the series of the gamma distribution.
    """
    a, z = np.maximum(df / 2, 0.5), -sign * NormalDist().inv_cdf(tail)
    x = a * np.maximum(1 - 1 / (9 * a) + z / (9 * a) ** 0.5, 0.1) ** 3
    level = math.log(tail) if sign < 0 else math.log1p(-tail)
    log_gamma = np.vectorize(math.lgamma)(a + 1)
    for _ in range(50):
        series, term, k = 1 + 0 * a, 1 + 0 * a, np.arange(1, 65)[:, None]
        while np.any(term > 1e-17 * series):
            terms = term * np.cumprod(x / (a + k), axis=0)
            series, term, k = series + terms.sum(axis=0), terms[-1], k + len(k)
        step = (a * np.log(x) - x - log_gamma + np.log(series) - level) * series / a
        x = x * np.exp(-step)
        if not np.any(abs(step) > 1e-6):
            break
    return np.asarray(x / a)


def gather(model: Contract, size: int) -> Callable[[Rows], Bins]:
    """The pass over an input of about `size` rows."""
    slopes = size * (len(model._layout.covariate_names) + 1) ** 2 <= MOST_PRODUCTS
    return partial(_bins, model, size > MOST_ROWS_KEPT, slopes)


def heterogeneity(
    model: Contract, source: Source, size: int, alpha: float = 0.05, origin: Origin | None = None
) -> Heterogeneity:
    return solve(model, source.total(gather(model, size)), alpha, origin)


def solve(
    model: Contract, bins: Bins, alpha: float = 0.05, origin: Origin | None = None
) -> Heterogeneity:
    layout, alpha = model._layout, check_alpha(alpha)
    if alpha < LEAST_ALPHA:
        raise ValueError(f"alpha must be at least {LEAST_ALPHA} for the variance's interval")
    found, q = np.full((6, layout.group_count), np.nan), Profile(bins.keys, np.array(bins.sums))
    if len(q.groups):
        with np.errstate(all="ignore"):
            n = q.add(q.n)
            cochran, _, rank = q.at(0 * n)
            spare = n - np.maximum(model._coefficients()[q.groups], rank)
            df = np.maximum(spare, 1)
            tau = q.root(df)
            share, kappa = q.noise_share(tau), model._given_kappa()
            # The variance of Q beyond the 2 df of normal effects and known, independent errors.
            if kappa is None or kappa == np.inf:
                second = q.add(share * q.products[-1])
                tails = np.fmax(n * q.add(share**2 * q.fourth) / second**2 - 3, 0)
                tails = n * (tails + np.minimum(TAIL_MARGINS * tails**1.5 / n**0.5, 8))
            else:
                tails = max(kappa - 3, 0) * q.add(q.n * (1 - share) ** 2) * np.ones((2, 1))
            extra = tails + 2 * q.add(share**2 * q.looseness)
            effective = zip(df / (1 + extra / (2 * df)), (-1, 1), strict=True)
            low, high = (df * _chi_square_over_df(nu, alpha / 2, sign) for nu, sign in effective)
            ends = q.root(high), q.root(low)
            loose = 1 + q.add(q.looseness) / df
            numbers = [tau, *ends, 1 - q.add(q.n * share) / n, df / loose, cochran / loose]
        found[:, q.groups] = np.where(spare > 0, numbers, np.nan)
    variance, lower, upper, reliability, *test = found if layout.grouped else found[:, 0].tolist()
    rest = alpha, (test[0], test[1]), layout.group_columns(), (origin or Origin()).unindexed()
    return Heterogeneity(variance, lower, upper, reliability, *rest)


def spread_sentences(model: Contract, source: Source, size: int, per: float = 1) -> list[str]:
    """The summary's line. A long input in many groups has none: its rows would not merge."""
    if size > MOST_ROWS_KEPT and model._layout.group_count > MOST_GROUPS_SUMMARISED:
        return []
    return [heterogeneity(model, source, size).summary(per)]
