"""Posteriors under a mixture of normal components, and the table that scores rows by them.

Everything about a row is measured from its baseline, in units of its standard error.
"""

from libc.math cimport INFINITY, M_PI_2, asin, fabs, hypot, sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcmp

from ebci._kernels.common.tiles cimport TILE, Input, Output, Tile
from ebci._kernels.common.vector cimport (
    bits, dot, from_bits, larger, prefetch, smaller, total, vector_exp, vector_log, wide,
)

import numpy as np

cdef enum:
    NORMAL, POISSON, BINOMIAL
    MOST_COMPONENTS = 128

cdef struct Point:  # `shape` is 1/df for an estimate, and the baseline for a count
    double z, null, error, shape

cdef struct Mixture:
    int likelihood
    double shift, power, low, high, cap
    Py_ssize_t size
    Input centre, width, weight


cdef Mixture view(mixture):
    """It is valid for as long as `mixture` lives."""
    cdef const double[:, ::1] lines = mixture.lines
    if lines.shape[1] > MOST_COMPONENTS:
        raise ValueError(f"a prior has at most {MOST_COMPONENTS} components")
    return Mixture(mixture.likelihood, mixture.shift, mixture.power, mixture.low, mixture.high,
                   mixture.cap, lines.shape[1], &lines[0, 0], &lines[1, 0], &lines[2, 0])


cdef inline double unit(Mixture m, double error) noexcept nogil:
    return m.low * vector_exp(m.power * vector_log(smaller(larger(error, m.low), m.high) / m.low))


cdef inline double fading_exp(double x) noexcept nogil:
    """Zero for tiny values, whose products would be subnormal and slow."""
    return vector_exp(larger(x, -150)) * (x > -150)


cdef inline double tail(double gap, double sd) noexcept nogil:
    """P(sd * N(0, 1) > gap), within 1e-7 (Abramowitz and Stegun, 26.2.17). `sd` may be 0."""
    cdef double x = smaller(fabs(gap) / sd, 40), t = 1 / (1 + 0.2316419 * x)
    cdef double series = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
    cdef double p = t * (0.319381530 + t * (-0.356563782 + t * series))
    p *= 0.3989422804014327 * fading_exp(-0.5 * x * x)
    return p if gap >= 0 else 1 - p


cdef inline double sine(double x) noexcept nogil:
    """Taylor's series, within 1e-13 on [0, pi/2]. Unlike libm's, it vectorises."""
    cdef double series = 1
    cdef int k
    for k in range(16, 0, -2):
        series = 1 - series * (x * x) * (1.0 / (k * (k + 1)))
    return x * series


cdef inline void normal_update(Point p, Mixture m, bint student, Output density, Output mean,
                               Output variance) noexcept nogil:
    """Student's noise is taken as normal noise whose variance suits the component."""
    cdef double scale = unit(m, p.error) / p.error, gap, prior, noise, share, power
    cdef double widening = 1 + p.shape * (2.42 + 4.2 * p.shape)  # (t / z)^2 at 95%
    cdef Py_ssize_t k
    for k in range(m.size):
        prior = (m.width[k] * scale) * (m.width[k] * scale)
        gap = p.z - (m.centre[k] * scale if m.width[k] > 0 else p.null)
        noise, share, power = widening, 1 / (1 + prior), 0
        if student:
            noise = 1 + p.shape * gap * gap * share
            for _ in range(3):
                share = noise / (noise + prior)
                noise = (1 + p.shape * share * (gap * gap * share + prior)) / (1 + p.shape)
            power = (1 - 1 / noise - vector_log(noise)) / p.shape
        share = 1 / (noise + prior)
        density[k] = sqrt(share) * fading_exp(0.5 * (power - gap * gap * share))
        mean[k] = p.z - noise * share * gap if m.width[k] > 0 else p.null
        variance[k] = noise * share * prior * (1 + (widening - 1) * prior * share)


