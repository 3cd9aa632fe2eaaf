# Entry points for other compiled modules and for Python. Each sends its rows through the lanes, a
# block at a time, and those that are out of their range or do not settle to the bracketed searches.

import numpy as np


cdef struct Level:
    double alpha
    double z  # roughly


cdef inline double level_z(Level* last, double alpha) noexcept nogil:
    if alpha != last.alpha:
        last[0] = Level(alpha, rough_z(alpha))
    return last.z


cdef void noncoverage_block(
    const double* m2, const double* kappa, const double* chi, double* rho, int n
) noexcept nogil:
    cdef Lanes lanes
    cdef int i, lane
    lanes.count = 0
    for i in range(n):
        rho[i] = NAN
        # Lanes round sqrt(m2), which shows in rho when m2 is large and kappa near 1.
        if 1e-60 < m2[i] < (1e22 if kappa[i] > 1.01 else 1e3) and 0 < chi[i] < 1e12:
            lane = add_lane(&lanes, i, kappa[i], 0.5)
            lanes.bias[lane], lanes.chi[lane] = sqrt(m2[i]), chi[i]
    settle(&lanes, NONCOVERAGE, rho, NULL)
    for i in range(n):
        if not rho[i] > 1e-50 or isnan(kappa[i]):
            rho[i] = search_noncoverage(m2[i], chi[i], kappa[i])


cdef void critical_block(
    const double* m2, const double* kappa, const double* alpha, double* chi, int n
) noexcept nogil:
    cdef Lanes lanes
    cdef Level last = Level(NAN, NAN)
    cdef int i, lane
    lanes.count = 0
    for i in range(n):
        chi[i] = NAN
        if NEGLIGIBLE_M2 * alpha[i] < m2[i] < 1e26 and kappa[i] >= 1:
            lane = add_lane(&lanes, i, kappa[i], alpha[i])
            lanes.bias[lane], lanes.z[lane] = sqrt(m2[i]), level_z(&last, alpha[i])
    settle(&lanes, CRITICAL, chi, NULL)
    for i in range(n):
        if isnan(chi[i]):
            chi[i] = search_critical_value(m2[i], kappa[i], alpha[i])


cdef void optimal_block(
    const double* snr, const double* kappa, const double* alpha, double* w, double* complement,
    double* half_length, int n
) noexcept nogil:
    cdef Lanes lanes
    cdef Level last = Level(NAN, NAN)
    cdef double[LANES] bias, chi
    cdef Tradeoff[LANES] tradeoffs
    cdef Tradeoff tradeoff
    cdef int i, lane
    lanes.count = 0
    for i in range(n):
        tradeoff = Tradeoff(sqrt(snr[i]), kappa[i], alpha[i], level_z(&last, alpha[i]))
        tradeoffs[i], chi[i] = tradeoff, NAN
        if tradeoff.signal <= LINEAR_SIGNAL and kappa[i] >= 1 and not shrinks_fully(tradeoff):
            lane = add_lane(&lanes, i, kappa[i], alpha[i])
            lanes.signal[lane], lanes.z[lane] = tradeoff.signal, tradeoff.z
    settle(&lanes, OPTIMAL, chi, bias)
    for i in range(n):
        tradeoff = tradeoffs[i]
        if isnan(chi[i]) or may_have_rival(tradeoff, bias[i], chi[i]):
            bias[i] = search_optimal_bias(tradeoff)
            chi[i] = solved(&tradeoff, bias[i]).chi
        w[i] = 1 / (1 + bias[i] / tradeoff.signal)
        complement[i] = 1 / (1 + tradeoff.signal / bias[i])
        half_length[i] = tradeoff.signal if bias[i] == INFINITY else w[i] * chi[i]


cdef void solve_critical_values(
    const double* m2, const double* kappa, double alpha, double* chi, Py_ssize_t n
) noexcept nogil:
    cdef double[LANES] alphas
    cdef Py_ssize_t i
    for i in range(min(n, LANES)):
        alphas[i] = alpha
    i = 0
    while i < n:
        critical_block(m2 + i, kappa + i, alphas, chi + i, <int>min(n - i, LANES))
        i += LANES


cdef void solve_optimal_weights(
    const double* snr, const double* kappa, double alpha, double* w, double* complement,
    Py_ssize_t n
) noexcept nogil:
    cdef double[LANES] alphas, half_length
    cdef Py_ssize_t i
    for i in range(min(n, LANES)):
        alphas[i] = alpha
    i = 0
    while i < n:
        optimal_block(
            snr + i, kappa + i, alphas, w + i, complement + i, half_length, <int>min(n - i, LANES)
        )
        i += LANES


cdef object run(Job job, const double[:] size, const double[:] kappa, const double[:] given):
    """`size` is m2 or snr, and `given` is chi or alpha."""
    result = np.empty((3 if job == OPTIMAL else 1, size.shape[0]))
    cdef double[:, ::1] out = result
    cdef double[LANES] sizes, kappas, givens
    cdef Py_ssize_t first = 0
    cdef int i, n
    with nogil:
        while first < out.shape[1]:
            n = <int>min(out.shape[1] - first, LANES)
            for i in range(n):
                sizes[i], kappas[i], givens[i] = size[first + i], kappa[first + i], given[first + i]
            if job == NONCOVERAGE:
                noncoverage_block(sizes, kappas, givens, &out[0, first], n)
            elif job == CRITICAL:
                critical_block(sizes, kappas, givens, &out[0, first], n)
            else:
                optimal_block(
                    sizes, kappas, givens, &out[0, first], &out[1, first], &out[2, first], n
                )
            first += LANES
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
    critical_block(&m2, &kappa, &alpha, &chi, 1)
    return chi


def one_optimal_shrinkage(double snr, double kappa, double alpha):
    cdef double w, complement, half_length
    optimal_block(&snr, &kappa, &alpha, &w, &complement, &half_length, 1)
    return w, half_length
