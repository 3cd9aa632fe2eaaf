"""Posteriors under a mixture of normal components, and the table that scores rows by them.

Everything about a row is measured from its baseline, in units of its standard error.
"""

from libc.math cimport M_PI_2, asin, fabs, hypot, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ebci._kernels.common.vector cimport (
    bits, dot, from_bits, larger, prefetch, smaller, total, vector_exp, vector_log, wide,
)

import numpy as np

cdef extern from *:
    ctypedef double* Output "double* __restrict"

cdef enum:
    NORMAL, POISSON, BINOMIAL

cdef struct Point:  # a line of `points`
    double z, scale, null, error, shape

cdef struct Mixture:
    int likelihood
    Py_ssize_t size
    const double* centre
    const double* width
    const double* weight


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
    """Student's noise (`shape` is 1/df) is normal noise whose variance suits the component."""
    cdef double gap, prior, noise, share, power
    cdef double widening = 1 + p.shape * (2.42 + 4.2 * p.shape)  # (t / z)^2 at 95%
    cdef Py_ssize_t k
    for k in range(m.size):
        prior = (m.width[k] * p.scale) * (m.width[k] * p.scale)
        gap = p.z - (m.centre[k] * p.scale if m.width[k] > 0 else p.null)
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

    `shape` is the baseline. The count need not be whole, so that cells and tables can use this.
    """
    cdef double top = M_PI_2 if binomial else 1e300, size = 0.25 / (p.error * p.error)
    cdef double x = smaller(larger(p.shape + p.z * p.error, 1e-9 * p.error), top - 1e-12)
    cdef double x_sin = sine(x) if binomial else x, x_cos = sine(top - x) if binomial else 1
    cdef double hits = 2 * size * x_sin * x_sin, misses = 2 * size * x_cos * x_cos
    cdef double centre, width, prior, margin, v, at, s, c, slope, curve, gap, share, power
    cdef Py_ssize_t k
    for k in range(m.size):
        width = m.width[k] * p.scale * p.error
        centre = p.shape + p.error * (m.centre[k] * p.scale if width > 0 else p.null)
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


cdef wide summarise(Point p, Mixture m, double* work, double* centre, double* sd) noexcept nogil:
    cdef Py_ssize_t k, size = m.size
    cdef double* chance = work
    cdef double* mean = work + size
    cdef double* variance = work + 2 * size
    cdef double* square = work + 3 * size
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


cdef Mixture view(int likelihood, const double[:, ::1] lines, Py_ssize_t first,
                  Py_ssize_t end) noexcept nogil:
    return Mixture(likelihood, end - first, &lines[0, first], &lines[1, first], &lines[2, first])


def components(int likelihood, const double[:, ::1] points, const double[:, ::1] mixture):
    cdef Mixture m = view(likelihood, mixture, 0, mixture.shape[1])
    cdef Py_ssize_t j
    result = np.empty((3, points.shape[0], m.size))
    cdef double[:, :, ::1] out = result
    with nogil:
        for j in range(points.shape[0]):
            update((<Point*>&points[j, 0])[0], m, &out[0, j, 0], &out[1, j, 0], &out[2, j, 0])
    return result


def posterior(int likelihood, const double[:, ::1] points, const double[:, ::1] mixture):
    cdef Mixture m = view(likelihood, mixture, 0, mixture.shape[1])
    cdef double[::1] work = np.empty(4 * m.size)
    cdef Py_ssize_t j
    result = np.empty((2, points.shape[0]))
    cdef double[:, ::1] out = result
    with nogil:
        for j in range(points.shape[0]):
            summarise((<Point*>&points[j, 0])[0], m, &work[0], &out[0, j], &out[1, j])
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


# The table's nodes are the doubles whose last bits are zero: 8 to each doubling of the error, and
# 64 to each doubling of |z| + 8. A patch between four nodes is computed when a row first needs it.
cdef enum:
    ERROR_BITS = 49
    Z_BITS = 46
    TILE = 240  # not a power of two, so that the arrays do not compete for cache lines

cdef uint64_t MIX = 0x9E3779B97F4A7C15ULL

cdef struct Group:  # a line of `groups`
    double shift, power, low, high, cap, limit, margin, normal

cdef struct Patch:  # a line of `table`: what it was made for, then bilinear coefficients
    uint64_t key
    double shape
    double mean[4]
    double half[4]


cdef void interval(Mixture m, const Group* own, double z, double error, double shape, double* work,
                   double* mean, double* half) noexcept nogil:
    """The estimate's distance from the baseline and the half-length, in the row's own units."""
    cdef double unit = own.low * pow(smaller(larger(error / own.low, 1), own.high / own.low),
                                     own.power), sd
    summarise(Point(z, unit / error, 0, error, shape), m, work, mean, &sd)
    mean[0] *= error
    half[0] = hypot(own.normal * sd * error, own.margin * smaller(error, own.cap))


cdef inline bint near_bound(int likelihood, double y, double gap, double error) noexcept nogil:
    """Whether a patch, which is a seventh of `gap` wide, is too coarse for a rate near 0 or 1."""
    cdef double room = smaller(y, M_PI_2 - y) if likelihood == BINOMIAL else y
    return likelihood != NORMAL and fabs(gap) > 3 * room + 5 * error


cdef void fill(Patch* patch, Mixture m, const Group* own, double* work) noexcept nogil:
    cdef uint64_t level = patch.key >> 18 & 0x3FFF, place = patch.key >> 1 & 0x1FFFF
    cdef double error, z
    cdef double* c
    cdef int corner
    for corner in range(4):
        error = from_bits((level + (corner >> 1)) << ERROR_BITS) * own.low
        z = (-1 if patch.key & 1 else 1) * (from_bits((place + (corner & 1)) << Z_BITS) - 8)
        interval(m, own, z, error, patch.shape, work, &patch.mean[corner], &patch.half[corner])
    for corner in range(2):
        c = &patch.half[0] if corner else &patch.mean[0]
        c[1], c[2], c[3] = c[1] - c[0], c[2] - c[0], (c[3] - c[2]) - (c[1] - c[0])


cdef inline Patch* probe(Patch* table, uint64_t last, uint64_t slot, uint64_t key,
                         double shape) noexcept nogil:
    """The first of a few slots that has this patch or is free; failing that, the last of them."""
    cdef Patch* patch = NULL
    cdef uint64_t k
    for k in range(6):
        patch = table + ((slot + k * k * 10007) & last)
        if (patch.key == key and patch.shape == shape) or patch.key == 0:
            break
    return patch


cdef inline double fraction(double x, int count) noexcept nogil:
    """The last `count` bits of x, as a number in [0, 1)."""
    return from_bits(bits(x) << (64 - count) >> 12 | bits(1.0)) - 1


cdef inline double blend(const double* c, double across, double down) noexcept nogil:
    return (c[0] + across * c[1]) + down * (c[2] + across * c[3])


cdef struct Tile:  # the rows in hand
    double y[TILE]
    double se[TILE]
    double centre[TILE]
    double low[TILE]
    double limit[TILE]
    double across[TILE]
    double down[TILE]
    double mean[TILE]
    double half[TILE]
    uint64_t key[TILE]
    uint64_t slot[TILE]


cdef wide locate(Tile* t, Py_ssize_t n) noexcept nogil:
    """Each row's place in the table. The key is 0 where the prior does not apply."""
    cdef double z, ratio
    cdef Py_ssize_t i
    for i in range(n):
        t.y[i] -= t.centre[i]
        z, ratio = t.y[i] / t.se[i], t.se[i] / t.low[i]
        t.across[i], t.down[i] = fraction(fabs(z) + 8, Z_BITS), fraction(ratio, ERROR_BITS)
        t.key[i] = (bits(ratio) >> ERROR_BITS << 18 | bits(fabs(z) + 8) >> Z_BITS << 1
                    | bits(z) >> 63) if (
            (ratio > 1e-100) & (ratio <= t.limit[i]) & (fabs(z) < 1e100)) else 0


