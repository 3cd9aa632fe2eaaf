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
    TILE,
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
from ebci._kernels.common.vector cimport least, total, wide
from ebci._kernels.linear.design cimport baselines, leverages
from ebci._kernels.linear.lengths cimport Lengths, student_quantiles
from ebci._kernels.linear.spread cimport RowSpread
from ebci._kernels.linear.terms cimport Terms, least_variance

import numpy as np

# The rows that a group needs to repay building its tables, and finer ones.
cdef enum:
    TABLE_ROWS = 3000
    FINE_TABLE_ROWS = 300_000

# A row is outside the span of the fitted rows if a dropped column differs from what the others
# imply by more than a thousandth of its range.
cdef double OUTSIDE_SPAN = 1e-6


cdef struct Work:
    # One tile. `scale` leads from the units of each row's group to those of y, and `baseline`.
    Tile s, v, q, scale, baseline, odds, length
    int32_t filled_for  # the group whose scale and constant baseline are in place, or -1

cdef struct Outputs:
    double* estimate
    double* lower
    double* upper
    double* shrinkage
    uint8_t* status

cdef struct Totals:
    Py_ssize_t statuses[<int>STATUSES]
    double shrinkage, half, usual


def size_class(Py_ssize_t size, Py_ssize_t groups):
    """The least number of rows that gets the same tables as `size`."""
    cdef Py_ssize_t each = size // groups
    return groups * (FINE_TABLE_ROWS if each >= FINE_TABLE_ROWS else
                     TABLE_ROWS if each >= TABLE_ROWS else 0)


cdef wide write_intervals(Input y, Input baseline, Input scale, Py_ssize_t n, Output odds,
                          Output length, Output estimate, Output lower, Output upper,
                          Output shrinkage) noexcept nogil:
    """Leaves the shrinkage in `odds`, and the half-length in `length`."""
    cdef Py_ssize_t i
    cdef double w, rest, near_y, near_baseline, centre, half
    for i in range(n):
        rest = 1 / (1 + odds[i])
        w = odds[i] * rest
        # Start from whichever is nearer, so that both limits are exact.
        near_y = y[i] - rest * (y[i] - baseline[i])
        near_baseline = baseline[i] + w * (y[i] - baseline[i])
        centre = near_y if odds[i] > 1 else near_baseline
        half = length[i] * rest * scale[i]
        estimate[i], lower[i], upper[i], shrinkage[i] = centre, centre - half, centre + half, w
        odds[i], length[i] = w, half


cdef wide write_unshrunk(Input y, Input usual, double z, Py_ssize_t n, Output odds, Output length,
                         Output estimate, Output lower, Output upper,
                         Output shrinkage) noexcept nogil:
    cdef Py_ssize_t i
    cdef double half
    for i in range(n):
        half = z * usual[i]
        estimate[i], lower[i], upper[i], shrinkage[i] = y[i], y[i] - half, y[i] + half, 1
        odds[i], length[i] = 1, half


cdef wide widen_errors(Input se, Py_ssize_t n, Output factor) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        factor[i] = se[i] * factor[i] if se[i] != 0 else 0  # the factor may be infinite


cdef wide allow_for_clamp(Work* work, Py_ssize_t n) noexcept nogil:
    """Below the least variance w is 1 to rounding, and the length is in proportion to s."""
    cdef Py_ssize_t i
    for i in range(n if least(work.v, n) == least_variance() else 0):
        if work.v[i] == least_variance() and work.odds[i] > 1e40:
            work.length[i] *= work.s[i] / sqrt(least_variance())