cdef inline void count_update(Point p, Mixture m, bint binomial, Output density, Output mean,
                              Output variance) noexcept nogil:
    """The exact likelihood of the stabilised rate v, averaged by Laplace's method.

    The count need not be whole, so that cells and tables can use this.
    """
    cdef double top = M_PI_2 if binomial else 1e300, size = 0.25 / (p.error * p.error)
    cdef double x = smaller(larger(p.shape + p.z * p.error, 1e-9 * p.error), top - 1e-12)
    cdef double x_sin = sine(x) if binomial else x, x_cos = sine(top - x) if binomial else 1
    cdef double hits = 2 * size * x_sin * x_sin, misses = 2 * size * x_cos * x_cos
    cdef double scale = unit(m, p.error) / p.error
    cdef double centre, width, prior, margin, v, at, s, c, slope, curve, gap, share, power
    cdef Py_ssize_t k
    for k in range(m.size):
        width = m.width[k] * scale * p.error
        centre = p.shape + p.error * (m.centre[k] * scale if width > 0 else p.null)
        centre, prior = smaller(larger(centre, 0), top), width * width
        margin = 0.7 * smaller(width, p.error) + 1e-9 * p.error
        v = centre + (x - centre) * prior / (prior + p.error * p.error)
        for _ in range(2):
            at = smaller(larger(v, margin), top - margin)
            s, c = (sine(at) if binomial else at), (sine(top - at) if binomial else 1)
            slope = hits * c / s - misses * s / c
            curve, gap = hits / (s * s) + misses / (c * c), centre - at
            share = 1 / (1 + curve * prior)
            v = at + (gap + prior * slope) * share
        power = misses * (vector_log(c / x_cos) if binomial else 0.5 * (x - at) * (x + at))
        power += hits * vector_log(s / x_sin)
        power += 0.5 * share * (gap * (2 * slope - curve * gap) + prior * slope * slope)
        density[k] = sqrt(share) * fading_exp(smaller(power, 0))
        mean[k] = (v - p.shape) / p.error if width > 0 else p.null
        variance[k] = 4 * size * prior * share


cdef wide update(Point p, Mixture m, Output density, Output mean, Output variance) noexcept nogil:
    """The row's density under each component, and the effect's mean and variance given both."""
    if m.likelihood == BINOMIAL:
        count_update(p, m, True, density, mean, variance)
    elif m.likelihood == POISSON:
        count_update(p, m, False, density, mean, variance)
    elif p.shape > 0:
        normal_update(p, m, True, density, mean, variance)
    else:
        normal_update(p, m, False, density, mean, variance)
    # The last component is flat. It takes rows far from all the others, and leaves them unshrunk.
    cdef double far = smaller(p.z * p.z / 16, 1)
    density[m.size - 1], mean[m.size - 1], variance[m.size - 1] = far * far + 1e-90, p.z, 1


cdef wide summarise(Point p, Mixture m, double* centre, double* sd) noexcept nogil:
    cdef Py_ssize_t k, size = m.size
    cdef double[MOST_COMPONENTS] chance, mean, variance, square
    cdef double v, at, spread
    update(p, m, chance, mean, variance)
    for k in range(size):
        chance[k] *= m.weight[k]
    cdef double evidence = total(chance, size), average = dot(chance, mean, size) / evidence
    for k in range(size):
        square[k] = variance[k] + (mean[k] - average) * (mean[k] - average)
    centre[0], sd[0] = average, sqrt(dot(chance, square, size) / evidence)
    if m.likelihood != NORMAL:  # the point whose rate is the posterior mean of the rate
        for k in range(size):
            at, spread = p.shape + p.error * mean[k], p.error * p.error * variance[k]
            if m.likelihood == POISSON:
                variance[k] = at * at + spread
            else:  # E sin^2, with the variance's effect to second order
                at = sine(smaller(larger(at, 0), M_PI_2))
                variance[k] = at * at + (1 - 2 * at * at) * spread / (1 + spread)
        v = sqrt(dot(chance, variance, size) / evidence)
        centre[0] = ((v if m.likelihood == POISSON else asin(v)) - p.shape) / p.error


def components(mixture, cells):
    cdef Mixture m = view(mixture)
    cdef const double[:] z = cells.z, null = cells.null, error = cells.error
    cdef const double[:] shape = cells.baseline if m.likelihood else cells.inverse_df
    cdef Py_ssize_t j
    result = np.empty((3, z.shape[0], m.size))
    cdef double[:, :, ::1] out = result
    with nogil:
        for j in range(z.shape[0]):
            update(Point(z[j], null[j], error[j], shape[j]), m,
                   &out[0, j, 0], &out[1, j, 0], &out[2, j, 0])
    return result


