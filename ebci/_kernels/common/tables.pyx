"""Piecewise polynomial tables of a pair of functions, filled as the data reach each cell.

A float's exponent and leading mantissa bits name its cell, so a look-up needs no logarithm and no
search. A cell that polynomials do not fit (it holds a kink) is split into 16, three times if need
be, and the part that still holds the kink is computed exactly. A value depends only on the
function, never on the data or on which thread came first, so results repeat bit for bit.
"""

from libc.math cimport NAN, fabs, isnan
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from ebci._kernels.common.tiles cimport CACHE_LINE, TILE, Input, Output, Tile, on_cache_line
from ebci._kernels.common.vector cimport bits, find_nans, from_bits, wide

import numpy as np


cdef extern from "tables.h" nogil:
    Cell fetch "ebci_fetch"(Cell* entry)
    Cell swap "ebci_swap"(Cell* entry, Cell value)
    void polynomials "ebci_polynomials"(const double* c, double x, double* first, double* second)

    ctypedef struct Places "ebci_places":
        int64_t keys[TILE]
        Tile x
        Cell* index
        const Address* ahead

    void many_polynomials "ebci_many_polynomials"(const Places* at, Py_ssize_t n, double* first,
                                                  double* second)
    void read_pairs "ebci_read_pairs"(Input pairs, const uint64_t* at, Py_ssize_t n, double* first,
                                      double* second)

# A cell is COEFFICIENTS numbers. If they are NaN, more follows: in a split cell the addresses of
# its parts; in one that is computed exactly, the first x met and its two values, because data with
# a few distinct values can sit on a kink.
cdef enum:
    DEGREE = 7
    NODES = 10
    COEFFICIENTS = 16
    PART_BITS = 4
    PARTS = 16
    SPLITS = 3
    SHIFT = 48  # mantissa bits below those that name a cell, which gives 16 cells to an octave
    LISTED = 1024  # whole numbers, from 1
    CELLS = 2048  # of a group, around 1; the first and last stand for all that lies beyond them

# The bound on the two Chebyshev terms that the polynomials leave out, relative to the value.
cdef double TOLERANCE = 5e-13
cdef int32_t[TILE] FIRST_GROUP
cdef double[COEFFICIENTS] UNBUILT = [NAN for _ in range(COEFFICIENTS)]
# The ends are nodes, so that a kink cannot hide beside them.
ANGLES = np.linspace(0, np.pi, NODES)
cdef double[NODES] NODE = np.cos(ANGLES) / 2
cdef double[NODES][NODES] FROM_VALUES = interpolation_matrix()


cdef interpolation_matrix():
    """Rows up to DEGREE turn values at the nodes into coefficients; the rest give the error."""
    matrix = np.linalg.inv(np.cos(np.outer(ANGLES, range(NODES))))  # to a Chebyshev series
    powers = np.diag(2.0 ** np.arange(DEGREE + 1))  # line k will hold the coefficients of T_k(2x)
    for k in range(2, DEGREE + 1):
        powers[k] = 4 * np.roll(powers[k - 1], 1) - powers[k - 2]
    return np.vstack([powers.T @ matrix[:DEGREE + 1], matrix[DEGREE + 1:]])


cdef inline double place(double x, int shift) noexcept nogil:
    """Where x lies in its cell, from -1/2 to 1/2. The bits below `shift` tell."""
    return from_bits((bits(x) << (64 - shift) >> 12) | bits(1.0)) - 1.5


cdef inline int64_t cell_number(double x) noexcept nogil:
    cdef int64_t lowest = (bits(1.0) >> SHIFT) - CELLS // 2
    return min(max(<int64_t>(bits(x) >> SHIFT) - lowest, 0), CELLS - 1)


cdef wide look_up(Curve curve, Input x, const int32_t* group, Py_ssize_t n, const Address* ahead,
                  double* first, double* second) noexcept nogil:
    cdef Places at
    cdef int64_t* keys = at.keys
    cdef int32_t missed[TILE]
    cdef Py_ssize_t i, j, last = -1
    cdef int splits
    for i in range(n):
        keys[i] = cell_number(x[i])
        at.x[i] = place(x[i], SHIFT)
    for i in range(n if curve.groups > 1 else 0):
        keys[i] += <int32_t>((group[i] + 0.5) / curve.levels) * <int64_t>CELLS
    at.index, at.ahead = curve.index, ahead
    many_polynomials(&at, n, first, second)
    for j in range(find_nans(first, n, missed)):
        i = missed[j]
        if last >= 0 and x[i] == x[last] and keys[i] == keys[last]:
            first[i], second[i] = first[last], second[last]
        else:
            splits = SPLITS if 0 < keys[i] % CELLS < CELLS - 1 else -1
            refine(curve, curve.index + keys[i], splits, x[i], group[i], first + i, second + i)
        last = i


cdef inline void refine(Curve curve, Cell* entry, int splits, double x, int32_t group,
                        double* first, double* second) noexcept nogil:
    """Evaluate from the cell or its part. `splits` is -1 for the cells beyond the table's range."""
    cdef int shift = SHIFT
    cdef Cell cell
    while True:
        cell = fetch(entry)
        if cell == UNBUILT:
            cell = curve.build(entry, splits, shift, x, group)
        if not isnan(cell[0]):
            polynomials(cell, place(x, shift), first, second)
            return
        if splits <= 0 or cell == UNBUILT:
            break
        splits, shift = splits - 1, shift - PART_BITS
        entry = <Cell*>(cell + COEFFICIENTS) + (bits(x) >> shift) % PARTS
    if cell != UNBUILT and cell[COEFFICIENTS] == x:
        first[0], second[0] = cell[COEFFICIENTS + 1], cell[COEFFICIENTS + 2]
    else:
        curve.exact(&x, &group, 1, first, second)


