"""The two passes of a spherical Stein rule, and the posterior means of the Bayes rules.

Each row of a matrix is one problem. Matrices may have any aligned strides, and an axis of length
one is repeated.
"""

from cython cimport floating
from libc.math cimport INFINITY, sqrt

from ebci._kernels.common.vector cimport dot, larger, total, vector_exp, wide

cdef enum:
    LANES = 32
    STREAMS = 4  # reading a long row at several places at once draws more memory bandwidth
    TILE = 512  # problems handled together when they are interleaved in memory
    BLOCK = 65536  # values summed before they join a row's total


cdef struct Steps:
    Py_ssize_t problem
    Py_ssize_t value


cdef struct Job:
    Py_ssize_t problems
    Py_ssize_t size
    bint interleaved
    Steps x
    const double* centre
    Steps centre_steps


cdef inline Steps steps_of(const floating[:, :] a) noexcept:
    cdef Steps steps
    cdef Py_ssize_t width = sizeof(floating)
    steps.problem = a.strides[0] // width if a.shape[0] > 1 else 0
    steps.value = a.strides[1] // width if a.shape[1] > 1 else 0
    return steps


cdef inline Job plan(const floating[:, :] x, const double[:, :] centre) noexcept:
    cdef Job job
    job.problems, job.size, job.x = x.shape[0], x.shape[1], steps_of(x)
    job.interleaved = job.problems >= 8 and abs(job.x.problem) < abs(job.x.value)
    job.centre, job.centre_steps = &centre[0, 0], steps_of(centre)
    return job


cdef inline double term(double z, double scale, bint square) noexcept nogil:
    z *= scale
    return z * z if square else z


