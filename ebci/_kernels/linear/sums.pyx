"""The passes of the linear fit. Each turns a chunk of rows into sums, with one line per group."""

from libc.math cimport INFINITY, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t

from ebci._kernels.common.special cimport digamma, trigamma
from ebci._kernels.common.tables cimport DegreesCurve
from ebci._kernels.common.tiles cimport (
    CACHE_LINE,
    DF,
    OFFSET,
    OK,
    SE,
    STATUSES,
    TILE,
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
from ebci._kernels.common.vector cimport (
    add_powers,
    bits,
    from_bits,
    greatest,
    larger,
    least,
    smaller,
    total_log,
    vector_log,
    wide,
)
from ebci._kernels.linear.design cimport column, leverages, orthogonalise, residuals
from ebci._kernels.linear.prepared cimport Prepared
from ebci._kernels.linear.spread cimport RowSpread

import numpy as np

cdef object zeros = np.zeros, empty = np.empty

cdef enum:
    BAND_SHIFT = 46  # a float's bits above these name its band: there are 64 an octave
    BAND_SUMS = 24
    ERROR_SUMS = 17


cdef inline bint next_usable(Prepared model, Tiles tiles, Py_ssize_t* statuses) noexcept nogil:
    """Move to the next tile that has rows for the fit, with y less its offset, over s if asked."""
    cdef Py_ssize_t i
    cdef double* y
    while tiles.advance(model.fitted, model.prior_df):
        if statuses != NULL:
            statuses[<int>OK] += tiles.size - tiles.odd_count
            for i in range(tiles.odd_count):
                statuses[tiles.odd_status[i]] += 1
        tiles.keep_usable()
        if tiles.values[OFFSET] != NULL:
            y = tiles.own(Y)
            for i in range(tiles.size):
                y[i] -= tiles.values[OFFSET][i]
        if model.tstat:
            y = tiles.own(Y)
            for i in range(tiles.size):
                y[i] /= tiles.values[SE][i]
        if tiles.size:
            return True
    return False


cdef wide add_range(Tiles tiles, Input x, double* ends, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* own
    tiles.fetch(2)
    if tiles.only >= 0:
        own = ends + tiles.only * width
        own[0] = smaller(least(x, tiles.size), own[0])
        own[1] = smaller(-greatest(x, tiles.size), own[1])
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


def scan(Prepared model, bint logs, rows):
    cdef Tiles tiles = model.tiles(rows)
    cdef Py_ssize_t i, j, columns = model.covariates + 4, width = 2 * columns
    cdef Py_ssize_t statuses[<int>STATUSES]
    cdef Tile s, work
    cdef Input noise, df
    ranges, totals = empty((model.groups, columns, 2)), zeros((model.groups, 3))
    cdef double* ends = tiles.output(ranges, model.groups * width)
    cdef double* sums = tiles.output(totals, model.groups * 3)
    with nogil:
        for i in range(model.groups * width):
            ends[i] = INFINITY
        for i in range(<int>STATUSES):
            statuses[i] = 0
        while next_usable(model, tiles, statuses):
            noise, df = tiles.values[SE], tiles.values[DF]
            if df != NULL:
                for i in range(tiles.size):
                    work[i] = df[i] + (df[i] - df[i])  # NaN, which ranges pass over, if infinite
                add_range(tiles, work, ends + width - 4, width)
            if model.tstat:
                model.errors(tiles, s)
                noise = s
            elif model.prior_df != NULL:
                model.errors(tiles, s)
                model.variances(s, df, tiles.group, tiles.size, work)
                noise = work
            tiles.add(NULL, NULL, sums, 3)
            if logs:
                add_logs(tiles, noise, sums + 1)
            else:
                tiles.add(tiles.values[Y], NULL, sums + 2, 3)
            for j in range(model.covariates):
                add_range(tiles, tiles.values[X + j], ends + 2 * j, width)
            add_range(tiles, tiles.values[Y], ends + width - 8, width)
            add_range(tiles, noise, ends + width - 6, width)
            if tiles.values[WEIGHTS] != NULL:
                add_range(tiles, tiles.values[WEIGHTS], ends + width - 2, width)
    return ranges, totals, tuple(statuses)


cdef class LogChiSquare(DegreesCurve):
    """From d to 1 + log(d/2) - psi(d/2) and psi'(d/2): 1 less the bias of log s^2; its variance.

    The 1 hides the rounding in the difference, which the table would take for a poor fit.
    """

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            first[i], second[i] = 1 + log(x[i] / 2) - digamma(x[i] / 2), trigamma(x[i] / 2)


cdef LogChiSquare LOG_CHI_SQUARE = LogChiSquare()
LOG_CHI_SQUARE.tabulate(1)


cdef wide add_regression(Tiles tiles, Input w, Input x, Input e, Input noise,
                         double* sums) noexcept nogil:
    cdef Tile wx, we
    multiply(w, x, tiles.size, wx)
    multiply(w, e, tiles.size, we)
    tiles.add(w, NULL, sums, ERROR_SUMS)
    tiles.add(w, w, sums + 1, ERROR_SUMS)
    tiles.add(wx, NULL, sums + 2, ERROR_SUMS)
    tiles.add(we, NULL, sums + 3, ERROR_SUMS)
    tiles.add(wx, x, sums + 4, ERROR_SUMS)
    tiles.add(wx, e, sums + 5, ERROR_SUMS)
    tiles.add(we, e, sums + 6, ERROR_SUMS)
    tiles.add(w, noise, sums + 7, ERROR_SUMS)


cdef wide add_errors(Tiles tiles, Input cuts, double* ends, double* sums) noexcept nogil:
    cdef Tile origin, reach, cut, slope, bias, noise, d, x, e, height, used, w
    cdef Input se = tiles.values[SE], df = tiles.values[DF]
    cdef Py_ssize_t i, n = tiles.size
    cdef double power
    for i in range(n):
        d[i], used[i] = smaller(df[i], 1e15), 1.0 if (se[i] > 0) & (df[i] < INFINITY) else 0.0
        x[i], e[i] = vector_log(d[i] + 1), 2 * vector_log(larger(se[i], 1e-300))
    LOG_CHI_SQUARE.evaluate(d, NULL, n, bias, noise)
    tiles.gather(cuts, 4, origin)
    tiles.gather(cuts + 1, 4, reach)
    tiles.gather(cuts + 2, 4, cut)
    tiles.gather(cuts + 3, 4, slope)
    for i in range(n):
        e[i] += bias[i] - 1 - origin[i]
        height[i], power = e[i] + 1 + reach[i] / d[i], (d[i] * d[i]) * (d[i] * d[i])
        used[i] *= 1.0 if height[i] >= cut[i] + slope[i] * x[i] else 0.0
        height[i] += 0.0 if used[i] > 0 else INFINITY
        w[i], slope[i] = used[i] * power / (power + 50), height[i] + x[i]
    add_range(tiles, height, ends, 4)
    add_range(tiles, slope, ends + 2, 4)
    tiles.add(used, d, sums, ERROR_SUMS)
    add_regression(tiles, w, x, e, noise, sums + 1)
    add_regression(tiles, used, x, e, noise, sums + 9)


def error_sums(Prepared model, lines, rows):
    cdef Tiles tiles = model.tiles(rows)
    cdef Input cuts = tiles.doubles(lines, model.groups * 4)
    if tiles.columns[DF].data == NULL and tiles.length:
        raise ValueError("these rows have no degrees of freedom")
    ranges, totals = np.full((model.groups, 2, 2), INFINITY), zeros((model.groups, ERROR_SUMS))
    cdef double* ends = tiles.output(ranges, model.groups * 4)
    cdef double* sums = tiles.output(totals, model.groups * ERROR_SUMS)
    with nogil:
        while next_usable(model, tiles, NULL):
            add_errors(tiles, cuts, ends, sums)
    return ranges[..., 0], totals


cdef wide weigh(Prepared model, Tiles tiles, double* v, double* u) noexcept nogil:
    """v and, if there is a spread, the default estimator's regression weights u = 1/(t + v)."""
    cdef RowSpread spread
    cdef Py_ssize_t i, n = tiles.size
    model.errors(tiles, u)
    model.variances(u, tiles.values[DF], tiles.group, n, v)
    if model.spread is not None:
        model.spread.power_law(v, tiles.group, n, &spread)
        for i in range(n):
            u[i] = 1 / (spread.power_law[i] + v[i])


cdef Input user_weights(Tiles tiles, Input weight_unit, double* out) noexcept nogil:
    cdef Tile unit
    if weight_unit == NULL or tiles.values[WEIGHTS] == NULL:
        return NULL
    tiles.gather(weight_unit, 1, unit)
    multiply(tiles.values[WEIGHTS], unit, tiles.size, out)
    return out


def cross_products(Prepared model, rows):
    cdef Tiles tiles = model.tiles(rows)
    cdef Py_ssize_t i, j, first, k = model.coefficients, width = (k + 1) * k
    cdef Input weight_unit = tiles.doubles(model.parameters.weight_unit, model.groups)
    cdef Input weights, left
    cdef Tile v, u, weighted
    totals = zeros((model.groups, k + 1, k))
    cdef double* sums = tiles.output(totals, model.groups * width)
    with nogil:
        while next_usable(model, tiles, NULL):
            if model.spread is None:
                weights = user_weights(tiles, weight_unit, u)
            else:
                weigh(model, tiles, v, u)
                weights = &u[0]
            residuals(model, tiles)
            orthogonalise(model, tiles)
            for first in range(0, k, 128):  # as many columns as stay in the cache
                for i in range(first, k + 1):
                    left = column(model, tiles, i)
                    if left == NULL:
                        left = weights
                    elif weights != NULL:
                        multiply(left, weights, tiles.size, weighted)
                        left = weighted
                    for j in range(first, min(first + 128, i + 1, k)):
                        tiles.add(left, column(model, tiles, j), sums + i * k + j, width)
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


def published_sums(Prepared model, bint variances, rows):
    cdef Tiles tiles = model.tiles(rows)
    cdef Py_ssize_t width = 13 if variances else 7
    cdef Input weight_unit = tiles.doubles(model.parameters.weight_unit, model.groups)
    cdef double one = 1
    cdef Tile weight, s, s2, s4, w2, w4
    totals = zeros((model.groups, width))
    cdef double* sums = tiles.output(totals, model.groups * width)
    with nogil:
        while next_usable(model, tiles, NULL):
            if user_weights(tiles, weight_unit, weight) == NULL:
                tiles.gather(&one, 0, weight)
            model.errors(tiles, s)
            published_terms(residuals(model, tiles), s, weight, tiles.size, s2, s4, w2, w4)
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


cdef struct PointTile:
    Tile v, a, tail, scaled_residual
    Input r


cdef wide read_points(Prepared model, Tiles tiles, PointTile* point) noexcept nogil:
    cdef Tile u, q, d0
    cdef Py_ssize_t i, n = tiles.size
    cdef Input df = tiles.values[DF], residual = residuals(model, tiles)
    weigh(model, tiles, point.v, u)
    if model.prior_df != NULL:
        tiles.gather(model.prior_df, 1, d0)
        for i in range(n):
            point.tail[i] = 2 / larger(d0[i] + df[i] - 3, 2) if d0[i] > 0 else 0
    if model.precision == NULL:
        point.r = residual
        for i in range(n):
            point.a[i] = 1
        return
    leverages(model, tiles, NULL, q, NULL)
    point.r = &point.scaled_residual[0]
    for i in range(n):
        point.a[i] = larger(1 - u[i] * q[i], 0)
        point.scaled_residual[i] = residual[i] / sqrt(point.a[i]) if point.a[i] > 1e-9 else 0


def points(Prepared model, rows):
    cdef Tiles tiles = model.tiles(rows)
    cdef Py_ssize_t i, count = 0, length = tiles.length
    cdef PointTile point
    values, codes = empty((length, 4)), empty(length, np.int32)
    cdef double* out = tiles.output(values, 4 * length)
    cdef int32_t* group = <int32_t*>tiles.typed(codes, b"il", 4, length, 0)
    with nogil:
        while next_usable(model, tiles, NULL):
            read_points(model, tiles, &point)
            for i in range(tiles.size):
                out[0], out[1], out[2] = point.v[i], point.r[i], point.a[i]
                out[3] = 0 if model.prior_df == NULL else point.tail[i]
                group[count], out, count = tiles.group[i], out + 4, count + 1
    if count < length:  # a view would keep the room for the rows that were left out
        return values[:count].copy(), codes[:count].copy()
    return values, codes


cdef wide add_to_bands(Tiles tiles, PointTile* point, const int64_t* origin, uint64_t bands,
                       double* sums) noexcept nogil:
    cdef Tile x
    cdef uint64_t band[TILE]
    cdef Py_ssize_t i, n = tiles.size, only = tiles.only
    cdef Input r = point.r
    cdef bint has_tails = tiles.values[DF] != NULL
    tiles.fetch(2)
    for i in range(n):
        x[i] = from_bits((bits(point.v[i]) << (64 - BAND_SHIFT) >> 12) | bits(2.0)) - 3
    for i in range(n):
        band[i] = (bits(point.v[i]) >> BAND_SHIFT) - origin[tiles.group[i] if only < 0 else only]
        band[i] = <int>BAND_SUMS * min(band[i], bands - 1)
    for i in range(n):
        add_powers(x[i], point.a[i], r[i], 5, sums + band[i])
        if has_tails:
            add_powers(x[i], point.a[i] * point.tail[i], 1, 1, sums + band[i] + 20)
    tiles.fetch(2)


def band_sums(Prepared model, origins, Py_ssize_t bands, rows):
    cdef Tiles tiles = model.tiles(rows)
    cdef const int64_t* origin = <const int64_t*>tiles.typed(origins, b"lq", 8, model.groups, 0)
    cdef PointTile point
    totals = zeros(bands * <int>BAND_SUMS + <int>CACHE_LINE // 8)
    cdef double* memory = tiles.output(totals, len(totals))
    cdef double* sums = <double*>on_cache_line(memory)
    with nogil:
        while bands and next_usable(model, tiles, NULL):
            read_points(model, tiles, &point)
            add_to_bands(tiles, &point, origin, bands, sums)
    return totals[sums - memory:][:bands * <int>BAND_SUMS].reshape(bands, 6, 4)