def posterior(mixture, cells):
    cdef Mixture m = view(mixture)
    cdef const double[:] z = cells.z, null = cells.null, error = cells.error
    cdef const double[:] shape = cells.baseline if m.likelihood else cells.inverse_df
    cdef Py_ssize_t j
    result = np.empty((2, z.shape[0]))
    cdef double[:, ::1] out = result
    with nogil:
        for j in range(z.shape[0]):
            summarise(Point(z[j], null[j] if m.weight[0] else 0, error[j], shape[j]), m,
                      &out[0, j], &out[1, j])
    return result


cdef wide add_tails(const double* mean, const double* sd, double lower, double upper,
                    Py_ssize_t size, Output out) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(size):
        out[k] = tail(mean[k] - lower, sd[k]) + tail(upper - mean[k], sd[k])


def outside(const double[:, ::1] mean, const double[:, ::1] sd, const double[::1] lower,
            const double[::1] upper):
    cdef Py_ssize_t j
    result = np.empty((mean.shape[0], mean.shape[1]))
    cdef double[:, ::1] out = result
    with nogil:
        for j in range(mean.shape[0]):
            add_tails(&mean[j, 0], &sd[j, 0], lower[j], upper[j], mean.shape[1], &out[j, 0])
    return result


cdef wide weigh_tails(Point p, Mixture m, double lower, double upper, double* out) noexcept nogil:
    cdef Py_ssize_t k
    cdef double[MOST_COMPONENTS] chance, mean, sd, beyond
    update(p, m, chance, mean, sd)
    for k in range(m.size):
        chance[k], sd[k] = chance[k] * m.weight[k], sqrt(sd[k])
    if lower != -INFINITY:
        for k in range(m.size):
            beyond[k] = tail(mean[k] - lower, sd[k])
        out[0] = dot(chance, beyond, m.size) / total(chance, m.size)
    if upper != INFINITY:
        for k in range(m.size):
            beyond[k] = tail(upper - mean[k], sd[k])
        out[1] = dot(chance, beyond, m.size) / total(chance, m.size)


def tails(mixture, cells, const double[:] lower, const double[:] upper):
    cdef Mixture m = view(mixture)
    cdef const double[:] z = cells.z, null = cells.null, error = cells.error
    cdef const double[:] shape = cells.baseline if m.likelihood else cells.inverse_df
    cdef Py_ssize_t j
    cdef double[:, ::1] out = np.zeros((z.shape[0], 2))
    with nogil:
        for j in range(z.shape[0]):
            weigh_tails(Point(z[j], null[j], error[j], shape[j]), m, lower[j], upper[j], &out[j, 0])
    return out.base.T


# The table's nodes are the doubles whose last bits are zero: 8 to each doubling of the error, and
# 64 to each doubling of |z| + 8. A patch between four nodes is computed when a row first needs it.
cdef enum:
    ERROR_BITS = 49
    Z_BITS = 46

# A patch's key holds the group from bit 32, the error's node from bit 18, that of |z| from bit 1,
# and the sign. No patch has the keys of the rows that are not scored, or not by the table.
cdef uint64_t UNSCORED = 1, EXACT = 1ULL << 63

cdef struct Group:
    Mixture prior
    double largest_error, margin, normal

cdef struct Interval:  # the estimate's distance from the baseline, and the half-length
    double mean, half

cdef struct Patch:  # what it was made for, and the interval at its corners
    uint64_t key
    double shape
    Interval[4] corners


cdef Interval interval(Group* own, double z, double error, double shape) noexcept nogil:
    cdef double mean, sd
    summarise(Point(z, 0, error, shape), own.prior, &mean, &sd)
    return Interval(mean * error,
                    hypot(own.normal * sd * error, own.margin * smaller(error, own.prior.cap)))


