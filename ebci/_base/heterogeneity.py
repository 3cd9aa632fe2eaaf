"""How much the effects vary around the baseline, from one pass over the rows.

With r a row's residual and v its sampling variance, Q(tau) = sum r^2 / (tau + v). The variance is
the root of Q = n - p (Paule and Mandel, 1982), and its interval inverts Q (Viechtbauer, 2007).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from ebci import _backend
from ebci._base.contract import Contract
from ebci._base.passes import KeyedSums
from ebci._base.summary import percent
from ebci._inputs import Origin
from ebci._utils.options import check_alpha
from ebci._utils.rows import Rows
from ebci._utils.types import Column, Floats

MOST_ROWS_KEPT = 50_000
"""In a longer input, a group's rows are merged where their variances agree to six binary digits."""
MOST_PRODUCTS = 4_000_000
"""Beyond this many rows times coefficients squared, the model's slopes are not fitted again."""
MOST_GROUPS_SUMMARISED = 1000
BLOCK_ROWS = 1 << 13
"""Few enough that the temporary arrays are reused, not mapped afresh."""
VARIANCE_BITS = 17
"""The exponent of a variance and its first six binary digits."""
TAIL_MARGINS = np.array([[15.0], [2.0]])
"""For the upper and the lower end, by simulation. A sample that misses the tail of the effects
understates both their variance and their kurtosis."""
MODERATION_ERROR = 0.06
"""Moderated variances can all be off by about this times u, however many rows there are."""


@dataclass(frozen=True, eq=False)
class Heterogeneity:
    """The variance of the effects around the baseline. With `by`, one entry for each group."""

    variance: Any
    """The estimated variance."""
    lower: Any
    """The lower end of its interval."""
    upper: Any
    """The upper end of its interval."""
    reliability: Any
    """The mean share of a row's variance that is signal."""
    alpha: float
    """One minus the interval's coverage."""
    _test: tuple[Any, Any] = field(repr=False)
    _labels: dict[str, Column] = field(repr=False)
    _origin: Origin = field(repr=False)

    @property
    def sd(self) -> Any:
        """The effects' standard deviation."""
        return self.variance**0.5

    @property
    def p_value(self) -> Any:
        """The p-value of Cochran's test that the variance is zero."""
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


def _bins(model: Contract, merge: bool, slopes: bool, rows: Rows) -> KeyedSums:
    """Sums over the rows that have one key: their group, and then the leading bits of v.

    With z = (1, x, r), they are the sums of 1, v, u, r^4 / v^2 and then z z' / v. Here u is what
    an estimated or correlated error adds to the variance of Q.
    """
    if rows.size > (length := max(BLOCK_ROWS, 256 * model._layout.group_count)):
        return reduce(add, (_bins(model, merge, slopes, each) for each in rows.chunks(length)))
    baseline, error, _, error_df, overlap = model._moments(rows)
    df, shared_se, one = rows.values.df, rows.values.shared_se, np.ones(rows.size)
    x = [*rows.covariates()] if slopes else []
    x += [] if shared_se is None else [shared_se]  # it multiplies one unknown error
    with np.errstate(all="ignore"):
        u = one * (overlap + (0 if df is None else (1 + 1.5 / df) / df))
        # An estimated variance is too small on average by this factor, given its estimate.
        v = error * error * (1 + 2 / np.maximum(error_df - 2, 1))
        r, weight = model._raw(rows) - baseline, 1 / v
        square = r * r * weight
        keys = rows.group_codes().astype(np.int64) << VARIANCE_BITS
        keys += v.view(np.int64) >> (63 - VARIANCE_BITS)
        z = np.array([one, *x, r])
        products = (z[:, None] * (z * weight)).reshape(len(z) ** 2, -1)
        sums = np.vstack([one, v, u, square**2, products])
        usable = np.isfinite(v + square)
    at = slice(None) if usable.all() else usable
    return KeyedSums(keys[at], sums[:, at], merge)


