"""Stein-type rules for counts and for gamma variables. Outputs must be contiguous."""

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, fabs, log

from ebci._kernels.strides cimport Steps, steps_of
from ebci._kernels.vector cimport larger, smaller, vector_log, wide

cdef enum:
    TILE = 512
    TABULATED = 1024

cdef double EULER = 0.5772156649015329
cdef double WHOLE = 4503599627370496.0  # 2^52: every double from here on is whole


cdef struct Matrix:
    double* values
    Steps steps


cdef inline Matrix matrix(const double[:, :] a) noexcept:
    return Matrix(<double*>&a[0, 0], steps_of[double](a))


cdef inline double* at(Matrix a, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return a.values + i * a.steps.problem + j * a.steps.value


cdef inline double get(Matrix a, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return at(a, i, j)[0]


def count_totals(const double[:, :] x, double largest, double[::1] out):
    cdef Matrix counts = matrix(x)
    cdef Py_ssize_t i, j
    cdef double value, capped, total, wrong = 0, top = 0
    with nogil:
        for i in range(x.shape[0]):
            total = 0
            for j in range(x.shape[1]):
                value = get(counts, i, j)
                total += value
                # Adding 2^52 rounds away any fraction. A NaN stays in `wrong`.
                capped = smaller(WHOLE, value)
                wrong += fabs(fabs(capped) + WHOLE - WHOLE - capped)
                top = larger(value, top)
            out[i] = total
    return wrong == 0 and top <= largest


def scale_rows(const double[:, :] x, const double[::1] weight, double[:, :] out):
    cdef Matrix values = matrix(x), result = matrix(out)
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                at(result, i, j)[0] = get(values, i, j) * weight[i]


cdef inline double harmonic_series(double n) noexcept nogil:
    """1 + 1/2 + ... + 1/n, within 1 / (240 n^8)."""
    cdef double s = 1 / (n * n)
    return log(n) + EULER + (0.5 / n - s * (1.0 / 12 - s * (1.0 / 120 - s / 252)))


cdef double[TABULATED] HARMONIC
cdef double[TABULATED] NEXT_TERM


cdef void tabulate() noexcept:
    cdef int n
    HARMONIC[0], NEXT_TERM[0] = 0, 1
    for n in range(1, TABULATED):
        HARMONIC[n] = HARMONIC[n - 1] + NEXT_TERM[n - 1] if n < 64 else harmonic_series(n)
        NEXT_TERM[n] = 1.0 / (n + 1)


tabulate()


cdef inline void hwang_row(
    Matrix x, Matrix r, Matrix estimate, Matrix ratio, Py_ssize_t i, Py_ssize_t p, bint poisson
) noexcept nogil:
    cdef Py_ssize_t j, positive = 0
    cdef double count, h, rise, excess, pull, trials, kept, total = 0
    for j in range(p):
        count = get(x, i, j)
        if count < TABULATED:
            h, rise = HARMONIC[<int>count], NEXT_TERM[<int>count]
        else:
            h, rise = harmonic_series(count), 1 / (count + 1)
        if not poisson:
            excess = get(r, i, j) - 1
            h, rise = count + excess * h, 1 + excess * rise
        total += h * (h + rise)
        positive += count > 0
        at(ratio, i, j)[0] = h
    pull = (positive - 2) / total if positive > 2 else 0
    for j in range(p):
        count = get(x, i, j)
        # The unbiased estimate is count / trials. A count of 0 has h = 0.
        trials = 1 if poisson else larger(get(r, i, j) - 1 + count, 1)
        kept = larger(1 - pull * get(ratio, i, j) * (trials / larger(count, 1)), 0)
        at(ratio, i, j)[0] = kept
        at(estimate, i, j)[0] = count / trials * kept


def hwang(const double[:, :] x, const double[:, :] r, double[:, :] estimate, double[:, :] ratio):
    cdef bint poisson = r is None
    cdef Matrix counts = matrix(x), sizes = matrix(x if poisson else r)
    cdef Matrix result = matrix(estimate), kept = matrix(ratio)
    cdef Py_ssize_t i
    with nogil:
        for i in range(x.shape[0]):
            if poisson:
                hwang_row(counts, sizes, result, kept, i, x.shape[1], True)
            else:
                hwang_row(counts, sizes, result, kept, i, x.shape[1], False)


cdef wide weighted_logs(
    const double* x, const double* centre, const double* weight, Py_ssize_t n, double* out
) noexcept nogil:
    cdef Py_ssize_t k, extreme = 0
    cdef double ratio
    for k in range(n):
        ratio = x[k] / centre[k]
        extreme += (ratio < DBL_MIN) | (ratio > DBL_MAX)
        out[k] = weight[k] * vector_log(ratio)
    if extreme:
        for k in range(n):
            if not DBL_MIN <= x[k] / centre[k] <= DBL_MAX:
                out[k] = weight[k] * (log(x[k]) - log(centre[k]))


def log_ratios(
    const double[:, :] x, const double[:, :] centre, const double[:, :] weight, double[:, :] out
):
    if not out.is_c_contig():
        x, centre, weight, out = x.T, centre.T, weight.T, out.T
    cdef Matrix values = matrix(x), centres = matrix(centre), weights = matrix(weight)
    cdef double[3][TILE] tile
    cdef double* result = &out[0, 0]
    cdef Py_ssize_t i, j, n = 0
    with nogil:
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                tile[0][n], tile[1][n] = get(values, i, j), get(centres, i, j)
                tile[2][n] = get(weights, i, j)
                n += 1
                if n == TILE:
                    weighted_logs(tile[0], tile[1], tile[2], n, result)
                    result += n
                    n = 0
        weighted_logs(tile[0], tile[1], tile[2], n, result)


def hudson(
    const double[:, :] x, const double[::1] scale, double c, double floor, double[:, :] b,
    double[:, :] ratio,
):
    cdef Matrix values = matrix(x), result = matrix(b), kept = matrix(ratio)
    cdef Py_ssize_t i, j
    cdef double value, moved
    cdef bint finite = True
    with nogil:
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                value = get(values, i, j)
                moved = larger(floor, value - get(result, i, j) * scale[i] * c * scale[i])
                finite &= fabs(moved) < INFINITY
                at(result, i, j)[0] = moved
                at(kept, i, j)[0] = 1 if moved == value else moved / value
    return finite


def expand_scales(
    const double[:, :] x, const double[:, :] shape, double c, bint squared_error,
    double[:, :] estimate, double[:, :] ratio,
):
    cdef Matrix values = matrix(x), shapes = matrix(shape)
    cdef Matrix result = matrix(estimate), kept = matrix(ratio)
    cdef Py_ssize_t i, j, p = x.shape[1]
    cdef double least, total, raised, rho, inverse, factor
    with nogil:
        for i in range(x.shape[0]):
            least, total = INFINITY, 0
            for j in range(p):
                least = smaller(get(values, i, j), least)
            for j in range(p):
                # rho is proportional to A^4 / x^2 or A^3 / x, for A = shape + 1.
                raised = get(shapes, i, j) + 1
                rho = least / get(values, i, j) * (raised * raised)
                rho *= rho if squared_error else raised
                total += rho
                at(kept, i, j)[0] = rho
            total = 1 / total
            for j in range(p):
                rho, inverse = get(kept, i, j) * total, 1 / (get(shapes, i, j) + 1)
                factor = c * rho * inverse
                if squared_error:
                    factor *= (get(shapes, i, j) - 1 + 2 * rho) * inverse
                factor = larger(1 + factor, 0)
                at(kept, i, j)[0] = factor
                at(result, i, j)[0] = get(values, i, j) * inverse * factor


def shrink_scales(
    const double[:, :] x, const double[:, :] shape, double c, const double[::1] b,
    double[:, :] estimate, double[:, :] ratio,
):
    cdef Matrix values = matrix(x), shapes = matrix(shape)
    cdef Matrix result = matrix(estimate), kept = matrix(ratio)
    cdef Py_ssize_t i, j, p = x.shape[1], step = b.shape[0] > 1
    cdef double total, inverse, factor
    with nogil:
        for i in range(x.shape[0]):
            total = b[i * step]
            for j in range(p):
                inverse = 1 / (get(shapes, i, j) + 1)
                total += get(kept, i, j) * get(kept, i, j) * (get(shapes, i, j) * inverse)
                at(result, i, j)[0] = get(values, i, j) * inverse
            total = c / total
            for j in range(p):
                factor = larger(1 - total * get(kept, i, j), 0)
                at(kept, i, j)[0] = factor
                at(result, i, j)[0] *= factor
