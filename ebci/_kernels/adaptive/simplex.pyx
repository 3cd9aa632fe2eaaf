"""Maximum likelihood weights of a mixture, by a primal-dual interior point method."""

from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ebci._kernels.common.tiles cimport Input, Output, Tile, on_cache_line
from ebci._kernels.common.vector cimport dot, larger, least, total, vector_log, wide

import numpy as np

cdef enum:
    MOST_STEPS = 200
    LANES = 8  # lines are padded to a multiple of this


def solve(const double[:, ::1] density, const double[::1] count, const int64_t[::1] starts,
          const double[::1] pseudo, const double[:, ::1] tilt, double[:, ::1] weights,
          double barrier):
    cdef Py_ssize_t size = density.shape[1], band
    cdef double[::1] work = np.empty((size + 5) * (size + 2 * LANES))
    cdef double likelihood = 0
    with nogil:
        for band in range(starts.shape[0] - 1):
            maximise(&density[starts[band], 0], &count[starts[band]],
                     starts[band + 1] - starts[band], size, &pseudo[0], &tilt[band, 0], barrier,
                     &weights[band, 0], <double*>on_cache_line(&work[0]), &likelihood)
    return likelihood


cdef wide maximise(Input density, Input count, Py_ssize_t cells, Py_ssize_t size, Input pseudo,
                   Input tilt, double barrier, double* g, double* matrix,
                   double* likelihood) noexcept nogil:
    """Line k of `matrix` is that of the curvature, then two right-hand sides: the slope, and 1."""
    cdef Py_ssize_t first, j, k, width = (size + 1 + LANES) // LANES * LANES
    cdef Tile slope, step, dual, move
    cdef double lowest = least(pseudo, size), rows = total(count, cells)
    cdef double* block = matrix + size * width  # four cells' densities, each followed by their mean
    cdef double[4] factors
    cdef double f, level, gain, primal_fall, dual_fall
    for k in range(size):
        g[k] = (rows * g[k] + barrier) / (rows + size * barrier)
        dual[k] = larger(pseudo[k], barrier) / g[k]
    for _ in range(MOST_STEPS):
        memset(matrix, 0, (size + 4) * width * sizeof(double))
        for first in range(0, cells, 4):
            memset(factors, 0, sizeof(factors))
            for j in range(min(4, cells - first)):
                memcpy(block + j * width, density + (first + j) * size, size * sizeof(double))
                block[j * width + size] = f = dot(density + (first + j) * size, g, size)
                factors[j] = count[first + j] / (f * f)
            for k in range(size):
                add_products(block, factors, width, k, matrix + k * width)
        for k in range(size):
            slope[k] = matrix[k * width + size] + tilt[k] + larger(pseudo[k], barrier) / g[k]
        level = dot(slope, g, size)
        for k in range(size):
            slope[k] -= level
            matrix[k * width + size], matrix[k * width + size + 1] = slope[k], 1
            # The factor keeps rounding from making a pivot negative.
            matrix[k * width + k] = (matrix[k * width + k] + dual[k] / g[k]) * (1 + 1e-12)
        newton_step(matrix, size, width, step)

        # No weight may lose more than 99% of its value, and no cell more than 90% of its density.
        primal_fall = dual_fall = 0.99
        for k in range(size):
            move[k] = (larger(pseudo[k], barrier) - dual[k] * step[k]) / g[k] - dual[k]
            primal_fall = larger(-step[k] / g[k], primal_fall)
            dual_fall = larger(-move[k] / dual[k], dual_fall)
        for j in range(cells):
            f = dot(density + j * size, g, size)
            primal_fall = larger(-1.1 * dot(density + j * size, step, size) / f, primal_fall)
        for k in range(size):
            g[k] += 0.99 / primal_fall * step[k]
            dual[k] += 0.99 / dual_fall * move[k]
        gain = dot(slope, step, size)
        if barrier <= lowest and not gain > 1e-3:
            break
        if gain < size * barrier:
            barrier /= 10
    for j in range(cells):
        likelihood[0] += count[j] * vector_log(dot(density + j * size, g, size))


cdef inline void newton_step(double* matrix, Py_ssize_t size, Py_ssize_t width,
                             double* step) noexcept nogil:
    """Solve for the slope, less the multiple of 1 that makes the step sum to zero."""
    cdef Py_ssize_t j, k
    cdef double* line
    cdef Tile factors
    cdef double slope_sum = 0, ones_sum = 0
    memset(factors, 0, sizeof(factors))
    for k in range(size):  # Gaussian elimination on the upper triangle
        line = matrix + k * width
        for j in range(0, k, 4):
            add_products(matrix + j * width, &factors[j], width, k, line)
        factors[k] = -1 / line[k]
        slope_sum += line[size] * line[size + 1] * factors[k]
        ones_sum += line[size + 1] * line[size + 1] * factors[k]
    for k in range(size - 1, -1, -1):
        line = matrix + k * width
        step[k] = (line[size] - slope_sum / ones_sum * line[size + 1]
                   - dot(line + k + 1, step + k + 1, size - k - 1)) / line[k]


cdef inline void add_products(Input lines, Input factors, Py_ssize_t width, Py_ssize_t k,
                              Output into) noexcept nogil:
    """For four lines L, add line k of L' diag(factors) L from about its diagonal on."""
    cdef Input p = lines, q = p + width, r = q + width, s = r + width
    cdef double a = factors[0] * p[k], b = factors[1] * q[k]
    cdef double c = factors[2] * r[k], d = factors[3] * s[k]
    cdef Py_ssize_t i, at
    if fabs(a * p[k] + b * q[k] + c * r[k] + d * s[k]) > 1e-24:
        for at in range(k & -LANES, width, 8):
            for i in range(LANES):
                into[at + i] += (a * p[at + i] + b * q[at + i]) + (c * r[at + i] + d * s[at + i])
