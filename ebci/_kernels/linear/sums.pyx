"""The passes of the linear fit. Each turns a chunk of rows into sums, with one line per group."""

from libc.math cimport INFINITY, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t

from ebci._kernels.common.special cimport digamma, trigamma
from ebci._kernels.common.tables cimport DegreesCurve
from ebci._kernels.common.tiles cimport DF, OFFSET, OK, SE, STATUSES, TILE, WEIGHTS, X, Y
from ebci._kernels.common.tiles cimport Address, Input, Tile, Tiles, multiply, on_cache_line
from ebci._kernels.common.vector cimport bits, dot, from_bits, greatest, larger, least, smaller
from ebci._kernels.common.vector cimport total_log, vector_log, wide
from ebci._kernels.linear.design cimport column, leverages, orthogonalise, residuals
from ebci._kernels.linear.prepared cimport Prepared
from ebci._kernels.linear.spread cimport RowSpread

from numpy import empty, zeros


cdef extern from "bands.h" nogil:
    void scatter "ebci_scatter"(Input powers, Input r, Input tail, const uint64_t* band,
                                Py_ssize_t n, const Address* ahead, double* sums)

cdef enum:
    BAND_SHIFT = 46  # a float's bits above these name its band: there are 64 an octave
    BAND_SUMS = 24
    ERROR_SUMS = 19
    PUBLISHED_SUMS = 9


cdef Tiles tiles_of(Prepared model, rows):
    cdef Tiles tiles = model.tiles(rows)
    tiles.checked = model.parameters.checked
    return tiles


cdef inline bint next_usable(Prepared model, Tiles tiles, int64_t* statuses) noexcept nogil:
    """Move to the next tile that has rows for the fit, with y less its offset, over s if asked."""
    cdef Py_ssize_t i
    cdef double* y
    while tiles.advance(model.fitted, model.prior_df):
        if statuses != NULL:
            statuses[<int>OK] += tiles.size - tiles.odd_count
            statuses[<int>STATUSES] += tiles.odd_count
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
    if tiles.only >= 0:
        own = ends + tiles.only * width
        own[0] = smaller(least(x, tiles.size), own[0])
        own[1] = smaller(-greatest(x, tiles.size), own[1])
    for i in range(tiles.size if tiles.only < 0 else 0):
        own = ends + tiles.group[i] * width
        own[0], own[1] = smaller(x[i], own[0]), smaller(-x[i], own[1])


cdef wide add_logs(Tiles tiles, Input x, double* sums, Py_ssize_t width) noexcept nogil:
    cdef Tile logs
    cdef Py_ssize_t i
    if tiles.only >= 0:
        sums[tiles.only * width] += total_log(x, tiles.size)
        return
    for i in range(tiles.size):
        logs[i] = vector_log(x[i])
    tiles.add(logs, NULL, sums, width)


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


cdef wide add_trend(Tiles tiles, Input w, Input x, Input e, Input noise,
                    double* sums) noexcept nogil:
    cdef Tile wx, we
    multiply(w, x, tiles.size, wx)
    multiply(w, e, tiles.size, we)
    tiles.fetch()
    tiles.add(w, NULL, sums, ERROR_SUMS)
    tiles.add(w, w, sums + 1, ERROR_SUMS)
    tiles.add(wx, NULL, sums + 2, ERROR_SUMS)
    tiles.add(we, NULL, sums + 3, ERROR_SUMS)
    tiles.add(wx, x, sums + 4, ERROR_SUMS)
    tiles.add(wx, e, sums + 5, ERROR_SUMS)
    tiles.add(we, e, sums + 6, ERROR_SUMS)
    tiles.add(w, noise, sums + 7, ERROR_SUMS)


