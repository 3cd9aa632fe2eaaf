# Loops over rows, for other compiled modules and for Python.

import numpy as np


cdef void solve_critical_values(
    const double* m2, const double* kappa, double alpha, double* chi, Py_ssize_t n
) noexcept nogil:
    cdef double z = normal_critical_value(alpha)
    cdef Py_ssize_t i
    for i in range(n):
        chi[i] = search_critical_value(m2[i], kappa[i], alpha, z)


cdef void solve_optimal_weights(
    const double* snr, const double* kappa, double alpha, double* w, double* complement,
    Py_ssize_t n
) noexcept nogil:
    cdef double z = normal_critical_value(alpha), bias, signal
    cdef Py_ssize_t i
    for i in range(n):
        bias, signal = search_optimal_bias(snr[i], kappa[i], alpha, z), sqrt(snr[i])
        w[i], complement[i] = 1 / (1 + bias / signal), 1 / (1 + signal / bias)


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


def max_noncoverage(const double[:] m2, const double[:] chi, const double[:] kappa):
    result = np.empty(m2.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            out[i] = worst_noncoverage(m2[i], chi[i], kappa[i])
    return result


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


def critical_values(const double[:] m2, const double[:] kappa, const double[:] alpha):
    result = np.empty(m2.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            solve_critical_values(&m2[i], &kappa[i], alpha[i], &out[i], 1)
    return result


def optimal_weights(const double[:] snr, const double[:] kappa, const double[:] alpha):
    result = np.empty((3, snr.shape[0]))
    cdef double[:, ::1] out = result
    cdef double bias, signal, z
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[1]):
            z = normal_critical_value(alpha[i])
            bias, signal = search_optimal_bias(snr[i], kappa[i], alpha[i], z), sqrt(snr[i])
            out[0, i], out[1, i] = 1 / (1 + bias / signal), 1 / (1 + signal / bias)
            out[2, i] = signal if bias == INFINITY else out[0, i] * search_critical_value(
                bias * bias, kappa[i], alpha[i], z
            )
    return result


def one_critical_value(double m2, double kappa, double alpha):
    cdef double chi
    solve_critical_values(&m2, &kappa, alpha, &chi, 1)
    return chi
