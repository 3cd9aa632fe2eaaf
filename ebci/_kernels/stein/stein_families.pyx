"""The Stein-type rules that move each coordinate in its own way.

Each row is one problem. A parameter has a row for each problem, or one row for them all.
"""

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, fabs, log

from ebci._kernels.common.vector cimport larger, smaller, vector_log, wide

cdef enum:
    TABULATED = 1024

cdef double EULER = 0.5772156649015329
cdef double WHOLE = 4503599627370496.0  # 2^52: every double from here on is whole


cdef struct Parameter:
    const double* values
    Py_ssize_t step


cdef inline Parameter parameter(const double[:, ::1] a) noexcept:
    cdef Parameter result
    result.values, result.step = &a[0, 0], a.shape[1] if a.shape[0] > 1 else 0
    return result


cdef inline const double* row(Parameter a, Py_ssize_t i) noexcept nogil:
    return a.values + i * a.step


cdef inline double row_sum(const double* a, Py_ssize_t p) noexcept nogil:
    cdef double even = 0, odd = a[p - 1] if p % 2 else 0
    cdef Py_ssize_t j
    for j in range(p // 2):
        even += a[2 * j]
        odd += a[2 * j + 1]
    return even + odd


cdef wide count_strays(
    const double* x, Py_ssize_t size, double largest, bint whole, Py_ssize_t* out
) noexcept nogil:
    cdef Py_ssize_t k, strays = 0
    cdef double capped
    for k in range(size):
        if whole:
            capped = smaller(WHOLE, x[k])  # adding 2^52 to it rounds away any fraction
            strays += (fabs(capped) + WHOLE - WHOLE != capped) | (x[k] > largest)
        else:
            strays += not ((x[k] > 0) & (x[k] <= largest))
    out[0] = strays


def are_valid(const double[:, ::1] x, double largest, bint whole):
    cdef Py_ssize_t strays
    with nogil:
        count_strays(&x[0, 0], x.shape[0] * x.shape[1], largest, whole, &strays)
    return strays == 0


cdef wide weigh_rows(
    const double* x, Parameter centre, Parameter weight, Py_ssize_t n, Py_ssize_t p, double* out
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(n):
        for j in range(p):
            out[j] = (x[j] - row(centre, i)[j]) * row(weight, i)[j]
        x, out = x + p, out + p


def weighted_deviations(
    const double[:, ::1] x, const double[:, ::1] centre, const double[:, ::1] weight,
    double[:, ::1] out,
):
    cdef Parameter centres = parameter(centre), weights = parameter(weight)
    with nogil:
        weigh_rows(&x[0, 0], centres, weights, x.shape[0], x.shape[1], &out[0, 0])


cdef wide step_rows(
    const double* x, double keep, const double* factor, Py_ssize_t n, Py_ssize_t p,
    const double* direction, double* out,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double size
    for i in range(n):
        size = factor[i]
        for j in range(p):
            out[j] = keep * x[j] + size * direction[j]
        x, direction, out = x + p, direction + p, out + p


def scale_rows(const double[:, ::1] x, const double[::1] weight, double[:, ::1] out):
    with nogil:
        step_rows(&x[0, 0], 0, &weight[0], x.shape[0], x.shape[1], &x[0, 0], &out[0, 0])


def step(const double[:, ::1] x, const double[::1] factor, double[:, ::1] direction):
    cdef double* out = &direction[0, 0]
    with nogil:
        step_rows(&x[0, 0], 1, &factor[0], x.shape[0], x.shape[1], out, out)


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
    const double* x, const double* r, Py_ssize_t p, double* estimate, double* ratio, bint poisson
) noexcept nogil:
    cdef Py_ssize_t j, positive = 0
    cdef double h, rise, pull, unbiased, moved, total = 0
    for j in range(p):
        if x[j] < TABULATED:
            h, rise = HARMONIC[<int>x[j]], NEXT_TERM[<int>x[j]]
        else:
            h, rise = harmonic_series(x[j]), 1 / (x[j] + 1)
        if not poisson:
            h, rise = x[j] + (r[j] - 1) * h, 1 + (r[j] - 1) * rise
        total += h * (h + rise)
        positive += x[j] > 0
        ratio[j] = h
    pull = (positive - 2) / total if positive > 2 else 0
    for j in range(p):
        unbiased = x[j] if poisson else x[j] / larger(r[j] - 1 + x[j], 1)
        moved = larger(unbiased - pull * ratio[j], 0)
        estimate[j], ratio[j] = moved, smaller(moved / unbiased, 1)  # 0 / 0 gives 1


cdef wide hwang_rows(
    const double* x, Parameter r, bint poisson, Py_ssize_t n, Py_ssize_t p, double* estimate,
    double* ratio,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        if poisson:
            hwang_row(x + i * p, NULL, p, estimate + i * p, ratio + i * p, True)
        else:
            hwang_row(x + i * p, row(r, i), p, estimate + i * p, ratio + i * p, False)


def hwang(
    const double[:, ::1] x, const double[:, ::1] r, double[:, ::1] estimate, double[:, ::1] ratio
):
    cdef bint poisson = r is None
    cdef Parameter sizes = parameter(x if poisson else r)
    with nogil:
        hwang_rows(&x[0, 0], sizes, poisson, x.shape[0], x.shape[1], &estimate[0, 0], &ratio[0, 0])


cdef wide log_rows(
    const double* x, Parameter centre, Parameter weight, Py_ssize_t n, Py_ssize_t p, double* out
) noexcept nogil:
    # The logarithms of a few rows are taken in one loop, which fills the vectors.
    cdef Py_ssize_t first = 0, last, i, j, extreme
    while first < n:
        last, extreme = min(n, first + 1 + 512 // p), 0
        for i in range(first, last):
            for j in range(p):
                out[i * p + j] = x[i * p + j] / row(centre, i)[j]
        for j in range(first * p, last * p):
            extreme += (out[j] < DBL_MIN) | (out[j] > DBL_MAX)
            out[j] = vector_log(out[j])
        for i in range(first, last):
            if extreme:
                mend_logs(x + i * p, row(centre, i), p, out + i * p)
            for j in range(p):
                out[i * p + j] *= row(weight, i)[j]
        first = last


cdef inline void mend_logs(
    const double* x, const double* centre, Py_ssize_t p, double* out
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(p):
        if not DBL_MIN <= x[j] / centre[j] <= DBL_MAX:
            out[j] = log(x[j]) - log(centre[j])


def log_ratios(
    const double[:, ::1] x, const double[:, ::1] centre, const double[:, ::1] weight,
    double[:, ::1] out,
):
    cdef Parameter centres = parameter(centre), weights = parameter(weight)
    with nogil:
        log_rows(&x[0, 0], centres, weights, x.shape[0], x.shape[1], &out[0, 0])


cdef wide hudson_rows(
    const double* x, const double* scale, double c, double floor, Py_ssize_t n, Py_ssize_t p,
    double* b, double* ratio, Py_ssize_t* finite,
) noexcept nogil:
    cdef Py_ssize_t i, j, count = 0
    cdef double inverse, moved
    for i in range(n):
        inverse = scale[i]
        for j in range(i * p, i * p + p):
            moved = larger(floor, x[j] - b[j] * inverse * c * inverse)
            count += fabs(moved) < INFINITY
            b[j], ratio[j] = moved, 1 if moved == x[j] else moved / x[j]
    finite[0] = count


def hudson(
    const double[:, ::1] x, const double[::1] scale, double c, double floor, double[:, ::1] b,
    double[:, ::1] ratio,
):
    cdef Py_ssize_t finite, n = x.shape[0], p = x.shape[1]
    with nogil:
        hudson_rows(&x[0, 0], &scale[0], c, floor, n, p, &b[0, 0], &ratio[0, 0], &finite)
    return finite == n * p


cdef inline void expand_row(
    const double* x, const double* shape, double c, bint squared_error, Py_ssize_t p,
    double* estimate, double* ratio,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double least = INFINITY, scale, raised, rho, inverse, factor
    for j in range(p):
        least = smaller(x[j], least)
    for j in range(p):
        # rho is proportional to A^4 / x^2 or A^3 / x, for A = shape + 1.
        raised = shape[j] + 1
        rho = least / x[j] * (raised * raised)
        ratio[j] = rho * (rho if squared_error else raised)
    scale = 1 / row_sum(ratio, p)
    for j in range(p):
        rho, inverse = ratio[j] * scale, 1 / (shape[j] + 1)
        factor = c * rho * inverse
        if squared_error:
            factor *= (shape[j] - 1 + 2 * rho) * inverse
        factor = larger(1 + factor, 0)
        estimate[j], ratio[j] = x[j] * inverse * factor, factor


cdef wide expand_rows(
    const double* x, Parameter shape, double c, bint squared_error, Py_ssize_t n, Py_ssize_t p,
    double* estimate, double* ratio,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        expand_row(x + i * p, row(shape, i), c, squared_error, p, estimate + i * p, ratio + i * p)


def expand_scales(
    const double[:, ::1] x, const double[:, ::1] shape, double c, bint squared_error,
    double[:, ::1] estimate, double[:, ::1] ratio,
):
    cdef Parameter shapes = parameter(shape)
    cdef Py_ssize_t n = x.shape[0], p = x.shape[1]
    with nogil:
        expand_rows(&x[0, 0], shapes, c, squared_error, n, p, &estimate[0, 0], &ratio[0, 0])


cdef wide shrink_rows(
    const double* x, Parameter inverse, double c, Parameter b, Py_ssize_t n, Py_ssize_t p,
    double* estimate, double* ratio,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double pull, factor
    for i in range(n):
        for j in range(p):
            estimate[j] = ratio[j] * ratio[j] * (1 - row(inverse, i)[j])
        pull = c / (row(b, i)[0] + row_sum(estimate, p))
        for j in range(p):
            factor = larger(1 - pull * ratio[j], 0)
            estimate[j], ratio[j] = x[j] * row(inverse, i)[j] * factor, factor
        x, estimate, ratio = x + p, estimate + p, ratio + p


def shrink_scales(
    const double[:, ::1] x, const double[:, ::1] inverse, double c, const double[:, ::1] b,
    double[:, ::1] estimate, double[:, ::1] ratio,
):
    cdef Parameter inverses = parameter(inverse), damping = parameter(b)
    cdef Py_ssize_t n = x.shape[0], p = x.shape[1]
    with nogil:
        shrink_rows(&x[0, 0], inverses, c, damping, n, p, &estimate[0, 0], &ratio[0, 0])
