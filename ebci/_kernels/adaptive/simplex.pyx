"""Maximum likelihood weights of a mixture, by a primal-dual interior point method."""

from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from ebci._kernels.common.vector cimport dot, larger, least, total, vector_log, wide

import numpy as np

cdef extern from *:
    ctypedef double* Output "double* __restrict"

cdef enum:
    MOST_STEPS = 200
    VECTORS = 10  # of scratch space, after the matrix


def solve(const double[:, ::1] density, const double[::1] count, const int64_t[::1] starts,
          const double[::1] pseudo, const double[:, ::1] tilt, double[:, ::1] weights,
          double barrier):
    cdef Py_ssize_t size = density.shape[1], band
    cdef double[::1] work = np.empty((size + VECTORS) * size + count.shape[0])
    cdef double likelihood = 0
    with nogil:
        for band in range(starts.shape[0] - 1):
            maximise(&density[starts[band], 0], &count[starts[band]],
                     starts[band + 1] - starts[band], size, &pseudo[0], &tilt[band, 0], barrier,
                     &weights[band, 0], &work[0], &likelihood)
    return likelihood


cdef wide maximise(const double* density, const double* count, Py_ssize_t cells, Py_ssize_t size,
                   const double* pseudo, const double* tilt, double barrier, double* g,
                   double* matrix, double* likelihood) noexcept nogil:
    cdef double* slope = matrix + size * size
    cdef double* step = slope + size
    cdef double* ones = step + size
    cdef double* dual = ones + size
    cdef double* move = dual + size
    cdef double* prior = move + size
    cdef double* block = prior + size
    cdef double* f = block + 4 * size
    cdef double lowest = least(pseudo, size), rows = total(count, cells)
    cdef double level, gain, primal_fall, dual_fall
    cdef Py_ssize_t j, k

    for k in range(size):
        g[k] = (rows * g[k] + barrier) / (rows + size * barrier)
        dual[k] = larger(pseudo[k], barrier) / g[k]
    for j in range(cells):
        f[j] = dot(density + j * size, g, size)
    for _ in range(MOST_STEPS):
        memset(matrix, 0, size * size * sizeof(double))
        for k in range(size):
            prior[k] = larger(pseudo[k], barrier)
            slope[k] = tilt[k] + prior[k] / g[k]
            matrix[k * size + k] = dual[k] / g[k]
        add_cells(density, count, f, cells, size, block, slope, matrix)

        # Newton's step, with the multiple of `ones` that keeps the weights' sum at 1.
        level = dot(slope, g, size)
        for k in range(size):
            slope[k] -= level
            step[k], ones[k] = slope[k], 1
        cholesky(matrix, size)
        substitute(matrix, size, step)
        substitute(matrix, size, ones)
        level = total(step, size) / total(ones, size)
        primal_fall = dual_fall = 0.99
        for k in range(size):
            step[k] -= level * ones[k]
            move[k] = (prior[k] - dual[k] * step[k]) / g[k] - dual[k]
            primal_fall = larger(-step[k] / g[k], primal_fall)
            dual_fall = larger(-move[k] / dual[k], dual_fall)
        gain = dot(slope, step, size)

        # No weight may lose more than 99% of its value, and no cell more than 90% of its density.
        for j in range(cells):
            primal_fall = larger(-1.1 * dot(density + j * size, step, size) / f[j], primal_fall)
        for k in range(size):
            g[k] += 0.99 / primal_fall * step[k]
            dual[k] += 0.99 / dual_fall * move[k]
        for j in range(cells):
            f[j] = dot(density + j * size, g, size)
        if barrier <= lowest and not gain > 1e-3:
            break
        if gain < size * barrier:
            barrier /= 10
    for j in range(cells):
        likelihood[0] += count[j] * vector_log(f[j])


cdef inline void add_cells(const double* density, const double* count, const double* f,
                           Py_ssize_t cells, Py_ssize_t size, double* block, Output slope,
                           double* matrix) noexcept nogil:
    """Add the likelihood's gradient and, four cells at a time, its curvature's upper triangle."""
    cdef Py_ssize_t j, k, first
    cdef double root, scale
    for first in range(0, cells, 4):
        memset(block, 0, 4 * size * sizeof(double))
        for j in range(first, min(first + 4, cells)):
            root = sqrt(count[j])
            scale = root / f[j]
            for k in range(size):
                block[(j - first) * size + k] = scale * density[j * size + k]
                slope[k] += root * scale * density[j * size + k]
        for k in range(size):
            add_products(block, size, k, matrix + k * size)


cdef inline void add_products(const double* block, Py_ssize_t size, Py_ssize_t k,
                              Output line) noexcept nogil:
    cdef double a = block[k], b = block[size + k], c = block[2 * size + k], d = block[3 * size + k]
    cdef Py_ssize_t i
    if a + b + c + d > 1e-12:
        for i in range(k, size):
            line[i] += (a * block[i] + b * block[size + i]) + (
                c * block[2 * size + i] + d * block[3 * size + i])


cdef inline void subtract(double factor, const double* a, Py_ssize_t n, Output b) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        b[i] -= factor * a[i]


cdef inline void cholesky(double* matrix, Py_ssize_t size) noexcept nogil:
    """Overwrite the upper triangle with U, where the matrix is U' diag(U)^-1 U."""
    cdef Py_ssize_t k, i
    cdef double* line
    cdef double inverse
    for k in range(size):
        matrix[k * size + k] *= 1 + 1e-12  # keeps rounding from making a pivot negative
    for k in range(size):
        line = matrix + k * size
        inverse = 1 / line[k]
        for i in range(k + 1, size):
            subtract(line[i] * inverse, line + i, size - i, matrix + i * size + i)


cdef inline void substitute(const double* matrix, Py_ssize_t size, double* x) noexcept nogil:
    cdef Py_ssize_t k
    cdef const double* pivot
    for k in range(size):
        pivot = matrix + k * size + k
        subtract(x[k] / pivot[0], pivot + 1, size - k - 1, x + k + 1)
    for k in range(size - 1, -1, -1):
        pivot = matrix + k * size + k
        x[k] = (x[k] - dot(pivot + 1, x + k + 1, size - k - 1)) / pivot[0]
