"""The intervals of models that were saved in format 1, which must score as they did.

They are credible intervals that use a share t of the working prior, with t as large as a certified
worst case allows. All is in binomial terms: n trials and a beta(a, b) prior with a <= b.
Rows fall into bins of n on a grid that depends only on the prior and alpha.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ebci import _backend
from ebci._counts.intervals import TRIALS_PER_EVENT, credible
from ebci._counts.sample import Sample
from ebci._solver.certify import invert
from ebci._utils.types import Counts, Floats, Mask

# No limit or step is a round number, so that round inputs do not fall on an edge, where rounding
# error would choose the side.
LATTICE_COUNT = 16.3
"""Up to this expected count and the next reach, the exact saw-toothed risk repays its cost."""
LATTICE_REACH = 41.3
LATTICE_STEP = 0.0153
"""Of the cube root of the reach."""
SMOOTH_STEP = 0.253
"""Of the logarithm of the expected count."""
SMOOTH_MARGIN = 0.99
"""Allows for a dip in t between two points of the smooth grid."""
COMMON_LATTICE_REACH = 203.7
"""The reach, for a size that all of a group's rows share and that is calibrated alone."""
COARSE_FACTOR = 2.5
TOLERANCE = 1e-3
"""Of the bound on the non-coverage, as a share of alpha."""
LENGTH_TOLERANCE = 0.003
PROBES, PROBE_STEP = 5, 0.018
# A model whose groups could need more than MOST_BINS bins in all rounds their moments, so that
# they share calibrations. The mean's step is in standard deviations.
MOST_BINS, BINS_PER_GROUP = 10_000, 300
COARSE_VARIANCE_STEP, COARSE_MEAN_STEP = 0.13, 0.125

# A key is prior * KEYS_PER_PRIOR + slot. Slot 0 has t = 0, slot 1 is the common size, the lattice
# bins follow, and FIRST_SMOOTH + j is the smooth grid's point j, which may be negative.
UNSHRUNK, COMMON, FIRST_LATTICE, FIRST_SMOOTH, KEYS_PER_PRIOR = 0, 1, 2, 2048, 4096


class Priors(NamedTuple):
    """The distinct working priors. See `worst_case` in the kernel's stub for `drift`."""

    a: Floats
    b: Floats
    drift: Floats
    common: Floats
    """The number of trials that all fitted rows had, or -1."""


class Ends:
    """The arguments are by group. `allowance` is the variance that the intervals allow for, over
    mean^2 or mean (1 - mean), and `common_size` is the size that all fitted rows had, or NaN.
    """

    def __init__(
        self, n: Counts, bounded: bool, mean: Floats, allowance: Floats, common_size: Floats
    ) -> None:
        self.state = {"mean": mean, "allowance": allowance, "common_size": common_size}
        self._mean, self._bounded = mean, bounded
        bins = np.where(np.isnan(common_size), np.clip(n, 1, BINS_PER_GROUP), 1)
        coarse = bool(bins.sum(where=~np.isnan(allowance)) > MOST_BINS)
        with np.errstate(all="ignore"):
            prior = (_beta_prior if bounded else _gamma_prior)(mean, allowance, coarse)
            common = self._trials(common_size, mean) * (np.nan if coarse else 1)
        table = np.column_stack([*prior, np.where(np.isfinite(common), common, -1)])
        self.fitted = table[:, 0] > 0
        distinct, inverse = np.unique(table[self.fitted], axis=0, return_inverse=True)
        self._priors, self._places = Priors(*distinct.T), np.zeros(len(n), np.int64)
        self._places[self.fitted] = inverse.ravel()
        self._calibration = lru_cache(16)(partial(Calibration, self._priors, coarse=coarse))

    def _trials(self, size: Floats, mean: Floats) -> Floats:
        return size if self._bounded else np.clip(size * mean, 1e-20, 1e200) * TRIALS_PER_EVENT

    def __call__(self, sample: Sample, alpha: float, method: str) -> Floats:
        y, size, _, group, _ = sample
        prior, mean = self._places[group], self._mean[group]
        t, n = np.ones(len(y)), self._trials(size, mean)
        if method == "robust":
            t, n = self._calibration(alpha)(prior, n)
        a, b = self._priors.a[prior], self._priors.b[prior]
        if not self._bounded:
            return credible(y, n / TRIALS_PER_EVENT / mean, mean, a / mean, t, alpha, False)
        # The working prior describes the rarer outcome.
        mirrored = mean > 0.5
        rare = np.where(mirrored, size - y, y)
        ends = _backend.counts.ends(rare, n, a, b, t, alpha)
        ends[1, rare == size] = 1
        return np.where(mirrored, 1 - ends[::-1], ends)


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


