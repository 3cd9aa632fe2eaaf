"""The linear model's scorer: rows in, estimates and intervals out."""

from cpython.buffer cimport PyBUF_WRITABLE
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from ebci._kernels.common.tables cimport Curve
from ebci._kernels.common.tiles cimport (
    AHEAD,
    DF,
    INVALID,
    MISSING,
    NO_INFORMATION,
    OFFSET,
    OK,
    SE,
    STATUSES,
    UNSHRUNK,
    Y,
    Address,
    Buffers,
    Input,
    Output,
    Tile,
    Tiles,
    multiply,
)
from ebci._kernels.common.vector cimport wide
from ebci._kernels.linear.design cimport baselines, leverages
from ebci._kernels.linear.lengths cimport Lengths, student_quantiles
from ebci._kernels.linear.prepared cimport Prepared, least_variance
from ebci._kernels.linear.spread cimport RowSpread

import numpy as np


cdef extern from "output.h" nogil:
    ctypedef struct Rows "ebci_rows":
        Input y, baseline, odds, length, scale, usual, s, v
        double least_variance

    ctypedef struct Destination "ebci_output":
        double* estimate
        double* lower
        double* upper
        double* shrinkage
        double total_shrinkage, total_half, total_usual

    void write "ebci_write"(Py_ssize_t n, Rows rows, Destination* out, Py_ssize_t first)
    void end_streaming "ebci_end_streaming"()

cdef Py_ssize_t TABLE_ROWS = 4000  # in each group, to repay building its tables

# A row is outside the span of the fitted rows if a dropped column differs from what the others
# imply by more than a thousandth of its range.
cdef double OUTSIDE_SPAN = 1e-6


cdef struct Work:
    Tile s, v, q, odds, length  # in the units of each row's group
    Tile scale, baseline  # in those of y
    int32_t filled_for  # the group whose scale and constant baseline are in place, or -1


def size_class(Py_ssize_t size, Py_ssize_t groups):
    """The least number of rows that gets the same tables as `size`."""
    return TABLE_ROWS * groups if size >= TABLE_ROWS * groups else 0


cdef inline void keep(Work* work, Py_ssize_t i, double y, double half) noexcept nogil:
    """Make row i come out as y +- half. These odds give w = 1, and cancel this length exactly."""
    work.odds[i] = work.length[i] = 2.0 ** 60
    work.baseline[i], work.scale[i], work.filled_for = y, half, -1


cdef wide widen(Input se, Input pooled, Py_ssize_t n, Output usual, Output length) noexcept nogil:
    """Apply Student's factors to the unshrunk interval and the shrunk one."""
    cdef Py_ssize_t i
    for i in range(n):
        usual[i] = se[i] * usual[i] if se[i] != 0 else 0  # the factor may be infinite
        length[i] *= pooled[i]


cdef wide clear(uint8_t* status, Py_ssize_t n) noexcept nogil:
    """Reading first spares a new array, which is zero, the cost of getting its pages."""
    cdef Py_ssize_t i
    cdef uint8_t seen = 0
    for i in range(n):
        seen |= status[i]
    if seen:
        memset(status, OK, n)


