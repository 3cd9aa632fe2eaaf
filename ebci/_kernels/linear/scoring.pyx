"""The linear model's scorer: rows in, estimates and intervals out."""

from cpython.buffer cimport PyBUF_WRITABLE
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from ebci._kernels.linear.design cimport baselines, leverages
from ebci._kernels.linear.express cimport (
    BLOCK,
    MOST_COVARIATES,
    Plan,
    Streams,
    Table,
    express,
    has_express,
)
from ebci._kernels.linear.lengths cimport ROBUST, UNSHRUNK_METHOD, Batch, Lengths
from ebci._kernels.common.tables cimport Curve
from ebci._kernels.linear.terms cimport Terms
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
    WEIGHTS,
    X,
    Y,
    Address,
    Buffers,
    Column,
    Input,
    Output,
    Tile,
    Tiles,
    multiply,
    value_at,
)
from ebci._kernels.common.vector cimport dot, greatest, total, wide

import numpy as np

cdef object empty = np.empty

cdef enum:
    # Ends this many half-lengths from zero still give the length to 2e-13.
    RESOLUTION = 2048

# A row is outside the span of the fitted rows if a dropped column differs from what the others
# imply by more than a thousandth of its range.
cdef double OUTSIDE_SPAN = 1e-6


cdef struct Inputs:
    # One tile, in the units of each row's group; `scale` leads back to the units of y.
    Tile s, scale, baseline, baseline_variance, df_copy
    Batch batch
    int32_t filled_for  # the group whose scale and constant baseline are in place, or -1

cdef struct Outputs:
    double* estimate
    double* lower
    double* upper
    double* shrinkage
    double* half
    uint8_t* status

cdef struct Totals:
    Py_ssize_t statuses[<int>STATUSES]
    double shrinkage, half, usual, overshoot  # express.h takes these four as an array


cdef class ByError(Curve):
    """From s to the odds and the length, for models in which nothing else matters."""

    cdef Lengths lengths
    cdef Input inflation

    cdef void exact(self, const double* x, const int32_t* group, Py_ssize_t n, double* first,
                    double* second) noexcept nogil:
        cdef Tile q
        cdef Py_ssize_t i
        cdef bint uncertain = self.inflation != NULL and self.lengths.terms.intercept
        for i in range(n if uncertain else 0):
            q[i] = self.inflation[group[i]] * self.lengths.terms.precision[group[i]]
        cdef Batch batch = Batch(n, group, x, NULL, NULL, NULL, NULL)
        if uncertain:
            batch.q = &q[0]
        self.lengths.evaluate(&batch, first, second, NULL)


cdef wide write_intervals(Input y, Input baseline, Input scale, Py_ssize_t n, Output odds,
                          Output length, Output estimate, Output lower, Output upper,
                          Output shrinkage) noexcept nogil:
    """Leaves the half-length in `length`, and in `odds` how far the ends are from resolving it."""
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
        length[i], odds[i] = half, fabs(centre) - <int>RESOLUTION * half


cdef wide write_unshrunk(Input y, Input se, Input quantile, double z, Py_ssize_t n, Output odds,
                         Output length, Output estimate, Output lower, Output upper,
                         Output shrinkage) noexcept nogil:
    cdef Py_ssize_t i
    cdef double half
    for i in range(n):
        half = se[i] * (z if quantile == NULL else quantile[i]) if se[i] != 0 else 0
        estimate[i], lower[i], upper[i], shrinkage[i] = y[i], y[i] - half, y[i] + half, 1
        length[i], odds[i] = half, (fabs(y[i]) - <int>RESOLUTION * half if half > 0 else 0)


cdef wide add_totals(Input shrinkage, Input half, Input se, Input quantile, double z,
                     Input overshoot, Py_ssize_t n, Totals* totals) noexcept nogil:
    totals.shrinkage += total(shrinkage, n)
    totals.half += total(half, n)
    totals.usual += z * total(se, n) if quantile == NULL else dot(se, quantile, n)
    totals.overshoot = max(totals.overshoot, greatest(overshoot, n))