cdef wide add_errors(Tiles tiles, Input cuts, double* ends, Py_ssize_t width,
                     double* sums) noexcept nogil:
    cdef Tile bias, noise, d, x, e, height, used, w
    cdef Input line, se = tiles.values[SE], df = tiles.values[DF]
    cdef Py_ssize_t i, n = tiles.size, only = tiles.only
    cdef double power
    tiles.fetch()
    for i in range(n):
        d[i] = smaller(df[i], 1e15)
        x[i], e[i] = vector_log(d[i] + 1), vector_log(larger(se[i], 1e-300))
    tiles.add(e, NULL, sums + 1, ERROR_SUMS)
    LOG_CHI_SQUARE.evaluate(d, NULL, n, bias, noise)
    for i in range(n):
        line = cuts + 4 * (tiles.group[i] if only < 0 else only)  # origin, reach, cut and slope
        e[i] = 2 * e[i] + (bias[i] - 1 - line[0])
        height[i], power = e[i] + 1 + line[1] / d[i], (d[i] * d[i]) * (d[i] * d[i])
        used[i] = (se[i] > 0) & (df[i] < INFINITY) & (height[i] >= line[2] + line[3] * x[i])
        w[i], height[i] = used[i] * power / (power + 50), height[i] if used[i] else INFINITY
    tiles.add(used, d, sums + 2, ERROR_SUMS)
    add_trend(tiles, w, x, e, noise, sums + 3)
    add_trend(tiles, used, x, e, noise, sums + 11)
    for i in range(n):
        x[i], d[i] = height[i] + x[i], df[i] + (df[i] - df[i])  # ranges pass over NaN
    add_range(tiles, d, ends, width)
    add_range(tiles, height, ends + 2, width)
    add_range(tiles, x, ends + 4, width)


cdef wide add_published(Tiles tiles, Input r, Input s, Input w, Py_ssize_t count,
                        double* sums) noexcept nogil:
    cdef Tile terms[5]  # w times W2, W4, s^2, s^4 and W3
    cdef Py_ssize_t i
    cdef double v, weight, squared
    tiles.fetch()
    for i in range(tiles.size):
        v, weight, squared = s[i] * s[i], 1 if w == NULL else w[i], r[i] * r[i]
        terms[0][i], terms[2][i], terms[3][i] = weight * (squared - v), weight * v, weight * v * v
        terms[1][i] = weight * squared * (squared - 6 * v) + 3 * terms[3][i]
        terms[4][i] = weight * r[i] * (squared - 3 * v)
    tiles.fetch()
    tiles.add(w, r, sums + 1, count)
    for i in range(5):
        tiles.add(terms[i], NULL, sums + 2 + i, count)
    for i in range(2):
        tiles.add(terms[2 + i], terms[2 + i], sums + 7 + i, count)
    if count > PUBLISHED_SUMS:
        for i in range(2):
            tiles.add(w, terms[i], sums + 9 + i, count)
            tiles.add(terms[i], terms[i], sums + 11 + i, count)
        tiles.add(terms[0], terms[1], sums + 13, count)
        tiles.add(w, w, sums + 14, count)


def scan(Prepared model, bint logs, lines, rows):
    cdef Tiles tiles = tiles_of(model, rows)
    cdef Input noise, cuts = tiles.doubles(lines, model.groups * 4)
    cdef Py_ssize_t j, p = model.covariates, width = 2 * (p + 6)
    cdef Py_ssize_t count = <int>ERROR_SUMS if cuts != NULL else 2 if logs else <int>PUBLISHED_SUMS
    cdef Tile v
    ranges, totals = empty((model.groups, p + 6, 2)), zeros((model.groups, count))
    cdef double* sums = tiles.output(totals, model.groups * count)
    cdef double* ends = tiles.output(ranges, model.groups * width)
    counts = zeros(<int>STATUSES + 1, "int64")
    cdef int64_t* statuses = <int64_t*>tiles.typed(counts, b"lq", 8, <int>STATUSES + 1, 0)
    ranges.fill(INFINITY)
    with nogil:
        while next_usable(model, tiles, statuses):
            noise = tiles.values[SE]
            if model.tstat or model.prior_df != NULL:
                model.variances(tiles, v)
                noise = v
            for j in range(p):
                add_range(tiles, tiles.values[X + j], ends + 2 * j, width)
            tiles.add(NULL, NULL, sums, count)
            add_range(tiles, tiles.values[Y], ends + 2 * p, width)
            if cuts != NULL and tiles.values[DF] != NULL:
                add_errors(tiles, cuts, ends + 2 * p + 6, width, sums)
            elif logs:
                add_logs(tiles, noise, sums + 1, count)
            elif not p and tiles.values[WEIGHTS] == NULL:
                add_published(tiles, tiles.values[Y], noise, NULL, count, sums)
            add_range(tiles, noise, ends + 2 * p + 2, width)
            if tiles.values[WEIGHTS] != NULL:
                add_range(tiles, tiles.values[WEIGHTS], ends + 2 * p + 4, width)
    return ranges, totals, counts