cdef bint interpolate(Curve curve, double inside, int shift, int32_t group,
                      Cell cell) noexcept nogil:
    """Fit the cell that holds the number `inside`, and say whether the fit is good."""
    cdef double x[NODES]
    cdef double values[2][NODES]
    cdef int32_t groups[NODES]
    cdef double low = from_bits(bits(inside) >> shift << shift)
    cdef double width = from_bits(((bits(inside) >> shift) + 1) << shift) - low
    cdef double term, error
    cdef int j, k, which
    for j in range(NODES):
        x[j], groups[j] = low + width * (NODE[j] + 0.5), group
    curve.exact(x, groups, NODES, values[0], values[1])
    for which in range(2):
        error = 0
        for k in range(NODES):
            term = 0
            for j in range(NODES):
                term += FROM_VALUES[k][j] * (values[which][j] - values[which][0])
            if k > DEGREE:
                error += fabs(term)
            else:
                cell[2 * k + which] = term
        cell[which] += values[which][0]
        if not error <= (TOLERANCE + curve.noise) * fabs(cell[which]):
            return False
    return True


cdef class Curve(Buffers):
    """Two functions of one positive number, with parameters that may differ by group.

    A subclass gives `exact`. It and `evaluate` take at most TILE values at a time.
    """

    def __dealloc__(self):
        cdef double* block
        while self.last_block != NULL:
            block, self.last_block = self.last_block, (<double**>self.last_block)[0]
            free(block)
        free(self.index)

    cdef void tabulate(self, Py_ssize_t groups, Py_ssize_t levels=1) except *:
        """Have `evaluate` use a table from now on.

        With `levels`, that many consecutive group numbers share each of the `groups` tables.
        """
        self.groups, self.levels = groups, levels
        cdef size_t j, count = groups * CELLS
        self.index = <Cell*>malloc(count * sizeof(Cell))
        if self.index == NULL:
            raise MemoryError
        for j in range(count):
            self.index[j] = UNBUILT

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        pass

    cdef void evaluate(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                       double* second, const Address* ahead=NULL) noexcept nogil:
        """With one group, `group` may be NULL. `ahead` lists AHEAD addresses that the caller
        will soon need a tile's worth from.
        """
        if group == NULL:
            group = FIRST_GROUP
        if self.index == NULL:
            self.exact(x, group, n, first, second)
        else:
            look_up(self, x, group, n, ahead, first, second)

    cdef Cell build(self, Cell* entry, int splits, int shift, double x,
                    int32_t group) noexcept nogil:
        """Make the cell that holds x and put it in `entry`. UNBUILT if memory has run out."""
        cdef double[COEFFICIENTS + PARTS] new
        cdef size_t j, size = COEFFICIENTS
        if splits < 0 or not interpolate(self, x, shift, group, new):
            memcpy(new, UNBUILT, sizeof(UNBUILT))
            size += PARTS
            if splits <= 0:
                new[COEFFICIENTS] = x
                self.exact(&x, &group, 1, new + COEFFICIENTS + 1, new + COEFFICIENTS + 2)
        cdef double* block = <double*>malloc(size * sizeof(double) + CACHE_LINE)
        if block == NULL:
            return UNBUILT
        cdef Cell cell = <Cell>memcpy(on_cache_line(block), new, size * sizeof(double))
        for j in range(size - COEFFICIENTS if splits > 0 else 0):
            (<Cell*>(cell + COEFFICIENTS))[j] = UNBUILT
        (<double**>block)[0] = swap(&self.last_block, block)
        swap(entry, cell)
        return cell


cdef wide read_list(DegreesCurve curve, Input x, const int32_t* group, Py_ssize_t n, Output first,
                    Output second, bint* found) noexcept nogil:
    cdef uint64_t at[TILE]
    cdef uint64_t others = 0
    cdef double shift = 2.0 ** 52 - 1  # adding it leaves x - 1, rounded, in the last bits
    cdef Py_ssize_t i
    for i in range(n):
        at[i] = bits(x[i] + shift) % <int>LISTED
        others |= bits(from_bits(bits(shift + 1) + at[i]) - shift) ^ bits(x[i])
    found[0] = not others
    if others:
        return
    for i in range(n if curve.groups > 1 else 0):
        at[i] += <int32_t>((group[i] + 0.5) / curve.levels) * <int64_t>LISTED
    read_pairs(curve.listed, at, n, first, second)


cdef class DegreesCurve(Curve):
    """A curve of degrees of freedom. Its table also lists its own values at the whole numbers."""

    cdef void tabulate(self, Py_ssize_t groups, Py_ssize_t levels=1) except *:
        Curve.tabulate(self, groups, levels)
        cdef Py_ssize_t j, count = groups * LISTED
        cdef double* listed = self.output(np.zeros(2 * count + 4), 2 * count + 4) + 2
        cdef double x
        for j in range(count):
            x = j % LISTED + 1
            refine(self, self.index + j // LISTED * CELLS + cell_number(x), SPLITS, x,
                   <int32_t>(j // LISTED * levels), listed + 2 * j, listed + 2 * j + 1)
        self.listed = listed

    cdef void evaluate(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                       double* second, const Address* ahead=NULL) noexcept nogil:
        cdef bint found = False
        if self.listed != NULL:
            read_list(self, x, group, n, first, second, &found)
        if not found:
            Curve.evaluate(self, x, group, n, first, second, ahead)
