"""Sums and products of columns by cell, in runs of rows that share a cell or a group."""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, uintptr_t

from ebci._kernels.common.vector cimport dot, prefetch, total, wide

import numpy as np

cdef enum:
    TILE = 128
    SPARE = 6  # lines for the weights, and for gram

ctypedef const double* Input


cdef class Tile:
    """The usable rows among TILE. `values` points at each column's, and then at the weights."""

    cdef list held
    cdef Input* columns
    cdef Input* values
    cdef Input* terms
    cdef const int32_t[::1] all_cells
    cdef const int32_t* cells
    cdef int32_t kept_cells[TILE]
    cdef const double[:, ::1] centres
    cdef double[:, ::1] copies, scratch
    cdef Py_ssize_t size, width, length, count, first, fetched
    cdef bint weighted, centred

    def __init__(self, columns, weights, cells, centres, Py_ssize_t count):
        self.width, self.length, self.count = len(columns), len(cells), count
        self.weighted, self.centred = weights is not None, centres is not None
        given = [*columns, weights] if self.weighted else columns
        self.held = [np.require(column, np.float64, "CA") for column in given]
        if {column.shape for column in self.held} != {cells.shape} or (
            self.centred and centres.shape != (count, self.width)
        ):
            raise ValueError("the columns, cells and centres do not match")
        addresses = np.zeros((3, self.width + SPARE), np.uintp)
        addresses[0, :len(given)] = [column.ctypes.data for column in self.held]
        self.held.append(addresses)
        self.columns = <Input*><uintptr_t>addresses.ctypes.data
        self.values = self.columns + self.width + SPARE
        self.terms = self.values + self.width + SPARE
        self.all_cells = np.require(cells, np.int32, "CA")
        self.centres = np.require(centres, None, "CA") if self.centred else None
        self.copies, self.scratch = np.empty((2, self.width + SPARE, TILE))


cdef inline void fetch(Tile tile, Py_ssize_t rows) noexcept nogil:
    """Ask for some more of the next tile. Small requests let memory work beside the arithmetic."""
    cdef Py_ssize_t end = min(tile.fetched + rows, tile.first + 2 * TILE), j
    while tile.fetched < end:
        for j in range(tile.width + tile.weighted):
            prefetch(tile.columns[j] + tile.fetched)
        prefetch(&tile.all_cells[0] + tile.fetched)
        tile.fetched += 8


cdef inline bint advance(Tile tile) noexcept nogil:
    cdef Py_ssize_t n = min(<Py_ssize_t>TILE, tile.length - tile.first), width = tile.width, i, j
    cdef double check = 0
    cdef int32_t signs = 0, last = tile.count - 1
    if n <= 0:
        return False
    tile.size, tile.cells = n, &tile.all_cells[tile.first]
    for j in range(width + tile.weighted):
        tile.values[j] = tile.columns[j] + tile.first
        check += total(tile.values[j], n)
        fetch(tile, 8)
    for i in range(n):
        signs |= tile.cells[i] | (last - tile.cells[i])
    for i in range(n if tile.weighted else 0):
        signs |= -1 if tile.values[width][i] <= 0 else 0
    if tile.centred or signs < 0 or not isfinite(check):
        copy_usable(tile)
    tile.first += TILE
    tile.fetched = max(tile.fetched, tile.first)
    return True


cdef inline void copy_usable(Tile tile) noexcept nogil:
    cdef Py_ssize_t n = tile.size, columns = tile.width + tile.weighted, i, j
    cdef double* flaws = &tile.scratch[0, 0]  # zero for a usable row
    cdef double* copies = &tile.copies[0, 0]
    cdef int32_t* cells = tile.kept_cells
    cdef Input column = tile.values[columns - 1]
    for i in range(n):
        cells[i] = tile.cells[i]
        flaws[i] = (<size_t>cells[i] >= <size_t>tile.count) | tile.weighted & (column[i] <= 0)
    for j in range(columns):
        column, tile.values[j] = tile.values[j], copies + j * TILE
        for i in range(n):
            copies[j * TILE + i] = column[i]
            flaws[i] += 0 * column[i]
    for i in reversed(range(n)):
        if flaws[i] != 0:  # the last row takes its place
            n -= 1
            cells[i] = cells[n]
            for j in range(columns):
                copies[j * TILE + i] = copies[j * TILE + n]
    for i in range(n if tile.centred else 0):
        for j in range(tile.width):
            copies[j * TILE + i] -= tile.centres[cells[i], j]
    tile.size, tile.cells = n, cells


cdef inline Input set_product(Tile tile, Py_ssize_t term, Input a, Input b) noexcept nogil:
    cdef double* out = &tile.scratch[term, 0]
    cdef Py_ssize_t i
    for i in range(tile.size):
        out[i] = a[i] * b[i]
    tile.terms[term] = out
    return out


cdef inline Py_ssize_t run(const int32_t* cells, Py_ssize_t n, int32_t levels) noexcept nogil:
    """How many of n rows stay in the first one's group of `levels` cells."""
    cdef int32_t low = cells[0] - cells[0] % levels
    cdef Py_ssize_t i = 1
    while i < n and low <= cells[i] < low + levels:
        i += 1
    return i


