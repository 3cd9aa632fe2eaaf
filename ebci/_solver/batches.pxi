# Entry points for other compiled modules and for Python. Each sends its rows through the lanes, a
# block at a time, and those that are out of their range or do not settle to the bracketed searches.

import numpy as np


cdef struct Column:
    const double* values
    Py_ssize_t step  # 0 repeats one value


cdef inline double at(Column column, Py_ssize_t row) noexcept nogil:
    return column.values[row * column.step]


cdef inline Lane lane_for(
    Job job, double size, double kappa, double given, double z
) noexcept nogil:
    if job == OPTIMAL:
        return optimal_lane(sqrt(size), kappa, given, z)
    if job == CRITICAL:
        return new_lane(sqrt(size), -1, kappa, given, z, NEGLIGIBLE_M2 * given < size < 1e26)
    # Lanes round sqrt(m2), which shows in rho when m2 is large and kappa near 1.
    cdef bint in_range = 1e-60 < size < (1e22 if kappa > 1.01 else 1e3) and 0 < given < 1e12
    return new_lane(sqrt(size), given, kappa, 0.5, z, in_range)


cdef inline void finish(
    Job job, Lane lane, double size, double kappa, double given, double** out, Py_ssize_t row
) noexcept nogil:
    cdef bint settled = lane.error < TOLERANCE
    cdef double signal = sqrt(size), bias = NAN
    if job == CRITICAL:
        out[0][row] = lane.chi if settled else search_critical_value(size, kappa, given)
    elif job == NONCOVERAGE:
        settled &= lane.level > 1e-50
        out[0][row] = lane.level if settled else search_noncoverage(size, given, kappa)
    else:
        if not isnan(size + kappa + given):
            lane = shortest(lane)
            bias = lane.bias * min(LINEAR_SIGNAL / signal, 1)
        out[0][row], out[1][row] = 1 / (1 + bias / signal), 1 / (1 + signal / bias)
        if out[2] != NULL:
            out[2][row] = signal if bias == INFINITY else out[0][row] * lane.chi


cdef void solve(
    Job job, Column size, Column kappa, Column given, Py_ssize_t n, double** out
) noexcept nogil:
    """`size` is m2 or snr, and `given` chi or alpha. OPTIMAL writes w, 1 - w and perhaps w chi."""
    cdef Lane[LANES] lanes
    cdef Py_ssize_t first, end = 0, i
    cdef double alpha = NAN, z = NAN
    while end < n:
        first, end = end, min(end + LANES, n)
        for i in range(first, end):
            if job != NONCOVERAGE and at(given, i) != alpha:
                alpha, z = at(given, i), rough_z(at(given, i))
            lanes[i - first] = lane_for(job, at(size, i), at(kappa, i), at(given, i), z)
        settle(lanes, <int>(end - first), job)
        for i in range(first, end):
            finish(job, lanes[i - first], at(size, i), at(kappa, i), at(given, i), out, i)


cdef void solve_critical_values(
    const double* m2, const double* kappa, double alpha, double* chi, Py_ssize_t n
) noexcept nogil:
    solve(CRITICAL, Column(m2, 1), Column(kappa, 1), Column(&alpha, 0), n, &chi)


cdef void solve_optimal_weights(
    const double* snr, const double* kappa, double alpha, double* w, double* complement,
    Py_ssize_t n
) noexcept nogil:
    solve(OPTIMAL, Column(snr, 1), Column(kappa, 1), Column(&alpha, 0), n, [w, complement, NULL])


cdef Column column(const double[:] values) noexcept nogil:
    return Column(&values[0], values.strides[0] // <Py_ssize_t>sizeof(double))


cdef object run(Job job, const double[:] size, const double[:] kappa, const double[:] given):
    result = np.empty((3 if job == OPTIMAL else 1, size.shape[0]))
    cdef double[:, ::1] lines = result
    cdef Py_ssize_t n = size.shape[0], second = job == OPTIMAL
    with nogil:
        solve(job, column(size), column(kappa), column(given), n,
              [&lines[0, 0], &lines[second, 0], &lines[2 * second, 0]])
    return result


def z_value(double alpha):
    return normal_critical_value(alpha)


def noncoverage(const double[:] b, const double[:] chi):
    result = np.empty(b.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            out[i] = smaller(1, miss(Point(b[i], b[i] - chi[i]), chi[i]))
    return result


def max_noncoverage(m2, chi, kappa):
    return run(NONCOVERAGE, m2, kappa, chi)[0]


def least_favorable(const double[:] m2, const double[:] chi, const double[:] kappa):
    result = np.full((3, m2.shape[0]), np.nan)
    cdef double[:, ::1] out = result
    cdef Problem problem
    cdef Law law
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[1]):
            if not isnan(m2[i] + chi[i] + kappa[i]):
                problem = pose(m2[i], kappa[i], NAN, chi[i])
                law = worst_law(&problem)
                out[0, i], out[1, i], out[2, i] = law.low.b, law.high.b, law.odds
    return result


def critical_values(m2, kappa, alpha):
    return run(CRITICAL, m2, kappa, alpha)[0]


def optimal_weights(snr, kappa, alpha):
    return run(OPTIMAL, snr, kappa, alpha)


def one_critical_value(double m2, double kappa, double alpha):
    cdef double chi
    solve_critical_values(&m2, &kappa, alpha, &chi, 1)
    return chi


def one_optimal_shrinkage(double snr, double kappa, double alpha):
    cdef double w, rest, length
    solve(OPTIMAL, Column(&snr, 0), Column(&kappa, 0), Column(&alpha, 0), 1, [&w, &rest, &length])
    return w, length
