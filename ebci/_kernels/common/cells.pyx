"""Sums and products of columns by cell, a tile of rows at a time."""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, uintptr_t

from ebci._kernels.common.tiles cimport Buffers, Input, multiply
from ebci._kernels.common.vector cimport dot, prefetch, total, wide

import numpy as np

cdef enum:
    TILE = 128
    SPARE = 6  # lines for the weights, and for the residuals' powers


cdef class Tile(Buffers):
    """The usable rows among TILE. `values` points at each column's, and then at the weights."""

    cdef uintptr_t[:, ::1] pointers
    cdef Input* columns
    cdef Input* values
    cdef Input* terms
    cdef const int32_t[::1] all_cells
    cdef const int32_t* cells
    cdef int32_t kept_cells[TILE]
    cdef Input centres
    cdef Py_ssize_t[::1] used
    cdef double[:, ::1] copies, scratch
    cdef Py_ssize_t size, width, length, count, first, fetched
    cdef bint weighted

    def __init__(self, columns, weights, cells, centres, Py_ssize_t count):
        self.width, self.length, self.count = len(columns), len(cells), count
        self.weighted, self.capacity = weights is not None, self.width
        self.pointers = np.zeros((3, self.width + SPARE), np.uintp)
        self.columns, self.values = <Input*>&self.pointers[0, 0], <Input*>&self.pointers[1, 0]
        self.terms = <Input*>&self.pointers[2, 0]
        for j, column in enumerate([*columns, weights] if self.weighted else columns):
            self.columns[j] = self.doubles(np.ascontiguousarray(column, float), self.length)
        self.all_cells = np.require(cells, np.int32, ["C", "A"])
        self.centres = self.doubles(centres, count * self.width)
        self.used = np.empty(self.width + 1, np.intp)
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
    if tile.centres != NULL or signs < 0 or not isfinite(check):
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
    for i in range(n if tile.centres else 0):
        for j in range(tile.width):
            copies[j * TILE + i] -= tile.centres[cells[i] * tile.width + j]
    tile.size, tile.cells = n, cells


cdef inline Input set_product(Tile tile, Py_ssize_t term, Input a, Input b) noexcept nogil:
    multiply(a, b, tile.size, &tile.scratch[term, 0])
    tile.terms[term] = &tile.scratch[term, 0]
    return tile.terms[term]


cdef inline bint one_group(const int32_t* cells, Py_ssize_t n, int32_t levels) noexcept nogil:
    cdef int32_t low = cells[0] - cells[0] % levels, signs = 0
    cdef Py_ssize_t i
    for i in range(n):
        signs |= (cells[i] - low) | (low + levels - 1 - cells[i])
    return signs >= 0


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


cdef inline Py_ssize_t list_used(Tile tile, Py_ssize_t at, Py_ssize_t n) noexcept nogil:
    """List the columns that are not all 0 in n rows. Most indicators are."""
    cdef Py_ssize_t count = 0, j
    cdef Input x
    for j in range(tile.width):
        x, tile.used[count] = tile.values[j] + at, j
        count += x[0] != 0 or dot(x, x, n) != 0
    return count


cdef inline void add_products(Tile tile, Py_ssize_t at, Py_ssize_t n, double* gram) noexcept nogil:
    cdef Py_ssize_t width = tile.width, a, b, j, k
    for a in range(list_used(tile, at, n)):
        for b in range(a + 1):
            j, k = tile.used[a], tile.used[b]
            gram[j * width + k] += dot(tile.terms[j] + at, tile.values[k] + at, n)
            gram[k * width + j] = gram[j * width + k]
            if n > 1:
                fetch(tile, 8)


cdef wide sum_tiles(Tile tile, double* sums, double* grams, int32_t levels) noexcept nogil:
    cdef Py_ssize_t width = tile.width, i, j
    while advance(tile):
        for j in range(width + 1):
            tile.terms[j] = tile.values[j]
        for j in range(width if tile.weighted else 0):
            set_product(tile, j, tile.values[j], tile.values[width])
        if grams != NULL and tile.size and one_group(tile.cells, tile.size, levels):
            add_products(tile, 0, tile.size, grams + tile.cells[0] // levels * width * width)
        elif grams != NULL:
            for i in range(tile.size):
                add_products(tile, i, 1, grams + tile.cells[i] // levels * width * width)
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


def add_sums(columns, weights, cells, sums, gram=None, centres=None):
    cdef Tile tile = Tile(columns, weights, cells, centres, len(sums))
    cdef int32_t groups = 1 if gram is None else len(gram)
    cdef double* by_cell = tile.output(sums, tile.count * (1 + tile.width + tile.weighted))
    cdef double* by_group = tile.output(gram, groups * tile.width * tile.width)
    with nogil:
        sum_tiles(tile, by_cell, by_group, tile.count // max(groups, 1))


def add_squares(columns, weights, cells, sums, slopes, means):
    cdef Tile tile = Tile(columns, weights, cells, None, len(sums))
    cdef Input by_column = tile.doubles(slopes, tile.width)
    cdef Input by_cell = tile.doubles(means, tile.count)
    cdef double* out = tile.output(sums, tile.count * (6 if tile.weighted else 3))
    with nogil:
        square_tiles(tile, by_column, by_cell, out)


cdef inline void add_forms(
    Tile tile, Py_ssize_t at, Py_ssize_t n, Input vectors, Input matrices, double* out
) noexcept nogil:
    """For n rows of one group. Each column adds its products with the 1 and the columns before."""
    cdef Py_ssize_t k = 1 + tile.width, a, b, i, j
    cdef const int32_t* cells = tile.cells + at
    cdef Input x, other, line
    cdef double row[TILE]
    cdef double entry
    for a in range(list_used(tile, at, n)):
        j = 1 + tile.used[a]
        x, line = tile.values[j - 1] + at, matrices + (cells[0] * k + j) * k
        for i in range(n):
            row[i] = matrices[cells[i] * k * k + j] + 0.5 * line[j] * x[i]
        for b in range(a):
            entry, other = line[1 + tile.used[b]], tile.values[tile.used[b]] + at
            for i in range(n):
                row[i] += entry * other[i]
        entry = vectors[cells[0] * k + j]
        for i in range(n):
            out[at + i] += entry * x[i]
            out[tile.length + at + i] += 2 * row[i] * x[i]


cdef wide form_tiles(
    Tile tile, int32_t levels, Input vectors, Input matrices, double* out
) noexcept nogil:
    cdef Py_ssize_t k = 1 + tile.width, first = 0, n, i
    tile.values, tile.cells = tile.columns, &tile.all_cells[0]
    for i in range(tile.length):
        out[i], out[tile.length + i] = vectors[tile.cells[i] * k], matrices[tile.cells[i] * k * k]
    while tile.width and first < tile.length:
        n = min(<Py_ssize_t>TILE, tile.length - first)
        if one_group(tile.cells + first, n, levels):
            add_forms(tile, first, n, vectors, matrices, out)
        else:
            for i in range(first, first + n):
                add_forms(tile, i, 1, vectors, matrices, out)
        first += n


def forms(X, cells, vectors, matrices):
    cdef int32_t levels = vectors.shape[1], k = 1 + len(X)
    cdef Tile tile = Tile(X, None, cells, None, len(vectors) * levels)
    cdef Input linear = tile.doubles(vectors, tile.count * k)
    cdef Input quadratic = tile.doubles(matrices, tile.count * k * k)
    found = np.empty((2, tile.length))
    cdef double* out = tile.output(found, 2 * tile.length)
    with nogil:
        form_tiles(tile, levels, linear, quadratic, out)
    return found