cdef inline void scatter(Tile tile, Py_ssize_t terms, double* sums) noexcept nogil:
    """Add to each cell's line its number of rows, then the terms, a run of rows at a time."""
    cdef Py_ssize_t start = 0, end, j
    cdef double* line
    for end in range(1, tile.size + 1):
        if end == tile.size or tile.cells[end] != tile.cells[start]:
            line = sums + tile.cells[start] * (terms + 1)
            line[0] += end - start
            if end - start == 1:
                for j in range(terms):
                    line[1 + j] += tile.terms[j][start]
            else:
                for j in range(terms):
                    line[1 + j] += total(tile.terms[j] + start, end - start)
                fetch(tile, 24)
            start = end


cdef wide sum_tiles(Tile tile, double* sums, double* grams, int32_t groups) noexcept nogil:
    cdef Py_ssize_t width = tile.width, start, n, j, k
    cdef int32_t levels = tile.count // max(groups, 1)
    cdef double* gram
    cdef double product
    while advance(tile):
        for j in range(width + 1):
            tile.terms[j] = tile.values[j]
        for j in range(width if tile.weighted else 0):
            set_product(tile, j, tile.values[j], tile.values[width])
        start = 0
        while groups and start < tile.size:
            n = tile.size if groups == 1 else run(tile.cells + start, tile.size - start, levels)
            gram = grams + tile.cells[start] // levels * width * width
            for j in range(width):
                for k in reversed(range(j + 1)):
                    product = dot(tile.terms[j] + start, tile.values[k] + start, n)
                    gram[k * width + j] = gram[j * width + k] = gram[j * width + k] + product
                    fetch(tile, 8)
                    if product == 0 and k == j:  # as it often is for an indicator
                        break
            start += n
        scatter(tile, width + tile.weighted, sums)


cdef wide square_tiles(Tile tile, Input slopes, Input means, double* sums) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double* residuals = &tile.scratch[6, 0]
    cdef Input column, weighted
    cdef double slope
    while advance(tile):
        for i in range(tile.size):
            residuals[i] = -means[tile.cells[i]]
        for j in range(tile.width):
            column, slope = tile.values[j], slopes[j]
            fetch(tile, 24)
            for i in range(tile.size):
                residuals[i] += column[i] * slope
        weighted = residuals
        if tile.weighted:
            column = tile.values[tile.width]
            weighted = set_product(tile, 5, residuals, column)
            set_product(tile, 2, weighted, residuals)
            set_product(tile, 4, set_product(tile, 3, column, column), column)
        set_product(tile, 1, set_product(tile, 0, weighted, weighted), weighted)
        scatter(tile, 5 if tile.weighted else 2, sums)


cdef wide evaluate(
    const double[:, ::1] X, const int32_t[::1] cells, int32_t levels, const double[:, ::1] vectors,
    const double[:, :, ::1] matrices, double* linear, double* quadratic,
) noexcept nogil:
    cdef Py_ssize_t start = 0, n, cell, i, j, k
    cdef double row[TILE]
    cdef double entry
    cdef Input x, other
    for i in range(X.shape[1]):
        linear[i], quadratic[i] = vectors[cells[i], 0], matrices[cells[i], 0, 0]
    while X.shape[0] and start < X.shape[1]:
        cell, n = cells[start], run(&cells[start], min(<Py_ssize_t>TILE, X.shape[1] - start), levels)
        for j in range(X.shape[0]):
            x = &X[j, start]
            if dot(x, x, n) == 0:
                continue
            for i in range(n):
                row[i] = matrices[cells[start + i], 0, 1 + j]
            for k in range(j + 1):
                entry, other = matrices[cell, 1 + j, 1 + k] * (1 if k < j else 0.5), &X[k, start]
                for i in range(n):
                    row[i] += entry * other[i]
            entry = vectors[cell, 1 + j]
            for i in range(n):
                linear[start + i] += entry * x[i]
                quadratic[start + i] += 2 * row[i] * x[i]
        start += n


def add_sums(columns, weights, cells, double[:, ::1] sums, gram=None, centres=None):
    cdef Tile tile = Tile(columns, weights, cells, centres, sums.shape[0])
    cdef double[:, :, ::1] grams = np.empty((0, tile.width, tile.width)) if gram is None else gram
    if {sums.shape[1] - 1 - tile.weighted, grams.shape[1], grams.shape[2]} != {tile.width}:
        raise ValueError("the sums do not match the columns")
    with nogil:
        sum_tiles(tile, &sums[0, 0], &grams[0, 0, 0], grams.shape[0])


def add_squares(columns, weights, cells, double[:, ::1] sums, slopes, means):
    cdef Tile tile = Tile(columns, weights, cells, None, sums.shape[0])
    cdef const double[::1] by_column = np.require(slopes, None, "CA")
    cdef const double[::1] by_cell = np.require(means, None, "CA")
    if (len(slopes), len(means), 3 + 3 * tile.weighted) != (tile.width, *np.shape(sums)):
        raise ValueError("the slopes, means and sums do not match")
    with nogil:
        square_tiles(tile, &by_column[0], &by_cell[0], &sums[0, 0])


def forms(const double[:, ::1] X, const int32_t[::1] cells, vectors, matrices):
    cdef int32_t levels = vectors.shape[1], k = 1 + X.shape[0]
    cdef const double[:, ::1] by_cell = vectors.reshape(-1, k)
    cdef const double[:, :, ::1] squares = matrices.reshape(len(by_cell), k, k)
    found = np.empty((2, X.shape[1]))
    cdef double[:, ::1] out = found
    with nogil:
        evaluate(X, cells, levels, by_cell, squares, &out[0, 0], &out[1, 0])
    return found