cdef class Scorer(Buffers):
    """Scores chunks of a call with `size` rows. It keeps its tables, and threads may share it."""

    cdef Prepared model
    cdef Lengths lengths
    cdef Curve quantiles
    cdef Input inflation, scale
    cdef bint shrinks, q_varies

    def __cinit__(self, parameters, double alpha, str method, Py_ssize_t size):
        # The kernels see each level of an absorbed category as a group, but it shares its tables.
        cdef Py_ssize_t groups = len(parameters.fitted), levels = parameters.levels
        parameters = parameters.by_cell()
        cdef Prepared model = Prepared(parameters, 0)
        if model.spread is None or model.transform == NULL or model.precision == NULL:
            raise ValueError("these parameters are not those of a finished fit")
        self.model, self.shrinks = model, method != "unshrunk"
        self.inflation = self.doubles(parameters.inflation, model.groups)
        self.scale = self.doubles(1 / parameters.unit, model.groups)
        self.q_varies = self.inflation != NULL and (model.covariates > 0 or levels > 1)
        constant_q = None
        if self.inflation != NULL and model.intercept and not self.q_varies:
            constant_q = parameters.inflation * parameters.precision[:, 0]
        self.lengths = Lengths(model, alpha, method, constant_q)
        if model.prior_df != NULL:
            self.quantiles = student_quantiles(model, alpha)
        if size < TABLE_ROWS * groups:
            return
        if self.q_varies:
            self.lengths.tabulate_parts(groups, levels)
        else:
            self.lengths.tabulate(groups, levels)
        if model.prior_df != NULL:
            self.quantiles.tabulate(groups, levels)
            model.moderation.tabulate(groups, levels)

    cdef Tiles tiles(self, rows):
        cdef Tiles tiles = self.model.tiles(rows)
        if tiles.length and (tiles.columns[DF].data == NULL) != (self.model.prior_df == NULL):
            raise ValueError("df must be given exactly when the fit had it")
        return tiles

    def score(self, rows, scores):
        cdef Tiles tiles = self.tiles(rows)
        cdef Py_ssize_t j, n = tiles.length
        cdef Destination out = Destination(
            tiles.output(scores.estimate, n), tiles.output(scores.lower, n),
            tiles.output(scores.upper, n), tiles.output(scores.shrinkage, n), 0, 0, 0)
        cdef uint8_t* status = <uint8_t*>tiles.typed(scores.status, b"B", 1, n, PyBUF_WRITABLE)
        cdef Py_ssize_t[<int>STATUSES] counts
        cdef Work work
        work.filled_for = -1
        memset(counts, 0, sizeof(counts))
        with nogil:
            clear(status, n)
            while tiles.advance(self.model.fitted, self.model.prior_df):
                self.read(tiles, &work, self.q_varies)
                self.score_tile(tiles, &work, &out)
                counts[<int>OK] += tiles.size - tiles.odd_count
                for j in range(tiles.odd_count):
                    status[tiles.first + tiles.odd[j]] = tiles.odd_status[j]
                    counts[tiles.odd_status[j]] += 1
            end_streaming()
        return tuple(counts), out.total_shrinkage, out.total_half, self.lengths.z * out.total_usual

    cdef void read(self, Tiles tiles, Work* work, bint with_q) noexcept nogil:
        """Fill in the baselines and variances. Rows that are not shrunk get harmless stand-ins."""
        cdef Py_ssize_t i, j, n = tiles.size
        cdef Tile outside
        cdef bint fresh = tiles.only < 0 or tiles.only != work.filled_for or self.model.tstat
        work.filled_for = tiles.only
        if fresh:
            tiles.gather(self.scale, 1, work.scale)
        if fresh or self.model.covariates or tiles.values[OFFSET] != NULL:
            baselines(self.model, tiles, work.baseline)
        if self.model.tstat:
            multiply(tiles.values[SE], work.baseline, n, work.baseline)
            multiply(tiles.values[SE], work.scale, n, work.scale)
        for i in range(0 if tiles.values[OFFSET] == NULL else n):
            work.baseline[i] += tiles.values[OFFSET][i]

        if self.model.drops_columns:
            leverages(self.model, tiles, self.inflation, work.q, outside)
            leave_unshrunk(tiles, outside)
        elif with_q:
            leverages(self.model, tiles, self.inflation, work.q, NULL)
        self.model.errors(tiles, work.s)
        for j in range(tiles.odd_count):
            i = tiles.odd[j]
            if tiles.odd_status[j] not in (OK, NO_INFORMATION):
                work.s[i], work.q[i] = 1, 0
            if tiles.odd_status[j] in (MISSING, INVALID) and tiles.values[DF] != NULL:
                tiles.own(DF)[i] = 10
        self.model.variances(work.s, tiles.values[DF], tiles.group, n, work.v)

    cdef void score_tile(self, Tiles tiles, Work* work, Destination* out) noexcept nogil:
        cdef Tile pooled, widened
        cdef uint8_t status
        cdef Py_ssize_t i, j, n = tiles.size, spans = 2 * AHEAD
        cdef const Address* ahead = tiles.delegate(&spans)
        cdef const int32_t* group = tiles.group
        cdef Input y = tiles.values[Y], df = tiles.values[DF]
        cdef Input usual = tiles.values[SE]  # the unshrunk half-length over z
        if self.shrinks and self.q_varies:
            self.lengths.evaluate_with(work.v, work.q, group, n, work.odds, work.length, ahead)
        elif self.shrinks:
            self.lengths.evaluate(work.v, group, n, work.odds, work.length, ahead)
        if df != NULL:
            self.quantiles.evaluate(df, group, n, pooled, widened)
            widen(usual, pooled, n, widened, work.length)
            usual = widened
        for i in range(0 if self.shrinks else n):
            keep(work, i, y[i], self.lengths.z * usual[i])

        if tiles.odd_count and df == NULL:
            usual = <Input>memcpy(widened, usual, n * sizeof(double))
        for j in range(tiles.odd_count):
            i, status = tiles.odd[j], tiles.odd_status[j]
            if status in (MISSING, INVALID):
                work.odds[i] = NAN
            elif status == NO_INFORMATION and self.shrinks and not self.model.tstat:
                work.odds[i] = 0
            elif status != OK:
                keep(work, i, y[i], self.lengths.z * usual[i])
            widened[i] = usual[i] if status == OK else NAN
        cdef Rows rows = Rows(y, &work.baseline[0], &work.odds[0], &work.length[0], &work.scale[0],
                              usual, &work.s[0], &work.v[0], least_variance())
        write(n, rows, out, tiles.first)

    def moments(self, rows):
        cdef Tiles tiles = self.tiles(rows)
        cdef Py_ssize_t n = tiles.length
        statuses, values = np.zeros(n, np.uint8), np.empty((9, n))
        cdef uint8_t* status = <uint8_t*>tiles.typed(statuses, b"B", 1, n, PyBUF_WRITABLE)
        cdef double* out = tiles.output(values, 9 * n)
        with nogil:
            while tiles.advance(self.model.fitted, self.model.prior_df):
                self.describe_tile(tiles, status + tiles.first, out + tiles.first)
        return statuses, values

    cdef void describe_tile(self, Tiles tiles, uint8_t* status, double* out) noexcept nogil:
        cdef Work work
        cdef RowSpread spread
        cdef Py_ssize_t i, j, n = tiles.length
        work.filled_for = -1
        self.read(tiles, &work, self.inflation != NULL)
        cdef Input df = tiles.values[DF]
        for j in range(tiles.odd_count):
            status[tiles.odd[j]] = tiles.odd_status[j]
        self.model.spread.describe(work.v, tiles.group, tiles.size, &spread)
        if self.inflation != NULL:
            for i in range(tiles.size):
                work.q[i] += spread.missing_noise[i]
        scaled_roots(spread.shrinking, work.scale, tiles.size, out + 2 * n)
        scaled_roots(&spread.missing_noise[0] if self.inflation == NULL else &work.q[0],
                     work.scale, tiles.size, out + 3 * n)
        scaled_roots(spread.bound, work.scale, tiles.size, out + 5 * n)
        scaled_roots(spread.robust_bound, work.scale, tiles.size, out + 6 * n)
        scaled_roots(spread.power_law, work.scale, tiles.size, out + 7 * n)
        for i in range(tiles.size):
            out[i], out[n + i] = work.baseline[i], tiles.values[SE][i]
            out[4 * n + i] = out[8 * n + i] = INFINITY
            if status[i] not in (OK, NO_INFORMATION):
                for j in range(9):
                    out[j * n + i] = NAN
            elif df != NULL:
                out[4 * n + i] = df[i] + self.model.prior_df[tiles.group[i]]
                out[8 * n + i] = self.model.interval_df(df[i], tiles.group[i])
                if status[i] == OK and df[i] < INFINITY:
                    out[n + i] = sqrt(work.v[i]) * work.scale[i]


cdef wide scaled_roots(const double* x, const double* scale, Py_ssize_t n,
                       double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = sqrt(x[i]) * scale[i]


cdef void leave_unshrunk(Tiles tiles, double* outside) noexcept nogil:
    """Add the rows that lie outside the span of the fitted ones to the tile's odd rows."""
    cdef Py_ssize_t i, j
    for j in range(tiles.odd_count):
        if outside[tiles.odd[j]] > OUTSIDE_SPAN and tiles.odd_status[j] in (OK, NO_INFORMATION):
            tiles.odd_status[j] = UNSHRUNK
        outside[tiles.odd[j]] = 0
    for i in range(tiles.size):
        if outside[i] > OUTSIDE_SPAN:
            tiles.odd[tiles.odd_count], tiles.odd_status[tiles.odd_count] = <int32_t>i, UNSHRUNK
            tiles.odd_count += 1
