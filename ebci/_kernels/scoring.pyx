"""The linear model's scorer: rows in, estimates and intervals out."""

from cpython.buffer cimport PyBUF_WRITABLE
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from ebci._kernels.lengths cimport UNSHRUNK_METHOD, Lengths
from ebci._kernels.tables cimport Curve
from ebci._kernels.terms cimport Terms
from ebci._kernels.tiles cimport (
    DF,
    EXACT,
    NO_INFORMATION,
    OFFSET,
    OK,
    SE,
    STATUSES,
    TILE,
    UNSHRUNK,
    Y,
    Buffers,
    Input,
    Output,
    Tile,
    Tiles,
)
from ebci._kernels.vector cimport greatest, total, wide

import numpy as np

cdef enum:
    # Ends this many half-lengths from zero still give the length to 2e-13.
    RESOLUTION = 2048

# A row is outside the span of the fitted rows if a dropped column differs from what the others
# imply by more than a thousandth of its range.
cdef double OUTSIDE_SPAN = 1e-6


cdef struct Inputs:
    # One tile, in the units of each row's group; `scale` leads back to the units of y.
    Tile s, scale
    Tile baseline, baseline_variance, df_copy
    Input df, q

cdef struct Outputs:
    double* estimate
    double* lower
    double* upper
    double* shrinkage
    double* half
    uint8_t* status

cdef struct Totals:
    Py_ssize_t statuses[<int>STATUSES]
    double shrinkage, half, usual, overshoot


cdef class ByError(Curve):
    """From s to the odds and the half-length, for models in which nothing else matters."""

    cdef Lengths lengths
    cdef Input inflation

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Tile q, usual
        cdef Py_ssize_t i
        cdef bint uncertain = self.inflation != NULL and self.lengths.terms.intercept
        for i in range(n if uncertain else 0):
            q[i] = self.inflation[group[i]] * self.lengths.terms.precision[group[i]]
        self.lengths.evaluate(x, NULL, q if uncertain else NULL, group, n, first, second, usual)


cdef wide subtract_product(Input a, Input b, Py_ssize_t n, Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] -= a[i] * b[i]


cdef wide scale_by(Input factor, Py_ssize_t n, Output x) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] *= factor[i]


cdef wide write_intervals(Input y, Input baseline, Input scale, Py_ssize_t n, Output odds,
                          Output half, Output estimate, Output lower, Output upper,
                          Output shrinkage) noexcept nogil:
    """Leaves `half` in the units of y, and in `odds` how far the ends are from resolving it."""
    cdef Py_ssize_t i
    cdef double w, moved, near_y, near_baseline, centre, length
    for i in range(n):
        w = 1 / (1 + odds[i])
        moved = w * (y[i] - baseline[i])
        # Start from whichever is nearer, so that both limits are exact.
        near_y, near_baseline = y[i] - odds[i] * moved, baseline[i] + moved
        centre = near_y if odds[i] < 1 else near_baseline
        length = half[i] * scale[i]
        estimate[i], lower[i], upper[i], shrinkage[i] = centre, centre - length, centre + length, w
        half[i], odds[i] = length, fabs(centre) - <int>RESOLUTION * length


cdef wide add_totals(Input shrinkage, Input half, Input usual, Input overshoot, Py_ssize_t n,
                     Totals* totals) noexcept nogil:
    totals.shrinkage += total(shrinkage, n)
    totals.half += total(half, n)
    totals.usual += total(usual, n)
    totals.overshoot = max(totals.overshoot, greatest(overshoot, n))