cdef wide weigh_by_spread(Prepared model, Tiles tiles, double* v, double* u) noexcept nogil:
    """v, and the default estimator's weights u = 1/(t + v)."""
    cdef RowSpread spread
    cdef Py_ssize_t i
    model.variances(tiles, v)
    model.spread.power_law(v, tiles.group, tiles.size, &spread)
    for i in range(tiles.size):
        u[i] = 1 / (spread.power_law[i] + v[i])


cdef Input weigh(Prepared model, Tiles tiles, Input weight_unit, double* out) noexcept nogil:
    """The default's weights once there is a spread, and else the user's. NULL stands for ones."""
    cdef Tile v
    if model.spread is not None:
        weigh_by_spread(model, tiles, v, out)
    elif weight_unit != NULL and tiles.values[WEIGHTS] != NULL:
        tiles.gather(weight_unit, 1, out)
        multiply(tiles.values[WEIGHTS], out, tiles.size, out)
    else:
        return NULL
    return out


def cross_products(Prepared model, rows):
    cdef Tiles tiles = tiles_of(model, rows)
    cdef Py_ssize_t i, j, first, k = model.coefficients, width = (k + 1) * k
    cdef Input w, left, weight_unit = tiles.doubles(model.parameters.weight_unit, model.groups)
    cdef Tile weights, weighted
    totals = zeros((model.groups, k + 1, k))
    cdef double* sums = tiles.output(totals, model.groups * width)
    with nogil:
        while next_usable(model, tiles, NULL):
            w = weigh(model, tiles, weight_unit, weights)
            residuals(model, tiles)
            orthogonalise(model, tiles)
            for first in range(0, k, 128):  # as many columns as stay in the cache
                for i in range(first, k + 1):
                    tiles.fetch()
                    left = w if i < model.intercept else column(model, tiles, i)
                    if w != NULL and i >= model.intercept:
                        multiply(left, w, tiles.size, weighted)
                        left = weighted
                    for j in range(first, min(first + 128, i + 1, k)):
                        tiles.add(left, column(model, tiles, j), sums + i * k + j, width)
    return totals


def eliminate(totals, const double[:, ::1] floor):
    cdef const double[:, :, ::1] products = totals.copy()  # a cluster's may start at any byte
    cdef Py_ssize_t g, i, j, c, groups = products.shape[0], k = products.shape[2]
    cdef double shared, factor, explained
    arrays = zeros((groups, k + 1, k + 1)), zeros((groups, k)), zeros((groups, k))
    cdef double[:, :, ::1] transform = arrays[0]
    cdef double[:, ::1] precision = arrays[1], pivots = arrays[2]
    for g in range(groups):
        for i in range(k + 1):
            transform[g, i, i], explained = 1, 0
            for j in range(i):
                shared = dot(&products[g, i, 0], &transform[g, j, 0], j + 1)
                factor = shared * precision[g, j]
                explained += factor * shared
                for c in range(j + 1):
                    transform[g, i, c] -= factor * transform[g, j, c]
            if i < k:
                pivots[g, i] = products[g, i, i] - explained
                precision[g, i] = 1 / pivots[g, i] if pivots[g, i] > floor[g, i] else 0
    return arrays


