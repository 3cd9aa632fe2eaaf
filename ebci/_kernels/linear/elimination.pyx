"""Gaussian elimination on the sums of products of every group."""

from ebci._kernels.common.tiles cimport Buffers, Input

import numpy as np

cdef object zeros = np.zeros


cdef bint eliminate_group(Py_ssize_t k, double* products, double* transform, double* floor,
                          double* precision, Input shares, bint first) noexcept nogil:
    cdef double collinear = shares[0], measurable = shares[1], accurate = shares[2]
    cdef double squares, pivot, factor
    cdef Py_ssize_t i, j, m
    cdef bint settled = True
    for j in range(k):
        precision[j] = products[j * k + j]  # kept here until the column's turn
        if first:
            floor[j] = collinear * precision[j]
    for j in range(k):
        squares, pivot = precision[j], products[j * k + j]
        if pivot < accurate * squares:
            settled &= (pivot <= floor[j]) & (collinear * squares <= accurate * floor[j])
        precision[j] = 1 / pivot if pivot > measurable * squares and pivot > floor[j] else 0
        for i in range(j + 1, k + 1 if precision[j] else 0):
            factor = products[i * k + j] * precision[j]
            for m in range(j + 1):
                transform[i * (k + 1) + m] -= factor * transform[j * (k + 1) + m]
            for m in range(j + 1, min(i + 1, k)):
                products[i * k + m] -= factor * products[m * k + j]
    return settled


def eliminate(products, transform, floor, bint first, tuple shares):
    cdef Py_ssize_t g, groups, k
    groups, k = floor.shape
    cdef Buffers held = Buffers()
    cdef double limits[3]
    cdef bint settled = True
    limits[0], limits[1], limits[2] = shares
    precision = zeros((groups, k))
    cdef double* sums = held.output(products.copy(), groups * (k + 1) * k)
    cdef double* rows = held.output(transform, groups * (k + 1) * (k + 1))
    cdef double* floors = held.output(floor, groups * k)
    cdef double* out = held.output(precision, groups * k)
    with nogil:
        for g in range(groups):
            settled &= eliminate_group(k, sums + g * (k + 1) * k, rows + g * (k + 1) * (k + 1),
                                       floors + g * k, out + g * k, limits, first)
    return precision, settled