cdef wide add_totals(Input shrinkage, Input half, Input usual, Py_ssize_t n,
                     Totals* totals) noexcept nogil:
    totals.shrinkage += total(shrinkage, n)
    totals.half += total(half, n)
    totals.usual += total(usual, n)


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

    cdef Terms terms
    cdef Lengths lengths
    cdef Curve quantiles
    cdef Input inflation, scale
    cdef bint shrinks, q_varies

    def __cinit__(self, parameters, double alpha, str method, Py_ssize_t size):
        cdef Terms terms = Terms(parameters, 0)
        cdef Py_ssize_t groups = terms.groups
        cdef bint fine = size >= FINE_TABLE_ROWS * groups
        if terms.signal is None or terms.transform == NULL or terms.precision == NULL:
            raise ValueError("these parameters are not those of a finished fit")
        self.terms, self.shrinks = terms, method != "unshrunk"
        self.inflation = self.doubles(parameters.inflation, groups)
        self.scale = self.doubles(1 / parameters.unit, groups)
        self.q_varies = self.inflation != NULL and terms.covariates > 0
        constant_q = None
        if self.inflation != NULL and terms.intercept and not self.q_varies:
            constant_q = parameters.inflation * parameters.precision[:, 0]
        self.lengths = Lengths(terms, alpha, method, constant_q)
        if terms.prior_df != NULL:
            self.quantiles = student_quantiles(parameters.prior_df, alpha)
        if size < TABLE_ROWS * groups:
            return
        if self.q_varies:
            self.lengths.tabulate_parts(groups, fine)
        else:
            self.lengths.tabulate(groups, fine)
        if terms.prior_df != NULL:
            self.quantiles.tabulate(groups)
            terms.moderation.tabulate(groups)

    cdef Tiles tiles(self, rows):
        cdef Tiles tiles = self.terms.tiles(rows)
        if tiles.length and (tiles.columns[DF].data == NULL) != (self.terms.prior_df == NULL):
            raise ValueError("df must be given exactly when the fit had it")
        return tiles

    def score(self, rows, scores):
        cdef Tiles tiles = self.tiles(rows)
        cdef Py_ssize_t n = tiles.length
        cdef Outputs out = Outputs(
            tiles.output(scores.estimate, n), tiles.output(scores.lower, n),
            tiles.output(scores.upper, n), tiles.output(scores.shrinkage, n),
            <uint8_t*>tiles.typed(scores.status, b"B", 1, n, PyBUF_WRITABLE))
        cdef Totals totals
        cdef Work work
        work.filled_for = -1
        memset(&totals, 0, sizeof(totals))
        with nogil:
            clear(out.status, n)
            while tiles.advance(self.terms.fitted, self.terms.prior_df):
                self.read(tiles, &work, self.q_varies)
                self.score_tile(tiles, &work, &out, &totals)
        return tuple(totals.statuses), totals.shrinkage, totals.half, self.lengths.z * totals.usual

    cdef void read(self, Tiles tiles, Work* work, bint with_q) noexcept nogil:
        """Fill in the baselines and variances. Rows that are not shrunk get harmless stand-ins."""
        cdef Py_ssize_t i, j, n = tiles.size
        cdef Tile outside
        cdef bint fresh = tiles.only < 0 or tiles.only != work.filled_for or self.terms.tstat
        work.filled_for = tiles.only
        if fresh:
            tiles.gather(self.scale, 1, work.scale)
        if fresh or self.terms.covariates or tiles.values[OFFSET] != NULL:
            baselines(self.terms, tiles, work.baseline)
        if self.terms.tstat:
            multiply(tiles.values[SE], work.baseline, n, work.baseline)
            multiply(tiles.values[SE], work.scale, n, work.scale)
        for i in range(0 if tiles.values[OFFSET] == NULL else n):
            work.baseline[i] += tiles.values[OFFSET][i]

        if self.terms.drops_columns:
            leverages(self.terms, tiles, self.inflation, work.q, outside)
            leave_unshrunk(tiles, outside)
        elif with_q:
            leverages(self.terms, tiles, self.inflation, work.q, NULL)
        self.terms.errors(tiles, work.s)
        for j in range(tiles.odd_count):
            i = tiles.odd[j]
            if tiles.odd_status[j] not in (OK, NO_INFORMATION):
                work.s[i], work.q[i] = 1, 0
            if tiles.odd_status[j] in (MISSING, INVALID) and tiles.values[DF] != NULL:
                tiles.own(DF)[i] = 10
        self.terms.variances(work.s, tiles.values[DF], tiles.group, n, work.v)

    cdef void score_tile(self, Tiles tiles, Work* work, Outputs* out,
                         Totals* totals) noexcept nogil:
        cdef Tile pooled, widened
        cdef Address ahead[AHEAD]
        cdef Py_ssize_t i, j, at = tiles.first, n = tiles.size
        cdef Input y = tiles.values[Y], df = tiles.values[DF]
        cdef Input usual = tiles.values[SE]  # the unshrunk half-length over z
        memcpy(ahead, tiles.ahead, sizeof(ahead))
        ahead[4], ahead[5] = <Address>(out.estimate + at), <Address>(out.shrinkage + at)
        ahead[6], ahead[7] = <Address>(out.lower + at), <Address>(out.upper + at)
        if df != NULL:
            self.quantiles.evaluate(df, tiles.group, n, pooled, widened)
            widen_errors(usual, n, widened)
            usual = widened
        if self.shrinks:
            if self.q_varies:
                self.lengths.evaluate_with(
                    work.v, work.q, tiles.group, n, work.odds, work.length, ahead)
            else:
                self.lengths.evaluate(work.v, tiles.group, n, work.odds, work.length, ahead)
            if df != NULL:
                multiply(pooled, work.length, n, work.length)
            allow_for_clamp(work, n)
            write_intervals(y, work.baseline, work.scale, n, work.odds, work.length,
                            out.estimate + at, out.lower + at, out.upper + at, out.shrinkage + at)
        else:
            write_unshrunk(y, usual, self.lengths.z, n, work.odds, work.length, out.estimate + at,
                           out.lower + at, out.upper + at, out.shrinkage + at)

        totals.statuses[<int>OK] += n - tiles.odd_count
        if tiles.odd_count and df == NULL:
            usual = <Input>memcpy(widened, usual, n * sizeof(double))
        for j in range(tiles.odd_count):
            i = tiles.odd[j]
            totals.statuses[tiles.odd_status[j]] += 1
            if tiles.odd_status[j] != OK:
                self.write_odd(tiles.odd_status[j], y[i], usual[i], work, i, out, at + i)
                work.odds[i] = work.length[i] = widened[i] = 0
        add_totals(work.odds, work.length, usual, n, totals)

    cdef inline void write_odd(self, uint8_t status, double y, double usual, Work* work,
                               Py_ssize_t i, Outputs* out, Py_ssize_t at) noexcept nogil:
        cdef double estimate = y, half = self.lengths.z * usual, w = 1
        if status in (MISSING, INVALID):
            estimate = half = w = NAN
        elif status == NO_INFORMATION and self.shrinks and not self.terms.tstat:
            estimate, half, w = work.baseline[i], work.length[i], 0
        out.estimate[at], out.lower[at], out.upper[at] = estimate, estimate - half, estimate + half
        out.shrinkage[at], out.status[at] = w, status

    def moments(self, rows):
        cdef Tiles tiles = self.tiles(rows)
        cdef Py_ssize_t n = tiles.length
        statuses, values = np.zeros(n, np.uint8), np.empty((8, n))
        cdef uint8_t* status = <uint8_t*>tiles.typed(statuses, b"B", 1, n, PyBUF_WRITABLE)
        cdef double* out = tiles.output(values, 8 * n)
        with nogil:
            while tiles.advance(self.terms.fitted, self.terms.prior_df):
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
        self.terms.signal.describe(work.v, tiles.group, tiles.size, &spread)
        for i in range(tiles.size):
            out[i] = work.baseline[i]
            out[n + i] = tiles.values[SE][i]
            out[2 * n + i] = sqrt(spread.shrinking[i]) * work.scale[i]
            out[3 * n + i] = work.scale[i] * sqrt(
                spread.missing_noise[i] + (0 if self.inflation == NULL else work.q[i]))
            out[4 * n + i] = INFINITY
            out[5 * n + i] = sqrt(spread.bound[i]) * work.scale[i]
            out[6 * n + i] = sqrt(spread.robust_bound[i]) * work.scale[i]
            out[7 * n + i] = sqrt(spread.power_law[i]) * work.scale[i]
            if status[i] not in (OK, NO_INFORMATION):
                for j in range(8):
                    out[j * n + i] = NAN
            elif df != NULL:
                out[4 * n + i] = df[i] + self.terms.prior_df[tiles.group[i]]
                if status[i] == OK and df[i] < INFINITY:
                    out[n + i] = sqrt(work.v[i]) * work.scale[i]


cdef void leave_unshrunk(Tiles tiles, Input outside) noexcept nogil:
    """Add the rows that lie outside the span of the fitted ones to the tile's odd rows."""
    cdef uint8_t status[TILE]
    cdef Py_ssize_t i
    memset(status, OK, TILE)
    for i in range(tiles.odd_count):
        status[tiles.odd[i]] = tiles.odd_status[i]
    tiles.odd_count = 0
    for i in range(tiles.size):
        if outside[i] > OUTSIDE_SPAN and status[i] in (OK, NO_INFORMATION):
            status[i] = UNSHRUNK
        tiles.odd[tiles.odd_count], tiles.odd_status[tiles.odd_count] = <int32_t>i, status[i]
        tiles.odd_count += status[i] != OK