def published_sums(Prepared model, bint variances, rows):
    cdef Tiles tiles = tiles_of(model, rows)
    cdef Py_ssize_t count = <int>PUBLISHED_SUMS + 6 * variances
    cdef Input w, weight_unit = tiles.doubles(model.parameters.weight_unit, model.groups)
    cdef Tile weights, s
    totals = zeros((model.groups, count))
    cdef double* sums = tiles.output(totals, model.groups * count)
    with nogil:
        while next_usable(model, tiles, NULL):
            w = weigh(model, tiles, weight_unit, weights)
            model.errors(tiles, s)
            add_published(tiles, residuals(model, tiles), s, w, count, sums)
            tiles.add(w, NULL, sums, count)
    return totals


cdef struct PointTile:
    Tile v, r, a, tail


cdef wide read_points(Prepared model, Tiles tiles, PointTile* point) noexcept nogil:
    cdef Tile d0, u, q
    cdef Py_ssize_t i, n = tiles.size
    cdef Input df = tiles.values[DF], residual = residuals(model, tiles)
    if model.precision == NULL:
        model.variances(tiles, point.v)
        for i in range(n):
            point.r[i], point.a[i] = residual[i], 1
    else:
        weigh_by_spread(model, tiles, point.v, u)
        leverages(model, tiles, NULL, q, NULL)
        for i in range(n):
            point.a[i] = larger(1 - u[i] * q[i], 0)
            point.r[i] = residual[i] / sqrt(point.a[i]) if point.a[i] > 1e-9 else 0
    if model.prior_df != NULL:
        tiles.gather(model.prior_df, 1, d0)
        for i in range(n):
            point.tail[i] = 2 / larger(d0[i] + df[i] - 3, 2) if d0[i] > 0 else 0


def points(Prepared model, rows):
    cdef Tiles tiles = tiles_of(model, rows)
    cdef Py_ssize_t i, count = 0
    cdef PointTile x
    found = empty((tiles.length, 5))
    cdef double* out = tiles.output(found, 5 * tiles.length)
    with nogil:
        while next_usable(model, tiles, NULL):
            read_points(model, tiles, &x)
            for i in range(tiles.size):
                out[0], out[1], out[2] = x.v[i], x.r[i], x.a[i]
                out[3] = 0 if model.prior_df == NULL else x.tail[i]
                out[4], out, count = tiles.group[i], out + 5, count + 1
    # A view would keep the room for the rows that were left out.
    return [found if count == tiles.length else found[:count].copy()]


cdef wide add_to_bands(Prepared model, Tiles tiles, const int64_t* origin, uint64_t bands,
                       double* sums) noexcept nogil:
    cdef PointTile point
    cdef double powers[4 * TILE]
    cdef uint64_t band[TILE]
    cdef Py_ssize_t i, n = tiles.size, only = tiles.only, spans = 4
    cdef Input tail = NULL if model.prior_df == NULL else &point.tail[0]
    cdef double x, a
    read_points(model, tiles, &point)
    for i in range(n):
        x, a = from_bits((bits(point.v[i]) << (64 - BAND_SHIFT) >> 12) | bits(2.0)) - 3, point.a[i]
        powers[4 * i], powers[4 * i + 1] = a, a * x
        powers[4 * i + 2], powers[4 * i + 3] = a * x * x, a * x * x * x
        band[i] = (bits(point.v[i]) >> BAND_SHIFT) - origin[tiles.group[i] if only < 0 else only]
        band[i] = <int>BAND_SUMS * min(band[i], bands - 1)
    scatter(powers, point.r, tail, band, n, tiles.delegate(&spans), sums)


def band_sums(Prepared model, origins, Py_ssize_t bands, rows):
    cdef Tiles tiles = tiles_of(model, rows)
    cdef const int64_t* origin = <const int64_t*>tiles.typed(origins, b"lq", 8, model.groups, 0)
    totals = zeros(bands * <int>BAND_SUMS + 8)
    cdef double* memory = tiles.output(totals, len(totals))
    cdef double* sums = <double*>on_cache_line(memory)
    with nogil:
        while bands and next_usable(model, tiles, NULL):
            add_to_bands(model, tiles, origin, bands, sums)
    return totals[sums - memory:][:bands * <int>BAND_SUMS].reshape(bands, 6, 4)
