"""Sums of observations by cell, a tile of rows at a time."""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, uintptr_t

from ebci._kernels.common.vector cimport dot, prefetch, total, wide

import numpy as np

cdef enum:
    TILE = 256
    SPARE = 6  # lines for the weights, and for products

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
    cdef Py_ssize_t size, width, length
    cdef bint weighted, centred

    def __init__(self, columns, weights, cells, centres, Py_ssize_t count):
        self.width, self.length = len(columns), len(cells)
        self.weighted, self.centred = weights is not None, centres is not None
        given = [*columns, weights] if self.weighted else columns
        self.held = [np.require(column, np.float64, "CA") for column in given]
        if (
            any([column.shape != cells.shape for column in self.held])
            or cells.max(initial=-1) >= count
            or self.centred and centres.shape != (count, self.width)
        ):
            raise ValueError("the columns, cells and centres do not match")
        addresses = np.zeros((3, self.width + SPARE), np.uintp)
        addresses[0, :len(given)] = [column.ctypes.data for column in self.held]
        self.held.append(addresses)
        self.columns = <Input*><uintptr_t>addresses.ctypes.data
        self.values = self.columns + self.width + SPARE
        self.terms = self.values + self.width + SPARE
        self.all_cells = np.require(cells, None, "CA")
        self.centres = np.require(centres, None, "CA") if self.centred else None
        self.copies, self.scratch = np.empty((2, self.width + SPARE, TILE))


cdef inline void load(Tile tile, Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t n = min(<Py_ssize_t>TILE, tile.length - first), width = tile.width, i, j
    cdef double check = 0
    cdef int32_t signs = 0
    tile.size, tile.cells = n, &tile.all_cells[first]
    for j in range(width + tile.weighted):
        tile.values[j] = tile.columns[j] + first
        for i in range(0, TILE, 8):
            prefetch(tile.values[j] + TILE + i)
        check += total(tile.values[j], n)
    for i in range(n):
        signs |= tile.cells[i]
    for i in range(n if tile.weighted else 0):
        signs |= -1 if tile.values[width][i] <= 0 else 0
    if tile.centred or signs < 0 or not isfinite(check):
        copy_usable(tile)


cdef inline void copy_usable(Tile tile) noexcept nogil:
    cdef Py_ssize_t kept = 0, width = tile.width, i, j
    cdef double check
    for i in range(tile.size):
        check = 0
        for j in range(width + tile.weighted):
            tile.copies[j, kept] = tile.values[j][i]
            check += 0 * tile.values[j][i]
        if check == 0 and tile.cells[i] >= 0 and not (tile.weighted and tile.values[width][i] <= 0):
            for j in range(width if tile.centred else 0):
                tile.copies[j, kept] -= tile.centres[tile.cells[i], j]
            tile.kept_cells[kept] = tile.cells[i]
            kept += 1
    tile.size, tile.cells = kept, tile.kept_cells
    for j in range(width + tile.weighted):
        tile.values[j] = &tile.copies[j, 0]


cdef inline Input set_product(Tile tile, Py_ssize_t term, Input a, Input b) noexcept nogil:
    cdef double* out = &tile.scratch[term, 0]
    cdef Py_ssize_t i
    for i in range(tile.size):
        out[i] = a[i] * b[i]
    tile.terms[term] = out
    return out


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
            start = end


cdef wide sum_tiles(Tile tile, double* sums, double* products) noexcept nogil:
    cdef Py_ssize_t width = tile.width, at, j, k
    for at in range((tile.length + TILE - 1) // TILE):
        load(tile, at * TILE)
        tile.terms[width] = tile.values[width]
        for j in range(width):
            tile.terms[j] = tile.values[j]
            if tile.weighted:
                set_product(tile, j, tile.values[j], tile.values[width])
            for k in range(j + 1):
                products[j * width + k] += dot(tile.terms[j], tile.values[k], tile.size)
        scatter(tile, width + tile.weighted, sums)


cdef wide square_tiles(Tile tile, Input slopes, Input means, double* sums) noexcept nogil:
    cdef Py_ssize_t at, i, j
    cdef double* residuals = &tile.scratch[6, 0]
    cdef Input column, weighted
    cdef double slope
    for at in range((tile.length + TILE - 1) // TILE):
        load(tile, at * TILE)
        for i in range(tile.size):
            residuals[i] = -means[tile.cells[i]]
        for j in range(tile.width):
            column, slope = tile.values[j], slopes[j]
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


def add_sums(columns, weights, cells, centres, double[:, ::1] sums, double[:, ::1] products):
    cdef Tile tile = Tile(columns, weights, cells, centres, sums.shape[0])
    if {sums.shape[1] - 1 - tile.weighted, *np.shape(products)} != {tile.width}:
        raise ValueError("the sums do not match the columns")
    with nogil:
        sum_tiles(tile, &sums[0, 0], &products[0, 0])


def add_squares(columns, weights, cells, slopes, means, double[:, ::1] sums):
    cdef Tile tile = Tile(columns, weights, cells, None, sums.shape[0])
    cdef const double[::1] by_column = np.require(slopes, None, "CA")
    cdef const double[::1] by_cell = np.require(means, None, "CA")
    if (len(slopes), len(means), 3 + 3 * tile.weighted) != (tile.width, *np.shape(sums)):
        raise ValueError("the slopes, means and sums do not match")
    with nogil:
        square_tiles(tile, &by_column[0], &by_cell[0], &sums[0, 0])