cdef class Scorer(Buffers):
    """Scores chunks of a call with `size` rows. It keeps its tables, and threads may share it."""

    cdef Terms terms
    cdef Lengths lengths
    cdef ByError by_error
    cdef Input inflation, scale

    def __cinit__(self, parameters, double alpha, str method, Py_ssize_t size):
        cdef Terms terms = Terms(parameters, size)
        if terms.second_moment is None or terms.transform == NULL or terms.precision == NULL:
            raise ValueError("these parameters are not those of a finished fit")
        self.terms = terms
        self.inflation = self.doubles(parameters.inflation, terms.groups)
        self.scale = self.doubles(1 / parameters.unit, terms.groups)
        if (terms.tabulate_solver and method != "unshrunk" and terms.prior_df == NULL
                and (self.inflation == NULL or terms.covariates == 0)):
            self.lengths = Lengths(Terms(parameters, 0), alpha, method)
            self.by_error = ByError()
            self.by_error.lengths, self.by_error.inflation = self.lengths, self.inflation
            self.by_error.tabulate(terms.groups)
        else:
            self.lengths = Lengths(terms, alpha, method)

    cdef Tiles tiles(self, rows):
        cdef Tiles tiles = self.terms.tiles(rows)
        if tiles.length and (tiles.columns[DF].data == NULL) != (self.terms.prior_df == NULL):
            raise ValueError("df must be given exactly when the fit had it")
        return tiles

    def score(self, rows, scores):
        cdef Tiles tiles = self.tiles(rows)
        cdef Py_ssize_t n = tiles.length
        cdef Totals totals
        cdef Outputs out
        out.estimate, out.shrinkage = tiles.output(scores.estimate, n), tiles.output(
            scores.shrinkage, n)
        out.lower, out.upper = tiles.output(scores.lower, n), tiles.output(scores.upper, n)
        out.half = tiles.output(scores.half_length, n)
        out.status = <uint8_t*>tiles.typed(scores.status, b"B", 1, n, PyBUF_WRITABLE)
        memset(&totals, 0, sizeof(totals))
        with nogil:
            while tiles.advance(self.terms.fitted, self.terms.prior_df):
                self.score_tile(tiles, &out, &totals)
        return (tuple(totals.statuses), totals.shrinkage, totals.half, totals.usual, 0,
                totals.overshoot > 0)

    cdef void read(self, Tiles tiles, Inputs* row, uint8_t* status, bint with_q) noexcept nogil:
        """Fill `row` and `status`. Rows that get no shrunk interval get harmless stand-ins."""
        cdef Py_ssize_t i, j, n = tiles.size
        cdef Tile outside
        memset(status, OK, n)
        for j in range(tiles.odd_count):
            status[tiles.odd[j]] = tiles.odd_status[j]
        self.terms.errors(tiles, row.s)
        tiles.gather(self.scale, 1, row.scale)
        with_q = with_q and self.inflation != NULL and self.terms.coefficients > 0
        self.baselines(tiles, row, with_q or self.terms.drops_columns)

        row.q = row.baseline_variance if with_q else NULL
        if self.terms.drops_columns:
            self.terms.leverage(tiles, row.baseline_variance, outside)
            tiles.odd_count = 0
            for i in range(n):
                if outside[i] > OUTSIDE_SPAN and status[i] in (OK, NO_INFORMATION):
                    status[i] = UNSHRUNK
                tiles.odd[tiles.odd_count] = <int32_t>i
                tiles.odd_count += status[i] != OK
        elif with_q:
            self.terms.leverage(tiles, row.baseline_variance, NULL)
        if with_q:
            tiles.gather(self.inflation, 1, outside)
            scale_by(outside, n, row.baseline_variance)

        row.df = tiles.values[DF]
        if tiles.odd_count and row.df != NULL:
            row.df = <Input>memcpy(row.df_copy, row.df, n * sizeof(double))
        for j in range(tiles.odd_count):
            i = tiles.odd[j]
            if status[i] not in (OK, NO_INFORMATION):
                row.s[i], row.df_copy[i], row.baseline_variance[i] = 1, 10, 0

    cdef void baselines(self, Tiles tiles, Inputs* row, bint keep_design) noexcept nogil:
        cdef Py_ssize_t i, n = tiles.size, k = self.terms.coefficients, p = self.terms.covariates
        cdef double* negated = tiles.design + k * TILE
        cdef double level
        if p == 0 and k == 1 and tiles.only >= 0 and not keep_design:
            level = self.terms.transform[4 * tiles.only + 2] * self.scale[tiles.only]
            level = self.terms.centre[tiles.only] - level
            tiles.gather(&level, 0, row.baseline)
        else:
            self.terms.standardise(tiles, p)
            memset(negated, 0, n * sizeof(double))
            self.terms.combine(tiles, k)
            tiles.gather(self.terms.centre + p, p + 1, row.baseline)
            subtract_product(negated, row.scale, n, row.baseline)
        if self.terms.tstat:
            scale_by(tiles.values[SE], n, row.baseline)
            scale_by(tiles.values[SE], n, row.scale)
        if tiles.values[OFFSET] != NULL:
            for i in range(n):
                row.baseline[i] += tiles.values[OFFSET][i]

    cdef void score_tile(self, Tiles tiles, Outputs* out, Totals* totals) noexcept nogil:
        cdef Inputs row
        cdef Tile odds, half, usual
        cdef Py_ssize_t i, j, at = tiles.first, n = tiles.size
        cdef double one = 1
        cdef uint8_t* status = out.status + at
        self.read(tiles, &row, status, self.by_error is None)
        if self.lengths.method == UNSHRUNK_METHOD:
            # No range limit applies to these: each row is its own unit.
            tiles.gather(&one, 0, row.s)
            memcpy(row.scale, tiles.values[SE], n * sizeof(double))
        if self.by_error is None:
            self.lengths.evaluate(row.s, row.df, row.q, tiles.group, n, odds, half, usual)
        else:
            self.by_error.evaluate(row.s, tiles.group, n, odds, half)
            tiles.gather(&self.lengths.z, 0, usual)
            scale_by(row.s, n, usual)
        scale_by(row.scale, n, usual)
        write_intervals(tiles.values[Y], row.baseline, row.scale, n, odds, half, out.estimate + at,
                        out.lower + at, out.upper + at, out.shrinkage + at)
        if out.half != NULL:
            memcpy(out.half + at, half, n * sizeof(double))

        totals.statuses[<int>OK] += n - tiles.odd_count
        for j in range(tiles.odd_count):
            i = tiles.odd[j]
            totals.statuses[status[i]] += 1
            if status[i] != OK:
                odds[i] = self.write_odd(tiles, i, row.baseline[i], half[i], out)
                totals.shrinkage -= out.shrinkage[at + i] == 1
                half[i] = usual[i] = 0
        add_totals(out.shrinkage + at, half, usual, odds, n, totals)
        for j in range(tiles.odd_count):
            i = at + tiles.odd[j]
            if out.estimate[i] != out.estimate[i]:
                out.shrinkage[i] = NAN

    cdef double write_odd(self, Tiles tiles, Py_ssize_t i, double baseline, double half,
                          Outputs* out) noexcept nogil:
        """Write a row whose status is not OK. Its shrinkage is 0 for now where it will be NaN."""
        cdef Py_ssize_t at = tiles.first + i
        cdef uint8_t status = out.status[at]
        cdef double estimate = tiles.values[Y][i], w = 1
        if status == NO_INFORMATION:
            if self.terms.tstat or self.lengths.method == UNSHRUNK_METHOD:
                half = INFINITY
            else:
                estimate, w = baseline, 0
        elif status == EXACT or (status == UNSHRUNK and tiles.values[SE][i] == 0):
            half = 0
        elif status != UNSHRUNK:
            estimate, half, w = NAN, NAN, 0
        elif tiles.values[DF] == NULL:
            half = tiles.values[SE][i] * self.lengths.z
        else:
            half = tiles.values[SE][i] * self.lengths.usual_quantile(tiles.values[DF][i], 0)
        out.estimate[at], out.lower[at], out.upper[at] = estimate, estimate - half, estimate + half
        out.shrinkage[at] = w
        if out.half != NULL:
            out.half[at] = half
        return fabs(estimate) - <int>RESOLUTION * half if half > 0 else 0

    def moments(self, rows):
        cdef Tiles tiles = self.tiles(rows)
        cdef Py_ssize_t n = tiles.length
        statuses, values = np.empty(n, np.uint8), np.empty((5, n))
        cdef uint8_t* status = <uint8_t*>tiles.typed(statuses, b"B", 1, n, PyBUF_WRITABLE)
        cdef double* out = tiles.output(values, 5 * n)
        with nogil:
            while tiles.advance(self.terms.fitted, self.terms.prior_df):
                self.describe_tile(tiles, status + tiles.first, out + tiles.first)
        return statuses, values

    cdef void describe_tile(self, Tiles tiles, uint8_t* status, double* out) noexcept nogil:
        cdef Inputs row
        cdef Tile v, tau, unused
        cdef Py_ssize_t i, j, n = tiles.length
        self.read(tiles, &row, status, True)
        self.terms.variances(row.s, row.df, tiles.group, tiles.size, v)
        self.terms.second_moment.evaluate(v, tiles.group, tiles.size, tau, unused)
        for i in range(tiles.size):
            out[i] = row.baseline[i]
            out[n + i] = tiles.values[SE][i]
            out[2 * n + i] = sqrt(tau[i]) * row.scale[i]
            out[3 * n + i] = 0 if row.q == NULL else sqrt(row.q[i]) * row.scale[i]
            out[4 * n + i] = INFINITY
            if status[i] not in (OK, NO_INFORMATION):
                for j in range(5):
                    out[j * n + i] = NAN
            elif row.df != NULL:
                out[4 * n + i] = row.df[i] + self.terms.prior_df[tiles.group[i]]
                if status[i] == OK:
                    out[n + i] = sqrt(v[i]) * row.scale[i]
