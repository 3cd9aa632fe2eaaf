"""The passes of the linear fit. Each turns a chunk of rows into sums, with one line per group."""

from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ebci._kernels.linear.bands cimport POWERS, add_rows
from ebci._kernels.linear.design cimport column, leverages, orthogonalise, residuals
from ebci._kernels.common.special cimport digamma, trigamma
from ebci._kernels.common.tables cimport Curve
from ebci._kernels.linear.terms cimport Terms
from ebci._kernels.common.tiles cimport (
    CACHE_LINE,
    DF,
    FREQUENCY,
    OFFSET,
    OK,
    SE,
    STATUSES,
    WEIGHTS,
    X,
    Y,
    Input,
    Output,
    Tile,
    Tiles,
    multiply,
    on_cache_line,
)
from ebci._kernels.common.vector cimport greatest, larger, least, smaller, total_log, vector_log, wide

import numpy as np


cdef object zeros = np.zeros, empty = np.empty


cdef inline bint next_usable(Terms terms, Tiles tiles, Py_ssize_t* statuses) noexcept nogil:
    """Move to the next tile that has rows for the fit, with y less its offset, over s if asked."""
    cdef Py_ssize_t i
    cdef double* y
    while tiles.advance(terms.fitted, terms.prior_df):
        if statuses != NULL:
            statuses[<int>OK] += tiles.size - tiles.odd_count
            for i in range(tiles.odd_count):
                statuses[tiles.odd_status[i]] += 1
        tiles.keep_usable()
        if tiles.values[OFFSET] != NULL:
            y = tiles.own(Y)
            for i in range(tiles.size):
                y[i] -= tiles.values[OFFSET][i]
        if terms.tstat:
            y = tiles.own(Y)
            for i in range(tiles.size):
                y[i] /= tiles.values[SE][i]
        if tiles.size:
            return True
    return False


cdef wide widen(Input x, Py_ssize_t n, double* ends) noexcept nogil:
    ends[0] = smaller(least(x, n), ends[0])
    ends[1] = smaller(-greatest(x, n), ends[1])