cdef Patch* find(Patch* table, uint64_t last, uint64_t slot, uint64_t key, double shape,
                 Group* own) noexcept nogil:
    """Look in a few slots for the patch. Else make it, in the first free one or the last one."""
    cdef Patch* patch = NULL
    cdef uint64_t k, level = key >> 18 & 0x3FFF, place = key >> 1 & 0x1FFFF
    cdef double error, z
    for k in range(6):
        patch = table + ((slot + k * k * 10007) & last)
        if patch.key == key and patch.shape == shape:
            return patch
        if patch.key == 0:
            break
    patch.key, patch.shape = key, shape
    for k in range(4):
        error = from_bits((level + (k >> 1)) << ERROR_BITS) * own.prior.low
        z = (-1 if key & 1 else 1) * (from_bits((place + (k & 1)) << Z_BITS) - 8)
        patch.corners[k] = interval(own, z, error, shape)
    return patch


cdef inline double fraction(double x, int count) noexcept nogil:
    """The last `count` bits of x, as a number in [0, 1)."""
    return from_bits(bits(x) << (64 - count) >> 12 | bits(1.0)) - 1


cdef inline Interval blend(Interval a, Interval b, double share) noexcept nogil:
    return Interval(a.mean + share * (b.mean - a.mean), a.half + share * (b.half - a.half))


cdef struct Work:  # a tile of rows; `gap` is the distance from the baseline, which is `centre`
    Tile shift, low, largest_error  # of each row's group
    Tile gap, error, centre, shape, across, down
    Interval[TILE] found
    uint64_t[TILE] key, slot


cdef wide read(Work* t, Py_ssize_t n, Input y, Input se, Input baseline, Input df,
               const int32_t* group) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        t.centre[i], t.error[i] = baseline[i] + t.shift[i], se[i]
        t.gap[i], t.key[i] = y[i] - t.centre[i], <uint64_t>(group[i] + 1) << 32
        # Adding 2^52 rounds to a whole number. This is the `inverse_df` of `Sample.cells`.
        t.shape[i] = ((140 / larger(df[i], 1) + 2.0 ** 52) - 2.0 ** 52) / 128


cdef inline void read_count(Work* t, Py_ssize_t i, int likelihood, bint covariates) noexcept nogil:
    cdef double top = M_PI_2 if likelihood == BINOMIAL else 1e300
    cdef double y = t.centre[i] + t.gap[i], bound = top if 2 * t.centre[i] > top else 0
    t.shape[i] = t.centre[i]
    if covariates:  # rounded to 1% of its distance from the bound, so that rows share patches
        t.shape[i] = bound + from_bits((bits(t.centre[i] - bound) + (1ULL << 46)) >> 47 << 47)
    # A patch is a seventh of the gap wide, which may be too coarse for a rate near a bound.
    if fabs(t.gap[i]) > 3 * smaller(y, top - y) + 5 * t.error[i]:
        t.key[i] |= EXACT


cdef wide locate(Work* t, Py_ssize_t n) noexcept nogil:
    """Complete each row's key, and find its slot in the table and its place in the patch."""
    cdef double z, size, ratio
    cdef Py_ssize_t i
    for i in range(n):
        z, ratio = t.gap[i] / t.error[i], t.error[i] / t.low[i]
        size = fabs(z) + 8
        t.across[i], t.down[i] = fraction(size, Z_BITS), fraction(ratio, ERROR_BITS)
        t.key[i] |= bits(ratio) >> ERROR_BITS << 18 | bits(size) >> Z_BITS << 1 | bits(z) >> 63
        # Patches that differ only in z are neighbours.
        t.slot[i] = t.key[i] + ((t.key[i] >> 18 ^ bits(t.shape[i])) * 0x9E3779B97F4A7C15ULL >> 44)
        if not (ratio > 1e-100) & (t.error[i] <= t.largest_error[i]) & (size < 1e100):
            t.key[i] = UNSCORED


