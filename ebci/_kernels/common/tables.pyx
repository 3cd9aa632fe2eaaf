"""Piecewise polynomial tables of a pair of functions, filled as the data reach each cell.

A float's exponent and six leading mantissa bits name its cell, so a look-up needs no logarithm and
no search. A cell that quintics do not fit (it holds a kink) is split into 64, twice if need be, and
the part that still holds the kink is computed exactly. A cell depends only on the function, never
on the data or on which thread came first, so results repeat bit for bit.
"""

from libc.math cimport M_PI, NAN, cos, fabs, isnan
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from ebci._kernels.common.tiles cimport CACHE_LINE, TILE, Input, Output, Tile, on_cache_line
from ebci._kernels.common.vector cimport bits, find_nans, from_bits, wide


cdef extern from "tables.h" nogil:
    enum: KEYS "EBCI_KEYS"
    uint64_t lowest_key "ebci_lowest_key"(int shift)
    uint32_t claim "ebci_claim"(uint32_t* counter, uint32_t n)
    void publish "ebci_publish"(uint32_t* entry, uint32_t value)
    void quintics "ebci_quintics"(const double* c, double x, double* first, double* second)
    void many_quintics "ebci_many_quintics"(
        const double* slots, const uint32_t* index, const uint64_t* keys, const double* x,
        const double* square, Py_ssize_t n, const Address* ahead, double* first, double* second)

cdef enum:
    PART_BITS = 6
    PARTS = 64
    SHIFT = 46  # mantissa bits below those that name a cell
    SLOT = 12  # doubles in a cell
    SPLIT_SLOT = 44  # a split cell is a cell of NaN followed by the index of its parts
    NODES = 8
    DEGREE = 5
    REMEMBERED = 16

# The bound on the two Chebyshev terms that the quintics leave out, relative to the value.
cdef double TOLERANCE = 5e-13
cdef int32_t[TILE] FIRST_GROUP
cdef double[NODES] NODE
# Rows 0 to 5 turn values at the nodes into coefficients; rows 6 and 7 give the terms left out.
cdef double[NODES][NODES] FROM_VALUES


cdef void prepare_interpolation() noexcept:
    cdef double power[NODES][NODES]  # coefficients of T_k(2x)
    cdef double weight
    cdef int j, k, m
    memset(power, 0, sizeof(power))
    power[0][0], power[1][1] = 1, 2
    for k in range(2, NODES):
        for m in range(NODES):
            power[k][m] = (4 * power[k - 1][m - 1] if m else 0) - power[k - 2][m]
    for j in range(NODES):
        # The ends are nodes, so that a kink cannot hide beside them.
        NODE[j] = cos(M_PI * j / (NODES - 1)) / 2
        for k in range(NODES):
            weight = cos(M_PI * j * k / (NODES - 1)) * 2 / (NODES - 1)
            weight *= (0.5 if j % (NODES - 1) == 0 else 1) * (0.5 if k % (NODES - 1) == 0 else 1)
            if k > DEGREE:
                FROM_VALUES[k][j] = weight
            else:
                for m in range(DEGREE + 1):
                    FROM_VALUES[m][j] += weight * power[k][m]


prepare_interpolation()


cdef inline double place(uint64_t pattern, int shift) noexcept nogil:
    """Where a float lies in its cell, from -1/2 to 1/2."""
    return from_bits((pattern << (64 - shift) >> 12) | bits(1.0)) - 1.5


cdef inline void name_cells(Input x, int shift, Py_ssize_t n, uint64_t* keys, Output places,
                            Output squares) noexcept nogil:
    """Key 0 stands for anything out of range. It and unbuilt cells lead to slot 0, which is NaN."""
    cdef uint64_t key
    cdef Py_ssize_t i
    for i in range(n):
        key = (bits(x[i]) >> shift) - lowest_key(shift)
        keys[i] = key if key // KEYS == 0 else 0
        places[i] = place(bits(x[i]), shift)
        squares[i] = places[i] * places[i]


cdef wide look_up(Curve table, Input x, const int32_t* group, Py_ssize_t n, const Address* ahead,
                  uint64_t* keys, double* first, double* second, int32_t* missed,
                  Py_ssize_t* misses) noexcept nogil:
    cdef Tile places, squares
    cdef Py_ssize_t i
    name_cells(x, table.shift, n, keys, places, squares)
    for i in range(n if table.grouped else 0):
        keys[i] += <uint64_t>(group[i] * KEYS) if keys[i] else 0
    many_quintics(table.slots, table.index, keys, places, squares, n, ahead, first, second)
    misses[0] = find_nans(first, n, missed)


