"""The largest mean risk over laws on given nodes with one or two given moments."""

import numpy as np


cdef tuple unpack(Solution* best, Py_ssize_t nodes, int terms):
    probability = np.zeros(nodes)
    for j in range(3):
        if best.support[j] >= 0:
            probability[best.support[j]] += best.probability[j]
    return probability, np.array([best.dual[j] for j in range(terms)])


def one_moment(const double[::1] x, const double[::1] risk, double moment):
    cdef Solution best
    if x.shape[0] != risk.shape[0] or not np.min(x) <= moment:
        raise ValueError("each node needs a risk, and some node must meet the moment")
    with nogil:
        solve_one_moment(&x[0], &risk[0], x.shape[0], moment, &best)
    return unpack(&best, x.shape[0], 2)


def two_moments(const double[::1] z, const double[::1] risk):
    cdef Solution best
    if z.shape[0] != risk.shape[0] or not 0 < np.count_nonzero(z) < z.shape[0]:
        raise ValueError("each node needs a risk, and the nodes must hold 0 and another value")
    cdef Py_ssize_t centre = np.argmin(np.abs(z))
    cdef double tolerance = 1e-13 * risk[centre] + 1e-18
    with nogil:
        start_two_moments(&z[0], z.shape[0], &best)
        solve_two_moments(&z[0], &risk[0], z.shape[0], tolerance, &best)
    return unpack(&best, z.shape[0], 3)