class Calibration:
    """The intervals of one level. It remembers each bin that it has calibrated."""

    def __init__(self, priors: Priors, alpha: float, coarse: bool) -> None:
        self._priors, self._alpha = priors, alpha
        self._step = LATTICE_STEP * (COARSE_FACTOR if coarse else 1)
        a, b = priors.a, priors.b
        self._mean = a / (a + b)
        # The worst law puts about alpha at a count near its reach, this multiple of the mean.
        self._stretch = np.minimum(1 + np.sqrt(b / a / (a + b + 1) / alpha), 1 / self._mean)
        self._known: dict[int, float] = {}

    def __call__(self, prior: Counts, n: Floats) -> tuple[Floats, Floats]:
        """Each row's t, and the number of trials that its ends are to be built for."""
        count = n * self._mean[prior]
        lattice = count <= np.minimum(LATTICE_COUNT, LATTICE_REACH / self._stretch)[prior]
        # Both grids need only the logarithm, and an exponential is quicker than a cube root.
        place = np.log(count)
        inside = np.flatnonzero(lattice)
        root = np.exp(place[inside] * (1 / 3)) * np.cbrt(self._stretch)[prior[inside]]
        place *= 1 / SMOOTH_STEP
        place += FIRST_SMOOTH
        place[inside] = root * (1 / self._step) + FIRST_LATTICE
        slot = place.astype(np.int64)
        # Here even the whole prior would shorten the interval by under half a percent.
        slot *= count <= (101.3 * self._priors.a + 30)[prior]
        slot[n == self._priors.common[prior]] = COMMON
        slot += KEYS_PER_PRIOR * prior
        keys, rows = np.unique(slot, return_inverse=True)

        # On the smooth grid t changes slowly, and a row takes the smaller of its two neighbours'.
        smooth = keys % KEYS_PER_PRIOR > FIRST_SMOOTH // 2
        t = self._look_up(keys)
        t[smooth] = SMOOTH_MARGIN * np.minimum(t[smooth], self._look_up(keys[smooth] + 1))
        shared = (t > 0) & ~smooth & (keys % KEYS_PER_PRIOR != COMMON)
        built_for = (self._problems(keys)[:, 1] * shared).take(rows)
        built_for += n * (built_for == 0)
        return t.take(rows), built_for

    def _look_up(self, keys: Counts) -> Floats:
        t = np.array([self._known.get(key, np.nan) for key in keys.tolist()], float)
        t[keys % KEYS_PER_PRIOR == UNSHRUNK] = 0
        new = np.isnan(t)
        if new.any():
            t[new] = largest_weight(self._problems(keys[new]), self._alpha)
            self._known.update(zip(keys[new].tolist(), t[new].tolist(), strict=True))
        return t

    def _problems(self, keys: Counts) -> Floats:
        prior, slot = np.divmod(keys, KEYS_PER_PRIOR)
        a, b, drift, common = (column[prior] for column in self._priors)
        reach = self._mean[prior] * self._stretch[prior]
        low, high = (((slot - FIRST_LATTICE + up) * self._step) ** 3 / reach for up in (0, 1))
        # The slack keeps every row of a bin inside it, however its place was rounded.
        fewest, most = np.ceil(low * (1 - 1e-12)), np.floor(high * (1 + 1e-12))
        smooth = slot > FIRST_SMOOTH // 2
        point = np.exp((slot - FIRST_SMOOTH) * SMOOTH_STEP) / self._mean[prior]
        point = np.where(slot == COMMON, common, np.maximum(np.rint(point), 1))
        single = smooth | (slot == COMMON)
        fewest, most = np.where(single, point, fewest), np.where(single, point, most)
        smooth |= (slot == COMMON) & (common * reach > COMMON_LATTICE_REACH)
        return np.column_stack([fewest, np.ceil((fewest + most) / 2), most, a, b, drift, smooth])


def largest_weight(problems: Floats, alpha: float) -> Floats:
    """A certified t for each problem. t = 0 needs no proof: it is valid at every parameter."""
    n, a, b = problems[:, 1], problems[:, 3], problems[:, 4]
    # Bisecting log(1 + pull * t) spends the steps where the length changes.
    pull = (a + b) / n + 1 / np.sqrt(1 + n * a / (a + b))

    def accepts(scaled: Floats, which: Counts) -> Mask:
        t = np.expm1(scaled) / pull[which]
        bound = _backend.counts.worst_case(problems[which], t, alpha, TOLERANCE * alpha, True)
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
