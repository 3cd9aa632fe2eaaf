from cpython.buffer cimport Py_buffer
from libc.stdint cimport int32_t, uint8_t

# Columns of a tile. Covariate j is column X + j.
cdef enum:
    Y, SE, DF, WEIGHTS, OFFSET, X

# ebci.Status
cdef enum:
    OK, MISSING, EXACT, NO_INFORMATION, UNSHRUNK, INVALID, EMPTY, STATUSES

cdef extern from "vector.h" nogil:
    enum:
        TILE "EBCI_TILE"
        AHEAD "EBCI_AHEAD"
    # One number for each row of a tile, aligned so that no vector straddles two cache lines.
    ctypedef double Tile "ebci_tile"[TILE]
    # An array that nothing else in the function points into, so that its loops vectorise.
    ctypedef double* Output "double* __restrict"

    ctypedef struct Column "ebci_column":
        const char* data
        Py_ssize_t stride
        bint single

    double value_at "ebci_value"(Column column, Py_ssize_t row)
    Py_ssize_t transpose "ebci_transpose"(Column column, Py_ssize_t count, Py_ssize_t first,
                                          Py_ssize_t n, double* out)

ctypedef const double* Input
ctypedef const char* Address

cdef enum:
    CACHE_LINE = 64
    MOST_SPANS = 64


cdef inline void* on_cache_line(void* memory) noexcept nogil:
    return <char*>memory + (CACHE_LINE - <size_t>memory % CACHE_LINE)


cdef inline void multiply(Input a, Input b, Py_ssize_t n, double* out) noexcept nogil:
    """`out` may be either factor."""
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = a[i] * b[i]


cdef class Buffers:
    cdef Py_buffer* views
    cdef Py_ssize_t held, capacity
    cdef Py_buffer* view(self, object array, int flags) except NULL
    cdef Py_buffer* replace_view(self, object copy) except NULL
    cdef void* typed(self, object array, bytes codes, size_t width, Py_ssize_t count,
                     int flags) except? NULL
    cdef const double* doubles(self, object array, Py_ssize_t count) except? NULL
    cdef double* output(self, object array, Py_ssize_t count) except? NULL


cdef class Tiles(Buffers):
    cdef Py_ssize_t length, covariates
    cdef Column* columns
    cdef const int32_t* all_groups
    cdef const uint8_t* unseen
    cdef bint checked  # an earlier pass found every row usable
    cdef double least_error  # a row with an se up to this is odd, though it may be OK
    cdef void* memory
    cdef double* copies
    cdef double* design  # room for the covariates and one more column; it overwrites their copies

    # The current tile: `size` rows from `first`. An absent column is NULL.
    cdef Py_ssize_t first, size, position
    cdef Input* values
    cdef const int32_t* group
    cdef int32_t only  # the group of every row, or -1 if they differ
    cdef int32_t group_copy[TILE]
    # Where a later tile's input lies, in `spans` stretches as long as a Tile.
    cdef Address ahead[<int>MOST_SPANS + 2 * <int>AHEAD]
    cdef Py_ssize_t spans, fetched
    # Rows that are not plainly ordinary, in order, and their statuses.
    cdef Py_ssize_t odd_count
    cdef int32_t odd[TILE]
    cdef uint8_t odd_status[TILE]

    cdef void attach(self, Py_ssize_t column, object array) except *
    cdef bint advance(self, const uint8_t* fitted, const double* prior_df) noexcept nogil
    cdef void load(self) noexcept nogil
    cdef const Address* delegate(self, Py_ssize_t* count) noexcept nogil
    cdef void fetch(self) noexcept nogil
    cdef uint8_t classify(self, Py_ssize_t i, const uint8_t* fitted,
                          const double* prior_df) noexcept nogil
    cdef double* own(self, Py_ssize_t column) noexcept nogil
    cdef void keep_usable(self) noexcept nogil
    cdef void gather(self, const double* table, Py_ssize_t width, double* out) noexcept nogil
    cdef void add(self, const double* a, const double* b, double* sums,
                  Py_ssize_t width) noexcept nogil