class QProfile:
    """Q as a function of tau, for the groups that have rows."""

    def __init__(self, bins: KeyedSums, intercept: bool) -> None:
        (keys, sums), first = bins.in_order(), int(not intercept)
        self.groups, self.starts, self.group = np.unique(
            keys >> VARIANCE_BITS, return_index=True, return_inverse=True
        )
        k = int((len(sums) - 4) ** 0.5)
        self.n, total, self.u, self.fourth = sums[:4]
        self.v, self.products = total / self.n, sums[4:].reshape(k, k, -1)[first:, first:]
        self.squares = self.products[-1, -1]

    def add(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts, axis=-1)

    def noise_share(self, tau: Floats) -> Floats:
        return np.asarray(self.v / (self.v + tau[self.group]))

    def at(self, tau: Floats) -> tuple[Floats, Floats, Floats]:
        """Q with the baseline fitted again, Q over minus its derivative, and the fit's rank."""
        share, unit = self.noise_share(tau), tau + self.v[self.starts]
        steepness = unit[self.group] / (self.v + tau[self.group])
        first, second = (self.add(self.products * w).T for w in (share, share * steepness))
        gram = first[:, :-1, :-1]
        gram = gram + np.eye(gram.shape[1]) * (1e-12 * gram + (gram == 0))
        solved = np.linalg.solve(gram, first[:, :-1])
        residual = np.column_stack([-solved[..., -1], np.ones(len(solved))])
        q, slope = (np.einsum("gi,gij,gj->g", residual, m, residual) for m in (first, second))
        q[q <= 1e-14 * first[:, -1, -1]] = np.nan  # the fit is exact, and the rest is rounding
        return np.fmax(q, 0), unit * q / slope, np.rint(np.trace(solved, 0, 1, 2))

    def root(self, target: Floats) -> Floats:
        """Newton's method on 1 / Q, from above: far below the root, rounding can swamp Q."""
        tau = self.add(self.squares * self.v) / target
        for _ in range(200):
            q, reach, _ = self.at(tau)
            least = np.where(tau > 1e4 * self.v[self.starts], tau / 1e4, 0)
            tau, before = np.fmax(tau + (q / target - 1) * reach, least), tau
            if not np.any(abs(tau - before) > 1e-7 * tau):
                break
        return tau

    def excess_variance(self, tau: Floats, kappa: float | None, moderated: bool) -> Floats:
        """Of Q, beyond that of normal effects with known, independent errors; for each end."""
        share, n = self.noise_share(tau), self.add(self.n)
        if kappa is None or kappa == np.inf:
            kurtosis = n * self.add(share**2 * self.fourth) / self.add(share * self.squares) ** 2
            excess = np.fmax(kurtosis - 3, 0)
            tails = n * (excess + np.minimum(TAIL_MARGINS * excess**1.5 / n**0.5, 8))
        else:
            tails = max(kappa - 3, 0) * self.add(self.n * (1 - share) ** 2) * np.ones((2, 1))
        u = self.add(share**2 * self.u)
        return np.asarray(tails + 2 * u + (moderated * MODERATION_ERROR * u) ** 2)


def _chi_square_over_df(df: Floats, tail: float, upper: bool) -> Floats:
    """A quantile, as the limit of a beta law's. Importing SciPy would slow every summary."""
    shape, vast = np.maximum(df, 1) / 2, np.full(len(df), 2.0**130)
    return np.asarray(_backend.beta.quantiles(shape, vast, tail, upper, False) * vast / shape)


def gather(model: Contract, size: int) -> Callable[[Rows], KeyedSums]:
    """The pass over an input of about `size` rows."""
    slopes = size * (len(model._layout.covariate_names) + 1) ** 2 <= MOST_PRODUCTS
    return partial(_bins, model, size > MOST_ROWS_KEPT, slopes)


def solve(
    model: Contract, bins: KeyedSums, alpha: float = 0.05, origin: Origin | None = None
) -> Heterogeneity:
    layout, alpha = model._layout, check_alpha(alpha)
    found, q = np.full((6, layout.group_count), np.nan), QProfile(bins, layout.intercept)
    with np.errstate(all="ignore"):
        n = q.add(q.n)
        cochran, _, rank = q.at(0 * n)
        spare = n - np.maximum(model._coefficients()[q.groups], rank)
        df = np.maximum(spare, 1)
        tau = q.root(df)
        # Satterthwaite's rule scales the law of Q to its variance.
        excess = q.excess_variance(tau, model._given_kappa(), moderated := "df" in layout.roles)
        for_upper, for_lower = df / (1 + excess / (2 * df))
        lower = q.root(df * _chi_square_over_df(for_lower, alpha / 2, upper=True))
        upper = q.root(df * _chi_square_over_df(for_upper, alpha / 2, upper=False))
        reliability, scale = 1 - q.add(q.n * q.noise_share(tau)) / n, 1 + q.add(q.u) / df
        if moderated or model._ratio:  # the noise itself has long tails
            scale = df / for_lower
        numbers = [tau, lower, upper, reliability, df / scale, cochran / scale]
    found[:, q.groups] = np.where(spare > 0, numbers, np.nan)
    variance, lower, upper, reliability, *test = found if layout.grouped else found[:, 0].tolist()
    rest = alpha, (test[0], test[1]), layout.group_columns(), (origin or Origin()).unindexed()
    return Heterogeneity(variance, lower, upper, reliability, *rest)


def in_summary(model: Contract, size: int) -> bool:
    """Whether a summary gives the spread. A long input in many groups would take too many sums."""
    return size <= MOST_ROWS_KEPT or model._layout.group_count <= MOST_GROUPS_SUMMARISED