cdef void add_range(Tiles tiles, Input x, double* ends, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* own
    tiles.fetch(2)
    if tiles.only >= 0:
        widen(x, tiles.size, ends + tiles.only * width)
        return
    for i in range(tiles.size):
        own = ends + tiles.group[i] * width
        own[0], own[1] = smaller(x[i], own[0]), smaller(-x[i], own[1])


cdef wide add_logs(Tiles tiles, Input x, double* sums) noexcept nogil:
    cdef Tile logs
    cdef Py_ssize_t i, n = tiles.size
    if tiles.only >= 0:
        sums[3 * tiles.only] += total_log(x, n)
        return
    for i in range(n):
        logs[i] = vector_log(x[i])
    tiles.add(logs, NULL, sums, 3)


def survey(Terms terms, bint logs, rows):
    cdef Tiles tiles = terms.tiles(rows)
    cdef Py_ssize_t i, j, columns = terms.covariates + 4, width = 2 * columns
    cdef Py_ssize_t statuses[<int>STATUSES]
    cdef Tile s, work
    cdef Input noise, df
    ranges, totals = empty((terms.groups, columns, 2)), zeros((terms.groups, 3))
    cdef double* ends = tiles.output(ranges, terms.groups * width)
    cdef double* sums = tiles.output(totals, terms.groups * 3)
    with nogil:
        for i in range(terms.groups * width):
            ends[i] = INFINITY
        for i in range(<int>STATUSES):
            statuses[i] = 0
        while next_usable(terms, tiles, statuses):
            noise, df = tiles.values[SE], tiles.values[DF]
            if df != NULL:
                for i in range(tiles.size):
                    work[i] = df[i] + (df[i] - df[i])  # NaN, which ranges pass over, if infinite
                add_range(tiles, work, ends + width - 4, width)
            if terms.tstat:
                terms.errors(tiles, s)
                noise = s
            elif terms.prior_df != NULL:
                terms.errors(tiles, s)
                terms.variances(s, df, tiles.group, tiles.size, work)
                noise = work
            tiles.add(NULL, NULL, sums, 3)
            if logs:
                add_logs(tiles, noise, sums + 1)
            else:
                tiles.add(tiles.values[Y], NULL, sums + 2, 3)
            for j in range(terms.covariates):
                add_range(tiles, tiles.values[X + j], ends + 2 * j, width)
            add_range(tiles, tiles.values[Y], ends + width - 8, width)
            add_range(tiles, noise, ends + width - 6, width)
            if tiles.values[WEIGHTS] != NULL:
                add_range(tiles, tiles.values[WEIGHTS], ends + width - 2, width)
    return ranges, totals, tuple(statuses)


cdef class LogChiSquare(Curve):
    """From d to log(d/2) - psi(d/2) and psi'(d/2): the bias and the variance of log s^2."""

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Py_ssize_t i
        cdef double half
        for i in range(n):
            half = x[i] / 2
            # The difference cancels for large d; the series errs by under 1e-15 from 32 on.
            if half < 32:
                first[i] = log(half) - digamma(half)
            else:
                first[i] = bias_series(1 / (half * half)) + 0.5 / half
            second[i] = trigamma(half)


cdef inline double bias_series(double u) noexcept nogil:
    return u * (1.0 / 12 - u * (1.0 / 120 - u * (1.0 / 252 - u / 240)))


cdef LogChiSquare LOG_CHI_SQUARE = LogChiSquare()
LOG_CHI_SQUARE.tabulate(1)


cdef wide informative_errors(Input s, Input df, Py_ssize_t n, Output used,
                             Output d) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        used[i] = 1.0 if (s[i] > 0) & (df[i] < INFINITY) else 0.0
        d[i] = df[i] if df[i] < INFINITY else 1.0


cdef wide log_variances(Input se, Input d, Input bias, Input used, Py_ssize_t n, Output e,
                        Output x) noexcept nogil:
    """On entry e and x hold their origins."""
    cdef Py_ssize_t i
    for i in range(n):
        e[i] = used[i] * (2 * vector_log(larger(se[i], 1e-300)) + bias[i] - e[i])
    for i in range(n):
        x[i] = used[i] * (vector_log(d[i] + 1) - x[i])


def error_sums(Terms terms, origins, rows):
    cdef Tiles tiles = terms.tiles(rows)
    cdef Input origin = tiles.doubles(origins, terms.groups * 2)
    cdef Tile used, d
    cdef Tile bias, noise
    cdef Tile e, x
    if tiles.columns[DF].data == NULL and tiles.length:
        raise ValueError("these rows have no degrees of freedom")
    totals = zeros((terms.groups, 8))
    cdef double* sums = tiles.output(totals, terms.groups * 8)
    with nogil:
        while next_usable(terms, tiles, NULL):
            informative_errors(tiles.values[SE], tiles.values[DF], tiles.size, used, d)
            LOG_CHI_SQUARE.evaluate(d, NULL, tiles.size, bias, noise)
            tiles.gather(origin, 2, e)
            tiles.gather(origin + 1, 2, x)
            log_variances(tiles.values[SE], d, bias, used, tiles.size, e, x)
            tiles.add(used, NULL, sums, 8)
            tiles.add(x, NULL, sums + 1, 8)
            tiles.add(e, NULL, sums + 2, 8)
            tiles.add(x, x, sums + 3, 8)
            tiles.add(x, e, sums + 4, 8)
            tiles.add(e, e, sums + 5, 8)
            tiles.add(used, noise, sums + 6, 8)
            tiles.add(used, d, sums + 7, 8)
    return totals


cdef wide reciprocal_sum(Input t, Input v, Py_ssize_t n, Output u) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        u[i] = 1 / (t[i] + v[i])


cdef struct Weighted:
    Tile s, v
    Tile t, u


cdef void weigh(Terms terms, Tiles tiles, Weighted* row) noexcept nogil:
    """The default estimator's regression weights u = 1/(t + v)."""
    terms.errors(tiles, row.s)
    terms.variances(row.s, tiles.values[DF], tiles.group, tiles.size, row.v)
    terms.second_moments(tiles, row.v, row.t)
    reciprocal_sum(row.t, row.v, tiles.size, row.u)


cdef Input user_weights(Tiles tiles, Input weight_unit, double* out) noexcept nogil:
    cdef Tile unit
    if weight_unit == NULL or tiles.values[WEIGHTS] == NULL:
        return NULL
    tiles.gather(weight_unit, 1, unit)
    multiply(tiles.values[WEIGHTS], unit, tiles.size, out)
    return out


def cross_products(Terms terms, rows):
    cdef Tiles tiles = terms.tiles(rows)
    cdef Py_ssize_t i, j, k = terms.coefficients, width = (k + 1) * k
    cdef Input weight_unit = tiles.doubles(terms.parameters.weight_unit, terms.groups)
    cdef Input weights, left
    cdef Weighted row
    cdef Tile weighted
    totals = zeros((terms.groups, k + 1, k))
    cdef double* sums = tiles.output(totals, terms.groups * width)
    with nogil:
        while next_usable(terms, tiles, NULL):
            if terms.signal is None:
                weights = user_weights(tiles, weight_unit, row.u)
            else:
                weigh(terms, tiles, &row)
                weights = &row.u[0]
            residuals(terms, tiles)
            orthogonalise(terms, tiles)
            for j in range(k):
                left = column(terms, tiles, j)
                if left == NULL:
                    left = weights
                elif weights != NULL:
                    multiply(left, weights, tiles.size, weighted)
                    left = weighted
                for i in range(j, k + 1):
                    tiles.add(left, column(terms, tiles, i), sums + i * k + j, width)
    return totals


cdef wide published_terms(Input r, Input s, Input weight, Py_ssize_t n, Output s2, Output s4,
                          Output w2, Output w4) noexcept nogil:
    """The weight times s^2, s^4, W2 = r^2 - s^2 and W4 = r^4 - 6 s^2 r^2 + 3 s^4."""
    cdef Py_ssize_t i
    cdef double v, squared
    for i in range(n):
        v, squared = s[i] * s[i], r[i] * r[i]
        s2[i] = weight[i] * v
        s4[i] = s2[i] * v
        w2[i] = weight[i] * (squared - v)
        w4[i] = weight[i] * squared * (squared - 6 * v) + 3 * s4[i]


def published_sums(Terms terms, bint variances, rows):
    cdef Tiles tiles = terms.tiles(rows)
    cdef Py_ssize_t width = 13 if variances else 7
    cdef Input weight_unit = tiles.doubles(terms.parameters.weight_unit, terms.groups)
    cdef double one = 1
    cdef Tile weight, s
    cdef Tile s2, s4
    cdef Tile w2, w4
    totals = zeros((terms.groups, width))
    cdef double* sums = tiles.output(totals, terms.groups * width)
    with nogil:
        while next_usable(terms, tiles, NULL):
            if user_weights(tiles, weight_unit, weight) == NULL:
                tiles.gather(&one, 0, weight)
            terms.errors(tiles, s)
            published_terms(residuals(terms, tiles), s, weight, tiles.size, s2, s4, w2, w4)
            tiles.add(weight, NULL, sums, width)
            tiles.add(w2, NULL, sums + 1, width)
            tiles.add(w4, NULL, sums + 2, width)
            tiles.add(s2, NULL, sums + 3, width)
            tiles.add(s2, s2, sums + 4, width)
            tiles.add(s4, NULL, sums + 5, width)
            tiles.add(s4, s4, sums + 6, width)
            if variances:
                tiles.add(weight, weight, sums + 7, width)
                tiles.add(weight, w2, sums + 8, width)
                tiles.add(weight, w4, sums + 9, width)
                tiles.add(w2, w2, sums + 10, width)
                tiles.add(w2, w4, sums + 11, width)
                tiles.add(w4, w4, sums + 12, width)
    return totals


cdef wide finite_terms(Weighted* row, Input r, Input q, Py_ssize_t n, Output o, Output noise,
                       Output oa, Output a_noise, Output noise2, Output second,
                       Output fourth) noexcept nogil:
    """With o = t u and a = 1 - u q: noise = o N, and the terms of m and of m4."""
    cdef Py_ssize_t i
    cdef double u, a, signal, error
    for i in range(n):
        u = row.u[i]
        a = 1 - u * q[i]
        signal, error = u * r[i] * r[i], a * (u * row.s[i] * row.s[i])
        o[i], noise[i] = row.t[i] * u, row.v[i] * u
        oa[i], a_noise[i], noise2[i] = o[i] * a, noise[i] * a, noise[i] * noise[i]
        second[i] = signal - error
        fourth[i] = signal * (signal - 6 * error) + 3 * error * error


def finite_sums(Terms terms, rows):
    cdef Tiles tiles = terms.tiles(rows)
    cdef Weighted row
    cdef Input r
    cdef Tile q, o
    cdef Tile noise, oa
    cdef Tile a_noise, noise2
    cdef Tile second, fourth
    totals = zeros((terms.groups, 11))
    cdef double* sums = tiles.output(totals, terms.groups * 11)
    with nogil:
        while next_usable(terms, tiles, NULL):
            weigh(terms, tiles, &row)
            r = residuals(terms, tiles)
            leverages(terms, tiles, NULL, q, NULL)
            finite_terms(&row, r, q, tiles.size, o, noise, oa, a_noise, noise2, second, fourth)
            tiles.add(second, NULL, sums, 11)
            tiles.add(fourth, NULL, sums + 1, 11)
            tiles.add(o, NULL, sums + 2, 11)
            tiles.add(o, o, sums + 3, 11)
            tiles.add(oa, NULL, sums + 4, 11)
            tiles.add(oa, oa, sums + 5, 11)
            tiles.add(noise, NULL, sums + 6, 11)
            tiles.add(noise2, NULL, sums + 7, 11)
            tiles.add(noise2, noise2, sums + 8, 11)
            tiles.add(a_noise, noise, sums + 9, 11)
            tiles.add(oa, noise, sums + 10, 11)
    return totals


cdef wide pilot_terms(Input u, Input q, Input r, Py_ssize_t n, Output a,
                      Output squared) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        a[i], squared[i] = 1 - u[i] * q[i], r[i] * r[i]


cdef void read_points(Terms terms, Tiles tiles, Weighted* row, double* a,
                      double* squared) noexcept nogil:
    cdef Tile q
    weigh(terms, tiles, row)
    cdef Input r = residuals(terms, tiles)
    leverages(terms, tiles, NULL, q, NULL)
    pilot_terms(row.u, q, r, tiles.size, a, squared)
    if tiles.values[FREQUENCY] != NULL:
        multiply(tiles.values[FREQUENCY], a, tiles.size, a)
        multiply(tiles.values[FREQUENCY], squared, tiles.size, squared)


def pilot_points(Terms terms, rows):
    cdef Tiles tiles = terms.tiles(rows)
    cdef Py_ssize_t count = 0, length = tiles.length
    cdef Weighted row
    points, codes = empty((3, length)), empty(length, np.int32)
    cdef double* v = tiles.output(points, 3 * length)
    cdef int32_t* group = <int32_t*>tiles.typed(codes, b"il", 4, length, 0)
    with nogil:
        while next_usable(terms, tiles, NULL):
            read_points(terms, tiles, &row, v + length + count, v + 2 * length + count)
            memcpy(v + count, row.v, tiles.size * sizeof(double))
            memcpy(group + count, tiles.group, tiles.size * sizeof(int32_t))
            count += tiles.size
    return points[0, :count], points[1, :count], points[2, :count], codes[:count]


cdef wide add_to_bands(Tiles tiles, Input v, Input first, Input second, const int64_t* origin,
                       Py_ssize_t bands, double* sums) noexcept nogil:
    tiles.fetch(2)
    add_rows(tiles, v, first, second, origin, bands, sums)
    tiles.fetch(2)


def band_sums(Terms terms, origins, Py_ssize_t bands, bint residual_powers, rows):
    cdef Tiles tiles = terms.tiles(rows)
    cdef Py_ssize_t width = (5 if residual_powers else 2) * <int>POWERS
    cdef const int64_t* origin = <const int64_t*>tiles.typed(origins, b"lq", 8, terms.groups, 0)
    cdef Weighted row
    cdef Tile a, squared
    totals = zeros(bands * width + <int>CACHE_LINE // 8)
    cdef double* memory = tiles.output(totals, len(totals))
    cdef double* sums = <double*>on_cache_line(memory)
    with nogil:
        while bands and next_usable(terms, tiles, NULL):
            if residual_powers:
                terms.errors(tiles, row.s)
                terms.variances(row.s, tiles.values[DF], tiles.group, tiles.size, row.v)
                add_to_bands(tiles, row.v, residuals(terms, tiles), NULL, origin, bands, sums)
            else:
                read_points(terms, tiles, &row, a, squared)
                add_to_bands(tiles, row.v, a, squared, origin, bands, sums)
    return totals[sums - memory:][:bands * width].reshape(bands, -1, <int>POWERS)
