"""The linear model's scorer: rows in, estimates and intervals out."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from ebci._kernels.common.tables cimport Curve
from ebci._kernels.common.tiles cimport AHEAD, DF, OFFSET, SE, Y, Tiles, multiply
from ebci._kernels.common.tiles cimport Address, Buffers, Input, Output, Tile
from ebci._kernels.common.tiles cimport INVALID, MISSING, NO_INFORMATION, OK, STATUSES, UNSHRUNK
from ebci._kernels.common.vector cimport greatest, total, wide
from ebci._kernels.linear.design cimport baselines, leverages
from ebci._kernels.linear.lengths cimport Lengths, student_quantiles
from ebci._kernels.linear.prepared cimport Prepared, least_variance
from ebci._kernels.linear.spread cimport RowSpread

import numpy as np


cdef extern from "output.h" nogil:
    ctypedef struct Work "ebci_output":
        Tile odds, length  # in the units of each row's group
        Tile baseline, scale  # in those of y
        double totals[3][8]
        double* results[4]

    void write "ebci_write"(Py_ssize_t n, Input y, Input usual, Work* work, Py_ssize_t first)
    void end_streaming "ebci_end_streaming"()

cdef Py_ssize_t TABLE_ROWS = 4000  # in each group, to repay building its tables

# A row is outside the span of the fitted rows if a dropped column differs from what the others
# imply by more than a thousandth of its range.
cdef double OUTSIDE_SPAN = 1e-6


def size_class(Py_ssize_t size, Py_ssize_t groups):
    """The least number of rows that gets the same tables as `size`."""
    return TABLE_ROWS * groups if size >= TABLE_ROWS * groups else 0


cdef inline void keep(Work* work, Py_ssize_t i, double y, double half) noexcept nogil:
    """Make row i come out as y +- half. These odds give w = 1, and cancel this length exactly."""
    work.odds[i] = work.length[i] = 2.0 ** 60
    work.baseline[i], work.scale[i] = y, half


cdef wide widen(Input se, Input pooled, Py_ssize_t n, Output usual, Output length) noexcept nogil:
    """Apply Student's factors to the unshrunk interval and the shrunk one."""
    cdef Py_ssize_t i
    for i in range(n):
        usual[i] = se[i] * usual[i] if se[i] != 0 else 0  # the factor may be infinite
        length[i] *= pooled[i]


cdef wide clear(uint8_t* status, Py_ssize_t n) noexcept nogil:
    """Reading first spares a new array, which is zero, the memory for its pages."""
    cdef Py_ssize_t i
    cdef uint8_t seen = 0
    for i in range(n):
        seen |= status[i]
    if seen:
        memset(status, OK, n)