cdef wide clear(uint8_t* status, Py_ssize_t n) noexcept nogil:
    """Reading first spares a new array, which is zero, the cost of getting its pages."""
    cdef Py_ssize_t i
    cdef uint8_t seen = 0
    for i in range(n):
        seen |= status[i]
    if seen:
        memset(status, OK, n)


cdef inline Table table(Curve curve) noexcept:
    return Table(NULL, NULL, 0) if curve is None else Table(curve.index, curve.slots, curve.shift)


cdef inline Streams streams(Tiles tiles, Outputs* out) noexcept nogil:
    cdef Column* c = tiles.columns
    cdef Streams io
    io.y, io.se, io.df, io.weights, io.x = &c[Y], &c[SE], &c[DF], &c[WEIGHTS], &c[X]
    io.written[0], io.written[1], io.written[2] = out.estimate, out.lower, out.upper
    io.written[3], io.half = out.shrinkage, out.half
    return io


cdef inline Outputs outputs_in(double* memory, Py_ssize_t n, uint8_t* status) noexcept nogil:
    return Outputs(memory, memory + n, memory + 2 * n, memory + 3 * n, memory + 4 * n, status)


cdef class Scorer(Buffers):
    """Scores chunks of a call with `size` rows. It keeps its tables, and threads may share it."""

    cdef Terms terms
    cdef Lengths lengths
    cdef ByError by_error
    cdef Input inflation, scale
    cdef Plan plan
    cdef bint has_plan

    def __cinit__(self, parameters, double alpha, str method, Py_ssize_t size):
        cdef Terms terms = Terms(parameters, size)
        if terms.signal is None or terms.transform == NULL or terms.precision == NULL:
            raise ValueError("these parameters are not those of a finished fit")
        self.terms = terms
        self.inflation = self.doubles(parameters.inflation, terms.groups)
        self.scale = self.doubles(1 / parameters.unit, terms.groups)
        if (terms.tabulate_solver and method != "unshrunk" and terms.prior_df == NULL
                and (self.inflation == NULL or terms.covariates == 0)):
            self.lengths = Lengths(Terms(parameters, 0), alpha, method)
            self.by_error = ByError()
            self.by_error.lengths, self.by_error.inflation = self.lengths, self.inflation
            # The optimal shrinkage bends sharply beside its kinks, so it needs finer cells.
            self.by_error.tabulate(terms.groups, method == "optimal")
        else:
            self.lengths = Lengths(terms, alpha, method)
        self.make_plan()

    cdef void make_plan(self) noexcept:
        cdef Terms terms = self.terms
        cdef bint tabulated = terms.tabulate_formulas and self.lengths.method == ROBUST
        self.has_plan = (
            has_express() and (self.by_error is not None or tabulated) and terms.groups == 1
            and terms.fitted[0] and terms.covariates <= MOST_COVARIATES
            and not (terms.tstat or terms.drops_columns))
        self.plan = Plan(
            table(self.by_error), table(terms.moderation), table(self.lengths.quantiles),
            table(terms.signal), table(self.lengths.critical),
            terms.centre, terms.stretch, terms.transform, terms.precision,
            terms.unit[0], self.scale[0], 1 / self.lengths.z,
            0 if self.inflation == NULL else self.inflation[0], RESOLUTION,
            0 if terms.constant_moment == NULL else terms.constant_moment[0],
            terms.covariates, terms.intercept)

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
        out.half = NULL
        out.status = <uint8_t*>tiles.typed(scores.status, b"B", 1, n, PyBUF_WRITABLE)
        cdef Inputs row
        row.filled_for = -1
        memset(&totals, 0, sizeof(totals))
        cdef bint plain = tiles.unseen == NULL and tiles.columns[OFFSET].data == NULL
        cdef Tiles rest = None
        if self.has_plan and plain and tiles.all_groups == NULL:
            rest = self.terms.tiles(None)
        with nogil:
            if rest is not None:
                self.score_express(tiles, rest, &row, &out, &totals)
            while rest is None and tiles.advance(self.terms.fitted, self.terms.prior_df):
                self.score_tile(tiles, &row, &out, &totals)
        return (tuple(totals.statuses), totals.shrinkage, totals.half, totals.usual)

    cdef void score_express(self, Tiles tiles, Tiles rest, Inputs* row, Outputs* out,
                            Totals* totals) noexcept nogil:
        cdef Streams io = streams(tiles, out)
        cdef Py_ssize_t left[5 * TILE]
        cdef Py_ssize_t n, count = 0, first = 0
        clear(out.status, tiles.length)
        totals.statuses[<int>OK] = tiles.length
        while first < tiles.length:
            n = min(tiles.length - first, 4 * TILE)
            count += express(&self.plan, &io, first, n, &totals.shrinkage, left + count)
            first += n
            while count >= TILE or (count and first == tiles.length):
                n = min(count, <Py_ssize_t>TILE)
                count -= n
                totals.statuses[<int>OK] -= n
                self.score_rest(tiles, left + count, n, rest, row, out, totals)

    cdef void score_rest(self, Tiles tiles, const Py_ssize_t* positions, Py_ssize_t n, Tiles rest,
                         Inputs* row, Outputs* out, Totals* totals) noexcept nogil:
        """Copy the rows that the express loops left into a tile of their own, and score that."""
        cdef double numbers[2][5 * TILE]
        cdef double ignored[4]
        cdef uint8_t status[TILE]
        cdef Py_ssize_t still_left[TILE]
        cdef Py_ssize_t c, i, at, count, padded = (n + <int>BLOCK - 1) // <int>BLOCK * <int>BLOCK
        cdef Outputs general = outputs_in(numbers[0], TILE, status)
        cdef Outputs again = outputs_in(numbers[1], TILE, NULL)
        cdef Input source
        for c in range(X + tiles.covariates):
            if tiles.columns[c].data != NULL:
                rest.columns[c] = Column(<Address>&rest.copies[c * TILE], 8, False)
                for i in range(padded):
                    rest.copies[c * TILE + i] = value_at(tiles.columns[c], positions[min(i, n - 1)])
        rest.position, rest.length = 0, n
        rest.advance(self.terms.fitted, self.terms.prior_df)
        self.score_tile(rest, row, &general, totals)
        # That built any missing cells. Trying again makes a row's last bit independent of whether
        # they were there before, and so of the threads.
        cdef Streams io = streams(rest, &again)
        memset(ignored, 0, sizeof(ignored))
        count = express(&self.plan, &io, 0, padded, ignored, still_left)
        for i in range(n - 1, -1, -1):
            while count and still_left[count - 1] > i:
                count -= 1
            source = &numbers[0 if count and still_left[count - 1] == i else 1][i]
            at = positions[i]
            out.estimate[at], out.lower[at] = source[0], source[TILE]
            out.upper[at], out.shrinkage[at] = source[2 * TILE], source[3 * TILE]
            if status[i] != OK:
                out.status[at] = status[i]
            if out.half != NULL:
                out.half[at] = source[4 * TILE]

    def score_one(self, tuple numbers, int32_t group):
        cdef Py_ssize_t c, j = 0, width = X + self.terms.covariates
        cdef bint with_df = self.terms.prior_df != NULL
        if len(numbers) != 2 + with_df + self.terms.covariates:
            return None
        if not 0 <= group < self.terms.groups:
            return None
        cdef Tiles tiles = self.terms.tiles(None)
        for c in range(width):
            if DF < c < X or (c == DF and not with_df):
                continue
            if not isinstance(numbers[j], (float, int)):
                return None
            tiles.copies[c * TILE] = numbers[j]
            tiles.columns[c] = Column(<Address>&tiles.copies[c * TILE], 8, False)
            j += 1
        tiles.all_groups = &group
        values = empty(5)
        cdef double* value = tiles.output(values, 5)
        cdef uint8_t status
        cdef Outputs out = outputs_in(value, 1, &status)
        cdef Totals totals
        cdef Inputs row
        row.filled_for = -1
        memset(&totals, 0, sizeof(totals))
        tiles.advance(self.terms.fitted, self.terms.prior_df)
        self.score_tile(tiles, &row, &out, &totals)
        return values if status == OK else None

    cdef void read(self, Tiles tiles, Inputs* row, uint8_t* status, bint with_q) noexcept nogil:
        """Fill `row` and `status`. Rows that get no shrunk interval get harmless stand-ins."""
        cdef Py_ssize_t i, j, n = tiles.size
        cdef Tile outside
        memset(status, OK, n)
        for j in range(tiles.odd_count):
            status[tiles.odd[j]] = tiles.odd_status[j]
        self.terms.errors(tiles, row.s)
        self.read_baselines(tiles, row)
        row.batch = Batch(n, tiles.group, &row.s[0], tiles.values[DF], NULL, &tiles.ahead[0], NULL)
        if with_q and self.inflation != NULL:
            row.batch.q = &row.baseline_variance[0]

        if self.terms.drops_columns:
            leverages(self.terms, tiles, self.inflation, row.baseline_variance, outside)
            tiles.odd_count = 0
            for i in range(n):
                if outside[i] > OUTSIDE_SPAN and status[i] in (OK, NO_INFORMATION):
                    status[i] = UNSHRUNK
                tiles.odd[tiles.odd_count] = <int32_t>i
                tiles.odd_count += status[i] != OK
        elif row.batch.q != NULL:
            leverages(self.terms, tiles, self.inflation, row.baseline_variance, NULL)

        if tiles.odd_count and row.batch.df != NULL:
            row.batch.df = <Input>memcpy(row.df_copy, row.batch.df, n * sizeof(double))
        for j in range(tiles.odd_count):
            i = tiles.odd[j]
            if status[i] not in (OK, NO_INFORMATION):
                row.s[i], row.baseline_variance[i] = 1, 0
            if status[i] in (MISSING, INVALID):
                row.df_copy[i] = 10

    cdef void read_baselines(self, Tiles tiles, Inputs* row) noexcept nogil:
        cdef Py_ssize_t i, n = tiles.size
        cdef bint fresh = tiles.only < 0 or tiles.only != row.filled_for or self.terms.tstat
        row.filled_for = tiles.only
        if fresh:
            tiles.gather(self.scale, 1, row.scale)
        if fresh or self.terms.covariates or tiles.values[OFFSET] != NULL:
            baselines(self.terms, tiles, row.baseline)
        if self.terms.tstat:
            multiply(tiles.values[SE], row.baseline, n, row.baseline)
            multiply(tiles.values[SE], row.scale, n, row.scale)
        for i in range(0 if tiles.values[OFFSET] == NULL else n):
            row.baseline[i] += tiles.values[OFFSET][i]

    cdef void score_tile(self, Tiles tiles, Inputs* row, Outputs* out,
                         Totals* totals) noexcept nogil:
        cdef Tile odds, half, quantiles, weights
        cdef Address ahead[AHEAD]
        cdef Py_ssize_t i, j, at = tiles.first, n = tiles.size
        cdef Input y = tiles.values[Y], se = tiles.values[SE], shrinkage = out.shrinkage + at
        cdef Input quantile = NULL if tiles.values[DF] == NULL else &quantiles[0]
        cdef uint8_t* status = out.status + at
        self.read(tiles, row, status, self.by_error is None)
        memcpy(ahead, tiles.ahead, sizeof(ahead))
        ahead[4], ahead[5] = <Address>(out.estimate + at), <Address>(out.shrinkage + at)
        ahead[6], ahead[7] = <Address>(out.lower + at), <Address>(out.upper + at)
        row.batch.outputs_ahead = ahead
        if self.by_error is None:
            self.lengths.evaluate(&row.batch, odds, half, quantiles)
        else:
            self.by_error.evaluate(row.s, tiles.group, n, odds, half, ahead)
        if self.lengths.method == UNSHRUNK_METHOD:
            write_unshrunk(y, se, quantile, self.lengths.z, n, odds, half, out.estimate + at,
                           out.lower + at, out.upper + at, out.shrinkage + at)
        else:
            write_intervals(y, row.baseline, row.scale, n, odds, half, out.estimate + at,
                            out.lower + at, out.upper + at, out.shrinkage + at)
        if out.half != NULL:
            memcpy(out.half + at, half, n * sizeof(double))

        totals.statuses[<int>OK] += n - tiles.odd_count
        if tiles.odd_count:
            shrinkage = <Input>memcpy(weights, shrinkage, n * sizeof(double))
            se = tiles.own(SE)
        for j in range(tiles.odd_count):
            i = tiles.odd[j]
            totals.statuses[status[i]] += 1
            if status[i] != OK:
                if quantile == NULL:
                    quantiles[i] = self.lengths.z
                odds[i] = self.write_odd(tiles, i, row.baseline[i], half[i], quantiles[i], out)
                tiles.own(SE)[i] = weights[i] = half[i] = quantiles[i] = 0
        add_totals(shrinkage, half, se, quantile, self.lengths.z, odds, n, totals)

    cdef double write_odd(self, Tiles tiles, Py_ssize_t i, double baseline, double half,
                          double quantile, Outputs* out) noexcept nogil:
        """Write a row whose status is not OK. Positive if its ends cannot give its length."""
        cdef Py_ssize_t at = tiles.first + i
        cdef uint8_t status = out.status[at]
        cdef double estimate = tiles.values[Y][i], se = tiles.values[SE][i], w = 1
        if status in (MISSING, INVALID):
            estimate = half = w = NAN
        elif status != NO_INFORMATION or self.terms.tstat or self.lengths.method == UNSHRUNK_METHOD:
            half = se * quantile if se > 0 else 0
        else:
            estimate, w = baseline, 0
        out.estimate[at], out.lower[at], out.upper[at] = estimate, estimate - half, estimate + half
        out.shrinkage[at] = w
        if out.half != NULL:
            out.half[at] = half
        return fabs(estimate) - <int>RESOLUTION * half if half > 0 else 0

    def moments(self, rows):
        cdef Tiles tiles = self.tiles(rows)
        cdef Py_ssize_t n = tiles.length
        statuses, values = empty(n, np.uint8), empty((5, n))
        cdef uint8_t* status = <uint8_t*>tiles.typed(statuses, b"B", 1, n, PyBUF_WRITABLE)
        cdef double* out = tiles.output(values, 5 * n)
        with nogil:
            while tiles.advance(self.terms.fitted, self.terms.prior_df):
                self.describe_tile(tiles, status + tiles.first, out + tiles.first)
        return statuses, values

    cdef void describe_tile(self, Tiles tiles, uint8_t* status, double* out) noexcept nogil:
        cdef Inputs row
        cdef Tile v, tau
        cdef Py_ssize_t i, j, n = tiles.length
        row.filled_for = -1
        self.read(tiles, &row, status, True)
        cdef Input q = row.batch.q, df = row.batch.df
        self.terms.variances(row.s, df, tiles.group, tiles.size, v)
        self.terms.second_moments(tiles, v, tau)
        for i in range(tiles.size):
            out[i] = row.baseline[i]
            out[n + i] = tiles.values[SE][i]
            out[2 * n + i] = sqrt(tau[i]) * row.scale[i]
            out[3 * n + i] = 0 if q == NULL else sqrt(q[i]) * row.scale[i]
            out[4 * n + i] = INFINITY
            if status[i] not in (OK, NO_INFORMATION):
                for j in range(5):
                    out[j * n + i] = NAN
            elif df != NULL:
                out[4 * n + i] = df[i] + self.terms.prior_df[tiles.group[i]]
                if status[i] == OK and df[i] < INFINITY:
                    out[n + i] = sqrt(v[i]) * row.scale[i]
