"""Reads a chunk of rows in tiles that fit the first-level cache, and finds the odd rows."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_FORMAT,
    PyBUF_STRIDES,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.math cimport INFINITY, NAN, fabs, isnan
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, strchr

from ebci._kernels.common.vector cimport dot, find_nans, prefetch, total, wide

import numpy as np

cdef int32_t[TILE] FIRST_GROUP
cdef tuple ROLES = ("y", "se", "df", "weights", "offset")


cdef class Buffers:
    """Keeps arrays in place while their memory is in use. Much cheaper than memoryviews."""

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.held):
            PyBuffer_Release(&self.views[i])
        free(self.views)

    cdef Py_buffer* view(self, object array, int flags) except NULL:
        if self.views == NULL:
            self.capacity += 24
            self.views = <Py_buffer*>malloc(self.capacity * sizeof(Py_buffer))
        if self.views == NULL or self.held == self.capacity:
            raise MemoryError
        PyObject_GetBuffer(array, &self.views[self.held], flags | PyBUF_FORMAT)
        self.held += 1
        return &self.views[self.held - 1]

    cdef Py_buffer* replace_view(self, object copy) except NULL:
        self.held -= 1
        PyBuffer_Release(&self.views[self.held])
        return self.view(copy, PyBUF_C_CONTIGUOUS)

    cdef void* typed(self, object array, bytes codes, size_t width, Py_ssize_t count,
                     int flags) except? NULL:
        """The `count` contiguous items of `array`, or NULL for None."""
        if array is None:
            return NULL
        cdef Py_buffer* view = self.view(array, flags | PyBUF_C_CONTIGUOUS)
        if <size_t>view.buf % width and not flags & PyBUF_WRITABLE:
            # Arrays that came over a network can start at any byte.
            view = self.replace_view(array.copy())
        if view.format[1] or not strchr(codes, view.format[0]) or <size_t>view.itemsize != width:
            raise TypeError(f"expected items of type {codes!r}, got {<bytes>view.format!r}")
        if view.len != count * view.itemsize:
            raise ValueError(f"expected {count} values, got {view.len // view.itemsize}")
        return view.buf

    cdef const double* doubles(self, object array, Py_ssize_t count) except? NULL:
        return <const double*>self.typed(array, b"d", 8, count, 0)

    cdef double* output(self, object array, Py_ssize_t count) except? NULL:
        return <double*>self.typed(array, b"d", 8, count, PyBUF_WRITABLE)


cdef wide copy_columns(Column column, Py_ssize_t count, Py_ssize_t first, Py_ssize_t n,
                       Output out) noexcept nogil:
    """Copy a column, and the `count` - 1 that lie beside it in a row-major matrix, to tiles."""
    cdef Py_ssize_t i, done
    if column.single:  # a literal type keeps that test out of the loop
        done = transpose(Column(column.data, column.stride, True), count, first, n, out)
    else:
        done = transpose(Column(column.data, column.stride, False), count, first, n, out)
    for _ in range(count):
        if column.single and column.stride == 4:  # a literal stride vectorises
            for i in range(done, n):
                out[i] = value_at(Column(column.data, 4, True), first + i)
        else:
            for i in range(done, n):
                out[i] = value_at(column, first + i)
        column.data, out = column.data + item_size(column), out + TILE


cdef inline Py_ssize_t item_size(Column column) noexcept nogil:
    return 4 if column.single else 8


cdef inline bint follows(Column column, Column other, Py_ssize_t distance) noexcept nogil:
    return (column.data == other.data + distance * item_size(other)
            and column.stride == other.stride and column.single == other.single)


cdef wide find_odd_rows(Tiles tiles, const uint8_t* fitted) noexcept nogil:
    """List the rows that are not fitted, or have a value that is not finite or not in range."""
    cdef Tile marks  # NaN for those rows
    cdef Input x, y = tiles.values[Y], se = tiles.values[SE]
    cdef Py_ssize_t i, c, n = tiles.size
    cdef double least_error = tiles.least_error
    for i in range(n):
        marks[i] = (y[i] - y[i]) + (se[i] - se[i]) + (0.0 if se[i] > least_error else NAN)
    for c in range(DF, X + tiles.covariates):
        x = tiles.values[c]
        for i in range(n if x != NULL and c != DF else 0):
            marks[i] += x[i] - x[i]
        for i in range(n if x != NULL and c <= WEIGHTS else 0):
            marks[i] += 0.0 if x[i] > 0 else NAN
    for i in range(n if tiles.only < 0 or not fitted[tiles.only] else 0):
        marks[i] += 0.0 if tiles.group[i] >= 0 and fitted[tiles.group[i]] else NAN
    for i in range(0 if tiles.unseen == NULL else n):
        marks[i] += NAN if tiles.unseen[tiles.first + i] else 0
    tiles.odd_count = find_nans(marks, n, tiles.odd)


cdef wide find_range(const int32_t* group, Py_ssize_t n, int32_t* ends) noexcept nogil:
    cdef int32_t low = group[0], high = group[0]
    cdef Py_ssize_t i
    for i in range(n):
        low = min(low, group[i])
        high = max(high, group[i])
    ends[0], ends[1] = low, high


cdef wide fill(double value, Py_ssize_t n, Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = value


cdef wide add_total(Input a, Input b, Py_ssize_t n, double* into) noexcept nogil:
    into[0] += n if a == NULL else total(a, n) if b == NULL else dot(a, b, n)


cdef class Tiles(Buffers):
    """One thread's way through a `Rows`."""

    def __cinit__(self, rows, Py_ssize_t covariates, Py_ssize_t groups):
        cdef Py_ssize_t c, count = X + covariates
        cdef int32_t ends[2]
        self.length, self.covariates = rows.size, covariates
        self.capacity = covariates
        self.columns = <Column*>calloc(count, sizeof(Column))
        self.values = <Input*>calloc(count, sizeof(Input))
        self.memory = malloc((count + 3) * sizeof(Tile) + CACHE_LINE)
        if self.columns == NULL or self.values == NULL or self.memory == NULL:
            raise MemoryError
        self.copies = <double*>on_cache_line(self.memory)
        self.design = self.copies + X * TILE

        values = rows.values
        for c in range(X):
            array = getattr(values, ROLES[c])
            if array is not None:
                self.attach(c, array)
        if covariates:
            columns = rows.covariates()
            for c in range(covariates):
                self.attach(X + c, columns[c])
        if rows.unseen is not None:
            self.unseen = <const uint8_t*>self.typed(
                np.ascontiguousarray(rows.unseen), b"?", 1, self.length, 0)
        if rows.group is not None and self.length:
            self.all_groups = <const int32_t*>self.typed(
                np.ascontiguousarray(rows.group), b"il", 4, self.length, 0)
            find_range(self.all_groups, self.length, ends)
            if ends[0] < -1 or ends[1] >= groups:
                raise ValueError(f"group numbers must be below {groups}")

    def __dealloc__(self):
        free(self.columns)
        free(self.values)
        free(self.memory)

    cdef void attach(self, Py_ssize_t column, object array) except *:
        cdef Py_buffer* view = self.view(array, PyBUF_STRIDES)
        if view.format[1] or not strchr(b"df", view.format[0]):
            view = self.replace_view(array.astype(np.float64))
        if view.ndim != 1 or view.shape[0] != self.length:
            raise ValueError(f"every column must have {self.length} rows")
        self.columns[column] = Column(<const char*>view.buf, view.strides[0], view.itemsize == 4)

    cdef bint advance(self, const uint8_t* fitted, const double* prior_df) noexcept nogil:
        """Move to the next tile, if any, and list its odd rows."""
        cdef Py_ssize_t i, n = min(<Py_ssize_t>TILE, self.length - self.position)
        cdef int32_t ends[2]
        if n <= 0:
            return False
        self.first, self.size = self.position, n
        self.position += n
        self.load()
        self.group, self.only = FIRST_GROUP, 0
        if self.all_groups != NULL:
            self.group = self.all_groups + self.first
            find_range(self.group, n, ends)
            self.only = ends[0] if ends[0] == ends[1] else -1
        self.odd_count = 0
        if not (self.checked and self.only >= 0 and fitted[self.only]):
            find_odd_rows(self, fitted)
        for i in range(self.odd_count):
            self.odd_status[i] = self.classify(self.odd[i], fitted, prior_df)
        if self.odd_count and self.all_groups != NULL:
            for i in range(n):
                self.group_copy[i] = max(self.group[i], 0)
            self.group = self.group_copy
        return True

    cdef void load(self) noexcept nogil:
        """Point `values` at the tile, and `ahead` at the one after the next."""
        cdef Py_ssize_t j, count, c = 0, width = X + self.covariates, later = self.first + 2 * TILE
        cdef Column column
        self.spans = self.fetched = 0
        while c < width:
            column, count = self.columns[c], 1
            if column.stride == 8 and not column.single and <size_t>column.data % 8 == 0:
                self.values[c] = <Input>column.data + self.first
            elif column.data != NULL:
                while c + count < width and follows(self.columns[c + count], column, count):
                    count += 1
                copy_columns(column, count, self.first, self.size, self.copies + c * TILE)
                for j in range(c, c + count):
                    self.values[j] = self.copies + j * TILE
            if later + TILE <= self.length:
                for j in range(min((column.stride + 7) // 8, count + 1, MOST_SPANS - self.spans)):
                    self.ahead[self.spans] = column.data + later * column.stride + j * sizeof(Tile)
                    self.spans += 1
            c += count
        for j in range(2 * AHEAD):
            self.ahead[self.spans + j] = <Address>self.copies

    cdef const Address* delegate(self, Py_ssize_t* count) noexcept nogil:
        """`count` spans for the caller to fetch. It is lowered to the number that remain."""
        count[0] = min(count[0], self.spans - self.fetched)
        self.fetched += count[0]
        return &self.ahead[self.fetched - count[0]]

    cdef void fetch(self) noexcept nogil:
        """Ask for the next span. That pays in heavy passes; light ones are slowed by it."""
        cdef Py_ssize_t line, count = 1
        cdef Address span = self.delegate(&count)[0]
        for line in range(<int>TILE * 8 // CACHE_LINE if count else 0):
            prefetch(span + line * <int>CACHE_LINE)

    cdef uint8_t classify(self, Py_ssize_t i, const uint8_t* fitted,
                          const double* prior_df) noexcept nogil:
        cdef Input* values = self.values
        cdef double se = values[SE][i]
        cdef double df = INFINITY if values[DF] == NULL else values[DF][i]
        cdef double weight = 1 if values[WEIGHTS] == NULL else values[WEIGHTS][i]
        cdef int32_t group = self.group[i]
        cdef bint infinite = False
        cdef Py_ssize_t c
        for c in range(X + self.covariates):
            if values[c] != NULL:
                if isnan(values[c][i]):
                    return MISSING
                if c == Y or c >= OFFSET:
                    infinite |= fabs(values[c][i]) == INFINITY
        if group < 0:
            return MISSING
        # Weights of 1/se^2 are infinite for exact rows, which the fit leaves out anyway.
        if infinite or se < 0 or df <= 0 or weight < 0 or (weight == INFINITY and se > 0):
            return INVALID
        if se == 0 and df == INFINITY:
            return INVALID if values[Y][i] == 0 else EXACT
        if not fitted[group] or (self.unseen != NULL and self.unseen[self.first + i]):
            return UNSHRUNK
        if se == 0 and prior_df != NULL and prior_df[group] == 0:
            return EXACT
        return NO_INFORMATION if se == INFINITY else OK

    cdef double* own(self, Py_ssize_t column) noexcept nogil:
        """A column of the tile that may be written to."""
        cdef double* copy = self.copies + column * TILE
        if self.values[column] != copy:
            memcpy(copy, self.values[column], self.size * sizeof(double))
            self.values[column] = copy
        return copy

    cdef void keep_usable(self) noexcept nogil:
        """Drop the rows that a fit leaves out, by moving the last rows into their places."""
        cdef Py_ssize_t j, c, last, dropped = 0
        cdef double* column
        cdef Input weights = self.values[WEIGHTS]
        for j in range(self.odd_count):
            if self.odd_status[j] != OK or (weights != NULL and weights[self.odd[j]] == 0):
                self.odd[dropped] = self.odd[j]
                dropped += 1
        if not dropped:
            return
        last = self.size - dropped
        for c in range(X + self.covariates):
            if self.values[c] != NULL:
                column = self.own(c)
                for j in range(dropped - 1, -1, -1):
                    column[self.odd[j]] = column[last + j]
        if self.all_groups != NULL:
            for j in range(dropped - 1, -1, -1):
                self.group_copy[self.odd[j]] = self.group_copy[last + j]
        self.size = last

    cdef void gather(self, const double* table, Py_ssize_t width, double* out) noexcept nogil:
        """Each row's entry of a table that has `width` entries per group."""
        cdef Py_ssize_t i
        if self.only >= 0:
            fill(table[self.only * width], self.size, out)
        else:
            for i in range(self.size):
                out[i] = table[self.group[i] * width]

    cdef void add(self, const double* a, const double* b, double* sums,
                  Py_ssize_t width) noexcept nogil:
        """Add a * b to each row's entry of such a table. NULL stands for ones."""
        cdef Py_ssize_t i
        cdef const int32_t* group = self.group
        if a == NULL:
            a, b = b, a
        if self.only >= 0:
            add_total(a, b, self.size, sums + self.only * width)
            return
        for i in range(self.size):
            sums[group[i] * width] += 1 if a == NULL else a[i] if b == NULL else a[i] * b[i]