cdef inline double sum_short_row(
    const floating* x, Py_ssize_t step, const double* m, Py_ssize_t m_step, Py_ssize_t n,
    double scale, bint square,
) noexcept nogil:
    cdef double[4] lane = [0, 0, 0, 0]
    cdef double rest = 0
    cdef Py_ssize_t group, i, j
    for group in range(n // 4):
        for j in range(4):
            i = 4 * group + j
            lane[j] += term(x[i * step] - m[i * m_step], scale, square)
    for i in range(n - n % 4, n):
        rest += term(x[i * step] - m[i * m_step], scale, square)
    return rest + ((lane[0] + lane[2]) + (lane[1] + lane[3]))


cdef inline double sum_long_row(
    const floating* x, Py_ssize_t step, const double* m, Py_ssize_t m_step, Py_ssize_t n,
    double scale, bint square,
) noexcept nogil:
    cdef double[LANES] lane
    cdef const floating* values
    cdef const double* centres
    cdef double result = 0
    cdef Py_ssize_t groups, group, stream, i, j
    # Last block first, so that the pass that follows starts on values still in the cache.
    while n >= STREAMS * LANES:
        groups = min(n, <Py_ssize_t>BLOCK) // (STREAMS * LANES)
        n -= groups * STREAMS * LANES
        for j in range(LANES):
            lane[j] = 0
        for group in range(groups):
            for stream in range(STREAMS):
                i = n + (stream * groups + group) * LANES
                values, centres = x + i * step, m + i * m_step
                for j in range(LANES):
                    lane[j] += term(values[j * step] - centres[j * m_step], scale, square)
        result += total(lane, LANES)
    return result + sum_short_row(x, step, m, m_step, n, scale, square)


cdef inline void sum_each_row(
    const floating* x, Py_ssize_t step, Py_ssize_t m_step, Job job, double* out, bint square
) noexcept nogil:
    cdef const floating* row
    cdef const double* m
    cdef Py_ssize_t i
    for i in range(job.problems):
        row, m = x + i * job.x.problem, job.centre + i * job.centre_steps.problem
        if job.size < STREAMS * LANES:
            out[i] = sum_short_row(row, step, m, m_step, job.size, out[i], square)
        else:
            out[i] = sum_long_row(row, step, m, m_step, job.size, out[i], square)


cdef inline void sum_rows(
    const floating* x, Job job, double* out, bint square
) noexcept nogil:
    """Replace each out[i], a scale, by the sum of scale (x - centre) or of its squares."""
    cdef double[TILE] sums
    cdef const floating* line
    cdef const double* m
    cdef Steps at = job.centre_steps
    cdef Py_ssize_t first = 0, i, j, n
    if not job.interleaved:
        # Constant steps let the compiler use vectors.
        if job.x.value == 1 and at.value == 0:
            sum_each_row(x, 1, 0, job, out, square)
        elif job.x.value == 1 and at.value == 1:
            sum_each_row(x, 1, 1, job, out, square)
        else:
            sum_each_row(x, job.x.value, at.value, job, out, square)
        return
    while first < job.problems:
        n = min(job.problems - first, <Py_ssize_t>TILE)
        for i in range(n):
            sums[i] = 0
        for j in range(job.size):
            line = x + first * job.x.problem + j * job.x.value
            m = job.centre + first * at.problem + j * at.value
            for i in range(n):
                sums[i] += term(
                    line[i * job.x.problem] - m[i * at.problem], out[first + i], square
                )
        for i in range(n):
            out[first + i] = sums[i]
        first += n


cdef wide sum_deviations(const floating* x, Job job, double* out, bint square) noexcept nogil:
    if square:
        sum_rows(x, job, out, True)
    else:
        sum_rows(x, job, out, False)


cdef int sum_any(x, const double[:, :] centre, double[::1] out, bint square) except -1:
    cdef const float[:, :] narrow
    cdef const double[:, :] full
    cdef Job job
    if x.itemsize == 4:
        narrow = x
        job = plan(narrow, centre)
        with nogil:
            sum_deviations(&narrow[0, 0], job, &out[0], square)
    else:
        full = x
        job = plan(full, centre)
        with nogil:
            sum_deviations(&full[0, 0], job, &out[0], square)
    return 0


cdef void fill(double[::1] out, double value) noexcept:
    cdef Py_ssize_t i
    for i in range(out.shape[0]):
        out[i] = value


def squared_distances(x, centre, const double[:] sigma, double[::1] out):
    cdef Py_ssize_t i
    if sigma.shape[0] == 1:
        fill(out, 1 / sigma[0])
    else:
        for i in range(out.shape[0]):
            out[i] = 1 / sigma[i]
    sum_any(x, centre, out, True)
    return total(&out[0], out.shape[0]) < INFINITY


def mean_deviations(x, centre, double[::1] out):
    fill(out, 1 / <double>x.shape[1])
    sum_any(x, centre, out, False)


cdef inline double moved(double x, double m, double factor) noexcept nogil:
    # Starting from the nearer end makes factors of 0 and 1 exact.
    cdef double far = 1.0 if factor > 0.5 else 0.0
    return (x * (1 - far) + m * far) + (far - factor) * (x - m)


cdef inline void move_line(
    const floating* x, Py_ssize_t step, const double* m, Py_ssize_t m_step, Py_ssize_t n,
    double factor, double* out, Py_ssize_t out_step,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i * out_step] = moved(x[i * step], m[i * m_step], factor)


cdef inline void move_row(
    const floating* x, double m, Py_ssize_t n, double factor, double* out
) noexcept nogil:
    """For contiguous x and out, and one centre for all values."""
    cdef Py_ssize_t group, stream, i, first = 0, groups = BLOCK // (STREAMS * LANES)
    while n - first >= BLOCK:
        for group in range(groups):
            for stream in range(STREAMS):
                i = first + (stream * groups + group) * LANES
                move_line(x + i, 1, &m, 0, LANES, factor, out + i, 1)
        first += BLOCK
    move_line(x + first, 1, &m, 0, n - first, factor, out + first, 1)


cdef wide move_rows(
    const floating* x, Job job, const double* factor, double* out, Steps to
) noexcept nogil:
    cdef const floating* line
    cdef const double* m
    cdef double* result
    cdef Steps at = job.centre_steps
    cdef Py_ssize_t i, j
    if job.interleaved:
        for j in range(job.size):
            line, m, result = x + j * job.x.value, job.centre + j * at.value, out + j * to.value
            for i in range(job.problems):
                result[i * to.problem] = moved(
                    line[i * job.x.problem], m[i * at.problem], factor[i]
                )
        return
    for i in range(job.problems):
        line, m, result = x + i * job.x.problem, job.centre + i * at.problem, out + i * to.problem
        if job.x.value == 1 and to.value == 1 and at.value == 0:
            move_row(line, m[0], job.size, factor[i], result)
        else:
            move_line(line, job.x.value, m, at.value, job.size, factor[i], result, to.value)


def move(x, const double[:, :] centre, const double[::1] factor, double[:, :] out):
    cdef const float[:, :] narrow
    cdef const double[:, :] full
    cdef Job job
    cdef Steps to = steps_of[double](out)
    if x.itemsize == 4:
        narrow = x
        job = plan(narrow, centre)
        with nogil:
            move_rows(&narrow[0, 0], job, &factor[0], &out[0, 0], to)
    else:
        full = x
        job = plan(full, centre)
        with nogil:
            move_rows(&full[0, 0], job, &factor[0], &out[0, 0], to)


cdef inline double strawderman_factor(double y, double s) noexcept nogil:
    """s / (y + (s + 1) / 1F1(1; s + 2; y)). The series has positive terms only."""
    cdef double series = 1, part = 1, k = s + 2
    if not y <= s + 10 * sqrt(s) + 50:  # 1F1 is past 1e20
        return s / y
    while part > 1e-19 * series:
        part *= y / k
        series += part
        k += 1
    return s / (y + (s + 1) / series)


def strawderman_factors(const double[::1] t, double s, double[::1] out):
    cdef Py_ssize_t i
    with nogil:
        for i in range(t.shape[0]):
            out[i] = strawderman_factor(t[i] / 2, s)


cdef wide weigh_levels(
    double t, const double* level, const double* log_prior, Py_ssize_t n, double* weight,
    double* mean, double* variance,
) noexcept nogil:
    cdef double peak = -INFINITY, mass, centre
    cdef Py_ssize_t k
    for k in range(n):
        weight[k] = log_prior[k] - t / 2 * level[k]
        peak = larger(weight[k], peak)
    for k in range(n):
        # The floor keeps products of weights out of the slow subnormal range.
        weight[k] = vector_exp(larger(weight[k] - peak, -400))
    mass = total(weight, n)
    centre = dot(weight, level, n) / mass
    for k in range(n):
        weight[k] *= (level[k] - centre) * (level[k] - centre)
    mean[0], variance[0] = centre, total(weight, n) / mass


def posterior_moments(
    const double[::1] t, const double[::1] level, const double[::1] log_prior,
    const Py_ssize_t[::1] used, double[::1] mean, double[::1] variance,
):
    cdef double[::1] weight = level.base.copy()
    cdef Py_ssize_t i
    with nogil:
        for i in range(t.shape[0]):
            weigh_levels(
                t[i], &level[0], &log_prior[0], used[i], &weight[0], &mean[i], &variance[i]
            )