cdef wide look_up(Work* t, Py_ssize_t n, Patch* table, uint64_t last, Group* groups,
                  uint8_t* status) noexcept nogil:
    cdef Py_ssize_t i
    cdef Patch* patch
    cdef Group* own
    for i in range(n):
        prefetch(&table[t.slot[i] & last].key)
        prefetch(&table[t.slot[i] & last].corners[3].half)
    for i in range(n):
        patch = table + (t.slot[i] & last)
        if patch.key != t.key[i] or bits(patch.shape) != bits(t.shape[i]):
            own = groups + ((t.key[i] & ~EXACT) >> 32)
            if t.key[i] == UNSCORED:
                status[i], t.found[i], t.error[i] = 1, Interval(0, 0), 0
                continue
            if t.key[i] & EXACT:
                t.found[i] = interval(own, t.gap[i] / t.error[i], t.error[i], t.centre[i])
                continue
            patch = find(table, last, t.slot[i], t.key[i], t.shape[i], own)
        t.found[i] = blend(blend(patch.corners[0], patch.corners[1], t.across[i]),
                           blend(patch.corners[2], patch.corners[3], t.across[i]), t.down[i])


cdef wide write(Work* t, Py_ssize_t n, Output estimate, Output lower, Output upper,
                Output shrinkage, double* sums) noexcept nogil:
    cdef Py_ssize_t i
    cdef Tile half
    for i in range(n):
        estimate[i], half[i] = t.centre[i] + t.found[i].mean, t.found[i].half
        lower[i], upper[i] = estimate[i] - half[i], estimate[i] + half[i]
        shrinkage[i] = smaller(larger(t.found[i].mean / t.gap[i], 0), 1)
    sums[0] += total(shrinkage, n)
    sums[1] += total(half, n)
    sums[2] += total(t.error, n)


cdef class Scorer:
    cdef object priors, tables  # `priors` keeps alive the arrays that `groups` points into
    cdef uint8_t[:, ::1] groups  # a Group to a line, the first for rows without a group
    cdef Py_ssize_t slots
    cdef int likelihood

    def __init__(self, priors, Py_ssize_t count, double normal):
        self.priors, self.tables = priors, []
        self.groups = np.zeros((count + 1, sizeof(Group)), np.uint8)
        self.slots = 1 << min(16 + len(priors).bit_length(), 19)
        cdef Group* groups = <Group*>&self.groups[1, 0]
        for code, (mixture, margin) in priors.items():
            groups[code] = Group(view(mixture), mixture.largest_error, margin, normal)
            self.likelihood = mixture.likelihood

    def score(self, sample, scores):
        cdef const double[::1] y, se, baseline, df
        # A column that is the same for all rows becomes one tile, which is read again and again.
        y, se, baseline, df = [np.ascontiguousarray(c) if np.ndim(c) else np.full(TILE, c)
                               for c in sample[:4]]
        cdef const int32_t[::1] group = np.ascontiguousarray(sample.group)
        cdef double[::1] estimate, lower, upper, shrinkage
        cdef uint8_t[::1] status
        estimate, lower, upper, shrinkage, status = scores
        status[:] = 0
        # Each thread needs a table of its own, which it takes while it holds the GIL.
        table = self.tables.pop() if self.tables else np.zeros(self.slots * sizeof(Patch), np.uint8)
        cdef uint8_t[::1] patches = table
        cdef Group* groups = <Group*>&self.groups[0, 0]
        cdef Group* own
        cdef Py_ssize_t first = 0, i, n
        cdef bint covariates = np.ndim(sample.baseline)
        cdef double[3] sums = [0, 0, 0]
        cdef Work t
        with nogil:
            while first < y.shape[0]:
                n = min(TILE, y.shape[0] - first)
                if first == 0 or memcmp(&group[first], &group[first - TILE], n * sizeof(int32_t)):
                    for i in range(n):
                        own = groups + group[first + i] + 1
                        t.shift[i], t.low[i] = own.prior.shift, own.prior.low
                        t.largest_error[i] = own.largest_error
                read(&t, n, &y[first], &se[first], &baseline[first * covariates],
                     &df[first * (first < df.shape[0])], &group[first])
                for i in range(n if self.likelihood else 0):
                    read_count(&t, i, self.likelihood, covariates)
                locate(&t, n)
                look_up(&t, n, <Patch*>&patches[0], self.slots - 1, groups, &status[first])
                write(&t, n, &estimate[first], &lower[first], &upper[first], &shrinkage[first],
                      sums)
                first += n
        self.tables.append(table)
        return sums
