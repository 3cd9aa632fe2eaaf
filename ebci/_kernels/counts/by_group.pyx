"""Products of a design matrix, group by group. Its zeros cost next to nothing."""

import numpy as np

from libc.stdint cimport int64_t

cdef enum:
    MOST_TERMS = 16


def products(
    const double[:, ::1] X, const double[::1] weight, terms, const int64_t[::1] group, groups
):
    cdef Py_ssize_t n = X.shape[0], p = X.shape[1], m = len(terms), i, j, k
    cdef const double* columns[MOST_TERMS]
    cdef const double[::1] column
    if m > MOST_TERMS or any(len(each) != n for each in (weight, group, *terms)):
        raise ValueError("the shapes do not match")
    for k in range(m):
        column = terms[k]
        columns[k] = &column[0]
    found = np.zeros((groups, p, p + m))
    cdef double[:, :, ::1] out = found
    cdef double* into
    cdef double x
    with nogil:
        for i in range(n):
            for j in range(p):
                x, into = X[i, j], &out[group[i], j, 0]
                if x != 0:
                    for k in range(m):
                        into[p + k] += x * columns[k][i]
                    x *= weight[i]
                    for k in range(p):
                        into[k] += x * X[i, k]
    return found


def forms(
    const double[:, ::1] X, const double[:, ::1] vectors, const double[:, :, ::1] matrices,
    const int64_t[::1] group,
):
    cdef Py_ssize_t n = X.shape[0], p = X.shape[1], i, j, k, used
    if n != len(group) or not p == vectors.shape[1] == matrices.shape[1] == matrices.shape[2]:
        raise ValueError("the shapes do not match")
    found = np.empty((2, n))
    cdef double[:, ::1] out = found
    cdef Py_ssize_t[::1] nonzero = np.empty(p + 1, np.intp)
    cdef double linear, quadratic, row
    with nogil:
        for i in range(n):
            used, linear, quadratic = 0, 0, 0
            for j in range(p):
                nonzero[used] = j
                used += X[i, j] != 0
            for j in range(used):
                row = 0
                for k in range(used):
                    row += matrices[group[i], nonzero[j], nonzero[k]] * X[i, nonzero[k]]
                linear += X[i, nonzero[j]] * vectors[group[i], nonzero[j]]
                quadratic += X[i, nonzero[j]] * row
            out[0, i], out[1, i] = linear, quadratic
    return found
