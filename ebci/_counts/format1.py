"""The intervals of models that were saved in format 1, which must score as they did.

They are credible intervals that use a share t of the working prior, with t as large as a certified
worst case allows. All is in binomial terms: n trials and a beta(a, b) prior with a <= b. Small n
fall into bins, which share their ends. Large n take t from the two nearest points of a smooth grid.
Every constant here is part of the format.
"""

import numpy as np

from ebci import _backend
from ebci._counts.intervals import TRIALS_PER_EVENT, credible
from ebci._counts.sample import Sample
from ebci._solver.certify import invert
from ebci._utils.types import Counts, Floats, Mask

SMOOTH_STEP, LENGTH_TOLERANCE, PROBES, PROBE_STEP = 0.253, 0.003, 5, 0.018
COARSE_VARIANCE_STEP, COARSE_MEAN_STEP = 0.13, 0.125
# A key is prior * SLOTS + slot. Slot 0 has t = 0, slot 1 is the common size, the bins follow, and
# FIRST_SMOOTH + j is the smooth grid's point j, which may be negative.
UNSHRUNK, COMMON, FIRST_BIN, FIRST_SMOOTH, SLOTS = 0, 1, 2, 2048, 4096


class Ends:
    """The arguments are by group. `allowance` is the variance that the intervals allow for, over
    mean^2 or mean (1 - mean), and `common_size` is the size that all fitted rows had, or NaN.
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
        table = np.column_stack([*prior, np.where(np.isfinite(common), common, -1)])
        self.fitted = table[:, 0] > 0
        self._priors, inverse = np.unique(table[self.fitted], axis=0, return_inverse=True)
        self._places = np.zeros(len(n), np.int64)
        self._places[self.fitted] = inverse.ravel()
        self._known: dict[tuple[float, int], float] = {}

    def _trials(self, size: Floats, mean: Floats) -> Floats:
        return size if self._bounded else np.clip(size * mean, 1e-20, 1e200) * TRIALS_PER_EVENT

    def __call__(self, sample: Sample, alpha: float, method: str) -> Floats:
        y, size, _, group, _ = sample
        prior, mean = self._places[group], self._mean[group]
        t, n = np.ones(len(y)), self._trials(size, mean)
        if method == "robust":
            t, n = self._calibrate(prior, n, alpha)
        a, b = self._priors[prior, :2].T
        if not self._bounded:
            return credible(y, n / TRIALS_PER_EVENT / mean, mean, a / mean, t, alpha, False)
        rare = np.where(mean > 0.5, size - y, y)
        ends = _backend.counts.ends(rare, n, a, b, t, alpha)
        ends[1, rare == size] = 1
        return np.where(mean > 0.5, 1 - ends[::-1], ends)

    def _describe(self, prior: Counts, alpha: float) -> tuple[Floats, ...]:
        """a, b, drift, the common size, the mean, and the multiple of it that a worst law nears."""
        a, b, drift, common = self._priors[prior].T
        mean = a / (a + b)
        stretch = np.minimum(1 + np.sqrt(b / a / (a + b + 1) / alpha), 1 / mean)
        return a, b, drift, common, mean, stretch

    def _calibrate(self, prior: Counts, n: Floats, alpha: float) -> tuple[Floats, Floats]:
        """Each row's t, and the number of trials that its ends are to be built for."""
        a, _, _, common, mean, stretch = self._describe(prior, alpha)
        count = n * mean
        in_bins = np.exp(np.log(count) * (1 / 3)) * np.cbrt(stretch) * (1 / self._step) + FIRST_BIN
        on_grid = np.log(count) * (1 / SMOOTH_STEP) + FIRST_SMOOTH
        slot = np.where(count <= np.minimum(16.3, 41.3 / stretch), in_bins, on_grid)
        slot = np.where(n == common, COMMON, slot * (count <= 101.3 * a + 30)).astype(np.int64)
        keys, rows = np.unique(slot + SLOTS * prior, return_inverse=True)
        smooth, t = keys % SLOTS > FIRST_SMOOTH // 2, self._look_up(keys, alpha)
        t[smooth] = 0.99 * np.minimum(t[smooth], self._look_up(keys[smooth] + 1, alpha))
        shared = (t > 0) & ~smooth & (keys % SLOTS != COMMON)
        return t[rows], np.where(shared[rows], self._problems(keys, alpha)[rows, 1], n)

    def _look_up(self, keys: Counts, alpha: float) -> Floats:
        t = np.array([self._known.get((alpha, key), np.nan) for key in keys.tolist()], float)
        t[keys % SLOTS == UNSHRUNK] = 0
        if (new := np.isnan(t)).any():
            t[new] = largest_weight(self._problems(keys[new], alpha), alpha)
            self._known |= {(alpha, key): each for key, each in zip(keys[new], t[new], strict=True)}
        return t

    def _problems(self, keys: Counts, alpha: float) -> Floats:
        prior, slot = np.divmod(keys, SLOTS)
        a, b, drift, common, mean, stretch = self._describe(prior, alpha)
        reach = mean * stretch
        low, high = (((slot - FIRST_BIN + up) * self._step) ** 3 / reach for up in (0, 1))
        # The slack keeps every row of a bin inside it, however its place was rounded.
        fewest, most = np.ceil(low * (1 - 1e-12)), np.floor(high * (1 + 1e-12))
        smooth = slot > FIRST_SMOOTH // 2
        point = np.exp((slot - FIRST_SMOOTH) * SMOOTH_STEP) / mean
        point = np.where(slot == COMMON, common, np.maximum(np.rint(point), 1))
        fewest, most = np.where(smooth | (slot == COMMON), point, [fewest, most])
        smooth |= (slot == COMMON) & (common * reach > 203.7)
        return np.column_stack([fewest, np.ceil((fewest + most) / 2), most, a, b, drift, smooth])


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


def largest_weight(problems: Floats, alpha: float) -> Floats:
    """A certified t for each problem. t = 0 needs no proof: it is valid at every parameter."""
    n, a, b = problems[:, 1], problems[:, 3], problems[:, 4]
    # Bisecting log(1 + pull * t) spends the steps where the length changes.
    pull = (a + b) / n + 1 / np.sqrt(1 + n * a / (a + b))

    def accepts(scaled: Floats, which: Counts) -> Mask:
        t = np.expm1(scaled) / pull[which]
        bound = _backend.counts.worst_case(problems[which], t, alpha, 1e-3 * alpha, True)
        return bound <= alpha

    limit = np.log1p(pull)
    scaled = invert(accepts, np.zeros(len(n)), limit, LENGTH_TOLERANCE)
    # For one size the worst case is saw-toothed in t, and may dip below alpha again further on.
    first = scaled.copy()
    toothed = (problems[:, 0] == problems[:, 2]) & (problems[:, 6] == 0)
    for probe in range(1, PROBES + 1):
        which = np.flatnonzero(toothed & (first + probe * PROBE_STEP < limit))
        if which.size:
            tried = first[which] + probe * PROBE_STEP
            scaled[which] = np.where(accepts(tried, which), tried, scaled[which])
    beyond = np.minimum(scaled + PROBE_STEP * (scaled > first), limit)
    scaled = invert(accepts, scaled, beyond, LENGTH_TOLERANCE)
    return np.asarray(np.expm1(scaled) / pull)