cdef wide write(Tile* t, Py_ssize_t n, Output estimate, Output lower, Output upper,
                Output shrinkage, double* sums) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        estimate[i] = t.centre[i] + t.mean[i]
        lower[i], upper[i] = estimate[i] - t.half[i], estimate[i] + t.half[i]
        shrinkage[i] = smaller(larger(t.mean[i] / t.y[i], 0), 1)
    sums[0] += total(shrinkage, n)
    sums[1] += total(t.half, n)
    sums[2] += total(t.se, n)


def score(int likelihood, const double[:, ::1] groups, const int64_t[::1] starts,
          const double[:, ::1] mixtures, double[:, ::1] table, columns, const int32_t[:] group,
          scores):
    cdef const double[:] y, se, baseline, shape
    y, se, baseline, shape = columns
    cdef double[::1] estimate, lower, upper, shrinkage, work = np.empty(4 * np.diff(starts).max())
    cdef uint8_t[::1] status
    estimate, lower, upper, shrinkage, status = scores
    cdef Py_ssize_t tile, first, n, i, code
    cdef uint64_t key, slot, last = table.shape[0] - 1
    cdef double sums[3]
    cdef const Group* own
    cdef Patch* patch
    cdef Patch* patches = <Patch*>&table[0, 0]
    cdef Tile t
    sums[:] = [0, 0, 0]
    with nogil:
        for tile in range((y.shape[0] + TILE - 1) // TILE):
            first = tile * TILE
            n = min(TILE, y.shape[0] - first)
            for i in range(first, first + n):
                own = <Group*>&groups[0, 0] + (group[i] + 1)
                t.y[i - first], t.se[i - first] = y[i], se[i]
                t.centre[i - first] = baseline[i] + own.shift
                t.low[i - first], t.limit[i - first] = own.low, own.limit
            locate(&t, n)
            for i in range(n):
                key = t.key[i] = t.key[i] | <uint64_t>(group[first + i] + 1) << 32
                slot = key + 1031 * (key >> 18) + 40503 * (key >> 32)
                t.slot[i] = slot + (bits(shape[first + i]) * MIX >> 40)
                prefetch(&patches[t.slot[i] & last])
                prefetch(&patches[t.slot[i] & last].half[3])
            for i in range(n):
                prefetch(&y[first + i + TILE])
                prefetch(&se[first + i + TILE])
                key, code = t.key[i], t.key[i] >> 32
                status[first + i] = key << 32 == 0
                own = <Group*>&groups[code, 0]
                if key << 32 == 0:
                    t.mean[i] = t.half[i] = t.se[i] = 0
                elif near_bound(likelihood, y[first + i], t.y[i], t.se[i]):
                    interval(view(likelihood, mixtures, starts[code], starts[code + 1]), own,
                             t.y[i] / t.se[i], t.se[i], t.centre[i], &work[0], &t.mean[i],
                             &t.half[i])
                else:
                    patch = probe(patches, last, t.slot[i], key, shape[first + i])
                    if patch.key != key or patch.shape != shape[first + i]:
                        patch.key, patch.shape = key, shape[first + i]
                        fill(patch, view(likelihood, mixtures, starts[code], starts[code + 1]),
                             own, &work[0])
                    t.mean[i] = blend(patch.mean, t.across[i], t.down[i])
                    t.half[i] = blend(patch.half, t.across[i], t.down[i])
            write(&t, n, &estimate[first], &lower[first], &upper[first], &shrinkage[first], sums)
    return sums[0], sums[1], sums[2]