@cython.final
cdef class Scorer(Buffers):
    """Scores chunks of a call with `size` rows. It keeps its tables, and threads may share it."""

    cdef Prepared model
    cdef Lengths lengths
    cdef Curve quantiles
    cdef Input inflation, scale
    cdef bint shrinks, q_varies
    cdef double least_error  # above this, no se has a v that is raised to the least

    def __cinit__(self, parameters, double alpha, method, Py_ssize_t size):
        # The kernels see each level of an absorbed category as a group, but it shares its tables.
        cdef Py_ssize_t groups = len(parameters.fitted), levels = parameters.levels
        parameters = parameters.by_cell()
        cdef Prepared model = Prepared(parameters, 0)
        if model.spread is None or model.transform == NULL or model.precision == NULL:
            raise ValueError("these parameters are not those of a finished fit")
        self.model, self.shrinks = model, method != "unshrunk"
        self.inflation = self.doubles(parameters.inflation, model.groups)
        self.scale = self.doubles(1 / parameters.unit, model.groups)
        self.least_error = 2 * sqrt(least_variance()) * greatest(self.scale, model.groups)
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
        tiles.least_error = self.least_error
        return tiles

    def score(self, rows, scores):
        cdef Tiles tiles = self.tiles(rows)
        cdef Py_ssize_t j, n = tiles.length
        cdef uint8_t* status = <uint8_t*>tiles.typed(scores.status, b"B", 1, n, PyBUF_WRITABLE)
        cdef Py_ssize_t[<int>STATUSES] counts
        cdef int32_t filled_for = -1  # the group whose scale and constant baseline are in place
        cdef Tile v, q
        cdef Work work
        for j in range(4):
            work.results[j] = tiles.output(scores[j], n)
        memset(counts, 0, sizeof(counts))
        memset(work.totals, 0, sizeof(work.totals))
        with nogil:
            clear(status, n)
            while tiles.advance(self.model.fitted, self.model.prior_df):
                self.read(tiles, &work, tiles.only < 0 or tiles.only != filled_for, v,
                          &q[0] if self.q_varies else NULL)
                filled_for = -1 if self.score_tile(tiles, v, q, &work) else tiles.only
                counts[<int>OK] += tiles.size - tiles.odd_count
                for j in range(tiles.odd_count):
                    status[tiles.first + tiles.odd[j]] = tiles.odd_status[j]
                    counts[tiles.odd_status[j]] += 1
            end_streaming()
        return (tuple(counts), total(work.totals[0], 8), total(work.totals[1], 8),
                self.lengths.z * total(work.totals[2], 8))

    cdef inline void read(self, Tiles tiles, Work* work, bint fresh, double* v,
                          double* q) noexcept nogil:
        """Fill in the baselines, the variances v and any variances q of the baselines.

        Unless `fresh`, `work` still has the scales and constant baselines of the tile before. Rows
        that are not shrunk get harmless stand-ins.
        """
        cdef Py_ssize_t i, j, n = tiles.size
        cdef Tile outside, spare
        fresh |= self.model.tstat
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
            leverages(self.model, tiles, self.inflation, q if q != NULL else &spare[0], outside)
            leave_unshrunk(tiles, outside)
        elif q != NULL:
            leverages(self.model, tiles, self.inflation, q, NULL)
        for j in range(0 if tiles.values[DF] == NULL else tiles.odd_count):
            if tiles.odd_status[j] in (MISSING, INVALID):
                tiles.own(DF)[tiles.odd[j]] = 10
        self.model.variances(tiles, v)
        for j in range(tiles.odd_count):
            if tiles.odd_status[j] not in (OK, NO_INFORMATION):
                v[tiles.odd[j]] = 1
                if q != NULL:
                    q[tiles.odd[j]] = 0

    cdef inline bint score_tile(self, Tiles tiles, Input v, Input q, Work* work) noexcept nogil:
        """Write the tile's results, and say whether its baselines and scales were overwritten."""
        cdef Tile pooled, widened
        cdef uint8_t status
        cdef bint kept = not self.shrinks
        cdef Py_ssize_t i, j, n = tiles.size, spans = 2 * AHEAD
        cdef const Address* ahead = tiles.delegate(&spans)
        cdef const int32_t* group = tiles.group
        cdef Input y = tiles.values[Y], df = tiles.values[DF]
        cdef Input usual = tiles.values[SE]  # the unshrunk half-length over z
        if self.shrinks and self.q_varies:
            self.lengths.evaluate_with(v, q, group, n, work.odds, work.length, ahead)
        elif self.shrinks:
            self.lengths.evaluate(v, group, n, work.odds, work.length, ahead)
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
                kept = True
            elif v[i] == least_variance() and work.odds[i] > 1e40 and self.shrinks:
                # v was raised to that value. With w = 1, the length is in proportion to the error.
                work.length[i] *= tiles.values[SE][i] / work.scale[i] / sqrt(v[i])
            widened[i] = usual[i] if status == OK else NAN
        write(n, y, usual, work, tiles.first)
        return kept

    def moments(self, rows, bint spreads=True):
        cdef Tiles tiles = self.tiles(rows)
        cdef Py_ssize_t j, line, lines = 9 if spreads else 4, n = tiles.length
        statuses, values = np.zeros(n, np.uint8), np.empty((lines, n))
        cdef uint8_t* status = <uint8_t*>tiles.typed(statuses, b"B", 1, n, PyBUF_WRITABLE)
        cdef double* out = tiles.output(values, lines * n)
        with nogil:
            while tiles.advance(self.model.fitted, self.model.prior_df):
                describe_tile(self, tiles, spreads, out + tiles.first)
                for j in range(tiles.odd_count):
                    status[tiles.first + tiles.odd[j]] = tiles.odd_status[j]
                    for line in range(0 if tiles.odd_status[j] in (OK, NO_INFORMATION) else lines):
                        out[line * n + tiles.first + tiles.odd[j]] = NAN
        return statuses, values


cdef wide describe_tile(Scorer scorer, Tiles tiles, bint spreads, double* out) noexcept nogil:
    """Fill the tile's part of each line of `moments`."""
    cdef Work work
    cdef RowSpread spread
    cdef Tile v, q, other
    cdef Py_ssize_t i, n = tiles.size, line = tiles.length
    memset(q, 0, sizeof(q))
    scorer.read(tiles, &work, True, v, NULL if scorer.inflation == NULL else &q[0])
    cdef Input se = tiles.values[SE], df = tiles.values[DF]
    if scorer.lengths.missing_noise is not None:
        scorer.lengths.missing_noise.evaluate(v, tiles.group, n, spread.missing_noise, other)
        for i in range(n):
            q[i] += spread.missing_noise[i]
    memcpy(out, work.baseline, n * sizeof(double))
    scaled_roots(q, work.scale, n, out + 3 * line)
    if df == NULL:
        for i in range(n):
            out[line + i], out[2 * line + i] = se[i], INFINITY
    else:
        scaled_roots(v, work.scale, n, out + line)
        tiles.gather(scorer.model.prior_df, 1, other)
        for i in range(n):
            out[line + i] = out[line + i] if (df[i] < INFINITY) & (se[i] < INFINITY) else se[i]
            out[2 * line + i] = df[i] + other[i]
    if not spreads:
        return
    scorer.model.spread.describe(v, tiles.group, n, &spread)
    scaled_roots(spread.shrinking, work.scale, n, out + 4 * line)
    scaled_roots(spread.bound, work.scale, n, out + 5 * line)
    scaled_roots(spread.robust_bound, work.scale, n, out + 6 * line)
    scaled_roots(spread.power_law, work.scale, n, out + 7 * line)
    out += 8 * line
    for i in range(n):
        out[i] = INFINITY if df == NULL else scorer.model.interval_df(df[i], tiles.group[i])


cdef inline void scaled_roots(Input x, Input scale, Py_ssize_t n, Output out) noexcept nogil:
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
