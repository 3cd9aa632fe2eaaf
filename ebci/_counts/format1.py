"""The intervals of models that were saved in format 1, which must score as they did.

They are credible intervals that use a share t of the working prior, with t as large as a certified
worst case allows. All is in binomial terms: n trials and a beta(a, b) prior with a <= b. Small n
fall into bins, which share their ends. Large n take t from the two nearest points of a smooth grid.
Every constant here is part of the format.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ebci._counts.intervals import TRIALS_PER_EVENT, beta_ends
from ebci._counts.sample import Sample
from ebci._solver.certify import bisect
from ebci._solver.program import worst_law
from ebci._utils.types import Counts, Floats

SMOOTH_STEP, LENGTH_TOLERANCE, PROBES, PROBE_STEP = 0.253, 0.003, 5, 0.018
COARSE_VARIANCE_STEP, COARSE_MEAN_STEP = 0.13, 0.125


class Ends:
    """Gives the ends of a model's intervals. The arguments have an entry for each group.

    `allowance` is the variance that the intervals allow for, over mean^2 or mean (1 - mean), and
    `common_size` is the size that all fitted rows had, or NaN.
    """

    def __init__(
        self, n: Counts, bounded: bool, mean: Floats, allowance: Floats, common_size: Floats
    ) -> None:
        self.state = {"mean": mean, "allowance": allowance, "common_size": common_size}
        self._mean, self._bounded = mean, bounded
        # Many groups round their moments, so that they share calibrations.
        bins = np.where(np.isnan(common_size), np.clip(n, 1, 300), 1)
        coarse = bool(bins.sum(where=~np.isnan(allowance)) > 10_000)
        self._step = 0.0153 * (2.5 if coarse else 1)
        with np.errstate(all="ignore"):
            prior = (_beta_prior if bounded else _gamma_prior)(mean, allowance, coarse)
            common = self._trials(common_size, mean) * (np.nan if coarse else 1)
        self._priors = np.column_stack([*prior, common])
        self.fitted = prior[0] > 0

    def _trials(self, size: Floats, mean: Floats) -> Floats:
        return size if self._bounded else np.clip(size * mean, 1e-20, 1e200) * TRIALS_PER_EVENT

    def __call__(self, sample: Sample, alpha: float, method: str) -> Floats:
        y, size = sample.y, sample.size
        mean, priors = self._mean[sample.group], self._priors[sample.group]
        t, n, (a, b) = np.ones(len(y)), self._trials(size, mean), priors.T[:2]
        if method == "robust":
            rows = np.column_stack([n, priors]).tolist()
            t, n = np.transpose([self._calibrate(alpha, *row) for row in rows])
        if not self._bounded:
            return beta_ends(y, n, a, b, t, alpha) * TRIALS_PER_EVENT * mean
        rare = np.where(mean > 0.5, size - y, y)
        ends = beta_ends(rare, n, a, b, t, alpha)
        ends[1, rare == size] = 1
        return np.where(mean > 0.5, 1 - ends[::-1], ends)

    def _calibrate(
        self, alpha: float, n: float, a: float, b: float, drift: float, common: float
    ) -> tuple[float, float]:
        """A row's t, and the number of trials that its ends are to be built for."""
        mean = a / (a + b)
        # The farthest rate on which a worst law puts much mass.
        reach = min(mean * (1 + math.sqrt(b / a / (a + b + 1) / alpha)), 1)
        if n == common:
            return largest_weight(Problem(n, n, n, a, b, drift, n * reach > 203.7), alpha), n
        if n * mean > 101.3 * a + 30:
            return 0, n
        if n * mean > 16.3 or n * reach > 41.3:
            steps = math.log(n * mean) / SMOOTH_STEP // 1 + np.arange(2)
            points = np.maximum(np.rint(np.exp(steps * SMOOTH_STEP) / mean), 1)
            problems = (Problem(each, each, each, a, b, drift, True) for each in points)
            return 0.99 * min(largest_weight(each, alpha) for each in problems), n
        edges = ((np.cbrt(n * reach) / self._step // 1 + np.arange(2)) * self._step) ** 3 / reach
        # The slack keeps every row of a bin inside it, however its place was rounded.
        fewest, most = np.ceil(edges[0] * (1 - 1e-12)), np.floor(edges[1] * (1 + 1e-12))
        middle = np.ceil((fewest + most) / 2)
        t = largest_weight(Problem(fewest, middle, most, a, b, drift, False), alpha)
        return t, middle if t else n


def _round_up(variance: Floats) -> Floats:
    steps = np.ceil(np.log(variance) / COARSE_VARIANCE_STEP)
    return np.asarray(np.exp(steps * COARSE_VARIANCE_STEP))


def _gamma_prior(mean: Floats, allowance: Floats, coarse: bool) -> list[Floats]:
    shape = 1 / (_round_up(allowance) if coarse else allowance)
    return [shape, shape * TRIALS_PER_EVENT, np.zeros(len(mean))]


def _beta_prior(mean: Floats, allowance: Floats, coarse: bool) -> list[Floats]:
    rare, drift = np.minimum(mean, 1 - mean), np.zeros(len(mean))
    if coarse:
        variance = allowance * rare * (1 - rare)
        step = np.exp2(np.floor(np.log2(COARSE_MEAN_STEP * np.minimum(np.sqrt(variance), rare))))
        rare = 2 * step * np.rint(rare / (2 * step))
        variance = _round_up(variance + step**2)
        allowance, drift = variance / (rare * (1 - rare)), step / np.sqrt(variance)
    size = 1 / allowance - 1
    return [size * rare, size * (1 - rare), drift]


class Problem(NamedTuple):
    """Ends built for n trials and a beta(a, b) prior, to serve from `fewest` to `most` trials."""

    fewest: float
    n: float
    most: float
    a: float
    b: float
    drift: float
    """How many standard deviations the true mean may be from the prior's."""
    smooth: bool
    """Whether the saw-toothed non-coverage is replaced by the curve through its peaks."""


@lru_cache(maxsize=50_000)
def largest_weight(problem: Problem, alpha: float) -> float:
    """The t at which the worst case reaches alpha. t = 0 is valid at every rate."""
    fewest, n, most, a, b, _, smooth = problem
    # Bisecting log(1 + pull * t) spends the steps where the length changes.
    pull = (a + b) / n + 1 / math.sqrt(1 + n * a / (a + b))

    def accepts(scaled: float) -> bool:
        return worst_case(problem, math.expm1(scaled) / pull, alpha, 1e-3 * alpha, alpha) <= alpha

    limit = float(np.log1p(pull))
    scaled = bisect(accepts, 0.0, limit, LENGTH_TOLERANCE)
    if fewest == most and not smooth:
        # For one size the worst case is saw-toothed in t, and may dip below alpha again.
        probes = scaled + PROBE_STEP * np.arange(PROBES, 0, -1)
        if (last := next(filter(accepts, probes[probes < limit]), None)) is not None:
            scaled = bisect(accepts, last, min(last + PROBE_STEP, limit), LENGTH_TOLERANCE)
    return math.expm1(scaled) / pull


def worst_case(
    problem: Problem, t: float, alpha: float, tolerance: float, target: float | None = None
) -> float:
    """A bound on the non-coverage over all laws with the prior's two moments.

    With a `target`, it is only tight enough to compare with that. The loop is that of
    `_solver.certify`, but with the grid and stopping rule of release 0.1, on which t depends.
    """
    fewest, n, most, a, b, drift, smooth = problem
    mean = a / (a + b)
    sd = math.sqrt(mean * (1 - mean) / (a + b + 1))
    y = _count_grid(problem, mean, sd, alpha, 3 / math.sqrt(tolerance))
    lower, upper = beta_ends(y, n, a, b, t, alpha, rough=target is not None)
    under, over = 1 - _at_least(y + 1, fewest, upper), _at_least(y, most, lower)
    under[y >= n], over[0] = under[y < n][-1], over[1]
    nodes = np.unique([mean, *lower, *upper])
    for _ in range(60):
        rates = np.array([nodes[:-1], nodes[1:]])
        # The risk jumps at the ends of intervals, so it is taken just inside each cell.
        inside = rates * [[1 + 1e-13], [1 - 1e-13]]
        if smooth:
            risk = np.interp(inside, upper, _lifted(upper, under), left=0)
            risk += np.interp(inside, lower, _lifted(lower, over), right=0)
        else:
            first = np.floor(np.interp(inside, upper, y, left=-1)) + 1
            risk = 1 - _at_least(np.minimum(first, n), fewest, rates)
            risk += _at_least(np.floor(np.interp(inside, lower, y)) + 1, most, rates)
        left, right = z = (rates - mean) / sd
        powers = np.reshape([z, z * z], (2, -1))
        _, dual = worst_law(powers, risk.ravel(), np.array([0.0, 1.0]), at_most=True)
        value = dual[0] + dual[2] + drift * abs(dual[1])
        # How far the dual parabola falls short of the risk's chord, or of its larger end.
        slope = smooth * (risk[1] - risk[0]) / np.maximum(right - left, 1e-300)
        at = np.clip((slope - dual[1]) / (2 * dual[2] + 1e-100), left, right)
        gap = risk[0] + slope * (at - left) if smooth else risk.max(0)
        gap -= np.polyval(dual[::-1], at)
        weighted = 2 * gap / (1 + np.clip(0, left, right) ** 2)
        bound = float(value + min(gap.max(), weighted.max()))
        if bound <= value + tolerance or (target and not value <= target < bound):
            break
        nodes = np.union1d(nodes, rates.mean(0)[weighted > tolerance])
    return bound


def _count_grid(problem: Problem, mean: float, sd: float, alpha: float, reach: float) -> Floats:
    """The counts whose ends are computed. They thin out where a worst law can hold little mass."""
    n, far = problem.n, 1 / math.sqrt(alpha)
    spread = math.sqrt(n * mean * (1 - mean) + (n * sd) ** 2)
    last = min(math.ceil(n * mean + reach * spread), problem.most)
    if not problem.smooth:
        dense = int(min(max(n * mean + 1.5 * far * spread + 10, 300 * (last < 300)), 2000, last))
        return np.unique(np.rint([*range(dense), *np.geomspace(dense, last, 40)]))
    y = [0.0, 1.0]
    while y[-1] < last:
        z = abs(y[-1] - n * mean) / spread
        step = spread * (0.1 + z * min(0.07 + 0.03 * z / far, 0.25))
        if z < 3 * far:
            step = min(step, 0.25 * (min(y[-1], n - y[-1]) + 4))
        y.append(min(y[-1] + max(step // 1, 1), problem.most))
    return np.array(y)


def _at_least(y: Floats, n: float, rate: Floats) -> Floats:
    """The chance of y or more successes in n trials."""
    from scipy.special import betainc, gammainc

    k = np.clip(y, 1, n)
    tail = gammainc(k, n * rate) if n > 1e20 else betainc(k, n - k + 1, rate)
    return np.where(y < 1, 1, np.where(y > n, 0, tail))


def _lifted(x: Floats, peaks: Floats) -> Floats:
    """Raises the peaks where their curve is concave, since chords fall below it there."""
    share = (x[1:-1] - x[:-2]) / np.maximum(x[2:] - x[:-2], 1e-300)
    above = peaks[1:-1] - peaks[:-2] - share * (peaks[2:] - peaks[:-2])
    return np.asarray(peaks + np.concatenate([[0], np.maximum(above, 0) / 2, [0]]))