cdef class Curve(Buffers):
    """Two functions of one positive number, with parameters that may differ by group.

    A subclass gives `exact`. Both take at most TILE values at a time.
    """

    def __dealloc__(self):
        free(self.index)
        free(self.memory)

    cdef void tabulate(self, Py_ssize_t groups, bint fine=False) except *:
        cdef int j
        # Room for far more cells than data reach; the pages that are never written cost nothing.
        self.used, self.room = SLOT, <uint32_t>(groups * KEYS * SLOT)
        self.grouped, self.shift = groups > 1, SHIFT - fine
        self.memory = malloc(self.room * sizeof(double) + CACHE_LINE)
        if self.memory != NULL:
            self.slots = <double*>on_cache_line(self.memory)
            self.index = <uint32_t*>calloc(groups * KEYS + 1, sizeof(uint32_t))
        if self.index == NULL:
            raise MemoryError
        for j in range(SLOT):
            self.slots[j] = NAN

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        pass

    cdef void evaluate(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                       double* second, const Address* ahead=NULL) noexcept nogil:
        """With one group, `group` may be NULL. `ahead` lists AHEAD addresses that the caller
        will soon need a tile's worth from.
        """
        cdef uint64_t keys[TILE]
        cdef Py_ssize_t solved[REMEMBERED]
        cdef int32_t missed[TILE]
        cdef Py_ssize_t i, j, misses, earlier, bucket
        if group == NULL:
            group = FIRST_GROUP
        if self.index == NULL:
            self.exact(x, group, n, first, second)
            return
        look_up(self, x, group, n, ahead, keys, first, second, missed, &misses)
        memset(solved, 0, sizeof(solved))
        for j in range(misses):
            i = missed[j]
            # Data with a few distinct values can sit on a kink; solve each of them once a tile.
            bucket = (bits(x[i]) + <uint64_t>group[i]) * 0x9E3779B97F4A7C15ULL >> 60
            earlier = solved[bucket]
            if earlier < i and x[earlier] == x[i] and group[earlier] == group[i]:
                first[i], second[i] = first[earlier], second[earlier]
                continue
            if keys[i] == 0 or not self.refine(x[i], group[i], keys[i], &first[i], &second[i]):
                self.exact(&x[i], &group[i], 1, &first[i], &second[i])
            solved[bucket] = i

    cdef bint refine(self, double x, int32_t group, uint64_t key, double* first,
                     double* second) noexcept nogil:
        """Evaluate from the cell or its part, building them if need be. False on a kink."""
        cdef double built[SLOT]
        cdef const double* cell
        cdef uint32_t* entry = self.index + key
        cdef uint32_t slot
        cdef int shift = self.shift, finest = self.shift - 2 * <int>PART_BITS
        while True:
            slot = 0 if entry == NULL else entry[0]
            cell = self.slots + slot
            if slot == 0:
                cell = built
                if self.interpolate(bits(x), shift, group, built):
                    self.store(entry, built, False)
                else:
                    cell = self.slots
                    slot = self.store(entry, cell, shift > finest)
            if not isnan(cell[0]):
                quintics(cell, place(bits(x), shift), first, second)
                return True
            if shift == finest:
                return False
            shift -= PART_BITS
            entry = NULL
            if slot:
                entry = <uint32_t*>(self.slots + slot + SLOT)
                entry += (bits(x) >> shift) % PARTS

    cdef bint interpolate(self, uint64_t pattern, int shift, int32_t group,
                          double* cell) noexcept nogil:
        """Fit the cell that holds this float, and say whether the fit is good."""
        cdef double x[NODES]
        cdef double values[2][NODES]
        cdef int32_t groups[NODES]
        cdef double low = from_bits(pattern >> shift << shift)
        cdef double width = from_bits(((pattern >> shift) + 1) << shift) - low
        cdef double term, error
        cdef int j, k, which
        for j in range(NODES):
            x[j], groups[j] = low + width * (NODE[j] + 0.5), group
        self.exact(x, groups, NODES, values[0], values[1])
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
            if not error <= TOLERANCE * fabs(cell[which]):
                return False
        return True

    cdef uint32_t store(self, uint32_t* entry, const double* cell, bint split) noexcept nogil:
        """Where in `slots` the cell now starts, or 0 if there is no room."""
        cdef uint32_t slot, count = SPLIT_SLOT if split else SLOT
        if entry == NULL or self.used + count > self.room:
            return 0
        slot = claim(&self.used, count)
        if slot + count > self.room:
            return 0
        memset(self.slots + slot, 0, count * sizeof(double))
        memcpy(self.slots + slot, cell, SLOT * sizeof(double))
        publish(entry, slot)
        return slot
